"""One segment's vectors in FAISS: flat while it is small, a compressed IVF index once it is large."""

import os
import sys
import threading
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kb.store.arrays import Array, map_array, save_arrays, top

IVF_FROM_ROWS = 48_000
_LISTS, _PROBES = 1024, 144
_EXACT_UP_TO_ROWS = 1_500  # under a filter this narrow, scoring the allowed rows directly is cheaper, and exact
_GPU_MAX_RESULTS = 2048
_GPU_SCRATCH_BYTES = 256 << 20
_gpu_lock = threading.Lock()  # FAISS's GPU indexes take one caller at a time


@cache
def _faiss() -> Any:
    if sys.platform == "darwin":
        # FAISS and torch each bring an OpenMP runtime, and on macOS the second to load aborts the process.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    import faiss

    return faiss


@cache
def _gpu_resources() -> Any:
    resources = _faiss().StandardGpuResources()
    resources.setTempMemory(_GPU_SCRATCH_BYTES)
    return resources


def _gpu_number(device: str) -> int | None:
    on_gpu = device.startswith("cuda") and _faiss().get_num_gpus() > 0
    return int(device.partition(":")[2] or 0) if on_gpu else None


def write_vectors(folder: Path, vectors: Array, device: str) -> None:
    """`vectors` are float16 and of unit length. What is saved loads on any machine."""
    faiss = _faiss()
    wide = vectors.astype(np.float32)
    is_large = len(wide) >= IVF_FROM_ROWS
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
    save_arrays(folder, {"vectors": vectors, "total": wide.sum(axis=0, dtype=np.float64)})


def _read_index(path: Path) -> Any:
    faiss = _faiss()
    if os.name == "nt" or not str(path).isascii():
        return faiss.deserialize_index(np.frombuffer(path.read_bytes(), np.uint8))
    return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)


class Vectors:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.exact = map_array(folder, "vectors")
        self.total = map_array(folder, "total")
        self._index = _read_index(folder / "faiss.index")
        self._is_ivf = hasattr(self._index, "nprobe")
        self._gpu = _gpu_number(device) if self._is_ivf else None

    def nearest(self, query: Array, allowed: Array, count: int) -> tuple[Array, Array]:
        """The allowed rows with the highest inner product, and those products."""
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
