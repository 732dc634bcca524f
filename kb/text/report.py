"""Taking a report apart: its errors, stack frames, prose, and the remaining code and log lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from kb.text.candidates import Candidate
from kb.text.courtesy import without_courtesy
from kb.text.errors import Strength, find_frame, find_shape
from kb.text.language import han_runs
from kb.text.lines import FENCE, LINE_CHARS, Line, is_prose, read_lines, restored
from kb.text.normalise import fold, is_template, normalise, plain, split_prefix, strip_markup, without_digits
from kb.text.patterns import lazy
from kb.text.scorer import Choice, Scorer, shipped_scorer
from kb.text.versions import versions_in

MAX_ERRORS = 12
_MAX_FRAMES = 40
_MAX_CODE_LINES = 120
_MAX_PROSE_LINES = 200
TITLE_CHARS = 250
_CONDENSED_CHARS = 700  # more than the encoder reads
_CONDENSED_ERROR_CHARS = 200
_QUOTED_CHARS = 25  # A title quotes an error if the body has this much of it.
_TITLE_NUMBERS = 7  # A line with more numbers lists versions or settings, and is no title.
# The encoder reads 96 tokens. A token is about four bytes, in Chinese as in English.
_READ_BYTES = 380
_MIN_PASSAGE_BYTES = 280  # Less than this adds too little to pay for a vector.
_MIN_SENTENCE_BYTES = 45
_MAX_PASSAGES = 4
_MAX_OTHER_LINES = 2_000
_BRIEF_ERRORS, _BRIEF_FRAMES, _BRIEF_WRAPPERS, _BRIEF_LINE_CHARS = 4, 6, 2, 300
_HAN_SENTENCE = 4  # So many Chinese characters in a row are someone's words.
_HAN_OPENING = 8  # A line that starts with so many is prose, even if code follows.
_STACK_GAP = 12  # A notebook shows this many lines of source between two frames.

# What is left of a filled-in form, and greetings. Such lines are kept, but embedded last.
_FORM_LINE = lazy(
    r"(?:[-*]|\w[.)、]) ?.{0,40}:|[-*] .{0,12}$|.{0,24}:$|.{0,4}$|.{0,40}(?:您(?!好)|请将|请在此|温馨提示)"
)
_BYLINE = lazy(r"(?i)(?:created|posted|opened|asked) by\b|(?:author|作者) ?[:：]")
_FIELD = lazy(r"\w+ *:(?: |$)", re.ASCII)
_LABELLED = lazy(r"[-*\d. ]*[\w ()/*]{1,40}:")
_NUMBERS = lazy(r"\d[\d.]*")
_SENTENCE_END = lazy(r"(?<=[.!?]) +|(?<=。)")


@dataclass
class Report:
    """The parts of a thread's opening post or of a query. They are folded and normalised, unless noted."""

    title: str = ""
    errors: list[str] = field(default_factory=list)  # the most telling first
    errors_as_written: list[str] = field(default_factory=list)  # the same lines, not normalised
    strength: Strength = Strength.NONE  # of the first error
    frames: list[str] = field(default_factory=list)  # innermost first, those of the first error before others
    prose: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    certainty: float = 0.0  # the chance that the first error is one
    wrappers: list[str] = field(default_factory=list)  # errors that only say that something failed
    overflow: list[str] = field(default_factory=list)  # lines past the limits of the other parts, not normalised

    def condensed(self) -> str:
        """The text to embed: what identifies the problem comes first, since the encoder reads only the start."""
        errors = self.errors[: 2 if self.strength > Strength.WEAK else 0]
        parts = [self.title, *(error[:_CONDENSED_ERROR_CHARS] for error in errors if error not in self.title)]
        parts += sorted(self.prose[:40], key=lambda line: _FORM_LINE.match(line) is not None)
        parts += [*self.errors[:3], *self.code[:20], *self.frames[:5]]
        return "\n".join(dict.fromkeys(filter(None, parts)))[:_CONDENSED_CHARS]

    def first_line(self) -> str:
        """The first thing that the writer says."""
        return next((line for line in self.prose if not _FORM_LINE.match(line)), "")

    def passages(self) -> list[str]:
        """Further texts to embed: the writer's sentences that the encoder does not reach in `condensed`."""
        read = self.condensed().encode()[:_READ_BYTES].decode(errors="ignore")
        sentences = (each for line in self.prose if not _FORM_LINE.match(line) for each in _SENTENCE_END.split(line))
        passages = [""]
        for sentence in sentences:
            size = len(sentence.encode())
            if size >= _MIN_SENTENCE_BYTES and sentence not in read and not _LABELLED.match(sentence):
                if passages[-1] and len(passages[-1].encode()) + size > _READ_BYTES:
                    passages.append("")
                passages[-1] = f"{passages[-1]} {sentence}".lstrip()
        if len(passages) == 1 and len(passages[0].encode()) < _MIN_PASSAGE_BYTES:
            return []
        return _ends(passages, _MAX_PASSAGES)


