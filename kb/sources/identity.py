"""Choosing the id under which a row, a page or a pulled thread is stored.

A new copy of a held thread gets that thread's id, and anything else gets an id that no other thread has. Whether two
copies are one thread is never decided here, but by `kb.store.identity.likeness`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from kb.sources.items import Page
from kb.store import Store
from kb.store.identity import (
    Clues,
    Likeness,
    answer_of,
    composed,
    digest,
    has_address,
    is_reworded_entry,
    likeness,
    suffixed_id,
)
from kb.store.thread_rows import ORIGINS
from kb.threads import Thread

# Rows are matched in this order, so that an unchanged copy of a held thread gets its id before an edited one can.
ROUNDS = (Likeness.SAME, Likeness.RENUMBERED, Likeness.EDITED)

_TRACKER_KEY = re.compile(r"[A-Z][A-Z0-9_]+-\d+")

# Topics of the store's records: a page's file and digest by id, its id by file or by content, and a FAQ's threads.
_PAGE_ORIGINS = "page origin"
_PAGE_IDS = "page id"
_QUESTIONS = "page questions"
_SAME_QUESTIONS_SHARE = 0.5  # A file with more than this share of a vanished FAQ's questions is that FAQ, moved.
_QUESTIONS_LOOKED_UP = 5  # to find such a FAQ under another name
_FEW = 8  # Only this many entries with one title or one answer are compared, so that time stays linear.


def place_of(path: Path, store: Store) -> str:
    """A file's path, relative inside corpus/, so that a moved home still knows its files."""
    path, corpus = path.resolve(), store.path.parent.resolve()
    return (path.relative_to(corpus) if path.is_relative_to(corpus) else path).as_posix()


def _other_ids(thread: Thread) -> Iterator[str]:
    """Endless ids for a thread whose own is taken. They are made from its text, so they are the same every time."""
    yield suffixed_id(thread)
    yield suffixed_id(thread, answer_of(thread))
    yield from (suffixed_id(thread, answer_of(thread), thread.labels, number) for number in count())


class Named(NamedTuple):
    thread: Thread  # under the id of the thread that it updates, or else under one that no other has
    is_foreign: bool  # the held copy came from another file or pack


class RowNames:
    """Names the threads that come one by one, from a table, a dump or a pack."""

    def __init__(self, store: Store, is_beside: Callable[[Thread, str], bool]) -> None:
        """`is_beside` says whether a source, in this reading of it, has already brought a held thread."""
        self._store = store
        self._is_beside = is_beside

    def name(
        self, row: Thread, source: str, needed: Likeness, *, is_keyed: bool = False, is_copied: bool = False
    ) -> Named | None:
        """None if the row resembles a held thread less than is `needed` in this round, and must wait for a later one.

        A row `is_copied` if it comes from another home's store, where no two ids were the same thread.
        """
        if has_address(row):
            # A tracker dates its copies, which settles their order. A table that only links to it may not.
            if row.updated_at and not any(each.accepted and not each.id for each in row.comments):
                return Named(row, False)
            return Named(row, self._change_origin(row.id, source))
        is_keyed = is_keyed or bool(_TRACKER_KEY.fullmatch(row.id))
        held, found = self._most_alike(row, source, is_keyed, is_copied)
        if held is None:
            row = replace(row, id=self._free_id(row))
            self._store.set_record(ORIGINS, row.id, source)
            return Named(row, False)
        if found < needed:
            return None
        if is_copied:  # A copy of the user's own thread does not make it someone else's to edit.
            is_foreign = self._store.record(ORIGINS, held.id) != source
        else:
            is_foreign = self._change_origin(held.id, source)
        number = held.number if found is Likeness.RENUMBERED else row.number
        if row.repo and not held.repo and held.number is not None and self._store.key_of(row.id) is None:
            # The row is being imported again, this time with --repo.
            self._store.rename(held.id, replace(held, id=row.id, repo=row.repo))
            return Named(replace(row, number=number), is_foreign)
        return Named(replace(row, id=held.id, number=number), is_foreign)

    def _most_alike(self, row: Thread, source: str, is_keyed: bool, is_copied: bool) -> tuple[Thread | None, Likeness]:
        best: tuple[Thread | None, Likeness] = None, Likeness.NONE
        for held in self._store.candidates(row):
            is_beside = self._is_beside(held, source)
            if is_copied and is_beside and held.id != row.id:
                continue
            same_source = self._store.record(ORIGINS, held.id) == source
            has_same_key = has_address(held) and held.id == row.id
            clues = Clues(same_source=same_source, is_keyed=is_keyed or has_same_key, is_beside=is_beside)
            if (found := likeness(held, row, clues)) > best[1]:
                best = held, found
            if found is Likeness.SAME:
                break
        return best

    def _free_id(self, row: Thread) -> str:
        others = _other_ids(row)
        first, second = next(others), next(others)
        for each in (first, second):  # If the user removed this very row, it must get the same id again to stay out.
            if self._store.was_removed(each) and self._store.key_of(each) is None:
                return each
        return next(each for each in chain((row.id, first, second), others) if self._store.key_of(each) is None)

    def _change_origin(self, row_id: str, source: str) -> bool:
        """Record that the row now comes from `source`, and say whether that is a change."""
        is_change = bool(self._store.record(ORIGINS, row_id) != source)
        if is_change:
            self._store.set_record(ORIGINS, row_id, source)
        return is_change


