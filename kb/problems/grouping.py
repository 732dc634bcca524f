"""Grouping a home's threads into problems. The index has each one's error and link, so few threads are read."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime
from itertools import islice

import numpy as np

from kb.answers.pointers import is_umbrella
from kb.display.catalogue import say
from kb.errors import StorageError
from kb.home import Home
from kb.indexing.index import Index
from kb.indexing.terms import id_hash
from kb.problems.describing import Member, describe, is_problem
from kb.problems.faq import STALE
from kb.problems.problem import Problem
from kb.problems.signatures import Signature, signatures_of
from kb.problems.trend import Periods
from kb.ranking.candidates import allowed_rows
from kb.ranking.opening import Opener
from kb.ranking.request import Request
from kb.store import Store
from kb.store.arrays import Array
from kb.threads import Thread

log = logging.getLogger(__name__)

_FORMAT_WITH_ERRORS = 2  # the first whose index keeps each thread's errors
_RECURRING = 2  # threads


def _thread_at(index: Index, store: Store, row: int) -> Thread | None:
    """None for one that was removed since the build."""
    key = int(index.keys[row])
    _, thread = store.by_keys([key]).get(key, (0, None))
    return thread if thread and id_hash(thread.id) == index.names[row] else None


def _links(index: Index, store: Store) -> dict[int, int]:
    """From each duplicate's name to its original's, held or not. A thread that collects many problems joins none."""
    rows = np.flatnonzero(index.live & (index.originals != 0))
    held = np.flatnonzero(index.live & np.isin(index.names, index.originals[rows]))
    originals = filter(None, (_thread_at(index, store, row) for row in held.tolist()))
    umbrellas = {id_hash(thread.id) for thread in originals if is_umbrella(thread)}
    pairs = zip(index.names[rows].tolist(), index.originals[rows].tolist(), strict=True)
    return {name: original for name, original in pairs if original not in umbrellas}


def _root(name: int, links: dict[int, int]) -> int:
    """The end of a chain of duplicates; for a loop, the same member from wherever it is entered."""
    chain: dict[int, None] = {}
    while name in links and name not in chain:
        chain[name] = None
        name = links[name]
    return min(list(chain)[list(chain).index(name) :]) if name in chain else name


def _groups(rows: Array, names: Array, signatures: dict[int, Signature], links: dict[int, int]) -> Iterable[list[int]]:
    """Duplicates go together to their commonest error. Joining every link instead would chain distinct errors."""
    families: dict[int, list[int]] = defaultdict(list)
    for row, name in zip(rows.tolist(), names[rows].tolist(), strict=True):
        families[_root(name, links)].append(row)
    groups: dict[Signature | int, list[int]] = defaultdict(list)
    for root, family in families.items():
        original_first = sorted(family, key=lambda row: int(names[row]) != root)
        errors = Counter(signatures[row] for row in original_first if signatures[row])
        groups[max(errors, key=errors.__getitem__, default=root)] += family
    return groups.values()


def _day(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()


def _problems(index: Index, store: Store, request: Request) -> Iterator[Problem]:
    # Threads from before `since` are not counted, but one of them may hold the answer.
    rows = np.flatnonzero(allowed_rows(index, store, replace(request, since=None)))
    counted = allowed_rows(index, store, request)
    briefs = dict(zip(rows.tolist(), index.briefs_of(rows), strict=True))
    signatures = dict(zip(briefs, signatures_of(list(briefs.values())), strict=True))
    links = _links(index, store)
    originals = set(links.values())
    times = index.created[counted & ~np.isnan(index.created)]
    periods = Periods.between(_day(times.min()), _day(times.max())) if len(times) else Periods()
    created = np.nan_to_num(index.created, nan=-np.inf)

    def member(row: int, thread: Thread) -> Member:
        name = int(index.names[row])
        return Member(thread, briefs[row], signatures[row], bool(counted[row]), name in originals, name in links)

    groups = [group for group in _groups(rows, index.names, signatures, links) if len(group) >= _RECURRING]
    for group in sorted(groups, key=lambda group: (-counted[group].sum(), -created[group].max())):
        if counted[group].sum() < _RECURRING:
            return
        newest_first = sorted(group, key=lambda row: (-created[row], -index.keys[row]))
        threads = [(row, _thread_at(index, store, row)) for row in newest_first]
        members = [member(row, thread) for row, thread in threads if thread and not is_umbrella(thread)]
        if sum(each.is_counted for each in members) >= _RECURRING and is_problem(members):
            yield describe(members, store.get, periods)


def top_problems(
    home: Home,
    store: Store,
    opener: Opener,
    k: int,
    repos: Iterable[str],
    since: datetime | str | None,
    unanswered: bool,
) -> list[Problem]:
    request = Request.checked("top", k, repos, (), since, None, (), False, False)
    if store.is_empty():
        return []
    opened = opener.current()
    if opened is None or opened.index.manifest.format < _FORMAT_WITH_ERRORS:
        raise StorageError(
            say("Problems are counted from an up-to-date index of {home}; run `kb index`.", home=home.path)
        )
    if opened.index.manifest.checksum != store.checksum() or opened.index.manifest.is_outdated:
        log.warning(STALE)
    if not opened.index.manifest.threads:
        return []
    for repo in filter(store.is_empty, request.repos):
        log.warning(say("There is nothing of {repo} to count; `kb status` lists the repositories.", repo=repo))
    problems = (each for each in _problems(opened.index, store, request) if not (unanswered and each.answer))
    return sorted(islice(problems, k), key=lambda problem: -problem.count)
