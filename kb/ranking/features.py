"""The second stage's evidence: how each candidate compares with the query.

Nothing here tells how a thread ended. Its state, reactions and number of comments came after any query in a test.
"""

from dataclasses import dataclass

import numpy as np

from kb.indexing.index import Dense, Index
from kb.indexing.rows import CHINESE, HAS_ERROR
from kb.indexing.terms import CODE, COMMENT, COMMENT_ERROR, ERROR, MAIN_ERROR, OPENING, TITLE, Kind
from kb.ranking.overlap import Overlap
from kb.ranking.query import Query
from kb.ranking.request import Request
from kb.store.arrays import Array
from kb.text.errors import Strength

_ERRORS = MAIN_ERROR | ERROR
_REPLIES = COMMENT | COMMENT_ERROR
_ANYWHERE = OPENING | _REPLIES
_SHORT_MASS = 6.0  # of a query that counts as half short: some fifteen words
_SPECIFIC_PAIRS = 4  # an error of fewer than five words has too many causes
_DAY = 86_400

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


@dataclass(frozen=True)
class Evidence:
    rows: Array
    values: Array  # a row for each candidate, a column for each of FEATURES
    likeness: Array  # of the two whole texts, each way
    verbatim: (
        Array  # near 1 where the query is a specific error and little else, and the candidate has it word for word
    )
    query_mass: float  # how much the query says
    is_vague: bool  # a word or two name a subject, not a problem

    def column(self, name: str) -> Array:
        return self.values[:, FEATURES.index(name)]


def _meaning(index: Index, rows: Array, dense: Dense | None, vector: Array | None) -> Array:
    if dense is None or vector is None:
        return np.zeros(len(rows))
    theirs, ours = index.vectors_of(dense, rows) - dense.mean, vector - dense.mean
    return np.asarray(np.einsum("cd,d->c", theirs, ours) / (np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours)))


def _age(index: Index, rows: Array, request: Request) -> Array:
    """A new report most often repeats a recent one. Without `before`, nothing says when the problem arose."""
    if request.before is None:
        return np.zeros(len(rows))
    return np.asarray(np.log1p((request.before.timestamp() - index.created[rows]) / _DAY))


def _verbatim(query: Query, overlap: Overlap) -> Array:
    specific = min(1.0, overlap.query_pairs(MAIN_ERROR) / _SPECIFIC_PAIRS) * (query.report.strength == Strength.CAUSE)
    error = overlap.coverage(MAIN_ERROR, TITLE | _ERRORS, pairs=True, smoothing=1e-6)
    return np.asarray(specific * error**4 * overlap.coverage(OPENING, OPENING, smoothing=1e-6) ** 2)


def compare(
    index: Index, query: Query, request: Request, rows: Array, dense: Dense | None, vector: Array | None
) -> Evidence:
    overlap = Overlap(index, query.terms, rows)
    # What the asker would say in one line.
    headline = next((fields for fields in (TITLE, MAIN_ERROR) if overlap.query_mass(fields)), OPENING)
    short = 1 / (1 + overlap.query_mass(OPENING) / _SHORT_MASS)
    has_error = bool(query.flags & HAS_ERROR)
    meaning = _meaning(index, rows, dense, vector)
    other_language = ((index.flags[rows] ^ query.flags) & CHINESE > 0) * overlap.query_share(query.spoken)
    headline_words = np.sqrt(overlap.coverage(headline, _ANYWHERE))
    length = np.log1p(overlap.mass(OPENING))
    features = {
        "meaning": meaning,
        "meaning_squared": meaning.clip(0) ** 2,
        "meaning_without_error": meaning * (not has_error),
        "other_language": other_language,
        "meaning_across_languages": meaning * other_language,
        "headline": headline_words,
        "headline_phrases": overlap.coverage(headline, _ANYWHERE, pairs=True),
        "headline_if_short": headline_words * short,
        "words": np.sqrt(overlap.coverage(OPENING, _ANYWHERE)),
        "length": length,
        "length_if_short": length * short,
        "error_words": overlap.coverage(MAIN_ERROR, OPENING, pairs=True) ** 2,
        "error_line": overlap.rarest(Kind.SIGNATURE, MAIN_ERROR, OPENING),
        "has_error_too": (index.flags[rows] & HAS_ERROR > 0) * has_error,
        "error_code": overlap.rarest(Kind.ERROR_CODE, OPENING, OPENING),
        "code": np.sqrt(overlap.cosine(CODE, CODE)),
        "comments": np.sqrt(overlap.cosine(OPENING, _REPLIES)),
        "comment_errors": np.sqrt(overlap.cosine(_ERRORS, COMMENT_ERROR)),
        "age": _age(index, rows, request) * short,
    }
    values = np.stack([features[name] for name in FEATURES], axis=1).astype(np.float64)
    likeness, is_vague = overlap.cosine(OPENING, OPENING), overlap.query_pairs(OPENING) < 2
    return Evidence(rows, values, likeness, _verbatim(query, overlap), overlap.query_mass(OPENING), is_vague)
