"""A search that also asks GitHub, keeps the best threads that it finds, and ranks them with the home's own."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from kb.display.catalogue import say
from kb.errors import InputError, StorageError, TrackerError
from kb.home import Home
from kb.limits import MAX_HITS
from kb.live.asking import Visit, is_promising
from kb.live.keeping import keep, search_among
from kb.live.projects import projects_in
from kb.live.suggesting import with_suggestion
from kb.live.wording import Wording
from kb.ranking.request import Request
from kb.results import Hits, Note
from kb.sources.trackers.github.client import Client
from kb.sources.trackers.github.hosts import Repo, default_host
from kb.store import Store
from kb.text.excerpt import excerpt
from kb.threads import Thread

FETCHED = 6  # threads whose comments are fetched: ten such searches fit in an hour's limit without a token
_ABOUT_THE_HOME = ("empty", "index_stale", "keywords_only", "unknown_repo")  # notes that mean nothing of a scratch one

Search = Callable[[Request], Hits]


def search_live(home: Home, store: Store, request: Request, search: Search) -> Hits:
    """`search` searches the home. Whatever GitHub does, the home's hits come back, and a note says what was sent."""
    request = replace(request, text=excerpt(request.text))
    threads, notes = _ask_github(store, request)
    if not threads or (problem := _keep(home, store, threads)) is None:
        hits = search(request)
    else:
        hits = _search_both(store, threads, request, search)
        notes.append(problem)
    hits = with_suggestion(hits, home, store, request, was_live=True)
    return replace(hits, notes=(*notes, *hits.notes))


def _ask_github(store: Store, request: Request) -> tuple[list[Thread], list[Note]]:
    wording = Wording.of(request.text)
    if not wording.keywords:
        message = say("Nothing was sent to GitHub: found no error to search for. Give the error's line or a few words.")
        return [], [Note("live_nothing_sent", message)]
    if request.repos and not (request := replace(request, repos=tuple(filter(_is_on_github, request.repos)))).repos:
        return [], [Note("live_nothing_sent", say("Nothing was sent to GitHub: none of these repositories is there."))]
    try:
        client = Client(default_host())
    except TrackerError as error:
        return [], [_failed(error.args[0])]
    with client:
        visit = Visit(client)
        found = visit.search(wording, projects_in(request.text), request)
        found = [thread for thread in found if not store.was_removed(thread.url or thread.id)]
        threads = [_as_held(store, thread) or visit.with_comments(thread) for thread in _best(found, request)]
    sent = say("Sent to the issue search of {host}: {queries}", host=client.name, queries=" | ".join(visit.sent))
    return threads, [Note("live_sent", sent), *map(_failed, filter(None, [visit.failure]))]


def _is_on_github(name: str) -> bool:
    """A forum's name, or a host's own, must not go out as a repository's."""
    with suppress(InputError):
        return Repo.parse(name).name == name and "." not in name.partition("/")[0]
    return False


def _failed(cause: str) -> Note:
    return Note("live_failed", say("The live search is incomplete. {cause}", cause=cause))


def _best(found: Sequence[Thread], request: Request) -> list[Thread]:
    """kb's own ranking picks them. Only the very best may be open and without comments."""
    if len(found) <= FETCHED:
        return list(found)
    by_id = {thread.id: thread for thread in found}
    hits = search_among(found, Request(request.text, MAX_HITS, before=request.before, resolved_only=False))
    ranked = [by_id[each] for each in dict.fromkeys([*(hit.id for hit in hits), *by_id])]
    return [ranked[0], *sorted(ranked[1:], key=lambda thread: not is_promising(thread))][:FETCHED]


def _as_held(store: Store, thread: Thread) -> Thread | None:
    """The home's copy, if it is whole and up to date."""
    held = store.get(thread.url or thread.id)
    is_same = held and (held.url, held.updated_at, len(held.comments)) == (
        thread.url,
        thread.updated_at,
        thread.comment_count,
    )
    return held if is_same else None


def _keep(home: Home, store: Store, threads: Sequence[Thread]) -> Note | None:
    """A note if the home's own search will not find them."""
    try:
        if keep(home, store, threads):
            return None
    except StorageError as error:
        return Note("live_not_kept", say("GitHub's threads were not kept for next time. {cause}", cause=error))
    return Note("index_stale", say("GitHub's threads are kept; run `kb index` so that other searches find them too."))


def _search_both(store: Store, threads: Sequence[Thread], request: Request, search: Search) -> Hits:
    """Scores from two indexes cannot be compared, so the home's hits are ranked again among the new threads."""
    own = Hits()
    with suppress(StorageError):
        own = search(request)
    both = search_among([*filter(None, (store.get(hit.id) for hit in own)), *threads], request)
    return replace(both, notes=tuple(note for note in both.notes if note.code not in _ABOUT_THE_HOME))
