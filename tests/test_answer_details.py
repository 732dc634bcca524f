"""What comes with an answer: its kind, confidence, reason, follow-up, date and version."""

import json
from dataclasses import replace

import pytest
from answer_threads import SITE, outcome, picked, thread

from kb import Comment
from kb.answers import Own, read_thread
from kb.answers.cues import read
from kb.answers.quotation import fixed_in
from kb.language import in_language
from kb.threads import Correction

ADVICE = ("helper", "Set `num_workers=0` in the loader.")
WORKED = ("asker", "That worked, thanks!")


@pytest.mark.parametrize(
    "pasted",
    [
        "0 info it worked if it ends with ok\n1 verbose cli [ 'node', 'install' ]\n2 error code 1",
        "[12:01:07] probe works\n[12:01:09] problem solved",
        "```\nthat fixed it\n```",
        "<pre>self test: it works now</pre>",
        "> That worked for me",
        'The installer prints "everything works now" and exits.',
        "日志里写着“已经解决了”",
    ],
)
def test_pasted_and_quoted_words_are_not_the_writers(pasted):
    assert read(pasted).result is None
    assert picked(("asker", pasted)) is None
    answer = outcome(thread(ADVICE, ("asker", pasted))).answer
    assert answer is None or (answer.body, answer.kind) == (ADVICE[1], "inferred")


@pytest.mark.parametrize(
    "luck", ["It fixed itself overnight.", "I didn't change anything and it works now.", "啥也没改，突然就好了"]
)
def test_luck_is_no_answer_and_confirms_nothing(luck):
    assert picked(("helper", "Can you share the log?"), ("asker", luck)) is None
    answer = outcome(thread(ADVICE, ("asker", luck))).answer
    assert answer is None or (answer.body, answer.kind) == (ADVICE[1], "inferred")


@pytest.mark.parametrize(
    ("complaint", "own_fix"),
    [
        ("3.4 is a mess, the export crashes too.", "I rolled back to 3.3 and the error is gone."),
        ("Run the export on version 3.4 and it still crashes too.", "I went back to version 3.3 and it works."),
        ("3.4 版本毛病不少，运行导出命令也报错", "我回退到 3.3 版本，就不报错了"),
        ("3.4 这版毛病不少，导出也崩", "我降级到 3.3 之后就正常了"),
    ],
)
def test_the_askers_own_fix_does_not_confirm_a_bystander(complaint, own_fix):
    assert picked(("other", complaint), ("maintainer", "Looking into it."), ("asker", own_fix)) == 3


def test_advice_may_say_what_does_not_work():
    assert picked(("helper", "Use `spawn` on Windows, `fork` doesn't work there."), ("asker", "Works now.")) == 1


@pytest.mark.parametrize("login", ["dosubot", "coderabbitai", "github-actions", "triage-bot", "Copilot"])
def test_an_app_is_no_person_without_its_suffix(login):
    assert picked((login, ADVICE[1]), WORKED) is None


def test_a_name_that_ends_like_a_bots_may_be_a_persons():
    assert picked(("jtalbot", ADVICE[1]), WORKED) == 1


def test_a_bots_closure_does_not_override_the_askers_denial():
    original = thread(ADVICE, WORKED, number=7)
    guess, closure = ("github-actions", "Possible duplicate of #7"), ("github-actions", "Closed as a duplicate of #7.")
    denial = ("asker", "It is not a duplicate, that one is about the loader.")
    marks = {"state_reason": "duplicate", "duplicate_of": original.id}
    assert outcome(thread(guess, closure, **marks), original).original == original.id
    denied = outcome(thread(guess, denial, closure, **marks), original)
    assert (denied.answer, denied.original) == (None, None)
    assert outcome(thread(guess, denial, ("maintainer", "Duplicate of #7")), original).original == original.id


def test_a_plea_for_help_is_not_said_to_give_advice():
    plea = ("other", "Same problem here. I tried to use `--safe` too. Any workaround? Please help")
    answer = outcome(thread(plea)).answer
    assert answer is None or "what to do" not in answer.evidence


def test_what_to_do_outranks_a_bare_closing():
    assert picked(ADVICE, ("maintainer", "This is fixed now, closing."), closed_by="maintainer") == 1


def test_confidence_follows_the_evidence():
    confirmed, alone = outcome(thread(ADVICE, WORKED)).answer, outcome(thread(ADVICE)).answer
    borrowed = outcome(thread(("maintainer", "Duplicate of #7")), thread(ADVICE, WORKED, number=7)).answer
    assert 0 < alone.confidence < confirmed.confidence < 1
    assert borrowed.confidence < confirmed.confidence
    assert outcome(thread((*ADVICE, {"accepted": True}))).answer.confidence == 1


@pytest.mark.parametrize("mark", [{}, {"accepted": True}])
@pytest.mark.parametrize(
    "reply",
    [
        "This worked, but I also had to raise `ulimit -n` to 4096.",
        "It works now, though I needed to clear the cache as well.",
        "可以了，不过还需要把缓存清掉",
    ],
)
def test_a_fix_in_two_comments_shows_both(reply, mark):
    answer = outcome(thread((*ADVICE, mark), ("asker", reply))).answer
    assert (answer.body, answer.follow_up) == (ADVICE[1], reply)


def test_a_success_by_another_way_is_shown_but_confirms_nothing():
    reply = "Thanks @helper, it works now after removing the second card from the machine and its old driver."
    answer = outcome(thread(ADVICE, ("asker", reply))).answer
    assert reply in (answer.body, answer.follow_up)
    assert answer.evidence != "The asker confirmed it."


