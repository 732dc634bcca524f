"""Sync against a GitHub that limits, stalls and fails, and where the token goes."""

import logging
import os
import signal
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb import KbError, KnowledgeBase
from kb.sources.trackers.client import Login
from kb.sources.trackers.github import Host, Repo, find_token
from scripts.stand_ins.github import TOKEN, GitHub, Reply

pytest_plugins = ["github_fixtures"]


def assert_whole(base, repo, kinds=("issue",)):
    expected = {t.number: [c.body for c in t.comments] for t in repo.threads.values() if t.kind in kinds}
    assert {t.number: [c.body for c in t.comments] for t in base.threads() if t.kind in kinds} == expected


@pytest.mark.slow
@pytest.mark.parametrize("skew", [0, -7200])
def test_the_hourly_limit_is_waited_out_with_a_countdown(base, github, repo, api, skew):
    repo.fill(110, comments=2)
    github.hourly_limit, github.skew = 5, skew
    shown = []
    base.sync("acme/widgets", progress=lambda *step: shown.append(step))
    assert_whole(base, repo)
    countdown = [(done, total) for stage, done, total in shown if stage.startswith("Waiting")]
    total = countdown[0][1]
    assert 3590 < total <= 3601
    assert countdown == [(done, total) for done in range(total + 1)]


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (Reply(403, {"message": "Slow down."}, {"Retry-After": "7"}), 7 + 7),
        (Reply(429, "", {"Retry-After": "3"}), 3 + 3),
        (Reply(429, ""), 60 + 120),
        (Reply(403, {"message": "You have exceeded a secondary rate limit."}, {"x-ratelimit-remaining": "9"}), 180),
    ],
)
def test_secondary_limits_are_waited_out(base, github, repo, api, reply, seconds):
    repo.fill(3, comments=1)
    github.fail(reply, skip=1, times=2)
    base.sync("acme/widgets")
    assert_whole(base, repo)
    assert github.skew == seconds


@pytest.mark.parametrize(
    "body",
    [
        {"errors": [{"type": "RATE_LIMIT", "message": "Used up."}]},
        {"errors": [{"message": "You have exceeded a secondary rate limit."}]},
        {"data": None, "errors": [{"message": "Something went wrong while executing your query."}]},
        {"data": {"repository": None}},
        {
            "data": {"repository": {"issues": {"nodes": [None], "pageInfo": {"hasNextPage": False}}}},
            "errors": [{"type": "RESOURCE_LIMITS_EXCEEDED", "path": ["repository", "issues", "nodes", 0]}],
        },
    ],
)
def test_errors_inside_a_200_lose_nothing(base, github, repo, token, body):
    repo.fill(30, comments=1)
    github.fail(Reply(200, body), skip=1, times=2)
    base.sync("acme/widgets")
    assert_whole(base, repo)


@pytest.mark.parametrize("reply", [Reply(0), Reply(500, ""), Reply(504, "<html>"), Reply(200, '{"cut sh')])
def test_passing_failures_are_retried(base, github, repo, api, reply):
    repo.fill(30, comments=5)
    github.fail(reply, skip=2, times=2)
    base.sync("acme/widgets")
    assert_whole(base, repo)


@pytest.mark.slow
def test_timeouts_shrink_the_page_and_it_grows_again(base, github, repo, api):
    repo.fill(200, comments=lambda number: 40 if number == 3 else 0)
    github.before_request = lambda request: setattr(github, "times_out_above", 8 if len(github.requests) < 12 else 100)
    base.sync("acme/widgets")
    assert_whole(base, repo)
    sizes = [request.size for request in github.requests]
    assert sizes[10] <= 8 < sizes[-1]


def test_one_long_thread_arrives_through_timeouts(base, github, repo, api):
    repo.fill(1, comments=150)
    github.fail(Reply(502, ""), skip=3)
    base.sync("acme/widgets", limit=1)
    assert_whole(base, repo)


