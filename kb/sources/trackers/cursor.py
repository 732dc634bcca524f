"""What a sync remembers of a repository or forum between runs.

Each has one record in the store, under its `Place.key`. The record's `walks` has an entry for each `Cursor`, with
where it started and the `Position` of each list.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self
from uuid import uuid4

from kb.store.store import SYNC, Store
from kb.threads import time_text, to_time

HISTORY = "history"  # the list that a first sync reads from the newest back, where the tracker has one

_APIS = ("graphql", "rest", "gitee", "discourse")  # the one that brings more comes first
_CENSUS_INTERVAL = timedelta(days=7)


def utc_text(time: datetime | str | None) -> str:
    """The time in whole seconds and in UTC, so that times compare as text. None gives an empty text."""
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
        """The position after a page with those update `times`. `after` leads to the next page, if there is one."""
        newest = max(filter(None, (self.newest, self.since, *times)), default=None)
        return replace(self, since=self.since if after else newest, after=after, newest=newest)

    def next_pass(self) -> Self:
        return self.advanced((), None)


def _seen_topic(key: str) -> str:
    return f"sync-seen:{key}"


def waiting_topic(key: str) -> str:
    """The topic of the comments that were read before their issue."""
    return f"sync-waiting:{key.lower()}"


def _state_of(store: Store, key: str) -> dict[str, Any]:
    return store.record(SYNC, key) or {"id": None, "walks": {}, "unreadable": {}, "knows_privacy": True}


def synced_ids(store: Store) -> dict[str, int]:
    """The id that its host gave each synced repository, by key. An id stays the same through a rename."""
    return {key: state["id"] for key, state in store.records(SYNC).items() if state["id"] is not None}


def forget_cursor(store: Store, key: str) -> None:
    """Make the next sync of that place fetch it whole."""
    with store.transaction():
        store.set_record(SYNC, key, None)
        store.drop_records(_seen_topic(key))
        store.drop_records(waiting_topic(key))


def move_cursors(store: Store, old: str, new: str) -> None:
    for name, numbers in store.records(_seen_topic(old)).items():
        store.set_record(_seen_topic(new), name, numbers)
    if state := store.record(SYNC, old):
        store.set_record(SYNC, new, state)
    forget_cursor(store, old)


def synced_until(store: Store) -> dict[str, dict[str, str]]:
    """For each place that was read whole, by key: its best API, and the time before which every change is held."""
    synced = {}
    for key, state in store.records(SYNC).items():
        unfinished = {name.partition("/")[0] for name in store.records(_seen_topic(key))}
        api = next((each for each in _APIS if each in state["walks"] and each not in unfinished), None)
        if api is None:
            continue
        lists = state["walks"][api]["lists"]
        # Issues are read first, so the other lists were read after their newest change.
        first = Position(**(lists.get("issue") or lists.get("discussion") or {}))
        is_under_way = any(position["after"] for position in lists.values())
        if first.since and not is_under_way and not state["unreadable"]:
            synced[key] = {"api": api, "time": first.since}
    return synced


def start_from(store: Store, key: str, api: str, time: str) -> None:
    """Let the next sync start at `time`, because a pack brought all before it. No list is moved back."""
    start = utc_text(time)
    if api in _APIS:
        state = _state_of(store, key)
        cursor = state["walks"].setdefault(api, {"start": None, "full": False, "lists": {}})
        for kind in ("issue", "comment", "discussion"):
            if not cursor["full"] and (cursor["lists"].get(kind, {}).get("since") or "") < start:
                cursor["lists"][kind] = asdict(Position(since=start, newest=start))
        store.set_record(SYNC, key.lower(), state)


class Cursor:
    """How far a repository's lists have been read.

    Each API has its own, because GraphQL brings more than REST. So has `--since`, which leaves older threads unread.
    """

    def __init__(self, store: Store, key: str, repo_id: int | None, api: str, since: str | None) -> None:
        self._store = store
        self._key = key
        self.name = f"{api}-since" if since else api
        self._state = _state_of(store, key)
        self._state["id"] = repo_id
        if not self._covers(since):
            # REST has nothing to add to what GraphQL has read.
            graphql = self._state["walks"].get("graphql", {}).get("lists", {}).get("issue", {})
            self.restart(since or graphql.get("newest"))

    @property
    def _walk(self) -> dict[str, Any]:
        return self._state["walks"][self.name]  # type: ignore[no-any-return]

    def _covers(self, since: str | None) -> bool:
        """Whether an earlier run has read from `since` on, so that this one can go on where that one stopped."""
        if self.name not in self._state["walks"]:
            return False
        start = self._walk["start"]
        return since is None or start <= since <= (self.position("issue").newest or start)

    def restart(self, start: str | None, *, full: bool = False) -> None:
        self._state["walks"][self.name] = {"start": start, "full": full, "lists": {}}
        self._forget_seen()

    @property
    def is_full(self) -> bool:
        """Whether a `--full` sync is under way, whose end removes what it did not meet."""
        return bool(self._walk["full"])

    @property
    def unreadable(self) -> dict[str, str]:
        """The kind, by number, of each thread that the tracker listed but failed to send."""
        return self._state["unreadable"]  # type: ignore[no-any-return]

    def has_begun(self, kind: str) -> bool:
        return kind in self._walk["lists"]

    def position(self, kind: str) -> Position:
        return Position(**self._walk["lists"].get(kind, {"since": self._walk["start"]}))

    def advance(self, kind: str, position: Position, numbers: Sequence[str] = ()) -> None:
        self._walk["lists"][kind] = asdict(position)
        self.save()
        if numbers:
            # A record for each page, since one growing list would be written again with every page.
            self._store.set_record(_seen_topic(self._key), f"{self.name}/{uuid4().hex}", numbers)

    def seen(self) -> set[str]:
        """The numbers of the threads met since a sync last finished, by this run or interrupted ones."""
        pages = self._store.records(_seen_topic(self._key))
        return {str(each) for name, numbers in pages.items() if name.startswith(f"{self.name}/") for each in numbers}

    def finish(self) -> None:
        self._walk["full"] = False
        self._forget_seen()

    def _forget_seen(self) -> None:
        with self._store.transaction():
            self._store.drop_records(_seen_topic(self._key), f"{self.name}/")
            self.save()

    def needs_census(self, surplus: int | None) -> bool:
        """Whether the threads that are held should be compared with a list of all that the tracker has.

        `surplus` is how many more are held than the tracker counts. It need not be 0, since the user may have removed
        some, but it changes when one is deleted.
        """
        last = self._state.get("census") or self.record_census(0)
        is_old = datetime.fromisoformat(last["time"]) + _CENSUS_INTERVAL < datetime.now(UTC)
        return is_old or surplus not in (None, last["surplus"])

    def record_census(self, surplus: int | None) -> dict[str, Any]:
        census = self._state["census"] = {"time": utc_text(datetime.now(UTC)), "surplus": surplus}
        self.save()
        return census

    @property
    def knows_privacy(self) -> bool:
        """Whether each private thread of this place is marked so."""
        return bool(self._state.get("knows_privacy"))

    def note_privacy(self) -> None:
        self._state["knows_privacy"] = True
        self.save()

    def save(self) -> None:
        self._store.set_record(SYNC, self._key, self._state)
