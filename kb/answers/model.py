"""The fitted model: a lexicon that scores what a comment says, and a small network that weighs it in its thread."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kb.answers.reading import Reading

if TYPE_CHECKING:
    from numpy.typing import NDArray

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")  # remake it with scripts/fit_answers.py
OPENING_WORDS = 14  # how a comment begins tells most, so these count a second time
SHORTEST = 5.0  # added to a comment's squared length, so that one word alone is not loud


def terms_of(reading: Reading) -> set[str]:
    """What the lexicon may know of a comment: its words, their pairs, and its cues."""
    words = reading.items
    cues = (f"={cue}" for cue in (*reading.cues, *reading.kinds, f"result {reading.result}"))
    return {*words, *map(" ".join, pairwise(words)), *(f"^{word}" for word in words[:OPENING_WORDS]), *cues}


class Model(NamedTuple):
    terms: Mapping[str, int]  # the row of each in `table`
    table: "NDArray[Any]"  # a term's squared rarity, then what it adds to each score
    bias: "NDArray[Any]"
    layers: Sequence["NDArray[Any]"]  # weights and bias of the hidden layer, then of the output
    calibration: Sequence[float]  # a weight for each of a pick's signs

    def score(self, reading: Reading) -> "NDArray[Any]":
        """Log-odds from its words alone. It: is an answer; would be from the asker; would be accepted on a Q&A site;
        says that a fix worked; follows an answer; is in a thread that has one."""
        rows = [row for row in map(self.terms.get, terms_of(reading)) if row is not None]
        sums = self.table.take(rows, axis=0).sum(axis=0, dtype=float)
        scores: NDArray[Any] = sums[1:] / (sums[0] + SHORTEST) ** 0.5 + self.bias
        return scores

    def judge(self, rows: "NDArray[Any]") -> Sequence[Sequence[float]]:
        """For each comment, the log-odds that it beats "none", that it is an answer, and that the asker confirms it."""
        hidden, hidden_bias, output, output_bias = self.layers
        return list(((rows @ hidden + hidden_bias).clip(min=0) @ output + output_bias).tolist())


@cache
def fitted_model() -> Model:
    import numpy as np

    with np.load(WEIGHTS_FILE) as saved:
        terms = {term: at for at, term in enumerate(saved["terms"].tobytes().decode().split("\n"))}
        table = np.ascontiguousarray(saved["table"] * saved["steps"])
        layers = [saved[f"layer{at}"].astype("f") for at in range(4)]
        return Model(terms, table, saved["bias"], layers, saved["calibration"].tolist())
