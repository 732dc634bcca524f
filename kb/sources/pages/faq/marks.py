"""The places in a Markdown page where a question may start: headings, and the other ways to set a line off."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from markdown_it import MarkdownIt

from kb.sources.pages.faq import wording

BELOW_HEADINGS = 7  # the level of every mark that is no heading
MAX_QUESTION_CHARS = 2000  # which also bounds every pattern's work
ANCHOR = re.compile(
    r"<a\s+(?:name|id)=[\"']?([^\s\"'>]+)[^>]{0,200}>(?:\s*</a>)?| ?\{ ?#([^\s{}]+) ?\}(?=[*_]*$)|^\(([\w.-]+)\)=$",
    re.MULTILINE,
)
_BLOCKS = MarkdownIt("commonmark").disable(["inline", "html_block", "reference"])
_TAGGED = re.compile(r"<(summary|h[1-6])\b([^>]*)>")
_TAG_ID = re.compile(r"\b(?:id|name)=[\"']([^\"']+)")
_MAX_QUESTION_LINES = 10
_FOLDED = re.compile(r'\?\?\?\+? \w+ "(.+)"|!!! (?:question|faq) "(.+)"|:{3,} ?(?:details|\{dropdown\}) (.+)')
_BOLD = re.compile(r"(?:\d{1,4}[.、] ?)?(\*\*|__)(?:(?!\1).)+\1[?？:：]?", re.DOTALL)
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_DECORATION = re.compile(r"(`+[^`]*`+)|</?(?:a|b|i|p|em|strong|span|font|br|h[1-6])\b[^>]*>|\*\*|\\(?=[^\w\s])")
_BULLET = re.compile(r" {0,3}(?:[-*+]|\d{1,9}[.)])\s+|> ?")


@dataclass(frozen=True)
class Mark:
    line: int
    end: int  # the first line below it
    text: str
    level: int = BELOW_HEADINGS
    anchor: str | None = None

    @cached_property
    def words(self) -> str:
        """Without markup, but with the quotes around code."""
        text = re.sub(r"</?code>", "`", _LINK.sub(r"\1", ANCHOR.sub("", self.text)))
        text = " ".join(html.unescape(_DECORATION.sub(lambda found: found[1] or "", text)).split())
        return text[1:-1] if re.fullmatch(r"\*[^*]+\*|_[^_]+_", text) else text

    @cached_property
    def is_labelled(self) -> bool:
        return bool(wording.Q_LABEL.match(self.words))

    @cached_property
    def title(self) -> str:
        """Without its label or number, which change whenever a question is put in above."""
        label = wording.Q_LABEL.match(self.words) or wording.NUMBERING.match(self.words)
        return self.words[label.end() if label else 0 :].strip()

    @cached_property
    def is_part(self) -> bool:
        is_label = wording.A_LABEL.match(self.words) or wording.REMEDY.match(self.words)
        return bool(is_label or wording.PART.fullmatch(self.title))

    @cached_property
    def asks(self) -> bool:
        return self.is_labelled or (wording.is_question(self.title) and not self.is_part)

    @cached_property
    def is_problem(self) -> bool:
        return self.asks or (wording.is_trouble(self.title) and not self.is_part)


def _with_anchor(mark: Mark, lines: Sequence[str]) -> Mark:
    above = [line for line in lines[max(mark.line - 2, 0) : mark.line] if line and not ANCHOR.sub("", line).strip()]
    found = ANCHOR.search(mark.text) or ANCHOR.search("\n".join(above))
    return replace(mark, anchor=next(filter(None, found.groups()))) if found and not mark.anchor else mark


def _tagged(lines: Sequence[str], place: int) -> Mark | None:
    """A heading or a folded section's title, written in HTML or in a site generator's own way."""
    if folded := _FOLDED.fullmatch(lines[place]):
        return Mark(place, place + 1, next(filter(None, folded.groups())))
    if not lines[place].lstrip().startswith("<") or not (tag := _TAGGED.search(lines[place])):
        return None
    inside, closed, after = "\n".join(lines[place : place + _MAX_QUESTION_LINES])[tag.end() :].partition(f"</{tag[1]}>")
    if not closed or re.sub("<[^>]*>", "", after.partition("\n")[0]).strip():
        return None
    level, named = BELOW_HEADINGS if tag[1] == "summary" else int(tag[1][1]), _TAG_ID.search(tag[2])
    return Mark(place, place + inside.count("\n") + 1, inside, level, named[1] if named else None)


def _opening(lines: Sequence[str], start: int, end: int) -> Mark:
    """As much of a paragraph as is its question: an answer may follow without a blank line."""
    stop, end = start + 1, min(end, start + _MAX_QUESTION_LINES)
    while stop < end and not (
        lines[stop - 1].rstrip("*_").endswith(("?", "？"))
        or lines[stop - 1].endswith("**")
        or wording.A_LABEL.match(lines[stop].strip())
        or wording.Q_LABEL.match(lines[stop].strip())
    ):
        stop += 1
    first = lines[start][bullet.end() :] if (bullet := _BULLET.match(lines[start])) else lines[start]
    return Mark(start, stop, "\n".join([first, *lines[start + 1 : stop]]))


def _in_paragraph(lines: Sequence[str], start: int, end: int, bullet: str) -> Iterator[tuple[str, Mark]]:
    for place in range(start, end):
        if len(lines[place]) > MAX_QUESTION_CHARS:
            continue
        if tagged := _tagged(lines, place):
            yield "folded" if tagged.level == BELOW_HEADINGS else "heading", tagged
        elif wording.Q_LABEL.match(_BULLET.sub("", lines[place], count=1) if place == start else lines[place].strip()):
            whole = _opening(lines, place, end)
            is_closed = whole.end < end or wording.is_question(whole.text[-MAX_QUESTION_CHARS:])
            yield "labelled", whole if is_closed or _is_answered(lines, end) else _opening(lines, place, place + 1)
        elif place == start or wording.NUMBERING.match(lines[place]):
            mark = _opening(lines, place, end)
            if bullet and place == start:
                yield f"item {bullet}", mark
            elif _BOLD.fullmatch(ANCHOR.sub("", mark.text[:MAX_QUESTION_CHARS]).strip()):
                yield "bold", mark
            elif mark.text.rstrip("*_").endswith(("?", "？")) or _is_answered(lines, mark.end):
                yield "plain", mark


def _is_answered(lines: Sequence[str], place: int) -> bool:
    return bool(wording.A_LABEL.match("".join(lines[place : place + 2]).strip()))


def find_marks(lines: Sequence[str]) -> tuple[dict[str, list[Mark]], set[int]]:
    """The marks of each kind, and the lines that are code."""
    marks: dict[str, list[Mark]] = defaultdict(list)
    code: set[int] = set()
    tokens = _BLOCKS.parse("\n".join(lines))
    for place, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        above = tokens[place - 1]
        found: list[tuple[str, Mark]] = []
        if token.type == "fence":
            code.update(range(start, end))
        elif token.type == "heading_open" and token.level == (2 if above.type == "list_item_open" else 0):
            found = [("heading", Mark(start, end, tokens[place + 1].content, int(token.tag[1])))]
        elif token.type == "paragraph_open" and token.level <= 2:
            bullet = above.markup if above.type == "list_item_open" else ""
            is_nested = token.level > 0 and not bullet
            found = [
                (kind, mark)
                for kind, mark in _in_paragraph(lines, start, end, bullet)
                if not is_nested or kind in ("labelled", "folded")
            ]
        for kind, mark in found:
            if len(mark.text) <= MAX_QUESTION_CHARS and mark.words:
                marks[kind].append(_with_anchor(mark, lines))
    return marks, code
