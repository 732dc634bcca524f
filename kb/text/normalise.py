"""Dropping markup and what varies between two reports of one error, and keeping what identifies it."""

import html
import re
import unicodedata
from functools import cache
from typing import Any, NamedTuple

from kb.text.language import HAN_RUN, han_runs
from kb.text.patterns import lazy

# For each kind of markup: a sign without which its pattern cannot match, the pattern, and what replaces it.
_MARKUP = (
    ("<!--", lazy(r"<!--(?:(?!<!--).)*?-->", re.DOTALL), " "),
    ("![", lazy(r"!\[[^\[\]\n]{0,200}\]\([^()\s]{0,1000}\)"), " "),
    ("<img", lazy(r"<img\b[^<>]{0,1000}>"), " "),
    ("data:image/", lazy(r"data:image/[\w+;,/=]+"), " "),
    ("](http", lazy(r"\[([^\[\]\n]{1,200})\]\(https?://[^()\s]{1,1000}\)"), r"\1"),
    ("<", lazy(r"<(?:br ?/?|/?(?:details|summary|pre|code|blockquote))>"), "\n"),
    ("{", lazy(r"\{(?:code|noformat)(?::\w{1,20})?\}"), "\n"),
)
_ENTITY = lazy(r"&(?:lt|gt|amp|quot|nbsp|#39);")

# The lines that an issue form or a traceback supplies, and not the writer.
_FIELD = (
    r"(?:bug |problem |issue |feature )?descri(?:ption|be (?:the|your) \w+)|summary|(?:steps |how )?to reproduce"
    r"|reproduc\w+(?: steps| code)?|(?:expected|actual|current) (?:behaviou?r|results?|output)|environment"
    r"|(?:system|environment|version) info\w*|additional \w+(?: information)?|screenshots?|versions?|meta|checklist"
    r"|(?:问题|需求|bug|任务|功能) ?(?:描述|确认)|(?:复现|重现)(?:步骤|环境|信息|代码)"
    r"|(?:版本|环境|系统|运行|报错|错误|、)+(?:信息|环境|日志)"
    r"|(?:期望|预期|实际)(?:结果|行为)|其他补充信息"
)
_TEMPLATE_LINES = {
    "checkbox": r"[-*] ?\[[ xX]\]",
    "no_response": r"_No response_",
    "log_heading": r"(?:C\+\+ )?Traceback \(most recent|Error Message Summary|During handling of|The above exception",
    "rule": r"[-=*_~#|:+ ]+$",
    "field_name": rf"[-*#\d.) ]*(?:{_FIELD})[*:? ]*$",
    # A short heading labels a section; one that reports a failure is content.
    "heading": r"#{2,6} (?!.*(?:error:|exception|fail|cannot|失败|无法|不能)).{0,80}$",
    "thanks": r"(?:thanks?(?: you)? for (?:contributing|reporting|taking|submitting|filing)|(?:欢迎|感谢)您)",
    "request": r"[-*\d.) ]*(?:please (?:provide|fill|describe|search|make sure|complete)|before (?:submitting|filing)"
    r"|(?:请|辛苦)您?(?:同步)?(?:提供|填写|描述|详细描述)|为使您|在留下您|如果您)",
}
_TEMPLATE = lazy("|".join(_TEMPLATE_LINES.values()), re.IGNORECASE)

# Terminal colours, also as they look once a paste has lost or spelled out the escape character.
_COLOUR = lazy(
    r"\x1b\[[0-?]{0,30}[@-~]|\x1b\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)"
    r"|(?:\ufffd|\^\[|\\033|\\x1b|\\u001b)?\[(?:\d{1,3};){0,4}\d{1,3}m(?!\])"
)
_BARE_COLOUR = lazy(r"\[[\d;]{1,19}m")  # It starts with a fixed character, so it is found many times sooner.
_INVISIBLE = lazy("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff]")
_CONVERTED_CHARS = 500  # at a time, since the converter is slow on a long run

_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,:]\d{1,9}(?:\.\d{3})?)?(?:Z|[+-]\d\d:?\d\d)?"
_LEVEL = r"(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|CRITICAL|FATAL)"

