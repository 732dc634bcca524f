"""Time kb beside the stock stack and txtai: same model, same corpus (Paddle), one run. Run it on an idle machine.

    python scripts/bench_speed.py DATA HOMES [--only cold warm build full]
    python scripts/bench_speed.py DATA HOMES --device cuda [--model FOLDER]

Needs the peers (see peers.py), typer for the start-up yardstick, and a POSIX system for peak memory.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import peers
from benchmark_homes import arguments, corpus_files, embedded_threads, load_tasks, open_home, raw_text
from measuring import KB, latencies, run_process, seconds

from kb import KnowledgeBase, Thread
from kb.home import Settings

QUERIES = {"English": "RuntimeError: CUDA out of memory", "Chinese": "训练的时候显存不足，程序直接退出"}
BUILD_SAMPLE, PEER_SAMPLE = 2_000, 200  # threads; the peers would need hours for the whole corpus


def report_process(name: str, command: Sequence[object], runs: int) -> None:
    run_process(command)  # brings its files into the page cache
    times, peaks = zip(*(run_process(command) for _ in range(runs)), strict=True)
    print(f"| {name} | {statistics.median(times):.3f} s | {max(peaks):.0f} MB |", flush=True)


def report_build(name: str, count: int, work: Callable[[], object]) -> None:
    print(f"| build of {count:,}, {name} | {count / seconds(work):.1f} threads/s |", flush=True)


def peer_indexes(options: argparse.Namespace) -> tuple[Path, Path]:
    """Filled with kb's vectors: a flat search takes as long whatever they hold, and their own take long to make."""
    with KnowledgeBase.open(options.homes / "paddle") as base:
        threads, vectors = embedded_threads(base)
    return peers.prepare(options.homes, "timed", options.model, [raw_text(thread) for thread in threads], vectors)


def cold(options: argparse.Namespace, threads: list[Thread]) -> None:
    home = ["--home", options.homes / "paddle"]
    folders = peer_indexes(options)
    for language, query in QUERIES.items():
        report_process(f"kb search, {language}", [*KB, "search", query, *home], 9)
        for peer, folder in zip(("stock", "txtai"), folders, strict=True):
            report_process(
                f"{peer}, {language}", [sys.executable, peers.__file__, peer, folder, options.model, query], 3
            )
    with subprocess.Popen([*KB, "serve", "--port", "0", *home], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not (options.homes / "paddle/index/server.json").exists():
                time.sleep(0.1)
            for language, query in QUERIES.items():
                report_process(f"kb search with a server, {language}", [*KB, "search", query, *home], 9)
        finally:
            server.terminate()
    report_process("import typer", [sys.executable, "-c", "import typer"], 15)
    for command in (["--help"], ["status", *home], ["show", threads[0].id, *home]):
        report_process(f"kb {command[0]}", [*KB, *command], 15)


def warm(options: argparse.Namespace, threads: list[Thread]) -> None:
    queries = [task.request.text for task in load_tasks(options.data, "paddle")]
    stock, txtai = peer_indexes(options)
    with KnowledgeBase.open(options.homes / "paddle") as base:
        searches = {
            "kb": base.search,
            "stock": peers.Stock(stock, options.model).rank,
            "txtai": peers.load_txtai(txtai).search,
        }
        for name, search in searches.items():
            print(f"| warm search, {name} | {latencies(search, queries)} |", flush=True)


def build(options: argparse.Namespace, threads: list[Thread]) -> None:
    """From nothing to a searchable index. Only kb pays for loading the model, and for exporting its query encoder."""
    sample = threads[:: len(threads) // BUILD_SAMPLE][:BUILD_SAMPLE]
    texts = [raw_text(thread) for thread in sample[:: BUILD_SAMPLE // PEER_SAMPLE]]
    peers.stock_model(options.model)  # cached, so that it is loaded before the clock starts
    txtai = peers.new_txtai(options.model)
    with tempfile.TemporaryDirectory() as folder, KnowledgeBase.open(Path(folder, "kb"), create=True) as base:
        stock = Path(folder, "stock")
        report_build("stock", len(texts), lambda: peers.Stock.save(stock, texts, peers.encode(options.model, texts)))
        report_build("txtai", len(texts), lambda: txtai.index(texts))
        report_build("kb", len(sample), lambda: (base.add(sample), base.build(model=options.model, device="cpu")))


def full(options: argparse.Namespace, threads: list[Thread]) -> None:
    """The whole corpus through the command: keywords, then vectors, then again with nothing to do."""
    home = options.homes / "full"
    shutil.rmtree(home, ignore_errors=True)
    index = ["index", "--model", options.model, "--device", options.device]
    steps = {
        "import and keywords": ["import", *corpus_files(options.data, "paddle"), "--no-vectors"],
        "vectors": index,
        "again": index,
    }
    for name, command in steps.items():
        took, peak = run_process([*KB, *command, "--home", home])
        print(f"| {len(threads):,} threads, {name} | {took:.1f} s | {peak:.0f} MB |", flush=True)


def gpu(options: argparse.Namespace, threads: list[Thread]) -> None:
    from kb.encoding.model import Embedder, load_model
    from kb.indexing.rows import report_of

    raw, condensed = [raw_text(t) for t in threads], [report_of(t).condensed() for t in threads]
    stock, ours = peers.stock_model(options.model, options.device), Embedder(load_model(options.model), options.device)
    runs: dict[str, Callable[[], object]] = {
        "stock encode": lambda: stock.encode(raw),
        "stock encode, batches of 256": lambda: stock.encode(raw, batch_size=256),
        "stock encode of kb's condensed texts": lambda: stock.encode(condensed),
        "kb": lambda: list(ours.rounds(condensed)),
    }
    for name, work in runs.items():
        took = statistics.median(seconds(work) for _ in range(3))
        print(f"| {name} | {len(threads) / took:,.0f} threads/s |", flush=True)
    exact = load_model(options.model).encode(condensed[::60], normalize_embeddings=True)
    print(f"| lowest cosine to the CPU's float32 | {np.sum(exact * ours.embed(condensed[::60]), axis=1).min():.5f} |")


def main() -> None:
    sections = {section.__name__: section for section in (cold, warm, build, full, gpu)}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=sections)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model", default=Settings().model)
    options = parser.parse_args()
    chosen = options.only or (["cold", "warm", "build", "full"] if options.device == "cpu" else ["gpu", "full"])
    if {"cold", "warm"} & set(chosen):
        open_home(options.data, options.homes, "paddle").close()
    with KnowledgeBase.open(options.homes / "paddle", create=True) as base:
        base.import_path(*corpus_files(options.data, "paddle"))
        threads = list(base.threads())
    for name in chosen:
        sections[name](options, threads)


if __name__ == "__main__":
    main()
