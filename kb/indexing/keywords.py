"""Bringing the keyword index up to date: changed threads form a new segment, and small segments merge."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from kb.arrays import Array
from kb.home import Home
from kb.indexing.manifest import Manifest, Parts, analysis_version, stem_of, user_dict
from kb.indexing.rows import Rows, Stored, analyse
from kb.indexing.segment import MAX_ROWS, count_terms, no_frequencies, read_totals, write_segment, write_totals
from kb.indexing.workers import Workers
from kb.language import say
from kb.results import Progress
from kb.store import Store
from kb.text.words import splitter_name

_THREADS_PER_CHUNK = 200
_MERGE_RATIO = 3  # a segment absorbs newer rows once they are a third of its size, which keeps segments few
_MIN_LIVE_SHARE = 0.5


@dataclass
class _Held:
    """A segment of the index that is being made."""

    name: str
    live: Array  # a mask of the rows whose threads are still as they were read
    has_lost_text: bool = False  # whether another row holds text that has left the store


class KeywordBuilder:
    def __init__(self, home: Home, store: Store, workers: Workers, progress: Progress, *, afresh: bool) -> None:
        settings = home.settings()
        self.tokenizer = splitter_name(settings.tokenizer, user_dict(home, settings))
        self.analysed = 0
        self._analyse = partial(
            analyse, tokenizer=settings.tokenizer, user_dict=user_dict(home, settings), splitter_name=self.tokenizer
        )
        self._parts = Parts(home.index)
        self._store, self._workers, self._progress, self._afresh = store, workers, progress, afresh
        self._held: list[_Held] = []
        self._frequencies = no_frequencies()
        self._waiting: dict[int, int] = {}  # the digests of the threads to analyse, by key
        self._analysis = analysis_version()
        self._done = 0

    def update(self, old: Manifest | None) -> Manifest:
        """Write what `old` lacks. The result is not published, and has no vectors."""
        with self._store.snapshot():
            checksum, mark = self._store.checksum(), self._store.mark()
            if old and self._can_extend(old):
                self._take_over(old)
            else:
                self._waiting = self._store.digests()
        keys = sorted(self._waiting)
        for start in range(0, len(keys), MAX_ROWS):
            self._add(keys[start : start + MAX_ROWS])
        self._compact()
        names = tuple(held.name for held in self._held)
        totals = self._name("totals", *(name.encode() for name in names), *(held.live for held in self._held))
        if self._afresh or not self._parts.is_whole(totals, thorough=True):
            with self._parts.writing(totals) as folder:
                write_totals(folder, [held.live for held in self._held], self._frequencies)
        manifest = Manifest(
            tokenizer=self.tokenizer,
            analysis=self._analysis,
            built_at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            checksum=checksum,
            mark=mark,
            threads=sum(int(np.count_nonzero(held.live)) for held in self._held),
            segments=names,
            totals=totals,
        )
        return replace(manifest, built_at=old.built_at) if old and old.totals == totals else manifest

    def _can_extend(self, old: Manifest) -> bool:
        if self._afresh or old.mismatch(self.tokenizer):
            return False
        return all(self._parts.is_whole(name, thorough=True) for name in (*old.segments, old.totals))

    def _name(self, kind: str, *content: bytes | Array) -> str:
        """Parts are named by what they are made from, so that a build that was stopped finds those it finished."""
        digest = hashlib.sha256(f"{self._analysis} {self.tokenizer}".encode())
        for each in content:
            digest.update(bytes(each))
        return f"{kind}-{digest.hexdigest()[:16]}"

    def _rows(self, name: str) -> Rows:
        return Rows.load(self._parts.path(name))

    def _take_over(self, old: Manifest) -> None:
        """Keep the rows that are still right. If the store can tell what has changed, only those are looked at."""
        was_live, frequencies = read_totals(self._parts.path(old.totals))
        self._frequencies, self._analysis = frequencies.copy(), old.analysis
        changes = self._store.changes_since(old.mark)
        digests = changes.digests if changes else self._store.digests()
        self._waiting = {key: digest for key, digest in digests.items() if digest is not None}
        changed, erased = list(digests), list(changes.erased) if changes else []
        for name in old.segments:
            rows = self._rows(name)
            keys, known = rows.keys, rows.digests
            before, was_live = was_live[: len(keys)], was_live[len(keys) :]
            live = before.copy()
            for row in np.flatnonzero(before & np.isin(keys, changed) if changes else before).tolist():
                if digests.get(key := int(keys[row])) == known[row]:
                    del self._waiting[key]
                else:
                    live[row] = False
            if len(ended := np.flatnonzero(before & ~live)):
                count_terms(self._frequencies, rows.take(ended), -1)
            lost = np.flatnonzero(~live & np.isin(keys, erased) if changes else ~live)
            if live.any():
                self._held.append(_Held(name, live, rows.hold_text(lost)))

    def _chunks(self, keys: list[int]) -> Iterator[list[Stored]]:
        for start in range(0, len(keys), _THREADS_PER_CHUNK):
            found = self._store.by_keys(keys[start : start + _THREADS_PER_CHUNK])
            yield [(key, digest, thread) for key, (digest, thread) in found.items()]

    def _add(self, keys: list[int]) -> None:
        name = self._name("segment", np.array(keys, np.int64), np.array([self._waiting[key] for key in keys], np.int64))
        if self._afresh or not self._parts.is_whole(name, thorough=True):
            pieces = []
            self._progress(say("Analysing"), self._done, len(self._waiting))
            for rows in self._workers.analyse(self._analyse, self._chunks(keys), len(keys)):
                pieces.append(rows)
                self._progress(say("Analysing"), self._done + sum(map(len, pieces)), len(self._waiting))
            self._write(name, pieces)
            self.analysed += len(keys)
        self._done += len(keys)
        count_terms(self._frequencies, self._rows(name), 1)
        self._held.append(_Held(name, np.ones(len(keys), bool)))

    def _write(self, name: str, pieces: list[Rows]) -> None:
        rows = Rows.join(pieces) if len(pieces) > 1 else pieces[0]
        pieces.clear()  # halves the peak of memory
        with self._parts.writing(name) as folder:
            write_segment(folder, rows)

    def _compact(self) -> None:
        groups: list[list[_Held]] = []
        newer = 0  # live rows in the last group
        for held in reversed(self._held):
            size = int(np.count_nonzero(held.live))
            if groups and size <= _MERGE_RATIO * newer and size + newer <= MAX_ROWS:
                groups[-1].insert(0, held)
                newer += size
            else:
                groups.append([held])
                newer = size
        self._held = [self._merged(group) for group in reversed(groups)]

    def _erased(self, held: _Held) -> _Held:
        """The segment without the text of its dead rows.

        The rows keep their places and the name keeps its stem, so that a large home's FAISS index stays right.
        """
        name = f"{stem_of(held.name)}_{hashlib.sha256(held.live.tobytes()).hexdigest()[:8]}"
        if not self._parts.is_whole(name, thorough=True):
            self._write(name, [self._rows(held.name).erased(held.live)])
        return _Held(name, held.live)

    def _merged(self, group: list[_Held]) -> _Held:
        if len(group) == 1 and group[0].live.mean() >= _MIN_LIVE_SHARE:
            return self._erased(group[0]) if group[0].has_lost_text else group[0]
        pieces = [self._rows(held.name).take(np.flatnonzero(held.live)) for held in group]
        keys = np.concatenate([rows.keys for rows in pieces])
        name = self._name("segment", keys, np.concatenate([rows.digests for rows in pieces]))
        if not self._parts.is_whole(name, thorough=True):
            self._write(name, pieces)
        return _Held(name, np.ones(len(keys), bool))
