"""The bodies of requests and replies, as OpenAPI describes them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from kb.display.catalogue import Language
from kb.display.printable import printable
from kb.limits import MAX_HITS
from kb.problems.problem import Problem
from kb.results import Hit, Note


class Search(BaseModel):
    """The arguments of `KnowledgeBase.search`."""

    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not quietly widen a search

    text: str = Field(description="An error, a log or a few words.")
    k: int = Field(5, description=f"How many hits, up to {MAX_HITS}.")
    repos: list[str] | str | None = None
    labels: list[str] | str | None = None
    since: str | None = Field(None, description="Only threads created at or after this ISO 8601 time.")
    before: str | None = Field(None, description="Only threads created before this ISO 8601 time.")
    exclude: list[str] | str | None = Field(None, description="Ids or URLs of threads to leave out.")
    resolved_only: bool = True
    explain: bool = False
    live: bool | None = Field(
        None, description="Also ask GitHub. The home's setting is the default, and must allow it."
    )
    lang: Language | None = Field(None, description="The language of notes and reasons. Default: English.")

    @field_validator("repos", "labels", "exclude")
    @classmethod
    def _printable(cls, names: list[str] | str | None) -> list[str]:
        """JSON can carry half a surrogate pair, which neither the store nor a reply can hold."""
        return [printable(name) for name in ([names] if isinstance(names, str) else names or ())]

    def options(self) -> dict[str, Any]:
        """What the library takes after the text."""
        return self.model_dump(exclude={"text", "lang"})


class Found(BaseModel):
    """What `kb search --json` prints."""

    hits: list[Hit]
    notes: list[Note]
    error: list[str] | None = Field(None, description="The error lines of the query; only with `explain`.")


class Top(BaseModel):
    """The arguments of `KnowledgeBase.top`."""

    model_config = ConfigDict(extra="forbid")

    k: int = Field(20, description=f"How many problems, up to {MAX_HITS}.")
    repos: list[str] = Field([], description="Only these repositories. Repeatable.")
    since: str | None = Field(None, description="Count only threads created at or after this ISO 8601 time.")
    unanswered: bool = False
    lang: Language | None = Field(None, description="The language of reasons. Default: English.")


class Problems(BaseModel):
    """What `kb top --json` prints."""

    problems: list[Problem]


class Refusal(BaseModel):
    detail: str = Field(description="One sentence: the cause and the next step.")
