"""Corrections: a person's word on a thread's answer, its history, and how it follows its thread.

The functions that take the store are what a user can do. Those that take a connection are called by the store while
it writes a thread.
"""

import json
import re
import sqlite3
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from kb.errors import InputError, NotFoundError
from kb.ids import is_url, to_id
from kb.language import say
from kb.store import thread_rows
from kb.store.database import UnreadableValueError
from kb.store.identity import question_of
from kb.store.merge import twin_of
from kb.threads import Comment, Correction, Thread, time_text, to_time

if TYPE_CHECKING:
    from kb.store.store import Store

MAX_TEXT_CHARS = 65_536  # as much as a comment on GitHub may hold
_COMMENT_ID = r"(?:#|^)(?:[a-z]+[-_])?(\w+)$|/comments/(\d+)$"
# Earlier corrections count up from 1. Those that were undone count down from -1, so that no later undo meets them.
_NEXT = "(SELECT max(0, ifnull(max(number), 0)) + 1 FROM earlier_corrections)"
_NEXT_UNDONE = "(SELECT min(0, ifnull(min(number), 0)) - 1 FROM earlier_corrections)"


def _named(store: "Store", thread: Thread, ref: str) -> list[Comment]:
    """The thread's comments that have this URL or id."""
    if exact := [each for each in thread.comments if ref in (each.url, each.id)]:
        return exact
    found = re.search(_COMMENT_ID, ref)
    if found is None or (is_url(ref) and found[1] and store.key_of(ref) != store.key_of(thread.id)):
        return []
    anchor = "#" + ref.rpartition("#")[2]
    return [each for each in thread.comments if each.id == (found[1] or found[2]) or (each.url or "").endswith(anchor)]


def _of_comment(store: "Store", thread: Thread, ref: str) -> Correction:
    named = _named(store, thread, ref.strip())
    if len(named) != 1:
        message = say(
            "{comment!r} is not one comment of {thread}; give a comment's own URL, sync first if it is new, "
            "or write the answer with --text.",
            comment=ref[:200],
            thread=thread.id,
        )
        raise NotFoundError(message)
    if not named[0].body.strip():
        raise InputError(say("That comment has no text; choose another, or write the answer with --text."))
    return Correction(kind="comment", comment=named[0])


def _of_text(text: str) -> Correction:
    if not text.strip():
        raise InputError(say("The answer's text is empty; use --none to say that the thread has no answer."))
    if len(text) > MAX_TEXT_CHARS:
        raise InputError(say("An answer may have {limit:,} characters; shorten this one.", limit=MAX_TEXT_CHARS))
    return Correction(kind="text", comment=Comment(body=text.strip("\r\n").rstrip(), created_at=datetime.now(UTC)))


def _thread(store: "Store", ref: str) -> Thread:
    if (thread := store.get(ref)) is None:
        raise NotFoundError(say("This home has no thread {ref!r} to correct; use an id that a search shows.", ref=ref))
    return thread


def correct(store: "Store", ref: str, *, comment: str | None, text: str | None, none: bool, reset: bool) -> None:
    """Set a thread's answer. This does not take the home's lock, so it works beside a long sync or build."""
    if [comment is not None, text is not None, bool(none), bool(reset)].count(True) != 1:
        raise InputError(say("Give exactly one of --comment, --text, --none and --reset."))
    if not all(isinstance(each, str | None) for each in (comment, text)):
        raise InputError(say("Give the comment's URL, or the answer, as text."))
    with store.transaction() as db:
        thread = _thread(store, ref)
        if comment is not None:
            _set_own(db, thread.id, _of_comment(store, thread, comment))
        elif text is not None:
            _set_own(db, thread.id, _of_text(text))
        else:
            _set_own(db, thread.id, Correction(kind="none") if none else None)


def history(store: "Store", ref: str) -> list[Correction]:
    """The thread's corrections that are no longer in force, the latest first. It works for a removed thread too."""
    with store.snapshot() as db:
        if thread := thread_rows.find(db, ref):
            rows = _earlier(db, thread["id"])
        else:
            query = "SELECT * FROM earlier_corrections WHERE id = ? ORDER BY number DESC"
            rows = db.execute(query, (to_id(thread_rows.storable(ref)),)).fetchall()
        return list(filter(None, map(from_row, rows)))


