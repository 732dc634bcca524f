"""Measure a large home: building it, updating it, and searching it.

    python scripts/bench_scale.py DATA HOMES --threads 100000
    python scripts/bench_scale.py DATA HOMES --threads 1000000

The threads are recombined from the real Paddle ones: one's title and first half, another's second half. Their vectors
are not embedded but perturbed from the real ones, and put in the cache. Everything else is the real build.
"""

import argparse
import os
import random
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from benchmark_homes import arguments, embedded_threads, load_tasks, open_home
from measuring import KB, latencies, run_process

from kb import KnowledgeBase, Thread
from kb.home import Settings
from kb.indexing.cache import VectorCache
from kb.indexing.manifest import Manifest
from kb.indexing.segment import Segment
from kb.ranking.candidates import BY_VECTOR, allowed_rows
from kb.ranking.query import Query
from kb.ranking.request import Request

REPOS = 100
SECOND_SHARE, NOISE = 0.5, 0.2  # of the other thread's vector, and of a random unit vector


def recombined(real: list[Thread], parents: np.ndarray) -> Iterator[Thread]:
    for number, (first, second) in enumerate(parents.tolist()):
        a, b = real[first], real[second]
        yield Thread(
            id=f"scale/repo{number % REPOS}#{number}",
            title=f"{a.title} {number}",
            body=f"{a.body[: len(a.body) // 2]}\n{b.body[len(b.body) // 2 :]}",
            state=a.state,
            created_at=a.created_at,
        )


def fill_cache(base: KnowledgeBase, source: Path, vectors: np.ndarray, parents: np.ndarray) -> None:
    index, chance = base.home.index, np.random.default_rng(1)
    shutil.copytree(source / "index/vectors", index / "vectors")
    for encoder in source.glob("index/parts/encoder-*"):
        shutil.copytree(encoder, index / "parts" / encoder.name, copy_function=os.link)
    with closing(VectorCache(index, Settings().model)) as cache:
        for name in Manifest.load(base.home).segments:
            rows = Segment(index / "parts" / name).rows
            first, second = parents[rows.keys - 1].T
            noise = chance.standard_normal((len(rows), vectors.shape[1]), np.float32) / vectors.shape[1] ** 0.5
            mixed = vectors[first] + SECOND_SHARE * vectors[second] + NOISE * noise
            cache.put([rows.text(row) for row in range(len(rows))], mixed / np.linalg.norm(mixed, axis=1)[:, None])


def make_home(options: argparse.Namespace, home: Path) -> None:
    with open_home(options.data, options.homes, "paddle") as paddle:
        real, vectors = embedded_threads(paddle)
    parents = np.random.default_rng(0).integers(len(real), size=(options.threads, 2))
    with KnowledgeBase.open(home, create=True) as base:
        base.add(recombined(real, parents))
        print(
            "| keyword build | {:.0f} s | {:.0f} MB |".format(
                *run_process([*KB, "index", "--no-vectors", "--home", home])
            ),
            flush=True,
        )
        fill_cache(base, options.homes / "paddle", vectors, parents)
    print("| FAISS build | {:.0f} s | {:.0f} MB |".format(*run_process([*KB, "index", "--home", home])), flush=True)


def update(home: Path) -> None:
    with KnowledgeBase.open(home) as base:
        edited = islice(base.threads("scale/repo0"), 0, 1000, 100)
        base.add([replace(thread, title=f"{random.random()} {thread.title}") for thread in edited])
    print(
        "| `kb index` after 10 edits, with their vectors | {:.2f} s | {:.0f} MB |".format(
            *run_process([*KB, "index", "--home", home])
        )
    )


def recall(home: Path, queries: list[str]) -> None:
    """Of the exact ten nearest vectors, the share that the approximate index returns among its first ten."""
    with KnowledgeBase.open(home) as base:
        opened = base._ready().opener.current()
        index, dense = opened.index, opened.index.dense()
        texts = [Query.read(query, opened.splitter).report.condensed() for query in queries]
        asked = dense.encoder.embed(texts, query=True) - dense.mean
        exact = np.concatenate([vectors.exact.astype(np.float32) @ asked.T for vectors in dense.segments]).T
        for count in (0, 50, 10, 3, 1):
            allowed = allowed_rows(index, base._store, Request("", repos=tuple(f"scale/repo{n}" for n in range(count))))
            shares = [
                np.isin(
                    np.argpartition(np.where(allowed, -scores, np.inf), 10)[:10],
                    index.nearest(dense, vector, allowed, BY_VECTOR)[:10],
                ).mean()
                for vector, scores in zip(asked, exact, strict=True)
            ]
            print(f"| recall@10, filter passing {allowed.mean():.0%} | {np.mean(shares):.3f} |", flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--threads", type=int, default=100_000)
    parser.add_argument("--search", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--build-only", action="store_true", help="make the home, which a later run reuses")
    options = parser.parse_args()
    queries = [task.request.text for task in load_tasks(options.data, "paddle")]
    if options.search:  # in a process of its own, for its memory
        with KnowledgeBase.open(options.search) as base:
            (options.homes / "latency.txt").write_text(latencies(base.search, queries))
        return
    home = options.homes / f"scale-{options.threads}"
    if not home.exists():
        make_home(options, home)
    if options.build_only:
        return
    for each in (options.homes / "paddle", home):
        _, peak = run_process([sys.executable, __file__, options.data, options.homes, "--search", each])
        print(
            f"| warm search, {each.name} | {(options.homes / 'latency.txt').read_text()} | {peak:.0f} MB |", flush=True
        )
    update(home)
    recall(home, queries + [task.request.text for task in load_tasks(options.data, "rust")[::10]])


if __name__ == "__main__":
    main()
