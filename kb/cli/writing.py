"""The commands that change a home: sync, import, index and remove."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from kb.base import KnowledgeBase
from kb.cli.homes import open_to_write
from kb.cli.options import device_option, home_option
from kb.cli.progress import showing_progress
from kb.cli.terminal import Screen, count, tell
from kb.errors import InputError, KbError, NotFoundError
from kb.home import Home
from kb.results import ImportReport

no_index_option = click.option("--no-index", is_flag=True, help="Only store the threads, for a later `kb index`.")
no_vectors_option = click.option("--no-vectors", is_flag=True, help="Index keywords only: fast, and needs no model.")


def _print_report(subject: str, report: ImportReport) -> None:
    counts = f"{report.added:,} added, {report.updated:,} updated, {report.unchanged:,} unchanged"
    counts += f", {report.skipped.total():,} skipped" + (f", {report.removed:,} removed" if report.removed else "")
    screen = Screen()
    screen.line(f"{subject}: {counts}.")
    for reason, number in report.skipped.most_common():
        screen.line(f"{number:,} skipped: {reason}", indent="  ")
    for problem in report.problems:
        tell(problem, "note")


def _build(base: KnowledgeBase, **options: Any) -> None:
    with showing_progress() as progress:
        report = base.build(progress=progress, **options)
    dropped = report.imported
    if dropped.added or dropped.updated or dropped.skipped or dropped.problems:
        _print_report("Files in corpus/", dropped)
    Screen().line(
        f"Indexed {count(report.threads, 'thread')}: {report.analysed:,} analysed, {report.embedded:,} embedded."
    )
    for note in report.notes:
        tell(note.message, "note")


def _columns(pairs: Sequence[str]) -> dict[str, str]:
    columns = {}
    for pair in pairs:
        name, _, column = (part.strip() for part in pair.partition("="))
        if not name or not column:
            raise InputError(f"--map {pair!r} is not FIELD=COLUMN; write it like --map title=Summary.")
        columns[name] = column
    return columns


@click.command()
@click.argument("repos", metavar="[OWNER/REPO]...", nargs=-1)
@click.option("--since", metavar="DATE", help="Only threads updated since this date.")
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Only the N most recent threads.")
@click.option("--full", is_flag=True, help="Fetch everything again, and drop what was deleted upstream.")
@no_index_option
@no_vectors_option
@home_option
def sync(
    repos: tuple[str, ...],
    since: str | None,
    limit: int | None,
    full: bool,
    no_index: bool,
    no_vectors: bool,
    home: Path | None,
) -> None:
    """Fetch repositories from GitHub, follow them, then index.

    A repository is a name or a URL. With none, all that are followed are fetched.
    """
    from kb.sources.trackers.github import FAILED_REPOSITORY

    failed = 0
    with open_to_write(home) as base:
        for repo in repos or [""]:
            with showing_progress() as progress:
                report = base.sync(repo or None, since=since, limit=limit, full=full, progress=progress)
            _print_report(repo or "Followed repositories", report)
            failed += report.skipped[FAILED_REPOSITORY]
        if not no_index:
            _build(base, vectors=not no_vectors)
    if failed:
        raise KbError(f"{failed} of the followed repositories could not be fetched; the lines above say why.")


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--encoding", metavar="NAME", help="The encoding of text files, such as gbk. Default: UTF-8.")
@click.option(
    "--map", "pairs", metavar="FIELD=COLUMN", multiple=True, help="Read a field from this column. Repeatable."
)
@click.option("--repo", metavar="OWNER/REPO", help="The repository of rows that name none.")
@no_index_option
@no_vectors_option
@home_option
def import_(
    paths: tuple[str, ...],
    encoding: str | None,
    pairs: tuple[str, ...],
    repo: str | None,
    no_index: bool,
    no_vectors: bool,
    home: Path | None,
) -> None:
    """Read dumps, tables and saved pages, then index.

    PATH is a file, a folder or an hf:// dataset. Its content tells its format.
    """
    columns = _columns(pairs)
    with open_to_write(home) as base:
        with showing_progress() as progress:
            report = base.import_path(*paths, encoding=encoding, columns=columns or None, repo=repo, progress=progress)
        _print_report("Imported", report)
        if not no_index:
            _build(base, vectors=not no_vectors)


@click.command()
@click.option("--rebuild", is_flag=True, help="Make the index afresh.")
@click.option("--model", metavar="MODEL", help="A sentence-transformers model, by name or folder.")
@click.option("--ray", metavar="ADDRESS", help="Spread the work over this Ray cluster.")
@device_option
@no_vectors_option
@home_option
def index(
    rebuild: bool, model: str | None, ray: str | None, device: str | None, no_vectors: bool, home: Path | None
) -> None:
    """Bring the index up to date, with any files put in corpus/."""
    with open_to_write(home) as base:
        _build(base, rebuild=rebuild, model=model, device=device, vectors=not no_vectors, ray=ray)


@click.command()
@click.argument("ref", metavar="ID")
@home_option
def remove(ref: str, home: Path | None) -> None:
    """Take a thread or a repository out of the home.

    ID is a thread's id or URL, or OWNER/REPO. Later builds and syncs leave a removed thread out.
    """
    place = Home.locate(home)
    if not place.exists():
        raise NotFoundError(f"There is no kb home at {place.path}, so nothing to remove; check --home.")
    with open_to_write(home) as base:
        Screen().line(f"Removed {count(base.remove(ref), 'thread')}.")
        # Removing must not start a download and hours of embedding in a home that does without vectors.
        _build(base, vectors=base.status()["index"]["vectors"] > 0)
