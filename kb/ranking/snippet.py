"""What a hit shows of its thread: a title, and the line that matched."""

from itertools import compress, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from kb.indexing.index import Index
from kb.indexing.terms import Kind, hashed
from kb.ranking.query import Query
from kb.text.errors import find_error
from kb.text.lines import lines_of
from kb.text.normalise import fold, split_prefix, strip_markup
from kb.text.patterns import lazy
from kb.text.report import read_query
from kb.text.words import Splitter
from kb.threads import Thread

_TITLE_CHARS = 100
_END_CHARS = 40_000  # read at each end of a long text
_MAX_COMMENTS = 30
_MAX_WORDS = 24
_FULL_WORD_BYTES = 4  # A shorter word is often found inside other words, so it counts for less.
_SNIPPET_CHARS = 240
_LEAD_CHARS = 60  # kept before the first matching word when a line is cut
# A text's lines are sifted by the query's rarest words. The best few are cleaned and scored by all its words, and the
# best of those are checked for being an error.
_SIFTING_WORDS, _SIFTED_LINES, _CHECKED_LINES = 8, 6, 4
_ERROR_BONUS = 1.3
_ENOUGH = 0.6  # When a line of the opening post has this share of the words, the comments are not read.
_COMMENT_DISCOUNT = 0.7
_MARKS = lazy(r"^[\s`*#>]+")


class _Scored(NamedTuple):
    score: float
    line: str


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"


def title_of(thread: Thread) -> str:
    """The thread's title. A page without one goes by its error, or else by its first line."""
    if thread.title:
        return thread.title
    body = _ends(thread.body)
    report = read_query(body)
    return (report.title or next(iter(report.errors), "") or next(lines_of(body), thread.id))[:_TITLE_CHARS]


class Snippets:
    """Finds in each thread the line that has most of the query's error, or else of its title."""

    def __init__(self, index: Index, query: Query, splitter: Splitter) -> None:
        report = query.report
        self._wants_error = bool(report.errors)
        text = report.errors[0] if report.errors else report.title or " ".join(report.prose[:5] + report.code[:5])
        words = list(dict.fromkeys(splitter.split(text)[0]))
        rarities = index.idf(hashed(Kind.WORD, words))
        self._words: list[tuple[str, float]] = []  # with their weights, the rarest first
        for at in np.argsort(-rarities, kind="stable")[:_MAX_WORDS]:
            # A stem is the start of its word, except that a final "y" becomes "i".
            start = words[at].removesuffix("i") or "i"
            self._words.append((start, float(rarities[at]) * min(1.0, len(words[at].encode()) / _FULL_WORD_BYTES)))
        self._found: dict[str, str] = {}  # by thread id

    def of(self, thread: Thread) -> str:
        if thread.id not in self._found:
            self._found[thread.id] = self._find(thread)
        return self._found[thread.id]

    def _find(self, thread: Thread) -> str:
        best = self._best_line(thread.body)
        if (best.score if best else 0.0) < _ENOUGH * sum(weight for _, weight in self._words):
            replies = "\n".join(comment.body for comment in thread.comments[:_MAX_COMMENTS] if not comment.hidden)
            for text in (replies, thread.title):
                other = self._best_line(text)
                if other and (best is None or other.score * _COMMENT_DISCOUNT > best.score):
                    best = _Scored(other.score * _COMMENT_DISCOUNT, other.line)
        return self._cut(best.line if best else thread.title or next(lines_of(_ends(thread.body)), ""))

    def _best_line(self, text: str) -> _Scored | None:
        # Cleaning a log is slow, so only the lines that hold the rarest words are cleaned.
        sifted = self._ranked(strip_markup(_ends(text)), _SIFTING_WORDS)[:_SIFTED_LINES]
        cleaned = "\n".join(line for raw, _ in sifted for line in lines_of(raw))
        best = None
        for marked, score in self._ranked(cleaned, _MAX_WORDS)[:_CHECKED_LINES]:
            if best and score * _ERROR_BONUS <= best.score:
                break
            line, severe = split_prefix(_MARKS.sub("", marked))
            is_error = self._wants_error and find_error(line, bool(severe))[0]
            bonus = _ERROR_BONUS if is_error else 1
            if best is None or score * bonus > best.score:
                best = _Scored(score * bonus, line)
        return best

    def _ranked(self, text: str, word_count: int) -> list[tuple[str, float]]:
        """The distinct lines that hold some of the `word_count` rarest words that the text has, the best first."""
        lines = list(dict.fromkeys(text.split("\n")))
        folded = [fold(line).lower() for line in lines]
        whole = "\n".join(folded)
        scores: dict[str, float] = {}
        for word, weight in islice(((word, weight) for word, weight in self._words if word in whole), word_count):
            for line in compress(lines, [word in each for each in folded]):
                scores[line] = scores.get(line, 0) + weight
        return sorted(scores.items(), key=itemgetter(1), reverse=True)

    def _cut(self, line: str) -> str:
        """The line, or as much of it as is shown, around the rarest word that it has."""
        if len(line) <= _SNIPPET_CHARS:
            return line
        lowered = line.lower()
        first = next((lowered.index(word) for word, _ in self._words if word in lowered), 0)
        start = 0 if first < _SNIPPET_CHARS - _LEAD_CHARS else min(first - _LEAD_CHARS, len(line) - _SNIPPET_CHARS)
        end = start + _SNIPPET_CHARS
        return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
