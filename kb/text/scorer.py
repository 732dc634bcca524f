"""Choosing a log's errors among its candidate lines.

The model is a softmax over the candidates and "none". It sees each candidate's words and neighbours, and traits such as
"shape=exception,earlier=True", whose names are the keys of its weights. `scripts/fit/errors.py` fits those weights, and
must be run again when a trait changes.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kb.text.candidates import Candidate, chain_of, find_candidates
from kb.text.errors import Strength
from kb.text.lines import Line, Link
from kb.text.normalise import is_template
from kb.text.patterns import lazy
from kb.text.vocabulary import Vocabulary, Weights, pairs_of, shipped_vocabulary, total, words_of

_NEIGHBOUR_WORDS = 8
_LOOK_BACK = 80  # So many lines above an exception are searched for the start of its traceback.

_CHAINS = {
    "handling": "During handling of",
    "direct_cause": "The above exception was",
    "ignored": "Exception ignored",
    "thread": "Exception in thread",
    "logging": "--- Logging error",
}
_NUMBER = lazy(r"\b(?:0x[0-9a-fA-F]+|[0-9a-f]{8,}|\d+)\b")
_IN_PASSING = lazy(r"[a-z] [a-z]+, $")  # "the cache was skipped, error: ..."
_NAME = lazy(r"[a-z]_[a-z]|[a-z][A-Z]|\w\.[a-z]|['\"`]\w|\d\d")

WEIGHTS_FILE = Path(__file__).with_name("error_weights.json")
_MIN_CERTAINTY = 0.35  # Missing an error costs a search more than taking a line of prose for one.
_MIN_MARKED_CERTAINTY = 0.03  # for a line that its logger calls an error, or that a compiler gives a place
_SURE = 0.8  # From this certainty on, a line without a known shape counts as a cause.


class Description(NamedTuple):
    """A candidate as the model sees it."""

    traits: dict[str, float]
    bags: dict[str, Iterable[str]]  # its words, its pairs of words, and the words before and after it


def _size(count: int, most: int) -> int:
    """A count on a scale of doublings (0, 1, 2-3, 4-7, ...), so that a trait has few values."""
    return min(most, count.bit_length())


def _kind(lines: list[Line], place: int) -> str:
    """What kind of line a candidate's neighbour is."""
    if not 0 <= place < len(lines):
        return "edge"
    line = lines[place]
    if line.frame is not None:
        return "python_frame" if line.text.startswith("File") else "frame"
    if line.text[0] in "^~":
        return "caret"
    if line.text[-1] == ":":
        return "heading"
    return "plain" if line.severe is None else "logged"


def _step(lines: list[Line], place: int) -> int:
    """1 if the line is indented further than the one above, -1 if less far."""
    change = lines[place].indent - lines[place - 1].indent if 0 < place < len(lines) else 0
    return (change > 0) - (change < 0)


def _chain(lines: list[Line], places: Iterable[int]) -> str:
    """The name of the first phrase in these lines with which Python joins two tracebacks."""
    return next((name for at in places for name, mark in _CHAINS.items() if mark in lines[at].text), "none")


def _traceback_traits(lines: list[Line], each: Candidate) -> list[str]:
    """Where an exception stands in a chain of Python's tracebacks."""
    leads_to = _chain(lines, range(each.end + 1, min(each.end + 4, len(lines))))
    traits = [f"leads_to={leads_to}", f"leads_to={leads_to},from={each.words[0]}"]
    for at in range(each.place - 1, max(-1, each.place - _LOOK_BACK), -1):
        if "Traceback (most" in lines[at].text:
            return [*traits, "comes_of=" + _chain(lines, range(max(0, at - 2), at))]
    return traits


