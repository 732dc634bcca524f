"""`kb bot`: when it speaks, what it may quote, and that it posts once."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from fronts import here
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kb import Comment, Hit, Hits, KbError, Thread
from kb.bot.comments import POSTS, respond
from kb.bot.drafts import replay
from kb.bot.events import Event
from kb.sources.trackers.github import Client
from scripts.stand_ins.github import TOKEN, Reply
from scripts.stand_ins.github.rest_side import event
from scripts.stand_ins.github.scenes import ERROR, FIX, posts, report, settle, solved

pytest_plugins = ["github_fixtures"]

ROOT = Path(__file__).parents[1]


@pytest.fixture
def ready(base, repo, monkeypatch):
    """A home that knows the error's solution, with a token for posting. Returns a new report of that error."""
    solved(repo)
    settle(base, repo)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    return report(repo)


def answer(base, issue, post=True, **options):
    return respond(base, Event.parse(json.dumps(event("opened", issue, **options)).encode()), post=post)


def kb(base, *arguments):
    return here("bot", "--home", base.home.path, *arguments)


def test_the_command_only_prints_until_told_to_post(base, github, ready, tmp_path, monkeypatch):
    path = tmp_path / "event.json"
    path.write_text(json.dumps(event("opened", ready)), encoding="utf-8-sig")
    github.requests.clear()
    done = kb(base, path)
    assert (done.returncode, github.requests) == (0, [])
    assert FIX in done.stdout and "--post" in done.stderr

    monkeypatch.setenv("GITHUB_EVENT_PATH", str(path))
    assert kb(base, "--post").returncode == 0
    assert "Already commented" in kb(base, "--event", path, "--post").stderr
    assert posts(ready) == [done.stdout.strip()]


