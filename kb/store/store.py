"""`Store`: all that the rest of kb may do with a home's threads and records."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from datetime import datetime
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from kb.ids import forum_name, host_of, is_elsewhere, is_url, to_id, to_repo
from kb.language import say
from kb.results import ImportReport
from kb.store import corrections
from kb.store.database import Database, UnreadableValueError, create_whole
from kb.store.identity import Clues, answer_of, has_address, likeness, suffixed_id
from kb.store.merge import merge, merge_comments
from kb.store.schema import MIGRATIONS, STAND_INS
from kb.store.thread_rows import HEAD, ORIGINS, WAITING, by_id, find, load, log_change, save, storable, try_load
from kb.threads import PAGE_KINDS, Comment, Correction, Thread

THREADS_PER_COMMIT = 500
SYNC = "sync"  # the topic of the records that say how far each repository was read
_FEW = 4  # candidates from each query, so that a table whose rows all share a number or a title takes linear time
_CANDIDATES = (
    "SELECT key FROM threads WHERE id > :id || '~' AND id < :id || '~~'",
    "SELECT key FROM threads WHERE title = :title AND :title != '' AND number IS :number",
    "SELECT key FROM threads WHERE title IN (:title, :NFC, :NFD) AND :title != ''",
    "SELECT key FROM threads WHERE url = :url",
    "SELECT key FROM threads WHERE :body != '' AND :number IS NULL AND number IS NULL "
    "AND length(body) = length(:body) AND substr(body, -40) = substr(:body, -40)",
    "SELECT thread FROM comments WHERE :answer != '' AND accepted "
    "AND length(body) = length(:answer) AND substr(body, -40) = substr(:answer, -40)",
)


class Changes(NamedTuple):
    """What was written since a mark."""

    digests: dict[int, int | None]  # by key; None for a thread that is gone
    erased: frozenset[int]  # the keys of those that lost text, which must not stay anywhere else either


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError) as error:
        raise UnreadableValueError("a stored value is not JSON") from error


def _without_correction(thread: Thread) -> Thread:
    """A plain `Thread`, also for a subclass, so that it compares equal to the copy held."""
    if type(thread) is Thread and thread.correction is None:
        return thread
    return Thread(**{each.name: getattr(thread, each.name) for each in fields(Thread) if each.name != "correction"})


def _loses_text(old: Thread, new: Thread) -> bool:
    kept = {comment.body for comment in new.comments}
    return old.title not in new.title or old.body not in new.body or any(each.body not in kept for each in old.comments)


def _repo_named(ref: str) -> str | None:
    """The address of a thread, a commit or a file does not stand for its whole repository."""
    below = ref.partition("?")[0].rstrip("/").split("/")[5:] if is_url(ref) else []
    return to_repo(ref) if to_id(ref) == ref and below in ([], ["issues"], ["discussions"]) else None


def _admit(db: sqlite3.Connection, thread: Thread, *, revive: bool) -> bool:
    """Whether a thread that is not held may come in. The user may have removed it, or its repository."""
    host = host_of(thread.url)
    ids = (thread.id, f"{host}/{thread.id}")
    if revive:
        db.execute("DELETE FROM removed WHERE name IN (?, ?)", ids)
        return True
    names = (*ids, thread.repo, f"{host}/{thread.repo}")
    return not db.execute("SELECT 1 FROM removed WHERE name IN (?, ?, ?, ?)", names).fetchone()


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
    return corrections.with_correction(db, load(db, key))


class Store:
    """Safe to share between threads. A `ref` is a thread's id or URL; ids ignore ASCII case."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            create_whole(path, MIGRATIONS)
        self.path = path
        advice = say("restore it from a backup, or move it away and import again")
        self._db = Database(path, MIGRATIONS, advice, create=False, stand_ins=STAND_INS)

    def close(self) -> None:
        self._db.close()

    def name(self) -> str:
        """A random name that the store got when it was made."""
        return self.record("store", "name") or ""

    def transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        """Make the writes inside one step, such as a page of threads and its cursor."""
        return self._db.writing()

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        """Make the reads inside see one state of the store, whatever is written meanwhile."""
        return self._db.reading()

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._db.reading() as db:
            return db.execute(query, values).fetchall()

    def _column(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self._rows(query, *values)]

    def _execute(self, statement: str, *values: object) -> None:
        with self._db.writing() as db:
            db.execute(statement, values)

    # Writing threads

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
                    thread, key, old = self._meet(db, _without_correction(given))
                    if key is None and not _admit(db, thread, revive=revive):
                        report.skipped["removed earlier"] += 1
                        continue
                    merged = thread if old in (None, thread) else merge(old, thread, complete=complete, foreign=foreign)
                    is_from_source = complete and not pulled and (has_address(thread) or thread.kind in PAGE_KINDS)
                    if is_from_source and merged.private != thread.private:
                        merged = replace(merged, private=thread.private)  # only its tracker or page makes it public
                    self._write(db, key, old, merged)
                    if complete and key is None:  # it has all its comments, so none need wait for it
                        self.set_record(WAITING, merged.id, None)
                    is_corrected = corrections.take(db, merged, given.correction, pulled=pulled)
                    if key is None:
                        report.added += 1
                    elif merged != old or is_corrected:
                        report.updated += 1
                    else:
                        report.unchanged += 1
        return report

    def _meet(self, db: sqlite3.Connection, thread: Thread) -> tuple[Thread, int | None, Thread | None]:
        """The thread under its id in this store, with the key and the copy that are held for it.

        A damaged copy comes back as None, so that the new one replaces it.
        """
        thread, row = _placed(db, thread)
        old = try_load(db, row["key"]) if row else None
        if old and has_address(thread) and not has_address(old) and not likeness(old, thread, Clues(is_keyed=True)):
            # A table's row had the number of this tracker's thread. It makes way, and keeps its correction.
            ids = chain([suffixed_id(old)], (suffixed_id(old, number) for number in count(1)))
            self.rename(old.id, replace(old, id=next(each for each in ids if not by_id(db, each))))
            return thread, None, None
        return thread, row["key"] if row else None, old

    def _write(self, db: sqlite3.Connection, key: int | None, old: Thread | None, thread: Thread) -> None:
        if thread == old:
            return
        erased = key is not None and (old is None or _loses_text(old, thread))
        save(db, key, thread, erased=erased)
        if key is None:
            corrections.bring_back(db, thread)
        else:
            corrections.follow(db, thread)
        if erased:
            self._db.note_erasure()

    def rename(self, old_id: str, thread: Thread) -> None:
        """Put `thread` in the place of the one held as `old_id`. Its corrections, present and earlier, go with it."""
        with self._db.writing() as db:
            if (row := by_id(db, old_id)) is None:
                return
            thread, other = _placed(db, _without_correction(thread))
            corrections.move(db, old_id, thread.id)
            db.execute(
                "UPDATE OR REPLACE records SET name = ? WHERE topic = ? AND name = ?", (thread.id, ORIGINS, old_id)
            )
            is_taken = other is not None and other["key"] != row["key"]
            if is_taken or not _admit(db, thread, revive=False):
                self.delete([old_id])
                self.put([thread])
            else:
                self._write(db, row["key"], try_load(db, row["key"]), thread)

    def add_comments(self, ref: str, comments: Sequence[Comment]) -> bool | None:
        """Merge comments that came without their thread. Says whether that changed it; None if it is not held."""
        with self._db.writing() as db:
            if (row := find(db, ref)) is None:
                return None
            old = load(db, row["key"])
            merged = replace(old, comments=merge_comments(comments, old.comments))
            self._write(db, row["key"], old, merged)
            return merged != old

    def set_private(self, repo: str, url: str, private: bool) -> None:
        """Take the tracker's word on a whole repository, whose address is `url`."""
        with self._db.writing() as db:
            for row in db.execute(f"{HEAD} WHERE repo = ? AND private != ?", (repo, private)).fetchall():
                # What was imported under the repository's name is not the tracker's to make public.
                is_the_trackers = row["url"] and to_id(row["url"]) != row["url"]
                if (private or is_the_trackers) and not is_elsewhere(url, row["url"]):
                    old = load(db, row["key"])
                    self._write(db, row["key"], old, replace(old, private=private))

    # Removing threads

    def delete(self, ids: Iterable[str]) -> int:
        """Drop threads that their source no longer has. Returns how many were held."""
        with self._db.writing() as db:
            rows = [row for each in dict.fromkeys(ids) if (row := by_id(db, each))]
            for key, thread_id, _ in rows:
                corrections.set_aside(db, thread_id, key)
                db.execute("DELETE FROM threads WHERE key = ?", (key,))
                self.set_record(ORIGINS, thread_id, None)
                log_change(db, key, erased=True)
                self._db.note_erasure()
            return len(rows)

    def remove(self, ref: str) -> int:
        """Drop a thread or a repository at the user's wish. Returns how many threads went.

        The thread's id, `owner/repo` or `host/owner/repo` is remembered, so that no sync or pull brings it back.
        """
        ref = storable(ref)
        with self._db.writing() as db:
            row = find(db, ref)
            # A page of questions was split into threads that are named `page#question`.
            page = (row["id"] if row else ref).replace("/", ":")
            query = "SELECT id FROM threads WHERE id > ? AND id < ? AND kind IN ('page', 'faq')"
            ids = names = ([row["id"]] if row else []) + self._column(query, f"{page}#", f"{page}$")
            if not ids and (repo := _repo_named(ref)):
                held = self._rows(f"{HEAD} WHERE repo = ?", repo)
                if ids := [each["id"] for each in held if not is_elsewhere(ref, each["url"])]:
                    names = [repo if len(ids) == len(held) else f"{host_of(ref)}/{repo}"]
                self.drop_records(WAITING, f"{repo}#")
            db.executemany("INSERT OR IGNORE INTO removed VALUES (?)", ((name,) for name in names))
            self._db.note_erasure()
            return self.delete(ids)

    def was_removed(self, ref: str) -> bool:
        """Whether the user took this thread or repository out earlier."""
        ref = storable(ref)
        name = _repo_named(ref) or to_id(ref)
        return bool(self._rows("SELECT 1 FROM removed WHERE name IN (?, ?)", name, f"{host_of(ref)}/{name}"))

    def readmit(self, repo: str) -> None:
        """Let a removed repository in again, on any host. Threads that were removed one by one stay out."""
        ending = f"/{repo}"
        self._execute("DELETE FROM removed WHERE substr('/' || name, ?) = ? COLLATE NOCASE", -len(ending), ending)

    def forget_removals(self, repo: str) -> None:
        """Another repository has taken this name, so the numbers that were removed are other threads now."""
        self._execute("DELETE FROM removed WHERE name > ? AND name < ?", f"{repo}#", f"{repo}$")

    def carry_removals(self, old_repo: str, new_repo: str) -> None:
        """Keep the removed threads of a renamed repository out under its new name too."""
        statement = "INSERT OR IGNORE INTO removed SELECT ? || substr(name, ?) FROM removed WHERE name > ? AND name < ?"
        self._execute(statement, new_repo, len(old_repo) + 1, f"{old_repo}#", f"{old_repo}$")

    # Reading threads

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
        values |= {form: normalize(form, thread.title) for form in ("NFC", "NFD")}  # both ways to write an accent
        with self._db.reading() as db:
            keys = [row["key"] for each in ids if (row := by_id(db, each))]
            keys += [key for query in _CANDIDATES for (key,) in db.execute(f"{query} LIMIT {_FEW}", values)]
        for key in dict.fromkeys(keys):
            with self._db.reading() as db:
                held = try_load(db, key)
            if held:
                yield held

    def by_keys(self, keys: Iterable[int]) -> dict[int, tuple[int, Thread]]:
        """The digest and thread of each key that is still held."""
        with self._db.reading() as db:
            held = (row for key in keys for row in db.execute("SELECT key, digest FROM threads WHERE key = ?", (key,)))
            return {key: (digest, _whole(db, key)) for key, digest in held}

    def threads(self, repo: str | None = None) -> Iterator[Thread]:
        """All threads, or one repository's, by repository and number."""
        keys = self.keys(repo)
        for start in range(0, len(keys), THREADS_PER_COMMIT):
            yield from (thread for _, thread in self.by_keys(keys[start : start + THREADS_PER_COMMIT]).values())

    def keys(self, repo: str | None = None) -> list[int]:
        """The keys of all threads, or of one repository's, by repository and number."""
        if repo:
            return self._column("SELECT key FROM threads WHERE repo = ? ORDER BY number, id", repo)
        return self._column("SELECT key FROM threads ORDER BY repo, number, id")

    def open_keys(self) -> list[int]:
        return self._column("SELECT key FROM threads WHERE state = 'open'")

    def ids(self, repo: str) -> list[str]:
        return self._column("SELECT id FROM threads WHERE repo = ? ORDER BY number", repo)

    def _has_thread(self, condition: str, *values: object) -> bool:
        return bool(self._rows(f"SELECT 1 FROM threads WHERE {condition} LIMIT 1", *values))

    def is_empty(self, repo: str | None = None) -> bool:
        return not (self._has_thread("repo = ?", repo) if repo else self._has_thread("true"))

    def is_only_live(self, repo: str) -> bool:
        """Whether the home has nothing of the repository but what live searches left, if that."""
        return not self._has_thread("repo = ? AND NOT live", repo)

    def has_private(self) -> bool:
        """Whether any thread is private, or may be. This costs the same in a store of any size."""
        with self._db.reading():
            return self._has_thread("private") or bool(self.repos_of_unknown_visibility())

    def repos_of_unknown_visibility(self) -> set[str]:
        """The repositories and forums, in lower case, that count as private until a sync has asked.

        An earlier kb may have read them with a token, and did not note what is private.
        """
        names = set()
        for key, state in self.records(SYNC).items():
            if state.get("knows_privacy"):
                continue
            apis = {name.removesuffix("-since") for name in state["walks"]} - {"rest"}  # REST is read without a token
            if "discourse" in apis:
                names.add(forum_name(f"https://{key}"))
            elif apis and state["id"] is not None:  # without an id, all of it came in packs
                names.add(key.partition("/")[2])
        return {name for name in names if not self.is_empty(name)}

    def counts(self) -> dict[str | None, int]:
        """Threads by repository; pages count under None."""
        return dict(self._rows("SELECT repo, count(*) FROM threads GROUP BY repo"))

    def comment_count(self) -> int:
        return int(self._column("SELECT count(*) FROM comments")[0])

    # Reading corrections; `kb.store.corrections` changes them

    def corrected_keys(self) -> list[int]:
        """The threads with a correction in force. Corrections change neither digests nor the checksum."""
        return self._column("SELECT key FROM corrections CROSS JOIN threads USING (id) WHERE value NOTNULL")

    def resets(self) -> dict[int, datetime]:
        """When each correction that was taken back ended, by its thread's key."""
        query = "SELECT key, made_at FROM corrections CROSS JOIN threads USING (id) WHERE value ISNULL"
        return {key: datetime.fromisoformat(time) for key, time in self._rows(query) if time}

    def written_answers(self) -> list[tuple[str, Correction, bool]]:
        """Every answer that someone wrote: its thread's id, the correction, and whether it is in force."""
        with self._db.reading():
            rows = self._rows("SELECT id, value, true AS in_force FROM corrections")
            rows += self._rows("SELECT id, value, false AS in_force FROM earlier_corrections ORDER BY number DESC")
            found = ((row, corrections.from_row(row)) for row in rows)
            return [(row["id"], each, bool(row["in_force"])) for row, each in found if each and each.kind == "text"]

    # What has changed, for the index

    def checksum(self) -> int:
        """A number that changes with any thread."""
        return int(self._column("SELECT value FROM checksum")[0])

    def digests(self) -> dict[int, int]:
        """A digest of each thread's content, by key."""
        with self._db.reading() as db:
            return dict(db.execute("SELECT key, digest FROM main.threads INDEXED BY threads_by_digest"))

    def mark(self) -> str:
        """A name for the store's present state, to give to `changes_since`."""
        return "".join(self._column("SELECT number || ':' || stamp FROM changes ORDER BY number DESC LIMIT 1"))

    def revision(self) -> int:
        """A number that grows with every change to a thread or a correction."""
        return int(self.mark().partition(":")[0] or 0)

    def changes_since(self, mark: str) -> Changes | None:
        """None if the mark is too old or another store's, as after restoring a backup: then compare `digests`."""
        number, _, stamp = mark.partition(":")
        with self._db.reading():
            if not self._rows("SELECT 1 FROM changes WHERE number = ? AND stamp = ?", number, stamp):
                return None
            query = "SELECT key, digest, erased FROM changes LEFT JOIN threads USING (key) WHERE changes.number > ?"
            rows = self._rows(query, number)
        return Changes({key: digest for key, digest, _ in rows}, frozenset(key for key, _, erased in rows if erased))

    # Records: small JSON values that are kept beside the threads, by topic and name

    def record(self, topic: str, name: str) -> Any:
        """None if there is no such record."""
        with self._db.reading() as db:
            row = db.execute("SELECT value FROM records WHERE topic = ? AND name = ?", (topic, name)).fetchone()
            return _from_json(row[0]) if row else None

    def records(self, topic: str) -> dict[str, Any]:
        with self._db.reading() as db:
            found = db.execute("SELECT name, value FROM records WHERE topic = ? ORDER BY name", (topic,))
            return {name: _from_json(value) for name, value in found}

    def has_records(self, topic: str) -> bool:
        return bool(self._rows("SELECT 1 FROM records WHERE topic = ? LIMIT 1", topic))

    def set_record(self, topic: str, name: str, value: Any) -> None:
        """Keep a JSON value; None deletes it."""
        if value is None:
            self._execute("DELETE FROM records WHERE topic = ? AND name = ?", topic, name)
        else:
            self._execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", topic, name, json.dumps(value))

    def drop_records(self, topic: str, prefix: str = "") -> None:
        """Delete the topic's records whose names start with `prefix`."""
        statement = "DELETE FROM records WHERE topic = ? AND substr(name, 1, ?) = ? COLLATE NOCASE"
        self._execute(statement, topic, len(prefix), prefix)
