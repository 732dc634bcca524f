"""A thread's own answer, with the evidence for it in plain words."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from kb.answers.conversation import Turn, is_bot, likes
from kb.answers.features import choices
from kb.answers.opening import edited_fix
from kb.answers.picker import Weights, fitted_weights, pick
from kb.answers.reading import Reading, read
from kb.results import Answer
from kb.text.replies import own_words
from kb.threads import Comment, Thread

Kind = Literal["accepted", "pinned", "confirmed", "inferred"]


class Found(NamedTuple):
    answer: Answer
    reading: Reading


def own_answer(thread: Thread, turns: Sequence[Turn], weights: Weights | None = None) -> Found | None:
    """A marked comment, else a fix edited into the opening post, else the comment that the picker chooses."""
    if marked := _marked(thread):
        comment, kind, evidence = marked
        return Found(quote(thread, comment, kind, evidence), read(comment.body))
    if fix := edited_fix(thread):
        post = Comment(body=fix, author=thread.author)
        return Found(quote(thread, post, "confirmed", "The asker edited the fix into the opening post."), read(fix))
    turn = pick(choices(thread, turns), weights or fitted_weights()) if turns else None
    return Found(quote(thread, turn.comment, *_evidence(thread, turn)), turn.reading) if turn else None


def quote(thread: Thread, comment: Comment, kind: Kind, evidence: str) -> Answer:
    return Answer(
        # A marked comment may be nothing but a quotation.
        body=own_words(comment.body) or comment.body.strip(),
        url=comment.url or thread.url,
        author=comment.author,
        kind=kind,
        evidence=evidence,
        thread_id=thread.id,
    )


def _marked(thread: Thread) -> tuple[Comment, Kind, str] | None:
    shown = [comment for comment in thread.comments if not comment.hidden and comment.body.strip()]
    for comment in shown:
        if comment.accepted:
            return comment, "accepted", "It is marked as the accepted answer."
    for comment in shown:
        if comment.pinned and not is_bot(comment):
            return comment, "pinned", "A maintainer pinned it."
    if thread.kind == "example" and shown:
        return shown[0], "inferred", "A model-written example; nobody has confirmed it."
    return None


def _evidence(thread: Thread, turn: Turn) -> tuple[Kind, str]:
    if "confirmed" in turn.responses:
        return "confirmed", "The asker confirmed it."
    if turn.by_asker and turn.reading.result == "works":
        return "confirmed", "The asker reports that this solved it."
    cues, liked = turn.reading.cues, likes(turn.comment)
    closed_it = turn.speaker is not None and turn.speaker == (thread.closed_by or "").lower()
    reasons = [
        reason
        for reason, holds in (
            ("it names the fix", "fix" in cues),
            ("the asker says what they found", turn.solves_own_problem),
            ("a later comment says that it worked", "seconded" in turn.responses),
            ("its author reports that it worked", turn.reading.result == "works" and "works" in cues),
            ("it replies to a request for the solution", turn.on_demand),
            ("the asker thanked its author", "thanked" in turn.responses),
            ("readers reacted with approval", liked > 1),
            ("it says what to do", "advice" in cues),
            ("it gives a cause", "cause" in cues),
            ("a maintainer wrote it", turn.by_maintainer),
            ("its author closed the thread", closed_it),
        )
        if holds
    ]
    why = ", and ".join(reasons[:2]) or "it is the reply that reads most like an answer"
    return "inferred", f"Inferred, not marked: {why}."
