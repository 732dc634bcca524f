"""What came apart from its thread, and waits in a temporary SQLite file until all threads are stored."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import PurePath
from typing import NamedTuple

from kb.display.printable import printable
from kb.sources.items import Detail, LooseComment
from kb.sources.ledger import name_of, ref_of
from kb.store.merge import merge
from kb.threads import Comment, Thread

_TABLES = """
    CREATE TABLE waiting (parent TEXT, is_ref INTEGER, source TEXT, folder TEXT, alias TEXT, kind TEXT, value TEXT);
    CREATE INDEX waiting_by_parent ON waiting (parent, is_ref);
    CREATE INDEX waiting_by_alias ON waiting (alias, folder) WHERE alias IS NOT NULL;
    CREATE TABLE copies (name TEXT PRIMARY KEY, thread TEXT);
"""
_COMMENT = "comment"


class Part(NamedTuple):
    source: str
    kind: str  # a comment, or the name of a `Detail`
    value: str


@dataclass
class Bundle:
    """All that waited for one thread."""

    parts: list[Part] = field(default_factory=list)

    def detail(self, name: str) -> Part | None:
        return next((part for part in reversed(self.parts) if part.kind == name), None)

    def comments(self, url: str | None = None) -> list[Comment]:
        """The latest copy of each comment, oldest comment first. `url` is their thread's."""
        latest: dict[str, Comment] = {}
        accepted = self.detail("accepted")
        for values in (part.value for part in self.parts if part.kind == _COMMENT):
            comment = Comment(**json.loads(values))
            if comment.url and comment.url.startswith(("#", "/")):
                comment = replace(comment, url=url and url + comment.url)
            if accepted and comment.id == accepted.value:
                comment = replace(comment, accepted=True)
            twin = latest.setdefault(comment.id or values, comment)
            if comment.updated_at and twin.updated_at and comment.updated_at > twin.updated_at:
                latest[comment.id or values] = comment
        comments = list(latest.values())
        if all(comment.created_at for comment in comments):
            comments.sort(key=lambda comment: str(comment.created_at))
        return comments


class Waiting:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.executescript(_TABLES)

    def hold(self, item: LooseComment | Detail, source: str, *, is_ref: bool = False) -> None:
        """With `is_ref`, the parent is what the store knows the thread by, and not what a dump calls it."""
        if isinstance(item, Detail):
            what = (None, item.name, item.value.encode("utf-8", "replace").decode())
        else:
            what = (item.alias and printable(item.alias), _COMMENT, json.dumps(item.comment.to_dict()))  # type: ignore[assignment]
        row = (item.parent if is_ref else printable(item.parent), is_ref, source, str(PurePath(source).parent), *what)
        self._db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def hold_copy(self, thread: Thread, source: str) -> None:
        """Gather a thread that comes a comment at a time: storing each copy would rewrite all comments before it."""
        for comment in thread.comments:
            self.hold(LooseComment(ref_of(thread), comment), source, is_ref=True)
        head = replace(thread, comments=())
        if row := self._db.execute("SELECT thread FROM copies WHERE name = ?", (name_of(head),)).fetchone():
            head = merge(Thread.from_dict(json.loads(row[0])), head)
        self._db.execute("REPLACE INTO copies VALUES (?, ?)", (name_of(head), json.dumps(head.to_dict())))

    def copies(self) -> Iterator[Thread]:
        """The gathered threads, without their comments."""
        return (Thread.from_dict(json.loads(values)) for (values,) in self._db.execute("SELECT thread FROM copies"))

    def by_parent(self) -> Iterator[tuple[str, bool, Iterable[Part]]]:
        """Each parent, whether that is a ref, and its parts. A reply to a comment counts as one to its thread."""
        above = "SELECT parent FROM waiting AS above WHERE alias = waiting.parent AND folder = waiting.folder"
        self._db.execute(f"UPDATE waiting SET parent = ({above}) WHERE EXISTS ({above})")
        rows = self._db.execute("SELECT parent, is_ref, source, kind, value FROM waiting ORDER BY 1, 2, rowid")
        for (parent, is_ref), group in groupby(rows, key=lambda row: row[:2]):
            yield parent, bool(is_ref), (Part(*row[2:]) for row in group)
