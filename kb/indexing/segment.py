"""A segment, which is some threads' rows with an inverted index, and the totals that span all segments."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kb.arrays import Array, map_array, map_columns, save_arrays, save_columns, spans, sums_by
from kb.indexing.rows import Rows
from kb.indexing.terms import COUNT_WEIGHT, FIELD_WEIGHT

MAX_ROWS = 64_000  # a row's number fits 16 bits
_LENGTH_PIVOT = 400.0  # added to a thread's squared length, so that a few words alone do not outweigh a full report
_SORT_BELOW_SHARE = 0.12  # of the rows: sorting so few postings is quicker than a counter for every row
_IMPACT_SCALE = 1000.0  # spreads weights over the 8 bits that store them
# Terms share counters by their low bits. That makes a look-up one read; the error is a count or two in 20,000 threads.
_COUNTERS = 1 << 22


def write_segment(folder: Path, rows: Rows) -> None:
    owners = np.repeat(np.arange(len(rows), dtype=np.uint16), np.diff(rows.term_offsets))
    weights = FIELD_WEIGHT[rows.fields] * COUNT_WEIGHT[rows.counts]
    norms = np.sqrt(np.bincount(owners, weights * weights, len(rows)) + _LENGTH_PIVOT).astype(np.float32)
    impacts = (weights / norms[owners] * _IMPACT_SCALE).clip(1, 255).astype(np.uint8)
    # One sort of term, row and impact packed together is far quicker than sorting by index.
    packed = rows.terms.astype(np.uint64)
    for values, bits in ((owners, 16), (impacts, 8)):
        packed <<= np.uint64(bits)
        packed |= values
    packed.sort()
    terms = (packed >> np.uint64(24)).astype(np.uint32)
    starts = np.flatnonzero(np.concatenate([[len(terms) > 0], terms[1:] != terms[:-1]]))
    inverted: dict[str, Array] = {
        "vocabulary": terms[starts],
        "posting_offsets": np.append(starts, len(terms)).astype(np.uint32),
        "posting_rows": (packed >> np.uint64(8)).astype(np.uint16),
        "posting_impacts": packed.astype(np.uint8),
    }
    save_columns(folder, rows.columns() | inverted)


class Segment:
    def __init__(self, folder: Path) -> None:
        columns = map_columns(folder)
        self.rows = Rows.among(columns)
        self._vocabulary, self._offsets = columns["vocabulary"], columns["posting_offsets"]
        self._posting_rows, self._impacts = columns["posting_rows"], columns["posting_impacts"]

    def postings(self, terms: Array, weights: Array) -> tuple[Array, Array]:
        """For each term in each row that holds it: the row, and the term's weight times its impact there."""
        if not len(self._vocabulary):
            return np.empty(0, np.uint16), np.empty(0)
        places = self._vocabulary.searchsorted(terms)
        known = self._vocabulary.take(places, mode="clip") == terms
        positions, lengths = spans(self._offsets, places[known])
        return self._posting_rows.take(positions), weights[known].repeat(lengths) * self._impacts.take(positions)

    def matches(self, terms: Array, weights: Array) -> tuple[Array, Array]:
        """The ascending rows that hold a term, and for each the sum of its terms' weights times their impacts."""
        rows, gains = self.postings(terms, weights)
        if 0 < len(rows) < _SORT_BELOW_SHARE * len(self.rows):
            return sums_by(rows, gains)
        sums = np.bincount(rows, gains)
        matching = np.flatnonzero(sums > 0)
        return matching, sums.take(matching)


def counter_of(terms: Array) -> Array:
    return terms & (_COUNTERS - 1)


def no_frequencies() -> Array:
    return np.zeros(_COUNTERS, np.int32)


def count_terms(frequencies: Array, rows: Rows, change: int) -> None:
    np.add.at(frequencies, counter_of(rows.terms), np.int32(change))


def write_totals(folder: Path, live: Sequence[Array], frequencies: Array) -> None:
    """The totals say which rows of the segments are live, and in how many live threads each term stands."""
    save_arrays(folder, {"live": np.concatenate([np.empty(0, bool), *live]), "frequencies": frequencies})


def read_totals(folder: Path) -> tuple[Array, Array]:
    """The live mask over all segments' rows in order, and the frequencies."""
    return map_array(folder, "live"), map_array(folder, "frequencies")
