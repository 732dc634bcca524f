"""The homes and tasks that the fitting and benchmark scripts share."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kb import KnowledgeBase, Thread
from kb.encoding.encoder import Encoder, open_encoder
from kb.evaluation.tasks import SearchTask, read_rows, search_tasks, short_forms
from kb.home import Settings
from kb.indexing import index
from kb.store.arrays import Array

CORPORA = {"rust": ["rust"], "paddle": ["paddle"], "swift": ["paddle", "swift-faq"], "weex": ["weex"]}
TASKS = {
    "rust": "rust-duplicates",
    "paddle": "paddle-same-error",
    "swift": "swift-cross-language",
    "weex": "weex-questions",
    "foreign": "foreign-errors",
}


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with corpora/ and tasks/")
    parser.add_argument("homes", type=Path, help="a folder for the homes, which later runs reuse")
    return parser


def corpus_files(data: Path, name: str) -> list[Path]:
    return [data / "corpora" / f"{corpus}.jsonl.gz" for corpus in CORPORA[name]]


def open_home(data: Path, homes: Path, name: str) -> KnowledgeBase:
    base = KnowledgeBase.open(homes / name, create=True)
    base.import_path(*corpus_files(data, name))
    if notes := base.build().notes:
        raise SystemExit(notes[0].message)
    return base


def embedded_threads(base: KnowledgeBase) -> tuple[list[Thread], Array]:
    """A built home's threads, and their vectors."""
    index = base._ready().opener.current().index
    rows = np.flatnonzero(index.live)
    keys = index.keys[rows].tolist()
    threads = base._store.by_keys(keys)
    return [threads[key][1] for key in keys], index.vectors_of(index.dense(), rows)


def load_tasks(data: Path, name: str) -> list[SearchTask]:
    return search_tasks(read_rows(data / "tasks" / f"{TASKS[name]}.jsonl"))


def in_form(tasks: Sequence[SearchTask], form: str) -> list[SearchTask]:
    return [forms[form] for forms in map(short_forms, tasks) if form in forms]


class _Remembering:
    def __init__(self, encoder: Encoder) -> None:
        self._embed = functools.cache(lambda texts, query: encoder.embed(texts, query=query))

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Array:
        return self._embed(tuple(texts), query)


def remember_query_vectors() -> None:
    """Embed each query once, however many homes and folds ask it. All homes must use one model."""
    shared: list[_Remembering] = []

    def open_shared(folder: Path) -> Encoder:
        shared[:] = shared or [_Remembering(open_encoder(folder))]
        return shared[0]

    index.open_encoder = open_shared


def raw_text(thread: Thread) -> str:
    return f"{thread.title}\n\n{thread.body}"


def peer_indexes(homes: Path, name: str, threads: Sequence[Thread]) -> tuple[Path, Path]:
    """The stock and txtai indexes of a home, whose rows are the places in `threads`."""
    import peers

    texts, model = [raw_text(thread) for thread in threads], Settings().model
    vectors = {}
    if name == "swift":  # holds the Paddle corpus, whose vectors need not be made again
        with KnowledgeBase.open(homes / "paddle") as paddle:
            held = [raw_text(thread) for thread in paddle.threads()]
        vectors = dict(zip(held, peers.saved_vectors(homes / "peers/paddle.npy", model, held), strict=True))
    rest = [text for text in texts if text not in vectors]
    vectors |= zip(rest, peers.saved_vectors(homes / f"peers/{name}.npy", model, rest), strict=True)
    return peers.prepare(homes, name, model, texts, np.array([vectors[text] for text in texts]))
