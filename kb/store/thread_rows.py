"""The tables of threads and comments: reading, writing and finding one thread."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from kb.errors import InputError, StorageError
from kb.ids import host_of, is_elsewhere, is_url, to_id
from kb.language import say
from kb.store.database import is_damage
from kb.threads import Comment, Thread

# Topics of records that are kept by a thread's id: the file or publisher that brought the thread, and the imported
# comments that wait for it.
ORIGINS, WAITING = "row origin", "waiting comments"
CHANGES_KEPT = 200_000  # a reader that is further behind compares all digests instead
HEAD = "SELECT key, id, url FROM threads"  # enough to find a thread, even one whose text is damaged

_THREAD_COLUMNS = [each.name for each in fields(Thread) if each.name not in ("comments", "correction")]
_COMMENT_COLUMNS = [each.name for each in fields(Comment)]
_JSON_COLUMNS = ("labels", "reactions")
_THREAD = f"SELECT {', '.join(_THREAD_COLUMNS)} FROM threads WHERE key = ?"
_COMMENTS = f"SELECT {', '.join(_COMMENT_COLUMNS)} FROM comments WHERE thread = ? ORDER BY position"


class DamagedThreadError(StorageError):
    """One thread cannot be read, though the rest of the store can."""


def _to_row(values: dict[str, Any], columns: Sequence[str]) -> list[Any]:
    return [json.dumps(values[name]) if name in _JSON_COLUMNS else values[name] for name in columns]


def _from_row(row: sqlite3.Row, columns: Sequence[str]) -> dict[str, Any]:
    values = dict(zip(columns, row, strict=True))
    for name in _JSON_COLUMNS:
        # Most are empty, which is their default.
        if (text := values.pop(name, "{}")) not in ("{}", "[]"):
            values[name] = json.loads(text)
    return values


def _insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def log_change(db: sqlite3.Connection, key: int | None, *, erased: bool) -> None:
    number = db.execute("INSERT INTO changes (key, erased) VALUES (?, ?)", (key, erased)).lastrowid or 0
    db.execute("DELETE FROM changes WHERE number <= ?", (number - CHANGES_KEPT,))


def load(db: sqlite3.Connection, key: int) -> Thread:
    """The thread without its correction."""
    try:
        comments = [Comment(**_from_row(row, _COMMENT_COLUMNS)) for row in db.execute(_COMMENTS, (key,))]
        return Thread(**_from_row(db.execute(_THREAD, (key,)).fetchone(), _THREAD_COLUMNS), comments=comments)
    except (ValueError, TypeError, AttributeError, InputError, sqlite3.OperationalError) as error:
        if isinstance(error, sqlite3.Error) and not is_damage(error):
            raise
        [name] = db.execute("SELECT id FROM threads WHERE key = ?", (key,)).fetchone()
        message = say(
            "The stored thread {name!r} is damaged; import it again, take it out with `kb remove`, "
            "or restore the home from a backup.",
            name=name,
        )
        raise DamagedThreadError(message) from error


def try_load(db: sqlite3.Connection, key: int) -> Thread | None:
    """None if the thread is damaged."""
    try:
        return load(db, key)
    except DamagedThreadError:
        return None


def save(db: sqlite3.Connection, key: int | None, thread: Thread, *, erased: bool) -> None:
    """Write the thread under `key`, or under a new key if that is None."""
    values: dict[str, Any] = thread.to_dict() | {"private": thread.private, "live": thread.live}
    row = _to_row(values, _THREAD_COLUMNS)
    comments = [_to_row(comment, _COMMENT_COLUMNS) for comment in values["comments"]]
    # The last two columns, `private` and `live`, count only where set, so that the upgrade to them changed no digest.
    content = [row if thread.private or thread.live else row[:-2], comments]
    digest = int.from_bytes(hashlib.sha256(json.dumps(content).encode()).digest()[:8], signed=True)
    db.execute("DELETE FROM threads WHERE key = ?", (key,))
    key = db.execute(_insert("threads", ["key", "digest", *_THREAD_COLUMNS]), [key, digest, *row]).lastrowid
    db.executemany(
        _insert("comments", ["thread", "position", *_COMMENT_COLUMNS]),
        ([key, position, *comment] for position, comment in enumerate(comments)),
    )
    log_change(db, key, erased=erased)


def by_id(db: sqlite3.Connection, thread_id: str) -> sqlite3.Row | None:
    return db.execute(f"{HEAD} WHERE id = ?", (thread_id,)).fetchone()  # type: ignore[no-any-return]


def storable(ref: str) -> str:
    """SQLite refuses half a surrogate pair, which a command line can hold."""
    return ref.strip().encode("utf-8", "replace").decode()


def find(db: sqlite3.Connection, ref: str) -> sqlite3.Row | None:
    """The thread with that id or URL. A URL never leads to another host's thread of the same name."""
    ref = storable(ref)
    if not is_url(ref):
        return by_id(db, ref)
    tries = [("url", ref), ("url", ref.partition("#")[0]), ("id", f"{host_of(ref)}/{to_id(ref)}"), ("id", to_id(ref))]
    for column, value in tries:  # a saved page may share its URL with the thread itself
        row = db.execute(f"{HEAD} WHERE {column} = ? ORDER BY kind IN ('page', 'faq')", (value,)).fetchone()
        if row and (value == ref or not is_elsewhere(ref, row["url"])):
            return row  # type: ignore[no-any-return]
    return None
