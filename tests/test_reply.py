import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from kb import Answer, Hit, Hits, Note
from kb.display.excerpt import opened_at_fix
from kb.display.listing import listed
from kb.display.reply import MAX_REPLY_CHARS, MarkdownWriter
from kb.display.reply import reply as write_reply
from kb.errors import InputError
from kb.language import say

URL = "https://github.com/acme/train/issues/7"
RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def hit(body="Lower the batch size.", **changes):
    answer = body and Answer(
        body=body,
        url=f"{URL}#issuecomment-1",
        author="maintainer",
        kind="confirmed",
        evidence="The asker confirmed it.",
        thread_id="acme/train#7",
    )
    values = {"id": "acme/train#7", "url": URL, "title": "Out of memory", "repo": "acme/train", "fix_url": None}
    values |= {"resolution": "answered", "snippet": "", "duplicates": (), "confidence": 0.9, "confident": True}
    return Hit(**values | {"answer": answer or None} | changes)


def to_markdown(hits, language, inert=False, max_chars=None):
    return write_reply(MarkdownWriter(language, inert), listed((), hits), (), max_chars)


def to_text(hits, language, max_chars=None):
    return Hits(tuple(hits)).to_text("", lang=language, max_chars=max_chars)


def tree(markdown):
    return SyntaxTreeNode(RENDERER.parse(markdown))


def test_a_reply_quotes_the_answer_and_links_it():
    reply = to_markdown([hit("Set CUDA_VISIBLE_DEVICES=0 and use `numpy<2`.")], "en")
    assert reply.startswith("This looks like a known problem")
    assert "> Set CUDA_VISIBLE_DEVICES=0 and use `numpy<2`." in reply
    assert f"[Confirmed answer]({URL}#issuecomment-1)" in reply


def test_the_reply_is_in_the_askers_language():
    assert "已确认有效的解答" in Hits((hit(),)).to_markdown("训练时显存不够了怎么办 CUDA out of memory")
    assert Hits().to_markdown("显存不足") == "没有找到相似的问题。"


@pytest.mark.parametrize("write", [Hits.to_markdown, Hits.to_text])
def test_weak_hits_are_left_out_unless_asked_for(write):
    hits = Hits((hit(confident=False, grade="weak"),))
    assert write(hits, "slow") == "No similar issue was found."
    assert write(hits, "slow", lang="zh") == "没有找到相似的问题。"
    assert "weak match" in write(hits, "slow", grade="weak")
    assert write(Hits((hit(confident=False),)), "slow", grade="same") == "No similar issue was found."


@pytest.mark.parametrize("write", [Hits.to_markdown, Hits.to_text])
def test_an_asker_hears_of_several_causes_and_of_an_open_thread_but_not_of_the_index(write):
    stale, causes = Note("index_stale", "Run kb index."), Note("several_causes", "It has several causes.")
    hits = Hits((hit(),), (stale, causes))
    assert write(hits, "oom").startswith("It has several causes.\n\nThis looks like")
    assert write(hits, "oom", max_chars=60) == write(Hits((hit(),)), "oom", max_chars=60)
    assert write(Hits((), (stale, Note("known_but_open", "It is still open."))), "oom") == "It is still open."


def test_a_hit_without_an_answer_says_how_it_ended():
    fix = "https://github.com/acme/train/pull/8"
    assert f"fixed · [see the fix]({fix})" in to_markdown([hit(None, resolution="fixed", fix_url=fix)], "en")


def test_unsure_hits_are_not_presented_as_the_same_problem():
    assert to_markdown([hit(confident=False)], "en").startswith("Nothing here is worth trying")
    assert to_markdown([hit(), hit(confident=False)], "en").count("loosely related") == 1


@pytest.mark.parametrize("inert", [False, True])
def test_code_blocks_stay_intact(inert):
    code = "@torch.no_grad()\ndef f():  #1\n\n    return '```'  # https://github.com/a/b/issues/1\n"
    reply = to_markdown([hit(f"1. Try this:\n\n````python\n{code}````")], "en", inert=inert)
    assert [(node.info, node.content) for node in tree(reply).walk() if node.type == "fence"] == [("python", code)]


@pytest.mark.parametrize("body", ["word " * 100_000, "line\n" * 100_000, "`" * 1900 + "\n" + "![](http://a.b)" * 900])
def test_the_length_is_bounded(body):
    reply = to_markdown([hit(body, title="t" * 9999)] * 200, "en", inert=True)
    assert 200 < len(reply) <= MAX_REPLY_CHARS
    assert "(shortened)" in reply


def test_emphasis_nested_deeper_than_the_stack_is_quoted():
    assert "core" in to_markdown([hit("*a " * 330 + "core" + " a*" * 330)], "en")


