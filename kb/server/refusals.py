"""Every refusal as one sentence in JSON, in the language that the request asked for."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from kb.display.catalogue import Language, in_language, say
from kb.display.printable import one_line
from kb.errors import InputError, KbError, NotFoundError


def language_of(request: Request) -> Language | None:
    """From the body, once a route has read that, or from the address."""
    return "zh" if (getattr(request.state, "lang", None) or request.query_params.get("lang")) == "zh" else None


def refusal(
    request: Request, status: int, sentence: str | Exception, headers: Mapping[str, str] | None = None
) -> Response:
    return JSONResponse({"detail": one_line(in_language(sentence, language_of(request)))}, status, headers)


async def _kb_error(request: Request, error: KbError) -> Response:
    status = 404 if isinstance(error, NotFoundError) else 422 if isinstance(error, InputError) else 503
    return refusal(request, status, error)


async def _http_error(request: Request, error: HTTPException) -> Response:
    sentence = error.detail
    if isinstance(error.__cause__, UnicodeDecodeError):
        sentence = say("The body is not UTF-8; send the JSON in that encoding.")
    return refusal(request, error.status_code, sentence, error.headers)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own reply would repeat the whole body."""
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
