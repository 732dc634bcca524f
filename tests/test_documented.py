"""Whatever a user can name is in the manual, and the manual names nothing that is gone."""

import inspect
import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest

import kb
from kb.cli import app
from kb.home import Settings
from kb.results import ResolvedThread

ROOT = Path(__file__).parents[1]
COMMANDS, LIBRARY = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("commands.md", "library.md"))
SECTIONS = dict(re.findall(r"(?ms)^#{2,3} ([^\n]+)\n(.*?)(?=^#{2,3} |\Z)", COMMANDS))
SOURCE = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "kb").rglob("*.py"))
EVERYWHERE = {"--home", "--lang", "--help", "-h"}


def named_in(section):
    return set(re.findall(r"`([^`\n]+)`", SECTIONS[section]))


def test_every_command_has_a_section():
    assert {title.removeprefix("kb ") for title in SECTIONS if title.startswith("kb ")} == set(app.commands)


@pytest.mark.parametrize("name", app.commands)
def test_a_commands_table_lists_exactly_its_flags(name):
    options = [param for param in app.commands[name].params if param.param_type_name == "option"]
    first_cells = " ".join(re.findall(r"(?m)^\| ([^|]+)", SECTIONS[f"kb {name}"]))
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    assert set(re.findall(r"`(-[\w-]+)", first_cells)) - EVERYWHERE == flags - EVERYWHERE
    assert all(option.help for option in options)


@pytest.mark.parametrize("line", re.findall(r"(?m)^kb .*", "".join(re.findall(r"(?s)```sh\n(.*?)```", COMMANDS))))
def test_the_example_commands_parse(line):
    _, name, *arguments = shlex.split(line.partition(" > ")[0])
    app.commands[name].make_context(name, arguments)  # raises UsageError on an unknown flag or a missing argument


@pytest.mark.parametrize(
    ("section", "kind"),
    [
        ("Settings", Settings),
        ("Hit", kb.Hit),
        ("Answer", kb.Answer),
        ("Thread", ResolvedThread),
        ("Thread", kb.Comment),
    ],
)
def test_every_setting_and_json_field_is_described(section, kind):
    assert {field.name for field in fields(kind)} <= named_in(section)


def test_every_field_of_the_status_is_described(base):
    status = base.status()
    assert {*status, *status["index"]} <= named_in("Status")


@pytest.mark.parametrize(
    ("section", "pattern"),
    [("Notes", r'Note\(\s*"(\w+)"'), ("Environment variables", r'"((?:KB|GH|GITHUB)_[A-Z_]+)"')],
)
def test_every_note_code_and_variable_is_described(section, pattern):
    used = set(re.findall(pattern, SOURCE))
    assert used
    assert used <= named_in(section)


def test_every_method_of_the_library_is_described_with_its_arguments():
    assert all(f"`{name}`" in LIBRARY for name in kb.__all__)
    for name, method in inspect.getmembers(kb.KnowledgeBase, inspect.isroutine):
        if not name.startswith("_"):
            [arguments] = re.findall(rf"(?m)^\| `{name}\((.*?)\)` \|", LIBRARY)
            expected = set(inspect.signature(method).parameters) - {"self"}
            assert arguments == "..." or expected <= set(re.findall(r"\w+", arguments)), name