def _own_traits(lines: list[Line], each: Candidate, has_fences: bool) -> list[str]:
    """What the candidate and the lines next to it look like."""
    line, shape = lines[each.place], each.shape
    before, after = _kind(lines, each.place - 1), _kind(lines, each.end + 1)
    lead = line.text[: max(0, len(line.text) - len(each.error))]
    traits = [
        f"shape={shape}",
        f"severe={line.severe}",
        f"severe={line.severe},shaped={bool(shape)}",
        f"prose={each.is_prose},shaped={bool(shape)},fenced={line.fenced}",
        f"fenced={line.fenced},has_fences={has_fences}",
        f"before={before}",
        f"before_that={_kind(lines, each.place - 2)}",
        f"after={after}",
        f"length={_size(len(each.words), 6)}",
        f"said={min(5, each.error.count(' '))},ascii={each.error.isascii()}",
        f"names={_size(len(_NAME.findall(each.error.partition(': ')[2] or each.error)), 3)}",
        f"repeats={_size(each.repeats, 3)}",
        f"ends={each.error[-1] if not each.error[-1].isalnum() and each.error[-1].isascii() else ''}",
        f"joined={each.end > each.place}",
        f"lead={min(3, (len(lead) + 19) // 20)}",
        f"in_passing={_IN_PASSING.search(lead) is not None},shape={shape}",
        f"alarm={round(max(-3, min(each.alarm, 6)))}",
        f"wrapping={round(max(-4, min(each.wrapping, 2)))}",
        f"chinese={not each.error.isascii()},before={before}",
        f"alone={len(lines) == 1},shaped={bool(shape)}",
        f"link={line.link.value}",
        f"indent={_step(lines, each.place)},next={_step(lines, each.end + 1)}",
        f"numbers={5 * sum(map(len, _NUMBER.findall(each.error))) // len(each.error)}",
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
        f"earlier={_size(len(earlier), 4)}",
        f"later={_size(len(later), 4)}",
        f"shape={each.shape},earlier={bool(earlier)}",
        f"shape={each.shape},alike_before={alike_before}",
        f"shape={each.shape},alike_after={alike_after}",
        f"just_after={bool(earlier) and each.place - earlier[-1].end <= 2},shaped={bool(each.shape)}",
        f"just_before={bool(later) and later[0].place - each.end <= 2},shaped={bool(each.shape)}",
        f"gap_before={_size(each.place - earlier[-1].end, 5) if earlier else None}",
        f"gap_after={_size(later[0].place - each.end, 5) if later else None}",
    ]
    traits += {f"shape={each.shape},later={other.shape}" for other in later}
    traits += {f"shape={each.shape},after_a={other.shape}" for other in earlier}
    return traits


def _standing_traits(lines: list[Line], each: Candidate, found: list[Candidate]) -> list[str]:
    """How the candidate compares with all the other candidates, whatever they look like."""
    line, others = lines[each.place], [other for other in found if other.words != each.words]
    louder = sum(other.alarm > each.alarm and other.wrapping < 0 for other in others)
    marked = [other.place for other in others if lines[other.place].severe and other.wrapping < 0]
    alarms_before = sum(other.alarm > 0 and other.place < each.place for other in others)
    kind = each.shape or ("logged" if line.severe is not None else "plain")
    return [
        f"louder={_size(louder, 3)},shaped={bool(each.shape)}",
        f"{kind},marked_before={any(place < each.place for place in marked)},severe={bool(line.severe)}",
        f"{kind},marked_after={any(place > each.place for place in marked)},severe={bool(line.severe)}",
        f"{kind},alarms_before={_size(alarms_before, 3)}",
        f"{kind},lines_after={_size(len(lines) - each.end - 1, 6) // 2}",
        f"{kind},alarm={round(max(-2, min(each.alarm, 4)) / 2)}",
        f"fatal={line.is_fatal},other_is={any(lines[other.place].is_fatal and other.wrapping < 0 for other in others)}",
        f"flags={_size(each.error.count(' -'), 3)}",
    ]


def _ending_traits(each: Candidate, endings: list[Candidate]) -> list[str]:
    """Its place among the lines that give up. A cause tends to stand just above the first of them."""
    gap = next((other.place - each.end for other in endings if other.place > each.end), None)
    is_past = bool(endings) and endings[0].place < each.place
    return [
        f"to_ending={gap and _size(gap, 4)},past={is_past}",
        f"ends_badly={bool(endings)},shaped={bool(each.shape)},is_ending={each in endings}",
    ]


