"""The `kb` command. Its modules import only what `--help` needs; each command imports the rest when it runs.

It is built on click, not typer, which loads pydantic for every command and so doubles the time of a quick one.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from kb.cli.bot import bot
from kb.cli.options import home_option
from kb.cli.quality import evaluate, tune
from kb.cli.reading import export, show, status
from kb.cli.running import run
from kb.cli.searching import search
from kb.cli.serving import mcp, serve
from kb.cli.terminal import prepare_streams, tell
from kb.cli.writing import import_, index, remove, sync
from kb.errors import KbError

FAILED = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of their use, not the alphabet's."""
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[search, run, show, sync, import_, index, status, export, remove, evaluate, tune, serve, mcp, bot],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@home_option
@click.version_option(package_name="issue-kb", message="kb %(version)s")
@click.pass_context
def app(context: click.Context, home: Path | None) -> None:
    """Paste an error, get the resolved issues with the same problem and the comment that solved each.

    \b
      kb sync PaddlePaddle/PaddleOCR
      kb search "CUDA error: invalid device function"
      kb run -- python train.py
    """
    if context.invoked_subcommand is None:
        print(context.get_help())
    elif home:
        context.default_map = {context.invoked_subcommand: {"home": home}}


def _dispatch(arguments: list[str]) -> None:
    # Not `app()`, which ends on Ctrl-C or a closed pipe with 1, the code that --check gives for "no match".
    try:
        with app.make_context("kb", arguments) as context:
            app.invoke(context)
    finally:
        sys.stdout.flush()


def _sentence(error: Exception) -> str:
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "kb"
        problem = re.sub(r"\. \(?Did (.*\?)\)?$", r"; did \1", error.format_message()).rstrip(".")
        if isinstance(error, click.NoSuchOption) and command == "kb search" and not error.possibilities:
            return f"{problem}; see `{command} --help`, or put -- before a query that starts with a dash."
        return problem if "?" in problem else f"{problem}; see `{command} --help`."
    if isinstance(error, OSError):
        return (
            f"Cannot use {error.filename or 'the disk'}: {error.strerror or error}; "
            "check its free space and permissions, then run the command again."
        )
    return str(error)


def _exit(code: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Or Python would try again as it ends, complain, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)


def main() -> NoReturn:
    """Run the command line, and turn every failure that a user can act on into one sentence."""
    prepare_streams()
    code = 0
    try:
        _dispatch(sys.argv[1:])
    except click.exceptions.Exit as stop:
        code = stop.exit_code
    except KeyboardInterrupt:
        code = INTERRUPTED
    except BrokenPipeError:
        code = PIPE_CLOSED
    except (KbError, OSError, click.UsageError) as error:
        code = FAILED
        with suppress(OSError):
            tell(f"kb: {_sentence(error)}", "error")
    except Exception as error:
        code = FAILED  # a bug: keep its traceback, but not Python's exit code 1, which --check has taken
        sys.excepthook(type(error), error, error.__traceback__)
    _exit(code)
