"""Getting a query's text from the arguments, standard input or a file."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from kb.cli.terminal import tell
from kb.display.catalogue import say
from kb.errors import InputError
from kb.limits import MAX_QUERY_CHARS


def _text(data: bytes, name: str, encoding: str | None, *, lenient: bool = False) -> str:
    from kb.text.decoding import query_text

    return query_text(data, name, encoding=encoding, lenient=lenient)


def _read(stream: BinaryIO, name: str, encoding: str | None) -> str:
    data = stream.read(MAX_QUERY_CHARS + 1)
    if len(data) > MAX_QUERY_CHARS:
        raise InputError(
            say(
                "{name} is larger than {limit:,} bytes; pass the end of the log, as `tail` gives.",
                name=name,
                limit=MAX_QUERY_CHARS,
            )
        )
    return _text(data, name, encoding)


def _typed(text: str, encoding: str | None) -> str:
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises for a text too long to be a name)
        hint = say(
            "That is a file's name; to search for what is in it: kb search --file {path}", path=shlex.quote(text)
        )
        tell(hint, "note")
    if any("\udc80" <= char <= "\udcff" for char in text):  # bytes that the locale could not read
        return _text(os.fsencode(text), say("The input"), encoding, lenient=True)
    return text


def read_query(words: Sequence[str], file: Path | None, encoding: str | None = None) -> str:
    if file and words:
        raise InputError(say("A search takes a text or --file, not both; leave one out."))
    if file and str(file) != "-":
        try:
            with file.open("rb") as stream:
                return _read(stream, str(file), encoding)
        except OSError as error:
            raise InputError(
                say("Cannot read {file}: {cause}; give --file a log or a screenshot.", file=file, cause=error.strerror)
            ) from None
    if words and list(words) != ["-"]:
        return _typed(" ".join(words), encoding)
    if sys.stdin is None or (sys.stdin.isatty() and not words and not file):
        raise InputError(say("There is nothing to search for; give a text, --file LOG, or pipe a log in."))
    return _read(sys.stdin.buffer, say("The input"), encoding)
