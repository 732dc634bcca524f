"""The set-up that a text describes (cards, systems and versions), and how two set-ups compare."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from kb.text.cards import cards_in, family_of
from kb.text.patterns import lazy
from kb.text.versions import head_and_tail, mentions, version_fit, versions_in

_MAX_CARDS, _MAX_SYSTEMS = 4, 3

# Each system's name, how it is written, and what its version looks like.
_DISTRIBUTIONS = {
    "Ubuntu": ("[kx]?ubuntu", r"[12]\d\.(?:04|10)"),
    "Debian": ("debian(?: gnu/linux)?", r"\d\d?(?!\.\d+\.)"),
    "Fedora": ("fedora(?: linux)?", r"\d\d"),
    "CentOS": ("centos(?: linux| stream)?(?: release)?", r"\d\d?"),
    "RHEL": ("rhel|red hat enterprise linux", r"\d\d?"),
    "Rocky Linux": ("rocky ?linux", r"\d\d?"),
    "AlmaLinux": ("alma ?linux", r"\d\d?"),
    "SUSE": ("opensuse|suse|sles", r"1\d"),
    "Arch Linux": ("arch ?linux|manjaro|endeavouros|cachyos", ""),
    "Linux Mint": ("linux ?mint", r"\d\d"),
    "Pop!_OS": ("pop!?[_ ]?os", r"\d\d\.\d\d"),
    "NixOS": ("nixos", r"\d\d\.\d\d"),
    "Gentoo": ("gentoo", ""),
    "Alpine": ("alpine", r"3\.\d\d?"),
    "openEuler": ("openeuler|欧拉系统", r"\d\d\.\d\d"),
    "Kylin": ("kylin|银河麒麟|麒麟系统", ""),
    "UOS": ("uos|统信", ""),
}
_SYSTEMS = _DISTRIBUTIONS | {
    "Linux": ("linux", ""),
    "WSL": ("wsl ?[12]?", ""),
    "Windows": (r"windows|win(?= ?(?:7|10|11)(?!\d))", "7|10|11"),
    "macOS": ("mac ?os(?: ?x)?|os ?x|macbook|mac(?! addr|地址)", r"[12]\d"),
    "Android": ("android|安卓", r"\d\d?"),
    "iOS": ("ios|iphone|ipad", r"\d\d?"),
    "HarmonyOS": ("harmonyos|openharmony|鸿蒙", ""),
}
_SYSTEM_NAMES = list(_SYSTEMS)
# Each system has two groups: its version, and an empty one that tells which system has matched.
_ANY_SYSTEM = "|".join(
    rf"(?:{written})(?:[ :]?({version or '(?!)'})(?!\d)(?:\.\d+)*)?()" for written, version in _SYSTEMS.values()
)
_SYSTEM = lazy(rf"(?<![a-z0-9_./\\-])(?<!::)(?:{_ANY_SYSTEM})(?![a-z_/\\]|[.-][a-z])")
# A form's hints and examples are not its reporter's set-up.
_HINT = lazy(r"<!--[^>]{0,1000}>|[(\[（](?:e\.?g\b|for example|例如|如)[^)\]）\n]{0,120}|[，,] ?例?如 .*|- \[ \].*")
_INTEGRATED = lazy(r"w/ (?:amd )?\Z|ryzen (?:ai )?\d (?:pro )?\Z")  # the graphics in a processor's name

# Words that only introduce or join the parts of a set-up.
_FILLER = lazy(
    r"""(?x) set-?up|environment|env|system|operating|os|platform|gpus?|cards?|graphics|hardware|device|versions?|driver
    |amd|nvidia|geforce|tesla|radeon|instinct|pro|huawei|microsoft|tm|lts|laptop|sxm\d?|pcie|\d+gb?|\d+x|x\d+|x86|64|bit
    |i|m|am|have|my|an?|the|is|on|in|under|with|and|using|use|running
    |[我的用在是和上下了使显卡系统环境版本驱动操作型号为华]+"""
)
# In a copy of a text, these characters overwrite the cards' names and the other parts of a set-up.
_CARD_MARK, _OTHER_MARK = _MARKS = "\1", "\2"
_TOKEN = lazy(r"\x01+|\x02+|[a-z0-9]+(?:-up)?|[^\W_a-z0-9]+")


class Setup(NamedTuple):
    cards: tuple[str, ...] = ()  # "RX 6600"
    architectures: tuple[str, ...] = ()  # "gfx1032": those of the cards, and those written out
    systems: tuple[str, ...] = ()  # "Ubuntu 22.04"
    versions: tuple[str, ...] = ()  # "rocm 6.2.4", "driver 550.54"

    def __bool__(self) -> bool:
        return bool(self.architectures or self.systems or self.versions)

    def names(self) -> tuple[str, ...]:
        """What is shown of it: the cards, or else their architectures, then the systems, then the software."""
        return (*(self.cards or self.architectures), *self.systems, *self.versions)


def read_setup(text: str) -> Setup:
    """The set-up that a report or a comment describes. A processor's graphics count only where no other card does."""
    text = _HINT.sub("", head_and_tail(text).lower())
    named = cards_in(text)
    separate = [each for each in named if not _INTEGRATED.search(text, max(0, each.start - 16), each.start)]
    cards = [each.card for each in separate or named]
    systems = _distinct(name for name, _ in _systems_in(text))
    return Setup(
        cards=_most_exact(_distinct(card.name for card in cards))[:_MAX_CARDS],
        architectures=_distinct(card.architecture for card in cards)[:_MAX_CARDS],
        systems=_most_exact(systems)[:_MAX_SYSTEMS],
        versions=versions_in(text),
    )


