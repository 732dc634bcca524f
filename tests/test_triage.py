import json
from dataclasses import replace

import pytest
from fronts import ESCAPES, assert_one_sentence, here, make_home

from kb import Comment, InputError, KnowledgeBase, NotFoundError, Thread

SHARDS = "ShardChecksumError: manifest digest mismatch while restoring shards"
SOCKET = "RuntimeError: the relay socket was closed before the handshake finished"
FIX = f"Delete the stale manifest and export again, as @bob found in #77.{ESCAPES}"


def thread(number, title, body, answer=None, state="open", **fields):
    url = f"https://github.com/acme/app/issues/{number}"
    comments = [Comment(body=answer, author="dev", accepted=True, url=f"{url}#issuecomment-1")] if answer else []
    values = {"author": f"user{number}", "created_at": f"2025-03-{number:02}", "comments": comments, "state": state}
    return Thread(url=url, title=title, body=body, **values | fields)


THREADS = [
    thread(1, "Restoring shards fails", SHARDS, FIX, "closed"),
    thread(2, "恢复分片的时候报错了", SHARDS),
    thread(3, "Dark theme flickers in the sidebar", "The sidebar flickers whenever the dark theme is switched on."),
    thread(4, "Sidebar flickers with dark theme", "With the dark theme switched on, the sidebar flickers."),
    thread(5, "Please add a CSV export", "Accountants want spreadsheets."),
    thread(6, "Upload stops", SOCKET),
    thread(7, "No connection from the office", SOCKET, state="closed"),
    thread(8, "Fails behind our proxy", SOCKET, state="closed"),
]


@pytest.fixture
def base(tmp_path):
    with KnowledgeBase.open(make_home(tmp_path / "home", THREADS)) as opened:
        yield opened


def found(base, **options):
    return {(item.kind, item.id[9:], item.other and item.other[9:]) for item in base.triage(**options)}


def test_it_finds_each_kind_with_evidence_and_a_reply_that_pings_nobody(base):
    assert found(base) == {("fix", "2", "1"), ("duplicate", "4", "3"), ("unanswered", "6", None)}
    items = {item.kind: item for item in base.triage()}
    assert "Both report the same error." in items["fix"].evidence and items["fix"].error == SHARDS
    reply = items["fix"].reply
    assert reply.startswith("这看起来与 #1 ") and "> Delete the stale manifest" in reply and "issuecomment-1" in reply
    assert not any(each in reply for each in ("@bob", "#77", "\x1b"))
    assert "duplicate of #3." in items["duplicate"].reply and "#8, #7" in items["unanswered"].reply
    assert found(base, kind="fix") == {("fix", "2", "1")} and len(base.triage(1)) == 1
    with pytest.raises(InputError):
        base.triage(kind="bug")


@pytest.mark.parametrize(
    "changes",
    [
        {0: {"comments": [Comment(body="Fixed in app 2.1.", accepted=True)]}, 1: {"body": f"app 2.4\n{SHARDS}"}},
        {0: {"comments": [Comment(body="Fixed in 2.1.", accepted=True)]}, 1: {"body": f"app 2.4\n{SHARDS}"}},
        {1: {"body": SHARDS.replace("shards", "shards: code 409")}, 0: {"body": f"{SHARDS}: code 401"}},
        {1: {"state": "closed"}},
        {1: {"body": f"The advice in #1 did nothing.\n{SHARDS}"}},
    ],
    ids=["the asker has that version", "the same, unnamed", "another code", "it is closed", "the asker has read it"],
)
def test_a_fix_is_not_offered_where_it_cannot_help(tmp_path, changes):
    threads = [replace(each, **changes.get(at, {})) for at, each in enumerate(THREADS)]
    with KnowledgeBase.open(make_home(tmp_path, threads)) as base:
        assert found(base, kind="fix") == set()


@pytest.mark.parametrize(("closed_at", "count"), [("2025-04-01", 1), ("2025-03-01", 0)])
def test_a_pull_request_is_offered_only_if_it_came_after_the_issue(tmp_path, closed_at, count):
    fixed = replace(THREADS[0], comments=(), closed_at=closed_at, fix_url="https://github.com/acme/app/pull/9")
    with KnowledgeBase.open(make_home(tmp_path, [fixed, *THREADS[1:]])) as base:
        assert ["/pull/9" in item.reply for item in base.triage(kind="fix")] == [True] * count


