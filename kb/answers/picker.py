"""Choosing among a thread's comments and "none" with a fitted linear model."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from math import exp
from pathlib import Path

from kb.answers.conversation import Turn
from kb.answers.features import Choice

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
# A wrong answer costs more trust than a missing one, so "none" wins well before it is as likely as not.
MAX_DOUBT = 0.33
# A comment that says what to do, or why it happens, is of some use even if it did not end the thread.
MAX_DOUBT_OF_ADVICE = 0.5

Weights = Mapping[str, float]


@cache
def fitted_weights() -> Weights:
    return dict(json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))["weights"])


def pick(choices: Sequence[Choice], weights: Weights) -> Turn | None:
    """The likeliest comment, unless it is too likely that none is the answer."""
    scores = {turn: sum(weights[name] * value for name, value in row.items()) for turn, row in choices}
    top = max(scores.values())
    odds = {turn: exp(score - top) for turn, score in scores.items()}
    doubt = odds.get(None, 0.0) / sum(odds.values())
    best = max(filter(None, odds), key=odds.__getitem__, default=None)
    advises = best is not None and not best.by_asker and bool(best.reading.cues & {"instruction", "cause"})
    return best if doubt <= (MAX_DOUBT_OF_ADVICE if advises else MAX_DOUBT) else None
