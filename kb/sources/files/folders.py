"""Which files of a folder are worth reading."""

import re
from collections.abc import Iterator
from pathlib import Path

from kb.sources.files.arrow_rows import is_saved_dataset

# What stands beside the issues in a dump, a checkout or a home, and is never a thread.
_OTHER_FILES = re.compile(
    r"(?:readme|licen[cs]e)(?:\.[a-z]{2}(?:[-_][a-z]+)?)?(?:\.(?:md|markdown|rst|txt|html))?|last_update|thumbs\.db|desktop\.ini"
)
_BESIDE_POSTS = ("badges.xml", "posthistory.xml", "tags.xml", "users.xml", "votes.xml")  # in Stack Exchange's dumps
_STORE = "threads.sqlite"
# The parts of a python-github-backup repository that stand beside `issues`.
_BACKUP_PARTS = ("repository", "wiki", "labels", "milestones", "releases", "hooks")


def _is_other(entry: Path) -> bool:
    name, parent = entry.name, entry.parent
    if name.startswith((".", "~$", _STORE)) or name in ("__MACOSX", "kb.toml"):
        return True
    if not entry.is_dir():
        is_beside_posts = name.lower() in _BESIDE_POSTS and (parent / "Posts.xml").exists()
        return is_beside_posts or bool(_OTHER_FILES.fullmatch(name.lower()))
    if name.endswith("_files"):  # a browser keeps a saved page's scripts and images there
        return any((parent / (name.removesuffix("_files") + suffix)).exists() for suffix in (".html", ".htm"))
    if name == "attachments":
        return parent.name in ("issues", "pulls", "discussions")
    return name in _BACKUP_PARTS and (parent / "issues").is_dir()


def sources_in(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file and saved dataset below a folder, in order. A folder that cannot be listed stands for itself."""
    real = folder.resolve()
    if real in above:  # a link that leads back up
        return
    try:
        names = (
            None
            if is_saved_dataset(folder)
            else sorted(entry.name for entry in folder.iterdir() if not _is_other(entry))
        )
    except OSError:
        names = None
    if names is None:
        yield folder
    for name in names or ():
        entry = folder / name
        yield from sources_in(entry, above | {real}) if entry.is_dir() else [entry]
