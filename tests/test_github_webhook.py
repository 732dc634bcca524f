"""The webhook of a real `kb serve`, and what each event does to the store."""

import hmac
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.parse import urlencode

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from kb.bot.events import Event
from kb.server.webhook import is_signed, router
from scripts.stand_ins.github import TOKEN
from scripts.stand_ins.github.rest_side import event
from scripts.stand_ins.github.scenes import ERROR, FIX, posts, report, settle, solved

pytest_plugins = ["github_fixtures"]

SECRET = "between GitHub and kb"


def deliver(client, payload, secret=SECRET):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return client.post("/webhook", content=body, headers={"X-Hub-Signature-256": signature}).status_code


def eventually(check):
    deadline = time.monotonic() + 60
    while True:
        with suppress(httpx.TransportError):
            if check():
                return
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def client(base, github, monkeypatch):
    monkeypatch.setattr("kb.home.LOCK_WAIT_SECONDS", 0.05)
    monkeypatch.setattr("kb.server.webhook.RETRY_SECONDS", 0.05)
    app = FastAPI()
    app.include_router(router(base, secret=SECRET, post=True))
    with TestClient(app) as opened:
        yield opened


def test_githubs_own_example_signature():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed("It's a Secret to Everybody", b"Hello, World!", f"sha256={digest}")
    assert not is_signed("It's a Secret to Everybody", b"Hello, World?", f"sha256={digest}")
    assert not is_signed("It's a Secret to Everybody", b"Hello, World!", "sha256=é")


@pytest.mark.slow
def test_a_real_server_stores_indexes_and_answers_once(base, repo):
    settle(base, repo)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-c", "from kb.cli import main; main()", "serve", "--port", str(port), "--post"]
    secrets = {"KB_WEBHOOK_SECRET": SECRET, "KB_TOKEN": "reader", "GITHUB_TOKEN": TOKEN}
    server = subprocess.Popen([*command, "--home", base.home.path], env=os.environ | secrets)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}") as http:

            def answers():
                found = http.post("/search", json={"text": ERROR}, headers={"Authorization": "Bearer reader"}).json()
                return [hit["answer"]["body"] for hit in found["hits"] if hit["answer"]]

            eventually(lambda: http.get("/healthz").is_success)
            original = solved(repo)
            assert deliver(http, event("created", original, original.comments[0])) == 202
            eventually(lambda: FIX in answers())
            issue = report(repo)
            assert [deliver(http, event("opened", issue)) for _ in range(3)] == [202] * 3
            eventually(lambda: posts(issue))
    finally:
        server.terminate()
        server.wait(60)
    assert len(posts(issue)) == 1 and FIX in posts(issue)[0]


def test_only_signed_and_readable_deliveries_are_taken(base, repo, client):
    payload = event("closed", solved(repo))
    assert client.post("/webhook", json=payload).status_code == 401
    assert deliver(client, payload, "a guess") == 401
    assert deliver(client, b"[not json") == deliver(client, {"issue": {"title": "No repository"}}) == 400
    assert deliver(client, {"zen": "ping"}) == deliver(client, event("opened", report(repo, kind="pull"))) == 200
    assert base.is_empty()
    assert deliver(client, urlencode({"payload": json.dumps(payload)}).encode()) == 202
    eventually(lambda: base.status()["index"]["threads"] == 1)


def test_a_busy_home_delays_storing_but_not_the_reply(base, repo, client, monkeypatch):
    solved(repo)
    settle(base, repo)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setattr("kb.server.webhook.MAX_WAITING", 2)
    issue = report(repo)
    with base.home.writing():
        assert [deliver(client, event("opened", issue)) for _ in range(3)] == [202, 202, 503]
        eventually(lambda: posts(issue))
        assert base._store.get(issue.url) is None
    eventually(lambda: base.status()["index"]["threads"] == 32)


@pytest.mark.slow
def test_a_failing_reply_does_not_end_the_worker(base, repo, client, caplog):
    solved(repo)
    settle(base, repo)
    deliver(client, event("opened", report(repo)))
    eventually(lambda: "needs a token" in caplog.text)
    deliver(client, event("opened", repo.add("Another", "Unrelated.")))
    eventually(lambda: base.status()["index"]["threads"] == 33)


def apply(store, payload):
    Event.parse(json.dumps(payload).encode()).apply(store)


def test_events_keep_an_issue_current(store, repo):
    issue = repo.add("Crash", "boom", labels=("triage",))
    apply(store, opened := event("opened", issue))
    first, second = issue.comment("Try this."), issue.comment("Spam.")
    apply(store, event("created", issue, second))
    apply(store, created := event("created", issue, first))
    issue.edit_comment(first, "Try that.")
    apply(store, event("edited", issue, first))
    issue.delete_comment(second)
    apply(store, event("deleted", issue, second))
    apply(store, event("closed", issue.change(labels=()).close()))
    for redelivered in (opened, created):
        apply(store, redelivered)

    held = store.get(issue.url)
    assert (held.state, held.labels, [comment.body for comment in held.comments]) == ("closed", (), ["Try that."])
    apply(store, event("reopened", issue.reopen()))
    assert store.get(issue.url).state == "open"
    apply(store, event("deleted", issue))
    assert store.is_empty()


def test_events_keep_a_discussions_answer_current(store, repo):
    question = repo.add("How?", kind="discussion")
    comments = [event("created", question, question.comment(body))["comment"] for body in ("So.", "No, so.")]

    def accepted_after(action, **parts):
        apply(store, event(action, question.change()) | parts)
        return [comment.body for comment in store.get(question.url).comments if comment.accepted]

    assert accepted_after("answered", answer=comments[0]) == ["So."]
    assert accepted_after("answered", answer=comments[1]) == ["No, so."]
    assert accepted_after("edited", comment=comments[1]) == ["No, so."]
    assert accepted_after("unanswered", old_answer=comments[1]) == []


def test_an_event_does_not_bring_back_a_removed_thread(store, repo):
    issue = solved(repo)
    apply(store, event("closed", issue))
    store.remove(issue.url)
    apply(store, event("created", issue, issue.comment("More.")))
    assert store.is_empty()
