"""Scoring the fixes that a home shows, by replaying its own reports: without a judge, and with one."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from kb.display.excerpt import opened_at_fix
from kb.display.listing import LIKELY
from kb.errors import InputError, NotFoundError
from kb.evaluation.replay import replayed, week_of
from kb.evaluation.scores import Estimate, Scores, share, shares, with_the_judge
from kb.evaluation.tasks import read_rows
from kb.home import file_errors
from kb.judge import JudgeError, Messages, chosen_by, request_for
from kb.language import say
from kb.printable import one_line
from kb.results import Fix, Progress, ResolvedThread
from kb.text.report import read_query
from kb.threads import Thread

if TYPE_CHECKING:
    from kb.base import KnowledgeBase

log = logging.getLogger(__name__)

_ENDING_CHARS = 600  # of a report's own answer, which is shown to whoever judges its fixes
_PLACE_DIGITS = 3  # a longer number is a comment's id


@dataclass(frozen=True)
class FixTask:
    """A report, with the earlier comments that were labelled for it, by their URLs."""

    report: ResolvedThread
    fixes: frozenset[str] = frozenset()  # they hold what really solved it
    partly: frozenset[str] = frozenset()  # they are a useful step
    judged: frozenset[str] = frozenset()  # all that were read, those two included

    @property
    def text(self) -> str:
        return f"{self.report.title}\n\n{self.report.body}"


@dataclass(frozen=True)
class Replayed:
    """What one report was shown."""

    task: FixTask
    fixes: tuple[Fix, ...]
    for_error: tuple[Fix, ...] | None  # for its error line alone, if it has one
    shortlist: tuple[Fix, ...]
    has_match: bool  # whether some thread is at least related; if none is, the bot speaks only with a judge
    chosen: tuple[Fix, ...] | None = None  # what a judge chose, if one gave a verdict

    @property
    def judged_fixes(self) -> tuple[Fix, ...]:
        """As in a search, kb's own stand when the judge fails."""
        return self.fixes if self.chosen is None else self.chosen

    def unjudged(self) -> dict[str, Fix]:
        shown = (*self.judged_fixes, *self.fixes, *(self.for_error or ()))
        return {_name(fix): fix for fix in shown if _name(fix) not in self.task.judged}


class Offer(Protocol):
    """The bot's choice among fixes."""

    def __call__(self, fixes: Sequence[Fix], *, judged: bool) -> Sequence[Fix]: ...


def _name(fix: Fix) -> str:
    return fix.answer.url or fix.answer.thread_id


def read_label_table(path: Path) -> list[dict[str, Any]]:
    """Read the .tsv form of replay tasks, whose first line is what all of its addresses begin with."""
    with file_errors(path):
        start, *lines = path.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines() or [""]
    rows = []
    for report, *cells in (line.split("\t") for line in lines if line.strip()):
        lists = ([start + each for each in cell.split() if each != "-"] for cell in cells)
        rows.append({"id": start + report, **dict(zip(("fixes", "partly", "judged"), lists, strict=False))})
    if not rows:
        raise InputError(say("{path} holds no tasks; write one JSON object a line.", path=path))
    return rows


def _as_held(url: str, base: "KnowledgeBase") -> str:
    """A labelled comment's URL in this home. Labels made on an archive name its place instead, as in `#comment-3`."""
    address, _, anchor = url.partition("#")
    place = anchor.rpartition("comment-")[2]
    if not (place.isdecimal() and len(place) <= _PLACE_DIGITS):
        return url
    held = base._store.get(address)  # noqa: SLF001 - `get` would also pick the thread's answer
    urls = [each.url or url for each in held.comments] if held else []
    return urls[int(place) - 1] if url not in urls and 0 < int(place) <= len(urls) else url


