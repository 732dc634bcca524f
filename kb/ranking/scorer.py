"""From a search's evidence to each candidate thread's score and confidence.

The score is a weighted sum of features, and orders the candidates. The confidence is a logistic regression on cues,
and grades them. `scripts/fit/ranking.py` fits the shipped weights of both, and `kb tune` a home's own.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from kb.arrays import Array, logistic
from kb.language import say
from kb.ranking.evidence import FORMS, Evidence
from kb.results import Note
from kb.store import Store

_SHORT_MASS = 6.0  # A query of this mass, some fifteen words, counts as half short.
_SPECIFIC_MASS = 3.0  # An error of this mass says enough to have only a few causes.
_ELSEWHERE = 0.1  # A cosine with a thread's passage or fix counts this much less than one with its report's start.
_LEAD = 8.0  # The higher this is, the faster a candidate falls behind the one that is closest in meaning.

# The score's features, grouped under the signals that `--explain` shows.
SIGNALS = {
    "meaning": (
        "meaning",
        "meaning_squared",
        "meaning_without_error",
        "meaning_if_short",
        "meaning_lead",
        "distinct_meaning",
    ),
    "language": ("other_language", "meaning_across_languages", "other_language_if_needless"),
    "headline": (
        "headline",
        "headline_phrases",
        "headline_if_short",
        "headline_in_title",
        "rare_phrases",
        "their_title",
    ),
    "words": (
        "words",
        "plain_words",
        "words_without_error",
        "phrases",
        "prose",
        "length",
        "length_if_short",
    ),
    "error": ("error_anywhere", "error_line_anywhere", "aligned", "exact_error", "rare_error", "has_error_too"),
    "differences": ("conflicts",),
    "error_code": ("error_code",),
    "code": ("code", "stack"),
    "comments": ("comments", "replies_length"),
    "duplicates": ("copies",),
    "version": ("version_fit",),
    "age": ("age", "age_if_short"),
}
FEATURES = tuple(name for names in SIGNALS.values() for name in names)
# Only these may be fitted to a negative weight. The others are likenesses, and counting one against a thread would
# not carry over to new projects.
EITHER_WAY = (
    "meaning_if_short",
    "other_language",
    "headline_if_short",
    "length",
    "length_if_short",
    "has_error_too",
    "age",
    "age_if_short",
)
# The labels say little about these weights, so they are set and not fitted.
SET_WEIGHTS = {
    "copies": 1.0,  # A thread's odds are then proportional to how often its problem was reported.
    "conflicts": -0.7,
    "version_fit": 0.5,
    "replies_length": 0.13,  # Of two equal matches, the one that someone replied to is of more use.
    "other_language_if_needless": -1.3,
}

# The confidence's features: how close a candidate is, and how far it stands out from the others.
SHARED_CUES = (
    "bias",
    "margin",
    "margin_over_crowd",
    "meaning",
    "other_language",
    "likeness",
    "comments",
    "headline_missing",
    "rare_phrases",
    "their_title",
    "error_anywhere",
    "same_error",
    "verbatim",
    "conflicts",
    "frames",
    "size",
    "error_share",
)
# Each form of query has its own correction to each weight.
CUES = (*SHARED_CUES, *(f"{name}, {form}" for form in FORMS for name in SHARED_CUES))
_CROWD = slice(3, 10)  # the ranks that show what a merely related thread scores
_MAX_MARGIN = 6.0  # past this, standing out says only that the home holds nothing else on the subject

_NAMES = {"score": FEATURES, "same": CUES, "related": CUES}

SHIPPED = Path(__file__).with_name("weights.json")
TUNED = "tuned"  # the store's records of `kb tune`, by `weights_name`
_TOLERANCE = 0.01  # Rounding moves a vector's component by less than this, and training by more.


def _meaning(evidence: Evidence) -> Array:
    """The query's cosine with each thread: with its report's start, or with another text that is clearly closer."""
    meaning, elsewhere = evidence.measures["meaning"], evidence.measures["meaning_elsewhere"]
    return np.asarray(np.where(elsewhere > _ELSEWHERE, np.maximum(meaning, elsewhere - _ELSEWHERE), meaning))


def _version_fit(evidence: Evidence) -> Array:
    """How well the versions agree. This only reorders the threads that have the query's error, if any has it."""
    fit, same = evidence.measures["version_fit"], evidence.measures["same_error"]
    return np.asarray((fit - fit[same > 0].min()) * same if same.any() else fit)


