"""What one search returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, overload

from kb.display.listing import Listing, listed
from kb.errors import InputError
from kb.language import Language, say
from kb.results import GRADES, Fix, Grade, Hit, Note, to_json
from kb.text.language import language_of


@dataclass(frozen=True)
class Hits(Sequence[Hit]):
    """The closest threads, best first, and beside them the fixes that are worth trying."""

    _hits: tuple[Hit, ...] = ()
    notes: tuple[Note, ...] = ()
    error: tuple[str, ...] | None = None  # the error lines found in the query; only with `explain`
    fixes: tuple[Fix, ...] = ()  # at most eight, best first, whatever `k` is
    # About fifteen fixes, doubtful ones too, for a judge or an agent to choose from. Only with `shortlist`.
    shortlist: tuple[Fix, ...] = field(default=(), compare=False, repr=False)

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
        """Only the hits of that grade or a better one. With "same", also only the fixes that their threads give."""
        if grade not in GRADES:
            raise InputError(say("A grade is 'same', 'related' or 'weak', not {grade!r}.", grade=grade))
        kept = {hit.id: hit for hit in self if GRADES.index(hit.grade) <= GRADES.index(grade)}
        fixes = tuple(fix for fix in self.fixes if grade != "same" or kept.keys() & fix.threads)
        return replace(self, _hits=tuple(kept.values()), fixes=fixes)

    def to_dict(self, *, lang: Language | None = None) -> dict[str, Any]:
        """The JSON that `kb search --json` prints."""
        values = {
            "fixes": to_json(self.fixes, lang),
            "hits": [hit.to_dict(lang=lang) for hit in self],
            "notes": to_json(self.notes, lang),
        }
        if self.error is not None:
            values["error"] = list(self.error)
        return values

    def to_markdown(
        self, query: str, *, grade: Grade = "related", max_chars: int | None = None, lang: Language | None = None
    ) -> str:
        """A reply for a chat, in `lang` or else as `query` is written: the fixes and the threads that have the error.

        The `grade` "same" keeps only what comes from a confident hit, and "weak" adds every hit.
        """
        from kb.display.reply import MarkdownWriter, reply

        writer = MarkdownWriter(lang or language_of(query), inert=False)
        return reply(writer, self._listing(grade), self.notes, max_chars)

    def to_text(
        self, query: str, *, grade: Grade = "related", max_chars: int | None = None, lang: Language | None = None
    ) -> str:
        """`to_markdown` for a chat that shows plain text."""
        from kb.display.reply import PlainWriter, reply

        return reply(PlainWriter(lang or language_of(query)), self._listing(grade), self.notes, max_chars)

    def _listing(self, grade: Grade) -> Listing:
        # By default a reply lists what the command line does, which leaves out most hits that are merely related.
        return listed(self.at_least(grade).fixes, self, None if grade == "related" else grade)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(
            tuple(Hit.from_dict(hit) for hit in values["hits"]),
            tuple(Note(**note) for note in values["notes"]),
            tuple(values["error"]) if "error" in values else None,
            tuple(Fix.from_dict(fix) for fix in values["fixes"]),
        )
