"""Reads how a thread ended by its own account, and gives that a form which an index can keep."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from kb.answers.conversation import OWN_KINDS, Turn, spoken, turns_of
from kb.answers.cues import read
from kb.answers.features import rows_of
from kb.answers.model import Model, Odds, fitted_model, terms_of
from kb.answers.phrases import heard
from kb.answers.picker import choose
from kb.answers.pointers import Pointer, duplicate_pointer, fix_urls, is_umbrella, pointed_at, references
from kb.answers.quotation import IN_OPENING_POST, answer_at, fixed_in
from kb.language import Phrase
from kb.results import Answer, Resolution
from kb.text.replies import own_words
from kb.threads import Thread

CLOSING_TURNS = 3  # a fix that is named earlier than this did not end the thread
MAY_NAME_FIX = 0.03  # the chance from which one of those is read closely


class Own(NamedTuple):
    """What a thread says by itself, without any other thread."""

    resolution: Resolution
    fix_url: str | None = None
    answer: Answer | None = None
    position: int | None = None  # of the answer, as `answer_at` takes it
    follow_up_position: int | None = None
    only_points: bool = False  # the answer is like "Duplicate of #12, which is about the parser"
    duplicate: Pointer | None = None
    references: tuple[Pointer, ...] = ()
    is_umbrella: bool = False
    stamp: int = 0  # a checksum of the thread as it was read

    @property
    def may_have_answer(self) -> bool:
        """Whether it has an answer, or points to a thread that might lend one."""
        return bool(self.answer or self.duplicate or self.references)

    def to_json(self) -> dict[str, Any]:
        """Comments are named by their position, so this holds none of their text."""
        values = {name: value for name, value in self._asdict().items() if value is not None and value is not False}
        if answer := self.answer:
            kept = {name: getattr(answer, name) for name in ("kind", "confidence", "fixed_in", "fix_at")}
            if self.position == IN_OPENING_POST:  # finding it again would load all phrases, and slow a search down
                kept["body"] = answer.body
            values["answer"] = kept | {"evidence": _phrase_to_json(answer.evidence)}
        return values

    @classmethod
    def from_json(cls, values: Mapping[str, Any], thread: Thread) -> "Own":
        """The reverse of `to_json`. A thread that was edited or corrected since then is read again."""
        if values.get("stamp") != _stamp(thread):
            return read_thread(thread).own
        fields = {**values, "references": tuple(Pointer(*each) for each in values["references"])}
        if duplicate := values.get("duplicate"):
            fields["duplicate"] = Pointer(*duplicate)
        if kept := values.get("answer"):
            answer = answer_at(thread, values["position"], **kept | {"evidence": _phrase_from_json(kept["evidence"])})
            if (follow_up := values.get("follow_up_position")) is not None:
                answer = replace(answer, follow_up=own_words(thread.comments[follow_up].body))
            fields["answer"] = answer
        return cls(**fields)


def _phrase_to_json(value: object) -> object:
    """A phrase is kept as its template and values, so that it can still be shown in either language."""
    if not isinstance(value, Phrase):
        return value
    return [value.template, {name: _phrase_to_json(each) for name, each in value.values.items()}]


def _phrase_from_json(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    template, values = value[0], {name: _phrase_from_json(each) for name, each in value[1].items()}
    phrase = Phrase(template.format(**values))
    phrase.template, phrase.values = template, values
    return phrase


def _stamp(thread: Thread) -> int:
    correction = thread.correction and (thread.correction.kind, thread.correction.answer_in(thread))
    marks = (thread.title, thread.state, thread.state_reason, thread.duplicate_of, thread.fix_url, correction)
    stamp = zlib.crc32(f"{marks}{thread.body}".encode())
    for each in thread.comments:
        stamp = zlib.crc32(f"{each.hidden}{each.accepted}{each.pinned}{each.body}".encode(), stamp)
    return stamp


class ThreadReading(NamedTuple):
    turns: list[Turn]
    judged: list[Odds]  # for each turn
    own: Own


def read_thread(thread: Thread, model: Model | None = None) -> ThreadReading:
    """Do all the costly work on one thread. `model` stands in for the shipped one."""
    model = model or fitted_model()
    turns, judged = _judged_turns(thread, model)
    answer, position, follow_up_position = choose(thread, turns, judged, model) or (None, None, None)
    closing = _closing_fixes(turns) if _can_be_fixed(thread) else []
    # The answer may be a workaround, while one of the last comments names the release with the fix.
    if answer and not answer.fixed_in and closing:
        answer = replace(answer, fixed_in=fixed_in(closing[0].comment.body))
    resolution, fix_url = _resolution(thread, answer, closing)
    own = Own(
        resolution=resolution,
        fix_url=fix_url,
        answer=answer,
        position=position,
        follow_up_position=follow_up_position,
        only_points=answer is not None and _only_points(answer),
        duplicate=duplicate_pointer(thread),
        references=() if thread.correction or thread.kind in OWN_KINDS else references(thread, turns),
        is_umbrella=is_umbrella(thread),
        stamp=_stamp(thread),
    )
    return ThreadReading(turns, judged, own)


def _judged_turns(thread: Thread, model: Model) -> tuple[list[Turn], list[Odds]]:
    if not (comments := spoken(thread)):
        return [], []
    speeches = [heard(comment.body) for comment in comments]
    scores = model.score(terms_of([heard(thread.title), *speeches]))
    turns = turns_of(thread, comments, speeches, scores[1:], model.common)
    return turns, model.judge(rows_of(thread, turns, scores))


def _can_be_fixed(thread: Thread) -> bool:
    return thread.state != "open" and thread.kind not in OWN_KINDS


def _closing_fixes(turns: Sequence[Turn]) -> list[Turn]:
    """Those of the last turns that name a fix and are followed by no report of failure, the latest first."""
    last = turns[-CLOSING_TURNS:][::-1]
    return [
        turn
        for at, turn in enumerate(last)
        if turn.roles["fix"] > MAY_NAME_FIX
        and "fix" in turn.reading.cues
        and all(each.result != "fails" for each in last[: at + 1])
    ]


def _resolution(thread: Thread, answer: Answer | None, closing: Sequence[Turn]) -> tuple[Resolution, str | None]:
    """How the thread ended, and the address of the change that fixed it."""
    if _can_be_fixed(thread):
        readings = [read(answer.body if answer else ""), *(turn.reading for turn in closing)]
        claims = [reading for reading in readings if "fix" in reading.cues]
        if thread.fix_url or claims:
            return "fixed", thread.fix_url or next((url for claim in claims for url in fix_urls(thread, claim)), None)
    if answer:
        return "answered", None
    return "closed" if thread.state == "closed" else "open" if thread.state == "open" else "unknown", None


def _only_points(answer: Answer) -> bool:
    """Whether the answer does little but name another thread, whose own answer then serves the reader better."""
    said = read(answer.body)
    if answer.kind != "inferred" or said.cues & {"advice", "fix"}:
        return False
    if "duplicate" in said.cues:
        return True
    return bool(pointed_at(answer.body)) and not (said.names_change or said.has_code or "verdict" in said.cues)
