import re

import opencc
import pytest
from answer_threads import SITE, outcome, picked, thread
from hypothesis import given
from hypothesis import strategies as st

from kb import Comment, Thread
from kb.answers import read_thread
from kb.answers.conversation import MAX_TURNS, spoken
from kb.answers.phrases import PHRASES_FILE, heard

ADVICE = ("helper", "Set `num_workers=0` in the loader.")
LONG_ADVICE = (
    "maintainer",
    "This happens because your driver is too old. You need to upgrade to 2.4.1:\n```\npip install -U widget\n```",
    {"association": "MEMBER"},
)


@pytest.mark.parametrize(
    "body",
    [
        "Could you share the full log and your torch version?",
        "Please provide a minimal reproducible example.",
        "Please run `python -m torch.utils.collect_env` and paste the output here.",
        "Can you post the following:\n- the output of `nvidia-smi`\n- your config file\n- `pip list`",
        "Hi, thanks for the report! I can't reproduce this. What version of CUDA are you using?",
        "We need more information to look into this.",
        "Which GPU is this on?",
        "麻烦提供一下完整的报错日志和 paddle 版本",
        "您好，请问您的环境是什么？方便贴一下复现代码吗",
        "同问",
        "同问，请问楼主解决了吗？",
        "我也遇到了同样的问题，paddle 2.4.1，cuda 11.7",
        "+1",
        "Same here on Ubuntu 22.04 with torch 2.1.",
        "I have the same problem:\n```\nRuntimeError: boom\n```",
        "I'm also seeing this after upgrading to 2.1.",
        "Any update on this?",
        "Thanks for reporting, I'll take a look tomorrow.",
        "We will fix this in the next release.",
        "Looking into it.",
        "收到，我们会尽快修复",
        "好的，我这边先看一下",
        "Thanks!",
        "Thank you so much for the quick reply",
        "谢谢大佬",
        "cc @maintainer",
        "Closing.",
        "Closing this for now, feel free to reopen if it happens again.",
        "This issue has been automatically marked as stale because it has not had recent activity. It will be closed.",
        "This issue is stale because it has been open 30 days. Remove the stale label or comment to keep it open.",
        "Closing due to inactivity. Please make sure to try the latest version.",
        "由于长时间没有回复，我们将关闭这个问题。如有需要请重新打开。",
        "您好，我们已经收到了您的问题，会安排同学解答。您也可以查看文档。",
        "Related issue: #7",
        "> Set `num_workers=0` in the loader.",
        "![screenshot](https://tracker.example/a.png)",
        "",
    ],
)
def test_what_helps_nobody_is_never_the_answer(body):
    comment = ("maintainer", body, {"association": "MEMBER", "reactions": {"+1": 9}})
    assert picked(comment, ("asker", "Thanks!"), closed_by="maintainer", title="How do I train?") is None
    assert picked(ADVICE, comment) == 1


@pytest.mark.parametrize(
    "body",
    [
        "Set `num_workers=0` in the loader.",
        "Downgrade protobuf to 3.20.",
        "Have you tried `pip install -U widget`?",
        "This happens because the label ids start at 1; they must start at 0.",
        "Try a smaller batch size. If that doesn't help, please share the log.",
        "Thanks for the report. You need to install the CUDA build. Let me know if it still fails.",
        "Try clearing the cache and restarting.",
        "把 batch_size 调小一点",
        "重装一下驱动试试",
        "显存不够导致的，建议减小 batch_size，如果还有问题请提供完整日志",
        "請升級到 2.4.1 版本",
    ],
)
def test_plain_advice_is_inferred_without_any_metadata(body):
    answer = outcome(Thread(title="Training crashes", kind="page", comments=[Comment(body=body)])).answer
    assert (answer.body, answer.kind) == (body, "inferred")
    assert answer.evidence.startswith("Inferred, not marked")
    # The picker doubts a guess that also asks for the log, once nobody has replied to it.
    if "share the log" not in body:
        assert picked(("helper", body), ("maintainer", "Closing due to inactivity.")) == 1


@pytest.mark.parametrize(
    "body",
    [
        "This will be fixed in 3.1.2.",
        "The flag not working is a known bug, which was fixed in 3f2a9c1d. Until then, pass `--safe`.",
    ],
)
def test_a_promise_or_a_failure_may_come_with_an_answer(body):
    assert picked(("maintainer", body, {"association": "MEMBER"}), closed_by="maintainer") == 1


@pytest.mark.parametrize("reply", ["Thanks for explaining. Good to know why it was not working.", "Same here. Thanks!"])
def test_the_words_of_a_failure_in_a_thank_you_reject_nothing(reply):
    assert picked(LONG_ADVICE, ("asker", reply)) == 1


