"""What the user took out, by thread id, `owner/repo` or `host/owner/repo`, so that no sync or import brings it back."""

import sqlite3

from kb.ids import host_of, is_elsewhere, is_url, to_id, to_repo
from kb.store import rows
from kb.threads import Thread


def _repo_named(ref: str) -> str | None:
    """The address of a thread, a commit or a file does not stand for its whole repository."""
    below = ref.partition("?")[0].rstrip("/").split("/")[5:] if is_url(ref) else []
    return to_repo(ref) if to_id(ref) == ref and below in ([], ["issues"], ["discussions"]) else None


def remove(db: sqlite3.Connection, ref: str) -> int:
    ref = rows.storable(ref)
    row = rows.find(db, ref)
    going = [*filter(None, [row]), *rows.parts_of_page(db, row["id"] if row else ref)]
    names = [each["id"] for each in going]
    if not going and (repo := _repo_named(ref)):
        held = rows.of_repo(db, repo)
        going = [each for each in held if not is_elsewhere(ref, each["url"])]
        names = [repo if len(going) == len(held) else f"{host_of(ref)}/{repo}"] if going else []
    db.executemany("DELETE FROM threads WHERE key = ?", ((each["key"],) for each in going))
    db.executemany("DELETE FROM corrections WHERE id = ?", ((each["id"],) for each in going))
    db.executemany("INSERT OR IGNORE INTO removed VALUES (?)", ((name,) for name in names))
    return len(going)


def was_removed(db: sqlite3.Connection, ref: str) -> bool:
    ref = rows.storable(ref)
    name = _repo_named(ref) or to_id(ref)
    return bool(db.execute("SELECT 1 FROM removed WHERE name IN (?, ?)", (name, f"{host_of(ref)}/{name}")).fetchone())


def admit(db: sqlite3.Connection, thread: Thread, *, revive: bool) -> bool:
    """Whether a thread that is not held may come in."""
    host = host_of(thread.url)
    ids = (thread.id, f"{host}/{thread.id}")
    if revive:
        db.execute("DELETE FROM removed WHERE name IN (?, ?)", ids)
        return True
    names = (*ids, thread.repo, f"{host}/{thread.repo}")
    return not db.execute("SELECT 1 FROM removed WHERE name IN (?, ?, ?, ?)", names).fetchone()


def readmit(db: sqlite3.Connection, repo: str) -> None:
    db.execute(
        "DELETE FROM removed WHERE name = :repo OR substr(name, -length(:repo) - 1) = '/' || :repo COLLATE NOCASE",
        {"repo": repo},
    )


def carry(db: sqlite3.Connection, old_repo: str, new_repo: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO removed SELECT :new || substr(name, length(:old)) FROM removed "
        "WHERE substr(name, 1, length(:old)) = :old COLLATE NOCASE",
        {"new": new_repo, "old": f"{old_repo}#"},
    )
