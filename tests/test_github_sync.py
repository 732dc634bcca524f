"""What a sync brings, and what a later one picks up."""

import logging
from datetime import timedelta

import pytest
from packing import forget_privacy

from kb import KbError, KnowledgeBase, Thread
from kb.packs.pack import contents_of
from kb.server.guard import Access
from kb.sources.trackers import FAILED_REPOSITORY
from scripts.stand_ins.github import GitHub, Reply

pytest_plugins = ["github_fixtures"]


def numbers(base, name="acme/widgets"):
    return [thread.number for thread in base.threads(name)]


def held(base, thread):
    return base._store.get(thread.url)


def bodies(base, thread):
    return [comment.body for comment in held(base, thread).comments]


def test_issues_arrive_with_their_comments_and_marks(base, repo, api):
    issue = repo.add("Crash", "boom\r\nagain", labels=("bug",), reactions={"+1": 2, "heart": 1})
    issue.comment("me too", author=None, hidden="off-topic")
    fix = issue.comment("Upgrade.", association="MEMBER", pinned=True, reactions={"-1": 1})
    issue.comment("Stale.", author="tidy[bot]")
    issue.close("not_planned")
    repo.add("A change", kind="pull").comment("Looks good.")
    repo.add("No body", author=None)

    report = base.sync("acme/widgets")

    assert (report.added, report.updated, report.unchanged) == (2, 0, 0)
    assert numbers(base) == [1, 3]
    thread = held(base, issue)
    assert (thread.id, thread.body, thread.labels) == ("acme/widgets#1", "boom\nagain", ("bug",))
    assert (thread.state, thread.state_reason, thread.reactions) == ("closed", "not_planned", {"+1": 2, "heart": 1})
    hidden, pinned, automatic = thread.comments
    assert (hidden.author, hidden.hidden) == (None, "off-topic")
    assert (pinned.id, pinned.url, pinned.pinned, pinned.association) == (str(fix.id), fix.url, True, "MEMBER")
    assert pinned.reactions == {"-1": 1}
    assert (automatic.author, automatic.is_bot) == ("tidy[bot]", True)
    assert base.home.settings().repos == ("acme/widgets",)


@pytest.mark.slow
def test_long_threads_and_many_pages_arrive_whole(base, repo, api):
    repo.fill(130, comments=lambda number: 500 if number == 7 else number % 3)
    assert base.sync("acme/widgets").added == 130
    assert all(bodies(base, issue) == [each.body for each in issue.comments] for issue in repo.threads.values())


def test_closing_pull_requests_and_duplicate_links(base, repo, token):
    merged, abandoned = repo.add("Fix", kind="pull"), repo.add("Try", kind="pull")
    closed = repo.add("Closed by it").close(closer=merged)
    linked = repo.add("Linked", pulls=((abandoned, False), (merged, True))).close()
    unfixed = repo.add("Not merged", pulls=((abandoned, False),)).close()
    original, by_button, by_comment, unmarked = (repo.add(f"Report {n}") for n in range(4))
    by_button.close(duplicate_of=original)
    for issue in (by_comment, unmarked):
        issue.mark_duplicate(original)
        issue.close("not_planned")
    unmarked.events.append(("UnmarkedAsDuplicateEvent", unmarked, original))
    original.close()

    base.sync("acme/widgets")

    assert [held(base, each).fix_url for each in (closed, linked, unfixed)] == [merged.url, merged.url, None]
    assert held(base, closed).closed_by == "maintainer"
    links = [held(base, each).duplicate_of for each in (by_button, by_comment, unmarked, original)]
    assert links == ["acme/widgets#6", "acme/widgets#6", None, None]


def test_discussions_arrive_with_replies_and_the_accepted_answer(base, repo, token):
    question = repo.add("How do I load parts?", kind="discussion")
    first = question.comment("", deleted=True)
    replies = [question.comment(f"reply {n}", to=first, accepted=n == 125) for n in range(130)]
    for n in range(110):
        question.comment(f"comment {n}", upvotes=4)

    base.sync("acme/widgets")

    thread = held(base, question)
    assert (thread.kind, thread.state, len(thread.comments)) == ("discussion", "open", 240)
    assert [(each.url, each.reply_to) for each in thread.comments if each.accepted] == [
        (replies[125].url, str(first.id))
    ]
    assert thread.comments[-1].reactions == {"+1": 3}
    assert base.get(question.url).answer.kind == "accepted"


