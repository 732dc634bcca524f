"""Choosing the part of a long answer that is shown."""

import re

from kb.printable import shortened
from kb.text.patterns import lazy
from kb.text.replies import split_code

LEAD_IN_CHARS = 200  # the fix's own line is shown from its start, if that is no further back
_FENCE = lazy(r"(?m)^ {0,3}(`{3,}|~{3,})(.*)$")
_READ_CHARS = 20_000  # a summary is looked for only this far into a comment
# The HTML with which people lay out a comment. Any other tag is as often code, such as <div>, or a <placeholder>.
LAYOUT_TAG = lazy(r"""(?ix) <img\s[^<>]{0,500}?\bsrc=["']?(?P<image>https?://[^\s"'<>]{1,2000})[^<>]{0,500}>
    | (?P<line><br\s?/?>) | </?(?:details|summary|b|strong|kbd|code|pre|sub|sup)(?:\sopen)?> | <!--[^<>]{0,500}-->""")


def _open_fence(text: str) -> str:
    """The line that opened the block of code in which `text` ends, if it ends in one."""
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = None if "`" in fence[2] else fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            opening = None
    return f"{opening[0]}\n" if opening else ""


def opened_at_fix(body: str, fix_at: int, characters: int, lines: int) -> tuple[str, bool]:
    """As `shortened`, but it starts at `fix_at` if the fix would otherwise come late or be cut off."""
    start, was_cut = shortened(body, characters, lines)
    if not was_cut or not len(start) // 2 < fix_at < len(body):
        return start, was_cut
    line_start = body.rfind("\n", 0, fix_at) + 1
    at = line_start if fix_at - line_start <= min(LEAD_IN_CHARS, characters // 4) else fix_at
    if not body[:at].strip():
        return start, was_cut
    fence = _open_fence(body[:at])
    if fence:
        lead = f"…\n{fence}"  # the block of code is opened again
    elif at == line_start:
        lead = "…\n\n"
    else:
        lead = "… "
    return shortened(lead + body[at : at + characters + 1], characters, lines + lead.count("\n"))[0], True


def _blocks(body: str) -> list[str]:
    """The paragraphs and blocks of code of a comment."""
    parts = [[part] if is_code else re.split(r"\n\s*\n", part) for is_code, part in split_code(body)]
    return [block.strip("\r\n") for blocks in parts for block in blocks if block.strip()]


def closed_up(summary: str) -> str:
    """A summary in fewer lines: the blank lines in its prose go, and a "…" joins the line beside it."""
    parts = split_code(summary)
    summary = "".join(part if is_code else re.sub(r"\n\s*\n(?=[^\s\d*-])", "\n", part) for is_code, part in parts)
    summary = re.sub(r"(?m)^(?!```|~~~)(.+)\n…\n(?=```|~~~)", "\\1 …\n", summary)
    return re.sub(r"\n…\n(?!```|~~~)", "\n… ", summary)


def _blocks_of_summary(blocks: list[str], summary: str) -> range | None:
    """Which of a comment's blocks its summary was taken from."""
    lines = [part.strip() for part in re.split("[\n…]", summary) if part.strip() and not _FENCE.match(part)]
    for first, block in enumerate(blocks):
        if lines and lines[0] in block:
            last = next((at for at in range(first, len(blocks)) if lines[-1] in blocks[at]), None)
            return None if last is None else range(first, last + 1)
    return None


def around_summary(body: str, summary: str, characters: int, lines: int) -> tuple[str, bool]:
    """As much of a fix's comment as fits, and whether anything was left off.

    It grows from the summary by whole paragraphs and blocks of code, so it never ends inside a command.
    """

    def fits(text: str) -> bool:
        return len(text) <= characters and text.count("\n") < lines

    body = body.strip("\r\n").rstrip()
    if fits(body):
        return body, False
    blocks = _blocks(body[:_READ_CHARS])
    core = _blocks_of_summary(blocks, summary)
    if core is None or not fits("\n\n".join(blocks[core.start : core.stop])):
        return closed_up(summary), summary.strip() != body.strip()
    first, end = core.start, core.stop

    def can_add(at: int) -> bool:
        if not 0 <= at < len(blocks) or blocks[at].lstrip().startswith(">"):  # a quote is not the author's own
            return False
        return fits("\n\n".join([*blocks[first:end], blocks[at]]))

    while can_add(end):
        end += 1
    # A last sentence that only leads up to what was left off says nothing.
    if core.stop < end < len(blocks) and blocks[end - 1].rstrip().endswith((":", "：")):
        end -= 1
    while can_add(first - 1):
        first -= 1
    return "\n\n".join(blocks[first:end]), (first, end) != (0, len(blocks)) or len(body) > _READ_CHARS
