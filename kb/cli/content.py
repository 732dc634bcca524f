"""The commands that move threads into and out of a home: sync, import, pull, index, remove, export and pack."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from kb.base import KnowledgeBase
from kb.cli.options import (
    DeviceOption,
    EncodingOption,
    HomeOption,
    ReposOption,
    open_to_change,
    open_to_read,
    open_to_write,
    require_threads,
)
from kb.cli.terminal import Screen, showing_progress, tell
from kb.display import phrases
from kb.errors import InputError, KbError, NotFoundError, RemovedEarlierError
from kb.home import file_errors
from kb.language import say
from kb.problems.problem import holds_private
from kb.results import BuildReport, ImportReport

NoIndexOption = Annotated[bool, Option("--no-index", help="Only store the threads, for a later `kb index`.")]
NoVectorsOption = Annotated[bool, Option("--no-vectors", help="Index keywords only: fast, and needs no model.")]


def _print_report(subject: str, report: ImportReport) -> None:
    screen = Screen()
    screen.line(
        say(
            "{subject}: {added:,} added, {updated:,} updated, {unchanged:,} unchanged, {skipped:,} skipped{removed}.",
            subject=subject,
            added=report.added,
            updated=report.updated,
            unchanged=report.unchanged,
            skipped=report.skipped.total(),
            removed=say(", {number:,} removed", number=report.removed) if report.removed else "",
        )
    )
    for reason, number in report.skipped.most_common():
        screen.line(say("{number:,} skipped: {reason}", number=number, reason=reason), indent="  ")
    for problem in report.problems:
        tell(problem, "note")


def _print_build(report: BuildReport) -> None:
    counts = {"threads": phrases.threads(report.threads), "analysed": report.analysed, "embedded": report.embedded}
    Screen().line(say("Indexed {threads}: {analysed:,} analysed, {embedded:,} embedded.", **counts))
    if report.device:
        Screen().line(say("Embedded on {device}.", device=report.device))
    for note in report.notes:
        tell(note.message, "note")


def _build(base: KnowledgeBase, **options: Any) -> None:
    with showing_progress() as progress:
        report = base.build(progress=progress, **options)
    dropped = report.imported
    if dropped.added or dropped.updated or dropped.skipped or dropped.problems:
        _print_report(say("Files in corpus/"), dropped)
    _print_build(report)


def _is_behind(base: KnowledgeBase) -> bool:
    return not base.is_empty() and base.status()["index"]["state"] in ("stale", "missing")


def _columns(pairs: Sequence[str]) -> dict[str, str]:
    columns = {}
    for pair in pairs:
        name, _, column = (part.strip() for part in pair.partition("="))
        if not name or not column:
            raise InputError(say("--map {pair!r} is not FIELD=COLUMN; write it like --map title=Summary.", pair=pair))
        columns[name] = column
    return columns


def sync(
    repos: Annotated[list[str] | None, Argument(metavar="[OWNER/REPO]...")] = None,
    since: Annotated[
        str | None, Option("--since", metavar="DATE", help="Only threads updated since this date.")
    ] = None,
    limit: Annotated[int | None, Option("--limit", metavar="N", min=1, help="Only the N most recent threads.")] = None,
    full: Annotated[bool, Option("--full", help="Fetch everything again, and drop what was deleted upstream.")] = False,
    no_index: NoIndexOption = False,
    no_vectors: NoVectorsOption = False,
    home: HomeOption = None,
) -> None:
    """Fetch from GitHub, Gitee or a Discourse forum, follow it, then index.

    A repository is a name or a URL. With none, all that are followed are fetched.
    """
    from kb.sources.trackers import FAILED_REPOSITORY

    failed = 0
    with open_to_write(home) as base:
        try:
            for repo in repos or [""]:
                with showing_progress() as progress:
                    report = base.sync(
                        repo or None, since=since, limit=limit, full=full, index_early=not no_index, progress=progress
                    )
                _print_report(repo or say("Followed repositories"), report)
                failed += report.skipped[FAILED_REPOSITORY]
        except KbError:
            if not no_index and _is_behind(base):  # what did arrive is worth searching
                with suppress(KbError):
                    _build(base, vectors=not no_vectors)
            raise
        if not no_index:
            _build(base, vectors=not no_vectors)
    if failed:
        raise KbError(
            say("{number} of the followed repositories could not be fetched; the lines above say why.", number=failed)
        )


def import_(
    paths: Annotated[list[str], Argument(metavar="PATH...")],
    encoding: EncodingOption = None,
    pairs: Annotated[
        list[str] | None, Option("--map", metavar="FIELD=COLUMN", help="Read a field from this column. Repeatable.")
    ] = None,
    repo: Annotated[
        str | None, Option("--repo", metavar="OWNER/REPO", help="The repository of pages, and of rows that name none.")
    ] = None,
    no_index: NoIndexOption = False,
    no_vectors: NoVectorsOption = False,
    home: HomeOption = None,
) -> None:
    """Read dumps, tables and saved pages, then index.

    PATH is a file, a folder or an hf:// dataset. Its content tells its format.
    """
    columns = _columns(pairs or ())
    with open_to_write(home) as base:
        with showing_progress() as progress:
            report = base.import_path(*paths, encoding=encoding, columns=columns or None, repo=repo, progress=progress)
        _print_report(say("Imported"), report)
        if not no_index:
            _build(base, vectors=not no_vectors)


def pull(source: Annotated[str, Argument(metavar="SOURCE")], home: HomeOption = None) -> None:
    """Merge a pack into the home, ready to search.

    SOURCE is a file that `kb pack` wrote, its URL or hf:// path, or an OWNER/REPO that publishes one.
    """
    with open_to_write(home) as base, showing_progress() as progress:
        report = base.pull(source, progress=progress)
    _print_report(say("Pulled"), report.imported)
    _print_build(report)


def index(
    rebuild: Annotated[bool, Option("--rebuild", help="Make the index afresh.")] = False,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="A sentence-transformers model, by name or folder.")
    ] = None,
    ray: Annotated[
        str | None, Option("--ray", metavar="ADDRESS", help="Spread the work over this Ray cluster.")
    ] = None,
    device: DeviceOption = None,
    no_vectors: NoVectorsOption = False,
    home: HomeOption = None,
) -> None:
    """Bring the index up to date, with any files put in corpus/."""
    with open_to_write(home) as base:
        _build(base, rebuild=rebuild, model=model, device=device, vectors=not no_vectors, ray=ray)


def remove(ref: Annotated[str, Argument(metavar="ID")], home: HomeOption = None) -> None:
    """Take a thread or a repository out of the home.

    ID is a thread's id or URL, or OWNER/REPO. Later builds and syncs leave a removed thread out.
    """
    with open_to_change(home) as base:
        try:
            Screen().line(say("Removed {threads}.", threads=phrases.threads(base.remove(ref))))
        except RemovedEarlierError:
            if base.status()["index"]["state"] != "stale":
                raise
            Screen().line(say("It was removed already; only the index was behind."))
        # Removing must not start a download and hours of embedding in a home that does without vectors.
        _build(base, vectors=base.status()["index"]["vectors"] > 0)


def _require_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(
            say("There is no folder {folder} to write into; create it, or choose another --output.", folder=path.parent)
        )


def export(
    repo: Annotated[str | None, Option("--repo", metavar="OWNER/REPO", help="Only this repository.")] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", readable=False, help="Write this file: .jsonl, .jsonl.gz or .parquet."
        ),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write the threads as JSON Lines or Parquet."""
    from kb.sources.export import refuse_to_overwrite, write_file, write_jsonl

    with open_to_read(home) as base:
        require_threads(base)
        if next(base.threads(repo), None) is None:
            raise NotFoundError(
                say("The home {home} has no threads of {repo}; see `kb status`.", home=base.home.path, repo=repo)
            )
        threads = base.threads(repo)
        if output is None or str(output) == "-":
            write_jsonl(threads, sys.stdout.buffer)
            return
        _require_folder(output)
        with file_errors(output):
            refuse_to_overwrite(base.home, output)
            write_file(threads, output)
    tell(say("Wrote {file}.", file=output))


def pack(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", readable=False, help="The file to write.")],
    repos: ReposOption = None,
    home: HomeOption = None,
) -> None:
    """Write threads, corrections and vectors to one file, for `kb pull`."""
    from kb.packs.pack import contents_of

    _require_folder(output)
    with open_to_read(home) as base, showing_progress() as progress:
        require_threads(base)
        number = base.pack(output, repos=repos or (), progress=progress)
    screen = Screen()
    screen.line(
        say(
            "Packed {threads} in {size:,.1f} MB; `kb pull {file}` takes them into another home.",
            threads=phrases.threads(number),
            size=output.stat().st_size / 1e6,
            file=shlex.quote(str(output)),
        )
    )
    contents = contents_of(output)
    for line in contents.lines():
        screen.line(line, indent="  ")
    if contents.private:
        tell(holds_private(contents.private), "note")
