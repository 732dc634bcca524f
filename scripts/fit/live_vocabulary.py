"""Fit what a live search may send: the wording and the names that many people have made public.

    python -m scripts.fit.live_vocabulary EXPORTS [--without TRACKER] [--leave-out TASKS] [-o FOLDER]

It reads the trackers' threads, and also the source of Python's library and of the installed packages below, as text.
A voice is one author, or one source file.
Every word needs many voices. A pair of such words needs several, unless it stands in a message of that public code.
"""

import os
import re
import signal
import sys
import sysconfig
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from kb import Thread
from kb.live.projects import known_packages
from kb.live.vocabulary import FOLDER, GAP, Vocabulary, library_in, name_parts, parts_of, spellings, stands_as_symbol
from kb.text.normalise import fold, split_prefix
from scripts.homes import TRACKERS, arguments, available, read_rows, threads_of

PACKAGES = [
    "PIL",
    "anyio",
    "click",
    "cryptography",
    "datasets",
    "faiss",
    "fastapi",
    "fsspec",
    "google",
    "httpcore",
    "httpx",
    "huggingface_hub",
    "jinja2",
    "joblib",
    "jsonschema",
    "jwt",
    "numpy",
    "nvidia",
    "omegaconf",
    "onnx",
    "onnxruntime",
    "pandas",
    "pip",
    "pyarrow",
    "pydantic",
    "pydantic_core",
    "ray",
    "requests",
    "safetensors",
    "scipy",
    "sentence_transformers",
    "setuptools",
    "sklearn",
    "starlette",
    "tokenizers",
    "torch",
    "transformers",
    "urllib3",
    "uvicorn",
    "yaml",
    "_pytest",
]

# The least number of voices, and of projects, that each kind of entry needs.
NEEDED = {
    "words": (5, 1),
    "pairs": (3, 1),
    "names": (3, 1),
    "packages": (3, 1),
    "members": (3, 1),
    "name_parts": (3, 2),
    "topics": (8, 2),
}
NUMBERED_NAME_VOICES = 8  # gfx1030 and float16 look like the names that people give their machines
COMMONEST = 300
LINES_OF_A_POST = 12
MAX_LIBRARY_BYTES = 2_000_000

_ALARM = re.compile(
    r"rror|ERROR|xception|[Ff]ail|FAIL|[Ff]atal|annot|[Uu]nable|[Ii]nvalid|ndefined|denied|refused|fault\b|panic"
    r"| not (?:found|support|be|exist)|ould not|No such|错误|失败|异常|无法"
)
_INSTALLED = re.compile(r"(?:-packages|node_modules)[/\\]([A-Za-z][\w-]+)[/\\]")
_RAISED = re.compile(
    r"""(?:(?:Error|Exception|Warning|warn|error)\(|msg = \(?|assert .*, \(?)((?:\s*f?(?:".*"|'.*'))+)"""
)
_COMPILED = re.compile(rb"\0([A-Za-z][A-Za-z-]+(?: [A-Za-z-]+){2,15})(?=\0)")
_DEFINED = re.compile(r"^ *(?:class|def) (\w+)", re.MULTILINE)
_IMPORTED = re.compile(r"^ *(?:import|from) ([A-Za-z]\w+)[\w.]*(?: import| as|$)", re.MULTILINE)
_EXCEPTION = re.compile(r"[A-Z]\w*(?:Error|Exception|Warning)")


class Counts:
    """For each kind of entry, the voices that used it and the projects that they belong to."""

    def __init__(self) -> None:
        self._said: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
        self.declared: dict[str, set[str]] = defaultdict(set)  # by public code, which is proof enough

    def add(self, voice: tuple[str, str], kind: str, entries: Iterable[str]) -> None:
        self._said[voice].update((kind, entry) for entry in entries)

    def add_message(self, voice: tuple[str, str], line: str) -> None:
        parts = parts_of(line)
        words = spellings(parts)
        self.add(voice, "words", words)
        self.add(voice, "pairs", map(" ".join, pairwise([GAP, *words, GAP])))
        for at, part in enumerate(parts):
            if part.kind in ("word", "mark", "number"):
                continue
            kind = part.kind
            if kind == "quoted":
                inner = parts_of(part.text)
                kind = inner[0].kind if len(inner) == 1 and inner[0].text == part.text else "other"
            if library := library_in(part.text):
                self.add(voice, "names", [library[2]])
            elif kind in ("name", "dotted"):
                self.add(voice, "names", {part.text, *_EXCEPTION.findall(part.text)})
            elif kind == "word" and stands_as_symbol(parts, at):
                self.add(voice, "members", [part.text])

    def add_public_message(self, voice: tuple[str, str], line: str) -> None:
        self.add_message(voice, line)
        self.declared["pairs"].update(map(" ".join, pairwise([GAP, *spellings(parts_of(line)), GAP])))

    def common(self) -> dict[str, Counter[str]]:
        """By kind, the entries that enough voices and projects used, each with its number of voices."""
        voices: Counter[tuple[str, str]] = Counter()
        by_project: dict[str, set[tuple[str, str]]] = defaultdict(set)
        by_voice: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for (project, name), said in self._said.items():
            by_project[project] |= said
            by_voice[name] |= said
        for said in by_voice.values():
            voices.update(said)
        projects = Counter(each for said in by_project.values() for each in said)
        common: dict[str, Counter[str]] = {kind: Counter() for kind in NEEDED}
        for (kind, entry), count in voices.items():
            if count >= NEEDED[kind][0] and projects[kind, entry] >= NEEDED[kind][1]:
                common[kind][entry] = count
        return common


