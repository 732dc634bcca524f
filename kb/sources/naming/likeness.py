"""What tells one text, or one file, from another."""

import hashlib
import json
import re
from pathlib import Path

from kb.store import Store

SAME_TEXT_SHARE = 0.7  # of word pairs; reports on one template share about half
_COMPARED_CHARS = 100_000
_WORD = re.compile(r"[a-z0-9]+|[^\W_]")


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:24]


def _pairs(text: str) -> set[tuple[str, str]]:
    words = _WORD.findall(text[:_COMPARED_CHARS].lower())
    return set(zip(words, [*words[1:], ""], strict=False))


def reads_alike(a: str, b: str) -> bool:
    ours, theirs = _pairs(a), _pairs(b)
    return bool(ours and theirs) and len(ours & theirs) >= SAME_TEXT_SHARE * min(len(ours), len(theirs))


def place_of(path: Path, store: Store) -> str:
    """A file's path, relative inside corpus/, so that a moved home still knows its files."""
    path, corpus = path.resolve(), store.path.parent.resolve()
    return (path.relative_to(corpus) if path.is_relative_to(corpus) else path).as_posix()
