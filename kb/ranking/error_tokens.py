"""The words of an error line, each with its role: what identifies the error, and what varies between its runs."""

import re
from enum import IntEnum, auto
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from kb.text.language import HAN

_TOKEN = re.compile(rf"[{HAN}]|-?[A-Za-z0-9_]+(?:(?:[.@+-]|::)[A-Za-z0-9_]+)*")
_MAX_TOKENS = 48
_TELLING_WORDS = 5  # a shorter message that names nothing could have any cause
_REASON_WORDS = 5
_QUOTES = ("'", '"', "`", "‘", "“")

# What a token looks like.
_CODE = re.compile(
    r"[A-Z]{1,5}-?\d{3,6}|0x[0-9A-Fa-f]{8}|SIG[A-Z]+|E(?!RROR|XCEPTION)[A-Z]{4,12}"
    r"|\w*(?:STATUS|ERR|ERROR)_\w+|[a-z]+Error[A-Z]\w+"
)
_EXCEPTION = re.compile(r"[\w.]*[a-zA-Z](?:Error|Exception)")
_LIBRARY = re.compile(r".*\.(?:so(?:\.\d+)*|dll|dylib|a|lib|h|hpp|pyd|ko)", re.IGNORECASE)
_FILE_OR_ID = re.compile(r".*\.[a-z]\w{0,10}|\d.*|(?:\D*\d){4}.*|.*@.*")
_IDENTIFIER = re.compile(r".*(?:[a-z][A-Z]|[A-Za-z]_|::|[a-z]\.[A-Za-z]).*")
_COUNTER = re.compile(r"(?<=[_.-])\d+")

# What the text before it, or after it, says of it.
_BEFORE_CODE = re.compile(
    r"(?i)(?:status|code|errno|(?<!key)(?<!index)(?<!assertion)error|\berr|signal|exit(?:ed)?|http|return(?:ed)?|\bret|码)"
    r"(?: is| was| with| of|为|是)?\W{0,4}$"
)
_AFTER_CODE = re.compile(r" (?:Client Error|Server Error|Not Found|Forbidden|Unauthorized|Bad )")
_BEFORE_NAME = re.compile(
    r"(?i)\b(?:named?|module|attribute|symbol|package|key|KeyError|argument|parameter|option|method|function|class"
    r"|member|property|reading|requirement|command|operator|library|identifier|column|field|variable|import"
    r"|reference to|found for|wheels? for)\W{1,4}$"
)
_AFTER_NAME = re.compile(r": (?:command )?not found| is not (?:defined|recognized|installed)")
_BEFORE_PLACE = re.compile(
    r"(?i)\b(?:user(?:name)?|host|file(?:name)?|directory|folder|path|url|uri|port|pid|id|device|node|rank|job|pod"
    r"|container|database|thread|task|worker|process|addr(?:ess)?|bucket|session|request|at|in|open|stat)(\W{1,4})$"
    r"|[@=]['\"]?$|['\"`] $"  # the last is a quoted path that lost its folders
)
_CLAUSE_END = re.compile(r"\. |[,;(]|$")


class Role(IntEnum):
    WORD = auto()
    VARIES = auto()  # sizes, paths, ids
    CODE = auto()
    EXCEPTION = auto()
    LIBRARY = auto()
    NAME = auto()  # of a module, symbol or key
    REASON = auto()  # a few words after a colon: "killed by signal: Bus error"


class Token(NamedTuple):
    text: str
    role: Role
    key: str  # equal for two tokens that say the same


def _is_reason(lead: str, rest: str) -> bool:
    head, _, start = lead.rpartition(": ")
    clause = start + _CLAUSE_END.split(rest, 1)[0]
    return " " in head and ". " not in start and ": " not in clause and len(clause.split()) <= _REASON_WORDS


@lru_cache(8192)
def _looks(text: str) -> tuple[Role | None, bool, bool]:
    """The role that its shape alone gives a token, and whether it is like an identifier, and like a file or an id."""
    shapes = (Role.CODE, _CODE), (Role.EXCEPTION, _EXCEPTION), (Role.LIBRARY, _LIBRARY)
    role = next((role for role, shape in shapes if shape.fullmatch(text)), None)
    return role, bool(_IDENTIFIER.fullmatch(text)), bool(_FILE_OR_ID.fullmatch(text))


@lru_cache(8192)
def _announces(near: str) -> tuple[bool, re.Match[str] | None]:
    """Whether these characters lead to a name, and to a place. A search asks this of many nearly equal lines."""
    if near[-1:].isalnum():
        return False, None
    return bool(_BEFORE_NAME.search(near)), _BEFORE_PLACE.search(near)


def _role(text: str, lead: str, rest: str) -> Role:
    near = lead[-24:]
    if text.lstrip("-").isdecimal():
        return Role.CODE if _BEFORE_CODE.search(near) or _AFTER_CODE.match(rest) else Role.VARIES
    role, is_identifier, is_file_or_id = _looks(text)
    if role is not None:
        return role
    is_marked = (lead.endswith(_QUOTES) and not lead[-2:-1].isalpha()) or is_identifier
    is_named, place = _announces(near)
    if is_named and (is_marked or not rest[1:2].isalpha() or near.endswith("requirement ")):
        return Role.NAME
    if is_file_or_id or (place and (place[1] != " " or is_marked or not text.isalpha())):
        return Role.VARIES
    if is_marked or _AFTER_NAME.match(rest):
        return Role.NAME
    return Role.REASON if ": " in lead and _is_reason(lead, text + rest) else Role.WORD


@lru_cache(8192)
def _token(text: str, role: Role) -> Token:
    """An exception goes by its last name, and numbered layers or temporaries by their stem."""
    if role is Role.EXCEPTION:
        return Token(text, role, text.rpartition(".")[2].lower())
    if role is Role.NAME:
        return Token(text, role, _COUNTER.sub("", text).lower())
    return Token(text, role, "" if role is Role.VARIES else text.lower())


@lru_cache(4096)
def tokens_of(line: str) -> tuple[Token, ...]:
    found = islice(_TOKEN.finditer(line), _MAX_TOKENS)
    return tuple([_token(each[0], _role(each[0], line[: each.start()], line[each.end() :])) for each in found])


def is_generic(error: str) -> bool:
    """Whether the line says too little to stand for one problem: a bare exception, a signal, an exit code."""
    roles = [token.role for token in tokens_of(error) if token.role is not Role.VARIES]
    return len(roles) < _TELLING_WORDS and Role.NAME not in roles and Role.LIBRARY not in roles
