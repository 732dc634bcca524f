"""Getting a log back out of JSON, logfmt or an escaped string."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# The keys under which loggers, collectors, notebooks and web services put their text, in the order of reading.
_MESSAGES = ("log", "msg", "message", "event", "@m", "textpayload", "body", "error", "err", "detail", "reason")
_LEVELS = ("level", "levelname", "severity", "lvl", "log.level", "@l")
_CODES = ("code", "status", "errno", "error_code", "status_code")
_SEVERE = re.compile(r"err|fatal|crit|panic|[56]0$", re.IGNORECASE)  # pino and bunyan number their levels
_MAX_DEPTH = 12

_HINT = re.compile(r'\{\s*"|\\n|msg=')
_PAIR = re.compile(r'([\w.@-]{1,40})=("(?:[^"\\]|\\.)*+"|\S*)(?: +|$)')
# A Windows path has "\n" too, but never before these.
_ESCAPED_BREAK = re.compile(r"\\n(?:  |\\[tn]|Traceback|[\w.]{0,80}(?:Error|Exception)\b)|\\r\\n")
_SENTENCE = re.compile(r"[A-Za-z]{2} +[A-Za-z]{2}.*[A-Za-z]{3}|rror|xception")
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|x1b|[nrt\"'\\])")
_SIMPLE_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "x1b": "\x1b"}


def _texts(value: Any, depth: int = 0) -> Iterator[str]:
    """What a record has to say: its message, then whatever has several lines, such as a traceback."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, list):
        for item in value:
            yield from [item] if isinstance(item, str) else _texts(item, depth + 1)
    elif isinstance(value, dict):
        fields = {key.lower(): each for key, each in value.items()}
        said = [fields.pop(key).rstrip("\r\n") for key in _MESSAGES if isinstance(fields.get(key), str)]
        if said:
            message = ": ".join(_record(each, depth + 1) or each for each in dict.fromkeys(said))
            codes = [f" {key}={fields[key]}" for key in _CODES if isinstance(fields.get(key), int | str)]
            level = next((str(fields[key]) for key in _LEVELS if key in fields), "")
            is_severe = _SEVERE.match(level) or (not level and (depth or len(said) > 1 or "error" in value) and codes)
            label = "" if "\n" in message else "[ERROR] " if is_severe else "[INFO] " if level else ""
            yield label + message + "".join(codes)
        for key, each in fields.items():
            if isinstance(each, str):
                yield from [each] if "\n" in each.strip() or key.startswith(("exc", "stack", "stderr")) else []
            elif key in ("traceback", "text", "stack", "errors") or not _is_list_of_strings(each):
                yield from _texts(each, depth + 1)


def _is_list_of_strings(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, str) for item in value)


def _logfmt(line: str) -> dict[str, str]:
    fields, at = {}, 0
    while pair := _PAIR.match(line, at):
        fields[pair[1]], at = _unescaped(pair[2][1:-1]) if pair[2].startswith('"') else pair[2], pair.end()
    return fields if at == len(line) else {}


def _record(text: str, depth: int = 0) -> str:
    """The text in one JSON or logfmt record; empty for anything else."""
    text = text.strip()
    if text.startswith(("{", "[", '"')) and text.endswith(("}", "]", '"')):
        with suppress(ValueError, RecursionError):
            value = json.loads(text, strict=False)
            if isinstance(value, str):
                return value if "\n" in value else ""
            return "" if depth == 0 and _is_list_of_strings(value) else "\n".join(_texts(value, depth))
    return "\n".join(_texts(_logfmt(text), depth)) if "msg=" in text else ""


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        name = escape[0][1:]
        return chr(int(name[1:], 16)) if name[0] == "u" else _SIMPLE_ESCAPES.get(name, name)

    return _ESCAPE.sub(character, text)


def _unpacked_line(line: str) -> str:
    if not _HINT.search(line):
        return line
    if record := _record(line):
        return record
    lead, brace, rest = line.partition('{"')
    # Behind a time or a container's name; behind an error's own words, the JSON is part of that error.
    if brace and not _SENTENCE.search(lead[:200]) and (record := _record(brace + rest)):
        return record
    return _unescaped(line) if _ESCAPED_BREAK.search(line) else line


def unpack(text: str) -> str:
    """With each structured record replaced by its text. Other JSON, such as a configuration, stays."""
    if not _HINT.search(text):
        return text
    return _record(text) or "\n".join(map(_unpacked_line, text.split("\n")))
