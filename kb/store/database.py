"""A SQLite file that many threads read while one writes, with numbered migrations."""

import os
import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path, PurePath

from kb.errors import StorageError
from kb.home import file_errors, replace_file
from kb.language import say

BUSY_SECONDS = 30.0  # how long a writer waits for another
FORK_WAIT_SECONDS = 5.0  # how long a fork waits for other threads to end their transactions
_CHECKPOINT_WAIT_MS = 500  # if a reader stays longer, a later write or the closing empties the log
_SMALLEST_BYTES = 512  # one page; SQLite would take a shorter file for a new, empty database
_CANNOT_WRITE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")

Migrations = Sequence[Sequence[str]]


class _ForkGuard:
    """Closes every connection before the process forks. A thread enters it for as long as it uses a connection.

    SQLite remembers per process which locks it holds. A forked child inherits that memory but not the locks, so even
    its new connections would be unsafe if any were open at the fork.
    """

    def __init__(self) -> None:
        self.databases: weakref.WeakSet[Database] = weakref.WeakSet()
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Condition()
        self._in_use: Counter[int] = Counter()  # connections, by thread
        self._waiting_forks = 0

    def before_fork(self) -> None:
        self.lock.acquire()
        self._waiting_forks += 1
        self.lock.wait_for(lambda: set(self._in_use) <= {threading.get_ident()}, FORK_WAIT_SECONDS)
        for database in list(self.databases):
            database.close_idle()

    def after_fork(self) -> None:
        self._waiting_forks -= 1
        self.lock.notify_all()
        self.lock.release()

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self.lock:
            while self._waiting_forks and thread not in self._in_use:
                self.lock.wait()
            self._in_use[thread] += 1

    def __exit__(self, *exception: object) -> None:
        thread = threading.get_ident()
        with self.lock:
            self._in_use[thread] -= 1
            if self._in_use[thread] <= 0:
                del self._in_use[thread]
            if self._waiting_forks:
                self.lock.notify_all()


_FORKS = _ForkGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_FORKS.before_fork, after_in_parent=_FORKS.after_fork, after_in_child=_FORKS.reset)


class UnreadableValueError(sqlite3.DatabaseError):
    """Damage that SQLite itself does not notice."""


def _name(error: BaseException | None) -> str:
    return str(getattr(error, "sqlite_errorname", ""))


def is_damage(error: sqlite3.Error) -> bool:
    is_unreadable = isinstance(error, UnreadableValueError) or str(error).startswith("Could not decode")
    return is_unreadable or _name(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _stamp_of(path: Path) -> tuple[int, ...]:
    """The first two numbers say which file this is, and the others change with its content."""
    try:
        stat = path.stat()
    except OSError:
        return ()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


def file_uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so a Windows share is written as a path that starts with two slashes."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _empty_log(db: sqlite3.Connection) -> None:
    with suppress(sqlite3.Error):
        db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
        try:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")


def _upgrade(db: sqlite3.Connection, migrations: Migrations) -> None:
    """Run the migrations that the file lacks. The caller's transaction must hold the write lock."""
    if (version := _format_of(db)) < len(migrations):
        for migration in migrations[version:]:
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(migrations)}")


def create_whole(path: Path, migrations: Migrations) -> None:
    """Make the file in one step, so that one which is empty can only have been cut."""
    from filelock import FileLock

    partial = path.with_name(f".{path.name}.partial")
    with file_errors(path), FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        # A log that an earlier file left behind would be applied to this one.
        for stale in (_beside(file, ending) for file in (path, partial) for ending in ("-wal", "-shm", "-journal")):
            stale.unlink(missing_ok=True)
        partial.unlink(missing_ok=True)
        try:
            with closing(sqlite3.connect(partial, isolation_level=None)) as db:
                db.execute("BEGIN")
                _upgrade(db, migrations)
                db.commit()
                db.execute("PRAGMA journal_mode = WAL")
        except sqlite3.Error as error:
            raise _unusable(path, error) from error
        replace_file(partial, path)


def _unusable(path: Path, error: sqlite3.Error) -> StorageError:
    message = say(
        "Cannot use the file {path}: {error}; check its free space and permissions, then run the command again.",
        path=path,
        error=str(error),
    )
    return StorageError(message)


