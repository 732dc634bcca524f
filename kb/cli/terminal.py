"""Writing to a terminal or a pipe. Everything that a command prints passes through here, so issue text stays text."""

import io
import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, TextIO
from unicodedata import combining, east_asian_width

from kb.cli.language import local
from kb.language import say
from kb.printable import one_line, printable, printable_json
from kb.results import Progress
from kb.text.patterns import lazy

MAX_WIDTH = 110  # longer lines of prose are hard to read
LINE_CHARS = 300  # the most that is shown of a title or another single line of issue text
SECONDS_BETWEEN_LINES = 10.0  # of progress in a log file
DOT = " · "  # stands between the facts on one line
_COLOURS = {"strong": "1", "quiet": "2", "error": "31", "good": "32", "note": "33", "link": "34", "code": "36"}
# Where a line may break: at spaces, and after a Chinese character unless punctuation follows.
_PIECE = lazy(r"\s+|[\u2e80-\ud7af\uf900-\uffef][，。、；：！？）”]?|[^\s\u2e80-\ud7af\uf900-\uffef]+")

Span = tuple[str, str]  # a text and its style: a key of _COLOURS, or "" for none


def cells(text: str) -> int:
    """How many columns `text` takes."""
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in text if not combining(char))


def padded(text: str, width: int) -> str:
    """`text` in the spoken language, filled to that many columns."""
    text = local(text)
    return text + " " * (width - cells(text))


def day(time: datetime | None) -> Span:
    return (f"{time:%Y-%m-%d}" if time else ""), "quiet"


def dotted(facts: Iterable[Span]) -> list[Span]:
    spans: list[Span] = []
    for text, style in facts:
        if text:
            spans += [(DOT, "quiet"), (text, style)]
    return spans[1:]


def _pieces(text: str, style: str) -> list[str]:
    """The parts of a text between which a line may break. Code stays on one line, so that it can be copied."""
    if style == "code":
        return [text]
    return re.findall(r"\s+|\S+", text) if text.isascii() else _PIECE.findall(text)


def _wrapped(spans: Iterable[Span], width: int) -> Iterator[list[Span]]:
    """Lines of at most `width` columns. A longer word, such as a link, is left whole so that it can be copied."""
    line: list[Span] = []
    used = 0
    for style, run in groupby(spans, key=lambda span: span[1]):
        for piece in _pieces("".join(text for text, _ in run), style):
            size = cells(piece)
            ends_long_word = used > width and piece in (".", ",")
            if used and used + size > width and not (piece.isspace() or ends_long_word):
                last_text, last_style = line.pop()
                yield [*line, (last_text.rstrip(), last_style)]
                line, used = [], 0
            if line and line[-1][1] == style:
                piece = line.pop()[0] + piece
            line.append((piece, style))
            used += size
    yield line


def _colour_is_welcome() -> bool:
    # The old Windows console, which sets neither variable, would print the codes.
    if sys.platform == "win32" and not {"TERM", "WT_SESSION"} & set(os.environ):
        return False
    return os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")


class Screen:
    """One output stream. On a terminal it wraps and colours; in a pipe each line stays one plain line.

    A phrase of the catalogue comes out in the spoken language.
    """

    def __init__(self, stream: TextIO | None = None) -> None:
        self.stream = stream = stream or sys.stdout
        self.is_terminal = stream.isatty()
        self.is_coloured = self.is_terminal and _colour_is_welcome()
        self.width = MAX_WIDTH
        if self.is_terminal:
            with suppress(OSError):  # Windows calls NUL a terminal, but it has no size
                self.width = min(os.get_terminal_size(stream.fileno()).columns or MAX_WIDTH, MAX_WIDTH)

    def _painted(self, text: str, style: str) -> str:
        return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if style and text and self.is_coloured else text

    def spans(self, spans: Sequence[Span], indent: str = "", *, label: Span | None = None, wrap: bool = True) -> None:
        """One line of styled texts. `label` stands in the place of its first `indent`."""
        clean = [(printable(local(text)).replace("\n", " "), style) for text, style in spans]
        room = self.width - len(indent)
        must_wrap = wrap and self.is_terminal and sum(cells(text) for text, _ in clean) > room
        lines = _wrapped(clean, room) if must_wrap else [clean]
        for number, line in enumerate(lines):
            margin = self._painted(*label) if label and number == 0 else indent
            self.stream.write((margin + "".join(self._painted(*span) for span in line)).rstrip() + "\n")

    def line(self, text: str = "", style: str = "", indent: str = "") -> None:
        self.spans([(text, style)], indent)

    def facts(self, facts: Iterable[Span], indent: str = "") -> None:
        """One line of the facts that are not empty, with dots between them."""
        self.spans(dotted(facts), indent)

    def heading(self, number: int, title: str, *facts: Span) -> str:
        """The first line of an entry in a numbered list. Returns the indent for the entry's other lines."""
        label = f"{number}. "
        indent = " " * len(label)
        self.spans(dotted([(one_line(title, LINE_CHARS), "strong"), *facts]), indent, label=(label, "strong"))
        return indent

    def fix_link(self, url: str | None, indent: str = "") -> None:
        """The link to the pull request or commit that fixed a thread, if there is one."""
        if url:
            self.spans([(say("Fix: "), "quiet"), (url, "link")], indent, wrap=False)

    def verbatim(self, text: str, style: str = "", indent: str = "") -> None:
        """Lines that must keep their shape, such as code."""
        lines = printable(text).split("\n")
        self.stream.write("".join((indent + self._painted(line, style)).rstrip() + "\n" for line in lines))


