"""Choosing among a thread's comments and "none"."""

from collections.abc import Sequence
from math import copysign, exp, log, log1p
from typing import NamedTuple

from kb.answers.conversation import Turn, likes, person
from kb.answers.features import rows_of
from kb.answers.model import Model
from kb.threads import Thread

# A wrong answer costs more trust than a missing one, so "none" wins well before it is as likely as not.
MAX_DOUBT = 0.3
# Log-odds that are set, not fitted: hardly any labelled thread has reactions, or says who is a member or closed it.
PER_LIKE = 1.2  # times the logarithm of their number
INSIDER = 0.3
MANY_LIKES = 3  # so many readers outweigh an asker for whom it did not work


class Pick(NamedTuple):
    turn: Turn
    doubt: float  # the chance that no comment is the answer
    signs: tuple[float, ...]  # what its confidence is calibrated from
    confirmed: float  # the chance that the asker confirms it


def chance(log_odds: float) -> float:
    return 1 / (1 + exp(-max(log_odds, -50)))


def is_maintainer(turn: Turn) -> bool:
    return turn.comment.association in ("OWNER", "MEMBER", "COLLABORATOR")


def is_closer(thread: Thread, turn: Turn) -> bool:
    return turn.speaker is not None and turn.speaker == person(thread.closed_by)


def may_answer(turn: Turn) -> bool:
    """Whether it offers anything that still stands. A question does once the asker says that it was the cause."""
    if turn.in_vain and likes(turn.comment) < MANY_LIKES:
        return False
    return turn.reading.offers or (turn.reading.probes and "confirmed" in turn.responses)


def best_of(thread: Thread, turns: Sequence[Turn], judged: Sequence[Sequence[float]]) -> Pick | None:
    """The likeliest answer, given what the network says of each turn."""
    choices = {}
    for turn, (odds, alone, confirmed) in zip(turns, judged, strict=True):
        if may_answer(turn):
            liked = likes(turn.comment)
            # Readers like "same here" too, so their approval counts as far as the words could be an answer.
            lift = PER_LIKE * copysign(log1p(abs(liked)), liked) * (chance(turn.worth + 2) if liked > 0 else 1)
            lift += INSIDER * (not turn.by_asker and (is_maintainer(turn) or is_closer(thread, turn)))
            choices[turn] = min(odds + lift, 50), alone + lift / 2, confirmed
    if not choices:
        return None
    best = max(choices, key=lambda turn: choices[turn][0] + choices[turn][1])
    total = 1 + sum(exp(odds) for odds, _, _ in choices.values())
    odds, alone, confirmed = choices[best]
    return Pick(best, 1 / total, (1, alone, odds - log(total), log(total)), chance(confirmed))


def pick(thread: Thread, turns: Sequence[Turn], model: Model) -> Pick | None:
    if not any(map(may_answer, turns)):
        return None
    best = best_of(thread, turns, model.judge(rows_of(thread, turns, model.lexicon)).tolist())
    return best if best and best.doubt <= MAX_DOUBT else None
