"""One search from start to end, against whichever index is current."""

from dataclasses import dataclass

from kb.errors import StorageError
from kb.home import Home
from kb.indexing.index import Index
from kb.indexing.manifest import manifest_file
from kb.indexing.parts import DamagedIndexError
from kb.ranking.candidates import allowed_rows, find_candidates
from kb.ranking.features import Evidence, compare
from kb.ranking.hits import Gatherer, Match
from kb.ranking.opening import Opened, Opener
from kb.ranking.query import Query
from kb.ranking.request import Request
from kb.ranking.scorer import CONFIDENT, Weights, load_weights
from kb.ranking.snippet import Snippets
from kb.results import Hit, Hits, Note
from kb.store import Store
from kb.text.report import lines_of, read_query
from kb.threads import Thread

_TITLE_CHARS = 100
_RELATED = 0.2  # the confidence from which an open thread is worth a mention


@dataclass(frozen=True)
class Found:
    """A search before its candidates are scored."""

    opened: Opened
    query: Query
    evidence: Evidence | None  # None without candidates
    model: str | None  # None when keywords alone were used
    notes: list[Note]


class Searcher:
    def __init__(self, home: Home, store: Store, device: str | None) -> None:
        self._home, self._store = home, store
        self.opener = Opener(home, device)

    def warm(self) -> None:
        if manifest_file(self._home).exists():
            self.search(Request("预热 RuntimeError: warm up"))

    def find(self, request: Request, *, vectors: bool = True) -> Found | None:
        """The candidates and their evidence. None for an empty home."""
        while True:
            stamp = self.opener.stamp()
            try:
                return self._find(request, vectors)
            except DamagedIndexError:
                self.opener.forget()
                if self.opener.stamp() == stamp:  # otherwise a build cleared these parts away just now
                    raise

    def _find(self, request: Request, vectors: bool) -> Found | None:
        opened = self.opener.current()
        if opened is None or not opened.index.manifest.threads:
            if self._store.is_empty():
                return None
            raise StorageError(f"The threads in {self._home.path} are not indexed yet; run `kb index`.")
        index = opened.index
        query = Query.read(request.text, opened.splitter)
        notes: list[Note] = []
        dense = opened.dense(notes) if vectors else None
        text = query.report.condensed()
        vector = dense.encoder.embed([text], query=True)[0] if dense and len(query.terms.terms) else None
        try:
            allowed = allowed_rows(index, self._store, request)
            rows = find_candidates(index, query, dense, vector, allowed, request)
            evidence = compare(index, query, request, rows, dense, vector) if len(rows) else None
        except (IndexError, MemoryError) as error:  # offsets that point outside their arrays
            raise DamagedIndexError(self._home.index) from error
        return Found(opened, query, evidence, index.manifest.model if dense else None, notes)

    def search(self, request: Request, *, weights: Weights | None = None, vectors: bool = True) -> Hits:
        found = self.find(request, vectors=vectors)
        if found is None:
            note = Note("empty", f"The home {self._home.path} is empty; add a repository with `kb sync OWNER/REPO`.")
            return Hits((), (note,), () if request.explain else None)
        weights = weights or load_weights(self._store, found.model)
        hits, notes = self._hits(found, found.evidence, request, weights) if found.evidence else ([], [])
        if not any(hit.confident for hit in hits):
            message = "No confident match; these are only loosely related." if hits else "Nothing matches."
            notes.insert(0, Note("no_confident_match", message))
        notes += [*self._remarks(found.opened.index, request), *found.notes]
        return Hits(
            tuple(hits), tuple(notes), tuple(found.query.report.errors_as_written[:3]) if request.explain else None
        )

    def _remarks(self, index: Index, request: Request) -> list[Note]:
        notes = [
            Note("unknown_repo", f"This home holds nothing of {repo}; `kb status` lists its repositories.")
            for repo in request.repos
            if self._store.is_empty(repo)
        ]
        if index.manifest.checksum != self._store.checksum():
            notes.append(Note("index_stale", "Threads have changed since the index was built; run `kb index`."))
        return notes

    def _hits(
        self, found: Found, evidence: Evidence, request: Request, weights: Weights
    ) -> tuple[list[Hit], list[Note]]:
        index = found.opened.index
        scores = weights.scores(evidence)
        confidences = weights.confidences(evidence, scores)
        gatherer = Gatherer(index, self._store, request)
        snippets = Snippets(index, found.query, found.opened.splitter)

        def hit(match: Match) -> Hit:
            confidence = float(confidences[match.place])
            return Hit(
                id=match.shown.id,
                url=match.shown.url,
                title=title_of(match.shown),
                repo=match.shown.repo,
                resolution=match.outcome.resolution,
                fix_url=match.outcome.fix_url,
                answer=match.outcome.answer,
                snippet=snippets.of(match.matched),
                duplicates=tuple(match.duplicates),
                confidence=confidence,
                confident=confidence >= CONFIDENT,
                grade="related" if confidence >= _RELATED else "weak",
                created_at=match.shown.created_at,
                signals=weights.explain(evidence, match.place) if request.explain else None,
            )

        hits = [hit(match) for match in gatherer.gather(evidence.rows, scores)]
        best = gatherer.best
        if not (best and request.resolved_only and best.is_unresolved and confidences[best.place] >= _RELATED):
            return hits, []
        verb = "is" if confidences[best.place] >= CONFIDENT else "may be"
        where = best.shown.url or best.shown.id
        return hits, [
            Note("known_but_open", f"This problem {verb} known and still open: {title_of(best.shown)} ({where})")
        ]


def title_of(thread: Thread) -> str:
    """A page without a title goes by its error, or else by its first line."""
    if thread.title:
        return thread.title
    report = read_query(thread.body)
    return (report.title or next(iter(report.errors), "") or next(lines_of(thread.body), thread.id))[:_TITLE_CHARS]
