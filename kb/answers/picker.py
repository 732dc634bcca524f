"""Choosing among a thread's comments and "none"."""

from collections.abc import Sequence
from math import copysign, exp, log, log1p
from typing import NamedTuple

from kb.answers.conversation import Turn, likes
from kb.answers.model import Model
from kb.answers.reading import FULL_ACCOUNT, Reading, read
from kb.threads import Thread

# A wrong answer costs more trust than a missing one, so "none" wins well before it is as likely as not.
MAX_DOUBT = 0.26
PER_LIKE = 1.2  # log-odds for the logarithm of their number; set, since hardly any labelled thread has reactions
MANY_LIKES = 3  # so many readers outweigh an asker for whom it did not work


class Pick(NamedTuple):
    turn: Turn
    doubt: float  # the chance that no comment is the answer
    signs: tuple[float, ...]  # what its confidence is calibrated from
    confirmed: float  # the chance that the asker confirms it


def chance(log_odds: float) -> float:
    return 1 / (1 + exp(-max(log_odds, -50)))


def _candidates(turns: Sequence[Turn]) -> list[Turn]:
    """The turns whose offer stands after the asker's last word. A question offers once it proves to be the cause."""
    found = [turn for turn in turns if turn.reading.offers or (turn.probes and "confirmed" in turn.responses)]
    at = max((at for at, turn in enumerate(turns) if turn.by_asker), default=-1)
    last, in_vain = turns[at].reading if at >= 0 else Reading(), []
    later = [turn for turn in turns[at + 1 :] if turn in found]
    asks_how = "unsolved" in last.cues and last.substance < FULL_ACCOUNT  # "So what is the solution?"
    if asks_how and any("instruction" in turn.reading.cues for turn in later):
        return later
    if last.result == "works":  # "A changed nothing, but B did the trick" rules out A, and those who only failed too
        others = [turn for turn in found if not turn.responses and not turn.by_asker]
        in_vain = [it for it in others if it.reading.terms & last.failed_terms and not it.reading.terms & last.terms]
        in_vain += [it for it in others if it.reading.result == "fails" and last.says_how]
    elif last.result == "fails" and last.substance < FULL_ACCOUNT:  # an earlier failure is often followed by success
        in_vain = [turn for turn in found if turn.responses & {"rejected", "seconded"} == {"rejected"}]
    return [turn for turn in found if turn not in in_vain or likes(turn.comment) >= MANY_LIKES]


def best_of(turns: Sequence[Turn], judged: Sequence[Sequence[float]]) -> Pick | None:
    """The likeliest answer, given what the network says of each turn."""
    choices, candidates = {}, _candidates(turns)
    for turn, (odds, alone, confirmed) in zip(turns, judged, strict=True):
        if turn in candidates:
            liked = likes(turn.comment)
            # Readers like "same here" too, so their approval counts as far as the words could be an answer.
            lift = PER_LIKE * copysign(log1p(abs(liked)), liked) * (chance(alone + 3) if liked > 0 else 1)
            choices[turn] = min(odds + lift, 50), alone + lift / 2, confirmed
    if not choices:
        return None
    best = max(choices, key=lambda turn: choices[turn][0] + choices[turn][1])
    total = 1 + sum(exp(odds) for odds, _, _ in choices.values())
    odds, alone, confirmed = choices[best]
    return Pick(best, 1 / total, (1, alone, odds - log(total), log(total)), chance(confirmed))


def pick(thread: Thread, turns: Sequence[Turn], model: Model) -> Pick | None:
    import numpy as np

    from kb.answers.features import facts_of, rows_of

    if not _candidates(turns):
        return None
    scores = np.array([model.score(each) for each in (read(thread.title), *(turn.reading for turn in turns))])
    best = best_of(turns, model.judge(rows_of(facts_of(thread, turns), scores)))
    return best if best and best.doubt <= MAX_DOUBT else None
