"""Everything that kb says, in English and in Chinese.

The English stands in the code, as the first argument of `say`. The files in chinese/ give the Chinese for each such
template, one file for each part of the code.
"""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

Language = Literal["en", "zh"]
CHINESE_FOLDER = Path(__file__).with_name("chinese")


class Phrase(str):
    """An English text that remembers what it was made from, so that a front can show it in Chinese."""

    template: str
    values: Mapping[str, object]


def say(template: str, /, **values: object) -> Phrase:
    """Fill in an English template, which must be a literal and never issue text.

    A value may itself be a phrase, or an error that carries one, and is then translated too.
    """
    phrase = Phrase(template.format(**values))
    phrase.template, phrase.values = template, values
    return phrase


@cache
def chinese() -> dict[str, str]:
    """The Chinese of each English template."""
    files = [tomllib.loads(path.read_text(encoding="utf-8")) for path in sorted(CHINESE_FOLDER.glob("*.toml"))]
    return {english: translation for file in files for english, translation in file.items()}


def _translated(value: object) -> object:
    if isinstance(value, Exception) and len(value.args) == 1:
        value = value.args[0]
    if not isinstance(value, Phrase):
        return value
    template = chinese().get(value.template, value.template)
    return template.format(**{name: _translated(each) for name, each in value.values.items()})


def in_language(text: str | Exception, language: Language | None) -> str:
    """A phrase, or an error's message, in that language. Any other text stays as it is."""
    return str(_translated(text) if language == "zh" else text)
