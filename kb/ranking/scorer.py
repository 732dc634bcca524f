"""The weights that turn evidence into a score and a confidence. `scripts/fit_ranking.py` fits the shipped ones."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from kb.ranking.confidence import CUES, cues
from kb.ranking.features import FEATURES, SIGNALS, Evidence
from kb.store import Store
from kb.store.arrays import Array

CONFIDENT = 0.65  # what a bot may post; docs/benchmarks.md has the precision and coverage that it gives
_VAGUE_SHARE = 0.5  # of its confidence that a vague query keeps, so that it is never confident
SHIPPED = Path(__file__).with_name("weights.json")
TUNED = "tuned"  # the store's records of `kb tune`, by `weights_name`


@dataclass(frozen=True)
class Weights:
    score: Array  # one for each of FEATURES
    confidence: Array  # one for each of CUES

    @classmethod
    def from_dict(cls, values: Mapping[str, Mapping[str, float]]) -> Self:
        """By name, so that tuned weights outlive a release that adds or drops a feature."""
        return cls(
            np.array([values["score"].get(name, 0.0) for name in FEATURES]),
            np.array([values["confidence"].get(name, 0.0) for name in CUES]),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "score": dict(zip(FEATURES, self.score.round(3).tolist(), strict=True)),
            "confidence": dict(zip(CUES, self.confidence.round(3).tolist(), strict=True)),
        }

    def scores(self, evidence: Evidence) -> Array:
        # Rounded, so that copies of one report tie whatever order their terms were summed in.
        return np.asarray((evidence.values * self.score).sum(axis=1).round(4))

    def confidences(self, evidence: Evidence, scores: Array) -> Array:
        """No candidate is given more than one that scores above it."""
        chances = 1 / (1 + np.exp(-cues(evidence, scores) @ self.confidence))
        order = np.lexsort((-chances, -scores))
        chances[order] = np.minimum.accumulate(chances[order])
        return np.asarray((chances * (_VAGUE_SHARE if evidence.is_vague else 1)).round(3))

    def explain(self, evidence: Evidence, place: int) -> dict[str, float]:
        """What each signal gave this candidate beyond the average one."""
        gains = dict(zip(FEATURES, (evidence.values[place] - evidence.values.mean(axis=0)) * self.score, strict=True))
        return {signal: round(float(sum(gains[name] for name in names)), 2) + 0 for signal, names in SIGNALS.items()}


def weights_name(model: str | None) -> str:
    """`model` is None for a search by keywords only."""
    return model or "keywords"


@cache
def shipped_weights(has_vectors: bool) -> Weights:
    return Weights.from_dict(json.loads(SHIPPED.read_bytes())["vectors" if has_vectors else "keywords"])


def load_weights(store: Store, model: str | None) -> Weights:
    tuned = store.record(TUNED, weights_name(model))
    return Weights.from_dict(tuned) if tuned else shipped_weights(model is not None)
