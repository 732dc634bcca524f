"""`kb run`: running a command as if kb were not in between, and searching for its error if it fails."""

import errno
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Annotated, NamedTuple, NoReturn

from typer import Argument, Exit, Option

from kb.cli import language
from kb.cli.options import EncodingOption, ExplainOption, FullOption, HomeOption, JudgeOption, LiveOption, LooseOption
from kb.cli.terminal import Screen, tell
from kb.errors import InputError, KbError
from kb.language import say
from kb.limits import MAX_HITS
from kb.text.decoding import is_binary, query_text

STDOUT, STDERR = 1, 2
KEPT_BYTES = 32_000_000  # from the end of each stream, since a training run may print for weeks
READ_BYTES = 65_536
# A background process that the command left behind may hold its output open for ever: wait half a second for it.
POLL_SECONDS, POLLS = 0.02, 25
_STOPPING = {"SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"}
_FORWARDED = (*_STOPPING, "SIGUSR1", "SIGUSR2", "SIGWINCH")
_READABLE = re.compile(r"[ -~\u3000-\u9fff\uff01-\uff5e]{20,}")  # compressed bytes hardly ever make so long a run


class Ended(NamedTuple):
    """How the command ended."""

    code: int  # minus the signal's number, if one killed it
    outputs: tuple[bytes, ...]  # the end of each stream, standard error last
    was_stopped: bool  # its user stopped it or its reader went away, so it did not fail by itself
    write_error: OSError | None  # why some of its output could not be passed on


class _Relay(threading.Thread):
    """Copies one of the command's streams to the same stream of ours."""

    def __init__(self, target: int) -> None:
        super().__init__(daemon=True)
        self.kept = bytearray()
        self.error: OSError | None = None
        self._target = target
        self._is_waiting = False
        self._is_leaving = False
        if sys.platform != "win32" and os.isatty(target):
            import tty

            # A pipe in the place of a terminal would cost the command its colours, bars and line buffering.
            self._source, self.inlet = os.openpty()
            tty.setraw(self.inlet)
            self.copy_size()
        else:
            self._source, self.inlet = os.pipe()

    def copy_size(self) -> None:
        if sys.platform != "win32":
            import termios

            with suppress(termios.error, OSError):
                termios.tcsetwinsize(self._source, termios.tcgetwinsize(self._target))

    def _read(self) -> bytes:
        """The next bytes; none at the stream's end, or once `cat` has taken it over."""
        self._is_waiting = True
        try:
            while sys.platform != "win32":
                if self._is_leaving:
                    self._hand_over()
                    return b""
                if select.select([self._source], [], [], POLL_SECONDS)[0]:
                    break
            return os.read(self._source, READ_BYTES)
        except OSError as error:
            if error.errno == errno.EIO:  # how Linux ends a pseudo-terminal
                return b""
            raise
        finally:
            self._is_waiting = False

    def _hand_over(self) -> None:
        """A background job would die at its next write if its reader ended with us, so leave it another reader."""
        cat = shutil.which("cat", path=os.defpath) or "cat"
        subprocess.Popen(
            cat, stdin=self._source, stdout=self._target, stderr=subprocess.DEVNULL, start_new_session=True
        )

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._target, data) :]
            except BlockingIOError:  # a pipe that someone made non-blocking is full
                select.select([], [self._target], [])

    def run(self) -> None:
        try:
            while data := self._read():
                self.kept += data
                del self.kept[:-KEPT_BYTES]
                self._write(data)
        except OSError as error:
            self.error = error
        finally:
            os.close(self._source)  # so that the command, too, finds that it cannot write

    def finish(self) -> None:
        """Wait for the rest. Time spent on a slow reader of ours does not count, so no output is lost."""
        polls = POLLS
        while self.is_alive() and polls:
            self.join(POLL_SECONDS)
            if self._is_waiting:
                polls -= 1
        self._is_leaving = True
        if sys.platform != "win32":
            self.join()


def _has_keyboard() -> bool:
    """Whether Ctrl-C goes to our process group, and so reaches the command without our help."""
    if sys.platform == "win32":
        return True
    try:
        with Path(os.ctermid()).open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