def read_fix_tasks(path: Path, base: "KnowledgeBase") -> list[FixTask]:
    """The tasks of a file. Reports that the home lacks are left out, since a sync may have covered only some years."""
    tasks: dict[str, FixTask] = {}
    missing, as_held = [], cache(lambda url: _as_held(url, base))
    for number, row in enumerate(read_label_table(path) if path.suffix == ".tsv" else read_rows(path), 1):
        ref, lists = row.get("id"), [row.get("fixes"), row.get("partly") or [], row.get("judged") or []]
        if not isinstance(ref, str) or not all(isinstance(each, list) for each in lists):
            raise InputError(
                say("Replay task {number} is incomplete; give it an `id` and a list of `fixes`.", number=number)
            )
        try:
            report = base.get(ref)
        except NotFoundError:
            report = None
        if report is None or report.created_at is None:
            missing.append(ref)
            continue
        earlier = tasks.get(report.id, FixTask(report))
        fixes, partly, judged = (frozenset(as_held(str(url)) for url in each or ()) for each in lists)
        fixes, partly = fixes | earlier.fixes, partly | earlier.partly
        tasks[report.id] = FixTask(report, fixes, partly, fixes | partly | judged | earlier.judged)
    if missing:
        message = say(
            "Reports that are not in this home, or have no date: {count:,}, such as {ref}. Sync their tracker to "
            "replay them.",
            count=len(missing),
            ref=one_line(missing[0], 200),
        )
        if not tasks:
            raise InputError(message)
        log.warning(message)
    return list(tasks.values())


def own_tasks(base: "KnowledgeBase", count: int) -> list[FixTask]:
    """The latest closed reports that were answered or fixed.

    One that was closed with a pointer to an earlier answer is labelled by that; the others have no labels.
    """
    closed = ((each.created_at, each.id) for each in base.threads() if each.created_at and each.state == "closed")
    tasks: list[FixTask] = []
    for created_at, thread_id in sorted(closed, reverse=True):
        report = base.get(thread_id)
        if answer := report.answer:
            is_earlier = answer.thread_id != report.id and answer.created_at and answer.created_at < week_of(created_at)
            labels = frozenset([answer.url or answer.thread_id] if is_earlier else [])
            tasks.append(FixTask(report, fixes=labels, judged=labels))
        elif report.fix_url:
            tasks.append(FixTask(report))
        if len(tasks) == count:
            break
    if not tasks:
        raise InputError(say("This home has no dated report that was answered, so there is nothing to replay."))
    return tasks


def latest(tasks: Sequence[FixTask], count: int | None) -> list[FixTask]:
    return sorted(tasks, key=lambda task: str(task.report.created_at), reverse=True)[:count]


def replay(base: "KnowledgeBase", tasks: Sequence[FixTask], progress: Progress) -> list[Replayed]:
    """Search for each report in the home as it stood, with no signal that a user's search lacks."""
    by_id = {task.report.id: task for task in tasks}
    reports: list[Thread] = [task.report for task in tasks]
    results = []
    for report, then in replayed(base, reports, progress):
        task = by_id[report.id]
        hits = then.search(task.text, live=False, shortlist=True)
        errors = read_query(task.text).errors_as_written
        for_error = then.search(errors[0], live=False).fixes if errors else None
        results.append(Replayed(task, hits.fixes, for_error, hits.shortlist, bool(hits.at_least("related"))))
    return results


def _key(messages: Messages) -> str:
    """A hash that ties a reply in a file to the request that it answered."""
    return hashlib.sha256(json.dumps(messages).encode()).hexdigest()[:12]


def requests_of(results: Iterable[Replayed]) -> list[dict[str, Any]]:
    """What a judge would be sent for each report that has something to choose from."""
    asked = ((each.task.report.id, request_for(each.task.text, each.shortlist)) for each in results)
    return [{"id": name, "key": _key(messages), "messages": messages} for name, messages in asked if messages]


def replies_in(path: Path) -> Callable[[FixTask, Sequence[Fix]], tuple[Fix, ...]]:
    """A judge that replies from a file. A reply's `key`, if it has one, must be that of today's request."""
    rows = {}
    for number, row in enumerate(read_rows(path), 1):
        if not isinstance(row.get("id"), str) or "reply" not in row:
            raise InputError(
                say("Reply {number} is incomplete; give it its request's `id`, and a `reply`.", number=number)
            )
        rows[row["id"]] = row

    def choose(task: FixTask, fixes: Sequence[Fix]) -> tuple[Fix, ...]:
        if not (messages := request_for(task.text, fixes)):
            return chosen_by("", fixes)
        if (row := rows.get(task.report.id)) is None:
            raise JudgeError(say("{path} has no reply to a request", path=path))
        if row.get("key", _key(messages)) != _key(messages):
            raise JudgeError(say("a reply is to another request; the home or kb has changed since"))
        return chosen_by(row["reply"] if isinstance(row["reply"], str) else json.dumps(row["reply"]), fixes)

    return choose


