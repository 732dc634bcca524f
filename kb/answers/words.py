"""Prose as a list of words, in which links, versions, code and quotations are placeholders."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from kb.answers.phrases import END, START
from kb.ids import id_from_url

# Chinese is read character by character. The class is written by exclusion, which compiles ten times faster.
_WIDE = r"[^\x00-\u2e7f\u3000-\u303f\uf900-\U0010ffff]"
_TOKEN = rf"""(?x)
      (?P<word>[A-Za-z]++(?:['’][a-z]+)?(?![0-9_/=#@]|\(\)|[.:-][A-Za-z0-9_:/]))
    | (?P<wide>{_WIDE}++|[+👍🙏🎉])
    | (?P<image>!\[[^\]\n]{{0,200}}\]\([^)\s]{{0,500}}\)|<img\b[^>]{{0,500}}>)
    | (?P<stop>[?？!！。]|\.(?![A-Za-z0-9])|\n(?![a-z]))
    | (?P<pause>[,，;；—]|\ --?\ |(?<=[^\x00-\x7f])\ (?=[^\x00-\x7f]))
    | (?P<url>https?://[!#-'*-;=?-Z_a-z~]{{0,500}}[A-Za-z0-9/])
    | (?P<code>`[^`\n]{{1,300}}`|--[a-z][a-z0-9_-]{{1,60}})
    | (?P<quote>"[^"\n]{{1,200}}"|“[^”\n]{{1,200}}”|「[^」\n]{{1,200}}」)
    | (?P<mention>@(?![0-9]+\.[0-9])[A-Za-z0-9][A-Za-z0-9-]{{0,38}})
    | (?P<ref>(?:[A-Za-z0-9][A-Za-z0-9_.-]{{0,39}}/[A-Za-z0-9_.-]{{1,100}})?\#[0-9]{{1,9}}(?![A-Za-z0-9]))
    | (?P<version>[vV]?[0-9]{{1,4}}(?:\.[0-9x]{{1,5}}){{1,3}}(?:-?(?:rc|dev|beta|alpha|post)(?:\.?[0-9]{{1,3}})?)?)
    | (?P<term>[A-Za-z0-9_]+(?:(?:[./]|::|==?)[A-Za-z0-9_]+)*(?:\(\))?)
"""
# The text of a link to a thread only repeats its address, as in "[#12 (comment)](https://...)".
_THREAD_LINK = r"\[[^\[\]\n]{0,100}\]\((?=https?://[^)\s]{1,200}/(?:issues|discussions|pull|commit|releases)/)"

# Traditional and simplified forms of the characters in phrases.toml, which spares loading a converter for each search.
_PAIRS = (
    "個个爲为麼么於于親亲僅仅們们會会傳传體体關关內内寫写決决況况減减刪删辦办動动勞劳卻却參参發发變变臺台後后嗎吗響响"
    "圖图處处復复夠够實实對对導导將将嘗尝盡尽屬属幫帮並并應应開开錄录徵征總总執执報报換换無无舊旧時时暫暂來来棧栈樣样"
    "檔档檢检樓楼歡欢匯汇沒没測测潰溃煩烦獻献環环現现碼码確确種种類类級级線线細细經经繞绕給给統统繼继續续編编羣群腳脚"
    "薦荐慮虑補补裝装見见覺觉計计認认討讨議议記记許许論论設设譯译試试該该詳详誤误說说請请調调謝谢貢贡敗败貼贴蹤踪載载"
    "較较邊边遷迁過过運运還还這这進进郵邮釋释裏里釘钉錯错長长閉闭問问間间頂顶須须題题饋馈驟骤為为裡里複复徑径據据數数"
    "權权絡络網网驅驱幹干"
)
SIMPLIFIED = dict(zip(_PAIRS[::2], _PAIRS[1::2], strict=True))


class Span(NamedTuple):
    """A clause: where it lies among the words, which sentence it is in, and the mark that ended it."""

    start: int
    end: int
    sentence: int
    mark: str


@dataclass
class Words:
    """Each clause stands between START and END."""

    items: list[str] = field(default_factory=lambda: [START])
    clauses: list[Span] = field(default_factory=list)
    written: dict[int, str] = field(default_factory=dict)  # what each placeholder stands for, by position
    mentions: set[str] = field(default_factory=set)


def split(prose: str) -> Words:
    words, start, sentence = Words(), 0, 0
    items = words.items
    for found in re.finditer(_TOKEN, (re.sub(_THREAD_LINK, "(", prose) if "](" in prose else prose) + "\n"):
        kind, text = found.lastgroup, found[0]
        if kind == "word":
            items.append(text.lower() if text.isalpha() else text.lower().replace("'", "").replace("’", ""))
        elif kind == "wide":
            items += map(SIMPLIFIED.get, text, text)
        elif kind in ("stop", "pause"):
            if len(items) > start + 1:
                items += (END, START)
                words.clauses.append(Span(start, len(items) - 1, sentence, text))
                start = len(items) - 1
            sentence += kind == "stop"
        elif kind == "mention":
            words.mentions.add(text[1:].lower())
        elif kind != "image":
            items.append(word := _placeholder(str(kind), text))
            if word[0] == "<":
                words.written[len(items) - 1] = text
    items.pop()
    return words


def _placeholder(kind: str, text: str) -> str:
    if kind == "url":
        for part, word in (("/pull/", "<pr>"), ("/commit/", "<commit>"), ("/releases/", "<release>")):
            if part in text:
                return word
        return "<ref>" if id_from_url(text) else "<url>"
    if kind not in ("term", "code"):
        return f"<{kind}>"
    bare = text.strip("`")
    if 7 <= len(bare) <= 40 and not bare.strip("0123456789abcdef") and not bare.isdigit() and not bare.isalpha():
        return "<commit>"
    if kind == "code" and bare.lstrip("v").replace(".", "").isdigit() and "." in bare:
        return "<version>"
    return text.lower() if text.isalnum() else "<code>"
