"""`kb search`: reading the query, and printing what was found."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from typer import Argument, Exit, Option

from kb.cli import language
from kb.cli.options import (
    EncodingOption,
    ExplainOption,
    FullOption,
    HomeOption,
    JsonOption,
    JudgeOption,
    LiveOption,
    LooseOption,
    ReposOption,
    SinceOption,
    open_to_read,
    open_to_write,
)
from kb.cli.screenful import print_result
from kb.cli.terminal import Screen, print_json, tell
from kb.errors import InputError
from kb.hits import Hits
from kb.home import Home
from kb.language import Language, say
from kb.limits import MAX_QUERY_CHARS
from kb.starter import with_examples
from kb.text.decoding import query_text

DEFAULT_HITS = 5
NO_CONFIDENT_HIT = 1
SENT_WHOLE_CHARS = 200_000  # a longer text is cut down to its errors before it goes to a server


def _read(stream: BinaryIO, name: str, encoding: str | None) -> str:
    data = stream.read(MAX_QUERY_CHARS + 1)
    if len(data) > MAX_QUERY_CHARS:
        raise InputError(
            say(
                "{name} is larger than {limit:,} bytes; pass the end of the log, as `tail` gives.",
                name=name,
                limit=MAX_QUERY_CHARS,
            )
        )
    return query_text(data, name, encoding=encoding)


def _typed(text: str, encoding: str | None) -> str:
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises for a text too long to be a name)
        hint = say(
            "That is a file's name; to search for what is in it: kb search --file {path}", path=shlex.quote(text)
        )
        tell(hint, "note")
    if any("\udc80" <= char <= "\udcff" for char in text):  # bytes that the locale could not read
        return query_text(os.fsencode(text), say("The input"), encoding=encoding, lenient=True)
    return text


def read_query(words: Sequence[str], file: Path | None, encoding: str | None = None) -> str:
    if file and words:
        raise InputError(say("A search takes a text or --file, not both; leave one out."))
    if file and str(file) != "-":
        try:
            with file.open("rb") as stream:
                return _read(stream, str(file), encoding)
        except OSError as error:
            raise InputError(
                say("Cannot read {file}: {cause}; give --file a log or a screenshot.", file=file, cause=error.strerror)
            ) from None
    if words and list(words) != ["-"]:
        return _typed(" ".join(words), encoding)
    if sys.stdin is None or (sys.stdin.isatty() and not words and not file):
        raise InputError(say("There is nothing to search for; give a text, --file LOG, or pipe a log in."))
    return _read(sys.stdin.buffer, say("The input"), encoding)


def find(path: Path | None, text: str, lang: Language | None, *, live: bool | None, **options: Any) -> Hits:
    """Search as `KnowledgeBase.search` does with `explain`, and add the built-in examples that fit.

    If `kb serve` is running for this home, it does the search, because it has everything loaded.
    """
    from kb.server.link import ask_server

    home = Home.locate(path)
    live = home.settings().live if live is None else live
    options["explain"] = True
    # A live search keeps the threads that it fetches, so it makes the home if there is none.
    needs_home = live and not home.store_file.exists() and home.may_keep_live_threads()
    with open_to_write(path) if needs_home else open_to_read(path) as base:
        if len(text) > SENT_WHOLE_CHARS:
            from kb.text.logs import excerpt

            text = excerpt(text)
        hits = None
        # Whatever may leave the machine is sent from here, under this user's own settings.
        may_send = live or options["judge"] or home.how_to_allow("live")
        if not may_send and not base.is_empty():
            hits = ask_server(home, text, {**options, "live": False, "lang": lang or "en"})
        if hits is None:
            hits = base.search(text, live=live, **options)
        return with_examples(hits, base, text, options)


def _unexplained(hits: Hits) -> Hits:
    return Hits(tuple(replace(hit, signals=None) for hit in hits), hits.notes, fixes=hits.fixes)


def search(
    words: Annotated[list[str] | None, Argument(metavar="[TEXT]...")] = None,
    file: Annotated[
        Path | None,
        Option("--file", "-f", metavar="LOG", readable=False, help="Search for the error in this log or screenshot."),
    ] = None,
    encoding: EncodingOption = None,
    live: LiveOption = None,
    judge: JudgeOption = False,
    k: Annotated[
        int | None, Option("-k", metavar="N", help="Show this many entries, up to 200. Default: what fits one screen.")
    ] = None,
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
    everything: Annotated[bool, Option("--all", help="Include the open threads that have no answer.")] = False,
    full: FullOption = False,
    loose: LooseOption = False,
    explain: ExplainOption = False,
    check: Annotated[bool, Option("--check", help="Exit 1 when no hit is confident.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Find the fixes for an error, in the issues that had it.

    TEXT is an error, a few words, or the URL of a thread in the home. With - or no TEXT, standard input is read.
    """
    text = read_query(words or (), file, encoding)
    lang = language.asked() if as_json else language.spoken()
    filters: dict[str, Any] = {"repos": repos or (), "labels": labels or (), "exclude": exclude or ()}
    filters |= {"since": since, "before": before, "resolved_only": not everything}
    count = DEFAULT_HITS if k is None else k
    hits = find(home, text, lang, live=live, judge=judge, k=count, **filters)
    if as_json:
        print_json((hits if explain else _unexplained(hits))[:count].to_dict(lang=lang))
    else:
        print_result(Screen(), hits, k, full=full, loose=loose, explain=explain)
    if check and not any(hit.confident for hit in hits):
        raise Exit(NO_CONFIDENT_HIT)
