"""The fitted model: a lexicon that scores what a comment says, and a small network that weighs it in its thread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kb.answers.reading import Reading

if TYPE_CHECKING:
    from numpy.typing import NDArray

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")  # remake it with scripts/fit_answers.py
# What the lexicon tells from a comment's words alone, each as log-odds.
SCORES = (
    "answers",  # it is an answer
    "solves",  # the same, were the asker to write it
    "accepted",  # the same, on a Q&A site
    "confirms",  # it says that a fix worked
    "follows",  # the comment before it is an answer
    "settled",  # its thread has an answer
)
OPENING_WORDS = 14  # how a comment begins tells most, so these count a second time
SHORTEST = 5.0  # added to a comment's squared length, so that one word alone is not loud


def terms_of(reading: Reading) -> set[str]:
    """What the lexicon may know of a comment: its words, their pairs, and its cues."""
    words = reading.items
    cues = (f"={cue}" for cue in (*reading.cues, *reading.kinds, f"result {reading.result}"))
    return {
        *words,
        *map(" ".join, pairwise(words)),
        *(f"^{w}" for w in words[:OPENING_WORDS]),
        *cues,
    }


@dataclass(frozen=True)
class Lexicon:
    rows: Mapping[str, int]  # of each term in `table`
    table: "NDArray[Any]"  # a term's squared rarity, then what it adds to each of SCORES
    bias: "NDArray[Any]"

    def score(self, reading: Reading) -> dict[str, float]:
        sums = self.table[[self.rows[term] for term in self.rows.keys() & terms_of(reading)]].sum(axis=0, dtype=float)
        return dict(zip(SCORES, (sums[1:] / (sums[0] + SHORTEST) ** 0.5 + self.bias).tolist(), strict=True))


@dataclass(frozen=True)
class Model:
    lexicon: Lexicon
    layers: Sequence["NDArray[Any]"]  # weights and bias of the hidden layer, then of the output
    calibration: Sequence[float]  # see picker.pick

    def judge(self, rows: "NDArray[Any]") -> "NDArray[Any]":
        """For each comment, the log-odds that it beats "none", that it is an answer, and that the asker confirms it."""
        hidden, hidden_bias, output, output_bias = self.layers
        judged: NDArray[Any] = (rows @ hidden + hidden_bias).clip(min=0) @ output + output_bias
        return judged


@cache
def fitted_model() -> Model:
    import numpy as np

    with np.load(WEIGHTS_FILE) as saved:
        terms = saved["terms"].tobytes().decode().split("\n")
        lexicon = Lexicon({term: at for at, term in enumerate(terms)}, saved["table"] * saved["steps"], saved["bias"])
        return Model(lexicon, [saved[f"layer{at}"].astype("f") for at in range(4)], saved["calibration"].tolist())
