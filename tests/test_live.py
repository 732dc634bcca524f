"""Searching live, against the GitHub stand-in."""

import asyncio
import json
import sys
import threading

import pytest
from fronts import LIBGL, THREADS, here, kb

from kb import KnowledgeBase, Thread
from kb.live.visit import MAX_FAILURES, MAX_REQUESTS, RESULTS
from kb.sources.trackers.client import Login
from scripts.stand_ins.github import TOKEN, GitHub, Reply

pytest_plugins = ["github_fixtures"]

ERROR = "ValueError: Expected all tensors to be on the same device"
LOG = f"""Loading /home/mei/secret-project/weights on trainbox-17
Traceback (most recent call last):
  File "/home/mei/venv/lib/python3.11/site-packages/vllm/engine.py", line 88, in load
    check(config)
{ERROR}"""
FIX = "Pass `--rope-padding` to pad the heads."


def solve(repo, error=ERROR, title="Loading a checkpoint fails"):
    issue = repo.add(title, f"```\nTraceback (most recent call last):\n{error}\n```")
    issue.comment(FIX, association="MEMBER")
    issue.comment("That fixed it, thanks!", author="asker")
    return issue.close()


@pytest.fixture
def solved(github):
    return solve(github.repo("vllm-project/vllm").fill(3, comments=1))


def notes(hits):
    return {note.code: note.message for note in hits.notes}


def test_an_empty_home_gets_the_answer_and_keeps_it(base, github, solved):
    hits = base.search(LOG, live=True)

    assert (hits[0].url, hits[0].answer.body, hits[0].confident) == (solved.url, FIX, True)
    assert github.search.queries[0] == f'"{ERROR}" repo:vllm-project/vllm is:issue is:public'
    assert [fix.answer.body for fix in hits.fixes] == [FIX] and base.get(solved.url).live
    assert all(query in notes(hits)["live_sent"] for query in github.search.queries)
    assert not any(word in request.url for request in github.requests for word in ("mei", "secret", "trainbox"))
    github.requests.clear()
    assert base.search(LOG)[0].answer.body == FIX
    assert (github.requests, base.home.settings().repos) == ([], ())


def test_nothing_is_sent_unless_the_argument_or_the_setting_asks(base, github, solved):
    assert not base.search(LOG) and not github.requests
    base.home.settings_file.write_text("live = true", encoding="utf-8")
    assert not base.search(LOG, live=False) and not github.requests
    assert asyncio.run(base.asearch(LOG))[0].url == solved.url


def test_asking_again_fetches_only_the_comments_of_a_changed_thread(base, github, solved):
    def comment_requests():
        github.requests.clear()
        base.search(LOG, live=True)
        return sum(request.path.endswith("/comments") for request in github.requests)

    assert (comment_requests(), comment_requests()) == (1, 0)
    solved.comment("Also in 0.9.")
    assert (comment_requests(), len(base.get(solved.url).comments)) == (1, 3)


def test_the_query_is_loosened_and_leaves_the_project_if_it_must(base, github):
    issue = solve(github.repo("acme/fork"), "ValueError: the tensors are expected on the same device, all of them")
    assert base.search(LOG, live=True)[0].url == issue.url
    assert len(github.search.queries) > 2 and "repo:" not in github.search.queries[-1]


def test_the_best_of_many_results_is_fetched_within_the_budget(base, github):
    repo = github.repo("vllm-project/vllm")
    right = repo.add("Crash", LOG.replace("mei", "ola"))
    right.comment(FIX)
    right.close()
    for number in range(15):
        other = repo.add(f"Docs page {number}", "A typo.")
        other.comment(f"Unrelated, but I saw {ERROR}")
        other.close()
    github.search.newest_first = True
    assert base.search(LOG, live=True)[0].url == right.url
    assert len(github.requests) <= MAX_REQUESTS == 12


def test_a_long_thread_comes_with_its_start_and_its_end(base, github, solved):
    for number in range(228):
        solved.comment(f"Me too, on day {number}.")
    base.search(LOG, live=True)
    bodies = [comment.body for comment in base.get(solved.url).comments]
    assert (bodies[0], bodies[-1], len(bodies)) == (FIX, "Me too, on day 227.", 130)


def test_filters_and_removals_hold(base, github, solved):
    other = solve(github.repo("acme/fork"))
    assert [hit.url for hit in base.search(LOG, repos=["acme/fork"], live=True)] == [other.url]
    assert all("repo:acme/fork" in query for query in github.search.queries)
    base.remove(other.url)
    assert not base.search(LOG, exclude=[solved.url], live=True)
    assert not base.search(LOG, before="2020-01-01", live=True)
    assert base.is_empty()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(403, {"message": "API rate limit exceeded."}, {"Retry-After": "100"}), "try again in 2 min, or set"),
        (Reply(503, ""), "503"),
        (Reply(0), "Cannot reach"),
        (Reply(200, "<html>Log in to the guest network"), "did not answer with JSON"),
    ],
)
def test_a_failure_leaves_the_homes_hits_and_a_note(base, github, reply, words):
    base.add(THREADS)
    base.build(vectors=False)
    github.fail(reply, times=100)
    hits = base.search(LIBGL, live=True)
    assert hits[0].id == "acme/vision#2" and words in notes(hits)["live_failed"]
    assert len(github.requests) <= MAX_FAILURES and github.skew == 0


