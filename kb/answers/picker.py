"""A thread's own answer: a person's choice, a fix in the opening post, or the comment that the model picks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import copysign, exp, log, log1p
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from kb.answers.conversation import CONCEIVABLE, OWN_KINDS, Turn, echo, is_bot, is_maintainer, likes, person
from kb.answers.cues import FULL_ACCOUNT, REMARK
from kb.answers.model import Model
from kb.answers.wording import edited_fix, fix_at, fixed_in, told_fix
from kb.language import say
from kb.results import Answer
from kb.text.replies import own_words
from kb.threads import Comment, Thread

if TYPE_CHECKING:
    from kb.arrays import Array

Kind = Literal["curated", "accepted", "pinned", "confirmed", "inferred"]

IN_OPENING_POST, IN_CORRECTION = -1, -2  # the positions of answers that are not among the comments

# A wrong answer costs more trust than a missing one, so "none" wins well before it is as likely as not.
MAX_DOUBT = 0.25
PER_LIKE = 1.2  # log-odds for the logarithm of their number; set, since hardly any labelled thread has reactions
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


class Chosen(NamedTuple):
    answer: Answer
    position: int
    follow_up_position: int | None = None


class Pick(NamedTuple):
    turn: Turn
    signs: tuple[float, ...]  # what its confidence is calibrated from
    confirmed: float  # the chance that the asker confirms it


def chance(log_odds: float) -> float:
    return 1 / (1 + exp(-max(log_odds, -50)))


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
    if turn.probes and any(reply.by_asker and reply.credits for reply in turn.replies):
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
    results = {reply.result for reply in turn.replies if reply.by_asker and reply is not last}
    return bool(results) and "works" not in results and last.result == "works" and last.reading.says_how


def _told_on_asking_again(turns: Sequence[Turn]) -> Turn | None:
    """The reply that tells the asker what to do, after they last asked what the solution is."""
    for at in range(len(turns) - 2, 0, -1):
        if turns[at].by_asker:
            reply = turns[at + 1]
            is_told = not reply.by_asker and reply.offer > CONCEIVABLE and "instruction" in reply.reading.cues
            return reply if is_told and "unsolved" in turns[at].reading.cues else None
    return None


def best_of(turns: Sequence[Turn], judged: Sequence[Sequence[float]], max_doubt: float = MAX_DOUBT) -> Pick | None:
    """The likeliest answer, given what the network says of each turn."""
    if told := _told_on_asking_again(turns):
        # An asker who has to ask again found no answer in what came before.
        question = turns.index(told) - 1
        best = _best_of(turns[question:], judged[question:], max_doubt)
        if best and best.turn is told:
            return best
    return _best_of(turns, judged, max_doubt)


def _best_of(turns: Sequence[Turn], judged: Sequence[Sequence[float]], max_doubt: float) -> Pick | None:
    choices = {}
    for turn, (odds, alone, confirmed) in zip(turns, judged, strict=True):
        liked = likes(turn.comment)
        # Readers like "same here" too, so their approval counts as far as the words could be an answer.
        lift = PER_LIKE * copysign(log1p(abs(liked)), liked) * (chance(alone + 3) if liked > 0 else 1)
        choices[turn] = min(odds + lift, 50), alone + lift / 2, confirmed
    last = next((turn for turn in reversed(turns) if turn.by_asker), None)
    for best in sorted(choices, key=lambda turn: -choices[turn][0] - choices[turn][1]):
        total = 1 + sum(exp(odds) for odds, _, _ in choices.values())
        if 1 / total > max_doubt:
            break
        if last and last in choices and choices[last][0] > choices[best][0] - CLOSE and _outlasted(best, last):
            continue
        odds, alone, confirmed = choices.pop(best)
        if _offers(best) and not (last and _rejected(best, last)):
            return Pick(best, (1, alone, odds - log(total), log(total)), chance(confirmed))
    return None


def judged_of(thread: Thread, turns: Sequence[Turn], scores: Array | None, model: Model) -> list[list[float]]:
    if scores is None:
        return []
    from kb.answers.features import rows_of  # it loads NumPy

    return model.judge(rows_of(thread, turns, scores))


def choose(thread: Thread, turns: Sequence[Turn], judged: Sequence[Sequence[float]], model: Model) -> Chosen | None:
    """A person's choice, else a fix edited into the opening post, else the model's pick or a fix told in that post."""
    if marked := _marked(thread):
        return _with_follow_up(thread, marked[0], quote(thread, *marked, model), turns)
    if thread.correction:
        return None
    if fix := edited_fix(thread):
        evidence = say("The asker edited the fix into the opening post.")
        answer = quote(thread, _opening_post(thread, fix), "confirmed", evidence, model)
        return Chosen(replace(answer, confidence=EDITED_FIX), IN_OPENING_POST)
    best = best_of(turns, judged)
    picked = _picked(thread, turns, best, model) if best else None
    if (not picked or picked.answer.confidence < 0.5) and (fix := told_fix(thread)):
        evidence = say("Inferred, not marked: {why}.", why=say("the asker tells of a fix in the opening post"))
        answer = quote(thread, _opening_post(thread, fix), "inferred", evidence, model)
        return Chosen(replace(answer, confidence=TOLD_FIX), IN_OPENING_POST)
    return picked


def _opening_post(thread: Thread, fix: str) -> Comment:
    return Comment(body=fix, author=thread.author, created_at=thread.created_at)


def position_of(thread: Thread, comment: Comment) -> int:
    return next((at for at, each in enumerate(thread.comments) if each is comment), IN_CORRECTION)


def answer_at(thread: Thread, position: int, kind: Kind, evidence: str, **details: Any) -> Answer:
    """The comment at that place in `thread.comments`, as an answer with those further fields. It runs no model."""
    if position == IN_OPENING_POST:
        comment = _opening_post(thread, edited_fix(thread) or told_fix(thread) or thread.body)
    elif position == IN_CORRECTION and thread.correction and thread.correction.comment:
        comment = thread.correction.comment
    else:
        comment = thread.comments[position]
    return replace(_as_answer(thread, comment, kind, evidence), **details)


def quote(thread: Thread, comment: Comment, kind: Kind, evidence: str, model: Model) -> Answer:
    """The comment as an answer, with the version that it says has the fix and the place where it gets to the point."""
    answer = _as_answer(thread, comment, kind, evidence)
    return replace(answer, fixed_in=fixed_in(answer.body), fix_at=fix_at(answer.body, model))


def _as_answer(thread: Thread, comment: Comment, kind: Kind, evidence: str) -> Answer:
    is_written = kind == "curated" and thread.correction is not None and thread.correction.kind == "text"
    # A marked comment may be nothing but a quotation.
    body = comment.body if is_written or thread.kind in OWN_KINDS else own_words(comment.body) or comment.body.strip()
    return Answer(
        body=body,
        url=comment.url or thread.url,
        author=comment.author,
        kind=kind,
        evidence=evidence,
        thread_id=thread.id,
        created_at=comment.created_at,
    )


def _marked(thread: Thread) -> tuple[Comment, Kind, str] | None:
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


def _with_follow_up(thread: Thread, comment: Comment, answer: Answer, turns: Sequence[Turn]) -> Chosen:
    """With the asker's "that worked, but I also had to...", or their own account: the other half of the fix."""
    for reply in (each for turn in turns if turn.comment is comment for each in turn.replies if each.by_asker):
        said = reply.reading
        adds = "besides" in said.cues or (said.helpful and said.substance >= OWN_WAY and "question" not in said.cues)
        if adds and reply.credits:
            answer = replace(answer, follow_up=own_words(reply.comment.body))
            return Chosen(answer, position_of(thread, comment), position_of(thread, reply.comment))
    return Chosen(answer, position_of(thread, comment))


