"""A large home's FAISS index: one for all its large segments, so that a search reads a shrinking share of them.

It holds 4-bit product codes in inverted lists, which only shortlist. The exact vectors then decide.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kb.encoding.runtimes import first_line
from kb.indexing.gpu import ExactOnGpu, faiss_module, on_gpu, skip, usable_gpu
from kb.indexing.vectors import Vectors
from kb.store.arrays import Array, map_array, offsets_of, save_arrays

FROM_ROWS = 48_000  # fewer are scanned
_LARGE_SEGMENT = 16_000  # smaller ones come and go with each sync, and are scanned too
_GPU_FROM_ROWS = 500_000  # with "auto": for fewer, the CPU is done before the card is ready
_TRAINING_ROWS_PER_LIST = 48
_READ = 160  # a search reads this many codes, times the square root of their number
_SHORTLIST = 5  # for each row that is wanted
_FILE = "faiss.index"


def covered(segments: Sequence[Vectors]) -> int:
    """How many of the first segments an index should hold; none in a small home."""
    count = max((place + 1 for place, each in enumerate(segments) if len(each.exact) >= _LARGE_SEGMENT), default=0)
    return count if sum(np.count_nonzero(each.present) for each in segments[:count]) >= FROM_ROWS else 0


def _filled(segments: Sequence[Vectors], rows: int, gpu: int | None) -> Any:
    faiss, size = faiss_module(), segments[0].exact.shape[1]
    mean = np.asarray(np.sum([each.total for each in segments], axis=0) / rows, np.float32)
    lists = round(math.sqrt(rows))
    centres = faiss.IndexFlatIP(size) if gpu is None else on_gpu(faiss.IndexFlatIP(size), gpu)
    index = faiss.IndexIVFPQFastScan(centres, size, lists, size // math.gcd(size, 4), 4, faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1  # or FAISS prints advice
    step = max(1, rows // (lists * _TRAINING_ROWS_PER_LIST))
    index.train(np.concatenate([each.exact[np.flatnonzero(each.present)[::step]] for each in segments]) - mean)
    for each, start in zip(segments, offsets_of([len(each.exact) for each in segments]), strict=False):
        own = np.flatnonzero(each.present)
        index.add_with_ids(each.exact[own] - mean, own + start)
    if gpu is not None:  # what is saved loads on any machine
        index.quantizer = centres = faiss.index_gpu_to_cpu(centres)
    return faiss.serialize_index(index)


def write_neighbours(folder: Path, segments: Sequence[Vectors], device: str) -> None:
    rows = int(sum(np.count_nonzero(each.present) for each in segments))
    gpu = usable_gpu(device) if device != "auto" or rows >= _GPU_FROM_ROWS else None
    # In a new thread, which gets new OpenMP threads: those of this one do not survive a fork.
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(_filled, segments, rows, gpu)
        if gpu is not None and isinstance(work.exception(), RuntimeError):  # the card has filled up since its trial
            skip(gpu, first_line(work.exception()))
            work = pool.submit(_filled, segments, rows, None)
        data = work.result()
    (folder / _FILE).write_bytes(data)  # through Python, because FAISS cannot open a non-ASCII path on Windows
    save_arrays(folder, {"segments": np.array([len(segments)])})


@contextmanager
def _one_thread() -> Iterator[None]:
    """One query gains nothing from more, and in a forked child OpenMP would wait for threads that are gone."""
    faiss = faiss_module()
    before = faiss.omp_get_max_threads()  # the calling thread's own setting
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


class Neighbours:
    def __init__(self, folder: Path, segments: Sequence[Vectors], device: str) -> None:
        faiss = faiss_module()
        self.segments = int(map_array(folder, "segments")[0])
        self.rows = sum(len(each.exact) for each in segments[: self.segments])
        with (folder / _FILE).open("rb") as file:
            self._index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
        # Only on request: the card's result is exact, but the CPU's few milliseconds are a small part of a search.
        self._on_gpu = ExactOnGpu(segments[: self.segments], device) if device.startswith("cuda") else None

    def near(self, query: Array, allowed: Array, count: int) -> Array:
        """Allowed rows, among which are most of the `count` with the highest inner product."""
        if self._on_gpu and (rows := self._on_gpu.near(query, allowed, count)) is not None:
            return rows
        faiss, index = faiss_module(), self._index
        share = np.count_nonzero(allowed) / index.ntotal
        # A filter empties the nearest lists, so more of them are read.
        probes = min(index.nlist, math.ceil(index.nlist * _READ / math.sqrt(index.ntotal * share)))
        bitmap = np.packbits(allowed, bitorder="little")
        selector = faiss.IDSelectorBitmap(bitmap) if share < 1 else None
        with _one_thread():
            params = faiss.SearchParametersIVF(sel=selector, nprobe=probes)
            _, found = index.search(query[None], _SHORTLIST * count, params=params)
        return np.asarray(found[found >= 0])
