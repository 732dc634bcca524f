"""Finding the lines that may state a log's error, among which `scorer` chooses."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from kb.text.errors import Strength, find_shape
from kb.text.lines import LINE_CHARS, Line, Link, is_prose
from kb.text.normalise import is_template, without_digits
from kb.text.patterns import lazy
from kb.text.vocabulary import Vocabulary, words_of

_MIN_ALARM = -2.0  # Nearly all labelled errors pass this, and nine in ten other lines do not.
_MAX_CANDIDATES = 32
_CHAIN_GAP = 4  # the most lines, other than frames, between an error and its reason
# A line with higher log odds of being a wrapper, such as "See above for output", cannot be the cause in a chain.
_SAYS_NOTHING = 1.0
_MESSAGE_WORDS = 12  # So much of the next line is added to a heading that says something itself.

_NO_MESSAGE = lazy(r"(?:\S+(?: ?error)? ?:|panicked at \S+:|CMake Error\b.*:)$", re.IGNORECASE)
# .NET and Spring print a whole chain of causes in one line.
_INNER = lazy(r".*(?: ---> |nested exception is )([\w.]+(?:Exception|Error)\b.{12,})")
_MEASURED = lazy(r"\berror: ?\d*\.\d+(?![.\d])")
_REGISTERS = lazy(r"\b[A-Z]+_[A-Z_]+: ?0x[0-9a-fA-F]+$|(?: \w+[=:] ?0x[0-9a-fA-F]+){3}$")
_PLACED_OR_CODED = lazy(r"\S+:\d+:\d+: (?!note| )|[A-Z]{1,5}-?\d{4,6}[A-Z]?: ")
_LABELS = frozenset(["error:", "exception:", "warning:"])


@dataclass(slots=True, eq=False)
class Candidate:
    """A line that may be the error. A heading and its message in the next line are one candidate."""

    place: int
    end: int  # the place of its last line
    error: str  # its text from where the error starts
    shape: str  # see `find_shape`
    strength: Strength
    words: list[str]
    alarm: float  # this and `wrapping` are what the `Vocabulary` says of its words
    wrapping: float
    repeats: int  # how often the log has it, with whatever numbers
    is_prose: bool

    @property
    def is_telling(self) -> bool:
        """Whether, taken alone, it looks like a cause."""
        return self.alarm > 0 > self.wrapping and self.shape not in ("warning", "source")


class _Alarming(NamedTuple):
    place: int
    words: list[str]
    alarm: float
    repeats: int


def _alarming(lines: list[Line], vocabulary: Vocabulary) -> list[_Alarming]:
    """The lines that are worth a closer look, in order. Of a line that repeats, only the first and last copies are."""
    kinds: dict[str, list[int]] = {}
    for place, line in enumerate(lines):
        # A traceback that has lost its line ends looks like one long frame.
        if line.frame is None or (len(line.text) > LINE_CHARS // 3 and "Error: " in line.text):
            kinds.setdefault(without_digits(line.text), []).append(place)
    found = []
    for kind, places in kinds.items():
        words = words_of(kind)
        alarm = vocabulary.alarm(words)
        if words and (alarm > _MIN_ALARM or _is_marked(lines, places[0], words)):
            found += [_Alarming(place, words, alarm, len(places)) for place in {places[0], places[-1]}]
    found.sort()
    return found if len(found) <= _MAX_CANDIDATES else _likeliest(found, lines)


def _likeliest(found: list[_Alarming], lines: list[Line]) -> list[_Alarming]:
    """Keep the most alarming lines, the first stated causes, and the first and last that are alarming at all."""
    quarter = _MAX_CANDIDATES // 4
    loudest = sorted(found, key=lambda each: -each.alarm)[: 2 * quarter]
    causes = [each for each in found if lines[each.place].link is Link.CAUSE][:quarter]
    loud = [each for each in found if each.alarm > 0]
    kept = {each.place for each in loudest + causes + loud[:quarter] + loud[-quarter:]}
    return [each for each in found if each.place in kept]


def _is_marked(lines: list[Line], place: int, words: list[str]) -> bool:
    """Whether, whatever its words, a logger or a compiler calls the line an error, or it ends a traceback."""
    line = lines[place]
    if line.severe or line.link is Link.CAUSE or not _LABELS.isdisjoint(words):
        return True
    if place and lines[place - 1].text[-6:].lower() == "error:":
        return True
    if ":" not in line.text:
        return False
    follows_frame = any(above.frame for above in lines[max(0, place - 3) : place])
    return bool(_PLACED_OR_CODED.match(line.text)) or (follows_frame and any(word[-1] == ":" for word in words[:8]))


def _with_message(lines: list[Line], place: int, shape: str, error: str) -> tuple[int, str]:
    """The place of an error's last line, and its whole text.

    A heading goes with the line that it announces, unless that is an error in its own right.
    """
    if error.startswith("terminate called") and place + 1 < len(lines) and lines[place + 1].text.startswith("what()"):
        return _with_message(lines, place + 1, "panic", lines[place + 1].text)
    if place + 1 < len(lines) and lines[place + 1].link is Link.DETAIL:
        return place + 1, f"{error} {lines[place + 1].text}"
    if not error.endswith(":") or shape in ("source", "located") or not shape:
        return place, error
    for end in range(place + 1, min(place + 3, len(lines))):
        following = lines[end]
        if following.link is Link.CAUSE or following.frame is not None:
            break
        if find_shape(following.text).name in ("exception", "labelled", "check"):
            break
        if not is_template(following.text):
            count = None if _NO_MESSAGE.match(error) else _MESSAGE_WORDS
            error = " ".join([error, *following.text.split()[:count]])
            is_heading_too = error.startswith("CMake Error") and error.endswith(":") and following.text.count(":") == 1
            if is_heading_too and end + 1 < len(lines):
                return end + 1, f"{error} {lines[end + 1].text}"
            return end, error
    return place, error


def _is_cleanup(lines: list[Line], place: int, found: list[Candidate]) -> bool:
    """Whether the line's exception was raised while tidying up after an exception above."""
    if lines[place].text.startswith("Suppressed: "):
        return True
    last = next((each for each in reversed(found) if each.shape in ("exception", "bare_exception")), None)
    between = lines[last.end + 1 : place] if last and last.wrapping < 0 else []
    is_ignored = any(line.text.startswith("Exception ignored") for line in between)
    return is_ignored and sum("Traceback (most" in line.text for line in between) == 1


