"""The store's copy of one repository or forum, and what a sync remembers of it between runs."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self
from uuid import uuid4

from kb.errors import InputError, TrackerError
from kb.ids import forum_name, is_elsewhere
from kb.language import say
from kb.printable import one_line
from kb.results import ImportReport
from kb.store import Store
from kb.store.identity import has_address
from kb.store.merge import merge_comments
from kb.threads import Comment, Thread, time_text, to_time

log = logging.getLogger(__name__)

BOT_MARKER = "<!-- issue-kb bot -->"  # starts each comment of kb's bot, and does not show on GitHub
HISTORY = "history"  # the list that a first sync reads from the newest back, where the tracker has one

_APIS = ("graphql", "rest", "gitee", "discourse")  # the one that brings more comes first
_TOPIC = "sync"  # a record for each repository, named by `Place.key`
_CENSUS_INTERVAL = timedelta(days=7)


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


def _seen_topic(key: str) -> str:
    return f"sync-seen:{key}"


def _waiting_topic(key: str) -> str:
    return f"sync-waiting:{key.lower()}"


def _drop_records(store: Store, topic: str, prefix: str = "") -> None:
    with store.transaction():
        for name in store.records(topic):
            if name.startswith(prefix):
                store.set_record(topic, name, None)


def _new_state() -> dict[str, Any]:
    """`walks` has, for each `Cursor` by its name, where it started and the position of each list."""
    return {"id": None, "walks": {}, "unreadable": {}, "knows_privacy": True}


def cursor_keys(store: Store) -> list[str]:
    return list(store.records(_TOPIC))


def synced_ids(store: Store) -> dict[str, int]:
    """By key, the id that its host gave each synced repository. A rename keeps it."""
    return {key: state["id"] for key, state in store.records(_TOPIC).items() if state["id"] is not None}


def forget_cursor(store: Store, key: str) -> None:
    """Make the next sync of that place fetch it whole."""
    with store.transaction():
        store.set_record(_TOPIC, key, None)
        _drop_records(store, _seen_topic(key))
        _drop_records(store, _waiting_topic(key))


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
    """The reverse of `synced_until`, for threads that came another way. No list is moved back."""
    try:
        start = utc_text(time)
    except InputError:
        return
    if api in _APIS and start:
        state = store.record(_TOPIC, key) or _new_state()
        cursor = state["walks"].setdefault(api, {"start": None, "full": False, "lists": {}})
        for kind in ("issue", "comment", "discussion"):
            if not cursor["full"] and (cursor["lists"].get(kind, {}).get("since") or "") < start:
                cursor["lists"][kind] = asdict(Position(since=start, newest=start))
        store.set_record(_TOPIC, key.lower(), state)


def publishing_rule(store: Store, named: Sequence[str]) -> Callable[[Thread], bool]:
    """`Thread.may_publish`, with every repository of unknown visibility counted as private."""
    unknown = store.repos_of_unknown_visibility()
    if unknown and not named:
        message = say(
            "An earlier kb synced {repos} without noting what is private, so all of it counts as private. "
            "`kb sync` finds out.",
            repos=one_line(", ".join(sorted(unknown)), 300),
        )
        log.warning(message)

    def may_publish(thread: Thread) -> bool:
        is_unknown = (thread.repo or "").lower() in unknown
        return (replace(thread, private=True) if is_unknown else thread).may_publish(named)

    return may_publish


class Cursor:
    """How far a repository's lists have been read.

    Each API has its own, because GraphQL brings more than REST. So has `--since`, which leaves older threads unread.
    """

    def __init__(self, store: Store, key: str, repo_id: int | None, api: str, since: str | None) -> None:
        self._store = store
        self._key = key
        self.name = f"{api}-since" if since else api
        self._state: dict[str, Any] = store.record(_TOPIC, key) or _new_state()
        self._state["id"] = repo_id
        if not self._covers(since):
            # REST has nothing to add to what GraphQL has read.
            graphql = self._state["walks"].get("graphql", {}).get("lists", {}).get("issue", {})
            self.restart(since or graphql.get("newest"))

    @property
    def _pass(self) -> dict[str, Any]:
        return self._state["walks"][self.name]  # type: ignore[no-any-return]

    def _covers(self, since: str | None) -> bool:
        if self.name not in self._state["walks"]:
            return False
        start = self._pass["start"]
        return since is None or start <= since <= (self.position("issue").newest or start)

    def restart(self, start: str | None, *, full: bool = False) -> None:
        self._state["walks"][self.name] = {"start": start, "full": full, "lists": {}}
        with self._store.transaction():
            _drop_records(self._store, _seen_topic(self._key), f"{self.name}/")
            self.save()

    @property
    def is_full(self) -> bool:
        """Whether a `--full` sync is under way, whose end removes what it did not meet."""
        return bool(self._pass["full"])

    @property
    def unreadable(self) -> dict[str, str]:
        """The kind, by number, of each thread that the tracker listed but failed to send."""
        return self._state["unreadable"]  # type: ignore[no-any-return]

    def has_begun(self, kind: str) -> bool:
        return kind in self._pass["lists"]

    def position(self, kind: str) -> Position:
        return Position(**self._pass["lists"].get(kind, {"since": self._pass["start"]}))

    def advance(self, kind: str, position: Position, numbers: Sequence[str] = ()) -> None:
        self._pass["lists"][kind] = asdict(position)
        self.save()
        if numbers:
            # A record for each page, since one growing list would be written again with every page.
            self._store.set_record(_seen_topic(self._key), f"{self.name}/{uuid4().hex}", numbers)

    def seen(self) -> set[str]:
        """The numbers of the threads met since a sync last finished, by this run or interrupted ones."""
        pages = self._store.records(_seen_topic(self._key))
        return {str(each) for name, numbers in pages.items() if name.startswith(f"{self.name}/") for each in numbers}

    def finish(self) -> None:
        self._pass["full"] = False
        with self._store.transaction():
            _drop_records(self._store, _seen_topic(self._key), f"{self.name}/")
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
        self._store.set_record(_TOPIC, self._key, self._state)


def _marked(comments: Sequence[Comment]) -> list[Comment]:
    """Our own comments are a bot's even when posted with a person's token, and so never an answer."""
    return [replace(each, is_bot=True) if each.body.startswith(BOT_MARKER) else each for each in comments]


class Mirror:
    """The store's copy of one repository or forum. It counts each thread once, however many pages touch it."""

    def __init__(self, store: Store, name: str, url: str, *, private: bool | None = None) -> None:
        """`private` is the tracker's word on the whole place. Without it, no thread that is private becomes public."""
        self._private = private
        self._store = store
        self._name = name
        self._url = url
        self._key = url.partition("://")[2]
        self._is_forum = name == forum_name(url)
        self._outcomes: dict[str, str] = {}
        self.rereads = False  # whether what is held is to be fetched again all the same
        self.skipped: Counter[str] = Counter()

    def report(self) -> ImportReport:
        counts = Counter(self._outcomes.values())
        skipped = self.skipped + Counter({"removed earlier": counts["skipped"]})
        return ImportReport(counts["added"], counts["updated"], counts["unchanged"], counts["removed"], skipped)

    def _count(self, number: object, outcome: str) -> None:
        if self._outcomes.get(str(number), "unchanged") == "unchanged":
            self._outcomes[str(number)] = outcome

    def _is_here(self, thread: Thread) -> bool:
        """The same name on another host is another repository."""
        return not is_elsewhere(thread.url, self._url)

    def held(self, number: object) -> Thread | None:
        thread = self._store.get(f"{self._name}#{number}" if self._is_forum else f"{self._url}/issues/{number}")
        return thread if thread and has_address(thread) and self._is_here(thread) else None

    def known(self, number: object) -> Thread | None:
        """The copy that may spare fetching the thread."""
        held = None if self.rereads else self.held(number)
        return held if held and not held.live else None

    def refuse_another(self, thread: Thread) -> None:
        """Raise if the home holds a different thread under this number, as after a name has changed hands."""
        held = self.held(thread.number)
        if not (held and held.created_at and thread.created_at) or held.title == thread.title:
            return
        if abs(held.created_at - thread.created_at) > timedelta(days=1):  # a dump may give only the day
            raise self.taken_over()

    def taken_over(self) -> TrackerError:
        return TrackerError(
            say(
                "The name {name} now belongs to another repository than the one whose threads this home holds, so "
                "they were left as they are; use another home, or save them with `kb export` and run "
                "`kb remove {name}` first.",
                name=self._name,
            )
        )

    def numbers(self) -> set[str]:
        return {thread_id.rpartition("#")[2] for thread_id in self._store.ids(self._name)}

    def put(self, thread: Thread, *, whole: bool = True, knows_duplicates: bool = False) -> None:
        """Store the tracker's copy. If it is not `whole`, it came without all its comments, and keeps those held.

        Unless its API `knows_duplicates`, it keeps the duplicate mark of the same closing as well.
        """
        comments, duplicate_of = _marked(thread.comments), thread.duplicate_of
        private = thread.private or bool(self._private)
        says_all = whole and knows_duplicates and self._private is not None
        if not says_all and (held := self.held(thread.number)):
            if self._private is None:
                private = private or held.private
            if not whole:
                comments = merge_comments(comments, held.comments)
            if not knows_duplicates and (held.state, held.state_reason) == (thread.state, thread.state_reason):
                duplicate_of = duplicate_of or held.duplicate_of
        thread = replace(thread, comments=comments, private=private, duplicate_of=duplicate_of)
        report = self._store.put([thread], complete=True)
        outcomes = {"added": report.added, "updated": report.updated, "unchanged": report.unchanged}
        self._count(thread.number, next((name for name, count in outcomes.items() if count), "skipped"))

    def add_comments(self, number: object, comments: Sequence[Comment]) -> None:
        """Those of a pull request, or of an issue that is not held, are dropped."""
        with suppress(InputError):  # too large: its count of comments stays unmet, which the caller reports
            if (held := self.held(number)) and self._store.add_comments(held.id, _marked(comments)):
                self._count(number, "updated")

    def waiting(self, cursor_name: str, number: str) -> dict[str | None, Comment]:
        """By id, the comments that were read before their issue."""
        kept = self._store.record(_waiting_topic(self._key), f"{cursor_name}/{number}") or ()
        return {values["id"]: Comment(**values) for values in kept}

    def add_waiting(self, cursor_name: str, comments: Mapping[str, Sequence[Comment]]) -> None:
        with self._store.transaction():
            for number, more in comments.items():
                kept = self.waiting(cursor_name, number) | {comment.id: comment for comment in more}
                values = [comment.to_dict() for comment in kept.values()]
                self._store.set_record(_waiting_topic(self._key), f"{cursor_name}/{number}", values)

    def drop_waiting(self, cursor_name: str) -> None:
        _drop_records(self._store, _waiting_topic(self._key), f"{cursor_name}/")

    def delete(self, number: object) -> None:
        if (held := self.held(number)) and self._store.delete([held.id]):
            self._outcomes[str(number)] = "removed"

    def take_over(self, old_name: str) -> None:
        """Move the threads that are held under the repository's former name."""

        def moved(text: str | None, pattern: str) -> str | None:
            old = pattern.format(old_name)
            start = (text or "").lower().find(old.lower())
            return (
                text if not text or start < 0 else text[:start] + pattern.format(self._name) + text[start + len(old) :]
            )

        self._store.carry_removals(old_name, self._name)
        for thread in filter(self._is_here, self._store.threads(old_name)):
            original = thread.duplicate_of or ""
            renamed = replace(
                thread,
                id=f"{self._name}#{thread.number}" if thread.number else thread.id,
                repo=self._name,
                url=moved(thread.url, "/{}/"),
                fix_url=moved(thread.fix_url, "/{}/"),
                duplicate_of=moved(original, "{}#") if original.lower().startswith(old_name.lower()) else original,
                comments=[replace(comment, url=moved(comment.url, "/{}/")) for comment in thread.comments],
            )
            self._store.rename(thread.id, renamed)
            self._count(thread.number, "updated")
