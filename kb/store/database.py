"""A SQLite file that many threads read while one writes, with numbered migrations."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kb.errors import StorageError

BUSY_SECONDS = 30.0


class Database:
    def __init__(self, path: Path, migrations: Sequence[Sequence[str]], if_damaged: str) -> None:
        """Open the file, making or upgrading it as needed. `if_damaged` is the advice for an unreadable file."""
        self.path = path
        self._if_damaged = if_damaged
        self._idle: list[sqlite3.Connection] = []
        self._current = threading.local()
        self._migrate(migrations)

    def _connect(self) -> sqlite3.Connection:
        # A reader of a write-ahead log makes files beside it; where it cannot and there is no log, it needs none.
        frozen = not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
        uri = self.path.as_uri() + ("?immutable=1" if frozen else "")
        db = sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA foreign_keys = ON")
        return db

    def _migrate(self, migrations: Sequence[Sequence[str]]) -> None:
        with self.reading() as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(migrations):
            raise StorageError(
                f"{self.path} has format {version}, from a newer kb than this one, which reads up to "
                f"{len(migrations)}; upgrade kb."
            )
        if version == len(migrations):
            return
        with self._borrowed() as db:
            db.execute("PRAGMA journal_mode = WAL")
        with self.writing() as db:
            # Read again under the write lock: another process may have migrated meanwhile.
            for migration in migrations[db.execute("PRAGMA user_version").fetchone()[0] :]:
                for statement in migration:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(migrations)}")

    def _explain(self, error: sqlite3.Error) -> StorageError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return StorageError(f"{self.path} is damaged ({error}); {self._if_damaged}.")
        if name.startswith("SQLITE_BUSY"):
            return StorageError(f"{self.path} is held by another writer; try again when it ends.")
        return StorageError(
            f"Cannot use {self.path}: {error}; check its free space and permissions, then run the command again."
        )

    @contextmanager
    def _borrowed(self) -> Iterator[sqlite3.Connection]:
        try:
            try:
                db = self._idle.pop()
            except IndexError:
                db = self._connect()
            try:
                yield db
            finally:
                self._idle.append(db)
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        if outer := getattr(self._current, "db", None):
            yield outer
            return
        with self._borrowed() as db:
            self._current.db = db
            try:
                db.execute(begin)
                yield db
                db.commit()
            finally:
                self._current.db = None
                db.rollback()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view."""
        with self._transaction("BEGIN") as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing. Inside another `writing` block of this thread, it joins that one."""
        with self._transaction("BEGIN IMMEDIATE") as db:
            yield db

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
