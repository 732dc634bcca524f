"""What keyword search knows of a thread or a query: its terms, each a hash, with the fields that they stand in."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kb.arrays import Array
from kb.text.errors import find_codes, signal_names
from kb.text.language import han_runs
from kb.text.names import without_random
from kb.text.normalise import normalise
from kb.text.patterns import lazy
from kb.text.report import Report
from kb.text.words import Splitter

# The fields of a thread, one bit each. `OPENING` is all those of its opening post.
TITLE, MAIN_ERROR, ERROR, FRAME, PROSE, CODE, COMMENT, COMMENT_ERROR = (1 << bit for bit in range(8))
OPENING = TITLE | MAIN_ERROR | ERROR | FRAME | PROSE | CODE

KIND_SHIFT = 29  # A term is 3 bits of kind and 29 of hash.
_HASH_MASK = (1 << KIND_SHIFT) - 1
_MAX_WORDS = 800  # Past so many in one field, a thread's words count once each, and without their order.
_WORD_CHARS = 12  # more than an average word has, so that no more text is split than is needed
_SPELLED_CHARS = 120  # Spellings are taken from so much of the first error and of the first line.
_SPELLED = lazy(r"[A-Za-z]{3,}")
_FIELD_CHARS = 40  # the longest label or value of a form's field
_CHARACTERS_FROM = 200  # Single Chinese characters are taken from so much of the prose.
_NOT_LETTERS = lazy(r"[^\w:]+|\d+")
_PAIR_MIX = np.uint32(0x9E3779B1)


class Kind(IntEnum):
    WORD = 0
    PAIR = 1  # two words in a row
    SIGNATURE = 2  # a whole error line
    ERROR_CODE = 3
    FILTER = 4  # a repository or a label
    LINE = 5  # a whole line without its values; counting these finds a repository's forms
    CHARACTER = 6  # one Chinese character, for a query that is no more
    SPELLING = 7  # how a word starts or ends, to find it when it is misspelt


def hashed(kind: Kind, texts: Iterable[str]) -> Array:
    hashes = np.fromiter(map(zlib.crc32, map(str.encode, texts)), np.uint32)
    return hashes & _HASH_MASK | np.uint32(kind << KIND_SHIFT)


def filter_terms(prefix: str, values: Iterable[str]) -> Array:
    """The terms by which a search is limited to, for example, some values of "repo"."""
    return hashed(Kind.FILTER, (ascii(f"{prefix}:{value.casefold()}") for value in values))


def _stencil(line: str) -> str:
    """What stays of a line when a form is filled in otherwise: "GPU: RX 7900" and "GPU: MI250" have one stencil."""
    label, colon, value = line.partition(":")
    is_field = colon and len(label) <= _FIELD_CHARS and len(value.encode()) <= _FIELD_CHARS
    return _NOT_LETTERS.sub("", label + ":" if is_field else line).lower()


def line_terms(lines: Iterable[str]) -> Array:
    return hashed(Kind.LINE, map(_stencil, lines))


def spelled_words(title: str, errors: Sequence[str], first_line: str) -> list[str]:
    """The words of a thread that a misspelt query can be corrected to."""
    return _SPELLED.findall(" ".join([title, "".join(errors[:1])[:_SPELLED_CHARS], first_line[:_SPELLED_CHARS]]))


def spelling_terms(words: Iterable[str]) -> Array:
    """The terms for how words start and end. One slip of the finger leaves the start or the end as it was."""
    lowered = [word.lower() for word in words]
    ends = {end for word in lowered for end in (f"^{word[:3]}", f"^{word[:5]}", f"{word[-3:]}$", f"{word[-5:]}$")}
    return hashed(Kind.SPELLING, ends)


def id_hash(thread_id: str | None) -> int:
    """A number that stands for a thread's id, or 0 for none."""
    return int.from_bytes(hashlib.sha256(thread_id.lower().encode()).digest()[:7]) + 1 if thread_id else 0


class Terms(NamedTuple):
    """Distinct terms in ascending order."""

    terms: Array  # uint32
    fields: Array  # uint8: the bits of the fields that it stands in
    counts: Array  # uint8: how often in the opening post


