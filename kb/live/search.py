"""A search that also asks GitHub until it has a fix, keeps the best threads, and ranks them with the home's own."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from textwrap import shorten
from typing import NamedTuple

from kb.errors import InputError, StorageError, TrackerError
from kb.hits import Hits
from kb.home import Home
from kb.indexing.build import BuildOptions, build
from kb.indexing.current import Opener
from kb.indexing.manifest import Manifest
from kb.language import say
from kb.live.projects import projects_in, with_suggestion
from kb.live.query import MAX_CHARS, Wording, wordings
from kb.live.visit import Found, Step, Visit
from kb.ranking.request import Request
from kb.ranking.searcher import Searcher
from kb.results import ImportReport, Note, no_progress
from kb.sources.trackers.github import Client, Repo, default_host
from kb.sources.trackers.mirror import Mirror
from kb.store import Store
from kb.text.logs import excerpt
from kb.text.setup import without_setup
from kb.threads import Thread

FETCHED = 6  # threads that are read once a fix is found: ten such searches fit in an hour's limit without a token
FETCHED_PER_SEARCH = 2
SEARCHES_WITH_A_FIX = 3  # the first fix may not be the asker's, so a search that found little else goes on this far
KEPT_FOR_COMMENTS = 6  # requests that no search may take while threads wait to be read
CLOSE = 0.3  # the confidence from which a thread is read before the next search
SURE_FIX = 0.7  # the confidence of a fix that ends the search
RANKED = 40  # how many of the threads found get a place in kb's own ranking
KEPT_UNANSWERED = 3  # this many of the closest threads are kept even if nobody has commented
MAX_UNINDEXED = 300  # threads that a search may index on its way; more is a job for `kb index`
MAX_UNEMBEDDED = 30  # threads that a search may embed on its way, which takes a few seconds

_ABOUT_THE_HOME = ("empty", "index_stale", "keywords_only", "unknown_repo")  # notes that would mislead here
_keeping = threading.Lock()  # searches side by side take turns, and so do not take each other for a busy writer

Search = Callable[[Request], Hits]
AddAndSearch = Callable[[Iterable[Thread], Request], Hits]


@contextmanager
def _scratch() -> Iterator[AddAndSearch]:
    """A home that lasts for one search and ranks by keywords. The function adds threads to it, then searches all."""
    with Home.temporary() as home, closing(Store(home.store_file)) as store:

        def add_and_search(threads: Iterable[Thread], request: Request) -> Hits:
            store.put(threads)
            build(home, store, BuildOptions(vectors=False), ImportReport(), no_progress)
            return Searcher(home, store, Opener(home, "cpu")).search(request)

        yield add_and_search


def _plan(lines: Sequence[Wording], projects: Sequence[str], only: Sequence[str], *, has_token: bool) -> list[Step]:
    """The searches, from the strictest to the loosest. `only` are the repositories that the user named."""
    first = lines[0]
    strictest, *looser = first.levels()
    of_other_lines = [each.levels()[-1] for each in lines[1:]]
    looser = [*looser[:2], *of_other_lines, *looser[2:]]
    # A few keywords match too much of all GitHub, so they go to the likeliest project first.
    likeliest: Sequence[str | None] = only or projects[:1] or [None]
    steps = [Step(strictest, repo) for repo in likeliest]
    steps += [] if only else [Step(strictest)]
    steps += [Step(words, repo) for words in looser for repo in likeliest]
    if has_token:
        place = 0 if first.is_question else min(len(steps), 2 * len(likeliest) + 1)
        sentence = shorten(" ".join(each.sentence() for each in lines[:2]), MAX_CHARS, placeholder="")
        steps[place:place] = [Step(sentence, repo, by_meaning=True) for repo in likeliest]
    return list(dict.fromkeys(steps))


class _FixSearch:
    """Searches, reads the threads that are likeliest to hold a fix, and searches on while none does."""

    def __init__(self, visit: Visit, scratch: AddAndSearch, store: Store, request: Request) -> None:
        self.read: dict[str, Thread] = {}  # with their comments
        self._visit, self._scratch, self._store = visit, scratch, store
        self._request = Request(request.text, RANKED, before=request.before, resolved_only=False)
        self._found: dict[str, Thread] = {}
        self._tried: set[str] = set()
        self._closeness: dict[str, float] = {}  # by kb's ranking, the closest first
        self._standing: dict[str, float] = {}  # by GitHub's, which has also seen the comments
        self._has_fix = False

    def run(self, steps: Sequence[Step]) -> None:
        visit, waiting = self._visit, deque(steps)
        while waiting and visit.searches_left:
            if self._has_fix and not self._is_worth_asking(waiting[0], steps[0]):
                waiting.popleft()
                continue
            if visit.requests_left <= min(KEPT_FOR_COMMENTS, len(self._unread()) + 1):
                break
            step = waiting.popleft()
            found = visit.search(step)
            if found.has_more and not step.only_closed and all(each.state == "open" for each in found.threads):
                waiting.appendleft(replace(step, only_closed=True))
            elif step.repo and not visit.named and not found.threads and step.words != steps[0].words:
                # The project may be the wrong one, so all of GitHub is asked from here on.
                waiting = deque(dict.fromkeys(replace(each, repo=None) for each in waiting or [step]))
            if self._take([found, *visit.late_results(waiting=False)]):
                # The very error may stand in a comment, which GitHub has seen and kb has not.
                exact = found.threads[:1] if step.words == steps[0].words else []
                likely = [each for each in self._unread() if each in exact or self._closeness.get(each.id, 0) >= CLOSE]
                self._fetch(likely[:FETCHED_PER_SEARCH])
        self._take(visit.late_results(waiting=not self._has_fix))
        closest = [self._found[each] for each in list(self._closeness)[:KEPT_UNANSWERED]]
        self.read |= {each.id: each for each in closest if not each.comment_count}
        unread = sorted(self._unread(), key=lambda thread: thread not in closest[:1])
        self._fetch(unread[: max(1, FETCHED - len(self._tried))] if self._has_fix else unread, then_rank=False)

    def _is_worth_asking(self, step: Step, first: Step) -> bool:
        """Once a fix is found, each named repository is still asked once, and a project again if it gave little."""
        if step.words == first.words:
            return step.repo in self._visit.named
        return bool(step.repo) and len(self._found) < FETCHED and len(self._visit.sent) < SEARCHES_WITH_A_FIX

    def closest_unread(self) -> list[Thread]:
        """The closest thread, if its comments could not be had. It is worth showing, but not keeping."""
        return [self._found[each] for each in list(self._closeness)[:1] if each not in self.read]

    def _take(self, results: Iterable[Found]) -> bool:
        """Add the results to what was found, and rank it anew. Says whether any thread was new."""
        new = []
        for found in results:
            for place, thread in enumerate(found.threads):
                self._standing[thread.id] = self._standing.get(thread.id, 0) + 1 / (place + 3)
                if thread.id not in self._found and not self._store.was_removed(thread.url or thread.id):
                    self._found[thread.id] = thread
                    new.append(thread)
        if new:
            self._rank(new)
        return bool(new)

    def _rank(self, more: Sequence[Thread]) -> None:
        hits = self._scratch(more, self._request)
        ranked = ((each, hit.confidence) for hit in hits for each in (hit.id, *hit.duplicates))
        self._closeness = {each: confidence for each, confidence in ranked if each in self._found}
        is_answered = any(hit.confident and hit.answer for hit in hits)
        self._has_fix = is_answered or any(fix.confidence >= SURE_FIX for fix in hits.fixes)

    def _promise(self, thread: Thread) -> float:
        """Roughly, how likely it is to have the same problem, times how likely to say what solves it."""
        ranks = list(self._closeness)
        by_place = 2 / (ranks.index(thread.id) + 3) if thread.id in self._closeness else 0
        is_same = self._closeness.get(thread.id, 0) + by_place + self._standing[thread.id] / 4
        is_solved = thread.state == "closed" and thread.state_reason not in ("duplicate", "not_planned")
        count = thread.comment_count or 0
        return is_same * (1 if is_solved else 0.6) * count / (count + 1)

    def _unread(self) -> list[Thread]:
        unread = [thread for thread in self._found.values() if thread.comment_count and thread.id not in self._tried]
        return sorted(unread, key=self._promise, reverse=True)

    def _fetch(self, threads: Sequence[Thread], *, then_rank: bool = True) -> None:
        self._tried.update(thread.id for thread in threads)
        whole = list(filter(None, (self._as_held(each) or self._visit.with_comments(each) for each in threads)))
        self.read |= {thread.id: thread for thread in whole}
        if whole and then_rank:
            self._rank(whole)

    def _as_held(self, thread: Thread) -> Thread | None:
        """The home's copy, if it is whole and up to date."""
        held = self._store.get(thread.url or thread.id)
        if held and (held.url, held.updated_at) == (thread.url, thread.updated_at):
            return replace(held, id=thread.id) if len(held.comments) == thread.comment_count else None
        return None


