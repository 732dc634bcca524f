"""From a group of threads to its `Problem`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kb.answers import Outcome, resolve
from kb.display.printable import one_line
from kb.indexing.brief import Brief
from kb.indexing.rows import report_of
from kb.problems.problem import Problem
from kb.problems.signatures import Signature, names_something
from kb.problems.trend import Periods
from kb.ranking.error_tokens import is_generic
from kb.ranking.snippet import title_of
from kb.text.errors import Strength
from kb.threads import Thread

ERROR_CHARS = 300
_COMPARED = 5  # answers of one problem; reading a thread for its answer is most of the cost
_MANY_PLACES = 5
# A line of a form or of a tool's listing that was taken for an error would otherwise join all who pasted it.
_CERTAIN, _CHECKED = 0.75, 3

Lookup = Callable[[str], Thread | None]


@dataclass(frozen=True)
class Member:
    thread: Thread
    brief: Brief
    signature: Signature
    is_counted: bool
    is_original: bool  # of some duplicate
    is_linked: bool  # as a duplicate


def is_problem(members: Sequence[Member]) -> bool:
    """Whether someone linked these threads, or the line that they share is surely an error in one of them."""
    if any(each.is_linked for each in members):
        return True
    reports = (report_of(each.thread) for each in members[:_CHECKED])
    return any(report.strength is Strength.CAUSE or report.certainty >= _CERTAIN for report in reports)


def _merit(outcome: Outcome) -> tuple[bool, float, bool]:
    answer = outcome.answer
    return bool(answer and answer.kind == "curated"), answer.confidence if answer else -1, bool(outcome.fix_url)


def _lead(members: Sequence[Member], lookup: Lookup) -> tuple[Thread, Outcome]:
    """The thread with the best answer. Among equals a corrected one wins, then an original, then the newest."""
    outcomes, answers = [], 0
    for member in sorted(members, key=lambda each: (each.thread.correction is None, not each.is_original)):
        outcome = resolve(member.thread, lookup)
        outcomes.append((member.thread, outcome))
        answers += outcome.answer is not None
        if answers == _COMPARED:
            break
    return max(outcomes, key=lambda pair: _merit(pair[1]))


def _is_scattered(members: Sequence[Member]) -> bool:
    """Whether the error comes from all over, as an index out of range does."""
    places = Counter(each.brief.frames[0] for each in members if each.brief.frames)
    return len(places) >= _MANY_PLACES and 2 * max(places.values()) < places.total()


def _error(members: Sequence[Member]) -> tuple[str, bool]:
    """The commonest error as the newest of its threads wrote it, and whether it is generic."""
    counts = Counter(each.signature for each in members if each.signature)
    if not counts:
        return "", False
    newest = max(members, key=lambda each: counts[each.signature])
    error, report = newest.brief.errors[0], report_of(newest.thread)
    # The thread may have been edited since the build, so the error that it was grouped by is looked for.
    written = (
        line for each, line in zip(report.errors, report.errors_as_written, strict=True) if each.startswith(error)
    )
    return next(written, error), is_generic(error) or (_is_scattered(members) and not names_something(error))


def describe(members: Sequence[Member], lookup: Lookup, periods: Periods) -> Problem:
    """`members` come newest first."""
    counted = [each.thread for each in members if each.is_counted]
    times = [thread.created_at for thread in counted if thread.created_at]
    lead, outcome = _lead(members, lookup)
    error, generic = _error(members)
    title = one_line(title_of(lead), ERROR_CHARS)
    return Problem(
        error=one_line(error, ERROR_CHARS) or title,
        count=len(counted),
        threads=tuple(thread.id for thread in counted),
        open=sum(thread.state == "open" for thread in counted),
        generic=generic,
        id=lead.id,
        title=title,
        url=lead.url,
        answer=outcome.answer,
        fix_url=outcome.fix_url,
        first_at=min(times, default=None),
        last_at=max(times, default=None),
        trend=periods.count(time.date() for time in times),
    )
