"""The store's copy of one repository or forum, and which of its threads may be published."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from kb.errors import InputError, TrackerError
from kb.ids import forum_name, is_elsewhere
from kb.language import say
from kb.printable import one_line
from kb.results import ImportReport
from kb.sources.trackers.cursor import waiting_topic
from kb.store import Store
from kb.store.identity import has_address
from kb.store.merge import merge_comments
from kb.threads import Comment, Thread

log = logging.getLogger(__name__)

BOT_MARKER = "<!-- issue-kb bot -->"  # starts each comment of kb's bot, and does not show on GitHub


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


def name_taken(name: str) -> TrackerError:
    message = say(
        "The name {name} now belongs to another repository than the one whose threads this home holds, so "
        "they were left as they are; use another home, or save them with `kb export` and run "
        "`kb remove {name}` first.",
        name=name,
    )
    return TrackerError(message)


def _marked(comments: Sequence[Comment]) -> list[Comment]:
    """Our own comments are a bot's even when posted with a person's token, and so never an answer."""
    return [replace(each, is_bot=True) if each.body.startswith(BOT_MARKER) else each for each in comments]


class Mirror:
    """The store's copy of one repository or forum. It counts each thread once, however many pages touch it."""

    def __init__(self, store: Store, name: str, url: str, *, private: bool | None = None) -> None:
        """`private` is what the tracker says of the whole place. If it is None, no private thread becomes public."""
        self._private = private
        self._store = store
        self._name = name
        self._url = url
        self._waiting = waiting_topic(url.partition("://")[2])
        self._is_forum = name == forum_name(url)
        self._outcomes: dict[str, str] = {}
        self.rereads = False  # whether threads that are held are fetched again, as `--full` asks
        self.skipped: Counter[str] = Counter()
        self.problems: list[str] = []

    def report(self) -> ImportReport:
        counts = Counter(self._outcomes.values())
        skipped = self.skipped + Counter({"removed earlier": counts["skipped"]})
        outcomes = counts["added"], counts["updated"], counts["unchanged"], counts["removed"]
        return ImportReport(*outcomes, skipped, self.problems)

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
        """The held copy, if a sync may rely on it in place of fetching the thread again."""
        held = None if self.rereads else self.held(number)
        return held if held and not held.live else None

    def refuse_another(self, thread: Thread) -> None:
        """Raise if the home holds a different thread under this number, as after a name has changed hands."""
        held = self.held(thread.number)
        if not (held and held.created_at and thread.created_at) or held.title == thread.title:
            return
        if abs(held.created_at - thread.created_at) > timedelta(days=1):  # a dump may give only the day
            raise name_taken(self._name)

    def numbers(self) -> set[str]:
        return {thread_id.rpartition("#")[2] for thread_id in self._store.ids(self._name)}

    def put(self, thread: Thread, *, whole: bool = True, knows_duplicates: bool = False) -> None:
        """Store the tracker's copy. If it is not `whole`, it came without all its comments, and keeps those held.

        Unless its API `knows_duplicates`, it also keeps the held duplicate mark while its state stays the same.
        """
        comments, duplicate_of = _marked(thread.comments), thread.duplicate_of
        private = thread.private or bool(self._private)
        lacks_something = not whole or not knows_duplicates or self._private is None
        if lacks_something and (held := self.held(thread.number)):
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
        """Add comments that came apart from their issue. They are dropped if that issue is not held."""
        with suppress(InputError):  # too large: its count of comments stays unmet, which the caller reports
            if (held := self.held(number)) and self._store.add_comments(held.id, _marked(comments)):
                self._count(number, "updated")

    def waiting(self, cursor_name: str, number: str) -> dict[str | None, Comment]:
        """The comments that were read before their issue, by id."""
        kept = self._store.record(self._waiting, f"{cursor_name}/{number}") or ()
        return {values["id"]: Comment(**values) for values in kept}

    def add_waiting(self, cursor_name: str, comments: Mapping[str, Sequence[Comment]]) -> None:
        with self._store.transaction():
            for number, more in comments.items():
                kept = self.waiting(cursor_name, number) | {comment.id: comment for comment in more}
                values = [comment.to_dict() for comment in kept.values()]
                self._store.set_record(self._waiting, f"{cursor_name}/{number}", values)

    def drop_waiting(self, cursor_name: str) -> None:
        self._store.drop_records(self._waiting, f"{cursor_name}/")

    def delete(self, number: object) -> None:
        if (held := self.held(number)) and self._store.delete([held.id]):
            self._outcomes[str(number)] = "removed"

    def take_over(self, old_name: str) -> None:
        """Move the threads that are held under the repository's former name."""

        def moved(text: str | None, pattern: str) -> str | None:
            old, new = pattern.format(old_name), pattern.format(self._name)
            return text and re.sub(re.escape(old), lambda _: new, text, count=1, flags=re.IGNORECASE)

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