def test_a_silent_or_absent_host_is_given_up(base, github, solved, monkeypatch):
    release = threading.Event()
    github.before_request = lambda request: release.wait(60)
    monkeypatch.setattr("kb.live.visit.PATIENCE", 0.02)
    monkeypatch.setattr("kb.live.visit.VISIT_SECONDS", 4.05)
    assert "did not answer in time" in notes(base.search(LOG, live=True))["live_failed"]
    release.set()
    monkeypatch.setattr("kb.live.visit.PATIENCE", 60)
    monkeypatch.setattr("kb.live.visit.VISIT_SECONDS", 60)
    with GitHub() as gone:
        monkeypatch.setenv("GITHUB_API_URL", gone.environment()["GITHUB_API_URL"])
    assert "Cannot reach" in notes(base.search(LOG, live=True))["live_failed"]


def test_a_thread_is_shown_but_not_kept_when_its_comments_are_over_the_limit(base, github, solved):
    github.fail(Reply(429, ""), skip=1)
    hits = base.search(LOG, live=True)
    assert (hits[0].url, hits[0].answer, "live_failed" in notes(hits)) == (solved.url, None, True)
    assert base.is_empty()
    assert base.search(LOG, live=True)[0].answer.body == FIX


@pytest.mark.parametrize("skip", [0, 1])
def test_one_failed_request_costs_nothing(base, github, solved, skip):
    github.fail(Reply(503, ""), skip=skip)
    hits = base.search(LOG, live=True)
    assert hits[0].answer.body == FIX and "live_failed" not in notes(hits)


def test_a_slow_search_does_not_hold_up_the_next(base, github, solved, monkeypatch):
    release = threading.Event()
    github.delay = lambda request: "repo:" in request.query.get("q", "") and release.wait(60)
    monkeypatch.setattr("kb.live.visit.PATIENCE", 1)
    assert base.search(LOG, live=True)[0].answer.body == FIX
    release.set()


def test_a_thread_without_a_fix_does_not_end_the_search(base, github):
    repo = github.repo("vllm-project/vllm")
    repo.add("Loading fails", LOG).comment("+1", author="bystander")
    issue = solve(repo, "ValueError: the tensors are expected on the same device, all of them")
    assert issue.url in [hit.url for hit in base.search(LOG, live=True) if hit.answer]


def test_a_closed_thread_is_found_behind_a_page_of_open_ones(base, github, solved):
    for _ in range(RESULTS):
        solved.repo.add("It fails", ERROR)
    github.search.newest_first = True
    assert base.search(LOG, live=True)[0].url == solved.url


@pytest.mark.parametrize("repos", [(), ["vllm-project/vllm"]])
def test_a_renamed_repository_is_followed(base, github, solved, repos):
    solved.repo.rename("vllm-project/engine")
    hits = base.search(LOG, repos=repos, live=True)
    assert hits[0].answer.body == FIX and "repo:vllm-project/engine" in github.search.queries[1]
    assert not notes(hits).keys() & {"live_failed", "unknown_repo"}


def test_an_incomplete_search_is_not_passed_off_as_no_match(base, github, solved):
    base.add(THREADS)
    base.build(vectors=False)
    assert "live_failed" in notes(base.search(LOG, repos=["acme/gone"], live=True))
    github.search.runs_out_of_time = 100
    said = notes(base.search(LOG, live=True))
    assert "ran out of time" in said["live_failed"] and "no_confident_match" not in said


def test_an_expired_token_is_left_off(base, github, solved, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "expired")
    hits = base.search(LOG, live=True)
    assert hits[0].answer.body == FIX and "GITHUB_TOKEN" in notes(hits)["live_token_rejected"]


def test_with_a_token_questions_and_unmatched_errors_are_searched_by_meaning(base, github, monkeypatch):
    issue = solve(github.repo("acme/fork"), "One of the tensors is not on the GPU", "Training stops")
    question = "why does my training crash on the GPU?"
    base.search(question, live=True)
    assert not any("search_type" in each.query for each in github.requests)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    for text, is_first in ((question, True), (ERROR, False)):
        github.requests.clear()
        assert base.search(text, live=True)[0].url == issue.url
        searches = [each.query for each in github.requests if "q" in each.query]
        [by_meaning] = [each for each in searches if each.get("search_type") == "semantic"]
        assert (by_meaning is searches[0]) == is_first and '"' not in by_meaning["q"]


