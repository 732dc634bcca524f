"""One segment's vectors, and scanning them.

The scan is NumPy's, over 8-bit codes, after their signs have ruled out most rows. For a small home that takes a
millisecond, while importing FAISS alone would add a tenth of a second and 160 MB to every `kb search`.
"""

from functools import cached_property
from pathlib import Path

import numpy as np

from kb.store.arrays import Array, map_array, save_arrays, top

LAYOUT = 3  # the first had no codes, which are then made on loading
_BLOCK_ROWS = 512  # stay in the processor's cache as float32
_SIGNS_FROM_SHARE = 0.5  # of a segment's rows: fewer are scanned sooner than all signs are read
# The rows that signs leave. On real homes they hold all but one in 200 of the best 80, and nearly always the best 10.
_LEFT_SHARE, _LEFT_PER_WANTED = 0.125, 20


def _derived(vectors: Array) -> dict[str, Array]:
    wide = vectors.astype(np.float32)
    present, total = wide.any(axis=1), wide.sum(axis=0, dtype=np.float64)
    wide -= (total / max(1, present.sum())).astype(np.float32)  # the same for every row, so it changes no order
    wide[~present] = 0
    steps = np.maximum(wide.max(axis=0), -wide.min(axis=0)).clip(1e-9) / 127
    wide /= steps
    return {"present": present, "total": total, "steps": steps, "codes": wide.round(out=wide).astype(np.int8)}


def _signs(rows: Array) -> Array:
    """A column of bits for each row, 64 to a number."""
    bits = np.packbits(rows > 0, axis=1)
    padding = np.zeros((len(bits), -bits.shape[1] % 8), np.uint8)
    return np.ascontiguousarray(np.concatenate([bits, padding], axis=1).view(np.uint64).T)


def write_vectors(folder: Path, vectors: Array) -> None:
    """`vectors` are float16 and of unit length, or zero for a row that has none yet."""
    save_arrays(folder, {"vectors": vectors, **_derived(vectors)})


class Vectors:
    def __init__(self, folder: Path) -> None:
        self.exact = map_array(folder, "vectors")
        names = ("present", "total", "steps", "codes")
        is_saved = (folder / "codes.npy").exists()
        arrays = {name: map_array(folder, name) for name in names} if is_saved else _derived(self.exact)
        self.present, self.total, self._steps, self._codes = (arrays[name] for name in names)

    @cached_property
    def _code_signs(self) -> Array:
        return _signs(self._codes)

    def near(self, query: Array, allowed: Array, count: int) -> Array:
        """The allowed rows whose codes have the highest inner product with `query`, in no order."""
        rows = np.flatnonzero(allowed)
        if len(rows) <= count:
            return rows
        left = max(_LEFT_PER_WANTED * count, int(_LEFT_SHARE * len(rows)))
        if len(rows) > max(2 * left, _SIGNS_FROM_SHARE * len(allowed)):
            unlike = np.bitwise_count(self._code_signs ^ _signs(query[None])).sum(axis=0, dtype=np.uint16).take(rows)
            rows = rows[unlike <= np.partition(unlike, left)[left]]
        weights = query * self._steps
        blocks = (rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS))
        scores = np.concatenate([self._codes.take(block, axis=0).astype(np.float32) @ weights for block in blocks])
        return rows.take(top(scores, count))
