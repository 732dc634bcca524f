"""How each candidate compares with the query.

Nothing here tells how a thread ended. Its state, reactions and number of comments would flatter a benchmark, because
they came after the benchmark's queries.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple, Self

import numpy as np

from kb.arrays import Array, offsets_of
from kb.indexing.analysis import CHINESE, HAS_ERROR
from kb.indexing.index import Dense, Index
from kb.indexing.terms import (
    CODE,
    COMMENT,
    COMMENT_ERROR,
    ERROR,
    FRAME,
    KIND_SHIFT,
    MAIN_ERROR,
    OPENING,
    PROSE,
    TITLE,
    Kind,
    Terms,
)
from kb.ranking.differences import Comparison, compare_errors, needs_frames
from kb.ranking.query import Query
from kb.ranking.request import Request
from kb.text.setup import Setup
from kb.text.versions import version_fit

_PAIR_WEIGHT = 0.5
_SMOOTHING = 0.3  # about one fairly rare word: keeps a match of next to nothing from counting as complete
_SIEVE = 1 << 16

Form = Literal["question", "error line", "log", "report"]
FORMS: tuple[Form, ...] = ("question", "error line", "log", "report")

_ERRORS = MAIN_ERROR | ERROR
_REPLIES = COMMENT | COMMENT_ERROR
_ANYWHERE = OPENING | _REPLIES
_QUESTION_MASS = 12.0  # some thirty words
_LINE_SHARE = 0.7  # of a query that is its error and little else
_CERTAIN = 0.85  # below this, a lone line is more likely a sentence about an error than the error
_ALIGNED = 12  # candidates whose error is aligned with the query's, word by word
_NAMED = 4  # those whose names are compared with the query's, when it has no error
_RIDGE, _RIDGE_STEPS = 2.0, 12
_RARE = 5  # threads
_DAY = 86_400
_USUAL_GAP = 30  # days; a search without a date is not made at the very moment of the newest thread
# A new report or error most often repeats a recent one. A question about how something works is nearly timeless.
_AGE_OF_QUESTIONS = 0.15


class Overlap:
    """The terms that the query shares with each candidate. A term weighs the square of its inverse frequency.

    A measure gives one value for each candidate. `ours` names fields of the query, and `theirs` fields of a candidate.
    The mass of a text is the sum of its words' weights.
    """

    def __init__(self, index: Index, query: Terms, rows: Array) -> None:
        held, lengths = index.terms_of(rows)
        self._fields, self._kinds, self._idf = query.fields, query.terms >> KIND_SHIFT, index.idf(query.terms)
        self._is_word = (self._kinds == Kind.WORD) | (self._kinds == Kind.CHARACTER)
        self._frequencies = index.frequencies(query.terms)
        pairs = _PAIR_WEIGHT * (self._kinds == Kind.PAIR)
        self._term_weights = [self._idf**2 * (self._is_word + with_pairs * pairs) for with_pairs in (False, True)]

        # Most of the candidates' terms are not the query's; a table of low bits discards them before the search.
        sieve = np.zeros(_SIEVE, bool)
        sieve[query.terms.astype(np.uint16)] = True
        likely = np.flatnonzero(sieve.take(held.terms.astype(np.uint16)))
        places = np.searchsorted(query.terms, held.terms[likely]).clip(max=len(query.terms) - 1)
        same = query.terms[places] == held.terms[likely]
        self._found = np.zeros((len(rows), len(query.terms)), np.uint8)
        shared, places = likely[same], places[same]
        self._found[lengths.cumsum().searchsorted(shared, side="right"), places] = held.fields[shared]
        for character in np.flatnonzero(self._kinds == Kind.CHARACTER):  # stands in for the word that it is
            word = query.terms == query.terms[character] % (1 << KIND_SHIFT)
            self._found[:, word] |= self._found[:, [character]]

        self.mass = index.masses(rows)

    def _weights(self, fields: int, pairs: bool = False) -> Array:
        return np.asarray(self._term_weights[pairs] * (self._fields & fields > 0))

    def _shared(self, weights: Array, theirs: int) -> Array:
        used = np.flatnonzero(weights)
        return np.asarray(np.einsum("ct,t->c", self._found[:, used] & theirs > 0, weights[used]))

    def query_mass(self, fields: int) -> float:
        return float(self._weights(fields).sum())

    def query_share(self, terms: Array) -> float:
        """How much of the query the masked terms are."""
        weights = self._weights(OPENING)
        return float(weights[terms].sum() / (weights.sum() or 1))

    def query_pairs(self, fields: int) -> int:
        return int(np.count_nonzero((self._kinds == Kind.PAIR) & (self._fields & fields > 0)))

    def coverage(self, ours: int, theirs: int, *, pairs: bool = False, smoothing: float = _SMOOTHING) -> Array:
        """How much of the query's fields `ours` stands in the candidate's fields `theirs`."""
        weights = self._weights(ours, pairs)
        return np.asarray(self._shared(weights, theirs) / (weights.sum() + smoothing))

    def plain_coverage(self, theirs: int) -> Array:
        """As `coverage`, but one rare word counts for less: in a person's own words it may be just a synonym."""
        weights = self._idf * self._is_word
        return np.asarray(self._shared(weights, theirs) / (weights.sum() + _SMOOTHING))

    def cosine(self, ours: int, theirs: int) -> Array:
        weights = self._weights(ours)
        norms = np.sqrt((weights.sum() + _SMOOTHING) * (self.mass[theirs] + _SMOOTHING))
        return np.asarray(self._shared(weights, theirs) / norms)

    def rarest(self, kind: Kind, ours: int, theirs: int) -> Array:
        """The inverse frequency of the rarest shared term of one kind."""
        used = np.flatnonzero((self._kinds == kind) & (self._fields & ours > 0))
        return np.asarray(((self._found[:, used] & theirs > 0) * self._idf[used]).max(axis=1, initial=0))

    def covered(self, ours: int, theirs: int) -> Array:
        """How much of the candidate's fields `theirs` stands in the query's fields `ours`."""
        return np.asarray(self._shared(self._weights(ours), theirs) / (self.mass[theirs] + _SMOOTHING))

    def rare(self, ours: int, theirs: int, kind: Kind, up_to: int) -> Array:
        """How many terms they share that at most `up_to` threads have."""
        return self._shared(
            1.0 * ((self._kinds == kind) & (self._fields & ours > 0) & (self._frequencies <= up_to)), theirs
        )

    def rarest_missing(self, ours: int, theirs: int) -> Array:
        """The inverse frequency of the rarest word that the candidate lacks."""
        used = np.flatnonzero(self._is_word & (self._fields & ours > 0))
        return np.asarray(((self._found[:, used] & theirs == 0) * self._idf[used]).max(axis=1, initial=0))