def test_the_comment_list_is_read_past_its_end(base, github, repo):
    github.max_listed = 200
    repo.fill(90, comments=8)
    base.sync("acme/widgets")
    assert_whole(base, repo)
    assert len(github.requests) < 15


def test_timeline_events_that_a_list_loses_are_fetched_again(base, github, repo, token):
    github.loses_events_above = 1
    pull, original, copy = repo.add("Fix", kind="pull"), repo.add("Crash"), repo.add("Crash again")
    original.close(closer=pull)
    copy.mark_duplicate(original)
    base.sync("acme/widgets")
    assert (base._store.get(original.url).fix_url, base._store.get(copy.url).duplicate_of) == (
        pull.url,
        "acme/widgets#2",
    )


def test_a_link_that_the_token_cannot_read_does_not_cost_the_thread(base, github, repo, token):
    secret = github.repo("acme/secret")
    secret.private = True
    repo.add("Crash").close(closer=secret.add("Fix", kind="pull"))
    assert base.sync("acme/widgets").added == 1


def test_discussions_that_the_token_cannot_read_are_left_alone(base, github, repo, token, caplog):
    repo.fill(2).fill(2, kind="discussion")
    base.sync("acme/widgets")
    github.forbids = {"discussion"}
    assert base.sync(full=True).removed == 0
    assert "Left out the discussions" in caplog.text


def test_a_thread_that_github_fails_on_blocks_no_other_and_is_asked_for_again(base, github, repo, token):
    repo.fill(9, comments=1)
    github.broken = {repo.threads[4]}
    report = base.sync("acme/widgets")
    assert (report.added, report.skipped.total()) == (8, 1)
    assert "acme/widgets#4" in report.problems[0]
    github.broken = set()
    assert base.sync().added == 1
    assert not base.sync().problems


def test_a_thread_past_the_size_limit_blocks_no_other(base, repo, api, monkeypatch):
    monkeypatch.setattr("kb.threads.MAX_THREAD_CHARS", 1000)
    repo.fill(3, comments=lambda number: 50 if number == 2 else 1)
    assert base.sync("acme/widgets").skipped == {"empty or too large": 1}
    assert len(base.get("acme/widgets#3").comments) == 1


def test_an_older_server_without_newer_fields(base, github, repo, token):
    github.lacks = {"duplicateOf", "isPinned", "closedByPullRequestsReferences", "hasDiscussionsEnabled"}
    repo.fill(3, comments=120)
    base.sync("acme/widgets")
    assert_whole(base, repo)


@pytest.mark.slow
@pytest.mark.parametrize("full", [False, True])
def test_a_sync_stopped_at_any_request_resumes_there(tmp_path, github, repo, api, full):
    repo.fill(105, comments=1).fill(30, comments=1, kind="discussion")
    with KnowledgeBase.open(tmp_path / "undisturbed", create=True) as base:
        base.sync("acme/widgets")
        expected, needed = list(base.threads()), len(github.requests)
    for stop in range(2, needed):
        with KnowledgeBase.open(tmp_path / str(stop), create=True) as base:
            github.requests.clear()
            github.fail(Reply(400, {"message": "Stop."}), skip=stop)
            with pytest.raises(KbError, match="Stop"):
                base.sync("acme/widgets", full=full)
            base.sync(full=full)
            assert list(base.threads()) == expected
            # The failed request, the repository's description, and one look at the end of two lists.
            assert len(github.requests) <= needed + 6  # with a short census


def test_a_discussion_that_changed_during_an_interruption_is_read(base, github, repo, token):
    repo.fill(60, kind="discussion")
    github.fail(Reply(400, {}), skip=3)
    with pytest.raises(KbError):
        base.sync("acme/widgets")
    repo.threads[1].comment("Meanwhile.")
    base.sync()
    assert_whole(base, repo, ("discussion",))


