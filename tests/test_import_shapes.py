"""The records that each program writes."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from dump_builders import API, WEB, comment, counts, issue, lines, load, said, write
from hypothesis import given, settings
from hypothesis import strategies as st

from kb import Thread
from kb.errors import InputError
from kb.sources.imports import import_paths
from kb.sources.items import Options
from kb.sources.shapes.records import Records
from kb.sources.shapes.rest import comment_from_rest, thread_from_rest


def test_a_rest_issue_keeps_what_later_work_needs():
    thread = thread_from_rest(
        issue(
            7,
            state_reason="not_planned",
            closed_by={"login": "maintainer"},
            author_association="NONE",
            labels=["gpu", {"name": "bug"}],
            reactions={"url": "x", "total_count": 2, "+1": 2, "eyes": 0},
            comments=3,
            pinned_comment={"id": 2},
            comment_data=[comment(7, 1, minimized={"reason": "OFF_TOPIC"}), comment(7, 2)],
        )
    )
    assert (thread.id, thread.state_reason, thread.closed_by) == ("acme/loom#7", "not_planned", "maintainer")
    assert (thread.labels, thread.reactions, thread.comment_count) == (("gpu", "bug"), {"+1": 2}, 3)
    assert [(each.hidden, each.pinned) for each in thread.comments] == [("off-topic", False), (None, True)]


def test_rest_nulls_bots_and_pins():
    thread = thread_from_rest({"number": 4, "title": "Jam", "body": None, "user": None}, "acme/loom")
    assert (thread.id, thread.body, thread.author, thread.state) == ("acme/loom#4", "", None, None)
    posted = comment_from_rest(comment(4, 9, user={"login": "stale[bot]", "type": "Bot"}, pin={"pinned_at": "x"}))
    assert (posted.id, posted.is_bot, posted.pinned) == ("9", True, True)


def test_a_timeline_gives_comments_and_the_closing_commit(store):
    closed = {"event": "closed", "actor": {"login": "maintainer"}, "commit_url": f"{API}/commits/abc123"}
    events = [{"event": "labeled"}, comment(1, 5, event="commented"), closed]
    load(store, "1.json", {"type": "issue", "issue": issue(1), "events": events})
    thread = store.get("acme/loom#1")
    assert (thread.fix_url, thread.closed_by) == (f"{WEB}/commit/abc123", "maintainer")
    assert said(thread) == [("maintainer", "Oil bearing 5.")]


GH_ISSUE = {
    "id": "I_node",
    "number": 1,
    "url": f"{WEB}/issues/1",
    "title": "Spindle 1 jams",
    "body": "It stops after 1 turns.",
    "state": "CLOSED",
    "stateReason": "COMPLETED",
    "author": {"login": "app/triage", "is_bot": True},
    "labels": [{"name": "bug"}],
    "createdAt": "2024-01-02T03:04:05Z",
    "closedAt": "0001-01-01T00:00:00Z",
    "closedByPullRequestsReferences": [{"url": f"{WEB}/pull/8"}],
    "comments": [
        {
            "id": "IC_node",
            "url": f"{WEB}/issues/1#issuecomment-5",
            "author": {"login": "maintainer"},
            "authorAssociation": "MEMBER",
            "body": "Oil bearing 5.",
            "createdAt": "2024-01-03T00:00:05Z",
            "isMinimized": True,
            "minimizedReason": "OUTDATED",
            "reactionGroups": [{"content": "THUMBS_UP", "users": {"totalCount": 4}}],
        }
    ],
}


@pytest.mark.parametrize(
    "content", [[GH_ISSUE], GH_ISSUE, {"data": {"repository": {"issues": {"edges": [{"node": GH_ISSUE}]}}}}]
)
def test_gh_output(store, content):
    load(store, "gh.json", content)
    thread = store.get("acme/loom#1")
    assert (thread.state, thread.state_reason, thread.closed_at) == ("closed", "completed", None)
    assert (thread.author, thread.fix_url, thread.labels) == ("triage", f"{WEB}/pull/8", ("bug",))
    (only,) = thread.comments
    assert (only.id, only.association, only.hidden, only.reactions) == ("5", "MEMBER", "outdated", {"+1": 4})


def test_gh_and_rest_copies_share_their_comments(store):
    load(store, "gh.json", [GH_ISSUE])
    load(store, "rest.json", [issue(1, comment_data=[comment(1, 5, body="Oil bearing 5, twice.")])])
    assert len(store.get("acme/loom#1").comments) == 1


def test_rows_without_an_address_take_the_repository_given(store):
    load(store, "gh.json", [{"number": 3, "title": "Jam"}], repo="https://github.com/acme/loom")
    assert store.get("acme/loom#3").title == "Jam"


def test_map_serves_json_too_and_warns_of_a_field_that_is_not_there(store):
    rows = [{"id": "acme/loom#3", "gist": "Jam", "story": "It stops."}]
    report = load(store, "flat.json", rows, columns={"title": "gist", "body": "stroy"})
    assert (store.get("acme/loom#3").title, "'stroy'" in report.problems[0]) == ("Jam", True)


def test_a_github_backup_folder(store, tmp_path):
    root = tmp_path / "backup" / "repositories" / "loom"
    write(root / "issues" / "1.json", issue(1, comment_data=[comment(1, 5)]))
    write(root / "issues" / "2.json", issue(2, pull_request={"url": f"{API}/pulls/2"}))
    write(root / "pulls" / "2.json", issue(2, html_url=f"{WEB}/pull/2", comment_regular_data=[comment(2, 6)]))
    reply = {"id": "b", "body": "Use wax.", "author": {"login": "helper"}, "isAnswer": True}
    discussion = {"number": 3, "url": f"{WEB}/discussions/3", "title": "Which oil?", "closed": False}
    first = {"id": "a", "body": "Which model?", "reply_data": [reply]}
    write(root / "discussions" / "3.json", discussion | {"createdAt": "2024-01-02T00:00:00Z", "comment_data": [first]})
    write(root / "milestones" / "1.json", {"title": "v1", "description": "First", "open_issues": 0})
    write(root / "repository" / "docs" / "guide.md", "# Guide\n\nNot an issue.")
    write(root / "issues" / "attachments" / "1" / "run.log", "Not an issue either.")
    write(tmp_path / "backup" / "last_update", "2024-01-02T00:00:00Z")
    report = import_paths(store, [tmp_path / "backup"])
    assert (report.added, report.skipped, report.problems) == (2, {"pull request": 2}, [])
    thread = store.get("acme/loom#3")
    assert (thread.kind, thread.state) == ("discussion", "open")
    assert [(each.reply_to, each.accepted) for each in thread.comments] == [(None, False), ("a", True)]


@pytest.mark.parametrize("order", [1, -1])
def test_issues_and_comments_in_separate_files(store, tmp_path, order):
    on_pull = [comment(2, 7), comment(9, 8, html_url=f"{WEB}/pull/9#issuecomment-8")]
    paths = [
        write(tmp_path / "comments.json", [comment(1, 6), *on_pull, comment(1, 5), comment(4, 9)]),
        write(tmp_path / "none.json", []),
        write(tmp_path / "issues.json", [issue(1, comments=2), issue(2, pull_request={})]),
    ][::order]
    report = import_paths(store, paths)
    assert counts(report) == (1, 0, 0)
    assert report.skipped == {"pull request": 1, "comment on a pull request": 2, "comment without its issue": 1}
    assert "acme/loom#4" in report.problems[0]
    assert [each.id for each in store.get("acme/loom#1").comments] == ["5", "6"]
    assert counts(import_paths(store, paths)) == (0, 0, 1)


def test_comments_join_an_issue_imported_earlier(store):
    load(store, "issues.json", [issue(1)])
    assert counts(load(store, "comments.json", [comment(1, 5), comment(1, 6)])) == (0, 1, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_gh_archive_keeps_the_latest_snapshot_and_every_comment(store, order):
    def event(kind, **payload):
        return {"type": kind, "repo": {"name": "acme/loom"}, "payload": payload}

    early = issue(1, state="open", comments=1, updated_at="2024-01-03T00:00:05Z")
    events = [
        event("IssueCommentEvent", action="created", issue=early, comment=comment(1, 5)),
        event("PushEvent", size=1),
        event("IssueCommentEvent", action="created", issue=issue(1, comments=2), comment=comment(1, 6)),
        event("IssueCommentEvent", issue=issue(2, pull_request={"url": "x"}), comment=comment(2, 7)),
        event("IssuesEvent", action="closed", issue=issue(1, comments=2)),
    ][::order]
    report = load(store, "2024-01-03-0.json", lines(*events))
    assert counts(report) == (1, 0, 0)
    assert report.skipped == {"event without an issue": 1, "comment on a pull request": 1}
    thread = store.get("acme/loom#1")
    assert (thread.state, [each.id for each in thread.comments]) == ("closed", ["5", "6"])
    assert counts(load(store, "2024-01-03-0.json", lines(*events))) == (0, 0, 1)


def test_gitee(store):
    url = "https://gitee.com/acme/loom/issues/I1AB2C"
    row = issue("I1AB2C", html_url=url, state="rejected", finished_at="2024-03-01T08:00:00+08:00")
    note = {"id": 3, "body": "请升级。", "user": {"login": "maintainer"}, "target": {"issue": {"number": "I1AB2C"}}}
    load(store, "gitee.json", [note, row, issue("I1AB2D", html_url=url[:-1] + "D", state="progressing")])
    thread = store.get("acme/loom#I1AB2C")
    assert (thread.state, thread.state_reason) == ("closed", "not_planned")
    assert (thread.closed_at, said(thread)) == (datetime(2024, 3, 1, tzinfo=UTC), [("maintainer", "请升级。")])
    assert store.get("acme/loom#I1AB2D").state == "open"


def test_the_stack(store):
    events = [
        {"action": "opened", "author": "username_0", "title": "Jam", "text": "It stops."},
        {"action": "created", "author": "username_1", "text": "Oil it."},
        {"action": "closed", "author": "username_0", "text": None},
    ]
    load(store, "stack.jsonl", lines({"repo": "acme/loom", "issue_number": 5, "content": "…", "events": events}))
    thread = store.get("acme/loom#5")
    assert (thread.body, thread.state, said(thread)) == ("It stops.", "closed", [("username_1", "Oil it.")])


def test_jira_api_and_plain_objects(store):
    fields = {"summary": "Jam", "status": {"name": "Done"}, "comment": {"comments": [{"body": "Oil it."}]}}
    plain = {"id": 2, "title": "Snag", "author": "asker", "comments": [{"author": "helper", "text": "Comb it."}]}
    load(store, "mixed.jsonl", lines({"key": "LOOM-1", "fields": fields}, plain))
    assert (store.get("LOOM-1").state, said(store.get("LOOM-1"))) == ("closed", [(None, "Oil it.")])
    assert (store.get("2").author, said(store.get("2"))) == ("asker", [("helper", "Comb it.")])


def test_github_to_sqlite(store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "github.db")) as db:
        db.executescript(f"""
            CREATE TABLE users (id, login);  INSERT INTO users VALUES (1, 'asker'), (2, 'maintainer');
            CREATE TABLE repos (id, full_name);  INSERT INTO repos VALUES (9, 'acme/loom');
            CREATE TABLE labels (id, name);  INSERT INTO labels VALUES (4, 'bug');
            CREATE TABLE issues_labels (issues_id, labels_id);  INSERT INTO issues_labels VALUES (50, 4);
            CREATE TABLE issues (id, number, title, body, state, user, repo, type);
            INSERT INTO issues VALUES (50, 1, 'Jam', '', 'closed', 1, 9, 'issue');
            INSERT INTO issues VALUES (51, 2, 'Fix', '', 'open', 1, 9, 'pull');
            CREATE TABLE issue_comments (id, body, user, issue, issue_url, reactions);
            INSERT INTO issue_comments VALUES (7, 'Oil it.', 2, 50, '{API}/issues/1', '{{"heart": 1}}');
        """)
    assert import_paths(store, [tmp_path / "github.db"]).skipped == {"pull request": 1}
    thread = store.get("acme/loom#1")
    assert (thread.author, thread.labels, said(thread)) == ("asker", ("bug",), [("maintainer", "Oil it.")])


@pytest.mark.parametrize(
    "content",
    [
        {"name": "loom", "version": "1.0", "description": "A package", "author": "maker"},
        [{"title": "Weaving", "author": "writer", "isbn": "123"}],
        [{"title": "v1", "number": 1, "state": "open", "open_issues": 2}],
        [1, 2, 3],
    ],
)
def test_an_unknown_shape_is_refused_by_name(store, content):
    with pytest.raises(InputError, match=r"other\.json"):
        load(store, "other.json", content)
    assert store.is_empty()


KEYS = st.sampled_from(
    sorted(
        {*issue(1), *comment(1, 1), *GH_ISSUE, *Thread(title="x").to_dict(), "issue", "payload", "type", "events"}
        | {"comment_data", "pull_request", "issue_number", "fields", "summary", "nodes", "edges", "pinned_comment"}
    )
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6) | st.just("IssuesEvent"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=6,
)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    st.sampled_from([{}, issue(1), comment(1, 1), GH_ISSUE, Thread(title="x").to_dict(), {"issue": issue(1)}]),
    st.dictionaries(KEYS, JUNK, max_size=4),
)
def test_any_value_in_any_field_gives_a_sound_thread_or_a_skip(shape, junk):
    for item in Records(lambda: [(1, shape | junk)], Options()):
        if isinstance(item, Thread):
            assert Thread.from_dict(item.to_dict()) == item
            assert not isinstance(item.number, int) or abs(item.number) < 2**63
