"""Choosing a log's errors: a softmax over its candidates and "none". scripts/fit_errors.py fits the weights."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kb.text.candidates import Candidate, find_candidates
from kb.text.errors import Strength
from kb.text.lines import Line
from kb.text.traits import Description, describe
from kb.text.vocabulary import Vocabulary, Weights, shipped_vocabulary, total

WEIGHTS_FILE = Path(__file__).with_name("error_weights.json")
_MIN_CERTAINTY = 0.35  # missing an error costs a search more than taking a line of prose for one
_MIN_MARKED_CERTAINTY = 0.03  # for a line that its logger calls an error, or that a compiler gives a place
_PLAIN_WRAPPER = 1.5  # log odds
_SURE = 0.8


@dataclass(frozen=True)
class Choice:
    errors: list[Candidate]  # the most telling first
    wrappers: list[Candidate]  # set aside, since there is a cause
    strength: Strength
    certainty: float


@dataclass(frozen=True)
class Scorer:
    vocabulary: Vocabulary
    weights: Mapping[str, Weights]

    def score(self, each: Description) -> float:
        """The log odds against there being no error at all."""
        traits = self.weights["traits"]
        score = sum(traits.get(name, 0.0) * value for name, value in each.traits.items())
        return score + sum(total(self.weights[bag], names) for bag, names in each.bags.items())

    def choose(self, lines: list[Line]) -> Choice:
        found = find_candidates(lines, self.vocabulary)
        scored = list(zip(map(self.score, describe(lines, found)), found, strict=True))
        scored.sort(key=lambda pair: -pair[0])
        odds = sum(math.exp(min(score, 30)) for score, _ in scored)
        certainty = odds / (1 + odds)
        warnings = [each for _, each in scored if each.shape == "warning"]
        is_marked = any(
            lines[each.place].severe or (each.shape == "located" and each.alarm > -1) for _, each in scored[:1]
        )
        if certainty < (_MIN_MARKED_CERTAINTY if is_marked else _MIN_CERTAINTY):
            return Choice(warnings, [], Strength.WEAK if warnings else Strength.NONE, certainty if warnings else 0.0)
        (_, best), *rest = _cause_first(scored, lines)
        others = [each for score, each in rest if _is_error(each, score, lines[each.place])]
        wrappers = [
            each for _, each in rest if each.wrapping > 0 > best.wrapping and (each.alarm > 0 or each in others)
        ]
        errors = [best, *(each for each in others + warnings if each is not best and each not in wrappers)]
        strength = best.strength or (Strength.CAUSE if certainty > _SURE else Strength.SYMPTOM)
        return Choice(errors, wrappers, Strength.WEAK if best.wrapping > 0 else strength, certainty)


def _cause_first(scored: list[tuple[float, Candidate]], lines: list[Line]) -> list[tuple[float, Candidate]]:
    """A plain wrapper gives way to a line that is marked as an error, however harmless its words."""
    if scored[0][1].wrapping < _PLAIN_WRAPPER:
        return scored
    cause = next((each for _, each in scored if lines[each.place].severe and each.wrapping < -1), None)
    return sorted(scored, key=lambda pair: pair[1] is not cause)


def _is_error(each: Candidate, score: float, line: Line) -> bool:
    """Whether a line that lost is an error all the same."""
    if each.shape in ("source", "warning") or (each.error.endswith(":") and each.end == each.place):
        return False
    signs = [score > 0, each.alarm > 0, each.strength > Strength.WEAK or bool(line.severe)]
    return sum(signs) >= 2


@cache
def shipped_scorer() -> Scorer:
    return Scorer(shipped_vocabulary(), json.loads(WEIGHTS_FILE.read_bytes()))
