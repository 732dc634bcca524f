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
from prometheus_client import CollectorRegistry
from starlette.exceptions import HTTPException

from kb import KnowledgeBase
from kb.server import guard
from kb.server.app import MAX_BODY_BYTES


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    again = issue("acme/train", 7, "Memory again", OOM, None)
    return make_home(tmp_path_factory.mktemp("server") / "home", [*THREADS, again])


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
        backlog = {"items": [each.to_dict() for each in base.triage()], "verdicts": base.verdict_counts()}
        assert client.get("/triage").json() == backlog
        problems = [each.to_dict() for each in base.top(repos=["acme/train"], since="2024-01-01")]
        assert client.get("/top?repos=acme/train&since=2024-01-01").json() == {"problems": problems}
        assert [each["count"] for each in problems] == [2]
    assert client.get("/top?unanswered=true").json() == {"problems": []}
    assert [client.get(f"/top?{query}").status_code for query in ("k=0", "since=soon", "repo=a/b")] == [422] * 3
    assert client.get("/healthz").json() == {"status": "ok"}
    assert 'kb_requests_total{route="/search",status="200"}' in client.get("/metrics").text


def test_openapi_and_the_manual_have_every_route(client):
    paths = client.get("/openapi.json").json()["paths"]
    manual = (Path(__file__).parents[1] / "docs" / "serving.md").read_text(encoding="utf-8")
    assert {"/search", "/thread", "/top", "/status", "/metrics", "/healthz"} <= set(paths)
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


def test_a_body_that_is_not_utf8_is_named_as_the_cause(client):
    body = json.dumps({"text": SHAPE}, ensure_ascii=False).encode("gbk")
    reply = client.post("/search", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, "not UTF-8" in reply.json()["detail"]) == (400, True)


def test_a_refusal_is_in_the_language_asked_for(client):
    assert "知识库" in client.get("/thread?id=nothing&lang=zh").json()["detail"]
    assert "此服务" in client.post("/search", json={"text": OOM, "live": True, "lang": "zh"}).json()["detail"]


def test_without_a_token_nothing_can_be_corrected(client):
    for route, choice in [("answer", {"none": True}), ("verdict", {"verdict": "accepted"})]:
        for path in (f"/{route}", f"/page/{route}"):
            assert client.post(path, json={"id": THREADS[0].id, **choice}).status_code == 403
    assert client.get("/thread", params={"id": THREADS[0].id}).json()["answer"]["kind"] == "accepted"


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


def test_a_stalled_upload_gives_up_its_place(monkeypatch, base):
    async def reads_the_body(scope, receive, send):
        await receive()

    monkeypatch.setattr(guard, "BODY_SECONDS", 0.01)
    scope = {"type": "http", "path": "/search", "headers": [(b"host", b"localhost")]}
    guarded = guard.Guard(reads_the_body, guard.Access(base, None), CollectorRegistry())
    with pytest.raises(HTTPException, match="408"):
        asyncio.run(guarded(scope, lambda: asyncio.sleep(60), None))


@pytest.mark.slow
def test_a_private_thread_gets_the_server_a_token_at_once_and_at_every_start(tmp_path):
    with served(make_home(tmp_path)) as client:
        assert client.get("/status").is_success
        make_home(tmp_path, [issue("acme/secret", 1, "Payroll fails", OOM, "Ask.", private=True)])
        assert [client.get(path).status_code for path in ("/thread?id=acme/secret%231", "/status", "/")] == [
            401,
            401,
            200,
        ]
        token = client.process.stderr.readline().split()[-1]
        assert client.get("/status", headers={"Authorization": f"Bearer {token}"}).is_success
    with served(tmp_path) as client:
        assert client.post("/search", json={"text": OOM}).status_code == 401
        assert "numpy" not in imported_by("search", OOM, "--home", tmp_path)  # its owner's commands still use it


def test_the_judge_is_refused_where_none_is_set(client):
    reply = client.post("/search", json={"text": OOM, "judge": True})
    assert (reply.status_code, "judge_url" in reply.json()["detail"]) == (403, True)


@pytest.mark.slow
def test_a_home_that_is_replaced_under_the_server_is_served_at_once(tmp_path):
    def build(name):
        thread = issue(f"acme/{name}", 1, "Out of memory", OOM, f"Ask {name}.")
        return make_home(tmp_path / name, [*THREADS[1 : len(name)], thread])

    def first():
        return client.post("/search", json={"text": OOM}).raise_for_status().json()["hits"][0]["id"]

    link, place = tmp_path / "current", build("old")
    link.symlink_to(place)
    with served(link) as client:
        assert first() == "acme/old#1"
        place.rename(tmp_path / "aside")
        assert client.get("/status").status_code == 503
        build("moved").rename(place)
        assert first() == "acme/moved#1"
        shutil.rmtree(place)
        shutil.copytree(build("copied"), place)
        assert first() == "acme/copied#1"
        shutil.copytree(build("over"), place, dirs_exist_ok=True)
        assert first() == "acme/over#1"
        link.unlink()
        link.symlink_to(build("linked"))
        assert first() == "acme/linked#1"


@pytest.mark.slow
def test_a_token_guards_the_data_but_not_the_signed_webhook(tmp_path):
    with served(make_home(tmp_path), env={"KB_TOKEN": "sesame", "KB_WEBHOOK_SECRET": "hook"}) as client:
        for path in ["/status", "/metrics", "/thread?id=x", "/search", "/top", "/page/search", "/page/answer"]:
            assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert client.get("/status", headers={"Authorization": "Bearer sesame", "Host": "kb.example"}).is_success
        assert all(client.get(path).is_success for path in ["/", "/static/page.js", "/static/labels.js", "/healthz"])
        assert "signature" in client.post("/webhook", json={}).text.lower()
        too_large = iter([b"x" * MAX_BODY_BYTES, b"x"])
        assert client.post("/webhook", content=too_large, headers={"X-Hub-Signature-256": "x"}).status_code == 413
        assert "numpy" not in imported_by("search", OOM, "--home", tmp_path)


@pytest.mark.slow
def test_a_server_that_cannot_start_says_why(home, client):
    assert_one_sentence(kb("serve", "--home", home, "--host", "0.0.0.0"), "needs a token")
    assert_one_sentence(kb("serve", "--home", home, "--port", client.base_url.port), "--port")
    assert_one_sentence(kb("serve", "--home", home, "--post"), "KB_WEBHOOK_SECRET")


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