class Traits(NamedTuple):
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


class Asker(NamedTuple):
    """What is known of one search when its threads have been scored."""

    query: Query
    setup: Setup
    vector: Array | None  # None when keywords alone are used
    evidence: Evidence
    scores: Array
    chances: Array  # for each candidate thread: that it is the same problem, and that it is at least related
    today: float  # in seconds since 1970: the moment from which the age of a remedy is counted


Comparer = Callable[[int], Comparison]  # compares the error of a row's thread with the query's


def comparer(index: Index, query: Query) -> Comparer:
    @cache
    def comparison(row: int) -> Comparison:
        return compare_errors(query.brief, index.briefs_of(np.array([row]))[0], query.is_known)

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


def _meanings(index: Index, rows: Array, dense: Dense | None, vector: Array | None, words: Array) -> dict[str, Array]:
    """The cosines, less what all threads share, with the start of each report and with the best of its other texts."""
    if dense is None or vector is None:
        return {"meaning": np.zeros(len(rows)), "meaning_elsewhere": np.zeros(len(rows))}
    (theirs, counts), ours = index.all_vectors_of(dense, rows), vector - dense.mean
    is_embedded, starts = theirs[:, :8].any(axis=1), offsets_of(counts)[:-1]
    theirs -= dense.mean
    cosines = (
        is_embedded
        * np.einsum("cd,d->c", theirs, ours)
        / (np.sqrt(np.einsum("cd,cd->c", theirs, theirs)) * np.linalg.norm(ours))
    )
    # While a build fills the vectors in, a thread without one is as close in meaning as it is in words.
    meaning = np.where(dense.present[rows], cosines[starts], words)
    cosines[starts] = 0
    return {"meaning": meaning, "meaning_elsewhere": np.maximum.reduceat(cosines, starts)}


