"""The limits on open connections: how long one may wait without sending a request, and how many there may be.

uvicorn has a setting for neither. Its `timeout_keep_alive` starts only after a reply and ends with the next byte.
Its `limit_concurrency` closes nothing, so idle connections would make it refuse everybody else. It does take any
asyncio protocol as its `http` setting, and `Connection` is one that passes everything on to uvicorn's own.
"""

import asyncio
import sys
from typing import Any, cast

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.auto import AutoHTTPProtocol

HEADER_SECONDS = 10.0  # from a connection's start, or from its last reply, to the end of a request's headers
MAX_CONNECTIONS = 1000

_open: set["Connection"] = set()
_idle: dict["Connection", asyncio.TimerHandle] = {}  # each with the timer that closes it, the longest idle first


def _most_connections() -> int:
    """How many may be open. Half of the files that the process may open are left for the index and the store."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MAX_CONNECTIONS if files == resource.RLIM_INFINITY else min(MAX_CONNECTIONS, files // 2)


class Connection(asyncio.Protocol):
    """A client's connection. It is closed when no request comes in time, or when a newer one needs its place."""

    def __init__(self, *, app_state: dict[str, Any], **arguments: Any) -> None:
        # Each request gets a copy of this state in its scope, which is how `watched` finds its connection.
        arguments["app_state"] = app_state | {"connection": self}
        self._http = AutoHTTPProtocol(**arguments)
        self._requests = 0  # a pipelined request may start before the one ahead of it has ended

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http.connection_made(transport)
        _open.add(self)
        self._start_timer()
        if len(_open) > _most_connections():
            next(iter(_idle)).give_way()

    def connection_lost(self, error: Exception | None) -> None:
        self._forget()
        self._http.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def request_started(self) -> None:
        self._requests += 1
        self._stop_timer()

    def request_ended(self) -> None:
        self._requests -= 1
        if not self._requests and self in _open:
            self._start_timer()

    def _start_timer(self) -> None:
        # After a stall, the loop reads a waiting request and runs this timer in one turn, and starts the request only
        # in the next. So the timer waits for that turn too.
        loop = asyncio.get_running_loop()
        _idle[self] = loop.call_later(HEADER_SECONDS, loop.call_soon, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if not self._requests:
            self._transport.close()

    def _stop_timer(self) -> None:
        if timer := _idle.pop(self, None):
            timer.cancel()

    def _forget(self) -> None:
        _open.discard(self)
        self._stop_timer()

    def give_way(self) -> None:
        self._forget()
        self._transport.abort()  # `close` would wait for a client that does not read its last reply


def watched(app: ASGIApp) -> ASGIApp:
    """The same app, which tells each `Connection` when it has a request under way and so is not idle."""

    async def watching(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        connection: Connection = scope["state"]["connection"]
        connection.request_started()
        try:
            return await app(scope, receive, send)
        finally:
            connection.request_ended()

    return watching
