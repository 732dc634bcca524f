"""What one comment says: which cues it carries, and how much is left once the small talk is gone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from kb.answers import phrases
from kb.answers.phrases import END, START, Match
from kb.answers.words import Span, Words, split
from kb.text.replies import own_words, split_code

# What a comment is for shows at its start and its end. Reading no more bounds the time that a pasted log takes.
MAX_BODY_CHARS = 20_000
MAX_PROSE_CHARS = 1_600
NEGATION_REACH = 2  # words between "not" and what it denies, as in "not at all fixed"
FIX_REACH = 6  # words between "fixed" and the change that did it
WIDE_CHAR_WORDS = 0.5  # a Chinese word has about two characters

HELPFUL = frozenset({"advice", "cause", "verdict", "fix", "found"})
# A clause with one of these tells the asker nothing, and neither does the rest of its sentence.
_EMPTY = frozenset({"request", "promise", "me_too", "housekeeping", "triage", "notice", "catch_all", "unsolved"})
_SUCCESS = frozenset({"works", "done", "fix"})
# These count only when stated as a fact, not in a question or after "if".
_CLAIMS = _SUCCESS | {"fails", "found", "verdict", "me_too", "distinct"}
_MODIFIERS = frozenset({"negation", "condition", "hedge", "neutral", "filler", "question", "umbrella", "proposal"})
_CONTENT = frozenset({"advice", "cause", "verdict", "fix", "neutral", "negation", "umbrella", "proposal"})
_LINKING = frozenset({"duplicate", "see", "fix"})
_TARGETS = frozenset({"<ref>", "<pr>", "<commit>", "<release>"})
_TAGS = str.maketrans(dict.fromkeys("[]【】:：", ","))
_LOG_SIGNS = ("error", "traceback", "exception", "panicked", "warning", "failed")


class Link(NamedTuple):
    """A thread, pull request, commit or release that a comment names, and what it says of it."""

    cue: str  # "duplicate", "see" or "fix"
    kind: str  # its placeholder, such as "<ref>"
    written: str
    firm: bool  # neither hedged nor asked


@dataclass
class Reading:
    cues: set[str] = field(default_factory=set)
    result: str | None = None  # "works" or "fails", whichever it reports last
    substance: float = 0  # words that are neither small talk nor part of a question, request or promise
    helpful: int = 0  # clauses that advise, explain or answer
    asked: float = 0  # words in questions
    terms: set[str] = field(default_factory=set)  # its distinctive words, to tell which comment a reply is about
    kinds: set[str] = field(default_factory=set)  # the placeholders in its substance, "<block>" and "<log>"
    mentions: set[str] = field(default_factory=set)
    links: list[Link] = field(default_factory=list)


def ends(text: str, limit: int) -> str:
    """`text`, or its start and its end if it is longer than `limit`."""
    return text if len(text) <= limit else f"{text[: limit * 3 // 4]}\n{text[-limit // 4 :]}"


def cues_in(*names: str) -> set[str]:
    """The cues in titles or labels. A tag in brackets or before a colon is a clause of its own."""
    text = ",".join(names)[:MAX_PROSE_CHARS].translate(_TAGS)
    return {match.cue for match in phrases.find(split(text).items)}


def read(body: str) -> Reading:
    reading = Reading()
    prose = []
    for is_code, part in split_code(own_words(ends(body, MAX_BODY_CHARS))):
        if is_code:
            start = part[:400].lower()
            reading.kinds.add("<log>" if any(sign in start for sign in _LOG_SIGNS) else "<block>")
        else:
            prose.append(part)
    words = split(ends("\n".join(prose), MAX_PROSE_CHARS))
    reading.mentions = words.mentions
    for _, sentence in groupby(_clauses(words), key=lambda clause: clause[0].sentence):
        _read_sentence(reading, words, list(sentence))
    _add_bare_links(reading, words)
    return reading


def _clauses(words: Words) -> Iterator[tuple[Span, list[Match]]]:
    matches = list(phrases.find(words.items))[::-1]
    for span in words.clauses:
        inside = []
        while matches and matches[-1].start < span.end:
            inside.append(matches.pop())
        yield span, inside


def _read_sentence(reading: Reading, words: Words, clauses: Sequence[tuple[Span, list[Match]]]) -> None:
    last = clauses[-1][0]
    # Chinese runs statements and a question together with commas, so there the mark covers one clause.
    all_asked = last.mark == "?" and words.items[last.end - 2].isascii()
    empty = supposed = False
    for span, matches in clauses:
        asked = all_asked or span.mark in "?？" or any(match.cue == "question" for match in matches)
        cues = _read_cues(reading, words, matches, asked)
        if supposed:
            cues.discard("request")  # "If that fails, send the log" is an offer.
        supposed = supposed or any(match.cue == "condition" for match in matches)
        if cues & {"request", "notice", "unsolved", "catch_all"} or ("promise" in cues and "cause" not in cues):
            cues -= HELPFUL
        empty = not cues & (HELPFUL | {"works"}) and (empty or bool(cues & _EMPTY))
        empty = empty and (bool(cues & _EMPTY) or bool(reading.cues & (_EMPTY - {"housekeeping", "triage"})))
        reading.helpful += bool(cues & HELPFUL)
        reading.cues |= cues | ({"question"} if asked else set())
        _count(reading, words, span, matches, "none" if empty else "asked" if asked and not cues & HELPFUL else "said")


def _read_cues(reading: Reading, words: Words, matches: Sequence[Match], asked: bool) -> set[str]:
    """The cues of one clause, after negation, conditions and hedges."""
    cues = set()
    negated_until = -1
    supposed = hedged = False
    for match in matches:
        cue = match.cue
        negated = match.start <= negated_until
        if cue == "negation":
            is_wide = not words.items[match.start].isascii()
            negated_until = match.end + (1 if is_wide else NEGATION_REACH)
        supposed = supposed or cue == "condition"
        hedged = hedged or cue == "hedge"
        if cue in _MODIFIERS or (cue in _CLAIMS and (asked or supposed)) or (cue == "request" and supposed):
            continue
        if negated and (cue in _SUCCESS or cue in _LINKING):
            cue = {"duplicate": "distinct", "see": "related"}.get(cue, "fails")
        elif cue == "works" and words.items[match.start - 1] == "该":
            cue = "advice"
        elif cue in ("fix", "done") and "promise" in cues:
            continue
        elif cue == "done" and (named := _change_after(words, match)):
            cue, match = "fix", named
        if cue in _LINKING and not supposed:
            _add_link(reading, words, match, firm=not (asked or hedged))
        if cue in ("works", "done", "fails"):
            reading.result = "fails" if cue == "fails" else "works"
        cues.add(cue)
    return cues


def _change_after(words: Words, match: Match) -> Match | None:
    """The change or version that closely follows a bare "fixed", as in "fixed in torch 2.1"."""
    for at in range(match.end, min(match.end + FIX_REACH, len(words.items))):
        if words.items[at] == END:
            break
        if words.items[at] in _TARGETS or words.items[at] == "<version>":
            return Match("fix", at, at + 1)
    return None


def _add_link(reading: Reading, words: Words, match: Match, firm: bool) -> None:
    # In "#1 is a duplicate of #2" the subject is another thread.
    before = [word for word in words.items[max(0, match.start - 5) : match.start] if word not in (START, END)]
    if (
        match.cue == "duplicate"
        and "<ref>" in before
        and {"is", "was", "和", "与"} & set(before[before.index("<ref>") :])
    ):
        return
    for at in range(match.start, match.end):
        if words.items[at] in _TARGETS:
            reading.links.append(Link(match.cue, words.items[at], words.written[at], firm))


def _add_bare_links(reading: Reading, words: Words) -> None:
    """A link to a comment, or a comment that is only a link, sends the reader there without saying so."""
    if reading.links or reading.cues & {"related", "distinct"}:
        return
    for at, written in words.written.items():
        if words.items[at] == "<ref>" and ("comment-" in written or len(words.items) == 3):
            reading.links.append(Link("see", "<ref>", written, firm=False))


def _count(reading: Reading, words: Words, span: Span, matches: Sequence[Match], role: str) -> None:
    small_talk = {at for match in matches if match.cue not in _CONTENT for at in range(match.start, match.end)}
    size = 0.0
    for at in range(span.start + 1, span.end - 1):
        if at in small_talk:
            continue
        word = words.items[at]
        size += 1 if word.isascii() else WIDE_CHAR_WORDS
        if word[0] == "<":
            reading.terms.add(words.written[at].strip("`").lower())
            if role == "said":
                reading.kinds.add(word)
        elif len(word) > 3:
            reading.terms.add(word)
    if role == "said":
        reading.substance += size
    elif role == "asked":
        reading.asked += size
