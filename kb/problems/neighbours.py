"""Which open issues have a likely match, and what that match is.

A whole search for each of hundreds of issues would take too long. So each first gets a few neighbours: by its vector,
for which FAISS compares all pairs, by its rarest words, and by its error. The issues whose neighbours look most
promising are then ranked as a search would rank them, with their stored vector and among their neighbours only.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import log1p

import numpy as np

from kb.arrays import Array, top
from kb.display.phrases import cautions
from kb.indexing.terms import KIND_SHIFT, MAIN_ERROR, OPENING, TITLE, Kind, id_hash
from kb.language import say
from kb.problems.groups import YEAR, Group, Survey
from kb.ranking.differences import Comparison
from kb.ranking.evidence import comparer, weigh
from kb.ranking.query import Query, Question
from kb.ranking.request import Request
from kb.ranking.scorer import fingerprint, load_weights
from kb.text.setup import compare
from kb.threads import Thread

_NEIGHBOURS = 8  # that each of the three ways finds for an issue
_GLANCED = 3  # the first so many of each way decide how promising the issue is
_TERMS_ASKED = 12  # neighbours are found by this many of the rarest words in an issue's title and error
_HEADLINE_WEIGHT = 2.0  # a word counts this much more in the title or the error
_CLOSEST = 4  # neighbours that may become matches
_LEAST_SAME = 0.3  # the least chance that a match is the same problem
_DIFFERS = 0.75  # what is left of that chance for another card, system, cause or subject
_ALIGNED = 0.5  # two errors this alike that differ in a code or a name are two problems
_POSTED_TWICE = 0.9  # someone who knows one issue and opens another sees a difference, unless they are this alike

# What makes a neighbour promising. The weights are set, not fitted: they only decide who is searched for.
_MEANING, _WORDS, _TITLES, _SAME_ERROR, _PER_LOG_YEAR = 5.0, 4.0, 2.5, 1.0, -0.8


@dataclass(frozen=True)
class Match:
    """A thread that may have an issue's problem."""

    row: int
    thread: Thread
    chance: float  # that it is the same problem
    evidence: tuple[str, ...]  # a sentence for each reason


@dataclass(frozen=True)
class _Profile:
    """A report's words, and those of its title, each as ascending terms with weights of unit length."""

    terms: Array
    weights: Array  # a row for each term, and a column for the report and for its title
    asked: Array  # the terms by which its neighbours are found

    def cosines(self, other: "_Profile") -> list[float]:
        if not (len(self.terms) and len(other.terms)):
            return [0.0, 0.0]
        places = other.terms.searchsorted(self.terms).clip(max=len(other.terms) - 1)
        shared = other.terms[places] == self.terms
        return list((self.weights[shared] * other.weights[places[shared]]).sum(axis=0).tolist())


def _knows_of(issue: Thread, other: Thread) -> bool:
    """Whether the issue's reporter wrote the other thread too, or names it."""
    is_named = other.number is not None and re.search(rf"(?:#|/issues/){re.escape(str(other.number))}\b", issue.body)
    return bool(is_named or (issue.author and issue.author == other.author))


