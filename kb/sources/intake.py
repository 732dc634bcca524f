"""Storing the items that an import reads, in batches, and counting them for its report.

What an import must remember meanwhile is kept in a temporary SQLite file, so that memory does not grow with the input.
"""

import json
import shlex
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, Self

from kb.errors import InputError, StorageError
from kb.ids import host_of
from kb.language import say
from kb.printable import printable
from kb.results import ImportReport, Progress
from kb.sources import items
from kb.sources.identity import ROUNDS, Named, PageNames, RowNames, place_of
from kb.sources.items import Detail, Item, LooseComment, Options, Page, Skip, Tracked, note_skip, placed
from kb.sources.loose_comments import BATCH_CHARS, POST_OVERHEAD_CHARS, LooseComments, ref_of
from kb.store import Store
from kb.store.identity import answer_of, digest, has_address
from kb.store.merge import merge
from kb.store.thread_rows import ORIGINS
from kb.threads import PAGE_KINDS, Thread

_ROW_COMMENTS = 2  # One row of a table may hold a comment and an answer.
_DOUBTFUL_PER_BATCH = 200
_FEW_THREADS = 3  # In a dump with a file for each thread, one file without text is no cause for a warning.
_UNCHANGED, _UPDATED, _ADDED, _REMOVED = range(4)  # A thread that is met twice counts as the higher of its outcomes.
_TABLES = """
    PRAGMA journal_mode = OFF;
    -- Every thread that this import has met.
    CREATE TABLE met (name TEXT PRIMARY KEY, outcome, source, is_bare, lacks_replies) WITHOUT ROWID;
    -- The id that each row without an address was given, and the file that brought it.
    CREATE TABLE named (digest TEXT PRIMARY KEY, id TEXT COLLATE NOCASE, origin TEXT) WITHOUT ROWID;
    CREATE INDEX named_by_id ON named (id, origin);
    -- Rows that may be edits of a held thread, unless a later row turns out to be that very thread.
    CREATE TABLE doubtful (round INTEGER, row TEXT);
    -- Threads that come a comment at a time, without their comments.
    CREATE TABLE repeated (name TEXT PRIMARY KEY, thread TEXT);
    -- The comments that were read with --map parent or --map comments.
    CREATE TABLE replies (digest TEXT PRIMARY KEY) WITHOUT ROWID;
"""


class _Row(NamedTuple):
    """A thread as it was read from a table or a dump."""

    thread: Thread
    alias: str | None  # what the dump's other records call it
    is_export: bool  # whether `kb export` wrote it
    source: str  # its file, as the user named it
    origin: str  # the same file, as the store remembers it


def _name_of(thread: Thread) -> str:
    """A name that is the same for a thread as it was read and as it is stored, where its id may have gained a host."""
    if thread.repo and thread.number is not None:
        return f"{host_of(thread.url)}/{thread.repo}#{thread.id.rpartition('#')[2]}".lower()
    return thread.id.lower()


