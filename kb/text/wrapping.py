"""Joining the lines that a terminal, a mail program or a formatter broke at a fixed width."""

import re
from collections.abc import Callable

from kb.text.errors import find_frame
from kb.text.normalise import split_prefix

_USUAL_WIDTHS = (60, 64, 70, 72, 76, 78, 79, 80, 90, 100, 110, 120, 132, 140, 150, 160, 200)
_WORD_WRAP_WIDTHS = (60, 72, 80, 100, 120)
_TERMINAL_WIDTHS = (80, 100, 120)
_MIN_WIDTH, _MAX_WIDTH = 40, 320
_MIN_BREAKS = 3  # at any other width, fewer are chance

_FENCES = re.compile(r"(^ *```.*\n?)", re.MULTILINE)
_IS_LOG = re.compile(r"rror|ERROR|xception|ail(?:ed|ure)|atal|annot |not found|anic|错误|失败")
_STARTS_ANEW = re.compile(r"\s*(?:$|```|Traceback|File \"|[\w.]+(?:Error|Exception|Warning):|[-=*#_^~]{4})|  |\t|[-*] ")
_NEW_MESSAGE = re.compile(r"[\w-]{3,}(?:\[\d+\])?: |\S+:\d+:|[A-Z][a-z]+\b|\d+ \w")
_DIGITS = re.compile(r"\d+")
_RULE = re.compile(r"(?:[-=*#_^~|+]{3}|[\u2500-\u257f])\s*$")
_OUTPUT = re.compile(r": |[/\\[(_]")


def _columns(line: str) -> int:
    return len(line.encode("gbk", "replace"))  # two bytes for each character that is two columns wide


def _may_continue(line: str, following: str) -> bool:
    return not (
        _STARTS_ANEW.match(following)
        or _RULE.search(line[-8:])
        or line[:4] == following[:4]
        or split_prefix(following)[1] is not None
        or find_frame(following) is not None
    )


def _is_unfinished(line: str, following: str) -> bool:
    """Every text has a longest line, so one alone must also read as if it went on."""
    return not line.endswith((".", ":", ")", "!", ";")) and not _NEW_MESSAGE.match(following)


def _cuts(lines: list[str], sizes: list[int], width: int, slack: int) -> dict[int, str]:
    """Where lines were cut at exactly this width, as terminals do, and what joins each to the next."""
    full = [at for at, size in enumerate(sizes[:-1]) if size >= width - slack]
    cuts = {at: "" for at in full if _may_continue(lines[at], lines[at + 1])}
    kinds = {_DIGITS.sub("", lines[at]) for at in cuts}  # a line that repeats has one length for that reason
    is_sure = len(kinds) >= (2 if width in _USUAL_WIDTHS else _MIN_BREAKS) or (
        width in _TERMINAL_WIDTHS and any(_is_unfinished(lines[at], lines[at + 1]) for at in cuts)
    )
    return cuts if is_sure and 2 * len(cuts) >= len(full) else {}


def _breaks(lines: list[str], sizes: list[int], width: int) -> dict[int, str]:
    """Where lines were broken between words, since the next would not fit."""
    breaks = {}
    for at, size in enumerate(sizes[:-1]):
        line, following = lines[at], lines[at + 1]
        word = following.partition(" ")[0]
        is_full = size > 0 and size + 1 + len(word) > width
        if is_full and (at - 1 in breaks or _OUTPUT.search(line)) and _may_continue(line, following):
            was_split = size == width and len(line.rpartition(" ")[2] + word) > width
            breaks[at] = "" if was_split or line.endswith((" ", "-")) else " "
    is_sure = len(breaks) >= _MIN_BREAKS or (
        width in _TERMINAL_WIDTHS
        and any(sizes[at] > 0.75 * width and _is_unfinished(lines[at], lines[at + 1]) for at in breaks)
    )
    return breaks if is_sure else {}


def _joints(lines: list[str], measure: Callable[[str], int]) -> dict[int, str]:
    sizes = list(map(measure, lines))
    width = max(sizes)
    if not _MIN_WIDTH <= width <= _MAX_WIDTH:
        return {}
    cuts = _cuts(lines, sizes, width, slack=measure is _columns)
    usual = next((each for each in _WORD_WRAP_WIDTHS if width <= each), None)
    breaks = _breaks(lines, sizes, usual) if usual else {}
    return cuts if 2 * len(cuts) >= len(breaks) else breaks


def _unwrapped(block: str) -> str:
    lines = block.split("\n")
    if len(lines) < 2 or max(map(len, lines)) > _MAX_WIDTH or not _IS_LOG.search(block):
        return block
    joints = _joints(lines, len)
    if not block.isascii():
        joints = max(joints, _joints(lines, _columns), key=len)
    return "".join(line + joints.get(at, "\n") for at, line in enumerate(lines))[:-1]


def _is_wrapped_whole(text: str) -> bool:
    sizes = list(map(len, text.split("\n")))
    width = next((each for each in _TERMINAL_WIDTHS if each - 2 <= max(sizes) <= each), None)
    return width is not None and sum(size > width - 3 for size in sizes) >= _MIN_BREAKS


def unwrap(text: str) -> str:
    """A wrapped log gives itself away by lines that reach one width and never pass it. Each code block is one log."""
    if "```" not in text or _is_wrapped_whole(text):
        return _unwrapped(text)
    # The parts are: prose, fence, code, fence, prose, and so on.
    return "".join(_unwrapped(part) if at % 4 == 2 else part for at, part in enumerate(_FENCES.split(text)))