class Neighbours:
    """The neighbours of the open issues at `rows`, which must ascend."""

    def __init__(self, survey: Survey, rows: Array) -> None:
        self._survey, self._index = survey, survey.index
        self._dense = dense = survey.opened.dense([])
        model, probes = (self._index.manifest.model, dense.probes) if dense else (None, None)
        self._weights = {
            True: load_weights(survey.store, model, fingerprint(probes), []),
            False: load_weights(survey.store, None, fingerprint(None), []),  # for an issue without a vector
        }
        self._is_allowed = np.zeros(len(self._index.live), bool)
        self._is_allowed[survey.rows] = True
        self._group_of: dict[int, Group] = {row: group for group in survey.groups for row in group.rows}
        self._profiles: dict[int, _Profile] = {}
        self._read_profiles(rows.tolist())
        by_vector = self._by_vector(rows)
        # For each issue, its neighbours by each way of finding them, the closest first.
        self._lists = {row: [by_vector[row], self._by_keywords(row), self._by_error(row)] for row in rows.tolist()}
        self._read_profiles([other for row in self._lists for other in self._nearest(row, _GLANCED)])

    def _read_profiles(self, wanted: Sequence[int]) -> None:
        rows = sorted(set(wanted) - set(self._profiles))
        if not rows:
            return
        held, lengths = self._index.terms_of(np.array(rows))
        kept = np.flatnonzero((held.terms >> KIND_SHIFT == Kind.WORD) & (held.fields & OPENING > 0))
        terms, fields, ends = held.terms[kept], held.fields[kept], kept.searchsorted(lengths.cumsum())
        idf, is_headline = self._index.idf(terms), fields & (TITLE | MAIN_ERROR) > 0
        weights = np.stack([idf * np.where(is_headline, _HEADLINE_WEIGHT, 1), idf * (fields & TITLE > 0)], axis=1)
        telling = idf * is_headline * (self._index.frequencies(terms) > 1)
        for row, start, end in zip(rows, [0, *ends.tolist()], ends.tolist(), strict=False):
            own, rarity = weights[start:end], telling[start:end]
            asked = np.sort(np.argsort(-rarity)[: min(_TERMS_ASKED, np.count_nonzero(rarity))])
            unit = own / (np.sqrt((own**2).sum(axis=0)) + 0.1)
            self._profiles[row] = _Profile(terms[start:end], unit, terms[start:end][asked])

    def _by_vector(self, rows: Array) -> dict[int, list[int]]:
        found: dict[int, list[int]] = defaultdict(list)
        if self._dense:
            ours, theirs, _ = self._index.similar_pairs(self._dense, rows, self._survey.rows, _NEIGHBOURS, 0.0)
            for row, other in zip(ours.tolist(), theirs.tolist(), strict=True):
                found[row].append(other)
        return found

    def _by_keywords(self, row: int) -> list[int]:
        if not len(asked := self._profiles[row].asked):
            return []
        rows, scores = self._index.keyword_matches(asked, self._index.idf(asked) ** 2)
        passing = self._is_allowed[rows] & (rows != row)
        rows, scores = rows[passing], scores[passing]
        best = top(scores, min(_NEIGHBOURS, len(rows))) if len(rows) else np.empty(0, np.int64)
        return list(rows[best[np.argsort(-scores[best], kind="stable")]].tolist())

    def _by_error(self, row: int) -> list[int]:
        """The first report of the issue's problem, and its newest reports."""
        group = self._group_of.get(row)
        return [each for each in (group.rows[-1], *group.rows[:_NEIGHBOURS]) if each != row] if group else []

    def _nearest(self, row: int, count: int | None = None) -> list[int]:
        return sorted({other for its in self._lists[row] for other in its[:count]})

    def _meanings(self, row: int, others: list[int]) -> list[float | None]:
        """The cosines of an issue's vector with those of a few neighbours, or None where either has no vector."""
        dense = self._dense
        if dense is None or not dense.present[row]:
            return [None] * len(others)
        ours, theirs = (self._index.vectors_of(dense, np.array(each)) - dense.mean for each in ([row], others))
        cosines = theirs @ ours[0] / (np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours))
        return [each if has else None for each, has in zip(cosines.tolist(), dense.present[others], strict=True)]

    def promise(self, row: int) -> float:
        """How like the issue its closest neighbour looks."""
        others, created, best = self._nearest(row, _GLANCED), self._survey.created, 0.0
        for other, meaning in zip(others, self._meanings(row, others) if others else (), strict=True):
            words, titles = self._profiles[row].cosines(self._profiles[other])
            has_error = row in self._group_of and self._group_of[row] is self._group_of.get(other)
            likeness = _MEANING * (words if meaning is None else meaning) + _WORDS * words + _TITLES * titles
            years = abs(created[row] - created[other]) / YEAR
            best = max(best, likeness + _SAME_ERROR * has_error + _PER_LOG_YEAR * log1p(years))
        return best

    def matches(self, row: int, issue: Thread) -> tuple[str, list[Match]]:
        """The issue's error line, and the neighbours that a search would take for its problem, best first."""
        survey, index = self._survey, self._index
        cited = map(index.row_of_name, survey.threads.indexed(row).cited)
        rows = sorted({*self._nearest(row), *(each for each in cited if each is not None and self._is_allowed[each])})
        text, splitter = f"{issue.title}\n\n{issue.body}", survey.opened.splitter
        query = Query(Question(text, splitter, index), splitter, index)
        if not (rows and len(query.terms.terms)):
            return "", []
        if len(rows) < _CLOSEST:
            # A match's chance depends on how far it stands out, so a lone neighbour needs others beside it.
            rows = sorted({*rows, *survey.rows[: _CLOSEST + 1].tolist()} - {row})
        dense = self._dense if self._dense and self._dense.present[row] else None
        vector = index.vectors_of(dense, np.array([row]))[0] if dense else None
        compared, weights = comparer(index, query), self._weights[dense is not None]
        evidence = weigh(index, query, Request(text), np.array(rows), dense, vector, compared)
        scores = weights.scores(evidence)
        chances = weights.chances(evidence, scores)[:, 0]
        closest = np.lexsort((-scores, -chances))[:_CLOSEST].tolist()
        found = [self._match(row, issue, rows[at], float(chances[at]), compared(rows[at])) for at in closest]
        return "".join(query.report.errors_as_written[:1]), list(filter(None, found))

    def _match(self, row: int, issue: Thread, other: int, chance: float, errors: Comparison) -> Match | None:
        """None if the neighbour is unlikely to have the issue's problem, or would be no news to its reporter."""
        survey = self._survey
        is_other_error = errors.differences and errors.likeness > _ALIGNED
        if chance < _LEAST_SAME or is_other_error or (thread := survey.threads.at(other)) is None:
            return None
        if survey.is_umbrella(other) or (chance < _POSTED_TWICE and _knows_of(issue, thread)):
            return None
        ours, theirs = survey.threads.indexed(row), survey.threads.indexed(other)
        fit = compare(ours.setup, theirs.setup)
        is_unlike = survey.briefs[row].errors and survey.briefs[other].errors and errors.likeness < _ALIGNED
        chance *= _DIFFERS ** (fit.other_architecture + fit.other_system + bool(errors.differences or is_unlike))
        if chance < _LEAST_SAME:
            return None
        reasons = [say("They are {chance:.0%} likely to be one problem.", chance=min(chance, 0.99))]
        if errors.is_same:
            reasons.append(say("Both report the same error."))
        if cards := [name for name in ours.setup.architectures if name in theirs.setup.architectures]:
            reasons.append(say("Both are on {cards}.", cards=", ".join(cards)))
        if id_hash(thread.id) in ours.cited or id_hash(issue.id) in theirs.cited:
            reasons.append(say("A comment already links them."))
        return Match(other, thread, chance, (*reasons, *cautions(errors.differences, None)))
