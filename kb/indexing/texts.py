"""The texts of a thread that get a vector. Embedding is most of a build, and its time grows with every token."""

from functools import cache
from pathlib import Path

from kb.indexing.remedies import Remedies
from kb.text.patterns import lazy
from kb.text.report import Report

_MAX_CHARS = 160  # of an error, or of a summary's telling words
_NO_PROSE = lazy(r"https?://\S+|@[\w-]+|```\w*")
_WORD = lazy(r"[^\W\d_][\w'+#-]*")


@cache
def _filler() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("filler_words.txt").read_text(encoding="utf-8").split())


def telling_words(text: str) -> str:
    """Each word once, without filler words, numbers or punctuation.

    That halves the tokens of English prose and leaves its vector nearly as useful. Keywords still match the rest.
    """
    words = {word.lower(): word for word in _WORD.findall(_NO_PROSE.sub(" ", text.replace("’", "'")))}
    kept = " ".join(word for lowered, word in words.items() if lowered not in _filler())
    return kept or text


def texts_to_embed(report: Report, remedies: Remedies) -> list[str]:
    """The condensed report, its passages, the errors raised mid-thread, and last each remedy's summary in order."""
    return [
        report.condensed(),
        *map(telling_words, report.passages()),
        *dict.fromkeys(remedy.error[:_MAX_CHARS] for remedy in remedies.each if remedy.error),
        *(telling_words(remedy.summary)[:_MAX_CHARS] for remedy in remedies.each),
    ]
