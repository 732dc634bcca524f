"""What a comment's writer says, apart from what they quoted or pasted and what a mail client added."""

from collections.abc import Iterator

from kb.text.patterns import lazy

# Every repetition below is bounded, so that a search stays linear. `_GAP` may cross a wrapped line, but no paragraph.
_GAP = r"(?:[^\n]|\n(?!\n)){0,200}?"
_MAIL_PATTERNS = {
    "divider": (
        r"--(?: |&nbsp;)?(?:原始邮件|原始郵件|回复的原邮件|Original(?: [Mm]essage)?|Replied Message)(?: |&nbsp;)?--"
    ),
    "headers": (
        r"(?:发件人|發件人|寄件者|From)\*{0,2} ?[:：](?>(?s:.{1,240}?)"
        r"(?:发送时间|发送日期|收件人|收件者|答复|日期|Sent|Date|To)\*{0,2} ?[:：])(?s:.{1,500}?)"
        r"(?:主题|主題|主旨|Subject)\*{0,2} ?[:：] ?(?:Re|RE|回复|答复)"
    ),
    "attribution": (
        r"On (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}[,.]? "
        rf"(?:[A-Z][a-z]{{2,8}} )?\d|\d\d? [A-Z][a-z]{{2}}|\d{{1,4}}[/.-]\d\d?[/.-]\d\d){_GAP}wrote ?:"
        rf"|(?:在 ?)?\d{{4}}[年/-]\d\d?[月/-]\d{_GAP}(?:写道|寫道) ?[:：]"
    ),
    "named attribution": r"(?m:^)[^\n，。]{1,100}[于於] ?\d{4}年\d[^\n]{0,60}(?:写道|寫道) ?[:：]",
    "footer": (
        r"You are receiving this because|Reply to this email directly|Message ID: ?(?:<|&lt;|\*\*\*)"
        r"|Sent from (?:my (?:iPhone|iPad|Android|Samsung|Galaxy|phone|mobile)|Mail for Windows)|Get Outlook for "
        r"|[发發]自 ?(?:我的 ?(?:iPhone|iPad|华为|小米|手机)|网易邮箱|QQ ?邮箱)|从我的 ?(?:iPhone|iPad|华为手机) ?发送"
    ),
}
_MAIL = lazy("|".join(f"(?P<{name.split()[0]}>{pattern})" for name, pattern in _MAIL_PATTERNS.items()))
# One of these is in any text that a pattern matches, and looking for them is far cheaper.
_MAIL_HINTS = (
    *("wrote", "Original", "Replied Message", "Subject", "receiving this", "this email", "Message ID", "Sent from"),
    *("Outlook", "写道", "寫道", "邮件", "郵件", "主题", "主題", "主旨", "发自", "發自", "从我的"),
)
_LEFT_BY_MAIL = " \t\r\n—-_"
_FOLD_LINK = "[…](#)"  # what GitHub's page shows in place of a quoted mail

_LOG_SIGN_CHARS = 400  # Pasted text that speaks of an error this early is a log.

# A line that was pasted without a code block: indented, or shaped like code or a log.
_PASTED_LINE = lazy(r"""(?x)
      (?:\ {4}|\t)\s*+(?![-*]\ |\d\.\ |(?:[A-Za-z',]+\ ){5}|[^\x00-\x7f])
    | \s*+(?: [>$%|{}] | // | \#(?:include|define|\d+\ +0x) | [\w.-]+@[\w.-]+[:\ ]\S*[$\#]  # code and prompts
        | \[\ *\d[\d:./\ -]{3} | \d+[-/:]\d\d[-/:]\d\d | [VDIWEF](?:/\w|\d{4}\ |:\ )  # times
        | (?:\d+\ |npm\ |\[)?(?:info|verbose|silly|INFO|DEBUG|WARN(?:ING)?|ERR(?:OR)?|FATAL|TRACE)\b
        | at\ \S+\ ?\( | File\ " | Traceback\  | [\w.]*(?:Error|Exception):\  | \S+:\d+:  # stack traces
        | (?:error|warning|fatal|make)(?:\[\w+\])?:\  | [^\s:]+:\ [^\s:]+:\  | [\w\ ()]{1,40}:\ {3} | \[[\w.:-]+\][\ :])
""")
_LOG_SIGNS = ("error", "traceback", "exception", "panicked", "warning", "failed")
_HTML_BLOCK = lazy(r"\n?</?pre\b[^>\n]{0,80}>(?:</?code>)?\n?")


