"""A published index, opened for searching. Rows are numbered across its segments."""

import itertools
import logging
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kb.arrays import Array, map_array, offsets_of, spans
from kb.encoding.encoder import Encoder, LoadingEncoder, in_background
from kb.errors import ModelError
from kb.indexing.analysis import OWN_ANSWER, UNRESOLVED
from kb.indexing.manifest import DamagedIndexError, Manifest, Parts
from kb.indexing.segment import Segment, counter_of, read_totals
from kb.indexing.terms import CODE, COMMENT, COMMENT_ERROR, FRAME, KIND_SHIFT, OPENING, PROSE, TITLE, Kind, Terms
from kb.indexing.vectors import Neighbours, Vectors, closest, widened
from kb.text.report import Brief

log = logging.getLogger(__name__)

_UNSEEN_THREADS = 50  # so that a word is not common just because a home holds only threads about it
_PROBE_WEIGHT = 16  # how many threads the probe texts count for in the mean vector
_EXACT_UP_TO_ROWS = 12_000  # under a filter this narrow, comparing all rows is as cheap as a shortlist, and surer
_SPARE_ROWS = 16  # for those that tie at the cut, or that rounding puts just behind it
_QUERIES_WITHOUT_FAISS = 4  # the most that one search makes
WEIGHED_FIELDS = (OPENING, TITLE, PROSE, FRAME, CODE, COMMENT | COMMENT_ERROR)
_FIELD_SETS = 256  # a term's fields are one byte
_IN_WEIGHED_FIELDS = (np.array(WEIGHED_FIELDS)[:, None] & np.arange(_FIELD_SETS) > 0).astype(float)
_queries = itertools.count()  # of this process


class Dense(NamedTuple):
    """The vector side of an index."""

    encoder: Encoder
    segments: list[Vectors]
    mean: Array  # what all reports of this corpus have in common, and so what says nothing about a match
    probes: Array  # the model's vectors of the probe texts, by which it is recognised
    present: Array  # a mask of the rows whose report has a vector: all, except while a build is filling them in
    neighbours: Neighbours | None  # in a large home


def _lookup_table(column: Array, live: Array) -> tuple[Array, Array]:
    """The live rows' values in ascending order, and the row of each."""
    rows = np.flatnonzero(live)
    rows = rows[column[rows].argsort()]
    return column[rows], rows


def _look_up(table: tuple[Array, Array], value: int) -> int | None:
    values, rows = table
    place = values.searchsorted(value)
    return int(rows[place]) if place < len(values) and values[place] == value else None


