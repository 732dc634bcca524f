"""What trackers call open and closed, and the reasons they give for closing."""

from kb.sources.shapes.values import plain

_REASONS = {
    "completed": "fixed done completed complete resolved solved implemented 已解决 已完成 已修复 完成 解决",
    "not_planned": "notplanned wontfix wontdo invalid rejected declined canceled cancelled incomplete notabug "
    "notaproblem cannotreproduce worksforme worksasdesigned bydesign abandoned inactive "
    "已拒绝 已取消 不予解决 不修复 无法重现 无效",
    "duplicate": "duplicate duplicated 重复 重复bug",
}
_REASON_OF = {word: reason for reason, words in _REASONS.items() for word in words.split()}
_STATES = {
    "closed": "closed close verified released answered 已关闭 关闭 已關閉 已验证 已验收 " + " ".join(_REASON_OF),
    "open": "open opened new reopened todo backlog inprogress progressing inreview assigned active pending blocked "
    "unresolved unconfirmed confirmed needinfo triage patchavailable 打开 开启 开启的 开放 新建 待办 待办的 "
    "待处理 处理中 进行中 未解决 未关闭 激活 重新打开",
}
_STATE_OF = {word: state for state, words in _STATES.items() for word in words.split()}


def state_of(word: str | None) -> str | None:
    return _STATE_OF.get(plain(word or ""))


def reason_of(word: str | None) -> str | None:
    """GitHub's `state_reason` for a status or a resolution that gives one."""
    return _REASON_OF.get(plain(word or ""))
