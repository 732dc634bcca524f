"""Sorting a home's threads into problems. The index has each one's error and link, so few threads are read."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from math import fsum, log1p
from typing import Self
from zlib import crc32

import numpy as np

from kb.arrays import Array
from kb.errors import StorageError
from kb.home import Home
from kb.indexing.analysis import OWN_ANSWER, report_of
from kb.indexing.current import Opened, Opener
from kb.indexing.index import Index
from kb.indexing.vectors import closest
from kb.language import say
from kb.problems.faq import STALE
from kb.ranking.candidates import allowed_rows
from kb.ranking.headings import fit_of
from kb.ranking.matches import Threads
from kb.ranking.query import index_knows
from kb.ranking.request import Request
from kb.sources.trackers.mirror import publishing_rule
from kb.store import Store
from kb.text.errors import Strength, find_codes, find_shape
from kb.text.names import IsKnown, Role, tokens_of
from kb.text.report import Brief, Report
from kb.text.vocabulary import shipped_vocabulary, words_of
from kb.threads import Thread

log = logging.getLogger(__name__)

RECURRING = 2  # threads
YEAR = 365 * 86_400
_HALF_LIFE = 0.6 * YEAR  # a report this much older than the newest counts half

_BARE_WORDS = 2  # "AssertionError" is one error only where it comes from one place
# "No such file or directory: 'labels.txt'" is about that file, though elsewhere a file's name only varies.
_SUBJECT = re.compile(r": b?['\"](?:[^'\"]*[/\\])?([^'\"/\\]+)[/\\]?['\"]\.?$")
_THING = re.compile(r"([\w.+-]+)['\"]?: (?:No such file or directory|Permission denied|(?:command )?not found)\.?$")
_COMMAND_FAILED = re.compile(r"\b[Cc]ommand\b.*\bexit (?:status|code) \d+\W*$")
_CRASHES, _SIGNAL_WORDS = ("sigsegv", "sigill", "sigbus", "sigfpe"), 8
_MANY_PLACES = 5
_SPLIT_FROM = 16  # if an error from all over has this many stack traces, each place is a problem of its own
_DIGITS = re.compile(r"\d+")
_IDENTIFYING = (Role.CODE, Role.LIBRARY, Role.NAME, Role.REASON, Role.CARD)
# One error is another wording of a second if they share this much of the shorter, and that has so many words.
_SHARED, _LEAST_WORDS = 0.8, 4
_RARE_SHARED = 0.75  # the same share when each word counts by its rarity among the home's errors
_ALIKE = 32  # FAISS finds so many errors that may be another wording of each
_WORD_SLOTS = 128  # an error's vector has a 1 at the hash of each of its words, of which it has about a dozen
_SAMPLE = 20  # so many of a problem's wordings or threads stand for all of them
_TITLE_WORD = re.compile(r"[a-z]{3,}|[\u4e00-\u9fff]")
# How sure kb must be that a line is an error when no title speaks of it: any line, and one in the shape of an error.
_CERTAIN, _CERTAIN_CAUSE = 0.9, 0.8
_REPORTS_READ = 2  # of a problem's threads, so many are read whole where the index does not say enough


@dataclass(frozen=True)
class Signature:
    """An error without what varies between two runs of it."""

    words: tuple[str, ...]
    identifying: frozenset[tuple[Role, str]] = field(default=frozenset(), compare=False)

    @classmethod
    def of(cls, error: str, frames: tuple[str, ...], is_known: IsKnown) -> Self | None:
        """None for an error that identifies nothing."""
        tokens = [token for token in tokens_of(error, is_known) if token.key]
        words = tuple(token.key for token in tokens)
        named = frozenset((token.role, token.key) for token in tokens if token.role in _IDENTIFYING)
        if subject := _SUBJECT.search(error) or _THING.search(error):
            name = _DIGITS.sub("", subject[1]).lower()
            return cls((*words, name), named | {(Role.NAME, name)})
        names_nothing = all(role is Role.REASON or key.startswith("sig") for role, key in named)
        if len(words) <= _SIGNAL_WORDS and names_nothing and find_shape(error)[0] == "signal":
            # The shell, the debugger and the runtime each word a crash their own way. "Killed" only says that it ended.
            return next((cls((code,)) for code in find_codes(error) if code in _CRASHES), None)
        if len(words) > _BARE_WORDS or any(role is not Role.REASON for role, _ in named):
            return cls(words, named)
        return cls((*words, frames[0])) if words and frames else None

    @cached_property
    def word_set(self) -> frozenset[str]:
        return frozenset(self.words)

    def conflicts_with(self, other: "Signature") -> bool:
        """Whether each has a name, a code, a library, a card or a reason that the other lacks."""
        ours = {role for role, key in self.identifying if key not in other.word_set}
        return any(role in ours and key not in self.word_set for role, key in other.identifying)

    def is_wording_of(self, other: "Signature") -> bool:
        """Whether the shorter stands nearly whole in the longer, with all its names."""
        shared, fewest = self.word_set & other.word_set, min(len(self.word_set), len(other.word_set))
        if fewest < _LEAST_WORDS or len(shared) < _SHARED * fewest:
            return self == other
        shorter = [each for each in (self, other) if len(each.word_set) == fewest]
        names = {key for each in shorter for role, key in each.identifying if role in (Role.NAME, Role.LIBRARY)}
        return names <= shared and not self.conflicts_with(other)


def _alike(errors: Sequence[Signature], device: str) -> list[list[int]]:
    """For each error, the places of those that share most of their words with it. FAISS compares all pairs."""
    vectors = np.zeros((len(errors), _WORD_SLOTS), np.float32)
    for vector, error in zip(vectors, errors, strict=True):
        vector[[crc32(word.encode(errors="replace")) % _WORD_SLOTS for word in error.word_set]] = 1
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return list(closest(vectors, vectors, _ALIKE, device)[1].tolist())


def _commonest_wordings(counts: Counter[Signature], device: str) -> dict[Signature, Signature]:
    """For each error, its commonest wording. Only a problem's two commonest take others in, so none can chain."""
    errors = sorted(counts, key=lambda each: (-counts[each], -len(each.words), each.words))
    frequencies = Counter(word for error in errors for word in error.word_set)
    commonest: dict[Signature, Signature] = {}
    wordings: dict[Signature, list[Signature]] = defaultdict(list)

    def rarity(words: frozenset[str]) -> float:
        return fsum(log1p(len(errors) / frequencies[word]) for word in words)

    def is_wording(error: Signature, other: Signature) -> bool:
        """A project's errors may all start with the same long prefix, so the rare words must be shared too."""
        ours, theirs = error.word_set, other.word_set
        return error.is_wording_of(other) and rarity(ours & theirs) >= _RARE_SHARED * min(rarity(ours), rarity(theirs))

    def joins(error: Signature, problem: list[Signature]) -> bool:
        fits = any(is_wording(error, other) for other in problem[:2])
        return fits and not any(map(error.conflicts_with, problem[:_SAMPLE]))

    for place, alike in enumerate(_alike(errors, device) if errors else ()):
        error = errors[place]
        candidates = dict.fromkeys(commonest[errors[at]] for at in alike if 0 <= at < place)
        largest_first = sorted(candidates, key=lambda other: -counts[other] - len(wordings[other]))
        commonest[error] = next((other for other in largest_first if joins(error, wordings[other])), error)
        wordings[commonest[error]].append(error)
    return commonest