@pytest.mark.slow
def test_a_sync_with_nothing_new_takes_few_requests(base, github, repo, api):
    repo.fill(120, comments=2).fill(60, comments=1, kind="discussion")
    base.sync("acme/widgets")
    github.requests.clear()
    report = base.sync()
    assert (report.added, report.updated) == (0, 0)
    assert len(github.requests) == (3 if api == "graphql" else 5)  # REST has no count, and so lists them


def test_edits_reopenings_and_deleted_comments_are_picked_up(base, repo, api):
    edited, reopened, commented, emptied, relabelled = repo.fill(40, comments=2) and list(repo.threads.values())[:5]
    relabelled.change(labels=("bug", "triage"))
    base.sync("acme/widgets")
    edited.change(title="New title").edit_comment(edited.comments[0], "Corrected.")
    reopened.reopen()
    commented.delete_comment(commented.comments[0])
    commented.comment("Late news.")
    for comment in list(emptied.comments):
        emptied.delete_comment(comment)
    relabelled.change(labels=())
    repo.add("New").comment("Hello.")

    report = base.sync()

    assert (report.added, report.updated) == (1, 5)
    assert all(bodies(base, issue) == [each.body for each in issue.comments] for issue in repo.threads.values())
    assert held(base, edited).title == "New title"
    assert (held(base, reopened).state, held(base, reopened).closed_at) == ("open", None)
    assert (held(base, relabelled).labels, held(base, emptied).comment_count) == ((), 0)


def test_an_old_discussion_that_gets_an_answer_is_picked_up(base, repo, token):
    repo.fill(60, kind="discussion")
    base.sync("acme/widgets")
    repo.threads[2].comment("Do this.", accepted=True)
    assert base.sync().updated == 1
    assert held(base, repo.threads[2]).comments[0].accepted


@pytest.mark.slow
def test_changes_within_one_second_are_all_read(base, repo, api):
    repo.step = 0
    repo.fill(230, comments=1)
    base.sync("acme/widgets")
    repo.add("In the same second").comment("Too.")
    assert base.sync().added == 1
    assert base._store.comment_count() == 231


@pytest.mark.slow
def test_what_changes_during_a_sync_is_not_lost(base, github, repo, api):
    repo.fill(110, comments=3)

    def meddle(request):
        issue = repo.threads[len(github.requests)]
        if len(github.requests) < 12:
            issue.edit_comment(issue.comments[0], "Edited meanwhile.")
            repo.add("Opened meanwhile").comment("At once.")

    github.before_request = meddle
    base.sync("acme/widgets")
    github.before_request = lambda request: None
    base.sync()
    assert all(bodies(base, issue) == [each.body for each in issue.comments] for issue in repo.threads.values())


@pytest.mark.slow
def test_limit_gives_the_latest_and_a_later_sync_the_rest(base, github, repo, api):
    repo.fill(150, comments=2).fill(3, kind="pull")
    assert base.sync("acme/widgets", limit=30).added == 30
    assert (numbers(base), base._store.comment_count()) == (list(range(121, 151)), 60)
    assert len(github.requests) == 3
    assert base.sync().added == 120


def test_discussions_fill_a_limit_that_issues_do_not(base, repo, token):
    repo.fill(2).fill(9, kind="discussion")
    base.sync("acme/widgets", limit=5)
    assert numbers(base) == [1, 2, 9, 10, 11]


@pytest.mark.slow
def test_since_gives_whole_threads_and_is_cheap_to_repeat(base, github, repo, api):
    repo.fill(5, comments=2)
    repo.clock += 400 * 86_400
    repo.threads[2].comment("Still happens.")
    repo.fill(120)
    assert base.sync("acme/widgets", since="2024-06-01").added == 121
    assert len(bodies(base, repo.threads[2])) == 3
    github.requests.clear()
    base.sync("acme/widgets", since="2024-06-01")
    assert len(github.requests) == 3
    assert base.sync().added == 4


@pytest.mark.parametrize("options", [{"limit": 0}, {"since": "soon"}, {"full": True, "limit": 5}])
def test_bad_options_are_refused_before_any_request(base, github, options):
    with pytest.raises(KbError):
        base.sync("acme/widgets", **options)
    assert not github.requests


