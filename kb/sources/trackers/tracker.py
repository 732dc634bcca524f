"""What a sync needs of a service that holds threads."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kb.errors import InputError
from kb.sources.trackers.client import REST_PAGE_SIZE, Client
from kb.sources.trackers.cursor import Position
from kb.sources.trackers.mirror import Mirror
from kb.threads import Comment, Thread


@dataclass(kw_only=True)
class Page:
    """What is stored in one transaction, with the position that follows it."""

    position: Position = field(default_factory=Position)
    total: int | None = None
    threads: list[Thread] = field(default_factory=list)
    comments: dict[str, list[Comment]] = field(default_factory=dict)  # that came apart from their issue, by its number
    unreadable: dict[str, str] = field(default_factory=dict)  # the kind of each that was not sent, by number
    skipped: Counter[str] = field(default_factory=Counter)
    is_last: bool = False  # whether it ends `IssueLists.history`

    @contextmanager
    def unless_too_large(self) -> Iterator[None]:
        """Count a thread that cannot be stored, and go on."""
        try:
            yield
        except InputError:
            self.skipped["empty or too large"] += 1


@dataclass(frozen=True, kw_only=True)
class About:
    """A repository or a forum, as its host describes it today."""

    name: str  # the `repo` of its threads
    url: str  # under which their addresses lie
    id: int | None = None  # it stays the same through a rename
    private: bool = False  # whether all of it is private; if not, single threads may still be


class Tracker(ABC):
    """One repository or forum. Making one asks its host about it, and raises `Missing` if it is not there."""

    api: str  # names its cursor, since the APIs of one host may bring different things
    about: About
    lists: list[str]  # the kinds of thread that it has, and "comment" if those come apart from them
    client: Client
    number_form = re.compile(r"\d+")
    knows_duplicates = False  # whether a thread that comes without a duplicate mark has none
    fair_census_pages = math.inf  # the longest census that its rate limit allows

    def begin(self, mirror: Mirror, *, is_first: bool) -> None:
        """Called before any list is read. What `mirror` holds need not be fetched again."""
        self._mirror = mirror

    @abstractmethod
    def changes(self, kind: str, position: Position) -> Iterator[Page]:
        """Read one of `lists` from a position to its end."""

    @abstractmethod
    def latest(self, kind: str, since: str | None, limit: int) -> Iterator[Page]:
        """The newest threads of one of `lists`, each with its comments."""

    @abstractmethod
    def thread(self, kind: str, number: str) -> Thread | None:
        """One whole thread, or None if it is gone."""

    def count(self) -> int | None:
        """How many threads it has, if that is known or cheap to ask once `changes` were read."""
        return None

    @abstractmethod
    def census(self) -> Iterator[tuple[str, int]]:
        """The number of every thread, with how many comments it has at most. Deletions show nowhere else."""

    def census_pages(self, numbers: Collection[str]) -> float:
        """About how many requests a census takes, given the threads that are held."""
        return len(numbers) / REST_PAGE_SIZE
