"""The numbers that the picker weighs: one row for each comment that could be the answer, and one for "none"."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import log1p
from typing import NamedTuple

from kb.answers.conversation import Turn, likes, person
from kb.answers.eligibility import FULL_ACCOUNT, SHORT_ACCOUNT
from kb.answers.reading import HELPFUL, Reading, cues_in, read
from kb.threads import Thread

CLOSING_TIME = timedelta(minutes=10)  # a comment this near the closing was written to explain it
LATE = timedelta(days=30)  # after this, a comment is more often an aside than a reply
FULL_SUBSTANCE = 60  # words; more than this makes a comment no likelier to be the answer
FULL_COUNT = 5  # the same for helpful clauses, and for words shared with the title
MANY_LIKES = 3  # so many readers outweigh an asker for whom it did not work

_CUES = (
    "housekeeping",
    "fix",
    "done",
    "found",
    "you",
    "fails",
    "me_too",
    "request",
    "opinion",
    "catch_all",
    "duplicate",
    "triage",
)
# What those who work on a project open is more often a task than a call for help.
_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR", "CONTRIBUTOR")
_HOW_TO = ("?", "？", "how ", "如何", "怎么", "吗")


class Choice(NamedTuple):
    turn: Turn | None  # None stands for "no comment solved it"
    features: dict[str, float]  # without those that are zero


def choices(thread: Thread, turns: Sequence[Turn]) -> list[Choice]:
    """What the picker may choose from. Once someone reports that advice worked, "none" is not among it."""
    offers = [turn for turn in turns if turn.eligible and not _is_rejected(turn)]
    topic = read(thread.title).terms if offers else set()
    rows: list[tuple[Turn | None, dict[str, float]]] = []
    if any(_settles(turn, turns) for turn in offers):
        offers = [turn for turn in offers if _is_vouched_for(turn)]
    elif not any("seconded" in turn.responses and "instruction" in turn.reading.cues for turn in offers):
        rows.append((None, _of_none(thread, turns) if offers else {}))
    for turn in offers:
        at = turns.index(turn)
        row = _of_content(turn) | _of_speaker(thread, turn) | _of_place(turn, turns[:at], turns[at + 1 :])
        row["on_topic"] = log1p(min(len(turn.reading.terms & topic), FULL_COUNT))
        row["first_in_discussion"] = at == 0 and thread.kind == "discussion"
        rows.append((turn, row))
    return [Choice(turn, {name: float(value) for name, value in row.items() if value}) for turn, row in rows]


def _is_rejected(turn: Turn) -> bool:
    """The asker tried it in vain, and nobody else vouches for it."""
    return "rejected" in turn.responses and "seconded" not in turn.responses and likes(turn.comment) < MANY_LIKES


def _settles(turn: Turn, turns: Sequence[Turn]) -> bool:
    """Whether the asker confirmed a concrete comment, or ended by telling how they solved it."""
    reading = turn.reading
    if not reading.helpful and not reading.has_code:
        return False
    if not turn.by_asker:
        return "confirmed" in turn.responses
    is_last_word = turn is next(each for each in reversed(turns) if each.by_asker)
    return is_last_word and turn.solves_own_problem and "question" not in reading.cues and _is_vouched_for(turn)


def _is_vouched_for(turn: Turn) -> bool:
    if turn.by_asker:
        # "My mistake, thanks" concedes to someone else's comment.
        found_it = "found" in turn.reading.cues and "thanks" not in turn.reading.cues
        says_how = not turn.confirms or turn.reading.substance >= FULL_ACCOUNT
        return (turn.reading.result == "works" or found_it) and says_how
    return bool(turn.responses & {"confirmed", "perhaps_confirmed"}) or likes(turn.comment) >= MANY_LIKES


def _of_none(thread: Thread, turns: Sequence[Turn]) -> dict[str, float]:
    cues = {cue for turn in turns for cue in turn.reading.cues}
    asker = [turn.reading for turn in turns if turn.by_asker]
    return {f"none_{cue}": cue in cues for cue in ("duplicate", "catch_all", "triage")} | {
        "none": 1,
        "none_open": thread.state == "open",
        "none_asker_silent": thread.author is not None and not asker,
        "none_asker_pleased": any(reading.cues & {"thanks", "works"} for reading in asker),
        "none_insider": thread.association in _INSIDERS,
        "none_proposal": bool(cues_in(thread.title, *thread.labels) & {"proposal", "opinion", "umbrella"}),
        "none_question": thread.kind == "discussion" or any(mark in thread.title.lower() for mark in _HOW_TO),
    }


def _of_content(turn: Turn) -> dict[str, float]:
    reading = turn.reading
    return {cue: cue in reading.cues for cue in _CUES} | {
        "substance": log1p(min(reading.substance, FULL_SUBSTANCE)) / log1p(FULL_SUBSTANCE),
        "helpful": log1p(min(reading.helpful, FULL_COUNT)),
        "asks": reading.asked / (reading.asked + reading.substance + 1),
        "plain": not reading.cues & (HELPFUL | {"works", "done"}),
        "code": reading.has_code,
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
        "tells_asker": not turn.by_asker and thread.association not in _INSIDERS and _is_direct(reading),
        "asker": turn.by_asker,
        "asker_solved": turn.solves_own_problem,
        "asker_tells_how": turn.by_asker and reading.result == "works" and reading.substance >= FULL_ACCOUNT,
        "asker_thanks": turn.by_asker and "thanks" in reading.cues,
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


def _is_direct(reading: Reading) -> bool:
    return "instruction" in reading.cues and not reading.cues & {"opinion", "me_too", "catch_all"}


def _of_place(turn: Turn, before: Sequence[Turn], after: Sequence[Turn]) -> dict[str, float]:
    asker_later = [each.reading for each in after if each.by_asker]
    return {name: name in turn.responses for name in ("confirmed", "thanked", "seconded", "disputed")} | {
        "first_offer": not turn.by_asker and not any(each.eligible and not each.by_asker for each in before),
        "turns_before": log1p(len(before)) * (not turn.by_asker),
        "turns_after": log1p(sum(map(_carries_on, after))),
        "asker_next": not turn.by_asker and bool(after) and after[0].by_asker,
        "on_demand": turn.on_demand,
        "still_unsolved": any("unsolved" in each.cues or each.result == "fails" for each in asker_later),
    }


def _carries_on(turn: Turn) -> bool:
    """Whether the turn shows that the matter was still alive, which thanks and notices do not."""
    return turn.eligible or (turn.reading.substance >= SHORT_ACCOUNT and "notice" not in turn.reading.cues)
