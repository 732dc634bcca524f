"""Where a build's heavy steps run: in this machine's processes, or on a Ray cluster."""

import logging
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any, Protocol

import numpy as np

from kb.arrays import Array
from kb.encoding.devices import first_line, require_torch
from kb.encoding.origin import PROBES, agrees
from kb.errors import InputError, KbError
from kb.indexing.rows import Rows, Stored
from kb.language import say

_PROCESSES_FROM_THREADS = 1_500  # fewer are analysed sooner than the processes start
_MAX_PROCESSES = 16  # the one process that reads the store cannot feed more
_TEXTS_PER_BLOCK = 256  # on Ray: what is lost, and done again, when a worker dies
# Each worker has one core. BLAS would start a thread for every core in each of them, and those spin while they wait.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Analyse = Callable[[Sequence[Stored]], Rows]


class Workers(Protocol):
    def analyse(self, analyse: Analyse, chunks: Iterable[Sequence[Stored]], count: int) -> Iterator[Rows]:
        """The rows of each chunk, in order; `count` threads in all."""


def _serve(parent: int) -> None:
    """Set up a worker: Ctrl-C is the parent's business, and a killed parent leaves no orphans."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name != "nt":  # there a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A worker that starts in here inherits the hold, so Ctrl-C cannot catch it before `_serve`."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it lifts any hold
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class LocalWorkers:
    def analyse(self, analyse: Analyse, chunks: Iterable[Sequence[Stored]], count: int) -> Iterator[Rows]:
        if count < _PROCESSES_FROM_THREADS:
            yield from map(analyse, chunks)
            return
        # Unlike multiprocessing, loky does not run the caller's script again in each worker.
        import loky

        size = min(loky.cpu_count(), _MAX_PROCESSES)
        waiting: deque[Future[Rows]] = deque()
        try:
            with loky.ProcessPoolExecutor(size, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD) as pool:
                for chunk in chunks:
                    with _ctrl_c_held():
                        waiting.append(pool.submit(analyse, chunk))
                    if len(waiting) > 2 * size:
                        yield waiting.popleft().result()
                yield from (future.result() for future in waiting)
        except BrokenExecutor as error:
            raise KbError(say("A worker process died, perhaps for lack of memory; run `kb index` again.")) from error


def _boxed(value: object) -> Array:
    """A column with one Python object in it."""
    column = np.empty(1, object)
    column[0] = value
    return column


class _Embed:
    """Runs on a worker, which keeps its model between blocks."""

    def __init__(self, name: str, device: str, probes: Array) -> None:
        require_torch(name)
        from kb.encoding.devices import choose_devices
        from kb.encoding.model import Embedder, load_model

        self._embedder = Embedder(load_model(name), choose_devices(device))
        if not agrees(self._embedder.embed(PROBES, query=True), probes):
            raise KbError(f"A worker's copy of {name} is another model than this machine's")

    def __call__(self, batch: dict[str, Array]) -> dict[str, Array]:
        return {"text": batch["text"], "vector": self._embedder.embed(batch["text"].tolist())}


class RayWorkers:
    """Analysing and embedding on a Ray cluster, whose workers need kb and the model but no access to the home."""

    def __init__(self, ray: Any, device: str) -> None:
        self._ray, self._device = ray, device

    def analyse(self, analyse: Analyse, chunks: Iterable[Sequence[Stored]], count: int) -> Iterator[Rows]:
        def step(batch: dict[str, Array]) -> dict[str, Array]:
            return {"place": batch["place"], "rows": _boxed(analyse(batch["threads"][0]))}

        blocks = [{"place": place, "threads": chunk} for place, chunk in enumerate(chunks)]
        data = self._ray.data.from_items(blocks, override_num_blocks=len(blocks)).map_batches(step, batch_size=1)
        early, wanted = {}, 0
        for row in data.iter_rows():
            early[int(row["place"])] = row["rows"]
            while wanted in early:
                yield early.pop(wanted)
                wanted += 1

    def embed(self, name: str, probes: Array, texts: Sequence[str]) -> Iterator[tuple[Sequence[str], Array]]:
        """Yield batches of texts with their vectors, until all are done. `probes` identify the model."""
        resources = self._ray.cluster_resources()
        on_gpus = self._device not in ("cpu", "mps") and resources.get("GPU", 0) >= 1
        blocks = -(-len(texts) // _TEXTS_PER_BLOCK)
        workers = min(blocks, int(resources["GPU" if on_gpus else "CPU"]))
        data = self._ray.data.from_items([{"text": text} for text in texts], override_num_blocks=blocks).map_batches(
            _Embed,
            fn_constructor_args=(name, self._device.partition(":")[0] if on_gpus else "cpu", np.array(probes)),
            batch_size=None,
            compute=self._ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            **({"num_gpus": 1} if on_gpus else {"num_cpus": 1}),
        )
        for batch in data.iter_batches(batch_size=None):
            yield batch["text"].tolist(), np.asarray(batch["vector"])


@contextmanager
def ray_workers(address: str, device: str) -> Iterator[RayWorkers]:
    if address.startswith("ray://"):
        raise InputError(say("Ray Data does not work over ray://; run kb on a node of the cluster with `--ray auto`."))
    try:
        import ray
        import ray.data
    except ImportError:
        raise InputError(say('--ray needs the `ray` extra; run `pip install ".[ray]"` in a clone of kb.')) from None
    is_ours = not ray.is_initialized()
    try:
        if is_ours:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            say(
                "No Ray cluster answers at {address} ({reason}); check `ray status`.",
                address=address,
                reason=first_line(error),
            )
        ) from error
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    try:
        if device.startswith("cuda") and ray.cluster_resources().get("GPU", 0) < 1:
            raise InputError(say("The Ray cluster has no GPU; use --device cpu, or leave it out."))
        with ray.data.DataContext.current(context):
            yield RayWorkers(ray, device)
    except ray.exceptions.RayError as error:
        reason = str(error).strip().rpartition("\n")[2][:200].rstrip(".")
        raise KbError(
            say("The Ray cluster failed ({reason}); what was done is kept, so run `kb index` again.", reason=reason)
        ) from error
    finally:
        if is_ours:
            ray.shutdown()
