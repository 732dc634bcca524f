"""The records in a stream of JSON, however it is laid out: lines, arrays, pages of arrays, or one after another.

A streaming parser such as ijson stops for good at the first error, cannot say its line, and refuses the NaN that
Python writes for an empty cell. Here `json` decodes record by record, so that a broken one costs only itself.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from kb.language import say
from kb.limits import MAX_RECORD_BYTES
from kb.sources.items import BROKEN, CUT_SHORT, Rows, Skip
from kb.sources.streams import CHUNK_BYTES, UNDECODED, FileError

# The keys under which an API or a script puts its list of records.
_TRACKER_KEYS = ("nodes", "bugs", "topics", "latest_posts")  # GraphQL's, Bugzilla's and Discourse's
LIST_KEYS = ("items", "issues", "threads", "discussions", "data", "results", "records", "rows", *_TRACKER_KEYS)
BESIDE_KEYS = ("comments", "replies", "notes", "answers", "discussions")  # of lists that may follow that one

_LOOKAHEAD = 2048  # This is enough for the opening of an envelope, and for any line's indent.
_LONGEST_TOKEN = 12  # An error this near the buffer's end may only be a token that is cut in two.
# What may stand between records. JSON that was copied from a chat or a manual brings backticks and comments along.
_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a\x1e]|```\w*|//[^\n]{0,1000}\n)*+")
# An envelope is an object that only wraps the records: {"total": 2, "items": [
_ENVELOPE = re.compile(
    r'\{\s*+(?:"(?!title"|body")[\w$@-]++"\s*+:\s*+(?:"[^"\\\n]*+"|[\w.+-]++)\s*+,\s*+)*+'
    rf'"(?:{"|".join(LIST_KEYS)})"\s*+:\s*+(?=\[)'
)
_TEXTS = re.compile(r'\[\s*+"')
_FIRST_KEY = re.compile(r'\{\s*+("\w{1,40}")')
_DECODER = json.JSONDecoder()


class _BrokenError(Exception):
    """One record cannot be read. The message says why."""


class _Scanner:
    """A place in a stream of text, of which only the part near that place is in memory."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._text = "\n"
        self._at = 0
        self._ended = False
        self.failure: FileError | None = None  # what ended the stream early
        self.line = 0
        self.indent: int | None = None  # of the current line, while only spaces have been passed on it

    def _fill(self, wanted: int) -> None:
        """Hold `wanted` characters ahead, if the stream has them."""
        size = len(self._text) - self._at
        if size >= wanted or self._ended:
            return
        parts = [self._text[self._at :]]
        try:
            while size < wanted:
                parts.append(next(self._chunks))
                size += len(parts[-1])
        except StopIteration:
            self._ended = True
        except FileError as error:
            self._ended, self.failure = True, error
        self._text, self._at = "".join(parts), 0

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def peek(self) -> str:
        """Pass what stands between records, and return the next character, or "" at the end."""
        self.indent = None
        while True:
            self._fill(_LOOKAHEAD)
            gap = _BETWEEN.match(self._text, self._at)
            if not gap or not gap[0]:
                return self._text[self._at : self._at + 1]
            _, newline, spaces = gap[0].replace("\ufeff", "").rpartition("\n")
            if newline or self.indent is not None:
                self.indent = len(spaces) + (0 if newline else self.indent or 0)
            self._move(gap.end())

    def step(self) -> None:
        self._at += 1

    def at_texts(self) -> bool:
        """Whether a list of texts begins here, such as a question with its answer. That is one record."""
        return bool(_TEXTS.match(self._text, self._at))

    def enter_envelope(self) -> bool:
        found = _ENVELOPE.match(self._text, self._at, self._at + _LOOKAHEAD)
        if found:
            self._move(found.end())
        return bool(found)

    def leave_envelope(self) -> list[Any]:
        """Read the members that follow an envelope's list as an object of their own. Returns the comments there."""
        self._text, self._at = '{"":0' + self._text[self._at :], 0
        rest = self.value()
        return [each for key in BESIDE_KEYS if isinstance(rest.get(key), list) for each in rest[key]]

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if self._ended or not is_cut:
                    why = error.msg.removesuffix(" at").lower()
                    raise _BrokenError(say("Not valid JSON ({why}).", why=why)) from None
            except (RecursionError, ValueError):
                raise _BrokenError(say("JSON that is nested too deeply or holds an endless number.")) from None
            held = len(self._text) - self._at
            if held > MAX_RECORD_BYTES:
                raise _BrokenError(say("A record may hold {limit:,} bytes; split this one.", limit=MAX_RECORD_BYTES))
            self._fill(min(2 * held, MAX_RECORD_BYTES) + 1)
        if UNDECODED.search(self._text, self._at, end):
            raise _BrokenError(say("Bytes of another encoding; name it with --encoding (gbk, utf-16)."))
        self._move(end)
        return value

    def recover(self, indent: int | None) -> bool:
        """Go on at the next record, if there is one: on a line that is indented no deeper than the broken one was.

        Where records share a line, the next one is known by having the same first key.
        """
        closer = rf"|[ \t]{{0,{indent - 1}}}\]" if indent else ""
        pattern = rf"\n(?=[ \t]{{0,{indent or 0}}}[^\s\]}}]{closer})"
        if indent is None and (key := _FIRST_KEY.match(self._text, self._at)):
            pattern += rf"|(?<=\}}), ?(?=\{{\s{{0,20}}{key[1]})"
        start = re.compile(pattern)
        while not (found := start.search(self._text, self._at)) and not self._ended:
            self._move(max(self._at, len(self._text) - _LOOKAHEAD))
            self._fill(CHUNK_BYTES)
        self._move(found.start() if found else len(self._text))
        if self._at > CHUNK_BYTES:  # `json` counts lines from the buffer's start for every error, so it is kept short.
            self._text, self._at = self._text[self._at :], 0
        return bool(found)


def json_values(chunks: Iterator[str]) -> Rows:
    """The records in the chunks that `text_chunks` gives."""
    scanner = _Scanner(chunks)
    depth, in_envelope = 0, False
    while char := scanner.peek():
        line, indent = scanner.line, scanner.indent and min(scanner.indent, _LOOKAHEAD // 2)
        try:
            if scanner.at_texts():
                yield line, scanner.value()
            elif char in "[]":
                scanner.step()
                depth = depth + 1 if char == "[" else max(depth - 1, 0)
                if in_envelope and not depth:
                    in_envelope = False
                    yield from ((line, each) for each in scanner.leave_envelope())
            elif not depth and char != "{":
                raise _BrokenError(say("Not a JSON object."))
            elif not depth and scanner.enter_envelope():
                in_envelope = True
            else:
                yield line, scanner.value()
        except _BrokenError as error:
            is_last = not scanner.recover(indent)
            if not (is_last and scanner.failure):
                yield line, Skip(BROKEN, error.args[0])
            if is_last or not indent:
                depth, in_envelope = 0, False
    if scanner.failure:
        yield scanner.line, Skip(CUT_SHORT, say("The file {why}", why=scanner.failure))
    elif depth:
        yield scanner.line, Skip(CUT_SHORT, say("The file ends inside an array; copy or export it again."))