class _Fetched(NamedTuple):
    notes: list[Note]
    threads: Sequence[Thread] = ()
    unread: Sequence[Thread] = ()
    new_names: Sequence[str] = ()  # of the repositories that the user named


def _is_on_github(name: str) -> bool:
    """A forum's name, or a host's own, must not go out as a repository's."""
    with suppress(InputError):
        return Repo.parse(name).name == name and "." not in name.partition("/")[0]
    return False


def _failed(cause: str) -> Note:
    return Note("live_failed", say("The live search is incomplete. {cause}", cause=cause))


def _not_kept(cause: object) -> Note:
    return Note("live_not_kept", say("GitHub's threads were not kept for next time. {cause}", cause=cause))


def _ask_github(store: Store, request: Request) -> _Fetched:
    if not (lines := wordings(request.text)):
        message = say(
            "Nothing was sent to GitHub: found no error in words that are known to be public. "
            "Give the error's line or a few plain words."
        )
        return _Fetched([Note("live_nothing_sent", message)])
    on_github = tuple(filter(_is_on_github, request.repos))
    if request.repos and not on_github:
        message = say("Nothing was sent to GitHub: none of these repositories is there.")
        return _Fetched([Note("live_nothing_sent", message)])
    request = replace(request, repos=on_github)
    try:
        client = Client(default_host(), asks_gh=False)
    except TrackerError as error:
        return _Fetched([_failed(error.args[0])])
    with client, _scratch() as scratch:
        visit = Visit(client, request)
        fix_search = _FixSearch(visit, scratch, store, request)
        projects = projects_in(without_setup(request.text), only_listed=True)
        fix_search.run(_plan(lines, projects, request.repos, has_token=client.has_token))
    queries = " | ".join(dict.fromkeys(visit.sent))
    notes = [Note("live_sent", say("Sent to the issue search of {host}: {queries}", host=client.name, queries=queries))]
    if visit.rejection:
        notes.append(Note("live_token_rejected", say("{cause} The search went on without it.", cause=visit.rejection)))
    new_names = [visit.renamed[name] for name in request.repos if name in visit.renamed]
    notes += map(_failed, visit.gaps[:1])
    return _Fetched(notes, list(fix_search.read.values()), fix_search.closest_unread(), new_names)


