"""Reading a CSV file, whatever its delimiter, whatever stands above its header, and also if it has no header."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

from kb.language import say
from kb.limits import MAX_RECORD_BYTES
from kb.sources.items import BROKEN, Item, Options, Rows, Skip
from kb.sources.shapes.advice import advice_for
from kb.sources.shapes.columns import describes_threads, is_question_file, match_columns, parts_of, texts_in
from kb.sources.shapes.other_trackers import reader_of
from kb.sources.shapes.questions import has_turns
from kb.sources.shapes.records import Records
from kb.sources.shapes.values import bare, count, is_question, is_sentence, is_words
from kb.sources.streams import BYTE_ORDER_MARK, FileError, mended, open_bytes, undecodable

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_MAX_NAME_CHARS = 200


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    delimiter: str
    padded: bool  # a space follows each delimiter
    line: int  # the number of the last line above the data
    known: int  # how many of its columns are recognised, or 0 if neither a title nor a body is
    below: tuple[tuple[str, ...], ...] = ()  # the next rows
    is_missing: bool = False  # The names are then "column 1" and so on.


def _unnamed(place: int) -> str:
    return f"column {place}"


def _is_data(row: tuple[str, ...], known: int, chosen: Mapping[str, str]) -> bool:
    """Whether a row holds data, and not the names of columns. A title above a table fills only one cell."""
    if known > 1 or (known and chosen) or sum(map(bool, row)) < 2:
        return False
    if known:  # "Title, Steps to reproduce" is a header, and "Problem, Call the help desk." is not
        return any(cell.endswith((".", "。", "!", "！")) and is_sentence(cell) for cell in row)
    return any(is_sentence(cell) or is_question(cell) for cell in row)


def _candidates(head: str, delimiter: str, chosen: Mapping[str, str]) -> Iterator[Header]:
    """Each of the first rows as if it were the header."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    rows: list[tuple[str, ...]] = []
    ends = [0]
    with suppress(csv.Error):
        for cells in islice(filter(any, reader), _ROWS_ABOVE_HEADER):
            rows.append(tuple(cells))
            ends.append(reader.line_num)
    widths = Counter(map(len, rows))
    for place, row in enumerate(rows):
        names = tuple(cell.strip().strip('"')[:_MAX_NAME_CHARS] for cell in row)
        columns = match_columns(names, chosen)
        known = len(columns) if columns.keys() & {"title", "body"} else 2 * has_turns(names)
        padded = len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
        if _is_data(names, known, chosen):
            names = tuple(map(_unnamed, range(1, max(widths) + 1)))
            yield Header(names, delimiter, padded, ends[place], 0, tuple(rows[place:]), is_missing=True)
        else:
            yield Header(names, delimiter, padded, ends[place + 1], known, tuple(rows[place + 1 :]))


def _merit(header: Header) -> tuple[int, int, bool, int]:
    """A header is better if more of its names are known, then if more rows fit it, and then if it stands higher."""
    filled = sum(map(bool, header.below[0] if header.is_missing else header.names))
    rows = sum(len(row) > 1 for row in header.below) + (not header.is_missing)
    is_only_column = len(header.names) == 1 and header.line == 1 and rows == 1
    known = header.known if header.known > 1 or is_only_column else 0  # One known word may stand in any title.
    # A tab wins a tie, because it is hardly ever part of a sentence, as a comma is.
    return known, rows if filled > 1 else 0, header.delimiter == "\t", -header.line


def find_header(head: str, chosen: Mapping[str, str]) -> Header:
    """The best header among the first rows of a file, with any delimiter."""
    found = (header for delimiter in _DELIMITERS for header in _candidates(head, delimiter, chosen))
    return max(found, key=_merit, default=Header((), ",", False, 0, 0))


def _guess_pair(header: Header) -> tuple[int, int] | None:
    """The places of the questions and of the answers, judged by what the first rows hold."""
    rows = header.below
    width = max(map(len, rows), default=0)
    table = [[row[place].strip() for row in rows if len(row) > place and row[place].strip()] for place in range(width)]
    worded = [place for place, cells in enumerate(table) if 2 * sum(map(is_words, cells)) > len(cells)]
    prose = [place for place in worded if any(map(is_sentence, table[place]))]
    questions = {place: sum(map(is_question, table[place])) for place in worded}
    if not worded or max(questions.values()) < len(rows) / (4 if header.is_missing else 2):
        # Two columns of text without a header are how most chatbots take their pairs.
        return (worded[0], worded[1]) if header.is_missing and len(worded) == 2 and worded[1] in prose else None
    asked = max(worded, key=questions.__getitem__)
    others = [place for place in prose if place != asked]
    if not header.is_missing and len(others) != 1:
        return None
    filled_after = [place for place in range(asked + 1, width) if table[place]]
    answers = [place for place in others if place > asked] or others or filled_after
    return (asked, answers[0]) if answers else None


