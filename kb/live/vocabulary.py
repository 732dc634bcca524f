"""What is known to be public, and cutting a line into the parts that are looked up there.

scripts/fit/live_vocabulary.py fits the lists in public/.
"""

import lzma
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from kb.text.jieba_words import cut_chinese
from kb.text.language import HAN

FOLDER = Path(__file__).with_name("public")
GAP = "|"  # in a pair, whatever is no word: the line's edge, punctuation, a name or a value
# A quote that is never closed takes the rest of the line.
_PART = re.compile(
    r"(?<!\w)[bu]?'(?P<single>.*?)(?:'(?!\w)|$)|\"(?P<double>.*?)(?:\"(?!\w)|$)|`(?P<ticks>.*?)(?:[`'](?!\w)|$)"
    r"|[‘“「『《«](?P<curly>.*?)(?:[’”」』》»]|$)"
    r"|(?P<run>(?:[^\s,;:=()\[\]{}<>\"`'‘“「『《«，。；：、（）【】]|::|(?<=\w)'(?=\w))+)|(?P<mark>\S)",
    re.ASCII,
)
_KINDS = re.compile(
    r"(?P<number>-?\d+|0x[0-9A-Fa-f]+)|(?P<word>(?:[A-Z]?[a-z]+|[A-Z]+)(?:['-][A-Za-z]+)*|I/O|[Ii]nput/output)"
    r"|(?P<name>\w+)|(?P<dotted>[A-Za-z_]\w*(?:(?:\.|::)\w+)+)|(?P<option>--?[A-Za-z].*)|(?P<mark>[-*#|&+!?.]+)",
    re.ASCII,
)
_CHINESE_OR_NOT = re.compile(f"([{HAN}]+)|[^{HAN}]+")
_CHINESE_FILE = re.compile(rf"[/\\@_]|[{HAN}].*\.[A-Za-z]")
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LIBRARY = re.compile(r"(?:.*[/\\])?(([\w+-]+\.(?:so|dll|dylib|h|hpp))(?:\.\d{1,3}){0,3})", re.ASCII)
_BEFORE_A_SYMBOL = {"attribute", "argument", "name", "type", "property", "method", "member", "function", "reading"}


@dataclass(frozen=True)
class Vocabulary:
    pairs: frozenset[str]  # neighbouring words of error messages, such as "such file" and "directory |"
    commonest: frozenset[str]  # the words that most messages are made of
    names: frozenset[str]  # exceptions, constants, libraries and other names that are no ordinary word
    packages: frozenset[str]  # in lower case
    members: frozenset[str]  # ordinary words that errors quote as an attribute or a type, such as "shape"
    name_parts: frozenset[str]  # what the names in public code are made of, in lower case
    topics: frozenset[str]  # the words that issues are titled with

    @classmethod
    def load(cls, folder: Path) -> Self:
        texts = {each.name: lzma.decompress((folder / f"{each.name}.txt.xz").read_bytes()) for each in fields(cls)}
        return cls(**{name: frozenset(text.decode().splitlines()) for name, text in texts.items()})

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for each in fields(self):
            text = "\n".join(sorted(getattr(self, each.name)))
            (folder / f"{each.name}.txt.xz").write_bytes(lzma.compress(text.encode()))


@cache
def shipped_vocabulary() -> Vocabulary:
    return Vocabulary.load(FOLDER)


class Part(NamedTuple):
    kind: str  # "word", "name", "number", "dotted", "quoted", "option", "mark", or "other" for paths and the like
    text: str  # without its quotes
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def _unquoted_parts(text: str, start: int) -> Iterator[Part]:
    if text.isascii() or _CHINESE_FILE.search(text):
        bare = text.rstrip(".!?") or text
        found = _KINDS.fullmatch(bare)
        yield Part(str(found.lastgroup) if found else "other", bare, start)
        if bare != text:
            yield Part("mark", ".", start + len(bare))
        return
    for stretch in _CHINESE_OR_NOT.finditer(text):
        at = start + stretch.start()
        if stretch[1]:
            for word in cut_chinese(stretch[1]):
                yield Part("word", word, at)
                at += len(word)
        else:
            yield from _unquoted_parts(stretch[0], at) if stretch[0].isascii() else [Part("other", stretch[0], at)]


def parts_of(line: str, offset: int = 0) -> list[Part]:
    parts: list[Part] = []
    for found in _PART.finditer(line):
        group = str(found.lastgroup)
        text, start = found[group], offset + found.start(group)
        if group == "run":
            parts += _unquoted_parts(text, start)
        else:
            parts.append(Part("mark" if group == "mark" else "quoted", text, start))
    return parts


def spellings(parts: Sequence[Part]) -> list[str]:
    """Each part as it stands in a pair. Within a sentence a capital stays, since it may mark someone's name."""
    spelled = [GAP]
    for part in parts:
        opens_a_sentence = spelled[-1] == GAP and part.text[1:].islower()
        spelled.append(GAP if part.kind != "word" else part.text.lower() if opens_a_sentence else part.text)
    return spelled[1:]


def name_parts(name: str) -> list[str]:
    return [part.lower() for part in _NAME_PART.findall(name)]


def library_in(path: str) -> re.Match[str] | None:
    """A shared library or a header at the end of a path: group 1 has its version, and group 2 has not."""
    return _LIBRARY.fullmatch(path)


def stands_as_symbol(parts: Sequence[Part], at: int) -> bool:
    """Whether the part stands where errors name a symbol, as in "has no attribute 'shape'" and "'list' object"."""
    before, after = (parts[place].text if 0 <= place < len(parts) else "" for place in (at - 1, at + 1))
    return before in _BEFORE_A_SYMBOL or after == "object"