def _keep(home: Home, store: Store, threads: Sequence[Thread]) -> Note | None:
    """Store the threads, and index them if that is quick. Returns a note if the home's search will miss them."""
    if not home.may_keep_live_threads():
        return _not_kept(say("{home} has no corpus/; to make one, name it with `--home .`.", home=home.path))
    try:
        with _keeping, home.writing():
            with store.transaction():
                for thread in threads:
                    mirror = Mirror(store, str(thread.repo), (thread.url or "").rpartition("/issues/")[0])
                    mirror.refuse_another(thread)
                    mirror.put(replace(thread, live=True), whole=len(thread.comments) == thread.comment_count)
            if _index(home, store):
                return None
    except (StorageError, TrackerError) as error:
        return _not_kept(error)
    return Note("index_stale", say("GitHub's threads are kept; run `kb index` so that other searches find them too."))


def _index(home: Home, store: Store) -> bool:
    """Bring the index up to date. Returns False if that would take too long for a search."""
    manifest, size = Manifest.load(home) or Manifest(), sum(store.counts().values())
    unindexed = size - (0 if manifest.is_outdated else manifest.threads)
    if unindexed > MAX_UNINDEXED:
        return False
    if manifest.checksum != store.checksum():
        options = BuildOptions(vectors=unindexed + manifest.unembedded <= MAX_UNEMBEDDED, own_encoder=True)
        build(home, store, options, ImportReport(), no_progress)
    return True


def _search_both(store: Store, threads: Sequence[Thread], request: Request, search: Search) -> Hits:
    """Scores from two indexes cannot be compared, so what the home found is ranked again among the new threads."""
    own = Hits()
    with suppress(StorageError):
        own = search(request)
    ids = [*(hit.id for hit in own), *(each for fix in (*own.fixes, *own.shortlist) for each in fix.threads)]
    with _scratch() as scratch:
        both = scratch([*filter(None, map(store.get, dict.fromkeys(ids))), *threads], request)
    return replace(both, notes=tuple(note for note in both.notes if note.code not in _ABOUT_THE_HOME))


def search_live(home: Home, store: Store, request: Request, search: Search) -> Hits:
    """`search` searches the home. Whatever GitHub does, the home's hits come back, and a note says what was sent."""
    request = replace(request, text=excerpt(request.text))
    fetched = _ask_github(store, request)
    request = replace(request, repos=(*request.repos, *fetched.new_names))
    problem = _keep(home, store, fetched.threads) if fetched.threads else None
    if problem or fetched.unread:
        hits = _search_both(store, [*fetched.threads, *fetched.unread], request, search)
    else:
        hits = search(request)
    hits = with_suggestion(hits, home, store, request, was_live=True)
    # "No match" would claim too much of a search that was cut short, and a renamed repository is not unknown.
    untrue = {"no_confident_match"} if any(note.code == "live_failed" for note in fetched.notes) else set()
    untrue |= {"unknown_repo"} if fetched.new_names else set()
    notes = (*fetched.notes, *filter(None, [problem]), *(note for note in hits.notes if note.code not in untrue))
    return replace(hits, notes=notes)
