"""Noting in an import's report what was left out, and why."""

from kb.display.catalogue import say
from kb.display.printable import printable
from kb.results import ImportReport

MAX_PROBLEMS = 20  # of bad rows and files; as many warnings may follow them


def harmless(message: str) -> str:
    """`printable`, but a phrase that needs no change stays one, and can be translated."""
    safe = printable(message)
    return message if safe == message else safe


def placed(place: object, problem: object) -> str:
    return say("{place}: {problem}", place=place, problem=problem)


def note_skip(report: ImportReport, reason: str | None, problem: str | None, times: int = 1) -> None:
    """Without a `reason`, the problem is a warning, which bad rows must not crowd out."""
    if reason:
        report.skipped[reason] += times
    if problem and len(report.problems) < MAX_PROBLEMS * (1 if reason else 2):
        report.problems.append(harmless(problem))