def read_tracker(counts: Counts, name: str, threads: Iterable[Thread]) -> None:
    for thread in threads:
        project = thread.repo if "/issues/" in thread.url else name
        for post in (thread, *thread.comments):
            voice, body = (project, post.author or name), post.body
            alarming = dict.fromkeys(line.strip() for line in body.splitlines() if _ALARM.search(line, 0, 300))
            for line in list(alarming)[-LINES_OF_A_POST:]:
                counts.add_message(voice, split_prefix(fold(line[:300]))[0])
            counts.add(voice, "packages", (each.lower().replace("-", "_") for each in _INSTALLED.findall(body)))
        if title := fold(thread.title):
            voice = project, thread.author or name
            counts.add_message(voice, title)
            counts.add(voice, "topics", spellings(parts_of(title)))


def read_source(counts: Counts, name: str, folder: Path) -> None:
    for path in folder.rglob("lib*.so*"):
        counts.declared["names"].update(found[2] for found in [library_in(path.name)] if found)
        if path.stat().st_size < MAX_LIBRARY_BYTES:  # such as CUDA's runtime, which words its own errors
            for message in set(_COMPILED.findall(path.read_bytes())):
                counts.add_public_message((name, path.name), message.decode())
    for path in folder.rglob("*.py"):
        within = path.relative_to(folder)
        if {"test", "tests", "testing", "examples", "site-packages"} & set(within.parts):
            continue
        voice, text = (name, f"{name}/{within}"), path.read_text(encoding="utf-8", errors="replace")
        for literals in set(_RAISED.findall(text)):
            message = "".join(each.strip().removeprefix("f")[1:-1] for each in literals.strip().splitlines())
            counts.add_public_message(voice, re.sub(r"\{[^{}]*\}|%[a-z]|\\n", "~", message)[:300])
        defined = set(_DEFINED.findall(text))
        counts.declared["names"].update(filter(_EXCEPTION.fullmatch, defined))
        counts.add(voice, "name_parts", name_parts(" ".join([*defined, str(within)])))
        counts.add((name, name), "packages", map(str.lower, _IMPORTED.findall(text)))


def fitted(counts: Counts) -> Vocabulary:
    common = counts.common()
    for kind in ("words", "topics"):
        del common[kind][GAP]
    words = {*common["words"], GAP}
    pairs = {pair for pair in {*common["pairs"], *counts.declared["pairs"]} if words.issuperset(re.split("[ -]", pair))}
    listed = {name.rstrip("?") for name in known_packages()}
    packages = {*common["packages"], *listed, *map(str.lower, sys.stdlib_module_names)}

    def is_public(name: str, voices: int) -> bool:
        """Files and hosts have dots too, and common ones such as train.py are nobody's package."""
        if re.fullmatch(r"[A-Za-z]*\d+|\d\w*", name):
            return voices >= NUMBERED_NAME_VOICES and not name[0].isdigit()
        top, dot, rest = name.partition(".")
        is_in_package = top in listed and not re.search(r"\b(?:py|txt|json|ya?ml|log|com|org|net|io|cn|ai|co)$", rest)
        return not dot or is_in_package or bool(library_in(name) or _EXCEPTION.fullmatch(rest.rpartition(".")[2]))

    lists = {
        "pairs": pairs,
        "commonest": dict(sorted(common["words"].items(), key=lambda each: (-each[1], each[0]))[:COMMONEST]),
        "names": counts.declared["names"]
        | {name for name, voices in common["names"].items() if is_public(name, voices)},
        "packages": packages,
        **{kind: common[kind] for kind in ("members", "name_parts", "topics")},
    }
    return Vocabulary(**{kind: frozenset(entries) for kind, entries in lists.items()})


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--without", action="append", default=[], metavar="TRACKER", help="to measure on it")
    parser.add_argument("--leave-out", action="append", default=[], type=Path, metavar="TASKS", help="their threads")
    parser.add_argument("-o", "--output", type=Path, default=FOLDER)
    options = parser.parse_args()
    left_out = {task["id"] for path in options.leave_out for task in read_rows(path)}
    counts = Counts()
    for name in available(options.exports, sorted(TRACKERS.keys() - {"swift-faq", *options.without})):
        threads = threads_of(options.exports, name)
        read_tracker(counts, name, [each for each in threads if not each.private and each.url not in left_out])
    read_source(counts, "python", Path(sysconfig.get_path("stdlib")))
    for message in (*map(os.strerror, range(1, 134)), *filter(None, map(signal.strsignal, range(1, 32)))):
        counts.add_public_message(("system", "system"), message)
    for name in PACKAGES:
        if (folder := Path(sysconfig.get_path("purelib"), name)).is_dir():
            read_source(counts, name, folder)
        else:
            print(f"Lacking the package {name}.", file=sys.stderr)
    vocabulary = fitted(counts)
    vocabulary.save(options.output)
    print(", ".join(f"{len(entries):,} {kind}" for kind, entries in vars(vocabulary).items()))


if __name__ == "__main__":
    main()
