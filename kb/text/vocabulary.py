"""What a line's own words say of it: whether it reports a failure, and whether it names the cause.

`scripts/fit/errors.py` fits the weights of the words.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, repeat
from pathlib import Path

from kb.text.language import HAN
from kb.text.patterns import lazy

VOCABULARY_FILE = Path(__file__).with_name("error_words.json")
BIAS = "<bias>"
_READ_CHARS = 300  # A line shows early what kind of line it is.

# Folders are skipped. A word keeps its colon, since "error:" and "error" are different things.
_WORD = lazy(
    rf"(?:[/\\][\w.+-]+(?=[/\\])|([A-Z]?[a-z]+(?:'t|:(?!:))?|[A-Z]+(?![a-z]):?|[{HAN}=?!;{{#`'\"]|^[^\w\s]))"
    r"[ \d_.,:()\[\]<>*|+-]*+",  # No word starts with these, and passing over them here is quicker.
    re.ASCII,
)

Weights = Mapping[str, float]


def words_of(line: str) -> list[str]:
    """The line's words in lower case. Names are split at their capitals, and Chinese into characters."""
    return " ".join(_WORD.findall(line, 0, _READ_CHARS)).lower().split()


def pairs_of(words: list[str]) -> set[str]:
    """Each two words in a row, with "^" and "$" standing for the start and the end of the line."""
    return set(map(" ".join, pairwise(["^", *words, "$"])))


def total(weights: Weights, names: Iterable[str]) -> float:
    """The sum of the names' weights. It is exact, since a set's order, and so its rounding, varies between runs."""
    return math.fsum(map(weights.get, names, repeat(0.0)))


def damping(count: int) -> float:
    """The factor for a sum over so many words, which must not add up to certainty by their number alone."""
    return float((count + 4) ** -0.5)


@dataclass(frozen=True)
class Vocabulary:
    alarming: Weights
    wrappers: Weights

    def alarm(self, words: list[str]) -> float:
        """The log odds that a program reports a failure in these words."""
        distinct = set(words)
        return self.alarming[BIAS] + total(self.alarming, distinct) * damping(len(distinct))

    def wrapping(self, words: list[str]) -> float:
        """The log odds that an alarming line says only that something failed, as launchers and summaries do."""
        names = pairs_of(words).union(words)
        return self.wrappers[BIAS] + total(self.wrappers, names) * damping(len(names))


@cache
def shipped_vocabulary() -> Vocabulary:
    return Vocabulary(**json.loads(VOCABULARY_FILE.read_bytes()))
