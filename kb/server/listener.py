"""Binding the port and running the HTTP server on it."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from kb.base import KnowledgeBase
from kb.errors import InputError, KbError
from kb.language import say
from kb.server.app import create_app
from kb.server.connections import Connection, watched
from kb.server.guard import Access
from kb.server.link import LOOPBACK, announced

BACKLOG = 1024  # connections that may wait to be accepted
ACCEPTED_AT_ONCE = 8  # each takes a file before any idle connection can give way
SHUTDOWN_SECONDS = 10  # for the requests under way
_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}

log = logging.getLogger(__name__)


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """A listening socket. An address that other machines can reach is refused without a token."""
    if token and not (token.isascii() and token.isprintable() and token == token.strip()):
        raise InputError(say("The token cannot be sent in an HTTP header; use ASCII letters, digits and punctuation."))
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        if not token and not ip_address(address[0]).is_loopback:
            raise InputError(
                say("Other machines can reach {host}, so it needs a token; set KB_TOKEN or give --token.", host=host)
            )
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(
            say(
                "Cannot listen on {host} port {port}: {cause}; choose another --port or --host.",
                host=host,
                port=port,
                cause=cause,
            )
        ) from None
    # asyncio does this only for the sockets it makes; without it every reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def http_server(app: ASGIApp, listener: socket.socket) -> uvicorn.Server:
    async def lengthen_queue() -> None:
        """asyncio has one number for how many connections it accepts at once and how many may wait for that."""
        listener.listen(BACKLOG)

    config = uvicorn.Config(
        watched(app),
        http=Connection,
        ws="none",
        loop="asyncio",
        backlog=ACCEPTED_AT_ONCE,
        callback_notify=lengthen_queue,  # first called as soon as the server has started
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def serve(
    base: KnowledgeBase, listener: socket.socket, *, token: str | None, webhook_secret: str | None, post: bool
) -> None:
    """Answer requests until a signal comes."""
    host, port = listener.getsockname()[:2]
    local_host = _REACHED_AT.get(host, host)
    access = Access(base, token)

    # uvicorn ends by raising the signal again, which skips every `finally` out here, so the lifespan cleans up.
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with announced(base.home, local_host, port, access.local_secret) if local_host in LOOPBACK else nullcontext():
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            log.info("%s", say("Serving on {url} (Ctrl-C stops it)", url=url))
            yield

    try:
        access.token()  # if a token has to be made, it is printed before the address
        if not base.is_empty():
            base.warm()
    except KbError as error:
        log.warning("%s", error)  # the server still starts, since `kb index` can mend this without a restart
    app = create_app(base, access, lifespan)
    if webhook_secret:
        from kb.server.webhook import router

        app.include_router(router(base, secret=webhook_secret, post=post))
    http_server(app, listener).run(sockets=[listener])
