"""The READMEs' examples run, and print what they show."""

import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from fronts import environment, here, make_home

from kb.cli import app

ROOT = Path(__file__).parents[1]
both = pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md"])


def blocks(name, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / name).read_text(encoding="utf-8"))


@both
def test_offline_the_first_command_prints_what_is_shown(name, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        offline = {"GITHUB_API_URL": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        done = here(*shlex.split(blocks(name, "sh")[0].rpartition("/kb ")[2]), "--home", tmp_path, env=offline)
    assert blocks(name, "text")[0] in done.stdout


@pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md", "docs/walkthroughs.md", "docs/walkthroughs.zh-CN.md"])
def test_the_other_commands_parse(name):
    lines = re.findall(r"(?m)^ *kb (.*?)(?: +# .*)?$", "".join(blocks(name, "sh")))
    assert lines
    for command, *arguments in map(shlex.split, lines):
        app.commands[command].make_context(command, arguments)


def test_both_readmes_give_the_same_figures():
    english, chinese = ((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "README.zh-CN.md"))
    assert sorted(re.findall(r"\d+(?:%| [MG]B)", english)) == sorted(re.findall(r"\d+(?:%| [MG]B)", chinese))


@both
@pytest.mark.slow
def test_the_library_example_finds_the_answer(name, tmp_path):
    [code] = blocks(name, "python")
    env = environment(KB_HOME=str(make_home(tmp_path / "home")), PYTHONUTF8="1")
    assert "opencv-python-headless" in subprocess.check_output([sys.executable, "-c", code], env=env, encoding="utf-8")


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for file, section in re.findall(r"\]\(([\w./-]*\.\w+)?(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if section:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert section in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