def _on_page(question: Thread, page: Thread, file_name: str) -> Thread:
    """The question with its page's id and link in front of its own anchors."""
    url = (page.url or quote(file_name.encode("utf-8", "replace"))).partition("#")[0] + (question.url or "")
    answers = [replace(comment, url=url) for comment in question.comments]
    # With a slash before its "#", the id would read as a repository's.
    return replace(question, id=page.id.replace("/", ":") + question.id, url=url, comments=answers, repo=page.repo)


def _paired(held: Sequence[Thread], new: Sequence[Thread], clues: Clues) -> dict[int, Thread]:
    """For each place in `new`, the held entry that it is a copy of."""
    by_text: dict[str, list[Thread]] = defaultdict(list)
    for entry in held:
        for text in _texts(entry):
            by_text[text].append(entry)
    pairs: dict[int, Thread] = {}
    taken: set[str] = set()
    for needed in ROUNDS:
        for place, entry in enumerate(new):
            near = [] if place in pairs else [each for text in _texts(entry) for each in by_text[text][:_FEW]]
            twins = (each for each in near if each.id not in taken and likeness(each, entry, clues) >= needed)
            if twin := next(twins, None):
                pairs[place] = twin
                taken.add(twin.id)
    if not clues.same_source:
        return pairs
    # A reworded question is known by its answer, if no other question has that answer.
    answers = Counter(map(answer_of, new))
    for place, entry in enumerate(new):
        alike = by_text[answer_of(entry)]
        is_alone = place not in pairs and answers[answer_of(entry)] == len(alike) == 1
        if is_alone and alike[0].id not in taken and is_reworded_entry(alike[0], entry):
            pairs[place] = alike[0]
    return pairs


def _texts(entry: Thread) -> list[str]:
    """What an entry is looked up by, the most telling first."""
    title = composed(entry.title)
    return [digest(title, sorted(map(composed, entry.labels))), title, *filter(None, [answer_of(entry)])]


