"""Score kb's ranking and grades, each project with weights that were fitted without it.

    python -m scripts.bench.quality EXPORTS HOMES [--tasks FOLDER] [--float32]

The labelled reports and questions go through the search that users call. stock.py scores the stock retrievers on them.

--tasks adds the task files in FOLDER that no fit reads, because they hold third parties' text: weex-questions.jsonl,
swift-cross-language.jsonl and foreign-errors.jsonl. --float32 shows what 8 bits cost: it builds other homes with the
model at full precision, in HOMES/float32, and scores their ranking.
"""

import json
import os
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

from kb.evaluation.scores import SearchResult
from kb.evaluation.tasks import SearchTask, read_rows, search_tasks
from kb.evaluation.tuning import UNKNOWN
from kb.ranking.evidence import FORMS
from kb.ranking.matches import CONFIDENT, RELATED
from scripts.bench.measuring import row
from scripts.fit.ranking import DUPLICATES, PAIRS, QUESTIONS, collect
from scripts.fit.ranking_examples import Sources
from scripts.homes import arguments

# The home in which each task file is asked.
TASK_FILES = {"weex-questions": "weex", "swift-cross-language": "paddle+swift-faq"}
LAUNCHER = """Traceback (most recent call last):
  File "/env/site-packages/torch/distributed/launcher/api.py", line 264, in launch_agent
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
============================================================
train.py FAILED
------------------------------------------------------------
Failures:
  <NO_OTHER_FAILURES>
------------------------------------------------------------
Root Cause (first observed failure):
[0]:
  rank      : 0 (local_rank: 0)
  exitcode  : 1 (pid: 4242)
============================================================"""
DISGUISES = {
    "JSON-escaped": lambda text: json.dumps({"level": "error", "message": text}),
    "wrapped at 100 columns": lambda text: "\n".join(textwrap.fill(line, 100) for line in text.split("\n")),
    "greeted": lambda text: f"大佬们好，请问这个问题怎么解决？谢谢！\n\n{text}",
    "followed by a torchrun summary": lambda text: f"{text}\n{LAUNCHER}",
}


def share(outcomes: Sequence[bool]) -> str:
    return f"{statistics.fmean(outcomes):.3f}" if outcomes else "-"


def recalls(ranks: Sequence[float]) -> str:
    return " / ".join(share([rank <= k for rank in ranks]) for k in (1, 5, 10))


def task_sets(sources: Sources, folder: Path | None) -> Iterator[tuple[str, str, list[SearchTask]]]:
    """The home, the name and the tasks of each set."""
    for home in sources.names:
        if home in DUPLICATES:
            tasks = sources.duplicate_tasks(home)
            yield home, "reports", tasks
            if home != "paddle":  # All of its reports have one.
                yield home, "reports with an error", [task for task in tasks if task.has_error]
            yield home, "error line alone", sources.duplicate_tasks(home, "error line")
        for kind in QUESTIONS.get(home, ()):
            yield home, f"{kind} questions", sources.question_tasks(home, kind)
    if folder:
        for name, home in TASK_FILES.items():
            yield home, name, search_tasks(read_rows(folder / f"{name}.jsonl"))


class Bench:
    def __init__(self, sources: Sources) -> None:
        self.sources, examples = sources, collect(sources)
        self.without = cache(lambda home: examples.fit(without=home))
        self.search = cache(self._search)

    def _search(self, home: str, task: SearchTask) -> SearchResult:
        return SearchResult(task, self.sources.base(home)._ready().search(task.request, weights=self.without(home)))

    def ranking(self, folder: Path | None) -> None:
        row("task", "queries", "recall@1 / @5 / @10", "first hit is same", "then right", "right and not weak")
        for home, name, tasks in task_sets(self.sources, folder):
            results = [self.search(home, task) for task in tasks]
            firsts = [(each.hits[0].grade, each.rank == 1) for each in results if each.hits]
            row(
                f"{home}, {name}",
                len(tasks),
                recalls([each.rank for each in results]),
                share([grade == "same" for grade, _ in firsts]),
                share([right for grade, right in firsts if grade == "same"]),
                share([grade != "weak" for grade, right in firsts if right]),
            )

    def foreign(self, folder: Path) -> None:
        tasks = search_tasks(read_rows(folder / "foreign-errors.jsonl"))
        only_weak = [not self.search("weex", task).hits.at_least("related") for task in tasks]
        row(f"of {len(tasks)} foreign errors, those with only weak hits in weex", share(only_weak))

    def pairs(self) -> None:
        labels = defaultdict(list)
        for name in (name for name in PAIRS if name in self.sources.names):
            for each in self.sources.pairs(name):
                weights, evidence = self.without(name), each.evidence
                chances, labelled = weights.chances(evidence, weights.scores(evidence)), each.same + each.related
                for (same, related), differs, label in zip(
                    chances, evidence.measures["conflicts"], labelled, strict=True
                ):
                    if label > UNKNOWN:
                        is_same = same >= CONFIDENT and not differs  # as in a search
                        grade = "same" if is_same else "related" if related >= RELATED else "weak"
                        labels[evidence.traits.form, grade].append(label)
        row("query", "grade", "pairs", "labelled the same", "related", "different")
        for key in product(FORMS, ("same", "related", "weak")):
            row(*key, len(labels[key]), *(labels[key].count(label) for label in (2, 1, 0)))

    def disguised(self) -> None:
        def is_sure_and_right(task: SearchTask) -> bool:
            result = self.search("paddle", task)
            return result.rank == 1 and result.hits[0].confident

        tasks = [*filter(is_sure_and_right, self.sources.duplicate_tasks("paddle"))]
        for label, disguise in DISGUISES.items():
            kept = [is_sure_and_right(task.asked_as(disguise(task.request.text))) for task in tasks]
            row(f"of {len(tasks)} right and confident Paddle queries, still so when {label}", share(kept))


def use_float32(homes: Path) -> None:
    """Export the model as any other would be, and keep these homes from sharing the encoder of others."""
    homes.mkdir(parents=True, exist_ok=True)
    os.environ["HF_ASSETS_CACHE"] = str(homes / "assets")
    from kb.encoding import modernbert

    modernbert.is_supported = lambda model: False


def main() -> None:
    parser = arguments(__doc__, homes=True)
    parser.add_argument("--tasks", type=Path, metavar="FOLDER")
    parser.add_argument("--float32", action="store_true")
    options = parser.parse_args()
    if options.float32:
        options.homes /= "float32"
        use_float32(options.homes)
    bench = Bench(Sources(options.exports, options.homes))
    bench.ranking(options.tasks)
    if not options.float32:
        bench.pairs()
        bench.disguised()
        if options.tasks:
            bench.foreign(options.tasks)


if __name__ == "__main__":
    main()
