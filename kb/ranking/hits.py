"""From ranked rows to hits: load each thread, find its answer, and fold duplicates into their original."""

from dataclasses import dataclass, field, replace

import numpy as np

from kb.answers import Outcome, original_of, resolve
from kb.ids import to_id
from kb.indexing.index import Index
from kb.indexing.rows import UNRESOLVED
from kb.indexing.terms import id_hash
from kb.ranking.differences import Comparison
from kb.ranking.evidence import Comparer, Evidence
from kb.ranking.request import Request
from kb.store import Store
from kb.store.arrays import Array
from kb.threads import Thread

# Scores are log-odds: matches closer than this are equally good, and the one with an answer goes first.
TIE = 0.1
_MAX_EXTRA_LOADS = 6  # past k: to settle a tie, to find other answers to the same error, or to list duplicates


@dataclass(eq=False)
class Match:
    """A hit in the making."""

    place: int  # among the candidates, of the thread that matched
    score: float
    comparison: Comparison
    version_fit: float
    matched: Thread
    shown: Thread  # the original, when the match is a duplicate
    outcome: Outcome
    duplicates: list[str] = field(default_factory=list)

    @property
    def is_unresolved(self) -> bool:
        return self.shown.state == "open" and self.outcome.answer is None and self.shown.correction is None


class Gatherer:
    def __init__(
        self, index: Index, store: Store, request: Request, evidence: Evidence, scores: Array, compared: Comparer
    ) -> None:
        self._index, self._store, self._request = index, store, request
        self._evidence, self._scores, self._compared = evidence, scores, compared
        self._excluded = {to_id(ref).lower() for ref in request.exclude}
        self._repos = {repo.lower() for repo in request.repos}
        self.best: Match | None = None  # resolved or not

    def _visible(self, ref: str) -> Thread | None:
        """A link leads to no thread that the search excludes or that is later than its `before`."""
        thread, before = self._store.get(ref), self._request.before
        if thread is None or thread.id.lower() in self._excluded or thread.url in self._request.exclude:
            return None
        return None if before and thread.created_at and thread.created_at >= before else thread

    def _thread(self, row: int) -> Thread | None:
        """None for one that was removed since the build."""
        key = int(self._index.keys[row])
        _, thread = self._store.by_keys([key]).get(key, (0, None))
        return thread if thread and id_hash(thread.id) == self._index.names[row] else None

    def _match(self, place: int) -> Match | None:
        row = int(self._evidence.rows[place])
        if (thread := self._thread(row)) is None:
            return None
        outcome = resolve(thread, self._visible)
        fit = float(self._evidence.measures["version_fit"][place])
        own = Match(place, float(self._scores[place]), self._compared(row), fit, thread, thread, outcome)
        original = self._visible(outcome.original) if outcome.original and not thread.correction else None
        if original is None or (self._repos and (original.repo or "").lower() not in self._repos):
            return own
        theirs = resolve(original, self._visible)
        if theirs.answer is None and outcome.answer and not original.correction:
            theirs = replace(theirs, answer=outcome.answer, resolution=outcome.resolution)
        return replace(own, shown=original, outcome=theirs, duplicates=[thread.id])

    def gather(self) -> list[Match]:
        """The best k, and a few more that tie with them or have the query's error. No thread comes twice."""
        k, resolved_only = self._request.k, self._request.resolved_only
        rows, scores = self._evidence.rows, self._scores
        is_open = self._index.flags[rows] & UNRESOLVED > 0
        is_open &= ~np.isin(self._index.keys[rows], self._store.corrected_keys())
        found: dict[str, Match] = {}
        floor = -np.inf
        for place in self._order().tolist():
            if len(found) >= k + _MAX_EXTRA_LOADS:
                break
            if scores[place] < floor and not self._evidence.measures["same_main_error"][place]:
                continue
            # A thread that its flag rules out need not be loaded, unless it is the best of all.
            if self.best and resolved_only and is_open[place]:
                continue
            match = self._match(place)
            self.best = self.best or match
            if match and not (resolved_only and match.is_unresolved):
                first = found.setdefault(match.shown.id, match)
                first.duplicates += [each for each in match.duplicates if each not in first.duplicates]
                if first is match and len(found) == k:
                    floor = scores[place] - TIE
        return sorted(found.values(), key=lambda match: -match.score - _head_start(match))

    def _order(self) -> Array:
        return np.lexsort((-self._index.keys[self._evidence.rows], -self._scores))

    def list_duplicates(self, matches: list[Match]) -> None:
        """Add to each the lower candidates that duplicate it."""
        found, ranked = {match.shown.id: match for match in matches}, self._evidence.rows[self._order()]
        names = [id_hash(each) for match in found.values() for each in (match.shown.id, *match.duplicates)]
        claiming = np.isin(self._index.originals[ranked], names) & ~np.isin(self._index.names[ranked], names)
        for thread in filter(None, map(self._thread, ranked[claiming][:_MAX_EXTRA_LOADS].tolist())):
            if match := found.get(original_of(thread, self._visible) or ""):
                match.duplicates.append(thread.id)


def _head_start(match: Match) -> float:
    """By how much it may trail another in score, and still go first."""
    return TIE if match.outcome.answer else TIE / 2 if match.outcome.fix_url else 0.0
