"""Picks a thread's own answer: a person's choice, a fix in the opening post, or the comment that the model likes best.

docs/answers.md lists the rules that can override the model. Each mends a case that it was hardly fitted on.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import copysign, exp, log, log1p
from typing import NamedTuple

import numpy as np

from kb.answers.conversation import CONCEIVABLE, OWN_KINDS, Turn, echo, is_bot, is_maintainer, likes, person
from kb.answers.cues import FULL_ACCOUNT, REMARK
from kb.answers.model import Model, Odds
from kb.answers.opening_post import edited_fix, told_fix
from kb.answers.quotation import IN_OPENING_POST, Kind, in_opening_post, position_of, quote
from kb.arrays import logistic
from kb.language import say
from kb.results import Answer
from kb.text.replies import own_words
from kb.threads import Comment, Thread

# A wrong answer costs more trust than a missing one, so "none" wins well before it is as likely as not.
MAX_DOUBT = 0.25
# The log-odds that a comment gains for the logarithm of its likes. Hardly any labelled thread has them, so this is set.
PER_LIKE = 1.2
MAX_ODDS = 50  # keeps their exponential finite
MANY_LIKES = 3  # so many readers outweigh an asker for whom it did not work
CLOSE = 1.5  # log-odds within which two comments are about as likely
LEAST_OFFER = 0.3  # from this chance on, the lexicon's word is taken that a comment offers something
SHORT_REPLY = 8  # words, as in a bare "Solved, thanks."
LIKELY_FAILURE = 0.4  # below this chance, a phrase such as "not working" is seldom a verdict on the advice
_PLACES_OF_FIX = frozenset({"<version>", "<release>", "<pr>", "<commit>", "<url>"})

# "Confirmed" is a promise to the reader, so the model must be this sure of the answer, and of the confirmation.
SURE_OF_ANSWER, SURE_OF_CONFIRMATION = 0.75, 0.5
OWN_WAY = 5  # words of substance, from which a report of success may tell of another way than the suggested one
# Confidences for a fix in the opening post, with and without a mark such as "EDIT". They are set, since the labels
# name comments only.
EDITED_FIX, TOLD_FIX = 0.85, 0.7
DOUBTFUL = 0.5  # a pick with less confidence gives way to a fix that is told in the opening post


class Chosen(NamedTuple):
    answer: Answer
    position: int
    follow_up_position: int | None = None


class Pick(NamedTuple):
    turn: Turn
    signs: tuple[float, ...]  # what its confidence is calibrated from
    confirmed: float  # the log-odds that the asker confirms it


def choose(thread: Thread, turns: Sequence[Turn], judged: Sequence[Odds], model: Model) -> Chosen | None:
    """A person's choice, else a fix edited into the opening post, else the model's pick or a fix told in that post."""
    if marked := _marked(thread):
        comment, kind, evidence = marked
        return _with_follow_up(thread, comment, quote(thread, comment, kind, evidence, model), turns)
    if thread.correction:  # someone has said that the thread has no answer
        return None
    if fix := edited_fix(thread):
        evidence = say("The asker edited the fix into the opening post.")
        answer = quote(thread, in_opening_post(thread, fix), "confirmed", evidence, model)
        return Chosen(replace(answer, confidence=EDITED_FIX), IN_OPENING_POST)
    best = best_of(turns, judged)
    picked = _picked(thread, turns, best, model) if best else None
    if (not picked or picked.answer.confidence < DOUBTFUL) and (fix := told_fix(thread)):
        evidence = say("Inferred, not marked: {why}.", why=say("the asker tells of a fix in the opening post"))
        answer = quote(thread, in_opening_post(thread, fix), "inferred", evidence, model)
        return Chosen(replace(answer, confidence=TOLD_FIX), IN_OPENING_POST)
    return picked


def _marked(thread: Thread) -> tuple[Comment, Kind, str] | None:
    """The comment that a person chose, with its kind and the evidence for it."""
    own = say("It is the project's own answer.")
    if thread.correction:
        chosen = thread.correction.answer_in(thread)
        evidence = own if thread.kind in OWN_KINDS else say("Someone set it as this thread's answer.")
        return (chosen, "curated", evidence) if chosen else None
    shown = [comment for comment in thread.comments if not comment.hidden and comment.body.strip()]
    if thread.kind in OWN_KINDS and shown:
        return next((each for each in shown if each.accepted), shown[0]), "accepted", own
    for comment in shown:
        if comment.accepted:
            return comment, "accepted", say("It is marked as the accepted answer.")
    for comment in shown:
        if comment.pinned and not is_bot(comment):
            return comment, "pinned", say("A maintainer pinned it.")
    if thread.kind == "example" and shown:
        return shown[0], "inferred", say("A model-written example; nobody has confirmed it.")
    return None


def best_of(turns: Sequence[Turn], judged: Sequence[Odds], max_doubt: float = MAX_DOUBT) -> Pick | None:
    """The likeliest answer, given what the network says of each turn."""
    if told := _told_on_asking_again(turns):
        # An asker who has to ask again found no answer in what came before.
        question = turns.index(told) - 1
        best = _first_to_pass(turns[question:], judged[question:], max_doubt)
        if best and best.turn is told:
            return best
    return _first_to_pass(turns, judged, max_doubt)


def _first_to_pass(turns: Sequence[Turn], judged: Sequence[Odds], max_doubt: float) -> Pick | None:
    """Check the turns from the likeliest down, for as long as those that are left together beat "none"."""
    left = {turn: _with_likes(odds, likes(turn.comment)) for turn, odds in zip(turns, judged, strict=True)}
    last = next((turn for turn in reversed(turns) if turn.by_asker), None)
    for turn in sorted(left, key=lambda turn: -left[turn].beats_none - left[turn].as_answer):
        total = 1 + sum(exp(odds.beats_none) for odds in left.values())  # "none" has odds of 1
        if 1 / total > max_doubt:
            break
        if last in left and left[last].beats_none > left[turn].beats_none - CLOSE and _outlasted(turn, last):
            continue
        odds = left.pop(turn)
        if _offers(turn) and not (last and _rejected(turn, last)):
            return Pick(turn, (1, odds.as_answer, odds.beats_none - log(total), log(total)), odds.confirmed)
    return None


def _with_likes(odds: Odds, liked: int) -> Odds:
    lift = PER_LIKE * copysign(log1p(abs(liked)), liked)
    if liked > 0:  # readers like "same here" too, so their approval counts only as far as it could be an answer
        lift *= float(logistic(np.asarray(odds.as_answer + 3)))
    return Odds(min(odds.beats_none + lift, MAX_ODDS), odds.as_answer + lift / 2, odds.confirmed)


def _offers(turn: Turn) -> bool:
    """Whether the comment is more than a request, a promise, a me-too or a notice.

    The network has seen few threads whose only reply is one of those, and would pick it.
    """
    reading = turn.reading
    if reading.only_sends_away:
        return False
    if reading.offers:
        return True
    # A question is the answer if it turned out to name the cause.
    if turn.probes and any(reply.credits for reply in turn.askers_replies):
        return True
    if "notice" in reading.cues or (reading.result == "fails" and not reading.cues & {"fix", "verdict"}):
        return False
    # The phrases found nothing, but the lexicon knows more wordings, and "will be fixed in 1.4" says where to look.
    names_place = not _PLACES_OF_FIX.isdisjoint(turn.speech.words) and "question" not in reading.cues
    is_full_reply = not turn.by_asker and len(turn.speech.words) > SHORT_REPLY
    stalls = max(turn.roles["request"], turn.roles["me_too"], 0 if names_place else turn.roles["promise"])
    return (names_place or is_full_reply or reading.substance >= REMARK) and turn.offer > max(LEAST_OFFER, stalls)


def _rejected(turn: Turn, last: Turn) -> bool:
    """Whether the asker's last word is that it did not help, and nobody else vouches for it."""
    if turn.by_asker or likes(turn.comment) >= MANY_LIKES or last.roles["fails"] < LIKELY_FAILURE:
        return False
    if last.result == "works":  # "A changed nothing, but B did the trick"
        shared = turn.terms & last.terms
        in_vain = bool(shared) and shared <= last.reading.failed_terms
    else:
        in_vain = last.result == "fails" and last.subject is turn and last.reading.substance < FULL_ACCOUNT
    return in_vain and not any(reply.credits for reply in turn.replies if not reply.by_asker)


