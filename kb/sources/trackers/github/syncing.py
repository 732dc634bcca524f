"""One repository's sync, from its name to the last page."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from kb.errors import InputError
from kb.home import Home
from kb.results import ImportReport, Progress
from kb.sources.trackers.github.client import Client, Invalid, Missing, Unavailable
from kb.sources.trackers.github.cursors import Cursor, move_cursors
from kb.sources.trackers.github.following import follow
from kb.sources.trackers.github.graphql_api import GraphqlApi
from kb.sources.trackers.github.hosts import Repo, token_advice
from kb.sources.trackers.github.mirror import Mirror
from kb.sources.trackers.github.paging import Page, Position
from kb.sources.trackers.github.rest_api import RestApi
from kb.store import Store
from kb.threads import to_time

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scope:
    since: str | None  # as GitHub writes times
    limit: int | None
    full: bool

    @classmethod
    def checked(cls, since: datetime | str | None, limit: int | None, full: bool) -> Self:
        time = to_time(since)
        if limit is not None and (not isinstance(limit, int) or limit < 1):
            raise InputError(f"The limit must be a whole number from 1, not {limit!r}.")
        if full and (time or limit):
            raise InputError("--full reads every thread to find the deleted ones; leave out --since and --limit.")
        return cls(time.isoformat(timespec="seconds").replace("+00:00", "Z") if time else None, limit, full)


def sync_repository(home: Home, store: Store, ref: str, scope: Scope, report: ImportReport, progress: Progress) -> None:
    """Adds to `report` even when it raises, since the pages before a failure are kept."""
    asked = Repo.parse(ref)
    with Client(asked.host, progress) as client:
        api = _connect(client, asked)
        repo = replace(asked, name=api.about.name)
        mirror = Mirror(store, repo.name, api.about.url)
        with store.transaction():
            store.readmit(repo.name)
            if repo.key != asked.key:
                log.warning("%s is now called %s; its threads go by that name from here on.", asked.name, repo.name)
                mirror.take_over(asked.name)
                move_cursors(store, asked, repo)
        follow(home, repo, ref)
        if not api.lists:
            log.warning("%s has its issues turned off, so there is nothing to fetch.", repo.name)
        run = _Run(store, api, mirror, progress)
        try:
            run.fetch(Cursor(store, repo, api.about.id, api.name, scope.since), scope)
        finally:
            report.include(replace(mirror.report(), problems=run.problems))


def _connect(client: Client, repo: Repo) -> GraphqlApi | RestApi:
    try:
        return GraphqlApi(client, repo) if client.has_token else RestApi(client, repo)
    except Missing:
        access = "give the token access to it" if client.has_token else token_advice(repo.host)
        raise Missing(
            f"Found no repository {repo.name} on {repo.host.name}; check the name, or if it is private, {access}."
        ) from None


class _Run:
    def __init__(self, store: Store, api: GraphqlApi | RestApi, mirror: Mirror, progress: Progress) -> None:
        self._store = store
        self._api = api
        self._mirror = mirror
        self._progress = progress
        self.problems: list[str] = []

    def fetch(self, cursor: Cursor, scope: Scope) -> None:
        if scope.full and not cursor.is_full:
            cursor.restart(None, full=True)
        if isinstance(self._api, RestApi):
            self._api.explain_limit(estimate=cursor.position("issue") == Position() and not scope.limit)
        if scope.limit:
            self._complete(self._fetch_latest(cursor, scope.since, scope.limit))
        else:
            self._fetch_changes(cursor)
        self._retry_unreadable(cursor)

    def _fetch_latest(self, cursor: Cursor, since: str | None, limit: int) -> set[int]:
        """A first look, which moves no position. Discussions fill the places that issues leave."""
        seen: set[int] = set()
        for kind in self._api.lists:
            for page in self._shown(kind, self._api.latest(kind, since, limit - len(seen)), limit):
                with self._store.transaction():
                    seen.update(self._save(page, cursor))
                    cursor.save()
        return seen

    def _fetch_changes(self, cursor: Cursor) -> None:
        for kind in self._api.lists:
            for page in self._shown(kind, self._changes(kind, cursor)):
                with self._store.transaction():
                    cursor.advance(kind, page.position, self._save(page, cursor))
        seen = cursor.seen()
        self._complete(seen)
        if cursor.is_full:
            self._remove_deleted(self._mirror.numbers() - seen)
        cursor.finish()

    def _changes(self, kind: str, cursor: Cursor) -> Iterator[Page]:
        try:
            yield from self._api.changes(kind, cursor.position(kind))
        except Invalid:
            # A stored cursor may outlive its meaning on GitHub; a time cannot. Discussions come newest first.
            position = cursor.position(kind)
            since = position.since if kind == "discussion" else position.newest or position.since
            yield from self._api.changes(kind, Position(since))

    def _shown(self, kind: str, pages: Iterator[Page], limit: int | None = None) -> Iterator[Page]:
        done = 0
        for page in pages:
            yield page
            done += sum(map(len, page.comments.values())) if kind == "comment" else len(page.threads)
            total = page.total and max(done, min(page.total, limit or page.total))
            self._progress(f"Fetching {kind}s of {self._api.about.name}", done, total)

    def _save(self, page: Page, cursor: Cursor) -> list[int]:
        """Returns the numbers of the page's threads."""
        for thread in page.threads:
            self._mirror.put(thread, whole=len(thread.comments) == thread.comment_count)
        for number, comments in page.comments.items():
            self._mirror.add_comments(number, comments)
        self._mirror.skipped += page.skipped
        cursor.unreadable.update(page.unreadable)
        return [int(str(thread.number)) for thread in page.threads] + [int(number) for number in page.unreadable]

    def _complete(self, numbers: set[int]) -> None:
        """REST's list of comments omits deletions and what precedes `since`; an issue's count of them shows both."""
        if not isinstance(self._api, RestApi):
            return
        for done, number in enumerate(sorted(numbers), 1):
            held = self._mirror.held(number)
            if held is None or len(held.comments) == held.comment_count:
                continue
            try:
                self._mirror.put(self._api.with_comments(held) or held)
            except InputError:
                self._mirror.skipped["empty or too large"] += 1
            self._progress(f"Completing threads of {self._api.about.name}", done, len(numbers))

    def _remove_deleted(self, unmet: set[int]) -> None:
        """A list can miss a thread that moves while it is read, so GitHub is asked about each before it goes."""
        for done, number in enumerate(sorted(unmet), 1):
            held = self._mirror.held(number)
            if held is None or held.kind not in self._api.lists:
                continue
            if thread := self._api.thread(held.kind, number):
                self._mirror.put(thread)
            else:
                self._mirror.delete(number)
            self._progress(f"Checking deleted threads of {self._api.about.name}", done, len(unmet))

    def _retry_unreadable(self, cursor: Cursor) -> None:
        for number, kind in list(cursor.unreadable.items()):
            if kind not in self._api.lists:
                continue
            try:
                if thread := self._api.thread(kind, int(number)):
                    self._mirror.put(thread)
            except (Unavailable, InputError) as error:
                self._mirror.skipped["GitHub failed to send it"] += 1
                self.problems.append(f"{self._api.about.name}#{number} is left for the next sync: {error}")
            else:
                del cursor.unreadable[number]
                cursor.save()