def tell(message: str, style: str = "") -> None:
    """One line on standard error."""
    Screen(sys.stderr).spans([(one_line(local(message)), style)], wrap=False)


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(printable_json(value, indent=2))


class _ProgressLines:
    """Progress for a log file: a line now and then, and none for work that is over quickly."""

    def __init__(self) -> None:
        self._last_line = time.monotonic()
        self._stage, self._started, self._done_at_start = "", 0.0, 0

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if stage != self._stage or done < self._done_at_start:
            self._stage, self._started, self._done_at_start = stage, now, done
        if now - self._last_line < SECONDS_BETWEEN_LINES:
            return
        self._last_line = now
        amount = say("{done:,} of {total:,}", done=done, total=total) if total else f"{done:,}"
        if total and self._done_at_start < done < total:
            left = (now - self._started) * (total - done) / (done - self._done_at_start)
            amount = say("{amount}, {time} left", amount=amount, time=timedelta(seconds=round(left)))
        tell(say("{stage}: {amount}", stage=stage, amount=amount))


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
    )

    def show(stage: str, done: int, total: int | None) -> None:
        stage = one_line(local(stage))
        amount = f"{done:,}/{total:,}" if total else f"{done:,}" if done else ""
        task = bar.tasks[0] if bar.tasks else None
        if task and task.description == stage and task.completed <= done:
            bar.update(task.id, completed=done, total=total, amount=amount)
            return
        if task:
            bar.remove_task(task.id)
        bar.add_task(stage, completed=done, total=total, amount=amount)

    with bar:
        yield show


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A `Progress` to hand to the library: a bar with the time left on a terminal, else plain lines."""
    if sys.stderr.isatty():
        with _progress_bar() as show:
            yield show
    else:
        yield _ProgressLines()


class _LogLines(logging.Handler):
    """Shows what the library logs, in the spoken language."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info and record.exc_info[1]
        message = local(record.msg)
        if isinstance(record.args, tuple) and record.args:
            message %= tuple(local(each) if isinstance(each, str | Exception) else each for each in record.args)
        message += f" ({cause!r})" if cause else ""
        try:
            tell(message, "note" if record.levelno >= logging.WARNING else "")
        except OSError:
            self.handleError(record)


def _holds_chinese(encoding: str) -> bool:
    return "错误".encode(encoding, "ignore").decode(encoding) == "错误"


def prepare_streams() -> None:
    """Let no character fail to print, and show what the library logs."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller, as with `>&-`
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            # A locale that claims ASCII is nearly always an unconfigured container in front of a UTF-8 terminal.
            # Western Windows gives a pipe cp1252, in which Chinese would become question marks.
            is_narrow = stream.encoding == "ascii" or not (stream.isatty() or _holds_chinese(stream.encoding))
            encoding = "utf-8" if is_narrow else None
            # By line, so that results and notes keep their order when both go to one file.
            stream.reconfigure(encoding=encoding, errors="replace", line_buffering=True)
    logger = logging.getLogger("kb")
    logger.handlers = [_LogLines()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
