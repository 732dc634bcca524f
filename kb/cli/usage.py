"""The help, and the message for a mistake in the arguments. kb writes them, since Typer's are in English only."""

import re
from collections.abc import Sequence
from typing import Any

import typer

from kb.cli.language import spoken
from kb.cli.terminal import Screen
from kb.errors import InputError
from kb.language import chinese, say


def paragraphs(command: Any) -> list[str]:
    """The paragraphs of a command's docstring. Each is a key of the Chinese catalogue, but for indented examples."""
    return [part if part.startswith(" ") else " ".join(part.split()) for part in command.help.split("\n\n")]


def _translated(text: str) -> str:
    return chinese().get(text, text) if spoken() == "zh" else text


def _print_table(screen: Screen, heading: str, rows: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in rows) + 4
    screen.line()
    screen.line(heading, "strong")
    for name, meaning in rows:
        screen.spans([(_translated(meaning), "")], " " * width, label=(f"  {name}".ljust(width), "code"))


def _flags(option: Any) -> str:
    names = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
    return f"{names} {option.metavar}" if option.metavar else names


def print_help(context: typer.Context) -> None:
    command, screen = context.command, Screen()
    commands = getattr(command, "commands", {})
    arguments = [each.metavar or "" for each in command.params if each.param_type_name == "argument"]
    words = ["kb", "[OPTIONS]", "COMMAND ..."] if commands else ["kb", command.name or "", "[OPTIONS]", *arguments]
    screen.line(say("Usage: {usage}", usage=" ".join(words)), "strong")
    for paragraph in paragraphs(command):
        screen.line()
        if paragraph.startswith(" "):
            screen.verbatim(paragraph, "code", "  ")
        else:
            screen.line(_translated(paragraph), indent="  ")
    if commands:
        _print_table(screen, say("Commands:"), [(name, paragraphs(each)[0]) for name, each in commands.items()])
    options: list[Any] = [each for each in command.params if each.param_type_name == "option"]
    _print_table(screen, say("Options:"), [(_flags(option), option.help) for option in options])


def _problem(error: typer.TyperException) -> str:
    """Typer's complaint as one of kb's phrases, which can be translated."""
    message = error.format_message()
    param = getattr(error, "param", None)
    if found := re.match(r"No such command '(.*?)'\.", message):
        return say("There is no command {name!r}", name=found[1])
    if found := re.match(r"No such option: (.+?)(?: \(Possible|$)", message):
        return say("There is no option {name!r}", name=found[1])
    if found := re.match(r"Option '(.+)' requires", message):
        return say("{name} needs a value", name=found[1])
    if found := re.match(r"Option '(.+)' does not take", message):
        return say("{name} takes no value", name=found[1])
    if found := re.match(r"Got unexpected extra argument\S* \((.*)\)", message):
        return say("There is no place for {extra!r}", extra=found[1])
    if param and message.startswith("Missing"):
        name = param.metavar.strip("-. ") if param.param_type_name == "argument" else param.opts[0]
        return say("{name} is missing", name=name)
    if param and (found := re.match(r"(\S+) is not in the range (.+)\.", error.message)):
        limits = found[2].replace("x", "N")
        return say("{name} cannot be {value}: its range is {limits}", name=param.opts[0], value=found[1], limits=limits)
    if param and param.metavar == "N":
        return say("{name} needs a whole number", name=param.opts[0])
    return message.rstrip(".")


def as_input_error(error: typer.TyperException) -> InputError:
    context, problem = getattr(error, "ctx", None), _problem(error)
    command = f"kb {context.info_name}" if context and context.parent else "kb"
    similar = getattr(error, "possibilities", None) or re.findall(r"Did you mean '(\w+)'", error.message)
    if similar:
        return InputError(say("{problem}; did you mean `{name}`?", problem=problem, name=similar[0]))
    if re.match(r"No such command .*\S\s\S", error.message):  # several words are an error that was pasted
        return InputError(say("{problem}; to search for it, put `search` before it.", problem=problem))
    if command == "kb search" and error.message.startswith("No such option"):
        return InputError(
            say("{problem}; see `kb search --help`, or put -- before a query that starts with a dash.", problem=problem)
        )
    return InputError(say("{problem}; see `{command} --help`.", problem=problem, command=command))
