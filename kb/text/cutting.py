"""Cutting Chinese with rjieba, here or in a process of its own.

Loading its dictionary holds the interpreter for a quarter of a cold search. Another process does that meanwhile.
"""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_CUTTER = """
import rjieba, sys
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(" ".join(rjieba.cut(line.decode().strip())).encode() + b"\\n")
    sys.stdout.flush()
"""
_aside: list[subprocess.Popen[bytes]] = []
_lock = threading.Lock()


@contextmanager
def cutting_aside() -> Iterator[None]:
    """For a command that is about to import the search, and ends after it."""
    command = [sys.executable, "-P", "-c", _CUTTER]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    _aside.append(process)
    try:
        yield
    finally:
        _aside.remove(process)
        process.kill()
        process.communicate()


def cut(run: str) -> list[str]:
    """The words of a run of Chinese characters."""
    for process in _aside[-1:]:
        with _lock, suppress(OSError):
            if process.stdin and process.stdout:
                process.stdin.write(f"{run}\n".encode())
                process.stdin.flush()
                if (line := process.stdout.readline()).endswith(b"\n"):
                    return line.decode().split()
    import rjieba

    return list(rjieba.cut(run))
