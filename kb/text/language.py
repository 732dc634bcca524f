"""Telling Chinese from other text."""

from kb.language import Language
from kb.text.patterns import lazy

# The Chinese characters, for use within a character class. Each such class takes half a millisecond to compile, so
# prefer `han_runs` to a pattern of your own.
HAN = "\u3400-\u4dbf\u4e00-\u9fff"
HAN_RUN = lazy(f"([{HAN}]+)")
_LATIN_WORD = lazy("[A-Za-z]{2,}")
_SAMPLE_CHARS = 10_000  # read at each end of a long text
_SENTENCE_CHARACTERS = 8


def han_runs(text: str) -> list[str]:
    """The unbroken stretches of Chinese characters in a text."""
    return [] if text.isascii() else HAN_RUN.findall(text)


def is_chinese(text: str) -> bool:
    """Whether the writer uses Chinese. A sentence of it is enough, since logs and code are English for everyone."""
    sample = text if len(text) < 2 * _SAMPLE_CHARS else text[:_SAMPLE_CHARS] + text[-_SAMPLE_CHARS:]
    characters = sum(map(len, han_runs(sample)))
    if characters >= _SENTENCE_CHARACTERS:
        return True
    return characters >= 2 and characters * 3 >= len(_LATIN_WORD.findall(sample))


def language_of(text: str) -> Language:
    """The language in which to answer the writer."""
    return "zh" if is_chinese(text) else "en"
