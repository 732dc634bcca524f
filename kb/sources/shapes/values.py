"""Reading the single values of a record, such as texts, dates and statuses, as loosely as dumps write them."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from kb.errors import InputError
from kb.language import say
from kb.threads import to_time

Record = Mapping[str, Any]

WORDS: dict[str, dict[str, list[str]]] = {
    table: {name: words.split() for name, words in lists.items()}
    for table, lists in tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8")).items()
}

MAX_TITLE_CHARS = 256  # GitHub's limit
_MAX_DIGITS = 17  # SQLite's integers end at 19 digits, so a longer number is kept as text.
TEXT_KEYS = ("body", "text", "content", "comment", "message", "note", "内容")  # where a comment has its text
_INNER_KEYS = (*TEXT_KEYS, "question", "answer", "input", "output", "query", "response")
_SENTENCE = re.compile(r"[^\W\d] \S+ [^\W\d]|[\u4e00-\u9fff]{4}")
_MORE_THAN_A_NAME = re.compile(r"\S +\S+ +\S|[\u4e00-\u9fff]{7}|\w[?？。！!，]|\w \S+\.$")
_REMARK = re.compile(r"[(（\[【][^()（）\[\]【】]*[)）\]】]")

NAMES_A_FAQ = re.compile(
    r"faq|(?<![a-z])q(?: ?& ?|[-_]and[-_])a(?![a-z])|frequently.asked|troubleshooting|questions.and.answers|"
    r"(?:common|known).(?:questions|problems|issues|errors)|常[见見](?:问题|問題|错误|报错)|问答|疑难|答疑|故障排[查除]|问题汇总",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    r"[?？](?:\W*$| [A-Z(])|？|^(?:how (?:do|does|can|to|should)|why (?:do|does|is|are|am|can)|can i|what if) |"
    r"如何|怎[么样]|为什么|为何|是否|能否|[吗呢]$",
    re.IGNORECASE,
)
_SAMPLE_CHARS = 2000  # of a long text, to tell what kind of text it is

_REASON_OF = {word: reason for reason, words in WORDS["reasons"].items() for word in words}
_STATE_OF = dict.fromkeys(_REASON_OF, "closed") | {
    word: state for state, words in WORDS["states"].items() for word in words
}
_STATUS_WORDS = {*_STATE_OF, *WORDS["cells"]["other_statuses"]}
_STATUS_PARTS = {*_STATUS_WORDS, *WORDS["cells"]["joining"]}
_SIGNS_FOR_NO = "-–—－/×✕✖✗✘❌☐□\ufe0f"
_MAX_STATUS_CHARS = 40

_MAX_DATE_CHARS = 80
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
_UNIX_SECONDS = (1e8, 1e11)  # From 1973 on. Larger numbers count milliseconds, microseconds or nanoseconds.
_NUMBER = re.compile(r"\d{5,19}(?:[.,]\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?![\d/])")
_CHINESE_MONTHS = ("一", "二", "三", "四", "五", "六", "七", "八", "九", "十", "十一", "十二")
_ENGLISH_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# These rewrite a date, in this order, into one that dateutil reads.
_SPELLINGS = (
    (r"(\d+) ?年 ?(\d+) ?月 ?(\d+) ?[日号]?", r"\1-\2-\3 "),
    (r"(?:星期|周)[一二三四五六日天]", ""),
    (r"(\d+)[时点](\d+)分?(?:(\d+)秒)?", lambda m: f"{m[1]}:{m[2]}:{m[3] or 0}"),
    (r"([上下])午 ?([\d:]*)", lambda m: f"{m[2]} {'AM' if m[1] == '上' else 'PM'}"),
    (r"(十[一二]?|[一二三四五六七八九])月", lambda m: _ENGLISH_MONTHS[_CHINESE_MONTHS.index(m[1])]),
    (r"(?:GMT|UTC)(?=[+-]\d)", ""),  # dateutil would turn the sign round, as POSIX does
    (r"\(.*\)", ""),
)
# CST is left out: it names both China's time and Chicago's.
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}


def plain(word: str) -> str:
    """A column's name or a status without its case, width, spaces and punctuation."""
    return re.sub(r"[^\w#]|_", "", unicodedata.normalize("NFKC", word).casefold())


