"""Clocks and scales for the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

KB = [sys.executable, "-m", "kb"]

# A child's peak memory starts at its parent's, so a small process of its own starts and measures it.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


def run_process(command: Sequence[object]) -> tuple[float, float]:
    """Its wall time in seconds and the peak resident megabytes of its largest process."""
    done = subprocess.run([sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{Path(str(command[0])).name} failed: {done.stderr}")
    took, peak = map(float, done.stdout.split())
    return took, peak


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def latencies(search: Callable[[str], object], queries: Sequence[str]) -> str:
    """The median and the 95th percentile, after a few searches to warm up."""
    for query in ("预热 warm up", *queries[:3]):
        search(query)
    median, p95 = np.percentile([1000 * seconds(lambda query=query: search(query)) for query in queries], [50, 95])
    return f"median {median:.1f} ms, p95 {p95:.1f} ms"
