"""What people say around their problem: greetings, thanks, question words and their set-up.

It is taken off a query, since it would match every thread that has it.
"""

import re

from kb.text.errors import Strength, find_error, find_shape
from kb.text.language import HAN, han_runs
from kb.text.patterns import lazy
from kb.text.setup import read_setup, without_setup

_POLITE = lazy(
    r"\b(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening|day)|thanks?|thx|please|pls|help"
    r"|any(?:one|body)|some(?:one|body)|ideas?|appreciated?|sorry|regards|cheers|advice|suggestions?|new (?:here|to)"
    r"|how (?:do|can|to)|following|this (?:error|problem|issue))\b"
    r"|[你您家们师上午]好|大[佬神]|各位|请[问教]|求[助教解]|谢|麻烦|帮[忙我]|辛苦|打扰|怎么[解办回处]|如何解决|什么原因|在线等|新手|小白|如下",
    re.IGNORECASE,
)
# Words that say nothing about a problem, in English and then in Chinese. A clause with any other word is kept.
_EMPTY_WORDS = frozenset(
    """a about advance advice afternoon again all am an and any anybody anyone appreciate appreciated are at be been
    before beginner below best bother but by came can cause causes cheers community could day dear did do does doing
    encountered error errors evening ever everybody everyone experts facing fix folks following for from get gets
    getting give go going good got grateful great greatly greetings guys had happening happens has have having hello
    help helping here hey hi hint hints hit hitting hope hours how i i'd i'm i've idea ideas if in into is issue it
    it's just keep kind kindly know knows let library look lot maintainers many me mean means message might morning
    much my need new newbie no not now of on out please pls pointers problem project question quick ran really
    regards resolve run running see seeing seen should so solve some somebody someone something sorry stuck
    suggestion suggestions sure take team tell thank thanks that the there this thx time to today tool tried try
    trying up urgent us very was we well what what's when while who why will with work would wrong you your""".split()  # noqa: SIM905
)
_EMPTY_HAN = lazy(
    "大家|各位|大[佬神哥]|老师|前辈|朋友|同学|开发者|作者|官方|[早晚]上|[上中下]午|请[问教]|求[助教解]?|[感多]谢|麻烦|帮[忙助]?|辛苦|打扰"
    "|不好意思|抱歉|怎么样?|如何|什么|为啥|解[决答]|处理|原因|回事|问题|情况|报错|错误|信息|遇到|碰到|出现|如下|[以一]下|下面|知道|指[点教导]"
    "|在线等|新手|小白|运行|时候|非常|万分|十分|不胜感激|应该|可以|能否|是否|有没有|一直|今天|刚刚?|接触|程序|代码|拜托|导致|折腾|好久|半天|着急"
    "|[你您我们好请谢这那个是的了吗呢啊呀吧哈看下该要能有人在时过到一位办急很挺啦就都也还为会给先出]"
)
# What people say to each other in a chat, beyond the empty words.
_CHAT_WORDS = frozenset(
    """1 ah alright anything awesome bump bye cool didn't doesn't done either else fine fixed haha hmm isn't later lol
    luck news nice night nope nothing oh ok okay perfect progress same solved soon still that's then too understood
    unfortunately update updates wait welcome won't worked working works wow yeah yep yes
    yet""".split()  # noqa: SIM905
)
_TALK_HAN = lazy(
    "还是|不行|不好使|不管用|没用|一样|同样|同问|收到|明白|懂|了解|再见|晚安|早安|客气|没事|关系|搞定|成功|已经|稍等|回头|厉害|进展|消息|后续"
    f"|{_EMPTY_HAN.pattern}|[试再嗯哦噢喔嘿呵哇唉额对行没不早等顶赞棒太真吃饭么嘛]"
)
_TALK_WORDS = _EMPTY_WORDS | _CHAT_WORDS
_SUBJECT = lazy(
    r"updat|run|librar|messag|project|tool|team|error|time|progress|wait|运行|代码|程序|消息|报错|错误|处理"
)
_REPLY = lazy(r"\b(?:still|same|any|too|thanks?|your?)\b|还是|也|一样|谢")
# The frame of a Chinese question. A problem is the same with it and without it.
_ASKING = lazy(
    r"^(?:请[问教]|求[助教]|问|一?下|想?知道|为什么|为啥|为何|怎么样?|怎样|如何|[,，:： ])+(?<!^下)(?<!^问)"
    r"|(?:[是该要]?(?:怎么|如何|咋)(?:办|解决|处理|回事|弄|搞|整|破)|是?(?:什么|啥)(?:原因|问题|情况)|是?为(?:什么|啥)|求[助解]"
    r"|[吗呢啊呀嘛?？!！。,， ])+$"
)
# Where a question may start after an error, and what it has. A program's "please try again" is no question.
_QUESTION_START = lazy(
    r"(?<=[\s,.;!?(，。；！？（])(?i:how|what|why|any(?:one|body)?|some(?:one|body)"
    r"|(?:can|could|does|has) (?:any|some|you)\w*|is (?:there|this)|i|please|pls|plz|thanks?|thx"
    r"|(?<!\bfor )(?<!\bsee )(?<!\btry )(?<!more )(?:need )?help)\b(?![.(]\w|\()"
    rf"|(?<![{HAN}])[{HAN}]|(?<=[{HAN}])(?:[是该要]?(?:怎么|如何|咋)|是?(?:什么|啥)|请问|求[助教解])"
)
_QUESTION = lazy(
    r"\b(?:how|what|why|anyone|anybody|ideas?|help|thanks?|thx|advi[cs]e)\b|\w ?[?？]"
    r"|怎么|如何|咋|什么|啥|请[问教]|求[助教解救]|谢|大[佬神]|[吗呢]|帮[忙我]|有人|报错|急|救命",
    re.IGNORECASE,
)
# What a question or its lead-in may have beyond the empty words.
_QUESTION_WORDS = lazy(
    r"\b(?:plz|advise|way|solutions?|workarounds?|known|bug|rid|says|shows|throws|gives|can't|cannot|don't|understand|clues?)\b"
    r"|[办方]法|方案|意思|修复?|求?解决|才能|跑起来|提示|显示|求救|救命|总是|老是"
    rf"|{_EMPTY_HAN.pattern}|[咋啥弄搞整破做报错遇见么嘛没样种它]",
    re.IGNORECASE,
)
# A question that has words of its own, and not only those above.
_OWN_QUESTION = lazy(rf"(?i:(?:how|what|why) \w+ i\b)|(?=[{HAN}]).*(?:怎么|咋|如何|什么|请问|求助|[吗呢])")
_NARRATING = lazy(r"\b(?:[Ii]|[Gg]etting|[Gg]ot)\b")
_LAST_HAN = lazy(rf".*[{HAN}][\s,:，：。！？]*")
_OPENING_QUESTION = lazy(
    r"(?:(?:hi|hello|please|pls)\W+)*(?:how (?:(?:do|can) i|to) (?:fix|solve|resolve)(?: this)?"
    r"|help(?: me)?(?: with|(?=[,:!]))|(?<=\w )help|why (?:do i get|am i getting)"
    r"|i(?:'m| am| keep)? (?:get|got|getting))\W+",
    re.IGNORECASE,
)
_QUOTES = (('"', '"'), ("`", "`"), ("“", "”"), ("「", "」"))
_JOINING = " .,;:-(，。；：（"
# Where a set-up may be joined to a line: "… on my RX 6600", "[Ubuntu 22.04] …", "Windows 11 下…".
_BEFORE_SETUP = lazy(r" (?:on|with|under|using|in|-) |[,;，；] ?| ?[(\[（]|[.。] ")
_AFTER_SETUP = lazy(r"[:：,，\])）】] ?| - |(?<=[\w ])[上下](?=.)")
_MAJOR_VERSION = lazy(r"(?<=[a-z] \d\d)(?![\w.])")  # the end of "node 20"
_MIN_KEPT_BYTES = 15  # With less left over, the line was about its set-up.
_CLAUSE = lazy(r"(?:[^,.!?:;，。！？：；~～、]|\.(?=\d))+(?:[,.!?:;，。！？：；~～、]+\s*|$)")
_LATIN_WORD = lazy(r"[\w']+", re.ASCII)
_GRATEFUL_OR_ASKING = lazy(r"[?？]|谢|[Tt]hank")
_END_LINES = 3  # People greet, thank and ask in so many lines at each end of a text.
_LINE_CHARS = 300  # A longer line was pasted, not typed.
_PASTED_LINE_CHARS = 2_000


