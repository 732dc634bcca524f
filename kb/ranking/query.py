"""A query, analysed the way threads are, less what says nothing about its problem, and with its spelling mended."""

import math
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from kb.arrays import Array, top
from kb.indexing.analysis import CHINESE, flags_of
from kb.indexing.index import Index
from kb.indexing.terms import (
    PROSE,
    TITLE,
    Kind,
    TermCollector,
    Terms,
    hashed,
    line_terms,
    spelled_words,
    spelling_terms,
)
from kb.text.courtesy import (
    is_small_talk,
    without_asking,
    without_asking_around_errors,
    without_joined_setup,
    without_setup_lines,
)
from kb.text.errors import find_shape
from kb.text.language import han_runs
from kb.text.names import IsKnown, Role, tokens_of, without_random
from kb.text.patterns import lazy
from kb.text.report import Brief, Report, read_query
from kb.text.vocabulary import shipped_vocabulary
from kb.text.words import Splitter

# A line is a form's, or an environment dump's, when it recurs in more threads than one problem's duplicates explain.
_MIN_RECURRENCES, _RECURRENCES_PER_ROOT = 8, 0.3
_FEW_WORDS, _FEW_WORDS_CHARS = 3, 30  # So short a query is also searched for by its single Chinese characters.
_KNOWN_THREADS = 3  # One person may paste a random name into two threads.

_MADE_UP_NAME = lazy(r"[a-z]+(?:[_-][a-z0-9]+)+")  # such as a container's or a host's

_TYPED_CHARS = 120  # A longer query was pasted, and has enough other words to be found by.
_TYPED_WORD = lazy(r"(?<![\w./\\-])[A-Za-z]{4,}(?![\w/\\-]|\.\w)", re.ASCII)
_TYPED_PAIR = lazy(r"(?<![\w.-])(?=(([A-Za-z]{2,}) ([A-Za-z]{2,}))\b)", re.ASCII)
_SPELLING_THREADS = 24  # So many threads are read for the right spelling of a word.
_SHORT_WORD = 4
_LONG_WORD = 9  # In a word of so many letters, two slips are mended and not just one.
_COUNTER_ERROR = 4  # Terms share their counters, so a count this low may be another term's.


def _threads_with(index: Index, splitter: Splitter, word: str) -> int:
    """How many of the home's threads have a word."""
    words, forms = splitter.split(word)
    term = hashed(Kind.WORD, (forms or words)[:1])
    count = int(index.frequencies(term).sum())
    if 0 < count <= _COUNTER_ERROR:
        return len(index.keyword_matches(term, np.ones(1, np.float32))[0])
    return count


def index_knows(index: Index, splitter: Splitter) -> IsKnown:
    """A function that tells whether a name recurs in this home, as one that identifies something does."""
    return cache(lambda word: _threads_with(index, splitter, word) >= _KNOWN_THREADS)


def _slips(typed: str, word: str, most: int) -> int:
    """How many letters are added, dropped, changed or swapped; any number over `most` stands for more."""
    if abs(len(typed) - len(word)) > most:
        return most + 1
    at = next((at for at, (a, b) in enumerate(zip(typed, word, strict=False)) if a != b), None)
    if at is None:
        return abs(len(typed) - len(word))
    if most == 0:
        return 1
    typed, word = typed[at:], word[at:]
    rests = [(typed[1:], word), (typed, word[1:]), (typed[1:], word[1:])]
    if typed[:2] == word[:2][::-1]:
        rests.append((typed[2:], word[2:]))
    return 1 + min(_slips(*rest, most - 1) for rest in rests)


def _distance(typed: str, phrase: str) -> float:
    """How far a typed word is from one or two words of a thread.

    It is 0 if the two were only joined, 1 for a slip, 1.5 for the start of a word, 2 for two slips, and else infinite.
    """
    word, is_pair = phrase.lower().replace(" ", ""), " " in phrase
    most = 2 if len(typed) >= _LONG_WORD else 1
    # Joining two words counts as a slip. In a short word only a swap is mended, since other slips give real words.
    allowed = most - 1 if is_pair else most
    slips = _slips(typed, word, most)
    if slips <= allowed and (len(typed) > _SHORT_WORD or sorted(typed) == sorted(word)):
        return slips
    return 1.5 if word.startswith(typed) and not is_pair else math.inf


def _respelt(index: Index, typed: str) -> str:
    """The closest word, or run of words, in the threads whose words start or end as this one does."""
    terms = np.sort(spelling_terms([typed]))
    rows, scores = index.keyword_matches(terms, index.idf(terms))
    rows, scores = rows[index.live[rows]], scores[index.live[rows]]
    found: Counter[str] = Counter()
    for brief in index.briefs_of(rows[top(scores, _SPELLING_THREADS)]) if len(rows) else ():
        words = spelled_words(brief.title, brief.errors, brief.first_line)
        found.update({*words, *map(" ".join, pairwise(words))})
    distances = {phrase: _distance(typed.lower(), phrase) for phrase in found}
    best = min(found, key=lambda phrase: (distances[phrase], -found[phrase], phrase), default=typed)
    return best if distances.get(best, math.inf) < math.inf else typed