@pytest.mark.parametrize("mark", [{"is_bot": True}, {"hidden": "spam"}, {"hidden": "off-topic"}])
def test_bots_and_hidden_comments_are_not_answers(mark):
    assert picked((*ADVICE, mark), ("asker", "That worked, thanks!")) is None


def test_filing_a_thread_under_a_list_is_no_answer():
    assert picked(("maintainer", "已汇总到 #7，那里记录了所有的新需求"), closed_by="maintainer") is None


def test_a_bot_is_also_known_by_its_name():
    assert picked(("triage[bot]", ADVICE[1])) is None


def test_marks_come_before_inference():
    comments = [ADVICE, ("asker", "That worked!"), ("maintainer", "Use 2.0", {"pinned": True})]
    assert outcome(thread(*comments)).answer.kind == "pinned"
    answer = outcome(thread(*comments, ("other", "Reboot", {"accepted": True}))).answer
    assert (answer.kind, answer.body) == ("accepted", "Reboot")


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ("That didn't work, I get the same error.", "That worked, thanks!"),
        ("Thanks, but it still fails.", "Works now."),
        ("Tried that, same error.", "That did the trick"),
        ("No luck.", "This fixed it, but the docs should mention it."),
        ("试了，还是报错", "可以了，谢谢"),
        ("不行", "问题解决了"),
    ],
)
def test_the_suggestion_that_the_asker_confirms_wins(no, yes):
    answer = outcome(thread(LONG_ADVICE, ("asker", no), ADVICE, ("asker", yes))).answer
    assert (answer.body, answer.kind, answer.evidence) == (ADVICE[1], "confirmed", "The asker confirmed it.")
    assert picked(LONG_ADVICE, ("asker", no)) is None


@pytest.mark.parametrize(
    "reply",
    [
        "@helper that worked, thanks",
        "> Set `num_workers=0` in the loader.\n\nThat worked",
        "Thanks, `num_workers=0` fixed it",
    ],
)
def test_a_confirmation_finds_the_comment_that_it_is_about(reply):
    assert picked(ADVICE, LONG_ADVICE, ("asker", reply)) == 1
    assert picked(LONG_ADVICE, ADVICE, ("asker", reply)) == 2


def test_one_reply_may_reject_one_suggestion_and_confirm_another():
    reply = "Reinstalling changed nothing, but the other one did the trick!"
    assert picked(("other", "Try reinstalling torch."), ADVICE, ("asker", reply)) == 2


def test_a_confirmation_passes_over_small_talk():
    assert picked(ADVICE, ("other", "Same here"), ("asker", "It works now, thanks")) == 1


@pytest.mark.parametrize(
    "reply", ["Thanks, I'll check if it works.", "Would that work on Windows?", "可以了吗？", "如果解决了我再回复"]
)
def test_a_question_or_a_plan_confirms_nothing(reply):
    assert outcome(thread(ADVICE, ("asker", reply))).answer.kind == "inferred"


def test_a_confirmation_that_is_taken_back_does_not_stand():
    assert picked(ADVICE, ("asker", "That worked!"), ("asker", "Spoke too soon, it still crashes.")) is None


def test_a_question_is_the_answer_when_it_was_the_cause():
    assert picked(("helper", "Is the dataset on a network drive?"), ("asker", "That was it, thanks!")) == 1


@pytest.mark.parametrize(
    "how",
    [
        "Solved it: my `LD_LIBRARY_PATH` pointed to an old cuDNN. After removing that it works.",
        "Turns out the checkpoint was truncated. Downloading it again fixed it.",
        "已解决，是 cudnn 版本不匹配，换成 8.2 就好了",
    ],
)
def test_the_asker_may_solve_it_and_say_how(how):
    answer = outcome(thread(ADVICE, ("asker", how))).answer
    assert (answer.body, answer.kind) == (how, "confirmed")


@pytest.mark.parametrize("body", ["Never mind, I fixed it.", "Solved, closing.", "已解决", "自己解决了，谢谢"])
def test_solved_without_how_is_no_answer(body):
    assert picked(("asker", body)) is None
    assert picked(("maintainer", "Could you share the log?"), ("asker", body)) is None


@pytest.mark.parametrize(
    "body",
    ["I had the same problem and fixed it by downgrading numpy to 1.23.", "我也遇到了，把 numpy 降到 1.23 就好了"],
)
def test_a_me_too_that_brings_a_fix_is_an_answer(body):
    assert picked(("other", "Same issue"), ("reader", body)) == 2


def test_readers_can_outweigh_an_earlier_reply():
    assert picked(LONG_ADVICE, (*ADVICE, {"reactions": {"+1": 25, "heart": 4}})) == 2
    assert picked((*LONG_ADVICE[:2], {"reactions": {"-1": 9}}), ADVICE) == 2