def undo(store: "Store", ref: str, number: int = 1) -> None:
    """Put the `number`th correction of the history back in force. The one that it replaces joins the history."""
    with store.transaction() as db:
        thread = _thread(store, ref)
        earlier = _earlier(db, thread.id)
        if not 1 <= number <= len(earlier):
            message = say(
                "{thread} has no earlier correction number {number}; it has {count}.",
                thread=thread.id,
                number=number,
                count=len(earlier),
            )
            raise NotFoundError(message)
        _restore(db, earlier[number - 1])


def step_back(store: "Store", thread_id: str) -> None:
    """Undo the correction in force, which goes to the end of the history. The one before it stands again, if any."""
    with store.transaction() as db:
        _set_own(db, thread_id, None)
        undone, *earlier = _earlier(db, thread_id)
        db.execute(f"UPDATE earlier_corrections SET number = {_NEXT_UNDONE} WHERE number = ?", (undone["number"],))
        if earlier and earlier[0]["number"] > 0:
            _restore(db, earlier[0])


def take_pulled_reset(store: "Store", thread_id: str, time: datetime) -> bool:
    """End a correction that came in a pack, because its publisher took it back at `time`. Says whether one ended."""
    with store.transaction() as db:
        held = _in_force(db, thread_id)
        if not (held and held["pulled"] and held["value"]) or (to_time(held["made_at"]) or time) > time:
            return False
        _write(db, thread_id, None, time, pulled=True)
        return True


def from_row(row: sqlite3.Row | None) -> Correction | None:
    try:
        return Correction.from_dict(json.loads(row["value"])) if row and row["value"] else None
    except (ValueError, TypeError, AttributeError, InputError) as error:
        raise UnreadableValueError("a correction cannot be read") from error


def _json(correction: Correction | None) -> str | None:
    return json.dumps(correction.to_dict()) if correction else None


def _in_force(db: sqlite3.Connection, thread_id: str) -> sqlite3.Row | None:
    """The thread's row of `corrections`. After a reset it has a time but no value."""
    return db.execute("SELECT * FROM corrections WHERE id = ?", (thread_id,)).fetchone()  # type: ignore[no-any-return]


def _earlier(db: sqlite3.Connection, thread_id: str) -> list[sqlite3.Row]:
    """The thread's history, the latest first. Rows with a question belong to threads that had this id before."""
    query = "SELECT * FROM earlier_corrections WHERE id = ? AND question IS NULL ORDER BY number DESC"
    return db.execute(query, (thread_id,)).fetchall()


def _forget(db: sqlite3.Connection, earlier: sqlite3.Row) -> None:
    db.execute("DELETE FROM earlier_corrections WHERE number = ?", (earlier["number"],))


def _retire(db: sqlite3.Connection, thread_id: str, *, waits: bool = False) -> None:
    """Move the correction in force to the history. If it `waits`, it is in force again when its thread returns."""
    db.execute(
        "INSERT INTO earlier_corrections (number, id, waits, pulled, value) "
        f"SELECT {_NEXT}, id, ?, pulled, value FROM corrections WHERE id = ? AND value IS NOT NULL",
        (waits, thread_id),
    )
    db.execute("DELETE FROM corrections WHERE id = ?", (thread_id,))


def _write(
    db: sqlite3.Connection, thread_id: str, correction: Correction | None, made_at: datetime | None, *, pulled: bool
) -> None:
    _retire(db, thread_id)
    row = (thread_id, made_at and time_text(made_at), pulled, _json(correction))
    db.execute("INSERT INTO corrections VALUES (?, ?, ?, ?)", row)
    if thread := thread_rows.by_id(db, thread_id):
        thread_rows.log_change(db, thread["key"], erased=False)


