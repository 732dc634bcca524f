"""A home's vectors in FAISS: finding the nearest to a query, and the closest pairs among them.

Each segment's vectors are one exact FAISS index of 16-bit numbers. A large home also has one index of 4-bit product
codes in inverted lists, which only shortlists; the exact vectors then decide.
"""

import logging
import math
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kb.arrays import Array, map_array, map_bytes, map_columns, offsets_of, save_arrays, save_columns, top
from kb.encoding.devices import allow_two_openmp_runtimes, first_line
from kb.language import say

log = logging.getLogger(__name__)

_FILE = "faiss.index"  # read and written through Python, because FAISS cannot open a non-ASCII path on Windows
_EXACT_INDEX = b"IxSQ"  # how a segment's file starts
_VECTORS_PER_ROW = 3  # asked for at first, for each row that is wanted
_SCAN_BLOCK = 256  # vectors, which stay in the processor's cache as float32

LARGE_FROM_VECTORS = 120_000  # fewer are all compared with the query
_LARGE_SEGMENT = 16_000  # rows; smaller segments come and go with each sync, so the shortlisting index leaves them out
_TRAINING_VECTORS_PER_LIST = 48
_READ = 160  # a search reads this many codes, times the square root of their number
_SHORTLIST = 5  # codes for each row that is wanted

_EXACT_PAIRS_UP_TO = 30_000**2  # comparisons on the CPU; beyond, only neighbouring lists are compared
_PAIR_LISTS_READ = 16
_GPU_FROM_COMPARISONS = 500_000_000  # with "auto": for fewer, the CPU is done before a card is ready
_GPU_MAX_RESULTS = 2048
_SCRATCH_BYTES = 256 << 20
_TRIAL_SECONDS = 60
_PROCESS = os.getpid()  # CUDA does not work in a forked child
_gpu_lock = threading.Lock()  # FAISS's GPU indexes take one caller at a time
_TRIAL = f"""
import sys, faiss, numpy
resources = faiss.StandardGpuResources()
resources.setTempMemory({2 * _SCRATCH_BYTES})
index = faiss.index_cpu_to_gpu(resources, int(sys.argv[1]), faiss.IndexFlatIP(8))
index.add(numpy.eye(8, dtype="f"))
index.search(numpy.eye(8, dtype="f"), 2)
"""


@cache
def faiss_module() -> Any:
    allow_two_openmp_runtimes()
    import faiss

    return faiss


def skip(gpu: int, reason: str) -> None:
    log.warning(say("FAISS cannot use {device} and skips it ({reason}).", device=f"cuda:{gpu}", reason=reason))


def _fault(gpu: int) -> str | None:
    """Why FAISS cannot use the card, if so. Another process tries it, since FAISS aborts where it lacks kernels."""
    command = [sys.executable, "-P", "-c", _TRIAL, str(gpu)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_TRIAL_SECONDS)
    except subprocess.TimeoutExpired:
        return say("it does not answer")
    if not done.returncode:
        return None
    return done.stderr.strip().rpartition("\n")[2][-160:] or str(done.returncode)


def usable_gpu(setting: str) -> int | None:
    """The first card behind a device setting that FAISS can work on."""
    kind, _, number = setting.partition(":")
    return _first_usable(number) if kind in ("auto", "cuda") and os.getpid() == _PROCESS else None


@cache
def _first_usable(number: str) -> int | None:
    for gpu in range(faiss_module().get_num_gpus()):
        if number in ("", str(gpu)):
            if (fault := _fault(gpu)) is None:
                return gpu
            skip(gpu, fault)
    return None


@cache
def _resources() -> Any:
    resources = faiss_module().StandardGpuResources()
    resources.setTempMemory(_SCRATCH_BYTES)
    return resources


def on_gpu(index: Any, gpu: int) -> Any:
    return faiss_module().index_cpu_to_gpu(_resources(), gpu, index)


