"""The second stage's evidence: how each candidate compares with the query, field by field."""

from dataclasses import dataclass

import numpy as np

from kb.indexing.arrays import Array
from kb.indexing.index import Dense, Index
from kb.indexing.terms import COUNT_WEIGHT, FIELD_WEIGHT
from kb.ranking.query import Query


@dataclass(frozen=True)
class Evidence:
    rows: Array
    values: Array


def compare(index: Index, query: Query, rows: Array, dense: Dense | None, vector: Array | None) -> Evidence:
    q = query.terms
    d, lengths = index.terms_of(rows)
    owner = np.repeat(np.arange(len(rows)), lengths)
    a = index.idf(q.terms) * COUNT_WEIGHT[q.counts] * FIELD_WEIGHT[q.fields]
    b = index.idf(d.terms) * COUNT_WEIGHT[d.counts] * FIELD_WEIGHT[d.fields]
    score = np.zeros(len(rows))
    if len(a):
        place = np.searchsorted(q.terms, d.terms).clip(max=len(a) - 1)
        dot = np.bincount(owner, (q.terms[place] == d.terms) * a[place] * b, len(rows))
        score = dot / np.sqrt((a @ a) * np.bincount(owner, b * b, len(rows)) + 1e-9)
    if dense and vector is not None:
        vectors, centred = index.vectors_of(dense, rows) - dense.mean, vector - dense.mean
        score = 0.6 * score + 0.4 * (vectors @ centred) / np.linalg.norm(vectors, axis=1) / np.linalg.norm(centred)
    return Evidence(rows, score[:, None])
