"""A file's bytes and text, unpacked if it is gzipped."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kb.errors import InputError
from kb.limits import MAX_UNPACKED_BYTES

CHUNK_BYTES = 1 << 16
BYTE_ORDER_MARK = "\ufeff"
UNDECODED = re.compile("[\udc80-\udcff]")  # what the "surrogateescape" handler makes of a bad byte
_GZIP_MAGIC = b"\x1f\x8b"


class FileError(InputError):
    """Why a file cannot be read, or read further. The message goes on from the file's name: "is empty; ..."."""


def undecodable(encoding: str) -> FileError:
    return FileError(
        f"is binary or not {encoding.upper()} text; if it is text, name its encoding with --encoding (gbk, utf-16)."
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
            raise FileError("is a gzip file that is cut short or damaged; copy or download it again.") from None
        self._size += size
        if self._size > MAX_UNPACKED_BYTES:
            raise FileError(f"unpacks to more than {MAX_UNPACKED_BYTES:,} bytes; split it.")
        return size


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    with path.open("rb") as file:
        is_packed = file.peek(2).startswith(_GZIP_MAGIC)
        yield io.BufferedReader(_Unpacked(gzip.GzipFile(fileobj=file))) if is_packed else file


def text_chunks(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    with open_bytes(path) as file:
        try:
            yield from codecs.iterdecode(iter(lambda: file.read1(CHUNK_BYTES), b""), encoding, errors)
        except UnicodeError:
            raise undecodable(encoding) from None