def _on_best_device(work: Callable[[int | None], Any], device: str, comparisons: int) -> Any:
    """Give `work` a card where that pays or was asked for, and None for the CPU."""
    gpu = usable_gpu(device) if device != "auto" or comparisons >= _GPU_FROM_COMPARISONS else None
    # In a new thread, which gets new OpenMP threads: those of this one do not survive a fork.
    with ThreadPoolExecutor(1) as pool:
        if gpu is not None:
            try:
                with _gpu_lock:
                    return pool.submit(work, gpu).result()
            except RuntimeError as error:  # the card has filled up since its trial
                skip(gpu, first_line(error))
        return pool.submit(work, None).result()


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


def _only(mask: Array) -> Any:
    """A filter for a search. None, which is quicker, if all pass."""
    return None if mask.all() else faiss_module().IDSelectorBitmap(np.packbits(mask, bitorder="little"))


def widened(vectors: Array) -> Array:
    """Finite float16 numbers as float32. Moving their bits takes a quarter of the time of NumPy's conversion."""
    bits = vectors.view(np.int16).astype(np.int32)
    bits <<= 13  # the fraction is 13 bits longer
    bits &= ~0x70000000  # the exponent is 3 bits longer, and those got copies of the sign
    numbers = bits.view(np.float32)
    numbers *= np.float32(2.0 ** (127 - 15))  # from one exponent's bias to the other's
    return numbers


def write_vectors(folder: Path, vectors: Array, offsets: Array) -> None:
    """`vectors` are float16 and of unit length, or zero for a text that has none. `offsets` cut them into rows."""
    faiss = faiss_module()
    index = faiss.IndexScalarQuantizer(vectors.shape[1], faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
    index.add_sa_codes(vectors.view(np.uint8))
    (folder / _FILE).write_bytes(faiss.serialize_index(index))
    present = np.asarray(vectors.view(np.uint16).any(axis=1))
    reports_total = vectors[offsets[:-1]].sum(axis=0, dtype=np.float64)
    save_columns(folder, {"offsets": offsets, "present": present, "reports_total": reports_total})


class Vectors:
    """Those of one segment. A row has one for each of its texts, and the first is its report's."""

    def __init__(self, folder: Path) -> None:
        columns, self._bytes = map_columns(folder), map_bytes(folder / _FILE)
        self.offsets, self.present = columns["offsets"], columns["present"]
        self.reports_total = columns["reports_total"]
        if self._bytes[: len(_EXACT_INDEX)].tobytes() != _EXACT_INDEX:
            raise ValueError(f"{folder} holds no FAISS index")
        shape = len(self.present), len(self.reports_total)
        self.exact = self._bytes[-2 * math.prod(shape) :].view(np.float16).reshape(shape)  # the file ends with them

    def __len__(self) -> int:
        """How many rows it has."""
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def _index(self) -> Any:
        faiss = faiss_module()
        return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(self._bytes), len(self._bytes)))

    def near(self, query: Array, allowed: Array, count: int) -> Array:
        """The `count` allowed rows that have the vectors of the highest inner product with `query`, in no order."""
        mask, asked = allowed.repeat(self.counts) & self.present, _VECTORS_PER_ROW * count
        selector = _only(mask)
        params = faiss_module().SearchParameters(sel=selector)
        while True:
            with _one_thread():
                found = self._index.search(query[None], asked, params=params)[1][0]
            rows = list(dict.fromkeys((self.offsets.searchsorted(found[found >= 0], side="right") - 1).tolist()))
            if len(rows) >= count or found[-1] < 0:
                return np.array(rows[:count], np.int64)
            asked *= 4

    def near_without_faiss(self, query: Array, allowed: Array, count: int) -> Array:
        """As `near`, for a process that searches once: importing FAISS's GPU build would double its memory."""
        blocks = (self.exact[start : start + _SCAN_BLOCK] for start in range(0, len(self.exact), _SCAN_BLOCK))
        scores = np.concatenate([widened(block) @ query for block in blocks])
        best = np.maximum.reduceat(np.where(self.present, scores, -np.inf), self.offsets[:-1])
        rows = np.flatnonzero(allowed & (best > -np.inf))
        return rows.take(top(best.take(rows), count))


