"""FAISS on a GPU."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from kb.display.catalogue import say
from kb.encoding.runtimes import allow_two_openmp_runtimes, first_line
from kb.indexing.vectors import Vectors
from kb.store.arrays import Array

log = logging.getLogger(__name__)

_MAX_RESULTS = 2048
_SCRATCH_BYTES = 256 << 20
_TRIAL_SECONDS = 60
_QUERIES_ON_CPU = 2  # those of one `kb search`, which is done long before a card would have the vectors
_PROCESS = os.getpid()  # CUDA does not work in a forked child
_lock = threading.Lock()  # FAISS's GPU indexes take one caller at a time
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
    """Tried in another process, because FAISS aborts on a card that it has no kernels for."""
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


def on_gpu(index: Any, gpu: int, *, half: bool = False) -> Any:
    options = faiss_module().GpuClonerOptions()
    options.useFloat16 = half
    return faiss_module().index_cpu_to_gpu(_resources(), gpu, index, options)


class ExactOnGpu:
    """All vectors on a card, which compares a query with every one."""

    def __init__(self, segments: Sequence[Vectors], device: str) -> None:
        self._segments, self._device = segments, device
        self._asked = 0

    @cached_property
    def _index(self) -> Any:
        if (gpu := usable_gpu(self._device)) is None:
            return None
        try:
            index = on_gpu(faiss_module().IndexFlatIP(self._segments[0].exact.shape[1]), gpu, half=True)
            for each in self._segments:
                index.add(each.exact.astype(np.float32))
        except RuntimeError as error:  # the card is too small for this home
            skip(gpu, first_line(error))
            return None
        return index

    def near(self, query: Array, allowed: Array, count: int) -> Array | None:
        """A GPU index ignores id filters, so ask for many and filter after. None leaves the query to the CPU."""
        self._asked += 1
        if self._asked <= _QUERIES_ON_CPU or os.getpid() != _PROCESS:
            return None
        with _lock:
            if self._index is None:
                return None
            _, found = self._index.search(query[None], min(_MAX_RESULTS, 8 * count))
        rows = found[(found >= 0) & allowed[found]]
        return rows[: 2 * count] if len(rows) >= count else None
