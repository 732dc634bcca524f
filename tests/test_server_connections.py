"""The limits on connections, against a real server on loopback."""

import asyncio
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress

import pytest
from fastapi import FastAPI, Request
from fronts import make_home, served

from kb.server import connections
from kb.server.listener import http_server, listen

UPLOAD = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
STALLED, SENT = threading.Event(), threading.Event()


def stall():
    """Holds the event loop until the client has sent its next request and the time for that is over."""
    STALLED.set()
    SENT.wait(30)
    time.sleep(connections.HEADER_SECONDS)


@pytest.fixture
def connect():
    app = FastAPI()

    @app.post("/")
    async def upload(request: Request):
        await request.body()

    @app.post("/stall")
    async def stall_after_the_reply(request: Request):
        await request.body()
        asyncio.get_running_loop().call_soon(stall)

    with listen("127.0.0.1", 0, None) as listener, ExitStack() as stack:
        server = http_server(app, listener)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield lambda: stack.enter_context(socket.create_connection(listener.getsockname(), timeout=30))
        stack.close()
        server.should_exit = True
        thread.join()


def start_upload(client, headers=UPLOAD):
    client.sendall(headers)
    assert client.recv(1000).startswith(b"HTTP/1.1 100")
    return client


def finish_upload(client):
    client.sendall(b"ok")
    reply = b""
    while not reply.endswith(b"null") and (data := client.recv(1000)):
        reply += data
    assert reply.startswith(b"HTTP/1.1 200")
    return client


def is_closed(client):
    """Raises if the server keeps it open."""
    with suppress(ConnectionError):
        return client.recv(1) == b""
    return True


def test_a_connection_is_closed_if_its_headers_are_late_but_not_during_a_request(connect, monkeypatch):
    busy, answered = start_upload(connect()), start_upload(connect())
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.2)
    silent, halfway = connect(), connect()
    for client in (halfway, finish_upload(answered)):
        client.sendall(UPLOAD[:20])
    assert is_closed(silent) and is_closed(halfway) and is_closed(answered)
    finish_upload(busy)


def test_a_request_that_came_in_time_is_answered_after_the_server_has_stalled(connect, monkeypatch):
    client = start_upload(connect(), UPLOAD.replace(b"/", b"/stall", 1))
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.1)
    finish_upload(client)
    assert STALLED.wait(30)
    client.sendall(UPLOAD)
    SENT.set()
    finish_upload(start_upload(client, b""))


def test_the_longest_idle_connection_makes_room_for_a_new_one(connect, monkeypatch):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 600)
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)
    busy, older, newer = start_upload(connect()), connect(), connect()
    finish_upload(start_upload(connect()))
    assert is_closed(older)
    finish_upload(start_upload(newer))
    finish_upload(busy)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_idle_connections_leave_a_server_with_few_files_enough_to_search(tmp_path):
    import resource

    with served(make_home(tmp_path)) as client, ExitStack() as stack:
        resource.prlimit(client.process.pid, resource.RLIMIT_NOFILE, (128, 128))
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30))
        assert client.post("/search", json={"text": "out of memory"}).json()["hits"]
        client.process.terminate()
        assert client.process.stderr.read() == ""