def _has_only(text: str, words: frozenset[str], chinese_words: re.Pattern[str]) -> bool:
    """Whether the text has no words but these."""
    text = text.lower().replace("’", "'")
    if not words.issuperset(_LATIN_WORD.findall(text)):
        return False
    return not any(map(str.isalpha, _LATIN_WORD.sub("", chinese_words.sub(" ", text))))


def _says_nothing(clause: str) -> bool:
    return _has_only(clause, _EMPTY_WORDS, _EMPTY_HAN)


def is_small_talk(text: str) -> bool:
    """Whether the text is only a greeting, thanks or a remark such as "still not working"."""
    if len(text) > _LINE_CHARS or not _has_only(text, _TALK_WORDS, _TALK_HAN):
        return False
    # A word that could also name a subject, such as "update" or "运行", is searched for unless it stands in a reply.
    return bool(_REPLY.search(text.lower())) or not _SUBJECT.search(text.lower())


def without_asking(question: str) -> str:
    """A short question without the words that only make it one, such as 请问 and 怎么办."""
    return _ASKING.sub("", question) or question


def without_setup_lines(lines: list[str]) -> list[str]:
    """Like `without_setup`, but nothing is left of lines that are all a set-up."""
    # The extra first line keeps `without_setup` from returning such lines whole.
    return without_setup("\n".join(["?!", *lines])).split("\n")[1:] if lines else []


