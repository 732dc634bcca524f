"""Analysed threads as columns: what a segment stores of each."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from kb.arrays import Array, map_columns, offsets_of, spans
from kb.indexing.analysis import analyse_thread
from kb.indexing.terms import id_hash
from kb.text.report import Brief
from kb.text.words import Splitter
from kb.threads import Thread

Stored = tuple[int, int, Thread]  # key, digest, thread

_PER_ROW = ("keys", "digests", "names", "originals", "created", "flags")
# Each column of offsets, with the columns that it cuts into rows.
_RAGGED = {
    "term_offsets": ("terms", "fields", "counts"),
    "text_offsets": ("texts",),
    "vector_offsets": ("text_keys",),
    "brief_offsets": ("briefs",),
    "fix_offsets": ("fixes",),
}
_BETWEEN_TEXTS = b"\xff"  # never part of UTF-8
_KEY = np.dtype("V16")
NO_TEXT = bytes(_KEY.itemsize)  # the one key of an erased row, which gets no vector


def text_key(text: str) -> bytes:
    """What a text's vector is kept under, in the cache and in packs."""
    return hashlib.sha256(text.encode()).digest()[: _KEY.itemsize]


@dataclass(frozen=True)
class Rows:
    keys: Array  # in the store
    digests: Array  # of the threads as they were analysed
    names: Array  # `id_hash` of the thread's id
    originals: Array  # `id_hash` of the thread that it says it duplicates
    created: Array  # seconds since 1970, or NaN
    flags: Array
    term_offsets: Array
    terms: Array
    fields: Array
    counts: Array
    text_offsets: Array
    texts: Array  # what is embedded: the condensed report, then passages and fixes
    vector_offsets: Array  # the number of each row's first text among all texts of these rows
    text_keys: Array  # `text_key` of each text
    brief_offsets: Array
    briefs: Array
    fix_offsets: Array
    fixes: Array

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.among(map_columns(folder))

    @classmethod
    def among(cls, columns: Mapping[str, Array]) -> Self:
        return cls(**{each.name: columns[each.name] for each in fields(cls)})

    def __len__(self) -> int:
        return len(self.keys)

    def columns(self) -> dict[str, Array]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def texts_of(self, row: int) -> list[str]:
        return [text.decode() for text in _bytes_at(self.texts, self.text_offsets, row).split(_BETWEEN_TEXTS)]

    def brief(self, row: int) -> Brief:
        return Brief.from_bytes(_bytes_at(self.briefs, self.brief_offsets, row))

    def fixes_of(self, row: int) -> bytes:
        return _bytes_at(self.fixes, self.fix_offsets, row)

    def hold_text(self, rows: Array) -> bool:
        """Whether any of those rows is not erased."""
        return any(key != NO_TEXT for key in self.text_keys[self.vector_offsets[rows]].tolist())

    def take(self, rows: Array) -> Self:
        columns = {name: getattr(self, name)[rows] for name in _PER_ROW}
        for offsets, names in _RAGGED.items():
            positions, lengths = spans(getattr(self, offsets), rows)
            columns |= {offsets: offsets_of(lengths)} | {name: getattr(self, name)[positions] for name in names}
        return type(self)(**columns)

    def erased(self, kept: Array) -> Self:
        """The same rows in the same places, but those outside the mask `kept` hold nothing that anyone wrote."""
        columns: dict[str, Array] = {}
        for offsets, names in _RAGGED.items():
            lengths = np.diff(getattr(self, offsets))
            is_kept = kept.repeat(lengths)
            columns |= {offsets: offsets_of(lengths * kept)} | {name: getattr(self, name)[is_kept] for name in names}
        places = columns["vector_offsets"][:-1][~kept]
        columns["text_keys"] = np.insert(columns["text_keys"], places, np.void(NO_TEXT))
        columns["vector_offsets"] = offsets_of(np.diff(columns["vector_offsets"]).clip(1))
        return replace(self, **columns)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        columns = {}
        for name in pieces[0].columns():
            arrays = [getattr(piece, name) for piece in pieces]
            if name in _RAGGED:
                columns[name] = offsets_of(np.concatenate([np.diff(offsets) for offsets in arrays]))
            else:
                columns[name] = np.concatenate(arrays)
        return cls(**columns)


def _bytes_at(column: Array, offsets: Array, row: int) -> bytes:
    return column[offsets[row] : offsets[row + 1]].tobytes()


def _packed(values: Sequence[bytes]) -> tuple[Array, Array]:
    """The values' offsets, and all values as one column."""
    return offsets_of([len(value) for value in values]), np.frombuffer(b"".join(values), np.uint8)


@lru_cache(2)
def _splitter(tokenizer: str, user_dict: Path | None, name: str) -> Splitter:
    """The splitter of this worker process. `name` changes with the dictionary's content."""
    return Splitter(tokenizer, user_dict)


def analyse(stored: Sequence[Stored], tokenizer: str, user_dict: Path | None, splitter_name: str) -> Rows:
    """The rows of one or more threads. Takes plain arguments, since it also runs in other processes."""
    splitter = _splitter(tokenizer, user_dict, splitter_name)
    keys, digests, threads = zip(*stored, strict=True)
    analysed = [analyse_thread(thread, splitter) for thread in threads]
    text_offsets, texts = _packed([_BETWEEN_TEXTS.join(map(str.encode, each.texts)) for each in analysed])
    brief_offsets, briefs = _packed([each.brief.to_bytes() for each in analysed])
    fix_offsets, fixes = _packed([each.fixes for each in analysed])
    return Rows(
        keys=np.array(keys, np.int64),
        digests=np.array(digests, np.int64),
        names=np.array([id_hash(thread.id) for thread in threads], np.int64),
        originals=np.array([each.original for each in analysed], np.int64),
        created=np.array([thread.created_at.timestamp() if thread.created_at else np.nan for thread in threads]),
        flags=np.array([each.flags for each in analysed], np.uint8),
        term_offsets=offsets_of([len(each.terms.terms) for each in analysed]),
        terms=np.concatenate([each.terms.terms for each in analysed]),
        fields=np.concatenate([each.terms.fields for each in analysed]),
        counts=np.concatenate([each.terms.counts for each in analysed]),
        text_offsets=text_offsets,
        texts=texts,
        vector_offsets=offsets_of([len(each.texts) for each in analysed]),
        text_keys=np.array([text_key(text) for each in analysed for text in each.texts], _KEY),
        brief_offsets=brief_offsets,
        briefs=briefs,
        fix_offsets=fix_offsets,
        fixes=fixes,
    )
