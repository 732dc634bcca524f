"""The fitted model: a lexicon that scores what a comment says, and a small network that weighs it in its thread."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from kb.answers.phrases import Speech
from kb.arrays import Array, read_archive

# Remake them with scripts/fit/answers.py.
WEIGHTS_FILES = tuple(Path(__file__).with_name(name) for name in ("lexicon.npz", "network.npz"))
# What a comment does, whatever came of it. scripts/labels/answers/README.md defines each.
ROLES = ("fix", "advice", "cause", "account", "works", "fails", "request", "me_too", "promise", "talk", "closing")
# The lexicon's other scores: it is an answer; a Q&A site would accept it; it is in a thread that has an answer.
SCORES = ("answers", "accepted", "settled", *ROLES)
OPENING_WORDS = 12  # how a comment begins tells most, so these count a second time
SHORTEST = 5.0  # added to a comment's squared length, so that a single word cannot score as high as a sentence


class Terms(NamedTuple):
    """The distinct terms of several texts, text after text."""

    numbers: Array
    owners: Array  # for each term, the place of its text


class Odds(NamedTuple):
    """What the network says of one comment, in log-odds."""

    beats_none: float  # it, rather than no comment at all, is the thread's answer
    as_answer: float  # it is an answer, whatever the others are
    confirmed: float  # the asker confirms it


def terms_of(texts: Sequence[Speech]) -> Terms:
    """The terms are each word, cue and pair of neighbours, and the opening words once more.

    The cues let the lexicon carry what it learns from common phrases over to rare ones and to Chinese.
    """
    lists = [["^", *text.words, "$", *map(str.upper, text.cues), *sorted(text.pasted), "$"] for text in texts]
    words = np.fromiter(map(crc32, "\0".join(chain.from_iterable(lists)).encode().split(b"\0")), np.int64)
    owners = np.arange(len(lists)).repeat([len(each) for each in lists])
    is_opening = np.arange(len(words)) - owners.searchsorted(owners) <= OPENING_WORDS
    pairs, openings = words[:-1] * 1_000_003 + words[1:], words[is_opening] + 1
    numbers = np.concatenate([words, pairs, openings]) & 0xFFFFFFFF
    # With the owner in the upper 32 bits, one sort groups the terms by text and puts repeats side by side.
    keys = np.sort(np.concatenate([owners, owners[:-1], owners[is_opening]]) << 32 | numbers)
    distinct = keys[np.append(True, keys[1:] != keys[:-1])]
    return Terms(distinct.astype(np.uint32), distinct >> 32)


class Model:
    """The lexicon and the network. Their arrays are loaded when a thread first needs them."""

    def __init__(self, load: Callable[[], Mapping[str, Array]]) -> None:
        self._load = load

    @cached_property
    def arrays(self) -> Mapping[str, Array]:
        return self._load()

    @cached_property
    def common(self) -> set[str]:
        """The words that are so common that a reply repeats them by chance."""
        return set(self.arrays["common"].tolist())

    def score(self, terms: Terms) -> Array:
        """For each text, the log-odds of each of SCORES from its words alone."""
        known = self.arrays["terms"]
        rows = known.searchsorted(terms.numbers)
        is_known = known.take(rows, mode="clip") == terms.numbers
        # Every text has the known term "^", so none of these sums is empty.
        starts = terms.owners[is_known].searchsorted(np.arange(terms.owners[-1] + 1))
        sums = np.add.reduceat(self.arrays["table"].take(rows[is_known], 0), starts, dtype=np.int32)
        # A term's row holds its squared rarity, then what it adds to each score, both in whole steps.
        sums = sums * self.arrays["steps"]
        return np.asarray(sums[:, 1:] / np.sqrt(sums[:, :1] + SHORTEST) + self.arrays["bias"])

    def judge(self, rows: Array) -> list[Odds]:
        """`rows` describe a thread's comments, as `features.rows_of` gives them."""
        hidden = (rows @ self.arrays["hidden"] + self.arrays["hidden_bias"]).clip(min=0)
        return [Odds(*each) for each in (hidden @ self.arrays["output"] + self.arrays["output_bias"]).tolist()]


def load_arrays(files: Sequence[Path] = WEIGHTS_FILES) -> dict[str, Array]:
    saved = {name: each for file in files for name, each in read_archive(file).items()}
    arrays = {name: each.astype(np.float32) if each.dtype == np.float16 else each for name, each in saved.items()}
    return arrays | {"table": np.ascontiguousarray(arrays["table"])}  # it is saved by column, and read by row


@cache
def fitted_model() -> Model:
    return Model(load_arrays)