def _outlasted(turn: Turn, last: Turn) -> bool:
    """Whether the asker answered it without success, and in the end told how it was solved."""
    results = {reply.result for reply in turn.askers_replies if reply is not last}
    return bool(results) and "works" not in results and last.result == "works" and last.reading.says_how


def _told_on_asking_again(turns: Sequence[Turn]) -> Turn | None:
    """The reply that tells the asker what to do, after they last asked what the solution is."""
    for at in range(len(turns) - 2, 0, -1):
        if turns[at].by_asker:
            reply = turns[at + 1]
            is_told = not reply.by_asker and reply.offer > CONCEIVABLE and "instruction" in reply.reading.cues
            return reply if is_told and "unsolved" in turns[at].reading.cues else None
    return None


def _picked(thread: Thread, turns: Sequence[Turn], best: Pick, model: Model) -> Chosen:
    confidence, confirmed = logistic(np.array([model.arrays["calibration"] @ best.signs, best.confirmed])).tolist()
    turn, reading = best.turn, best.turn.reading
    is_sure = confidence >= SURE_OF_ANSWER and confirmed >= SURE_OF_CONFIRMATION and reading.says_how
    kind: Kind = "confirmed"
    if is_sure and _is_confirmed(turn):
        evidence: str = say("The asker confirmed it.")
    elif is_sure and turn.by_asker and reading.result == "works" and not reading.cues & {"by_itself", "promise"}:
        evidence = say("The asker reports that this solved it.")
    else:
        kind, evidence = "inferred", _reasons(thread, turn)
    answer = replace(quote(thread, turn.comment, kind, evidence, model), confidence=round(min(confidence, 0.99), 2))
    return _with_follow_up(thread, turn.comment, answer, turns)


