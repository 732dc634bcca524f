"""Where a build's analysis runs: on this machine."""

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
from typing import Protocol

from kb.display.catalogue import say
from kb.errors import KbError
from kb.indexing.rows import Rows, Stored

_PROCESSES_FROM_THREADS = 1_500  # fewer are analysed sooner than the processes start
_MAX_PROCESSES = 16  # more than one reader of the store can feed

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
            with loky.ProcessPoolExecutor(size, initializer=_serve, initargs=(os.getpid(),)) as pool:
                for chunk in chunks:
                    with _ctrl_c_held():
                        waiting.append(pool.submit(analyse, chunk))
                    if len(waiting) > 2 * size:
                        yield waiting.popleft().result()
                yield from (future.result() for future in waiting)
        except BrokenExecutor as error:
            raise KbError(say("A worker process died, perhaps for lack of memory; run `kb index` again.")) from error
