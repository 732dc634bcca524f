"""Getting a log back as it was printed: out of JSON or escapes, unwrapped, and cut down if it is huge."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from kb.text.errors import find_error, find_frame
from kb.text.normalise import plain, split_prefix, without_digits
from kb.text.patterns import lazy

MAX_CHARS = 100_000
_HEAD, _TAIL = 5_000, 15_000  # characters that are always kept
_BEFORE, _AFTER = 40, 12  # Lines kept around an error: a traceback precedes it, and a C++ stack follows it.
_LINE_CHARS = 1_000
# Millions of lines cannot each be scored, so those in the middle need one of these to be looked at.
_CUE = lazy(
    r"err|exception|fail|fatal|panic|abort|assert|fault|sig[a-z]{3}|signal|exit|kill|not |no |n't|cannot|unable"
    r"|undefined|unresolved|denied|refused|invalid|illegal|warn|what\(|termin|memory|overflow|core d|timed? ?out|out of"
    r"|错|失败|异常|无法|不能|找不到|没有那|不是内部|杀死|放弃|不足|拒绝|非法|崩溃"
)

# The keys under which loggers, collectors, notebooks and web services put their text, in the order of reading.
_MESSAGES = ("log", "msg", "message", "event", "@m", "textpayload", "body", "error", "err", "detail", "reason")
_LEVELS = ("level", "levelname", "severity", "lvl", "log.level", "@l")
_CODES = ("code", "status", "errno", "error_code", "status_code")
_SEVERE = lazy(r"err|fatal|crit|panic|[56]0$", re.IGNORECASE)  # The loggers pino and bunyan number their levels.
_MAX_DEPTH = 12
_CAUSES = ("cause", "caused_by", "causedby", "innerexception", "inner_exception", "innererror", "inner", "previous")

# The labels of an error's type and of its message, as keys of a record or as fields of a written report.
_OF_ERROR = r"(?:exception|error|err|exc|fault|e)[ ._-]?"
_TYPE_LABEL = lazy(
    rf"({_OF_ERROR})?(?:type|class(?:name)?|name|kind)|(异常|错误)(?:类型|名称|类)?|(exception|error)", re.IGNORECASE
)
_MESSAGE_LABEL = lazy(
    rf"({_OF_ERROR})?(?:message|msg|value|text|description|reason)|(异常|错误|报错)(?:信息|消息|描述|内容|详情)",
    re.IGNORECASE,
)
_TYPE = lazy(r"[A-Za-z_][\w.:$\\]{2,120}")
_ERROR_WORD = lazy(r"error|exception|fault", re.IGNORECASE)
_FIELD = lazy(r"[-*|>\s\"]{0,20}(?P<label>[^\W\d][\w .-]{0,24}?)[*\" ]{0,4}[:：|=][*\s]{0,20}(?P<value>.{0,1000})")
_FIELD_HINT = lazy(r"(?:essage|alue|msg|eason|escription|信息|消息|描述|内容|详情)[*\" ]{0,4}[:：|=]")
_LABEL_CHARS = 60
_FIELD_GAP = 4  # the most lines between a type and its message
_JSON_BLOCK = lazy(r"^\{ *\r?\n(?:[ \t].*\n)++\}", re.MULTILINE)

# A text without one of these holds no record and no escaped line end.
_HINT = lazy(r'\{\s*"|\\n|msg=')
_PAIR = lazy(r'([\w.@-]{1,40})=("(?:[^"\\]|\\.)*+"|\S*)(?: +|$)')
# A Windows path has "\n" too, but never before these.
_ESCAPED_BREAK = lazy(r"\\n(?:  |\\[tn]|Traceback|[\w.]{0,80}(?:Error|Exception)\b)|\\r\\n")
_SENTENCE = lazy(r"[A-Za-z]{2} +[A-Za-z]{2}.*[A-Za-z]{3}|rror|xception")
_ESCAPE = lazy(r"\\(?:u[0-9a-fA-F]{4}|x1b|[nrt\"'\\])")
_SIMPLE_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "x1b": "\x1b"}

# The widths at which a terminal, a mail program or a formatter breaks lines.
_USUAL_WIDTHS = (60, 64, 70, 72, 76, 78, 79, 80, 90, 100, 110, 120, 132, 140, 150, 160, 200)
_WORD_WRAP_WIDTHS = (60, 72, 80, 100, 120)
_TERMINAL_WIDTHS = (80, 100, 120)
_MIN_WIDTH, _MAX_WIDTH = 40, 320
_MIN_BREAKS = 3  # Fewer lines than this may reach an unusual width by chance.

_FENCES = lazy(r"(^ *```.*\n?)", re.MULTILINE)
_IS_LOG = lazy(r"rror|ERROR|xception|ail(?:ed|ure)|atal|annot |not found|anic|错误|失败")
_STARTS_ANEW = lazy(r"\s*(?:$|```|Traceback|File \"|[\w.]+(?:Error|Exception|Warning):|[-=*#_^~]{4})|  |\t|[-*] ")
_NEW_MESSAGE = lazy(r"[\w-]{3,}(?:\[\d+\])?: |\S+:\d+:|[A-Z][a-z]+\b|\d+ \w")
_RULE = lazy(r"(?:[-=*#_^~|+]{3}|[\u2500-\u257f])\s*$")
_OUTPUT = lazy(r": |[/\\[(_]")


def excerpt(text: str) -> str:
    """At most `MAX_CHARS` of a text: its start, its end, and its strongest errors with the lines around them."""
    if len(text) <= MAX_CHARS:
        return text
    if text.count("\n") < len(text) // _LINE_CHARS:  # It may be a whole log in one JSON string.
        text = unpack(text)
        if len(text) <= MAX_CHARS:
            return text

    # The cuts fall between lines where there are any near.
    start = text.rfind("\n", 0, _HEAD) + 1 or _HEAD
    end = text.find("\n", len(text) - _TAIL, len(text) - _TAIL // 2) + 1 or len(text) - _TAIL
    middle = _around_errors(_short_lines(text[start:end]), room=MAX_CHARS - _HEAD - _TAIL - 2)
    return "\n".join([text[:start], *middle, text[end:]])


def _short_lines(text: str) -> list[str]:
    """The lines that are not empty. A long one comes in pieces that overlap, so that one holds its error whole."""
    return [
        line[at : at + _LINE_CHARS]
        for line in text.splitlines()
        for at in range(0, len(line), _LINE_CHARS // 2 if len(line) > _LINE_CHARS else _LINE_CHARS)
    ]


def _around_errors(lines: list[str], room: int) -> list[str]:
    """The lines around the strongest and the latest errors, in `room` characters."""
    # Training logs repeat a few lines with other numbers; only the last of each kind is examined.
    kinds = {without_digits(line): place for place, line in enumerate(lines)}
    errors = []
    for kind, place in kinds.items():
        if _CUE.search(kind.lower()):
            line, severe = split_prefix(plain(lines[place]).strip())
            if strength := find_error(line, bool(severe))[0]:
                errors.append((strength, place))
    kept: set[int] = set()
    for _, place in sorted(errors, reverse=True):
        around = set(range(max(0, place - _BEFORE), min(len(lines), place + _AFTER))) - kept
        room -= sum(len(lines[each]) + 1 for each in around)
        if room < 0:
            break
        kept |= around
    return [lines[place] for place in sorted(kept)]


def _is_error_type(label: str, name: str, context: str = "") -> bool:
    """Whether a field gives an error's type. Many things have a type, so its label, value or context must say so."""
    found = _TYPE_LABEL.fullmatch(label)
    return bool(found and _TYPE.fullmatch(name) and (found.lastindex or _ERROR_WORD.search(f"{name} {context}")))


