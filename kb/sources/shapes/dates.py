"""Dates as trackers, data frames and spreadsheets write them."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from kb.display.catalogue import say
from kb.errors import InputError
from kb.threads import to_time

MAX_DATE_CHARS = 80
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
_UNIX_SECONDS = (1e8, 1e11)  # 1973 onwards; larger numbers count thousandths, millionths or billionths
_NUMBER = re.compile(r"\d{5,19}(?:[.,]\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?![\d/])")
_CHINESE_MONTHS = ("一", "二", "三", "四", "五", "六", "七", "八", "九", "十", "十一", "十二")
_ENGLISH_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTHS = dict(zip(_CHINESE_MONTHS, _ENGLISH_MONTHS, strict=True))
# Rewritten in this order into what dateutil reads.
_SPELLINGS = (
    (r"(\d+) ?年 ?(\d+) ?月 ?(\d+) ?[日号]?", r"\1-\2-\3 "),
    (r"(?:星期|周)[一二三四五六日天]", ""),
    (r"(\d+)[时点](\d+)分?(?:(\d+)秒)?", lambda m: f"{m[1]}:{m[2]}:{m[3] or 0}"),
    (r"([上下])午 ?([\d:]*)", lambda m: f"{m[2]} {'AM' if m[1] == '上' else 'PM'}"),
    (r"(十[一二]?|[一二三四五六七八九])月", lambda m: _MONTHS[m[1]]),
    (r"(?:GMT|UTC)(?=[+-]\d)", ""),  # dateutil would turn the sign round, as POSIX does
    (r"\(.*\)", ""),
)
# CST is left out: it names both China's time and Chicago's.
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}


class AmbiguousDateError(InputError):
    """A date such as 01/02/2024."""


def shows_day_first(value: str) -> bool | None:
    """Whether a date such as 31/01/2024 proves the day, or the month, to stand first."""
    found = _DAY_AND_MONTH.search(value[:MAX_DATE_CHARS])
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
    return None if time is None or time.year == 1 else time  # Go programs write "never" as the year 1


def _from_text(value: str, day_first: bool | None) -> datetime | None:
    if value.lower() in ("", "-", "0", "nan", "nat", "null", "none", "n/a"):
        return None
    if len(value) <= MAX_DATE_CHARS:
        with suppress(ValueError, ArithmeticError):
            if _NUMBER.fullmatch(value) and not (len(value) in (8, 14) and value.startswith(("19", "20"))):
                return _from_number(float(value.replace(",", ".")))
            if value[4:5] == "-":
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
    if found and day_first is None and found[2] == ".":
        day_first = True  # no country writes the month first with dots
    if found and day_first is None and int(found[1]) != int(found[3]) and max(int(found[1]), int(found[3])) <= 12:
        raise AmbiguousDateError(
            say("{value!r} may have the day or the month first; write dates as 2024-05-31.", value=value)
        )
    # dateutil fills what is missing from a default, so two defaults expose a date that is incomplete.
    one, other = (
        parse(spelled, default=default, dayfirst=bool(found and day_first), tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other:
        raise ValueError(value)
    return to_time(one)
