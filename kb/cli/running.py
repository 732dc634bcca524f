"""`kb run`."""

import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from typer import Argument, Exit, Option

from kb.cli import language
from kb.cli.child import Ended, exit_as, run_command
from kb.cli.options import EncodingOption, ExplainOption, HomeOption, LiveOption, LooseOption
from kb.cli.terminal import Screen, tell
from kb.display.catalogue import say
from kb.errors import KbError
from kb.limits import MAX_HITS
from kb.text.decoding import query_text


def _after_failure(ended: Ended, encoding: str | None, search: Callable[[str], None]) -> None:
    text = query_text(ended.output, say("The input"), encoding=encoding, lenient=True)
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
    k: Annotated[int, Option("-k", metavar="N", min=1, max=MAX_HITS, help="How many hits, up to 200. Default: 3.")] = 3,
    encoding: EncodingOption = None,
    live: LiveOption = None,
    loose: LooseOption = False,
    explain: ExplainOption = False,
    home: HomeOption = None,
) -> None:
    """Run a command; when it fails, search for its error.

    Its output and exit code pass through unchanged, and the hits go to standard error.
    """

    def search(text: str) -> None:
        from kb.cli.hits import print_hits
        from kb.cli.searching import find

        hits = find(home, text, language.spoken(), live=live, k=k)
        print_hits(Screen(sys.stderr), hits, k, loose=loose, explain=explain, brief=True)

    if encoding:  # a misspelt one is refused now, not after hours of training
        query_text(b"kb\r\n", say("The input"), encoding=encoding, lenient=True)
    ended = run_command(command)
    if ended.code and not ended.was_stopped:
        with suppress(OSError, KeyboardInterrupt):  # whatever becomes of the search, the exit code is the command's
            try:
                _after_failure(ended, encoding, search)
            except KbError as error:
                tell(say("kb: {problem}", problem=error), "error")
            except Exception as error:
                tell(say("kb: the search failed with {error}.", error=repr(error)), "error")
    if ended.code >= 0:
        raise Exit(ended.code)
    exit_as(ended.code)
