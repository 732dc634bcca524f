"""The store's copy of one repository."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from kb.errors import InputError
from kb.ids import host_of
from kb.results import ImportReport
from kb.store import Store
from kb.store.merge import merge_comments
from kb.threads import Comment, Thread

# Starts each comment of kb's bot, and does not show on GitHub.
BOT_MARKER = "<!-- issue-kb bot -->"


def _marked(comments: Sequence[Comment]) -> list[Comment]:
    """Our own comments are a bot's even when posted with a person's token, and so never an answer."""
    return [replace(each, is_bot=True) if each.body.startswith(BOT_MARKER) else each for each in comments]


class Mirror:
    """Counts each thread once, however many pages touch it."""

    def __init__(self, store: Store, name: str, url: str) -> None:
        self._store = store
        self._name = name
        self._url = url
        self._outcomes: dict[object, str] = {}
        self.skipped: Counter[str] = Counter()

    def report(self) -> ImportReport:
        counts = Counter(self._outcomes.values())
        skipped = self.skipped + Counter({"removed earlier": counts["skipped"]})
        return ImportReport(counts["added"], counts["updated"], counts["unchanged"], counts["removed"], skipped)

    def _count(self, number: object, outcome: str) -> None:
        if self._outcomes.get(number, "unchanged") == "unchanged":
            self._outcomes[number] = outcome

    def _is_here(self, thread: Thread) -> bool:
        """The same name on another host is another repository."""
        return host_of(thread.url) in (None, host_of(self._url))

    def held(self, number: object) -> Thread | None:
        thread = self._store.get(f"{self._url}/issues/{number}")
        return thread if thread and self._is_here(thread) else None

    def numbers(self) -> set[int]:
        tails = (thread_id.rpartition("#")[2] for thread_id in self._store.ids(self._name))
        return {int(tail) for tail in tails if tail.isdecimal()}

    def put(self, thread: Thread, *, whole: bool = True) -> None:
        """Store GitHub's copy. If it is not `whole`, it came without all its comments, and keeps those held."""
        comments = _marked(thread.comments)
        if not whole and (held := self.held(thread.number)):
            comments = merge_comments(comments, held.comments)
        report = self._store.put([replace(thread, comments=comments)], complete=True)
        outcomes = {"added": report.added, "updated": report.updated, "unchanged": report.unchanged}
        self._count(thread.number, next((name for name, count in outcomes.items() if count), "skipped"))

    def add_comments(self, number: object, comments: Sequence[Comment]) -> None:
        """Those of a pull request, or of an issue that is not held, are dropped."""
        with suppress(InputError):  # too large: its count of comments stays unmet, which the caller reports
            if (held := self.held(number)) and self._store.add_comments(held.id, _marked(comments)):
                self._count(number, "updated")

    def delete(self, number: object) -> None:
        if (held := self.held(number)) and self._store.delete([held.id]):
            self._outcomes[number] = "removed"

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