def _set_own(db: sqlite3.Connection, thread_id: str, correction: Correction | None) -> None:
    """Put the user's correction in force as of now. None is a reset."""
    held, now = _in_force(db, thread_id), datetime.now(UTC)
    if correction or held:
        # It is never dated before the one that it replaces, which may come from a machine whose clock is ahead.
        made_at = max(now, (held and to_time(held["made_at"])) or now)
        _write(db, thread_id, correction and replace(correction, made_at=made_at), made_at, pulled=False)


def _restore(db: sqlite3.Connection, earlier: sqlite3.Row) -> None:
    _set_own(db, earlier["id"], from_row(earlier))
    _forget(db, earlier)


def _as_in(thread: Thread, correction: Correction | None) -> Correction | None:
    """The correction with its chosen comment as the thread has it today. None once that comment is deleted."""
    if correction is None or correction.kind != "comment" or correction.comment is None:
        return correction
    twin = twin_of(correction.comment, thread.comments)
    return replace(correction, comment=twin) if twin and twin.body.strip() else None


def with_correction(db: sqlite3.Connection, thread: Thread) -> Thread:
    correction = _as_in(thread, from_row(_in_force(db, thread.id)))
    return replace(thread, correction=correction) if correction else thread


def take(db: sqlite3.Connection, thread: Thread, correction: Correction | None, *, pulled: bool) -> bool:
    """Weigh the correction that came with a copy of the thread against the one held. Says whether it now stands.

    The later one does, except that a pack never replaces the user's own.
    """
    if (correction := _as_in(thread, correction)) is None:
        return False
    if held := _in_force(db, thread.id):
        ours, theirs = to_time(held["made_at"]), correction.made_at
        if (pulled and not held["pulled"]) or theirs is None or (ours and theirs <= ours):
            return False
    _write(db, thread.id, correction, correction.made_at, pulled=pulled)
    return True


def follow(db: sqlite3.Connection, thread: Thread) -> None:
    """After the thread has changed, leave no copy of what was edited out of a chosen comment, or deleted."""
    if (held := from_row(_in_force(db, thread.id))) and (now := _as_in(thread, held)) != held:
        db.execute("UPDATE corrections SET value = ? WHERE id = ?", (_json(now), thread.id))
    for row in _earlier(db, thread.id):
        if (now := _as_in(thread, from_row(row))) is None:
            _forget(db, row)
        elif _json(now) != row["value"]:
            db.execute("UPDATE earlier_corrections SET value = ? WHERE number = ?", (_json(now), row["number"]))


def set_aside(db: sqlite3.Connection, thread_id: str, key: int) -> None:
    """Before a thread is deleted, forget its chosen comments and keep its written answers for `bring_back`."""
    _retire(db, thread_id, waits=True)
    if _earlier(db, thread_id):
        thread = thread_rows.try_load(db, key)
        mine = "id = :id AND question IS NULL"
        values = {"id": thread_id, "question": question_of(thread) if thread else ""}
        db.execute(
            f"DELETE FROM earlier_corrections WHERE {mine} AND json_extract(value, '$.kind') = 'comment'", values
        )
        db.execute(f"UPDATE earlier_corrections SET question = :question WHERE {mine}", values)


def bring_back(db: sqlite3.Connection, thread: Thread) -> None:
    """Give a thread that returns what was set aside for it. Another question under the same id gets nothing."""
    query = "SELECT * FROM earlier_corrections WHERE id = ? AND question IS NOT NULL"
    for row in db.execute(query, (thread.id,)).fetchall():
        if row["question"] != question_of(thread):
            continue
        db.execute("UPDATE earlier_corrections SET question = NULL WHERE number = ?", (row["number"],))
        if row["waits"] and (correction := from_row(row)):
            _forget(db, row)
            _write(db, thread.id, correction, correction.made_at, pulled=row["pulled"])


def move(db: sqlite3.Connection, old_id: str, new_id: str) -> None:
    """Follow a rename. If the new id has a correction already, that one stands and the other joins its history."""
    if old_id.lower() != new_id.lower() and _in_force(db, new_id):
        _retire(db, old_id)
    db.execute("UPDATE corrections SET id = ? WHERE id = ?", (new_id, old_id))
    db.execute("UPDATE earlier_corrections SET id = ? WHERE id = ? AND question IS NULL", (new_id, old_id))
