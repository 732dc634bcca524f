"""A thread's own answer, with the evidence for it in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from kb.answers.conversation import Turn, echo, is_bot, is_maintainer, likes, person
from kb.answers.details import fix_at, fixed_in
from kb.answers.model import Model
from kb.answers.opening import edited_fix
from kb.answers.picker import Pick, best_of, chance
from kb.answers.reading import FULL_ACCOUNT, REMARK
from kb.display.catalogue import say
from kb.results import Answer
from kb.text.replies import own_words
from kb.threads import Comment, Thread

if TYPE_CHECKING:
    from kb.store.arrays import Array

Kind = Literal["curated", "accepted", "pinned", "confirmed", "inferred"]

# "Confirmed" is a promise to the reader, so the model must be this sure of the answer, and of the confirmation.
SURE_OF_ANSWER, SURE_OF_CONFIRMATION = 0.75, 0.5
OWN_WAY = 5  # words of substance, from which a report of success may tell of another way than the suggested one
EDITED_FIX = 0.85  # a confidence that is set: the labels name comments only


def own_answer(thread: Thread, turns: Sequence[Turn], scores: Array | None, model: Model) -> Answer | None:
    """A person's choice, else a fix edited into the opening post, else the comment that the picker chooses."""
    if marked := _marked(thread):
        return replace(quote(thread, *marked, model), follow_up=_follow_up(marked[0], turns))
    if thread.correction:
        return None
    if fix := edited_fix(thread):
        post = Comment(body=fix, author=thread.author, created_at=thread.created_at)
        evidence = say("The asker edited the fix into the opening post.")
        return replace(quote(thread, post, "confirmed", evidence, model), confidence=EDITED_FIX)
    if scores is None:
        return None
    from kb.answers.features import rows_of

    best = best_of(turns, model.judge(rows_of(thread, turns, scores)))
    return _picked(thread, turns, best, model) if best else None


def quote(thread: Thread, comment: Comment, kind: Kind, evidence: str, model: Model) -> Answer:
    is_written = kind == "curated" and thread.correction is not None and thread.correction.kind == "text"
    # A marked comment may be nothing but a quotation.
    body = comment.body if is_written else own_words(comment.body) or comment.body.strip()
    return Answer(
        body=body,
        url=comment.url or thread.url,
        author=comment.author,
        kind=kind,
        evidence=evidence,
        thread_id=thread.id,
        created_at=comment.created_at,
        fixed_in=fixed_in(body),
        fix_at=fix_at(body, model),
    )


def _marked(thread: Thread) -> tuple[Comment, Kind, str] | None:
    if thread.correction:
        chosen = thread.correction.answer_in(thread)
        return (chosen, "curated", say("Someone set it as this thread's answer.")) if chosen else None
    shown = [comment for comment in thread.comments if not comment.hidden and comment.body.strip()]
    for comment in shown:
        if comment.accepted:
            return comment, "accepted", say("It is marked as the accepted answer.")
    for comment in shown:
        if comment.pinned and not is_bot(comment):
            return comment, "pinned", say("A maintainer pinned it.")
    if thread.kind == "example" and shown:
        return shown[0], "inferred", say("A model-written example; nobody has confirmed it.")
    return None


def _follow_up(comment: Comment, turns: Sequence[Turn]) -> str | None:
    """The asker's "that worked, but I also had to...", or their own account, which is the other half of the fix."""
    for reply in (each for turn in turns if turn.comment is comment for each in turn.replies if each.by_asker):
        said = reply.reading
        adds = "besides" in said.cues or (said.helpful and said.substance >= OWN_WAY and "question" not in said.cues)
        if adds and reply.credits:
            return own_words(reply.comment.body)
    return None


def _confirms(reply: Turn, turn: Turn) -> bool:
    """Whether the comment says how, and the success is plainly owed to it."""
    said, own_way = reply.reading, OWN_WAY if reply is next(it for it in turn.replies if it.by_asker) else REMARK
    is_plain = "request" not in turn.reading.cues and (said.substance < own_way or echo(reply, turn) > 2)
    return bool((turn.reading.helpful or turn.reading.has_code) and (is_plain or said.cues & {"credit", "besides"}))


def _picked(thread: Thread, turns: Sequence[Turn], best: Pick, model: Model) -> Answer:
    confidence = chance(float(model.arrays["calibration"] @ best.signs))
    turn, cues = best.turn, best.turn.reading.cues
    adds_little = "credit" in cues and turn.reading.substance < FULL_ACCOUNT and not turn.reading.has_code
    if turn.by_asker and ("besides" in cues or adds_little) and turn.credits and turn.credits.reading.offers:
        turn = turn.credits
    is_sure = confidence >= SURE_OF_ANSWER and best.confirmed >= SURE_OF_CONFIRMATION and turn.reading.says_how
    verdicts = [each for each in turn.replies if each.by_asker and each.result] if is_sure else []
    if verdicts and verdicts[-1].result == "works" and any(it.credits and _confirms(it, turn) for it in verdicts):
        answer = quote(thread, turn.comment, "confirmed", say("The asker confirmed it."), model)
    elif is_sure and turn.by_asker and turn.reading.result == "works" and not cues & {"by_itself", "promise"}:
        answer = quote(thread, turn.comment, "confirmed", say("The asker reports that this solved it."), model)
    else:
        answer = quote(thread, turn.comment, "inferred", _reasons(thread, turn), model)
    return replace(answer, confidence=round(min(confidence, 0.99), 2), follow_up=_follow_up(turn.comment, turns))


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
