"""Taking a report apart: its errors, stack frames, prose, and the remaining code and log lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kb.text.errors import Strength, find_error, find_frame, is_raised
from kb.text.excerpt import excerpt
from kb.text.language import HAN
from kb.text.markup import is_template, strip_markup
from kb.text.normalise import fold, normalise, plain, split_prefix

LINE_CHARS = 600  # longer lines are read in pieces, which bounds the cost of every pattern
MAX_ERRORS = 12
MAX_FRAMES = 40
MAX_CODE_LINES = 120
MAX_PROSE_LINES = 200
TITLE_CHARS = 250
_CONDENSED_CHARS = 700  # more than the encoder reads
_CONDENSED_ERROR_CHARS = 200

_FENCE = re.compile(r"(?:```+|~~~+) ?(?:[\w+#-]{1,12}$)?")
_WORD = re.compile(rf"(?<!\S)[A-Za-z][a-z']*[,.:?!]?(?!\S)|[{HAN}]{{1,2}}")
_NO_MESSAGE = re.compile(r"(?:\S+(?: ?error)? ?:|panicked at \S+:)$", re.IGNORECASE)
# What is left of a filled-in form, and greetings: kept, but read last.
_FORM_LINE = re.compile(
    r"(?:[-*]|\w[.)、]) ?.{0,40}:|[-*] .{0,12}$|.{0,24}:$|.{0,4}$|.{0,40}(?:您(?!好)|请将|请在此|温馨提示)"
)
_HAN_SENTENCE = re.compile(f"[{HAN}]{{4}}")
_DIGITS = re.compile(r"\d+")


@dataclass
class Report:
    """All parts are folded and normalised."""

    title: str = ""
    errors: list[str] = field(default_factory=list)  # the most telling first
    errors_as_written: list[str] = field(default_factory=list)  # the same lines, not normalised
    strength: Strength = Strength.NONE  # of the first error
    frames: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)

    def condensed(self) -> str:
        """The text to embed: what identifies the problem comes first, since the encoder reads only the start."""
        errors = self.errors[: 2 if self.strength > Strength.WEAK else 0]
        parts = [self.title, *(error[:_CONDENSED_ERROR_CHARS] for error in errors if error not in self.title)]
        parts += sorted(self.prose[:40], key=lambda line: _FORM_LINE.match(line) is not None)
        parts += [*self.errors[:3], *self.code[:20], *self.frames[:5]]
        return "\n".join(dict.fromkeys(filter(None, parts)))[:_CONDENSED_CHARS]


def lines_of(text: str) -> Iterator[str]:
    """The text's non-empty lines as a reader sees them."""
    for line in strip_markup(plain(excerpt(text))).split("\n"):
        line = line.strip()
        start = 0
        while len(line) - start > LINE_CHARS:
            cut = line.rfind(" ", start + LINE_CHARS // 2, start + LINE_CHARS) + 1 or start + LINE_CHARS
            yield line[start:cut]
            start = cut
        if line:
            yield line[start:]


def _is_prose(line: str) -> bool:
    words = len(_WORD.findall(line))
    return words * 2 > line.count(" ") + 1 and not line.endswith((";", "{", "}")) and " = " not in line


def _unwrapped(line: str) -> str:
    """Without the emphasis or code marks that people put around a pasted line."""
    line = line.strip("* \t")
    return line.strip("`") if line.count("`") % 2 or line[:1] == line[-1:] == "`" else line


class _Reader:
    def __init__(self) -> None:
        self.report = Report()
        self.errors: list[tuple[Strength, str]] = []
        self.seen: set[str] = set()
        self.fenced = False
        self.awaits_message = False
        self.after_python_frame = False

    def read(self, line: str) -> None:
        if fence := _FENCE.match(line):
            self.fenced ^= not line[fence.end() :].endswith("```")
            line = line[fence.end() :]
        elif line.endswith("```"):
            self.fenced = False
        line, severe = split_prefix(_unwrapped(fold(line)[: 2 * LINE_CHARS]))
        if not line:
            return
        is_source, self.after_python_frame = self.after_python_frame, False
        if (frame := find_frame(line)) is not None:
            self.report.frames.append(frame)
            self.after_python_frame = line.startswith("File")
            self.awaits_message = False
            if len(line) < LINE_CHARS // 3:  # a longer one is a whole traceback that lost its line breaks
                return
        strength, error = find_error(line, bool(severe))
        if strength:
            if self.awaits_message:
                self.errors.pop()  # it only announced this one
            self._add_error(strength, error, line)
        elif is_template(line):
            return
        elif self.awaits_message:
            strength, error = self.errors.pop()
            self._add_error(strength, f"{error} {line}", "")
        else:
            self._add_text(line, is_output=is_source or severe is not None)

    def _add_error(self, strength: Strength, error: str, line: str) -> None:
        lead = line.removesuffix(error)
        self.awaits_message = _NO_MESSAGE.match(error) is not None
        if lead:
            self._add_text(lead, is_output=False)
        elif strength < Strength.CAUSE and not self.fenced and _HAN_SENTENCE.search(line):
            self._add_text(line, is_output=False)
        self.errors.append((strength, error))

    def _add_text(self, line: str, is_output: bool) -> None:
        kind = _DIGITS.sub("", line)
        if kind in self.seen:
            return
        self.seen.add(kind)
        is_prose = not is_output and _is_prose(line) and (not self.fenced or _HAN_SENTENCE.search(line))
        (self.report.prose if is_prose else self.report.code).append(line)

    def finish(self) -> Report:
        report = self.report
        order = sorted(
            (-strength, not is_raised(error), -place if is_raised(error) else place, error)
            for place, (strength, error) in enumerate(self.errors)
        )
        written: dict[str, str] = {}
        for error in list(dict.fromkeys(entry[-1] for entry in order))[: 4 * MAX_ERRORS]:
            if normalised := normalise(error):
                written.setdefault(normalised, error)
        report.errors, report.errors_as_written = list(written)[:MAX_ERRORS], list(written.values())[:MAX_ERRORS]
        report.strength = Strength(-order[0][0]) if report.errors else Strength.NONE
        report.frames = [normalise(frame) for frame in _ends(list(dict.fromkeys(report.frames)), MAX_FRAMES) if frame]
        report.prose = [normalise(line) for line in report.prose[:MAX_PROSE_LINES]]
        report.code = [normalise(line) for line in _ends(report.code, MAX_CODE_LINES)]
        return report


def _ends(items: list[str], count: int) -> list[str]:
    return items if len(items) <= count else items[: count // 2] + items[-count // 2 :]


def read_report(title: str, body: str) -> Report:
    reader = _Reader()
    for line in lines_of(body):
        reader.read(line)
    title = " ".join(fold(plain(title[:LINE_CHARS])).split())[:LINE_CHARS]
    strength, error = find_error(split_prefix(title)[0])
    # Titles often quote the error, cut short; the body's copy is the better one.
    if strength > max((each for each, _ in reader.errors), default=Strength.NONE):
        reader.errors.append((strength, error))
    report = reader.finish()
    report.title = normalise(split_prefix(title)[0] or title)
    return report


def read_query(text: str) -> Report:
    """A query, or a page without a title. A first line that stands alone serves as the title."""
    text = excerpt(text)
    first, _, rest = plain(text).strip().partition("\n")
    if len(first) <= TITLE_CHARS and not rest.partition("\n")[0].strip() and not _FENCE.match(first):
        report = read_report(strip_markup(first), rest)
        if not rest or not (is_template(fold(first)) or find_frame(first) is not None):
            return report
    return read_report("", text)
