"""Turning reStructuredText into Markdown, as far as a FAQ needs it.

docutils does not fit: it drops the content of every directive that it does not know, and each Sphinx project has
its own.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

_RULE = re.compile(r"([=\-~^\"'`#*+:._])\1{2,}")
_LABEL = re.compile(r"\.\. _([^:]+):")
_DIRECTIVE = re.compile(r"\s*\.\. ([\w:-]+):: *(.*)")
_OPTION = re.compile(r"\s*:[\w-]+:(?: .*)?")
_CODE = ("code", "code-block", "sourcecode", "testcode", "testoutput", "doctest", "parsed-literal", "prompt")
_FOLDED = ("dropdown", "collapse", "rubric")
_UNSEEN = ("contents", "toctree", "index", "only", "highlight", "currentmodule", "meta", "sectionauthor")
_INLINE = re.compile(
    r"``(?P<code>[^`]+)``|(?::[\w:-]{1,30}:)?`(?P<text>[^`<]{1,300})<(?P<target>[^`>]{1,500})>`_{0,2}|"
    r":[\w:-]{1,30}:`[~!]?(?P<name>[^`]{1,300})`"
)


def slug(words: str) -> str:
    """The anchor that docutils gives a section. One without a Latin letter, which it would number, keeps its words."""
    plain = unicodedata.normalize("NFKD", words.lower()).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", plain)).lstrip("0123456789-") or "-".join(re.findall(r"\w+", words))


def _inline(found: re.Match[str]) -> str:
    if not found["text"]:
        return f"`{found['code'] or found['name']}`"
    text = found["text"].strip()
    return f"[{text}]({found['target']})" if "://" in found["target"] else text


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _block_end(lines: Sequence[str], start: int) -> int:
    """The first line below all that is indented under `lines[start]`."""
    opener = re.sub(r"^(\s*)([-*]|\d+\.) ", lambda found: " " * len(found[0]), lines[start])
    end = start + 1
    for place in range(start + 1, len(lines)):
        if lines[place] and _indent(lines[place]) <= _indent(opener):
            break
        end = place + 1 if lines[place] else end
    return end


def _converted(lines: Sequence[str]) -> Iterator[str]:
    levels: dict[tuple[str, bool], int] = {}  # A heading's level is the order in which its style first came.
    place = 0
    while place < len(lines):
        line, end = lines[place], place + 1
        is_overlined = bool(_RULE.fullmatch(line)) and lines[place + 2 : place + 3] == [line] and bool(lines[end])
        title, rule = [*lines[place + is_overlined : place + is_overlined + 2], ""][:2]
        name, argument = found.groups() if (found := _DIRECTIVE.fullmatch(line)) else ("", "")
        if title and _RULE.fullmatch(rule) and (is_overlined or not (_indent(title) or name)):
            level = levels.setdefault((rule[0], is_overlined), len(levels) + 1)
            yield f"{'#' * min(level, 6)} {title.strip()}"
            end = place + is_overlined + 2
        elif label := _LABEL.fullmatch(line):
            yield f'<a name="{slug(label[1])}"></a>'
        elif name in _CODE or (not name and line.endswith("::")):
            end = _block_end(lines, place)
            block = [each for each in lines[place + 1 : end] if not (name and _OPTION.fullmatch(each))]
            yield "" if name else line.removesuffix(" ::").removesuffix(":")
            if block:
                yield from ("", "```", textwrap.dedent("\n".join(block)).strip("\n"), "```")
        elif name in _FOLDED:
            yield f"<summary>{argument}</summary>"
        elif name and name not in _UNSEEN:
            yield f"{' ' * _indent(line)}{name.capitalize()}: {argument}".rstrip()
        elif not name and not re.fullmatch(r"\s*:[\w-]+:(?: \S+)?", line):
            yield line
        place = end


def to_markdown(text: str) -> str:
    parts = "\n".join(_converted(text.split("\n"))).split("\n```\n")
    return "\n```\n".join(part if place % 2 else _INLINE.sub(_inline, part) for place, part in enumerate(parts))