def test_an_own_answer_takes_the_place_of_a_missing_one(base):
    own = base.answer(error=SOCKET, text="Allow port 7443.")
    [item] = [each for each in base.triage() if each.id == "acme/app#6"]
    assert (item.kind, item.other, item.fix.own) == ("fix", own.id, True) and "> Allow port 7443." in item.reply


@pytest.mark.parametrize("mark", ["private", "live"])
def test_a_reply_reveals_no_private_thread_unless_its_repository_is_named(tmp_path, mark):
    threads = [replace(each, **{mark: each.number in (1, 3, 7)}) for each in THREADS]
    with KnowledgeBase.open(make_home(tmp_path, threads)) as base:
        assert sorted(item.reply for item in base.triage()) == ["", "", "The same error is also reported in #8."]
        assert all(item.reply for item in base.triage(repos=["acme/app"]))


def test_verdicts_are_remembered_counted_and_taken_back(base):
    base.set_verdict("2", "accepted")
    base.set_verdict("acme/app#4", "rejected")
    with KnowledgeBase.open(base.home.path) as later:
        assert found(later) == {("unanswered", "6", None)}
        assert {item.id[9:]: item.verdict for item in later.triage(decided=True)} == {"2": "accepted", "4": "rejected"}
        assert later.verdict_counts()["duplicate"] == {"accepted": 0, "rejected": 1}
        assert later.verdict_counts(["acme/other"])["fix"] == {"accepted": 0, "rejected": 0}
        later.set_verdict("2", None)
        assert ("fix", "2", "1") in found(later)
    with pytest.raises(NotFoundError):
        base.set_verdict("5", "accepted")
    with pytest.raises(InputError):
        base.set_verdict("2", "maybe")


def test_tuning_is_given_the_verdicts(base, monkeypatch):
    base.set_verdict("2", "accepted")
    base.set_verdict("4", "rejected")
    monkeypatch.setattr("kb.evaluation.tuning.tune", lambda searcher, store, tasks, progress: tasks)
    assert [(task.id, task.relevant, task.wrong) for task in base.tune()] == [
        ("acme/app#2", ("acme/app#1",), ()),
        ("acme/app#4", (), ("acme/app#3",)),
    ]


def test_the_command_lists_and_takes_verdicts_by_flag_and_by_key(base, monkeypatch):
    def triage(*arguments):
        return here("triage", *arguments, "--home", base.home.path)

    assert json.loads(triage("--json").stdout)["items"] == [item.to_dict() for item in base.triage()]
    text = triage().stdout
    assert "Repeats another issue · acme/app#4" in text and "\x1b" not in text
    assert "需要解答" in triage("--lang", "zh").stdout
    assert "right in 0 of 1" in triage("--reject", "4").stderr
    assert_one_sentence(triage("--review"), "terminal")
    monkeypatch.setattr("kb.cli.problems._has_keyboard", lambda: True)
    monkeypatch.setattr("kb.cli.problems.getchar", iter("nxuyq").__next__)
    first, second = base.triage()
    assert triage("--review").returncode == 0
    assert base.triage() == [second] and base.verdict_counts()[first.kind] == {"accepted": 1, "rejected": 0}


def test_an_empty_home_and_one_without_open_issues_have_nothing(tmp_path):
    assert json.loads(here("triage", "--json", "--home", tmp_path).stdout)["items"] == []
    assert "No open issue" in here("triage", "--home", make_home(tmp_path, THREADS[:1])).stderr


def test_a_reply_names_a_thread_without_a_url_so_that_it_links(tmp_path):
    rows = [replace(each, url=None) for each in THREADS[:2]]
    with KnowledgeBase.open(make_home(tmp_path, rows)) as base:
        assert "acme/app#1" in base.triage()[0].reply


def test_an_own_answer_about_another_file_is_no_reply(tmp_path):
    error = "FileNotFoundError: [Errno 2] No such file or directory: '/etc/acme/{}'".format
    issues = [thread(1, "No start", error("license.key")), thread(2, "Loading stops", error("data.csv"))]
    with KnowledgeBase.open(make_home(tmp_path, issues)) as base:
        base.answer(error=error("license.key"), text="Ask for a licence.")
        assert [item.id for item in base.triage() if "licence" in item.reply] == ["acme/app#1"]
