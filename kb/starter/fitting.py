"""Which examples are about a query, told from their words alone: indexing them would slow every search that misses."""

import re

from kb import starter

LEAST_SHARE = 0.75
LEAST_WORDS = 3
QUESTION_CHARS = 300
# Numbers vary from run to run. Chinese is compared by pairs of characters.
_WORD = re.compile(r"\b[a-z_][a-z_]+|(?=([\u4e00-\u9fff]{2}))", re.ASCII)


def _words(text: str) -> set[str]:
    return {found[1] or found[0] for found in _WORD.finditer(text.lower())}


def _fits(asked: set[str], line: set[str]) -> bool:
    """People paste an error shorter or longer than the example has it, so the shorter of the two is what counts."""
    shared = len(asked & line)
    if shared < LEAST_WORDS:
        return False
    return shared >= LEAST_SHARE * len(asked) or (shared >= LEAST_SHARE * len(line) and 3 * shared >= len(asked))


def fitting(text: str, error: str | None) -> set[str]:
    """The ids of the examples whose title, or a line of whose problem, reads like the error or the short question."""
    asked = _words(error or (text if len(text) <= QUESTION_CHARS else ""))
    if len(asked) < LEAST_WORDS:
        return set()
    return {
        thread.id
        for thread in starter.threads()
        if any(_fits(asked, _words(line)) for line in (thread.title, *thread.body.splitlines()))
    }