def split_code(text: str) -> Iterator[tuple[bool, str]]:
    """The text in parts, each with whether it is a fenced code block. A fence left open runs to the end."""
    if "```" not in text and "~~~" not in text:
        yield False, text
        return
    fence = ""
    lines: list[str] = []
    for line in text.splitlines(keepends=True):
        bare = line.strip()
        marks = _fence_marks(bare)
        if not fence and marks and marks[0] not in bare[len(marks) :]:  # More marks would make it inline code.
            yield False, "".join(lines)
            fence, lines = marks, [line]
            continue
        lines.append(line)
        if fence and bare == marks and marks.startswith(fence):
            yield True, "".join(lines)
            fence, lines = "", []
    yield bool(fence), "".join(lines)


def _fence_marks(line: str) -> str:
    """The three or more backticks or tildes that start a line, or ""."""
    return line.removesuffix(line.lstrip(line[0])) if line.startswith(("```", "~~~")) else ""


def without_code(text: str, blank: str) -> str:
    """`text` with its code blocks filled with `blank`, so that positions in it still hold."""
    return "".join(blank * (len(part) - 1) + "\n" if is_code else part for is_code, part in split_code(text))


def own_words(body: str) -> str:
    """`body` without mail footers and quoted replies. Code blocks stay as they are."""
    kept = []
    for is_code, part in split_code(body):
        if is_code:
            kept.append(part)
            continue
        prose, has_ended = _without_mail(part)
        kept.append(_without_quotes(prose))
        if has_ended:
            break
    words = "".join(kept).rstrip()
    # The first line keeps its indent when that makes it code.
    first_line = words.rfind("\n", 0, len(words) - len(words.lstrip())) + 1
    return words[first_line:] if words.startswith(("    ", "\t"), first_line) else words.lstrip()


def _without_mail(prose: str) -> tuple[str, bool]:
    """The prose up to a quoted mail or a footer, and whether one ended it."""
    if not any(hint in prose for hint in _MAIL_HINTS):
        return prose, False
    kept = []
    start = 0
    for found in _MAIL.finditer(prose):
        line_start = prose.rfind("\n", max(0, found.start() - 1000), found.start()) + 1
        line = prose[max(line_start, found.start() - 1000) : found.start()]
        if line.lstrip().startswith(">") or line.count("`") % 2:
            continue
        kept.append(prose[start : found.start()])
        start = found.end()
        # Where the mail is quoted with ">", its sender may have answered below or between the quotes.
        quotes_follow = prose[start : start + 20].lstrip(" ").startswith(("\n>", "\n\n>"))
        if found.lastgroup not in ("attribution", "named") or not quotes_follow:
            return "".join(kept).removesuffix(" > ").rstrip(_LEFT_BY_MAIL).removesuffix(_FOLD_LINK), True
    return "".join([*kept, prose[start:]]), False


def _without_quotes(prose: str) -> str:
    """The prose without the lines that quote someone else with ">"."""
    if ">" not in prose:
        return prose
    kept: list[str] = []
    introduced = False
    for line in prose.splitlines(keepends=True):
        bare = line.strip()
        # ">>> x" is a Python prompt, and "> [!NOTE]" opens a box of the writer's own.
        is_quote = line[:4].lstrip(" ").startswith(">") and not bare.startswith((">>> ", ">="))
        introduced = introduced or bare.startswith("> [!")
        if is_quote and not introduced:
            continue
        if bare or (kept and kept[-1].strip()):
            kept.append(line)
        if bare and not is_quote:
            # After "Run this:" a quote holds the writer's command or citation, not someone's earlier words.
            introduced = bare.endswith((":", "：")) and not bare.endswith(("wrote:", "said:", "写道："))
    return "".join(kept)


def speech_of(text: str) -> tuple[str, set[str]]:
    """The prose, and what was pasted amid it: "<log>", "<block>" or both."""
    prose: list[str] = []
    pasted: list[str] = []
    for is_code, part in split_code(_HTML_BLOCK.sub("\n```\n", text) if "<pre" in text else text):
        if is_code:
            pasted.append(part)
            continue
        for paragraph in part.split("\n\n"):
            lines = paragraph.split("\n")
            marked = [at for at, line in enumerate(lines) if _PASTED_LINE.match(line)]
            # Whatever stands between two lines of a log belongs to it.
            start, end = (marked[0], marked[-1] + 1) if marked else (0, 0)
            prose += (*lines[:start], *lines[end:], "")
            if marked:
                pasted.append("\n".join(lines[start:end]))
    starts = [each[:_LOG_SIGN_CHARS].lower() for each in pasted if each.strip()]
    return "\n".join(prose), {"<log>" if any(map(each.__contains__, _LOG_SIGNS)) else "<block>" for each in starts}
