"""The weights that turn evidence into a score and a confidence. `scripts/fit_ranking.py` fits the shipped ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kb.ranking.confidence import CUES, cues
from kb.ranking.evidence import Evidence
from kb.ranking.features import FEATURES, SIGNALS, features
from kb.store.arrays import Array

_NAMES = {"score": FEATURES, "same": CUES, "related": CUES}


@dataclass(frozen=True)
class Weights:
    score: Array  # one for each of FEATURES
    same: Array  # one for each of CUES: the log-odds that a candidate is the same problem
    related: Array  # likewise, that it is the same problem or has the same symptom

    @classmethod
    def zero(cls) -> Self:
        return cls(**{part: np.zeros(len(names)) for part, names in _NAMES.items()})

    @staticmethod
    def can_read(values: Mapping[str, Any]) -> bool:
        """Whether they were fitted for the features and cues of this release."""
        return all(values.get(part, {}).keys() == set(names) for part, names in _NAMES.items())

    @classmethod
    def from_dict(cls, values: Mapping[str, Mapping[str, float]]) -> Self:
        return cls(**{part: np.array([values[part][name] for name in names]) for part, names in _NAMES.items()})

    def to_dict(self) -> dict[str, Any]:
        return {
            part: dict(zip(names, (getattr(self, part).round(3) + 0).tolist(), strict=True))
            for part, names in _NAMES.items()
        }

    def scores(self, evidence: Evidence) -> Array:
        # Rounded, so that copies of one report tie whatever order their terms were summed in.
        return np.asarray((features(evidence) * self.score).sum(axis=1).round(4))

    def chances(self, evidence: Evidence, scores: Array) -> Array:
        """For each candidate, the chance that it is the same problem, and that it is at least related."""
        logits = np.einsum("cn,mn->cm", cues(evidence, scores), [self.same, self.related])
        chances = 0.5 + 0.5 * np.tanh(logits / 2)
        # No candidate is given more than one that scores above it, unless that one is known to differ.
        order = np.lexsort((-chances[:, 0], -scores))
        limits = np.where(evidence.measures["conflicts"][order, None] > 0, 1, chances[order])
        chances[order] = np.minimum(chances[order], np.minimum.accumulate(limits))
        return np.asarray(chances)

    def explain(self, evidence: Evidence, place: int) -> dict[str, float]:
        """What each signal gave this candidate beyond the average one."""
        values = features(evidence)
        gains = dict(zip(FEATURES, (values[place] - values.mean(axis=0)) * self.score, strict=True))
        return {signal: round(float(sum(gains[name] for name in names)), 2) + 0 for signal, names in SIGNALS.items()}
