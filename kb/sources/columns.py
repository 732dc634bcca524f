"""Rows of a table, or flat objects, whose columns are recognised by their usual names."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from kb.errors import InputError
from kb.ids import is_url, to_repo
from kb.sources.values import Record, count, first, listed, name_of, text

# For each of our fields the names that it goes by, best first, as `_plain` spells them.
_NAMES = {
    "title": "title summary subject issuetitle bugtitle headline shortdescription question problem "
    "标题 標題 问题标题 任务标题 缺陷标题 bug标题 issue标题 主题 概要 摘要 问题",
    "body": "body description issuebody issuedescription desc content details text bodytext reprosteps "
    "描述 问题描述 详细描述 缺陷描述 任务描述 内容 內容 问题内容 正文 详情 问题详情 重现步骤",
    "number": "issuekey number issuenumber iid key issueid bugid ticketid id no # 编号 編號 问题关键字 问题编号 "
    "缺陷编号 bug编号 任务id 问题id 序号",
    "url": "htmlurl weburl url link issueurl issuelink permalink 链接 網址 网址 地址 问题链接",
    "repo": "repo repository reponame repositoryname fullname 仓库 仓库名 代码仓库",
    "state": "state status issuestate issuestatus 状态 狀態 问题状态 任务状态 bug状态",
    "state_reason": "statereason resolution 解决结果 处理结果",
    "author": "author authorusername authorlogin user userlogin reporter creator createdby openedby username "
    "作者 创建者 创建人 报告人 提交人 提出人 由谁创建",
    "labels": "labels label tags tag 标签 標籤",
    "created_at": "createdat created createdatutc createddate createdon createdtime creationdate creationtime "
    "createtime opened openedat date 创建时间 创建日期 已创建 提交时间 建立時間 日期 时间",
    "updated_at": "updatedat updated updatedatutc updateddate updatedon lastupdated modified changed changeddate "
    "updatetime 更新时间 更新日期 已更新 修改时间 最后更新",
    "closed_at": "closedat closed closedatutc closeddate closedon resolved resolvedat resolveddate resolutiondate "
    "关闭时间 关闭日期 解决时间 解决日期 完成时间 已解决",
    "comments": "comments comment commentdata commentbody replies reply answers notes 评论 評論 回复 备注",
    "answer": "answer acceptedanswer solution fix workaround 答案 回答 解答 解决方案 解决办法 解决方法",
}
FIELDS = tuple(_NAMES)
DATE_FIELDS = ("created_at", "updated_at", "closed_at")

_REASONS = {
    "completed": "fixed done completed complete resolved solved implemented 已解决 已完成 已修复 完成 解决",
    "not_planned": "notplanned wontfix wontdo invalid rejected declined canceled cancelled incomplete notabug "
    "notaproblem cannotreproduce worksforme abandoned 已拒绝 已取消 不予解决 不修复 无法重现 无效",
    "duplicate": "duplicate duplicated 重复 重复bug",
}
_REASON_OF = {word: reason for reason, words in _REASONS.items() for word in words.split()}
_STATES = {
    "closed": "closed close verified released answered 已关闭 关闭 已關閉 已验证 已验收 " + " ".join(_REASON_OF),
    "open": "open opened new reopened todo backlog inprogress progressing inreview assigned active pending blocked "
    "unresolved unconfirmed confirmed triage patchavailable 打开 开启 开启的 开放 新建 待办 待办的 待处理 处理中 "
    "进行中 未解决 未关闭 激活 重新打开",
}
_STATE_OF = {word: state for state, words in _STATES.items() for word in words.split()}
_JIRA_COMMENT = re.compile(r"([^;\n]{6,40}\d:\d\d[^;\n]{0,10});([^;\n]{0,100});(.*)", re.DOTALL)
_MAX_LITERAL_CHARS = 100_000  # Python's own parser is slow and greedy on more

# Reads the date in a column, given by name; None when it cannot.
DateReader = Callable[[str, Any], datetime | None]


def _plain(name: str) -> str:
    return re.sub(r"[^\w#]|_", "", unicodedata.normalize("NFKC", name).casefold())


def check_fields(columns: Mapping[str, str]) -> None:
    for name in columns:
        if name not in FIELDS:
            raise InputError(f"A column cannot be mapped to {name!r}; use one of {', '.join(FIELDS)}.")


def match_columns(names: Iterable[str], chosen: Mapping[str, str]) -> Mapping[str, str]:
    """The column for each field that has one. The `chosen` ones come before the usual names."""
    return _match(tuple(names), tuple(chosen.items()))


@lru_cache(maxsize=64)
def _match(names: tuple[str, ...], chosen: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    free = {_plain(name): name for name in reversed(names)}
    wanted = {field: column if column in names else free.get(_plain(column)) for field, column in chosen}
    found = {field: column for field, column in wanted.items() if column is not None}
    free = {plain: name for plain, name in free.items() if name not in found.values()}
    for field, usual in _NAMES.items():
        if field not in wanted and (name := next((free[each] for each in usual.split() if each in free), None)):
            found[field] = name
    return found


def _items(value: Any) -> list[Any]:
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
    items = _items(value)
    if items == [value]:
        items = re.split(r"[,;|，；、\n]", value)
    return [label for item in items if (label := (name_of(item) or "").strip())]


def _comment(value: Any, read_date: Callable[[Any], datetime | None]) -> Record:
    if isinstance(value, Mapping):
        return {
            **value,
            "body": first(value, "body", "text", "content", "comment", "message", "note", "内容"),
            "user": first(value, "user", "author", "creator", "username", "作者"),
            "html_url": first(value, "html_url", "url"),
            "created_at": read_date(first(value, "created_at", "createdAt", "created", "datetime", "date", "time")),
            "is_answer": first(value, "is_answer", "accepted", "is_accepted") is True,
        }
    if jira := _JIRA_COMMENT.fullmatch(text(value) or ""):
        return {"created_at": read_date(jira[1]), "user": jira[2], "body": jira[3]}
    return {"body": value}


def _word(value: Any) -> str | None:
    return (name_of(value) or "").strip() or None


def row_to_rest(row: Record, columns: Mapping[str, str], read_date: DateReader) -> dict[str, Any]:
    """The row under REST's field names."""
    cells = {field: row.get(column) for field, column in columns.items()}
    status, resolution = (_plain(_word(cells.get(field)) or "") for field in ("state", "state_reason"))
    dates = {field: read_date(columns[field], cells[field]) for field in DATE_FIELDS if field in columns}
    reason = _REASON_OF.get(resolution) or _REASON_OF.get(status)
    state = _STATE_OF.get(status) or ("closed" if reason or dates.get("closed_at") else None)
    total = count(cells.get("comments"))
    given = _items(cells.get("comments")) if total is None else []
    comments = [_comment(each, lambda value: read_date(columns["comments"], value)) for each in given]
    if answer := _word(cells.get("answer")):
        comments.append({"body": answer, "is_answer": True})
    url, number = _word(cells.get("url")), (_word(cells.get("number")) or "").lstrip("#")
    return dates | {
        "title": cells.get("title"),
        "body": cells.get("body"),
        "number": count(number.replace(",", "")) or number,
        "html_url": url if url and is_url(url) else None,
        "repository": to_repo(_word(cells.get("repo")) or ""),
        "user": _word(cells.get("author")),
        "labels": _labels(cells.get("labels")),
        "state": state,
        "state_reason": reason if state == "closed" else None,
        "comments": total,
        "comment_data": comments,
    }
