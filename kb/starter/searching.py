"""What the command line and the web page search while a home holds nothing: the starter threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from kb.base import KnowledgeBase
from kb.home import Home
from kb.results import Hits, Note


@contextmanager
def scratch_base() -> Iterator[KnowledgeBase]:
    """An empty home that lasts as long as the block."""
    from tempfile import TemporaryDirectory

    with (
        TemporaryDirectory(prefix="kb-", ignore_cleanup_errors=True) as folder,
        KnowledgeBase.open(folder, create=True) as base,
    ):
        yield base


@contextmanager
def starter_base(*, indexed: bool = True) -> Iterator[KnowledgeBase]:
    """The starter threads in a home of their own. It has keywords only, so no model is downloaded."""
    from kb import starter

    with scratch_base() as base:
        base.add(starter.threads())
        if indexed:
            base.build(vectors=False)
        yield base


def starter_note(home: Home) -> Note:
    advice = "add real issues with `kb sync OWNER/REPO` or `kb import PATH`"
    if any(not path.name.startswith((".", home.store_file.name)) for path in home.corpus.glob("*")):
        advice = "run `kb index` to take in the files in its corpus/ folder"
    return Note(
        "starter", f"The home {home.path} is empty, so this is from built-in, model-written examples; {advice}."
    )


def as_examples(hits: Hits, home: Home) -> Hits:
    """Hits among the starter threads, marked as such: an example is never a confident match."""
    return Hits(tuple(replace(hit, confident=False) for hit in hits), (starter_note(home),), hits.error)
