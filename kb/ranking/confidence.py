"""What the confidence looks at: how close a candidate is, and how far it stands out from the others."""

import numpy as np

from kb.ranking.evidence import FORMS, Evidence
from kb.store.arrays import Array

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
