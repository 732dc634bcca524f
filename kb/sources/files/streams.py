"""A file's bytes and text, unpacked if it is gzipped."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kb.display.catalogue import say
from kb.errors import InputError
from kb.limits import MAX_UNPACKED_BYTES

CHUNK_BYTES = 1 << 16
BYTE_ORDER_MARK = "\ufeff"
UNDECODED = re.compile("[\udc80-\udcff]")  # what the "surrogateescape" handler makes of a bad byte
_SAMPLE_BYTES = 1 << 22
_STRAY_SHARE = 0.3  # read as UTF-8, another encoding breaks most characters beyond ASCII, and damage a few
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")
_IN_LATIN_WORD = re.compile(r"(?<=[A-Za-z])[^\0-\x7f](?![^\0-\x7f])|(?<![^\0-\x7f])[^\0-\x7f](?=[a-z])")
_GZIP_MAGIC = b"\x1f\x8b"


class FileError(InputError):
    """Why a file cannot be read, or read further. The message goes on from the file's name: "is empty; ..."."""


def undecodable(encoding: str) -> FileError:
    return FileError(
        say(
            "is binary or not {encoding} text; if it is text, name its encoding with --encoding (cp1252, gbk, utf-16).",
            encoding=encoding.upper(),
        )
    )


class _Unpacked(io.RawIOBase):
    """Hands over all that can be unpacked before it reports damage."""

    def __init__(self, packed: gzip.GzipFile) -> None:
        self._packed = packed
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._packed.readinto1(buffer)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise FileError(say("is a gzip file that is cut short or damaged; copy or download it again.")) from None
        self._size += size
        if self._size > MAX_UNPACKED_BYTES:
            raise FileError(say("unpacks to more than {limit:,} bytes; split it.", limit=MAX_UNPACKED_BYTES))
        return size


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    with path.open("rb") as file:
        is_packed = file.peek(2).startswith(_GZIP_MAGIC)
        yield io.BufferedReader(_Unpacked(gzip.GzipFile(fileobj=file))) if is_packed else file


def _is_utf8(sample: bytes) -> bool:
    """The detector takes UTF-8 with one damaged line for GBK, which would garble every other line."""
    text = sample.decode("utf-8", "replace")
    if text.count("\ufffd") <= _STRAY_SHARE * len(_BEYOND_ASCII.findall(text)):
        return True
    broken = ["\ufffd" in line for line in text.split("\n") if not line.isascii()]
    return 2 * sum(broken) <= len(broken)


def encoding_of_file(path: Path) -> str:
    """UTF-8 when nothing fits, so that the reader refuses the file and asks for its encoding."""
    with open_bytes(path) as file:
        sample = bytearray()
        with suppress(FileError):  # the reader comes to the damage too
            while len(sample) < _SAMPLE_BYTES and (chunk := file.read1(CHUNK_BYTES)):
                sample += chunk
    is_wide = sample.count(0) > len(sample) // 10
    if not is_wide and (sample.isascii() or _is_utf8(bytes(sample))):
        return "utf-8"
    from kb.text.decoding import encoding_of

    encoding = encoding_of(bytes(sample))
    text = sample.decode(encoding, "ignore")
    # Western text passes for Chinese too: each accent joins the next letter into one character, inside a Latin word.
    is_western = not is_wide and 2 * len(_IN_LATIN_WORD.findall(text)) > len(_BEYOND_ASCII.findall(text))
    return "utf-8" if is_western else encoding


def text_chunks(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    with open_bytes(path) as file:
        try:
            yield from codecs.iterdecode(iter(lambda: file.read1(CHUNK_BYTES), b""), encoding, errors)
        except UnicodeError:
            raise undecodable(encoding) from None
