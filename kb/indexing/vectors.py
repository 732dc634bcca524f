"""One segment's vectors in FAISS: flat while it is small, a compressed IVF index once it is large."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kb.encoding.runtimes import allow_two_openmp_runtimes
from kb.store.arrays import Array, map_array, save_arrays, top

LAYOUT = 2
IVF_FROM_ROWS = 48_000
_LISTS, _PROBES = 1024, 144
_EXACT_UP_TO_ROWS = 1_500  # under a filter this narrow, scoring the allowed rows directly is cheaper, and exact
_GPU_MAX_RESULTS = 2048
_GPU_SCRATCH_BYTES = 256 << 20
_gpu_lock = threading.Lock()  # FAISS's GPU indexes take one caller at a time


@cache
def _faiss() -> Any:
    allow_two_openmp_runtimes()
    import faiss

    return faiss


@cache
def _gpu_resources() -> Any:
    resources = _faiss().StandardGpuResources()
    resources.setTempMemory(_GPU_SCRATCH_BYTES)
    return resources


@contextmanager
def _one_thread() -> Iterator[None]:
    """One query gains nothing from more, and OpenMP's threads do not survive a fork: a child would wait for them."""
    faiss = _faiss()
    before = faiss.omp_get_max_threads()  # the calling thread's own setting
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def _gpu_number(device: str) -> int | None:
    on_gpu = device.startswith("cuda") and _faiss().get_num_gpus() > 0
    return int(device.partition(":")[2] or 0) if on_gpu else None


def write_vectors(folder: Path, vectors: Array, device: str) -> None:
    """`vectors` are float16 and of unit length, or zero for a row that has none yet."""
    faiss = _faiss()
    wide = vectors.astype(np.float32)
    is_large = len(wide) >= IVF_FROM_ROWS and vectors.any(axis=1).all()
    # 8-bit codes lose little against the exact vectors, which the scorer reads anyway.
    kind = f"IVF{_LISTS},SQ8" if is_large else "SQfp16"
    index = faiss.index_factory(wide.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
    if is_large and (gpu := _gpu_number(device)) is not None:
        with _gpu_lock:
            index = faiss.index_cpu_to_gpu(_gpu_resources(), gpu, index)
            index.train(wide)
            index = faiss.index_gpu_to_cpu(index)
    else:
        index.train(wide)
    index.add(wide)
    # Through Python, because FAISS cannot open a non-ASCII path on Windows.
    (folder / "faiss.index").write_bytes(faiss.serialize_index(index))
    save_arrays(
        folder, {"vectors": vectors, "present": vectors.any(axis=1), "total": wide.sum(axis=0, dtype=np.float64)}
    )


def _read_index(path: Path) -> Any:
    faiss = _faiss()
    if os.name == "nt" or not str(path).isascii():
        return faiss.deserialize_index(np.frombuffer(path.read_bytes(), np.uint8))
    return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)


class Vectors:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.exact = map_array(folder, "vectors")
        self.total = map_array(folder, "total")
        is_first_layout = not (folder / "present.npy").exists()
        self.present = np.ones(len(self.exact), bool) if is_first_layout else map_array(folder, "present")
        self._index = _read_index(folder / "faiss.index")
        self._is_ivf = hasattr(self._index, "nprobe")
        self._gpu = _gpu_number(device) if self._is_ivf else None

    def nearest(self, query: Array, allowed: Array, count: int) -> tuple[Array, Array]:
        """The allowed rows with the highest inner product, and those products."""
        allowed = allowed & self.present
        allowed_count = int(np.count_nonzero(allowed))
        if allowed_count <= _EXACT_UP_TO_ROWS:
            rows = np.flatnonzero(allowed)
            scores = self.exact[rows].astype(np.float32) @ query
            best = top(scores, count)
            return rows[best], scores[best]
        share = allowed_count / len(allowed)
        # A filter empties the nearest lists, so more of them are read.
        probes = min(_LISTS, round(_PROBES / share**0.75))
        if self._gpu is not None and (found := self._nearest_on_gpu(query, allowed, count, probes)):
            return found
        faiss = _faiss()
        bitmap = np.packbits(allowed, bitorder="little")
        selector = faiss.IDSelectorBitmap(bitmap) if share < 1 else None
        params = (
            faiss.SearchParametersIVF(sel=selector, nprobe=probes)
            if self._is_ivf
            else faiss.SearchParameters(sel=selector)
        )
        with _one_thread():
            scores, rows = self._index.search(query[None], count, params=params)
        return rows[rows >= 0], scores[rows >= 0]

    @cached_property
    def _gpu_index(self) -> Any:
        return _faiss().index_cpu_to_gpu(_gpu_resources(), self._gpu, self._index)

    def _nearest_on_gpu(self, query: Array, allowed: Array, count: int, probes: int) -> tuple[Array, Array] | None:
        """A GPU index ignores id filters, so ask for many and filter after. None when too few remain."""
        with _gpu_lock:
            self._gpu_index.nprobe = probes
            scores, rows = self._gpu_index.search(query[None], min(_GPU_MAX_RESULTS, 8 * count))
        kept = (rows >= 0) & allowed[rows]
        return (rows[kept][:count], scores[kept][:count]) if kept.sum() >= count else None
