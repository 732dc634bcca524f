"""Open connections to one SQLite file, kept for reuse until the file is replaced or the process forks."""

import os
import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

FORK_WAIT_SECONDS = 5.0  # for other threads to end their transactions


class _Process:
    """SQLite remembers per process which locks it holds. A forked child inherits that memory but not the locks, so
    even its new connections would be unsafe: none may be open at a fork.
    """

    def __init__(self) -> None:
        self.pools: weakref.WeakSet[Pool] = weakref.WeakSet()
        self.start()

    def start(self) -> None:
        self.gate = threading.Condition()
        self.lent: Counter[int] = Counter()  # connections in use, by thread
        self.forks = 0  # that wait

    def before_fork(self) -> None:
        self.gate.acquire()
        self.forks += 1
        self.gate.wait_for(lambda: set(+self.lent) <= {threading.get_ident()}, FORK_WAIT_SECONDS)
        for pool in list(self.pools):
            pool.close()

    def after_fork(self) -> None:
        self.forks -= 1
        self.gate.notify_all()
        self.gate.release()

    @contextmanager
    def lending(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self.gate:
            self.gate.wait_for(lambda: not self.forks or self.lent[thread])
            self.lent[thread] += 1
        try:
            yield
        finally:
            with self.gate:
                self.lent[thread] -= 1
                if self.lent[thread] <= 0:
                    del self.lent[thread]
                self.gate.notify_all()


_PROCESS = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_PROCESS.before_fork, after_in_parent=_PROCESS.after_fork, after_in_child=_PROCESS.start)


class Pool:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []
        self._seen: tuple[int, ...] = ()  # the file as the idle connections know it
        with _PROCESS.gate:
            _PROCESS.pools.add(self)

    def _stamp(self) -> tuple[int, ...]:
        try:
            stat = self._path.stat()
        except OSError:
            return ()
        return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns

    @contextmanager
    def borrowed(
        self, connect: Callable[[], tuple[sqlite3.Connection, bool]], *, writes: bool
    ) -> Iterator[sqlite3.Connection]:
        """`connect` gives a new connection, and whether it may be kept."""
        with _PROCESS.lending():
            with _PROCESS.gate:
                if (stamp := self._stamp()) != self._seen:
                    self.close()
                    self._seen = stamp
                idle = self._idle.pop() if self._idle else None
            db, keep = (idle, True) if idle else connect()
            try:
                yield db
            finally:
                with _PROCESS.gate:
                    keep = keep and stamp == self._seen
                    if keep:
                        self._idle.append(db)
                        if writes and (now := self._stamp())[:2] == stamp[:2]:
                            self._seen = now  # the change is our own
                if not keep:
                    db.close()

    def close(self) -> None:
        with _PROCESS.gate:
            while self._idle:
                self._idle.pop().close()
