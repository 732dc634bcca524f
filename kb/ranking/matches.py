"""From scored rows to graded matches: the closest threads in the scorer's order, with duplicates folded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise

import numpy as np

from kb.answers import Outcome, Own, Resolver, read_thread
from kb.ids import to_id
from kb.indexing.analysis import OWN_ANSWER
from kb.indexing.index import Index
from kb.indexing.remedies import Remedies
from kb.indexing.terms import id_hash
from kb.language import say
from kb.ranking.differences import Comparison
from kb.ranking.evidence import Asker, Comparer
from kb.ranking.headings import Fit, fit_of
from kb.ranking.request import Request
from kb.ranking.snippet import title_of
from kb.results import Grade, Note
from kb.store import Store
from kb.text.names import Role, identity, tokens_of
from kb.text.setup import Setup, compare
from kb.threads import Thread

# docs/benchmarks.md has the precision and coverage that these give.
CONFIDENT = 0.65  # the chance of the same problem
RELATED = 0.35  # the chance of at least the same symptom
_DOUBTFUL = 0.45  # the most confidence for an error that differs, or for a query that only names a subject
_OWN = 0.95  # the confidence of the project's own answer to the very error; it is set, not fitted
_HEADING_WORDS = 3  # a shorter heading, such as "Installation", stands in many errors that it is not about
_MAX_EXTRA_LOADS = 6  # threads past k that are read to find the project's own answers, or to list duplicates


class Threads:
    """The threads that one search reads. Each is loaded once, and how it ended is taken from the index."""

    def __init__(self, index: Index, store: Store, request: Request) -> None:
        self.corrected = store.corrected_keys()
        self.resolver = Resolver(self.visible, own=self._own, corrected=self._corrected_threads)
        self._index, self._store, self._request = index, store, request
        self._excluded = {to_id(ref).lower() for ref in request.exclude}
        self._loaded: dict[int, Thread | None] = {}
        self._indexed: dict[int, Remedies] = {}

    def at(self, row: int) -> Thread | None:
        """The thread of a row, or None if it was removed since the build."""
        if row not in self._loaded:
            key = int(self._index.keys[row])
            _, thread = self._store.by_keys([key]).get(key, (0, None))
            self._loaded[row] = thread if thread and id_hash(thread.id) == self._index.names[row] else None
        return self._loaded[row]

    def indexed(self, row: int) -> Remedies:
        """What the index knows of the row's thread: how it ended, its set-up and its remedies."""
        if row not in self._indexed:
            self._indexed[row] = Remedies.from_bytes(self._index.fixes_of(row))
        return self._indexed[row]

    def visible(self, ref: str) -> Thread | None:
        """The thread that a link names, unless the search excludes it or it is later than the search's `before`."""
        row = self._index.row_of_name(id_hash(ref))
        thread = self._store.get(ref) if row is None else self.at(row)
        return thread if thread and self._is_visible(thread) else None

    def _is_visible(self, thread: Thread) -> bool:
        before = self._request.before
        is_excluded = thread.id.lower() in self._excluded or thread.url in self._request.exclude
        return not is_excluded and not (before and thread.created_at and thread.created_at >= before)

    def _own(self, thread: Thread) -> Own:
        row = self._index.row_of_name(id_hash(thread.id))
        return read_thread(thread).own if row is None else Own.from_json(self.indexed(row).own, thread)

    def _corrected_threads(self) -> Iterator[Thread]:
        """Only a duplicate's correction can reach other threads, so the rest are not read."""
        rows = [row for row in map(self._index.row_of_key, self.corrected) if row is not None]
        threads = (self.at(row) for row in rows if self._index.originals[row])
        return (thread for thread in threads if thread and self._is_visible(thread))


@dataclass(eq=False)
class Match:
    """A hit in the making."""

    place: int  # among the candidates, of the thread that matched
    comparison: Comparison
    confidence: float
    grade: Grade
    matched: Thread
    shown: Thread  # the original, when the match is a duplicate
    outcome: Outcome
    duplicates: list[str] = field(default_factory=list)
    is_own: bool = False  # the project has given its own answer to this very problem

    @property
    def is_unresolved(self) -> bool:
        return self.shown.state == "open" and self.outcome.answer is None and self.shown.correction is None


