"""The graphics cards and other accelerators that a text names, and what `cards.toml` knows about them."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from kb.text.patterns import lazy

_BRANDS = ("rx", "rtx", "gtx", "radeon", "ascend")  # People often leave these out.
_MAX_FOUND = 300  # This bounds the work on a table of thousands of cards.
_LISTED_ARCHITECTURES, _LISTED_CARDS = 3, 4  # So many in a row are a build flag or a table of what is supported.

# Names are compared piece by piece, whatever stands between: "Ascend 910B2C" is ascend, 910, b, 2, c.
_PIECE = lazy(r"[a-z]+|\d+")
# A word, with its first piece after any count, as in "8xA100".
_WORD_START = lazy(r"(?:[1-9]\d?x(?=[a-z]|\d{4}))?([a-z]+|[0-9]+)[a-z0-9]*", re.ASCII)
_NEXT_PIECE = lazy(r"(?:\(tm\)|[™®+])?[ _-]?([a-z]+|\d+)")
_NAME_END = lazy(r"(?:x\d\d?|s)?(?![a-z0-9]|[.:]\d|\.[a-z]|-[0-9a-f]{4})")
_ARCHITECTURE = lazy(r"gfx(\d{2,3}[0-9a-f])(?![0-9a-z])|sm_?(\d\d\d?)[af]?\b|compute capability:? (\d\d?)\.(\d)")
_ASCEND_IN_CHINESE = lazy(r"[昇升]腾 ?\Z")
_ABOUT_CARDS = lazy(r"gpu|nvidia|geforce|tesla|quadro|radeon|instinct|\b(?:amd|cards?|npu)\b|卡|英伟达|华为")
_OWNED = lazy(r"(?:\b(?:on|an?|my|with|using|dual|two)|\d ?[x×*]|[用是张块在的]|\A) ?\Z")
_OTHER_NUMBER = lazy(r"(?:\b(?:line|code|pid|port|error|errno|size|issue|ryzen(?: \d)?|core|i\d)\W{0,2}|\d,? )\Z")


class Card(NamedTuple):
    name: str  # "" where only the architecture is known
    architecture: str


class Named(NamedTuple):
    """A card, and where a text names it."""

    card: Card
    start: int
    end: int


class _Table(NamedTuple):
    cards: dict[tuple[str, ...], Card]  # by the pieces of each way to write it
    first_pieces: frozenset[str]
    beginnings: frozenset[tuple[str, ...]]  # the first piece of each name, its first two, and so on
    families: dict[str, str]  # by architecture
    architectures: dict[str, str]  # by the card's name


@cache
def _table() -> _Table:
    cards: dict[tuple[str, ...], Card] = {}
    families = {}
    for vendor in tomllib.loads(Path(__file__).with_name("cards.toml").read_text(encoding="utf-8")).values():
        for family, architectures in vendor.items():
            for architecture, entries in architectures.items():
                families[architecture] = family
                cards.update(_cards_listed(entries, architecture))
    return _Table(
        cards=cards,
        first_pieces=frozenset(pieces[0] for pieces in cards),
        beginnings=frozenset(pieces[: count + 1] for pieces in cards for count in range(len(pieces))),
        families=families,
        architectures={card.name: card.architecture for card in cards.values()},
    )


def _cards_listed(entries: str, architecture: str) -> Iterator[tuple[tuple[str, ...], Card]]:
    """Each way to write each card in one line of `cards.toml`, with that card."""
    for entry in filter(None, entries.split(", ")):
        spellings = entry.split(" = ")
        card = Card("" if entry.startswith("~") else spellings[0], architecture)
        yield from ((pieces, card) for spelling in spellings for pieces in _ways_to_write(spelling))


def _ways_to_write(name: str) -> Iterator[tuple[str, ...]]:
    first, *rest = _PIECE.findall(name.lower())
    yield (first, *rest)
    if first in _BRANDS and any(map(str.isdigit, rest)):
        yield tuple(rest)
        if first in ("rtx", "gtx"):
            yield ("gtx" if first == "rtx" else "rtx", *rest)  # People mix these two up.


def architecture_of(card: str) -> str:
    """A card's architecture, such as "gfx1032" for "RX 6600", or "" for a name that the table lacks."""
    return _table().architectures.get(card, "")


