"""A FAQ that is laid out as a table, with a row for each question."""

import re

from kb.sources.shapes.values import plain

_TABLE = re.compile(r"^(\|.*)\n\|[-:| ]+\n((?:\|.*(?:\n|\Z))+)", re.MULTILINE)
_ASKED = (
    "question",
    "问题",
    "problem",
    "issue",
    "error",
    "errormessage",
    "symptom",
    "错误",
    "报错",
    "报错信息",
    "现象",
)
_ANSWERED = (
    "answer",
    "答案",
    "回答",
    "解答",
    "solution",
    "fix",
    "resolution",
    "workaround",
    "解决方案",
    "解决方法",
    "解决办法",
)


def _cells(row: str) -> list[str]:
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row.removesuffix("|"))[1:]]


def _as_entries(table: re.Match[str]) -> str:
    names, rows = _cells(table[1]), [_cells(row) for row in table[2].splitlines()]
    asked = next((place for place, name in enumerate(names) if plain(name) in _ASKED), None)
    answered = next((place for place, name in enumerate(names) if plain(name) in _ANSWERED), None)
    if asked is None or answered is None or any(len(row) != len(names) or not row[asked] for row in rows):
        return table[0]
    entries = []
    for row in rows:
        others = [place for place, cell in enumerate(row) if place not in (asked, answered) and not cell.isdecimal()]
        more = [f"{names[place]}: {row[place]}" for place in others if row[place]]
        entries += [f"Q: {row[asked]}", f"A: {row[answered]}", *more]
    return re.sub(r"<br ?/?>", "\n", "\n" + "\n\n".join(entries) + "\n")


def unfold_tables(markdown: str) -> str:
    """Each row of such a table as a labelled question and answer."""
    return _TABLE.sub(_as_entries, markdown)
