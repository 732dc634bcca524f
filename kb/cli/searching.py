"""`kb search`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kb.cli.homes import open_to_read
from kb.cli.options import HomeOption, JsonOption, argument
from kb.cli.query import read_query
from kb.cli.terminal import Screen, print_json
from kb.cli.views import print_hits
from kb.empty_home import as_examples, is_empty, starter_base
from kb.home import Home
from kb.results import Hits

NO_CONFIDENT_HIT = 1


def find(path: Path | None, text: str, **options: Any) -> Hits:
    """`KnowledgeBase.search` by the quickest way: this home's running server, else here."""
    from kb.server.link import ask_server

    home = Home.locate(path)
    with open_to_read(path) as base:
        if not is_empty(base):
            hits = ask_server(home, text, options)
            return base.search(text, **options) if hits is None else hits
    with starter_base() as starter:
        return as_examples(starter.search(text, **options), home)


def search(
    words: Annotated[list[str] | None, argument("TEXT")] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", metavar="LOG", help="Search for this log.")] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many hits.")] = 5,
    repos: Annotated[
        list[str] | None, typer.Option("--repo", metavar="OWNER/REPO", help="Only this repository. Repeatable.")
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="LABEL", help="Only threads with this label. Repeatable.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Only threads created on or after this.")] = None,
    before: Annotated[str | None, typer.Option(metavar="DATE", help="Only threads created before this.")] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Leave out this thread, by id or URL. Repeatable.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also open threads that have no answer.")] = False,
    as_json: JsonOption = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show the extracted error and each signal.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 when no hit is confident.")] = False,
    home: HomeOption = None,
) -> None:
    """Find the resolved issues with the same problem.

    TEXT is an error or a few words. With - or no TEXT, standard input is read.
    """
    hits = find(
        home,
        read_query(words or (), file),
        k=k,
        repos=repos or (),
        labels=labels or (),
        since=since,
        before=before,
        exclude=exclude or (),
        resolved_only=not everything,
        explain=explain,
    )
    if as_json:
        print_json(hits.to_dict())
    else:
        print_hits(Screen(), hits)
    if check and not any(hit.confident for hit in hits):
        raise typer.Exit(NO_CONFIDENT_HIT)
