"""Cutting Chinese into words with jieba.

By default rjieba, jieba's port to Rust, does the cutting. Its whole dictionary takes a tenth of a second and 30 MB to
load, which every Chinese search from the command line would pay. But only the entries that occur in a text bear on how
it is cut. So we start with an empty dictionary, and add entries from jieba's sorted file as texts need them.
"""

import importlib.util
import io
import mmap
import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

# A word's chance is its share of the total frequency. To keep that total, one entry that is in no Chinese text holds
# the frequency of all those that have not been added.
_TOTAL_FREQUENCY = 60_101_967
_REST = "rest"
_FIRST_SORTED = "\n一 ".encode()  # The entries before this one have Latin letters or digits.


def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return Path(spec.origin).parent


def _empty_rjieba() -> Any:
    """Importing the package would load the whole dictionary, so this loads only its compiled module."""
    spec: Any = PathFinder.find_spec("rjieba.rjieba", [str(_folder_of("rjieba"))])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Jieba.empty()


class _Cutter:
    """rjieba with as much of the dictionary as the texts so far have needed."""

    def __init__(self) -> None:
        with (_folder_of("jieba") / "dict.txt").open("rb") as file:
            self._file = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._sorted = range(self._file.find(_FIRST_SORTED), len(self._file) - 1)
        self._lines_of = cache(self._find_lines)
        self._jieba = _empty_rjieba()
        self._added: set[str] = set()  # Only starts that have entries are kept, so the dictionary bounds this set.
        self._rest = _TOTAL_FREQUENCY
        self._lock = threading.Lock()  # rjieba refuses new entries while it cuts.

    def cut(self, run: str) -> list[str]:
        # An entry that occurs in the run is one of its characters, or starts with two of them.
        starts = {f"{character} " for character in run} | {run[at : at + 2] for at in range(len(run) - 1)}
        with self._lock:
            for start in starts - self._added:
                if entries := dict(self._entries(start)):
                    for word, frequency in entries.items():
                        self._jieba.add_word(word, frequency, None)
                    self._rest -= sum(entries.values())
                    self._added.add(start)
            self._jieba.add_word(_REST, self._rest, None)
            return list(self._jieba.cut(run))

    def _entries(self, start: str) -> Iterator[tuple[str, int]]:
        """The word and the frequency in each line that starts with these two characters."""
        lines, wanted = self._lines_of(start[0]), f"\n{start}".encode()
        at = lines.find(wanted)
        while at >= 0:
            end = lines.index(b"\n", at + 1)
            word, frequency, _ = lines[at:end].split()
            yield word.decode(), int(frequency)
            at = lines.find(wanted, end)

    def _find_lines(self, character: str) -> bytes:
        """The lines that start with a character, between line ends. The file is in order only by first characters."""
        wanted = character.encode()

        def first_character(at: int) -> bytes:
            line = self._file.rfind(b"\n", 0, at + 1) + 1
            return self._file[line : line + len(wanted)]

        start, end = (find(self._sorted, wanted, key=first_character) for find in (bisect_left, bisect_right))
        return self._file[self._sorted.start + start : self._sorted.start + end + 1]


_shared_cutter = cache(_Cutter)
if hasattr(os, "register_at_fork"):
    # Another thread may be cutting at the fork, and would never release the lock in the child.
    os.register_at_fork(after_in_child=_shared_cutter.cache_clear)


def cut_chinese(run: str) -> list[str]:
    """The words of an unbroken run of Chinese characters."""
    return _shared_cutter().cut(run)


def python_cutter(user_words: str) -> Callable[[str], list[str]]:
    """Like `cut_chinese`, but by jieba itself, which is slower and takes a user's dictionary."""
    import jieba

    cutter = jieba.Tokenizer()
    # The dictionary is built here because jieba's own start-up logs, and trusts a cache in the shared temporary folder.
    cutter.FREQ, cutter.total = cutter.gen_pfdict(cutter.get_dict_file())
    cutter.initialized = True
    cutter.load_userdict(io.StringIO(user_words))
    return lambda run: list(cutter.cut(run))
