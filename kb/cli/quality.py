"""The commands that measure and improve results: eval and tune."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kb.cli.homes import open_to_read, open_to_write, require_threads
from kb.cli.options import HomeOption, JsonOption
from kb.cli.progress import showing_progress
from kb.cli.terminal import Screen, padded, print_json
from kb.display.catalogue import say


def _tasks(number: int) -> str:
    return say("1 task") if number == 1 else say("{number:,} tasks", number=number)


def evaluate(
    tasks: Annotated[Path, Argument(metavar="TASKS", readable=False)],
    misses: Annotated[bool, Option("--misses", help="List the tasks that went wrong.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Score search or answers on labelled tasks.

    TASKS is a JSON Lines file. A search task has `text` and `relevant`; an answer task has `id` and `answers`.
    """
    from kb.evaluation.scoring import score_picks, score_searches
    from kb.evaluation.tasks import read_rows

    rows = read_rows(tasks)
    with open_to_read(home) as base, showing_progress() as progress:
        require_threads(base)
        scores = score_searches(base.search, rows, progress) if "text" in rows[0] else score_picks(base.get, rows)
    found, missed = scores.figures, scores.misses
    if as_json:
        values = {"tasks": len(rows), "figures": {name: asdict(value) for name, value in found.items()}}
        print_json(values | ({"misses": missed} if misses else {}))
        return
    screen = Screen()
    for miss in missed if misses else ():
        screen.line(miss.pop("id"), "strong")
        for name, value in miss.items():
            screen.line(f"{name:<9}{(' '.join(value) if isinstance(value, list) else value) or '-'}", indent="  ")
    screen.line(say("{tasks}, with 95% intervals", tasks=_tasks(len(rows))), "strong")
    for name, estimate in found.items():
        screen.verbatim(f"{padded(name, max(map(len, found)))}  {estimate}")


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
    with open_to_write(home) as base, showing_progress() as progress:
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
