"""Turns a comment into an `Answer`: its own words, the version that it says has the fix, and where the fix begins."""

from dataclasses import replace
from itertools import islice
from typing import Any, Literal

from kb.answers.conversation import OWN_KINDS
from kb.answers.cues import read
from kb.answers.model import SCORES, Model, terms_of
from kb.answers.opening_post import edited_fix, told_fix
from kb.answers.phrases import MAX_BODY_CHARS, heard
from kb.results import Answer
from kb.text.patterns import lazy
from kb.text.replies import own_words, speech_of, without_code
from kb.text.versions import mentions
from kb.threads import Comment, Thread

Kind = Literal["curated", "accepted", "pinned", "confirmed", "inferred"]

IN_OPENING_POST, IN_CORRECTION = -1, -2  # the positions of answers that are not among the comments

LONG_ANSWER = 500  # characters; a shorter answer is taken in at a glance
NEAR_START = 150  # skipping fewer characters than this spares the reader nothing
MAX_PASSAGES = 20
CLEARLY_BETTER = 1.0  # log-odds by which a later passage must beat an earlier one
_TELLS_FIX = [SCORES.index(role) for role in ("fix", "advice", "account")]
# A passage is a paragraph, or some sentences of a long one.
_PASSAGE = lazy(r"(?s)\S(?:.{0,200}?\n\s*\n|.{0,200}.*?(?:[.!]\s|[。！\n]|$))")

_HAS_VERSION = lazy(r"\d\.\d")
_SENTENCE_END = lazy(r"(?<=[?？!！。;；\n])|(?<=\.)\s|[,，] ?(?=but|但)")
_BEFORE_FIXED = lazy(r"""(?ix)(?:\b(?:fix(?:e[sd])?|(?:re)?solved|addressed|corrected|patch(?:ed)?|implemented|landed)\b
    [^,]{0,45}?\b(?:in|into|with|since|as\ of|from|of) | \bup(?:grad|dat)(?:e|ed|ing)\b[^,]{0,25}?\bto
    | (?:升级|更新)\S{0,12}?[到至] | 修复[于在])[^,，\d]{0,32}$""")
_AFTER_FIXED = lazy(r"""(?ix)[\w`*\ ]{0,16}?(?:(?:live|out|released|available),?\ (?:and\ (?:it\ )?|which\ ))?
    (?:(?:fixe[sd]|(?:re)?solve[sd]|(?:has|includes|contains)\ (?:a|the)\ fix)\b(?!\ (?:in|by|with)\b)
      |修复|解决)""")
# Advice against a version, or to go back to one, names no release with a fix.
_AGAINST = lazy(r"""(?ix)downgrad|revert|roll(?:\w*\ )?back|降|退
    | \b(?:not|don['’]?t|never|avoid|without|before|against|shouldn['’]?t|can['’]?t|cannot|hold\ off(?:\ on)?)
      \ (?:[a-z]+\ ){0,3}up(?:grad|dat)
    | (?:不要|别|勿|不建议|不推荐|不能|无法|避免|暂不|不用)[^,，]{0,6}(?:升级|更新)""")
# In "the flag fixes it with 5.4" the version is where a remedy works, and no release that has a fix.
_WORKS_WITH = lazy(r"""(?ix)\b(?:fixe[sd]|(?:re)?solve[sd])\ (?:it|this|that|things|(?:the|my)\ \w+)
    (?:\ for\ (?:me|us))?\ (?:with|on|in|under|for)\b[^,]{0,32}$""")
_RELEASED = lazy(
    r"(?i)\b(?:we|I)(?:['’]ve| have)? (?:fixed|(?:re)?solved) [\w ]{1,20} in\b|#\d|/pull/|\bPR\b|\bup(?:grad|dat)"
)


def position_of(thread: Thread, comment: Comment) -> int:
    return next((at for at, each in enumerate(thread.comments) if each is comment), IN_CORRECTION)


def answer_at(thread: Thread, position: int, kind: Kind, evidence: str, **details: Any) -> Answer:
    """The comment at that place in `thread.comments`, as an answer with those further fields. It runs no model.

    A fix in the opening post is looked for again, unless its `body` is among them.
    """
    if position == IN_OPENING_POST:
        comment = in_opening_post(thread, details.get("body") or edited_fix(thread) or told_fix(thread) or thread.body)
    elif position == IN_CORRECTION and thread.correction and thread.correction.comment:
        comment = thread.correction.comment
    else:
        comment = thread.comments[position]
    return replace(_as_answer(thread, comment, kind, evidence), **details)


def in_opening_post(thread: Thread, fix: str) -> Comment:
    """A part of the opening post as if it were a comment."""
    return Comment(body=fix, author=thread.author, created_at=thread.created_at)


def quote(thread: Thread, comment: Comment, kind: Kind, evidence: str, model: Model) -> Answer:
    """The comment as an answer, with the version that it says has the fix and the place where it gets to the point."""
    answer = _as_answer(thread, comment, kind, evidence)
    return replace(answer, fixed_in=fixed_in(answer.body), fix_at=_fix_at(answer.body, model))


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


def fixed_in(body: str) -> str | None:
    """The version that a comment says has the fix, with its product's name if that stands before it."""
    if not _HAS_VERSION.search(body, 0, MAX_BODY_CHARS):
        return None
    for sentence in _SENTENCE_END.split(speech_of(own_words(body[:MAX_BODY_CHARS]))[0]):
        for version in mentions(sentence) if _HAS_VERSION.search(sentence) else ():
            before, after = sentence[: version.at][-120:], sentence[version.at + len(version.number) :]
            if (_BEFORE_FIXED.search(before) or _AFTER_FIXED.match(after)) and _claims_fix(sentence, before):
                # A comment that has versions only in its questions and promises names no fix.
                return str(version) if read(body).kinds & {"<version>", "<code>"} else None
    return None


def _claims_fix(sentence: str, before_version: str) -> bool:
    """Neither "Since I upgraded to 2.6 it crashes" nor "Is it fixed in 2.6?" does, nor does going back to 2.4."""
    cues = read(sentence[:1000]).cues
    helps = cues & {"fix", "done", "works", "instruction"} or "fix" in sentence
    is_doubted = cues & {"question", "fails", "me_too", "request"} or cues >= {"negation", "promise"}
    is_setting = _WORKS_WITH.search(before_version) and not _RELEASED.search(before_version)
    return bool(helps) and not (is_doubted or is_setting or _AGAINST.search(before_version))


def _fix_at(body: str, model: Model) -> int:
    """Where the passage begins that best says what to do, or what fixed it."""
    if len(body) < LONG_ANSWER:
        return 0
    passages = list(islice(_PASSAGE.finditer(without_code(body[:MAX_BODY_CHARS], " ")), MAX_PASSAGES))
    if not passages or passages[-1].start() < NEAR_START:
        return 0
    worths = model.score(terms_of([heard(each[0]) for each in passages]))[:, _TELLS_FIX].max(axis=1)
    best, best_worth = 0, -CLEARLY_BETTER
    for passage, worth in zip(passages, worths.tolist(), strict=True):
        if worth > best_worth + CLEARLY_BETTER:
            best, best_worth = passage.start(), worth
    return best if best >= NEAR_START else 0