def _is_setup(text: str) -> bool:
    return len(text) <= _LINE_CHARS and not without_setup_lines([_MAJOR_VERSION.sub(".0", text)])


def without_joined_setup(line: str, *, is_aside: bool = False) -> str:
    """The line without a set-up that a comma, a bracket or a word such as "on" joins to either end.

    A card beside an error goes too, and nothing is left of a line that is only a set-up. A bare name, as in "does not
    build on Windows", is what the line is about and stays, unless `is_aside` says that the query has an error as well.
    """
    if len(line) > _LINE_CHARS or not (named := read_setup(line)):
        return line
    if _is_setup(line):
        return ""
    if named.cards and find_shape(line).name and find_shape(bare := without_setup(line)).name:
        line = bare

    def can_go(setup: str, rest: str) -> bool:
        is_exact = any(map(str.isdigit, setup)) and len(rest.encode()) >= _MIN_KEPT_BYTES
        return bool(rest) and (is_aside or is_exact or bool(find_shape(rest).name)) and _is_setup(setup)

    ends = (found.start() for found in _BEFORE_SETUP.finditer(line))
    line = next((line[:end] for end in ends if can_go(line[end:].replace(" in ", " "), line[:end])), line)
    starts = [found.end() for found in _AFTER_SETUP.finditer(line)]
    return next((line[start:] for start in reversed(starts) if can_go(line[:start], line[start:])), line)


def _without_polite_clauses(line: str) -> str:
    """The line without the polite clauses at either end."""
    clauses = list(_CLAUSE.finditer(line))
    telling = [clause for clause in clauses if not _says_nothing(clause[0])]
    if not telling:
        return ""
    start, end = telling[0].start(), telling[-1].end()
    # "Error: x" starts with an empty word too, and "…, please try again" is how programs end.
    start = start if _POLITE.search(line[:start]) else 0
    end = end if _GRATEFUL_OR_ASKING.search(line[end:]) and _POLITE.search(line[end:]) else len(line)
    return line[start:end]


