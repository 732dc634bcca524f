"""Getting a query's text from the arguments, standard input or a file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from kb.errors import InputError
from kb.limits import MAX_QUERY_CHARS

SAMPLE_BYTES = 8192
# A log may hold a stray NUL, or some lines in another encoding. Compressed data is about 45% undecodable.
MAX_NUL_SHARE = 0.01
MAX_UNDECODABLE_SHARE = 0.3


def decoded(data: bytes | bytearray) -> str:
    return data.decode("utf-8-sig", "replace")


def _read(stream: BinaryIO, name: str) -> str:
    start = stream.read(SAMPLE_BYTES)
    sample = decoded(start)
    if sample.count("\0") > MAX_NUL_SHARE * len(sample) or sample.count("\ufffd") > MAX_UNDECODABLE_SHARE * len(sample):
        raise InputError(f"{name} is binary, or text that is not UTF-8; unpack it or save it as UTF-8, then try again.")
    # A short read was the end; a terminal would wait for a second Ctrl-D.
    data = start + stream.read(MAX_QUERY_CHARS) if len(start) == SAMPLE_BYTES else start
    if len(data) > MAX_QUERY_CHARS:
        raise InputError(f"{name} is larger than {MAX_QUERY_CHARS:,} bytes; pass the end of the log, as `tail` gives.")
    return decoded(data)


def read_query(words: Sequence[str], file: Path | None) -> str:
    if file and words:
        raise InputError("A search takes a text or --file, not both; leave one out.")
    if file and str(file) != "-":
        try:
            with file.open("rb") as stream:
                return _read(stream, str(file))
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}; give --file the path of a log.") from None
    if words and list(words) != ["-"]:
        return decoded(" ".join(words).encode("utf-8", "surrogateescape"))
    if sys.stdin is None or (sys.stdin.isatty() and not words and not file):
        raise InputError("There is nothing to search for; give a text, --file LOG, or pipe a log in.")
    return _read(sys.stdin.buffer, "The input")
