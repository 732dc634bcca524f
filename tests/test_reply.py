import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from kb import Answer, Hit, Hits
from kb.display.reply import MAX_REPLY_CHARS, to_markdown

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


def test_a_hit_without_an_answer_says_how_it_ended():
    fix = "https://github.com/acme/train/pull/8"
    assert f"fixed · [see the fix]({fix})" in to_markdown([hit(None, resolution="fixed", fix_url=fix)], "en")


def test_unsure_hits_are_not_presented_as_the_same_problem():
    assert to_markdown([hit(confident=False)], "en").startswith("Nothing is a sure match")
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


@settings(max_examples=400)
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
