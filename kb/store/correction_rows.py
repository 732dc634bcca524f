"""The table `corrections`, and which of two corrections of one thread stands."""

import json
import sqlite3
from dataclasses import replace
from datetime import UTC, datetime

from kb.errors import InputError
from kb.store.database import UnreadableValueError, format_of
from kb.store.schema import CORRECTIONS_SINCE
from kb.threads import Correction, time_text, to_time


def _exists(db: sqlite3.Connection) -> bool:
    """Not in an older store that could not be upgraded, as on a read-only disk."""
    return format_of(db) >= CORRECTIONS_SINCE


def _held(db: sqlite3.Connection, thread_id: str) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM corrections WHERE id = ?", (thread_id,)).fetchone()  # type: ignore[no-any-return]


def _json(correction: Correction | None) -> str | None:
    return json.dumps(correction.to_dict()) if correction else None


def _write(db: sqlite3.Connection, thread_id: str, made_at: datetime | None, pulled: bool, value: str | None) -> None:
    row = (thread_id, made_at and time_text(made_at), pulled, value)
    db.execute("INSERT OR REPLACE INTO corrections VALUES (?, ?, ?, ?)", row)


def of_thread(db: sqlite3.Connection, thread_id: str) -> Correction | None:
    row = _held(db, thread_id) if _exists(db) else None
    try:
        return Correction.from_dict(json.loads(row["value"])) if row and row["value"] else None
    except (ValueError, TypeError, AttributeError, InputError) as error:
        raise UnreadableValueError("a correction cannot be read") from error


def keys(db: sqlite3.Connection) -> list[int]:
    query = "SELECT key FROM corrections CROSS JOIN threads USING (id) WHERE value IS NOT NULL"
    return [key for (key,) in db.execute(query)] if _exists(db) else []


def resets(db: sqlite3.Connection) -> dict[int, datetime]:
    query = "SELECT key, made_at FROM corrections CROSS JOIN threads USING (id) WHERE value IS NULL"
    return {key: datetime.fromisoformat(time) for key, time in db.execute(query)} if _exists(db) else {}


def take_pulled_reset(db: sqlite3.Connection, thread_id: str, time: datetime) -> bool:
    held = _held(db, thread_id)
    if not (held and held["pulled"] and held["value"]) or (to_time(held["made_at"]) or time) > time:
        return False
    _write(db, thread_id, time, True, None)
    return True


def set_own(db: sqlite3.Connection, thread_id: str, correction: Correction | None) -> None:
    held, now = _held(db, thread_id), datetime.now(UTC)
    if correction is None and held is None:
        return
    # Never before the one that it replaces, which may come from a machine whose clock is ahead.
    made_at = max(now, (held and to_time(held["made_at"])) or now)
    _write(db, thread_id, made_at, False, _json(correction and replace(correction, made_at=made_at)))


def take(db: sqlite3.Connection, thread_id: str, correction: Correction | None, *, pulled: bool) -> bool:
    """Weigh the correction that came with a copy of the thread against the one held. Says whether it changed."""
    if correction is None:
        return False
    if held := _held(db, thread_id):
        ours, theirs = to_time(held["made_at"]), correction.made_at
        is_later = theirs is not None and (ours is None or theirs > ours)
        if not (is_later if pulled == bool(held["pulled"]) else held["pulled"] and held["value"] != _json(correction)):
            return False
    _write(db, thread_id, correction.made_at, pulled, _json(correction))
    return True