def _ridge(vectors: Array, target: Array) -> Array:
    """The weights of a ridge regression, by conjugate gradients: NumPy's solver would wake BLAS's spinning threads."""
    rest = direction = np.einsum("cd,d->c", vectors, target)
    weights = np.zeros_like(rest)
    for _ in range(_RIDGE_STEPS):
        if (size := (rest * rest).sum()) < 1e-12:
            break
        image = np.einsum("cd,d->c", vectors, np.einsum("c,cd->d", direction, vectors)) + _RIDGE * direction
        step = size / (direction * image).sum()
        weights, rest = weights + step * direction, rest - step * image
        direction = rest + (rest * rest).sum() / size * direction
    return np.asarray(weights)


def _distinct_meaning(index: Index, rows: Array, dense: Dense, vector: Array) -> Array:
    """How much of the query each candidate explains that the others do not: its weight in a ridge regression.

    A thread that is close to every question on the subject gets little.
    """
    theirs, ours = index.vectors_of(dense, rows) - dense.mean, vector - dense.mean
    theirs *= dense.present[rows, None] / np.linalg.norm(theirs, axis=1, keepdims=True)
    weights = _ridge(theirs, ours)
    return np.asarray(weights / (np.abs(weights).max() + 1e-9))


def _age(index: Index, rows: Array, request: Request, form: Form) -> Array:
    """The logarithm of the days until `before`, or until the home's newest thread. One without a date is average."""
    now = request.before.timestamp() if request.before else index.newest
    ages = np.log1p((now - index.created[rows]).clip(0) / _DAY + (0 if request.before else _USUAL_GAP))
    is_dated = ~np.isnan(ages)
    ages = np.where(is_dated, ages, ages[is_dated].mean() if is_dated.any() else 0)
    return np.asarray(ages * (_AGE_OF_QUESTIONS if form == "question" and not request.before else 1))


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
        "length": overlap.mass[OPENING],
        "replies_length": overlap.mass[_REPLIES],
        "error_anywhere": overlap.coverage(_ERRORS, _ANYWHERE, pairs=True),
        "error_line_anywhere": overlap.rarest(Kind.SIGNATURE, _ERRORS, _ANYWHERE),
        "error_code": overlap.rarest(Kind.ERROR_CODE, OPENING, OPENING),
        "stack": overlap.cosine(FRAME, FRAME),
        "code": overlap.cosine(CODE, CODE),
        "comments": overlap.cosine(OPENING, _REPLIES),
    }


def _error_measures(index: Index, query: Query, rows: Array, closeness: Array, compared: Comparer) -> dict[str, Array]:
    """How the errors compare word by word. That is slow, so it is done only for the closest candidates."""
    names = ("aligned", "conflicts", "same_error", "same_main_error", "frames", "version_fit")
    values = np.zeros((len(rows), len(names)))
    places = np.sort(np.lexsort((index.keys[rows], closeness))[-_ALIGNED:])
    for place in (places if query.brief.errors else places[np.argsort(closeness[places])[-_NAMED:]]).tolist():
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
    originals, traits = index.originals[rows], _traits(query, overlap)
    measures |= _meanings(index, rows, dense, vector, np.sqrt(measures["likeness"]))
    measures |= dict.fromkeys(("plain_words", "distinct_meaning"), np.zeros(len(rows)))
    if traits.form == "question":
        measures["plain_words"] = overlap.plain_coverage(OPENING)
        if dense and vector is not None:
            measures["distinct_meaning"] = _distinct_meaning(index, rows, dense, vector)
    measures |= _error_measures(index, query, rows, closeness.round(5), compared) | {
        "other_language": ((flags ^ query.flags) & CHINESE > 0) * overlap.query_share(query.spoken),
        "has_error": flags & HAS_ERROR > 0,
        "copies": (index.names[rows][:, None] == originals[originals > 0]).sum(axis=1),
        "age": _age(index, rows, request, traits.form),
    }
    measures = {name: values.astype(np.float32) for name, values in measures.items()}
    return Evidence(rows, measures, traits)
