"""A home as it stood: each report meets only what had been written before it."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from kb.home import Home, Settings, file_errors
from kb.indexing.encoders import own_encoder
from kb.indexing.manifest import Manifest, Parts, user_dict
from kb.language import say
from kb.ranking.scorer import TUNED
from kb.results import Progress, no_progress
from kb.store import Store
from kb.threads import PAGE_KINDS, Thread

if TYPE_CHECKING:
    from kb.base import KnowledgeBase


def week_of(time: datetime) -> datetime:
    return (time - timedelta(days=time.weekday())).replace(hour=0, minute=0, second=0, microsecond=0)


def _events(thread: Thread) -> list[datetime]:
    """The times at which a thread changed. A comment without a date counts as of the thread's last update."""
    times = [thread.created_at, thread.closed_at, *(each.created_at or thread.updated_at for each in thread.comments)]
    return [time for time in times if time]


def _corrected_at(thread: Thread) -> datetime | None:
    return thread.correction.made_at if thread.correction else None


def as_of(thread: Thread, time: datetime) -> Thread:
    """The thread without any later comment, state, mark or correction. Reactions have no date, so they all go."""
    is_over = max(_events(thread)) < time
    comments = [
        replace(each, reactions={}, accepted=each.accepted and is_over, pinned=each.pinned and is_over)
        for each in thread.comments
        if (each.created_at < time if each.created_at else is_over)
    ]
    changes: dict[str, Any] = {
        "comments": comments,
        "comment_count": len(comments),
        "reactions": {},
        "correction": thread.correction if (made := _corrected_at(thread)) and made < time else None,
    }
    if not (thread.closed_at < time if thread.closed_at else is_over):
        changes |= dict.fromkeys(("closed_at", "closed_by", "state_reason", "duplicate_of", "fix_url"))
        changes |= {"state": thread.state and "open", "labels": ()}
    return replace(thread, **changes, updated_at=max(each for each in _events(thread) if each < time))


def weeks(
    threads: Iterable[Thread], reports: Sequence[Thread], start_of: Callable[[datetime], datetime] = week_of
) -> Iterator[tuple[list[Thread], list[Thread]]]:
    """For each week in which one of `reports` was opened: the threads that changed before it, and its reports.

    `start_of` can cut time into other periods than weeks.
    """
    dated = [thread for thread in threads if thread.created_at]
    times = ((time, at) for at, thread in enumerate(dated) for time in (*_events(thread), _corrected_at(thread)))
    events = sorted(((time, at) for time, at in times if time), reverse=True)  # The earliest is popped first.
    opened = sorted((report.created_at, at) for at, report in enumerate(reports) if report.created_at)
    for week, its in groupby(opened, lambda each: start_of(each[0])):
        changed: dict[int, None] = {}
        while events and events[-1][0] < week:
            changed[events.pop()[1]] = None
        known = [dated[at] for at in changed if (created := dated[at].created_at) and created < week]
        yield [as_of(thread, week) for thread in known], [reports[at] for _, at in its]


@dataclass(frozen=True)
class _Scratch(Home):
    """A temporary home with the settings of another."""

    original: Home = field(kw_only=True)
    model: str = field(kw_only=True)

    def settings(self) -> Settings:
        settings = self.original.settings()
        return replace(settings, model=self.model, user_dict=str(user_dict(self.original, settings) or ""))

    def how_to_allow(self, setting: str) -> str | None:
        return self.original.how_to_allow(setting)

    def seed(self) -> None:
        """Take the original's encoder, cached vectors and tuning, so that hardly anything is embedded again."""
        with file_errors(self.path):
            self.corpus.mkdir()
            (self.index / "vectors").mkdir(parents=True)
            if encoder := own_encoder(Parts(self.original.index), self.model):
                Parts(self.index).link(encoder.name, encoder)
            for pattern in ("vectors/*.sqlite", "vectors/*-wal"):
                for path in self.original.index.glob(pattern):
                    shutil.copyfile(path, self.index / "vectors" / path.name)
        with closing(Store(self.original.store_file)) as theirs, closing(Store(self.store_file)) as ours:
            for name, weights in theirs.records(TUNED).items():
                ours.set_record(TUNED, name, weights)


def replayed(
    base: "KnowledgeBase", reports: Sequence[Thread], progress: Progress = no_progress, *, for_bot: bool = False
) -> Iterator[tuple[Thread, "KnowledgeBase"]]:
    """Each dated report, oldest first, with a scratch copy of `base` as that stood when the report's week began.

    With `for_bot`, the copy is as it stood at the report's very moment, and also has the undated pages and FAQ entries.
    """
    manifest = Manifest.load(base.home)
    has_vectors = bool(manifest and manifest.vectors)
    model = manifest.model if manifest and manifest.model else base.home.settings().model
    threads = list(base.threads())
    waiting = [each for each in threads if for_bot and not each.created_at and each.kind in PAGE_KINDS]
    with TemporaryDirectory(prefix="kb-", ignore_cleanup_errors=True) as folder:
        home = _Scratch(Path(folder), original=base.home, model=model)
        home.seed()
        with base.open(home) as then:
            done = 0
            for changed, opened in weeks(threads, reports, (lambda time: time) if for_bot else week_of):
                if waiting := waiting + changed:
                    then.add(waiting)
                    then.build(vectors=has_vectors, progress=no_progress if done else progress)
                    waiting = []
                for report in opened:
                    yield report, then
                    done += 1
                    progress(say("Replaying issues"), done, len(reports))
