"""The exports that the fits and benchmarks read, and the homes that they build from them."""

import argparse
import gzip
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from kb import KnowledgeBase, Thread
from kb.arrays import Array
from kb.sources.export import is_exported, thread_from_export
from kb.sources.shapes.rest import thread_from_rest

LABELS = Path(__file__).with_name("labels")
TRACKERS = {
    "rocm": "ROCm/ROCm",
    "therock": "ROCm/TheRock",
    "onnxruntime": "microsoft/onnxruntime",
    "rust": "rust-lang/rust",
    "weex": "alibaba/weex",
    "openeuler": "openEuler's repositories on Gitee",
    "ik-llama": "ikawrakow/ik_llama.cpp",
    "paddle": "the PaddlePaddle repositories",
    "payload": "the discussions of payloadcms/payload",
    "xamarin": "Xamarin's Bugzilla (xamarin/bugzilla-archives)",
    "titanium": "Titanium's Q&A site (Ti-QA-Archive)",
    "mixed": "the threads of amazon-science/CodeAssistBench",
    "swift-faq": "the FAQ of modelscope/ms-swift",
}
XAMARIN_UNTIL = "2016"  # Its home holds only the first year, which embeds in a third of the time.


def arguments(description: str | None, *, homes: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("exports", type=Path, help="a folder with a `kb export` of each tracker, as NAME.jsonl[.gz]")
    if homes:
        parser.add_argument("homes", type=Path, help="a folder for the homes, which later runs reuse")
    return parser


def read_rows(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return [json.loads(line) for line in file]


def _export_of(exports: Path, tracker: str) -> Path | None:
    """The tracker's file. If there is none, this says so on standard error."""
    for name in (f"{tracker}.jsonl", f"{tracker}.jsonl.gz"):
        if (exports / name).exists():
            return exports / name
    print(f"Lacking {exports / tracker}.jsonl, a `kb export` of {TRACKERS[tracker]}.", file=sys.stderr)
    return None


def available(exports: Path, trackers: Iterable[str]) -> list[str]:
    """Those of the trackers that have an export, which must be at least one."""
    if found := [tracker for tracker in trackers if _export_of(exports, tracker)]:
        return found
    raise SystemExit("There is nothing to fit on or to measure.")


def threads_of(exports: Path, tracker: str) -> list[Thread]:
    """The threads of a `kb export` file, or of an archive in GitHub's field names. None if the file is lacking."""
    path = _export_of(exports, tracker)
    rows = read_rows(path) if path else []
    return [thread_from_export(row) if is_exported(row) else thread_from_rest(row, None) for row in rows]


def open_home(exports: Path, homes: Path, trackers: Sequence[str]) -> KnowledgeBase:
    """A home of these trackers, which is imported and built on first use."""
    base = KnowledgeBase.open(homes / "+".join(trackers), create=True)
    for tracker in trackers if base.is_empty() else ():
        threads = threads_of(exports, tracker)
        base.add(each for each in threads if tracker != "xamarin" or each.created_at.isoformat() < XAMARIN_UNTIL)
    if notes := [note for note in base.build().notes if note.code != "tune_suggested"]:
        raise SystemExit(notes[0].message)
    return base


def embedded_threads(base: KnowledgeBase) -> tuple[list[Thread], Array]:
    """A built home's threads, and their vectors."""
    index = base._ready().opener.current().index
    rows = np.flatnonzero(index.live)
    keys = index.keys[rows].tolist()
    threads = base._store.by_keys(keys)
    return [threads[key][1] for key in keys], index.vectors_of(index.dense(), rows)


def raw_text(thread: Thread) -> str:
    return f"{thread.title}\n\n{thread.body}"
