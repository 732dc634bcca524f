"""What passes between the readers of files and the import: the user's options in, and items out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from kb.language import say
from kb.printable import printable
from kb.results import ImportReport
from kb.threads import Comment, Thread

MAX_PROBLEMS = 20  # A report lists this many bad rows and files, and then up to as many warnings.

# The reasons for skipping something, as a report names them.
PULL_REQUEST = say("pull request")
PULL_COMMENT = say("comment on a pull request")
ORPHAN = say("comment without its issue")
REMOVED = say("removed earlier")
REMOVED_COMMENT = say("comment on a removed thread")
OTHER_EVENT = say("event without an issue")
NOTICE = say("automatic, hidden or private note")
BROKEN = say("broken row")
UNKNOWN = say("row of unknown shape")
BAD_FILE = say("unreadable file")
CUT_SHORT = say("rest of a damaged file")


@dataclass(frozen=True, kw_only=True)
class Options:
    encoding: str | None = None  # if None, each file's encoding is detected
    columns: Mapping[str, str] = field(default_factory=dict)  # the column that --map names for each field
    repo: str | None = None
    site: str | None = None  # the address that `repo` was given as, for dumps that do not name their site


@dataclass(frozen=True)
class Page:
    """A thread that was read from a page. Its final id depends on the pages that are already held.

    A FAQ also has `questions`, whose ids and links are so far only anchors ("#why-is-it-slow"), and `rest`, which is
    the page without its questions if that is worth a thread.
    """

    thread: Thread
    questions: Sequence[Thread] = ()
    rest: Thread | None = None


@dataclass(frozen=True)
class Tracked:
    """A thread whose id comes from its tracker or from `kb export`, and so proves more than a row's number does."""

    thread: Thread
    alias: str | None = None  # what the dump's other records call it, such as "gitlab:812"; None in an export


@dataclass(frozen=True)
class LooseComment:
    """A comment that came apart from its thread, which `parent` names by URL, id, number or alias.

    If the comment's `url` starts with "#" or "/", it is relative to the thread's.
    """

    parent: str
    comment: Comment
    alias: str | None = None  # what the replies to this comment call it


@dataclass(frozen=True)
class Detail:
    """Something that one record says of the thread `parent`: its text, its accepted comment's id, or its original."""

    parent: str
    name: Literal["body", "accepted", "duplicate_of"]
    value: str


@dataclass(frozen=True)
class Skip:
    """Something that was left out. It has a `problem` if the input is at fault. Without a `reason` it is a warning."""

    reason: str | None
    problem: str | None = None
    line: int | None = None
    names: Sequence[str] = ()  # a pull request's id and number, by which its comments are skipped too


Item = Thread | Tracked | Page | LooseComment | Detail | Skip
# The records of a file, each with its line or row number. A `Skip` stands in the place of a broken one.
Rows = Iterable[tuple[int, Any]]


def harmless(message: str) -> str:
    """Like `printable`, but a phrase that needs no change is returned as it is, so that it can be translated."""
    safe = printable(message)
    return message if safe == message else safe


def placed(place: object, problem: object) -> str:
    return say("{place}: {problem}", place=place, problem=problem)


def note_skip(report: ImportReport, reason: str | None, problem: str | None = None, times: int = 1) -> None:
    """Without a `reason`, the problem is a warning, which bad rows must not crowd out."""
    if reason:
        report.skipped[reason] += times
    if problem and len(report.problems) < MAX_PROBLEMS * (1 if reason else 2):
        report.problems.append(harmless(problem))
