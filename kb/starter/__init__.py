"""Model-written example threads, which the command line and the page offer until a home has grown."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from kb.base import KnowledgeBase
from kb.display.listing import EXAMPLE_PREFIX, LIKELY, has_the_error
from kb.errors import NotFoundError, StorageError
from kb.hits import Hits
from kb.home import Home
from kb.language import say
from kb.results import Fix, Hit, Note, ResolvedThread
from kb.threads import Comment, Thread

# A home with this many threads has a subject of its own, and its searches should not wait for the examples.
SMALL_HOME = 100
MOST_FIXES = 2  # how many of a search's fixes may come from examples
MOST_SHOWN = 8  # how many fixes a search has in all
CONFIDENCE = 0.35  # the most that an example gets, so that it is never more than related; not fitted
_FILES = ("english.toml", "chinese.toml")
_FILTERS = ("repos", "labels", "since", "before")


@cache
def threads() -> list[Thread]:
    """The examples: each is a problem and one reply that fixes it. They have no address, author or date."""
    return [
        Thread(
            id=EXAMPLE_PREFIX + name,
            kind="example",
            title=entry["title"],
            body=entry["problem"].strip(),
            labels=("model-written",),
            comments=(Comment(body=entry["fix"].strip()),),
        )
        for file in _FILES
        for name, entry in tomllib.loads(Path(__file__).with_name(file).read_text(encoding="utf-8")).items()
    ]


@contextmanager
def _own_home() -> Iterator[KnowledgeBase]:
    """A temporary home that holds the examples."""
    with Home.temporary() as home, KnowledgeBase.open(home, create=True) as base:
        base.add(threads())
        yield base


def example(ref: str) -> ResolvedThread | None:
    """The example with that id."""
    if not ref.strip().lower().startswith(EXAMPLE_PREFIX):
        return None
    with _own_home() as base, suppress(NotFoundError):
        return base.get(ref)
    return None


def _search(text: str, options: Mapping[str, Any]) -> Hits:
    # On a full disk there are no examples, but the home's own hits still stand.
    with suppress(OSError, StorageError), _own_home() as base:
        base.build(vectors=False)  # so no model is downloaded
        return base.search(text, **{**options, "live": False, "judge": False, "explain": True})
    return Hits()


def _fixes(found: Hits, fitting: list[Hit]) -> tuple[Fix, ...]:
    """The fixes of the examples that fit. Each names one thread, since it proves nothing that examples agree."""
    ids = {hit.id for hit in fitting if not hit.differences}
    fixes = [fix for fix in found.fixes if fix.threads[0] in ids][:MOST_FIXES]
    return tuple(replace(fix, threads=fix.threads[:1], confidence=min(fix.confidence, CONFIDENCE)) for fix in fixes)


def _unsure(hit: Hit) -> Hit:
    return replace(hit, confident=False, confidence=min(hit.confidence, CONFIDENCE))


def _empty_note(home: Home, was_live: bool) -> Note:
    advice = say("`kb search --live` asks GitHub, and `kb sync OWNER/REPO` or `kb import PATH` adds real issues")
    if was_live:
        advice = say("`kb sync OWNER/REPO` or `kb import PATH` adds real issues")
    if any(not path.name.startswith((".", home.store_file.name)) for path in home.corpus.glob("*")):
        advice = say("run `kb index` to take in the files in its corpus/ folder")
    message = say(
        "The home {home} is empty, so this is from built-in, model-written examples; {advice}.",
        home=home.path,
        advice=advice,
    )
    return Note("starter", message)


def with_examples(hits: Hits, base: KnowledgeBase, text: str, options: Mapping[str, Any]) -> Hits:
    """Add the examples that fit to `hits`, the result of searching `base` for `text`, unless it found something sure.

    They come after the real hits, so there may be more than k, and the caller cuts them.
    """
    if any(map(has_the_error, hits)) or any(fix.confidence >= LIKELY for fix in hits.fixes):
        return hits
    if base.is_empty() and not hits:
        found = _search(text, options)
        kept = [note for note in hits.notes if note.code not in ("empty", "no_confident_match")]
        fitting = [hit for hit in found if has_the_error(hit)] or list(found.at_least("related")[:1])
        note = _empty_note(base.home, was_live=any(note.code in ("live_sent", "live_failed") for note in kept))
        return Hits(tuple(map(_unsure, found)), (*kept, note), found.error, _fixes(found, fitting))
    if any(options.get(name) for name in _FILTERS) or base.status()["threads"] >= SMALL_HOME:
        return hits
    found = _search(text, options)
    fitting = [hit for hit in found if has_the_error(hit) and not hit.differences][:MOST_FIXES]
    if not fitting:
        return hits
    note = Note("examples", say("A built-in, model-written example may help: `kb show {id}`.", id=fitting[0].id))
    fixes = sorted([*hits.fixes, *_fixes(found, fitting)], key=lambda fix: -fix.confidence)[:MOST_SHOWN]
    return Hits((*hits, *map(_unsure, fitting)), (*hits.notes, note), hits.error, tuple(fixes))
