"""Finding the phrases of phrases.toml in a list of words."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

PHRASES_FILE = Path(__file__).with_name("phrases.toml")
START, END = "^", "$"

_CUE = ""  # the key under which a node of the tree names the cue of the phrase that ends there
_Tree = dict[str, Any]


class Match(NamedTuple):
    cue: str
    start: int
    end: int


@cache
def _tree() -> _Tree:
    """All phrases, word by word. Walking this takes linear time, and it is built faster than patterns compile."""
    import tomllib

    words_of = re.compile(r"<\w+>|[a-z0-9]+|\S").findall
    root: _Tree = {}
    for cue, phrases in tomllib.loads(PHRASES_FILE.read_text(encoding="utf-8")).items():
        for phrase in filter(str.strip, re.split("[;\n]", phrases)):
            nodes = [root]
            for part in filter(str.strip, re.split("[()]", phrase)):
                choices = [words_of(choice) for choice in part.split("|")]
                nodes = [_grow(node, words) for node in nodes for words in choices]
            for node in nodes:
                node.setdefault(_CUE, cue)
    return root


def _grow(node: _Tree, words: Sequence[str]) -> _Tree:
    for word in words:
        node = node.setdefault(word, {})
    return node


def find(words: Sequence[str]) -> Iterator[Match]:
    """The longest phrase at each word, unless it lies inside an earlier one."""
    root = _tree()
    covered = 0
    count = len(words)
    for start, word in enumerate(words):
        node = root.get(word)
        at = start + 1
        cue, end = None, 0
        while node is not None:
            if _CUE in node:
                cue, end = node[_CUE], at
            node = node.get(words[at]) if at < count else None
            at += 1
        if cue and end > covered:
            covered = end
            yield Match(cue, start, end)
