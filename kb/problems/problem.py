"""What `KnowledgeBase.top`, `triage` and `answers` return, and the phrases that the fronts say about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from kb.language import Language, say
from kb.results import Answer, Fix, to_json

ItemKind = Literal["duplicate", "fix", "unanswered"]
Verdict = Literal["accepted", "rejected"]

KINDS = {
    "duplicate": say("Repeats another issue"),
    "fix": say("A known fix may answer it"),
    "unanswered": say("Needs an answer"),
}
VERDICTS = {"accepted": say("accepted"), "rejected": say("rejected")}
NOTHING_TO_TRIAGE = say("No open issue is left to triage.")


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Threads that report one error, or that are marked as duplicates of one another."""

    error: str  # as one of them wrote it; the title, when they have no error line
    count: int
    threads: tuple[str, ...]  # their ids, the newest first
    open: int  # how many of them are still open
    generic: bool  # the line says so little, or comes from so many places, that it may have several causes
    # The thread to read first: the one with the answer, else the original of the others, else the newest.
    id: str
    title: str
    url: str | None
    answer: Answer | None  # the best of any of its threads, those before `since` included
    fix_url: str | None
    first_at: datetime | None
    last_at: datetime | None
    # New threads in each period, the oldest first. All problems of one list have the same periods.
    trend: Mapping[str, int] = field(hash=False)
    fixes: tuple[Fix, ...] = ()  # its different fixes, best first; `answer` is that of the first
    doubt: str | None = None  # why `answer` may not settle it

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        """One item of `problems` in the JSON of `kb top --json`."""
        return dict(to_json(self, lang), trend=dict(self.trend))


@dataclass(frozen=True, kw_only=True)
class TriageItem:
    """One thing that a maintainer could do about an open issue."""

    kind: ItemKind
    id: str  # the issue to act on; no two items of a list have the same
    title: str
    url: str | None
    created_at: datetime | None
    error: str  # its error line, or ""
    confidence: float  # from 0 to 1; a guide to the order, and not a measured chance
    other: str | None = None  # the id of the original, or of the thread that has the fix
    other_title: str | None = None
    other_url: str | None = None
    threads: tuple[str, ...] = ()  # the ids of all other threads that bear on it
    fix: Fix | None = None
    evidence: tuple[str, ...] = ()  # a sentence for each reason
    reply: str = ""  # Markdown to paste under the issue; empty if it would reveal a private thread
    verdict: Verdict | None = None

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        """One of `items` in the JSON of `kb triage --json`."""
        return dict(to_json(self, lang))


@dataclass(frozen=True, kw_only=True)
class WrittenAnswer:
    """What a person wrote or chose with `KnowledgeBase.answer`."""

    id: str
    title: str  # the thread's, or the error that was answered
    repo: str | None
    setup: str | None  # for an answer to an error: the only set-up that it is meant for
    kind: str  # "text", "comment" or "none"
    text: str
    made_at: datetime | None
    in_force: bool

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        return dict(to_json(self, lang))


def tally(counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """How often kb was right, for each kind of item that has verdicts."""
    return [
        say(
            "{kind}: right in {right:,} of {count:,}, by your verdicts",
            kind=KINDS[kind],
            right=its["accepted"],
            count=sum(its.values()),
        )
        for kind, its in counts.items()
        if sum(its.values())
    ]


def holds_private(count: int) -> str:
    """The warning about a pack or a FAQ for which a private repository was named."""
    if count == 1:
        return say("This output holds 1 private thread and should not be published; without --repo it is left out.")
    return say(
        "This output holds {count:,} private threads and should not be published; without --repo they are left out.",
        count=count,
    )
