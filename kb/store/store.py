"""`Store`: what the rest of kb may do with a home's threads, corrections and records."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, replace
from datetime import datetime
from itertools import count, islice
from pathlib import Path
from typing import Any

from kb.ids import forum_name, host_of, is_elsewhere, to_id
from kb.language import say
from kb.results import ImportReport
from kb.store import correction_rows
from kb.store.database import Database, create_whole
from kb.store.identity import Clues, answer_of, has_address, likeness, suffixed_id
from kb.store.merge import merge, merge_comments
from kb.store.schema import LEFT_BY_LIVE_SEARCHES, MIGRATIONS
from kb.store.thread_rows import (
    HEAD,
    ORIGINS,
    WAITING,
    admit,
    by_id,
    carry,
    drop,
    find,
    from_json,
    is_current,
    load,
    log_change,
    loses_text,
    readable,
    readmit,
    remove,
    save,
    storable,
    was_removed,
)
from kb.threads import PAGE_KINDS, Comment, Correction, Thread

THREADS_PER_COMMIT = 500
_FEW = 4  # candidates from each query, so that a table whose rows all share a number or a title takes linear time
_CANDIDATES = (
    "SELECT key FROM threads WHERE id > :id || '~' AND id < :id || '~~'",
    "SELECT key FROM threads WHERE title = :title AND :title != '' AND number IS :number",
    "SELECT key FROM threads WHERE title = :title AND :title != ''",
    "SELECT key FROM threads WHERE url = :url",
    "SELECT key FROM threads WHERE :body != '' AND :number IS NULL AND number IS NULL "
    "AND length(body) = length(:body) AND substr(body, -40) = substr(:body, -40)",
    "SELECT thread FROM comments WHERE :answer != '' AND accepted "
    "AND length(body) = length(:answer) AND substr(body, -40) = substr(:answer, -40)",
)


@dataclass(frozen=True)
class Changes:
    """What was written since a mark."""

    digests: dict[int, int | None]  # by key; None for a thread that is gone
    erased: frozenset[int]  # the keys of those that lost text, which must not stay anywhere else either


def _of_repo(repo: str | None) -> tuple[str, list[str]]:
    return ("WHERE repo = ?", [repo]) if repo else ("", [])


def _as_its_source_has_it(thread: Thread) -> Thread:
    if type(thread) is Thread and thread.correction is None:
        return thread
    return Thread(**{each.name: getattr(thread, each.name) for each in fields(Thread) if each.name != "correction"})


def _placed(db: sqlite3.Connection, thread: Thread) -> tuple[Thread, sqlite3.Row | None]:
    """The thread under the id that it has in this store, and the copy held."""
    row = by_id(db, thread.id)
    host = thread.repo and host_of(thread.url)
    if not host or (row and not is_elsewhere(thread.url, row["url"])):
        return thread, row
    # The same name on two hosts is two threads: the later one carries its host in its id.
    hosted = by_id(db, f"{host}/{thread.id}")
    return (replace(thread, id=f"{host}/{thread.id}"), hosted) if row or hosted else (thread, None)


def _whole(db: sqlite3.Connection, key: int) -> Thread:
    thread = load(db, key)
    correction = correction_rows.of_thread(db, thread)
    return replace(thread, correction=correction) if correction else thread


class Store:
    """Safe to share between threads. A `ref` is a thread's id or URL; ids ignore ASCII case."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            create_whole(path, MIGRATIONS)
        advice = say("restore it from a backup, or move it away and import again")
        self._db = Database(path, MIGRATIONS, advice, create=False)

    @property
    def path(self) -> Path:
        return self._db.path

    def close(self) -> None:
        self._db.close()

    def name(self) -> str:
        """A random name that the store got when it was made."""
        return self.record("store", "name") or ""

    def transaction(self) -> AbstractContextManager[object]:
        """Make the writes inside one step, such as a page of threads and its cursor."""
        return self._db.writing()

    def snapshot(self) -> AbstractContextManager[object]:
        """Make the reads inside see one state of the store, whatever is written meanwhile."""
        return self._db.reading()

    def put(
        self,
        threads: Iterable[Thread],
        *,
        complete: bool = False,
        foreign: bool = False,
        revive: bool = False,
        pulled: bool = False,
    ) -> ImportReport:
        """Add threads, or merge them into the copies held under their ids (see `merge` for `complete` and `foreign`).

        What the user removed is skipped, unless `revive` says that they asked for it again. The corrections of
        `pulled` threads are someone else's, and never replace the user's own.
        """
        report = ImportReport()
        waiting = iter(threads)
        while batch := list(islice(waiting, THREADS_PER_COMMIT)):
            with self._db.writing() as db:
                for given in batch:
                    thread, key, old = self._meet(db, _as_its_source_has_it(given))
                    if key is None and not admit(db, thread, revive=revive):
                        report.skipped["removed earlier"] += 1
                        continue
                    merged = thread if old in (None, thread) else merge(old, thread, complete=complete, foreign=foreign)
                    is_from_source = complete and not pulled and (has_address(thread) or thread.kind in PAGE_KINDS)
                    if is_from_source and merged.private != thread.private:
                        merged = replace(merged, private=thread.private)  # only its tracker or page makes it public
                    self._write(db, key, old, merged)
                    if complete and key is None:  # it has all its comments, so none need wait for it
                        db.execute("DELETE FROM records WHERE topic = ? AND name = ?", (WAITING, merged.id))
                    is_corrected = correction_rows.take(db, merged, given.correction, pulled=pulled)
                    if key is None:
                        report.added += 1
                    elif merged != old or is_corrected:
                        report.updated += 1
                    else:
                        report.unchanged += 1
                    if is_corrected:
                        self._log_correction(db, merged.id)
        return report

    def _meet(self, db: sqlite3.Connection, thread: Thread) -> tuple[Thread, int | None, Thread | None]:
        """The thread under its id in this store, and the key and copy held. A damaged copy is None, and gets mended."""
        thread, row = _placed(db, thread)
        old = readable(db, row["key"]) if row else None
        is_displaced = old and has_address(thread) and not has_address(old)
        if old and is_displaced and not likeness(old, thread, Clues(is_keyed=True)):
            # A table's row had the number of this tracker's thread. It makes way, and keeps its correction.
            free_id = next(each for n in count() if not by_id(db, each := suffixed_id(old, *[n] * bool(n))))
            self.rename(old.id, replace(old, id=free_id))
            return thread, None, None
        return thread, row["key"] if row else None, old

    def _write(self, db: sqlite3.Connection, key: int | None, old: Thread | None, thread: Thread) -> None:
        if thread == old:
            return
        erased = key is not None and (old is None or loses_text(old, thread))
        save(db, key, thread, erased=erased)
        if key is None:
            correction_rows.bring_back(db, thread)
        else:
            correction_rows.follow(db, thread)
        if erased:
            self._db.note_erasure()

    def rename(self, old_id: str, thread: Thread) -> None:
        """Put `thread` in the place of the one held as `old_id`. Its corrections, present and earlier, go with it."""
        with self._db.writing() as db:
            if (row := by_id(db, old_id)) is None:
                return
            thread, other = _placed(db, _as_its_source_has_it(thread))
            correction_rows.move(db, old_id, thread.id)
            db.execute(
                "UPDATE OR REPLACE records SET name = ? WHERE topic = ? AND name = ?", (thread.id, ORIGINS, old_id)
            )
            is_taken = other is not None and other["key"] != row["key"]
            if is_taken or not admit(db, thread, revive=False):
                self.delete([old_id])
                self.put([thread])
            else:
                self._write(db, row["key"], readable(db, row["key"]), thread)

    def add_comments(self, ref: str, comments: Sequence[Comment]) -> bool | None:
        """Merge comments that came without their thread. Says whether that changed it; None if it is not held."""
        with self._db.writing() as db:
            if (row := find(db, ref)) is None:
                return None
            old = load(db, row["key"])
            merged = replace(old, comments=merge_comments(comments, old.comments))
            self._write(db, row["key"], old, merged)
            return merged != old

    def _log_correction(self, db: sqlite3.Connection, thread_id: str) -> None:
        if row := by_id(db, thread_id):
            log_change(db, row["key"], erased=False)

    def set_correction(self, thread_id: str, correction: Correction | None) -> None:
        """The user's own word on a thread's answer, as of now; None takes it back. The last one joins the history."""
        with self._db.writing() as db:
            correction_rows.set_own(db, thread_id, correction)
            self._log_correction(db, thread_id)

    def earlier_corrections(self, ref: str) -> dict[int, Correction]:
        """By a number for `restore_correction`, the latest first. What people wrote outlives even its thread."""
        with self._db.reading() as db:
            row = find(db, ref)
            return correction_rows.earlier(db, row["id"] if row else to_id(storable(ref)), of_any_thread=row is None)

    def restore_correction(self, thread_id: str, number: int) -> None:
        """Put an earlier correction in force again."""
        with self._db.writing() as db:
            self.set_correction(thread_id, self.earlier_corrections(thread_id)[number])
            correction_rows.forget_earlier(db, number)

    def step_back(self, thread_id: str) -> None:
        """Undo the correction in force: the one before it stands again, or none. It goes to the history's end."""
        with self._db.writing() as db:
            self.set_correction(thread_id, None)
            undone, *earlier = self.earlier_corrections(thread_id)
            correction_rows.mark_undone(db, undone)
            if earlier and earlier[0] > 0:
                self.restore_correction(thread_id, earlier[0])

    def written_answers(self) -> list[tuple[str, Correction, bool]]:
        """Every answer that someone wrote: its thread's id, the correction, and whether it is in force."""
        with self._db.reading() as db:
            return correction_rows.written(db)

    def resets(self) -> dict[int, datetime]:
        """When each correction that was taken back ended, by its thread's key."""
        with self._db.reading() as db:
            return correction_rows.resets(db)

    def take_pulled_reset(self, thread_id: str, time: datetime) -> bool:
        """End a correction that came in a pack, if it is older. Says whether there was one."""
        with self._db.writing() as db:
            if is_ended := correction_rows.take_pulled_reset(db, thread_id, time):
                self._log_correction(db, thread_id)
            return is_ended

    def open_keys(self) -> list[int]:
        with self._db.reading() as db:
            return [key for (key,) in db.execute("SELECT key FROM threads WHERE state = 'open'")]

    def corrected_keys(self) -> list[int]:
        """The threads with a correction in force. Corrections change neither digests nor the checksum."""
        with self._db.reading() as db:
            return correction_rows.keys(db)

    def get(self, ref: str) -> Thread | None:
        with self._db.reading() as db:
            row = find(db, ref)
            return _whole(db, row["key"]) if row else None

    def key_of(self, ref: str) -> int | None:
        with self._db.reading() as db:
            row = find(db, ref)
            return row["key"] if row else None

    def candidates(self, thread: Thread) -> Iterator[Thread]:
        """The few held threads that `thread` may be a copy of, by their ids or their text. The likeliest come first."""
        ids = [thread.id, suffixed_id(thread), suffixed_id(thread, answer_of(thread))]
        values = {"id": thread.id, "title": thread.title, "number": thread.number, "url": thread.url}
        values |= {"body": thread.body, "answer": answer_of(thread)}
        with self._db.reading() as db:
            keys = [row["key"] for each in ids if (row := by_id(db, each))]
            keys += [key for query in _CANDIDATES for (key,) in db.execute(f"{query} LIMIT {_FEW}", values)]
        for key in dict.fromkeys(keys):
            with self._db.reading() as db:
                held = readable(db, key)
            if held:
                yield held

    def by_keys(self, keys: Iterable[int]) -> dict[int, tuple[int, Thread]]:
        """The digest and thread of each key that is still held."""
        with self._db.reading() as db:
            held = (db.execute("SELECT key, digest FROM threads WHERE key = ?", (key,)).fetchone() for key in keys)
            return {key: (digest, _whole(db, key)) for key, digest in filter(None, held)}

    def threads(self, repo: str | None = None) -> Iterator[Thread]:
        """All threads, or one repository's, by repository and number."""
        keys = self.keys(repo)
        for start in range(0, len(keys), THREADS_PER_COMMIT):
            yield from (thread for _, thread in self.by_keys(keys[start : start + THREADS_PER_COMMIT]).values())

    def keys(self, repo: str | None = None) -> list[int]:
        """The keys of all threads, or of one repository's, by repository and number."""
        where, values = _of_repo(repo)
        with self._db.reading() as db:
            return [key for (key,) in db.execute(f"SELECT key FROM threads {where} ORDER BY repo, number, id", values)]

    def ids(self, repo: str) -> list[str]:
        with self._db.reading() as db:
            return [name for (name,) in db.execute("SELECT id FROM threads WHERE repo = ? ORDER BY number", (repo,))]

    def digests(self) -> dict[int, int]:
        """A digest of each thread's content, by key."""
        with self._db.reading() as db:
            return dict(db.execute("SELECT key, digest FROM threads INDEXED BY threads_by_digest"))

    def mark(self) -> str:
        """Names the store's present state, for `changes_since`."""
        with self._db.reading() as db:
            query = "SELECT number || ':' || stamp FROM changes ORDER BY number DESC LIMIT 1"
            return str(db.execute(query).fetchone()[0]) if is_current(db) else ""

    def revision(self) -> int:
        """A number that grows with every change to a thread or a correction."""
        return int(self.mark().partition(":")[0] or 0)

    def changes_since(self, mark: str) -> Changes | None:
        """None if the mark is too old or another store's, as after restoring a backup: then compare `digests`."""
        number, _, stamp = mark.partition(":")
        with self._db.reading() as db:
            known = "SELECT 1 FROM changes WHERE number = ? AND stamp = ?"
            if not (is_current(db) and db.execute(known, (number, stamp)).fetchone()):
                return None
            query = "SELECT key, digest, erased FROM changes LEFT JOIN threads USING (key) WHERE changes.number > ?"
            rows = db.execute(query, (number,)).fetchall()
        return Changes({key: digest for key, digest, _ in rows}, frozenset(key for key, _, erased in rows if erased))

    def has_private(self) -> bool:
        """Whether any thread is private, or may be. Costs the same in a store of any size."""
        with self._db.reading() as db:
            private = "private" if is_current(db) else LEFT_BY_LIVE_SEARCHES
            is_marked = db.execute(f"SELECT 1 FROM threads WHERE {private} LIMIT 1").fetchone() is not None
            return is_marked or bool(self.repos_of_unknown_visibility())

    def repos_of_unknown_visibility(self) -> set[str]:
        """The repositories and forums, in lower case, that a sync may have read with a token without noting what is
        private. They count as private until a sync has asked.
        """
        names = set()
        for key, state in self.records("sync").items():
            apis = {name.removesuffix("-since") for name in state["walks"]} - {"rest"}  # REST is read without a token
            if state.get("knows_privacy"):
                continue
            if "discourse" in apis:
                names.add(forum_name(f"https://{key}"))
            elif apis and state["id"] is not None:  # without an id, all of it came in packs
                names.add(key.partition("/")[2])
        return {name for name in names if not self.is_empty(name)}

    def set_private(self, repo: str, url: str, private: bool) -> None:
        """The tracker's word on a whole repository, whose address is `url`."""
        with self._db.writing() as db:
            for row in db.execute(f"{HEAD} WHERE repo = ? AND private != ?", (repo, private)).fetchall():
                # What was imported under the repository's name is not the tracker's to make public.
                if not is_elsewhere(url, row["url"]) and (private or to_id(row["url"] or "") != (row["url"] or "")):
                    old = load(db, row["key"])
                    self._write(db, row["key"], old, replace(old, private=private))

    def checksum(self) -> int:
        """A number that changes with any thread."""
        with self._db.reading() as db:
            return int(db.execute("SELECT value FROM checksum").fetchone()[0])

    def is_empty(self, repo: str | None = None) -> bool:
        where, values = _of_repo(repo)
        with self._db.reading() as db:
            return db.execute(f"SELECT 1 FROM threads {where} LIMIT 1", values).fetchone() is None

    def is_only_live(self, repo: str) -> bool:
        """Whether the home has nothing of the repository but what live searches left, if that."""
        with self._db.reading() as db:
            live = "live" if is_current(db) else LEFT_BY_LIVE_SEARCHES
            return db.execute(f"SELECT 1 FROM threads WHERE repo = ? AND NOT {live}", (repo,)).fetchone() is None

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
            if rows := [row for each in dict.fromkeys(ids) if (row := by_id(db, each))]:
                self._db.note_erasure()
            return drop(db, rows)

    def remove(self, ref: str) -> int:
        """Drop a thread or a repository at the user's wish, and remember that. Returns how many threads went."""
        with self._db.writing() as db:
            self._db.note_erasure()
            return remove(db, ref)

    def was_removed(self, ref: str) -> bool:
        """Whether the user took this thread or repository out earlier."""
        with self._db.reading() as db:
            return was_removed(db, ref)

    def readmit(self, repo: str) -> None:
        """Let a removed repository in again. Threads that were removed one by one stay out."""
        with self._db.writing() as db:
            readmit(db, repo)

    def forget_removals(self, repo: str) -> None:
        """Another repository has taken this name, so the numbers that were removed are other threads now."""
        with self._db.writing() as db:
            db.execute("DELETE FROM removed WHERE name > ? AND name < ?", (f"{repo}#", f"{repo}$"))

    def carry_removals(self, old_repo: str, new_repo: str) -> None:
        """Keep the removed threads of a renamed repository out under its new name too."""
        with self._db.writing() as db:
            carry(db, old_repo, new_repo)

    def record(self, topic: str, name: str) -> Any:
        """A small JSON value kept beside the threads, or None."""
        with self._db.reading() as db:
            row = db.execute("SELECT value FROM records WHERE topic = ? AND name = ?", (topic, name)).fetchone()
            return from_json(row[0]) if row else None

    def records(self, topic: str) -> dict[str, Any]:
        with self._db.reading() as db:
            found = db.execute("SELECT name, value FROM records WHERE topic = ? ORDER BY name", (topic,))
            return {name: from_json(value) for name, value in found}

    def has_records(self, topic: str) -> bool:
        with self._db.reading() as db:
            return db.execute("SELECT 1 FROM records WHERE topic = ?", (topic,)).fetchone() is not None

    def set_record(self, topic: str, name: str, value: Any) -> None:
        """Keep a JSON value; None deletes it."""
        with self._db.writing() as db:
            db.execute("DELETE FROM records WHERE topic = ? AND name = ?", (topic, name))
            if value is not None:
                db.execute("INSERT INTO records VALUES (?, ?, ?)", (topic, name, json.dumps(value)))
