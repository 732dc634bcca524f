"""The maintainer's walk-through, with its commands read from the manual."""

import json
import re
import shlex
from pathlib import Path

import pytest
from fronts import here, served

from kb import KnowledgeBase
from scripts.stand_ins.github.rest_side import event

pytest_plugins = ["github_fixtures"]

DOCS = Path(__file__).parents[1] / "docs"
LOCKED = "OSError: the cache is locked by another worker"
LICENCE = "LicenceError: the seat file belongs to another machine"
FAQ = f"""# FAQ

## {LICENCE}

Run `app licence --renew` on this machine.

## How do I change the theme?

Set `theme` in app.toml.

## Where are the logs?

In the folder that `app where` prints.
"""


def commands(page):
    part = (DOCS / page).read_text(encoding="utf-8").split("\n## ")[2]
    return [shlex.split(line) for line in re.findall(r"(?m)^ +kb (.*)", part)]


def report(repo, title, error):
    trace = 'Traceback (most recent call last):\n  File "app.py", line 7, in start\n    launch()'
    return repo.add(title, f"```\n{trace}\n{error}\n```", author=f"user{len(repo.threads)}")


def test_both_languages_have_the_same_commands():
    english, chinese = map(commands, ("walkthroughs.md", "walkthroughs.zh-CN.md"))
    assert [each[:4] if each[1:2] == ["--error"] else each[:3] for each in english] == [
        each[:4] if each[1:2] == ["--error"] else each[:3] for each in chinese
    ]


@pytest.mark.slow
def test_it_works_from_its_first_command_to_its_last(github, tmp_path, monkeypatch):
    repo = github.repo("acme/app").fill(14)
    locked = [report(repo, title, LOCKED) for title in ("Two workers crash", "Crash at start", "Cannot run twice")]
    licence = report(repo, "It will not start on my new laptop", LICENCE)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/faq.md").write_text(FAQ)
    home = tmp_path / "home"
    monkeypatch.setenv("KB_HOME", str(home))
    monkeypatch.setattr("kb.cli.problems._has_keyboard", lambda: True)
    monkeypatch.setattr("kb.cli.problems.getchar", lambda: "y")

    *steps, last = commands("walkthroughs.md")
    shown = {}
    for step in steps:
        done = here(*step, cwd=tmp_path)
        assert done.returncode == 0, (step, done.stderr)
        shown[" ".join(step[:2])] = done.stdout + done.stderr

    assert LOCKED in shown["top"] and "3 still open" in shown["top --unanswered"]
    assert shown["triage --review"].count("> Give each worker its own") == len(locked)
    assert "app licence --renew" in shown["triage --review"] and "right in 4 of 4" in shown["triage --review"]
    assert "app licence --renew" in shown["bot --replay"].partition(f"acme/app#{licence.number} ")[2]

    for error, answer in ((LOCKED, "its own CACHE"), (LICENCE, "app licence --renew")):
        (tmp_path / "event.json").write_text(json.dumps(event("opened", report(repo, "Please help", error))))
        assert answer in here("bot", tmp_path / "event.json").stdout.replace("\\", "")

    assert here("pull", tmp_path / "kb.pack", "--home", tmp_path / "user").returncode == 0
    with KnowledgeBase.open(tmp_path / "user") as theirs:
        assert theirs.search(LOCKED).fixes[0].summary == "Give each worker its own CACHE_DIR."
        assert "--renew" in theirs.search(LICENCE, repos=["acme/app"]).fixes[0].summary
        assert theirs.get("acme/app#12").answer.body.startswith("Upgrade to 2.6")

    assert last == ["serve"]
    with served(home) as client:
        assert "CACHE_DIR" in client.post("/search", json={"text": LOCKED}).json()["fixes"][0]["summary"]
        assert client.get("/triage").json()["verdicts"]["fix"] == {"accepted": 4, "rejected": 0}
