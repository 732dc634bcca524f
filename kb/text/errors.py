"""The shapes of a log's lines: where an error starts in one, and which are stack frames.

A shape only describes a line. Which line is the error is for `scorer` to say.
"""

import re
from enum import IntEnum
from typing import NamedTuple

from kb.text.patterns import lazy
from kb.text.vocabulary import shipped_vocabulary, words_of


class Strength(IntEnum):
    """How much an error line says about the cause."""

    NONE = 0
    WEAK = 1  # a warning, or a wrapper that follows any failure
    SYMPTOM = 2  # a signal, an exit code, a line that is probably an error
    CAUSE = 3


_EXCEPTION = r"(?:[A-Za-z_]\w*\.)*+(?:[A-Z]\w*?)?(?:Error|Exception|NotFound|Interrupt|Timeout|Failure\b|Denied)\w*"
# Who reports it, as in "HIP error:" or "rocBLAS error:". A name has a capital within it, or else starts the line.
_SPEAKER = (
    r"[A-Za-z]+[A-Z]\w*:? |^(?!(?i:The|An?|Fatal|This|That|Same|Got|Get|With|My|Full|Another|Following) )[A-Za-z]\w+ "
)

# For each shape: its strength, words of which it needs one (to spare most lines the pattern), and the pattern.
# The error starts at the pattern's group, or else at the start of the line.
_SHAPE_TABLE = {
    "exception": (
        Strength.CAUSE,
        (":",),
        rf"(?<![\w.])(?!Errors? ?:)({_EXCEPTION}) ?(?:\[\w+\] ?)?:(?!:)"
        r"|(?:^|(?<=: ))((?:[a-z_]\w*\.)+[A-Z][a-z]\w*): +\S|^(?:[a-z_]\w*\.)+[a-z]\w{3,}: +[A-Z(\[]",
    ),
    "bare_exception": (
        Strength.CAUSE,
        ("error", "exception"),
        r"(?:^|: |\" )((?:[a-z_]\w*\.)*[A-Z]\w+(?:Error|Exception))$",
    ),
    "labelled": (
        Strength.CAUSE,
        ("error", "fatal", "错误"),
        rf"\b((?:{_SPEAKER})?(?i:(?:fatal |llvm |parse |syntax |symbol lookup )?error"
        r"(?: ?\[?[A-Z#]{1,5}\d{2,5}\]?)? ?:"
        r"(?!:| ?(?:\d*\.\d|0\b|none|null))))"
        r"|^CMake Error|^fatal: |(?:^|: ?)(?:致命)?错误\s?[A-Z]*\d*[:\t] ?\S",
    ),
    "coded": (Strength.CAUSE, (":",), r"^[A-Z]{1,5}-?\d{4,6}[A-Z]?(?:\[[^\]]{1,40}\])?: +\S"),
    "check": (Strength.CAUSE, ("fail",), r"\b(Check failed|[Aa]ssertion\b.{0,300}\bfail)"),
    "panic": (Strength.CAUSE, ("panic", "what()"), r"\b(panicked at|what\(\): )|^panic: "),
    "status": (Strength.CAUSE, ("_status_", "_error_"), r"\b[A-Z]+_(?:STATUS|ERROR)_(?!SUCCESS)[A-Z_]+"),
    "linker": (Strength.CAUSE, ("undefined", "unresolved"), r"\b(undefined (?:reference|symbol)|unresolved external)"),
    "signal": (
        Strength.SYMPTOM,
        ("fault", "sig", "illegal", "bus", "point", "exc_", "abort", "killed", "dumped", "错误", "已", "非法"),
        r"\b(Segmentation fault|[Ss]egfault\b|Illegal instruction|Bus error|Floating point exception"
        r"|SIG(?:SEGV|ABRT|BUS|FPE|ILL|KILL|TERM)\b|Aborted(?! at)|Killed$|EXC_BAD_\w+|core dumped)"
        r"|(段错误|核心已转储|已杀死|已放弃|非法指令|总线错误)",
    ),
    "exit_code": (
        Strength.SYMPTOM,
        ("exit", "signal", "退出"),
        r"(?i:\bexit(?:ed with)?[ _]?(?:code|status) ?[:=]? ?-?[1-9]|\bsignal:? \d)|退出代?码",
    ),
    "warning": (Strength.WEAK, ("warning: ",), r"\b(\w*Warning: |warning: )"),
}
_SHAPES = [(name, strength, cues, lazy(text, re.ASCII)) for name, (strength, cues, text) in _SHAPE_TABLE.items()]
# A file and a line, as a compiler puts them before its message.
_PLACE = lazy(
    r"\S+\.[a-z]\w{0,5}(?:(?::\d+){1,2}:?(?: \d+:\d+)?|: ?[\[(]\d+(?:, ?\d+)?[\])]:?|\(\d+(?:,\d+)?\):) +(?=\S+ |\S{8})"
)
# A line of source code, which may name an error without being one.
_SOURCE = lazy(
    r"(?:-*> *)?(?:\d+ +)?(?:raise|except|catch|throw|class|def|if|elif|return|import|from|print|//|#include)[ (]"
)

