"""What the library returns."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from typing import Any, Literal, Self

from kb.language import Language, in_language
from kb.threads import Thread, time_text, to_time

Resolution = Literal["answered", "fixed", "duplicate", "closed", "open", "unknown"]
Grade = Literal["same", "related", "weak"]
GRADES: tuple[Grade, ...] = ("same", "related", "weak")  # the best first

# Called with the stage's name, how much of it is done, and its size when that is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(stage: str, done: int, total: int | None) -> None:
    """The `Progress` of a caller who wants none."""


def to_json(value: Any, language: Language | None) -> Any:
    """A result as JSON values, with kb's own phrases in `language`."""
    if is_dataclass(value):
        return {each.name: to_json(getattr(value, each.name), language) for each in fields(value)}
    if isinstance(value, tuple):
        return [to_json(item, language) for item in value]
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
        return dict(to_json(self, lang))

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
    same_error: bool = False  # it is about the query's very error, whatever its grade
    differences: tuple[str, ...] = ()  # between its error and the query's, a short sentence each
    created_at: datetime | None = None
    versions: tuple[str, ...] = ()  # the set-up that its report names, such as "RX 6600" and "torch 2.4.0"
    version_note: str | None = None  # how those, or the answer's, compare with the query's
    should_have_fix: bool = False  # the asker's version is that of the answer's fix or later
    # What each ranking signal added to the score; only with `explain`. The names may change between releases.
    signals: Mapping[str, float] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.confident != (self.grade == "same"):
            object.__setattr__(self, "grade", "same" if self.confident else "related")

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        values = dict(to_json(self, lang))
        if self.signals is None:
            del values["signals"]
        return values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        answer = values["answer"] and Answer.from_dict(values["answer"])
        lists = {name: tuple(values.get(name, ())) for name in ("duplicates", "differences", "versions")}
        return cls(**{**values, **lists, "answer": answer, "created_at": to_time(values.get("created_at"))})


@dataclass(frozen=True, kw_only=True)
class Fix:
    """One remedy to try, in the words of the comment that states it best."""

    answer: Answer  # it need not be its thread's own answer
    summary: str  # the author's own words that say what to do
    title: str  # of that comment's thread
    threads: tuple[str, ...]  # the ids of the threads that give this remedy, that comment's first
    setups: tuple[str, ...] = ()  # the cards, systems and versions on which it is reported to have worked
    last_at: datetime | None = None  # when it was last given
    confidence: float = 0.0  # the chance that it helps this asker
    version_note: str | None = None  # how the version that has the fix compares with the asker's
    should_have_fix: bool = False  # the asker's version is that one or later, so upgrading is no help
    own: bool = False  # the project's own answer to this problem

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        return dict(to_json(self, lang))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        lists = {name: tuple(values[name]) for name in ("threads", "setups")}
        parts = {"answer": Answer.from_dict(values["answer"]), "last_at": to_time(values["last_at"])}
        return cls(**{**values, **lists, **parts})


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