def without_courtesy(text: str) -> str:
    """The text without the greetings, thanks and set-up in its first and last few lines."""
    lines = text.strip().split("\n")
    filled = [at for at, line in enumerate(lines) if line.strip()]
    done = set()
    for places in (filled, filled[::-1]):
        kept = 0
        for at in places:
            if at not in done:
                lines[at] = _line_without_courtesy(lines[at])
                done.add(at)
            kept += bool(lines[at])
            if kept == _END_LINES:
                break
    return "\n".join(lines).strip() or text.strip()


def _line_without_courtesy(line: str) -> str:
    if len(line) > _LINE_CHARS or line.startswith((" ", "\t")):  # It was pasted.
        return line
    return without_joined_setup(_without_polite_clauses(line) if _POLITE.search(line) else line)


def _only_asks(words: str) -> bool:
    """Whether each clause is a set-up, or says nothing about the problem."""
    clauses = (_QUESTION_WORDS.sub(" ", clause[0]) for clause in _CLAUSE.finditer(words))
    return all(_says_nothing(each) or _is_setup(each) or _is_setup(_without_empty_words(each)) for each in clauses)


def _without_empty_words(clause: str) -> str:
    words = _EMPTY_HAN.sub(" ", clause).split()
    return " ".join(word for word in words if word[0] < "A" or not _says_nothing(word))  # Digits and signs stay.


def _error_start(line: str) -> int | None:
    """Where a pasted error starts: by its shape, or else after the writer's words, if the rest is alarming."""
    _, strength, error = find_shape(line)
    if strength:
        return len(line) - len(error)
    lead = _LAST_HAN.match(line) if han_runs(line) else _OPENING_QUESTION.match(line)
    rest = line[lead.end() :] if lead else line
    return len(line) - len(rest) if len(rest.split()) > 2 and find_error(rest)[0] > Strength.NONE else None


def _error_and_question(line: str) -> tuple[str, str]:
    """The line up to the end of its error, and the question after it if that says something of its own."""
    earliest = max(0, len(line) - _LINE_CHARS // 2)
    if not _QUESTION.search(line, earliest):
        return line, ""
    for found in _QUESTION_START.finditer(line, earliest):
        head, tail = line[: found.start()], line[found.start() :]
        # "RuntimeError: what is this?" has no message but those words.
        if not _QUESTION.search(tail) or head.rstrip().endswith((":", "：")):
            continue
        head = head.rstrip(_JOINING)
        if _only_asks(tail):
            return (line if _error_start(head) is None else head), ""
        _, strength, error = find_shape(head)
        if strength and not han_runs(error) and _OWN_QUESTION.match(tail):
            return head, tail
    return line, ""


def _without_lead_in(line: str, original: str) -> str:
    """The line without words such as "I keep getting" before its error. `original` still has its question too."""
    start = _error_start(line) or 0
    if 0 < start <= _LINE_CHARS and _is_spoken(line[:start]) and _only_asks(line[:start]):
        line = line[start:].rstrip("?？")
    if line != original:  # The writer's words have gone, so the quotes that set the error off from them go too.
        for opening, closing in _QUOTES:
            if line.endswith(closing) and (line.startswith(opening) or f"{opening}{line}" in original):
                return line.removeprefix(opening).removesuffix(closing)
    return line


def _is_spoken(words: str) -> bool:
    """Whether the words before an error are a person's, and not a part of the program's output."""
    return bool(han_runs(words)) or any(cue.search(words) for cue in (_NARRATING, _POLITE, _QUESTION))


def without_asking_around_errors(text: str) -> str:
    """The text without the words that ask about an error in the same line, which would be read as a part of it."""
    lines = text.split("\n")
    filled = [at for at, line in enumerate(lines) if line.strip()]
    for at in {*filled[:_END_LINES], *filled[-_END_LINES:]}:
        if len(lines[at]) <= _PASTED_LINE_CHARS:
            line, question = _error_and_question(lines[at])
            lines[at] = "\n\n".join(filter(None, [_without_lead_in(line, lines[at]), question]))
    return "\n".join(lines)
