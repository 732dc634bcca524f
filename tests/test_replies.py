import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.text.replies import own_words, split_code

MAILS = [
    "\n\nOn Tue, Mar 4, 2025 at 9:20 AM Helper <helper@example.com> wrote:\n\n> old words\n> more\n",
    "\n\nOn Tue, Mar 4, 2025 at 9:20 AM Helper <helper@example.com>\nwrote:\n\nold words",
    "\n\nOn 4 Mar 2025, at 09:20, Helper wrote:\nold words",
    "\n> On Mar 4, 2025, at 09:20, Helper wrote:\n> \n> old words\n> —\n> You are receiving this because",
    "\n\n---Original---\nFrom: Helper\nold words",
    "\n\n-----Original Message-----\nFrom: Helper\nold words",
    "\n________________\nFrom: Helper\nSent: Tuesday\nTo: acme/widget\nSubject: Re: crash\n\nold words",
    "\n\n------------------ 原始邮件 ------------------\n发件人: 维护者\n旧的内容",
    "\n\n------------------&nbsp;原始邮件&nbsp;------------------\n发件人: 维护者\n旧的内容",
    "\n\n---- 回复的原邮件 ----\n旧的内容",
    "\n发件人: 维护者\n日期: 2025年3月4日\n收件人: acme/widget\n主题: Re: 崩溃\n旧的内容",
    "\n\n发自我的 iPhone\n\n> 在 2025年3月4日，09:20，维护者 写道：\n> 旧的内容",
    "\n\n在2025年03月04日 09:20，维护者 写道：\n旧的内容",
    "\n\nSent from my iPhone",
    "\n\n—\nReply to this email directly, view it on GitHub, or unsubscribe.",
]


@pytest.mark.parametrize("mail", MAILS)
def test_mail_is_cut_also_when_scraped_onto_one_line(mail):
    assert own_words("Use 2.1." + mail) == "Use 2.1."
    assert own_words("Use 2.1. " + " ".join(mail.split())) == "Use 2.1."


def test_quotes_go_and_the_replies_between_them_stay():
    body = "On Tue, Mar 4, 2025, Helper wrote:\n\n> Which one?\n\nThe first.\n\n> And why?\n\nIt is smaller."
    assert own_words(body) == "The first.\n\nIt is smaller."


def test_a_name_before_a_chinese_attribution_goes_with_it():
    assert own_words("好了\n\n维护者 <a@example.com> 于2025年3月4日周二 09:20写道：\n\n> 旧的内容") == "好了"


@pytest.mark.parametrize(
    "body",
    [
        "Run:\n```\n> npm start\n\n\nOn Tue, Mar 4, 2025, Helper wrote:\nSent from my iPhone\n```\nThen reload.",
        "````md\n```\n> inner\n```\n````",
        "~~~\n> never closed",
        "    indented code\n    more",
        "Run this:\n\n> pip install widget",
        "> [!NOTE]\n> Needs 2.1.",
        ">>> import widget",
        "On Linux I wrote: export X=1",
        "On 2.1 I wrote: export X=1",
        "Filter out `Sent from my iPhone` first.",
        "Convert it. From: float32 To: float16",
        "One.\n\n\nTwo.",
    ],
)
def test_the_writers_own_words_stay(body):
    assert own_words(body) == body


TEXTS = st.lists(st.sampled_from(["```", "~~~", "\n", "> ", " ", "a", "：", *MAILS]) | st.text(max_size=4)).map("".join)


@given(TEXTS)
def test_splitting_loses_nothing(text):
    assert "".join(part for _, part in split_code(text)) == text


@given(TEXTS)
def test_nothing_is_added(text):
    remaining = iter(text)
    assert all(character in remaining for character in own_words(text))
