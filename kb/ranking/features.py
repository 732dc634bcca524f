"""What the scorer looks at: the evidence, bent and crossed so that a weighted sum of it ranks well."""

import numpy as np

from kb.ranking.evidence import Evidence
from kb.store.arrays import Array

_SHORT_MASS = 6.0  # of a query that counts as half short: some fifteen words

# The scorer's features, under the signal that `--explain` and the ablation name them by.
SIGNALS = {
    "meaning": ("meaning", "meaning_squared", "meaning_without_error"),
    "language": ("other_language", "meaning_across_languages"),
    "headline": ("headline", "headline_phrases", "headline_if_short"),
    "words": ("words", "length", "length_if_short"),
    "error": ("error_words", "error_line", "has_error_too"),
    "error_code": ("error_code",),
    "code": ("code",),
    "comments": ("comments", "comment_errors"),
    "age": ("age",),
}
FEATURES = tuple(name for names in SIGNALS.values() for name in names)


def features(evidence: Evidence) -> Array:
    """A row for each candidate, a column for each of FEATURES."""
    of, traits = evidence.measures, evidence.traits
    short, has_error = 1 / (1 + traits.mass / _SHORT_MASS), traits.certainty > 0
    meaning, length = of["meaning"], np.log1p(of["length"])
    made = {
        **{name: np.sqrt(of[name]) for name in ("headline", "words", "code", "comments", "comment_errors")},
        "meaning_squared": meaning.clip(0) ** 2,
        "meaning_without_error": meaning * (not has_error),
        "meaning_across_languages": meaning * of["other_language"],
        "headline_if_short": np.sqrt(of["headline"]) * short,
        "length": length,
        "length_if_short": length * short,
        "error_words": of["error_words"] ** 2,
        "has_error_too": of["has_error"] * has_error,
        "age": of["age"] * short,
    }
    return np.stack([(of | made)[name] for name in FEATURES], axis=1)
