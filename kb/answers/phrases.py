"""Finding the phrases of phrases.toml in a list of words."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

PHRASES_FILE = Path(__file__).with_name("phrases.toml")
START, END = "^", "$"

_CUE = ""  # the key under which a node of the tree names the cues of the phrase that ends there
_Tree = dict[str, Any]
_BRACKET, _WORD = re.compile("[()]"), re.compile(r"<\w+>|[a-z0-9]+|\S")


class Match(NamedTuple):
    cue: str
    start: int
    end: int


@cache
def _tree() -> _Tree:
    """All phrases, word by word. Walking this takes linear time, and it is built faster than patterns compile."""
    import tomllib

    root: _Tree = {}
    for cue, phrases in tomllib.loads(PHRASES_FILE.read_text(encoding="utf-8")).items():
        for phrase in filter(str.strip, re.split("[;\n]", phrases)):
            _add(root, _tree_of(phrase, cue))
    return root


def _tree_of(phrase: str, cue: str) -> _Tree:
    """Built from the phrase's end, so that its choices share what follows them and do not multiply."""
    rest: _Tree = {_CUE: (cue,)}
    for part in reversed(list(filter(str.strip, _BRACKET.split(phrase)))):
        node: _Tree = {}
        for choice in part.split("|"):
            branch = rest
            for word in reversed(_WORD.findall(choice)):
                branch = {word: branch}
            _add(node, branch)
        rest = node
    return rest


def _add(tree: _Tree, other: _Tree) -> _Tree:
    """Give `tree` the phrases of `other`. The nodes below it are shared, so those are copied before they change."""
    for word, theirs in other.items():
        if (ours := tree.setdefault(word, theirs)) is not theirs:
            tree[word] = tuple(dict.fromkeys(ours + theirs)) if word == _CUE else _add(dict(tree[word]), theirs)
    return tree


def find(words: Sequence[str]) -> Iterator[Match]:
    """The longest phrase at each word, unless it lies inside an earlier one."""
    root, covered, count = _tree(), 0, len(words)
    for start, word in enumerate(words):
        if (node := root.get(word)) is None:
            continue
        at, end = start + 1, 0
        while node is not None:
            if _CUE in node:
                cues, end = node[_CUE], at
            node = node.get(words[at]) if at < count else None
            at += 1
        if end > covered:
            covered = end
            yield from (Match(cue, start, end) for cue in cues)