# The groups of each pattern hold the frame's file and function.
_FRAMES = {
    "python": r"File \"(?:[^\"]*[\\/])?([^\"\\/]+)\", line \d+,? in ?(\S*)",
    "notebook": r"(?:File )?\S*[\\/]([\w.-]+\.py)(?::\d+,?)? in ([\w.<>]+)",
    "java_node": r"at (?:async |new )?([\w$.<>/]+)(?: \[as \w+\])? ?\((?:.*[\\/])?([\w.$ <>-]*)(?::\d+)*\)|at \S+:\d+",
    "dotnet": r"(?:at|在) (?:\(wrapper [\w-]+\) )?(\w+[.:][\w.:<>`+/|,\[\]]+) ?\(",
    "android": r"#\d\d +pc [0-9a-f]+ +(?:\S*/)?(\S+)(?: \((?!BuildId|offset)([\w:~]+))?",
    "kernel": r"(?:\[<\w+>\] )?(?:\? )?([\w.]+)\+0x[0-9a-f]+/0x",
    "windows": r"(?:[0-9A-F]{16,32} )?[\w.-]+\.(?:dll|exe|pyd)!([\w.:<>~]+)",
    "powershell": r"\+ (?:CategoryInfo|FullyQualifiedErrorId) +:",
    "glog": r"(?:PC: )?@ +(?:0x[0-9a-f]+|\(nil\)) +([^\s(]*)",
    "numbered": r"(?:frame )?#?\d{1,3}:? +(?:\S+\s+)?0x[0-9a-f]+p? +(?:- |in )?([^(]*)"
    r"|(?:frame )?#?\d{1,3}:? +(?:void |std::\S+ )?([\w<>]+::[\w:<>~]+)",
    "go": r"((?:[\w.-]+/)*\w+\.[\w.()*]+)\((?:0x[0-9a-f, x{}?.]*|\.\.\.)\)$|\S*/([\w.-]+\.go):\d+(?: \+0x\w+)?$",
    "library": r"\S*/([\w.+-]+\.so)[\d.]*\((\w*)\+?\w*\) ?\[0x",
}
_FRAME = lazy("|".join(_FRAMES.values()), re.ASCII)

_CODE = lazy(
    r"\b(?:[A-Z]\w*(?:Error|Exception)|[A-Z]{1,3}\d{4}|SIG[A-Z]{3,4}|0x[Cc8]0[0-9A-Fa-f]{6}|[A-Z]+_(?:STATUS|ERR(?:OR)?)_\w+)\b"
    r"|(?i:\b(?:errno|error|code|status|signal)[ :=(]{1,3}-?\d{1,10}\b)",
    re.ASCII,
)
_CODE_GAP = lazy(r"[ :=(]+")

# A signal goes by its name, by what the shell prints, and by the exit code that it leaves.
_SIGNALS = {
    "sigsegv": ("segmentation fault", "segfault", "段错误", "signal 11", "code 139"),
    "sigill": ("illegal instruction", "非法指令", "code 132"),
    "sigbus": ("bus error (", "总线错误", "code 135"),
    "sigfpe": ("floating point exception", "浮点数例外", "code 136"),
}


class Shape(NamedTuple):
    name: str  # a key of `_SHAPE_TABLE`, "source" for code, "located" after a file and line, or "" for none
    strength: Strength
    error: str  # the line from where the error starts


def find_shape(line: str) -> Shape:
    """The shape that starts first in the line. A symptom counts only where the line has no other."""
    if _SOURCE.match(line):
        return Shape("source", Strength.NONE, line)
    lowered = line.lower()
    found = []
    for name, strength, cues, pattern in _SHAPES:
        for cue in cues:
            if cue in lowered:
                if match := pattern.search(line):
                    found.append((strength == Strength.SYMPTOM, match.start(), -strength, name, match))
                break
    place = _PLACE.match(line)
    rest = line[place.end() :] if place else line
    if not found:
        return Shape("located" if place else "", Strength.NONE, rest)
    *_, name, match = min(found)
    error = line[match.start(match.lastindex) :] if match.lastindex else rest
    return Shape(name, _SHAPE_TABLE[name][0], error)


def find_error(line: str, severe: bool = False) -> tuple[Strength, str]:
    """A quick guess from one line alone: how strong an error it is, and the line from where the error starts.

    `severe` says that the line's logger marked it as an error.
    """
    vocabulary, words = shipped_vocabulary(), words_of(line)
    if not severe and vocabulary.alarm(words) < 0:
        return Strength.NONE, line
    shape = find_shape(line)
    if shape.name == "source":
        return Strength.NONE, line
    if vocabulary.wrapping(words) > 0:
        return Strength.WEAK, shape.error
    return shape.strength or Strength.SYMPTOM, shape.error


def find_frame(line: str) -> str | None:
    """The file and function of a stack frame, or None for any other line."""
    found = _FRAME.match(line)
    return found and " ".join(filter(None, found.groups())).strip()


def signal_names(codes: list[str]) -> list[str]:
    """The other ways to say the signals among `codes`."""
    return [name for code in set(codes) & _SIGNALS.keys() for name in (code, *_SIGNALS[code])]


def find_codes(text: str) -> list[str]:
    """The exception names, signals and numbered codes in a text, in lower case."""
    codes = [_CODE_GAP.sub(" ", code.lower()) for code in _CODE.findall(text)]
    lowered = text.lower()
    return codes + [name for name, signs in _SIGNALS.items() if any(sign in lowered for sign in signs)]
