"""The one rule for whether two copies are the same thread. Imports, pages, pulls and the store all ask it.

A tracker's address settles the question. A number or a title does not: every table has a row 1, and every product
is asked "How do I reset it?". So the less the source vouches, the more of the text must agree, and in doubt the copies
are two threads, which loses nothing.
"""

import hashlib
import html
import json
import re
import unicodedata
from datetime import time
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from kb.ids import id_from_url, is_elsewhere, topic_id
from kb.threads import Thread

ALIKE_SHARE = 0.7  # of word pairs; reports on one template share about half
TELLING_BYTES = 20  # a shorter text, such as "See attached", may stand in any number of threads
_SHORT_BYTES = 9  # a shorter answer, such as "Yes.", fits any question
_COMPARED_CHARS = 100_000


class Likeness(IntEnum):
    """How sure it is that two copies are one thread. Of several copies, the highest gets the held thread's id."""

    NONE = 0
    EDITED = 1
    RENUMBERED = 2
    SAME = 3


class Clues(NamedTuple):
    """What is known about a new copy besides its text."""

    same_source: bool = False  # the held thread came from this very file, or this publisher of packs
    is_keyed: bool = False  # its id is a tracker's own, and not just a row's number
    is_beside: bool = False  # the file that is being read has already brought the held thread


class _Text(Enum):
    """How a text of one copy compares with that of the other."""

    MISSING = auto()  # from one copy or both
    EQUAL = auto()  # but for white space, or for being cut short
    EXTENDED = auto()  # one copy holds all of the other
    ALIKE = auto()
    OTHER = auto()


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:24]


def composed(text: str) -> str:
    """The text in the one form in which it is compared and named. Some programs save "é" as "e" and an accent."""
    return unicodedata.normalize("NFC", text)


def has_address(thread: Thread) -> bool:
    """Whether its link is a tracker's own for a thread. A saved page of that thread is not the thread."""
    is_linked = thread.repo and thread.url and (id_from_url(thread.url) or topic_id(thread.url))
    return bool(is_linked) and not _is_from_a_page(thread)


def _is_from_a_page(thread: Thread) -> bool:
    """A table's row may be a FAQ's entry too, but only a page names its entries `page#question`."""
    return thread.kind == "page" or (thread.kind == "faq" and "#" in thread.id and thread.number is None)


def answer_of(thread: Thread) -> str:
    return next((comment.body for comment in thread.comments if comment.accepted), "")


def suffixed_id(thread: Thread, *more: object) -> str:
    """The id for a thread whose own is taken by another."""
    return f"{thread.id}~{digest(thread.title, thread.body, thread.created_at, *more)[:10]}"


def question_of(thread: Thread) -> str:
    """A hash of what the thread asks. It knows a thread again after all its text has left the home."""
    if has_address(thread):
        return digest(thread.id.lower(), thread.created_at)
    return digest(thread.title, thread.body, sorted(thread.labels) if _is_from_a_page(thread) else None)


def is_cut(short: str, long: str) -> bool:
    """Whether `short` is only the start of `long`."""
    return len(short) < len(long) and long.startswith(short.rstrip(". …"))


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+|[^\W_]", composed(text[:_COMPARED_CHARS]).lower())


def _share(ours: set[str], theirs: set[str]) -> float:
    return len(ours & theirs) / min(len(ours), len(theirs)) if ours and theirs else 0.0


def _pairs(text: str) -> set[str]:
    words = _words(text)
    return {f"{word} {after}" for word, after in zip(words, [*words[1:], ""], strict=False)}


def _compare(ours: str, theirs: str) -> _Text:
    short, long = sorted((" ".join(composed(text).split()) for text in (ours, theirs)), key=len)
    if not short:
        return _Text.MISSING
    if short == long or (short.endswith(("...", "…")) and is_cut(short, long)):
        return _Text.EQUAL
    if long.startswith(f"{short} ") or (_is_telling(short) and short in long):
        return _Text.EXTENDED
    return _Text.ALIKE if _share(_pairs(short), _pairs(long)) >= ALIKE_SHARE else _Text.OTHER


def _is_telling(text: str) -> bool:
    return len(text.strip().encode()) >= TELLING_BYTES


def is_reworded_entry(held: Thread, new: Thread) -> bool:
    """Whether a FAQ's question was reworded, given that no other entry of its file has this answer."""
    pair = _Pair(held, new)
    is_telling = _is_telling(answer_of(new)) or (pair.close_titles and len(answer_of(new).encode()) >= _SHORT_BYTES)
    return is_telling and pair.answer is _Text.EQUAL and not pair.other_topic


def _own_link(thread: Thread) -> str | None:
    """The thread's link if no other thread can have it: a whole page's, or one that holds the thread's number."""
    has_number = thread.number is not None and str(thread.number) in re.split(r"\W", thread.url or "")
    return thread.url if has_number or (thread.kind == "page" and "#" not in thread.id) else None


