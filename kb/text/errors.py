"""Recognising a log's lines: which state an error, how specific each is, and which are stack frames."""

import re
from enum import IntEnum


class Strength(IntEnum):
    """How much an error line says about the cause."""

    NONE = 0
    WEAK = 1  # a warning, or a wrapper that follows any failure
    SYMPTOM = 2  # a signal, an exit code, a hint, a line logged as an error
    CAUSE = 3


# A quick test that every error line passes, to spare most lines the patterns below.
CUE = re.compile(
    r"err|exception|fail|fatal|panic|abort|assert|fault|sig[a-z]{3}|signal|exit|kill|not |no |n't|cannot|unable"
    r"|undefined|unresolved|denied|refused|invalid|illegal|warn|hint|what\(|termin|memory|overflow|core d"
    r"|timed? ?out|interrupt|_status_|notmet|stopiter|out of|free"
    r"|错|失败|异常|无法|不能|找不到|没有那|不是内部|杀死|放弃|不足|拒绝|非法|崩溃"
)

_EXCEPTION = (
    r"(?:[A-Za-z_]\w*\.)*(?:[A-Z]\w*?)?(?:Error|Exception|NotMet|NotFound|Interrupt|Timeout|Failure|Denied|Refused)\w*"
)

# Where the error starts is group 1, or else the start of the line.
CAUSES = {
    "exception": rf"(?<![\w.])({_EXCEPTION}) ?(?:\[\w+\] ?)?:(?!:)|^((?:[a-z_]\w*\.)+[A-Za-z]\w*): +[A-Z(\[]",
    "bare_exception": r"(?:^|: |\" )((?:[a-z_]\w*\.)*(?:[A-Z]\w+(?:Error|Exception)|StopIteration))$",
    "compiler": r"(?i:\b((?:fatal |llvm |parse |syntax )?error(?: ?\[?[A-Z]{1,5}\d{2,5}\]?)? ?:(?!:)))|^CMake Error",
    "check": r"\b(Check failed|[Aa]ssertion\b.{0,300}\bfail|Enforce failed)",
    "panic": r"\b(panicked at|failed at ['\"]|upcall fail|has overflowed its stack|ran out of stack)|^panic: |^fatal: ",
    "cpp": r"\b(what\(\): )|raises an exception|exception caught|[Uu]ncaught exception",
    "gpu": r"(?i:\b((?:cuda|cudnn|cublas|nccl|hip)(?: runtime)? ?(?:error|failure|out of memory)))|(NCCL WARN)"
    r"|\b[A-Z]+_(?:STATUS|ERROR)_(?!SUCCESS)[A-Z_]+",
    "linker": r"\b(undefined (?:reference|symbol)|Undefined symbols|unresolved external)|cannot open shared object"
    r"|cannot find -l|version `[\w.]+' not found",
    "pip": r"^(?:Could not (?:find a version|build wheels|install)|No matching distribution|Failed building wheel)",
    "chinese": r"(?:^|: ?)(?:致命)?错误 ?[A-Z]*\d*: ?\S",
}
SYMPTOMS = {
    "signal": r"\b(Segmentation fault|[Ss]egfault\b|Illegal instruction|Bus error|Floating point exception"
    r"|SIG(?:SEGV|ABRT|BUS|FPE|ILL|KILL|TERM)\b|Aborted(?! at)|Killed$|EXC_BAD_\w+|double free|core dumped)"
    r"|(段错误|核心已转储|已杀死|已放弃|非法指令|总线错误)",
    "exit_code": r"(?i:\bexit(?:ed with)?[ _]?(?:code|status) ?[:=]? ?-?[1-9]|\bsignal:? \d)|退出代?码",
    "system": r"No such file or directory|command not found|Permission denied|Connection refused|No space left"
    r"|Cannot allocate memory|[Oo]ut of memory|is not recognized as"
    r"|没有那个文件|不是内部或外部命令|找不到指定的|拒绝访问|[内显]存不足",
    "hint": r"^\[Hint: |^terminate called|^npm (?:ERR!|error) ",
    "stated": r"^(?:[\w.-]+: )?(?:Failed to|Unable to|Could not|Couldn't|Cannot|Can't|FAILED:) \w",
}
# Lines that follow many different failures.
_WRAPPER = re.compile(
    r"aborting due to|could not compile|unexpected (?:failure|panic)|Box<Any>|explicit failure|^make(?:\[\d+\])?: \*"
    r"|ChildFailedError|returned non-zero exit|ld returned|subprocess-exited-with-error|Command errored out"
    r"|C\+\+ Call ?[Ss]tacks|KeyboardInterrupt"
    r"|Check failure stack|(?:Pod|Container|[Bb]uild|root task) failed|ABORT!!!|A complete log"
    r"|(?:[Cc]ommand|linking with) .{0,200}failed(?: with|:) (?:exit|error|code)",
)
_WARNING = re.compile(r"\b(\w*Warning: |warning: )")
# Source code and measurements mention errors without being one.
_NOT_AN_ERROR = re.compile(
    r"(?:-*> *)?(?:\d+ +)?(?:raise|except|catch|throw|class|def|if|elif|return|import|from|assert|print"
    r"|//|#include)[ (]"
    r"|Error Message Summary|Traceback|During handling|The above exception|\[TimeInfo"
    r"|[\w.]+ = .{0,300}# "
    r"|.{0,200}?(?i:error|exception)s? ?[:=] ?(?:\d*\.\d+|0\b|None|null)"
)
_CAUSE = re.compile("|".join(CAUSES.values()), re.ASCII)
_SYMPTOM = re.compile("|".join(SYMPTOMS.values()), re.ASCII)
_RAISED = re.compile(rf"(?!Error:)(?:{_EXCEPTION}|(?:[a-z_]\w*\.)+\w+:)", re.ASCII)

