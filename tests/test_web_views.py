"""The server's side of the page, without a browser."""

import base64
import re
import zlib
from html import unescape

import pytest
from fronts import OOM, issue, make_home
from hypothesis import given
from hypothesis import strategies as st
from listed import fix, hit

from kb import Hits, InputError, KnowledgeBase, Note
from kb.language import in_language
from kb.server import sharing
from kb.server.labels import LABELS
from kb.server.markup import to_html
from kb.server.page import STATIC, Views

POSTED_AT = "https://github.com/acme/train/issues/1#issuecomment-2"


@pytest.mark.parametrize(
    ("markdown", "addresses"),
    [
        ("见https://a.test/文档/安装指南.html，然后重试", ["https://a.test/文档/安装指南.html"]),
        ("按 https://a.test/faq.md#模型训练 做", ["https://a.test/faq.md#模型训练"]),
        ("https://a.test/issues/12里说过", ["https://a.test/issues/12"]),
        ("(see https://a.test/wiki/Tensor_(maths)).", ["https://a.test/wiki/Tensor_(maths)"]),
        ("https://a.test/?ids[]=1&b=2.", ["https://a.test/?ids[]=1&b=2"]),
        ("**https://a.test/pkg/__init__.py**", ["https://a.test/pkg/__init__.py"]),
        ("[the guide][1]\n\n[1]: https://a.test/guide", ["https://a.test/guide"]),
        ("[https://a.test/shown #4](https://a.test/real)", ["https://a.test/real"]),
        ("Fixed by #123, 参考#45。", [f"https://github.com/acme/train/issues/{number}" for number in (123, 45)]),
        ("As in other/repo#3.", ["https://github.com/other/repo/issues/3"]),
        ("`#12 https://a.test` C#7 #12ab &#35; a.py#3\n\n    #1 main", []),
    ],
)
def test_links_work_as_people_write_them(markdown, addresses):
    assert [unescape(each) for each in re.findall('href="([^"]*)"', to_html(markdown, POSTED_AT))] == addresses


def test_a_number_means_nothing_outside_a_tracker():
    assert to_html("Step #1", "https://blog.test/post") == to_html("Step #1") == "<p>Step #1</p>\n"


def test_a_traceback_keeps_its_underscores():
    assert to_html("**See** pkg/__init__.py") == "<p><strong>See</strong> pkg/__init__.py</p>\n"


def test_a_definition_cannot_multiply_the_page():
    assert len(to_html(f"[a]: https://a.test/{'x' * 9000}\n\n" + "[a] " * 2000)) < 300_000


PIECES = ["<", ">", '"', "[", "](", ")", "![", "\n", "```", " ", "<img src=x>", "javascript:x", "http://a.test/", "//b"]
MORE_PIECES = ["[a](", "![a](", "&quot;", " onclick=x", "#1", "a/b", "[a]: ", "[a]", "(", "文"]


@given(st.lists(st.sampled_from(PIECES + MORE_PIECES), max_size=12).map("".join))
def test_only_known_tags_and_web_links_come_out_of_markdown(markdown):
    for tag in re.findall("<[^>]*>", to_html(markdown, POSTED_AT)):
        link = 'a href="https?://[^"]*" target="_blank" rel="[a-z ]*"'
        assert re.fullmatch(f'</?(p|a|br /|pre|code|blockquote|code class="language-[^"]*"|{link})>', tag)


def test_the_html_that_lays_out_a_comment_is_not_shown_but_other_tags_are():
    html = to_html(
        '<details><summary>Log</summary>\n\n<img width=9 src="https://a.test/b.png"> use <div> `<br>`\n</details>'
    )
    assert re.sub("<[^>]*>", "", html).split() == ["Log", "[image]", "use", "&lt;div&gt;", "&lt;br&gt;"]
    assert 'href="https://a.test/b.png"' in html


@pytest.mark.parametrize(
    ("text", "errors", "is_whole"),
    [
        ("KeyError: 0", ("KeyError: 0",), True),
        ("Hi all,\nwhy is it slow on Ubuntu 22.04?", (), True),
        ("请教一个问题：\n图片不显示", (), True),
        ("on db7\nKeyError: 0", ("KeyError: 0",), False),
        ("It hangs\n\nhost=db7", (), False),
        ("INFO started\nINFO waiting for billing", (), False),
        ("OSError: no db at https://ann:hunter2@db.test", ("OSError: no db at https://ann:hunter2@db.test",), False),
        ("word " * 100, (), False),
    ],
)
def test_an_address_holds_a_bare_error_or_a_short_question_and_never_a_log(text, errors, is_whole):
    assert sharing.whole_query(text, Hits(error=errors)) == (text if is_whole else None)
    assert "hunter2" not in (sharing.error_line(Hits(error=errors)) or "")


def test_a_shared_result_is_drawn_as_it_was_and_holds_no_text_but_the_error(tmp_path):
    remedies = ["Halve the batch:\n\n```sh\ntrain --batch 8\n```", "Thanks. " * 40 + "Set `workers=0` and it works."]
    threads = [issue("acme/train", n, f"Memory {n}", OOM, text) for n, text in enumerate([*remedies, None], 1)]
    with KnowledgeBase.open(make_home(tmp_path, threads)) as base:
        hits = base.search(f"starting on db7\n{OOM}", explain=True)
        code = sharing.packed(hits, base.get)
        for language in ("en", "zh"):
            views = Views(base, language)
            there = views.found(sharing.unpacked(code, base.get, language))
            assert there["fixes"] and there == views.found(hits) | {"remarks_html": []}
        held = zlib.decompress(base64.urlsafe_b64decode(code + "==")).decode()
        assert not re.search("db7|Halve|workers|Memory", held)
        base.remove("acme/train#1")
        left = sharing.unpacked(code, base.get, "en")
        assert "Halve" not in str(left.to_dict()) and left.notes[0].code == "shared_incomplete"
        with pytest.raises(InputError, match="cut short"):
            sharing.unpacked(code[:-20], base.get, "en")


def test_advice_names_no_flag_and_stands_below_the_list(base):
    notes = (Note("suggested_repos", "It lacks a/b. Add --live."), Note("index_stale", "Run `kb index`."))
    view = Views(base, "en").found(Hits((hit(1, differences=("another code",)),), notes, fixes=(fix(1),)))
    assert view["fixes"][0]["cautions"] == ["Differs: another code"]
    assert view["notes_html"] == []
    assert view["remarks_html"] == ["It lacks a/b.", f"Run <code>KB_HOME={base.home.path} kb index</code>."]
    assert not [text for text in LABELS.values() if "--" in text + in_language(text, "zh")]


def test_the_scripts_and_the_labels_agree():
    source = "".join(path.read_text(encoding="utf-8") for path in STATIC.iterdir())
    assert (
        set(re.findall(r'(?:say[(=]|data-hint=|attempt\()"(\w+)"', source))
        <= set(LABELS)
        <= set(re.findall(r'"(\w+)"', source))
    )
