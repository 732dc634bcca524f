"""The HTTP API."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from pydantic import BaseModel, Field
from starlette.types import Lifespan

from kb.base import KnowledgeBase
from kb.language import Language
from kb.problems.problem import ItemKind, Problem, TriageItem, Verdict, WrittenAnswer
from kb.results import Fix, Hit, Note, ResolvedThread
from kb.server.guard import HEALTH, Access, Guard
from kb.server.link import CHALLENGE_HEADER, PROOF_HEADER, proof
from kb.server.page import STATIC, page_routes
from kb.server.service import HANDLERS, Answered, Decision, Search, Searches, Top, Triage, in_worker

MAX_BODY_BYTES = 10_000_000


# These five only describe the replies to OpenAPI.
class Found(BaseModel):
    """What `kb search --json` prints."""

    fixes: list[Fix]
    hits: list[Hit]
    notes: list[Note]
    error: list[str] | None = Field(None, description="The error lines of the query; only with `explain`.")


class Problems(BaseModel):
    """What `kb top --json` prints."""

    problems: list[Problem]


class Backlog(BaseModel):
    """What `kb triage --json` prints."""

    items: list[TriageItem]
    verdicts: dict[ItemKind, dict[Verdict, int]]


class Written(BaseModel):
    answers: list[WrittenAnswer]


class Refusal(BaseModel):
    detail: str = Field(description="One sentence: the cause and the next step.")


def _data_routes(base: KnowledgeBase, access: Access, searches: Searches, registry: CollectorRegistry) -> APIRouter:
    routes = APIRouter(responses={"4XX": {"model": Refusal}, 503: {"model": Refusal}})

    @routes.post("/search", response_model=Found)
    async def search(request: Request, arguments: Search) -> Response:
        """The fixes worth trying and the closest threads, each best first."""
        hits = await searches.run(request, arguments)
        return JSONResponse(hits.to_dict(lang=arguments.lang))

    @routes.get("/thread", response_model=ResolvedThread)
    async def thread(
        ref: Annotated[str, Query(alias="id", description="An id or a URL.")], lang: Language | None = None
    ) -> Response:
        """One thread with its answer: the JSON of `kb show --json`."""
        found = await in_worker(base.get, ref)
        return JSONResponse(found.to_dict() | {"answer": found.answer and found.answer.to_dict(lang=lang)})

    @routes.get("/top", response_model=Problems)
    async def top(arguments: Annotated[Top, Query()]) -> Response:
        """The problems that are reported most, those of late first."""
        problems = await in_worker(base.top, **arguments.for_library())
        return JSONResponse({"problems": [each.to_dict(lang=arguments.lang) for each in problems]})

    @routes.get("/triage", response_model=Backlog)
    async def triage(arguments: Annotated[Triage, Query()]) -> Response:
        """The open issues that a maintainer could act on, the most worthwhile first."""
        items = await in_worker(base.triage, **arguments.for_library())
        verdicts = await in_worker(base.verdict_counts, arguments.repos)
        return JSONResponse({"items": [each.to_dict(lang=arguments.lang) for each in items], "verdicts": verdicts})

    @routes.post("/verdict", response_model=TriageItem | None)
    async def verdict(arguments: Decision) -> Response:
        """Accept or reject an item of triage. Only on a server that has a token."""
        access.require_writing()
        item = await in_worker(base.set_verdict, arguments.id, arguments.verdict, arguments.repos)
        return JSONResponse(item and item.to_dict())

    @routes.get("/answers", response_model=Written)
    async def answers(repos: Annotated[tuple[str, ...], Query()] = ()) -> Response:
        """The answers that were written or chosen, the latest first."""
        return JSONResponse({"answers": [each.to_dict() for each in await in_worker(base.answers, repos)]})

    @routes.post("/page/answer", include_in_schema=False)
    @routes.post("/answer", response_model=ResolvedThread)
    async def answer(arguments: Answered) -> Response:
        """Answer an error, or correct a thread's answer. Only on a server that has a token."""
        access.require_writing()
        answered = await in_worker(base.answer, arguments.id, **arguments.for_library("id"))
        return JSONResponse(answered.to_dict())

    @routes.get("/status")
    async def status() -> dict[str, Any]:
        """The JSON of `kb status --json`."""
        return await in_worker(base.status)

    @routes.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return routes


def create_app(base: KnowledgeBase, access: Access, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    app = FastAPI(
        title="kb",
        version=version("issue-kb"),
        lifespan=lifespan,
        max_body_size=MAX_BODY_BYTES,
        exception_handlers=HANDLERS,
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
    )
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    searches = Searches(base, registry)
    # The guard checks the token before any body is read. This dependency only tells OpenAPI that there is one.
    bearer = Depends(HTTPBearer(auto_error=False))
    app.include_router(_data_routes(base, access, searches, registry), dependencies=[bearer])
    app.include_router(page_routes(base, access, searches))

    @app.get(HEALTH)
    async def health(request: Request, response: Response) -> dict[str, str]:
        """Answers as long as the server runs."""
        if challenge := request.headers.get(CHALLENGE_HEADER):
            response.headers[PROOF_HEADER] = proof(access.local_secret, challenge)
        return {"status": "ok"}

    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(Guard, access=access, registry=registry)
    return app
