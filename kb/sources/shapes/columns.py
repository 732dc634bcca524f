"""Reading the rows of a table, and flat objects, by the names of their columns. words.toml lists the usual names."""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain
from typing import Any

from kb.ids import is_url, to_repo
from kb.sources.shapes.values import (
    MAX_TITLE_CHARS,
    TEXT_KEYS,
    WORDS,
    Record,
    bare,
    count,
    first,
    is_private_mark,
    is_status,
    is_true,
    listed,
    name_of,
    plain,
    reason_of,
    state_of,
    text,
    text_of,
)

FIELDS = tuple(WORDS["columns"])
# For these fields, --map can join several columns: "Steps+Log".
_TEXT_FIELDS = ("title", "body", "answer", "comments", "labels")
_PAIR = WORDS["pair"]
# Longer names for a question and its answer, such as "question_text", "outputs.answer" and "机器人回复内容".
_ASKED_LOOSELY = re.compile(
    r".*(?:question|问题|提问)(?:text|content|title|body|名称|内容|文本|列表|\d*)|inputs?(?:input|query)"
)
_ANSWERED_LOOSELY = re.compile(
    r"(?!has|is|num|no|wrong|incorrect|是否|错误).*(?:answer|答案|回答|回复|答复)(?:text|content|body|html|内容|文本|话术|列表|\d*)"
    r"|outputs?(?:output|response)|(?:response|reply)(?:text|content|body)"
)
# Columns with other wordings of a question, or with more of it.
_WORDINGS = re.compile(
    r"(?:similar|alt(?:ernat(?:e|ive))?|related|other|extended)(?:questions?|phrasings?)\d*|index(?:es)?\d*|variants|"
    r"(?:相似|相关|扩展|关联|类似|其他)(?:问题?|问法)(?:列表)?\d*|variations|paraphrases|question\d+|input|context|索引"
)
# Columns that say what a row is about. They become labels, and a FAQ's question is also found by its product.
_PRODUCT = re.compile(r"products?(?:name)?|platform|device|appliesto|产品(?:名称|型号)?|所属产品|型号|机型|平台")
_CATEGORY = re.compile(
    r"(?:sub|kb)?categor(?:y|ies)(?:name)?|section|topic|module|components?|(?:所属|问题|知识|[一二三]级)?(?:分类|类别|类目|模块)"
)
_LANGUAGE = re.compile(r"(?!id)[a-z]{2}(?:[-_]\w{2,4})?")  # a chatbot keeps a text for each: {"en": "…"}
_QUESTION_LABEL = re.compile(r"\A(?:Q|Question|问题?) ?[:：]\s*")
_ANSWER_LABEL = re.compile(r"\A(?:A|Answer|答案?|回答) ?[:：](?![\\/])\s*")
_HTML = re.compile(r"<(p|div|[ou]l|h[1-6]|pre|span)[ >].*</\w+>", re.DOTALL)
# The other fields of GitHub's REST API that a flattened dump may still have.
KEPT = ("author_association", "reactions", "closed_by", "repository_url", "pinned_comment", "events", "timeline")
_DATE_FIELDS = ("created_at", "updated_at", "closed_at")

_ACCEPTED = ("is_answer", "accepted", "is_accepted")
_JIRA_COMMENT = re.compile(r"([^;\n]{6,40}\d:\d\d[^;\n]{0,10});([^;\n]{0,100});(.*)", re.DOTALL)
_MAX_NESTING = 8
_MAX_LITERAL_CHARS = 100_000  # On a longer cell, Python's parser takes too much time and memory.

# Given a column's name and a value from it, this returns the date, or None if it cannot be read.
DateReader = Callable[[str, Any], datetime | None]


def match_columns(names: Iterable[str], chosen: Mapping[str, str]) -> Mapping[str, str]:
    """The column for each field that has one. `chosen` holds what --map said, which overrules the usual names."""
    return _match(tuple(names), tuple(chosen.items()))


