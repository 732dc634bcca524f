"""The store's copy of one repository or forum."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from kb.errors import InputError
from kb.ids import forum_name, is_elsewhere
from kb.results import ImportReport
from kb.store import Store
from kb.store.merge import merge_comments
from kb.threads import Comment, Thread

# Starts each comment of kb's bot, and does not show on GitHub.
BOT_MARKER = "<!-- issue-kb bot -->"


def _marked(comments: Sequence[Comment]) -> list[Comment]:
    """Our own comments are a bot's even when posted with a person's token, and so never an answer."""
    return [replace(each, is_bot=True) if each.body.startswith(BOT_MARKER) else each for each in comments]


def _waiting_topic(key: str) -> str:
    return f"sync-waiting:{key.lower()}"


def drop_waiting(store: Store, key: str, prefix: str = "") -> None:
    with store.transaction():
        for name in store.records(_waiting_topic(key)):
            if name.startswith(prefix):
                store.set_record(_waiting_topic(key), name, None)


class Mirror:
    """Counts each thread once, however many pages touch it."""

    def __init__(self, store: Store, name: str, url: str) -> None:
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
        return thread if thread and self._is_here(thread) else None

    def known(self, number: object) -> Thread | None:
        """The copy that may spare fetching the thread."""
        return None if self.rereads else self.held(number)

    def numbers(self) -> set[str]:
        return {thread_id.rpartition("#")[2] for thread_id in self._store.ids(self._name)}

    def put(self, thread: Thread, *, whole: bool = True, knows_duplicates: bool = False) -> None:
        """Store the tracker's copy. If it is not `whole`, it came without all its comments, and keeps those held.

        Unless its API `knows_duplicates`, it keeps the duplicate mark of the same closing as well.
        """
        comments = _marked(thread.comments)
        if not (whole and knows_duplicates) and (held := self.held(thread.number)):
            comments = comments if whole else merge_comments(comments, held.comments)
            if not knows_duplicates and (held.state, held.state_reason) == (thread.state, thread.state_reason):
                thread = replace(thread, duplicate_of=thread.duplicate_of or held.duplicate_of)
        report = self._store.put([replace(thread, comments=comments)], complete=True)
        outcomes = {"added": report.added, "updated": report.updated, "unchanged": report.unchanged}
        self._count(thread.number, next((name for name, count in outcomes.items() if count), "skipped"))

    def add_comments(self, number: object, comments: Sequence[Comment]) -> None:
        """Those of a pull request, or of an issue that is not held, are dropped."""
        with suppress(InputError):  # too large: its count of comments stays unmet, which the caller reports
            if (held := self.held(number)) and self._store.add_comments(held.id, _marked(comments)):
                self._count(number, "updated")

    def waiting(self, walk: str, number: str) -> dict[str | None, Comment]:
        """By id, the comments that were read before their issue."""
        kept = self._store.record(_waiting_topic(self._key), f"{walk}/{number}") or ()
        return {values["id"]: Comment(**values) for values in kept}

    def add_waiting(self, walk: str, comments: Mapping[str, Sequence[Comment]]) -> None:
        with self._store.transaction():
            for number, more in comments.items():
                kept = self.waiting(walk, number) | {comment.id: comment for comment in more}
                values = [comment.to_dict() for comment in kept.values()]
                self._store.set_record(_waiting_topic(self._key), f"{walk}/{number}", values)

    def drop_waiting(self, walk: str) -> None:
        drop_waiting(self._store, self._key, f"{walk}/")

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
            self._store.delete([thread.id])
            self._store.put([renamed])
            self._count(thread.number, "updated")
