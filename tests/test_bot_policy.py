"""Which fixes the bot finds worth a comment."""

from dataclasses import replace

import pytest
from fronts import LIBGL, OOM, THREADS, issue, make_home

from kb import Answer, Comment, Fix, InputError, KnowledgeBase, Note, Thread
from kb.bot.choice import FIRST_ALONE, FIRST_JUDGED, FURTHER, offered
from kb.bot.drafts import draft

QUOTA = "OSError: the zebra quota of this volume is used up"
TOKENS = "KeyError: 'vocabulary_shard' is missing from the tokenizer bundle"
SEE = Comment(body="See other/repo#3", author="maintainer")
TASK = Thread(
    url="https://github.com/acme/train/issues/10",
    title="Port the scheduler dashboard to the new widget toolkit",
    body="The scheduler dashboard still uses the legacy widget toolkit. Port its panels and remove the legacy theme.",
    author="planner",
    state="closed",
    fix_url="https://github.com/acme/train/pull/11",
)
SPOOL = "SpoolError: the walrus spool overflowed while flushing its lanes"
UPGRADE = issue("acme/train", 9, "The spool overflows", SPOOL, "Upgrade to torch 2.4.0, which fixes it.")
DUMP = issue(
    "acme/train",
    12,
    "The gearbox stalls on an RX 6600",
    "GearboxError: the pelican gearbox stalled in reverse",
    "Setting `SPOOL_LANES=1` fixed it for me on my RX 6600.\n\n<details><summary>Log</summary>\n\n```\n"
    + "".join(f"register {number}: 0x0000 idle\n" for number in range(30))
    + "```\n</details>",
)
CONFIDENTIAL = replace(
    issue("acme/train", 1, "Keys expire", "LeaseError: the otter lease has lapsed", "Renew it in the vault."),
    url="https://github.com/acme/train/issues/13",
    id="",
    number=None,
    private=True,
)
MORE = [
    issue("acme/train", 7, "Quota", QUOTA, None),
    issue("acme/train", 8, "Tokenizer fails to load", TOKENS, None, comments=[SEE]),
    issue("other/repo", 3, "Bundles", "They are incomplete.", "Export the bundle again."),
    TASK,
    UPGRADE,
    DUMP,
    CONFIDENTIAL,
]


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    with KnowledgeBase.open(make_home(tmp_path_factory.mktemp("policy"), [*THREADS, *MORE])) as base:
        yield base


@pytest.fixture
def reply(held):
    def to(earlier, settings="", **changes):
        """The draft for a new report that repeats an earlier one."""
        held.home.settings_file.write_text(settings, encoding="utf-8")
        values = {"title": earlier.title, "body": earlier.body, "author": "newcomer"} | changes
        return draft(held, Thread(url=f"https://github.com/{earlier.repo}/issues/99", **values))

    return to


def changing(held, monkeypatch, change):
    search = held.search
    monkeypatch.setattr(held, "search", lambda *arguments, **options: change(search(*arguments, **options)))


def test_a_match_without_an_answer_or_a_fix_is_posted_only_if_the_settings_say_so(reply):
    assert "no trusted answer" in reply(MORE[0]).silence
    assert "closed, no answer found" in reply(MORE[0], 'bot_posts = "confident"').text


def test_a_misspelt_policy_is_refused(reply):
    with pytest.raises(InputError, match="bot_posts"):
        reply(MORE[0], 'bot_posts = "always"')


def fix(confidence, **fields):
    answer = Answer(body="Try it.", url=None, author=None, kind="inferred", evidence="", thread_id="a/b#1")
    return Fix(answer=answer, summary="Try it.", title="T", threads=("a/b#1",), confidence=confidence, **fields)


def test_it_offers_at_most_three_fixes_and_only_if_the_first_is_likely_enough():
    first, further, doubtful = fix(FIRST_ALONE), fix(FURTHER), fix(FURTHER - 0.01)
    assert offered([first, further, doubtful]) == [first, further]
    assert offered([first] * 5) == [first] * 3
    assert offered([fix(FIRST_ALONE - 0.01), further]) == offered([fix(FIRST_JUDGED - 0.01)], judged=True) == []
    assert offered([fix(0.9, should_have_fix=True, version_note="in any words"), first]) == [first]


