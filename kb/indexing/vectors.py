"""One segment's vectors, and scanning them.

The scan is NumPy's, over 8-bit codes. For a small home that takes a millisecond or two, while importing FAISS alone
would add a tenth of a second and 160 MB to every `kb search`.
"""

from pathlib import Path

import numpy as np

from kb.store.arrays import Array, map_array, save_arrays, top

LAYOUT = 3  # the first had no codes, which are then made on loading
_BLOCK_ROWS = 512  # stay in the processor's cache as float32
_GATHER_BELOW_SHARE = 0.5


def _derived(vectors: Array) -> dict[str, Array]:
    wide = vectors.astype(np.float32)
    present, total = wide.any(axis=1), wide.sum(axis=0, dtype=np.float64)
    wide -= (total / max(1, present.sum())).astype(np.float32)  # the same for every row, so it changes no order
    wide[~present] = 0
    steps = np.maximum(wide.max(axis=0), -wide.min(axis=0)).clip(1e-9) / 127
    wide /= steps
    return {"present": present, "total": total, "steps": steps, "codes": wide.round(out=wide).astype(np.int8)}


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

    def near(self, query: Array, allowed: Array, count: int) -> Array:
        """The allowed rows whose codes have the highest inner product with `query`, in no order."""
        rows = np.flatnonzero(allowed)
        if len(rows) <= count:
            return rows
        is_narrow = len(rows) < _GATHER_BELOW_SHARE * len(allowed)
        codes, weights = self._codes.take(rows, axis=0) if is_narrow else self._codes, query * self._steps
        blocks = (codes[start : start + _BLOCK_ROWS] for start in range(0, len(codes), _BLOCK_ROWS))
        scores = np.concatenate([block.astype(np.float32) @ weights for block in blocks])
        return rows.take(top(scores if is_narrow else scores[rows], count))