@pytest.mark.slow
def test_a_cursor_that_github_no_longer_accepts_is_replaced_by_its_time(base, github, repo, api):
    repo.fill(220)
    github.fail(Reply(400, {}), skip=2)
    with pytest.raises(KbError):
        base.sync("acme/widgets")
    refusal = {"errors": [{"type": "INVALID_CURSOR_ARGUMENTS", "message": "Not a cursor."}]}
    github.fail(Reply(200 if api == "graphql" else 422, refusal), skip=1)
    assert base.sync().unchanged == (1 if api == "graphql" else 100)  # REST starts again from the newest
    assert_whole(base, repo)


@pytest.mark.slow
def test_a_killed_process_resumes(tmp_path, github, repo, api):
    repo.fill(250, comments=2)
    reached = threading.Event()
    github.before_request = lambda request: len(github.requests) == 5 and (process.kill(), reached.set())
    command = [sys.executable, "-c", "from kb.cli import main; main()", "sync", "acme/widgets", "--no-index"]
    process = subprocess.Popen([*command, "--home", tmp_path], stderr=subprocess.DEVNULL)
    assert process.wait(60) == -getattr(signal, "SIGKILL", -1) and reached.wait(5)
    with KnowledgeBase.open(tmp_path) as base:
        before = len(list(base.threads()))
        report = base.sync()
        assert before and report.added == 250 - before and report.unchanged <= (1 if api == "graphql" else 100)
        assert_whole(base, repo)


@pytest.mark.parametrize("reply", [Reply(503, ""), Reply(429, "")])
def test_a_lasting_failure_ends_with_a_sentence(base, github, repo, api, reply):
    repo.fill(3)
    github.fail(reply, skip=1, times=1000)
    with pytest.raises(KbError, match="again"):
        base.sync("acme/widgets")
    assert len(github.requests) < 15


def test_a_wrong_name_is_explained_and_not_followed(base, github, api):
    with pytest.raises(KbError, match=r"Found no repository acme/typo .*check the name"):
        base.sync("acme/typo")
    assert (base.home.settings().repos, len(github.requests)) == ((), 1)


@pytest.mark.parametrize("value", ["expired-token", "two\nlines", "令牌"])
def test_a_bad_token_is_explained_and_not_shown(base, github, repo, monkeypatch, value):
    monkeypatch.setenv("GH_TOKEN", value)
    with pytest.raises(KbError, match="token in GH_TOKEN") as failure:
        base.sync("acme/widgets")
    assert value not in str(failure.value)


def test_a_host_that_is_down_fails_at_once(base, github, monkeypatch):
    with GitHub() as gone:
        monkeypatch.setenv("GITHUB_API_URL", gone.environment()["GITHUB_API_URL"])
    with pytest.raises(KbError, match="Cannot reach"):
        base.sync("acme/widgets")
    assert github.skew == 0


def test_the_token_is_neither_stored_nor_logged(base, github, repo, token, caplog):
    repo.fill(3)
    with caplog.at_level(logging.DEBUG):
        github.fail(Reply(502, {"message": f"Bad gateway for Bearer {TOKEN}\x1b[2J"}))
        base.sync(repo.url.replace("//", f"//x:{TOKEN}@"))
    assert "Bad gateway" in caplog.text and TOKEN not in caplog.text and "\x1b[2J" not in caplog.text
    assert not any(TOKEN.encode() in path.read_bytes() for path in base.home.path.rglob("*") if path.is_file())


@pytest.mark.parametrize("how", ["redirect", "link"])
def test_another_host_is_not_followed(base, github, repo, monkeypatch, how):
    with GitHub() as other:
        target = f"{other.url}/api/v3/repos/acme/widgets/issues?after=1"
        if how == "redirect":
            monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
            github.fail(Reply(307, "", {"Location": target}))
        else:
            github.fail(Reply(200, [], {"Link": f'<{target}>; rel="next"'}), skip=1)
        with pytest.raises(KbError, match="another host"):
            base.sync("acme/widgets")
    assert not other.requests


def test_a_followed_url_does_not_get_the_configured_hosts_token(base, github, monkeypatch):
    for name in ("GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"):
        monkeypatch.setenv(name, TOKEN)
    with GitHub() as other:
        base.sync(other.repo("acme/widgets").fill(1).url)
    assert {request.authorization for request in other.requests} == {None}


