"""A module's repository, from the metadata of the package that installed it. Nothing is imported."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_REPOSITORY = re.compile(r"https?://(?:www\.)?github\.com/(?!sponsors/|orgs/)(\w[\w-]{0,38}/\w[\w.-]{0,99})", re.ASCII)
# The labels of a package's links, by how surely they lead to where its issues are.
_LABELS = ("issue", "bug", "tracker", "source", "repo", "code", "github", "home")


def _environments() -> list[Path]:
    """kb may be installed apart from the project, so the active environment counts as well as its own."""
    roots = [Path(root) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (root := os.environ.get(name))]
    active = [each for root in roots for each in (*root.glob("lib/python3*/site-packages"), root / "Lib/site-packages")]
    return [*active, *map(Path, filter(None, sys.path))]


def _names_in(path: Path) -> set[str]:
    with suppress(OSError):
        return set(re.findall(r"(?m)^\w+(?=/|\.py,|\r?$)", path.read_text(encoding="utf-8", errors="replace")))
    return set()


def _distribution(folder: Path, module: str) -> Path | None:
    entries = os.listdir(folder)  # noqa: PTH208 (several times quicker)
    infos = [entry for entry in entries if entry.endswith((".dist-info", ".egg-info"))]
    if named := [info for info in infos if re.split(r"-|\.egg-info", info)[0].lower() == module.lower()]:
        return folder / named[0]
    if module not in entries and f"{module}.py" not in entries:
        return None
    owners = [
        path
        for path in (folder / info for info in infos)
        if module in (_names_in(path / "top_level.txt") or _names_in(path / "RECORD"))
    ]
    return owners[0] if len(owners) == 1 else None  # several share a namespace, such as `google`


@lru_cache(1024)
def _repository(folder: Path, module: str, changed: int) -> str | None:
    """`changed` is the folder's time, so that a server notices an install."""
    if (path := _distribution(folder, module)) is None:
        return None
    from importlib.metadata import Distribution

    metadata = Distribution.at(path).metadata
    links = [*(metadata.get_all("Project-URL") or ()), *(f"home, {url}" for url in metadata.get_all("Home-page") or ())]
    for label in _LABELS:
        for link in links:
            if label in link.partition(",")[0].lower() and (found := _REPOSITORY.search(link)):
                return found[1].removesuffix(".git")
    return None


def installed_repository(module: str, folders: Iterable[Path] = ()) -> str | None:
    """`folders` are the site-packages that a log names, which are looked in first."""
    for folder in (*folders, *_environments()):
        with suppress(OSError, ValueError):
            if repo := _repository(folder, module, folder.stat().st_mtime_ns):
                return repo
    return None