FRAMES = {
    "python": r"File \"(?:[^\"]*[\\/])?([^\"\\/]+)\", line \d+,? in ?(\S*)",
    "notebook": r"(?:File )?\S*[\\/]([\w.-]+\.py)(?::\d+,?)? in ([\w.<>]+)",
    "java_node": r"at (?:async |new )?([\w$.<>/]+)(?: \[as \w+\])? ?\((?:.*[\\/])?([\w.$ <>-]*)(?::\d+)*\)|at \S+:\d+",
    "glog": r"(?:PC: )?@ +(?:0x[0-9a-f]+|\(nil\)) +([^\s(]*)",
    "numbered": r"(?:frame )?#?\d{1,3}:? +(?:\S+ +)?0x[0-9a-f]+p? +(?:- |in )?([^(]*)"
    r"|(?:frame )?#?\d{1,3}:? +(?:void |std::\S+ )?([\w<>]+::[\w:<>~]+)",
    "go": r"((?:[\w.-]+/)*\w+\.[\w.()*]+)\((?:0x[0-9a-f, x{}?.]*|\.\.\.)\)$|\S*/([\w.-]+\.go):\d+(?: \+0x\w+)?$",
    "library": r"\S*/([\w.+-]+\.so)[\d.]*\((\w*)\+?\w*\) ?\[0x",
}
_FRAME = re.compile("|".join(FRAMES.values()), re.ASCII)

_CODE = re.compile(
    r"\b(?:[A-Z]\w*(?:Error|Exception)|[A-Z]{1,3}\d{4}|SIG[A-Z]{3,4}|0x[Cc8]0[0-9A-Fa-f]{6}|[A-Z]+_(?:STATUS|ERR(?:OR)?)_\w+)\b"
    r"|(?i:\b(?:errno|error|code|status|signal)[ :=(]{1,3}-?\d{1,10}\b)",
    re.ASCII,
)


def find_error(line: str, severe: bool = False) -> tuple[Strength, str]:
    """How strong an error the line is, and the line from where the error starts. `severe`: it was logged as one."""
    if not (severe or CUE.search(line.lower())) or _NOT_AN_ERROR.match(line):
        return Strength.NONE, line
    cause = _CAUSE.search(line)
    warning = _WARNING.search(line)
    if warning and (not cause or warning.start() < cause.start()):
        return Strength.WEAK, line[warning.start() :]
    found = cause or _SYMPTOM.search(line)
    if not found and not severe:
        return Strength.NONE, line
    error = line[found.start(found.lastindex) :] if found and found.lastindex else line
    if _WRAPPER.search(line):
        return Strength.WEAK, error
    return Strength.CAUSE if cause else Strength.SYMPTOM, error


def is_raised(error: str) -> bool:
    """Whether this is an exception, of which the last in a log matters most; of a compiler's errors, the first does."""
    return _RAISED.match(error) is not None


def find_frame(line: str) -> str | None:
    """The file and function of a stack frame, or None for any other line."""
    found = _FRAME.match(line)
    return found and " ".join(filter(None, found.groups())).strip()


def find_codes(text: str) -> list[str]:
    """Exception names, signals and numbered codes."""
    return [" ".join(re.split(r"[ :=(]+", code.lower())) for code in _CODE.findall(text)]
