"""Reading a list page by page, and how far that has come."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from kb.errors import InputError
from kb.threads import Comment, Thread, time_text, to_time

REST_PAGE_SIZE = 100  # the most that GitHub allows
PAGES_BEFORE_GROWING = 10  # a timeout costs 10 s and penalty points, so a larger page is tried only now and then


def utc_text(time: datetime | str | None) -> str:
    """In whole seconds and in UTC, so that times compare as text. Empty for none."""
    parsed = to_time(time)
    return time_text(parsed.replace(microsecond=0)) if parsed else ""


@dataclass(frozen=True)
class Position:
    """How far one list has been read. Times are the tracker's own, so our clock plays no part."""

    since: str | None = None  # the current pass reads what changed at or after this
    after: str | None = None  # the cursor or link of the pass's next page
    newest: str | None = None  # the latest change seen, where the next pass starts
    until: str | None = None  # on the way back through the history: the comments from here on have been read

    def advanced(self, times: Sequence[str], after: str | None) -> Self:
        newest = max(filter(None, (self.newest, self.since, *times)), default=None)
        return replace(self, since=self.since if after else newest, after=after, newest=newest)


@dataclass(kw_only=True)
class Page:
    """What is stored in one transaction, with the position that follows it."""

    position: Position = field(default_factory=Position)
    total: int | None = None
    threads: list[Thread] = field(default_factory=list)
    comments: dict[str, list[Comment]] = field(default_factory=dict)  # that came apart from their issue, by its number
    unreadable: dict[str, str] = field(
        default_factory=dict
    )  # kind by number: listed, but the tracker failed to send them
    skipped: Counter[str] = field(default_factory=Counter)
    is_last: bool = False  # of the history

    @contextmanager
    def unless_too_large(self) -> Iterator[None]:
        """Count a thread that cannot be stored, and go on."""
        try:
            yield
        except InputError:
            self.skipped["empty or too large"] += 1


class PageSize:
    """Halves when the tracker times out, and grows back while it does not."""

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
