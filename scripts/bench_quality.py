"""Score kb beside BM25, stock dense search, their fusion and txtai, and ablate kb's signals.

    python scripts/bench_quality.py DATA HOMES

kb's figures are cross-validated: each task is searched, through the search that users call, with weights fitted
without its group's fold. Needs the peers (see peers.py).
"""

import functools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import peers
from benchmark_homes import CORPORA, arguments, in_form, load_tasks, peer_indexes, remember_query_vectors
from fit_ranking import FOLDS, Examples, collect, fold_of, small_home, small_homes

from kb import KnowledgeBase
from kb.evaluation.search import SearchResult, figures
from kb.evaluation.tasks import SearchTask
from kb.home import Settings
from kb.ids import to_id
from kb.ranking.features import SIGNALS
from kb.ranking.scorer import Weights

TXTAI_DEPTH = 300  # it filters after it searches, so it is asked for many
Tasks = Sequence[SearchTask]
Search = Callable[[KnowledgeBase, Tasks], list[SearchResult]]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def recalls(ranks: Sequence[float]) -> str:
    return " / ".join(f"{statistics.fmean(rank <= k for rank in ranks):.3f}" for k in (1, 5, 10))


def searching(weights: Sequence[Weights], vectors: bool) -> Search:
    """With one set of weights for each fold."""

    @functools.cache
    def search(base: KnowledgeBase, task: SearchTask) -> SearchResult:
        return SearchResult(
            task, base._ready().search(task.request, weights=weights[fold_of(task.group)], vectors=vectors)
        )

    return lambda base, tasks: [search(base, task) for task in tasks]


def cross_validated(examples: Examples, without: Sequence[str] = ()) -> Search:
    folds = [examples.fit(lambda each, fold=fold: fold_of(each.group) != fold, without) for fold in range(FOLDS)]
    return searching(folds, examples.vectors)


def peer_ranks(base: KnowledgeBase, homes: Path, name: str, tasks: Tasks) -> dict[SearchTask, dict[str, float]]:
    from txtai.vectors import STVectors

    threads, model = list(base.threads()), Settings().model
    folders = peer_indexes(homes, name, threads)
    stock, txtai = peers.Stock(folders[0], model), peers.load_txtai(folders[1])
    names, created = np.array([thread.id for thread in threads]), np.array([t.created_at.timestamp() for t in threads])
    ranks = {}
    for task, vector in zip(
        tasks, peers.encode(model, [task.request.text for task in tasks], batch_size=4), strict=True
    ):
        request, wanted = task.request, set(map(to_id, task.relevant))
        allowed = (created < (request.before.timestamp() if request.before else np.inf)) & (names != to_id(task.id))
        rankings = stock.rank(request.text, allowed, vector)
        with patch.object(STVectors, "encode", lambda *_, vector=vector, **__: vector[None].copy()):
            rankings["txtai"] = [place for place, _ in txtai.search(request.text, TXTAI_DEPTH) if allowed[place]]
        ranks[task] = {
            peer: next((rank for rank, place in enumerate(ranking, 1) if names[place] in wanted), np.inf)
            for peer, ranking in rankings.items()
        }
    return ranks


def confidence_row(label: str, results: Sequence[Sequence[SearchResult]]) -> None:
    names = ("share with a confident hit", "first hit right when confident")
    row(
        label,
        *(" / ".join(f"{each[name].value:.3f}" for name in names if name in each) for each in map(figures, results)),
    )


