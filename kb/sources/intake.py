"""One import's way into the store: batches, comments that wait for their thread, and each thread counted once.

What grows with the input is kept in a temporary SQLite file, so that memory does not.
"""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Self

from kb.display.printable import printable
from kb.errors import InputError, StorageError
from kb.ids import host_of, to_id
from kb.results import ImportReport, Progress
from kb.sources import items
from kb.sources.items import Item, LooseComment, Page, PullRequest, Skip
from kb.sources.naming import PageNames, name_row
from kb.store import Store
from kb.threads import Comment, Thread

MAX_PROBLEMS = 20
BATCH_CHARS = 2_000_000  # of text in one transaction
_POST_OVERHEAD_CHARS = 1000  # what a thread or comment weighs without any text
_UNCHANGED, _UPDATED, _ADDED, _REMOVED = range(4)  # a thread met twice counts as the higher

_TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE outcomes (thread TEXT PRIMARY KEY, outcome INTEGER, number TEXT, ref TEXT) WITHOUT ROWID;
    CREATE INDEX outcomes_by_number ON outcomes (number);
    CREATE TABLE left_out (name TEXT PRIMARY KEY COLLATE NOCASE, comments_are TEXT) WITHOUT ROWID;
    CREATE TABLE waiting (parent TEXT, source TEXT, comment TEXT);
    CREATE INDEX waiting_by_parent ON waiting (parent);
"""


def note_skip(report: ImportReport, reason: str | None, problem: str | None, times: int = 1) -> None:
    if reason:
        report.skipped[reason] += times
    if problem and len(report.problems) < MAX_PROBLEMS:
        report.problems.append(printable(problem))


def _name(thread: Thread) -> str:
    """The same for a thread as it was read and as it is stored, where its id may have gained its host."""
    is_tracked = thread.repo and thread.number is not None
    return (f"{host_of(thread.url)}/{thread.repo}#{thread.number}" if is_tracked else thread.id).lower()


def _in_order(rows: Iterable[tuple[str, str, str]]) -> tuple[list[Comment], set[str]]:
    """The latest copy of each of one thread's waiting comments, oldest comment first, and their sources."""
    latest: dict[str, Comment] = {}
    sources = set()
    for _, source, values in rows:
        comment = Comment(**json.loads(values))
        twin = latest.setdefault(comment.id or values, comment)
        if comment.updated_at and twin.updated_at and comment.updated_at > twin.updated_at:
            latest[comment.id or values] = comment
        sources.add(source)
    comments = list(latest.values())
    if all(comment.created_at for comment in comments):
        comments.sort(key=lambda comment: str(comment.created_at))
    return comments, sources