def _is_confirmed(turn: Turn) -> bool:
    """Whether the turn says what to do, and the asker in the end reports a success that is plainly owed to it."""
    verdicts = [reply for reply in turn.askers_replies if reply.result]
    if not (verdicts and verdicts[-1].result == "works" and (turn.reading.helpful or turn.reading.has_code)):
        return False
    return any(reply.credits and _is_owed(reply, turn) for reply in verdicts)


def _is_owed(success: Turn, turn: Turn) -> bool:
    """Whether the success says that it is owed to the turn, or is too short to tell of another way."""
    if success.reading.cues & {"credit", "besides"}:
        return True
    # After some back and forth, even a few words may tell of a way that the asker found alone.
    own_way = OWN_WAY if success is turn.askers_replies[0] else REMARK
    return "request" not in turn.reading.cues and (success.reading.substance < own_way or echo(success, turn) > 2)


def _with_follow_up(thread: Thread, comment: Comment, answer: Answer, turns: Sequence[Turn]) -> Chosen:
    """Add the other half of the fix, if the asker tells it: "that worked, but I also had to..."."""
    replies = next((turn.askers_replies for turn in turns if turn.comment is comment), [])
    for reply in replies:
        said = reply.reading
        adds = "besides" in said.cues or (said.helpful and said.substance >= OWN_WAY and "question" not in said.cues)
        if adds and reply.credits:
            answer = replace(answer, follow_up=own_words(reply.comment.body))
            return Chosen(answer, position_of(thread, comment), position_of(thread, reply.comment))
    return Chosen(answer, position_of(thread, comment))


def _reasons(thread: Thread, turn: Turn) -> str:
    """The evidence for an inferred answer: the two strongest things that speak for it."""
    # A comment that also asks for help may use the words of advice without giving any.
    cues = turn.reading.cues if not turn.reading.cues & {"unsolved", "me_too"} else set()
    holds = {
        say("it names the fix"): "fix" in cues,
        say("the asker says what they found"): turn.by_asker and "found" in cues,
        say("a later comment reports success"): any(reply.credits for reply in turn.replies),
        say("the asker replied with thanks"): any(
            not reply.result and "thanks" in reply.reading.cues for reply in turn.askers_replies
        ),
        say("readers reacted with approval"): likes(turn.comment) > 1,
        say("it says what to do"): cues & {"instruction", "fails", "request"} == {"instruction"},
        say("a maintainer wrote it"): is_maintainer(turn.comment),
        say("its author closed the thread"): turn.speaker and turn.speaker == person(thread.closed_by),
    }
    reasons = [reason for reason in holds if holds[reason]] or [say("it is the reply that reads most like an answer")]
    why = say("{first}, and {second}", first=reasons[0], second=reasons[1]) if reasons[1:] else reasons[0]
    return say("Inferred, not marked: {why}.", why=why)
