"""Turning bytes into text. Logs, screenshots, a command's output and imported files all pass through here."""

import logging
from itertools import islice

from kb.errors import InputError
from kb.language import say
from kb.text.patterns import lazy
from kb.text.screenshot import is_image, read_screenshot

log = logging.getLogger(__name__)

# With more one-byte code pages among them, a few Chinese words in an English log pass for Polish or Russian.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5", "cp932", "cp1252"]
_SAMPLE_LINES, _SAMPLE_LINE_BYTES = 300, 20_000
# The characters that other encodings hardly ever form by chance when they are read as UTF-8.
_SURELY_UTF8 = lazy("[\xc0-\xff\u0800-\ufffc\U00010000-\U0010ffff]")
_MAX_CONTROL_SHARE = 0.01  # A crash leaves a few NULs in a log; binary data has many.
_PACKED = (b"\x1f\x8b", b"PK\3\4", b"%PDF", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # how archives and PDFs start
# A log that was cut, or that two processes wrote at once, has a few broken characters. More mean another encoding.
_STRAY_BYTES, _STRAY_SHARE = 3, 0.001


def encoding_of(data: bytes) -> str:
    """The encoding of some bytes, or UTF-8 when none fits."""
    # Plain ASCII lines tell nothing, and would outweigh the one line that does.
    telling = (line for line in data.splitlines(keepends=True) if not line.isascii() or b"\0" in line)
    sample = b"".join(line[:_SAMPLE_LINE_BYTES] for line in islice(telling, _SAMPLE_LINES))
    # chardet and charset-normalizer both rule UTF-8 out at one cut character, and then name a code page that garbles
    # all the rest. So chardet is asked only when the damage outweighs the text.
    text = sample.decode("utf-8", "replace")
    if len(_SURELY_UTF8.findall(text)) >= text.count("\ufffd") + text.count("\0"):
        return "utf-8"
    import chardet

    whole = data if b"\0" in sample else sample  # UTF-16 cannot be taken apart at a byte
    return chardet.detect(whole, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"] or "utf-8"


def is_stray(lost: int, text: str) -> bool:
    """Whether that many unreadable bytes are mere damage to a text."""
    return lost <= _STRAY_BYTES + _STRAY_SHARE * len(text)


def is_binary(data: bytes, text: str) -> bool:
    """Whether `data`, which was read as `text`, is no text at all."""
    controls = sum(map(text.count, "\0\1\2\3\4\5\6"))
    return controls > max(1, _MAX_CONTROL_SHARE * len(text)) or data.startswith(_PACKED) or is_image(data)


def query_text(data: bytes, name: str, *, encoding: str | None = None, lenient: bool = False) -> str:
    """The text in a log's or a screenshot's bytes. `name` says in messages where they came from.

    `lenient` is for output that nobody can save again: what cannot be read is left out with a warning, not refused.
    """
    if is_image(data) and not lenient:
        return read_screenshot(data, name)
    chosen = encoding or encoding_of(data)
    try:
        text = data.decode(chosen, "ignore").removeprefix("\ufeff")
        lost = data.decode(chosen, "replace").count("\ufffd") - text.count("\ufffd")
    except (LookupError, ValueError):
        message = say("There is no text encoding {encoding!r}; try utf-8, gbk or utf-16.", encoding=chosen)
        raise InputError(message) from None
    if is_binary(data, text):
        if lenient:
            return text
        raise InputError(say("{name} is binary, not a log or a screenshot; unpack it or save it as text.", name=name))
    if not is_stray(lost, text) and not lenient:
        message = say(
            "{name} is binary, or text that is not {encoding}; save it as UTF-8, or name its encoding with --encoding.",
            name=name,
            encoding=chosen.upper(),
        )
        raise InputError(message)
    if lost:
        log.warning(
            say(
                "{name} has bytes that are not {encoding}, which were left out; --encoding names another encoding.",
                name=name,
                encoding=chosen.upper(),
            )
        )
    return text
