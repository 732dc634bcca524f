"""The second stage's evidence: how each candidate compares with the query.

Nothing here tells how a thread ended. Its state, reactions and number of comments came after any query in a test.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, Self

import numpy as np

from kb.indexing.index import Dense, Index
from kb.indexing.rows import CHINESE, HAS_ERROR
from kb.indexing.terms import CODE, COMMENT, COMMENT_ERROR, ERROR, FRAME, MAIN_ERROR, OPENING, PROSE, TITLE, Kind
from kb.ranking.differences import Comparison, compare_errors, needs_frames
from kb.ranking.overlap import Overlap
from kb.ranking.query import Query
from kb.ranking.request import Request
from kb.store.arrays import Array
from kb.text.versions import version_fit

Form = Literal["question", "error line", "log", "report"]
FORMS: tuple[Form, ...] = ("question", "error line", "log", "report")

_ERRORS = MAIN_ERROR | ERROR
_REPLIES = COMMENT | COMMENT_ERROR
_ANYWHERE = OPENING | _REPLIES
_QUESTION_MASS = 12.0  # some thirty words
_LINE_SHARE = 0.7  # of a query that is its error and little else
_CERTAIN = 0.85  # below this, a lone line is more likely a sentence about an error than the error
_ALIGNED = 16  # candidates whose error is aligned with the query's, word by word
_RARE = 5  # threads
_DAY = 86_400


@dataclass(frozen=True)
class Traits:
    """What a query is like, whatever it is compared with."""

    form: Form
    mass: float  # how much it says
    error_share: float  # how much of that is its main error
    error_mass: float
    certainty: float  # that its main error is one; 0 without any
    is_generic: bool  # its error could have any cause
    is_vague: bool  # a word or two name a subject, not a problem


@dataclass(frozen=True)
class Evidence:
    rows: Array
    measures: dict[str, Array]  # each has a value for each of `rows`
    traits: Traits

    def take(self, places: Array) -> Self:
        measures = {name: values[places] for name, values in self.measures.items()}
        return replace(self, rows=self.rows[places], measures=measures)


Comparer = Callable[[int], Comparison]  # for a row


def comparer(index: Index, query: Query) -> Comparer:
    @cache
    def comparison(row: int) -> Comparison:
        return compare_errors(query.brief, index.briefs_of(np.array([row]))[0]) if query.brief.errors else Comparison()

    return comparison


def _traits(query: Query, overlap: Overlap) -> Traits:
    report, mass, error_mass = query.report, overlap.query_mass(OPENING), overlap.query_mass(MAIN_ERROR)
    share = error_mass / (mass or 1)
    form: Form = "report"
    if report.errors and share >= _LINE_SHARE:
        form = "error line" if report.certainty >= _CERTAIN else "question"
    elif report.errors and not report.title:
        form = "log"
    elif mass < _QUESTION_MASS and not (report.title and (report.prose or report.code)):
        form = "question"
    is_generic = bool(report.errors) and needs_frames(report.errors[0])
    is_vague = overlap.query_pairs(OPENING) < 2
    return Traits(form, mass, share, error_mass, report.certainty, is_generic, is_vague)


def _meaning(index: Index, rows: Array, dense: Dense | None, vector: Array | None, words: Array) -> Array:
    """The cosine of the vectors, less what all threads share."""
    if dense is None or vector is None:
        return np.zeros(len(rows))
    theirs, ours = index.vectors_of(dense, rows) - dense.mean, vector - dense.mean
    meaning = np.einsum("cd,d->c", theirs, ours) / (np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours))
    # While a build fills the vectors in, a thread without one is as close in meaning as it is in words.
    return np.where(dense.present[rows], meaning, words)


def _age(index: Index, rows: Array, request: Request) -> Array:
    """A new report most often repeats a recent one. Without `before`, nothing says when the problem arose."""
    if request.before is None:
        return np.zeros(len(rows))
    return np.asarray(np.log1p((request.before.timestamp() - index.created[rows]) / _DAY))


def _word_measures(overlap: Overlap) -> dict[str, Array]:
    # What the asker would say in one line.
    headline = next((fields for fields in (TITLE, MAIN_ERROR) if overlap.query_mass(fields)), OPENING)
    return {
        "headline": overlap.coverage(headline, _ANYWHERE),
        "headline_phrases": overlap.coverage(headline, _ANYWHERE, pairs=True),
        "headline_in_title": overlap.coverage(headline, TITLE, smoothing=1e-6),
        "headline_missing": overlap.rarest_missing(headline, _ANYWHERE),
        "rare_phrases": overlap.rare(headline, OPENING, Kind.PAIR, _RARE),
        "words": overlap.coverage(OPENING, _ANYWHERE),
        "phrases": overlap.coverage(OPENING, OPENING, pairs=True),
        "likeness": overlap.cosine(OPENING, OPENING),
        "prose": overlap.cosine(PROSE, PROSE),
        "their_title": overlap.covered(OPENING, TITLE),
        "length": overlap.mass(OPENING),
        "replies_length": overlap.mass(_REPLIES),
        "error_anywhere": overlap.coverage(_ERRORS, _ANYWHERE, pairs=True),
        "error_line_anywhere": overlap.rarest(Kind.SIGNATURE, _ERRORS, _ANYWHERE),
        "error_code": overlap.rarest(Kind.ERROR_CODE, OPENING, OPENING),
        "stack": overlap.cosine(FRAME, FRAME),
        "code": overlap.cosine(CODE, CODE),
        "comments": overlap.cosine(OPENING, _REPLIES),
    }


def _error_measures(index: Index, query: Query, rows: Array, closeness: Array, compared: Comparer) -> dict[str, Array]:
    """Aligning is slow, so only the closest candidates are; the others have another error anyway."""
    names = ("aligned", "conflicts", "same_error", "same_main_error", "frames", "version_fit")
    values = np.zeros((len(rows), len(names)))
    places = np.sort(np.lexsort((index.keys[rows], closeness))[-_ALIGNED:])
    if query.brief.errors:
        for place in places.tolist():
            each = compared(int(rows[place]))
            values[place, :-1] = each.likeness, bool(each.differences), each.is_same, each.is_same_main, each.frames
    if query.brief.versions:
        values[places, -1] = [
            version_fit(query.brief.versions, each.versions) for each in index.briefs_of(rows[places])
        ]
    return dict(zip(names, values.T, strict=True))


def weigh(
    index: Index,
    query: Query,
    request: Request,
    rows: Array,
    dense: Dense | None,
    vector: Array | None,
    compared: Comparer,
) -> Evidence:
    overlap = Overlap(index, query.terms, rows)
    measures, flags = _word_measures(overlap), index.flags[rows]
    closeness = 2 * overlap.coverage(MAIN_ERROR, TITLE | _ERRORS) + np.sqrt(measures["words"])
    originals = index.originals[rows]
    measures |= _error_measures(index, query, rows, closeness.round(5), compared) | {
        "meaning": _meaning(index, rows, dense, vector, np.sqrt(measures["likeness"])),
        "other_language": ((flags ^ query.flags) & CHINESE > 0) * overlap.query_share(query.spoken),
        "has_error": flags & HAS_ERROR > 0,
        "copies": (index.names[rows][:, None] == originals[originals > 0]).sum(axis=1),
        "age": _age(index, rows, request),
    }
    measures = {name: values.astype(np.float32) for name, values in measures.items()}
    return Evidence(rows, measures, _traits(query, overlap))
