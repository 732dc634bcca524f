"""The labelled reports that the ranking of fixes is fitted to, each replayed in its tracker as that stood."""

import random
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kb import KnowledgeBase, Thread
from kb.evaluation.fixes import read_label_table
from kb.evaluation.replay import weeks
from kb.ranking.fix_evidence import FixEvidence
from kb.ranking.request import Request
from kb.ranking.searcher import Ranking
from kb.text.report import read_query
from scripts.homes import LABELS, threads_of

TRACKERS = ("rocm", "onnxruntime", "weex", "openeuler", "ik-llama", "titanium", "xamarin")
# These were labelled on archives that name a comment by its place in the thread.
_ANCHORS = {"rocm": "comment", "openeuler": "issuecomment", "ik-llama": "issuecomment"}
_APPS = ("weex", "titanium", "xamarin")  # the others are about systems, and neither kind has a fix for the other
_FOREIGN_SHARE = 0.1
_SMALL_HOMES = (3, 6, 10, 20, 40, 80)  # threads


@dataclass(frozen=True)
class Label:
    fixes: frozenset[str] = frozenset()
    partly: frozenset[str] = frozenset()
    judged: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Example:
    report: str
    form: str  # "report", "error line" or "title"
    has_vectors: bool
    setting: str  # "replay"; "foreign" for another project's report; "small" in a home of a few threads
    urls: list[str]  # of the remedies
    evidence: FixEvidence | None


def labels_of(tracker: str) -> dict[str, Label]:
    labels = {}
    for file in sorted(LABELS.glob(f"fixes/{tracker}.*tsv")):
        for row in read_label_table(file):
            fixes, partly = frozenset(row["fixes"]), frozenset(row["partly"])
            labels[row["id"]] = Label(fixes, partly, fixes.union(partly, row["judged"]))
    return labels


def _as_labelled(thread: Thread, tracker: str) -> Thread:
    if not (anchor := _ANCHORS.get(tracker)):
        return thread
    comments = [replace(each, url=f"{thread.url}#{anchor}-{place}") for place, each in enumerate(thread.comments, 1)]
    return replace(thread, comments=comments)


def labelled_threads(exports: Path, tracker: str) -> list[Thread]:
    """The tracker's threads, with each comment's address as the labels give it."""
    return [_as_labelled(thread, tracker) for thread in threads_of(exports, tracker)]


def forms_of(report: Thread) -> dict[str, str]:
    whole = f"{report.title}\n\n{report.body}"
    forms = {"report": whole, "error line": "".join(read_query(whole).errors_as_written[:1]), "title": report.title}
    return {form: text for form, text in forms.items() if text.strip()}


def _evidence(base: KnowledgeBase, text: str, has_vectors: bool) -> FixEvidence | None:
    searcher, request = base._ready(), Request(text)
    found = searcher.find(request, vectors=has_vectors)
    if not (found and found.evidence):
        return None
    return Ranking(found, found.evidence, request, searcher.weights_for(found)).fix_evidence()


def _examples(base: KnowledgeBase, held: dict[str, Thread], report: Thread, setting: str) -> Iterator[Example]:
    forms = forms_of(report)
    by_keywords = random.Random(report.url).choice(list(forms))
    for form, text in forms.items():
        for has_vectors in (True, False) if form == by_keywords else (True,):
            urls = []
            if evidence := _evidence(base, text, has_vectors):
                for remedy, thread in zip(evidence.remedies, map(held.get, evidence.thread_ids), strict=True):
                    urls.append((thread.comments[remedy.position] if remedy.position >= 0 else thread).url)
                evidence = replace(
                    evidence,
                    remedies=[],
                    features={name: each.astype(np.float16) for name, each in evidence.features.items()},
                    likeness={name: each.astype(np.float16) for name, each in evidence.likeness.items()},
                )
            yield Example(report.url, form, has_vectors, setting, urls, evidence)


def _in_small_homes(threads: list[Thread], labels: dict[str, Label], chance: random.Random) -> Iterator[Example]:
    """A live search and a new project have homes of a few threads. One report in three finds its fix's thread there."""
    holding = {post.url: thread for thread in threads for post in (thread, *thread.comments)}
    fixable = [url for url, label in labels.items() if label.fixes and url in holding]
    for size in _SMALL_HOMES if fixable else ():
        asked = chance.sample(fixable, min(len(fixable), size // 2, 6))
        kept = [holding[min(labels[url].fixes)] for url in asked] + chance.sample(threads, size - len(asked))
        asked += chance.sample(sorted(labels.keys() & holding.keys()), 2 * len(asked))
        held = {thread.id: thread for thread in kept if thread.url not in asked}
        with tempfile.TemporaryDirectory() as folder, KnowledgeBase.open(folder, create=True) as base:
            base.add(held.values())
            base.build()
            for url in asked:
                yield from _examples(base, held, holding[url], "small")


def replayed(exports: Path, tracker: str) -> list[Example]:
    """Each labelled report in three forms, one of them also without vectors, and some reports of another project."""
    threads, labels, chance = labelled_threads(exports, tracker), labels_of(tracker), random.Random(0)
    other = "onnxruntime" if tracker in _APPS else "titanium"
    foreign = labels_of(other)
    strangers = [thread for thread in labelled_threads(exports, other) if thread.url in foreign]
    examples, held = list(_in_small_homes(threads, labels, chance)), {}
    with tempfile.TemporaryDirectory() as folder, KnowledgeBase.open(folder, create=True) as base:
        for changed, reports in weeks(threads, [thread for thread in threads if thread.url in labels]):
            held |= {thread.id: thread for thread in changed}
            base.add(changed)
            base.build()
            for report in reports:
                examples += _examples(base, held, report, "replay")
                if strangers and chance.random() < _FOREIGN_SHARE:
                    examples += _examples(base, held, chance.choice(strangers), "foreign")
    return examples