def _pop_error(fields: dict[str, Any], path: str) -> str:
    """Take an exception's type and message out of a record, and give the line that its traceback would end in."""
    texts = {key: each for key, each in fields.items() if isinstance(each, str)}
    kind = next((key for key, each in texts.items() if _is_error_type(key, each, path)), None)
    messages = [found for key in texts if (found := _MESSAGE_LABEL.fullmatch(key))]
    if kind is None or not messages:
        return ""
    label = max(messages, key=lambda found: bool(found.lastindex))[0]  # "error_message" goes before "message".
    name, message = fields.pop(kind), fields.pop(label)
    return str(message if message.startswith(name) else f"{name}: {message}")


def _pop_message(fields: dict[str, Any], depth: int) -> tuple[str, str] | None:
    """Take a record's message out of it, and give the level to print before it and the message with its codes."""
    has_error_field = "error" in fields
    said = [fields.pop(key).rstrip("\r\n") for key in _MESSAGES if isinstance(fields.get(key), str)]
    if not said:
        return None
    message = ": ".join(_record(each, depth + 1) or each for each in dict.fromkeys(said))
    codes = "".join(f" {key}={fields[key]}" for key in _CODES if isinstance(fields.get(key), int | str))
    level = next((str(fields[key]) for key in _LEVELS if key in fields), "")
    if "\n" in message:
        label = ""
    elif level:
        label = "[ERROR] " if _SEVERE.match(level) else "[INFO] "
    else:  # A web service's error has no level, but it has a code.
        label = "[ERROR] " if codes and (depth or len(said) > 1 or has_error_field) else ""
    return label, message + codes