def test_a_private_repository_is_searched_only_when_it_is_named(base, github, solved, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    solved.repo.private = True
    assert not base.search(LOG, live=True) and base.is_empty()
    assert base.search(LOG, repos=[solved.repo.name], live=True)[0].url == solved.url
    assert base.get(solved.url).private


def test_the_login_of_gh_is_not_taken(base, github, solved, monkeypatch):
    monkeypatch.setattr("kb.sources.trackers.github._from_gh", lambda host: Login(TOKEN, "gh's login"))
    assert base.search(LOG, live=True) and not any(request.authorization for request in github.requests)


def test_a_settings_file_that_is_merely_found_sends_nothing(tmp_path, github, solved, monkeypatch):
    (clone := tmp_path / "clone").mkdir()
    (clone / "kb.toml").write_text(f'live = true\njudge_url = "{github.url}/v1"', encoding="utf-8")
    monkeypatch.chdir(clone)
    monkeypatch.delenv("KB_HOME")
    assert "--home ." in here("search", stdin=LOG).stderr
    here("search", "--judge", stdin=LOG)
    assert not github.requests
    assert "--rope-padding" in here("search", "--live", stdin=LOG).stdout
    assert [path.name for path in clone.iterdir()] == ["kb.toml"]
    assert "--rope-padding" in here("search", "--home", ".", stdin=LOG).stdout
    github.requests.clear()
    here("search", stdin=LOG)
    assert not github.requests


@pytest.mark.parametrize("items", [[None, 3, {}, {"title": "No address"}], {"a": 1}, None])
def test_odd_results_are_passed_over(base, github, items):
    github.fail(Reply(200, {"items": items}), times=100)
    assert not base.search(LOG, live=True) and base.is_empty()


def test_a_busy_home_still_gets_the_answer(base, github, solved, monkeypatch):
    monkeypatch.setattr("kb.home.LOCK_WAIT_SECONDS", 0)
    with base.home.writing():
        hits = base.search(LOG, live=True)
    assert (hits[0].answer.body, "live_not_kept" in notes(hits), base.is_empty()) == (FIX, True, True)


def test_a_large_unindexed_home_is_not_indexed_on_the_way(base, github, solved, monkeypatch):
    monkeypatch.setattr("kb.live.search.MAX_UNINDEXED", 3)
    base.add(THREADS)
    hits = base.search(LOG, live=True)
    assert hits[0].answer.body == FIX and "kb index" in notes(hits)["index_stale"]
    assert base.status()["index"]["state"] == "missing"


@pytest.mark.slow
@pytest.mark.parametrize(("most", "codes"), [(1, set()), (0, {"vectors_partial"})])
def test_a_home_with_vectors_embeds_only_a_few_threads_on_the_way(vector_home, solved, monkeypatch, most, codes):
    monkeypatch.setattr("kb.live.search.MAX_UNEMBEDDED", most)
    monkeypatch.delenv("KB_NO_VECTORS", raising=False)
    with KnowledgeBase.open(vector_home) as base:
        hits = base.search(LOG, live=True)
    assert (hits[0].url, notes(hits).keys() & {"keywords_only", "vectors_partial", "index_stale"}) == (
        solved.url,
        codes,
    )


def test_a_token_is_used_and_what_sync_brought_is_not_lost(base, github, solved, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    fix_url = f"{solved.repo.url}/pull/9"
    base.add([Thread(url=solved.url, title=solved.title, body=solved.body, state="closed", fix_url=fix_url)])
    solved.comment("Released.")
    assert base.search(LOG, live=True)[0].fix_url == fix_url
    assert github.requests[-1].authorization == f"Bearer {TOKEN}"


@pytest.mark.parametrize("text", ["/home/mei/notes.txt", "epoch 1 done\nepoch 2 done\nsaved to bucket alpha"])
def test_a_text_without_an_error_sends_nothing(base, github, text):
    assert "live_nothing_sent" in notes(base.search(text, live=True))
    assert not github.requests


@pytest.mark.slow
def test_the_commands_print_the_answer_and_what_was_sent(tmp_path, github, solved):
    searched = here("search", "--live", "--home", tmp_path / "new", stdin=LOG)
    assert "--rope-padding" in searched.stdout and github.search.queries[0] in searched.stderr
    failing = [sys.executable, "-c", "import sys; sys.exit(sys.argv[1])", ERROR]
    ran = kb("run", "--live", "--home", tmp_path / "other", "--", *failing)
    assert ran.returncode == 1 and "--rope-padding" in ran.stderr and github.search.queries[-1] in ran.stderr
    offline = here("search", "--json", "--home", tmp_path / "other", stdin=LOG)
    assert json.loads(offline.stdout)["hits"][0]["url"] == solved.url
