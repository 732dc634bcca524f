"""Bringing comments that came apart from their thread back to it.

A dump may hold its comments before their issues, or in another file. They wait in the import's temporary database until
every file has been read. Those whose thread has not come by then wait in the store for a later import.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import chain, groupby
from pathlib import PurePath
from typing import NamedTuple

from kb.errors import InputError
from kb.ids import id_from_url, is_url, repo_of, to_id
from kb.language import say
from kb.printable import printable
from kb.results import ImportReport
from kb.sources import items
from kb.sources.items import Detail, LooseComment, note_skip, placed
from kb.store import Store
from kb.store.thread_rows import WAITING
from kb.threads import PAGE_KINDS, Comment, Thread

BATCH_CHARS = 2_000_000  # of text in one transaction
POST_OVERHEAD_CHARS = 1000  # what a thread or comment counts towards a batch, besides its text
_ALIASES = "dump alias"  # the topic of the store's records by which a later import finds a comment's thread
_TABLES = """
    CREATE TABLE waiting (parent TEXT, is_ref INTEGER, folder TEXT, alias TEXT, source TEXT, kind TEXT, value TEXT);
    CREATE INDEX waiting_by_parent ON waiting (parent, is_ref);
    CREATE INDEX waiting_by_alias ON waiting (alias, folder) WHERE alias IS NOT NULL;
    -- The threads that a number or an alias stands for, within a file, within a folder, and anywhere.
    CREATE TABLE aliases (alias TEXT, scope TEXT, ref TEXT, PRIMARY KEY (alias, scope, ref)) WITHOUT ROWID;
    -- Pull requests and removed threads, whose comments are skipped.
    CREATE TABLE left_out (name TEXT PRIMARY KEY COLLATE NOCASE, is_pull INTEGER) WITHOUT ROWID;
    -- The threads whose comments from an earlier import have been fetched from the store.
    CREATE TABLE fetched (name TEXT PRIMARY KEY COLLATE NOCASE) WITHOUT ROWID;
"""


class _Part(NamedTuple):
    """A comment or a detail that waits for its thread."""

    source: str
    kind: str  # "comment", or the name of a `Detail`
    value: str  # the comment as JSON, or the detail's value


def ref_of(thread: Thread) -> str:
    """What the store finds a thread by: its tracker's address, which tells two hosts apart, or else its id."""
    return thread.url if thread.url and thread.repo and id_from_url(thread.url) == thread.id else thread.id


def _folder(source: str) -> str:
    return str(PurePath(source).parent)


def _detail(parts: list[_Part], name: str) -> _Part | None:
    return next((part for part in reversed(parts) if part.kind == name), None)


def _comments(parts: list[_Part], thread_url: str | None = None) -> list[Comment]:
    """The latest copy of each comment, oldest comment first."""
    latest: dict[str, Comment] = {}
    accepted = _detail(parts, "accepted")
    for value in (part.value for part in parts if part.kind == "comment"):
        comment = Comment(**json.loads(value))
        if comment.url and comment.url.startswith(("#", "/")):
            comment = replace(comment, url=thread_url and thread_url + comment.url)
        if accepted and comment.id == accepted.value:
            comment = replace(comment, accepted=True)
        twin = latest.setdefault(comment.id or value, comment)
        if comment.updated_at and twin.updated_at and comment.updated_at > twin.updated_at:
            latest[comment.id or value] = comment
    comments = list(latest.values())
    if all(comment.created_at for comment in comments):
        comments.sort(key=lambda comment: str(comment.created_at))
    return comments


