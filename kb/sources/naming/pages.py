"""A page keeps its id when its file is edited or moved, and never takes another page's."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from kb.sources.items import Page
from kb.sources.naming.likeness import digest, place_of, reads_alike
from kb.store import Store
from kb.threads import Thread

# Topics of the store's records: a page's file and digest by id, its id by file or by content, and a FAQ's threads.
_ORIGINS = "page origin"
_IDS = "page id"
_QUESTIONS = "page questions"
_SAME_QUESTIONS_SHARE = 0.7


def _question(question: Thread, page: Thread, file_name: str) -> Thread:
    url = (page.url or quote(file_name.encode("utf-8", "replace"))).partition("#")[0] + (question.url or "")
    answers = [replace(comment, url=url) for comment in question.comments]
    # With a slash before its "#", the id would read as a repository's.
    return replace(question, id=page.id.replace("/", ":") + question.id, url=url, comments=answers)


class PageNames:
    def __init__(self, store: Store, *, revive: bool) -> None:
        self._store = store
        self._revive = revive
        self._corpus = store.path.parent.resolve()

    def name(self, page: Page, path: Path) -> tuple[list[Thread], list[str]]:
        """The page's threads under their ids, and the ids of the questions that have left it."""
        whole = replace(page.thread, id=self._id(page, path.resolve()))
        before = self._store.record(_QUESTIONS, whole.id)
        if not page.questions or (not self._revive and self._store.was_removed(whole.id)):
            if before:
                self._store.set_record(_QUESTIONS, whole.id, None)
            return [whole], before["ids"] if before else []
        # A page that was stored whole stays so, since its id is known and must open.
        is_whole = before["is_whole"] if before else self._store.key_of(whole.id) is not None
        threads = [_question(each, whole, path.name) for each in page.questions]
        if is_whole or page.rest:
            threads.append(replace(page.rest, id=whole.id) if page.rest and not is_whole else whole)
        now = {"ids": [thread.id for thread in threads if not (is_whole and thread is whole)], "is_whole": is_whole}
        if now != before:
            self._store.set_record(_QUESTIONS, whole.id, now)
        return threads, sorted(set(before["ids"] if before else ()) - {thread.id for thread in threads})

    def _id(self, page: Page, path: Path) -> str:
        place = place_of(path, self._store)
        origin = {"file": place, "content": digest(page.thread.to_dict())}
        page_id = self._known(origin) or self._unknown(page, path)
        before = self._store.record(_ORIGINS, page_id)
        is_copy = before and before["file"] != place and (self._corpus / before["file"]).exists()
        if before != origin and not is_copy:
            self._store.set_record(_ORIGINS, page_id, origin)
            for key, value in origin.items():
                if before:
                    self._store.set_record(_IDS, digest(before[key]), None)
                self._store.set_record(_IDS, digest(value), page_id)
        return page_id

    def _known(self, origin: dict[str, str]) -> str | None:
        """The page that came from this file, or else had this very content."""
        return next(filter(None, (self._store.record(_IDS, digest(value)) for value in origin.values())), None)

    def _unknown(self, page: Page, path: Path) -> str:
        name = page.thread.id
        for page_id in (name, f"{path.parent.name}/{name}".encode("utf-8", "replace").decode()):
            held, origin = self._store.get(page_id), self._store.record(_ORIGINS, page_id)
            asked = self._store.record(_QUESTIONS, page_id)
            if held is None and asked is None:
                if self._revive or not origin:
                    return page_id
            elif not (origin and (self._corpus / origin["file"]).exists()) and (
                _asks_alike(asked["ids"], page) if asked else held and _is_alike(held, page.thread)
            ):
                return page_id
        return f"{name}~{digest(path)[:6]}"


def _is_alike(a: Thread, b: Thread) -> bool:
    return a.url == b.url if a.url and b.url else reads_alike(f"{a.title} {a.body}", f"{b.title} {b.body}")


def _asks_alike(ids: list[str], page: Page) -> bool:
    ours, theirs = {each.id[1:] for each in page.questions}, {each.rpartition("#")[2] for each in ids if "#" in each}
    return bool(ours) and len(ours & theirs) >= _SAME_QUESTIONS_SHARE * min(len(ours), len(theirs))
