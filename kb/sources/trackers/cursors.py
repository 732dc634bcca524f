"""What a sync remembers about a repository between runs, in the store's records."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from kb.errors import InputError
from kb.sources.trackers.mirror import drop_waiting
from kb.sources.trackers.paging import Position, utc_text
from kb.store import Store

HISTORY = "history"  # the list that a first sync reads from the newest back, where the tracker has one

_APIS = ("graphql", "rest", "gitee", "discourse")  # the one that brings more comes first
_TOPIC = "sync"  # a record for each repository, named by `Place.key`


def _seen_topic(key: str) -> str:
    return f"sync-seen:{key}"


def _drop_seen(store: Store, key: str, prefix: str = "") -> None:
    for name in store.records(_seen_topic(key)):
        if name.startswith(prefix):
            store.set_record(_seen_topic(key), name, None)


def cursor_keys(store: Store) -> list[str]:
    return list(store.records(_TOPIC))


def forget_cursor(store: Store, key: str) -> None:
    """Make the next sync of that place fetch it whole."""
    with store.transaction():
        store.set_record(_TOPIC, key, None)
        _drop_seen(store, key)
        drop_waiting(store, key)


def move_cursors(store: Store, old: str, new: str) -> None:
    for name, numbers in store.records(_seen_topic(old)).items():
        store.set_record(_seen_topic(new), name, numbers)
    if state := store.record(_TOPIC, old):
        store.set_record(_TOPIC, new, state)
    forget_cursor(store, old)


def synced_until(store: Store) -> dict[str, dict[str, str]]:
    """By key, each place that was read whole: its best API, and the time before which every change is held."""
    synced = {}
    for key, state in store.records(_TOPIC).items():
        unfinished = {name.partition("/")[0] for name in store.records(_seen_topic(key))}
        for api in [api for api in _APIS if api in state["walks"] and api not in unfinished][:1]:
            lists = state["walks"][api]["lists"]
            # Issues are read first, so the other lists were read after their newest change.
            first = Position(**(lists.get("issue") or lists.get("discussion") or {}))
            is_under_way = any(position["after"] for position in lists.values())
            if first.since and not is_under_way and not state["unreadable"]:
                synced[key] = {"api": api, "time": first.since}
    return synced


def start_from(store: Store, key: str, api: str, time: str) -> None:
    """The reverse of `synced_until`, for threads that came another way. No list is moved back."""
    try:
        start = utc_text(time)
    except InputError:
        return
    if api in _APIS and start:
        state = store.record(_TOPIC, key) or {"id": None, "walks": {}, "unreadable": {}}
        walk = state["walks"].setdefault(api, {"start": None, "full": False, "lists": {}})
        for kind in () if walk["full"] else ("issue", "comment", "discussion"):
            if (walk["lists"].get(kind, {}).get("since") or "") < start:
                walk["lists"][kind] = asdict(Position(since=start, newest=start))
        store.set_record(_TOPIC, key.lower(), state)


class Cursor:
    """One walk through a repository's lists.

    Each API has its own, because GraphQL brings more than REST. So has `--since`, which leaves older threads unread.
    """

    def __init__(self, store: Store, key: str, repo_id: int | None, api: str, since: str | None) -> None:
        self._store = store
        self._key = key
        self.name = f"{api}-since" if since else api
        held = store.record(_TOPIC, key)
        # Another id is another repository that has taken the name.
        is_same = held and held["id"] in (repo_id, None)
        self._state: dict[str, Any] = held if is_same else {"walks": {}, "unreadable": {}}
        self._state["id"] = repo_id
        if not self._covers(since):
            # REST has nothing to add to what GraphQL has read.
            graphql = self._state["walks"].get("graphql", {}).get("lists", {}).get("issue", {})
            self.restart(since or graphql.get("newest"))

    @property
    def _walk(self) -> dict[str, Any]:
        return self._state["walks"][self.name]  # type: ignore[no-any-return]

    def _covers(self, since: str | None) -> bool:
        if self.name not in self._state["walks"]:
            return False
        start = self._walk["start"]
        return since is None or start <= since <= (self.position("issue").newest or start)

    def restart(self, start: str | None, *, full: bool = False) -> None:
        self._state["walks"][self.name] = {"start": start, "full": full, "lists": {}}
        with self._store.transaction():
            _drop_seen(self._store, self._key, f"{self.name}/")
            self.save()

    @property
    def is_full(self) -> bool:
        """Whether a `--full` walk is under way, whose end removes what it did not meet."""
        return bool(self._walk["full"])

    @property
    def unreadable(self) -> dict[str, str]:
        """The kind, by number, of each thread that the walk passed but the tracker failed to send."""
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
        """The numbers of the threads met since the walk last finished, by this run or interrupted ones."""
        pages = self._store.records(_seen_topic(self._key))
        return {str(each) for name, numbers in pages.items() if name.startswith(f"{self.name}/") for each in numbers}

    def finish(self) -> None:
        self._walk["full"] = False
        with self._store.transaction():
            _drop_seen(self._store, self._key, f"{self.name}/")
            self.save()

    def save(self) -> None:
        self._store.set_record(_TOPIC, self._key, self._state)