def covered(segments: Sequence[Vectors]) -> int:
    """How many of the first segments the shortlisting index should hold; none in a small home."""
    count = max((place + 1 for place, each in enumerate(segments) if len(each) >= _LARGE_SEGMENT), default=0)
    return count if sum(np.count_nonzero(each.present) for each in segments[:count]) >= LARGE_FROM_VECTORS else 0


def write_neighbours(folder: Path, segments: Sequence[Vectors], device: str) -> None:
    """Write the shortlisting index of those segments. Each vector is listed under the number of its row."""
    faiss, size = faiss_module(), segments[0].exact.shape[1]
    count = int(sum(np.count_nonzero(each.present) for each in segments))
    lists = round(math.sqrt(count))
    step = max(1, count // (lists * _TRAINING_VECTORS_PER_LIST))
    sample = np.concatenate([each.exact[np.flatnonzero(each.present)[::step]] for each in segments]).astype(np.float32)
    mean = sample.mean(axis=0)  # taking it from every vector changes no order, and leaves the codes more to say

    def fill(gpu: int | None) -> Any:
        centres = faiss.IndexFlatIP(size) if gpu is None else on_gpu(faiss.IndexFlatIP(size), gpu)
        index = faiss.IndexIVFPQFastScan(centres, size, lists, size // math.gcd(size, 4), 4, faiss.METRIC_INNER_PRODUCT)
        index.cp.min_points_per_centroid = 1  # or FAISS prints advice
        index.train(sample - mean)
        for each, start in zip(segments, offsets_of([len(each) for each in segments]), strict=False):
            rows = np.arange(start, start + len(each)).repeat(each.counts)
            index.add_with_ids(each.exact[each.present] - mean, rows[each.present])
        if gpu is not None:  # what is saved loads on any machine
            index.quantizer = centres = faiss.index_gpu_to_cpu(centres)
        return faiss.serialize_index(index)

    (folder / _FILE).write_bytes(_on_best_device(fill, device, count * lists))
    save_arrays(folder, {"segments": np.array([len(segments)])})


class Neighbours:
    """One index for all large segments of a home, so that a search reads a shrinking share of them."""

    def __init__(self, folder: Path, segments: Sequence[Vectors]) -> None:
        faiss = faiss_module()
        self.segments = int(map_array(folder, "segments")[0])
        self.rows = sum(map(len, segments[: self.segments]))
        with (folder / _FILE).open("rb") as file:
            self._index = faiss.read_index(faiss.PyCallbackIOReader(file.read))

    def near(self, query: Array, allowed: Array, count: int) -> Array:
        """Allowed rows, among which are most of the `count` with the highest inner product."""
        index, passing = self._index, self._index.ntotal * np.count_nonzero(allowed) / self.rows
        # A filter empties the nearest lists, so more of them are read.
        probes = min(index.nlist, math.ceil(index.nlist * _READ / math.sqrt(passing)))
        selector = _only(allowed)
        with _one_thread():
            params = faiss_module().SearchParametersIVF(sel=selector, nprobe=probes)
            _, found = index.search(query[None], _SHORTLIST * count, params=params)
        return np.asarray(found[found >= 0])


def closest(queries: Array, vectors: Array, count: int, device: str) -> tuple[Array, Array]:
    """For each query, the `count` highest inner products with `vectors` and their places, best first; -1 for none."""
    faiss, size, comparisons = faiss_module(), vectors.shape[1], len(queries) * len(vectors)

    def search(gpu: int | None) -> Any:
        index = flat = faiss.IndexFlatIP(size)
        if gpu is not None:
            index = on_gpu(flat, gpu)
        elif comparisons > _EXACT_PAIRS_UP_TO:
            index = faiss.IndexIVFFlat(flat, size, round(math.sqrt(len(vectors))), faiss.METRIC_INNER_PRODUCT)
            index.nprobe, index.cp.max_points_per_centroid = _PAIR_LISTS_READ, _TRAINING_VECTORS_PER_LIST
            index.cp.min_points_per_centroid = 1
            index.train(vectors)
        index.add(vectors)
        return index.search(queries, count)

    scores, places = _on_best_device(search, device if count <= _GPU_MAX_RESULTS else "cpu", comparisons)
    return scores, places