def test_another_user_saying_it_worked_is_not_the_askers_confirmation():
    answer = outcome(thread(ADVICE, ("other", "This worked for me, thanks"))).answer
    assert (answer.body, answer.kind) == (ADVICE[1], "inferred")
    assert "a later comment reports success" in answer.evidence


@pytest.mark.parametrize(
    "edit",
    [
        "EDIT: fixed by upgrading to torch 2.1.",
        "**Update:** the solution was to set `NCCL_P2P_DISABLE=1`.",
        "Edit 2: solved with\n```\npip install 'numpy<2'\n```",
        "SOLVED: I had to reinstall the driver.",
        "更新：已解决，把 paddle 升级到 2.5 就可以了",
    ],
)
def test_a_fix_edited_into_the_opening_post_is_the_answer(edit):
    for body in (f"It crashes.\n\n{edit}", f"{edit}\n\nIt crashes."):
        answer = outcome(thread(body=body, state="open")).answer
        assert (answer.body, answer.url, answer.author) == (edit, f"{SITE}/issues/1", "asker")


@pytest.mark.parametrize(
    "text",
    [
        "EDIT: it also happens with `batch_size=1`.",
        "Update: upgrading to 2.1 did not fix it.",
        "EDIT: solved.",
        "### Solution\nYou could add a `--retry` flag as a workaround.",
        "```\nUpdate: fixed by upgrading to 2.1\n```",
        "补充：换成 2.5 还是报错",
    ],
)
def test_other_edits_and_template_headings_are_not(text):
    assert outcome(thread(body=f"It crashes.\n\n{text}")).answer is None


@pytest.mark.parametrize(
    ("told", "is_fix"),
    [
        ("I deleted `~/.cache/widget` and the error went away.", True),
        ("As a workaround I pinned the loader:\n```\npip install loader==2\n```", True),
        ("把 `workers` 改成 0 之后就正常了，记录一下。", True),
        ("Switching the base image made it go away.", True),
        ("I raised `max_connections` and everything runs fine now.", True),
        ("I needed to enable it in the BIOS. All good since.", True),
        ("Pinning numpy to 1.26 gets rid of the error.", True),
        ("最后把 node 降到 18，问题就没了。", True),
        ("给目录加上写权限就能启动了。", True),
        ("It works with `--cpu`.", False),
        ("Removing the cache fixed it for an hour, then it came back.", False),
        ("After I added `--fast` the output disappeared.", False),
        ("I set `workers=0` and the error is not gone.", False),
        ("I followed the guide and it went smoothly. However, the card is not found.", False),
        ("Expected: after changing the port, the server starts normally.", False),
        ("网上说删掉缓存就好了，但我这里不行。", False),
        ("Setting `workers=0` has not fixed it.", False),
        ("Has anyone solved this with `--safe`?", False),
    ],
)
def test_a_fix_told_in_the_opening_post_needs_no_mark(told, is_fix):
    answer = outcome(thread(("maintainer", "Thanks, noted."), body=f"It crashes.\n\n{told}")).answer
    assert (answer and answer.body) == (told if is_fix else None)


@pytest.mark.parametrize(
    "reply",
    [
        "That comes from the packager. Please ask on their forum.",
        "This is the wrong repo for it, because the driver is not ours. Report it upstream.",
        "这是驱动的问题，请到官方论坛提问。",
        "You will need to contact your hosting provider about this.",
        "I'd recommend asking the Homebrew maintainers, since they build that package.",
        "这个不归我们管，建议去插件作者的仓库提 issue。",
    ],
)
def test_being_sent_elsewhere_is_no_answer_unless_it_comes_with_advice(reply):
    assert picked(("maintainer", reply)) is None
    assert picked(("maintainer", f"{ADVICE[1]} {reply}")) == 1


@pytest.mark.parametrize(
    "reply",
    [
        "This is an upstream bug. Downgrade to 2.3 for now and report it to them.",
        "The port is blocked by your firewall. Allow 443, or ask your provider to.",
        "You can post the message to Slack with the webhook option.",
        "建议使用社区版，没有这个限制。",
    ],
)
def test_advice_that_names_another_place_is_an_answer(reply):
    assert picked(("maintainer", reply)) == 1


def test_turning_a_setting_off_is_not_closing_the_thread():
    assert picked(("helper", "到显示选项里关闭“垂直同步”再启动。"), ("asker", "可以了，谢谢")) == 1
    assert picked(("helper", "我先关闭这个问题了。"), ("asker", "好的，谢谢")) is None


def test_what_the_asker_is_told_on_asking_again_sets_earlier_talk_aside():
    talk = ("other", "@helper You can use the old loader, because 2.0 still ships it.")
    assert picked(talk, ("asker", "So what is the solution?"), ("helper", "Please use the 2.0 image.")) == 3


