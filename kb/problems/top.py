"""`kb top`: the problems that matter now, each with its trend and its fixes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from typing import Self

import numpy as np

from kb.language import say
from kb.printable import one_line
from kb.problems.groups import RECURRING, Group, Survey
from kb.problems.known_fixes import fixes_of
from kb.problems.problem import Problem
from kb.ranking.snippet import title_of
from kb.results import Fix
from kb.text.names import is_generic
from kb.threads import Thread

ERROR_CHARS = 300
MAX_PERIODS = 48  # as many bars as fit beside a line of text
_SURE = 0.5  # the confidence from which an answer that nobody marked settles a problem
_OPEN_SHARE = 0.33  # if this share of the recent reports stays open, the answer has not settled the problem

# Each names the period of a day, the shortest first. A week goes by its Monday.
_UNITS: tuple[Callable[[date], str], ...] = (
    lambda day: day.isoformat(),
    lambda day: (day - timedelta(day.weekday())).isoformat(),
    lambda day: f"{day.year}-{day.month:02}",
    lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    lambda day: f"{day.year}",
)


@dataclass(frozen=True)
class Periods:
    names: tuple[str, ...] = ()
    name_of: Callable[[date], str] = date.isoformat

    @classmethod
    def between(cls, first: date, last: date) -> Self:
        """The periods in the shortest unit that needs at most `MAX_PERIODS`. Of more years, only the last count."""
        length = min((last - first).days, 366 * MAX_PERIODS)
        days = [last - timedelta(back) for back in range(length, -1, -1)]
        for name_of in _UNITS:
            names = tuple(dict.fromkeys(map(name_of, days)))
            if len(names) <= MAX_PERIODS:
                break
        return cls(names[-MAX_PERIODS:], name_of)

    def count(self, days: Iterable[date]) -> dict[str, int]:
        counts = Counter(map(self.name_of, days))
        return {name: counts[name] for name in self.names}


def _periods(survey: Survey) -> Periods:
    times = survey.index.created[survey.counted & ~np.isnan(survey.index.created)]
    if not len(times):
        return Periods()
    return Periods.between(*(datetime.fromtimestamp(each, UTC).date() for each in (times.min(), times.max())))


def written_error(survey: Survey, row: int) -> str:
    """A thread's error as its reporter wrote it, or "" if it has none."""
    errors = survey.briefs[row].errors
    if not errors:
        return ""
    # The thread may have been edited since the build, so the error that it was indexed with is looked for.
    report, start = survey.report(row), errors[0].partition(" … ")[0]
    pairs = zip(report.errors, report.errors_as_written, strict=True)
    return one_line(next((line for each, line in pairs if each.startswith(start)), errors[0]), ERROR_CHARS)


def _error(survey: Survey, group: Group) -> tuple[str, bool]:
    """A group's commonest error, as the newest of those threads wrote it, and whether that is generic.

    The error is "" where only links join the threads, or a line that is no error.
    """
    rows = [row for row in group.rows if row in survey.signatures]
    if not rows or group.signature is None or not survey.tells_of_problem(rows):
        return "", False
    lines = Counter(survey.briefs[row].errors[0] for row in rows)
    row = max(rows, key=lambda row: (survey.signatures[row] == group.signature, lines[survey.briefs[row].errors[0]]))
    if group.place:
        return f"{written_error(survey, row)} ({group.place})", False
    says_little = is_generic(survey.briefs[row].errors[0]) or len(group.signature.words) == 1
    return written_error(survey, row), says_little or survey.is_scattered(group)


def _doubt(survey: Survey, counted: dict[int, Thread], fixes: Sequence[Fix]) -> str | None:
    """Why the fixes may not settle the problem."""
    best = max(fixes, key=lambda fix: fix.confidence)
    if best.own:
        return None
    still_open = [row for row, thread in counted.items() if thread.state == "open"]
    share = survey.recency[still_open].sum() / survey.recency[list(counted)].sum()
    if len(still_open) >= RECURRING and share >= _OPEN_SHARE:
        return say("Its answers have not settled it: {number:,} reports are still open.", number=len(still_open))
    if best.answer.kind in ("inferred", "confirmed") and best.confidence < _SURE:
        return say("Its best answer is doubtful, or does not say what to do.")
    return None


def _lead(survey: Survey, group: Group, fixes: Sequence[Fix]) -> Thread:
    """The thread with the answer, else the original of the others, else the newest."""
    threads = {row: thread for row in group.rows if (thread := survey.threads.at(row))}
    by_id = {thread.id: thread for thread in threads.values()}
    if fixes and (answered := next((by_id[each] for each in fixes[0].threads if each in by_id), None)):
        return answered
    originals = {survey.links.get(name) for name in survey.index.names[group.rows].tolist()}
    return max(threads.items(), key=lambda pair: int(survey.index.names[pair[0]]) in originals)[1]


def problems(survey: Survey, *, unanswered: bool = False, least: int = RECURRING) -> Iterator[tuple[Group, Problem]]:
    """The problems with at least `least` reports, the weightiest first. Each is worked out only when asked for."""
    periods = _periods(survey)
    groups = [group for group in survey.groups if survey.counted[group.rows].sum() >= least]
    for group in map(survey.held, sorted(groups, key=survey.weight, reverse=True)):
        counted = {row: thread for row in group.rows if survey.counted[row] and (thread := survey.threads.at(row))}
        if len(counted) < least:
            continue
        fixes = fixes_of(survey, group.rows, survey.own_answers(group.signature, group.rows))
        doubt = _doubt(survey, counted, fixes) if fixes else None
        if unanswered and fixes and not doubt:
            continue
        error, generic = _error(survey, group)
        if not (error or survey.is_linked(group)):
            continue
        times = [thread.created_at for thread in counted.values() if thread.created_at]
        lead = _lead(survey, group, fixes)
        title = one_line(title_of(lead), ERROR_CHARS)
        problem = Problem(
            error=error or title,
            count=len(counted),
            threads=tuple(thread.id for thread in counted.values()),
            open=sum(thread.state == "open" for thread in counted.values()),
            generic=generic,
            id=lead.id,
            title=title,
            url=lead.url,
            answer=fixes[0].answer if fixes else None,
            fix_url=survey.threads.resolver.resolve(lead).fix_url,
            first_at=min(times, default=None),
            last_at=max(times, default=None),
            trend=periods.count(time.date() for time in times),
            fixes=tuple(fixes),
            doubt=doubt,
        )
        yield group, problem


def top_problems(survey: Survey, *, unanswered: bool) -> list[Problem]:
    return [problem for _, problem in islice(problems(survey, unanswered=unanswered), survey.request.k)]
