"""What a pack's members hold. docs/packs.md describes the format; a released one is never changed."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from kb.display.catalogue import say
from kb.errors import InputError
from kb.limits import MAX_RECORD_BYTES
from kb.packs.archive import Shelf, damaged
from kb.sources.exporting import thread_from_export
from kb.store.arrays import Array
from kb.threads import Thread, to_time

ABOUT, THREADS, PROBES, VECTORS, ENCODER = "about.json", "threads.jsonl", "probes.bin", "vectors.bin", "encoder/"
MAX_ENCODER_BYTES = 2_000_000_000
_MAX_SMALL_BYTES = 20_000_000  # of a member that is read whole
_MAX_DIMENSIONS = 16_384
_VECTORS_PER_BATCH = 2_000


def _small(shelf: Shelf, name: str) -> bytes:
    if name not in shelf.members or shelf.members[name].unpacked > _MAX_SMALL_BYTES:
        raise ValueError(name)
    return b"".join(shelf.pieces(name))


@dataclass(frozen=True, kw_only=True)
class About:
    threads: int
    repos: list[str]
    model: str | None = None  # a name to show and compare: a pack does not choose what kb loads
    dimensions: int = 0  # 0 without vectors
    synced: dict[str, dict[str, str]] = field(default_factory=dict)  # how far each repository was fetched
    resets: dict[str, str] = field(default_factory=dict)  # when a thread's correction was taken back

    def __post_init__(self) -> None:
        marks = [mark[name] for mark in self.synced.values() for name in ("api", "time")]
        are_texts = all(isinstance(each, str) for each in (*self.repos, *marks, self.model or ""))
        are_times = all(map(to_time, [*self.resets.values(), *(mark["time"] for mark in self.synced.values())]))
        are_counts = all(type(each) is int and each >= 0 for each in (self.threads, self.dimensions))
        if not (are_texts and are_times and are_counts and self.dimensions <= _MAX_DIMENSIONS):
            raise ValueError

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    @classmethod
    def read(cls, shelf: Shelf) -> Self:
        try:
            about = cls(**json.loads(_small(shelf, ABOUT)))
            json.dumps(asdict(about), ensure_ascii=False).encode()  # half a surrogate pair fits in no database
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, InputError):
            raise damaged(say("{name} cannot be read", name=ABOUT)) from None
        return about


def marks_of(synced: dict[str, dict[str, str]], repos: Sequence[str]) -> dict[str, dict[str, str]]:
    """Those repositories' sync marks. A mark is named `host/owner/repo`, or as its forum is."""
    names = {repo.lower() for repo in repos if repo}
    return {key: mark for key, mark in synced.items() if names & {key, key.partition("/")[2]}}


def read_threads(shelf: Shelf, about: About) -> Iterator[Thread]:
    number = 0
    lines = shelf.pieces(THREADS, MAX_RECORD_BYTES, lines=True) if THREADS in shelf.members else ()
    for number, line in enumerate(lines, 1):
        try:
            thread = thread_from_export(json.loads(line))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, InputError):
            raise damaged(say("its thread {number:,} cannot be read", number=number)) from None
        yield thread
    if number != about.threads:
        raise damaged(say("{name} does not unpack as listed", name=THREADS))


def read_probes(shelf: Shelf, about: About) -> Array:
    try:
        return np.frombuffer(_small(shelf, PROBES), "<f4").reshape(-1, about.dimensions)
    except ValueError:
        raise damaged(say("{name} cannot be read", name=PROBES)) from None


def _vector_record(dimensions: int) -> np.dtype[np.void]:
    return np.dtype([("key", "V16"), ("vector", "<f2", (dimensions,))])


def vector_bytes(keys: Sequence[bytes], vectors: Array) -> bytes:
    records = np.empty(len(keys), _vector_record(vectors.shape[1]))
    records["key"], records["vector"] = keys, vectors
    return records.tobytes()


def read_vectors(shelf: Shelf, about: About) -> Iterator[tuple[list[bytes], Array]]:
    """Batches of unit vectors, each with the hash of its text."""
    record = _vector_record(about.dimensions)
    size = shelf.members[VECTORS].unpacked if VECTORS in shelf.members else -1
    if size % record.itemsize or size > about.threads * record.itemsize:
        raise damaged(say("{name} cannot be read", name=VECTORS))
    for piece in shelf.pieces(VECTORS, _VECTORS_PER_BATCH * record.itemsize):
        records = np.frombuffer(piece, record, len(piece) // record.itemsize)
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(records["vector"].astype(np.float32), axis=1)
        if not np.allclose(lengths, 1, atol=0.01):
            raise damaged(say("{name} cannot be read", name=VECTORS))
        yield records["key"].tolist(), records["vector"]
