"""Which projects a log involves, and the note that says which of them to add to a home."""

import os
import re
import shlex
import sys
import tomllib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from itertools import filterfalse
from pathlib import Path

from kb.hits import Hits
from kb.home import Home
from kb.ids import to_repo
from kb.language import say
from kb.ranking.request import Request
from kb.results import Note
from kb.store import Store
from kb.text.lines import restored
from kb.text.patterns import lazy

MAX_PROJECTS = 3
FIRST_LOOK = 500  # issues: a large repository takes hours to fetch whole
_HEAD_CHARS, _TAIL_CHARS, _TRACEBACK_CHARS = 2_000, 8_000, 12_000  # what is read of a long log
_MAX_LOOKUPS = 8  # of modules that the table lacks

_INSTALLED = lazy(r"-packages[/\\]+(\w+)(?:[/\\]+(protobuf)\b)?", re.ASCII)
# Only a local path: on Windows, looking into \\HOST\share would contact that host.
_PACKAGES_FOLDER = lazy(r"File \"((?:/|[A-Za-z]:\\)\w[^\"\n]{0,300}?-packages)[/\\]")
_CHECKOUT = lazy(r"File \"((?:(?!-packages)[^\"\n]){1,300})\"")
_NAMED = lazy(
    r"(?:No module named|[Mm]odule|' from) '(\w+)|(?:wheels? for|distribution found for|Failed to build) ([\w-]+)",
    re.ASCII,
)
_RAISED = lazy(r"(?<![\w.])(\w+)\.[\w.]{0,80}(?:(?:Error|Exception)\b|\.[A-Z]\w+:)", re.ASCII)
_NAMESPACE = lazy(r"\b(\w+)::", re.ASCII)
_WORD = lazy(r"(?<![\w.])[a-z][a-z0-9_]+")

# The frames of these packages only hand a call or an exception on.
_WRAPPERS = {"six", "decorator", "wrapt", "tqdm", "typing_extensions", "multiprocess", "click", "typer", "fire", "absl"}
# A launcher reports every failure of its workers with a traceback of its own.
_LAUNCHER = lazy(r"\bdistributed[./\\]+(?:elastic|launch|run\b)|[/\\]commands[/\\]+(?:launch|accelerate_cli)\.py")

# An error passes through the frameworks below it, but is reported to the project that the user ran.
_NAMED_WEIGHT, _FIRST_FRAME_WEIGHT, _LAST_FRAME_WEIGHT = 3, 2, 1
# ROCm's libraries keep the names of NVIDIA's in their messages.
_ON_AMD = lazy(r"rccl|rocm|amdgpu|\bhip|\bgfx\d", re.IGNORECASE)

_REPOSITORY = lazy(r"https?://(?:www\.)?github\.com/(?!sponsors/|orgs/)(\w[\w-]{0,38}/\w[\w.-]{0,99})", re.ASCII)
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
    """The metadata of the package that installed `module`. importlib would read that of every package to find it."""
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
    """The repository that the package's metadata names. `changed` is part of the cache's key, to notice installs."""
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


def _installed_repositories(module: str, folders: Iterable[Path]) -> list[str]:
    """The repository of an installed module, if any. The `folders` that the log names are looked in first."""
    for folder in (*folders, *_environments()):
        with suppress(OSError, ValueError):
            if repo := _repository(folder, module, folder.stat().st_mtime_ns):
                return [repo]
    return []


@cache
def _table() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("projects.toml").read_text(encoding="utf-8"))


@cache
def known_packages() -> dict[str, list[str]]:
    """Repositories by package name."""
    known: dict[str, list[str]] = {}
    for repo, names in _table()["packages"].items():
        for name in names.split():
            known.setdefault(name, []).append(repo)
    return known


def _listed_repositories(name: str) -> list[str]:
    name = name.lower().replace("-", "_")
    return known_packages().get(name) or known_packages().get(f"{name}?", [])


def _telling_part(text: str) -> str:
    """Of a long log, its start, its last traceback and its end."""
    if len(text) <= _HEAD_CHARS + _TRACEBACK_CHARS + _TAIL_CHARS:
        return text
    start = max(text.rfind("Traceback (most recent"), _HEAD_CHARS)
    end = start + _TRACEBACK_CHARS
    return "\n".join([text[:_HEAD_CHARS], text[start:end], text[max(end, len(text) - _TAIL_CHARS) :]])