@pytest.mark.parametrize("limit", ["That card is not supported with 6.4.2", "Support for it was removed in 4.0"])
def test_a_limit_answers_and_fixes_nothing(limit):
    ended = outcome(thread(("maintainer", f"{limit}, so please use a newer card.")))
    assert (ended.resolution, ended.answer.fixed_in) == ("answered", None)


@pytest.mark.parametrize(
    ("body", "fix_url"),
    [
        ("Fixed by #12.", f"{SITE}/pull/12"),
        ("This was fixed in 3f2a9c1d", f"{SITE}/commit/3f2a9c1d"),
        ("Resolved via acme/core#3", "https://tracker.example/acme/core/pull/3"),
        (f"Should be fixed in [the release]({SITE}/releases/tag/v2.1)", f"{SITE}/releases/tag/v2.1"),
        ("已在 #12 中修复", f"{SITE}/pull/12"),
        ("Fixed in widget 2.1.", None),
    ],
)
def test_a_named_fix_makes_the_thread_fixed(body, fix_url):
    ended = outcome(thread(("maintainer", body)))
    assert (ended.resolution, ended.fix_url, ended.answer.body) == ("fixed", fix_url, body)


@pytest.mark.parametrize("body", ["Was this fixed by #12?", "This is not fixed by #12.", "This will be fixed by #12."])
def test_a_doubted_denied_or_future_fix_does_not(body):
    ended = outcome(thread(("other", body)))
    assert (ended.resolution, ended.fix_url) == ("closed", None)


def test_a_workaround_is_the_answer_and_a_later_comment_names_the_fix():
    ended = outcome(thread(ADVICE, ("asker", "That worked"), ("maintainer", "Fixed by #12")))
    assert (ended.resolution, ended.fix_url, ended.answer.body) == ("fixed", f"{SITE}/pull/12", ADVICE[1])
    assert outcome(thread(("maintainer", "Fixed by #12"), ("asker", "It still crashes."))).resolution == "closed"


def test_resolutions():
    confirmed = (ADVICE, ("asker", "That worked"))
    assert outcome(thread()).resolution == "closed"
    assert outcome(thread(state="open")).resolution == "open"
    assert outcome(thread(state=None)).resolution == "unknown"
    assert outcome(thread(*confirmed, state="open")).resolution == "answered"
    assert outcome(thread(fix_url=f"{SITE}/pull/2")).resolution == "fixed"
    assert outcome(thread(fix_url=f"{SITE}/pull/2", state="open")).resolution == "open"
    assert read_thread(thread(*confirmed, state="open")).own.may_have_answer
    assert not read_thread(thread(("other", "同问"), state="open")).own.may_have_answer


def test_a_long_thread_is_read_in_part_and_keeps_its_best_liked_comment():
    noise = [(f"user{at}", "Same here") for at in range(250)]
    comments = [*noise, (*ADVICE, {"reactions": {"+1": 300}}), *noise]
    assert len(spoken(thread(*comments))) == MAX_TURNS
    assert picked(*comments) == 251


def test_a_huge_comment_is_quoted_whole():
    body = "Use this config:\n```\n" + "key = value\n" * 100_000 + "```"
    assert outcome(thread(("helper", body))).answer.body == body


PIECES = [
    *[
        "#1",
        "#2",
        "```",
        "`",
        ">",
        "\n",
        "?",
        ",",
        "@asker",
        "not",
        "if",
        "不",
        "重复",
        "参考",
        "同问",
        "EDIT:",
        "fixed",
        "by",
        "dup",
        "of",
        "works",
        "try",
    ],
    "\n",
    " ",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=15).map(" ".join)


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from(["asker", "helper", None]), TEXTS), max_size=6), TEXTS)
def test_any_text_resolves_to_words_of_the_thread(comments, body):
    made = thread(*comments, body=body)
    answer = outcome(made, thread(number=2)).answer
    if answer:
        assert answer.body.strip()
        assert set(answer.body.split()) <= {word for post in (made, *made.comments) for word in post.body.split()}


def test_a_scraped_page_shows_the_advice_amid_other_talk(base, shared_data):
    base.import_path(shared_data / "scraped")
    page = base.get("invalid-device-function.txt")
    assert page.answer.body == page.comments[-2].body


def test_a_scraped_page_shows_its_advice(base, shared_data):
    base.import_path(shared_data / "scraped")
    page = base.get("data-norm-qa-site.txt")
    assert page.answer.body.replace("_", " ").count("batch norm") == 1  # the advice, or the reply that it worked


def test_traditional_script_reads_as_the_phrases_are_written():
    text = "".join(re.findall("[\u4e00-\u9fff]", PHRASES_FILE.read_text(encoding="utf-8")))
    for start in range(0, len(text), 500):
        piece = text[start : start + 500]
        assert heard(opencc.OpenCC("s2t").convert(piece)).words == list(piece)
