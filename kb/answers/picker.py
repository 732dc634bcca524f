"""Choosing among a thread's comments and "none"."""

from collections.abc import Sequence
from math import copysign, exp, log, log1p
from typing import NamedTuple

from kb.answers.conversation import CONCEIVABLE, Turn, likes
from kb.answers.reading import FULL_ACCOUNT, REMARK

# A wrong answer costs more trust than a missing one, so "none" wins well before it is as likely as not.
MAX_DOUBT = 0.25
PER_LIKE = 1.2  # log-odds for the logarithm of their number; set, since hardly any labelled thread has reactions
MANY_LIKES = 3  # so many readers outweigh an asker for whom it did not work
CLOSE = 1.5  # log-odds within which two comments are about as likely
PLAIN_OFFER = 0.6  # from this chance on, the lexicon's word is taken that a comment offers something


class Pick(NamedTuple):
    turn: Turn
    signs: tuple[float, ...]  # what its confidence is calibrated from
    confirmed: float  # the chance that the asker confirms it


def chance(log_odds: float) -> float:
    return 1 / (1 + exp(-max(log_odds, -50)))


def _stands(turn: Turn, last: Turn | None) -> bool:
    """Whether it offers something that the asker's last word does not reject. A question offers if it was the cause."""
    reading = turn.reading
    is_plain = turn.offer >= PLAIN_OFFER and reading.substance >= REMARK and "notice" not in reading.cues
    if not (reading.offers or (is_plain and reading.result != "fails")):
        return turn.probes and any(reply.by_asker and reply.credits for reply in turn.replies)
    if not last or turn.by_asker or likes(turn.comment) >= MANY_LIKES:
        return True
    if last.result == "works":  # "A changed nothing, but B did the trick" rules out A, and those who only failed too
        shared = turn.terms & last.terms
        in_vain = (shared and shared <= last.reading.failed_terms) or (turn.result == "fails" and last.reading.says_how)
        return not in_vain or any(reply.credits for reply in turn.replies if reply is not last or not shared)
    if last.result == "fails" and last.reading.substance < FULL_ACCOUNT:  # an earlier one is often followed by success
        verdicts = [reply.result for reply in turn.replies if reply.by_asker and reply.result]
        return verdicts[-1:] != ["fails"] or any(reply.credits and not reply.by_asker for reply in turn.replies)
    return True


def _outlasted(turn: Turn, last: Turn) -> bool:
    """Whether the asker answered it without success, and in the end told how it was solved."""
    results = {reply.result for reply in turn.replies if reply.by_asker and reply is not last}
    return bool(results) and "works" not in results and last.result == "works" and last.reading.says_how


def best_of(turns: Sequence[Turn], judged: Sequence[Sequence[float]], max_doubt: float = MAX_DOUBT) -> Pick | None:
    """The likeliest answer, given what the network says of each turn."""
    choices = {}
    for turn, (odds, alone, confirmed) in zip(turns, judged, strict=True):
        liked = likes(turn.comment)
        # Readers like "same here" too, so their approval counts as far as the words could be an answer.
        lift = PER_LIKE * copysign(log1p(abs(liked)), liked) * (chance(alone + 3) if liked > 0 else 1)
        choices[turn] = min(odds + lift, 50), alone + lift / 2, confirmed
    last = next((turn for turn in reversed(turns) if turn.by_asker), None)
    reports = last and sum(last.roles[role] for role in ("works", "fails", "account")) > CONCEIVABLE
    for best in sorted(choices, key=lambda turn: -choices[turn][0] - choices[turn][1]):
        total = 1 + sum(exp(odds) for odds, _, _ in choices.values())
        if 1 / total > max_doubt:
            break
        if last and last in choices and choices[last][0] > choices[best][0] - CLOSE and _outlasted(best, last):
            continue
        odds, alone, confirmed = choices.pop(best)
        if _stands(best, last if reports else None):
            return Pick(best, (1, alone, odds - log(total), log(total)), chance(confirmed))
    return None
