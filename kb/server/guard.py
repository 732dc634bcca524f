"""What every request passes first: who may ask, how many may ask at once, and the metrics that count them."""

import asyncio
import hmac
import logging
import secrets
import time

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kb.base import KnowledgeBase
from kb.errors import KbError
from kb.ids import is_loopback
from kb.language import say
from kb.server.service import refusal

MAX_REQUESTS = 128  # under way at once; each may hold a whole body in memory
BODY_SECONDS = 30.0  # without a limit, a few stalled uploads would keep their places for ever
HEALTH, WEBHOOK = "/healthz", "/webhook"
# These hold no data of the home: the page has to load before it can ask for the token.
_OPEN = ("/", "/openapi.json", HEALTH)
_OPEN_FOLDER = "/static/"
READ_ONLY = say(
    "This server is read-only, since it has no token. To write answers or verdicts here, start it with KB_TOKEN set."
)

log = logging.getLogger(__name__)


def _with_deadline(receive: Receive) -> Receive:
    """The same `receive`, which fails if the whole body has not arrived in time."""
    deadline: float | None = asyncio.get_running_loop().time() + BODY_SECONDS

    async def timed() -> Message:
        nonlocal deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, say("The body took too long to arrive; send it again.")) from None
        if not message.get("more_body"):
            deadline = None
        return message

    return timed


class Access:
    """Which token a request needs. Every user of a machine can reach its loopback, so private threads need one."""

    def __init__(self, base: KnowledgeBase, token: str | None) -> None:
        self._base, self._token = base, token
        self.local_secret = secrets.token_urlsafe()  # the home's own commands send this instead of the token

    def token(self) -> str | None:
        """The token, if one is needed now. A sync may bring the first private thread at any time."""
        if not self._token and self._base._store.has_private():  # noqa: SLF001
            self._token = secrets.token_urlsafe()
            message = say(
                "This home has private threads, so it is served only with a token. Set KB_TOKEN to choose one, "
                "or use this: {token}",
                token=self._token,
            )
            log.warning("%s", message)
        return self._token

    def require_writing(self) -> None:
        """Refuse to write on a server without a token, where any program on the machine could do so."""
        if not self.token():
            raise HTTPException(403, READ_ONLY)


class Guard:
    """The ASGI middleware that lets a request in or refuses it."""

    def __init__(self, app: ASGIApp, access: Access, registry: CollectorRegistry) -> None:
        self._app, self._access = app, access
        self._under_way = 0
        self._requests = Counter("kb_requests", "HTTP requests.", ["route", "status"], registry=registry)
        self._seconds = Histogram("kb_request_seconds", "Time to answer a request.", ["route"], registry=registry)

    def _measured(self, scope: Scope, send: Send) -> Send:
        started = time.perf_counter()

        async def measuring(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The label is the route and never the path, which a client could vary until the memory is full.
                route = getattr(scope.get("route"), "path", "other")
                self._requests.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        return measuring

    def _refuse_stranger(self, request: Request) -> Response | None:
        path, headers = request.scope["path"], request.headers
        if path == WEBHOOK:  # it comes through a tunnel or a proxy, and its signature says who sent it
            return None
        is_open = path in _OPEN or path.startswith(_OPEN_FOLDER)
        try:
            token = self._access.token()
        except KbError as error:  # nobody can tell whether the home is private
            return None if is_open else refusal(request, 503, error)
        if not token:
            # Without this, any web site could point a name of its own at 127.0.0.1 and read the home.
            if is_loopback("//" + headers.get("host", "")):
                return None
            sentence = say("This server answers only as localhost; start it with a token to use another name.")
            return refusal(request, 403, sentence)
        if is_open:
            return None
        scheme, _, given = headers.get("authorization", "").partition(" ")
        accepted = token.encode(), self._access.local_secret.encode()
        if scheme.lower() == "bearer" and any(hmac.compare_digest(given.encode(), each) for each in accepted):
            return None
        sentence = say("The token is missing or wrong; send it as `Authorization: Bearer TOKEN`.")
        return refusal(request, 401, sentence, {"WWW-Authenticate": "Bearer"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, send = Request(scope), self._measured(scope, send)
        refused = self._refuse_stranger(request)
        if refused is None and self._under_way >= MAX_REQUESTS and scope["path"] != HEALTH:
            refused = refusal(request, 503, say("The server is busy; try again in a second."), {"Retry-After": "1"})
        if refused is not None:
            await refused(scope, receive, send)
            return
        self._under_way += 1
        try:
            await self._app(scope, _with_deadline(receive), send)
        finally:
            self._under_way -= 1