class _Pair:
    """How far two copies agree."""

    def __init__(self, held: Thread, new: Thread) -> None:
        self.held, self.new = held, new
        self.same_title = composed(html.unescape(held.title)).split() == composed(html.unescape(new.title)).split()
        self.close_titles = _share(set(_words(held.title)), set(_words(new.title))) > 0.5
        self.body = _compare(held.body, new.body)
        self.answer = _compare(answer_of(held), answer_of(new))
        self.similar_body = self.body in (_Text.EQUAL, _Text.EXTENDED, _Text.ALIKE)
        self.other_answer = self.answer not in (_Text.EQUAL, _Text.MISSING)
        self.same_date = held.created_at is not None and held.created_at == new.created_at
        self.other_date = bool(held.created_at and new.created_at) and not self.same_date
        self.same_moment = bool(self.same_date and new.created_at and new.created_at.time() != time.min)
        # The same words under the headings "Linux" and "Windows" are two questions. Headings are kept as labels.
        ours, theirs = set(map(composed, held.labels)), set(map(composed, new.labels))
        if _is_from_a_page(new):
            self.other_topic = ours != theirs
        else:
            self.other_topic = self.body is _Text.MISSING and bool(ours and theirs) and ours.isdisjoint(theirs)

    def says_the_same(self, clues: Clues) -> bool:
        if not self.same_title or self.body not in (_Text.EQUAL, _Text.MISSING) or self.other_answer:
            return False
        if self.body is _Text.EQUAL or self.answer is _Text.EQUAL:
            return True
        # Only the title agrees, and one such as "Login fails" stands in many tables.
        return clues.is_keyed or not (self.other_topic or (self.other_date and not clues.same_source))

    def is_reworded(self) -> bool:
        """Whether the title was edited, and the rest shows that it is the same question."""
        if self.other_answer or self.other_date:
            return False
        is_numbered = self.new.number is not None
        if self.body is _Text.EQUAL:
            is_telling = _is_telling(self.new.body)
            is_vouched = self.same_date or self.close_titles
            return (is_vouched or is_telling) if is_numbered else (is_vouched and is_telling)
        is_same_answer = self.answer is _Text.EQUAL and (is_numbered or _is_telling(answer_of(self.new)))
        return self.body is _Text.MISSING and is_same_answer and self.close_titles and not self.other_topic

    def is_edited_in_place(self) -> bool:
        """Whether the new copy is an edit, given that it comes from the source that brought the held one."""
        if self.other_topic and self.answer not in (_Text.EQUAL, _Text.EXTENDED):
            return False
        is_numbered = self.new.number is not None
        if self.same_title and self.new.title:
            is_placed = is_numbered or _is_from_a_page(self.new) or self.new.kind == "answer"
            return self.body is not _Text.OTHER or (is_placed and not self.other_date)
        if self.is_reworded():
            return True
        if self.body is _Text.MISSING:
            return is_numbered and self.answer is _Text.EQUAL and _is_telling(answer_of(self.new))
        return self.similar_body and (is_numbered or self.new.kind == "page") and self.answer is not _Text.OTHER

    def is_edited_elsewhere(self, clues: Clues) -> bool:
        """Whether the new copy is an edit, whatever its source. More of it must agree."""
        if clues.is_keyed or self.same_moment:
            is_bare_row = has_address(self.held) and not self.new.body and self.close_titles
            is_titled = self.same_title and bool(self.new.title) and not _is_from_a_page(self.new)
            return is_titled or self.similar_body or is_bare_row
        if not self.same_title:
            return self.is_reworded()
        if self.other_answer:
            is_telling = self.new.number is not None and _is_telling(self.new.body) and not self.other_date
            return self.body is _Text.EQUAL and (self.same_date or is_telling)
        return (self.body is _Text.EXTENDED and not self.other_date) or (self.similar_body and self.same_date)


def _cannot_be_one(held: Thread, new: Thread) -> bool:
    other_repo = held.repo and new.repo and held.repo.lower() != new.repo.lower()
    other_kind = _is_from_a_page(held) != _is_from_a_page(new) or (held.kind == "answer") != (new.kind == "answer")
    return bool(other_repo) or other_kind


def likeness(held: Thread, new: Thread, clues: Clues) -> Likeness:
    """How sure it is that `new` is a copy of the thread that is `held`."""
    if has_address(held) and has_address(new):
        is_same = (held.repo or "").lower() == (new.repo or "").lower() and held.number == new.number
        return Likeness.SAME if is_same and not is_elsewhere(held.url, new.url) else Likeness.NONE
    if _cannot_be_one(held, new):
        return Likeness.NONE
    pair = _Pair(held, new)
    links = _own_link(held), _own_link(new)
    if held.number is not None and new.number is not None and held.number != new.number:
        is_moved = clues.same_source and not (clues.is_keyed or clues.is_beside or pair.other_date or any(links))
        return Likeness.RENUMBERED if is_moved and pair.says_the_same(clues) else Likeness.NONE
    if all(links) and links[0] != links[1]:  # two sites, or one that has moved
        return Likeness.SAME if pair.body is _Text.EQUAL and pair.says_the_same(clues) else Likeness.NONE
    same_link = bool(new.url) and held.url == new.url
    if clues.is_keyed and same_link and pair.same_title and not (clues.is_beside or pair.other_date):
        return Likeness.SAME
    same_name = held.id.lower().partition("~")[0] == new.id.lower().partition("~")[0]  # see `suffixed_id`
    if not (same_name or clues.same_source or same_link or _Text.EQUAL in (pair.body, pair.answer)):
        return Likeness.NONE
    if pair.says_the_same(clues):
        return Likeness.EDITED if pair.other_topic and not clues.is_beside else Likeness.SAME
    if clues.is_beside:  # a file tells one thread twice only in snapshots of different times
        is_snapshot = pair.same_moment and held.updated_at and new.updated_at and held.updated_at != new.updated_at
        return Likeness.SAME if is_snapshot else Likeness.NONE
    if (clues.is_keyed and pair.same_moment) or all(links):
        return Likeness.SAME
    is_edited = (clues.same_source and pair.is_edited_in_place()) or pair.is_edited_elsewhere(clues)
    return Likeness.EDITED if is_edited else Likeness.NONE
