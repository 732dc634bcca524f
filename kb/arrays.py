"""NumPy arrays on disk, and lists of varying length kept as one array with offsets."""

import json
import mmap
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_COLUMNS = "columns.bin"
_HEADER_BYTES = 4096  # of JSON, with each column's type, length and start
_ALIGNMENT = 64  # bytes
# NumPy reads a file's header with `ast`, which in Python 3.11 raises SystemError now and then if two threads use it.
_READING_HEADER = threading.Lock()


def save_arrays(folder: Path, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def map_array(folder: Path, name: str) -> Array:
    # As a plain view: np.memmap's own indexing is several times slower.
    with _READING_HEADER:
        return np.asarray(np.load(str(folder / f"{name}.npy"), mmap_mode="r"))


def read_archive(file: Path) -> dict[str, Array]:
    """The arrays of an .npz file, by name."""
    with _READING_HEADER, np.load(file) as saved:
        return dict(saved)


def map_bytes(path: Path) -> Array:
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def save_columns(folder: Path, columns: Mapping[str, Array]) -> None:
    """Many flat arrays in one file. Every mapped file stays open, and a large home would run out of them."""
    sizes = [column.nbytes + -column.nbytes % _ALIGNMENT for column in columns.values()]
    starts = (_HEADER_BYTES + offsets_of(sizes)).tolist()
    layout = {
        name: (each.dtype.str, len(each), start) for (name, each), start in zip(columns.items(), starts, strict=False)
    }
    with (folder / _COLUMNS).open("wb") as file:
        file.write(json.dumps(layout).encode().ljust(_HEADER_BYTES))
        for column in columns.values():
            file.write(np.ascontiguousarray(column).view(np.uint8).data)
            file.write(bytes(-column.nbytes % _ALIGNMENT))


def map_columns(folder: Path) -> dict[str, Array]:
    data = map_bytes(folder / _COLUMNS)
    layout = json.loads(data[:_HEADER_BYTES].tobytes())
    return {name: np.frombuffer(data, kind, count, start) for name, (kind, count, start) in layout.items()}


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spans(offsets: Array, lists: Array) -> tuple[Array, Array]:
    """The positions of all items of the chosen lists, in order, and each list's length."""
    starts = offsets[lists].astype(np.int64)
    lengths = offsets[lists + 1] - starts
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum()), lengths


def sums_by(rows: Array, values: Array) -> tuple[Array, Array]:
    """The distinct rows in ascending order, and the sum of each one's values."""
    order = rows.argsort(kind="stable")
    rows = rows.take(order)
    is_first = np.append(True, rows[1:] != rows[:-1])[: len(rows)]
    return rows[is_first].astype(np.int64), np.bincount(is_first.cumsum() - 1, values.take(order))


def top(scores: Array, count: int) -> Array:
    """The positions of the highest scores, in no order."""
    return np.argpartition(scores, -count)[-count:] if len(scores) > count else np.arange(len(scores))


def logistic(odds: Array) -> Array:
    """Chances from log-odds. Unlike the form with `exp`, this cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))