@lru_cache(maxsize=1024)
def bare(word: str) -> str:
    """`plain`, and without a remark in brackets: "问题（必填）" is "问题"."""
    return plain(_REMARK.sub("", word)) or plain(word)


def is_true(value: Any) -> bool:
    """Whether a flag is set, also where a table holds it as text."""
    if isinstance(value, str):
        return plain(value) not in ("", "false", "0", "no", "none", "null", "nan")
    return bool(value)


def is_private_mark(mark: Any) -> bool:
    """Anything but a plain "no" counts as private, also a tick or another sign."""
    if not isinstance(mark, str):
        return bool(mark)
    if not plain(mark):
        return bool(mark.strip().strip(_SIGNS_FOR_NO).strip())
    return is_true(mark) and plain(mark) not in WORDS["cells"]["not_private"]


def first(record: Record, *names: str) -> Any:
    """The first of these fields that holds something."""
    for name in names:
        if (value := record.get(name)) is not None and value != "":
            return value
    return None


def part(record: Record, *path: str) -> Record:
    """A nested object, or an empty one."""
    for name in path:
        value = record.get(name)
        record = value if isinstance(value, Mapping) else {}
    return record


def listed(value: Any) -> list[Any]:
    """The items of a list, of a GraphQL connection, or of a list that Arrow turned into an object of lists."""
    if isinstance(value, Mapping):
        if "nodes" in value:
            return listed(value["nodes"])
        if "edges" in value:
            return [edge["node"] for edge in objects(value["edges"]) if edge.get("node")]
        if value and all(isinstance(column, list) for column in value.values()):
            return [dict(zip(value, row, strict=False)) for row in zip(*value.values(), strict=False)]
    return [item for item in value if item is not None] if isinstance(value, list | tuple) else []


def objects(value: Any) -> list[Record]:
    return [item for item in listed(value) if isinstance(item, Mapping)]


def text(value: Any) -> str | None:
    """Text, also from a number. NaN is how data frames say "empty"."""
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, float):
        return None if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, int):
        return str(value)
    raise InputError(say("A {kind} stands where text belongs.", kind=type(value).__name__))


def text_of(post: Record) -> Any:
    """What a comment says: under one of the usual names, or else in its longest sentence."""
    if post.keys() & TEXT_KEYS:
        return first(post, *TEXT_KEYS)
    sentences = (each for each in post.values() if isinstance(each, str) and _SENTENCE.search(each))
    return max(sentences, key=len, default=None)


def is_question(said: str) -> bool:
    return bool(_QUESTION.search(said[:_SAMPLE_CHARS]))


def is_sentence(cell: str) -> bool:
    """Whether a text is more than a name."""
    return bool(_MORE_THAN_A_NAME.search(_REMARK.sub("", cell[:_SAMPLE_CHARS])))


def is_words(cell: str) -> bool:
    """Whether a text is mostly letters, and no link."""
    return "://" not in cell[:10] and 2 * sum(map(str.isalpha, cell[:200])) > len(cell[:200])


def with_inner_texts(record: Record) -> Record:
    """The record, with the texts inside its objects added under names such as "outcome.text"."""
    inner = {
        f"{name}.{key}": value[key]
        for name, value in record.items()
        if isinstance(value, dict)
        for key in _INNER_KEYS
        if isinstance(value.get(key), str)
    }
    return {**record, **inner} if inner else record


def count(value: Any) -> int | None:
    digits = (text(value) or "").strip().removesuffix(".0") if isinstance(value, int | float | str) else ""
    return int(digits) if digits.isdecimal() and len(digits) <= _MAX_DIGITS else None


def name_of(value: Any) -> str | None:
    """The name of a user, label, status or repository, given as an object or as text."""
    if isinstance(value, Mapping):
        value = first(value, "login", "username", "nameWithOwner", "full_name", "name", "displayName", "title")
    return text(value)


def state_of(word: str | None) -> str | None:
    return _STATE_OF.get(bare((word or "")[:_MAX_STATUS_CHARS]))


