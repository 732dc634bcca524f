"""What a sync remembers about a repository between runs, in the store's records."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from kb.sources.trackers.github.hosts import Repo
from kb.sources.trackers.github.paging import Position
from kb.store import Store

_TOPIC = "sync"  # a record for each repository, named by `Repo.key`


def _seen_topic(key: str) -> str:
    return f"sync-seen:{key}"


def _drop_seen(store: Store, key: str, prefix: str = "") -> None:
    for name in store.records(_seen_topic(key)):
        if name.startswith(prefix):
            store.set_record(_seen_topic(key), name, None)


def forget_cursors(store: Store, name: str) -> None:
    """Make the next sync of `owner/repo`, on any host, fetch it whole."""
    with store.transaction():
        for key in store.records(_TOPIC):
            if key.partition("/")[2] == name.lower():
                store.set_record(_TOPIC, key, None)
                _drop_seen(store, key)


def move_cursors(store: Store, old: Repo, new: Repo) -> None:
    for name, numbers in store.records(_seen_topic(old.key)).items():
        store.set_record(_seen_topic(new.key), name, numbers)
    _drop_seen(store, old.key)
    if state := store.record(_TOPIC, old.key):
        store.set_record(_TOPIC, old.key, None)
        store.set_record(_TOPIC, new.key, state)


class Cursor:
    """One walk through a repository's lists.

    Each API has its own, because GraphQL brings more than REST. So has `--since`, which leaves older threads unread.
    """

    def __init__(self, store: Store, repo: Repo, repo_id: int | None, api: str, since: str | None) -> None:
        self._store = store
        self._key = repo.key
        self._name = f"{api}-since" if since else api
        held = store.record(_TOPIC, repo.key)
        # Another id is another repository that has taken the name.
        is_same = held and held["id"] == repo_id
        self._state: dict[str, Any] = held if is_same else {"id": repo_id, "walks": {}, "unreadable": {}}
        if not self._covers(since):
            # REST has nothing to add to what GraphQL has read.
            graphql = self._state["walks"].get("graphql", {}).get("lists", {}).get("issue", {})
            self.restart(since or graphql.get("newest"))

    @property
    def _walk(self) -> dict[str, Any]:
        return self._state["walks"][self._name]  # type: ignore[no-any-return]

    def _covers(self, since: str | None) -> bool:
        if self._name not in self._state["walks"]:
            return False
        start = self._walk["start"]
        return since is None or start <= since <= (self.position("issue").newest or start)

    def restart(self, start: str | None, *, full: bool = False) -> None:
        self._state["walks"][self._name] = {"start": start, "full": full, "lists": {}}
        with self._store.transaction():
            _drop_seen(self._store, self._key, f"{self._name}/")
            self.save()

    @property
    def is_full(self) -> bool:
        """Whether a `--full` walk is under way, whose end removes what it did not meet."""
        return bool(self._walk["full"])

    @property
    def unreadable(self) -> dict[str, str]:
        """The kind, by number, of each thread that the walk passed but GitHub failed to send."""
        return self._state["unreadable"]  # type: ignore[no-any-return]

    def position(self, kind: str) -> Position:
        return Position(**self._walk["lists"].get(kind, {"since": self._walk["start"]}))

    def advance(self, kind: str, position: Position, numbers: Sequence[int]) -> None:
        self._walk["lists"][kind] = asdict(position)
        self.save()
        if numbers:
            # A record for each page, since one growing list would be written again with every page.
            self._store.set_record(_seen_topic(self._key), f"{self._name}/{uuid4().hex}", numbers)

    def seen(self) -> set[int]:
        """The numbers of the threads met since the walk last finished, by this run or interrupted ones."""
        pages = self._store.records(_seen_topic(self._key))
        return {number for name, numbers in pages.items() if name.startswith(f"{self._name}/") for number in numbers}

    def finish(self) -> None:
        self._walk["full"] = False
        with self._store.transaction():
            _drop_seen(self._store, self._key, f"{self._name}/")
            self.save()

    def save(self) -> None:
        self._store.set_record(_TOPIC, self._key, self._state)