class Intake:
    """One import. Give it items with `take`; the end of its `with` block stores what is left and fills in `report`."""

    def __init__(self, store: Store, progress: Progress, *, revive: bool, options: Options) -> None:
        """With `revive`, threads that the user once removed come back."""
        self.report = ImportReport()
        self._store = store
        self._progress = progress
        self._revive = revive
        self._maps_replies = bool(options.columns.keys() & {"parent", "comments"})
        self._batch: list[tuple[Thread | Tracked | Page, Path | str]] = []
        self._batch_chars = 0
        self._done: int = 0
        self._db = sqlite3.connect("")  # SQLite moves this to disk when it outgrows its cache, and deletes it after.
        self._db.executescript(_TABLES)
        self._comments = LooseComments(self._db, store, self.report, options.repo)
        self._pages = PageNames(store, revive=revive, repo=options.repo)
        self._rows = RowNames(store, self._has_brought)
        self._place_of = lru_cache(1)(partial(place_of, store=store))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None or isinstance(error, InputError):  # A bad file does not cost the good ones before it.
                self._finish()
        except sqlite3.Error as failure:
            error = failure
        finally:
            self._db.close()
        if isinstance(error, sqlite3.Error):
            message = say("Cannot write a temporary file ({error}); free some space, or set TMPDIR.", error=error)
            raise StorageError(message) from error

    def take(self, item: Item, source: Path | str) -> None:
        if self._maps_replies and isinstance(item, Thread | LooseComment):
            for comment in item.comments if isinstance(item, Thread) else [item.comment]:
                key = digest(self._origin(source), comment.body.strip())
                self._db.execute("INSERT OR IGNORE INTO replies VALUES (?)", (key,))
        if isinstance(item, Skip):
            place = f"{source}:{item.line}" if item.line else source
            note_skip(self.report, item.reason, item.problem and placed(place, item.problem))
            for name in item.names:
                self._comments.leave_out(name, is_pull=True)
        elif isinstance(item, LooseComment | Detail):
            self._comments.hold(item, printable(str(source)))
        else:
            thread = item if isinstance(item, Thread) else item.thread
            self._batch.append((item, source))
            self._batch_chars += sum(len(post.body) + POST_OVERHEAD_CHARS for post in (thread, *thread.comments))
            if self._batch_chars >= BATCH_CHARS:
                self._flush()

    def _flush(self) -> None:
        with self._store.transaction():
            for item, source in self._batch:
                if isinstance(item, Page):
                    self._put_page(item, Path(source))
                else:
                    thread, alias = (item.thread, item.alias) if isinstance(item, Tracked) else (item, None)
                    is_export = isinstance(item, Tracked) and not alias
                    self._put_row(_Row(thread, alias, is_export, printable(str(source)), self._origin(source)))
        self._done += len(self._batch)
        self._batch, self._batch_chars = [], 0
        self._show_progress()

    def _show_progress(self) -> None:
        self._progress(say("Importing"), self._done, None)

    def _origin(self, source: Path | str) -> str:
        return self._place_of(source) if isinstance(source, Path) else source

    def _finish(self) -> None:
        if self._batch:
            self._flush()
        for round_number in range(1, len(ROUNDS)):
            doubtful = self._db.execute("SELECT row FROM doubtful WHERE round = ?", (round_number,))
            while batch := doubtful.fetchmany(_DOUBTFUL_PER_BATCH):
                with self._store.transaction():
                    for thread, *rest in (json.loads(row) for (row,) in batch):
                        self._put_row(_Row(Thread.from_dict(thread), *rest), round_number)
        for (thread,) in self._db.execute("SELECT thread FROM repeated"):
            self._put(Thread.from_dict(json.loads(thread)))
        self._comments.attach_all(
            lambda thread, is_changed: self._count(thread, _UPDATED if is_changed else _UNCHANGED, owes_replies=True),
            self._show_progress,
        )
        if self._maps_replies:
            self.report.removed += self._store.delete(list(self._former_threads()))
        self._fill_in_report()

    def _put_page(self, page: Page, path: Path) -> None:
        threads, gone = self._pages.name(page, path)
        for held in filter(None, map(self._store.get, gone)):
            if held.correction and held.correction.kind != "comment":
                is_replaced = any(held.id == thread.id for thread in threads)
                warning = say(
                    "A correction lost its question, {title!r}. It returns if the question does; "
                    "or copy it from `{command}` and give it again with `kb answer ID --text`.",
                    title=held.title[:80],
                    command="kb answer --list" if is_replaced else f"kb answer {shlex.quote(held.id)} --list",
                )
                note_skip(self.report, None, placed(path, warning))
        self.report.removed += self._store.delete(gone)
        for thread in threads:  # A page's file is all there is of it, so what the file lacks was taken out.
            self._put(thread, complete=True)

    def _put_row(self, row: _Row, round_number: int = 0) -> None:
        if (named := self._named(row, round_number)) is None:
            values = json.dumps([row.thread.to_dict(), *row[1:]])
            self._db.execute("INSERT INTO doubtful VALUES (?, ?)", (round_number + 1, values))
            return
        thread, alias = named.thread, row.alias and printable(row.alias)
        is_piece = len(thread.comments) <= _ROW_COMMENTS and thread.comment_count != len(thread.comments)
        can_wait = (is_piece or not thread.created_at) and not (thread.correction or named.is_foreign)
        if can_wait and self._has_met(thread):
            self._gather(thread, row.source)
        else:
            self._put(thread, row.source, foreign=named.is_foreign, owes_replies=bool(alias))
        number = None if row.thread.number is None else str(row.thread.number)
        self._comments.note_thread(thread, number, alias, row.source)

    def _named(self, row: _Row, round_number: int) -> Named | None:
        thread, needed = row.thread, ROUNDS[round_number]
        if has_address(thread):
            return self._rows.name(thread, row.origin, needed)
        # A table with a row for each comment repeats its thread, which grows too long to be compared for every row.
        key = digest(row.origin, thread.id, thread.title, thread.body, thread.labels, answer_of(thread))
        if known := self._db.execute("SELECT id FROM named WHERE digest = ?", (key,)).fetchone():
            return Named(replace(thread, id=known[0]), False)
        if named := self._rows.name(thread, row.origin, needed, is_keyed=bool(row.alias), is_copied=row.is_export):
            self._db.execute("INSERT INTO named VALUES (?, ?, ?)", (key, named.thread.id, printable(row.origin)))
        return named

    def _has_brought(self, held: Thread, origin: str) -> bool:
        found = self._db.execute("SELECT 1 FROM named WHERE id = ? AND origin = ?", (held.id, printable(origin)))
        return found.fetchone() is not None

    def _has_met(self, thread: Thread) -> bool:
        return self._db.execute("SELECT 1 FROM met WHERE name = ?", (_name_of(thread),)).fetchone() is not None

    def _gather(self, thread: Thread, source: str) -> None:
        """Keep a thread that comes a comment at a time for the end. Storing each piece would rewrite all before it."""
        for comment in thread.comments:
            self._comments.hold(LooseComment(ref_of(thread), comment), source, is_ref=True)
        head = replace(thread, comments=())
        if earlier := self._db.execute("SELECT thread FROM repeated WHERE name = ?", (_name_of(head),)).fetchone():
            head = merge(Thread.from_dict(json.loads(earlier[0])), head)
        self._db.execute("REPLACE INTO repeated VALUES (?, ?)", (_name_of(head), json.dumps(head.to_dict())))

    def _former_threads(self) -> Iterator[str]:
        """The ids of rows that an earlier import stored as threads, and that --map has now shown to be replies."""
        for row_id, origin in self._store.records(ORIGINS).items():
            held = self._store.get(row_id)
            if held and not (held.comments or held.correction or self._has_met(held)):
                key = digest(origin, held.body.strip())
                if self._db.execute("SELECT 1 FROM replies WHERE digest = ?", (key,)).fetchone():
                    yield row_id

    def _put(
        self,
        thread: Thread,
        source: str = "",
        *,
        complete: bool = False,
        foreign: bool = False,
        owes_replies: bool = False,
    ) -> None:
        try:
            put = self._store.put([thread], complete=complete, foreign=foreign, revive=self._revive)
        except InputError as error:  # The held copy and the new one together are too long.
            note_skip(self.report, items.BROKEN, placed(thread.id, error))
            return
        outcome = _ADDED if put.added else _UPDATED if put.updated else _UNCHANGED
        if put.skipped:
            outcome = _REMOVED
            self._comments.leave_out(thread.id, is_pull=False)
        self._count(thread, outcome, source, owes_replies=owes_replies)

    def _count(self, thread: Thread, outcome: int, source: str = "", *, owes_replies: bool) -> None:
        """A dump `owes_replies` if it is of a kind that holds every reply that its threads count."""
        is_bare = thread.kind not in PAGE_KINDS and not thread.body.strip() and not thread.comments
        lacks_replies = owes_replies and (thread.comment_count or 0) > len(thread.comments)
        self._db.execute(
            "INSERT INTO met VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET outcome = max(outcome, excluded.outcome),"
            " is_bare = is_bare AND excluded.is_bare, lacks_replies = lacks_replies AND excluded.lacks_replies",
            (_name_of(thread), outcome, source, is_bare, lacks_replies),
        )

    def _fill_in_report(self) -> None:
        """Add the counts, and warn of sources whose threads came without their text or their replies."""
        report, ask = self.report, self._db.execute
        counts = Counter(outcome for (outcome,) in ask("SELECT outcome FROM met"))
        report.added, report.updated, report.unchanged = counts[_ADDED], counts[_UPDATED], counts[_UNCHANGED]
        if counts[_REMOVED]:
            note_skip(report, items.REMOVED, times=counts[_REMOVED])
        (are_most_bare,) = ask("SELECT avg(is_bare) > 0.5 FROM met").fetchone()
        for source, total, bare in ask("SELECT source, count(*), sum(is_bare) FROM met WHERE source != '' GROUP BY 1"):
            if 2 * bare > total and (are_most_bare or total >= _FEW_THREADS):
                warning = say(
                    "{bare:,} of its {total:,} threads have a title and no other text; export them again with their "
                    "descriptions, or import the file of their comments.",
                    bare=bare,
                    total=total,
                )
                note_skip(report, None, placed(source, warning))
        source, count = ask("SELECT min(source), count(*) FROM met WHERE lacks_replies AND source != ''").fetchone()
        if count:
            warning = say(
                "Replies are missing from {count:,} of the threads; import the file that holds them too.", count=count
            )
            note_skip(report, None, placed(source, warning))
