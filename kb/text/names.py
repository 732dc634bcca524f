"""Telling what identifies an error from what changes between two runs of it.

A token is judged by how it looks, by the words around it, and by whether the home knows it: a name that identifies
something recurs in other threads, and a random one does not. `scripts/fit/letters.py` fits what names look like.
"""

import json
import math
import re
from collections.abc import Callable
from enum import IntEnum, auto
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from kb.text.cards import cards_in
from kb.text.language import HAN
from kb.text.patterns import lazy

LETTERS_FILE = Path(__file__).with_name("letters.json")
PIECE = lazy(r"(?<![A-Za-z0-9])[A-Za-z0-9]{5,40}(?![A-Za-z0-9])")  # A shorter one cannot be judged.

# The log odds from which a piece is random: at the end of a longer name, elsewhere, and where a name is expected.
_ODD_SUFFIX, _ODD, _ODD_NAME = 5.0, 9.0, 14.0
_LENGTH_COST = 2.0  # the minus log of the chance that a random piece has just this length
_MODEL_NUMBER = lazy(r"[A-Z]*\d+[A-Z]*")
_VOWEL = lazy(r"[aeiouy]", re.IGNORECASE)
_HASH_TAIL = lazy(r"(?=[a-f]*\d+[a-f]+\d)[0-9a-f]{7,}$")
_ZEROS = str.maketrans("123456789", "0" * 9)

_TOKEN = lazy(rf"[{HAN}]|-?[A-Za-z0-9_]+(?:(?:[.@+-]|::)[A-Za-z0-9_]+)*")
_END_TOKENS = 24  # A long line is read at both ends, since its cause comes last.
_TELLING_WORDS = 5  # A shorter message that names nothing could have any cause.
_REASON_WORDS = 5
_NEAR_CHARS = 24  # before a token, in which the words that announce it are looked for
_QUOTES = ("'", '"', "`", "‘", "“")

# What a token looks like.
_CODE = lazy(
    r"[A-Z]{1,5}-?\d{3,6}|0x[0-9A-Fa-f]{8}|SIG[A-Z]+|E(?!RROR|XCEPTION)[A-Z]{4,12}"
    r"|\w*(?:STATUS|ERR|ERROR)_\w+|[a-z]+Error[A-Z]\w+"
)
_EXCEPTION = lazy(r"[\w.]*[a-zA-Z](?:Error|Exception)")
_LIBRARY = lazy(r".*\.(?:so(?:\.\d+)*|dll|dylib|a|lib|h|hpp|pyd|ko)", re.IGNORECASE)
_FILE_OR_ID = lazy(r".*\.[a-z]\w{0,10}|\d.*|(?:\D*\d){4}.*|.*@.*")
_IDENTIFIER = lazy(r".*(?:[a-z][A-Z]|[A-Za-z]_|::|[a-z]\.[A-Za-z]).*")
_COUNTER = lazy(r"(?<=[_.-])\d+")
_NUMBERING = lazy(r"(?<!\d)(?!(?:16|32|64)\b)\d+")  # node7 and node12 are alike; float16 and float32 are not.
_DIGIT = lazy(r"\d")

# What the text before it, or after it, says of it.
_BEFORE_CODE = lazy(
    r"(?i)(?:status|code|errno|(?<!key)(?<!index)(?<!assertion)error|\berr|signal|exit(?:ed)?|http|return(?:ed)?|\bret|码"
    r"|xid \([^)]*\))(?: is| was| with| of|为|是)?\W{0,4}$"
)
_AFTER_CODE = lazy(r" (?:Client Error|Server Error|Not Found|Forbidden|Unauthorized|Bad )")
_LAST_WORD = lazy(r"(?s).*\b(\w+)(\W{1,4})")
_WORDS_BEFORE_NAME = frozenset(
    """name named module attribute symbol package key keyerror argument parameter option method function class member
    property reading requirement command operator library identifier column field variable import""".split()  # noqa: SIM905
)
_PHRASES_BEFORE_NAME = ("reference to", "found for", "wheel for", "wheels for")
_NAMED_PLACES = ("container name", "container named", "host name", "host named", "pod name", "pod named")
_AFTER_NAME = lazy(r":v?\d+\.\d|: (?:command )?not found| is not (?:defined|recognized|installed)")
_WORDS_BEFORE_PLACE = frozenset(
    """user username host file filename directory folder path url uri port pid id device node nodes rank job pod pods
    container database thread task worker process addr address bucket session request server peer at in open stat
    endpoint network volume sandbox instance namespace tenant cluster replica machine client account
    interface""".split()  # noqa: SIM905
)
# The last three are what `normalise` leaves of a quoted path's folders.
_SIGNS_BEFORE_PLACE = ("@", "@'", '@"', "=", "='", '="', "' ", '" ', "` ")
_BEFORE_MACHINE = lazy(r"(?i)\b(?:on|from|to|with|my|using)\W{1,2}$")
_CLAUSE_END = lazy(r"\. |[,;(]|$")
_CLAUSE_START = (": ", "; ", " - ", "because ", "due to ")