def describe(lines: list[Line], found: list[Candidate]) -> Iterator[Description]:
    """The description of each of a log's candidates."""
    has_fences = any(line.fenced for line in lines)
    telling = [each for each in found if each.is_telling and (each.shape or not each.is_prose or each.alarm > 2)]
    endings = [
        each for each in found if each.alarm > 0 and (each.wrapping > 0 or each.shape in ("signal", "exit_code"))
    ]
    last_cause = max((each.place for each in found if lines[each.place].link is Link.CAUSE), default=-1)
    pairs = [pairs_of(each.words) for each in found]
    # A log often says its error again in other words, so this counts the kinds of line that have each pair.
    echoes = Counter(pair for kind in {frozenset(each) for each in pairs} for pair in kind)
    for each, own in zip(found, pairs, strict=True):
        names = [*_own_traits(lines, each, has_fences), *_rival_traits(each, telling), *_ending_traits(each, endings)]
        names += _standing_traits(lines, each, found)
        traits = dict.fromkeys(names, 1.0) | {
            "alarm": max(-4, min(each.alarm, 6)) / 2,
            "wrapping": max(-4, min(each.wrapping, 4)) / 2,
            "words": math.log(len(each.words) + 1),
            "echoed": 2 * sum(echoes[pair] > 1 for pair in own) / len(own),
            "caused": 4.0 * (each.place < last_cause),
        }
        before = lines[each.place - 1].text if each.place else ""
        after = lines[each.end + 1].text if each.end + 1 < len(lines) else ""
        yield Description(
            traits,
            {
                "words": set(each.words),
                "pairs": own,
                "before": set(words_of(before[-100:])[-_NEIGHBOUR_WORDS:]),
                "after": set(words_of(after[:100])[:_NEIGHBOUR_WORDS]),
            },
        )


class Choice(NamedTuple):
    """The errors of a log."""

    errors: list[Candidate]  # the most telling first
    wrappers: list[Candidate]  # lines that only say that something failed, set aside since there is a cause
    strength: Strength  # of the first error
    certainty: float  # the chance that the log has an error


class Scorer(NamedTuple):
    vocabulary: Vocabulary
    weights: Mapping[str, Weights]

    def score(self, each: Description) -> float:
        """The log odds against there being no error at all."""
        traits = self.weights["traits"]
        score = sum(traits.get(name, 0.0) * value for name, value in each.traits.items())
        return score + sum(total(self.weights[bag], names) for bag, names in each.bags.items())

    def choose(self, lines: list[Line]) -> Choice:
        """The best candidate, or the cause that its chain ends in, and then the log's other errors and its warnings."""
        found = find_candidates(lines, self.vocabulary)
        scores = dict(zip(found, map(self.score, describe(lines, found)), strict=True))
        ranked = sorted(found, key=lambda each: -scores[each])
        odds = sum(math.exp(min(scores[each], 30)) for each in ranked)
        certainty = odds / (1 + odds)
        warnings = [each for each in ranked if each.shape == "warning"]
        if not ranked or certainty < _least_certainty(ranked[0], lines):
            return Choice(warnings, [], Strength.WEAK, certainty) if warnings else Choice([], [], Strength.NONE, 0.0)

        *outer, cause = chain_of(ranked[0], found, lines)
        rest = [each for each in ranked[1:] if each is not cause and each not in outer]
        others = [each for each in rest if _is_error(each, scores[each], lines[each.place])]
        wrappers = [each for each in rest if each.wrapping > 0 > cause.wrapping and (each.alarm > 0 or each in others)]
        lesser = [each for each in others + warnings if each is not cause and each not in wrappers]
        if cause.wrapping > 0 and not outer:
            strength = Strength.WEAK
        else:
            strength = cause.strength or (Strength.CAUSE if certainty > _SURE else Strength.SYMPTOM)
        return Choice([cause, *reversed(outer), *lesser], wrappers, strength, certainty)


def _least_certainty(best: Candidate, lines: list[Line]) -> float:
    is_marked = lines[best.place].severe or (best.shape == "located" and best.alarm > -1)
    return _MIN_MARKED_CERTAINTY if is_marked else _MIN_CERTAINTY


def _is_error(each: Candidate, score: float, line: Line) -> bool:
    """Whether a line that lost is an error all the same."""
    if each.shape in ("source", "warning") or (each.error.endswith(":") and each.end == each.place):
        return False
    signs = [score > 0, each.alarm > 0, each.strength > Strength.WEAK or bool(line.severe)]
    return sum(signs) >= 2


@cache
def shipped_scorer() -> Scorer:
    return Scorer(shipped_vocabulary(), json.loads(WEIGHTS_FILE.read_bytes()))
