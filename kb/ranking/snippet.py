"""The line of a thread that matched."""

import re
from itertools import islice

import numpy as np

from kb.indexing.index import Index
from kb.indexing.terms import Kind, hashed
from kb.ranking.query import Query
from kb.text.errors import find_error
from kb.text.normalise import fold, split_prefix
from kb.text.report import lines_of
from kb.text.words import Splitter
from kb.threads import Thread

_MAX_WORDS = 24
_MAX_LINES = 1_500
_SNIPPET_CHARS = 240
_LEAD_CHARS = 60  # kept before the first matching word when a line is cut
_FINALISTS = 5
_ERROR_BONUS = 1.3
_COMMENT_DISCOUNT = 0.7
_MARKS = re.compile(r"^[\s`*#>]+")


class Snippets:
    def __init__(self, index: Index, query: Query, splitter: Splitter) -> None:
        report = query.report
        self._wants_error = bool(report.errors)
        text = report.errors[0] if report.errors else report.title or " ".join(report.prose[:5] + report.code[:5])
        words = list(dict.fromkeys(splitter.split(text)[0]))
        weights = index.idf(hashed(Kind.WORD, words))
        # A stem is the start of its word, except that a final "y" becomes "i".
        self._words = [
            (words[at].removesuffix("i") or "i", float(weights[at]) * min(1.0, len(words[at].encode()) / 4))
            for at in np.argsort(-weights, kind="stable")[:_MAX_WORDS]
        ]

    def of(self, thread: Thread) -> str:
        scored = self._best_lines(thread.body)
        enough = 0.6 * sum(weight for _, weight in self._words)
        if max(scored, default=(0.0, ""))[0] < enough:
            replies = "\n".join(comment.body for comment in thread.comments[:30] if not comment.hidden)
            scored += [(score * _COMMENT_DISCOUNT, line) for score, line in self._best_lines(replies)]
            scored += [(score * _COMMENT_DISCOUNT, line) for score, line in self._best_lines(thread.title)]
        _, line = max(scored, key=lambda pair: pair[0], default=(0.0, thread.title or next(lines_of(thread.body), "")))
        return self._cut(line)

    def _best_lines(self, text: str) -> list[tuple[float, str]]:
        lines = list(dict.fromkeys(islice(lines_of(text), _MAX_LINES * 4)))[-_MAX_LINES:]
        folded = fold("\n".join(lines)).lower()
        present = [(word, weight) for word, weight in self._words if word in folded]
        scores = [sum(weight for word, weight in present if word in line) for line in folded.split("\n")]
        best = sorted(zip(scores, lines, strict=False), key=lambda pair: -pair[0])[:_FINALISTS]
        return [self._judged(score, line) for score, line in best if score]

    def _judged(self, score: float, line: str) -> tuple[float, str]:
        line, severe = split_prefix(_MARKS.sub("", line))
        is_error = self._wants_error and find_error(line, bool(severe))[0]
        return score * (_ERROR_BONUS if is_error else 1), line

    def _cut(self, line: str) -> str:
        if len(line) <= _SNIPPET_CHARS:
            return line
        lowered = line.lower()
        first = next((lowered.index(word) for word, _ in self._words if word in lowered), 0)
        start = 0 if first < _SNIPPET_CHARS - _LEAD_CHARS else min(first - _LEAD_CHARS, len(line) - _SNIPPET_CHARS)
        end = start + _SNIPPET_CHARS
        return "…" * bool(start) + line[start:end] + "…" * (end < len(line))
