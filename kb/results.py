"""What the library returns."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import datetime
from typing import Any, Literal, Self, overload

from kb.display.catalogue import Language, in_language, say
from kb.errors import InputError
from kb.threads import Thread, time_text, to_time

Resolution = Literal["answered", "fixed", "duplicate", "closed", "open", "unknown"]
Grade = Literal["same", "related", "weak"]
GRADES: tuple[Grade, ...] = ("same", "related", "weak")  # the best first

# Called with the stage's name, how much of it is done, and its size when that is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(stage: str, done: int, total: int | None) -> None:
    """The `Progress` of a caller who wants none."""


def _json(value: Any, language: Language | None) -> Any:
    """A result as JSON values, with kb's own phrases in `language`."""
    if is_dataclass(value):
        return {each.name: _json(getattr(value, each.name), language) for each in fields(value)}
    if isinstance(value, tuple):
        return [_json(item, language) for item in value]
    if isinstance(value, datetime):
        return time_text(value)
    return in_language(value, language) if isinstance(value, str) else value


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The comment that solved a thread, in its author's words."""

    body: str
    url: str | None
    author: str | None
    kind: Literal["curated", "accepted", "pinned", "confirmed", "inferred"]
    evidence: str
    thread_id: str
    confidence: float = 1.0  # the chance that this is the thread's answer
    created_at: datetime | None = None
    fixed_in: str | None = None  # the version that it says has the fix
    fix_at: int = 0  # where in `body` the part that fixes it begins
    follow_up: str | None = None  # what the asker says was needed besides

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        return dict(_json(self, lang))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{**values, "created_at": to_time(values.get("created_at"))})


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
    grade: Grade = "related"  # "same" exactly when `confident`
    differences: tuple[str, ...] = ()  # between its error and the query's, a short sentence each
    created_at: datetime | None = None
    versions: tuple[str, ...] = ()  # that its report names, such as "torch 2.4.0"
    version_note: str | None = None  # how those, or the answer's, compare with the query's
    # What each ranking signal added to the score; only with `explain`. The names may change between releases.
    signals: Mapping[str, float] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.confident != (self.grade == "same"):
            object.__setattr__(self, "grade", "same" if self.confident else "related")

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        values = dict(_json(self, lang))
        if self.signals is None:
            del values["signals"]
        return values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        answer = values["answer"] and Answer.from_dict(values["answer"])
        lists = {name: tuple(values.get(name, ())) for name in ("duplicates", "differences", "versions")}
        return cls(**{**values, **lists, "answer": answer, "created_at": to_time(values.get("created_at"))})


@dataclass(frozen=True)
class Hits(Sequence[Hit]):
    """The hits of one search, best first."""

    _hits: tuple[Hit, ...] = ()
    notes: tuple[Note, ...] = ()
    error: tuple[str, ...] | None = None  # the error lines found in the query; only with `explain`

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Hit | Self:
        return replace(self, _hits=self._hits[index]) if isinstance(index, slice) else self._hits[index]

    def __iter__(self) -> Iterator[Hit]:
        return iter(self._hits)

    def __len__(self) -> int:
        return len(self._hits)

    def at_least(self, grade: Grade) -> Self:
        """Only the hits of that grade or a better one."""
        if grade not in GRADES:
            raise InputError(say("A grade is 'same', 'related' or 'weak', not {grade!r}.", grade=grade))
        return replace(self, _hits=tuple(hit for hit in self if GRADES.index(hit.grade) <= GRADES.index(grade)))

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        """The JSON that `kb search --json` prints."""
        values = {"hits": [hit.to_dict(lang=lang) for hit in self], "notes": _json(self.notes, lang)}
        if self.error is not None:
            values["error"] = list(self.error)
        return values

    def to_markdown(
        self, query: str, *, grade: Grade = "related", max_chars: int | None = None, lang: Language | None = None
    ) -> str:
        """A reply for a chat, in `lang` or else as `query` is written, with the hits of at least that grade."""
        from kb.display.reply import to_markdown
        from kb.text.language import language_of

        return to_markdown(self.at_least(grade), lang or language_of(query), notes=self.notes, max_chars=max_chars)

    def to_text(
        self, query: str, *, grade: Grade = "related", max_chars: int | None = None, lang: Language | None = None
    ) -> str:
        """`to_markdown` for a chat that shows plain text."""
        from kb.display.reply import to_text
        from kb.text.language import language_of

        return to_text(self.at_least(grade), lang or language_of(query), notes=self.notes, max_chars=max_chars)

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
    device: str | None = None  # what embedded, such as "cpu", "cuda:0, cuda:1" or "ray"


@dataclass(frozen=True)
class Standing:
    mrr: float
    confidence_loss: float  # log loss: lower is better


@dataclass(frozen=True)
class Tuning:
    """What `tune` found, on the tasks that it held out."""

    fitted_on: int
    held_out: int
    before: Standing
    after: Standing

    @property
    def kept(self) -> bool:
        """Better in ranking or in confidence, and worse in neither."""
        before, after = self.before, self.after
        return after != before and after.mrr >= before.mrr and after.confidence_loss <= before.confidence_loss
