"""Ids for threads that no repository names: two pages may share a file name, and two tables a row number."""

import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path

from kb.store import Store
from kb.threads import Thread

# Topics of the store's records: a page's file and digest by id, and its id by file or by content.
_ORIGINS = "page origin"
_IDS = "page id"
SAME_TEXT_SHARE = 0.7  # of word pairs; reports on one template share about half
_COMPARED_CHARS = 100_000
_WORD = re.compile(r"[a-z0-9]+|[^\W_]")
_TRACKER_KEY = re.compile(r"[A-Z][A-Z0-9_]+-\d+")


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:24]


def _pairs(thread: Thread) -> set[tuple[str, str]]:
    words = _WORD.findall(f"{thread.title} {thread.body[:_COMPARED_CHARS]}".lower())
    return set(zip(words, [*words[1:], ""], strict=False))


def _reads_alike(a: Thread, b: Thread) -> bool:
    if a.url and b.url:
        return a.url == b.url
    ours, theirs = _pairs(a), _pairs(b)
    return len(ours & theirs) >= SAME_TEXT_SHARE * min(len(ours), len(theirs))


def name_row(store: Store, thread: Thread) -> Thread:
    """The thread, under another id if its number or file name is already a different thread's."""
    is_local = thread.kind == "page" or thread.id == str(thread.number)
    if thread.repo or not is_local or _TRACKER_KEY.fullmatch(thread.id):
        return thread
    other_id = f"{thread.id}~{_digest(thread.url or thread.created_at or thread.title or thread.body)[:6]}"
    if store.key_of(other_id) is None:
        held = store.get(thread.id)
        if held is None or (thread.title and held.title == thread.title) or _reads_alike(held, thread):
            return thread
        if thread.created_at and held.created_at == thread.created_at:
            return thread
    return replace(thread, id=other_id)


class PageNames:
    """A page keeps its id when its file is edited or moved, and never takes another page's."""

    def __init__(self, store: Store, *, revive: bool) -> None:
        self._store = store
        self._revive = revive
        self._corpus = store.path.parent.resolve()

    def name(self, page: Thread, path: Path) -> Thread:
        path = path.resolve()
        # Relative inside corpus/, so that a moved home still knows its pages.
        place = (path.relative_to(self._corpus) if path.is_relative_to(self._corpus) else path).as_posix()
        origin = {"file": place, "content": _digest(page.to_dict())}
        page_id = self._known(origin) or self._unknown(page, path)
        before = self._store.record(_ORIGINS, page_id)
        is_copy = before and before["file"] != place and (self._corpus / before["file"]).exists()
        if before != origin and not is_copy:
            self._store.set_record(_ORIGINS, page_id, origin)
            for key, value in origin.items():
                if before:
                    self._store.set_record(_IDS, _digest(before[key]), None)
                self._store.set_record(_IDS, _digest(value), page_id)
        return replace(page, id=page_id)

    def _known(self, origin: dict[str, str]) -> str | None:
        """The page that came from this file, or else had this very content."""
        return next(filter(None, (self._store.record(_IDS, _digest(value)) for value in origin.values())), None)

    def _unknown(self, page: Thread, path: Path) -> str:
        for page_id in (page.id, f"{path.parent.name}/{page.id}".encode("utf-8", "replace").decode()):
            held, origin = self._store.get(page_id), self._store.record(_ORIGINS, page_id)
            if held is None:
                if self._revive or not origin:
                    return page_id
            elif not (origin and (self._corpus / origin["file"]).exists()) and _reads_alike(held, page):
                return page_id
        return f"{page.id}~{_digest(path)[:6]}"