@pytest.mark.parametrize(
    "arguments", [(), ("missing.json",), (__file__,), ("--replay", "3", "--post"), ("--replay", "3")]
)
def test_bad_input_gets_one_sentence(base, arguments):
    done = kb(base, *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_it_answers_in_the_issues_language(base, repo, ready):
    chinese = repo.add("加载分片的时候报错了，请问怎么解决", ready.body)
    english, reply = answer(base, ready).text, answer(base, chinese).text
    assert FIX in english and not re.search("[\u4e00-\u9fff]", english)
    assert re.search("[\u4e00-\u9fff]", reply.partition(FIX)[0]) and FIX in reply


def test_it_is_silent_without_a_confident_match(base, repo, ready):
    other = repo.add("Please add a dark theme", "The shard list is too bright at night.")
    assert "no confident match" in answer(base, other).summary
    assert not posts(other)


def test_it_gives_at_most_three_matches_and_says_how_one_without_an_answer_ended(base, repo, monkeypatch):
    issues = [report(repo).close() for _ in range(6)]
    settle(base, repo)
    common = {
        "repo": repo.name,
        "resolution": "closed",
        "fix_url": None,
        "answer": None,
        "snippet": "",
        "duplicates": (),
    }
    hits = [
        Hit(id=f"{repo.name}#{each.number}", url=each.url, title="", confidence=0.9, confident=n != 1, **common)
        for n, each in enumerate(issues)
    ]
    monkeypatch.setattr(base, "search", lambda *_, **__: Hits(tuple(hits)))
    base.home.save_setting("bot_posts", "confident")
    text = answer(base, report(repo), post=False).text
    assert re.findall(r"/issues/(\d+)", text) == ["1", "3", "4"]
    assert text.lower().count("closed") == 3


def test_it_never_matches_an_issue_to_itself(base, repo, monkeypatch):
    issue = solved(repo)
    settle(base, repo)
    assert answer(base, issue, post=False).text is None
    copy = Thread(
        title=issue.title, body=issue.body, url=f"{repo.url}/issues/90", state="closed", duplicate_of="acme/widgets#1"
    )
    base.add([copy])
    base.build(vectors=False)
    text = answer(base, issue, post=False).text or ""
    assert FIX not in text and not re.search(r"issues/1\b", text)
    itself = base.search(issue.body, shortlist=True)
    monkeypatch.setattr(base, "search", lambda *_, **__: itself)
    assert itself[0].confident and answer(base, issue, post=False).text is None


def test_it_answers_only_people_opening_issues(base, github, repo, ready):
    comment = ready.comment(ERROR)
    payloads = [
        event("opened", report(repo, author="triage[bot]")),
        event("opened", ready, sender="importer[bot]"),
        event("opened", report(repo, kind="pull")),
        event("created", report(repo, kind="discussion")),
        event("edited", ready),
        event("created", ready, comment),
        {"schedule": "17 3 * * *"},
    ]
    github.requests.clear()
    for payload in payloads:
        assert respond(base, Event.parse(json.dumps(payload).encode()), post=True).text is None
    assert not github.requests


def test_its_own_comment_is_never_taken_for_an_answer(base, repo, ready, monkeypatch):
    answer(base, ready)
    ready.close()
    monkeypatch.delenv("GITHUB_TOKEN")
    base.sync()
    assert base.get(ready.url).comments[0].is_bot and base.get(ready.url).answer is None


def test_a_home_that_forgot_the_post_finds_it_on_the_issue(base, repo, ready):
    for n in range(120):
        ready.comment(f"Me too ({n}).")
    answer(base, ready)
    for name in base._store.records(POSTS):
        base._store.set_record(POSTS, name, None)
    repo.rename("acme/parts")
    base.home.save_setting("quote_repos", ["acme/widgets"])
    assert "Already commented" in answer(base, ready).summary
    assert len(posts(ready)) == 1


def test_a_comment_that_a_maintainer_deleted_is_not_posted_again(base, ready):
    answer(base, ready)
    ready.delete_comment(ready.comments[0])
    answer(base, ready)
    assert not posts(ready)


@pytest.mark.slow
@pytest.mark.parametrize("reply", [Reply(502, ""), Reply(0), Reply(201, "{cut")])
def test_a_failed_post_that_took_effect_is_not_repeated(base, github, ready, reply):
    github.fail(reply, method="POST", takes_effect=True)
    assert answer(base, ready).summary.endswith(ready.comments[0].url)
    answer(base, ready)
    assert len(posts(ready)) == 1


def test_a_failed_post_that_shows_late_is_not_repeated(base, github, ready):
    def land_late(request):
        sent = [each for each in github.requests if each.method == "POST"]
        if github.skew and sent and not ready.comments:
            ready.comment(sent[0].json["body"])

    github.before_request = land_late
    github.fail(Reply(504, ""), method="POST")
    answer(base, ready)
    answer(base, ready)
    assert len(posts(ready)) == 1


def test_the_post_of_an_interrupted_run_is_given_time_to_show(base, github, ready, monkeypatch):
    def interrupted(client, url, body=None):
        if body:
            sent.append(body["body"])
            raise KeyboardInterrupt
        return send(client, url)

    sent, send = [], Client.send
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Client, "send", interrupted)
        answer(base, ready)
    monkeypatch.setattr("kb.sources.trackers.client.pause", lambda seconds: sent and ready.comment(sent.pop()))
    assert "Already commented" in answer(base, ready).summary
    assert len(posts(ready)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("status", [500, 403, 422])
def test_a_post_that_had_no_effect_is_reported_and_left_to_a_redelivery(base, github, ready, status):
    github.fail(Reply(status, {"message": "No."}), method="POST")
    with pytest.raises(KbError, match=str(status)):
        answer(base, ready)
    assert not posts(ready)
    answer(base, ready)
    assert len(posts(ready)) == 1


def test_a_rate_limited_post_waits(base, github, ready):
    github.fail(Reply(403, {"message": "Slow down."}, {"Retry-After": "30"}), method="POST")
    answer(base, ready)
    assert (len(posts(ready)), github.skew) == (1, 30)


@pytest.mark.slow
def test_deliveries_side_by_side_post_once(base, ready, monkeypatch):
    monkeypatch.setattr("kb.sources.trackers.client.pause", lambda seconds: time.sleep(0.2))
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: answer(base, ready), range(6)))
    assert len(posts(ready)) == sum(each.summary.startswith("Commented") for each in responses) == 1


