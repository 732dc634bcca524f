"""Cutting a huge log down to the parts that a search reads."""

import re

MAX_CHARS = 100_000
_HEAD, _TAIL = 5_000, 15_000
_BEFORE, _AFTER = 40, 12  # lines around an error: its traceback precedes it, a C++ stack follows it
_LINE_CHARS = 1_000
_DIGITS = dict.fromkeys(range(ord("0"), ord("9") + 1))
# Millions of lines cannot each be scored, so those in the middle need one of these to be looked at.
_CUE = re.compile(
    r"err|exception|fail|fatal|panic|abort|assert|fault|sig[a-z]{3}|signal|exit|kill|not |no |n't|cannot|unable"
    r"|undefined|unresolved|denied|refused|invalid|illegal|warn|what\(|termin|memory|overflow|core d|timed? ?out|out of"
    r"|错|失败|异常|无法|不能|找不到|没有那|不是内部|杀死|放弃|不足|拒绝|非法|崩溃"
)


def excerpt(text: str) -> str:
    """At most `MAX_CHARS`: the start, the end, and the strongest errors in context, wherever they stand."""
    if len(text) <= MAX_CHARS:
        return text
    from kb.text.errors import find_error
    from kb.text.normalise import plain, split_prefix
    from kb.text.structured import unpack

    if text.count("\n") < len(text) // _LINE_CHARS:  # perhaps a whole log in one JSON string
        text = unpack(text)
        if len(text) <= MAX_CHARS:
            return text

    # The cuts fall between lines where there are any near.
    start = text.rfind("\n", 0, _HEAD) + 1 or _HEAD
    end = text.find("\n", len(text) - _TAIL, len(text) - _TAIL // 2) + 1 or len(text) - _TAIL
    lines = [
        line[at : at + _LINE_CHARS]
        for line in text[start:end].splitlines()
        for at in range(0, len(line), _LINE_CHARS // 2 if len(line) > _LINE_CHARS else _LINE_CHARS)
    ]
    # Training logs repeat a few lines with other numbers; only the last of each kind is examined.
    kinds = {line.translate(_DIGITS): place for place, line in enumerate(lines)}
    errors = []
    for kind, place in kinds.items():
        if _CUE.search(kind.lower()):
            line, severe = split_prefix(plain(lines[place]).strip())
            if strength := find_error(line, bool(severe))[0]:
                errors.append((strength, place))
    kept: set[int] = set()
    room = MAX_CHARS - _HEAD - _TAIL - 2
    for _, place in sorted(errors, reverse=True):
        around = set(range(max(0, place - _BEFORE), min(len(lines), place + _AFTER))) - kept
        room -= sum(len(lines[each]) + 1 for each in around)
        if room < 0:
            break
        kept |= around
    return "\n".join([text[:start], *(lines[place] for place in sorted(kept)), text[end:]])
