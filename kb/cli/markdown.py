"""An issue's Markdown on a terminal. Code and links are never broken across lines, so they can be copied.

It is styled line by line, and lists, quotes and tables stay as they were typed. A terminal needs no more, and loading
markdown-it would take a tenth of a whole search.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from math import ceil, inf
from textwrap import dedent
from typing import NamedTuple

from kb.cli.language import local
from kb.cli.terminal import Screen, Span, cells
from kb.display.excerpt import LAYOUT_TAG
from kb.display.phrases import WORDS
from kb.printable import printable
from kb.text.patterns import lazy
from kb.text.replies import split_code

MAX_PARSED_CHARS = 30_000  # longer texts are logs, which are best shown as they are
_RAGGED_COLUMNS = 5  # what wrapping leaves empty in a row, on average
_LEAST_COMMANDS = 2  # a block of code is never cut to fewer
_LEAST_SAVED = 25  # a line is only cut if that saves this many columns

# Marks of emphasis other than ** stay, since as often as not they belong to __init__.py or *args.
_INLINE = lazy(
    r"(?P<ticks>`{1,3})(?P<code>[^`].{0,2000}?)(?P=ticks)"
    r"|(?P<picture>!?)\[(?P<text>[^\[\]]{0,300})\]\((?P<url>(?:[^\s()]|\([^\s()]{0,200}\)){0,2000})\)"
    r"|(?<![\w*])\*\*(?P<strong>[^\s*][^*]{0,500})\*\*"
    r"|(?P<entity>&(?:lt|gt|amp|quot|nbsp);)"
)
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&amp;": "&", "&quot;": '"', "&nbsp;": " "}
_MARKER = lazy(r" {0,12}(?:[-*+] +|\d{1,3}[.)] +|(?:> ?){1,5})?")  # what starts an item of a list, or a quote
# A command or a setting that its author did not mark as code.
_BARE_COMMAND = lazy(r"\S ?= ?\S|[A-Z]{2}_[A-Z]|\s--?[a-z]|\b(?:sudo|export|pip3?|apt|npm|conda) ")


class _Line(NamedTuple):
    """Either a line of prose, with its marker and its spans, or a whole block of code."""

    marker: str = ""
    spans: tuple[Span, ...] = ()
    code: str = ""

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.spans)

    @property
    def has_command(self) -> bool:
        return bool(self.code or any(style == "code" for _, style in self.spans) or _BARE_COMMAND.search(self.text))


_BLANK = _Line()


def _without_tags(text: str, style: str, image: str) -> Iterator[Span]:
    done = 0
    for tag in LAYOUT_TAG.finditer(text) if "<" in text else ():
        yield text[done : tag.start()] + (" " if tag["line"] else ""), style
        if tag["image"]:
            yield from [(f"[{image}] ", "quiet"), (tag["image"], "link")]
        done = tag.end()
    yield text[done:], style


def _inline(line: str, style: str, tick: str, image: str) -> Iterator[Span]:
    done = 0
    for found in _INLINE.finditer(line):
        yield from _without_tags(line[done : found.start()], style, image)
        done = found.end()
        if found["code"]:
            yield f"{tick}{found['code'].strip()}{tick}", "code"
        elif found["strong"]:
            yield from _inline(found["strong"], "strong", tick, image)
        elif found["entity"]:
            yield _ENTITIES[found["entity"]], style
        elif found["picture"]:
            yield from [(f"[{image}] ", "quiet"), (found["url"], "link")]
        elif found["url"] == found["text"] or found["text"].startswith("http"):
            yield found["url" if "://" in found["url"] else "text"], "link"
        elif "://" in found["url"]:
            yield from [*_inline(found["text"] + " ", style, tick, image), (f"<{found['url']}>", "link")]
        else:  # as likely code, such as f[0](x)
            yield found[0], style
    yield from _without_tags(line[done:], style, image)


def _unindented(lines: list[str]) -> str:
    return dedent("\n".join(lines)).strip("\n")


def _prose(part: str, tick: str, image: str) -> Iterator[_Line]:
    for paragraph in re.split(r"\n\s*\n", part.strip("\n")):
        lines = paragraph.split("\n")
        yield _BLANK
        if all(line.startswith(("    ", "\t")) for line in lines) and not lines[0].lstrip().startswith(("- ", "* ")):
            yield _Line(code=_unindented(lines))
            continue
        for line in lines:
            marker = _MARKER.match(line)[0]  # type: ignore[index]
            text, is_heading = re.subn("^#{2,6} +", "", line[len(marker) :])  # one # may as well be root's prompt
            spans = tuple(
                span for span in _inline(text.rstrip(), "strong" if is_heading else "", tick, image) if span[0]
            )
            if any(text.strip() for text, _ in spans):
                yield _Line(marker if marker.strip() else "", spans)


def _goes_on(line: _Line, following: _Line) -> bool:
    """Whether both lines are plain prose and can be joined. Any other break may set off an unmarked command."""
    if not (line.spans and following.spans) or following.marker or line.marker.startswith(">"):
        return False
    last, start = line.text[-1], following.text[:2]
    is_sentence = start[0] in "@…" or cells(start[0]) == 2 or (start.istitle() and start[0].isupper())
    return is_sentence and (last in ".,;!?…" or (cells(last) == 2 and last != "："))


@lru_cache(maxsize=32)  # a list is laid out several times before it is printed
def _lines(markdown: str, tick: str, image: str, is_compact: bool) -> list[_Line]:
    """The lines to print. `tick` is put around code within prose, and the word `image` stands for a picture."""
    found: list[_Line] = []
    for is_code, part in split_code(printable(markdown)):
        if is_code:
            opening, *code = part.rstrip().split("\n")
            is_closed = code and code[-1].strip().startswith(opening.strip()[:3])
            found += [_BLANK, _Line(code=_unindented(code[:-1] if is_closed else code))]
        else:
            found += _prose(part, tick, image)
    lines: list[_Line] = []
    for line in found:
        if line == _BLANK and (is_compact or not lines or lines[-1] == line):
            continue
        if is_compact and lines and _goes_on(lines[-1], line):
            before = lines.pop()
            line = _Line(before.marker, (*before.spans, (" ", ""), *line.spans))
        lines.append(line)
    return lines[:-1] if lines[-1:] == [_BLANK] else lines


def _within(line: _Line, columns: int) -> _Line:
    """A line of prose cut to about that many columns, between words, and never before the end of a command."""
    words = [
        (word, style)
        for text, style in line.spans
        for word in ([text] if style == "code" else re.findall(r"\s+|[!-~]+|\S", text))
    ]
    ends = list(accumulate(cells(word) for word, _ in words))
    up_to_last_code = max((at + 1 for at, (_, style) in enumerate(words) if style == "code"), default=0)
    count = max(bisect(ends, columns), up_to_last_code)
    start = "".join(word for word, _ in words[:count])
    rest = line.text[len(start) :]
    if not start.strip() or cells(rest) < _LEAST_SAVED or _BARE_COMMAND.search(start[-_LEAST_SAVED:] + rest):
        return line
    return _Line(line.marker, (*words[:count], ("…", "")))


def _first_commands(block: _Line, rows: int) -> _Line:
    """The start of a long block of code. A backslash continues a command, which stays whole."""
    commands = re.findall(r"(?:\\ *\n|.)+", block.code)
    count = max(rows, _LEAST_COMMANDS)
    return block if len(commands) <= count + 1 else _Line(code="\n".join([*commands[:count], "…"]))


def _shortened(lines: list[_Line], rows: float, columns: int) -> list[_Line]:
    """About that many rows. Whatever the room, it keeps the first line, the first command, and what follows a colon."""
    kept: list[_Line] = []
    for line in lines:
        needed = line.code.count("\n") + 1 if line.code else ceil(cells(line.text) / columns)
        has_room = rows >= (needed if line.code else 1)
        is_first_command = line.has_command and not any(each.has_command for each in kept)
        if kept and not (has_room or is_first_command or kept[-1].text.endswith((":", "："))):
            rows = 0
            continue
        if needed > rows:
            line = _within(line, int(max(rows, 1) * columns)) if line.spans else _first_commands(line, int(rows))
        kept.append(line)
        rows -= needed
    last = kept[-1] if kept else _BLANK
    if len(kept) == len(lines) or (last.text or last.code).endswith("…"):
        return kept
    cut = last._replace(code=f"{last.code}\n…") if last.code else last._replace(spans=(*last.spans, (" …", "")))
    return [*kept[:-1], cut]


def print_markdown(screen: Screen, text: str, indent: str, *, is_compact: bool = False, rows: float = inf) -> None:
    """Styled for people at a terminal; a pipe gets the author's own Markdown, unless it is to be compact.

    A compact text has no blank lines, and can be kept to about that many `rows`.
    """
    if not (screen.is_terminal or is_compact) or len(text) > MAX_PARSED_CHARS:
        screen.verbatim(text, indent=indent)
        return
    tick = "" if screen.is_coloured else "`"  # or nothing would show where a command ends
    lines = _lines(text, tick, local(WORDS["image"]), is_compact)
    if rows < inf:
        lines = _shortened(lines, rows, max(screen.width - len(indent) - _RAGGED_COLUMNS, 1))
    for line in lines:
        if line.code:
            screen.verbatim(line.code, "code", indent + "  ")
        else:
            hanging = indent + (line.marker if ">" in line.marker else " " * len(line.marker))
            screen.spans(line.spans, hanging, label=(indent + line.marker, ""))