class Matcher:
    """Turns the scored candidates of one search into matches, reading only the threads that it needs."""

    def __init__(self, index: Index, threads: Threads, request: Request, asker: Asker, compared: Comparer) -> None:
        self._index, self._threads, self._request, self._compared = index, threads, request, compared
        self._query, self._setup = asker.query, asker.setup
        self._evidence, self._chances = asker.evidence, asker.chances
        self._order = np.lexsort((-index.keys[asker.evidence.rows], -asker.scores))  # places, the best first
        self._written_errors = [*self._query.report.errors_as_written, request.text.strip().partition("\n")[0]]

    def _graded(self, place: int, comparison: Comparison) -> tuple[float, Grade]:
        (same, related), traits = self._chances[place].tolist(), self._evidence.traits
        if comparison.differences or traits.is_vague:
            same = min(same, _DOUBTFUL)
        # Whatever the odds, a thread is worth showing if it has the very error, or all of a few words in its title.
        has_error = comparison.is_same and (traits.form == "error line" or not traits.is_generic)
        has_words = traits.form == "question" and self._evidence.measures["headline_in_title"][place] > 0.99
        is_related = max(same, related) >= RELATED or has_error or has_words
        same = round(same, 3)
        return same, "same" if same >= CONFIDENT else "related" if is_related else "weak"

    def _match(self, place: int) -> Match | None:
        row = int(self._evidence.rows[place])
        if (thread := self._threads.at(row)) is None or self._does_not_hold(row, thread):
            return None
        comparison, outcome = self._compared(row), self._threads.resolver.resolve(thread)
        if not self._fit(row).holds:  # a FAQ's entry about another file or port may still be worth reading
            confidence, grade = self._graded(place, comparison)
            grade = "related" if grade == "same" else grade
            return Match(place, comparison, min(confidence, _DOUBTFUL), grade, thread, thread, outcome)
        match = Match(place, comparison, *self._graded(place, comparison), thread, thread, outcome)
        original = self._threads.visible(outcome.original) if outcome.original and not thread.correction else None
        repos = {repo.lower() for repo in self._request.repos}
        if original and (not repos or (original.repo or "").lower() in repos):
            theirs = self._threads.resolver.resolve(original)
            if theirs.answer is None and outcome.answer and not original.correction:
                theirs = replace(theirs, answer=outcome.answer, resolution=outcome.resolution)
            match = replace(match, shown=original, outcome=theirs, duplicates=[thread.id])
        answer = match.outcome.answer
        is_written = answer and (answer.kind == "curated" or self._index.flags[row] & OWN_ANSWER)
        if is_written and (comparison.is_same_main or match.grade == "same" or self._heads_error(row)):
            return replace(match, confidence=max(match.confidence, _OWN), grade="same", is_own=True)
        return match

    def _fit(self, row: int) -> Fit:
        """How the heading of an answer or a FAQ entry fits the query. Other threads have no heading to go by."""
        thread = self._threads.at(row) if self._index.flags[row] & OWN_ANSWER else None
        return fit_of(thread.title, self._written_errors) if thread else Fit(True, 1.0)

    def _heads_error(self, row: int) -> bool:
        """Whether an answer or a FAQ entry is headed by the query's error, or by a telling stretch of it."""
        if not self._index.flags[row] & OWN_ANSWER:
            return False
        [theirs] = self._index.briefs_of(np.array([row]))
        tokens = [token for token in tokens_of((*theirs.errors, theirs.title)[0], self._query.is_known) if token.key]
        is_telling = len(tokens) >= _HEADING_WORDS or any(token.role is Role.CODE for token in tokens)
        heading, ours = " ".join(token.key for token in tokens), self._query.brief
        lines = (" ".join(identity(line, self._query.is_known)) for line in (*ours.errors[:1], ours.title))
        return (
            is_telling and any(f" {heading} " in f" {line} " for line in lines) and not self._compared(row).differences
        )

    def _does_not_hold(self, row: int, thread: Thread) -> bool:
        """An answer that the project wrote holds unless it was withdrawn, or is for another set-up or value."""
        if thread.kind != "answer":
            return False
        is_withdrawn = not (thread.correction and thread.correction.comment)
        return is_withdrawn or is_for_another(self._setup, self._threads.indexed(row).setup) or not self._fit(row).holds

    def best(self) -> Match | None:
        """The closest thread, resolved or not."""
        return next(filter(None, map(self._match, self._order.tolist())), None)

    def own_answers(self) -> list[Match]:
        """The project's own answers to the query's problem, the most specific, closest and latest first."""
        rows, measures = self._evidence.rows, self._evidence.measures
        is_written = self._index.are_written(rows, self._threads.corrected)
        is_close = (measures["same_main_error"] > 0) | (self._chances[:, 0] >= CONFIDENT)
        has_error = is_written.copy()  # the measures align only the closest few errors
        has_error[is_written] = [
            self._heads_error(row) or self._compared(row).is_same_main for row in rows[is_written].tolist()
        ]
        written = is_written & is_close
        # A close thread may be of a family in which another has the written answer.
        lent = is_close & bool(self._threads.corrected)
        places: list[int] = []
        for mask in (has_error, written, lent):
            holding = (place for place in self._order[mask[self._order]] if self._fit(int(rows[place])).holds)
            places += islice(holding, _MAX_EXTRA_LOADS)
        found = [each for each in map(self._match, dict.fromkeys(map(int, places))) if each and each.is_own]

        def preference(match: Match) -> tuple[bool, bool, bool, float, float]:
            written_at = match.outcome.answer and match.outcome.answer.created_at
            is_answer = match.shown.kind == "answer"
            is_for_ours = is_answer and any(compare(self._setup, self._threads.indexed(int(rows[match.place])).setup))
            is_for_all = not (is_answer and match.shown.body)  # the body names the set-up that it is for
            closeness = self._fit(int(rows[match.place])).closeness
            return is_for_ours, is_for_all, is_answer, closeness, written_at.timestamp() if written_at else 0.0

        return sorted(found, key=preference, reverse=True)

    def closest(self, own_answers: Sequence[Match]) -> list[Match]:
        """The best k after the project's own answers. No thread comes twice."""
        rows, resolved_only = self._evidence.rows, self._request.resolved_only
        is_open = self._index.are_open(rows, self._threads.corrected)
        found: dict[str, Match] = {}
        for own in own_answers:
            found.setdefault(own.shown.id, own)
        for place in self._order.tolist():
            if len(found) >= self._request.k:
                break
            match = None if resolved_only and is_open[place] else self._match(place)
            if match and not (resolved_only and match.is_unresolved):
                first = found.setdefault(match.shown.id, match)
                first.duplicates += [each for each in match.duplicates if each not in first.duplicates]
        # Only a thread whose error differs can score higher than another and yet be less likely the same problem.
        matches = sorted(found.values(), key=lambda match: match.grade != "same")[: self._request.k]
        for earlier, later in pairwise(matches):
            later.confidence = min(later.confidence, earlier.confidence)
        self._list_duplicates(matches)
        return matches

    def _list_duplicates(self, matches: list[Match]) -> None:
        """Give each match the ids of the lower candidates that are duplicates of it."""
        found, ranked = {match.shown.id: match for match in matches}, self._evidence.rows[self._order]
        names = [id_hash(each) for match in found.values() for each in (match.shown.id, *match.duplicates)]
        claiming = np.isin(self._index.originals[ranked], names) & ~np.isin(self._index.names[ranked], names)
        for thread in filter(None, map(self._threads.at, ranked[claiming][:_MAX_EXTRA_LOADS].tolist())):
            if match := found.get(self._threads.resolver.original_of(thread) or ""):
                match.duplicates.append(thread.id)


def is_for_another(ours: Setup, theirs: Setup) -> bool:
    """Whether an answer that the project wrote for one set-up plainly is not for ours."""
    fit = compare(ours, theirs)
    return bool(fit.other_architecture or fit.other_system or fit.version_closeness < 0)


def verdict(shown: Sequence[Match], has_fixes: bool) -> list[Note]:
    if any(each.grade == "same" for each in shown):
        return []
    if has_fixes or any(each.grade == "related" for each in shown):
        return [Note("no_confident_match", say("No confident match; these may be related."))]
    return [Note("no_confident_match", say("No match: nothing here is about this problem."))]


def still_open(best: Match) -> list[Note]:
    values = {"title": title_of(best.shown), "where": best.shown.url or best.shown.id}
    if best.grade == "same":
        return [Note("known_but_open", say("This problem is known and still open: {title} ({where})", **values))]
    if best.grade == "related":
        return [Note("known_but_open", say("This problem may be known and still open: {title} ({where})", **values))]
    return []
