"""What the API and the page share: the arguments of their routes, their refusals, and their calls to the library."""

import asyncio
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any, ParamSpec, TypeVar

from fastapi.exceptions import RequestValidationError
from prometheus_client import CollectorRegistry, Counter
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from kb.base import KnowledgeBase
from kb.display.phrases import without_flags
from kb.errors import InputError, KbError, NotFoundError
from kb.hits import Hits
from kb.language import Language, in_language, say
from kb.limits import MAX_HITS
from kb.printable import one_line, printable
from kb.problems.problem import ItemKind, Verdict

# A search is bound by the processor, and every thread that has ever searched keeps memory of its own.
_WORKERS = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "kb-search")

P = ParamSpec("P")
T = TypeVar("T")
# JSON can carry half a surrogate pair, which neither the store nor a reply can hold.
Name = Annotated[str, AfterValidator(printable)]


def language_of(request: Request) -> Language | None:
    """The language that a request asks for: in its body, once a route has read that, or else in its address."""
    return "zh" if (getattr(request.state, "lang", None) or request.query_params.get("lang")) == "zh" else None


def refusal(
    request: Request, status: int, sentence: str | Exception, headers: Mapping[str, str] | None = None
) -> Response:
    detail = one_line(in_language(sentence, language_of(request)))
    is_for_page = request.scope["path"].startswith("/page/")
    return JSONResponse({"detail": without_flags(detail) if is_for_page else detail}, status, headers)


async def _kb_error(request: Request, error: KbError) -> Response:
    status = 404 if isinstance(error, NotFoundError) else 422 if isinstance(error, InputError) else 503
    return refusal(request, status, error)


async def _http_error(request: Request, error: HTTPException) -> Response:
    sentence = error.detail
    if isinstance(error.__cause__, UnicodeDecodeError):
        sentence = say("The body is not UTF-8; send the JSON in that encoding.")
    return refusal(request, error.status_code, sentence, error.headers)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """Names the first bad argument. FastAPI's own reply would repeat the whole body."""
    first = error.errors()[0]
    if len(first["loc"]) < 2 or first["type"] == "json_invalid":
        sentence = 'The body is not a JSON object; send {"text": "..."} with Content-Type: application/json.'
    else:
        sentence = f"{one_line(str(first['loc'][1]), 80)}: {first['msg']}; /openapi.json describes the arguments."
    return refusal(request, 422, sentence)


async def _gone(request: Request, error: ClientDisconnect) -> Response:
    """Nobody reads this; it keeps a cancelled upload out of the log."""
    return refusal(request, 400, "The body ended early; send it again.")


HANDLERS: dict[Any, Any] = {
    KbError: _kb_error,
    HTTPException: _http_error,
    RequestValidationError: _invalid,
    ClientDisconnect: _gone,
}


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not quietly widen a search

    def for_library(self, *left_out: str) -> dict[str, Any]:
        """As keyword arguments. `lang` only concerns how the result is shown."""
        return self.model_dump(exclude={"lang", *left_out})


class Search(Arguments):
    """The arguments of `KnowledgeBase.search`."""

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
    judge: bool = Field(False, description="Let the home's judge choose the fixes, which sends it the text.")
    lang: Language | None = Field(None, description="The language of notes and reasons. Default: English.")

    @field_validator("repos", "labels", "exclude")
    @classmethod
    def _printable(cls, names: list[str] | str | None) -> list[str]:
        return [printable(name) for name in ([names] if isinstance(names, str) else names or ())]


class Top(Arguments):
    """The arguments of `KnowledgeBase.top`."""

    k: int = Field(20, description=f"How many problems, up to {MAX_HITS}.")
    repos: list[str] = Field([], description="Only these repositories. Repeatable.")
    since: str | None = Field(None, description="Count only threads created at or after this ISO 8601 time.")
    unanswered: bool = False
    lang: Language | None = Field(None, description="The language of reasons. Default: English.")


class Triage(Arguments):
    """The arguments of `KnowledgeBase.triage`."""

    k: int = Field(50, description=f"How many items, up to {MAX_HITS}.")
    repos: list[str] = Field([], description="Only these repositories. Repeatable.")
    kind: ItemKind | None = None
    decided: bool = Field(False, description="List the items that have a verdict instead.")
    lang: Language | None = Field(None, description="The language of evidence. A reply is in its issue's own.")


class Decision(Arguments):
    """The arguments of `KnowledgeBase.set_verdict`."""

    id: Name
    verdict: Verdict | None = Field(description="null takes it back.")
    repos: list[Name] = Field([], description="Those that the item was listed for.")


class Answered(Arguments):
    """The arguments of `KnowledgeBase.answer`."""

    id: Name | None = Field(None, description="The thread to correct; or else give `error`.")
    error: Name | None = None
    repo: Name | None = None
    setup: Name | None = None
    comment: Name | None = None
    text: str | None = None
    none: bool = False
    reset: bool = False
    undo: bool | int = False


async def in_worker(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call the library in another thread, so that the event loop stays free."""
    return await asyncio.wrap_future(_WORKERS.submit(work, *args, **kwargs))


class Searches:
    """Runs the searches of the API and of the page, and counts them for Prometheus."""

    def __init__(self, base: KnowledgeBase, registry: CollectorRegistry) -> None:
        self._base = base
        self._counter = Counter("kb_searches", "Searches, by what they found.", ["result"], registry=registry)

    async def run(self, request: Request, arguments: Search) -> Hits:
        request.state.lang = arguments.lang
        settings = self._base.home.settings()
        if arguments.judge and not settings.judge_url:
            raise HTTPException(403, say("This server has no judge; set `judge_url` in its home's kb.toml."))
        if arguments.live and not settings.live:
            raise HTTPException(
                403, say("This server sends nothing to GitHub; set `live = true` in its home's kb.toml.")
            )
        search = partial(self._base.search, **arguments.for_library())
        # A judge may think for a minute, and must not keep the other searches from their few workers.
        hits = await (asyncio.to_thread(search) if arguments.judge else in_worker(search))
        self._counter.labels("confident" if hits.at_least("same") else "loose" if hits else "none").inc()
        return hits