IsKnown = Callable[[str], bool]  # whether several threads of a home hold a word


class Role(IntEnum):
    WORD = auto()
    VARIES = auto()  # sizes, paths, ids, hosts and random names
    CODE = auto()
    EXCEPTION = auto()
    LIBRARY = auto()
    NAME = auto()  # of a module, symbol or key
    REASON = auto()  # a few words after a colon: "killed by signal: Bus error"
    CARD = auto()  # a card or its architecture


class Token(NamedTuple):
    text: str
    role: Role
    key: str  # equal for two tokens that say the same
    starts_clause: bool = False
    random: str = ""  # the piece of it that looks random


def symbols_of(piece: str) -> str:
    """A piece as the model of letters sees it: every digit alike, and a space at each end."""
    return f" {piece.translate(_ZEROS)} "


@cache
def _letter_costs() -> dict[str, dict[str, float]]:
    """For each two symbols, the minus log of the chance that the second follows the first in a name."""
    table = json.loads(LETTERS_FILE.read_bytes())
    return {first: dict(zip(table, costs, strict=True)) for first, costs in table.items()}


@lru_cache(8192)
def oddness(piece: str) -> float:
    """The log odds that these letters and digits were drawn at random, and not chosen by a person."""
    costs, digits = _letter_costs(), sum(map(str.isdigit, piece))
    has_both_cases = piece[1:] != piece[1:].lower() and piece != piece.upper()
    alphabet = 26 + 26 * has_both_cases + 10 * bool(digits)
    as_name = sum(costs[first][second] for first, second in pairwise(symbols_of(piece)))
    as_chance = len(piece) * math.log(alphabet) - digits * math.log(10) + _LENGTH_COST
    return as_name - as_chance


def random_piece(text: str, *, is_named: bool = False) -> str:
    """The part of a token that looks random, if any does."""
    is_plain_word = text.isalpha() and text[1:].islower()
    if is_plain_word or text.startswith("_Z"):  # The second is a mangled symbol.
        return ""
    for found in PIECE.finditer(text):
        is_suffix = found.end() == len(text) and text[: found.start()].endswith("-")
        piece = found[0]
        if piece.isdigit() or _MODEL_NUMBER.fullmatch(piece):
            continue
        if _HASH_TAIL.search(piece):
            return piece
        if oddness(piece) > _least_oddness(piece, is_suffix=is_suffix, is_named=is_named):
            return piece
    return ""


def _least_oddness(piece: str, *, is_suffix: bool, is_named: bool) -> float:
    """How odd a piece must look to count as random, given where it stands."""
    if piece.isalpha() and (piece[1:].islower() or piece.isupper()):
        if is_named or not is_suffix:
            return math.inf  # Most abbreviations look odd too.
        return _ODD if _VOWEL.search(piece) else _ODD_SUFFIX
    if is_named:
        return _ODD_NAME
    return _ODD_SUFFIX if is_suffix else _ODD


def without_random(line: str, is_known: IsKnown | None = None) -> str:
    """The line without the pieces that look random, unless the home knows them."""

    def kept(token: re.Match[str]) -> str:
        piece = random_piece(token[0])
        is_random = piece and _looks(token[0]).role is None and not (is_known and is_known(piece))
        return token[0].replace(piece, "") if is_random else token[0]

    return _TOKEN.sub(kept, line)


def _is_reason(lead: str, rest: str) -> bool:
    """Whether the text between `lead` and `rest` is in a short last clause, as in "killed by signal: Bus error"."""
    head, _, start = lead.rpartition(": ")
    if " " not in head or ". " in start:
        return False
    clause = start + _CLAUSE_END.split(rest, 1)[0]
    return ": " not in clause and len(clause.split()) <= _REASON_WORDS


class _Looks(NamedTuple):
    """What a token's own characters say of it."""

    role: Role | None  # None where that depends on the words around it
    is_identifier: bool
    is_file_or_id: bool


@lru_cache(8192)
def _looks(text: str) -> _Looks:
    shapes = (Role.CODE, _CODE), (Role.EXCEPTION, _EXCEPTION), (Role.LIBRARY, _LIBRARY)
    role = Role.CARD if _architecture(text) else next((role for role, shape in shapes if shape.fullmatch(text)), None)
    return _Looks(role, bool(_IDENTIFIER.fullmatch(text)), bool(_FILE_OR_ID.fullmatch(text)))


def _architecture(text: str) -> str:
    """The architecture of the card that a token such as "MI250" or "gfx90a" names, or ""."""
    if text[0].isdigit() or not _DIGIT.search(text):
        return ""
    return next((named.card.architecture for named in cards_in(text.lower())), "")


