"""A thread's own answer, with the evidence for it in plain words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from kb.answers.conversation import Turn, is_bot, likes
from kb.answers.details import fix_at, fixed_in
from kb.answers.model import Model
from kb.answers.opening import edited_fix
from kb.answers.picker import Pick, chance, is_closer, is_maintainer, pick
from kb.answers.reading import Reading, read
from kb.display.catalogue import say
from kb.results import Answer
from kb.text.replies import own_words
from kb.threads import Comment, Thread

Kind = Literal["curated", "accepted", "pinned", "confirmed", "inferred"]

# "Confirmed" is a promise to the reader, so the model must be this sure of the answer, and of the confirmation.
SURE_OF_ANSWER, SURE_OF_CONFIRMATION = 0.8, 0.25
EDITED_FIX = 0.85  # a confidence that is set: the labels name comments only


class Found(NamedTuple):
    answer: Answer
    reading: Reading


def own_answer(thread: Thread, turns: Sequence[Turn], model: Model) -> Found | None:
    """A person's choice, else a fix edited into the opening post, else the comment that the picker chooses."""
    if marked := _marked(thread):
        answer = quote(thread, *marked, model)
    elif thread.correction:
        return None
    elif fix := edited_fix(thread):
        post = Comment(body=fix, author=thread.author, created_at=thread.created_at)
        evidence = say("The asker edited the fix into the opening post.")
        answer = replace(quote(thread, post, "confirmed", evidence, model), confidence=EDITED_FIX)
    elif best := pick(thread, turns, model):
        answer = _picked(thread, turns, best, model)
    else:
        return None
    return Found(answer, read(answer.body))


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
        fix_at=fix_at(body, model.lexicon),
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


def _picked(thread: Thread, turns: Sequence[Turn], best: Pick, model: Model) -> Answer:
    confidence = chance(sum(weight * sign for weight, sign in zip(model.calibration, best.signs, strict=True)))
    turn = best.turn
    besides = [each for each in turns if each.by_asker and each.credits and "besides" in each.reading.cues]
    # "That worked, but I also had to..." is half of the fix, and the suggestion is the other.
    if turn in besides and turn.credits:
        turn = turn.credits
    follow_up = next((own_words(each.comment.body) for each in besides if each.credits is turn), None)
    is_sure = confidence >= SURE_OF_ANSWER and best.confirmed >= SURE_OF_CONFIRMATION and turn.reading.says_how
    if is_sure and "confirmed" in turn.responses:
        answer = quote(thread, turn.comment, "confirmed", say("The asker confirmed it."), model)
    elif is_sure and turn.by_asker and turn.reading.result == "works" and "by_itself" not in turn.reading.cues:
        answer = quote(thread, turn.comment, "confirmed", say("The asker reports that this solved it."), model)
    else:
        answer = quote(thread, turn.comment, "inferred", _reasons(thread, turn), model)
    return replace(answer, confidence=round(min(confidence, 0.99), 2), follow_up=follow_up)


def _reasons(thread: Thread, turn: Turn) -> str:
    # A comment that also asks for help may use the words of advice without giving any.
    cues = turn.reading.cues if not turn.reading.cues & {"unsolved", "me_too"} else set()
    reasons = [
        reason
        for reason, holds in (
            (say("it names the fix"), "fix" in cues),
            (say("the asker says what they found"), turn.by_asker and "found" in cues),
            (say("a later comment reports success"), turn.responses & {"seconded", "confirmed"}),
            (say("the asker replied with thanks"), "thanked" in turn.responses),
            (say("readers reacted with approval"), likes(turn.comment) > 1),
            (say("it says what to do"), "instruction" in cues and "fails" not in cues),
            (say("a maintainer wrote it"), is_maintainer(turn)),
            (say("its author closed the thread"), is_closer(thread, turn)),
        )
        if holds
    ] or [say("it is the reply that reads most like an answer")]
    why = say("{first}, and {second}", first=reasons[0], second=reasons[1]) if reasons[1:] else reasons[0]
    return say("Inferred, not marked: {why}.", why=why)
