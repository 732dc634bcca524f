"""The lines that may state a log's error, and what the scorer knows of each: its words, shape, place and neighbours."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from kb.text.errors import Strength, find_shape
from kb.text.lines import LINE_CHARS, Line, is_prose
from kb.text.markup import is_template
from kb.text.vocabulary import Vocabulary, pairs_of, words_of

MIN_ALARM = -2.0  # nearly all labelled errors pass, and nine in ten other lines do not
_MAX_CANDIDATES = 32
_MESSAGE_WORDS = 12  # added to a heading that says something itself
_NEIGHBOUR_WORDS = 8
_LOOK_BACK = 80  # lines, for the start of a traceback

_DIGITS = dict.fromkeys(range(ord("0"), ord("9") + 1))
_NO_MESSAGE = re.compile(r"(?:\S+(?: ?error)? ?:|panicked at \S+:|CMake Error\b.*:)$", re.IGNORECASE)
_LABELS = frozenset(["error:", "exception:", "warning:"])
_CHAINS = {
    "handling": "During handling of",
    "direct_cause": "The above exception was",
    "ignored": "Exception ignored",
    "thread": "Exception in thread",
    "logging": "--- Logging error",
}


@dataclass(slots=True, eq=False)
class Candidate:
    place: int
    end: int  # the place of its last line: a heading and its message are one candidate
    error: str
    shape: str
    strength: Strength
    words: list[str]
    alarm: float
    wrapping: float
    repeats: int
    is_prose: bool
    traits: dict[str, float] = field(default_factory=dict)
    bags: dict[str, Iterable[str]] = field(default_factory=dict)

    @property
    def is_telling(self) -> bool:
        """Whether, taken alone, it looks like a cause."""
        return self.alarm > 0 > self.wrapping and self.shape not in ("warning", "source")


def _alarming(lines: list[Line], vocabulary: Vocabulary) -> list[tuple[int, list[str], float, int]]:
    """The place, words, alarm and number of each kind of line worth a closer look, where it first and last stands."""
    kinds: dict[str, list[int]] = {}
    for place, line in enumerate(lines):
        if line.frame is None or len(line.text) > LINE_CHARS // 3:  # a long one is a traceback that lost its breaks
            kinds.setdefault(line.text.translate(_DIGITS), []).append(place)
    found = []
    for kind, places in kinds.items():
        words = words_of(kind)
        alarm = vocabulary.alarm(words)
        is_marked = lines[places[0]].severe or not _LABELS.isdisjoint(words) or _follows_frame(lines, places[0], words)
        if words and (alarm > MIN_ALARM or is_marked):
            found += [(place, words, alarm, len(places)) for place in {places[0], places[-1]}]
    found.sort()
    if len(found) > _MAX_CANDIDATES:
        loud = [each for each in found if each[2] > 0]
        best = sorted(found, key=lambda each: -each[2])[: _MAX_CANDIDATES // 2]
        kept = {each[0] for each in best + loud[: _MAX_CANDIDATES // 4] + loud[-_MAX_CANDIDATES // 4 :]}
        found = [each for each in found if each[0] in kept]
    return found


def _follows_frame(lines: list[Line], place: int, words: list[str]) -> bool:
    """An exception ends a traceback, whatever its name and its words."""
    return any(word[-1] == ":" for word in words[:8]) and any(line.frame for line in lines[max(0, place - 3) : place])


def _with_message(lines: list[Line], place: int, shape: str, error: str) -> tuple[int, str]:
    """A heading goes with the line that it announces, unless that is an error in its own right."""
    if not error.endswith(":") or error.lower() in ("error:", "warning:") or shape in ("", "source", "located"):
        return place, error
    for end in range(place + 1, min(place + 3, len(lines))):
        following = lines[end]
        if following.frame is not None or find_shape(following.text)[0] in ("exception", "labelled"):
            break
        if not is_template(following.text):
            count = None if _NO_MESSAGE.match(error) else _MESSAGE_WORDS
            return end, " ".join([error, *following.text.split()[:count]])
    return place, error


def _kind(lines: list[Line], place: int) -> str:
    if not 0 <= place < len(lines):
        return "edge"
    line = lines[place]
    if line.frame is not None:
        return "python_frame" if line.text.startswith("File") else "frame"
    if line.text[0] in "^~":
        return "caret"
    return "heading" if line.text[-1] == ":" else "logged" if line.severe is not None else "plain"


def _chain(lines: list[Line], places: Iterable[int]) -> str:
    return next((name for at in places for name, mark in _CHAINS.items() if mark in lines[at].text), "none")


def _traceback_traits(lines: list[Line], each: Candidate) -> list[str]:
    """Where an exception stands in a chain of Python's tracebacks."""
    traits = ["leads_to=" + _chain(lines, range(each.end + 1, min(each.end + 4, len(lines))))]
    for at in range(each.place - 1, max(-1, each.place - _LOOK_BACK), -1):
        if "Traceback (most" in lines[at].text:
            return [*traits, "comes_of=" + _chain(lines, range(max(0, at - 1), at))]
    return traits


