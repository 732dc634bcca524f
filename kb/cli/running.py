"""`kb run`."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from kb.cli.options import HomeOption, argument
from kb.cli.query import decoded
from kb.cli.searching import find
from kb.cli.terminal import Screen, tell
from kb.cli.views import print_hits
from kb.errors import KbError


def _print_matches(home: Path | None, code: int, output: bytes, k: int) -> None:
    text, how = decoded(output), f"exited with {code}"
    if code < 0:
        # "Segmentation fault" is the shell's line, not the command's, yet it is what people put in their reports.
        cause = signal.strsignal(-code)
        text, how = f"{text}\n{cause}", f"was ended by signal {-code} ({cause})"
    if text.isspace():
        tell(f"kb: the command {how} and printed nothing to search for.", "quiet")
        return
    screen = Screen(sys.stderr)
    screen.line()
    tell(f"kb: the command {how}; searching for its error.", "strong")
    try:
        print_hits(screen, find(home, text, k=k))
    except Exception as error:
        tell(f"kb: {error}" if isinstance(error, KbError) else f"kb: the search failed with {error!r}.", "error")


def run(
    command: Annotated[list[str], argument("COMMAND")],
    k: Annotated[int, typer.Option("-k", metavar="N", min=1, help="How many hits.")] = 3,
    home: HomeOption = None,
) -> None:
    """Run a command; when it fails, search for its error.

    Its output and exit code pass through unchanged, and the hits go to standard error.
    """
    from kb.cli.child import exit_as, run_command

    ended = run_command(command)
    if ended.code and not ended.was_stopped:
        with suppress(OSError, KeyboardInterrupt):  # whatever becomes of the search, the exit code is the command's
            _print_matches(home, ended.code, ended.output, k)
    exit_as(ended.code)
