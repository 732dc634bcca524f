"""When two reports have the same error."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from kb.indexing.brief import Brief
from kb.ranking.error_tokens import Role, tokens_of

Signature = tuple[str, ...]
_BARE_WORDS = 2  # "AssertionError" or "Segmentation fault" is one error only where it comes from one place
_OUTLINE_WORDS = 8
# "No such file or directory: 'labels.txt'" is about that file, though elsewhere a file's name only varies.
_SUBJECT = re.compile(r": b?['\"](?:[^'\"]*[/\\])?([^'\"/\\]+)[/\\]?['\"]\.?$")
_DEVICE = re.compile(r"(?<=[a-z])-\d$")  # node-1 and node-2 fail alike
_DIGITS = re.compile(r"\d+")


def names_something(error: str) -> bool:
    return any(token.role in (Role.NAME, Role.LIBRARY, Role.CODE) for token in tokens_of(error))


def _signature(brief: Brief) -> Signature:
    if not brief.errors:
        return ()
    error = brief.errors[0]
    words = tuple(_DEVICE.sub("", token.key) for token in tokens_of(error) if token.role is not Role.VARIES)
    if subject := _SUBJECT.search(error):
        return (*words, _DIGITS.sub("", subject[1]))
    if len(words) > _BARE_WORDS or names_something(error):
        return words
    return (*words, brief.frames[0]) if words and brief.frames else ()


def _outline(error: str) -> tuple[str, ...]:
    """Its first plain words. One that follows another is never a path, a size or an id, so equal errors share them."""
    pairs = pairwise(error.lower().split())
    plain = [word for last, piece in pairs if last.isalpha() and (word := piece.rstrip(".,:;")).isalpha()]
    return tuple(plain[:_OUTLINE_WORDS])


def signatures_of(briefs: Sequence[Brief]) -> list[Signature]:
    """For each report, the words of its first error without those that vary. Empty when they identify nothing."""
    outlines = [_outline(brief.errors[0]) if brief.errors else () for brief in briefs]
    counts = Counter(outlines)
    # Reading tokens is slow, and needless for an error whose outline no other has.
    return [
        brief.errors[:1] if outline and counts[outline] == 1 else _signature(brief)
        for brief, outline in zip(briefs, outlines, strict=True)
    ]
