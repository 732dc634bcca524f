"""The rows of a CSV file, whatever its delimiter and whatever stands above its header."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from kb.limits import MAX_RECORD_BYTES
from kb.sources.files.streams import BYTE_ORDER_MARK, FileError, open_bytes, undecodable
from kb.sources.items import BROKEN, Options, Skip
from kb.sources.shapes.columns import describes_threads, match_columns

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_MAX_NAME_CHARS = 200


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    delimiter: str
    padded: bool  # a space follows each delimiter
    line: int  # its last
    known: int  # how many of its columns are recognised; 0 without a title or a body


def find_header(head: str, chosen: Mapping[str, str]) -> Header:
    """The row of a file's beginning with the most recognised names, or else the first of its widest."""
    found = [Header((), ",", False, 0, 0)]
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        with suppress(csv.Error):
            for row in islice(filter(any, reader), _ROWS_ABOVE_HEADER):
                names = tuple(cell.strip().strip('"')[:_MAX_NAME_CHARS] for cell in row)
                columns = match_columns(names, chosen)
                known = len(columns) if columns.keys() & {"title", "body"} else 0
                padded = len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
                found.append(Header(names, delimiter, padded, reader.line_num, known))
    return max(found, key=lambda header: (header.known, 0 if header.known else len(header.names), -header.line))


def check_header(header: Header, chosen: Mapping[str, str]) -> None:
    names = ", ".join(repr(name[:30]) for name in header.names[:12])
    columns = match_columns(header.names, chosen)
    for field, column in chosen.items():
        if field not in columns:
            raise FileError(f"has no column {column!r}; give --map one of {names}.")
    if not describes_threads([name for name in header.names if name], chosen):
        raise FileError(f"has columns that are not known as an issue's ({names}); name them, as in --map title=COLUMN.")


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module's limit is too low for a pasted log, and can only be set for the whole process."""
    before = csv.field_size_limit(MAX_RECORD_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


class _Lines:
    """A file's lines, noting whether they ran out: a row that is read past the end has an unclosed quote."""

    def __init__(self, file: io.TextIOWrapper) -> None:
        self._file = file
        self.ran_out = False

    def __iter__(self) -> Iterator[str]:
        while line := self._file.readline(MAX_RECORD_BYTES + 1):
            if len(line) > MAX_RECORD_BYTES:
                raise FileError(f"has a line of more than {MAX_RECORD_BYTES:,} bytes; split it.")
            yield line.removeprefix(BYTE_ORDER_MARK).replace("\0", "")
        self.ran_out = True


def _record(header: Header, repeated: set[str], row: list[str]) -> dict[str, Any]:
    """Jira repeats a column for each label and comment; such a column holds a list."""
    record: dict[str, Any] = {name: [] if name in repeated else None for name in header.names if name}
    for name, cell in zip(header.names, row, strict=False):
        if name and cell.strip():
            record[name] = [*record[name], cell] if name in repeated else cell
    return record


def csv_rows(path: Path, header: Header, options: Options) -> Iterator[tuple[int, Any]]:
    """Each row with its first line, or a `Skip` in its place."""
    columns = match_columns(header.names, options.columns)
    repeated = {name for name, n in Counter(header.names).items() if n > 1} & {
        *map(columns.get, ("labels", "comments"))
    }
    with open_bytes(path) as file, _long_cells():
        lines = _Lines(io.TextIOWrapper(file, encoding=options.encoding, newline=""))
        reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.padded)
        end = 0
        try:
            for row in reader:
                line, end = end + 1, reader.line_num
                cells = tuple(cell.strip() for cell in row)
                if end <= header.line or not any(cells) or cells == header.names:
                    continue
                if lines.ran_out:
                    yield line, Skip(BROKEN, "A quote opens in this row and never closes, so the rest is unread.")
                elif any(cells[len(header.names) :]) or (len(row) == 1 and len(header.names) > 2):
                    yield line, Skip(BROKEN, f"The header has {len(header.names)} cells and this row {len(row)}.")
                else:
                    yield line, _record(header, repeated, row)
        except UnicodeError:
            raise undecodable(options.encoding) from None
        except csv.Error as error:
            raise FileError(f"is not valid CSV at line {end + 1} ({error}); correct that row.") from None
