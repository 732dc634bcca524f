"""`kb search`."""

from pathlib import Path
from typing import Any

import click

from kb.cli.homes import open_to_read
from kb.cli.options import home_option, json_option
from kb.cli.query import read_query
from kb.cli.terminal import Screen, print_json
from kb.cli.views import print_hits
from kb.home import Home
from kb.results import Hits
from kb.starter.searching import as_examples, starter_base

NO_CONFIDENT_HIT = 1
SENT_WHOLE_CHARS = 200_000  # up to here, sending a text is quicker than loading the code that cuts it


def find(path: Path | None, text: str, **options: Any) -> Hits:
    """`KnowledgeBase.search` by the quickest way: this home's running server, else here."""
    from kb.server.link import ask_server

    home = Home.locate(path)
    with open_to_read(path) as base:
        if len(text) > SENT_WHOLE_CHARS:  # before connecting: the server closes a connection that idles meanwhile
            from kb.text.excerpt import excerpt

            text = excerpt(text)
        if not base.is_empty():
            hits = ask_server(home, text, options)
            return base.search(text, **options) if hits is None else hits
    with starter_base() as starter:
        return as_examples(starter.search(text, **options), home)


@click.command()
@click.argument("words", metavar="[TEXT]...", nargs=-1)
@click.option("--file", "-f", metavar="LOG", type=Path, help="Search for the error in this log.")
@click.option("-k", metavar="N", default=5, help="How many hits. Default: 5.")
@click.option("--repo", "repos", metavar="OWNER/REPO", multiple=True, help="Only this repository. Repeatable.")
@click.option("--label", "labels", metavar="LABEL", multiple=True, help="Only threads with this label. Repeatable.")
@click.option("--since", metavar="DATE", help="Only threads created on or after this date.")
@click.option("--before", metavar="DATE", help="Only threads created before this date.")
@click.option("--exclude", metavar="ID", multiple=True, help="Leave out this thread, by id or URL. Repeatable.")
@click.option("--all", "everything", is_flag=True, help="Also open threads that have no answer.")
@click.option("--explain", is_flag=True, help="Show the extracted error and what each signal gave.")
@click.option("--check", is_flag=True, help="Exit 1 when no hit is confident.")
@json_option
@home_option
def search(
    words: tuple[str, ...],
    file: Path | None,
    everything: bool,
    check: bool,
    as_json: bool,
    home: Path | None,
    **options: Any,
) -> None:
    """Find the resolved issues with the same problem.

    TEXT is an error or a few words. With - or no TEXT, standard input is read.
    """
    hits = find(home, read_query(words, file), resolved_only=not everything, **options)
    if as_json:
        print_json(hits.to_dict())
    else:
        print_hits(Screen(), hits)
    if check and not any(hit.confident for hit in hits):
        raise click.exceptions.Exit(NO_CONFIDENT_HIT)