@lru_cache(maxsize=64)
def _match(names: tuple[str, ...], chosen: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    # Where two names are spelled alike, the earlier column wins.
    by_spelling = {spell(str(name)): name for spell in (bare, plain) for name in reversed(names)}
    mapped, found, taken = dict(chosen), {}, set()
    for field, column in chosen:
        parts = parts_of(column, names) if field in _TEXT_FIELDS else [column]
        # A mapped column may be missing, because the records of one file need not all have the same fields.
        if present := [name for each in parts if (name := each if each in names else by_spelling.get(plain(each)))]:
            found[field] = "+".join(present)
            taken.update(present)
    free = {key: name for key, name in reversed(by_spelling.items()) if name not in taken}
    for field, usual in WORDS["columns"].items():
        if field not in mapped and (name := _named(free, usual)):
            found[field] = name
    if "parent" not in mapped:
        _match_pair(free, found, mapped)
    topics = [name for key, name in reversed(free.items()) if _PRODUCT.fullmatch(key) or _CATEGORY.fullmatch(key)]
    if topics and "labels" not in mapped:
        found["labels"] = _joined(found.get("labels"), *topics)
    return found


def _named(free: Mapping[str, str], usual: Iterable[str], loosely: re.Pattern[str] | None = None) -> str | None:
    """The column with the best of the `usual` names, or else the first that matches `loosely`."""
    exact = (free[each] for each in usual if each in free)
    loose = (name for key, name in free.items() if loosely and loosely.fullmatch(key))
    return next(chain(exact, loose), None)


def _joined(*columns: str | None) -> str:
    return "+".join(dict.fromkeys(filter(None, columns)))


def _names_a_question(column: str) -> bool:
    return bare(column) in _PAIR["sure_question"] or bool(_ASKED_LOOSELY.fullmatch(bare(column)))


def _question_column(free: Mapping[str, str], found: Mapping[str, str]) -> str | None:
    main = {key: name for key, name in free.items() if not _WORDINGS.fullmatch(key)}
    if name := _named(main, ("question", "questions", "问题"), _ASKED_LOOSELY):
        return name
    if "title" in found:
        return _named(free, (*_PAIR["sure_question"], "问题描述"))
    if "acceptedanswer" in free and "name" in free:  # schema.org's Question
        return free["name"]
    askers = _PAIR["asker"] if _named(free, _PAIR["helper"]) else []
    weak_names = _PAIR["weak_question"] if "answer" in found else []
    return _named(free, _PAIR["question"] + askers + weak_names)


def _answer_column(free: Mapping[str, str], found: Mapping[str, str], asked: str | None) -> str | None:
    is_question = bool(asked and _names_a_question(asked))
    is_tracker = "parent" in found or (not is_question and ("state" in found or found.keys() >= {"title", "body"}))
    if is_tracker:  # There "output" is part of a report, and "reply" is one comment among others.
        name = _named(free, ["分段内容"], _ANSWERED_LOOSELY)
        return None if name == found.get("comments") else name
    if name := _named(free, _PAIR["answer"] + _PAIR["helper"], _ANSWERED_LOOSELY):
        are_forum_replies = name == found.get("comments") and "body" in found
        return None if are_forum_replies else name
    is_alone = is_question and found.get("title", asked) == asked and not found.keys() & {"state", "comments"}
    return _named(free, _PAIR["weak_answer"] if is_alone else ["分段内容"])


def _match_pair(free: Mapping[str, str], found: dict[str, str], mapped: Collection[str]) -> None:
    """Add the columns of a question and its answer to those that were `found`, if the table has both."""
    asked = _question_column(free, found)
    answered = found.get("answer") or (None if "answer" in mapped else _answer_column(free, found, asked))
    if not answered or not (asked or "title" in found):
        return
    for field, name in list(found.items()):  # These two columns no longer stand for any other field.
        if name in (asked, answered) and field != "title" and field not in mapped:
            del found[field]
    if "answer" not in mapped:
        numbered = re.compile(re.escape(bare(answered).removesuffix("1")) + r"\d+")  # "答案1", "答案2"
        found["answer"] = _joined(answered, *(name for key, name in free.items() if numbered.fullmatch(key)))
    title = found.setdefault("title", asked or "")
    wordings = [name for key, name in free.items() if _WORDINGS.fullmatch(key)]
    more = [name for name in (found.get("body"), asked, *wordings) if name and name not in (title, answered)]
    if more and "body" not in mapped:
        found["body"] = _joined(*more)


def is_question_file(columns: Mapping[str, str]) -> bool:
    """Whether rows with these columns are the entries of a FAQ, and not a tracker's reports."""
    if not columns.keys() >= {"title", "answer"}:
        return False
    title, bodies = bare(columns["title"]), columns.get("body", "").split("+")
    if _names_a_question(title):
        return True
    may_ask = "body" not in columns or title in _PAIR["question"] or any(map(_names_a_question, bodies))
    return may_ask and "state" not in columns


def texts_in(value: Any, depth: int = 0) -> list[str]:
    """The texts of a cell that may be a list or an object, as in {"parts": [{"text": "…"}]}."""
    if isinstance(value, Mapping):
        translations = [each for key, each in value.items() if _LANGUAGE.fullmatch(str(key))]
        named = first(value, *TEXT_KEYS, "answer", "value", "question", "parts", "speech", "messages", "data")
        value = named or text_of(value) or translations
    elif not isinstance(value, list | tuple):
        return [said] if (said := text(value)) and said.strip() else []
    inner = value if isinstance(value, list | tuple) else [value]
    return [said for each in inner for said in texts_in(each, depth + 1)] if depth < _MAX_NESTING else []


def parts_of(column: str, names: Collection[str]) -> list[str]:
    """The columns in "Steps+Log", unless the table has one of that very name."""
    return [column] if column in names else column.split("+")


def _cells(row: Record, columns: Mapping[str, str]) -> dict[str, Any]:
    """The row's value for each field."""
    cells = {}
    for field, column in columns.items():
        # "index" holds other wordings in FastGPT's files, and the row's number in a data frame.
        values = [
            None if name == "index" and count(row[name]) is not None else row.get(name)
            for name in parts_of(column, row)
        ]
        if len(values) == 1:
            cells[field] = values[0]
        elif field == "comments":
            cells[field] = [each for value in values if count(value) is None for each in items_of(value)]
        elif field == "labels":
            cells[field] = [label for value in values for label in _labels(value)]
        else:
            cells[field] = (" " if field == "title" else "\n\n").join(texts_in(values))
    return cells


def describes_threads(names: Collection[str], chosen: Mapping[str, str]) -> bool:
    """Whether these columns hold threads. A list of books has titles too, and a package's manifest a description."""
    columns = match_columns(names, chosen)
    if "title" not in columns:
        return "body" in columns and ("body" in chosen or plain(columns["body"]) == "body" or "state" in columns)
    # A column of categories also becomes labels, but it does not count here, since books have categories too.
    has_labels = "labels" in columns and any(bare(name) in WORDS["columns"]["labels"] for name in names)
    has_more = has_labels or columns.keys() & {"body", "state", "url", "comments", "answer", *chosen}
    return bool(has_more) or len(columns) == len(names)


def items_of(value: Any) -> list[Any]:
    """The items of a list, also of one that was written into a cell as JSON or by Python."""
    if not isinstance(value, str):
        return listed(value)
    if value.startswith("[") and value.endswith("]"):
        with suppress(ValueError, RecursionError):
            return listed(json.loads(value))
        if value.startswith(("['", "[{'", '["')) and len(value) < _MAX_LITERAL_CHARS:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return listed(ast.literal_eval(value))
    return [value] if value.strip() else []


def _labels(value: Any) -> list[str]:
    items = items_of(value)
    if items == [value] or isinstance(value, int | float):
        items = re.split(r"[,;|，；、\n]", text(value) or "")
    return [label for item in items if (label := (name_of(item) or "").strip())]


def _comment(value: Any, read_date: Callable[[Any], datetime | None]) -> Record:
    """A comment that a cell holds, under REST's field names."""
    if isinstance(value, Mapping):
        return {
            **value,
            "body": text_of(value),
            "user": first(value, "user", "author", "creator", "username", "作者"),
            "html_url": first(value, "html_url", "url"),
            "created_at": read_date(first(value, "created_at", "createdAt", "created", "datetime", "date", "time")),
            "is_answer": is_true(first(value, *_ACCEPTED)),
        }
    if jira := _JIRA_COMMENT.fullmatch(text(value) or ""):
        return {"created_at": read_date(jira[1]), "user": jira[2], "body": jira[3]}
    return {"body": value}


def _telling_resolution(resolution: str | None) -> str | None:
    """The "Resolution" if it tells what was done. Most only name the outcome, as "Auto Closed" does."""
    if not resolution or is_status(resolution):
        return None
    is_sentence = re.search(r"\S\s+[a-z]|\n|[\u4e00-\u9fff]{4}|[=`]", resolution) or resolution.count(" ") > 2
    return resolution if is_sentence else None


def row_to_comment(row: Record, columns: Mapping[str, str], read_date: DateReader) -> Record:
    """A row that is one reply, under REST's field names."""
    cells = _cells(row, columns)
    texts = [text(cells.get(field)) for field in ("body", "comments", "answer") if count(cells.get(field)) is None]
    return {
        **_comment(row, lambda _: None),
        "id": None if columns.get("number") == columns["parent"] else _word(cells.get("number")),
        "body": "\n\n".join(filter(None, texts)) or first(row, *TEXT_KEYS),
        "user": _word(cells.get("author")),
        "parent_id": None,
        "html_url": url if is_url(url := _word(cells.get("url")) or "") else None,
        "created_at": read_date(columns["created_at"], cells["created_at"]) if "created_at" in cells else None,
    }


def _word(value: Any) -> str | None:
    return (name_of(value) or "").strip() or None


def _is_internal(comment: Any) -> bool:
    """Whether a help desk shows this comment to its staff only."""
    marks = ("private", "is_private", "private_notes", "internal", "visibility")
    return isinstance(comment, Mapping) and (
        any(is_private_mark(comment.get(mark)) for mark in marks)
        or False in (comment.get("public"), comment.get("jsdPublic"))
    )


def _tidy(texts: Iterable[str], joint: str) -> str:
    return joint.join(texts).replace("\N{NO-BREAK SPACE}", " ").replace("\0", "").strip()


def _answer_text(entry: Any) -> str:
    said = _ANSWER_LABEL.sub("", _tidy(texts_in(entry), "\n\n"))
    if _HTML.match(said):  # as a help centre's editor saved it
        from kb.sources.shapes.html_text import from_html

        return from_html(said)
    return said


def _answers(cell: Any, read_date: Callable[[Any], datetime | None]) -> list[dict[str, Any]]:
    """The comments that an answer's cell holds. Of several, the first is accepted, unless they say which is."""
    is_list = isinstance(cell, list) or (isinstance(cell, str) and cell.startswith(("['", '["', "[{")))
    entries = items_of(cell) if is_list else [cell]
    if isinstance(cell, str) and not all(map(texts_in, entries)):  # an answer that is itself JSON
        entries = [cell]
    posts = [
        {**(_comment(entry, read_date) if isinstance(entry, Mapping) else {}), "body": _answer_text(entry)}
        for entry in entries
        if not _is_internal(entry)
    ]
    is_marked = any(isinstance(entry, Mapping) and entry.keys() & _ACCEPTED for entry in entries)
    kept = [post for post in posts if not is_status(post["body"])]
    return kept if is_marked else [post | {"is_answer": not place} for place, post in enumerate(kept)]


def _question(cells: Mapping[str, Any], row: Record) -> dict[str, str]:
    """A FAQ entry's title and body. The cell may hold several wordings, or a whole report."""
    wordings = texts_in(items_of(cells.get("title"))) or texts_in(cells.get("title"))
    asked, details = _QUESTION_LABEL.sub("", _tidy(wordings, "\n")), _tidy(texts_in(cells.get("body")), "\n")
    if not asked:
        asked, details = details, ""
    title, _, rest = asked.partition("\n")
    if len(title) > MAX_TITLE_CHARS:
        title, rest = title[: MAX_TITLE_CHARS - 1] + "…", asked
    named = {name: texts_in(cell) for name, cell in row.items() if _PRODUCT.fullmatch(bare(name))}
    products = [f"{name}: {', '.join(map(str.strip, said))}" for name, said in named.items() if said]
    return {"title": title, "body": "\n\n".join(filter(None, (rest.strip(), details, *products)))}


def row_to_rest(row: Record, columns: Mapping[str, str], read_date: DateReader) -> dict[str, Any]:
    """The row under REST's field names."""
    cells = _cells(row, columns)
    status, resolution, answer = _word(cells.get("state")), _word(cells.get("state_reason")), cells.get("answer")
    outcome = answer if isinstance(answer, str) and is_status(answer) else None  # as in ZenTao's "解决方案"
    dates = {field: read_date(columns[field], cells[field]) for field in _DATE_FIELDS if field in columns}
    reason = reason_of(resolution) or reason_of(outcome) or reason_of(status)
    state = state_of(status) or ("closed" if reason or dates.get("closed_at") else state_of(outcome))
    total = count(cells.get("comments"))  # The column may hold only their number.
    shown = [each for each in items_of(cells.get("comments")) if total is None and not _is_internal(each)]
    comments = [_comment(each, lambda value: read_date(columns["comments"], value)) for each in shown]
    is_count = count(answer) is not None and bare(columns["answer"]) in ("answers", "responses", "回复")
    answers = [] if is_count else _answers(answer, lambda value: read_date(columns["answer"], value))
    if (told := _telling_resolution(resolution)) and told not in (each["body"] for each in answers):
        comments.append({"body": told, "is_answer": not answers})
    texts: dict[str, Any] = {"title": cells.get("title"), "body": cells.get("body")}
    if is_question_file(columns):
        texts = _question(cells, row)
    if answers and not any(texts.values()):  # A knowledge base may hold a passage without any question.
        texts["body"] = answers[0]["body"]
    url = (_word(cells.get("url")) or "").strip('"')
    repo, _, number = (_word(cells.get("number")) or "").rpartition("#")
    return {
        **{name: row[name] for name in KEPT if name in row},
        **dates,
        **texts,
        "private": is_private_mark(cells.get("private")) or is_private_mark(row.get("security")),
        "number": count(number.replace(",", "")) or number,
        "html_url": url if is_url(url) else None,
        "repository": to_repo(_word(cells.get("repo")) or repo),
        "user": _word(cells.get("author")),
        "labels": _labels(cells.get("labels")),
        "state": state,
        "state_reason": reason if state == "closed" else None,
        "comments": total,
        "comment_data": comments + answers,
    }