def _systems_in(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each system in a lower-case text, such as "Ubuntu 22.04", and where it stands."""
    for found in _SYSTEM.finditer(text):
        empty_group = found.lastindex or 0
        name, version = _SYSTEM_NAMES[empty_group // 2 - 1], found[empty_group - 1]
        yield f"{name} {version}" if version else name, found.span()


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


def _most_exact(names: tuple[str, ...]) -> tuple[str, ...]:
    """The names without "Ubuntu" or "Linux" beside "Ubuntu 22.04", or "RX 7900" beside "RX 7900 XTX"."""
    vague = {"Linux"} if any(name.startswith((*_DISTRIBUTIONS, "WSL", "Android")) for name in names) else set()
    return tuple(name for name in names if name not in vague and not any(each.startswith(f"{name} ") for each in names))


class Comparison(NamedTuple):
    """How another set-up stands to ours, as features for a model. Each is 0 where either side is silent."""

    same_architecture: float
    same_family: float  # such as RDNA2; also set for the same architecture
    other_architecture: float
    same_system: float  # 1 for the same release, less for the same distribution or only the same kind
    other_system: float  # another kind: Windows against Linux
    version_closeness: float  # from 1, the same releases, to -1, major releases apart


def compare(ours: Setup, theirs: Setup) -> Comparison:
    mine, other = set(ours.architectures), set(theirs.architectures)
    system = max((_system_likeness(a, b) for a in ours.systems for b in theirs.systems), default=None)
    return Comparison(
        same_architecture=float(bool(mine & other)),
        same_family=float(not set(map(family_of, mine)).isdisjoint(map(family_of, other))),
        other_architecture=float(bool(mine and other) and not mine & other),
        same_system=system or 0.0,
        other_system=float(system == 0),
        version_closeness=version_fit(ours.versions, theirs.versions),
    )


@lru_cache(1024)
def _system_likeness(ours: str, theirs: str) -> float:
    """1 for the same release, 0.75 for the same system, 0.5 for two kinds of Linux, and 0 for the rest."""
    names = {name.rstrip("0123456789. ") for name in (ours, theirs)}
    if len(names) == 1:
        return 1.0 if ours == theirs else 0.75
    return 0.5 if names <= {*_DISTRIBUTIONS, "Linux"} else 0.0


def without_setup(text: str) -> str:
    """The text without the lines that only give a set-up, and without a set-up at either end of another line.

    A lone system, version or architecture stays in its sentence, since it is often what the sentence is about. A text
    that is nothing but a set-up is returned whole.
    """
    lower = text.lower()
    if len(lower) != len(text):  # İ becomes two characters, which would shift every position.
        lower = "".join(character.lower()[0] for character in text)
    spans = [(mention.start, mention.end, _OTHER_MARK) for mention in mentions(lower) if mention.name]
    spans += [(*span, _OTHER_MARK) for _, span in _systems_in(lower)]
    spans += [(start, end, _CARD_MARK if card.name else _OTHER_MARK) for card, start, end in cards_in(lower)]
    if not spans:
        return text
    marked = list(lower)
    for start, end, mark in spans:
        marked[start:end] = ["\n" if character == "\n" else mark for character in lower[start:end]]
    lines = map(_without_setup_at_ends, text.split("\n"), "".join(marked).split("\n"))
    return "\n".join(line for line in lines if line is not None).strip("\n") or text


def _without_setup_at_ends(line: str, marked: str) -> str | None:
    """What stays of a line, given its marked copy. None stands for a line that is only a set-up."""
    if _CARD_MARK not in marked and _OTHER_MARK not in marked:
        return line
    tokens = list(_TOKEN.finditer(marked))
    before = list(takewhile(_may_be_setup, tokens))
    if len(before) == len(tokens):
        return None
    after = list(takewhile(_may_be_setup, reversed(tokens)))
    if _is_setup(after):
        line = line[: after[-1].start()].rstrip(" ,;(（，")
    if _is_setup(before):
        last = next(token for token in reversed(before) if token[0].startswith(_MARKS))
        line = line[last.end() :].lstrip(" ,;:.)]），：。")
    return line


def _may_be_setup(token: re.Match[str]) -> bool:
    return token[0].startswith(_MARKS) or _FILLER.fullmatch(token[0]) is not None


def _is_setup(tokens: list[re.Match[str]]) -> bool:
    """Whether the tokens hold a card, or at least two other parts of a set-up."""
    marks = [token[0][0] for token in tokens]
    return _CARD_MARK in marks or marks.count(_OTHER_MARK) > 1