class Database:
    """Keeps its connections for later transactions, until another program changes or replaces the file."""

    def __init__(
        self,
        path: Path,
        migrations: Migrations,
        if_damaged: str,
        *,
        create: bool = True,
        stand_ins: Mapping[int, Sequence[str]] | None = None,
    ) -> None:
        """Open the file, making or upgrading it as needed. `if_damaged` is the advice for an unreadable file.

        A file that cannot be upgraded is read through the `stand_ins` for its format until a write succeeds.
        """
        self.path = path
        self._migrations, self._stand_ins = migrations, stand_ins or {}
        self._if_damaged = if_damaged
        self._create = create
        self._idle: list[sqlite3.Connection] = []
        self._stamp: tuple[int, ...] = ()  # of the file as the idle connections know it
        self._current = threading.local()  # the transaction that each thread is in
        self._has_written = False
        with _FORKS.lock:
            _FORKS.databases.add(self)
        with self.reading() as db:
            version = _format_of(db)
        if version < len(migrations):
            try:
                self._upgrade_file()
            except StorageError as error:
                if not version or not _name(error.__cause__).startswith(_CANNOT_WRITE):
                    raise

    def _upgrade_file(self) -> None:
        with self._connection(writes=True) as db:
            db.execute("PRAGMA journal_mode = WAL")
        with self.writing():
            pass  # every write starts with the missing migrations
        with self._connection(writes=True) as db, suppress(sqlite3.OperationalError):
            db.execute("VACUUM")  # earlier formats left deleted text in free pages
            _empty_log(db)

    def _open(self, options: str, *pragmas: str, writes: bool) -> tuple[sqlite3.Connection, int]:
        """A new connection, and the format that it found."""
        uri = f"{file_uri(self.path)}?{options}"
        db = sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            db.row_factory = sqlite3.Row
            for pragma in (*pragmas, "foreign_keys = ON", "secure_delete = ON"):
                db.execute(f"PRAGMA {pragma}")
            if (version := _format_of(db)) > len(self._migrations):
                message = say(
                    "{path} has format {version}, from a newer kb than this one, which reads up to {known}; "
                    "upgrade kb.",
                    path=self.path,
                    version=version,
                    known=len(self._migrations),
                )
                raise StorageError(message)
            if version in self._stand_ins and not writes:
                db.executescript(";".join(["PRAGMA temp_store = MEMORY", *self._stand_ins[version]]))
        except BaseException:
            db.close()
            raise
        return db, version

    def _connect(self, *, writes: bool) -> tuple[sqlite3.Connection, bool]:
        """A new connection, and whether it is fit for later transactions too."""
        with file_errors(self.path):
            if not self._create and not self.path.exists():
                raise StorageError(say("{path} is gone; put the home back, or open it again.", path=self.path))
            if not self._create and self.path.stat().st_size < _SMALLEST_BYTES:
                raise UnreadableValueError("it was cut short")
        log = _beside(self.path, "-wal")
        options = "mode=rwc" if self._create else "mode=rw"
        if not os.access(self.path.parent, os.W_OK) and not log.exists():
            options = "immutable=1"  # otherwise even a reader makes files beside the database
        try:
            db, version = self._open(options, writes=writes)
            return db, version not in self._stand_ins
        except sqlite3.Error as error:
            if writes or not _name(error).startswith(_CANNOT_WRITE):
                raise
        # The disk has no room for the log's index. An exclusive reader keeps it in memory; an empty log needs none.
        with suppress(FileNotFoundError):
            if log.stat().st_size:
                return self._open("mode=rw", "locking_mode = EXCLUSIVE", writes=False)[0], False
        return self._open("immutable=1", writes=False)[0], False

    def _explain(self, error: sqlite3.Error) -> StorageError:
        if is_damage(error):
            cause = str(error).partition(" with text ")[0]  # what follows is the damaged text itself
            message = say(
                "{path} is damaged ({cause}); {advice}.", path=self.path, cause=cause, advice=self._if_damaged
            )
            return StorageError(message)
        if _name(error).startswith("SQLITE_BUSY"):
            return StorageError(say("{path} is held by another writer; try again when it ends.", path=self.path))
        return _unusable(self.path, error)

    @contextmanager
    def _connection(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        with _FORKS:
            with _FORKS.lock:
                if (stamp := _stamp_of(self.path)) != self._stamp:
                    self.close_idle()
                    self._stamp = stamp
                db = self._idle.pop() if self._idle else None
            is_reusable = True
            try:
                if db is None:
                    db, is_reusable = self._connect(writes=writes)
                yield db
            except sqlite3.Error as error:
                raise self._explain(error) from error
            finally:
                with _FORKS.lock:
                    if db and is_reusable and stamp == self._stamp:
                        self._idle.append(db)
                        if writes and (now := _stamp_of(self.path))[:2] == stamp[:2]:
                            self._stamp = now  # the change is our own
                        db = None
                if db:
                    db.close()

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        if outer := getattr(self._current, "db", None):
            try:
                yield outer
            except sqlite3.Error as error:
                raise self._explain(error) from error
            return
        with self._connection(writes=writes) as db:
            self._current.db, self._current.has_erased = db, False
            try:
                db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                if writes:
                    self._has_written = True
                    _upgrade(db, self._migrations)
                yield db
                db.commit()
                if self._current.has_erased:
                    _empty_log(db)
            finally:
                self._current.db = None
                db.rollback()

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """A transaction that sees one state of the file."""
        return self._transaction(writes=False)

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        """A transaction that writes all or nothing. Inside another one of this thread, it joins that one."""
        return self._transaction(writes=True)

    def note_erasure(self) -> None:
        """Text was deleted in this transaction. SQLite zeroes its pages; the commit will also empty the log."""
        self._current.has_erased = True

    def close_idle(self) -> None:
        with _FORKS.lock:
            while self._idle:
                self._idle.pop().close()

    def close(self) -> None:
        if self._has_written and self.path.exists():
            # While a server keeps the file open its log stays, and would spoil a file that is copied over this one.
            with suppress(StorageError), self._connection(writes=True) as db:
                _empty_log(db)
        self._has_written = False
        self.close_idle()