class PageNames:
    """Names pages. A page keeps its id when its file is edited, moved or renamed, and never takes another page's."""

    def __init__(self, store: Store, *, revive: bool, repo: str | None) -> None:
        self._store = store
        self._revive = revive
        self._repo = repo

    def name(self, page: Page, path: Path) -> tuple[list[Thread], list[str]]:
        """The page's threads under their ids, and the ids of the held threads that have left it."""
        page_id = self._id(page, path.resolve())
        repo = self._repo or self._store.record(_PAGE_ORIGINS, page_id).get("repo") or page.thread.repo
        whole = replace(page.thread, id=page_id, repo=repo)
        self._make_way(whole)
        before = self._question_ids(page_id)
        if not page.questions or (not self._revive and self._store.was_removed(page_id)):
            if before:
                self._store.set_record(_QUESTIONS, page_id, None)
            return [whole], before + self._overwritten(whole)
        held = [thread for each in before if each != page_id and (thread := self._store.get(each))]
        threads = self._entries([_on_page(each, whole, path.name) for each in page.questions], held)
        if page.rest:
            threads.append(replace(page.rest, id=page_id, repo=repo))
        elif (stored := self._store.get(page_id)) and stored.correction:
            threads.append(whole)  # it was a plain page before, and someone has answered it
        ids = [thread.id for thread in threads]
        if ids != before:
            self._store.set_record(_QUESTIONS, page_id, {"ids": ids})
        return threads, sorted({page_id, *before} - set(ids))

    def _question_ids(self, page_id: str) -> list[str]:
        return list((self._store.record(_QUESTIONS, page_id) or {}).get("ids", ()))

    def _make_way(self, page: Thread) -> None:
        """Move aside another page that a pack or an export brought under this id: it is not this file's to change."""
        held = self._store.get(page.id) if self._store.record(ORIGINS, page.id) else None
        if held and likeness(held, page, Clues()) is Likeness.SAME:
            self._store.set_record(ORIGINS, page.id, None)
        elif held:
            free_id = next(each for each in _other_ids(held) if self._store.key_of(each) is None)
            self._store.rename(held.id, replace(held, id=free_id))

    def _overwritten(self, page: Thread) -> list[str]:
        """The page's id if its file now holds another question. Deleting it first sets its correction aside."""
        held = self._store.get(page.id)
        is_other = held and held.correction and not likeness(held, page, Clues(same_source=True))
        return [page.id] if is_other else []

    def _entries(self, entries: Sequence[Thread], held: Sequence[Thread]) -> list[Thread]:
        """The entries of a FAQ under their ids.

        A question that stands twice on a page has a number in its id, and that shifts when another is put in above. So
        each entry is paired with its held copy by its text, and not by its id.
        """
        pairs = _paired(held, entries, Clues(same_source=True))
        used, named = {each.id for each in pairs.values()}, []
        for place, entry in enumerate(entries):
            twin = pairs.get(place)
            if twin and composed(twin.title) == composed(entry.title):
                entry_id = twin.id
            else:
                ids = (each for each in chain([entry.id], _other_ids(entry)) if each not in used)
                entry_id = next(each for each in ids if self._is_free(each, entry, twin))
                if twin and twin.id != entry_id:
                    self._store.rename(twin.id, replace(twin, id=entry_id))
            used.add(entry_id)
            named.append(replace(entry, id=entry_id))
            if self._store.record(ORIGINS, entry_id):  # a pack brought it first; from now on it is this page's
                self._store.set_record(ORIGINS, entry_id, None)
        return named

    def _is_free(self, entry_id: str, entry: Thread, twin: Thread | None) -> bool:
        holder = self._store.get(entry_id)
        return holder is None or holder == twin or likeness(holder, entry, Clues()) is Likeness.SAME

    def _id(self, page: Page, path: Path) -> str:
        """The page's id. Its file and its content are recorded as the marks by which it will be known again."""
        place = place_of(path, self._store)
        marks = {"file": place, "content": digest(replace(page.thread, id="page").to_dict())}
        page_id = self._known(marks) or self._moved(page, path) or self._new_id(page, path)
        before = self._store.record(_PAGE_ORIGINS, page_id) or {}
        is_copy = before and before["file"] != place and self._file_exists(before)
        origin: dict[str, Any] = (before if is_copy else marks) | {"repo": self._repo or before.get("repo")}
        if origin != before:
            self._store.set_record(_PAGE_ORIGINS, page_id, origin)
            for name in marks:
                if before:
                    others = [each for each in self._pages_with(before[name]) if each != page_id]
                    self._store.set_record(_PAGE_IDS, digest(before[name]), others or None)
                self._store.set_record(_PAGE_IDS, digest(origin[name]), [page_id, *self._pages_with(origin[name])])
        return page_id

    def _pages_with(self, mark: str) -> list[str]:
        """The ids of the pages with this file or content. One file may have been imported for several repositories."""
        return self._store.record(_PAGE_IDS, digest(mark)) or []

    def _file_exists(self, origin: dict[str, str]) -> bool:
        return (self._store.path.parent / origin["file"]).exists()

    def _fits_repo(self, page_id: str) -> bool:
        repo = (self._store.record(_PAGE_ORIGINS, page_id) or {}).get("repo")
        return not (repo and self._repo) or repo.lower() == self._repo.lower()

    def _known(self, marks: dict[str, str]) -> str | None:
        """The page that came from this file, or else had this very content."""
        ids = (each for mark in marks.values() for each in self._pages_with(mark))
        return next(filter(self._fits_repo, ids), None)

    def _moved(self, page: Page, path: Path) -> str | None:
        """The page that this one is an edited copy of, if its own file is gone."""
        samples = page.questions[:_QUESTIONS_LOOKED_UP] or [page.thread]
        near = [held.id.partition("#")[0] for each in samples for held in self._store.candidates(each)]
        for page_id in dict.fromkeys([*_plain_ids(page, path), *near]):
            origin = self._store.record(_PAGE_ORIGINS, page_id)
            is_gone = not self._file_exists(origin) if origin else page_id in _plain_ids(page, path)
            if is_gone and self._fits_repo(page_id) and self._is_edited_copy(page, page_id):
                return page_id
        return None

    def _is_edited_copy(self, page: Page, page_id: str) -> bool:
        if ids := self._question_ids(page_id):
            held = list(filter(None, map(self._store.get, ids)))
            same = _paired(held, page.questions, Clues())
            return len(same) > _SAME_QUESTIONS_SHARE * max(len(held), len(page.questions))
        whole = self._store.get(page_id)
        # Its file has moved, so the name is all that is left to vouch for a change of its text.
        clues = Clues(is_keyed=page_id.rpartition("/")[2] == page.thread.id)
        return bool(whole and likeness(whole, replace(page.thread, id=page_id), clues))

    def _new_id(self, page: Page, path: Path) -> str:
        for page_id in _plain_ids(page, path):
            is_taken = self._store.key_of(page_id) is not None or self._question_ids(page_id)
            if not is_taken and (self._revive or not self._store.record(_PAGE_ORIGINS, page_id)):
                return page_id
        return f"{page.thread.id}~{digest(path, self._repo)[:6]}"


def _plain_ids(page: Page, path: Path) -> list[str]:
    """The file's name, and that with its folder in front."""
    return [page.thread.id, f"{path.parent.name}/{page.thread.id}".encode("utf-8", "replace").decode()]