class Brief(NamedTuple):
    """The part of a report that the index keeps in words, to compare errors and names by."""

    title: str = ""
    errors: tuple[str, ...] = ()  # the most telling first
    frames: tuple[str, ...] = ()  # the innermost first
    versions: tuple[str, ...] = ()
    wrappers: tuple[str, ...] = ()
    first_line: str = ""  # of the prose

    @classmethod
    def of(cls, report: Report, text: str) -> Self:
        """The brief of a report that was read from `text`."""
        return cls(
            title=_shortened(report.title),
            errors=tuple(map(_shortened, report.errors[:_BRIEF_ERRORS])),
            frames=tuple(map(_shortened, report.frames[:_BRIEF_FRAMES])),
            versions=versions_in(text),
            wrappers=tuple(map(_shortened, report.wrappers[:_BRIEF_WRAPPERS])),
            first_line=report.first_line()[:_BRIEF_LINE_CHARS],
        )

    def to_bytes(self) -> bytes:
        return json.dumps(self, ensure_ascii=False, separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        title, errors, frames, versions, wrappers, first_line = json.loads(data)
        return cls(title, tuple(errors), tuple(frames), tuple(versions), tuple(wrappers), first_line)


def _shortened(line: str) -> str:
    """A long line without its middle, since a long error starts with its kind and ends with its cause."""
    if len(line) <= _BRIEF_LINE_CHARS:
        return line
    start, end = line[: _BRIEF_LINE_CHARS * 2 // 3], line[-_BRIEF_LINE_CHARS // 3 :]
    return f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"


def _ends(items: list[str], count: int) -> list[str]:
    """At most `count` items, half from each end."""
    return items if len(items) <= count else items[: count // 2] + items[-count // 2 :]


def _errors_of(choice: Choice) -> dict[str, str]:
    """The distinct errors in normalised form, each with how it was written."""
    written: dict[str, str] = {}
    for error in dict.fromkeys(each.error for each in choice.errors):
        if len(written) < MAX_ERRORS and (normalised := normalise(error)):
            written.setdefault(normalised, error)
    return written


def _add_errors(report: Report, choice: Choice) -> None:
    if written := _errors_of(choice):
        report.errors, report.errors_as_written = list(written), list(written.values())
        report.strength, report.certainty = choice.strength, choice.certainty
        report.wrappers = [normalise(each.error) for each in choice.wrappers[:_BRIEF_WRAPPERS]]
        report.overflow += [each.error for each in choice.errors[MAX_ERRORS:]]


def _add_text(report: Report, lines: list[Line], choice: Choice, start: int, summary: range) -> None:
    """Sort what is neither error nor frame into prose and code. Of the lines in `summary`, only sentences are kept."""
    prose: list[str] = []
    code: list[str] = []
    for place, text, is_output in _other_lines(lines, choice, start):
        if not is_output and _is_written(text, is_fenced=lines[place].fenced):
            if place not in summary or not _is_field(text):
                prose.append(text)
        elif place not in summary:
            code.append(text)
    report.prose = [normalise(text) for text in prose[:_MAX_PROSE_LINES]]
    report.code = [normalise(text) for text in _ends(code, _MAX_CODE_LINES)]
    half = _MAX_CODE_LINES // 2
    report.overflow += [*prose[_MAX_PROSE_LINES:], *code[half:-half]][:_MAX_OTHER_LINES]


def _other_lines(lines: list[Line], choice: Choice, start: int) -> Iterator[tuple[int, str, bool]]:
    """The place and text of whatever is neither error nor frame, and whether it is surely a program's output.

    Of lines that differ only in their numbers, the first stands for all.
    """
    errors = {each.place: each for each in choice.errors}
    # A log repeats its errors, and only the first and last copies were candidates.
    chosen = choice.errors + choice.wrappers
    kinds_of_error = {without_digits(lines[at].text) for each in chosen for at in (each.place, each.end)}
    seen: set[str] = set()
    for place, line in enumerate(lines[start:], start):
        if error := errors.get(place):
            text, is_output = _beside_error(line, error), False
        elif line.frame is not None and len(line.text) < LINE_CHARS // 3:
            continue
        else:
            text, is_output = line.text, line.severe is not None or (place > 0 and _is_python_frame(lines[place - 1]))
        kind = without_digits(text)
        if text and kind not in seen and (error or not (kind in kinds_of_error or is_template(text))):
            seen.add(kind)
            yield place, text, is_output


def _beside_error(line: Line, error: Candidate) -> str:
    """What an error's line says besides the error."""
    lead = line.text.removesuffix(error.error) if error.end == error.place else ""
    # In Chinese the error often stands in the writer's own sentence.
    is_sentence = error.strength < Strength.CAUSE and not line.fenced and _has_chinese_sentence(line.text)
    return lead or (line.text if is_sentence else "")


def _has_chinese_sentence(text: str) -> bool:
    return any(len(run) >= _HAN_SENTENCE for run in han_runs(text))


def _is_written(text: str, *, is_fenced: bool) -> bool:
    """Whether a line is the writer's prose. Chinese writers also explain themselves inside code blocks."""
    if is_fenced:
        return _has_chinese_sentence(text) and is_prose(text)
    opening = text[:_HAN_OPENING]
    return is_prose(text) or (len(opening) == _HAN_OPENING and han_runs(opening) == [opening])


def _is_field(text: str) -> bool:
    return text.endswith(":") or _FIELD.match(text) is not None


def _summary(lines: list[Line], choice: Choice) -> range:
    """Where a launcher or a build tool winds up after the last error. Its times, hosts and source lines say nothing."""
    last = max((each.end for each in choice.errors if each.strength != Strength.SYMPTOM), default=-1)
    places = [each.place for each in choice.wrappers if each.place > last]
    if len(places) < 2:
        return range(0)
    end = max(places) + 1
    while end < len(lines) and (_is_field(lines[end].text) or is_template(lines[end].text)):
        end += 1
    return range(min(places), end)


def _is_python_frame(line: Line) -> bool:
    return line.frame is not None and line.text.startswith("File")


class _Stack(NamedTuple):
    places: list[int]  # of its frames
    is_outermost_first: bool


def _stacks(lines: list[Line], errors: set[int]) -> list[_Stack]:
    """The runs of frames. An error, a traceback's heading or a long gap ends one."""
    stacks: list[_Stack] = []
    is_open = False
    heading = ""
    for place, line in enumerate(lines):
        if line.frame is None:
            if "most recent call" in line.text:
                heading, is_open = line.text, False
            is_open = is_open and place not in errors and place - stacks[-1].places[-1] < _STACK_GAP
            continue
        # Python prints the outermost frame first and the others print it last, unless the heading says otherwise.
        is_python = ".py" in line.frame or 'File "' in line.text
        is_outermost_first = "call first" not in heading if is_python else "call last" in heading
        if not is_open or stacks[-1].is_outermost_first != is_outermost_first:
            stacks.append(_Stack([], is_outermost_first))
        stacks[-1].places.append(place)
        is_open = True
    return stacks


def _innermost_first(lines: list[Line], choice: Choice) -> Iterator[str | None]:
    """The frames, starting with the stack of the first error. A launcher's own traceback is left out."""
    main = choice.errors[0].place if choice.errors else 0
    wrappers = {each.place for each in choice.wrappers}

    def distance(stack: _Stack) -> tuple[bool, int]:
        # Python prints the error below its stack; the others print it above.
        gap = main - stack.places[-1] if stack.is_outermost_first else stack.places[0] - main
        return gap < 0, abs(gap)

    stacks = sorted(_stacks(lines, wrappers | {each.place for each in choice.errors}), key=distance)
    for rank, (places, is_outermost_first) in enumerate(stacks):
        ends_in_wrapper = is_outermost_first and not wrappers.isdisjoint(range(places[-1], places[-1] + 4))
        is_main_stack = rank == 0 and places[0] <= main
        if is_main_stack or not ends_in_wrapper:
            yield from (lines[place].frame for place in (reversed(places) if is_outermost_first else places))


def _read(title: str, body: str, scorer: Scorer, *, is_query: bool) -> Report:
    title = " ".join(fold(plain(title[:LINE_CHARS])).split())[:LINE_CHARS]
    bare, severe = split_prefix(title)
    lines = read_lines(body)
    # Titles often quote the error, cut short; the body's copy is the better one.
    has_title = bool(bare) and find_shape(bare).error[:_QUOTED_CHARS] not in body
    if has_title:
        lines.insert(0, Line(bare, severe, fenced=False, frame=None))
    choice = scorer.choose(lines)
    report = Report(normalise(bare or title))
    _add_errors(report, choice)
    _add_text(report, lines, choice, start=int(has_title), summary=_summary(lines, choice) if is_query else range(0))
    frames = list(dict.fromkeys(_innermost_first(lines, choice)))
    report.frames = [normalise(frame) for frame in frames[:_MAX_FRAMES] if frame]
    return report


def read_report(title: str, body: str) -> Report:
    """Read a thread's opening post."""
    return _read(title, restored(body), shipped_scorer(), is_query=False)


def read_errors(text: str, least_certainty: float) -> list[str]:
    """The errors that `read_report` finds in a text, if it is that certain of them. This is quicker than a report."""
    choice = shipped_scorer().choose(read_lines(restored(text)))
    return list(_errors_of(choice)) if choice.certainty >= least_certainty else []


def read_query(text: str, scorer: Scorer | None = None) -> Report:
    """Read a query, or a page without a title. A first line that stands alone serves as the title."""
    text = without_courtesy(restored(text))
    first, _, rest = text.partition("\n")
    if rest.strip() and _BYLINE.match(first):
        title, body = "", rest
    elif _is_title(first, rest):
        title, body = strip_markup(first), rest
    else:
        title, body = "", text
    return _read(title, body, scorer or shipped_scorer(), is_query=True)


def _is_title(first: str, rest: str) -> bool:
    if len(first) > TITLE_CHARS or rest.partition("\n")[0].strip() or FENCE.match(first):
        return False
    if not rest:
        return True
    leads_on = is_template(fold(first)) or find_frame(first) is not None or first.endswith(":")
    is_listing = len(_NUMBERS.findall(first)) > _TITLE_NUMBERS and not find_shape(first).name
    return not (leads_on or is_listing)