def main() -> None:
    options = arguments(__doc__).parse_args()
    remember_query_vectors()
    modes = collect(options.data, options.homes)
    both = kb, by_keywords = [cross_validated(mode) for mode in modes]
    bases = {name: KnowledgeBase.open(options.homes / name) for name in CORPORA}
    rust, paddle, swift, weex, foreign = (load_tasks(options.data, name) for name in (*CORPORA, "foreign"))
    with_errors = [task for task in rust if task.has_error]
    sets = {
        "rust, with errors": ("rust", with_errors),
        "rust, all": ("rust", rust),
        "rust, title alone": ("rust", in_form(rust, "title")),
        "rust, error line alone": ("rust", in_form(with_errors, "error line")),
        "paddle": ("paddle", paddle),
        "paddle, error line alone": ("paddle", in_form(paddle, "error line")),
        "swift": ("swift", swift),
        "weex": ("weex", weex),
    }

    print("\nRecall@1 / @5 / @10")
    row("task", "n", "kb", "kb, project left out", "kb, keywords only", "BM25", "dense", "fusion", "txtai")
    for name, base in bases.items():
        own = {label: tasks for label, (home, tasks) in sets.items() if home == name}
        theirs = peer_ranks(base, options.homes, name, list(dict.fromkeys(t for tasks in own.values() for t in tasks)))
        others = replace(modes[0], score={project: each for project, each in modes[0].score.items() if project != name})
        left_out = searching([others.fit()] * FOLDS, vectors=True)
        for label, tasks in own.items():
            ours = [recalls([result.rank for result in search(base, tasks)]) for search in (kb, left_out, by_keywords)]
            row(
                label,
                len(tasks),
                *ours,
                *(recalls([theirs[task][peer] for task in tasks]) for peer in theirs[tasks[0]]),
            )
    print(
        "weex, first hit shows a labelled answer:",
        figures(kb(bases["weex"], weex))["first hit shows a labelled answer"],
    )

    print("\nShare confident / first hit right when confident: with vectors, keywords only")
    absent = {
        "foreign errors": ("rust", foreign),
        "rust, match excluded": ("rust", [t.without_relevant() for t in rust]),
    }
    for label, (name, tasks) in (sets | absent).items():
        confidence_row(label, [search(bases[name], tasks) for search in both])
    for name, tasks in (("rust", with_errors), ("paddle", paddle), ("weex", weex)):
        homes = small_homes(bases[name], options.homes / "small", tasks, [40] * 4, seed=99)
        results: list[list[SearchResult]] = [[], []]
        for base, asked in homes:
            for found, search in zip(results, both, strict=True):
                found += search(base, asked)
        for label, held in (("match held", True), ("match absent", False)):
            confidence_row(
                f"{name}, homes of 40, {label}",
                [[r for r in mode if bool(r.task.relevant) == held] for mode in results],
            )
    firsts = [result for result in kb(bases["rust"], rust) if result.hits]
    for low, high in pairwise((0, 0.2, 0.4, 0.6, 0.8, np.inf)):
        band = [result.rank == 1 for result in firsts if low <= result.hits[0].confidence < high]
        row(f"rust, confidence from {low}", len(band), f"{statistics.fmean(band):.2f} right")

    print("\nAblation: MRR among the candidates, refitted without the signal")
    row("without", *modes[0].score)
    for signal, names in {"nothing": (), **SIGNALS}.items():
        folds = [modes[0].fit(lambda each, fold=fold: fold_of(each.group) != fold, names) for fold in range(FOLDS)]
        cells = []
        for examples in modes[0].score.values():
            ranked = [each.right[np.argsort(-folds[fold_of(each.group)].scores(each.evidence))] for each in examples]
            reciprocals = [right.any() / (1 + right.argmax()) for right in ranked]
            cells.append(f"{statistics.fmean(reciprocals, [each.weight for each in examples]):.3f}")
        row(signal, *cells)
    print("\nHomes without any comment text, and so without duplicate links: recall@1 / @5 / @10")
    for name, labels in (("rust", ("rust, with errors", "rust, all")), ("weex", ("weex",))):
        with small_home(
            bases[name], options.homes / "small", [replace(t, comments=()) for t in bases[name].threads()]
        ) as bare:
            for label in labels:
                row(label, recalls([result.rank for result in kb(bare, sets[label][1])]))


if __name__ == "__main__":
    main()