def _as_the_home_spells(question: str, index: Index, splitter: Splitter) -> str:
    """The question with each misspelt, joined, split or unfinished word as the threads write it."""

    def mended(word: re.Match[str]) -> str:
        if _threads_with(index, splitter, word[0].lower()):
            return word[0]
        respelt = _respelt(index, word[0])
        is_word = word[0].lower() in shipped_vocabulary().alarming  # Then it is not misspelt, though it may be joined.
        return word[0] if is_word and _distance(word[0].lower(), respelt) else respelt

    for both, first, second in _TYPED_PAIR.findall(question):
        rarer = min(_threads_with(index, splitter, part.lower()) for part in (first, second))
        if _threads_with(index, splitter, (first + second).lower()) > rarer:
            question = question.replace(both, first + second)
    return _TYPED_WORD.sub(mended, question)


def _own_words(report: Report, index: Index) -> Report:
    """The report without the lines that many reports share, and without the set-up."""
    limit = max(_MIN_RECURRENCES, _RECURRENCES_PER_ROOT * math.sqrt(index.manifest.threads))

    def own(lines: list[str]) -> list[str]:
        if not lines:
            return []
        recurs = index.frequencies(line_terms(lines)) >= limit
        return without_setup_lines([line for line, is_common in zip(lines, recurs, strict=True) if not is_common])

    title = without_joined_setup(report.title, is_aside=True) if report.certainty > 0.5 else report.title
    kept = replace(report, title=title, prose=own(report.prose), code=own(report.code))
    return kept if kept.title or kept.errors or kept.prose or kept.code else report


def _without_random(report: Report, is_known: IsKnown) -> Report:
    """The report without random names, which as its rarest words would count for more than the rest of its error."""
    names = {token.text for error in report.errors[:1] for token in tokens_of(error) if token.role is Role.VARIES}
    unknown = [name for name in sorted(names) if _MADE_UP_NAME.fullmatch(name) and not is_known(name)]

    def bare(line: str) -> str:
        for name in unknown:
            line = line.replace(name, "")
        return without_random(line, is_known)

    return replace(report, title=bare(report.title), errors=[*map(bare, report.errors)])


def _is_one_line(report: Report) -> bool:
    return 0 < len(report.title) <= _TYPED_CHARS and not (report.prose or report.code or report.frames)


def _mended(report: Report, index: Index, splitter: Splitter) -> Report:
    """A report of one line, read again without its question words and slips, unless the line was pasted."""
    is_all_title = len(report.errors) < 2 and all(error in report.title for error in report.errors)
    if not is_all_title or find_shape(report.title).name:
        return report
    question = _as_the_home_spells(without_asking(report.title), index, splitter)
    return report if question == report.title else read_query(question)


def _lone_characters(title: str, splitter: Splitter) -> list[str]:
    """The Chinese words of one character in a query of a few words. A thread may hold them only inside longer words."""
    words = splitter.split(title)[0] if len(title) < _FEW_WORDS_CHARS else []
    return [word for word in words if len(word) == 1 and han_runs(word)] if len(words) <= _FEW_WORDS else []


def _spoken(terms: Terms, report: Report, splitter: Splitter, *, is_chinese: bool) -> Array:
    if is_chinese:
        words, forms = splitter.split(" ".join(han_runs(" ".join([report.title, *report.prose]))))
        return np.isin(terms.terms, hashed(Kind.WORD, words + forms), assume_unique=True)
    # Errors and code read the same in every language.
    return np.asarray(terms.fields & ~np.uint8(TITLE | PROSE) == 0)


class Question:
    """The first reading of a search's text. Its `report` is all that the encoder needs to start."""

    def __init__(self, text: str, splitter: Splitter, index: Index) -> None:
        report = Report() if is_small_talk(text) else read_query(without_asking_around_errors(text))
        self.text, self.is_one_line = text, _is_one_line(report)
        self.with_names = _own_words(_mended(report, index, splitter) if self.is_one_line else report, index)
        self.report = _without_random(self.with_names, lambda word: _threads_with(index, splitter, word) > 0)


class Query:
    """All that a search takes from its text."""

    def __init__(self, question: Question, splitter: Splitter, index: Index) -> None:
        self.report = report = question.report
        self.brief = Brief.of(question.with_names, question.text)
        self.flags = flags_of(report)  # as a thread has them
        self.is_known = index_knows(index, splitter)
        collector = TermCollector(splitter)
        collector.add_report(report)
        if question.is_one_line:
            collector.add(TITLE, hashed(Kind.CHARACTER, _lone_characters(report.title, splitter)))
        self.terms = collector.finish()  # none for small talk
        # A mask of the terms that a writer of another language would not use.
        self.spoken = _spoken(self.terms, report, splitter, is_chinese=bool(self.flags & CHINESE))