def test_posting_without_a_token_is_refused(base, ready, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(KbError, match="needs a token"):
        answer(base, ready)


def test_quoted_text_pings_nobody_and_links_back_nowhere(base, repo, monkeypatch):
    """The addresses on github.com are only text here: the comment goes to the stand-in."""
    noisy = (
        f"{FIX} Thanks @maintainer, @acme/team! See #12, GH-13, acme/other#14, https://github.com/acme/other/issues/15 "
    )
    noisy += (
        "and [this](https://github.com/acme/other/pull/16). <img src=x> ![a](https://a.example/b.png)\n```\n@inside"
    )
    issue, web = report(repo), "https://github.com/acme/widgets"
    comments = [Comment(body=noisy, author="maintainer", accepted=True, url=f"{web}/issues/9#issuecomment-1")]
    title = f"{issue.title} @asker #3"
    base.add([Thread(title=title, body=issue.body, url=f"{web}/issues/9", state="closed", comments=comments)])
    base.home.save_setting("quote_repos", [web])
    settle(base, repo)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)

    answer(base, issue)

    html = MarkdownIt("commonmark").render(posts(issue)[0])
    prose = re.sub(r"<[^>]+>", " ", re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL))
    assert "Thanks" in prose and "redirect.github.com/acme/widgets/issues/9" in html
    assert not re.search(r"@\w|#\d|GH-\d", prose)
    assert "//github.com" not in html and "<img" not in html
    assert html.rstrip().endswith("</sub></p>")


def test_on_an_enterprise_host_quoted_links_to_threads_become_code(base, repo):
    original = solved(repo)
    original.comments[0].body += f" See {repo.url}/issues/20, [this]({repo.url}/pull/21) and {repo.url}/wiki."
    settle(base, repo)
    html = MarkdownIt("commonmark").render(answer(base, report(repo), post=False).text)
    quote = html[html.index("<blockquote>") : html.index("</blockquote>")]
    assert re.findall('href="(.*?)"', quote) == [f"{repo.url}/wiki"]
    assert re.findall("<code>(.*?)</code>", quote) == [f"{repo.url}/issues/20", f"{repo.url}/pull/21"]


def test_an_empty_home_is_named_as_the_reason_for_silence(base, repo):
    assert "is empty; `kb sync acme/widgets`" in answer(base, report(repo)).summary


SECRET = "Use the internal mirror named aubergine."


def private_thread(repo, **fields):
    comments = [Comment(body=SECRET, accepted=True)]
    defaults = {"title": "Aubergine outage", "url": f"{repo.github.url}/acme/secret/issues/5", "state": "closed"}
    return Thread(**defaults | fields, comments=comments)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["match", "duplicate", "page", "host"])
def test_other_repositories_are_quoted_only_when_listed(base, repo, route):
    issue = report(repo)
    same = {"title": issue.title, "body": issue.body}
    link = Thread(**same, url=f"{repo.url}/issues/80", state="closed", duplicate_of="acme/secret#5")
    threads, listed = {
        "match": ([private_thread(repo, **same)], "Acme/Secret"),
        "duplicate": ([private_thread(repo), link], "acme/secret"),
        "page": ([private_thread(repo, **same, url=None, kind="page", id="runbook")], None),
        "host": (
            [private_thread(repo, **same, url="https://git.example/acme/widgets/issues/70")],
            "https://git.example/acme/widgets",
        ),
    }[route]
    base.add(threads)
    settle(base, repo)
    assert base.search(issue.body)[0].answer.body == SECRET

    assert "ubergine" not in (answer(base, issue, post=False).text or "")

    if listed:
        base.home.save_setting("quote_repos", [listed])
        assert SECRET in answer(base, issue, post=False).text