def reason_of(word: str | None) -> str | None:
    """GitHub's `state_reason` for a status or a resolution that gives one."""
    return _REASON_OF.get(bare((word or "")[:_MAX_STATUS_CHARS]))


def is_status(cell: str) -> bool:
    """Whether a cell only says how things stand, or that it is empty, and not what to do."""
    if len(cell) > _MAX_STATUS_CHARS:
        return False
    remark = " ".join(_REMARK.findall(cell))
    if len(remark.split()) > 2 or re.search(r"[\u4e00-\u9fff]{5}|[=`]", remark):  # "Fixed (set the port to 80)"
        return False
    word = re.sub(r"(?<=duplicate)of.*|(?<=重复)#?\d+$|^与.*(?=重复$)", "", bare(cell))
    ends = {0}  # The cell has lost its spaces, so this finds every place up to which it is made of known words.
    for end in range(1, len(word) + 1):
        if any(word[start:end] in _STATUS_PARTS for start in ends):
            ends.add(end)
    is_made_of_parts = len(word) in ends and any(each in word for each in _STATUS_WORDS)
    return is_made_of_parts or word in WORDS["cells"]["empty"] or not cell.strip("-–—/?？. \n\t")


class AmbiguousDateError(InputError):
    """A date such as 01/02/2024."""


def shows_day_first(value: str) -> bool | None:
    """Whether a date such as 31/01/2024 proves the day, or the month, to stand first."""
    found = _DAY_AND_MONTH.search(value[:_MAX_DATE_CHARS])
    if not found or (int(found[1]) > 12) == (int(found[3]) > 12):
        return None
    return int(found[1]) > 12


def read_time(value: Any, day_first: bool | None = None) -> datetime | None:
    """A UTC time. `day_first` settles a date that can be read both ways."""
    if value is None or isinstance(value, date):
        time = to_time(value)
    elif isinstance(value, str | int | float):
        time = _from_text(str(value).strip(), day_first)
    else:
        raise InputError(say("A {kind} stands where a date belongs.", kind=type(value).__name__))
    return None if time is None or time.year == 1 else time  # Go programs write "never" as the year 1.


def _from_text(value: str, day_first: bool | None) -> datetime | None:
    if value.lower() in ("", "-", "0", "nan", "nat", "null", "none", "n/a"):
        return None
    if len(value) <= _MAX_DATE_CHARS:
        with suppress(ValueError, ArithmeticError):
            is_compact_date = len(value) in (8, 14) and value.startswith(("19", "20"))  # as in 20240531
            if _NUMBER.fullmatch(value) and not is_compact_date:
                return _from_number(float(value.replace(",", ".")))
            if value[4:5] == "-":  # ISO 8601 is by far the commonest, and is quick to read without dateutil.
                with suppress(InputError):
                    return to_time(value)
            return _from_words(value, day_first)
    raise InputError(say("{value!r} is not a date; write it as 2024-05-31 08:00.", value=value[:40]))


def _from_number(number: float) -> datetime:
    if _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    while number >= _UNIX_SECONDS[1]:
        number /= 1000
    if number < _UNIX_SECONDS[0]:
        raise ValueError(number)
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=number)


def _zone(name: str | None, offset: int | None) -> int:
    return _ZONE_HOURS.get(name or "", 0) * 3600 if offset is None else offset


def _from_words(value: str, day_first: bool | None) -> datetime | None:
    from dateutil.parser import parse

    spelled = unicodedata.normalize("NFKC", value)
    for pattern, replacement in _SPELLINGS:
        spelled = re.sub(pattern, replacement, spelled)
    found = _DAY_AND_MONTH.search(spelled)
    if found and day_first is None:
        day_first = found[2] == "."  # No country writes the month first with dots.
        if not day_first and int(found[1]) != int(found[3]) and max(int(found[1]), int(found[3])) <= 12:
            message = say("{value!r} may have the day or the month first; write dates as 2024-05-31.", value=value)
            raise AmbiguousDateError(message)
    # dateutil fills what is missing from a default, so two defaults expose a date that is incomplete.
    one, other = (
        parse(spelled, default=default, dayfirst=bool(found and day_first), tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other:
        raise ValueError(value)
    return to_time(one)
