"""What each clause means, once questions, negation, conditions and hedges are taken into account."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import NamedTuple

from kb.answers import phrases
from kb.answers.phrases import END, START, Match
from kb.answers.words import Speech

NEGATION_REACH = 2  # words between "not" and what it denies, as in "not at all fixed"; one character in Chinese
FIX_REACH = 6  # words between "fixed" and the change that did it
SUBJECT_REACH = 5  # words between a sentence's subject and "duplicate of"

_SUCCESS = frozenset({"works", "credit", "done", "fix"})
# These count only when stated as a fact, not in a question or after "if".
_CLAIMS = _SUCCESS | {"fails", "found", "verdict", "me_too", "distinct"}
_DENIED = dict.fromkeys(_SUCCESS, "fails") | {"duplicate": "distinct", "see": "related"}
_KIND_OF = {"instruction": "advice", "credit": "works", "thanks_for": "thanks"}
_REPORTS = {"works": "works", "done": "works", "fails": "fails", "contrast": "contrast"}
_MODALS = ("should", "would", "might", "may", "该")
_TARGETS = ("<ref>", "<pr>", "<commit>", "<release>")


class Link(NamedTuple):
    """A thread, pull request, commit or release that a comment names, and what it says of it."""

    cue: str  # "duplicate", "see" or "fix"
    kind: str  # its placeholder, such as "<ref>"
    written: str
    firm: bool  # neither hedged nor asked


class Span(NamedTuple):
    """A clause: where it lies among the words, which sentence it is in, and the mark that ended it."""

    start: int
    end: int
    sentence: int
    mark: str


class Words(NamedTuple):
    items: list[str]  # each clause stands between START and END
    written: list[str]
    clauses: list[Span]


@dataclass
class Clause:
    span: Span
    matches: list[Match]
    asked: bool
    cues: set[str] = field(default_factory=set)
    links: list[Link] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)  # "works", "fails" and "contrast", in order


def split(speech: Speech) -> Words:
    items, written, clauses, start, sentence = [START], [""], [], 0, 0
    for word, token in zip((*speech.words, "."), (*speech.written, "."), strict=True):
        if word in (".", ",", "?", "!"):
            if len(items) > start + 1:
                items += (END, START)
                written += ("", "")
                clauses.append(Span(start, len(items) - 1, sentence, token))
                start = len(items) - 1
            sentence += word != ","
        elif word not in ("<mention>", "<image>"):
            items.append(word)
            written.append(token)
    return Words(items[:-1], written, clauses)


def cues_of(speech: Speech) -> list[str]:
    """In order, and taken at their word. They let the lexicon carry what it learns to rare phrases and to Chinese."""
    return [match.cue for match in phrases.find(split(speech).items) if match.cue != "filler"]


def clauses_of(words: Words) -> Iterator[Clause]:
    waiting = list(phrases.find(words.items))[::-1]
    # Chinese runs statements and a question together with commas, so there the mark covers only its clause.
    questions = {span.sentence for span in words.clauses if span.mark == "?" and words.items[span.end - 2].isascii()}
    for span in words.clauses:
        matches = []
        while waiting and waiting[-1].start < span.end:
            matches.append(waiting.pop())
        asked = span.sentence in questions or span.mark == "?" or any(match.cue == "question" for match in matches)
        yield _interpreted(Clause(span, matches, asked), words)


def _interpreted(clause: Clause, words: Words) -> Clause:
    negated_until = -1
    for match in clause.matches:
        meant = _meaning(clause, words, match, negated=match.start <= negated_until)
        if match.cue in ("negation", "distinct"):
            negated_until = match.end + (NEGATION_REACH if words.items[match.start].isascii() else 1)
        if meant is None:
            continue
        cue = _KIND_OF.get(meant.cue, meant.cue)
        if cue in ("duplicate", "see", "fix") and "condition" not in clause.cues:
            clause.links += _links(words, meant, firm=not clause.asked and "hedge" not in clause.cues)
        if cue in _REPORTS:
            clause.reports.append(_REPORTS[cue])
        clause.cues |= {cue, meant.cue}
    return clause


def _meaning(clause: Clause, words: Words, match: Match, negated: bool) -> Match | None:
    """What a phrase means after the part of its clause that has been read; None if nothing."""
    cue = match.cue if match.cue != "solution" else "unsolved" if clause.asked else "advice"
    if cue in _CLAIMS and (clause.asked or "condition" in clause.cues):
        return None
    if negated and cue in _DENIED:
        cue = _DENIED[cue]
    elif cue == "works" and words.items[match.start - 1] in _MODALS:
        cue = "advice"
    elif cue in ("fix", "done") and "promise" in clause.cues:
        return None
    elif cue == "done" and (change := _change_after(words.items, match.end)):
        return change
    return match if cue == match.cue else match._replace(cue=cue)


def _change_after(items: Sequence[str], start: int) -> Match | None:
    """The change or version that closely follows a bare "fixed", as in "fixed in torch 2.1"."""
    for at, word in enumerate(items[start : start + FIX_REACH], start):
        if word == END:
            break
        if word in _TARGETS or word == "<version>":
            return Match("fix", at, at + 1)
    return None


def _links(words: Words, match: Match, firm: bool) -> list[Link]:
    # In "#1 is a duplicate of #2" the subject is not this thread.
    subject = dropwhile("<ref>".__ne__, words.items[max(0, match.start - SUBJECT_REACH) : match.start])
    if match.cue == "duplicate" and not {"is", "was", "和", "与"}.isdisjoint(subject):
        return []
    places = [at for at in range(match.start, match.end) if words.items[at] in _TARGETS]
    return [Link(match.cue, words.items[at], words.written[at], firm) for at in places]
