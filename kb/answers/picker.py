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
MAX_DOUBT = 0.35

Weights = Mapping[str, float]


@cache
def fitted_weights() -> Weights:
    return dict(json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))["weights"])


def pick(choices: Sequence[Choice], weights: Weights) -> Turn | None:
    """The likeliest comment, unless the chance that none is the answer exceeds `MAX_DOUBT`."""
    scores = {choice.turn: sum(weights[name] * value for name, value in choice.features.items()) for choice in choices}
    top = max(scores.values())
    odds = {turn: exp(score - top) for turn, score in scores.items()}
    if odds.pop(None, 0.0) > MAX_DOUBT * sum(exp(score - top) for score in scores.values()):
        return None
    return max(odds, key=odds.__getitem__)
