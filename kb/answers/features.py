"""The numbers that the network weighs: a row for each comment, about it and about how the thread went on."""

from collections.abc import Sequence
from datetime import datetime
from math import log1p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kb.answers.conversation import Turn, echo, is_maintainer, person
from kb.answers.reading import cues_in, read
from kb.threads import Thread

USUAL_WAIT = 3.0  # log hours, for a source without times
AT_CLOSING = 0.1  # log hours: about six minutes
FLOOR = -5.0  # log-odds; a comment that is not there scores this

_RESPONSES = ("confirmed", "thanked", "rejected", "seconded", "disputed", "named")
_CUES = ("instruction", "advice", "cause", "verdict", "done", "found", "credit", "me_too", "request", "promise", "see")
_CUES_OF_CONTEXT = ("fix", "thanks", "unsolved", "question", "housekeeping", "duplicate", "notice", "by_itself")
_CUES_OF_TALK = ("opinion", "triage", "catch_all", "hedge", "condition", "contrast")
_KINDS = ("<code>", "<block>", "<log>", "<url>", "<ref>", "<pr>", "<commit>", "<version>")

Facts = tuple[NDArray[Any], NDArray[Any]]  # of each turn: what matters to it alone, and what to its neighbours too


def facts_of(thread: Thread, turns: Sequence[Turn]) -> Facts:
    """The numbers that do not depend on the lexicon."""
    whole = [thread.state == "open", thread.state is None or thread.kind == "discussion", is_maintainer(thread)]
    whole += ["question" in read(thread.title).cues, "proposal" in cues_in(thread.title, *thread.labels)]
    own = [[*whole, *_content(thread, turn), *_place(thread, turns, at)] for at, turn in enumerate(turns)]
    return np.array(own, "f"), np.array([_gist(turn) for turn in turns], "f")


def rows_of(facts: Facts, scores: NDArray[Any]) -> NDArray[Any]:
    """Each turn beside its neighbours, the asker's next reply and the most on each side. The title is scored first."""
    own, gists = facts
    asker, places = gists[:, :1], np.arange(len(own))
    said = (scores[1:] - FLOOR).clip(min=0)
    worth = np.where(asker, said[:, 1:2], said[:, :1])
    gists = np.hstack([gists, said, worth, worth * asker, said[:, 3:4] * asker])
    padded = np.vstack([gists, 0 * gists[:1]])  # at -1 and past the end, a comment that is not there
    replies = np.minimum.accumulate(np.append(np.where(asker[:, 0], places, len(own)), len(own))[:0:-1])[::-1]
    before, after = np.maximum.accumulate(padded[places - 1]), np.maximum.accumulate(padded[:0:-1])[::-1]
    rivals = np.hstack([worth, said[:, 2:3], gists[:, 1:2]])
    ranks = np.log1p((rivals > rivals[:, None]).sum(axis=1))
    context = [padded[places - 1], padded[places + 1], padded[replies], before, after]
    whole = np.tile([scores[0, -1], *said.mean(axis=0)], (len(own), 1))
    return np.hstack([own, whole, ranks, rivals - rivals.max(axis=0), gists, *context], dtype="f")


def _gist(turn: Turn) -> list[float]:
    """None of these is below zero."""
    reading, asker = turn.reading, turn.by_asker
    return [
        *(asker, log1p(reading.substance), reading.offers, turn.credits is not None),
        *(cue in reading.cues for cue in _CUES_OF_CONTEXT),
        *(response in turn.responses for response in _RESPONSES),
        *(who and reading.result == result for who in (asker, not asker) for result in ("works", "fails")),
        asker and reading.result == "works" and reading.says_how and not turn.credits,
    ]


def _content(thread: Thread, turn: Turn) -> list[float]:
    reading, title, body, asker = turn.reading, read(thread.title), turn.comment.body, person(thread.author)
    return [
        *(is_maintainer(turn.comment), turn.speaker is not None and turn.speaker == person(thread.closed_by)),
        *(cue in reading.cues for cue in _CUES + _CUES_OF_TALK),
        *(kind in reading.kinds for kind in _KINDS),
        *map(log1p, (reading.helpful, len(reading.items), min(len(body), 5_000), len(reading.terms & title.terms))),
        *(reading.says_how, reading.asked / (reading.asked + reading.substance + 1), body.startswith(">")),
        *(asker in reading.mentions, bool(reading.mentions - {asker})),
    ]


def _wait(start: datetime | None, end: Sequence[Turn]) -> float:
    time = end[0].comment.created_at if end else None
    return log1p(abs((time - start).total_seconds()) / 3600) if start and time else USUAL_WAIT


def _place(thread: Thread, turns: Sequence[Turn], at: int) -> list[float]:
    turn, before, after = turns[at], turns[:at], turns[at + 1 :]
    replies = [each for each in after if each.by_asker]
    others = [each for each in after if each.speaker != turn.speaker]
    answerers = [each for each in before if not each.by_asker]
    counts = [
        *(len(turns), at, len(after), len(answerers), len(replies), after.index(replies[0]) + 1 if replies else 0),
        *(sum(each.speaker == turn.speaker for each in part) for part in (before, after, before[-1:], after[:1])),
        *(sum(each.reading.offers for each in part) for part in (answerers, after)),
        *(sum(each.names(turn) for each in part) for part in (replies, others)),
        *(max((echo(each.reading, turn) for each in part), default=0) for part in (others[:5], replies[:1], replies)),
        len({each.speaker for each in turns}),
    ]
    waits = [_wait(turn.comment.created_at, part) for part in (before[-1:], after, replies, turns[-1:])]
    opened, closed = _wait(thread.created_at, [turn]), _wait(thread.closed_at, [turn])
    closing = [closed, closed < AT_CLOSING, closed < AT_CLOSING and not after, thread.closed_at is None]
    return [*map(log1p, counts), not turn.by_asker and not answerers, opened, *closing, *waits]
