"""What a comment's writer says, apart from the logs, code and quotations that they pasted."""

import re

from kb.text.replies import split_code

LOG_SIGN_CHARS = 400  # pasted text that speaks of an error this early is a log

_PASTED_LINE = r"""(?x)
      (?:\ {4}|\t)\s*+(?![-*]\ |\d\.\ |(?:[A-Za-z',]+\ ){5}|[^\x00-\x7f])
    | \s*+(?: [>$%|{}] | // | \#(?:include|define|\d+\ +0x) | [\w.-]+@[\w.-]+[:\ ]\S*[$\#]  # code and prompts
        | \[\ *\d[\d:./\ -]{3} | \d+[-/:]\d\d[-/:]\d\d | [VDIWEF](?:/\w|\d{4}\ |:\ )  # times
        | (?:\d+\ |npm\ |\[)?(?:info|verbose|silly|INFO|DEBUG|WARN(?:ING)?|ERR(?:OR)?|FATAL|TRACE)\b
        | at\ \S+\ ?\( | File\ " | Traceback\  | [\w.]*(?:Error|Exception):\  | \S+:\d+:  # stack traces
        | (?:error|warning|fatal|make)(?:\[\w+\])?:\  | [^\s:]+:\ [^\s:]+:\  | [\w\ ()]{1,40}:\ {3} | \[[\w.:-]+\][\ :])
"""
_LOG_SIGNS = ("error", "traceback", "exception", "panicked", "warning", "failed")
_HTML_BLOCK = re.compile(r"\n?</?pre\b[^>\n]{0,80}>(?:</?code>)?\n?")


def speech_of(text: str) -> tuple[str, set[str]]:
    """The prose, and what was pasted amid it: "<log>", "<block>" or both."""
    pasted_line = re.compile(_PASTED_LINE)
    prose: list[str] = []
    pasted: list[str] = []
    for is_code, part in split_code(_HTML_BLOCK.sub("\n```\n", text) if "<pre" in text else text):
        if is_code:
            pasted.append(part)
            continue
        for paragraph in part.split("\n\n"):
            lines = paragraph.split("\n")
            marked = [at for at, line in enumerate(lines) if pasted_line.match(line)]
            # Whatever stands between two lines of a log belongs to it.
            start, end = (marked[0], marked[-1] + 1) if marked else (0, 0)
            prose += (*lines[:start], *lines[end:], "")
            if marked:
                pasted.append("\n".join(lines[start:end]))
    starts = [each[:LOG_SIGN_CHARS].lower() for each in pasted if each.strip()]
    return "\n".join(prose), {"<log>" if any(map(each.__contains__, _LOG_SIGNS)) else "<block>" for each in starts}