def family_of(architecture: str) -> str:
    """The generation, such as "RDNA2" or "Ampere". An architecture that the table lacks is a family of its own."""
    return _table().families.get(architecture, architecture)


def cards_in(text: str) -> list[Named]:
    """The cards and architectures in a lower-case text, in order, without those in a list of many."""
    found = sorted([*islice(_by_name(text), _MAX_FOUND), *_by_architecture(text)], key=lambda named: named.start)
    runs: list[list[Named]] = []
    for named in found:
        if runs and _are_listed_together(text, runs[-1][-1], named):
            runs[-1].append(named)
        else:
            runs.append([named])
    return [named for run in runs if not _is_list(run) for named in run]


def _by_architecture(text: str) -> Iterator[Named]:
    if "gfx" in text or "sm" in text or "capability" in text:
        for found in islice(_ARCHITECTURE.finditer(text), _MAX_FOUND):
            amd, nvidia, major, minor = found.groups()
            if amd or not text[found.start() - 1 : found.start()].isalnum():
                yield Named(Card("", f"gfx{amd}" if amd else f"sm_{nvidia or major + minor}"), *found.span())


def _by_name(text: str) -> Iterator[Named]:
    first_pieces = _table().first_pieces
    end = 0
    for word in _WORD_START.finditer(text):
        if word[1] in first_pieces and word.start() >= end and (named := _longest_name(text, word.start(1), word[1])):
            yield named
            end = named.end


def _longest_name(text: str, start: int, first: str) -> Named | None:
    """The card with the longest name that the text has at `start`, where the piece `first` stands."""
    table = _table()
    pieces: tuple[str, ...] = (first,)
    end = start + len(first)
    name: tuple[str, ...] = ()
    while pieces in table.beginnings:
        if pieces in table.cards and _NAME_END.match(text, end):
            name, name_end = pieces, end
        if not (following := _NEXT_PIECE.match(text, end)):
            break
        pieces, end = (*pieces, following[1]), following.end()
    if not name or not _means_a_card(text, start, name_end, name):
        return None
    brand = _ASCEND_IN_CHINESE.search(text, max(0, start - 3), start)
    return Named(table.cards[name], brand.start() if brand else start, name_end)


def _means_a_card(text: str, start: int, end: int, pieces: tuple[str, ...]) -> bool:
    """Tells "a 4090" and "Tesla T4" from a line number and a template's parameter."""
    before = text[max(0, start - 24) : start].rpartition("\n")[2]
    written, card = text[start:end], _table().cards[pieces]
    if before.endswith(("#", ".")) or (len(pieces[0]) == 1 and not written[1].isdigit()):
        return False
    # Only three kinds of name could mean something else: "4090", "T4" and "780M".
    is_number = written.isdigit()
    is_short = len(pieces[0]) == 1 and len(pieces[1]) < 3
    is_amount = pieces[0].isdigit() and pieces[1:] in (("m",), ("s",), ("g",), ("a",), ("d",))
    if not (is_number or is_short or is_amount) or (is_amount and "ryzen" in before):
        return True
    if _ASCEND_IN_CHINESE.search(before):
        return True
    if _OTHER_NUMBER.search(before) or before.endswith(("=", "-", "/", "_", "[")):
        return False
    if _ABOUT_CARDS.search(text[max(0, start - 16) : start] + " " + text[end : end + 8]):
        return True
    is_well_known = not is_number or card.name.startswith("RTX")
    ends_the_text = len(text) - end < 2 and not text[end:].strip()
    is_owned = _OWNED.search(before) and (before.strip() or start == 0)
    return is_well_known and bool(ends_the_text or is_owned)


def _are_listed_together(text: str, first: Named, second: Named) -> bool:
    """Whether two cards stand side by side, in one table, or after the same words, as in a repeated flag."""
    between = text[first.end : second.start]
    if len(between) <= 6:
        return True
    if len(between) > 160 or between.count("\n") > 1:
        return False
    return "|" in between or text[max(0, first.start - 5) : first.start] == between[-5:]


def _is_list(run: list[Named]) -> bool:
    written = {named.card.architecture for named in run if not named.card.name}
    return len(written) >= _LISTED_ARCHITECTURES or len({named.card.architecture for named in run}) >= _LISTED_CARDS