def _texts(value: Any, depth: int = 0, path: str = "", *, is_cause: bool = False) -> Iterator[str]:
    """What a value of JSON has to say, as a log would print it. `path` is the last two keys that lead to it."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, dict):
        yield from _texts_of_record({key.lower(): each for key, each in value.items()}, depth, path, is_cause=is_cause)
    elif isinstance(value, list):
        # Sentry lists a chain from its cause outwards, and other services from its wrapper inwards.
        is_chain = path.endswith(("exception values", "exceptions", "chain"))
        for at, item in enumerate(value[::-1] if path == "exception values" else value):
            if isinstance(item, str):
                yield item
            else:
                yield from _texts(item, depth + 1, path, is_cause=is_chain and at > 0)


def _texts_of_record(fields: dict[str, Any], depth: int, path: str, *, is_cause: bool) -> Iterator[str]:
    """A record's message and its exception, then whatever has several lines, such as a traceback."""
    fields.pop("breadcrumbs", None)  # Sentry keeps here what happened earlier, other errors included.
    link = "Caused by: " if is_cause else ""
    error = _pop_error(fields, path)
    if said := _pop_message(fields, depth):
        label, message = said
        yield message if error else label + link + message
    if error:
        yield f"[ERROR] {link}{error}"
    for key, each in fields.items():
        if isinstance(each, str):
            if "\n" in each.strip() or key.startswith(("exc", "stack", "stderr")):
                yield each
        elif key in ("traceback", "text", "stack", "errors") or not _is_list_of_strings(each):
            yield from _texts(each, depth + 1, f"{path.rpartition(' ')[2]} {key}", is_cause=key in _CAUSES)


def _is_list_of_strings(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, str) for item in value)


def _logfmt(line: str) -> dict[str, str]:
    """The fields of a line such as `level=error msg="no route"`; none if the line has anything else."""
    fields, at = {}, 0
    while pair := _PAIR.match(line, at):
        key, value = pair.groups()
        fields[key] = _unescaped(value[1:-1]) if value.startswith('"') else value
        at = pair.end()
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


def _unpacked_block(block: re.Match[str]) -> str:
    """Indented JSON amid other text is replaced only if it holds an error."""
    record = _record(block[0])
    return record if "[ERROR] " in record else block[0]


def unpack(text: str) -> str:
    """The text with each structured record replaced by what it says. Other JSON, such as a configuration, stays."""
    if not _HINT.search(text):
        return text
    if whole := _record(text):
        return whole
    text = _JSON_BLOCK.sub(_unpacked_block, text)
    return "\n".join(map(_unpacked_line, text.split("\n")))


def _field(line: str) -> tuple[str, str]:
    """The label and the value of a line such as "**Exception Type:** KeyError", or two empty strings."""
    if not (found := _FIELD.match(line)):
        return "", ""
    label, value = found["label"], found["value"].strip("*`| \t")
    if _TYPE_LABEL.fullmatch(label):
        value = value.partition(" at /")[0]  # Django adds the page's path to the type.
    return label, value.rstrip(",").strip('"') if '":' in line else value


def join_fields(text: str) -> str:
    """The text with an error's labelled type and message joined into the line that a traceback would end in."""
    if "\n" not in text or not _FIELD_HINT.search(text):
        return text
    lines = text.split("\n")
    for at in range(len(lines)):
        if not _FIELD_HINT.search(lines[at], 0, _LABEL_CHARS):
            continue
        label, message = _field(lines[at])
        if not _MESSAGE_LABEL.fullmatch(label) or (type_at := _type_near(lines, at)) is None:
            continue
        name = _field(lines[type_at])[1]
        if not message and type_at < at < len(lines) - 1 and not lines[at + 1].startswith("```"):
            message, lines[at + 1] = lines[at + 1].strip(), ""
        lines[type_at], lines[at] = f"[ERROR] {name}: {message.removeprefix(f'{name}: ')}", ""
    return "\n".join(lines)


def _type_near(lines: list[str], at: int) -> int | None:
    """The nearest line above `at`, or else below it, that gives an error's type."""
    above = reversed(range(max(0, at - _FIELD_GAP), at))
    below = range(at + 1, min(at + 1 + _FIELD_GAP, len(lines)))
    return next((near for near in (*above, *below) if _is_error_type(*_field(lines[near]))), None)