def _announced(near: str, *, stands_out: bool) -> tuple[bool, bool]:
    """Whether the text before a token announces a name, and whether it announces a place such as a host or a file.

    A word such as "in" is followed by plain words too, so with only a space after it the token must stand out.
    """
    is_place = near.endswith(_SIGNS_BEFORE_PLACE)
    if not (last := _LAST_WORD.fullmatch(near.lower())):
        return False, is_place
    word, gap = last.groups()
    words = last.string[: -len(gap)]
    is_name = (word in _WORDS_BEFORE_NAME and not words.endswith(_NAMED_PLACES)) or words.endswith(_PHRASES_BEFORE_NAME)
    if word in _WORDS_BEFORE_PLACE or words.endswith("container name"):
        is_place = gap != " " or stands_out
    return is_name, is_place


def _role(text: str, lead: str, rest: str) -> tuple[Role, str]:
    """The role of the token between `lead` and `rest`, and its random piece if that is why it varies."""
    near = lead[-_NEAR_CHARS:]
    if text.lstrip("-").isdecimal():
        return Role.CODE if _BEFORE_CODE.search(near) or _AFTER_CODE.match(rest) else Role.VARIES, ""
    role, is_identifier, is_file_or_id = _looks(text)
    if role is Role.CARD and _BEFORE_MACHINE.search(near):  # The writer says what they ran it on.
        return Role.VARIES, ""
    if role is not None:
        return role, ""
    is_marked = is_identifier or (lead.endswith(_QUOTES) and not lead[-2:-1].isalpha())
    is_named, is_place = _announced(near, stands_out=is_marked or not text.isalpha())
    is_named = is_named and (is_marked or not rest[1:2].isalpha() or near.endswith("requirement "))
    if random := random_piece(text, is_named=is_named and ("-" not in text or text.replace("-", "").isalpha())):
        return Role.VARIES, random
    if is_named:
        return Role.NAME, ""
    is_host = "-" in text and _DIGIT.search(text) and _BEFORE_MACHINE.search(near)
    # `normalise` leaves a space where it took a hash or an id out of a name.
    lost_its_hash = (
        rest.startswith(("- ", "_ "))
        or (is_identifier and rest.startswith(" ( )"))
        or (text[0] == "-" and lead.endswith("- "))
    )
    if is_file_or_id or is_host or lost_its_hash or is_place:
        return Role.VARIES, ""
    if is_marked or _AFTER_NAME.match(rest) or (text.isupper() and rest.startswith(" error:")):
        return Role.NAME, ""
    return Role.REASON if ": " in lead and _is_reason(lead, text + rest) else Role.WORD, ""


@lru_cache(8192)
def _key(text: str, role: Role) -> str:
    """What a token is compared by: an exception by its last name, and a numbered layer or device by its stem."""
    if role is Role.EXCEPTION:
        return text.rpartition(".")[2].lower()
    if role is Role.CARD:
        return _architecture(text)
    if role is Role.NAME:
        return _COUNTER.sub("", text).lower()
    if role in (Role.WORD, Role.REASON):
        return _NUMBERING.sub("", text).lower()
    return "" if role is Role.VARIES else text.lower()


@lru_cache(4096)
def _tokens_by_looks(line: str) -> tuple[Token, ...]:
    found = list(_TOKEN.finditer(line))
    del found[_END_TOKENS:-_END_TOKENS]
    tokens = []
    for each in found:
        lead = line[: each.start()]
        role, random = _role(each[0], lead, line[each.end() :])
        tokens.append(Token(each[0], role, _key(each[0], role), lead.endswith(_CLAUSE_START), random))
    return tuple(tokens)


def tokens_of(line: str, is_known: IsKnown | None = None) -> tuple[Token, ...]:
    """The line's tokens with their roles. A name that looks random identifies after all if the home knows it."""
    tokens = _tokens_by_looks(line)
    if is_known is None or not any(token.random for token in tokens):
        return tokens
    return tuple(
        Token(each.text, Role.NAME, _key(each.text, Role.NAME), each.starts_clause)
        if each.random and is_known(each.random)
        else each
        for each in tokens
    )


def identity(error: str, is_known: IsKnown | None = None) -> tuple[str, ...]:
    """The words of an error without those that vary: equal for two runs of one error."""
    return tuple(token.key for token in tokens_of(error, is_known) if token.role is not Role.VARIES)


def is_generic(error: str) -> bool:
    """Whether the line says too little to stand for one problem: a bare exception, a signal, an exit code."""
    roles = [token.role for token in tokens_of(error) if token.role is not Role.VARIES]
    return len(roles) < _TELLING_WORDS and Role.NAME not in roles and Role.LIBRARY not in roles