PIECES = [
    *["\n", "\n\n", "\r", " ", "    ", "\t", "`", "``", "```", "~~~", "> ", "- ", "1. ", "# ", "|", "-|-", "---", "\\"],
    *["*", "**", "_", "!", "[", "]", "(", ")", "[](x)", "<", ">", "&#10;", "&#64;", "&lt;", "\x1b", "\u202e", "字"],
    *["@", "@team", "#", "12", "GH-", "a/b#3", "www.github.com/a/b/issues/2", "https://GitHub.com/a/b/issues/1"],
    *["![a](http://x.test/a.png)", "[a](https://github.com/a/b/pull/1)", "[a](javascript:x)", "[a]: http://x.test"],
    *["<img src=http://x.test/a.png>", "<!--", "</blockquote>", "<details>", "<https://www.github.com/a/b/pull/4>"],
]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=14).map("".join)


@pytest.mark.slow
@settings(max_examples=200)
@given(body=hostile, title=hostile, inert=st.booleans())
def test_untrusted_text_stays_in_its_quote_and_loads_nothing(body, title, inert):
    reply = to_markdown([hit(f"{body} x", title=f"{title} x")], "en", inert=inert)
    root = tree(reply)
    assert [node.type for node in root.children] == ["paragraph", "paragraph", "blockquote", "paragraph"]
    assert not {node.type for node in root.walk()} & {"image", "html_inline", "html_block", "table"}
    assert not re.search("[\x1b\u202e]", reply)
    links = [node.attrs["href"].lower() for node in root.walk() if node.type == "link"]
    assert all(href.startswith(("http://", "https://")) for href in links)
    if inert:
        assert not [href for href in links if re.match(r"https?://(www\.)?github\.com/", href)]
        for node in root.walk():
            if node.type == "text" and node.parent.markup != "autolink":
                assert not re.search(r"(?<![A-Za-z0-9])@[A-Za-z0-9]|#\d|GH-\d|www\.|https?://", node.content)


@pytest.mark.parametrize("write", [to_markdown, to_text])
def test_a_limit_leaves_off_the_last_hits_and_then_shortens_the_first(write):
    hits = [hit("Lower the batch size. " * 60), hit(title="Second")]
    assert "Second" in write(hits, "en", max_chars=2500)
    for limit in (1000, 400, 220):
        reply = write(hits, "en", max_chars=limit)
        assert limit / 2 < len(reply) <= limit
        assert all(part in reply for part in [URL, "Lower the batch size.", "(shortened)"])
    assert URL in write(hits, "en", max_chars=70)
    with pytest.raises(InputError, match="at least 1"):
        write(hits, "en", max_chars=0)


@pytest.mark.slow
@given(body=hostile, title=hostile, limit=st.integers(1, 600), count=st.integers(0, 2), sure=st.booleans())
def test_no_reply_is_longer_than_its_limit(body, title, limit, count, sure):
    hits = [hit(body * 20, title=title, confident=sure)] * count
    assert 0 < len(to_markdown(hits, "zh", inert=True, max_chars=limit)) <= limit
    assert 0 < len(to_text(hits, "en", max_chars=limit)) <= limit


def test_plain_text_has_no_markup_and_keeps_links_and_code():
    body = "**Edit** `__init__.py`, see [the guide](https://docs.test/a)\n\n```sh\npip install -U x\n```\x1b[2J"
    assert to_text([hit(body.replace("```\x1b", "\x1b"))], "en").splitlines()[2:6] == [
        f"Out of memory {URL} · acme/train#7 · answered",
        "  Edit __init__.py, see the guide ( https://docs.test/a )",
        "    pip install -U x",
        "    [2J",
    ]


@pytest.mark.parametrize("write", [to_markdown, to_text])
def test_reasons_and_cautions_are_in_the_askers_language(write):
    found = hit(differences=(say("still open"),), version_note=say("fixed in {version}", version="2.6"))
    answer = replace(found.answer, evidence=say("No match."), follow_up="Then reboot.")
    reply = write([replace(found, answer=answer)], "zh")
    assert all(
        part in reply for part in ["差异：尚未解决", "已在 2.6 中修复", "没有匹配的结果", "提问者补充", "Then reboot."]
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Short. FIX it.", "Short. FIX it."),
        ("FIX first.\n" + "more\n" * 50, "FIX first.\nmore\nmore"),
        ("talk\n" * 50 + "So FIX it.\nDone.", "…\n\nSo FIX it.\nDone."),
        ("talk " * 100 + "FIX it.", "… FIX it."),
        ("FIX" + " slowly" * 100, "FIX" + " slowly" * 13),
        ("```sh\n" + "echo\n" * 50 + "FIX\n```", "…\n```sh\nFIX\n```"),
        ("```\n" + "log\n" * 50 + "```\nFIX", "…\n\nFIX"),
    ],
)
def test_a_long_answer_opens_at_its_fix(body, expected):
    assert opened_at_fix(body, body.index("FIX"), 100, 3) == (expected, expected != body)
