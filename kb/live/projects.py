"""Which projects a log involves, from its frames and the modules that it names."""

import re
import sys
import tomllib
from collections import Counter
from functools import cache
from itertools import filterfalse
from pathlib import Path

from kb.live.installed import installed_repository
from kb.text.lines import restored

MAX_PROJECTS = 3
_HEAD_CHARS, _TAIL_CHARS, _TRACEBACK_CHARS = 2_000, 8_000, 12_000  # what is read of a long log
_MAX_LOOKUPS = 8  # of modules that the table lacks

_INSTALLED = re.compile(r"-packages[/\\]+(\w+)(?:[/\\]+(protobuf)\b)?", re.ASCII)
# Only a local path: on Windows, looking into \\HOST\share would contact that host.
_PACKAGES_FOLDER = re.compile(r"File \"((?:/|[A-Za-z]:\\)\w[^\"\n]{0,300}?-packages)[/\\]")
_CHECKOUT = re.compile(r"File \"((?:(?!-packages)[^\"\n]){1,300})\"")
_NAMED = re.compile(
    r"(?:No module named|[Mm]odule|' from) '(\w+)|(?:wheels? for|distribution found for|Failed to build) ([\w-]+)",
    re.ASCII,
)
_RAISED = re.compile(r"(?<![\w.])(\w+)\.[\w.]{0,80}(?:Error|Exception)\b", re.ASCII)
_NAMESPACE = re.compile(r"\b(\w+)::", re.ASCII)
_WORD = re.compile(r"[a-z][a-z0-9_]+")

# Their frames only hand a call or an exception on.
_WRAPPERS = {"six", "decorator", "wrapt", "tqdm", "typing_extensions", "multiprocess", "click", "typer", "fire", "absl"}
# A launcher reports every failure of its workers with a traceback of its own.
_LAUNCHER = re.compile(r"\bdistributed[./\\]+(?:elastic|launch|run\b)|[/\\]commands[/\\]+(?:launch|accelerate_cli)\.py")

# An error passes through the frameworks below it, but is reported to the project that the user ran.
_NAMED_WEIGHT, _FIRST_FRAME_WEIGHT, _LAST_FRAME_WEIGHT = 3, 2, 1


@cache
def known_packages() -> dict[str, str]:
    """Repositories by package name."""
    table = tomllib.loads(Path(__file__).with_name("projects.toml").read_text(encoding="utf-8"))
    return {name: repo for repo, names in table.items() for name in names.split()}


def listed_repository(name: str) -> str | None:
    name = name.lower().replace("-", "_")
    return known_packages().get(name) or known_packages().get(f"{name}?")


def _telling_part(text: str) -> str:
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
            frames += filter(listed_repository, _NAMESPACE.findall(line)[:1])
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
    counts = Counter(known[word] for word in _WORD.findall(text.lower()) if word in known)
    return [repo for repo, _ in counts.most_common()]


def projects_in(text: str) -> list[str]:
    """The likeliest repositories first. A mere mention counts only where no frame or module names any."""
    text = restored(_telling_part(text))
    folders = [Path(folder) for folder in dict.fromkeys(_PACKAGES_FOLDER.findall(text))][:2]
    weights: Counter[str] = Counter()
    lookups = 0
    for module, weight in _modules(text).most_common():
        repo = listed_repository(module)
        if repo is None and module not in sys.stdlib_module_names and (lookups := lookups + 1) <= _MAX_LOOKUPS:
            repo = installed_repository(module, folders)
        if repo:
            weights[repo] += weight
    return ([repo for repo, _ in weights.most_common()] or _mentioned(text))[:MAX_PROJECTS]
