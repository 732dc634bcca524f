"""Making untrusted text harmless to show."""

import json
import re

# Control characters other than tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Pasted logs are full of these, and without their escape character they are only noise.
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}[mK]")


def printable(text: str) -> str:
    """`text` with nothing left in it that a terminal would obey or that changes the reading order."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("", _COLOUR.sub("", lines))


def printable_json(value: object, indent: int | None = None) -> bytes:
    """Readable UTF-8 that ends a line, with whatever a terminal would obey written as an escape."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode() + b"\n"


def one_line(text: str, limit: int | None = None) -> str:
    """`printable` on a single line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def shortened(text: str, characters: int, lines: int) -> tuple[str, bool]:
    """The start of `text`, ending with a whole line or word where it can, and whether anything was left off."""
    text = text.strip("\n").rstrip()
    kept = text[:characters]
    if len(text) > characters:
        line_end, word_end = kept.rfind("\n"), text.rfind(" ", 0, characters + 1)
        if line_end > characters // 2:
            kept = kept[:line_end]
        elif word_end > characters * 3 // 4:
            kept = kept[:word_end]
    kept = "\n".join(kept.split("\n")[:lines]).rstrip()
    return kept, len(kept) < len(text)
