"""The numbers that the picker weighs: one row for each comment that could be the answer, and one for "none"."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import log1p
from typing import NamedTuple

from kb.answers.conversation import Turn, likes, person
from kb.answers.reading import HELPFUL, cues_in
from kb.threads import Thread

CLOSING_TIME = timedelta(minutes=10)  # a comment this near the closing was written to explain it
LATE = timedelta(days=30)  # after this, a comment is more often an aside than a reply
FULL_SUBSTANCE = 60  # words; more than this makes a comment no likelier to be the answer
FULL_ACCOUNT = 10  # words in which an asker can say how they solved it
MANY_LIKES = 3  # so many readers outweigh an asker for whom it did not work

_CUES = ("fix", "done", "found", "you", "fails", "me_too", "request", "opinion", "catch_all", "duplicate", "triage")
_CODE = frozenset({"<code>", "<block>"})
_HOW_TO = ("?", "？", "how ", "如何", "怎么", "吗")


class Choice(NamedTuple):
    turn: Turn | None  # None stands for "no comment solved it"
    features: dict[str, float]  # without those that are zero


def choices(thread: Thread, turns: Sequence[Turn]) -> list[Choice]:
    """What the picker may choose from. Once the asker has confirmed a comment, "none" is not among it."""
    offers = [turn for turn in turns if turn.eligible and not _is_rejected(turn)]
    longest = max(offers, key=lambda turn: (not turn.by_asker, turn.reading.substance), default=None)
    rows: list[tuple[Turn | None, dict[str, float]]] = []
    if any("confirmed" in turn.responses for turn in offers):
        offers = [turn for turn in offers if _is_vouched_for(turn)]
    else:
        rows.append((None, _of_none(thread, turns) if offers else {}))
    for turn in offers:
        at = turns.index(turn)
        row = _of_content(turn) | _of_speaker(thread, turn) | _of_place(turn, turns[:at], turns[at + 1 :])
        row["longest"] = turn is longest
        row["first_in_discussion"] = row["first_offer"] and thread.kind == "discussion"
        rows.append((turn, row))
    return [Choice(turn, {name: float(value) for name, value in row.items() if value}) for turn, row in rows]


def _is_rejected(turn: Turn) -> bool:
    """The asker tried it in vain, and nobody else vouches for it."""
    return "rejected" in turn.responses and "seconded" not in turn.responses and likes(turn.comment) < MANY_LIKES


def _is_vouched_for(turn: Turn) -> bool:
    if turn.by_asker:
        return turn.reading.result == "works" and (not turn.confirms or turn.reading.substance >= FULL_ACCOUNT)
    return "confirmed" in turn.responses or likes(turn.comment) >= MANY_LIKES


def _of_none(thread: Thread, turns: Sequence[Turn]) -> dict[str, float]:
    cues = {cue for turn in turns for cue in turn.reading.cues}
    asker = [turn.reading for turn in turns if turn.by_asker]
    return {f"none_{cue}": cue in cues for cue in ("duplicate", "catch_all", "notice", "triage")} | {
        "none": 1,
        "none_open": thread.state == "open",
        "none_many_turns": log1p(len(turns)),
        "none_asker_silent": thread.author is not None and not asker,
        "none_asker_pleased": any(reading.cues & {"thanks", "works"} for reading in asker),
        "none_insider": thread.association in ("OWNER", "MEMBER", "COLLABORATOR", "CONTRIBUTOR"),
        "none_proposal": bool(cues_in(thread.title, *thread.labels) & {"proposal", "opinion", "umbrella"}),
        "none_question": thread.kind == "discussion" or any(mark in thread.title.lower() for mark in _HOW_TO),
    }


def _of_content(turn: Turn) -> dict[str, float]:
    reading = turn.reading
    return {cue: cue in reading.cues for cue in _CUES} | {
        "substance": log1p(min(reading.substance, FULL_SUBSTANCE)) / log1p(FULL_SUBSTANCE),
        "helpful": log1p(min(reading.helpful, 4)),
        "plain": not reading.cues & (HELPFUL | {"works", "done"}),
        "code": bool(reading.kinds & _CODE),
        "log": "<log>" in reading.kinds,
        "link": bool(reading.kinds & {"<url>", "<ref>"}),
        "change": bool(reading.kinds & {"<pr>", "<commit>", "<release>"}),
        "version": "<version>" in reading.kinds,
        "tested": reading.result == "works" and bool(reading.cues & HELPFUL),
    }


def _between(start: datetime | None, end: datetime | None) -> timedelta | None:
    return abs(end - start) if start and end else None


def _of_speaker(thread: Thread, turn: Turn) -> dict[str, float]:
    comment, reading, asker = turn.comment, turn.reading, person(thread.author)
    to_closing = _between(comment.created_at, thread.closed_at)
    age = _between(thread.created_at, comment.created_at)
    return {
        "asker": turn.by_asker,
        "asker_solved": turn.solves_own_problem,
        "asker_tells_how": turn.by_asker and reading.result == "works" and reading.substance >= FULL_ACCOUNT,
        "asker_asks": turn.by_asker and "question" in reading.cues,
        "maintainer": turn.by_maintainer and not turn.by_asker,
        "closer": turn.speaker is not None and turn.speaker == person(thread.closed_by),
        "at_closing": to_closing is not None and to_closing < CLOSING_TIME,
        "late": age is not None and age > LATE and "fix" not in reading.cues,
        "to_asker": not turn.by_asker and asker in reading.mentions,
        "to_others": asker is not None and bool(reading.mentions - {asker}),
        "liked": log1p(max(likes(comment), 0)),
        "disliked": log1p(max(-likes(comment), 0)),
    }


def _of_place(turn: Turn, before: Sequence[Turn], after: Sequence[Turn]) -> dict[str, float]:
    asker_later = [each.reading for each in after if each.by_asker]
    return {name: name in turn.responses for name in ("confirmed", "thanked", "seconded", "disputed")} | {
        "first_offer": not turn.by_asker and not any(each.eligible and not each.by_asker for each in before),
        "turns_after": log1p(len(after)),
        "asker_next": not turn.by_asker and bool(after) and after[0].by_asker,
        "on_demand": turn.on_demand,
        "still_unsolved": any("unsolved" in each.cues or each.result == "fails" for each in asker_later),
    }