def _is_wrapper(error: str) -> bool:
    return bool(_COMMAND_FAILED.search(error)) or shipped_vocabulary().wrapping(words_of(error)) > 0


def _roots(links: dict[int, int]) -> dict[int, int]:
    """The end of each duplicate's chain of links. All members of a loop get the same one of them."""
    roots: dict[int, int] = {}
    for name in links:
        chain: dict[int, None] = {}
        while name in links and name not in chain and name not in roots:
            chain[name] = None
            name = links[name]
        root = min(list(chain)[list(chain).index(name) :]) if name in chain else roots.get(name, name)
        roots |= dict.fromkeys(chain, root)
    return roots


@dataclass(frozen=True, eq=False)
class Group:
    """The rows of one problem."""

    rows: list[int]  # the newest first
    signature: Signature | None  # None where only links join them
    place: str = ""  # the stack frame, for an error that is another problem elsewhere


class _PublicThreads(Threads):
    """It hides the threads that may not be published."""

    def __init__(self, index: Index, store: Store, request: Request) -> None:
        super().__init__(index, store, request)
        self._may_publish = publishing_rule(store, request.repos)

    def at(self, row: int) -> Thread | None:
        return self._public(super().at(row))

    def visible(self, ref: str) -> Thread | None:
        return self._public(super().visible(ref))

    def _public(self, thread: Thread | None) -> Thread | None:
        return thread if thread and self._may_publish(thread) else None


