"""The commands that change a home: sync, import, index and remove."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from kb.base import KnowledgeBase
from kb.cli.homes import open_to_write
from kb.cli.options import DeviceOption, HomeOption, argument
from kb.cli.progress import showing_progress
from kb.cli.terminal import Screen, count, tell
from kb.errors import InputError, KbError, NotFoundError
from kb.home import Home
from kb.results import ImportReport

NoIndex = Annotated[bool, typer.Option("--no-index", help="Only store the threads; `kb index` indexes them later.")]
NoVectors = Annotated[bool, typer.Option("--no-vectors", help="Index keywords only: fast, and needs no model.")]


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


def sync(
    repos: Annotated[list[str] | None, argument("OWNER/REPO")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Only threads updated since this date.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the N most recent threads.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Fetch all again, and drop what was deleted upstream.")] = False,
    no_index: NoIndex = False,
    no_vectors: NoVectors = False,
    home: HomeOption = None,
) -> None:
    """Fetch repositories from GitHub, follow them, then index.

    A repository is a name or a URL. With none, all that are followed are fetched.
    """
    from kb.sources.github import FAILED_REPOSITORY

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


def import_(
    paths: Annotated[list[str], argument("PATH")],
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The encoding of text files, such as gbk. Default: UTF-8.")
    ] = None,
    pairs: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="FIELD=COLUMN", help="Read a field from this column of a table. Repeatable."),
    ] = None,
    repo: Annotated[
        str | None, typer.Option(metavar="OWNER/REPO", help="The repository of rows that name none.")
    ] = None,
    no_index: NoIndex = False,
    no_vectors: NoVectors = False,
    home: HomeOption = None,
) -> None:
    """Read dumps, tables and saved pages, then index.

    PATH is a file, a folder or an hf:// dataset. Its content tells its format.
    """
    columns = _columns(pairs or ())
    with open_to_write(home) as base:
        with showing_progress() as progress:
            report = base.import_path(*paths, encoding=encoding, columns=columns or None, repo=repo, progress=progress)
        _print_report("Imported", report)
        if not no_index:
            _build(base, vectors=not no_vectors)


def index(
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Make the index afresh.")] = False,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="A sentence-transformers model, by name or folder.")
    ] = None,
    device: DeviceOption = None,
    no_vectors: NoVectors = False,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the work over this Ray cluster.")] = None,
    home: HomeOption = None,
) -> None:
    """Bring the index up to date, with any files put in corpus/."""
    with open_to_write(home) as base:
        _build(base, rebuild=rebuild, model=model, device=device, vectors=not no_vectors, ray=ray)


def remove(
    ref: Annotated[str, argument("ID")],
    home: HomeOption = None,
) -> None:
    """Take a thread or a repository out of the home.

    ID is a thread's id or URL, or OWNER/REPO. Later imports and syncs leave a removed thread out.
    """
    place = Home.locate(home)
    if not place.exists():
        raise NotFoundError(f"There is no kb home at {place.path}, so nothing to remove; check --home.")
    with open_to_write(home) as base:
        Screen().line(f"Removed {count(base.remove(ref), 'thread')}.")
        # Removing must not start a download and hours of embedding in a home that does without vectors.
        _build(base, vectors=base.status()["index"]["vectors"] > 0)
