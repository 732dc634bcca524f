"""Measure that importing ten times the rows costs about ten times the CPU time, and about the same memory.

Usage: python scripts/bench_import.py [--rows N] [FORMAT...]

Each import runs in a process of its own, on generated threads of about 2 kB with three comments. Needs Linux.
"""

import argparse
import csv
import gzip
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kb.sources.exporting import write_parquet
from kb.sources.importing import import_paths
from kb.sources.shapes.rest import thread_from_rest
from kb.store import Store

COMMENTS = 3


def issues(rows: int) -> Iterator[dict[str, Any]]:
    noise = random.Random(0)
    for number in range(1, rows + 1):
        url = f"https://github.com/acme/loom/issues/{number}"
        post = {"user": {"login": "asker"}, "created_at": "2024-01-02T03:04:05Z"}
        comments = [
            post | {"id": number * COMMENTS + n, "issue_url": url, "body": noise.randbytes(100).hex(" ")}
            for n in range(COMMENTS)
        ]
        body = noise.randbytes(350).hex(" ")
        yield post | {"html_url": url, "title": f"Failure {number}", "body": body, "comment_data": comments}


def write_lines(path: Path, rows: int) -> None:
    with gzip.open(path, "wt", encoding="utf-8", compresslevel=1) as file:
        file.writelines(json.dumps(issue) + "\n" for issue in issues(rows))


def write_array(path: Path, rows: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(("," if place else "[") + json.dumps(issue) for place, issue in enumerate(issues(rows)))
        file.write("]")


def write_split(path: Path, rows: int) -> None:
    """The comments sort, and so are read, before their issues."""
    path.mkdir()
    with (
        (path / "comments.jsonl").open("w", encoding="utf-8") as comments,
        (path / "issues.jsonl").open("w", encoding="utf-8") as threads,
    ):
        for issue in issues(rows):
            comments.writelines(json.dumps(comment) + "\n" for comment in issue.pop("comment_data"))
            threads.write(json.dumps(issue) + "\n")


def write_csv(path: Path, rows: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["URL", "Title", "Description", "Created", *["Comment"] * COMMENTS])
        for issue in issues(rows):
            comments = [comment["body"] for comment in issue["comment_data"]]
            writer.writerow([issue["html_url"], issue["title"], issue["body"], issue["created_at"], *comments])


WRITERS = {
    "jsonl.gz": write_lines,
    "array": write_array,
    "split": write_split,
    "csv": write_csv,
    "parquet": lambda path, rows: write_parquet(map(thread_from_rest, issues(rows)), path),
}


def import_once(path: Path) -> None:
    store = Store(path.with_name("threads.sqlite"))
    start = time.process_time()
    report = import_paths(store, [path])
    seconds = time.process_time() - start
    # Unlike getrusage's peak, this one does not inherit the parent's.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))[0]
    print(json.dumps([report.added, store.comment_count(), seconds, int(peak) / 1024]))


def measure(name: str, rows: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"dump.{name}"
        WRITERS[name](path, rows)
        added, comments, seconds, megabytes = json.loads(
            subprocess.check_output([sys.executable, __file__, "--import-once", path])
        )
    if (added, comments) != (rows, rows * COMMENTS):
        sys.exit(f"{name}: {added} threads and {comments} comments arrived from {rows} rows")
    return seconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(WRITERS), help=", ".join(WRITERS))
    parser.add_argument("--rows", type=int, default=10_000, help="the smaller size")
    parser.add_argument("--import-once", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.import_once:
        import_once(arguments.import_once)
        return
    sizes = (arguments.rows, 10 * arguments.rows)
    print(
        f"| format | CPU s, {sizes[0]:,} rows | {sizes[1]:,} rows | ratio | peak MB | at ten times |\n"
        + "|---" * 6
        + "|"
    )
    for name in arguments.formats:
        (time_1, peak_1), (time_10, peak_10) = (measure(name, rows) for rows in sizes)
        print(
            f"| {name} | {time_1:.1f} | {time_10:.1f} | {time_10 / time_1:.1f} | {peak_1:.0f} | {peak_10:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
