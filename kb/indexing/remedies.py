"""A thread's remedies as the index stores them. A remedy is a comment that tells someone what to do.

`discussion.py` finds them at indexing. A search weighs them, and folds those that say the same into one `Fix`.
"""

import json
import zlib
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from kb.answers.model import ROLES
from kb.arrays import Array
from kb.text.setup import Setup

_REMEMBERED_THREADS = 1_000

# Where a word stands, one bit each: in the comment, its summary, its question, or the problem that it is for.
# TYPED marks what the summary has a reader type, whole: a setting with its value, a flag or a name in code.
SAID, SUMMARY, ASKED, PROBLEM, TYPED = 1, 2, 4, 8, 16
# What is known of a remedy whoever asks. A role is the chance that the comment does that; "?" is a question mark.
TRAITS = (
    *("is_answer", "answer_confidence", "beats_none", "reads_as_answer", "place", "worked", "failed"),
    *("replies_to_error", "refuses", "?", *ROLES),
)


class Remedy(NamedTuple):
    position: int  # in the thread, as `answer_at` takes it
    checksum: int  # of the comment's text, which may have been edited since
    summary: str
    time: float | None
    fixed_in: str | None
    error: str  # the error that it replies to, where that was raised mid-thread
    setup: Setup  # of whoever it is for
    named: Setup  # what it names itself
    worked_on: Setup  # of those who report that it worked
    offer: float  # the chance that it offers something
    confirms: int | None = None  # the position of the comment whose advice it reports to have worked


def checksum_of(text: str) -> int:
    return zlib.crc32(text.encode())


class Remedies(NamedTuple):
    """The remedies of one thread, as the index keeps them."""

    thread_id: str
    own: dict[str, Any]  # how the thread ended, for `Own.from_json`
    setup: Setup  # of its report
    cited: list[int]  # `id_hash` of the threads that it sends a reader to
    each: list[Remedy]
    traits: Array  # a row for each remedy, a column for each of TRAITS
    term_counts: Array  # how many of `terms` each has
    terms: Array
    places: Array  # for each of `terms`: where it stands
    is_indexed: bool = False  # read from the index, where each has a vector

    def to_bytes(self) -> bytes:
        values = [self.thread_id, self.own, self.setup, self.cited, self.each, self.term_counts.tolist()]
        head = json.dumps(values, separators=(",", ":")).encode()
        return b"".join([head, b"\0", self.traits.tobytes(), self.terms.tobytes(), self.places.tobytes()])

    @staticmethod
    @lru_cache(_REMEMBERED_THREADS)
    def from_bytes(data: bytes) -> "Remedies":
        """Read them back. The same few threads come close to many queries, so the latest are remembered."""
        head, _, rest = data.partition(b"\0")
        thread_id, own, setup, cited, each, counts = json.loads(head)
        traits = np.frombuffer(rest, np.float16, len(each) * len(TRAITS)).reshape(-1, len(TRAITS))
        terms = np.frombuffer(rest, np.uint32, sum(counts), traits.nbytes)
        return Remedies(
            thread_id=thread_id,
            own=own,
            setup=_setup(setup),
            cited=cited,
            each=[_remedy(values) for values in each],
            traits=traits,
            term_counts=np.array(counts, np.int64),
            terms=terms,
            places=np.frombuffer(rest, np.uint8, len(terms), traits.nbytes + terms.nbytes),
            is_indexed=True,
        )


def _setup(lists: list[list[str]]) -> Setup:
    return Setup(*map(tuple, lists))


def _remedy(values: list[Any]) -> Remedy:
    *first, setup, named, worked_on, offer, confirms = values
    return Remedy._make([*first, _setup(setup), _setup(named), _setup(worked_on), offer, confirms])
