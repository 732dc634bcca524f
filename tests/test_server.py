import asyncio
import json
import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from fronts import LIBGL, OOM, SHAPE, THREADS, assert_one_sentence, bystander, imported_by, issue, kb, make_home, served
from starlette.exceptions import HTTPException

from kb import KnowledgeBase
from kb.server import guard
from kb.server.app import MAX_BODY_BYTES


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return make_home(tmp_path_factory.mktemp("server") / "home")


@pytest.fixture(scope="module")
def client(home):
    with served(home) as running:
        yield running


def searches(client):
    lines = client.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("kb_searches_total"))


def test_the_routes_give_what_the_library_gives(home, client):
    arguments = {"text": SHAPE, "k": 2, "repos": ["acme/vision"], "before": "2025-01-01", "resolved_only": False}
    with KnowledgeBase.open(home) as base:
        assert client.post("/search", json=arguments).json() == base.search(**arguments).to_dict()
        assert client.get("/thread", params={"id": "acme/train#1"}).json() == base.get("acme/train#1").to_dict()
        assert client.get("/status").json() == base.status()
    assert client.get("/healthz").json() == {"status": "ok"}
    assert 'kb_requests_total{route="/search",status="200"}' in client.get("/metrics").text


def test_openapi_and_the_manual_have_every_route(client):
    paths = client.get("/openapi.json").json()["paths"]
    manual = (Path(__file__).parents[1] / "docs" / "serving.md").read_text(encoding="utf-8")
    assert {"/search", "/thread", "/status", "/metrics", "/healthz"} <= set(paths)
    assert all(f"`{method.upper()} {path}" in manual for path, methods in paths.items() for method in methods)


@pytest.mark.parametrize("field", ["text", "repos", "labels", "exclude"])
def test_half_a_surrogate_pair_breaks_no_search(client, field):
    body = json.dumps({"text": OOM, "explain": True, field: "ValueError: bad \ud83d"})
    assert client.post("/search", content=body, headers={"Content-Type": "application/json"}).status_code == 200


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"text": " "}', "empty"),
        ('{"text": "x", "k": 0}', "from 1 to"),
        ('{"text": "x", "k": NaN}', "k: "),
        ('{"text": "x", "repo": "a/b"}', "repo: "),
        ('{"text": "x", "since": "\\ud800"}', "date"),
        ("{}", "text: "),
        ("[1", "JSON object"),
    ],
)
def test_a_bad_request_gets_one_sentence(client, body, words):
    reply = client.post("/search", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_what_is_not_there_is_404(client):
    assert client.get("/thread", params={"id": "acme/train#99"}).status_code == 404
    assert client.post("/webhook").status_code == 404


def test_the_body_is_bounded_even_without_a_length(client):
    chunks = iter([b'{"text": "', b"x" * MAX_BODY_BYTES, b'"}'])
    assert client.post("/search", content=chunks, headers={"Content-Type": "application/json"}).status_code == 413


def test_only_loopback_names_are_served_without_a_token(client):
    names = ["localhost:1", "[::1]:1", "kb.example", "localhost.example", "127.0.0.1.example", "["]
    assert [client.get("/status", headers={"Host": name}).status_code for name in names] == [200, 200] + [403] * 4


def test_too_many_requests_at_once_are_turned_away(client):
    head = b"POST /search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(guard.MAX_REQUESTS):
            upload = stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60))
            upload.sendall(head)
            assert upload.recv(100).startswith(b"HTTP/1.1 100")  # the body is awaited, so this one holds a place
        assert client.get("/status").status_code == 503
        assert client.get("/healthz").status_code == 200
    assert any(client.get("/status").is_success or time.sleep(0.05) for _ in range(200))


def test_a_stalled_upload_gives_up_its_place(monkeypatch):
    async def reads_the_body(scope, receive, send):
        await receive()

    monkeypatch.setattr(guard, "BODY_SECONDS", 0.01)
    scope = {"type": "http", "path": "/search", "headers": [(b"host", b"localhost")]}
    with pytest.raises(HTTPException, match="408"):
        asyncio.run(guard.Guard(reads_the_body, None, "")(scope, lambda: asyncio.sleep(60), None))


