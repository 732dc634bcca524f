"""The software of a set-up: the versions that a text names, as "name number", and how those of two texts compare."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from kb.language import say
from kb.text.patterns import lazy

MAX_VERSIONS = 5
_HEAD_CHARS, _TAIL_CHARS = 5_000, 2_500  # A set-up is described before a log or after it.
_FIRST_NUMBERS, _LAST_NUMBERS = 110, 40  # A training log is all numbers, so only those at its ends are read.
_REACH = 56  # characters before a number in which its name is looked for
_LISTED = 7  # So many versions in a row are a list of what is installed.
_LISTED_GAP = 60  # the most characters between two versions of one list
_PLATFORM_SHARE = 0.25  # A platform counts for less, since most problems do not depend on the kernel or compiler.

# A number with dots, or a toolkit's or driver's bare major version, unless a unit follows it.
_NUMBER = lazy(r"""(?xi)\d(?<![\d.]\d)
    (?:\d{0,3}\.\d\d?(?:\.\d{1,5})?|(?<=[3-6])\d\d\.\d{3}\.\d\d  # the second is an NVIDIA driver's
      |(?<=rocm\ [3-9])|(?<=rocm[3-9])|(?<=cuda\ 1)\d|(?<=cuda1)\d|(?<=driver\ [3-6])\d\d)(?!\d|\.\d)
    (?!\ ?(?:%|°|[kmgt]i?b|[mg]hz|[mun]?s\b|sec|min|it/s|[wmgk]\b|e-|秒|倍)|[xf]\b)""")
# What stands before a number, as in "torch version: v2.1". It is matched against the reversed text, which anchors it at
# the number and so takes one try; that is why "version" and "release" are spelt backwards.
_NAME = lazy(r"""(?x)(?P<v>v(?![a-z]))?
    (?:(?P<pin>==|@)|(?P<path>-)|[\s*`"'_:：=是为】]{0,12}(?P<said>(?:noisrev|号?本版的?|esaeler)[_.]{0,3}))?
    [\ \t*`"':：|】]{0,24}(?P<name>动驱|核内|[a-z0-9+](?:[a-z0-9_+-]|\.(?=[a-z])){0,29})(?P<before>.?)""")
_INSTALLER_LINE = lazy(
    r"\W*(?:pip3?\]|conda\]|requirement already|collecting|downloading|using cached|successfully installed|installing"
    r"|uninstalling|found existing|ii |get:\d|setting up|unpacking|preparing to)"
)
_FLAG = lazy(r"(?:(?<![\w-])--|\w +-)[a-z][\w-]*[ =]+\Z")
_LICENCE = lazy(
    r"apache(?:[ -]v?)?(?:1\.[01]|2\.0)|(?:[al]?gpl|[me]pl|cddl|cc0|by(?:-[ns][cda])+|cc[ -]by)[ -]?v?\d\.\d"
)
_TWO_WORD_NAMES = {"onnx runtime": "onnxruntime", "cuda runtime": "cuda", "cuda toolkit": "cuda", "cuda/cudnn": "cuda"}
_FIRST_WORD_CHARS = 5  # in each of those names, with the character that follows it
_OTHER_NAMES = {"驱动": "driver", "内核": "kernel", "adrenalin": "driver", "nvidia-driver": "driver"}
# Software under everything that runs on a card, which bears on an error without being named in it.
_STACK = frozenset("rocm cuda cudnn cann driver torch tensorflow jax paddle mindspore tensorrt".split())  # noqa: SIM905
_PLATFORMS = frozenset(
    "kernel python gcc g++ gnu clang cmake java jdk node npm pip conda xcode chrome docker glibc driver".split()  # noqa: SIM905
)
# These belong to a set-up's systems.
_SYSTEMS = frozenset(
    """ubuntu debian centos rhel fedora sles opensuse leap mint linux windows win macos mac osx os ios android
    openeuler nixos alpine system lts""".split()  # noqa: SIM905
)
# Words that stand before a number and name no software.
_NOT_NAMES = frozenset(
    """a about above after against all also an and any are around as at be before below between both branch build built
    but by current currently default for found from got had has have i if in install installed installing into is it its
    just last latest least like my near new newer newest no not now of old older on only or our over per previous
    release released releases run running same says see since so stable tag tested than that the then this till to took
    tried try under until up update updated upgrade upgraded use used uses using ver version versions vs was when which
    while with without works your acc accuracy alpha avg chapter cost epoch figure height line loss lr max mean min
    opacity rate ratio scale score section size speed step sse table threshold time total value weight width
    http info amd64 api capability core distrib docs e.g edition ext level license module pcie revision runtime sec
    server temperature through usb hsa_override_gfx gfx nvidia-smi libc vbios bios temp top-p top-k min-p""".split()  # noqa: SIM905
)
# How strongly a number is given as a version: in a path or a file name, plainly, or pinned or called a version.
_IN_PATH, _PLAIN, _STATED = range(3)


class Mention(NamedTuple):
    """A number that could be a version, and where a text has it."""

    name: str  # "" where the text gives none
    number: str
    start: int  # of the name
    at: int  # of the number
    strength: int

    @property
    def end(self) -> int:
        return self.at + len(self.number)

    def __str__(self) -> str:
        return f"{self.name} {self.number}".lstrip()


def mentions(text: str) -> Iterator[Mention]:
    """Each number that could be a version, with the name before it."""
    numbers = _NUMBER.finditer(text)
    first = list(islice(numbers, _FIRST_NUMBERS))
    last = deque(numbers, maxlen=_LAST_NUMBERS)
    return filter(None, (_mention(text, number[0], number.start()) for number in (*first, *last)))


def _mention(text: str, number: str, at: int) -> Mention | None:
    """None where the number is a flag's value, a licence's, or more likely a measurement than a version."""
    before = text[max(0, at - _REACH) : at].lower()
    lead = _NAME.match(before[::-1])
    if lead is None:
        return Mention("", number, at, at, _PLAIN)
    name, start = lead["name"][::-1].strip("-_"), at - lead.end("name")
    earlier = max(0, start - _FIRST_WORD_CHARS)
    if joined := _TWO_WORD_NAMES.get(text[earlier:start].lower() + name):
        name, start = joined, earlier
    name = _plain_name(name)
    is_flag = "-" in lead["name"] and not lead["said"] and name not in _STACK and _FLAG.search(before)
    if is_flag or _LICENCE.fullmatch(text[start : at + len(number)].lower()):
        return None
    if len(name) < 2 or not name[0].isalpha() or name in _NOT_NAMES or name.endswith(".so"):
        return Mention("", number, at, at, _PLAIN)
    if lead["said"] or lead["pin"] or lead["v"]:
        return Mention(name, number, start, at, _STATED)
    if number.count(".") < 2 and (number.startswith("0") or "_" in name or name[-1].isdigit()):
        return None
    is_in_path = lead["path"] or lead["before"] in ("/", "\\")
    return Mention(name, number, start, at, _IN_PATH if is_in_path else _PLAIN)


def _plain_name(word: str) -> str:
    """A toolkit's name may end a build's tag, as in "2.4.0+rocm6.1" or "latest-gpu-cuda9.0"."""
    return word[-4:] if word.endswith(("+rocm", "-rocm", "+cuda", "-cuda")) else _OTHER_NAMES.get(word, word)


def head_and_tail(text: str) -> str:
    """As much of a long text as is searched for a set-up."""
    return f"{text[:_HEAD_CHARS]}\n\n{text[-_TAIL_CHARS:]}" if len(text) > _HEAD_CHARS + _TAIL_CHARS + 2 else text


def versions_in(text: str) -> tuple[str, ...]:
    """A few versions such as "torch 2.4.0", one for each name: products before platforms, stated before implied.

    A package in a list of what is installed counts only if the rest of the text speaks of it too.
    """
    text = head_and_tail(text).lower()
    named = [each for each in mentions(text) if each.name and _product(each.name) not in _SYSTEMS]
    if not named:
        return ()
    listed = _listed(text, named)
    rest = _without_lines_of(text, listed)
    title_end = text.find("\n")

    def bears_on_it(mention: Mention) -> bool:
        product = _product(mention.name)
        if product in _STACK:
            return True
        return product in rest and bool(re.search(rf"(?<![a-z]){re.escape(product)}(?![a-z])", rest))

    def rank(mention: Mention) -> tuple[bool, bool, float]:
        product = _product(mention.name)
        is_in_title = mention.at < title_end
        strength = _STATED + 1 if is_in_title else mention.strength * (1.5 if product in _STACK else 1)
        return product in _PLATFORMS and product not in _STACK, mention in listed, -strength

    found: dict[str, str] = {}
    for mention in sorted(named, key=rank):
        if len(found) < MAX_VERSIONS and (mention not in listed or bears_on_it(mention)):
            found.setdefault(_product(mention.name), str(mention))
    return tuple(found.values())


def _listed(text: str, named: list[Mention]) -> set[Mention]:
    """The mentions that an installer printed, or that stand in a long row of versions and are not a form's fields."""
    rows: list[list[Mention]] = []
    for mention in named:
        is_field = "version" in text[mention.start : mention.at]
        if rows and mention.start - rows[-1][-1].end < _LISTED_GAP and not is_field:
            rows[-1].append(mention)
        else:
            rows.append([mention])
    printed = {each for each in named if _INSTALLER_LINE.match(text, text.rfind("\n", 0, each.at) + 1)}
    return printed.union(*(row for row in rows if len(row) >= _LISTED))


def _without_lines_of(text: str, listed: set[Mention]) -> str:
    numbers = {text.count("\n", 0, mention.at) for mention in listed}
    return "\n".join(line for number, line in enumerate(text.split("\n")) if number not in numbers) if listed else text


@lru_cache(maxsize=4096)
def _product(name: str) -> str:
    """One key for the ways to write a name: pytorch and torch; paddlepaddle-gpu and paddle; vue.js and vue."""
    name = re.sub(r"[-_](?:gpu|cpu|cu\d+|sdk|core|nightly)$|\.?js$|^py(?!thon)(?=.{4})|\d+$", "", name)
    half = name[: len(name) // 2]
    return half if half * 2 == name else name


def _by_product(versions: Sequence[str]) -> dict[str, str]:
    """The numbers of versions such as "pytorch 2.4.0", under their products."""
    return {_product(name): number for name, _, number in (each.rpartition(" ") for each in versions)}


def _parts(number: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", number)]


@lru_cache(maxsize=4096)
def _closeness(ours: str, theirs: str) -> float:
    """1 for the same minor release, falling to 0 at four apart, and negative for another major release."""
    majors_apart, *rest = (abs(a - b) for a, b in zip(_parts(ours), _parts(theirs), strict=False))
    if majors_apart:
        return -0.5 if majors_apart == 1 else -1.0
    return max(0.0, 1 - rest[0] / 4) if rest else 1.0


def version_fit(ours: Sequence[str], theirs: Sequence[str]) -> float:
    """From 1, the same releases, to -1, major releases apart; 0 when they name nothing in common."""
    if not (ours and theirs):
        return 0.0
    mine, other = _by_product(ours), _by_product(theirs)
    shares = {name: _PLATFORM_SHARE if name in _PLATFORMS else 1 for name in mine if name in other}
    closeness = sum(share * _closeness(mine[name], other[name]) for name, share in shares.items())
    return closeness / max(1, sum(shares.values()))


def _shared_products(mine: dict[str, str], other: dict[str, str]) -> list[str]:
    return [name for name in other if name in mine and name not in _PLATFORMS]


def _our_version(ours: Sequence[str], theirs: Sequence[str], fixed_in: str, repo: str | None) -> str | None:
    """The user's version of the product that was fixed.

    Where `fixed_in` is a bare number, the product is the repository's own, or else one that both texts name.
    """
    mine = _by_product(ours)
    if name := fixed_in.rpartition(" ")[0]:
        return mine.get(_product(name.lower()))
    names = [*map(_product, (repo or "").lower().split("/")[::-1]), *_shared_products(mine, _by_product(theirs))[:1]]
    return next((mine[each] for each in names if each in mine), None)


def should_have_fix(ours: Sequence[str], theirs: Sequence[str], fixed_in: str | None, repo: str | None = None) -> bool:
    """Whether the user's version is that of the fix or later, so that it is a regression and upgrading is no help."""
    if not fixed_in or not (have := _our_version(ours, theirs, fixed_in, repo)):
        return False
    return [*_parts(have), 0, 0] >= _parts(fixed_in.rpartition(" ")[2])  # The zeros make 6.2 as late as 6.2.0.


def version_note(
    ours: Sequence[str], theirs: Sequence[str], fixed_in: str | None, repo: str | None = None
) -> str | None:
    """How the user's versions stand to a thread's fix, or else to its report; None when there is nothing to say."""
    if fixed_in and (have := _our_version(ours, theirs, fixed_in, repo)):
        if should_have_fix(ours, theirs, fixed_in, repo):
            return say("fixed in {fixed}; your {have} should have the fix", fixed=fixed_in, have=have)
        return say("fixed in {fixed}; you have {have}", fixed=fixed_in, have=have)
    mine, other = _by_product(ours), _by_product(theirs)
    name = next(iter(_shared_products(mine, other)), None)
    if name is None or _closeness(mine[name], other[name]) == 1:
        return None
    reported = next(each for each in reversed(theirs) if name in _by_product([each]))
    return say("reported on {reported}; you have {have}", reported=reported, have=mine[name])
