"""How a thread ended, following its pointers to the threads that we hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kb.answers.conversation import Turn, is_bot, turns_of
from kb.answers.eligibility import could_answer
from kb.answers.own import Found, own_answer, quote
from kb.answers.picker import Weights
from kb.answers.pointers import Pointer, duplicate_pointer, fixes, is_umbrella, references
from kb.answers.reading import Reading, read
from kb.ids import host_of
from kb.results import Answer, Resolution
from kb.threads import Thread

MAX_CHAIN = 25  # duplicates of duplicates that are followed
CLOSING_TURNS = 3  # a fix that is named earlier than this did not end the thread
MAX_VISITS = 30  # threads that are read in search of one answer

Lookup = Callable[[str], Thread | None]


@dataclass(frozen=True)
class Outcome:
    resolution: Resolution
    fix_url: str | None = None
    answer: Answer | None = None
    original: str | None = None  # the last held thread in its chain of duplicates


def resolve(thread: Thread, lookup: Lookup, *, weights: Weights | None = None) -> Outcome:
    """How `thread` ended. `lookup` gives another thread by its id; `weights` stand in for the fitted ones."""
    outcome, path = _Search(lookup, weights).visit(thread)
    if outcome.answer and path:
        theirs = outcome.answer.evidence
        evidence = f"Borrowed: this thread {', which '.join(path)}. There, {theirs[0].lower()}{theirs[1:]}"
        outcome = replace(outcome, answer=replace(outcome.answer, evidence=evidence))
    return replace(outcome, original=original_of(thread, lookup))


def may_have_answer(thread: Thread) -> bool:
    """Whether the thread has an answer of its own, or points to a thread that might lend one."""
    if duplicate_pointer(thread):
        return True
    turns = turns_of(thread)
    return bool(references(thread, turns) or own_answer(thread, turns))


def _held(pointer: Pointer, lookup: Lookup) -> Thread | None:
    target = lookup(pointer.thread_id)
    hosts = {host_of(pointer.url), host_of(target.url if target else None)} - {None}
    return target if len(hosts) < 2 else None


def original_of(thread: Thread, lookup: Lookup) -> str | None:
    """The last held thread in its chain of duplicates."""
    chain = [thread.id]
    while len(chain) <= MAX_CHAIN and (pointer := duplicate_pointer(thread)):
        target = _held(pointer, lookup)
        if target is None or is_umbrella(target):
            break
        if target.id in chain:
            return None
        thread = target
        chain.append(thread.id)
    return thread.id if len(chain) > 1 else None


class _Search:
    """One walk along pointers. It reads no thread twice, so loops end."""

    def __init__(self, lookup: Lookup, weights: Weights | None) -> None:
        self._lookup = lookup
        self._weights = weights
        self._seen: set[str] = set()

    def visit(self, thread: Thread) -> tuple[Outcome, list[str]]:
        """The thread's outcome, and the steps to the thread that lent its answer."""
        self._seen.add(thread.id)
        turns = turns_of(thread)
        found = own_answer(thread, turns, self._weights)
        own = _own_outcome(thread, turns, found)
        duplicate = duplicate_pointer(thread)
        # "Duplicate of #12, which is about the parser" only leads to the answer, unless the original has none.
        if found and not (duplicate and _only_points(found)):
            return own, []
        steps = [("is a duplicate of", duplicate)] if duplicate else []
        steps += [("points to", pointer) for pointer in references(thread, turns)]
        for words, pointer in steps:
            target = _held(pointer, self._lookup)
            theirs, path = self._borrow(target, pointer) if target else (None, [])
            if target and theirs and theirs.answer:
                resolution = "fixed" if own.resolution == "fixed" else theirs.resolution
                borrowed = Outcome(resolution, own.fix_url or theirs.fix_url, theirs.answer)
                return borrowed, [f"{words} {target.id}", *path]
            if pointer is duplicate and not found and own.resolution != "fixed":
                own = _as_duplicate(own, target, theirs)
        if thread.state_reason == "duplicate" and not duplicate and own.resolution == "closed":
            return Outcome("duplicate"), []
        return own, []

    def _borrow(self, target: Thread, pointer: Pointer) -> tuple[Outcome | None, list[str]]:
        if pointer.anchor and (answer := _linked_comment(target, pointer.anchor)):
            return Outcome("answered", answer=answer), []
        if target.id in self._seen or len(self._seen) >= MAX_VISITS or is_umbrella(target):
            return None, []
        return self.visit(target)


def _only_points(found: Found) -> bool:
    cues = found.reading.cues
    return found.answer.kind == "inferred" and "duplicate" in cues and not cues & {"advice", "fix"}


def _as_duplicate(own: Outcome, target: Thread | None, theirs: Outcome | None) -> Outcome:
    """A duplicate stands as its original does. One of an umbrella or in a loop has no original."""
    if target is None:
        return Outcome("duplicate")
    return theirs or own


def _linked_comment(target: Thread, anchor: str) -> Answer | None:
    for comment in target.comments:
        linked = (comment.url or "").endswith(f"#{anchor}") or comment.id == anchor.rpartition("-")[2]
        if linked and not comment.hidden and not is_bot(comment):
            if comment.accepted:
                return quote(target, comment, "accepted", "It is marked as the accepted answer.")
            if could_answer(read(comment.body)):
                return quote(target, comment, "inferred", "Inferred, not marked: the link leads to this comment.")
    return None


def _own_outcome(thread: Thread, turns: Sequence[Turn], found: Found | None) -> Outcome:
    answer = found.answer if found else None
    if thread.state == "open":
        return Outcome("answered" if answer else "open", answer=answer)
    claims = _fix_claims(turns, found)
    if thread.fix_url or claims:
        fix_url = thread.fix_url or next((url for reading in claims for url in fixes(thread, reading)), None)
        return Outcome("fixed", fix_url, answer)
    return Outcome("answered" if answer else "closed" if thread.state else "unknown", answer=answer)


def _fix_claims(turns: Sequence[Turn], found: Found | None) -> list[Reading]:
    """What names the fix: the answer, or one of the last comments, since the answer may be a workaround."""
    claims = [found.reading] if found and "fix" in found.reading.cues else []
    for turn in reversed(turns[-CLOSING_TURNS:]):
        if turn.reading.result == "fails":
            break
        if "fix" in turn.reading.cues:
            claims.append(turn.reading)
    return claims