def test_a_token_guards_the_data_but_not_the_signed_webhook(tmp_path):
    with served(make_home(tmp_path), env={"KB_TOKEN": "sesame", "KB_WEBHOOK_SECRET": "hook"}) as client:
        for path in ["/status", "/metrics", "/thread?id=x", "/search", "/page/search"]:
            assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert client.get("/status", headers={"Authorization": "Bearer sesame", "Host": "kb.example"}).is_success
        assert all(client.get(path).is_success for path in ["/", "/static/page.js", "/healthz"])
        assert "signature" in client.post("/webhook", json={}).text.lower()
        assert "numpy" not in imported_by("search", OOM, "--home", tmp_path)


def test_a_server_that_cannot_start_says_why(home, client):
    assert_one_sentence(kb("serve", "--home", home, "--host", "0.0.0.0"), "needs a token")
    assert_one_sentence(kb("serve", "--home", home, "--port", client.base_url.port), "--port")
    assert_one_sentence(kb("serve", "--home", home, "--post"), "KB_WEBHOOK_SECRET")


def test_an_empty_home_is_served_without_examples_and_fills_with_no_failed_request(tmp_path):
    with served(tmp_path) as client, ThreadPoolExecutor(4) as pool:
        empty = client.post("/search", json={"text": OOM}).json()
        assert (empty["hits"], [note["code"] for note in empty["notes"]]) == ([], ["empty"])
        make_home(tmp_path)
        new = issue("acme/train", 9, "Quota", "OSError: the zebra quota is used up", "Raise it.")
        building = pool.submit(lambda: [make_home(tmp_path, [new]), kb("index", "--rebuild", "--home", tmp_path)])

        def ask():
            firsts = set()
            while not building.done():
                firsts.add(client.post("/search", json={"text": OOM}).raise_for_status().json()["hits"][0]["id"])
            return firsts

        assert [each.result() for each in [pool.submit(ask) for _ in range(3)]] == [{THREADS[0].id}] * 3
        assert building.result()[1].returncode == 0
        assert client.post("/search", json={"text": "zebra quota"}).json()["hits"][0]["id"] == new.id


def test_the_command_uses_the_server_and_prints_what_it_would_alone(home, client, tmp_path):
    copy = shutil.copytree(home, tmp_path / "copy")
    log = "step ok\n" * (MAX_BODY_BYTES // 16) + f"{LIBGL}\n" + "step ok\n" * (MAX_BODY_BYTES // 16)
    with bystander() as proxy:
        env = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], proxy.url) | {"no_proxy": "", "NO_PROXY": ""}
        for flags, stdin in [(["--explain"], SHAPE), (["--json", "--repo", "acme/vision"], log)]:
            before = searches(client)
            remote = kb("search", *flags, "--home", home, stdin=stdin, env=env)
            local = kb("search", *flags, "--home", copy, stdin=stdin)
            assert "acme/vision#" in local.stdout
            assert (remote.stdout, remote.stderr) == (local.stdout, local.stderr)
            assert searches(client) == before + 1  # the copy's server file was ignored
    assert proxy.requests == []
    assert not imported_by("search", OOM, "--home", home) & {"numpy", "httpx", "fastapi", "rich"}
    assert_one_sentence(kb("search", "x", "-k", 0, "--home", home), "from 1 to")


def test_a_dead_servers_port_gets_neither_query_nor_secret(tmp_path):
    with served(make_home(tmp_path)) as client:
        client.process.kill()
    record = json.loads((tmp_path / "index" / "server.json").read_bytes())
    assert "Out of memory" in kb("search", OOM, "--home", tmp_path).stdout
    with bystander(record["port"]) as stranger:
        assert "Out of memory" in kb("search", OOM, "--home", tmp_path).stdout
    [request] = stranger.requests
    assert request.startswith("GET /healthz")
    assert record["secret"] not in request


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_server_file_is_private_survives_a_rebuild_and_goes_with_the_server(tmp_path, number):
    file = tmp_path / "index" / "server.json"
    with served(make_home(tmp_path)) as client, KnowledgeBase.open(tmp_path) as base:
        base.build(rebuild=True, vectors=False)
        assert file.stat().st_mode & 0o777 == 0o600
        client.process.send_signal(number)
        assert client.process.stderr.read() == ""
    assert not file.exists()
