"""The commands that measure and improve results: eval and tune."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kb.base import KnowledgeBase
from kb.cli.language import local
from kb.cli.options import HomeOption, JsonOption, open_to_change, open_to_read, require_threads
from kb.cli.terminal import Screen, cells, padded, print_json, showing_progress, tell
from kb.display.phrases import comments
from kb.errors import InputError
from kb.home import Home, file_errors, replacing
from kb.language import say
from kb.printable import one_line
from kb.results import Progress

if TYPE_CHECKING:
    from kb.evaluation.fixes import Replayed
    from kb.evaluation.scores import Scores

LAST = 50  # without a file of tasks, this many of the latest reports are replayed
UNJUDGED_LISTED = 3  # how many reports are listed with the comments that are yet to be judged


def _tasks(number: int) -> str:
    return say("1 task") if number == 1 else say("{number:,} tasks", number=number)


def _score(base: KnowledgeBase, rows: list[dict[str, Any]], progress: Progress, *, judge: bool) -> "Scores":
    """Score pair, search or answer tasks. The fields of the first task tell which kind they are."""
    from kb.evaluation.scores import score_picks, score_searches

    if "hit" in rows[0]:
        from kb.bot.drafts import score_bot
        from kb.judge import destination

        if judge and (notice := destination(base.home)):
            tell(notice)
        return score_bot(base, rows, progress, judge=judge)
    return score_searches(base.search, rows, progress) if "text" in rows[0] else score_picks(base.get, rows)


def _print_miss(screen: Screen, miss: dict[str, Any]) -> None:
    """A task that went wrong, with its fields named as in the JSON."""
    screen.line(miss["id"], "strong")
    for name, value in miss.items():
        if isinstance(value, list):
            value = " ".join(value)
        if name != "id":
            screen.line(f"{name:<9}{'-' if value in (None, '') else local(value)}", indent="  ")


def _print_scores(scores: "Scores", tasks: int, misses: bool) -> None:
    screen = Screen()
    for miss in scores.misses if misses else ():
        _print_miss(screen, miss)
    screen.line(say("{tasks}, with 95% intervals", tasks=_tasks(tasks)), "strong")
    width = max(cells(local(name)) for name in scores.figures)
    for name, each in scores.figures.items():
        interval = say("{low:.2f} to {high:.2f}", low=each.low, high=each.high)
        count = say("of {count:,}", count=each.count)
        screen.verbatim(f"{padded(name, width)}  {each.value:.3f} ({local(interval)}) {local(count)}")


def _as_json(scores: "Scores", tasks: int, misses: bool) -> dict[str, Any]:
    values = {"tasks": tasks, "figures": {name: asdict(value) for name, value in scores.figures.items()}}
    return values | ({"misses": scores.misses} if misses else {})


def _print_unjudged(rows: Sequence[dict[str, Any]]) -> None:
    screen = Screen()
    for row in rows[-UNJUDGED_LISTED:]:
        screen.line(f"{row['id']} {row['title']}", "strong")
        for each in row["unjudged"]:
            screen.verbatim(one_line(each["url"]), indent="  ")
    message = say(
        "Yet to be judged: {comments}, for {tasks}; the last are above. `--unjudged FILE` writes them all as tasks to "
        "fill in.",
        comments=comments(sum(len(row["unjudged"]) for row in rows)),
        tasks=_tasks(len(rows)),
    )
    screen.line(message)
    screen.line()


def _check_output(path: Path, home: Home, others: Sequence[Path | None]) -> None:
    """Refuse a file that must not or cannot be written, before the replay has taken its minutes."""
    place = path.resolve()
    is_in_home = place == home.settings_file.resolve() or any(
        place.is_relative_to(folder.resolve()) for folder in (home.corpus, home.index)
    )
    if is_in_home or any(other and other.resolve() == place for other in others):
        raise InputError(say("Writing {path} would destroy a file that is in use; name another.", path=path))
    if place.is_dir() or not os.access(place.parent, os.W_OK):
        raise InputError(say("Cannot write {path}; name a file in a folder that you may write to.", path=path))


def _write_rows(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    with file_errors(path), replacing(path) as file:
        file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n".encode() for row in rows)


def _replay(
    base: KnowledgeBase, tasks: Path | None, last: int | None, judge: bool, replies: Path | None, progress: Progress
) -> tuple[list["Replayed"], "Scores"]:
    from kb.bot.choice import offered
    from kb.evaluation import fixes
    from kb.judge import PATIENT_SECONDS, Judge, JudgeError, destination

    try:
        model = Judge.of(base.home, PATIENT_SECONDS) if judge else None
    except JudgeError as error:
        raise InputError(say("The judge cannot be asked: {error}", error=error)) from None
    from_file = fixes.replies_in(replies) if replies else None
    chosen = fixes.latest(fixes.read_fix_tasks(tasks, base), last) if tasks else fixes.own_tasks(base, last or LAST)
    if model and (notice := destination(base.home)):
        tell(notice)
    results = fixes.replay(base, chosen, progress)
    if model:
        results = fixes.with_verdicts(results, lambda task, listed: model.choose(task.text, listed), progress)
    elif from_file:
        results = fixes.with_verdicts(results, from_file, progress)
    return results, fixes.score(results, offered, has_labels=bool(tasks), has_judge=bool(model or from_file))


def _file_option(name: str, help: str) -> Any:
    return Option(name, metavar="FILE", readable=False, help=help)


def evaluate(
    tasks: Annotated[Path | None, Argument(metavar="[TASKS]", readable=False)] = None,
    replay: Annotated[bool, Option("--replay", help="Search each report in the home as it stood then.")] = False,
    last: Annotated[
        int | None, Option("--last", metavar="N", min=1, help="Replay only the last N reports. Without TASKS: 50.")
    ] = None,
    judge: Annotated[bool, Option("--judge", help="Also replay with the language model at judge_url.")] = False,
    requests: Annotated[Path | None, _file_option("--requests", help="Write the judge's requests to a file.")] = None,
    replies: Annotated[Path | None, _file_option("--replies", help="Read the judge's replies from a file.")] = None,
    unjudged: Annotated[
        Path | None, _file_option("--unjudged", help="Write the tasks with what is yet to be judged.")
    ] = None,
    misses: Annotated[bool, Option("--misses", help="List the tasks that went wrong.")] = False,
    no_judge: Annotated[bool, Option("--no-judge", help="Score pair tasks only without the judge.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Score fixes, search, answers or the bot on labelled tasks.

    TASKS is a JSON Lines file. A replay task has `id` and `fixes`; a search task has `text` and `relevant`; an answer
    task has `id` and `answers`; a pair task has `id`, `hit` and `same`. With --replay and no TASKS, the home's own
    closed reports are replayed.
    """
    from kb.evaluation.tasks import read_rows

    if judge and (replies or no_judge):
        raise InputError(say("--judge asks the model itself; leave out --replies and --no-judge."))
    if not (replay or tasks):
        raise InputError(say("There is nothing to score; name a file of TASKS, or try --replay."))
    rows = read_rows(tasks) if tasks and not replay and tasks.suffix != ".tsv" else []
    if rows and "fixes" not in rows[0]:
        flags = {"--last": last, "--judge": judge, "--requests": requests, "--replies": replies, "--unjudged": unjudged}
        if flag := next((name for name, value in flags.items() if value), None):
            raise InputError(say("{flag} is for --replay, whose tasks have `fixes`; leave it out.", flag=flag))
        with open_to_read(home) as base, showing_progress() as progress:
            require_threads(base)
            scores = _score(base, rows, progress, judge=not no_judge)
        if as_json:
            print_json(_as_json(scores, len(rows), misses))
        else:
            _print_scores(scores, len(rows), misses)
        return

    from kb.evaluation.fixes import requests_of, task_row

    with open_to_read(home) as base, showing_progress() as progress:
        require_threads(base)
        if requests:
            _check_output(requests, base.home, [tasks, replies, unjudged])
        if unjudged:
            _check_output(unjudged, base.home, [tasks, replies])
        results, scores = _replay(base, tasks, last, judge, replies, progress)
    rows = [task_row(each) for each in results]
    if requests:
        _write_rows(requests, requests_of(results))
    if unjudged:
        _write_rows(unjudged, rows)
    open_rows = [row for row in rows if row["unjudged"]]
    if as_json:
        print_json(_as_json(scores, len(rows), misses) | {"unjudged": open_rows})
        return
    if open_rows and not unjudged:
        _print_unjudged(open_rows)
    _print_scores(scores, len(rows), misses)


def tune(
    tasks: Annotated[Path | None, Argument(metavar="[TASKS]", readable=False)] = None,
    reset: Annotated[bool, Option("--reset", help="Go back to the shipped weights.")] = False,
    home: HomeOption = None,
) -> None:
    """Refit the ranking to this home.

    It learns from the home's duplicate links, or from the search tasks in TASKS, and keeps the result only if it wins
    on a held-out part.
    """
    screen = Screen()
    with open_to_change(home) as base, showing_progress() as progress:
        result = base.tune(tasks, reset=reset, progress=progress)
    if result is None:
        screen.line(say("The shipped weights are in use."))
        return
    screen.line(
        say("Fitted on {tasks}, tested on {held:,} others.", tasks=_tasks(result.fitted_on), held=result.held_out)
    )
    for name, standing in ((say("Before"), result.before), (say("After"), result.after)):
        figures = say("MRR {mrr:.3f}, confidence loss {loss:.3f}", mrr=standing.mrr, loss=standing.confidence_loss)
        screen.spans([(figures, "")], label=(padded(name, 8), ""))
    verdict = say("Kept the new weights.") if result.kept else say("The new weights did not win, so nothing changed.")
    screen.line(verdict, "strong")
