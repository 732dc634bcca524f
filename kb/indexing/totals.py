"""What spans the segments: which of their rows are live, and in how many live threads each term stands."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kb.indexing.rows import Rows
from kb.store.arrays import Array, map_array, save_arrays

# Terms share counters by their low bits. That makes a look-up one read; the error is a count or two in 20,000 threads.
_COUNTERS = 1 << 22


def counter_of(terms: Array) -> Array:
    return terms & (_COUNTERS - 1)


def no_frequencies() -> Array:
    return np.zeros(_COUNTERS, np.int32)


def count_terms(frequencies: Array, rows: Rows, change: int) -> None:
    np.add.at(frequencies, counter_of(rows.terms), np.int32(change))


def write_totals(folder: Path, live: Sequence[Array], frequencies: Array) -> None:
    save_arrays(folder, {"live": np.concatenate([np.empty(0, bool), *live]), "frequencies": frequencies})


def read_totals(folder: Path) -> tuple[Array, Array]:
    """The live mask over all segments' rows in order, and the frequencies."""
    return map_array(folder, "live"), map_array(folder, "frequencies")
