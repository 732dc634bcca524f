"""The `kb` command. Only the module of the command that is named is loaded, and it imports the rest when it runs."""

import gc
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from typer.main import get_command, get_group

from kb.cli import language
from kb.cli.options import HomeOption
from kb.cli.terminal import prepare_streams, tell
from kb.errors import KbError
from kb.home import file_errors
from kb.language import say

FAILED = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141
# The module and the function of each command, in the order in which the help lists them.
COMMANDS = {
    "search": "search.search",
    "run": "run.run",
    "show": "show.show",
    "top": "problems.top",
    "triage": "problems.triage",
    "sync": "content.sync",
    "import": "content.import_",
    "pull": "content.pull",
    "index": "content.index",
    "status": "show.status",
    "answer": "problems.answer",
    "pack": "content.pack",
    "export": "content.export",
    "remove": "content.remove",
    "eval": "quality.evaluate",
    "tune": "quality.tune",
    "serve": "serve.serve",
    "mcp": "serve.mcp",
    "bot": "bot.bot",
}
# A search gains nothing from NumPy's threads, and idle ones spin on the encoder's core.
_SEARCHING = ("search", "run", "serve", "mcp")
_root = typer.Typer(add_completion=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"kb {version('issue-kb')}")
        raise typer.Exit


def _print_help(context: typer.Context, wanted: bool) -> None:
    if wanted:
        from kb.cli.usage import print_help

        print_help(context)
        raise typer.Exit


@_root.callback(invoke_without_command=True, add_help_option=False, subcommand_metavar="COMMAND ...")
def _kb(
    context: typer.Context,
    home: HomeOption = None,
    lang: Annotated[
        str | None,
        typer.Option(
            "--lang",
            metavar="zh|en",
            help="The language to speak. Default: KB_LANG, else your locale's.",
            callback=language.choose,
            is_eager=True,
            expose_value=False,
        ),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
    help: Annotated[
        bool, typer.Option("--help", "-h", help="Show this help.", callback=_print_help, expose_value=False)
    ] = False,
) -> None:
    """Paste an error, get the resolved issues with the same problem and the comment that solved each.

    For example:

      kb search --live "CUDA error: invalid device function"
      kb sync PaddlePaddle/PaddleOCR
      kb run -- python train.py
    """
    _print_help(context, context.invoked_subcommand is None)
    if context.invoked_subcommand in _SEARCHING:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if home:
        context.default_map = {context.invoked_subcommand or "": {"home": home}}


class _Commands(Mapping[str, Any]):
    """Builds a command when it is asked for: building them all would slow every search."""

    def __getitem__(self, name: str) -> Any:
        module, _, function = COMMANDS[name].partition(".")
        single = typer.Typer(add_completion=False)
        # The flags after the command that `kb run` starts are that command's.
        settings = {"allow_interspersed_args": name != "run"}
        single.command(name, add_help_option=False, context_settings=settings)(
            getattr(import_module(f"kb.cli.{module}"), function)
        )
        command = get_command(single)
        command.params += [each for each in app.params if each.name in ("lang", "help")]
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


app = get_group(_root)
app.commands = _Commands()  # type: ignore[assignment]


def _dispatch(arguments: list[str]) -> None:
    # Not `app()`, which ends on a closed pipe with 1, the code that --check gives for "no match".
    try:
        language.read_environment()
        with app.make_context("kb", list(arguments)) as context:
            app.invoke(context)
    except typer.TyperException as error:
        from kb.cli.usage import as_input_error

        language.find_in(arguments)
        raise as_input_error(error) from None
    finally:
        sys.stdout.flush()


def exit_code(arguments: list[str]) -> int:
    """Run the command line, and turn every failure that a user can act on into one sentence."""
    try:
        with file_errors(say("the disk")):
            _dispatch(arguments)
    except typer.Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except KbError as error:
        with suppress(OSError):
            tell(say("kb: {problem}", problem=error), "error")
        return FAILED
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        return FAILED  # a bug: keep its traceback, but not Python's exit code 1, which --check has taken
    return 0


def main() -> NoReturn:
    # Much of a short command is importing, and ending. Neither leaves garbage that is worth the collector's time.
    gc.set_threshold(50_000)
    prepare_streams()
    code = exit_code(sys.argv[1:])
    gc.freeze()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Otherwise Python would try again as it ends, complain, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)