def _own_traits(lines: list[Line], each: Candidate, has_fences: bool) -> list[str]:
    line, shape = lines[each.place], each.shape
    before, after = _kind(lines, each.place - 1), _kind(lines, each.end + 1)
    traits = [
        f"shape={shape}",
        f"severe={line.severe}",
        f"severe={line.severe},shaped={bool(shape)}",
        f"prose={each.is_prose},shaped={bool(shape)},fenced={line.fenced}",
        f"fenced={line.fenced},has_fences={has_fences}",
        f"before={before}",
        f"before_that={_kind(lines, each.place - 2)}",
        f"after={after}",
        f"length={min(6, len(each.words).bit_length())}",
        f"repeats={min(3, each.repeats.bit_length())}",
        f"ends={each.error[-1] if not each.error[-1].isalnum() and each.error[-1].isascii() else ''}",
        f"joined={each.end > each.place}",
        f"lead={min(3, (len(line.text) - len(each.error)) // 20 + 1) if len(line.text) > len(each.error) else 0}",
        f"alarm={round(max(-3, min(each.alarm, 6)))}",
        f"wrapping={round(max(-4, min(each.wrapping, 2)))}",
        f"chinese={not each.error.isascii()},before={before}",
        f"alone={len(lines) == 1},shaped={bool(shape)}",
    ]
    if is_template(line.text):
        traits.append("template")
    if shape in ("exception", "bare_exception"):
        traits += _traceback_traits(lines, each)
    return traits


def _rival_traits(each: Candidate, telling: list[Candidate]) -> list[str]:
    """Its place among the lines that look like causes. Wrappers and prose do not count, so they cannot shift it."""
    rivals = [other for other in telling if other.words != each.words]
    earlier = [other for other in rivals if other.place < each.place]
    later = rivals[len(earlier) :]
    alike_before = min(2, sum(other.shape == each.shape for other in earlier))
    alike_after = min(2, sum(other.shape == each.shape for other in later))
    traits = [
        f"earlier={min(4, len(earlier).bit_length())}",
        f"later={min(4, len(later).bit_length())}",
        f"shape={each.shape},earlier={bool(earlier)}",
        f"shape={each.shape},alike_before={alike_before}",
        f"shape={each.shape},alike_after={alike_after}",
        f"just_after={bool(earlier) and each.place - earlier[-1].end <= 2},shaped={bool(each.shape)}",
        f"just_before={bool(later) and later[0].place - each.end <= 2},shaped={bool(each.shape)}",
    ]
    traits += {f"shape={each.shape},later={other.shape}" for other in later}
    return traits


def _describe(lines: list[Line], found: list[Candidate]) -> None:
    has_fences = any(line.fenced for line in lines)
    telling = [each for each in found if each.is_telling and (each.shape or not each.is_prose or each.alarm > 2)]
    pairs = [pairs_of(each.words) for each in found]
    echoes = Counter(pair for kind in {frozenset(each) for each in pairs} for pair in kind)
    for each, own in zip(found, pairs, strict=True):
        each.traits = dict.fromkeys([*_own_traits(lines, each, has_fences), *_rival_traits(each, telling)], 1.0)
        each.traits |= {
            "alarm": max(-4, min(each.alarm, 6)) / 2,
            "wrapping": max(-4, min(each.wrapping, 4)) / 2,
            "words": math.log(len(each.words) + 1),
            "echoed": 2 * sum(echoes[pair] > 1 for pair in own) / len(own),
        }
        before = lines[each.place - 1].text if each.place else ""
        after = lines[each.end + 1].text if each.end + 1 < len(lines) else ""
        each.bags = {
            "words": set(each.words),
            "pairs": own,
            "before": set(words_of(before[-100:])[-_NEIGHBOUR_WORDS:]),
            "after": set(words_of(after[:100])[:_NEIGHBOUR_WORDS]),
        }


def find_candidates(lines: list[Line], vocabulary: Vocabulary) -> list[Candidate]:
    alarming = _alarming(lines, vocabulary)
    found: list[Candidate] = []
    for place, words, alarm, repeats in alarming:
        if found and place <= found[-1].end:
            continue
        line = lines[place]
        shape, strength, error = find_shape(line.text)
        end, error = _with_message(lines, place, shape, error)
        if end > place:
            words = words_of(f"{line.text} {lines[end].text}")
            alarm = vocabulary.alarm(words)
        prose = line.severe is None and is_prose(line.text)
        wrapping = vocabulary.wrapping(words)
        found.append(Candidate(place, end, error, shape, strength, words, alarm, wrapping, repeats, prose))
    if found:
        _describe(lines, found)
    return found