def test_a_proxy_is_used(base, github, repo, monkeypatch):
    repo.fill(2)
    with GitHub() as proxy:
        proxy.repos = github.repos
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert base.sync("acme/widgets").added == 2
    assert not github.requests and proxy.requests[0].url.startswith(github.url)


@pytest.mark.parametrize(
    ("environment", "host", "source"),
    [
        ("GITHUB_TOKEN GH_TOKEN", "github.com", "GITHUB_TOKEN"),
        ("GITHUB_TOKEN", "git.example", None),
        ("GITHUB_TOKEN", "tenant.ghe.com", None),
        ("GITHUB_TOKEN GH_ENTERPRISE_TOKEN", "http://127.0.0.1:9", None),
        ("GH_ENTERPRISE_TOKEN", "github.com", None),
        ("GH_ENTERPRISE_TOKEN", "git.example", None),
        ("GH_ENTERPRISE_TOKEN GITHUB_API_URL=https://api.github.com", "git.example", None),
        ("GH_ENTERPRISE_TOKEN GH_HOST=git.example", "git.example", "GH_ENTERPRISE_TOKEN"),
        ("GH_ENTERPRISE_TOKEN", "http://git.example", None),
        ("GH_ENTERPRISE_TOKEN GH_HOST=git.example", "other.example", None),
        ("GH_TOKEN GH_HOST=git.example", "git.example", "GH_TOKEN"),
        ("GH_TOKEN GH_ENTERPRISE_TOKEN GH_HOST=git.example", "git.example", "GH_ENTERPRISE_TOKEN"),
        ("GITHUB_TOKEN GITHUB_API_URL=https://git.example/api/v3", "git.example", "GITHUB_TOKEN"),
        ("GITHUB_TOKEN GITHUB_API_URL=https://git.example/api/v3", "github.com", None),
        ("GITHUB_TOKEN GITHUB_API_URL=https://api.github.com", "github.com", "GITHUB_TOKEN"),
    ],
)
def test_which_token_a_host_gets(monkeypatch, environment, host, source):
    monkeypatch.setenv("PATH", "")
    for setting in environment.split():
        name, _, value = setting.partition("=")
        monkeypatch.setenv(name, value or "secret")
    assert find_token(Host.at(host)) == (source and Login("secret", source))


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for gh is a shell script")
def test_gh_is_asked_for_that_hosts_login_only(tmp_path, monkeypatch):
    (tmp_path / "gh").write_text('#!/bin/sh\necho "${GITHUB_TOKEN:-$*}"\n', encoding="utf-8")
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GITHUB_TOKEN", "for-github.com")
    assert find_token(Host.at("git.example")).token == "auth token --hostname git.example"


@pytest.mark.parametrize(
    ("ref", "api_url"),
    [
        ("acme/widgets.js/", "https://api.github.com/repos/acme/widgets.js"),
        ("https://www.github.com/acme/widgets/issues/3#top", "https://api.github.com/repos/acme/widgets"),
        ("github.com/acme/widgets", "https://api.github.com/repos/acme/widgets"),
        ("git@git.example:acme/widgets.git", "https://git.example/api/v3/repos/acme/widgets"),
        ("https://tenant.ghe.com/acme/widgets", "https://api.tenant.ghe.com/repos/acme/widgets"),
        ("http://[::1]:81/acme/widgets", "http://[::1]:81/api/v3/repos/acme/widgets"),
    ],
)
def test_ways_to_name_a_repository(ref, api_url):
    assert Repo.parse(ref).api == api_url


@given(st.lists(st.sampled_from([*"ab/.:@#?[ \n%中", "..", "https://", "git@", ".git"]), max_size=12).map("".join))
def test_any_name_is_refused_or_stays_inside_its_path(ref):
    try:
        owner, name = Repo.parse(ref).name.split("/")
    except KbError:
        return
    assert {owner, name}.isdisjoint({"", ".", ".."}) and not set(owner + name) & set("?#% \n@")
