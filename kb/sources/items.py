"""What a reader of files yields, and what it is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kb.threads import Comment, Thread

# Reasons for skipping, as a report names them.
PULL_REQUEST = "pull request"
PULL_COMMENT = "comment on a pull request"
ORPHAN = "comment without its issue"
REMOVED = "removed earlier"
REMOVED_COMMENT = "comment on a removed thread"
OTHER_EVENT = "event without an issue"
BROKEN = "broken row"
UNKNOWN = "row of unknown shape"
BAD_FILE = "unreadable file"
CUT_SHORT = "rest of a damaged file"


@dataclass(frozen=True, kw_only=True)
class Options:
    encoding: str = "utf-8"
    columns: Mapping[str, str] = field(default_factory=dict)  # our field's name -> the table's
    repo: str | None = None


@dataclass(frozen=True)
class Page:
    """A thread read from a page, whose id depends on the pages already held."""

    thread: Thread


@dataclass(frozen=True)
class LooseComment:
    """A comment that came apart from its thread, which `parent` names by URL, id or number."""

    parent: str
    comment: Comment


@dataclass(frozen=True)
class PullRequest:
    """Skipped, but remembered by its names (id, number), so that its comments are known for what they are."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Skip:
    """Something left out. With a `problem` it is the input's fault; with no `reason` it is only a warning."""

    reason: str | None
    problem: str | None = None
    line: int | None = None


Item = Thread | Page | LooseComment | PullRequest | Skip