def _guess_columns(header: Header) -> dict[str, str]:
    """What --map would say for a table of questions and answers whose column names are not known."""
    pair = None if header.known > 1 else _guess_pair(header)
    if not pair or max(pair) >= len(header.names):
        return {}
    title, answer = (header.names[place] or _unnamed(place + 1) for place in pair)
    link = next((place for place, cell in enumerate(header.below[0]) if cell.strip().startswith("http")), None)
    if header.is_missing and link is not None and link not in pair:
        return {"title": title, "answer": answer, "url": _unnamed(link + 1)}
    return {"title": title, "answer": answer}


def _check_header(header: Header, chosen: Mapping[str, str]) -> None:
    names = [name for name in header.names if name]
    shown = ", ".join(repr(name[:30]) for name in names[:12])
    columns = match_columns([*names, *map(_unnamed, range(1, len(header.names) + 1))], chosen)
    if "parent" in columns or (not chosen and (reader_of(dict.fromkeys(names)) or has_turns(names))):
        return
    for field, column in chosen.items():
        is_found = field in columns and columns[field].count("+") >= column.count("+")
        # Only one of the files that are imported together need have a column for the parent.
        if not is_found and field != "parent":
            raise FileError(say("has no column {column!r}; give --map one of {names}.", column=column, names=shown))
    if describes_threads(names, chosen):
        return
    if flags := advice_for(dict(zip(header.names, next(iter(header.below), ()), strict=False))):
        message = say(
            "has columns that are not known as an issue's ({names}); name them, as in {flags}", names=shown, flags=flags
        )
        raise FileError(message)
    raise FileError(say("has no columns with a title and a text ({names}); export it with both.", names=shown))


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module's limit is too low for a pasted log, and can only be set for the whole process."""
    before = csv.field_size_limit(MAX_RECORD_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


class _Lines:
    """A file's lines. Those of the current row can be taken back, to be read in another way."""

    def __init__(self, file: io.TextIOWrapper) -> None:
        self._file = file
        self._again: list[str] = []  # lines that were taken back, in reverse order
        self.row: list[str] = []
        self.start = 1  # the number of the row's first line
        self.ran_out = False  # A row that is read past the file's end has an unclosed quote.

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        line = self._again.pop() if self._again else self._file.readline(MAX_RECORD_BYTES + 1)
        if not line:
            self.ran_out = True
            raise StopIteration
        if len(line) > MAX_RECORD_BYTES:
            raise FileError(say("has a line of more than {limit:,} bytes; split it.", limit=MAX_RECORD_BYTES))
        self.row.append(line)
        return line.removeprefix(BYTE_ORDER_MARK).replace("\0", "")

    def begin_row(self) -> None:
        self.start, self.row, self.ran_out = self.start + len(self.row), [], False

    def take_back(self, keep: int = 0) -> None:
        self._again += reversed(self.row[keep:])
        self.row, self.ran_out = self.row[:keep], False


def _literal(line: str, header: Header) -> list[str]:
    """A line's cells, where a quote is a character like any other unless it has a partner at its cell's other end."""
    cells = line.rstrip("\r\n").split(header.delimiter)
    return [cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in cells]


def _are_rows(lines: list[str], header: Header, *, is_valid: bool) -> bool:
    """Whether lines that a quote has joined are really each a row.

    A validly quoted cell may itself hold a table, so there the lines must be split by tabs or numbered in sequence.
    """
    rows = [_literal(line, header) for line in (lines if is_valid else lines[:2]) if line.strip()]
    if len(header.names) < 2 or len(rows[0]) != len(header.names) or any(len(row) < len(rows[0]) for row in rows):
        return False
    if not is_valid:
        return True
    if header.delimiter == "\t":
        return all(len(row) == len(rows[0]) for row in rows)
    numbers = [count(row[0]) for row in rows]
    return len(rows) > 1 and numbers == [(numbers[0] or 0) + step for step in range(len(rows))]


def _rows(lines: _Lines, header: Header) -> Iterator[list[str]]:
    """Many programs write tables without quoting, and a cell that opens with a quote must not swallow later rows."""
    strict, lenient = (
        csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.padded, strict=each)
        for each in (True, False)
    )
    while True:
        lines.begin_row()
        try:
            row: list[str] | None = next(strict)
        except StopIteration:
            return
        except csv.Error:
            row = None
        is_doubtful = row is None or any(line.strip() for line in lines.row[1:])
        if is_doubtful and _are_rows(lines.row, header, is_valid=row is not None):
            lines.take_back(keep=1)
            row = _literal(lines.row[0], header)
        elif row is None:
            lines.take_back()
            row = next(lenient)
        yield row