def test_a_plain_confirmation_is_no_follow_up():
    assert outcome(thread(ADVICE, WORKED)).answer.follow_up is None


@pytest.mark.parametrize(
    ("story", "fix"),
    [
        ("I spent the weekend reading the loader and comparing traces from three machines. ", "Set `workers=0`."),
        ("这个周末我一直在读加载器的代码，还对比了三台机器上的记录，过程相当曲折。", "把 `workers` 改成 0 即可。"),
    ],
)
def test_a_long_answer_opens_at_its_fix(story, fix):
    def opening(body):
        return body[outcome(thread(("helper", body, {"accepted": True}))).answer.fix_at :]

    assert opening(f"{story * 8}\n\n```\ntry a restart\n```\n\n{story * 8}\n\n{fix}") == fix
    assert opening(f"{fix}\n\n{story * 16}").startswith(fix)


@pytest.mark.parametrize(
    ("body", "version"),
    [
        ("This was fixed in 2.6.", "2.6"),
        ("The fix is included in Widget 2.6.1, please upgrade.", "widget 2.6.1"),
        ("It broke in 2.4 and was fixed in v2.6.", "2.6"),
        ("Upgrading to 2.6 solved it.", "2.6"),
        ("Widget 2.6 has been released, and it contains the fix.", "widget 2.6"),
        ("2.6 版本已经修复", "2.6"),
        ("升级到 2.6 就好了", "2.6"),
        ("We fixed this in 2.6.", "2.6"),
        ("Do not upgrade to 7.2.1, use the old one.", None),
        ("Please avoid updating to 7.2.1 until the fix is out.", None),
        ("不要升级到 0.10.0", None),
        ("The `--safe` flag fixes it with 5.4.", None),
        ("Is this fixed in 2.6?", None),
        ("It is not fixed in 2.6.", None),
        ("Since I upgraded to 2.6 it crashes.", None),
        ("I fixed it by downgrading to 2.4.", None),
        ("```\nfixed in 2.6\n```", None),
    ],
)
def test_the_version_with_the_fix(body, version):
    assert fixed_in(body) == version


def test_an_answer_has_its_date_and_the_version_that_closed_the_thread():
    answer = outcome(thread((*ADVICE, {"created_at": "2025-03-04"}), WORKED, ("maintainer", "Fixed in 2.6."))).answer
    assert (answer.body, f"{answer.created_at:%F}", answer.fixed_in) == (ADVICE[1], "2025-03-04", "2.6")


def test_a_correction_comes_before_every_mark_and_pointer():
    original = thread(ADVICE, WORKED, number=7)
    comments = [("helper", "Reboot.", {"accepted": True}), ("maintainer", "Duplicate of #7")]
    written = Correction(kind="text", comment=Comment(body="> Note\n\nUse 2.0"))
    ended = outcome(thread(*comments, state="open", correction=written), original)
    assert (ended.resolution, ended.answer.kind, ended.answer.body) == ("answered", "curated", written.comment.body)
    chosen = Correction(kind="comment", comment=thread(*comments).comments[1])
    assert outcome(thread(*comments, correction=chosen), original).answer.url == f"{SITE}/issues/1#issuecomment-2"
    without = thread(*comments, correction=Correction(kind="none"))
    assert outcome(without, original).answer is None


def test_advice_that_led_nowhere_gives_way_to_the_askers_account():
    comments = [
        ("helper", "Could you try running `tool sync --all` first?"),
        ("asker", "tool sync --all\n\n-bash: tool: No such file or directory"),
        ("asker", "I unpacked the archive afresh and it works. Thanks @helper"),
    ]
    answer = outcome(thread(*comments)).answer
    assert (answer.body, answer.follow_up) == (comments[2][1], None)


@pytest.mark.parametrize(
    "made",
    [
        thread(("bot[bot]", "Hello"), ADVICE, ("asker", "This worked, but I also had to raise `ulimit -n`.")),
        thread(("maintainer", "Duplicate of #7"), ("other", "See #8")),
        thread(body="It crashes.\n\nEDIT: fixed by upgrading to loader 2.1."),
        thread(ADVICE, correction=Correction(kind="text", comment=Comment(body="Use the other loader."))),
    ],
)
def test_a_stored_reading_holds_no_comment_and_comes_back_whole(made, monkeypatch):
    own = read_thread(made).own
    stored = json.dumps(own.to_json())
    with monkeypatch.context() as patch:
        patch.delattr("kb.answers.phrases._heard")  # a search reads no text closely
        patch.delattr("kb.answers.cues._read")
        again = Own.from_json(json.loads(stored), made)
    assert again == own
    assert "num_workers" not in stored and "ulimit" not in stored
    assert not own.answer or not in_language(again.answer.evidence, "zh").isascii()
    corrected = replace(made, correction=Correction(kind="none"))
    assert Own.from_json(json.loads(stored), corrected).answer is None


@pytest.mark.parametrize("kind", ["faq", "answer"])
def test_a_projects_own_entry_is_answered_by_its_text(kind):
    text = "> Note\n\nFixed in 2.6. Duplicate of #7"
    ended = outcome(thread(("docs", text), kind=kind), thread(ADVICE, WORKED, number=7))
    assert (ended.resolution, ended.answer.body, ended.original) == ("answered", text, None)
    assert ended.answer.evidence == "It is the project's own answer."