def features(evidence: Evidence) -> Array:
    """A row for each candidate, a column for each of FEATURES."""
    of, traits = evidence.measures, evidence.traits
    short, error = 1 / (1 + traits.mass / _SHORT_MASS), traits.certainty
    meaning, other_language, length = _meaning(evidence), of["other_language"], np.log1p(of["length"])
    made = {
        **{name: np.sqrt(of[name]) for name in ("headline", "words", "phrases", "prose", "code", "stack", "comments")},
        **{name: np.log1p(of[name]) for name in ("rare_phrases", "replies_length", "copies")},
        "meaning": meaning,
        "meaning_squared": meaning.clip(0) ** 2,
        "meaning_without_error": meaning * (1 - error),
        "meaning_if_short": meaning * short,
        "meaning_lead": np.exp(_LEAD * (meaning - meaning.max())) * (1 - error),
        "meaning_across_languages": meaning * other_language,
        # Where a thread has the asker's own words, another language needs no allowance.
        "other_language_if_needless": other_language * (of["headline"] * (other_language == 0)).max() ** 4,
        "headline_if_short": np.sqrt(of["headline"]) * short,
        "headline_in_title": of["headline_in_title"] ** 4,
        "words_without_error": np.sqrt(of["words"]) * (1 - error),
        "length": length,
        "length_if_short": length * short,
        "error_anywhere": of["error_anywhere"] * error,
        "aligned": of["aligned"] ** 2,
        "exact_error": (of["aligned"] > 0.999) * error * min(1.0, traits.error_mass / _SPECIFIC_MASS),
        "rare_error": of["same_error"] * error / np.sqrt(max(1.0, of["same_error"].sum())),
        "has_error_too": of["has_error"] * error,
        "version_fit": _version_fit(evidence),
        "age_if_short": of["age"] * short,
    }
    columns = of | made
    return np.stack([columns[name] for name in FEATURES], axis=1, dtype=np.float64)


def _margins(scores: Array, others: Array) -> Array:
    """Two rows: each score less that of its best rival among `others`, and less that of their crowd."""
    ranked = np.sort(others)[::-1]
    rival = np.where(scores == ranked[0], ranked[min(1, len(ranked) - 1)], ranked[0])
    crowd = ranked[_CROWD].mean() if len(ranked) > _CROWD.start else ranked[-1]
    return np.stack([scores - rival, scores - crowd])


def is_verbatim(evidence: Evidence) -> Array:
    """A mask of the candidates that have the very error which the query is mostly made of."""
    traits = evidence.traits
    return np.asarray(
        (evidence.measures["same_error"] > 0) & (traits.form in ("error line", "log") and not traits.is_generic)
    )


def cues(evidence: Evidence, scores: Array) -> Array:
    """A row for each candidate, a column for each of CUES."""
    of, traits = evidence.measures, evidence.traits
    margins, verbatim = _margins(scores, scores), is_verbatim(evidence)
    # Threads that all have the pasted error bear each other out; they are no rivals.
    if verbatim.any():
        margins[:, verbatim] = np.inf if verbatim.all() else _margins(scores[verbatim], scores[~verbatim])
    made = {
        "bias": 1.0,
        "meaning": _meaning(evidence),
        "margin": np.tanh(margins[0] / 2),
        "margin_over_crowd": np.tanh(margins[1] / _MAX_MARGIN),
        "likeness": np.sqrt(of["likeness"]),
        "comments": np.sqrt(of["comments"]),
        "rare_phrases": np.log1p(of["rare_phrases"]),
        "same_error": of["same_error"] * traits.certainty,
        "verbatim": verbatim,
        "size": np.log(traits.mass + 0.1),
        "error_share": traits.error_share,
    }
    columns = of | made
    shared = np.stack([np.broadcast_to(columns[name], scores.shape) for name in SHARED_CUES], axis=1)
    return np.hstack([shared, *(shared * (form == traits.form) for form in FORMS)])


class Weights(NamedTuple):
    score: Array  # one for each of FEATURES
    same: Array  # one for each of CUES: the log-odds that a candidate is the same problem
    related: Array  # likewise, that it is the same problem or has the same symptom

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
        # Naming one's versions changes the order among like threads, and not how like they are.
        scores = (scores - _version_fit(evidence) * self.score[FEATURES.index("version_fit")]).round(3)
        logits = np.einsum("cn,mn->cm", cues(evidence, scores), [self.same, self.related])
        chances = logistic(logits)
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


def weights_name(model: str | None) -> str:
    """The name under which the store keeps tuned weights. `model` is None for a search by keywords only."""
    return model or "keywords"


def fingerprint(probes: Array | None) -> list[float]:
    """A few numbers that tell one encoder from another, under whatever name. Keywords alone have none."""
    return [] if probes is None else [round(float(value), 4) for value in probes[:4, :6].ravel()]


def _is_for(values: dict[str, Any], encoder: list[float]) -> bool:
    fitted_for = values.get("encoder", [])
    return len(fitted_for) == len(encoder) and np.allclose(fitted_for, encoder, rtol=0, atol=_TOLERANCE)


@cache
def _shipped(has_vectors: bool) -> dict[str, Any]:
    return dict(json.loads(SHIPPED.read_bytes())["vectors" if has_vectors else "keywords"])


@cache
def shipped_weights(has_vectors: bool) -> Weights:
    return Weights.from_dict(_shipped(has_vectors))


def load_weights(store: Store, model: str | None, encoder: list[float], notes: list[Note]) -> Weights:
    """The home's tuned weights if they suit this release and encoder, else the shipped ones. It may add to `notes`."""
    if tuned := store.record(TUNED, weights_name(model)):
        if Weights.can_read(tuned) and _is_for(tuned, encoder):
            return Weights.from_dict(tuned)
        message = say(
            "The weights from `kb tune` were fitted for another release or model and are set aside; "
            "run `kb tune` again, or `kb tune --reset`."
        )
        notes.append(Note("tuning_set_aside", message))
    if not _is_for(_shipped(model is not None), encoder):
        message = say(
            "Grades are not calibrated for the model {model}, so the bot stays silent; `kb tune` calibrates them.",
            model=model,
        )
        notes.append(Note("uncalibrated", message))
    return shipped_weights(model is not None)
