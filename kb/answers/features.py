"""The numbers that the network weighs: a row for each comment, about it and about how the thread went on."""

from collections.abc import Sequence
from datetime import datetime
from math import log1p
from typing import TYPE_CHECKING, Any

from kb.answers.conversation import Turn, echo, person
from kb.answers.model import Lexicon
from kb.answers.reading import read
from kb.threads import Thread

if TYPE_CHECKING:
    from numpy.typing import NDArray

USUAL_WAIT = 3.0  # log hours, for a source without times
FLOOR = -5.0  # log-odds; a comment that is not there scores this

_RESPONSES = ("confirmed", "thanked", "rejected", "seconded", "disputed", "named")
_CUES = (
    *("instruction", "advice", "cause", "verdict", "done", "found", "credit", "me_too", "request", "promise", "you"),
    *("opinion", "catch_all", "duplicate", "see", "triage", "notice", "hedge", "condition", "contrast", "by_itself"),
)
_CUES_OF_CONTEXT = ("fix", "thanks", "unsolved", "question", "housekeeping")
_KINDS = ("<code>", "<block>", "<log>", "<url>", "<ref>", "<pr>", "<commit>", "<version>")


def rows_of(thread: Thread, turns: Sequence[Turn], lexicon: Lexicon) -> "NDArray[Any]":
    """Each turn's own numbers, the gist of its neighbours and the asker's next reply, and the most on each side."""
    import numpy as np

    gists = np.array([_gist(turn) for turn in turns], "f")
    padded = np.vstack([gists, np.zeros_like(gists[:1])])  # at -1 and past the end, a comment that is not there
    places = np.arange(len(turns))
    replies = [next((k for k in range(at + 1, len(turns)) if turns[k].by_asker), -1) for at in range(len(turns))]
    before = np.maximum.accumulate(padded[places - 1])
    after = np.maximum.accumulate(padded[:0:-1])[::-1]
    title = read(thread.title)
    whole = [
        lexicon.score(title)["settled"],
        "question" in title.cues,
        "proposal" in title.cues,
        thread.state == "open",
        thread.state is None or thread.kind == "discussion",
        log1p(len(turns)),
    ]
    own = [
        [*whole, log1p(len(turn.reading.terms & title.terms)), *_content(turn), *_place(thread, turns, at, reply)]
        for at, (turn, reply) in enumerate(zip(turns, replies, strict=True))
    ]
    return np.hstack(
        [np.array(own, "f"), gists, padded[places - 1], padded[places + 1], padded[replies], before, after]
    )


def _gist(turn: Turn) -> list[float]:
    """What matters of a turn to those around it too. None is below zero."""
    reading, asker = turn.reading, turn.by_asker
    worth = max(turn.worth - FLOOR, 0)
    return [
        *(max(score - FLOOR, 0) for score in turn.scores.values()),
        *(cue in reading.cues for cue in _CUES_OF_CONTEXT),
        *(response in turn.responses for response in _RESPONSES),
        *(who and reading.result == result for who in (asker, not asker) for result in ("works", "fails")),
        worth,
        worth * asker,
        max(turn.scores["confirms"] - FLOOR, 0) * asker,
        asker,
        asker and reading.result == "works" and reading.says_how and not turn.credits,
        turn.credits is not None,
        reading.offers,
        log1p(reading.substance),
    ]


def _content(turn: Turn) -> list[float]:
    reading = turn.reading
    return [
        *(cue in reading.cues for cue in _CUES),
        *(kind in reading.kinds for kind in _KINDS),
        reading.says_how,
        log1p(reading.helpful),
        reading.asked / (reading.asked + reading.substance + 1),
        log1p(len(reading.items)),
        log1p(min(len(turn.comment.body), 5_000)),
        turn.comment.body.startswith(">"),
    ]


def _wait(start: datetime | None, end: datetime | None) -> float:
    return log1p(abs((end - start).total_seconds()) / 3600) if start and end else USUAL_WAIT


def _place(thread: Thread, turns: Sequence[Turn], at: int, replied_at: int) -> list[float]:
    turn, before, after = turns[at], turns[:at], turns[at + 1 :]
    reply = turns[replied_at] if replied_at > 0 else None
    speaker, written = turn.speaker or "", turn.comment.created_at
    rivals = [each for each in turns if each is not turn]
    return [
        *(log1p(sum(each.by_asker == asker for each in part)) for part in (before, after) for asker in (True, False)),
        *(log1p(sum(each.speaker == speaker for each in part)) for part in (before, after, before[-1:], after[:1])),
        not turn.by_asker and all(each.by_asker for each in before),
        log1p(sum(each.reading.offers and not each.by_asker for each in before)),
        log1p(sum(each.reading.offers for each in after)),
        log1p(sum(each.worth > turn.worth for each in rivals)),
        log1p(sum(each.reading.substance > turn.reading.substance for each in rivals)),
        turn.worth - max((each.worth for each in rivals), default=FLOOR),
        log1p(sum(speaker in each.reading.mentions for each in after)),
        max((echo(each.reading, turn) for each in after[:5] if each.speaker != speaker), default=0),
        person(thread.author) in turn.reading.mentions,
        bool(turn.reading.mentions - {person(thread.author)}),
        _wait(thread.created_at, written),
        _wait(before[-1].comment.created_at if before else thread.created_at, written),
        _wait(written, after[0].comment.created_at if after else None),
        _wait(written, reply.comment.created_at if reply else None),
        log1p(replied_at - at) if reply else 0,
        echo(reply.reading, turn) if reply else 0,
        any(each.by_asker and _names(each, speaker) for each in after),
    ]


def _names(turn: Turn, speaker: str) -> bool:
    """Forums have no mentions, and people there thank each other by first name."""
    return speaker in turn.reading.mentions or speaker.replace("-", " ").partition(" ")[0] in turn.reading.items
