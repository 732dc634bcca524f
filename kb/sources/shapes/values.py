"""Single values of a record, as loosely as dumps write them."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from kb.display.catalogue import say
from kb.errors import InputError

Record = Mapping[str, Any]

# SQLite's integers end at 19 digits; a longer run of digits is kept as text.
MAX_DIGITS = 17
TEXT_KEYS = ("body", "text", "content", "comment", "message", "note", "内容")  # of a comment that is an object
_SENTENCE = re.compile(r"[^\W\d] \S+ [^\W\d]|[\u4e00-\u9fff]{4}")


def plain(word: str) -> str:
    """A column's name or a status without its case, width, spaces and punctuation."""
    return re.sub(r"[^\w#]|_", "", unicodedata.normalize("NFKC", word).casefold())


def is_true(value: Any) -> bool:
    """Whether a flag is set, also where a table holds it as text."""
    return (
        plain(value) not in ("", "false", "0", "no", "none", "null", "nan") if isinstance(value, str) else bool(value)
    )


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


def with_inner_texts(record: Record) -> Record:
    """The record, and under names such as "outcome.text" the texts in its objects."""
    inner = {
        f"{name}.{key}": value[key]
        for name, value in record.items()
        if isinstance(value, dict)
        for key in TEXT_KEYS
        if isinstance(value.get(key), str)
    }
    return {**record, **inner} if inner else record


def count(value: Any) -> int | None:
    digits = (text(value) or "").strip().removesuffix(".0") if isinstance(value, int | float | str) else ""
    return int(digits) if digits.isdecimal() and len(digits) <= MAX_DIGITS else None


def name_of(value: Any) -> str | None:
    """The name of a user, label, status or repository, given as an object or as text."""
    if isinstance(value, Mapping):
        value = first(value, "login", "username", "nameWithOwner", "full_name", "name", "displayName", "title")
    return text(value)