class Survey:
    """The threads that one listing is about, and the problems that they make."""

    def __init__(self, opened: Opened, store: Store, request: Request, *, public: bool) -> None:
        self.opened, self.index, self.store, self.request = opened, opened.index, store, request
        self.threads = (_PublicThreads if public else Threads)(self.index, store, request)
        self.is_known = index_knows(self.index, opened.splitter)
        # Threads from before `since` are not counted, but one of them may hold the answer.
        allowed = allowed_rows(self.index, store, replace(request, since=None))
        is_own = self.index.flags & OWN_ANSWER > 0
        self.rows, self.own_rows = np.flatnonzero(allowed & ~is_own), np.flatnonzero(allowed & is_own)
        self.counted = allowed_rows(self.index, store, request) & ~is_own
        self.today = float(np.nanmax(self.index.created[self.rows], initial=0))
        self.created = np.nan_to_num(self.index.created, nan=self.today - YEAR)
        self.recency: Array = 0.5 ** ((self.today - self.created).clip(0) / _HALF_LIFE)
        rows = np.flatnonzero(allowed)
        self.briefs: dict[int, Brief] = dict(zip(rows.tolist(), self.index.briefs_of(rows), strict=True))
        self._reports: dict[int, Report] = {}

    @cached_property
    def may_publish(self) -> Callable[[Thread], bool]:
        return publishing_rule(self.store, self.request.repos)

    @classmethod
    def of(cls, home: Home, store: Store, opener: Opener, request: Request, *, public: bool = False) -> Self | None:
        """None for a home without threads."""
        if store.is_empty():
            return None
        if (opened := opener.current()) is None:
            raise StorageError(
                say("Problems are counted from an up-to-date index of {home}; run `kb index`.", home=home.path)
            )
        if opened.index.manifest.checksum != store.checksum():
            log.warning(STALE)
        for repo in filter(store.is_empty, request.repos):
            log.warning(say("There is nothing of {repo} to count; `kb status` lists the repositories.", repo=repo))
        return cls(opened, store, request, public=public) if opened.index.manifest.threads else None

    def report(self, row: int) -> Report:
        if row not in self._reports:
            thread = self.threads.at(row)
            self._reports[row] = report_of(thread) if thread else Report()
        return self._reports[row]

    def is_umbrella(self, row: int) -> bool:
        return bool(self.threads.indexed(row).own.get("is_umbrella"))

    @cached_property
    def signatures(self) -> dict[int, Signature]:
        """Each row's signature, if it has one. The title of a project's own answer always counts as an error."""
        own, found = set(self.own_rows.tolist()), {}
        for row, brief in self.briefs.items():
            errors = brief.errors or (brief.title,) * (row in own)
            if errors and (signature := Signature.of(errors[0], brief.frames, self.is_known)):
                found[row] = signature
        return found

    @cached_property
    def links(self) -> dict[int, int]:
        """From each duplicate's name to its original's. A link to a thread that collects many problems is left out."""
        rows = np.flatnonzero(self.index.live & (self.index.originals != 0))
        held = np.flatnonzero(self.index.live & np.isin(self.index.names, self.index.originals[rows]))
        umbrellas = {int(self.index.names[row]) for row in held.tolist() if self.is_umbrella(row)}
        pairs = zip(self.index.names[rows].tolist(), self.index.originals[rows].tolist(), strict=True)
        return {name: original for name, original in pairs if original not in umbrellas}

    def _problems_by_error(self) -> dict[int, Signature]:
        """The error that stands for each row's problem. A line that only says that something failed stands for none."""
        own = {row: self.signatures[row] for row in self.rows.tolist() if row in self.signatures}
        commonest = _commonest_wordings(Counter(own.values()), self.index.device)
        rows_of: dict[Signature, list[int]] = defaultdict(list)
        for row, signature in own.items():
            rows_of[commonest[signature]].append(row)
        found: dict[int, Signature] = {}
        printed_with: dict[Signature, Signature] = {}  # from an error to a commoner one that it follows
        for signature, rows in sorted(rows_of.items(), key=lambda each: -len(each[1])):
            if len(rows) < RECURRING:
                found[rows[0]] = signature
            elif not _is_wrapper(next(self.briefs[row].errors[0] for row in rows if own[row] == signature)):
                problem = printed_with.get(signature, signature)
                found |= dict.fromkeys(rows, problem)
                for other in self._companions(rows, commonest):
                    printed_with.setdefault(other, problem)
        return found

    def _companions(self, rows: Sequence[int], commonest: dict[Signature, Signature]) -> list[Signature]:
        """The errors that most of these threads have as their second, as when a tool prints two lines."""
        briefs = [self.briefs[row] for row in rows[:_SAMPLE]]
        seconds = [Signature.of(each.errors[1], each.frames, self.is_known) for each in briefs if len(each.errors) > 1]
        counts = Counter(commonest[each] for each in seconds if each in commonest and len(each.words) >= _LEAST_WORDS)
        return [each for each, count in counts.items() if count >= RECURRING and 2 * count > len(briefs)]

    @cached_property
    def groups(self) -> list[Group]:
        """The problems. Linked duplicates join their commonest error only, or links would chain distinct errors."""
        rows, roots = self.rows.tolist(), _roots(self.links)
        names = dict(zip(rows, self.index.names[self.rows].tolist(), strict=True))
        problem_of = self._problems_by_error()
        families: dict[int, list[int]] = defaultdict(list)
        for row, name in names.items():
            families[roots.get(name, name)].append(row)
        joined: dict[Signature | int, list[int]] = defaultdict(list)
        for root, family in families.items():
            original_first = sorted(family, key=lambda row: names[row] != root)
            errors = [problem_of[row] for row in original_first if row in problem_of]
            joined[Counter(errors).most_common(1)[0][0] if errors else root] += family
        groups = [
            Group(self.newest_first(its), key if isinstance(key, Signature) else None)
            for key, its in joined.items()
            if len(its) >= RECURRING
        ]
        return [part for group in groups for part in self._by_place(group)]

    def _places(self, group: Group) -> dict[str, list[int]]:
        places = defaultdict(list)
        for row in group.rows:
            for frame in self.briefs[row].frames[:1]:
                places[frame].append(row)
        return places

    def is_scattered(self, group: Group) -> bool:
        """Whether its error names nothing and comes from all over, as an index out of range does."""
        sizes = [len(rows) for rows in self._places(group).values()]
        roles = {role for role, _ in group.signature.identifying} if group.signature else {Role.NAME}
        return len(sizes) >= _MANY_PLACES and 2 * max(sizes) < sum(sizes) and roles <= {Role.REASON}

    def _by_place(self, group: Group) -> list[Group]:
        places = self._places(group)
        traces = sum(map(len, places.values()))
        if traces < max(_SPLIT_FROM, len(group.rows) / 2) or not self.is_scattered(group):
            return [group]
        return [Group(rows, group.signature, place) for place, rows in places.items() if len(rows) >= RECURRING]

    def newest_first(self, rows: Iterable[int]) -> list[int]:
        return sorted(rows, key=lambda row: (-self.created[row], -self.index.keys[row]))

    def weight(self, group: Group) -> float:
        """How much a problem matters now. Its newest report counts half, since one report alone does not recur."""
        recency = self.recency[group.rows] * self.counted[group.rows]
        return float(recency.sum() - recency.max() / 2)

    def held(self, group: Group) -> Group:
        """The group without the threads that are gone, that may not be shown, or that collect many problems."""
        return replace(group, rows=[row for row in group.rows if self.threads.at(row) and not self.is_umbrella(row)])

    def own_answers(self, error: Signature | None, rows: Sequence[int]) -> list[int]:
        """The rows of the project's own answers to the error of these threads, if they are for their repository."""
        found = [row for row in self._own_with_errors if error and self.signatures[row].is_wording_of(error)]
        if not found:
            return []
        repos = {thread.repo for thread in map(self.threads.at, rows) if thread}
        errors = [each for row in rows[:_REPORTS_READ] for each in self.report(row).errors_as_written]
        answers = {row: answer for row in found if (answer := self.threads.at(row)) and answer.repo in (None, *repos)}
        return [row for row, answer in answers.items() if fit_of(answer.title, errors).holds]

    @cached_property
    def _own_with_errors(self) -> list[int]:
        return [row for row in self.own_rows.tolist() if row in self.signatures]

    def is_titled_by_error(self, row: int) -> bool:
        """Whether its title repeats a phrase of its error."""
        brief = self.briefs[row]
        texts = ("".join(brief.errors[:1]), brief.title)
        error, title = (set(pairwise(_TITLE_WORD.findall(text.lower()))) for text in texts)
        return bool(error) and len(error & title) >= min(len(error), 2 if brief.title.isascii() else 4)

    def tells_of_problem(self, rows: Sequence[int]) -> bool:
        """False for a line that people merely pasted: it is in no title, and kb is not sure that it is an error."""
        if any(map(self.is_titled_by_error, rows)):
            return True
        reports = [self.report(row) for row in rows[:_REPORTS_READ]]
        least = _CERTAIN_CAUSE if reports[0].strength is Strength.CAUSE else _CERTAIN
        return sum(report.certainty for report in reports) >= least * len(reports)

    def is_linked(self, group: Group) -> bool:
        return any(name in self.links for name in self.index.names[group.rows].tolist())
