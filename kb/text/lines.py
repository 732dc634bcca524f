"""A text as the lines that a reader sees, each without its log prefix and with what that prefix said of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property

from kb.text.errors import find_frame
from kb.text.language import han_runs
from kb.text.logs import excerpt, join_fields, unpack, unwrap
from kb.text.normalise import fold, plain, split_prefix, strip_markup
from kb.text.patterns import lazy

LINE_CHARS = 600  # Longer lines are read in pieces, which bounds the cost of every pattern.

FENCE = lazy(r"(?:```+|~~~+) ?(?:[\w+#-]{1,12}$)?")
_WORD = lazy(r" [A-Za-z][a-z']*+[,.:?!]?(?= )")
_NOT_PROSE = lazy(r" = | 0000:\w\w:")  # an assignment, or a device's address
_FATAL = lazy(r"(?:^|[\[ ])F(?:\d{3}|[ /])|(?i:fatal|crit|emerg|panic)")
_TAG = lazy(r"\[[\w .:/+-]{1,60}\](?: |$)")
_NOT_STEPS = ("[Errno", "[Win", "[x", "[ ]")
_SECONDS = lazy(r"\d{1,5}\.\d{1,3}(?:[ \t]+|$)")
_SECONDS_LINE = lazy(r"(?:^|[\]Z] )\d{1,5}\.\d{1,3}[ \t]", re.MULTILINE)
_CLASS = lazy(r"(?:[a-z_]\w*\.)+[A-Z][a-z]\w*")
_FRAME_LATER = lazy(r"(?<=\s)File \"")

# How tools say that a line is the reason for the error above it. The reason follows, or stands in the next line.
_CAUSE = lazy(
    r"(?i:(?:(?:root|underlying|original|inner|nested|last|直接|根本|底层|原始|内部)"
    r" ?(?:cause|error|exception|原因|错误|异常)"
    r"(?: was| is)?|caused by(?: error)?|\[?cause\]?|because|due to"
    r"|std ?err(?:or)?(?: output)?) ?:(?!:) *)"
    r"|(?i:(?:database|sql|server|remote|driver|backend|native|system|os) (?:error|exception|said|message):$)"
    r"|[╰├└]─+▶ *|-+-> ?(?=\w+\.\w)"
)
# The same for a detail, which may say less than the error does: "Library not loaded: x", "Reason: image not found".
_DETAIL = lazy(r"(?i:(?:error |failure )?(?:reason|details)|(?:失败|错误)?(?:原因|详情)) ?: *(?=\S)")
_NUMBERED = lazy(r"\d{1,2}: +")
_FAILED = lazy(r"(?:Execution failed for|A problem occurred|Could not \w+ )")
_NESTED_GAP = 8  # the most lines between two of Gradle's reasons


class Link(Enum):
    """What a line is to the error above it."""

    NONE = "none"
    CAUSE = "cause"
    DETAIL = "detail"


@dataclass(slots=True)
class Line:
    """One line that is not empty."""

    text: str
    severe: bool | None  # whether its prefix marks an error; None without a logger's prefix
    fenced: bool  # whether it stands in a code block
    frame: str | None  # its file and function, if it is a stack frame
    indent: int = 0
    link: Link = Link.NONE
    is_fatal: bool = False  # whether its prefix marks it as worse than an error


def restored(text: str) -> str:
    """The text as its program or writer made it, before anything coloured, escaped or wrapped it."""
    return join_fields(unwrap(plain(unpack(excerpt(text)))))


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Each line's indentation and text. A long line comes in several pieces, cut at spaces where it has any."""
    for whole in strip_markup(text).split("\n"):
        line, start = whole.strip(), 0
        indent = whole.find(line[:1])
        while len(line) - start > LINE_CHARS:
            cut = line.rfind(" ", start + LINE_CHARS // 2, start + LINE_CHARS) + 1 or start + LINE_CHARS
            yield indent, line[start:cut]
            start = cut
        yield indent, line[start:]


def lines_of(text: str) -> Iterator[str]:
    """The text's non-empty lines as a reader sees them."""
    return (line for _, line in _pieces(restored(text)) if line)


def is_prose(line: str) -> bool:
    """Whether most of the line is ordinary words. Two Chinese characters count as a word."""
    words = len(_WORD.findall(f" {' '.join(line.split())} ")) + sum((len(run) + 1) // 2 for run in han_runs(line))
    return words * 2 > line.count(" ") + 1 and not line.endswith((";", "{", "}")) and not _NOT_PROSE.search(line)


def _unmarked(line: str) -> str:
    """The line without the emphasis or code marks that people put around it, or the box that a program drew."""
    line = line.strip("*│ \t")
    return line.strip("`") if line.count("`") % 2 or line[:1] == line[-1:] == "`" else line


def _is_announced(text: str, lines: list[Line]) -> bool:
    """Whether the lines above make this one an error's message, whatever its words."""
    if len(lines) > 1 and lines[-2].text.startswith('File "') and _CLASS.fullmatch(text):
        return True  # An exception without a message ends its traceback.
    return "_test.go:" in text and bool(lines) and lines[-1].text.startswith("--- FAIL: ")


class _Links:
    """Marks the lines that explain the error above them, as they are read."""

    def __init__(self) -> None:
        self._is_awaited = False  # whether the last line was a heading such as "Last error:"
        self._depth = -1  # the column of the last ">" in a nest of reasons
        self._room = 0  # how many more lines that nest may go on for

    def interrupt(self) -> None:
        """An empty line or a frame has come, so a heading above it announces nothing."""
        self._is_awaited = False

    def mark(self, line: Line, prefix: str, above: Line | None) -> None:
        """Set the line's link, and take a label such as "Caused by:" off its text."""
        is_awaited, self._is_awaited = self._is_awaited, False
        follows_cause = above is not None and above.link is Link.CAUSE
        self._room -= 1
        if self._is_nested(line, prefix):
            line.link, line.severe = Link.CAUSE, True
        elif label := _CAUSE.match(line.text):
            line.text = line.text[label.end() :]
            line.link, self._is_awaited = Link.CAUSE, not line.text
        elif (is_awaited or follows_cause) and (number := _NUMBERED.match(line.text)):
            line.text, line.link = line.text[number.end() :], Link.CAUSE
        elif is_awaited:
            line.link = Link.CAUSE
        elif above and _DETAIL.match(line.text):
            line.link = Link.DETAIL

    def _is_nested(self, line: Line, prefix: str) -> bool:
        """Gradle puts ">" before each reason, and indents it further. Mail quotes every line at one depth."""
        depth = line.indent + prefix.rfind(">")
        if line.text == "What went wrong:" or (">" not in prefix and _FAILED.match(line.text)):
            self._depth, self._room = -1, _NESTED_GAP
        elif prefix.rstrip().endswith(">") and self._room > 0:
            is_deeper = depth > self._depth
            self._depth, self._room = depth, _NESTED_GAP if is_deeper else 0
            return is_deeper
        return False


class _Prefixes:
    """Takes the prefixes off one text's lines, also those that are known only because the text repeats them.

    Build tools put the step's name in brackets before each line, and Docker and ninja the seconds since the start.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._count = cache(text.count)

    @cached_property
    def _is_timed(self) -> bool:
        return len(_SECONDS_LINE.findall(self._text)) > 3

    def split(self, line: str) -> tuple[str, bool | None]:
        """Like `split_prefix`."""
        line, severe = split_prefix(line)
        if (tag := _TAG.match(line)) and self._count(tag[0]) > 2 and not line.startswith(_NOT_STEPS):
            line, inner = split_prefix(line[tag.end() :].lstrip())
            severe = bool(severe or inner)
        if (seconds := _SECONDS.match(line)) and self._is_timed:
            line, inner = split_prefix(line[seconds.end() :])
            severe = bool(severe or inner)
        return line, severe


def _frame_of(line: str) -> str | None:
    """The line's frame. A Python frame may stand behind a prefix that we do not know."""
    frame = find_frame(line)
    if frame is None and '", line ' in line[: LINE_CHARS // 3] and (later := _FRAME_LATER.search(line)):
        return find_frame(line[later.start() :])
    return frame


def read_lines(text: str) -> list[Line]:
    """The lines of a `restored` text."""
    lines: list[Line] = []
    links, prefixes, fenced = _Links(), _Prefixes(text), False
    for indent, piece in _pieces(text):
        if fence := FENCE.match(piece):
            piece = piece[fence.end() :]
            if not piece.endswith("```"):  # Otherwise the block closes in the line that opens it.
                fenced = not fenced
        elif piece.endswith("```"):
            fenced = False
        whole = _unmarked(fold(piece)[: 2 * LINE_CHARS])
        bare, severe = prefixes.split(whole) if whole else ("", None)
        if not bare:
            links.interrupt()
            continue
        prefix = whole[: -len(bare)]
        line = Line(bare, _is_announced(piece, lines) or severe, fenced, _frame_of(bare), indent)
        line.is_fatal = bool(severe and _FATAL.search(prefix))
        if line.frame is None:
            links.mark(line, prefix, lines[-1] if lines else None)
        else:
            links.interrupt()
        if line.text:
            lines.append(line)
    return lines
