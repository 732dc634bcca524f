"""One search from start to end, against whichever index is current."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from kb.arrays import Array
from kb.errors import StorageError
from kb.hits import Hits
from kb.home import Home
from kb.indexing.analysis import corrected_remedies
from kb.indexing.current import Opened, Opener
from kb.indexing.index import Dense, Index
from kb.indexing.manifest import DamagedIndexError, manifest_file
from kb.indexing.remedies import Remedies
from kb.indexing.terms import id_hash
from kb.language import say
from kb.ranking.candidates import Candidates, allowed_rows
from kb.ranking.evidence import Asker, Evidence, comparer, weigh
from kb.ranking.fix_evidence import FixEvidence, gather
from kb.ranking.fixes import FixWeights, own_fix, ranked_fixes, worth_trying
from kb.ranking.matches import Match, Matcher, Threads, still_open, verdict
from kb.ranking.query import Query, Question
from kb.ranking.request import Request
from kb.ranking.scorer import Weights, fingerprint, load_weights
from kb.ranking.snippet import Snippets, title_of
from kb.results import Fix, Hit, Note
from kb.store import Store
from kb.text.setup import read_setup
from kb.text.versions import should_have_fix, version_note

_USUAL_CANDIDATES_UP_TO = 40  # hits; a search for more takes more candidates, on which its fixes must not depend
_READ_AHEAD = 10  # threads at most; about two in three of the hits are among them
_CAUSES, _CAUSES_IF_GENERIC = 3, 2  # from this many different answers, an error is said to have several causes


class Reading:
    """What one search reads and works out about single threads. Each thing is done once, so it can be done early."""

    def __init__(self, opened: Opened, store: Store, request: Request, query: Query) -> None:
        self.setup = read_setup(request.text)  # the asker's
        self.threads = Threads(opened.index, store, request)
        self.compared = comparer(opened.index, query)
        self.snippets = Snippets(opened.index, query, opened.splitter)

    def read_ahead(self, rows: list[int], until: Future[Array]) -> None:
        """Use the wait for the query's vector on the threads that will most likely be shown."""
        for row in rows:
            with suppress(StorageError):  # a damaged thread matters only if the search turns out to need it
                thread = self.threads.at(row)
                if until.done():  # asked here, since the encoder's thread can report only while we wait for the store
                    return
                if thread:
                    self.threads.resolver.own(thread)
                    self.compared(row)
                    self.snippets.of(thread)


class Found(NamedTuple):
    """A search before its candidates are scored."""

    opened: Opened
    query: Query
    reading: Reading
    evidence: Evidence | None  # None without candidates
    model: str | None  # None when keywords alone were used
    encoder: list[float]  # the fingerprint of the model, by which tuned weights are found
    notes: list[Note]
    dense: Dense | None
    vector: Array | None  # the query's
    allowed: Callable[[int], bool]  # whether a row passes the filters


class Searcher:
    def __init__(self, home: Home, store: Store, opener: Opener) -> None:
        self._home, self._store, self.opener = home, store, opener

    def warm(self) -> None:
        if manifest_file(self._home).exists():
            self.search(Request("预热 RuntimeError: warm up"))

    def find(self, request: Request, *, vectors: bool = True) -> Found | None:
        """The candidates and their evidence, or None for an empty home."""
        while True:
            stamp = self.opener.stamp()
            try:
                with self._damage_reported():
                    return self._find(request, vectors)
            except DamagedIndexError:
                self.opener.forget()
                if self.opener.stamp() == stamp:  # otherwise a build cleared these parts away just now
                    raise

    @contextmanager
    def _damage_reported(self) -> Iterator[None]:
        try:
            yield
        except (IndexError, MemoryError, ValueError) as error:  # offsets that point to the wrong place, or garbled text
            raise DamagedIndexError(self._home.index) from error

    def _find(self, request: Request, vectors: bool) -> Found | None:
        opened = self.opener.current()
        if opened is None or not opened.index.manifest.threads:
            if self._store.is_empty():
                return None
            raise StorageError(say("The threads in {home} are not indexed yet; run `kb index`.", home=self._home.path))
        index = opened.index
        question = Question(request.text, opened.splitter, index)
        notes: list[Note] = []
        dense = opened.dense(notes) if vectors else None
        text = question.report.condensed()
        embedding = dense.encoder.start_query(text) if dense and text else None
        query = Query(question, opened.splitter, index)
        reading, allowed = Reading(opened, self._store, request, query), allowed_rows(index, self._store, request)
        vector = evidence = None
        if len(query.terms.terms):
            candidates = Candidates(index, query, request, allowed, reading.threads.corrected)
            if embedding:
                reading.read_ahead(candidates.likeliest(_READ_AHEAD), until=embedding)
                vector = embedding.result()
            if len(rows := candidates.rows(dense, vector)):
                evidence = weigh(index, query, request, rows, dense, vector, reading.compared)
        model, probes = (index.manifest.model, dense.probes) if dense else (None, None)
        return Found(opened, query, reading, evidence, model, fingerprint(probes), notes, dense, vector, allowed.item)

    def search(self, request: Request, *, weights: Weights | None = None, vectors: bool = True) -> Hits:
        found = self.find(request, vectors=vectors)
        if found is None:
            message = say("The home {home} is empty; add a repository with `kb sync OWNER/REPO`.", home=self._home.path)
            return Hits((), (Note("empty", message),), () if request.explain else None)
        hits = self.rank(found, request, weights or self.weights_for(found))
        if request.k > _USUAL_CANDIDATES_UP_TO:
            usual = self.search(replace(request, k=1), weights=weights, vectors=vectors)
            return replace(hits, fixes=usual.fixes, shortlist=usual.shortlist)
        return hits

    def weights_for(self, found: Found) -> Weights:
        return load_weights(self._store, found.model, found.encoder, found.notes)

    def rank(self, found: Found, request: Request, weights: Weights) -> Hits:
        hits = Hits((), tuple(verdict([], has_fixes=False)))
        if found.evidence:
            with self._damage_reported(), self._store.snapshot():
                hits = Ranking(found, found.evidence, request, weights).hits()
        notes = (*hits.notes, *self._remarks(found.opened.index, request), *found.notes)
        errors = tuple(found.query.report.errors_as_written[:3]) if request.explain else None
        return replace(hits, notes=notes, error=errors)

    def _remarks(self, index: Index, request: Request) -> list[Note]:
        notes = [
            Note(
                "unknown_repo", say("This home holds nothing of {repo}; `kb status` lists its repositories.", repo=repo)
            )
            for repo in request.repos
            if self._store.is_empty(repo)
        ]
        if index.manifest.checksum != self._store.checksum():
            notes.append(Note("index_stale", say("Threads have changed since the index was built; run `kb index`.")))
        return notes