@pytest.mark.slow
def test_full_removes_only_what_is_gone_upstream(base, github, repo, api):
    repo.fill(30, comments=1)
    base.sync("acme/widgets")
    elsewhere = Thread(title="Same name, other host", url="https://git.example/acme/widgets/issues/77")
    base.add([elsewhere, Thread(title="Other", repo="acme/other", number=3)])
    repo.delete(repo.threads[3])
    repo.delete(repo.threads[4], transfer_to=github.repo("acme/gadgets"))
    repo.threads[5].reactions["+1"] = 9  # which moves no time

    assert base.sync(full=True).removed == 2

    assert set(numbers(base)) == set(range(1, 31)) - {3, 4} | {77}
    assert (numbers(base, "acme/other"), held(base, repo.threads[5]).reactions) == ([3], {"+1": 9})


def test_full_keeps_a_discussion_that_moves_while_it_reads(base, github, repo, token):
    repo.fill(60, kind="discussion")
    base.sync("acme/widgets")
    repo.delete(repo.threads[2])
    github.requests.clear()
    github.before_request = lambda request: len(github.requests) == 4 and repo.threads[1].comment("Bump.")
    assert base.sync(full=True).removed == 1
    assert bodies(base, repo.threads[1]) == ["Bump."]


def test_gaining_or_losing_a_token_loses_nothing(base, github, repo, token, monkeypatch):
    pull = repo.add("Fix", kind="pull")
    issue = repo.add("Crash").close(closer=pull)
    issue.comment("Fixed.")
    repo.fill(120).fill(1, kind="discussion")
    with monkeypatch.context() as anonymous:
        anonymous.delenv("GITHUB_TOKEN")
        base.sync("acme/widgets")
    assert base.sync().added == 1
    monkeypatch.delenv("GITHUB_TOKEN")
    assert base.sync(full=True).removed == 0
    assert (held(base, issue).fix_url, bodies(base, issue)) == (pull.url, ["Fixed."])


@pytest.mark.slow
def test_a_renamed_repository_moves_with_its_cursors_and_removals(base, github, repo, api):
    repo.fill(120, comments=1)
    base.sync("acme/widgets")
    base.remove("acme/widgets#2")
    repo.rename("acme/parts")
    repo.threads[2].comment("Removed, yet active.")

    report = base.sync()

    assert (report.added, report.skipped["removed earlier"]) == (0, 1)
    assert report.unchanged <= 1
    assert (base._store.counts(), base.home.settings().repos) == ({"acme/parts": 119}, ("acme/parts",))
    assert base._store.get("acme/parts#1").comments[0].url == repo.threads[1].comments[0].url


def test_a_name_that_another_repository_took_moves_the_old_threads(base, github, repo, api):
    base.sync(repo.fill(2).name)
    base.answer("acme/widgets#1", text="Rebuild it.")
    base.remove("acme/widgets#2")
    repo.rename("acme/legacy")
    newcomer = github.repo("acme/widgets")
    newcomer.add("Another question"), newcomer.add("And one more")
    base.sync()
    assert (base._store.counts(), set(base.home.settings().repos)) == (
        {"acme/legacy": 1, "acme/widgets": 2},
        {"acme/legacy", "acme/widgets"},
    )
    assert (base.get("acme/legacy#1").answer.body, base.get("acme/widgets#1").answer) == ("Rebuild it.", None)


@pytest.mark.parametrize("is_synced", [True, False])
def test_a_name_whose_former_owner_is_gone_stops_the_sync(base, github, repo, api, is_synced):
    issue = repo.add("The old question")
    if is_synced:
        base.sync(repo.name)
    else:
        base.add([Thread(url=issue.url, title=issue.title, created_at="2020-01-01")])
    github.repo("acme/widgets").fill(1)
    with pytest.raises(KbError, match="belongs to another repository"):
        base.sync("acme/widgets")
    assert [thread.title for thread in base.threads()] == ["The old question"]


def test_the_new_name_of_a_held_repository_takes_its_threads(base, repo, api):
    base.sync(repo.fill(2).name)
    repo.rename("acme/parts")
    base.sync("acme/parts")
    assert base._store.counts() == {"acme/parts": 2}


