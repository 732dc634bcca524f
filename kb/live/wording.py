"""An error as GitHub's search takes it, from word for word to a few keywords.

GitHub needs every term to match, and reads `word:word`, `-word` and AND, OR or NOT as commands outside quotes.
"""

import re
from dataclasses import dataclass
from typing import Self

from kb.live.privacy import own_names, public_pieces
from kb.text.excerpt import excerpt
from kb.text.language import HAN
from kb.text.report import TITLE_CHARS, read_query

MAX_CHARS = 200  # GitHub allows 256, and the end of a long message is what varies most
_GENERAL_WORDS = 10
_KEYWORDS, _FEW_KEYWORDS = 6, 3

_TERM = re.compile(rf"[A-Za-z0-9_]+(?:\.[A-Za-z0-9_]+)*|[{HAN}]+|[^\W{HAN}]+")
_HAS_HAN = re.compile(f"[{HAN}]")
_EDGES = re.compile(r"^\W+|\W+$")
_NUMBER = re.compile(r"(?<![\w.])\d")
_FILLER = re.compile(
    "a|an|and|are|as|at|be|but|by|can|cannot|could|did|do|does|error|failed|for|from|get|got|has|have|how|if|in|is|it"
    "|my|no|not|of|on|or|please|should|that|the|this|to|was|what|when|while|why|will|with|you|your"
    "|怎么|如何|为什么|什么|请问|报错|错误|出现|问题|时候|解决|无法|不能|没有|可以|使用|一个|.",
    re.IGNORECASE,
)


def _phrases(pieces: list[list[str]], most_words: int) -> str:
    """Each piece in quotes, as far as the limits allow."""
    quoted: list[str] = []
    for piece in pieces:
        room, words = MAX_CHARS - sum(len(each) + 1 for each in quoted) - 2, piece[:most_words]
        while len(" ".join(words)) > room and words:
            words.pop()
        if phrase := _EDGES.sub("", " ".join(words)):
            quoted.append(f'"{phrase}"')
        most_words -= len(words)
        if len(words) < len(piece):
            break
    return " ".join(dict.fromkeys(quoted))


def _without_numbers(pieces: list[list[str]]) -> list[list[str]]:
    marked = ("\n".join("" if _NUMBER.search(word) else word for word in piece) for piece in pieces)
    return [part.split() for piece in marked for part in piece.split("\n\n") if part.strip()]


def _terms(pieces: list[list[str]]) -> list[str]:
    terms: list[str] = []
    for term in _TERM.findall(" ".join(word for piece in pieces for word in piece)):
        if _HAS_HAN.match(term):
            import rjieba

            terms += rjieba.cut(term)
        else:
            terms.append(term)
    return [term for term in dict.fromkeys(terms) if len(term) <= MAX_CHARS // 2 and not _FILLER.fullmatch(term)]


def _rarity(term: str) -> float:
    """Identifiers and codes before long words, and those before the names of Python's own exceptions."""
    if re.fullmatch(r"[A-Z][a-z]+Error|\d{1,3}|[\d.]*\.[\d.]*", term):
        return 4.5
    is_identifier = re.search(r"[_.\d]|[a-z][A-Z]|^[A-Z]{3}", term)
    return min(len(term.encode()), 12) + (10 if is_identifier else 0)


def _keywords(terms: list[str], count: int) -> str:
    chosen = sorted(terms, key=_rarity, reverse=True)[:count]
    while len(" ".join(chosen)) > MAX_CHARS:
        chosen.pop()
    return " ".join(term for term in terms if term in chosen)


@dataclass(frozen=True)
class Wording:
    """Any of these may be empty."""

    exact: str = ""
    general: str = ""  # the start of the error, without its numbers
    keywords: str = ""
    few_keywords: str = ""

    @classmethod
    def of(cls, query: str) -> Self:
        """From the query's error. Without one, from its title or its only line, and never from the rest."""
        query = excerpt(query)
        report, names = read_query(query), own_names(query)
        if report.errors_as_written:
            pieces = public_pieces(report.errors_as_written[0], names)
            phrases = _phrases(pieces, MAX_CHARS), _phrases(_without_numbers(pieces), _GENERAL_WORDS)
        else:
            title = query.strip().partition("\n")[0][:TITLE_CHARS] if report.title else ""
            pieces, phrases = public_pieces(title, names), ("", "")
        terms = _terms(pieces)
        return cls(*phrases, _keywords(terms, _KEYWORDS), _keywords(terms, _FEW_KEYWORDS)) if terms else cls()
