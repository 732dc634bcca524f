"""`kb run`."""

import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from kb.cli.options import home_option
from kb.cli.query import decoded
from kb.cli.searching import find
from kb.cli.terminal import Screen, tell
from kb.cli.views import print_hits
from kb.errors import KbError
from kb.limits import MAX_HITS


def _print_matches(home: Path | None, code: int, output: bytes, k: int) -> None:
    text, how = decoded(output), f"exited with {code}"
    if code < 0:
        # "Segmentation fault" is the shell's line, not the command's, yet it is what people put in their reports.
        cause = signal.strsignal(-code)
        text, how = f"{text}\n{cause}", f"was ended by signal {-code} ({cause})"
    if not text.strip():
        tell(f"kb: the command {how} and printed nothing to search for.", "quiet")
        return
    screen = Screen(sys.stderr)
    screen.line()
    tell(f"kb: the command {how}; searching for its error.", "strong")
    try:
        print_hits(screen, find(home, text, k=k))
    except Exception as error:
        tell(f"kb: {error}" if isinstance(error, KbError) else f"kb: the search failed with {error!r}.", "error")


@click.command(options_metavar="[OPTIONS] --", context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("-k", metavar="N", default=3, type=click.IntRange(1, MAX_HITS), help="How many hits. Default: 3.")
@home_option
def run(command: tuple[str, ...], k: int, home: Path | None) -> None:
    """Run a command; when it fails, search for its error.

    Its output and exit code pass through unchanged, and the hits go to standard error.
    """
    from kb.cli.child import exit_as, run_command

    ended = run_command(command)
    if ended.code and not ended.was_stopped:
        with suppress(OSError, KeyboardInterrupt):  # whatever becomes of the search, the exit code is the command's
            _print_matches(home, ended.code, ended.output, k)
    exit_as(ended.code)
