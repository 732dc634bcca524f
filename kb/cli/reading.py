"""The commands that only read a home: show, status and export."""

import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import click

from kb.cli.homes import open_to_read
from kb.cli.options import home_option, json_option
from kb.cli.terminal import Screen, count, print_json, tell
from kb.cli.views import print_thread
from kb.errors import InputError, NotFoundError
from kb.home import Home, file_errors, replacing
from kb.results import ResolvedThread
from kb.starter.searching import starter_base, starter_note
from kb.threads import Thread

REPOS_LISTED = 20
INDEX_STATES = {
    "ready": "ready",
    "keywords_only": "keywords only; `kb index` adds the vectors",
    "stale": "behind the stored threads; run `kb index`",
    "outdated": "made by another version or with other settings; run `kb index`",
    "damaged": "damaged; run `kb index`",
    "missing": "missing; run `kb index`",
}


def _example(ref: str, home: Home) -> ResolvedThread:
    with starter_base(indexed=False) as starter:
        try:
            thread = starter.get(ref)
        except NotFoundError:
            raise NotFoundError(
                f"{ref!r} is not in the home {home.path}, which is empty; fill it with `kb sync` or `kb import`."
            ) from None
    tell(starter_note(home).message, "note")
    return thread


@click.command()
@click.argument("ref", metavar="ID")
@json_option
@home_option
def show(ref: str, as_json: bool, home: Path | None) -> None:
    """Print one thread, answer first.

    ID is an id such as owner/repo#12, or a URL.
    """
    with open_to_read(home) as base:
        thread = _example(ref, Home.locate(home)) if base.is_empty() else base.get(ref)
    if as_json:
        print_json(thread.to_dict())
    else:
        print_thread(Screen(), thread)


def _status_rows(values: dict[str, Any]) -> Iterable[tuple[str, str]]:
    index = values["index"]
    yield "Home", values["home"]
    if values["followed"]:
        yield "Followed", ", ".join(values["followed"])
    if not values["threads"]:
        yield "Threads", "0; add some with `kb sync OWNER/REPO` or `kb import PATH`"
        return
    yield "Threads", f"{values['threads']:,}, with {count(values['comments'], 'comment')}"
    repos = sorted(values["repos"].items(), key=lambda repo: (-repo[1], repo[0]))
    for repo, number in repos[:REPOS_LISTED]:
        yield "", f"{number:>{len(f'{repos[0][1]:,}')},}  {repo}"
    if len(repos) > REPOS_LISTED:
        yield "", f"and {len(repos) - REPOS_LISTED:,} more, which --json lists"
    yield "Index", INDEX_STATES[index["state"]]
    if index["built_at"]:
        yield "", f"{count(index['threads'], 'thread')}, {count(index['vectors'], 'vector')}, {index['built_at']}"
    if index["model"]:
        yield "Model", index["model"]


@click.command()
@json_option
@home_option
def status(as_json: bool, home: Path | None) -> None:
    """Say what the home holds and how current its index is."""
    place = Home.locate(home)
    with open_to_read(home) as base:
        # From `place`, because `base` is a stand-in while the home has no store.
        values = base.status() | {"home": str(place.path), "followed": list(place.settings().repos)}
    if as_json:
        print_json(values)
        return
    screen = Screen()
    for name, value in _status_rows(values):
        screen.spans([(value, "")], label=(f"{name:<10}", "strong"), wrap=False)


def _write_file(threads: Iterable[Thread], path: Path) -> None:
    from kb.sources.exporting import write_jsonl, write_parquet

    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to write into; create it, or choose another --output.")
    if path.suffix.lower() == ".parquet":
        write_parquet(threads, path)
    elif path.exists() and not path.is_file():
        with path.open("wb") as device:  # such as /dev/stdout or a named pipe, which must not be replaced
            write_jsonl(threads, device)
    else:
        with replacing(path.resolve()) as file:
            write_jsonl(threads, file)


@click.command()
@click.option("--repo", metavar="OWNER/REPO", help="Only this repository.")
@click.option("--output", "-o", metavar="FILE", type=Path, help="Write this file: Parquet if it ends in .parquet.")
@home_option
def export(repo: str | None, output: Path | None, home: Path | None) -> None:
    """Write the threads as JSON Lines or Parquet."""
    from kb.sources.exporting import write_jsonl

    with open_to_read(home) as base:
        rest = base.threads(repo)
        if (first := next(rest, None)) is None:
            what = f"of {repo}" if repo else "to export"
            raise NotFoundError(f"The home {Home.locate(home).path} has no threads {what}; see `kb status`.")
        threads = chain([first], rest)
        if output is None or str(output) == "-":
            write_jsonl(threads, sys.stdout.buffer)
            return
        with file_errors(output):
            _write_file(threads, output)
    tell(f"Wrote {output}.")