def chain_of(error: Candidate, found: list[Candidate], lines: list[Line]) -> list[Candidate]:
    """The errors that are printed as reasons for one another, from the outermost wrapper to the cause."""
    chain: list[Candidate] = []
    for each in found:
        between = lines[chain[-1].end + 1 : each.place] if chain else []
        is_near = sum(line.frame is None for line in between) <= _CHAIN_GAP
        is_announced = bool(chain) and not between and chain[-1].error.endswith(":")
        is_reason = is_announced or (chain and is_near and lines[each.place].link is Link.CAUSE)
        if is_reason and each.shape not in ("warning", "source"):
            chain.append(each)
        elif error not in chain:
            chain = [each]
        elif not is_near or lines[each.place].indent < lines[chain[-1].place].indent:
            break
    while chain[-1] is not error and chain[-1].wrapping > _SAYS_NOTHING:
        chain.pop()
    return chain


def find_candidates(lines: list[Line], vocabulary: Vocabulary) -> list[Candidate]:
    """The lines that may state the error, in order."""
    found: list[Candidate] = []
    for place, words, alarm, repeats in _alarming(lines, vocabulary):
        if found and (place <= found[-1].end or _is_cleanup(lines, place, found)):
            continue
        line = lines[place]
        shape, strength, error = find_shape(line.text)
        # Neither a writer's "Error:" above a pasted log nor a model's error rate says that anything failed.
        if error.lower() in _LABELS or (not (shape or line.severe) and _MEASURED.search(error)):
            continue
        if _REGISTERS.search(error):
            continue
        if shape == "exception" and (inner := _INNER.match(error)):
            error = inner[1]
            words = words_of(error)
        end, error = _with_message(lines, place, shape, error)
        if end > place:
            words = words_of(f"{line.text} {lines[end].text}")
            alarm = vocabulary.alarm(words)
        prose = line.severe is None and is_prose(line.text)
        wrapping = vocabulary.wrapping(words)
        found.append(Candidate(place, end, error, shape, strength, words, alarm, wrapping, repeats, prose))
    return found
