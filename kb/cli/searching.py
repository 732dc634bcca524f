"""`kb search`."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from kb.cli import language
from kb.cli.homes import open_to_read, open_to_write
from kb.cli.options import (
    EncodingOption,
    ExplainOption,
    HomeOption,
    JsonOption,
    LiveOption,
    LooseOption,
    ReposOption,
    SinceOption,
)
from kb.cli.query import read_query
from kb.cli.terminal import Screen, print_json
from kb.display.catalogue import Language
from kb.home import Home
from kb.results import Hits
from kb.starter.searching import with_examples

NO_CONFIDENT_HIT = 1
SENT_WHOLE_CHARS = 200_000  # up to here, sending a text is quicker than loading the code that cuts it


def _ready_for(text: str, home: Home) -> AbstractContextManager[None]:
    from kb.text.cutting import cutting_aside
    from kb.text.language import is_chinese

    return cutting_aside() if home.settings().tokenizer == "rjieba" and is_chinese(text) else nullcontext()


def find(path: Path | None, text: str, lang: Language | None, *, live: bool | None, **options: Any) -> Hits:
    """`KnowledgeBase.search`, explained and with the examples that fit: by this home's running server, else here."""
    from kb.server.link import ask_server

    home = Home.locate(path)
    live = home.settings().live if live is None else live
    options["explain"] = True
    # A live search keeps what it fetches, so it needs a home.
    with open_to_write(path) if live and not home.store_file.exists() else open_to_read(path) as base:
        if len(text) > SENT_WHOLE_CHARS:  # before connecting: the server closes a connection that idles meanwhile
            from kb.text.excerpt import excerpt

            text = excerpt(text)
        hits = None
        if not (live or home.settings().live or base.is_empty()):
            hits = ask_server(home, text, options | ({"lang": lang} if lang == "zh" else {}))
        if hits is None:
            with _ready_for(text, home):
                hits = base.search(text, live=live, **options)
        return with_examples(hits, home, text, options, home_is_empty=base.is_empty())


def _unexplained(hits: Hits) -> Hits:
    return Hits(tuple(replace(hit, signals=None) for hit in hits), hits.notes)


def search(
    words: Annotated[list[str] | None, Argument(metavar="[TEXT]...")] = None,
    file: Annotated[
        Path | None,
        Option("--file", "-f", metavar="LOG", readable=False, help="Search for the error in this log or screenshot."),
    ] = None,
    encoding: EncodingOption = None,
    live: LiveOption = None,
    k: Annotated[int, Option("-k", metavar="N", help="How many hits, up to 200. Default: 5.")] = 5,
    repos: ReposOption = None,
    labels: Annotated[
        list[str] | None, Option("--label", metavar="LABEL", help="Only threads with this label. Repeatable.")
    ] = None,
    since: SinceOption = None,
    before: Annotated[
        str | None, Option("--before", metavar="DATE", help="Only threads created before this date.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option("--exclude", metavar="ID", help="Leave out this thread, by id or URL. Repeatable.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Also open threads that have no answer.")] = False,
    loose: LooseOption = False,
    explain: ExplainOption = False,
    check: Annotated[bool, Option("--check", help="Exit 1 when no hit is confident.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Find the resolved issues with the same problem.

    TEXT is an error, a few words, or the URL of a thread in the home. With - or no TEXT, standard input is read.
    """
    text = read_query(words or (), file, encoding)
    lang = language.asked() if as_json else language.spoken()
    filters: dict[str, Any] = {"repos": repos or (), "labels": labels or (), "exclude": exclude or ()}
    hits = find(home, text, lang, live=live, k=k, since=since, before=before, resolved_only=not everything, **filters)
    if as_json:
        print_json((hits if explain else _unexplained(hits))[:k].to_dict(lang=lang))
    else:
        from kb.cli.hits import print_hits

        print_hits(Screen(), hits, k, loose=loose, explain=explain)
    if check and not any(hit.confident for hit in hits):
        raise Exit(NO_CONFIDENT_HIT)
