"""A close reading of one comment: which cues it carries, and how much is left once the small talk is gone.

The model chooses; this checks what is then claimed to the reader, and finds the links that a comment gives.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import groupby

from kb.answers.clauses import Clause, Link, Words, clauses_of, cues_of, split
from kb.answers.words import MAX_BODY_CHARS, MAX_PROSE_CHARS, REMEMBERED_COMMENTS, ends, heard, terms_in

BARE_LINK_WORDS = 12  # amid more, a link that nothing introduces is an aside
WIDE_CHAR_WORDS = 0.5  # a Chinese word has about two characters
# Lengths, in words of substance.
REMARK = 2  # fewer make a remark such as "Agreed", not an answer
SHORT_ACCOUNT = 3  # "It works now" needs so many more to say how
FULL_ACCOUNT = 10

HELPFUL = frozenset({"advice", "cause", "verdict", "fix", "found"})
# A clause with one of these tells the asker nothing. After the first kind, neither does the rest of its sentence.
STALLING = frozenset({"request", "promise", "me_too", "notice", "catch_all", "unsolved"})
_EMPTY = STALLING | {"thanks_for", "housekeeping"}
# The words of any other phrase are small talk.
_CONTENT = (HELPFUL - {"found"}) | {"instruction", "solution", "neutral", "negation"}
_TAGS = str.maketrans(dict.fromkeys("[]【】:：", ","))


@dataclass
class Reading:
    cues: set[str] = field(default_factory=set)
    result: str | None = None  # "works" or "fails"; None when it reports neither, or a mixture
    substance: float = 0  # words that are neither small talk nor part of a question, request or promise
    asked: float = 0  # words in questions
    helpful: int = 0  # clauses that advise, explain or answer
    failed_terms: set[str] = field(default_factory=set)  # of the clauses that report a failure
    kinds: set[str] = field(default_factory=set)  # the placeholders in its substance, "<block>" and "<log>"
    links: list[Link] = field(default_factory=list)

    @property
    def has_code(self) -> bool:
        return "<code>" in self.kinds or "<block>" in self.kinds

    @property
    def says_how(self) -> bool:
        concrete = self.has_code or bool(self.kinds & {"<version>", "<url>", "<pr>", "<commit>"})
        enough = REMARK if self.cues & (HELPFUL - {"found"}) else SHORT_ACCOUNT
        return "fix" in self.cues or concrete or (self.substance >= enough and "by_itself" not in self.cues)

    @cached_property
    def offers(self) -> bool:
        """Whether anything is left beside requests, promises, me-toos, notices, thanks and bare pointers."""
        if "fix" in self.cues:
            return self.result != "fails"
        if "notice" in self.cues:
            return "advice" in self.cues and self.has_code
        if ("me_too" in self.cues or self.result == "fails") and not self.cues & {"works", "found"}:
            return bool(self.cues & {"instruction", "cause"}) or self.substance >= FULL_ACCOUNT
        stalls = self.cues & STALLING and not self.cues & {*HELPFUL, "works"}
        if stalls or self.cues & {"see", "related", "duplicate"}:
            return self.substance >= (SHORT_ACCOUNT if self.helpful else FULL_ACCOUNT) or "<block>" in self.kinds
        return self.says_how


def cues_in(*names: str) -> set[str]:
    """The cues in titles or labels. A tag in brackets or before a colon is a clause of its own."""
    return set(cues_of(heard(",".join(names)[:MAX_PROSE_CHARS].translate(_TAGS))))


def read(body: str) -> Reading:
    """The result is shared between callers, so it must not be changed."""
    return _read(ends(body, MAX_BODY_CHARS))


@lru_cache(REMEMBERED_COMMENTS)
def _read(body: str) -> Reading:
    words = split(speech := heard(body))
    clauses, reading = list(clauses_of(words)), Reading(kinds=set(speech.pasted))
    for _, sentence in groupby(clauses, key=lambda clause: clause.span.sentence):
        _read_sentence(reading, words, sentence)
    reading.links = [link for clause in clauses for link in clause.links] or _bare_links(reading, words)
    reading.result = _result([report for clause in clauses for report in clause.reports], reading.cues)
    return reading


def _read_sentence(reading: Reading, words: Words, clauses: Iterable[Clause]) -> None:
    stalling = False
    for clause in clauses:
        cues = clause.cues
        if cues & {"request", "notice", "unsolved", "catch_all"} or ("promise" in cues and "cause" not in cues):
            cues = cues - HELPFUL - {"instruction"}
        helps = bool(cues & HELPFUL)
        is_empty = not helps and "works" not in cues and (stalling or bool(cues & _EMPTY))
        stalling = is_empty and (stalling or bool(cues & STALLING))
        size, kinds = _measure(words, clause)
        if "fails" in cues:
            reading.failed_terms |= terms_in(words.written[clause.span.start + 1 : clause.span.end - 1])
        if not is_empty and clause.asked and not helps:
            reading.asked += size
        elif not is_empty:
            reading.substance += size
            reading.kinds |= kinds
        reading.helpful += helps
        reading.cues |= cues | {"question"} if clause.asked else cues


def _measure(words: Words, clause: Clause) -> tuple[float, set[str]]:
    """A clause's size without small talk, and its placeholders."""
    small_talk = {at for match in clause.matches if match.cue not in _CONTENT for at in range(match.start, match.end)}
    rest = [words.items[at] for at in range(clause.span.start + 1, clause.span.end - 1) if at not in small_talk]
    narrow = sum(map(str.isascii, rest))
    return narrow + (len(rest) - narrow) * WIDE_CHAR_WORDS, {word for word in rest if word[0] == "<"}


def _bare_links(reading: Reading, words: Words) -> list[Link]:
    """A link to a comment, or a comment that is only a link, sends the reader there without saying so."""
    if reading.cues & {"related", "distinct"} or reading.substance > BARE_LINK_WORDS:
        return []
    is_alone = words.items[1:-1] == ["<ref>"]
    refs = [written for word, written in zip(words.items, words.written, strict=False) if word == "<ref>"]
    return [Link("see", "<ref>", written, firm=False) for written in refs if is_alone or "comment-" in written]


def _result(reports: Sequence[str], cues: set[str]) -> str | None:
    """The last report counts: "A failed but B works". "It works on one card but not on two" settles nothing."""
    last = next((report for report in reversed(reports) if report != "contrast"), None)
    if last == "fails" and "credit" not in cues:
        return None if "works" in reports else last
    qualified = bool(last) and reports[-1] == "contrast" and not cues & {"thanks", "credit", "found", "fix", "besides"}
    return "works" if last and not qualified else None
