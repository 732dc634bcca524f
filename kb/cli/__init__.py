"""The `kb` command. Its modules import only what `--help` needs; each command imports the rest when it runs."""

import os
import sys
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from kb.cli import reading, running, searching, serving, writing
from kb.cli.options import HomeOption
from kb.cli.terminal import prepare_streams, tell
from kb.errors import KbError

FAILED = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141

# Rich's help would triple the start-up time.
app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback(invoke_without_command=True)
def _before_command(
    context: typer.Context,
    home: HomeOption = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Paste an error, get the resolved issues with the same problem and the comment that solved each.

    \b
      kb sync PaddlePaddle/PaddleOCR
      kb search "CUDA error: invalid device function"
      kb run -- python train.py
    """
    if version:
        from importlib import metadata

        print("kb", metadata.version("issue-kb"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
    elif home:
        context.default_map = {context.invoked_subcommand: {"home": home}}


app.command()(searching.search)
app.command(context_settings={"allow_interspersed_args": False})(running.run)
app.command()(reading.show)
app.command()(writing.sync)
app.command("import")(writing.import_)
app.command()(writing.index)
app.command()(reading.status)
app.command()(reading.export)
app.command()(writing.remove)
app.command()(serving.serve)
app.command()(serving.mcp)


def _dispatch(arguments: list[str]) -> int:
    # Not `app()`, which ends on a closed pipe with 1, the code that --check gives for "no match".
    command = typer.main.get_command(app)
    try:
        with command.make_context("kb", arguments) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    finally:
        sys.stdout.flush()
    return 0


def _sentence(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        command = getattr(getattr(error, "ctx", None), "command_path", "kb")
        problem = " ".join(error.format_message().split()).rstrip(".").replace(". Did", "; did")
        if command == "kb search" and problem.startswith("No such option"):
            return f"{problem}; see `{command} --help`, or put -- before a query that starts with a dash."
        return problem if problem.endswith("?") else f"{problem}; see `{command} --help`."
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
    try:
        code = _dispatch(sys.argv[1:])
    except (KeyboardInterrupt, typer.Abort):
        code = INTERRUPTED
    except BrokenPipeError:
        code = PIPE_CLOSED
    except (KbError, OSError, typer.TyperException) as error:
        code = FAILED
        with suppress(OSError):
            tell(f"kb: {_sentence(error)}", "error")
    except Exception as error:
        code = FAILED  # a bug: keep its traceback, but not Python's exit code 1, which --check has taken
        sys.excepthook(type(error), error, error.__traceback__)
    _exit(code)
