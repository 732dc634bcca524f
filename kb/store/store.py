"""Reading and writing threads."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from kb.ids import host_of, is_url, to_id, to_repo
from kb.results import ImportReport
from kb.store.database import Database
from kb.store.merge import merge, merge_comments
from kb.store.schema import MIGRATIONS
from kb.threads import Comment, Thread

THREADS_PER_COMMIT = 500

_THREAD_COLUMNS = [each.name for each in fields(Thread) if each.name != "comments"]
_COMMENT_COLUMNS = [each.name for each in fields(Comment)]
_JSON_COLUMNS = ("labels", "reactions")


def _to_row(values: dict[str, Any], columns: Sequence[str]) -> list[Any]:
    return [json.dumps(values[name]) if name in _JSON_COLUMNS else values[name] for name in columns]


def _from_row(row: sqlite3.Row, columns: Sequence[str]) -> dict[str, Any]:
    return {name: json.loads(row[name]) if name in _JSON_COLUMNS else row[name] for name in columns}


def _insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _load(db: sqlite3.Connection, row: sqlite3.Row) -> Thread:
    rows = db.execute("SELECT * FROM comments WHERE thread = ? ORDER BY position", (row["key"],))
    comments = [Comment(**_from_row(comment, _COMMENT_COLUMNS)) for comment in rows]
    return Thread(**_from_row(row, _THREAD_COLUMNS), comments=comments)


def _save(db: sqlite3.Connection, key: int | None, thread: Thread) -> None:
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


def _of_repo(repo: str | None) -> tuple[str, list[str]]:
    return ("WHERE repo = ?", [repo]) if repo else ("", [])


def _on_other_host(url: str | None, row: sqlite3.Row) -> bool:
    hosts = {host_of(url), host_of(row["url"])}
    return len(hosts) == 2 and None not in hosts


def _find(db: sqlite3.Connection, ref: str) -> sqlite3.Row | None:
    ref = ref.strip().encode("utf-8", "replace").decode()
    tries = [("id", to_id(ref))]
    if is_url(ref):
        tries = [("url", ref.partition("#")[0]), ("id", f"{host_of(ref)}/{to_id(ref)}"), *tries, ("url", ref)]
    for column, value in tries:  # a saved page may share its URL with the thread itself
        if row := db.execute(f"SELECT * FROM threads WHERE {column} = ? ORDER BY kind = 'page'", (value,)).fetchone():
            return row  # type: ignore[no-any-return]
    return None


class Store:
    """Safe to share between threads. A `ref` is a thread's id or URL; ids ignore ASCII case."""

    def __init__(self, path: Path) -> None:
        self._db = Database(path, MIGRATIONS, "restore it from a backup, or move it away and import again")

    @property
    def path(self) -> Path:
        return self._db.path

    def close(self) -> None:
        self._db.close()

    def transaction(self) -> AbstractContextManager[object]:
        """Make the writes inside one step, such as a page of threads and its cursor."""
        return self._db.writing()

    def put(self, threads: Iterable[Thread], *, complete: bool = False, revive: bool = False) -> ImportReport:
        """Add threads, or merge them into the copies held (see `merge` for `complete`).

        What the user removed is skipped, unless `revive` says that they asked for it again.
        """
        report = ImportReport()
        waiting = iter(threads)
        while batch := list(islice(waiting, THREADS_PER_COMMIT)):
            with self._db.writing() as db:
                for thread in batch:
                    self._put(db, thread, complete, revive, report)
        return report

    def _put(self, db: sqlite3.Connection, thread: Thread, complete: bool, revive: bool, report: ImportReport) -> None:
        if type(thread) is not Thread:
            thread = Thread(**{each.name: getattr(thread, each.name) for each in fields(Thread)})
        row = db.execute("SELECT * FROM threads WHERE id = ?", (thread.id,)).fetchone()
        if row and thread.repo and _on_other_host(thread.url, row):
            # The same name on two hosts is two threads: the later one carries its host in its id.
            thread = replace(thread, id=f"{host_of(thread.url)}/{thread.id}")
            row = db.execute("SELECT * FROM threads WHERE id = ?", (thread.id,)).fetchone()
        if row:
            old = _load(db, row)
            merged = old if thread == old else merge(old, thread, complete=complete)
            if merged == old:
                report.unchanged += 1
            else:
                _save(db, row["key"], merged)
                report.updated += 1
            return
        names = (thread.id, thread.repo)
        if revive:
            db.execute("DELETE FROM removed WHERE name = ?", (thread.id,))
        elif db.execute("SELECT 1 FROM removed WHERE name IN (?, ?)", names).fetchone():
            report.skipped["removed earlier"] += 1
            return
        _save(db, None, thread)
        report.added += 1

    def add_comments(self, ref: str, comments: Sequence[Comment]) -> bool | None:
        """Merge comments that came without their thread. Says whether that changed it; None if it is not held."""
        with self._db.writing() as db:
            if (row := _find(db, ref)) is None:
                return None
            old = _load(db, row)
            merged = replace(old, comments=merge_comments(comments, old.comments))
            if merged != old:
                _save(db, row["key"], merged)
            return merged != old

    def get(self, ref: str) -> Thread | None:
        with self._db.reading() as db:
            row = _find(db, ref)
            return _load(db, row) if row else None

    def key_of(self, ref: str) -> int | None:
        with self._db.reading() as db:
            row = _find(db, ref)
            return row["key"] if row else None

    def by_keys(self, keys: Iterable[int]) -> dict[int, tuple[int, Thread]]:
        """The digest and thread of each key that is still held."""
        with self._db.reading() as db:
            rows = (db.execute("SELECT * FROM threads WHERE key = ?", (key,)).fetchone() for key in keys)
            return {row["key"]: (row["digest"], _load(db, row)) for row in rows if row}

    def threads(self, repo: str | None = None) -> Iterator[Thread]:
        """All threads, or one repository's, by repository and number."""
        where, values = _of_repo(repo)
        with self._db.reading() as db:
            keys = [key for (key,) in db.execute(f"SELECT key FROM threads {where} ORDER BY repo, number, id", values)]
        for start in range(0, len(keys), THREADS_PER_COMMIT):
            yield from (thread for _, thread in self.by_keys(keys[start : start + THREADS_PER_COMMIT]).values())

    def ids(self, repo: str) -> list[str]:
        with self._db.reading() as db:
            return [name for (name,) in db.execute("SELECT id FROM threads WHERE repo = ? ORDER BY number", (repo,))]

    def digests(self) -> dict[int, int]:
        """A digest of each thread's content, by key."""
        with self._db.reading() as db:
            return dict(db.execute("SELECT key, digest FROM threads INDEXED BY threads_by_digest"))

    def checksum(self) -> int:
        """A number that changes with any thread."""
        with self._db.reading() as db:
            return int(db.execute("SELECT value FROM checksum").fetchone()[0])

    def is_empty(self, repo: str | None = None) -> bool:
        where, values = _of_repo(repo)
        with self._db.reading() as db:
            return db.execute(f"SELECT 1 FROM threads {where} LIMIT 1", values).fetchone() is None

    def counts(self) -> dict[str | None, int]:
        """Threads by repository; pages count under None."""
        with self._db.reading() as db:
            return dict(db.execute("SELECT repo, count(*) FROM threads GROUP BY repo"))

    def comment_count(self) -> int:
        with self._db.reading() as db:
            return int(db.execute("SELECT count(*) FROM comments").fetchone()[0])

    def delete(self, ids: Iterable[str]) -> int:
        """Drop threads that their tracker no longer has."""
        with self._db.writing() as db:
            return db.executemany("DELETE FROM threads WHERE id = ?", ((each,) for each in ids)).rowcount

    def remove(self, ref: str) -> int:
        """Drop a thread or a repository at the user's wish, and remember that. Returns how many threads went."""
        with self._db.writing() as db:
            row = _find(db, ref)
            name = row["id"] if row else to_repo(ref) if to_id(ref) == ref.strip() else None
            count = db.execute(f"DELETE FROM threads WHERE {'id' if row else 'repo'} = ?", (name,)).rowcount
            if count:
                db.execute("INSERT OR IGNORE INTO removed VALUES (?)", (name,))
            return count

    def readmit(self, repo: str) -> None:
        """Let a removed repository in again. Threads that were removed one by one stay out."""
        with self._db.writing() as db:
            db.execute("DELETE FROM removed WHERE name = ?", (repo,))

    def carry_removals(self, old_repo: str, new_repo: str) -> None:
        """Keep the removed threads of a renamed repository out under its new name too."""
        with self._db.writing() as db:
            db.execute(
                "INSERT OR IGNORE INTO removed SELECT :new || substr(name, length(:old)) FROM removed "
                "WHERE substr(name, 1, length(:old)) = :old COLLATE NOCASE",
                {"new": new_repo, "old": f"{old_repo}#"},
            )

    def record(self, topic: str, name: str) -> Any:
        """A small JSON value kept beside the threads, or None."""
        with self._db.reading() as db:
            row = db.execute("SELECT value FROM records WHERE topic = ? AND name = ?", (topic, name)).fetchone()
            return json.loads(row[0]) if row else None

    def records(self, topic: str) -> dict[str, Any]:
        with self._db.reading() as db:
            rows = db.execute("SELECT name, value FROM records WHERE topic = ? ORDER BY name", (topic,))
            return {name: json.loads(value) for name, value in rows}

    def set_record(self, topic: str, name: str, value: Any) -> None:
        """Keep a JSON value; None deletes it."""
        with self._db.writing() as db:
            db.execute("DELETE FROM records WHERE topic = ? AND name = ?", (topic, name))
            if value is not None:
                db.execute("INSERT INTO records VALUES (?, ?, ?)", (topic, name, json.dumps(value)))