class LooseComments:
    def __init__(self, db: sqlite3.Connection, store: Store, report: ImportReport, repo: str | None) -> None:
        self._db = db
        self._store = store
        self._report = report
        self._repo = repo
        self._has_earlier = store.has_records(WAITING)
        self._warned: set[str] = set()  # the sources that have been reported for comments without a thread
        db.executescript(_TABLES)

    def hold(self, item: LooseComment | Detail, source: str, *, is_ref: bool = False) -> None:
        """With `is_ref`, the item's parent is what the store finds the thread by, and not what a dump calls it."""
        parent = item.parent if is_ref else printable(item.parent)
        if isinstance(item, Detail):
            self._wait(parent, _Part(source, item.name, item.value.encode("utf-8", "replace").decode()))
        else:
            part = _Part(source, "comment", json.dumps(item.comment.to_dict()))
            self._wait(parent, part, is_ref, item.alias and printable(item.alias))

    def _wait(self, parent: str, part: _Part, is_ref: bool = False, alias: str | None = None) -> None:
        row = (parent, is_ref, _folder(part.source), alias, *part)
        self._db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def leave_out(self, name: str, *, is_pull: bool) -> None:
        """Note that a thread is a pull request, or was removed by the user, so that no comment waits for it."""
        self._db.execute("INSERT OR IGNORE INTO left_out VALUES (?, ?)", (printable(name), is_pull))
        if is_pull and self._has_earlier and repo_of(name) and self._store.record(WAITING, name):
            self._store.set_record(WAITING, name, None)

    def note_thread(self, thread: Thread, number: str | None, alias: str | None, source: str) -> None:
        """Note what comments may call a stored thread, and fetch those that an earlier import left for it."""
        names, ref = [name for name in (number, alias) if name], ref_of(thread)
        rows = [(name, scope, ref) for name in names for scope in (source, _folder(source), "")]
        self._db.executemany("INSERT OR IGNORE INTO aliases VALUES (?, ?, ?)", rows)
        if alias and ref not in (known := self._store.record(_ALIASES, alias) or []):
            self._store.set_record(_ALIASES, alias, [*known[-1:], ref])  # Two are enough to show an ambiguity.
        if not self._has_earlier:
            return
        for name in (thread.id, *names):
            earlier = self._store.record(WAITING, name)
            if earlier and self._db.execute("INSERT OR IGNORE INTO fetched VALUES (?)", (name,)).rowcount:
                for parent, *part in earlier:
                    self._wait(parent, _Part(*part))

    def attach_all(self, attached: Callable[[Thread, bool], None], after_batch: Callable[[], None]) -> None:
        """Give each thread what has waited for it. `attached` is told the thread, and whether that changed it."""
        # A reply to a comment counts as a reply to that comment's thread.
        above = "SELECT parent FROM waiting AS above WHERE alias = waiting.parent AND folder = waiting.folder"
        self._db.execute(f"UPDATE waiting SET parent = ({above}) WHERE EXISTS ({above})")
        rows = self._db.execute("SELECT parent, is_ref, source, kind, value FROM waiting ORDER BY 1, 2, rowid")
        groups = ((key, [_Part(*row[2:]) for row in group]) for key, group in groupby(rows, lambda row: row[:2]))
        for first in groups:
            with self._store.transaction():
                size = 0
                for (parent, is_ref), parts in chain([first], groups):
                    for thread, is_changed in self._deliver(parent, is_ref, parts):
                        attached(thread, is_changed)
                    size += sum(len(part.value) + POST_OVERHEAD_CHARS for part in parts)
                    if size >= BATCH_CHARS:
                        break
            after_batch()

    def _refs(self, name: str, source: str) -> tuple[str, ...]:
        """Up to two threads that `source` may mean by a number, an alias or an address. The nearest ones count."""
        for scope in (source, _folder(source), ""):
            rows = self._db.execute("SELECT ref FROM aliases WHERE alias = ? AND scope = ? LIMIT 2", (name, scope))
            if refs := tuple(ref for (ref,) in rows):
                return refs
        known = self._store.record(_ALIASES, name) or [f"{self._repo}#{name}" if self._repo else name]
        return tuple(ref for ref in known if self._store.key_of(ref) is not None) or (name,)

    def _deliver(self, parent: str, is_ref: bool, waiting: list[_Part]) -> Iterable[tuple[Thread, bool]]:
        """Two files may mean different threads by one name, so the parts are first sorted by what their file means."""
        refs_in = cache(lambda source: (parent,) if is_ref else self._refs(parent, source))
        by_refs: dict[tuple[str, ...], list[_Part]] = defaultdict(list)
        for part in waiting:
            by_refs[refs_in(part.source)].append(part)
        for refs, parts in by_refs.items():
            held = self._store.get(refs[0]) if len(refs) == 1 else None
            if held and held.kind in PAGE_KINDS and not is_ref:  # A saved page of the thread has the same URL.
                held = self._store.get(to_id(refs[0]))
            try:
                if not held:
                    self._keep_for_later(parent, refs, parts)
                    continue
                yield self._attach(held, parts)
                if self._db.execute("SELECT 1 FROM fetched WHERE name = ?", (to_id(parent),)).fetchone():
                    self._store.set_record(WAITING, to_id(parent), None)
            except InputError as error:
                note_skip(self._report, items.BROKEN, placed(parts[0].source, error), len(_comments(parts)))

    def _attach(self, held: Thread, parts: list[_Part]) -> tuple[Thread, bool]:
        """Returns the thread as it is now stored, and whether it changed."""
        thread, comments = held, _comments(parts, held.url)
        if body := _detail(parts, "body"):
            thread = replace(thread, body=body.value)
        if (mark := _detail(parts, "duplicate_of")) and held.state != "open":
            thread = replace(thread, duplicate_of=self._original(held, mark), state_reason="duplicate")
        has_new_details = thread != held and self._store.put([thread]).updated
        has_new_comments = comments and self._store.add_comments(held.id, comments)
        return (self._store.get(held.id) or held, True) if has_new_details or has_new_comments else (held, False)

    def _original(self, duplicate: Thread, mark: _Part) -> str | None:
        """The id of the thread that a mark names. If that is not held yet, it is the id that the thread will get."""
        repo = duplicate.repo
        refs = self._refs(mark.value if repo else mark.value.removeprefix("#"), mark.source)
        if len(refs) == 1 and (original := self._store.get(refs[0])):
            return original.id
        number = mark.value.rpartition(":")[2].removeprefix("#")
        if not repo:  # A bare number may already be the id of an unrelated row.
            return number if self._store.key_of(number) is None else None
        name = number if "#" in number else f"{repo}#{number}"
        # GitLab leaves out the group that both projects are in.
        return f"{repo.partition('/')[0]}/{name}" if "/" in repo and "/" not in name else name

    def _keep_for_later(self, parent: str, refs: tuple[str, ...], parts: list[_Part]) -> None:
        """Comments whose thread is not here wait in the store, unless it is a pull request or the user removed it."""
        count = len(_comments(parts)) + bool(_detail(parts, "body"))
        if not count:
            return
        name = to_id(refs[0] if len(refs) == 1 else parent)
        key = f"{self._repo}#{parent}" if self._repo and parent.isalnum() else to_id(parent)
        left_out = self._db.execute("SELECT is_pull FROM left_out WHERE name = ?", (name,)).fetchone()
        if left_out or self._store.was_removed(key) or self._store.was_removed(repo_of(key) or key):
            note_skip(self._report, items.PULL_COMMENT if left_out == (True,) else items.REMOVED_COMMENT, times=count)
            return
        name = name[:80]
        if len(refs) > 1:
            problem = say(
                "Several threads are called {name!r}; import each file of comments with only its own issues.", name=name
            )
        else:
            problem = say(
                "The issue of some comments, {name!r}, is missing; they are kept until it is imported.", name=name
            )
            called = key if repo_of(key) and not is_url(parent) else parent
            kept = [*map(tuple, self._store.record(WAITING, key) or ()), *((called, *part) for part in parts)]
            self._store.set_record(WAITING, key, list(dict.fromkeys(kept)))
        sources = {part.source for part in parts}
        note_skip(self._report, items.ORPHAN, None if sources <= self._warned else placed(min(sources), problem), count)
        self._warned |= sources