def _confirms(reply: Turn, turn: Turn) -> bool:
    """Whether the comment says how, and the success is plainly owed to it."""
    said, own_way = reply.reading, OWN_WAY if reply is next(it for it in turn.replies if it.by_asker) else REMARK
    is_plain = "request" not in turn.reading.cues and (said.substance < own_way or echo(reply, turn) > 2)
    return bool((turn.reading.helpful or turn.reading.has_code) and (is_plain or said.cues & {"credit", "besides"}))


def _picked(thread: Thread, turns: Sequence[Turn], best: Pick, model: Model) -> Chosen:
    confidence = chance(float(model.arrays["calibration"] @ best.signs))
    turn, cues = best.turn, best.turn.reading.cues
    is_sure = confidence >= SURE_OF_ANSWER and best.confirmed >= SURE_OF_CONFIRMATION and turn.reading.says_how
    verdicts = [each for each in turn.replies if each.by_asker and each.result] if is_sure else []
    if verdicts and verdicts[-1].result == "works" and any(it.credits and _confirms(it, turn) for it in verdicts):
        answer = quote(thread, turn.comment, "confirmed", say("The asker confirmed it."), model)
    elif is_sure and turn.by_asker and turn.reading.result == "works" and not cues & {"by_itself", "promise"}:
        answer = quote(thread, turn.comment, "confirmed", say("The asker reports that this solved it."), model)
    else:
        answer = quote(thread, turn.comment, "inferred", _reasons(thread, turn), model)
    return _with_follow_up(thread, turn.comment, replace(answer, confidence=round(min(confidence, 0.99), 2)), turns)


def _reasons(thread: Thread, turn: Turn) -> str:
    # A comment that also asks for help may use the words of advice without giving any.
    cues = turn.reading.cues if not turn.reading.cues & {"unsolved", "me_too"} else set()
    holds = {
        say("it names the fix"): "fix" in cues,
        say("the asker says what they found"): turn.by_asker and "found" in cues,
        say("a later comment reports success"): any(reply.credits for reply in turn.replies),
        say("the asker replied with thanks"): any(
            reply.by_asker and not reply.result and "thanks" in reply.reading.cues for reply in turn.replies
        ),
        say("readers reacted with approval"): likes(turn.comment) > 1,
        say("it says what to do"): cues & {"instruction", "fails", "request"} == {"instruction"},
        say("a maintainer wrote it"): is_maintainer(turn.comment),
        say("its author closed the thread"): turn.speaker and turn.speaker == person(thread.closed_by),
    }
    reasons = [reason for reason in holds if holds[reason]] or [say("it is the reply that reads most like an answer")]
    why = say("{first}, and {second}", first=reasons[0], second=reasons[1]) if reasons[1:] else reasons[0]
    return say("Inferred, not marked: {why}.", why=why)
