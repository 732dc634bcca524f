"""Follows the pointers between threads, so that a duplicate can borrow the answer of its original."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from kb.answers.conversation import is_bot
from kb.answers.cues import read
from kb.answers.model import fitted_model
from kb.answers.outcome import Own, read_thread
from kb.answers.pointers import Pointer, duplicate_pointer, is_umbrella
from kb.answers.quotation import position_of, quote
from kb.ids import host_of
from kb.language import say
from kb.results import Answer, Resolution
from kb.threads import Thread

MAX_CHAIN = 1_000  # duplicates of duplicates that are followed
MAX_VISITS = 30  # threads that are read in search of one answer
# The chance that another thread's answer holds here too. These are set, not fitted.
AS_DUPLICATE, AS_REFERENCE = 0.9, 0.7

Lookup = Callable[[str], Thread | None]


@dataclass(frozen=True)
class Outcome:
    """How a thread ended, with whatever it borrows from other threads."""

    resolution: Resolution
    fix_url: str | None = None
    answer: Answer | None = None
    original: str | None = None  # the last thread in its chain of duplicates that the home holds


class Resolver:
    """Follows pointers between threads, and remembers each thread, so use one for a whole search or listing.

    `lookup` gives a thread by its id. `own` gives what a thread says by itself, for a caller that has it stored.
    `corrected` gives the threads that have a correction: pointers lead only from a duplicate to its original, so
    without it an answer that was set on a duplicate does not reach the rest of its family.
    """

    def __init__(
        self,
        lookup: Lookup,
        *,
        own: Callable[[Thread], Own] | None = None,
        corrected: Callable[[], Iterable[Thread]] = tuple,
    ) -> None:
        self._lookup, self._stored_own, self._corrected = lookup, own, corrected
        self._threads: dict[str, Thread | None] = {}
        self._owns: dict[str, Own] = {}
        self._roots: dict[tuple[str, bool], Thread | None] = {}

    def own(self, thread: Thread) -> Own:
        if thread.id not in self._owns:
            stored = self._stored_own
            self._owns[thread.id] = stored(thread) if stored else read_thread(thread).own
        return self._owns[thread.id]

    def resolve(self, thread: Thread) -> Outcome:
        seen: set[str] = set()
        outcome, path = self._visit(thread, seen)
        original = self._original(thread)
        if original and not outcome.answer and original.id not in seen:  # at the end of a very long chain
            theirs, rest = self._visit(original, set())
            if theirs.answer:
                step = say("is a duplicate of {id}", id=original.id)
                outcome, path = _borrowed(outcome, theirs, AS_DUPLICATE), _joined(step, rest)
        is_unsettled = not thread.correction and (not outcome.answer or outcome.answer.kind == "inferred")
        if is_unsettled and (relative := self._corrected_relative(thread)):
            theirs = Outcome("answered", answer=self.own(relative).answer)
            outcome = _borrowed(outcome, theirs, AS_DUPLICATE)
            path = say("is the same problem as {id}", id=relative.id)
        if outcome.answer and path:
            evidence = say("Borrowed: this thread {path}. {evidence}", path=path, evidence=outcome.answer.evidence)
            outcome = replace(outcome, answer=replace(outcome.answer, evidence=evidence))
        return replace(outcome, original=original.id if original else None)

    def original_of(self, thread: Thread) -> str | None:
        """The id of the last thread in its chain of duplicates. A corrected thread stands for itself."""
        original = self._original(thread)
        return original.id if original else None

    def _original(self, thread: Thread) -> Thread | None:
        root = self._root(thread, past_corrections=False)
        return root if root and root.id != thread.id else None

    def _root(self, thread: Thread, past_corrections: bool) -> Thread | None:
        """Where its chain of duplicates ends, which may be at itself. It is None if the chain is a loop."""
        chain: set[str] = set()
        root: Thread | None = thread
        while root and len(chain) < MAX_CHAIN:
            if (root.id, past_corrections) in self._roots or root.id in chain:
                root = self._roots.get((root.id, past_corrections))
                break
            chain.add(root.id)
            if (root.correction and not past_corrections) or not (target := self._duplicated(root)):
                break
            root = target
        self._roots |= {(each, past_corrections): root for each in chain}
        return root

    def _duplicated(self, thread: Thread) -> Thread | None:
        """The thread that it duplicates, if the home holds it."""
        # Where nothing is stored, `own` would pick an answer for every thread of a long chain.
        pointer = self.own(thread).duplicate if self._stored_own else duplicate_pointer(thread)
        target = self._held(pointer) if pointer else None
        return None if target is None or self._is_umbrella(target) else target

    def _is_umbrella(self, thread: Thread) -> bool:
        return self.own(thread).is_umbrella if self._stored_own else is_umbrella(thread)

    def _held(self, pointer: Pointer) -> Thread | None:
        """The thread that a pointer leads to, but not one that has the same id on another host."""
        if pointer.thread_id not in self._threads:
            self._threads[pointer.thread_id] = self._lookup(pointer.thread_id)
        target = self._threads[pointer.thread_id]
        hosts = {host_of(pointer.url), host_of(target.url if target else None)} - {None}
        return target if len(hosts) < 2 else None

    @cached_property
    def _corrected_by_root(self) -> dict[str, Thread]:
        """For each original and its duplicates, the one of them whose answer was set last."""
        answered = [each for each in self._corrected() if each.correction and each.correction.comment]
        answered.sort(key=lambda each: str((each.correction and each.correction.made_at) or ""))
        return {root.id: each for each in answered if (root := self._root(each, past_corrections=True))}

    def _corrected_relative(self, thread: Thread) -> Thread | None:
        root = self._root(thread, past_corrections=True) if self._corrected_by_root else None
        return self._corrected_by_root.get(root.id) if root else None

    def _visit(self, thread: Thread, seen: set[str]) -> tuple[Outcome, str]:
        """The thread's outcome, and in words the way to the thread that lent its answer. None is visited twice."""
        seen.add(thread.id)
        own = self.own(thread)
        outcome, duplicate = Outcome(own.resolution, own.fix_url, own.answer), own.duplicate
        if thread.correction or (own.answer and not own.only_points):
            return outcome, ""
        for pointer in filter(None, [duplicate, *own.references]):
            target = self._held(pointer)
            theirs, rest = self._lent(target, pointer, seen) if target else (None, "")
            if target and theirs and theirs.answer:
                share, step = AS_REFERENCE, say("points to {id}", id=target.id)
                if pointer is duplicate:
                    share, step = AS_DUPLICATE, say("is a duplicate of {id}", id=target.id)
                return _borrowed(outcome, theirs, share), _joined(step, rest)
            if pointer is duplicate and not own.answer and own.resolution != "fixed":
                # A duplicate is as open or closed as its original. An umbrella or a loop tells nothing.
                outcome = (theirs or outcome) if target else Outcome("duplicate")
        is_bare_duplicate = thread.state_reason == "duplicate" and not duplicate and outcome.resolution == "closed"
        return Outcome("duplicate") if is_bare_duplicate else outcome, ""

    def _lent(self, target: Thread, pointer: Pointer, seen: set[str]) -> tuple[Outcome | None, str]:
        """What the target has to lend: the comment that the pointer names, or else its own outcome."""
        if pointer.anchor and not target.correction and (linked := self._linked(target, pointer.anchor)):
            return Outcome("answered", answer=linked), ""
        if target.id not in seen and len(seen) < MAX_VISITS and not self.own(target).is_umbrella:
            return self._visit(target, seen)
        return None, ""

    def _linked(self, target: Thread, anchor: str) -> Answer | None:
        """The comment that a link names, if it offers something."""
        for comment in target.comments:
            is_meant = (comment.url or "").endswith(f"#{anchor}") or comment.id == anchor.rpartition("-")[2]
            if not is_meant or comment.hidden or is_bot(comment):
                continue
            if comment.accepted and position_of(target, comment) == self.own(target).position:
                return self.own(target).answer
            if read(comment.body).offers:
                evidence = say("Inferred, not marked: {why}.", why=say("the link leads to this comment"))
                answer = quote(target, comment, "inferred", evidence, fitted_model())
                return replace(answer, confidence=AS_DUPLICATE)
        return None


def _borrowed(ours: Outcome, theirs: Outcome, share: float) -> Outcome:
    answer = theirs.answer and replace(theirs.answer, confidence=round(theirs.answer.confidence * share, 2))
    return Outcome("fixed" if ours.resolution == "fixed" else theirs.resolution, ours.fix_url or theirs.fix_url, answer)


def _joined(step: str, rest: str) -> str:
    return say("{step}, which {rest}", step=step, rest=rest) if rest else step


def resolve(thread: Thread, lookup: Lookup) -> Outcome:
    """How one thread ended. For many, use a `Resolver`."""
    return Resolver(lookup).resolve(thread)
