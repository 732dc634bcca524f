"""What the library returns."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self, overload

from kb.threads import Thread

Resolution = Literal["answered", "fixed", "duplicate", "closed", "open", "unknown"]

# Called with the stage's name, how much of it is done, and its size when that is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(stage: str, done: int, total: int | None) -> None:
    """The `Progress` of a caller who wants none."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The comment that solved a thread, in its author's words."""

    body: str
    url: str | None
    author: str | None
    kind: Literal["accepted", "pinned", "confirmed", "inferred"]
    evidence: str
    thread_id: str

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class ResolvedThread(Thread):
    """A stored thread with how it ended."""

    resolution: Resolution = "unknown"
    answer: Answer | None = None


@dataclass(frozen=True)
class Note:
    """Something to know about a result: `code` is for programs, `message` for people."""

    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Hit:
    id: str
    url: str | None
    title: str
    repo: str | None
    resolution: Resolution
    fix_url: str | None
    answer: Answer | None
    snippet: str
    duplicates: tuple[str, ...]
    confidence: float
    confident: bool
    # What each ranking signal added to the score; only with `explain`. The names may change between releases.
    signals: Mapping[str, float] | None = field(default=None, hash=False)

    def to_dict(self) -> dict[str, Any]:
        values = {**asdict(self), "duplicates": list(self.duplicates)}
        if self.signals is None:
            del values["signals"]
        return values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        answer = values["answer"] and Answer(**values["answer"])
        return cls(**{**values, "answer": answer, "duplicates": tuple(values["duplicates"])})


@dataclass(frozen=True)
class Hits(Sequence[Hit]):
    """The hits of one search, best first."""

    _hits: tuple[Hit, ...] = ()
    notes: tuple[Note, ...] = ()
    error: tuple[str, ...] | None = None  # the error lines found in the query; only with `explain`

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | Sequence[Hit]:
        return self._hits[index]

    def __iter__(self) -> Iterator[Hit]:
        return iter(self._hits)

    def __len__(self) -> int:
        return len(self._hits)

    def to_dict(self) -> dict[str, Any]:
        """The JSON that `kb search --json` prints."""
        values: dict[str, Any] = {"hits": [hit.to_dict() for hit in self], "notes": [asdict(n) for n in self.notes]}
        if self.error is not None:
            values["error"] = list(self.error)
        return values

    def to_markdown(self, query: str) -> str:
        """A reply for a chat, in the language of `query`."""
        from kb.display.reply import to_markdown

        return to_markdown(self, query)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(
            tuple(Hit.from_dict(hit) for hit in values["hits"]),
            tuple(Note(**note) for note in values["notes"]),
            tuple(values["error"]) if "error" in values else None,
        )


@dataclass
class ImportReport:
    """What adding, importing or syncing did to the store."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    problems: list[str] = field(default_factory=list)  # where the first bad rows are, and what is wrong with each

    def include(self, other: "ImportReport") -> None:
        self.added += other.added
        self.updated += other.updated
        self.unchanged += other.unchanged
        self.removed += other.removed
        self.skipped += other.skipped
        self.problems += other.problems


@dataclass(frozen=True, kw_only=True)
class BuildReport:
    threads: int
    analysed: int  # threads that were new or had changed
    embedded: int  # vectors that were not in the cache
    imported: ImportReport  # from files dropped into corpus/
    notes: tuple[Note, ...] = ()
