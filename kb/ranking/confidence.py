"""What the confidence model looks at: how close a candidate is, and how far it stands out from the others."""

import numpy as np

from kb.indexing.arrays import Array
from kb.ranking.features import Evidence

CUES = (
    "bias",
    "margin",
    "margin_over_crowd",
    "meaning",
    "headline",
    "headline_phrases",
    "words",
    "likeness",
    "error_words",
    "error_line",
    "verbatim",
    "query_size",
    "pool_size",
)
_CROWD = slice(3, 10)  # the ranks that show what a merely related thread scores
_MAX_MARGIN = 6.0  # past this, standing out says only that the home holds nothing else on the subject


def cues(evidence: Evidence, scores: Array) -> Array:
    """A row for each candidate, a column for each of CUES."""
    ranked = np.sort(scores)[::-1]
    rival = np.where(scores == ranked[0], ranked[min(1, len(ranked) - 1)], ranked[0])
    crowd = ranked[_CROWD].mean() if len(ranked) > _CROWD.start else ranked[-1]
    own = {
        "bias": 1.0,
        "margin": np.tanh((scores - rival) / 2),
        "margin_over_crowd": np.tanh((scores - crowd) / _MAX_MARGIN),
        "likeness": evidence.likeness,
        "verbatim": evidence.verbatim,
        "query_size": np.log(evidence.query_mass + 0.1),
        "pool_size": np.log(evidence.pool + 10),
    }
    columns = [np.broadcast_to(own[name], scores.shape) if name in own else evidence.column(name) for name in CUES]
    return np.stack(columns, axis=1)