def test_the_threshold_is_a_least_confidence(reply):
    confidence = reply(THREADS[0]).fixes[0].confidence
    assert reply(THREADS[0], f"bot_threshold = {confidence}").fixes
    assert reply(THREADS[0], f"bot_threshold = {(confidence + 1) / 2}").silence


def test_upgrading_is_not_offered_to_someone_who_should_have_the_fix(reply):
    older, newer = (f"{SPOOL}\n\ntorch {version}" for version in ("2.3.0", "2.5.1"))
    assert "Upgrade to" in reply(UPGRADE, body=older).text
    assert "regression" in reply(UPGRADE, body=newer).silence
    said = reply(UPGRADE, 'bot_posts = "confident"', body=newer).text
    assert "should have the fix" in said and "Upgrade to" not in said


def test_a_fix_is_short_and_says_where_it_worked(reply):
    text = reply(DUMP).text
    assert "worth trying" in text and "`SPOOL_LANES=1`" in text and "worked on RX 6600" in text
    assert "details" not in text and "register" not in text and len(text) < 800


def test_the_projects_own_answers_and_faq_entries_are_quoted(tmp_path):
    (tmp_path / "faq.md").write_text(f"# FAQ\n\n## {QUOTA}?\n\nAsk for more zebras.\n\n## Is it free?\n\nYes.\n")
    with KnowledgeBase.open(make_home(tmp_path / "home")) as base:
        base.import_path(tmp_path / "faq.md")
        base.answer(error=OOM, text="Turn on gradient checkpointing.")
        base.answer(error=LIBGL, text="Use the other image.", repo="acme/vision")
        base.build(vectors=False)
        for error, words in ((QUOTA, "more zebras"), (OOM, "gradient checkpointing")):
            reply = draft(base, issue("acme/train", 11, "It fails", error, None))
            assert len(reply.fixes) == 1 and words in reply.text and "The project has an answer" in reply.text
        assert "other image" not in draft(base, issue("acme/train", 11, "It fails", LIBGL, None)).text


def test_a_confidential_thread_is_quoted_only_in_private_or_if_its_repository_is_named(reply):
    assert reply(CONFIDENTIAL).silence
    assert "vault" in reply(CONFIDENTIAL, private=True).text
    assert "vault" in reply(CONFIDENTIAL, 'quote_repos = ["acme/train"]').text


@pytest.mark.parametrize("who", [{"association": "MEMBER"}, {"author": "planner"}])
def test_a_task_of_the_projects_own_people_is_left_alone(reply, who):
    assert "see the fix" in reply(TASK).text
    assert "a task of the project's own people" in reply(TASK, **who).silence
    assert reply(TASK, 'bot_posts = "confident"', **who).hits


def test_a_maintainer_who_reports_an_error_is_answered(reply):
    assert reply(THREADS[0], association="MEMBER", author="asker").fixes


def test_an_uncalibrated_model_keeps_it_silent(held, reply, monkeypatch):
    changing(held, monkeypatch, lambda hits: replace(hits, notes=(Note("uncalibrated", ""),)))
    assert "kb tune" in reply(THREADS[0], 'bot_posts = "confident"').silence


def test_a_chinese_title_over_an_english_log_gets_a_chinese_comment(reply):
    text = reply(
        THREADS[1], title="导入报错", body="Loading the model from the hub, please wait.\n" * 5 + THREADS[1].body
    ).text
    assert "可以试试" in text and "worth" not in text and "本评论由机器人" in text


def test_a_thread_that_only_points_to_another_repository_is_not_called_a_duplicate(held, reply):
    assert held.get("acme/train#8").answer.thread_id == "other/repo#3"
    assert reply(MORE[1]).silence
    text = reply(MORE[1], 'bot_posts = "confident"').text
    assert "closed, no answer found" in text and "duplicate" not in text and "Export the bundle" not in text
