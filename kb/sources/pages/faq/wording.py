"""How FAQs word their titles, their questions and the parts of an answer, in English and Chinese."""

import re

NAMES_A_FAQ = re.compile(
    r"faq|(?<![a-z])q(?: ?& ?|[-_]and[-_])a(?![a-z])|frequently.asked|troubleshooting|questions.and.answers|"
    r"(?:common|known).(?:questions|problems|issues|errors)|常[见見](?:问题|問題|错误|报错)|问答|疑难|答疑|故障排[查除]|问题汇总",
    re.IGNORECASE,
)
_NUMBER = r" ?\d{0,4}(?:[.-]\d{1,3}){0,3}"
_AFTER_LABEL = r"(?:[*_]{0,2} ?[:：.、)）\]】]|(?<=\d)(?=[*_ ]|$))"
# "Q:", "**Q3.1**.", "问题2：", "【问】"
Q_LABEL = re.compile(
    rf"[*_\[【]{{0,3}}(?:\d{{1,4}}[.、] ?)?(?:Q(?:uestion)?|FAQ(?= ?\d)|问题?|問題?){_NUMBER}{_AFTER_LABEL}"
)
A_LABEL = re.compile(
    r"(?:#+ |[-*>] ){0,2}(?P<open>[*_]{0,2})[\[【]?"
    rf"(?:A(?!\d* \w)(?![.)])|A(?=\d+[.)]|\. )|Ans(?:wer)?|答案?|回答|解答){_NUMBER}(?:{_AFTER_LABEL}|(?<=\w\w)[*_]*$)"
    r"(?:(?P=open)(?!\w)|(?P=open)(?=[^\0-\x7f]))?"
)
REMEDY = re.compile(
    r"(?:#+ |[-*>] ){0,2}[*_【]{0,3}(?:(?:possible )?solutions?|fix|resolution|workarounds?|how to fix|(?:root )?cause|"
    r"(?:问题|报错|错误)?(?:解答|分析|原因)|(?:解决|处理)(?:方[法案式]|办法|步骤)?|原因分析)[*_]{0,2} ?(?:[:：】]|$)",
    re.IGNORECASE,
)
NUMBERING = re.compile(r"[(（]\d{1,4}[)）]|\d{1,4}(?:\.\d{1,3})*(?:\.(?!\d)|[)、．])|\d{1,3}(?:\.\d{1,3})+ ")
# A heading inside an answer.
PART = re.compile(
    r"(?:(?:possible |root )?(?:causes?|solutions?)|symptoms?|problem|description|error(?: message)?|reason|fix|answer|"
    r"a|resolution|workarounds?|how to fix(?: it)?|why|explanation|examples?|notes?|warning|tip|details|"
    r"(?:full )?logs?|output|(?:step|option|method) \d.*|"
    r"(?:问题|报错|错误|故障)?(?:描述|现象|信息|原因|分析|解答|日志)|原因分析|答案?|回答|"
    r"(?:解决|处理)(?:方[法案式]|办法|步骤)?|注意(?:事项)?|示例|说明|(?:方法|方案|步骤)[\d一二三四五].*) ?\d?[:：?？]?",
    re.IGNORECASE,
)
# A heading of the page's own.
FRAME = re.compile(
    r"(?:table of )?contents|index|introduction|overview|see also|references|footnotes|license|"
    r"目录|前言|简介|写在前面|参考.{0,2}",
    re.IGNORECASE,
)
# What an issue form asks of whoever reports a bug.
FORM = re.compile(
    r"what (?:happened|went wrong|did you|were you)|what you expected|"
    r"(?:expected|actual|current) (?:behaviou?r|result)|"
    r"(?:steps|how) (?:to|can we) reproduce|are you (?:using|running|willing|seeing)|existing issue|anything else|"
    r"^(?:environment|system info\w*|环境信息)$|is your feature|describe the (?:bug|problem)|"
    r"[复重]现步骤|如何复现|[期预][望期]的?(?:行为|结果)|发生了什么|是否已有",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    r"[?？](?:\W*$| [A-Z(])|？|^(?:how (?:do|does|can|to|should)|why (?:do|does|is|are|am|can)|can i|what if) |"
    r"如何|怎[么样]|为什么|为何|是否|能否|[吗呢]$",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"\w(?:Error|Exception|Warning)\b|(?i:error ?[:：]|\b(?:fail(?:s|ed)|cannot|can't|unable to|doesn't|does not|"
    r"not (?:found|working)|no module|undefined|out of memory|segmentation fault|hangs|crashes)\b)|"
    r'.{3}报错|报错.{3}|失败|无法|不能|找不到|^["“].*["”]'
)
ERROR_LINE = re.compile(r"(?:\w(?:Error|Exception)|\berror|ERROR|\bfatal) ?[:：]|Traceback \(most")


def is_question(title: str) -> bool:
    return bool(_QUESTION.search(title))


def is_trouble(title: str) -> bool:
    """Whether a title states an error, which in a FAQ is as good as a question."""
    return bool(_TROUBLE.search(title))
