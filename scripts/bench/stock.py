"""Score the stock retrievers on the tasks of quality.py: BM25, dense search, their fusion, and txtai.

    python -m scripts.bench.stock EXPORTS HOMES [--tasks FOLDER] [--only xamarin ...] [--bm25]

Needs the peers (see peers.py). Their vectors take hours on a CPU; `--bm25` needs none.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np

from kb import Thread
from kb.evaluation.tasks import SearchTask
from kb.home import Settings
from kb.ids import to_id
from scripts.bench import peers
from scripts.bench.measuring import row
from scripts.bench.quality import recalls, task_sets
from scripts.fit.ranking_examples import Sources
from scripts.homes import arguments, raw_text

TXTAI_DEPTH = 300  # it filters after it searches, so it is asked for many
Rankings = Iterator[dict[str, list[int]]]  # for each task, each peer's places in the list of threads


def allowed(threads: Sequence[Thread], task: SearchTask) -> np.ndarray:
    before = task.request.before
    return np.array([each.id != task.id and not (before and each.created_at >= before) for each in threads])


def by_bm25(homes: Path, name: str, threads: Sequence[Thread], tasks: Sequence[SearchTask]) -> Rankings:
    folder, blank = homes / "peers" / f"{name}-bm25", np.zeros((len(threads), 1), np.float32)
    peers.Stock.save(folder, [raw_text(thread) for thread in threads], blank)
    stock = peers.Stock(folder, Settings().model)
    for task in tasks:
        yield {"BM25": stock.rank(task.request.text, allowed(threads, task), blank[0])["BM25"]}


def by_all(homes: Path, name: str, threads: Sequence[Thread], tasks: Sequence[SearchTask]) -> Rankings:
    from txtai.vectors import STVectors

    texts, model = [raw_text(thread) for thread in threads], Settings().model
    folders = peers.prepare(homes, name, model, texts, peers.saved_vectors(homes / f"peers/{name}.npy", model, texts))
    stock, txtai = peers.Stock(folders[0], model), peers.load_txtai(folders[1])
    vectors = peers.encode(model, [task.request.text for task in tasks], batch_size=4)
    for task, vector in zip(tasks, vectors, strict=True):
        mask = allowed(threads, task)
        with patch.object(STVectors, "encode", lambda *_, vector=vector, **__: vector[None].copy()):
            found = [place for place, _ in txtai.search(task.request.text, TXTAI_DEPTH) if mask[place]]
        yield stock.rank(task.request.text, mask, vector) | {"txtai": found}


def rank_of(places: list[int], threads: Sequence[Thread], task: SearchTask) -> float:
    wanted = set(map(to_id, task.relevant))
    return next((rank for rank, place in enumerate(places, 1) if threads[place].id in wanted), np.inf)


def main() -> None:
    parser = arguments(__doc__, homes=True)
    parser.add_argument("--tasks", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", metavar="HOME")
    parser.add_argument("--bm25", action="store_true", help="only BM25")
    options = parser.parse_args()
    sources, ranked = Sources(options.exports, options.homes), by_bm25 if options.bm25 else by_all
    for home, name, tasks in task_sets(sources, options.tasks):
        if options.only and home not in options.only:
            continue
        threads = sources.threads(home)
        rankings = list(ranked(options.homes, home, threads, tasks))
        for peer in rankings[0]:
            ranks = [rank_of(each[peer], threads, task) for each, task in zip(rankings, tasks, strict=True)]
            row(f"{home}, {name}", peer, recalls(ranks))


if __name__ == "__main__":
    main()