def with_verdicts(
    results: Sequence[Replayed], choose: Callable[[FixTask, Sequence[Fix]], tuple[Fix, ...]], progress: Progress
) -> list[Replayed]:
    """The results with the judge's choices. One on which the judge fails stays as it was."""
    judged, failures = [], set()
    for done, result in enumerate(results, 1):
        try:
            judged.append(replace(result, chosen=choose(result.task, result.shortlist)))
        except JudgeError as error:
            judged.append(result)
            if str(error) not in failures:
                log.warning(say("the judge failed: {error}", error=error))
            failures.add(str(error))
        progress(say("Asking the judge"), done, len(results))
    return judged


def _ranking_figures(shown: Sequence[tuple[FixTask, Sequence[Fix]]]) -> dict[str, Estimate]:
    right = [[_name(fix) in task.fixes for fix in fixes] for task, fixes in shown if task.fixes]
    return shares(
        {
            say("the fix is first"): [any(each[:1]) for each in right],
            say("the fix is on the first screen"): [any(each) for each in right],
        }
    )


def _figures(
    shown: Sequence[tuple[FixTask, Sequence[Fix]]], posted: Sequence[Sequence[Fix]], has_labels: bool
) -> dict[str, Estimate]:
    """A comment that nobody judged counts as wrong, so these are lower bounds."""

    def helps(task: FixTask, fixes: Sequence[Fix]) -> bool:
        return any(_name(fix) in task.fixes | task.partly for fix in fixes)

    sure = [(task, fixes[:1]) for task, fixes in shown if fixes and fixes[0].confidence >= LIKELY]
    comments = [(task, fixes) for (task, _), fixes in zip(shown, posted, strict=True)]
    outcomes: dict[str, list[bool]] = {
        say("some fix is shown"): [bool(fixes) for _, fixes in shown],
        say("sure"): [bool(fixes) and fixes[0].confidence >= LIKELY for _, fixes in shown],
        say("helps when sure"): [helps(*each) for each in sure if has_labels],
        say("the bot speaks"): [bool(fixes) for fixes in posted],
        say("the bot speaks, where the home holds the fix"): [bool(fixes) for task, fixes in comments if task.fixes],
        say("the bot's comment helps"): [helps(task, fixes) for task, fixes in comments if fixes and has_labels],
        say("the first fix is unjudged"): [_name(fixes[0]) not in task.judged for task, fixes in shown if fixes],
    }
    return _ranking_figures(shown) | shares(outcomes)


def score(results: Sequence[Replayed], offer: Offer, *, has_labels: bool, has_judge: bool) -> Scores:
    """Without `has_labels`, nobody has read what was shown, so nothing is said of whether it helps."""
    found = shares({say("the home holds the fix"): [bool(each.task.fixes) for each in results if has_labels]})
    posted = [offer(each.shortlist if each.has_match else (), judged=False) for each in results]
    found |= _figures([(each.task, each.fixes) for each in results], posted, has_labels)
    by_error = _ranking_figures([(each.task, each.for_error) for each in results if each.for_error is not None])
    found |= {say("error line alone: {name}", name=name): value for name, value in by_error.items()}
    if has_judge:
        posted = [offer(each.chosen or (), judged=True) for each in results]
        found |= with_the_judge(_figures([(each.task, each.judged_fixes) for each in results], posted, has_labels))
        found[say("the judge gave no verdict")] = share([each.chosen is None for each in results])
    misses = [
        {"id": each.task.report.id, "expected": sorted(each.task.fixes), "got": first}
        for each in results
        if each.task.fixes and (first := next(map(_name, each.judged_fixes), None)) not in each.task.fixes
    ]
    return Scores(found, misses)


def task_row(result: Replayed) -> dict[str, Any]:
    """The task as a task file has it, with what a person needs to judge the comments that nobody has."""
    task, answer = result.task, result.task.report.answer
    ending = opened_at_fix(answer.body, answer.fix_at, _ENDING_CHARS, _ENDING_CHARS)[0] if answer else None
    return {
        "id": task.report.url or task.report.id,
        "title": task.report.title,
        "ended": ending or task.report.fix_url,
        "fixes": sorted(task.fixes),
        "partly": sorted(task.partly),
        "judged": sorted(task.judged),
        # In the order of their addresses, so that whoever judges them does not see how they were ranked.
        "unjudged": [{"url": name, "summary": fix.summary} for name, fix in sorted(result.unjudged().items())],
    }