# What loggers, launchers, containers and quoting put before each line. Several may follow one another.
PREFIXES = {
    "glog": rf"(?:[IWEF](?:\d{{4,8}} {_CLOCK} +\d+)? )?[\w./+-]{{1,120}}\.[a-z]{{1,3}}: ?\d+\]",
    "glog_in_brackets": rf"\[[IWEF](?:\d{{3,4}} {_CLOCK})? [\w.+-]+:\d+\]",
    "chromium": r"\[(?:\d+:){0,2}\d{4}/\d{6}(?:\.\d+)?:[A-Z]+\d?:[\w./-]+[(:]\d+\)?\]",
    "syslog": rf"(?:[^\W\d]{{3,4}}\.? +\d\d? |\d\d?月 \d\d |{_DATE}T){_CLOCK} [\w.-]+ (?:kernel|[\w.-]+\[\d+\]):",
    "logcat": rf"(?:\d{{4}}-)?\d\d-\d\d {_CLOCK} +\d+[ -]+\d+ +(?:[VDIWEF] [^:]{{1,40}}:|\S+ +\S+ +[VDIWEF]  )",
    "uptime": r"\[ *\+?\d+(?:\.\d{6}|s)\]|kernel:|(?:kern|user|daemon) *:[a-z]{3,6} *:",
    "device": r"(?P<driver>\w{2,20}+) [0-9a-f]{4}:[0-9a-f:.]{7}:(?= (?P=driver):| \[)",
    "level_and_time": rf"(?i:{_LEVEL}) +(?={_CLOCK}|{_DATE})",
    "time": rf"[\[(]?(?:(?:{_DATE}|\d\d[-/]\d\d(?:/\d\d)?)[ T_-]+)?{_CLOCK}[\])]?"
    rf"(?: +\d+[ -]+\d+(?=[ /])|\s+(?:\[[^\]]{{1,40}}\] +)?{_LEVEL}(?=\s)(?: +[\w:]+\])?| [\w.-]+\[\d+:\w+\])?",
    "pytest": rf"{_LEVEL} +[\w.]+:\w+\.py:\d+",
    "valgrind": r"==\d+==",
    "spring": r"\d+ --- (?:\[[^\]]{1,40}\] )+\S+ +:",
    "logger": r"(?:[\w.]{1,80}+:[\w<>]+:\d+|(?:[a-z]\w*\.){2,9}[A-Z]\w+) - ",
    "process": r"[A-Z_]{2,12}\(\d+,[\w.-]+\):|\(PID:\d+,[^)]{0,40}\)|\[pid[ :]\d+[^\]]{0,40}\]"
    r"|:?\d:[\w.]+ *:\d+ *: \d+ us:",
    "long_time": rf"\[?(?:[A-Z][a-z]{{2}} )?[A-Z][a-z]{{2}} +\d\d? {_CLOCK}(?: \d{{4}})?\]?",
    "rank": r"\[(?:rank ?\d+|default\d+|\d+(?:,\d+)?)\](?:<std(?:out|err)>)?|\([\w.]+ pid=\d+[^)]{0,40}\)",
    "nccl": r"[\w.-]{1,60}+:\d+:\d+ \[\d+\] (?:[\w/.]+:\d+ )?(?=NCCL)",
    "level_in_brackets": rf"\[ *{_LEVEL}(?:[ :][^\]]{{0,80}})? *\]"
    r"|\[(?:\w+:)?(?:error|emerg|crit)\](?: \d+#\d+:)?|\[错误\]",
    "level": rf"(?:[A-Za-z][\w.]{{0,30}}+ (?:- )?)?{_LEVEL}(?::[\w.]+:|(?= +[-|\[\d]|: ))",
    "source_place": r"\[ *[\w./-]{1,60}: *\d+\](?:\d+ )?",
    "android": r"(?:[\w./?]{1,60}+ )?[VDIWEF]/[\w.$-]{1,40} *(?:\( *\d+\))?:",
    "container": rf"[\w.-]{{1,40}}[-_]\d+ +\||#\d+ \d+\.\d+|\[pod/\S+\]|[^\t]{{1,80}}+\t[^\t]{{1,80}}\t(?={_DATE}T)",
    "build_step": r"##\[(?:error|warning)\]|::error::|\d{1,3}>(?=\S| )"
    r"|(?:npm|gyp) (?:ERR!|error)(?: stack)?(?= |$)|[Ee]:(?= )",
    "quote": r">+(?= |$)|E {3,}",
}
_PREFIX = lazy(rf"(?:(?:{'|'.join(PREFIXES.values())})[ \t:|-]*){{1,6}}")
_SEVERE = lazy(
    r"(?:^|[\[ ])[EF](?:\d{3}| )|ERR|FATAL|CRITICAL|(?:^| )(?:[EF]/|[Ee]:)"
    r"|[\[: ](?:error|err|emerg|alert|crit)\b|^error|错误"
)


class Rule(NamedTuple):
    """One kind of value that varies between two reports of an error."""

    sign: str  # a much quicker pattern that is found wherever `pattern` is, and spares most lines that one
    pattern: str
    replacement: str = " "