def test_a_borrowed_answer_and_a_fix_elsewhere_are_held_back(base, repo, monkeypatch):
    original = solved(repo)
    base.add([private_thread(repo)])
    settle(base, repo)
    found = base.search(original.body)
    hit, fix = found[0], found.fixes[0]
    borrowed = replace(hit, answer=replace(hit.answer, body=SECRET, thread_id="acme/secret#5"))
    fixed = replace(hit, fix_url=f"{repo.github.url}/acme/secret/pull/6", duplicates=("acme/secret#5",))
    shared = replace(fix, threads=(*fix.threads, "acme/secret#5"), setups=("secret card",))
    base.home.save_setting("bot_posts", "confident")
    for fixes in ((), (replace(fix, answer=borrowed.answer, summary=SECRET), shared)):
        hits = Hits((borrowed, fixed), error=(ERROR,), shortlist=fixes)
        monkeypatch.setattr(base, "search", lambda *_, hits=hits, **__: hits)
        text = answer(base, report(repo), post=False).text
        assert FIX in text and "secret" not in text and SECRET not in text


@pytest.mark.slow
def test_replay_uses_only_earlier_issues(base, github, repo):
    repo.fill(30)
    first, later = solved(repo), solved(repo)
    repo.add("Please add a dark theme", "Too bright.")
    base.sync(repo.name)
    base.build(vectors=False)
    github.requests.clear()

    drafts = replay(base, 3)

    assert [[fix.answer.url for fix in draft.fixes] for draft in drafts] == [[], [first.comments[0].url], []]
    shown = kb(base, "--replay", "3", "--repo", repo.name).stdout
    assert "The bot would have commented on 1 of 3 issues (33%)." in shown and "2  no confident match" in shown
    assert later.comments[0].url in shown.partition("What really ended it: answered")[2]
    assert f"#{later.number} " in shown and "dark theme" not in shown and not github.requests
    assert "没有确定相同的问题" in kb(base, "--replay", "3", "--all", "--lang", "zh").stdout.partition("dark theme")[2]
    values = json.loads(kb(base, "--replay", "3", "--json").stdout)
    assert (values["replayed"], values["replied"]) == (3, 1)
    assert [(each["url"], each["reply"]) for each in values["issues"]] == [(later.url, drafts[1].text)]
    everything = json.loads(kb(base, "--replay", "3", "--json", "--all").stdout)["issues"]
    assert [each["silence"] for each in everything] == ["no confident match", None, "no confident match"]


def test_replay_uses_no_comment_or_correction_that_came_later(base, repo):
    first, too_early = report(repo), report(repo)
    first.comment(FIX, association="MEMBER", pinned=True)
    first.close()
    report(repo)
    base.sync(repo.name)
    base.answer(first.url, text="Written today.")
    drafts = replay(base, 2)
    assert drafts[0].issue.url == too_early.url and drafts[0].silence
    assert [fix.summary for fix in drafts[1].fixes] == [FIX]


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "opened", "a/b", "http://[", "2024-01-01"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["login", "type", "id"]), inner),
    max_leaves=3,
)
_FIELDS = ["number", "title", "body", "user", "html_url", "labels", "comments", "created_at", "state", "full_name"]


@given(st.dictionaries(st.sampled_from(_FIELDS), _JSON, max_size=3), _JSON, _JSON)
def test_any_event_is_read_or_refused(fields, action, sender):
    item = {"number": 1, "title": "T", "full_name": "a/b"} | fields
    payload = {"action": action, "issue": item, "repository": item, "comment": fields, "sender": sender}
    try:
        parsed = Event.parse(json.dumps(payload).encode())
    except KbError:
        return
    assert parsed.thread.id == f"{parsed.repo}#{parsed.thread.number}"


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="the action's script is bash")
@pytest.mark.parametrize("post", ["false", "true"])
def test_the_actions_script_syncs_and_answers(tmp_path, repo, token, post):
    import yaml

    step = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))["runs"]["steps"][-1]
    solved(repo.fill(30))
    issue = report(repo)
    (tmp_path / "event.json").write_text(json.dumps(event("opened", issue)), encoding="utf-8")
    (tmp_path / "kb").symlink_to(Path(sys.executable).parents[1])
    inputs = {"token": TOKEN, "home": ".kb", "post": post, "vectors": "false"}
    environment = {name: inputs[re.search(r"inputs\.(\w+)", value)[1]] for name, value in step["env"].items()}
    environment |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_REPOSITORY": repo.name, "GITHUB_EVENT_PATH": "event.json"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", step["run"]], cwd=tmp_path, env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert FIX.encode() in done.stdout and len(posts(issue)) == (post == "true")
