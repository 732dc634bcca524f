"""The commands that write a home's threads to a file: export and pack."""

import shlex
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from kb.cli.homes import open_to_read, require_threads
from kb.cli.options import HomeOption, ReposOption
from kb.cli.progress import showing_progress
from kb.cli.terminal import Screen, tell
from kb.display import words
from kb.display.catalogue import say
from kb.errors import InputError, NotFoundError
from kb.home import file_errors, replacing
from kb.threads import Thread


def _require_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(
            say("There is no folder {folder} to write into; create it, or choose another --output.", folder=path.parent)
        )


def _write_file(threads: Iterable[Thread], path: Path) -> None:
    from kb.sources.exporting import write_jsonl, write_parquet

    _require_folder(path)
    if path.suffix.lower() == ".parquet":
        write_parquet(threads, path)
    elif path.exists() and not path.is_file():
        with path.open("wb") as device:  # such as /dev/stdout or a named pipe, which must not be replaced
            write_jsonl(threads, device)
    else:
        with replacing(path.resolve()) as file:
            write_jsonl(threads, file)


def export(
    repo: Annotated[str | None, Option("--repo", metavar="OWNER/REPO", help="Only this repository.")] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", readable=False, help="Write this file: Parquet if it ends in .parquet."
        ),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write the threads as JSON Lines or Parquet."""
    from kb.sources.exporting import write_jsonl

    with open_to_read(home) as base:
        require_threads(base)
        rest = base.threads(repo)
        if (first := next(rest, None)) is None:
            raise NotFoundError(
                say("The home {home} has no threads of {repo}; see `kb status`.", home=base.home.path, repo=repo)
            )
        threads = chain([first], rest)
        if output is None or str(output) == "-":
            write_jsonl(threads, sys.stdout.buffer)
            return
        with file_errors(output):
            _write_file(threads, output)
    tell(say("Wrote {file}.", file=output))


def pack(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", readable=False, help="The file to write.")],
    repos: ReposOption = None,
    home: HomeOption = None,
) -> None:
    """Write threads, corrections and vectors to one file, for `kb pull`."""
    _require_folder(output)
    with open_to_read(home) as base, showing_progress() as progress:
        require_threads(base)
        number = base.pack(output, repos=repos or (), progress=progress)
    Screen().line(
        say(
            "Packed {threads} in {size:,.1f} MB; `kb pull {file}` takes them into another home.",
            threads=words.threads(number),
            size=output.stat().st_size / 1e6,
            file=shlex.quote(str(output)),
        )
    )
