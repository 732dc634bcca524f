"""Fit the shipped ranking weights and write kb/ranking/weights.json.

    python scripts/fit_ranking.py DATA HOMES

The scorer learns from the labelled tasks in their long and short forms. The confidence also learns from queries whose
match is taken away, from other projects' queries, from small homes, and from threads looked up by their own words.
It never sees the Paddle labels, which come from a rule, or the foreign errors, which are kept for testing.
"""

import json
import os
import random
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from benchmark_homes import CORPORA, arguments, in_form, load_tasks, open_home, remember_query_vectors

from kb import KnowledgeBase, Thread
from kb.evaluation.fitting import Example, example_of, fit_confidence, fit_score
from kb.evaluation.tasks import SearchTask
from kb.ids import to_id
from kb.ranking.confidence import CUES
from kb.ranking.features import FEATURES
from kb.ranking.request import Request
from kb.ranking.scorer import SHIPPED, Weights

FOLDS = 3
SMALL_SIZES = (10, 40, 40, 300)


@dataclass
class Examples:
    """Of one mode: with vectors, or keywords only."""

    vectors: bool
    score: dict[str, list[Example]] = field(default_factory=dict)  # by project
    confidence: list[Example] = field(default_factory=list)

    def of(self, base: KnowledgeBase, tasks: Sequence[SearchTask], weight: float) -> list[Example]:
        """The tasks' examples, which together weigh `weight`."""
        found = [example for task in tasks if (example := example_of(base._ready(), task, vectors=self.vectors))]
        return [replace(example, weight=weight / len(tasks)) for example in found]

    def fit(self, keep: Callable[[Example], bool] = lambda _: True, without: Sequence[str] = ()) -> Weights:
        """`without` names features to hold at zero."""
        examples = [example for project in self.score.values() for example in project if keep(example)]
        score = fit_score(examples, np.zeros(len(FEATURES)), free=~np.isin(FEATURES, without))
        return Weights(score, fit_confidence([*filter(keep, self.confidence)], score, np.zeros(len(CUES))))


def fold_of(group: str) -> int:
    return zlib.crc32(group.encode()) % FOLDS


def untitled(tasks: Sequence[SearchTask]) -> list[SearchTask]:
    bodies = [(task, task.request.text.partition("\n")[2].strip()) for task in tasks]
    return [task.asked_as(body) for task, body in bodies if len(body) > 80]


def undated(task: SearchTask) -> SearchTask:
    return replace(task, request=replace(task.request, before=None))


def lookups(threads: Sequence[Thread]) -> list[SearchTask]:
    """Threads asked for by their own whole text, title and error line."""
    tasks = [SearchTask(t.id, Request(f"{t.title}\n\n{t.body}", resolved_only=False), (t.id,), t.id) for t in threads]
    return [*tasks[::4], *in_form(tasks[1::2], "title"), *in_form(tasks, "error line")]


def small_home(source: KnowledgeBase, folder: Path, threads: Sequence[Thread]) -> KnowledgeBase:
    """Shares the source's encoder and vectors, so nothing is embedded."""
    shutil.rmtree(folder, ignore_errors=True)
    index = source.home.index
    shutil.copytree(index / "vectors", folder / "index/vectors")
    for encoder in index.glob("parts/encoder-*"):
        shutil.copytree(encoder, folder / "index/parts" / encoder.name, copy_function=os.link)
    base = KnowledgeBase.open(folder, create=True)
    base.add(threads)
    base.build()
    return base


def small_homes(
    source: KnowledgeBase, folder: Path, tasks: Sequence[SearchTask], sizes: Sequence[int], seed: int
) -> Iterator[tuple[KnowledgeBase, list[SearchTask]]]:
    """Random homes, each with tasks of which half have their match in it."""
    chance = random.Random(seed)
    asking = {to_id(task.id) for task in tasks}
    threads = {thread.id: thread for thread in source.threads() if thread.id not in asking}
    for size in sizes:
        count = min(size // 2, len(tasks) // 4)
        chosen = chance.sample([task for task in tasks if to_id(task.relevant[0]) in threads], 2 * count)
        matches = [to_id(task.relevant[0]) for task in chosen[:count]]
        absent = {to_id(ref) for task in chosen[count:] for ref in task.relevant}
        others = chance.sample([name for name in threads if name not in absent], size - count)
        held = dict.fromkeys(matches + others)
        with small_home(source, folder, [threads[name] for name in held]) as base:
            yield base, [undated(t if held.keys() & map(to_id, t.relevant) else t.without_relevant()) for t in chosen]


def collect(data: Path, homes: Path) -> list[Examples]:
    bases = {name: open_home(data, homes, name) for name in CORPORA}
    tasks = {name: load_tasks(data, name) for name in CORPORA}
    rust, weex = tasks["rust"], tasks["weex"]
    lines = in_form([task for task in rust if task.has_error], "error line")
    # Each kind of query counts roughly by how many tasks it has, and how sound their labels are.
    labelled = {
        "rust": [(rust, 1), (in_form(rust, "title"), 0.4), (lines, 0.3), (untitled(rust), 0.4)],
        "paddle": [(tasks["paddle"], 0.25), (in_form(tasks["paddle"], "error line"), 0.1)],
        "swift": [(tasks["swift"], 0.25)],
        "weex": [(weex, 0.25)],
    }
    strangers = [("weex", rust[::8] + lines[::8]), ("paddle", lines[::5] + weex), ("rust", weex + tasks["swift"][::3])]
    modes = [Examples(vectors=True), Examples(vectors=False)]

    def add_lookups(base: KnowledgeBase, weight: float) -> None:
        threads = list(base.threads())
        asked = lookups(random.Random(0).sample(threads, min(300, len(threads))))
        for mode in modes:
            mode.confidence += [replace(each, others_are_wrong=False) for each in mode.of(base, asked, weight)]

    for mode in modes:
        for name, kinds in labelled.items():
            mode.score[name] = [example for kind, weight in kinds for example in mode.of(bases[name], kind, weight)]
            if name != "paddle":
                mode.confidence += mode.score[name]
                for kind, weight in kinds:
                    mode.confidence += mode.of(bases[name], [task.without_relevant() for task in kind], weight / 2)
        for name, foreign in strangers:
            mode.confidence += mode.of(bases[name], [undated(task.without_relevant()) for task in foreign], 0.15)
    for name, kinds in (("rust", [rust, in_form(rust, "title"), lines]), ("weex", [weex])):
        add_lookups(bases[name], 0.15)
        for seed, kind in enumerate(kinds):
            for base, asked in small_homes(bases[name], homes / "small", kind, SMALL_SIZES, seed):
                add_lookups(base, 0.01)
                for mode in modes:
                    mode.confidence += mode.of(base, asked, 0.05)
    return modes


def main() -> None:
    options = arguments(__doc__).parse_args()
    remember_query_vectors()
    with_vectors, keywords = collect(options.data, options.homes)
    weights = {"vectors": with_vectors.fit().to_dict(), "keywords": keywords.fit().to_dict()}
    SHIPPED.write_text(json.dumps(weights, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
