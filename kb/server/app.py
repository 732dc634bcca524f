"""The HTTP routes."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import Lifespan

from kb.base import KnowledgeBase
from kb.display.printable import one_line
from kb.errors import InputError, KbError, NotFoundError
from kb.home import Home
from kb.results import ResolvedThread
from kb.server import page
from kb.server.guard import HEALTH, Guard
from kb.server.link import CHALLENGE_HEADER, PROOF_HEADER, proof
from kb.server.metrics import Measured, Metrics
from kb.server.schemas import Found, Problem, Search

MAX_BODY_BYTES = 10_000_000
# A search is bound by the processor, and every thread that has ever searched keeps memory of its own.
WORKERS = min(8, os.cpu_count() or 1)
STATIC = Path(__file__).parent / "static"
PAGE_HEADERS = {
    # The second line of defence, should anything get past the sanitiser.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

T = TypeVar("T")


async def _kb_error(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, NotFoundError) else 422 if isinstance(error, InputError) else 503
    return JSONResponse({"detail": one_line(str(error))}, status)


async def _invalid(request: Request, error: Exception) -> Response:
    """FastAPI's own reply would repeat the whole body."""
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    if len(first["loc"]) < 2 or first["type"] == "json_invalid":
        sentence = 'The body is not a JSON object; send {"text": "..."} with Content-Type: application/json.'
    else:
        sentence = f"{one_line(str(first['loc'][1]), 80)}: {first['msg']}; /openapi.json describes the arguments."
    return JSONResponse({"detail": sentence}, 422)


def _data_routes(base: KnowledgeBase, home: Home, metrics: Metrics) -> APIRouter:
    routes = APIRouter(responses={"4XX": {"model": Problem}, 503: {"model": Problem}})
    pool = ThreadPoolExecutor(WORKERS, "kb-search")

    async def in_pool(work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(pool.submit(work))

    def check_live(request: Request, arguments: Search) -> None:
        if arguments.live and not (request.state.is_own_command or home.settings().live):
            raise HTTPException(403, "This server sends nothing to GitHub; set `live = true` in its home's kb.toml.")

    @routes.post("/search", response_model=Found)
    async def search(request: Request, arguments: Search) -> Response:
        """The resolved threads with the same problem, best first."""
        check_live(request, arguments)
        hits = await in_pool(lambda: base.search(arguments.text, **arguments.options()))
        metrics.count_search(hits)
        return JSONResponse(hits.to_dict(lang=arguments.lang))

    @routes.post("/page/search", include_in_schema=False)
    async def search_for_page(request: Request, arguments: Search) -> Response:
        check_live(request, arguments)
        hits = await in_pool(lambda: page.search(base, home, arguments))
        metrics.count_search(hits)
        return JSONResponse(await in_pool(lambda: page.view(hits)))

    @routes.get("/thread", response_model=ResolvedThread)
    async def thread(ref: Annotated[str, Query(alias="id", description="An id or a URL.")]) -> Response:
        """One thread with its answer: the JSON of `kb show --json`."""
        return JSONResponse(await in_pool(lambda: base.get(ref).to_dict()))

    @routes.get("/status")
    async def status() -> dict[str, Any]:
        """The JSON of `kb status --json`."""
        return await in_pool(base.status)

    @routes.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return routes


def create_app(
    base: KnowledgeBase, home: Home, *, token: str | None, local_secret: str, lifespan: Lifespan[FastAPI] | None = None
) -> FastAPI:
    app = FastAPI(
        title="kb",
        version=version("issue-kb"),
        lifespan=lifespan,
        max_body_size=MAX_BODY_BYTES,
        exception_handlers={KbError: _kb_error, RequestValidationError: _invalid},
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
    )
    metrics = Metrics()
    # The guard checks the token, before any body is read; this only tells OpenAPI of it.
    bearer = [Depends(HTTPBearer(auto_error=False))] if token else []
    app.include_router(_data_routes(base, home, metrics), dependencies=bearer)

    @app.get(HEALTH)
    async def health(request: Request, response: Response) -> dict[str, str]:
        """Answers as long as the server runs."""
        if challenge := request.headers.get(CHALLENGE_HEADER):
            response.headers[PROOF_HEADER] = proof(local_secret, challenge)
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def web_page() -> Response:
        return FileResponse(STATIC / "index.html", headers=PAGE_HEADERS)

    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(Guard, token=token, local_secret=local_secret)
    app.add_middleware(Measured, metrics=metrics)
    return app
