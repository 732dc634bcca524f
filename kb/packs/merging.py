"""A pack's threads, corrections and sync marks, into the store. All within the caller's transaction."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from kb.display.catalogue import say
from kb.ids import id_from_url, topic_id
from kb.packs.contents import About, marks_of
from kb.results import ImportReport, Progress
from kb.sources.naming.likeness import digest, reads_alike
from kb.sources.trackers.cursors import start_from
from kb.store import Store
from kb.threads import Thread, time_text, to_time

CLOCK_SLACK = timedelta(days=2)
_THREADS_PER_REPORT = 200


def _is_from_the_future(thread: Thread, limit: datetime) -> bool:
    """The later copy of a thread wins, so no sync could ever correct this one."""
    times = [time for post in (thread, *thread.comments) for time in (post.created_at, post.updated_at)]
    return any(time and time > limit for time in (*times, thread.closed_at))


def _named(store: Store, thread: Thread) -> Thread:
    """Under another id if a different thread has its own: every table has a row 1, and many homes a notes.txt."""
    if thread.repo and thread.url and (id_from_url(thread.url) or topic_id(thread.url)):
        return thread
    other_id = f"{thread.id}~{digest(thread.title or thread.body, thread.created_at)[:10]}"
    if store.key_of(other_id) is None:
        if (held := store.get(thread.id)) is None:
            return thread
        same_text = held.body == thread.body or reads_alike(held.body, thread.body)
        same_time = held.created_at is not None and held.created_at == thread.created_at
        if (held.title == thread.title) + same_text + same_time >= 2:
            return thread
    return replace(thread, id=other_id)


def _supersedes(thread: Thread, held: Thread | None) -> bool:
    """Whether it is a later copy with all its comments: what it lacks was taken away on the tracker."""
    if not (held and held.updated_at and thread.updated_at):
        return False
    return thread.updated_at > held.updated_at and thread.comment_count == len(thread.comments)


def merge_pack(store: Store, about: About, threads: Iterable[Thread], progress: Progress) -> ImportReport:
    # Pulling what was removed asks for it again, but updating a larger pack does not undo the removal of a part.
    if all(map(store.was_removed, about.repos)):
        for repo in about.repos:
            store.readmit(repo)
    report, now, resets = ImportReport(), datetime.now(UTC), {}
    for done, packed in enumerate(threads):
        if done % _THREADS_PER_REPORT == 0:
            progress(say("Merging threads"), done, about.threads)
        if _is_from_the_future(packed, now + CLOCK_SLACK):
            report.skipped[say("dated in the future")] += 1
            continue
        thread = _named(store, packed)
        if packed.id in about.resets:
            resets[thread.id] = about.resets[packed.id]
        held = store.get(thread.id)
        if held == thread:
            report.unchanged += 1
            continue
        report.include(store.put([thread], complete=_supersedes(thread, held), pulled=True))
    for thread_id, time in resets.items():
        if store.take_pulled_reset(thread_id, to_time(time) or now) and report.unchanged:
            report.unchanged, report.updated = report.unchanged - 1, report.updated + 1
    taken = [repo for repo in about.repos if not store.was_removed(repo) and not store.is_empty(repo)]
    for key, mark in marks_of(about.synced, taken).items():
        start_from(store, key, mark["api"], time_text(min(to_time(mark["time"]) or now, now)))
    return report