class Index:
    def __init__(self, parts: Parts, manifest: Manifest, encoder: LoadingEncoder | None, device: str) -> None:
        """The vector side loads in the background. An index of keywords alone has no `encoder`."""
        self.manifest = manifest
        self._parts, self.device = parts, device
        self._segments = [Segment(parts.path(name)) for name in manifest.segments]
        self._starts = offsets_of([len(segment.rows) for segment in self._segments])
        self.live, self._frequencies = read_totals(parts.path(manifest.totals))
        self._dense = in_background(lambda: self._load_dense(encoder)) if encoder else None
        self.keys, self.digests, self.names, self.originals, self.created, self.flags = map(
            self._column, ("keys", "digests", "names", "originals", "created", "flags")
        )
        self._masses = np.zeros((len(self.live), len(WEIGHED_FIELDS)))
        self._has_masses = np.zeros(len(self.live), bool)

    def _column(self, name: str) -> Array:
        columns = [getattr(segment.rows, name) for segment in self._segments]
        return columns[0] if len(columns) == 1 else np.concatenate(columns or [np.empty(0, np.int64)])

    def _load_dense(self, encoder: LoadingEncoder) -> Dense:
        segments = [Vectors(self._parts.path(name)) for name in self.manifest.vectors]
        probes = map_array(encoder.folder, "probes")
        total = _PROBE_WEIGHT * probes.mean(axis=0, dtype=np.float64)
        for vectors, live in zip(segments, self._split(self.live), strict=True):
            total += vectors.reports_total - vectors.exact[vectors.offsets[:-1][~live]].sum(axis=0, dtype=np.float64)
        mean = total / (self.manifest.threads - self.manifest.unembedded + _PROBE_WEIGHT)
        present = np.concatenate([vectors.present[vectors.offsets[:-1]] for vectors in segments])
        large = self.manifest.neighbours
        neighbours = Neighbours(self._parts.path(large), segments) if large else None
        return Dense(encoder.loaded.result(), segments, mean.astype(np.float32), probes, present, neighbours)

    def dense(self) -> Dense | None:
        """Waits for the vector side. None for an index of keywords alone."""
        try:
            return self._dense.result() if self._dense else None
        except (ModelError, DamagedIndexError):
            raise
        except Exception as error:  # FAISS, ONNX Runtime and SQLite each have their own for a bad file
            log.debug("The vectors did not load", exc_info=True)
            raise DamagedIndexError(self._parts.folder) from error

    def _split(self, per_row: Array) -> list[Array]:
        return np.split(per_row, self._starts[1:-1])

    def _by_segment(self, rows: Array) -> Iterator[tuple[int, Array]]:
        """Ascending rows as each segment's own."""
        cuts = np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(cuts)):
            yield int(number), rows[cuts[number] : cuts[number + 1]] - self._starts[number]

    def frequencies(self, terms: Array) -> Array:
        """In how many threads each term stands."""
        return np.asarray(self._frequencies.take(counter_of(terms)))

    @cached_property
    def _idf_by_frequency(self) -> Array:
        count = self.manifest.threads + _UNSEEN_THREADS
        return np.asarray(np.log((count + 1.5) / (np.arange(count + 1) + 1.0)) / np.log(count + 2.0), np.float32)

    def idf(self, terms: Array) -> Array:
        """From 0 for a term of every thread to 1 for a term of none, whatever the corpus's size."""
        return np.asarray(self._idf_by_frequency.take(self.frequencies(terms), mode="clip"))

    def are_open(self, rows: Array | slice, corrected: Sequence[int]) -> Array:
        """A mask of those rows that are unresolved. `corrected` are the keys of the threads with a correction."""
        return np.asarray((self.flags[rows] & UNRESOLVED > 0) & ~np.isin(self.keys[rows], corrected))

    def are_written(self, rows: Array, corrected: Sequence[int]) -> Array:
        """A mask of those rows that the project has answered itself: by an own answer, a FAQ entry or a correction."""
        return np.asarray((self.flags[rows] & OWN_ANSWER > 0) | np.isin(self.keys[rows], corrected))

    def holding_any(self, terms: Array) -> Array:
        """A mask of the rows that hold one of the terms."""
        mask = np.zeros(len(self.live), bool)
        for segment, own in zip(self._segments, self._split(mask), strict=True):
            own[segment.postings(terms, np.ones(len(terms), np.uint8))[0]] = True
        return mask

    def keyword_matches(self, terms: Array, weights: Array) -> tuple[Array, Array]:
        """The ascending rows that hold a term, and for each the sum of its terms' weights times their impacts."""
        rows, sums = [], []
        for segment, start in zip(self._segments, self._starts.tolist(), strict=False):
            own, scores = segment.matches(terms, weights)
            rows.append(own + start)
            sums.append(scores)
        return np.concatenate(rows), np.concatenate(sums)

    def nearest(self, dense: Dense, query: Array, allowed: Array, count: int) -> Array:
        """The `count` allowed rows with the vectors of the highest inner product with `query`, best first."""
        found, first, large = [np.empty(0, np.int64)], 0, dense.neighbours
        if large and np.count_nonzero(allowed[: large.rows]) > _EXACT_UP_TO_ROWS:
            found, first = [large.near(query, allowed[: large.rows], count)], large.segments
        is_cold = "faiss" not in sys.modules and next(_queries) < _QUERIES_WITHOUT_FAISS
        for number in range(first, len(dense.segments)):
            vectors, (start, end) = dense.segments[number], self._starts[number : number + 2]
            if allowed[start:end].any():
                near = vectors.near_without_faiss if is_cold else vectors.near
                found.append(near(query, allowed[start:end], count + _SPARE_ROWS) + start)
        rows = np.array(sorted(set(np.concatenate(found).tolist())), np.int64)
        if not len(rows):
            return rows
        exact, counts = self.all_vectors_of(dense, rows)
        scores = np.where(exact.any(axis=1), np.einsum("cd,d->c", exact, query), -np.inf)
        scores = np.maximum.reduceat(scores, offsets_of(counts)[:-1])
        return rows.take(np.lexsort((self.keys[rows], -scores))[:count])

    def similar_pairs(
        self, dense: Dense, rows: Array, among: Array, count: int, least: float
    ) -> tuple[Array, Array, Array]:
        """For each of `rows`, up to `count` other rows of `among` whose reports are closest to its own, best first.

        Both must ascend. Gives each pair's row, its other row, and their cosine less what all reports share, which is
        at least `least`. Rows without a vector are in no pair.
        """
        rows, among = rows[dense.present[rows]], among[dense.present[among]]
        if not (len(rows) and len(among)):
            return rows[:0], among[:0], np.empty(0, np.float32)

        def directions(some: Array) -> Array:
            centred = self.vectors_of(dense, some) - dense.mean
            return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True))

        cosines, places = closest(directions(rows), directions(among), count + 1, self.device)
        others = among[places]
        kept = (places >= 0) & (others != rows[:, None]) & (cosines >= least)
        kept &= kept.cumsum(axis=1) <= count
        return rows[kept.nonzero()[0]], others[kept], cosines[kept]

    def vectors_of(self, dense: Dense, rows: Array) -> Array:
        """The vectors of the reports of ascending rows. A report without a vector gets zeros."""
        pieces = [dense.segments[n].exact[dense.segments[n].offsets[own]] for n, own in self._by_segment(rows)]
        return widened(np.concatenate(pieces))

    def all_vectors_of(self, dense: Dense, rows: Array) -> tuple[Array, Array]:
        """The vectors of all texts of ascending rows, one row after the other, and how many each has."""
        pieces, counts = [], []
        for number, own in self._by_segment(rows):
            places, lengths = spans(dense.segments[number].offsets, own)
            pieces.append(dense.segments[number].exact[places])
            counts.append(lengths)
        return widened(np.concatenate(pieces)), np.concatenate(counts)

    def fixes_of(self, row: int) -> bytes:
        number = int(self._starts.searchsorted(row, side="right")) - 1
        return self._segments[number].rows.fixes_of(row - int(self._starts[number]))

    @cached_property
    def newest(self) -> float:
        """When the newest live report was opened, in seconds since 1970; 0 if none has a date."""
        return float(np.nanmax(self.created, initial=0, where=self.live & (self.flags & OWN_ANSWER == 0)))

    @cached_property
    def _by_key(self) -> tuple[Array, Array]:
        return _lookup_table(self.keys, self.live)

    @cached_property
    def _by_name(self) -> tuple[Array, Array]:
        return _lookup_table(self.names, self.live)

    def row_of_key(self, key: int) -> int | None:
        """The live row of the thread with that key in the store."""
        return _look_up(self._by_key, key)

    def row_of_name(self, name: int) -> int | None:
        """The live row of the thread whose id has that `id_hash`."""
        return _look_up(self._by_name, name)

    def briefs_of(self, rows: Array) -> list[Brief]:
        numbers = self._starts.searchsorted(rows, side="right") - 1
        places = zip(numbers.tolist(), (rows - self._starts.take(numbers)).tolist(), strict=True)
        try:
            return [self._segments[number].rows.brief(row) for number, row in places]
        except (ValueError, TypeError) as error:
            raise DamagedIndexError(self._parts.folder) from error

    def terms_of(self, rows: Array) -> tuple[Terms, Array]:
        """The terms of ascending rows, one row after the other, and how many each has."""
        terms, fields, counts = [], [], []
        for number, own in self._by_segment(rows):
            stored = self._segments[number].rows
            for span in map(slice, stored.term_offsets[own].tolist(), stored.term_offsets[own + 1].tolist()):
                terms.append(stored.terms[span])
                fields.append(stored.fields[span])
                counts.append(stored.counts[span])
        return Terms(*map(np.concatenate, (terms, fields, counts))), np.array([len(each) for each in terms])

    def masses(self, rows: Array) -> dict[int, Array]:
        """For each of `WEIGHED_FIELDS`, how much ascending rows say there: the sum of their words' squared rarities.

        Rarities change with every build, so this is not stored. It is worked out once for each row that is asked for.
        """
        if len(new := rows[~self._has_masses[rows]]):
            held, lengths = self.terms_of(new)
            words = np.flatnonzero(held.terms >> KIND_SHIFT == Kind.WORD)
            cells = (np.arange(len(new)) * _FIELD_SETS).repeat(lengths).take(words) + held.fields.take(words)
            sums = np.bincount(cells, self.idf(held.terms.take(words)) ** 2, len(new) * _FIELD_SETS)
            self._masses[new] = np.vecdot(sums.reshape(len(new), 1, _FIELD_SETS), _IN_WEIGHED_FIELDS)
            self._has_masses[new] = True
        return dict(zip(WEIGHED_FIELDS, self._masses[rows].T, strict=True))
