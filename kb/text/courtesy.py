"""Taking greetings, thanks and set-up lines off the ends of a query: they would match every thread that has them."""

import re

from kb.text.language import HAN

_POLITE = re.compile(
    r"\b(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening|day)|thanks?|thx|please|pls|help"
    r"|any(?:one|body)|some(?:one|body)|ideas?|appreciated?|sorry|regards|cheers|advice|suggestions?|new (?:here|to)"
    r"|how (?:do|can|to)|following|this (?:error|problem|issue))\b"
    r"|[你您家们师上午]好|大[佬神]|各位|请[问教]|求[助教解]|谢|麻烦|帮[忙我]|辛苦|打扰|怎么[解办回处]|如何解决|什么原因|在线等|新手|小白|如下",
    re.IGNORECASE,
)
# Words that say nothing about a problem. A clause with any other word is kept.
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
_EMPTY_HAN = re.compile(
    "大家|各位|大[佬神哥]|老师|前辈|朋友|同学|开发者|作者|官方|[早晚]上|[上中下]午|请[问教]|求[助教解]?|[感多]谢|麻烦|帮[忙助]?|辛苦|打扰"
    "|不好意思|抱歉|怎么样?|如何|什么|为啥|解[决答]|处理|原因|回事|问题|情况|报错|错误|信息|遇到|碰到|出现|如下|[以一]下|下面|知道|指[点教导]"
    "|在线等|新手|小白|运行|时候|非常|万分|十分|不胜感激|应该|可以|能否|是否|有没有|一直|今天|刚刚?|接触|程序|代码|拜托|导致|折腾|好久|半天|着急"
    "|[你您我们好请谢这那个是的了吗呢啊呀吧哈看下该要能有人在时过到一位办急很挺啦就都也还为会给先出]"
)
_SET_UP = re.compile(
    r"\b(?:ubuntu|debian|centos|rhel|fedora|openeuler|kylin|linux|wsl|win(?:dows)?|mac ?os|android|ios)"
    r"[ :]?[\d.]*(?: ?lts)?\b"
    r"|\b(?:nvidia |tesla |geforce )*(?:[rg]tx ?\d{3,4}(?: ?ti)?"
    r"|[avhpl][1-8]00?|t4|[345]0[5-9]0(?:ti)?|mi\d{3}x?|910b\d?)\b"
    r"|\b(?:python|py|cuda|cudnn|rocm|cann|node|java|jdk|gcc)[ :：=]{0,3}v?\d[\w.]*"
    r"|\b(?:env|environment|os|system|platform|set-?up|versions?)(?: info\w*)? ?[:：]|环境|系统[:：是为]|版本[:：是为]",
    re.IGNORECASE | re.ASCII,
)
_SET_UP_WORDS = re.compile(
    r"\b[a-z][\w+-]*(?: version)?[ :：=]{0,3}v?\d+\.\d[\w.+-]*|\b\d[\d.]*(?: ?(?:gb?|x|bit))?\b"
    r"|\b(?:using|use|installed|via|pip|conda|docker|gpus?|cpu|driver|ram|x86_64|x64|aarch64|arm64|server|machine|pro)\b"
    r"|操作系统|系统|版本|显卡|驱动|单卡|服务器|配置|使用|安装|用|和|下|上",
    re.IGNORECASE | re.ASCII,
)
_CLAUSE = re.compile(r"(?:[^,.!?:;，。！？：；~～、]|\.(?=\d))+(?:[,.!?:;，。！？：；~～、]+\s*|$)")
_TOKEN = re.compile(rf"[{HAN}]|[\w']+", re.ASCII)
_END_LINES = 3
_LINE_CHARS = 300


def _says_nothing(clause: str) -> bool:
    rest = _EMPTY_HAN.sub(" ", clause.lower().replace("’", "'"))
    is_foreign = any(letter.isalpha() for letter in _TOKEN.sub("", rest))
    return not is_foreign and _EMPTY_WORDS.issuperset(_TOKEN.findall(rest))


def _is_set_up(line: str) -> bool:
    """Whether it only names systems, hardware and versions. The ranking reads versions from the whole query."""
    if len(line) > _LINE_CHARS or line.startswith((" ", "\t")) or not _SET_UP.search(line):
        return False
    rest = _SET_UP_WORDS.sub(" ", _SET_UP.sub(" ", line))
    return "rror" not in line.partition(":")[0].split(" ")[0] and _says_nothing(rest)


def _trimmed(line: str) -> str:
    """Without the polite clauses at either end."""
    if len(line) > _LINE_CHARS or line.startswith((" ", "\t")):
        return line
    clauses = list(_CLAUSE.finditer(line))
    telling = [clause for clause in clauses if not _says_nothing(clause[0])]
    if not telling:
        return "" if _POLITE.search(line) else line
    start, end = telling[0].start(), telling[-1].end()
    # "Error: x" starts with an empty word too, and "…, please try again" is how programs end.
    start = start if _POLITE.search(line[:start]) else 0
    end = end if re.search(r"[?？]|谢|[Tt]hank", line[end:]) and _POLITE.search(line[end:]) else len(line)
    return line[start:end]


def without_courtesy(text: str) -> str:
    lines = text.strip().split("\n")
    filled = [at for at, line in enumerate(lines) if line.strip()]
    for end in (filled, filled[::-1]):
        kept = 0
        for at in end:
            if _POLITE.search(lines[at], 0, _LINE_CHARS):
                lines[at] = _trimmed(lines[at])
            if _is_set_up(lines[at]):
                lines[at] = ""
            kept += bool(lines[at])
            if kept == _END_LINES:
                break
    return "\n".join(lines).strip() or text.strip()