class Intake:
    def __init__(self, store: Store, progress: Progress, *, revive: bool, repo: str | None = None) -> None:
        self.report = ImportReport()
        self.orphaned: set[str] = set()  # the sources of comments whose thread never came
        self._store = store
        self._progress = progress
        self._revive = revive
        self._repo = repo
        self._pages = PageNames(store, revive=revive)
        self._batch: list[tuple[Thread, Path | None]] = []
        self._batch_chars = 0
        self._done = 0
        self._db = sqlite3.connect("")  # on disk once it outgrows its cache, and gone with the process
        self._db.executescript(_TABLES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None or isinstance(error, InputError):  # a bad file does not cost the good ones before it
                self._flush()
                self._attach_comments()
                self._count()
        except sqlite3.Error as failure:
            error = failure
        finally:
            self._db.close()
        if isinstance(error, sqlite3.Error):
            raise StorageError(f"Cannot write a temporary file ({error}); free some space, or set TMPDIR.") from error

    def skip(self, reason: str | None, problem: str | None = None, times: int = 1) -> None:
        note_skip(self.report, reason, problem, times)

    def take(self, item: Item, source: Path | str) -> None:
        if isinstance(item, Skip):
            place = f"{source}:{item.line}" if item.line else source
            self.skip(item.reason, item.problem and f"{place}: {item.problem}")
        elif isinstance(item, PullRequest):
            self.skip(items.PULL_REQUEST)
            for name in item.names:
                self._leave_out(name, items.PULL_COMMENT)
        elif isinstance(item, LooseComment):
            self._hold(item, source)
        else:
            thread, path = (item.thread, Path(source)) if isinstance(item, Page) else (item, None)
            self._batch.append((thread, path))
            self._batch_chars += sum(len(post.body) + _POST_OVERHEAD_CHARS for post in (thread, *thread.comments))
            if self._batch_chars >= BATCH_CHARS:
                self._flush()

    def _leave_out(self, name: str, comments_are: str) -> None:
        """Remember why a thread's comments will not find it."""
        self._db.execute("INSERT OR IGNORE INTO left_out VALUES (?, ?)", (printable(str(name)), comments_are))

    def _hold(self, loose: LooseComment, source: Path | str) -> None:
        row = (printable(loose.parent), printable(str(source)), json.dumps(loose.comment.to_dict()))
        self._db.execute("INSERT INTO waiting VALUES (?, ?, ?)", row)

    def _flush(self) -> None:
        if not self._batch:
            return
        with self._store.transaction():
            for thread, path in self._batch:
                self._put(self._pages.name(thread, path) if path else name_row(self._store, thread), bool(path))
        self._done += len(self._batch)
        self._batch, self._batch_chars = [], 0
        self._progress("Importing", self._done, None)

    def _put(self, thread: Thread, is_page: bool) -> None:
        if thread.comments and not thread.created_at and not is_page and self._was_met(thread):
            # A table with a row for each comment. Without dates, the store would take each row for an edit.
            for comment in thread.comments:
                self._hold(LooseComment(thread.id, comment), thread.id)
            thread = replace(thread, comments=())
        try:
            # A page's file is all there is of it, so what the file lacks was taken out.
            put = self._store.put([thread], complete=is_page, revive=self._revive)
        except InputError as error:  # both copies together are past the limit
            self.skip(items.BROKEN, f"{thread.id}: {error}")
            return
        if put.skipped:
            self._leave_out(thread.id, items.REMOVED_COMMENT)
        self._note(
            thread, _REMOVED if put.skipped else _ADDED if put.added else _UPDATED if put.updated else _UNCHANGED
        )

    def _was_met(self, thread: Thread) -> bool:
        return bool(self._db.execute("SELECT 1 FROM outcomes WHERE thread = ?", (_name(thread),)).fetchone())

    def _note(self, thread: Thread, outcome: int) -> None:
        self._db.execute(
            "INSERT INTO outcomes VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET outcome = max(outcome, excluded.outcome)",
            (_name(thread), outcome, str(thread.number), thread.url or thread.id),
        )

    def _thread_of(self, parent: str) -> Thread | None:
        """A bare number means the one thread of this import that has it, or else that of the repository named."""
        refs = self._db.execute("SELECT ref FROM outcomes WHERE number = ? LIMIT 2", (parent,)).fetchall()
        if len(refs) == 1:
            return self._store.get(refs[0][0])
        held = (self._store.get(f"{self._repo}#{parent}") if self._repo else None) or self._store.get(parent)
        return self._store.get(to_id(parent)) if held and held.kind == "page" else held  # a saved copy shares the URL

    def _attach_comments(self) -> None:
        rows = self._db.execute("SELECT parent, source, comment FROM waiting ORDER BY parent, rowid")
        groups = groupby(rows, key=lambda row: row[0])
        group = next(groups, None)
        while group:
            with self._store.transaction():
                size = 0
                while group and size < BATCH_CHARS:
                    size += self._attach(*group)
                    group = next(groups, None)
            self._progress("Importing", self._done, None)

    def _attach(self, parent: str, rows: Iterable[tuple[str, str, str]]) -> int:
        """Returns how much text that was."""
        comments, sources = _in_order(rows)
        name = to_id(parent)
        try:
            if thread := self._thread_of(parent):
                self._note(thread, _UPDATED if self._store.add_comments(thread.id, comments) else _UNCHANGED)
            elif reason := self._db.execute("SELECT comments_are FROM left_out WHERE name = ?", (name,)).fetchone():
                self.skip(reason[0], times=len(comments))
            else:
                problem = (
                    f"{min(sources)}: The issue of some comments, {name[:80]!r}, is missing; import both together."
                )
                self.skip(items.ORPHAN, None if sources <= self.orphaned else problem, len(comments))
                self.orphaned |= sources
        except InputError as error:
            self.skip(items.BROKEN, f"{min(sources)}: {error}", len(comments))
        return sum(len(comment.body) + _POST_OVERHEAD_CHARS for comment in comments)

    def _count(self) -> None:
        counts = dict(self._db.execute("SELECT outcome, count(*) FROM outcomes GROUP BY outcome"))
        self.report.added, self.report.updated = counts.get(_ADDED, 0), counts.get(_UPDATED, 0)
        self.report.unchanged = counts.get(_UNCHANGED, 0)
        if _REMOVED in counts:
            self.skip(items.REMOVED, times=counts[_REMOVED])
