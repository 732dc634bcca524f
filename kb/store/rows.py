"""Threads as rows of the tables `threads` and `comments`."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from kb.display.catalogue import say
from kb.errors import InputError, StorageError
from kb.ids import host_of, is_elsewhere, is_url, to_id
from kb.store.database import UnreadableValueError, is_damage
from kb.threads import Comment, Thread

_THREAD_COLUMNS = [each.name for each in fields(Thread) if each.name not in ("comments", "correction")]
_COMMENT_COLUMNS = [each.name for each in fields(Comment)]
_JSON_COLUMNS = ("labels", "reactions")
_HEAD = "SELECT key, id, url FROM threads"  # enough to find a thread, even one whose text is damaged


class DamagedThreadError(StorageError):
    """One thread cannot be read, though the rest of the store can."""


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError) as error:
        raise UnreadableValueError("a stored value is not JSON") from error


def _to_row(values: dict[str, Any], columns: Sequence[str]) -> list[Any]:
    return [json.dumps(values[name]) if name in _JSON_COLUMNS else values[name] for name in columns]


def _from_row(row: sqlite3.Row, columns: Sequence[str]) -> dict[str, Any]:
    return {name: json.loads(row[name]) if name in _JSON_COLUMNS else row[name] for name in columns}


def _insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def load(db: sqlite3.Connection, key: int) -> Thread:
    try:
        row = db.execute("SELECT * FROM threads WHERE key = ?", (key,)).fetchone()
        rows = db.execute("SELECT * FROM comments WHERE thread = ? ORDER BY position", (key,))
        comments = [Comment(**_from_row(comment, _COMMENT_COLUMNS)) for comment in rows]
        return Thread(**_from_row(row, _THREAD_COLUMNS), comments=comments)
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


def save(db: sqlite3.Connection, key: int | None, thread: Thread) -> None:
    values = thread.to_dict()
    row = _to_row(values, _THREAD_COLUMNS)
    comments = [_to_row(comment, _COMMENT_COLUMNS) for comment in values["comments"]]
    digest = int.from_bytes(hashlib.sha256(json.dumps([row, comments]).encode()).digest()[:8], signed=True)
    db.execute("DELETE FROM threads WHERE key = ?", (key,))
    key = db.execute(_insert("threads", ["key", "digest", *_THREAD_COLUMNS]), [key, digest, *row]).lastrowid
    db.executemany(
        _insert("comments", ["thread", "position", *_COMMENT_COLUMNS]),
        ([key, position, *comment] for position, comment in enumerate(comments)),
    )


def by_id(db: sqlite3.Connection, thread_id: str) -> sqlite3.Row | None:
    return db.execute(f"{_HEAD} WHERE id = ?", (thread_id,)).fetchone()  # type: ignore[no-any-return]


def of_repo(db: sqlite3.Connection, repo: str) -> list[sqlite3.Row]:
    return db.execute(f"{_HEAD} WHERE repo = ?", (repo,)).fetchall()


def parts_of_page(db: sqlite3.Connection, page_id: str) -> list[sqlite3.Row]:
    """The threads that a page of questions was split into, which are named `page#question`."""
    page = page_id.replace("/", ":")
    return db.execute(f"{_HEAD} WHERE id > ? AND id < ? AND kind = 'page'", (f"{page}#", f"{page}$")).fetchall()


def storable(ref: str) -> str:
    return ref.strip().encode("utf-8", "replace").decode()


def find(db: sqlite3.Connection, ref: str) -> sqlite3.Row | None:
    """The thread with that id or URL. A URL never leads to another host's thread of the same name."""
    ref = storable(ref)
    if not is_url(ref):
        return by_id(db, ref)
    tries = [("url", ref), ("url", ref.partition("#")[0]), ("id", f"{host_of(ref)}/{to_id(ref)}"), ("id", to_id(ref))]
    for column, value in tries:  # a saved page may share its URL with the thread itself
        row = db.execute(f"{_HEAD} WHERE {column} = ? ORDER BY kind = 'page'", (value,)).fetchone()
        if row and (value == ref or not is_elsewhere(ref, row["url"])):
            return row  # type: ignore[no-any-return]
    return None
