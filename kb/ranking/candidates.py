"""The first stage: the threads that pass the filters and come close by keywords or by vector."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from kb.arrays import Array, sums_by, top
from kb.indexing.index import Dense, Index
from kb.indexing.terms import COUNT_WEIGHT, FIELD_WEIGHT, KIND_SHIFT, Kind, filter_terms
from kb.ranking.query import Query
from kb.ranking.request import Request
from kb.store import Store

BY_KEYWORDS, BY_VECTOR, BY_COVERAGE = 100, 80, 20
_COVERED_WORDS = 8  # the rarest of a short query
_SHORT_TERMS = 60
# The rarest terms are read first, until this many postings; commoner ones hardly change who comes close.
_MAX_POSTINGS = 150_000
_MIN_TERMS = 3
_OWN_ANSWERS = 8


def allowed_rows(index: Index, store: Store, request: Request) -> Array:
    """A mask of the rows that pass the filters. A thread without a date passes no date filter."""
    masks = [index.holding_any(filter_terms("label", [label])) for label in request.labels]
    if request.repos:
        masks.append(index.holding_any(filter_terms("repo", (*request.repos, "*"))))  # "*" holds for all
    if request.since:
        masks.append(index.created >= request.since.timestamp())
    if request.before:
        masks.append(index.created < request.before.timestamp())
    if request.exclude:
        masks.append(~np.isin(index.keys, [store.key_of(ref) or 0 for ref in request.exclude]))
    return reduce(np.logical_and, masks, index.live)


def _keyword_matches(index: Index, query: Query) -> tuple[Array, Array]:
    terms = query.terms
    frequencies = index.frequencies(terms.terms)
    order = np.argsort(frequencies, kind="stable")
    affordable = np.searchsorted(np.cumsum(frequencies[order]), _MAX_POSTINGS)
    read = np.sort(order[: max(affordable, np.count_nonzero(frequencies == 0) + _MIN_TERMS)])
    weights = index.idf(terms.terms) ** 2 * FIELD_WEIGHT[terms.fields] * COUNT_WEIGHT[terms.counts]
    return index.keyword_matches(terms.terms[read], weights[read])


def _covering(index: Index, query: Query) -> tuple[Array, Array]:
    """The rows that hold a short query's rarest words, and how much of it each holds, however long the thread is."""
    nothing = np.empty(0, np.int64), np.empty(0)
    if len(query.terms.terms) > _SHORT_TERMS:
        return nothing
    words = query.terms.terms[query.terms.terms >> KIND_SHIFT == Kind.WORD]
    words = words[np.argsort(index.frequencies(words), kind="stable")[:_COVERED_WORDS]]
    words = words[index.frequencies(words).cumsum() <= _MAX_POSTINGS]
    if not len(words):
        return nothing
    held = [index.keyword_matches(words[at : at + 1], np.ones(1, np.float32))[0] for at in range(len(words))]
    rows, shares = sums_by(np.concatenate(held), index.idf(words).repeat([*map(len, held)]))
    return rows, shares.round(5)


def _best(index: Index, rows: Array, scores: Array, count: int) -> Array:
    """The best `count` rows. Copies of one report tie, and their keys decide, so that every build gives the same."""
    if len(rows) <= count:
        return rows
    kept = scores >= scores[top(scores, count)].min()
    rows, scores = rows[kept], scores[kept]
    return np.asarray(rows.take(np.lexsort((index.keys[rows], scores))[-count:]))


def _union(some: Array, others: Array) -> Array:
    """As `np.union1d`, which would slow a cold search by importing NumPy's masked arrays."""
    return np.array(sorted({*some.tolist(), *others.tolist()}), np.int64)


class Candidates:
    """Finds the candidates of one search. It reads the keywords' postings at once, and takes the vector later."""

    def __init__(self, index: Index, query: Query, request: Request, allowed: Array, corrected: Sequence[int]) -> None:
        """`corrected` are the keys of threads that count as resolved, whatever the build saw."""
        self._index, self._request, self._allowed, self._corrected = index, request, allowed, corrected
        self._matching, scores = _keyword_matches(index, query)
        self._scores = scores.round(5)
        self._covering, self._shares = _covering(index, query)

    def likeliest(self, count: int) -> list[int]:
        """The rows that the keywords alone make most likely to be shown, the likeliest first."""
        is_shown = self._allowed.take(self._matching) & ~(self._request.resolved_only & self._is_open(self._matching))
        rows, scores = self._matching[is_shown], self._scores[is_shown]
        best = top(scores, count)
        return list(rows[best[np.argsort(-scores[best])]].tolist())

    def rows(self, dense: Dense | None, vector: Array | None) -> Array:
        """The candidates in ascending order. Unresolved threads are among them, to tell of a known problem."""
        rows = _union(self._near(self._allowed, dense, vector), self._own_answers())
        if self._request.resolved_only and 2 * np.count_nonzero(self._is_open(rows)) > len(rows):
            rows = _union(rows, self._near(self._allowed & ~self._is_open(slice(None)), dense, vector))
        return rows

    def _is_open(self, rows: Array | slice) -> Array:
        return self._index.are_open(rows, self._corrected)

    def _near(self, mask: Array, dense: Dense | None, vector: Array | None) -> Array:
        index, extra = self._index, max(0, 2 * self._request.k - BY_VECTOR)
        passing = mask.take(self._matching)
        rows = _best(index, self._matching[passing], self._scores[passing], BY_KEYWORDS + extra)
        passing = mask.take(self._covering)
        rows = _union(rows, _best(index, self._covering[passing], self._shares[passing], BY_COVERAGE))
        if dense and vector is not None:
            rows = _union(rows, index.nearest(dense, vector - dense.mean, mask, BY_VECTOR + extra))
        return rows

    def _own_answers(self) -> Array:
        """What the project wrote is short, and would be crowded out by the long reports of a common error."""
        index, matching = self._index, self._matching
        is_own = index.are_written(matching, self._corrected) & self._allowed.take(matching)
        return _best(index, matching[is_own], self._scores[is_own], _OWN_ANSWERS)