class Ranking:
    """The second half of one search: from its candidates to its hits and fixes."""

    def __init__(self, found: Found, evidence: Evidence, request: Request, weights: Weights) -> None:
        self._found, self._request, self._weights = found, request, weights
        self._index, scores = found.opened.index, weights.scores(evidence)
        today = request.before.timestamp() if request.before else self._index.newest
        chances, self._threads = weights.chances(evidence, scores), found.reading.threads
        self._asker = Asker(found.query, found.reading.setup, found.vector, evidence, scores, chances, today)
        self._matcher = Matcher(self._index, self._threads, request, self._asker, found.reading.compared)

    def fix_evidence(self) -> FixEvidence | None:
        corrected = set(self._threads.corrected)

        def remedies_of(row: int) -> Remedies:
            thread = self._threads.at(row) if self._index.keys[row] in corrected else None
            return corrected_remedies(thread, self._found.opened.splitter) if thread else self._threads.indexed(row)

        return gather(self._index, self._found.dense, self._asker, remedies_of, self._found.allowed)

    def hits(self) -> Hits:
        request, setup = self._request, self._asker.setup
        own, evidence = self._matcher.own_answers(), self.fix_evidence()
        weights, written = FixWeights.shipped(self._found.vector is not None), [own_fix(each, setup) for each in own]
        listed = ranked_fixes(evidence, weights, written, self._threads, self._asker, shortlist=request.shortlist)
        matches, fixes = self._matcher.closest(own), worth_trying(listed, weights)
        notes = verdict(matches, bool(fixes)) + ([] if own else self._several_causes(fixes))
        if request.resolved_only and not own and (best := self._matcher.best()) and best.is_unresolved:
            notes += still_open(best)
        hits = tuple(map(self._hit, matches))
        return Hits(hits, tuple(notes), fixes=fixes, shortlist=tuple(listed) if request.shortlist else ())

    def _several_causes(self, fixes: Sequence[Fix]) -> list[Note]:
        """A note for a query that is little but an error, if the threads that have it were solved in different ways."""
        evidence = self._asker.evidence
        same = self._index.names[evidence.rows[evidence.measures["same_main_error"] > 0]]
        count = len({fix.threads[0] for fix in fixes if id_hash(fix.threads[0]) in same})
        if evidence.traits.form == "report" or count < (_CAUSES_IF_GENERIC if evidence.traits.is_generic else _CAUSES):
            return []
        message = say(
            "This error has several causes here: threads that have it give {count} different answers.", count=count
        )
        return [Note("several_causes", message)]

    def _hit(self, match: Match) -> Hit:
        thread, answer, asker = match.shown, match.outcome.answer, self._asker
        row = self._index.row_of_name(id_hash(thread.id))
        setup = read_setup(f"{thread.title}\n{thread.body}") if row is None else self._threads.indexed(row).setup
        fixed_in = answer.fixed_in if answer else None
        return Hit(
            id=thread.id,
            url=thread.url,
            title=title_of(thread),
            repo=thread.repo,
            resolution=match.outcome.resolution,
            fix_url=match.outcome.fix_url,
            answer=answer,
            snippet=self._found.reading.snippets.of(match.matched),
            duplicates=tuple(match.duplicates),
            confidence=match.confidence,
            confident=match.grade == "same",
            grade=match.grade,
            same_error=match.comparison.is_same_main,
            differences=match.comparison.differences,
            created_at=thread.created_at,
            versions=setup.names(),
            version_note=version_note(asker.setup.versions, setup.versions, fixed_in, thread.repo),
            should_have_fix=should_have_fix(asker.setup.versions, setup.versions, fixed_in, thread.repo),
            signals=self._weights.explain(asker.evidence, match.place) if self._request.explain else None,
        )