def _columns(line: str) -> int:
    """The line's width in a terminal. GBK has two bytes for each character that is two columns wide."""
    return len(line.encode("gbk", "replace"))


def _may_continue(line: str, following: str) -> bool:
    """Whether nothing shows that the second line starts something new."""
    return not (
        _STARTS_ANEW.match(following)
        or _RULE.search(line[-8:])
        or line[:4] == following[:4]
        or split_prefix(following)[1] is not None
        or find_frame(following) is not None
    )


def _is_unfinished(line: str, following: str) -> bool:
    """Whether a line reads as if it went on. Every text has a longest line, so one full line alone shows nothing."""
    return not line.endswith((".", ":", ")", "!", ";")) and not _NEW_MESSAGE.match(following)


def _cuts(lines: list[str], sizes: list[int], width: int, slack: int) -> dict[int, str]:
    """Where lines were cut at exactly this width, as terminals do, and what joins each to the next."""
    full = [at for at, size in enumerate(sizes[:-1]) if size >= width - slack]
    cuts = {at: "" for at in full if _may_continue(lines[at], lines[at + 1])}
    kinds = {without_digits(lines[at]) for at in cuts}  # Copies of one line are equally long anyway.
    is_sure = len(kinds) >= (2 if width in _USUAL_WIDTHS else _MIN_BREAKS) or (
        width in _TERMINAL_WIDTHS and any(_is_unfinished(lines[at], lines[at + 1]) for at in cuts)
    )
    return cuts if is_sure and 2 * len(cuts) >= len(full) else {}


def _breaks(lines: list[str], sizes: list[int], width: int) -> dict[int, str]:
    """Where lines were broken between words, since the next would not fit, and what joins each to the next."""
    breaks = {}
    for at, size in enumerate(sizes[:-1]):
        line, following = lines[at], lines[at + 1]
        word = following.partition(" ")[0]
        is_full = size > 0 and size + 1 + len(word) > width
        if is_full and (at - 1 in breaks or _OUTPUT.search(line)) and _may_continue(line, following):
            was_split = size == width and len(line.rpartition(" ")[2] + word) > width
            breaks[at] = "" if was_split or line.endswith((" ", "-")) else " "
    is_sure = len(breaks) >= _MIN_BREAKS or (
        width in _TERMINAL_WIDTHS
        and any(sizes[at] > 0.75 * width and _is_unfinished(lines[at], lines[at + 1]) for at in breaks)
    )
    return breaks if is_sure else {}


def _joints(lines: list[str], measure: Callable[[str], int]) -> dict[int, str]:
    """The places of the lines that go on in the next, with what joins them, when `measure` gives a line's width."""
    sizes = list(map(measure, lines))
    width = max(sizes)
    if not _MIN_WIDTH <= width <= _MAX_WIDTH:
        return {}
    cuts = _cuts(lines, sizes, width, slack=1 if measure is _columns else 0)  # A wide character may not fit.
    usual = next((each for each in _WORD_WRAP_WIDTHS if width <= each), None)
    breaks = _breaks(lines, sizes, usual) if usual else {}
    return cuts if 2 * len(cuts) >= len(breaks) else breaks


def _unwrapped(block: str) -> str:
    lines = block.split("\n")
    if len(lines) < 2 or max(map(len, lines)) > _MAX_WIDTH or not _IS_LOG.search(block):
        return block
    joints = _joints(lines, len)
    if not block.isascii():
        joints = max(joints, _joints(lines, _columns), key=len)
    return "".join(line + joints.get(at, "\n") for at, line in enumerate(lines))[:-1]


def _is_wrapped_whole(text: str) -> bool:
    """Whether the prose was wrapped along with the code blocks."""
    sizes = list(map(len, text.split("\n")))
    width = next((each for each in _TERMINAL_WIDTHS if each - 2 <= max(sizes) <= each), None)
    return width is not None and sum(size > width - 3 for size in sizes) >= _MIN_BREAKS


def unwrap(text: str) -> str:
    """The text with its wrapped lines joined again.

    A wrapped log gives itself away by lines that reach one width and never pass it. Each code block is one log.
    """
    if "\n" not in text:
        return text
    if "```" not in text or _is_wrapped_whole(text):
        return _unwrapped(text)
    # The parts are: prose, fence, code, fence, prose, and so on.
    return "".join(_unwrapped(part) if at % 4 == 2 else part for at, part in enumerate(_FENCES.split(text)))