def test_a_plain_sync_drops_what_was_deleted(base, github, repo, api, monkeypatch):
    base.sync(repo.fill(5, comments=2).name)
    base.add([Thread(title="A row of our own", repo=repo.name, number=77)])
    base.sync()
    repo.delete(repo.threads[3])
    repo.fill(1)
    assert (base.sync().removed, numbers(base)) == (1, [1, 2, 4, 5, 6, 77])
    repo.threads[1].comments.pop()  # which moves no time
    monkeypatch.setattr("kb.sources.trackers.cursor._CENSUS_INTERVAL", timedelta(days=-1))
    base.sync()
    assert len(bodies(base, repo.threads[1])) == 1


def test_threads_follow_the_visibility_of_their_repository(base, repo, token):
    base.add([Thread(url=repo.fill(2).threads[1].url, title=repo.threads[1].title, live=True)])
    for private in (False, True, False):
        repo.private = private
        base.sync(repo.fill(1).name)
        assert {(thread.private, thread.live) for thread in base.threads()} == {(private, False)}


@pytest.mark.parametrize("private", [False, True])
def test_what_an_earlier_release_synced_with_a_token_is_private_before_a_sync(base, repo, token, tmp_path, private):
    repo.private = private
    base.sync(repo.fill(2).name)
    forget_privacy(base)
    base.add([Thread(title="A row of no tracker")])
    assert base.pack(tmp_path / "all.pack") == 1
    assert base.pack(tmp_path / "named.pack", repos=[repo.name]) == 2
    assert contents_of(tmp_path / "named.pack").private == 2
    assert Access(base, None).token()
    base.sync()
    assert bool(Access(base, None).token()) == private
    assert base.pack(tmp_path / "all.pack") == (1 if private else 3)


def test_what_an_earlier_release_synced_without_a_token_is_packed(base, repo, tmp_path):
    base.sync(repo.fill(2).name)
    forget_privacy(base)
    assert base.pack(tmp_path / "all.pack") == 2
    assert Access(base, None).token() is None


def test_pages_get_cheaper_if_github_charges_for_reactions(base, github, repo, token):
    github.charges_for_reactors, repo.has_discussions = True, False
    base.sync(repo.fill(100, comments=lambda number: 12 if number == 90 else 1).name)
    assert base._store.comment_count() == 111 and github.points < 2 * 26


def test_a_removed_repository_is_unfollowed_and_comes_back_whole(base, repo, api):
    repo.fill(4)
    base.sync("ACME/Widgets")
    assert base.remove(repo.threads[1].url) == 1
    assert base.home.settings().repos == ("acme/widgets",)
    assert base.remove(repo.url) == 3
    with pytest.raises(KbError, match="follows no repository"):
        base.sync()
    assert base.sync("acme/widgets").added == 3


def test_one_failing_repository_does_not_stop_the_others(base, github, repo, api):
    repo.fill(2)
    base.home.save_setting("repos", ["acme/gone", "not a name", "acme/widgets"])
    report = base.sync()
    assert (report.added, report.skipped[FAILED_REPOSITORY]) == (2, 2)
    assert "acme/gone" in report.problems[0]
    github.fail(Reply(401, {"message": "Bad credentials"}), times=9)
    with pytest.raises(KbError, match=r"401|rejected"):
        base.sync()


def test_a_repository_with_issues_turned_off_keeps_what_is_held(base, repo, api):
    repo.fill(2)
    base.sync("acme/widgets")
    repo.has_issues = False
    assert base.sync(full=True).removed == 0


def test_without_a_token_the_cost_for_this_repository_is_explained(base, github, repo, caplog):
    github.hourly_limit = 60
    repo.fill(1)
    repo.threads[1].number = 14_000
    with caplog.at_level(logging.INFO, "kb"):
        base.sync("acme/widgets")
    for fact in ("60 requests an hour", "14,000 issues", "14 h of waiting", "GITHUB_TOKEN", "discussions"):
        assert fact in caplog.text


def test_a_url_names_an_enterprise_host_and_is_followed_as_given(tmp_path, github, monkeypatch):
    with GitHub() as enterprise, KnowledgeBase.open(tmp_path, create=True) as base:
        repo = enterprise.repo("acme/widgets").fill(2)
        assert base.sync(f"{repo.url}/issues?q=is%3Aopen").added == 2
        repo.fill(1)
        assert base.sync().added == 1
        assert base.home.settings().repos == (repo.url,)
    assert not github.requests
