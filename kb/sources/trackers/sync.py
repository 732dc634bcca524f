"""`kb sync`: fetching what has changed in a repository or forum, and finding what was renamed or deleted."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from kb.errors import InputError, TrackerError
from kb.home import Home
from kb.language import say
from kb.results import ImportReport, Progress
from kb.sources.trackers import FAILED_REPOSITORY
from kb.sources.trackers.client import Invalid, Unavailable
from kb.sources.trackers.cursor import HISTORY, Cursor, Position, forget_cursor, move_cursors, synced_ids, utc_text
from kb.sources.trackers.issue_lists import IssueLists
from kb.sources.trackers.mirror import Mirror, name_taken
from kb.sources.trackers.places import Place, connected, follow
from kb.sources.trackers.tracker import Page, Tracker
from kb.store import Store
from kb.threads import Thread

log = logging.getLogger(__name__)

FREE_CENSUS_PAGES = 3  # so short a census is taken at every sync, where no count tells of deletions


class _Scope(NamedTuple):
    since: str | None  # as `utc_text` writes times
    limit: int | None
    full: bool


def _move(store: Store, mirror: Mirror, old: Place, new: Place) -> None:
    message = say("{old} is now called {new}; its threads go by that name from here on.", old=old.name, new=new.name)
    log.warning(message)
    mirror.take_over(old.name)
    move_cursors(store, old.key, new.key)


def _make_way(home: Home, store: Store, tracker: Tracker, place: Place) -> None:
    """If another repository had this name when it was synced, move its threads to the name that it has today."""
    held_id = synced_ids(store).get(place.key)
    if held_id is None or tracker.about.id in (held_id, None):
        return
    if store.is_empty(place.name):
        forget_cursor(store, place.key)
        return
    name = tracker.client.name_of(held_id)
    if name is None or synced_ids(store).get(place.renamed(name).key, held_id) != held_id:
        raise name_taken(place.name)
    moved = place.renamed(name)
    with store.transaction():
        _move(store, Mirror(store, moved.name, moved.url), place, moved)
        store.forget_removals(place.name)
    follow(home, moved, place.url if place.url in home.settings().repos else place.name)


def _former_places(store: Store, tracker: Tracker, asked: Place, place: Place) -> list[Place]:
    """The other names under which the home holds this repository: the one that led here, and any with its id."""
    host = place.key.removesuffix(place.name.lower())
    keys = [key for key, held_id in synced_ids(store).items() if held_id == tracker.about.id and key.startswith(host)]
    former = {key: place.renamed(key.removeprefix(host)) for key in keys} | {asked.key: asked}
    return [each for key, each in former.items() if key != place.key]


def _start(home: Home, store: Store, tracker: Tracker, ref: str, since: str | None) -> tuple[Mirror, Cursor]:
    """Take over what the tracker says of the place as a whole: its name, and whether it is private."""
    about, asked = tracker.about, Place.parse(ref)
    place = asked.renamed(about.name)
    for each in (asked, place):
        _make_way(home, store, tracker, each)
    mirror = Mirror(store, place.name, about.url, private=about.private)
    is_one_visibility = place.repo or about.private  # a public forum may have private categories
    with store.transaction():
        store.readmit(place.name)
        for former in _former_places(store, tracker, asked, place):
            _move(store, mirror, former, place)
        if is_one_visibility:
            store.set_private(place.name, about.url, about.private)
    follow(home, place, ref)
    if not tracker.lists:
        log.warning(say("{name} has its issues turned off, so there is nothing to fetch.", name=place.name))
    cursor = Cursor(store, place.key, about.id, tracker.api, since)
    if is_one_visibility:
        cursor.note_privacy()
    return mirror, cursor


class _Run:
    """One sync of one repository or forum."""

    def __init__(self, store: Store, tracker: Tracker, mirror: Mirror, cursor: Cursor, progress: Progress) -> None:
        self._store = store
        self._tracker = tracker
        self._mirror = mirror
        self._cursor = cursor
        self._progress = progress
        self._name = tracker.about.name

    def fetch(self, scope: _Scope) -> None:
        cursor = self._cursor
        is_unlimited = not (scope.since or scope.limit)
        # Only a topic's entry in its forum's list tells whether it is private, so the whole list is read for that.
        if (scope.full or (is_unlimited and not cursor.knows_privacy)) and not cursor.is_full:
            cursor.restart(None, full=scope.full)
        self._mirror.rereads = cursor.is_full and not scope.limit
        has_begun = any(cursor.position(kind) != Position() for kind in ("issue", "discussion", HISTORY))
        is_first = not scope.limit and not has_begun
        self._tracker.begin(self._mirror, is_first=is_first)
        if scope.limit:
            self._fetch_latest(scope.since, scope.limit)
        else:
            self._fetch_changes()
        if is_unlimited and self._tracker.lists:
            self._take_census(was_just_read=is_first)
            cursor.note_privacy()
        self._retry_unreadable()

    def _fetch_latest(self, since: str | None, limit: int) -> None:
        """Fetch the newest threads without moving a position. If there are too few issues, discussions follow."""
        seen: set[str] = set()
        for kind in self._tracker.lists:
            for page in self._shown(kind, self._tracker.latest(kind, since, limit - len(seen)), limit):
                with self._store.transaction():
                    seen.update(self._save(page))
                    self._cursor.save()

    def _fetch_changes(self) -> None:
        tracker, cursor = self._tracker, self._cursor
        if isinstance(tracker, IssueLists) and tracker.lists and not cursor.has_begun("issue"):
            self._fetch_history(tracker)
        changed: set[str] = set()
        for kind in tracker.lists:
            for page in self._shown(kind, self._changes(kind)):
                with self._store.transaction():
                    changed.update(numbers := self._save(page))
                    cursor.advance(kind, page.position, numbers)
        seen = cursor.seen()
        if isinstance(tracker, IssueLists):
            self._complete(tracker, seen, changed)
        if cursor.is_full:
            self._check(self._numbers() - seen)
        cursor.finish()

    def _numbers(self) -> set[str]:
        return set(filter(self._tracker.number_form.fullmatch, self._mirror.numbers()))

    def _take_census(self, *, was_just_read: bool) -> None:
        """No list of changes has deletions, so when one is likely, or once a week, all threads are listed briefly."""
        tracker, numbers = self._tracker, self._numbers()
        count, pages = tracker.count(), tracker.census_pages(numbers)
        is_free = count is None and pages <= FREE_CENSUS_PAGES and not was_just_read
        is_due = self._cursor.needs_census(None if count is None else len(numbers) - count)
        is_wanted = is_due or is_free or not self._cursor.knows_privacy
        if not is_wanted or pages >= tracker.fair_census_pages:
            return
        listed = dict(tracker.census())
        held = filter(None, map(self._mirror.held, numbers & listed.keys()))
        shortened = {str(each.number) for each in held if len(each.comments) > listed[str(each.number)]}
        self._check((numbers - listed.keys()) | shortened)
        self._cursor.record_census(None if count is None else len(self._numbers()) - count)

    def _fetch_history(self, tracker: IssueLists) -> None:
        cursor = self._cursor

        def pages() -> Iterator[Page]:
            try:
                yield from tracker.history(cursor.position(HISTORY), cursor.name)
            except Invalid:  # the stored link is no longer valid
                yield from tracker.history(replace(cursor.position(HISTORY), after=None), cursor.name)

        for page in self._shown("issue", pages()):
            with self._store.transaction():
                numbers = self._save(page)
                cursor.advance(HISTORY, page.position, numbers if cursor.is_full else ())
                for kind in tracker.lists if page.is_last else ():
                    cursor.advance(kind, page.position.next_pass())

    def _changes(self, kind: str) -> Iterator[Page]:
        try:
            yield from self._tracker.changes(kind, self._cursor.position(kind))
        except Invalid:
            # The stored link is no longer valid, so go on by time. Discussions come newest first and start over.
            position = self._cursor.position(kind)
            since = position.since if kind == "discussion" else position.newest or position.since
            yield from self._tracker.changes(kind, Position(since))

    def _shown(self, kind: str, pages: Iterator[Page], limit: int | None = None) -> Iterator[Page]:
        """The pages, with progress reported after each."""
        stages = {
            "issue": say("Fetching issues of {name}", name=self._name),
            "comment": say("Fetching comments of {name}", name=self._name),
            "discussion": say("Fetching discussions of {name}", name=self._name),
        }
        done = 0
        for page in pages:
            yield page
            done += sum(map(len, page.comments.values())) if kind == "comment" else len(page.threads)
            self._progress(stages[kind], done, page.total and max(done, min(page.total, limit or page.total)))

    def _put(self, thread: Thread) -> None:
        self._mirror.refuse_another(thread)
        whole = len(thread.comments) == thread.comment_count
        self._mirror.put(replace(thread, live=False), whole=whole, knows_duplicates=self._tracker.knows_duplicates)

    def _save(self, page: Page) -> list[str]:
        """Store a page. Returns the numbers of its threads."""
        for thread in page.threads:
            self._put(thread)
        for number, comments in page.comments.items():
            self._mirror.add_comments(number, comments)
        self._mirror.skipped += page.skipped
        self._cursor.unreadable.update(page.unreadable)
        return [str(thread.number) for thread in page.threads] + list(page.unreadable)

    def _complete(self, tracker: IssueLists, numbers: set[str], changed: set[str]) -> None:
        """Fetch the comments of each issue whose count of them is not that of those held.

        The list of all comments has neither deletions nor what is older than `since`.
        If that list failed, the comments of each issue that has `changed` are read instead.
        """
        for done, number in enumerate(sorted(numbers), 1):
            held = self._mirror.held(number)
            may_be_edited = not tracker.lists_comments and number in changed
            if held and (len(held.comments) != held.comment_count or (may_be_edited and held.comments)):
                page = Page()
                with page.unless_too_large():
                    page.threads.append(tracker.with_comments(held) or held)
                self._save(page)
                self._progress(say("Completing threads of {name}", name=self._name), done, len(numbers))
        if not tracker.lists_comments and tracker.comments_move_their_issue:
            self._cursor.advance("comment", self._cursor.position("issue"))

    def _check(self, unmet: set[str]) -> None:
        """A list can miss a thread that moves while it is read, so the tracker is asked about each before it goes."""
        for done, number in enumerate(sorted(unmet), 1):
            held = self._mirror.held(number)
            if held is None or held.kind not in self._tracker.lists:
                continue
            if held.private and not self._tracker.client.has_token:  # it only seems gone
                continue
            try:
                if thread := self._tracker.thread(held.kind, number):
                    self._put(thread)
                else:
                    self._mirror.delete(number)
            except (Unavailable, InputError):
                self._cursor.unreadable[number] = held.kind
            self._progress(say("Checking deleted threads of {name}", name=self._name), done, len(unmet))

    def _retry_unreadable(self) -> None:
        for number, kind in list(self._cursor.unreadable.items()):
            if kind not in self._tracker.lists:
                continue
            try:
                if thread := self._tracker.thread(kind, number):
                    self._put(thread)
            except (Unavailable, InputError) as error:
                self._mirror.skipped["the server failed to send it"] += 1
                message = say(
                    "{name}#{number} is left for the next sync: {error}",
                    name=self._name,
                    number=number,
                    error=error,
                )
                self._mirror.problems.append(message)
            else:
                del self._cursor.unreadable[number]
                self._cursor.save()


def sync(
    home: Home,
    store: Store,
    repo: str | None,
    since: datetime | str | None,
    limit: int | None,
    full: bool,
    progress: Progress,
    meanwhile: Callable[[], object],
) -> ImportReport:
    """Fetch and follow one repository, or fetch all that are followed. The caller holds the home's writer lock.

    One failing repository does not stop the others: it is named in the report's problems. If all fail, this raises.
    `meanwhile` is called before a long wait for a rate limit and once a minute, with all that has arrived stored.
    """
    scope = _Scope(utc_text(since) or None, limit, full)
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise InputError(say("The limit must be a whole number from 1, not {limit!r}.", limit=limit))
    if full and (scope.since or limit):
        raise InputError(say("--full reads every thread to find the deleted ones; leave out --since and --limit."))
    refs = home.settings().repos if repo is None else (repo,)
    if not refs:
        raise InputError(say("This home follows no repository yet; run `kb sync OWNER/REPO`."))
    report = ImportReport()
    for ref in refs:
        try:
            with connected(Place.parse(ref), progress) as tracker:
                tracker.client.meanwhile = meanwhile
                mirror, cursor = _start(home, store, tracker, ref, scope.since)
                try:
                    _Run(store, tracker, mirror, cursor, progress).fetch(scope)
                finally:
                    report.include(mirror.report())  # the pages before a failure are kept
        except (TrackerError, InputError) as error:
            if len(refs) == 1:
                raise
            report.skipped[FAILED_REPOSITORY] += 1
            report.problems.append(error.args[0])
    if report.skipped[FAILED_REPOSITORY] == len(refs):
        raise TrackerError(" ".join(dict.fromkeys(report.problems)))
    return report