# `\b` and `\w` are ASCII in these, since otherwise Chinese would count as letters.
RULES = {
    "url": Rule("://", r"\b[a-z]{2,8}://(?:[^\s/\"'<>)\]\u3000-\u9fff]*/)*+"),
    "raised_at": Rule(r":\d+[)\]]", r"\(at [^()\s]+:\d+\)|\bat \[[^\[\]\s]+:\d+\]"),
    "folders": Rule(
        r"[\\/][\w.]",
        r"(?<![\w.@+#~:\\/-])(?:[A-Za-z]:|~|\.\.?|[\w.@+-]+(?=[\\/][\w.@+-]+[\\/.]))?"
        r"(?:[\\/]+[\w.@+#-]+(?=[\\/]))*[\\/]+(?=[\w.])",
    ),
    "bus_address": Rule(
        ":[0-9a-f]{2}:", r"\b[0-9a-f]{4}(?::[0-9a-f]{2}){2}(?:\.\d)?\b|\b[0-9a-f]{2}(?::[0-9a-f]{2}){5}\b"
    ),
    "line_number": Rule(
        r":\d|\(\d|ine:? \d",
        r"(?<=[A-Za-z>])(?::\d+){1,2}(?:: \d+:\d+)?\b(?!\.\d)|(?<=[a-z])\(\d+(?:,\d+)?\)(?=:)|\b[Ll]ine:? \d+",
        replacement="",
    ),
    "time": Rule(r"\d(?:[-/:]\d\d?[-/:]\d|\d{9})", rf"\b{_DATE}(?:[ T]{_CLOCK})?|\b{_CLOCK}|(?<!-)\b1[4-9]\d{{8}}\b"),
    # Windows status codes such as 0xC0000005 identify an error; other long hexadecimal numbers are addresses.
    "address": Rule("0x", r"\b0x(?![Cc8]0[0-9A-Fa-f]{6}\b)[0-9A-Fa-f]{4,}\b"),
    "uuid": Rule("-[0-9a-f]{4}-", r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"),
    "hash": Rule("[0-9a-f][0-9a-f]{7}", r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,}\b|::h[0-9a-f]{16}\w*"),
    "process": Rule(
        r"ID|id|ank|GPU|rocess|Segm|Abort|Killed|段",
        r"\b(?:PID|TID|[Pp]id|[Rr]ank|GPU|[Pp]rocess)(?:\(s\))?[ :=]{1,2}\d+\b"
        r"|\b\d+ (?=Segmentation|Abort|Killed|段错误)",
    ),
    "gpu_thread": Rule(r": \[\d", r"\b(?:block|thread): \[\d+,\d+,\d+\],?"),
    "amount": Rule(
        r"\d(?: ?[KMGTkmb]|\.\d{3})",
        r"\b\d+(?:\.\d+)? ?(?:[KMGT]i?B|[km]b|bytes|ms)\b|(?<![\w.])\d+\.\d{3,}(?:e-?\d+)?(?![\w.])",
    ),
}
_RULES = [(lazy(rule.sign, re.ASCII), lazy(rule.pattern, re.ASCII), rule.replacement) for rule in RULES.values()]
_VARIABLE = lazy(r"[\d/\\]")  # No rule applies to a line without one of these.


def strip_markup(text: str) -> str:
    """The text without hidden comments, images, link targets and layout tags."""
    for sign, pattern, replacement in _MARKUP:
        if sign in text:
            text = pattern.sub(replacement, text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def is_template(line: str) -> bool:
    """Whether the line comes with an issue form or with every traceback, and so says nothing about a problem."""
    return _TEMPLATE.match(line) is not None


def plain(text: str) -> str:
    """The text without colours and control characters, and with one kind of line end."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text or _BARE_COLOUR.search(text):
        text = _COLOUR.sub("", text)
    return _INVISIBLE.sub("", text)


def fold(text: str) -> str:
    """The text with full-width forms as ASCII, and traditional Chinese as simplified."""
    if text.isascii():
        return text
    # This goes line by line, since a log's long stretches of ASCII need nothing.
    return "\n".join([line if line.isascii() else _folded(line) for line in text.split("\n")])


def _folded(line: str) -> str:
    line = unicodedata.normalize("NFKC", line)
    han = "".join(han_runs(line))
    return HAN_RUN.sub(_simplified, line) if han and not _is_simplified(han) else line


def _is_simplified(han: str) -> bool:
    """GB 2312 has the simplified characters alone, so most text never needs the converter."""
    return b"?" not in han.encode("gb2312", "replace")


def _simplified(run: re.Match[str]) -> str:
    pieces = (run[0][at : at + _CONVERTED_CHARS] for at in range(0, len(run[0]), _CONVERTED_CHARS))
    return "".join(piece if _is_simplified(piece) else _converter().convert(piece) for piece in pieces)


@cache
def _converter() -> Any:
    import opencc

    return opencc.OpenCC("t2s")


def split_prefix(line: str) -> tuple[str, bool | None]:
    """A line without its log prefix, and whether that prefix marks an error (None if it is no logger's)."""
    prefix = _PREFIX.match(line)
    if prefix is None:
        return line, None
    is_only_quoted = not prefix[0].strip("> ")
    return line[prefix.end() :], None if is_only_quoted else bool(_SEVERE.search(prefix[0]))


def without_digits(line: str) -> str:
    """What the lines have in common that a log repeats with other numbers."""
    # `bytes.translate` is several times faster than `str.translate` or a pattern.
    return line.encode(errors="replace").translate(None, b"0123456789").decode()


def normalise(line: str) -> str:
    """The line without the values that `RULES` names, and with single spaces."""
    if _VARIABLE.search(line):
        for sign, pattern, replacement in _RULES:
            if sign.search(line):
                line = pattern.sub(replacement, line)
    return " ".join(line.split())