def _record(header: Header, repeated: set[str], texts: list[str | None]) -> dict[str, Any]:
    """Jira repeats a column for each label and comment; such a column holds a list."""
    record: dict[str, Any] = {name: [] if name in repeated else None for name in header.names if name}
    for place, (name, cell) in enumerate(zip(header.names, texts, strict=False), 1):
        if not cell or not cell.strip():
            continue
        if name in repeated:
            record[name].append(cell)
        else:  # A column without a name of its own may still hold text, which the user must be able to ask for.
            record[name if name and record[name] is None else _unnamed(place)] = cell
    return record


def _fault(row: list[str], texts: list[str | None], width: int, *, ran_out: bool) -> str | None:
    """What is wrong with a row, if anything. `texts` are its cells as `mended` gives them."""
    if None in texts:
        return say("Bytes of another encoding; name it with --encoding (gbk, utf-16).")
    if ran_out:
        return say("A quote opens in this row and never closes, so the rest is unread.")
    if "".join(row[width:]).strip() or (len(row) == 1 and width > 2):
        return say("The header has {header} cells and this row {row}.", header=width, row=len(row))
    return None


def _records(path: Path, encoding: str, header: Header, columns: Mapping[str, str]) -> Rows:
    is_faq, width, last = is_question_file(columns), len(header.names), header.names[-1]
    wordings = parts_of(columns.get("body", ""), header.names) if is_faq else []
    may_repeat = {
        *parts_of(columns.get("labels", ""), header.names),
        *(wordings if is_faq else parts_of(columns.get("comments", ""), header.names)),
    }
    repeated = {name for name in may_repeat if name and header.names.count(name) > 1}
    # FastGPT goes on with a question's other wordings past the end of the header.
    has_tail = last in wordings and bare(last).startswith(("index", "相似", "similar"))
    with open_bytes(path) as file, _long_cells():
        lines = _Lines(io.TextIOWrapper(file, encoding=encoding, errors="surrogateescape", newline=""))
        try:
            for row in _rows(lines, header):
                cells = tuple(cell.strip() for cell in row)
                is_fence = len(cells) == 1 and cells[0].startswith("```")  # around a table that was copied from a chat
                if lines.start <= header.line or not any(cells) or cells == header.names or is_fence:
                    continue
                if has_tail and len(row) > width:
                    row[width - 1 :] = ["\n".join(filter(None, cells[width - 1 :]))]
                texts = list(map(mended, row))
                fault = _fault(row, texts, width, ran_out=lines.ran_out)
                yield lines.start, Skip(BROKEN, fault) if fault else _record(header, repeated, texts)
        except UnicodeError:
            raise undecodable(encoding) from None
        except csv.Error as error:
            problem = say("is not valid CSV at line {line} ({error}); correct that row.", line=lines.start, error=error)
            raise FileError(problem) from None


def _join_wordings(rows: Rows, body: str) -> Rows:
    """Chatbots' sheets give a question's other wordings in the rows below it, and leave the other cells empty."""
    held: tuple[int, Any] | None = None
    for line, row in rows:
        if held and isinstance(row, dict) and isinstance(held[1], dict):
            filled = [name for name in row if row[name]]
            if set(filled) <= set(parts_of(body, row)):
                held[1].update({name: [*texts_in(held[1].get(name)), row[name]] for name in filled})
                continue
        if held:
            yield held
        held = line, row
    if held:
        yield held


def read_table(path: Path, encoding: str, header: Header, options: Options, *, is_faq: bool) -> Iterator[Item]:
    guessed = {} if options.columns.keys() & {"title", "body", "answer"} else _guess_columns(header)
    options = replace(options, columns={**guessed, **options.columns})
    _check_header(header, options.columns)
    columns = match_columns(header.names, options.columns)

    def rows() -> Rows:
        records = _records(path, encoding, header, columns)
        return _join_wordings(records, columns["body"]) if is_question_file(columns) and "body" in columns else records

    yield from Records(rows, options, is_table=True, is_faq=is_faq)
    is_obvious = header.is_missing and any(is_question(cell) for row in header.below for cell in row)
    if guessed and not is_obvious:
        warning = say(
            "The column {title!r} was read as the question and {answer!r} as its answer; --map names others.", **guessed
        )
        yield Skip(None, warning)