class TermCollector:
    """Gathers the terms of one thread or query, field by field. Field 0 is for terms that stand in no text."""

    def __init__(self, splitter: Splitter) -> None:
        self._splitter = splitter
        self._arrays: list[Array] = [np.empty(0, np.uint32)]
        self._fields = [0]

    def add(self, field: int, terms: Array) -> None:
        self._arrays.append(terms)
        self._fields.append(field)

    def add_text(self, field: int, lines: list[str], *, pairs: bool = True) -> None:
        """Add the lines' words, and unless told otherwise each two words in a row."""
        if not lines:
            return
        words, forms = self._splitter.split("\n".join(lines)[: _WORD_CHARS * _MAX_WORDS])
        count = min(len(words), _MAX_WORDS)
        terms = hashed(Kind.WORD, words[:count] + forms[:_MAX_WORDS])
        self.add(field, terms)
        if pairs and count > 1:
            mixed = terms[: count - 1] * _PAIR_MIX + terms[1:count]
            self.add(field, mixed & _HASH_MASK | np.uint32(Kind.PAIR << KIND_SHIFT))

    def add_errors(self, field: int, errors: list[str]) -> None:
        """Add the errors' words, each error as a whole, and their codes."""
        if not errors:
            return
        self.add_text(field, errors)
        signatures = (" ".join(self._splitter.split(without_random(line))[0]) for line in errors)
        self.add(field, hashed(Kind.SIGNATURE, signatures))
        self.add(field, hashed(Kind.ERROR_CODE, find_codes("\n".join(errors))))

    def add_report(self, report: Report) -> None:
        """Add what a query and a thread's opening post have alike."""
        self.add_text(TITLE, [report.title])
        self.add(TITLE, hashed(Kind.ERROR_CODE, find_codes(report.title)))
        self.add(PROSE, hashed(Kind.ERROR_CODE, find_codes("\n".join(report.prose[:5]))))
        self.add_errors(MAIN_ERROR, report.errors[:1])
        self.add_errors(ERROR, report.errors[1:])
        self.add_text(FRAME, report.frames)
        self.add_text(PROSE, report.prose)
        self.add_text(CODE, report.code)

    def add_thread(self, report: Report) -> None:
        """Add a report, and what else a thread is found by: lines, spellings, characters, signals and every word."""
        self.add_report(report)
        self.add(0, line_terms([*report.prose, *report.code]))
        self.add(0, spelling_terms(spelled_words(report.title, report.errors, report.first_line())))
        for field, text in ((TITLE, report.title), (PROSE, "".join(report.prose[:10])[:_CHARACTERS_FROM])):
            if characters := set("".join(han_runs(text))):
                self.add(field, hashed(Kind.CHARACTER, characters))
        self.add_text(ERROR, sorted(signal_names(find_codes("\n".join(report.errors[:3])))))
        if _may_pass_limit(report.prose):
            self._add_missing_words(PROSE, report.prose)
        if report.overflow or _may_pass_limit(report.code):
            self._add_missing_words(CODE, [*report.code, *map(normalise, report.overflow)])

    def _add_missing_words(self, field: int, lines: list[str]) -> None:
        """Add once each word that `add_text` has left out of a field."""
        words, forms = self._splitter.split("\n".join(lines))
        missing = set(hashed(Kind.WORD, {*words, *forms}).tolist())
        for terms, its_field in zip(self._arrays, self._fields, strict=True):
            if its_field == field:
                missing.difference_update(terms.tolist())
        self.add(field, np.fromiter(missing, np.uint32))

    def finish(self) -> Terms:
        """Merge all that was added."""
        terms = np.concatenate(self._arrays)
        fields = np.repeat(np.array(self._fields, np.uint8), [len(array) for array in self._arrays])
        if not len(terms):
            return Terms(terms, fields, fields)
        order = np.argsort(terms)
        terms, fields = terms[order], fields[order]
        starts = np.flatnonzero(np.concatenate([[True], terms[1:] != terms[:-1]]))
        counts = np.add.reduceat((fields & OPENING) > 0, starts, dtype=np.int64)
        return Terms(terms[starts], np.bitwise_or.reduceat(fields, starts), counts.clip(1, 255).astype(np.uint8))


def _may_pass_limit(lines: list[str]) -> bool:
    return sum(map(len, lines)) > 2 * _MAX_WORDS  # A word and its space take at least two characters.


def _field_weights() -> Array:
    """For each combination of fields, the weight of its most telling one."""
    weights = {TITLE: 3, MAIN_ERROR: 3, ERROR: 1.5, FRAME: 0.7, PROSE: 1, CODE: 0.8, COMMENT: 0.4, COMMENT_ERROR: 1}
    table = np.zeros(256, np.float32)
    for bit, weight in sorted(weights.items(), key=lambda pair: pair[1]):
        table[np.arange(256) & bit > 0] = weight
    return table


# The weight of a term for each value of `Terms.fields`, and for each of `Terms.counts`.
FIELD_WEIGHT = _field_weights()
COUNT_WEIGHT = (1 + 0.5 * np.log(np.arange(256).clip(1))).astype(np.float32)
