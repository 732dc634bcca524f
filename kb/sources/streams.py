"""Reading a file as bytes or as text, and unpacking it on the way if it is gzipped."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kb.errors import InputError
from kb.language import say
from kb.limits import MAX_UNPACKED_BYTES
from kb.text.decoding import encoding_of, is_stray

CHUNK_BYTES = 1 << 16
BYTE_ORDER_MARK = "\ufeff"
UNDECODED = re.compile("[\udc80-\udcff]")  # what the "surrogateescape" handler makes of a bad byte
_SAMPLE_BYTES = 1 << 22
_GZIP_MAGIC = b"\x1f\x8b"


class FileError(InputError):
    """Why a file cannot be read, or read further. The message is made to follow the file's name: "is empty; ..."."""


def undecodable(encoding: str) -> FileError:
    message = say(
        "is binary or not {encoding} text; if it is text, name its encoding with --encoding (cp1252, gbk, utf-16).",
        encoding=encoding.upper(),
    )
    return FileError(message)


def mended(text: str) -> str | None:
    """Text with the few bytes of a cut character left out; None if there are more, which mean another encoding."""
    kept, lost = UNDECODED.subn("", text)
    return kept if is_stray(lost, kept) else None


class _Unpacked(io.RawIOBase):
    """A gzip stream that hands over all that can be unpacked before it reports damage, and that has a size limit."""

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


def encoding_of_file(path: Path) -> str:
    """It is UTF-8 when nothing fits, so that the reader refuses the file and asks for its encoding."""
    with open_bytes(path) as file:
        sample = bytearray()
        with suppress(FileError):  # The reader will come to the damage too, and report it.
            while len(sample) < _SAMPLE_BYTES and (chunk := file.read1(CHUNK_BYTES)):
                sample += chunk
    return encoding_of(bytes(sample))


def text_chunks(path: Path, encoding: str) -> Iterator[str]:
    """The file's text, in which bytes that cannot be decoded stand as `UNDECODED` characters."""
    with open_bytes(path) as file:
        try:
            yield from codecs.iterdecode(iter(lambda: file.read1(CHUNK_BYTES), b""), encoding, "surrogateescape")
        except UnicodeError:
            raise undecodable(encoding) from None


def whole_text(path: Path, encoding: str, limit: int, too_long: str) -> str:
    """The text of a file that is read at once. One of more than `limit` characters is refused as `too_long`."""
    text = io.StringIO(newline="")
    for chunk in text_chunks(path, encoding):
        text.write(chunk)
        if text.tell() > limit:
            raise FileError(too_long)
    if (whole := mended(text.getvalue())) is None:
        raise undecodable(encoding)
    return whole
