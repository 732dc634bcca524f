"""What the scorer looks at: the evidence, bent and crossed so that a weighted sum of it ranks well."""

import numpy as np

from kb.ranking.evidence import Evidence
from kb.store.arrays import Array

_SHORT_MASS = 6.0  # of a query that counts as half short: some fifteen words
_SPECIFIC_MASS = 3.0  # of an error that has few causes
_LEAD = 8.0  # how fast a candidate falls behind the one that is closest in meaning

# The scorer's features, under the signal that `--explain` and the ablation name them by.
SIGNALS = {
    "meaning": ("meaning", "meaning_squared", "meaning_without_error", "meaning_if_short", "meaning_lead"),
    "language": ("other_language", "meaning_across_languages", "other_language_if_needless"),
    "headline": (
        "headline",
        "headline_phrases",
        "headline_if_short",
        "headline_in_title",
        "rare_phrases",
        "their_title",
    ),
    "words": ("words", "words_without_error", "phrases", "prose", "length", "length_if_short"),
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
# Every other feature is a likeness, and a fit may not count it against a thread: that would not carry to new projects.
EITHER_WAY = (
    "meaning_if_short",
    "other_language",
    "other_language_if_needless",
    "headline_if_short",
    "length",
    "length_if_short",
    "has_error_too",
    "replies_length",
    "age",
    "age_if_short",
)
# Few labels bear on these, so they are set and not fitted. A problem is met in proportion to its reports, hence the 1.
SET_WEIGHTS = {"copies": 1.0, "conflicts": -0.7, "version_fit": 0.5}


def features(evidence: Evidence) -> Array:
    """A row for each candidate, a column for each of FEATURES."""
    of, traits = evidence.measures, evidence.traits
    short, error = 1 / (1 + traits.mass / _SHORT_MASS), traits.certainty
    meaning, other_language, length = of["meaning"], of["other_language"], np.log1p(of["length"])
    made = {
        **{name: np.sqrt(of[name]) for name in ("headline", "words", "phrases", "prose", "code", "stack", "comments")},
        **{name: np.log1p(of[name]) for name in ("rare_phrases", "replies_length", "copies")},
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
        "age_if_short": of["age"] * short,
    }
    columns = of | made
    return np.stack([columns[name] for name in FEATURES], axis=1, dtype=np.float64)