def _modules(text: str) -> Counter[str]:
    """The modules of the frames and of the error, by how much each says about where to report it."""
    frames = []
    named = []
    for line in filterfalse(_LAUNCHER.search, text.splitlines()):
        if found := _INSTALLED.search(line):
            frames.append(found[2] or found[1])
        elif found := _CHECKOUT.search(line):
            frames += _checkouts(found[1])[-1:]
        if "Error" in line or "ERROR" in line or "Exception" in line:
            named += [a or b for a, b in _NAMED.findall(line)] + _RAISED.findall(line)
        elif "::" in line:
            frames += filter(_listed_repositories, _NAMESPACE.findall(line)[:1])
    frames = [module for module in frames if module not in _WRAPPERS]
    weights = Counter(dict.fromkeys(frames, 1))
    weights.update(dict.fromkeys(frames[:1], _FIRST_FRAME_WEIGHT))
    weights.update(dict.fromkeys(frames[-1:], _LAST_FRAME_WEIGHT))
    weights.update(dict.fromkeys(named, _NAMED_WEIGHT))
    return weights


def _checkouts(path: str) -> list[str]:
    """The projects that a path's folders are named after, such as `PaddleOCR-release-2.6`."""
    folders = re.split(r"[/\\]", path.lower())[:-1]
    return [
        name for each in folders for name in (each.split("-")[0], each.replace("-", "_")) if name in known_packages()
    ]


def _mentioned(text: str) -> list[str]:
    known = known_packages()
    counts = Counter(repo for word in _WORD.findall(text.lower()) for repo in known.get(word, ()))
    return [repo for repo, _ in counts.most_common()]


def projects_in(text: str, *, only_listed: bool = False) -> list[str]:
    """The likeliest repositories first. A mere mention counts only where no frame or module names any.

    An installed package may be a private one, so what leaves the machine is `only_listed` in the table.
    """
    text = restored(_telling_part(text))
    if only_listed:
        from kb.live.query import without_hosts_and_users

        text = without_hosts_and_users(text)  # which may be called like a project
    folders = [Path(folder) for folder in dict.fromkeys(_PACKAGES_FOLDER.findall(text))][:2]
    weights: Counter[str] = Counter()
    lookups_left = 0 if only_listed else _MAX_LOOKUPS
    for module, weight in _modules(text).most_common():
        repos = _listed_repositories(module)
        if not repos and lookups_left and module not in sys.stdlib_module_names:
            lookups_left -= 1
            repos = _installed_repositories(module, folders)
        weights.update(dict.fromkeys(repos, weight))
    repos = [repo for repo, _ in weights.most_common()] or _mentioned(text)
    if "NVIDIA/nccl" in repos and _ON_AMD.search(text):
        place = repos.index("NVIDIA/nccl")
        repos[place : place + 1] = _listed_repositories("rccl")
    return list(dict.fromkeys(repos))[:MAX_PROJECTS]


def _holds(store: Store, followed: set[str], repo: str) -> bool:
    """Whether the home has the repository, under any of its names. Threads from live searches do not count."""
    names = [repo, *_table()["formerly"].get(repo, "").split()]
    return any(name.lower() in followed or not store.is_only_live(name) for name in names)


def _home_option(home: Home) -> str:
    if home == Home.locate():
        return ""
    return f' --home "{home.path}"' if os.name == "nt" else f" --home {shlex.quote(str(home.path))}"


def with_suggestion(hits: Hits, home: Home, store: Store, request: Request, *, was_live: bool = False) -> Hits:
    """`hits`, with notes on a setting that was held back, and on projects that the home lacks if no hit is sure."""
    if not was_live and (advice := home.how_to_allow("live")):
        hits = replace(hits, notes=(*hits.notes, Note("live_not_allowed", advice)))
    if request.repos or any(hit.confident for hit in hits):
        return hits
    involved = projects_in(request.text)
    followed = {to_repo(entry).lower() for entry in home.settings().repos} if involved else set()
    if not (repos := [repo for repo in involved if not _holds(store, followed, repo)]):
        return hits
    values = {
        "repos": ", ".join(repos),
        "command": f"kb sync {' '.join(repos)} --limit {FIRST_LOOK}{_home_option(home)}",
    }
    if was_live:
        message = say("This involves {repos}. To search their newest issues by meaning, run `{command}`.", **values)
    else:
        message = say(
            "This involves {repos}, which the home lacks. "
            "Add --live to ask GitHub now, or fetch their newest issues with `{command}`.",
            **values,
        )
    return replace(hits, notes=(*hits.notes, Note("suggested_repos", message)))
