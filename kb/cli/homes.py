"""Opening a home for a command: those that write make it, those that read leave no trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kb.base import KnowledgeBase
from kb.cli.terminal import tell
from kb.errors import InputError
from kb.home import Home
from kb.starter.searching import scratch_base


def open_to_write(path: Path | None, device: str | None = None) -> KnowledgeBase:
    home = Home.locate(path)
    base = KnowledgeBase.open(home.path, create=True, device=device)
    tell(f"Home: {home.path}", "quiet")
    return base


@contextmanager
def open_to_read(path: Path | None) -> Iterator[KnowledgeBase]:
    """The home, or an empty stand-in while nothing was ever written to it."""
    home = Home.locate(path)
    if home.path.is_file():
        raise InputError(f"{home.path} is a file; a home is a folder, so name the one that holds corpus/.")
    with KnowledgeBase.open(home.path) if home.store_file.exists() else scratch_base() as base:
        yield base