@contextmanager
def _forwarding(process: subprocess.Popen[bytes], relays: Sequence[_Relay]) -> Iterator[set[str]]:
    """Pass our signals on to the command. Gives the names of those that came."""
    received = set()

    def forward(number: int, frame: FrameType | None) -> None:
        name = signal.Signals(number).name
        received.add(name)
        if name == "SIGWINCH":
            for relay in relays:
                relay.copy_size()
        if name not in ("SIGINT", "SIGQUIT") or not _has_keyboard():
            process.send_signal(number)

    numbers = [getattr(signal, name) for name in _FORWARDED if hasattr(signal, name)]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # nohup stays in force
    previous = {number: signal.signal(number, forward) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _relays() -> dict[int, _Relay]:
    """A relay for each of our streams that is open. A closed one stays closed for the command."""
    targets = [target for target, stream in ((STDOUT, sys.__stdout__), (STDERR, sys.__stderr__)) if stream]
    # Streams that end in one place share a relay, which keeps their lines in order.
    # Windows gives all pipes the same identity, so there they cannot be compared.
    if len(targets) == 2 and sys.platform != "win32" and os.path.sameopenfile(STDOUT, STDERR):
        return dict.fromkeys(targets, _Relay(STDOUT))
    return {target: _Relay(target) for target in targets}


def _run_command(command: Sequence[str]) -> Ended:
    by_target = _relays()
    relays = list(dict.fromkeys(by_target.values()))
    stdout, stderr = (by_target[target].inlet if target in by_target else None for target in (STDOUT, STDERR))
    if sys.platform == "win32":  # which finds only .exe files by itself, and npm is npm.cmd
        command = [shutil.which(command[0]) or command[0], *command[1:]]
    try:
        # Other open files pass too: the shell's <(...) and make's job server need them.
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, close_fds=False)
    except OSError as error:
        raise InputError(
            say("Cannot run {name!r}: {cause}; check its name and permissions.", name=command[0], cause=error.strerror)
        ) from None
    with _forwarding(process, relays) as received:
        for relay in relays:
            os.close(relay.inlet)
            relay.start()
        code = process.wait()
    for relay in relays:
        relay.finish()
    errors = [relay.error for relay in relays if relay.error]
    was_stopped = bool(received & _STOPPING or errors) or code == -signal.SIGINT
    write_error = next((error for error in errors if not isinstance(error, BrokenPipeError)), None)
    return Ended(code, tuple(bytes(relay.kept) for relay in relays), was_stopped, write_error)


def _exit_as(code: int) -> NoReturn:
    """End as the command did: with its exit code, or by its signal."""
    if code < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core dump would overwrite the command's
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    raise Exit(code if code >= 0 else 128 - code)


def _printed(outputs: Sequence[bytes], encoding: str | None) -> str:
    """The text that a command printed. A stream of data, such as an archive, counts only if there is nothing else."""
    texts = [(data, query_text(data, say("The input"), encoding=encoding, lenient=True)) for data in outputs]
    plain = "\n".join(text for data, text in texts if not is_binary(data, text))
    if plain.strip():
        return plain
    return "\n".join(line for data in outputs for line in _READABLE.findall(data.decode(errors="replace")))


def _after_failure(ended: Ended, encoding: str | None, search: Callable[[str], None]) -> None:
    text = _printed(ended.outputs, encoding)
    how = say("exited with {code}", code=ended.code)
    if ended.code < 0:
        # "Segmentation fault" is the shell's line, not the command's, yet it is what people put in their reports.
        cause = signal.strsignal(-ended.code)
        text, how = f"{text}\n{cause}", say("was ended by signal {number} ({cause})", number=-ended.code, cause=cause)
    if not text.strip():
        tell(say("kb: the command {how} and printed nothing to search for.", how=how), "quiet")
        return
    Screen(sys.stderr).line()
    tell(say("kb: the command {how}; searching for its error.", how=how), "strong")
    search(text)


def run(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...")],
    k: Annotated[
        int | None,
        Option(
            "-k",
            metavar="N",
            min=1,
            max=MAX_HITS,
            help="Show this many entries, up to 200. Default: what fits one screen.",
        ),
    ] = None,
    encoding: EncodingOption = None,
    live: LiveOption = None,
    judge: JudgeOption = False,
    full: FullOption = False,
    loose: LooseOption = False,
    explain: ExplainOption = False,
    home: HomeOption = None,
) -> None:
    """Run a command; when it fails, search for its error.

    Its output and exit code pass through unchanged, and the hits go to standard error.
    """

    def search(text: str) -> None:
        from kb.cli.screenful import print_result
        from kb.cli.search import DEFAULT_HITS, find
        from kb.text.machine import this_machine

        # A log seldom names the card or the system, and the right fix often depends on them.
        query = f"{text.rstrip()}\n{this_machine()}"
        hits = find(home, query, language.spoken(), live=live, k=k or DEFAULT_HITS, judge=judge)
        print_result(Screen(sys.stderr), hits, k, full=full, loose=loose, explain=explain)

    if encoding:  # a misspelt one is refused now, not after hours of training
        query_text(b"kb\r\n", say("The input"), encoding=encoding, lenient=True)
    ended = _run_command(command)
    if ended.write_error:
        with suppress(OSError):  # standard error may be on the same full disk
            problem = say("kb: the command's output could not be written ({cause}).", cause=ended.write_error.strerror)
            tell(problem, "error")
        raise Exit(max(ended.code, 1))
    if ended.code and not ended.was_stopped:
        with suppress(OSError, KeyboardInterrupt):  # whatever becomes of the search, the exit code is the command's
            try:
                _after_failure(ended, encoding, search)
            except KbError as error:
                tell(say("kb: {problem}", problem=error), "error")
            except Exception as error:
                tell(say("kb: the search failed with {error}.", error=repr(error)), "error")
    _exit_as(ended.code)
