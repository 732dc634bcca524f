"""What the GraphQL and the REST side of sync have in common."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from kb.threads import Comment, Thread

REST_PAGE_SIZE = 100  # the most that GitHub allows
PAGES_BEFORE_GROWING = 10  # a timeout costs 10 s and penalty points, so a larger page is tried only now and then


@dataclass(frozen=True)
class Position:
    """How far one list has been read. Times are GitHub's own text, so our clock plays no part."""

    since: str | None = None  # the current pass reads what changed at or after this
    after: str | None = None  # the cursor or link of the pass's next page
    newest: str | None = None  # the latest change seen, where the next pass starts

    def advanced(self, times: Sequence[str], after: str | None) -> Self:
        newest = max(filter(None, (self.newest, self.since, *times)), default=None)
        return replace(self, since=self.since if after else newest, after=after, newest=newest)


@dataclass(kw_only=True)
class Page:
    """What is stored in one transaction, with the position that follows it."""

    position: Position = field(default_factory=Position)
    total: int | None = None
    threads: list[Thread] = field(default_factory=list)
    comments: dict[int, list[Comment]] = field(default_factory=dict)  # that came apart from their issue, by its number
    unreadable: dict[str, str] = field(default_factory=dict)  # kind by number: listed, but GitHub failed to send them
    skipped: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, kw_only=True)
class About:
    """A repository as GitHub describes it today."""

    name: str
    url: str
    id: int | None  # stays through a rename
    has_issues: bool
    has_discussions: bool


class PageSize:
    """Halves when GitHub times out, and grows back while it does not."""

    def __init__(self, largest: int) -> None:
        self.value = self._largest = largest
        self._successes = 0

    def shrink(self) -> bool:
        before, self.value, self._successes = self.value, max(1, self.value // 2), 0
        return self.value < before

    def succeeded(self) -> None:
        self._successes += 1
        if self._successes % PAGES_BEFORE_GROWING == 0:
            self.value = min(self._largest, self.value * 2)
