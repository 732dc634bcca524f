"""What the confidence model looks at: how close a candidate is, and how far it stands out from the others."""

import numpy as np

from kb.ranking.features import Evidence
from kb.store.arrays import Array

CUES = (
    "bias",
    "margin",
    "margin_over_crowd",
    "meaning",
    "headline_phrases",
    "words",
    "likeness",
    "error_line",
    "verbatim",
    "query_size",
)
VERBATIM = 0.8  # from here, a candidate has the query's error word for word
_CROWD = slice(3, 10)  # the ranks that show what a merely related thread scores
_MAX_MARGIN = 6.0  # past this, standing out says only that the home holds nothing else on the subject


def _margins(scores: Array, others: Array) -> Array:
    """Two rows: each score less that of its best rival among `others`, and less that of their crowd."""
    ranked = np.sort(others)[::-1]
    rival = np.where(scores == ranked[0], ranked[min(1, len(ranked) - 1)], ranked[0])
    crowd = ranked[_CROWD].mean() if len(ranked) > _CROWD.start else ranked[-1]
    return np.stack([scores - rival, scores - crowd])


def cues(evidence: Evidence, scores: Array) -> Array:
    """A row for each candidate, a column for each of CUES."""
    margins = _margins(scores, scores)
    # Threads that all have the pasted error word for word bear each other out; they are no rivals.
    is_verbatim = evidence.verbatim >= VERBATIM
    if is_verbatim.any():
        margins[:, is_verbatim] = np.inf if is_verbatim.all() else _margins(scores[is_verbatim], scores[~is_verbatim])
    own = {
        "bias": 1.0,
        "margin": np.tanh(margins[0] / 2),
        "margin_over_crowd": np.tanh(margins[1] / _MAX_MARGIN),
        "likeness": evidence.likeness,
        "verbatim": evidence.verbatim,
        "query_size": np.log(evidence.query_mass + 0.1),
    }
    columns = [np.broadcast_to(own[name], scores.shape) if name in own else evidence.column(name) for name in CUES]
    return np.stack(columns, axis=1)
