"""Titles, speakers and comments recovered from pages."""

import json
from datetime import UTC, datetime

import pytest
from dump_builders import WEB, counts, load, said, write
from hypothesis import given
from hypothesis import strategies as st

from kb.errors import InputError
from kb.sources.imports import import_paths
from kb.sources.pages.plain import read_plain

BRACKETS = "Spindle jams\n\n[asker]\n\nIt stops.\n\n[helper]\n\n@asker Oil it.\n\n[asker]\n\nThat worked.\n"
LAYOUTS = {
    "brackets": BRACKETS,
    "brackets on Windows": "\ufeff" + BRACKETS.replace("\n", " \r\n"),
    "brackets without gaps": BRACKETS.replace("\n\n", "\n"),
    "brackets inline": "Spindle jams\n[asker]: It stops.\n[helper]: @asker Oil it.\n[asker]: That worked.\n",
    "mirror": "Spindle jams\nCreated by: asker\nIt stops.\nCreated by: helper\n@asker Oil it.\n"
    "Created by: asker\nThat worked.",
    "Q&A mirror": "Spindle jams\nCreated by: asker\nIt stops.\n2条答案\n按热度按时间helper1#\n@asker Oil it.\n"
    "赞(0）分享 回复(0）\nasker2#\nThat worked.",
    "older GitHub": "Skip to content\nacme / loom\nCode\nIssues 12\nSpindle jams #4\nClosed\n"
    "asker opened this issue on Jan 2, 2024 · 2 comments\nComments\n@asker\nasker commented on Jan 2, 2024 • edited\n"
    "It stops.\nThe text was updated successfully, but these errors were encountered:\n@helper\nMember\n"
    "helper commented Jan 3, 2024\n@asker Oil it.\n👍 2\nAll reactions\nAuthor\nasker commented 3 days ago\n"
    "That worked.\n@asker asker closed this as completed on Jan 4, 2024\n"
    "Sign up for free to join this conversation on GitHub.\nAssignees\nNo one assigned",
    "newer GitHub": "Issues\nSpindle jams\n#4\nClosed\n@asker\nDescription\nasker\nopened on Jan 2, 2024\n"
    "It stops.\nActivity\nhelper commented on Jan 3, 2024\n@helper\nhelper\non Jan 3, 2024\nMember\n@asker Oil it.\n"
    "asker commented on Jan 4, 2024\n@asker\nasker\non Jan 4, 2024\nAuthor\nThat worked.",
    "Markdown table": f"### 🐛 [#4]({WEB}/issues/4) - Spindle jams\n\n| **Author** | `asker` |\n| :--- | :--- |\n"
    "| **State** | **Open** |\n\n---\n\n#### Description\n\nIt stops.\n\n---\n\n#### 💬 Conversation\n\n"
    "👤 **helper** commented the **2024-01-03** at **10:00:00**:<br>\n\n@asker Oil it.\n\n---\n\n"
    "👤 **asker** commented the **2024-01-04** at **10:00:00**:<br>\n\nThat worked.",
    "front matter": '---\ntitle: "Spindle jams"\nauthor: asker\n---\n# Spindle jams\n\nIt stops.\n\n## Comments\n\n'
    "### helper (2024-01-03)\n\n@asker Oil it.\n\n### Comment by @asker on 2024-01-04\n\nThat worked.",
}


def page(store, content, name="page.txt"):
    load(store, name, content)
    return store.get(name)


def assert_is_the_spindle_page(thread):
    assert (thread.kind, thread.state, thread.repo) == ("page", None, None)
    assert (thread.title, thread.author, thread.body) == ("Spindle jams", "asker", "It stops.")
    assert said(thread) == [("helper", "@asker Oil it."), ("asker", "That worked.")]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_conversation(store, layout):
    assert_is_the_spindle_page(page(store, LAYOUTS[layout]))


@pytest.mark.parametrize(
    "text",
    [
        "[INFO]\n\nloading\n\n[ERROR]\n\nfailed\n\n[INFO]\n\nretrying",
        "[rank0]: Traceback (most recent call last):\n[rank1]: ValueError\n[rank0]\n\n[rank1]\n\n[rank0]",
        "My settings:\n\n[spindle]\n\nspeed = 4\n\n[bobbin]\n\nsize = 2",
        "[Environment]\n\nLinux\n\n[Steps to reproduce]\n\nRun it.",
        "[问题描述]\n\n卡住了\n\n[环境信息]\n\nLinux",
        "Status: 500",
        "It prints\n```\n[alpha]\n\none\n\n[beta]\n\ntwo\n\n[alpha]\n```",
        "[loader] started\n[weaver] started\n[loader] stopped",
        "I asked yesterday\nSupport replied:\n### Update 2024-01-03\nI closed this as completed",
        "> helper commented on Jan 3, 2024\n> Oil it.",
    ],
)
def test_logs_settings_and_headings_are_not_people(store, text):
    thread = page(store, f"Spindle jams\n\n{text}")
    assert (thread.body, thread.author, thread.comments) == (text, None, ())
    assert [each.author for each in page(store, BRACKETS.replace("It stops.", text), "b.txt").comments] == [
        "helper",
        "asker",
    ]


@pytest.mark.parametrize(
    "text",
    [
        'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 3',
        "/src/kernel.cu:91: block 3 failed\nRuntimeError: stop",
        "2024-01-02 10:00:00 starting\n\nKilled",
        "java.lang.IllegalStateException: closed\n\tat loom.Main.run(Main.java:3)",
        "运行时报错：\n段错误",
        "One line only",
    ],
)
def test_a_page_without_a_title_keeps_all_its_text(store, text):
    thread = page(store, text)
    assert (thread.title, thread.body) == ("", text)


def test_fences_left_open_do_not_swallow_speakers(store):
    turns = [("asker", "It stops."), ("helper", "Logs?"), ("asker", "```\nKilled"), ("helper", "Try\n```\nloom --oil")]
    thread = page(store, "Jam" + "".join(f"\n\n[{name}]\n\n{text}" for name, text in turns))
    assert said(thread) == turns[1:]


def test_a_body_above_the_first_speaker_is_the_question(store):
    thread = page(store, "Spindle jams\n\nIt stops.\n\n[helper]\n\nOil it.\n")
    assert (thread.author, thread.body, said(thread)) == (None, "It stops.", [("helper", "Oil it.")])


def test_numbered_and_signed_answers(store):
    thread = page(store, "Spindle jams\n\nIt stops.\n\n## Answer 1\n\nWait.\n\n## Accepted answer\n\nOil it.")
    assert [(each.body, each.accepted) for each in thread.comments] == [("Wait.", False), ("Oil it.", True)]
    signed = "Jam\n\nIt stops.\n2 Answers\nWait.\nShare\nanswered May 3, 2021 at 10:00\nhelper\nAdd a comment\n"
    thread = page(store, signed + "Oil it.\nanswered May 4, 2021 at 9:00\nexpert\n", "signed.txt")
    assert said(thread) == [("helper", "Wait."), ("expert", "Oil it.")]


def html(body, head=""):
    return f"<!DOCTYPE html><html><head><title>Spindle jams · Issue #4 · acme/loom</title>{head}</head><body>{body}"


TURNS = [("asker", "It stops."), ("helper", "@asker Oil it."), ("asker", "That worked.")]


def test_a_saved_github_page(store):
    posts = "".join(
        f'<div class="timeline-comment"><h3><a class="author">{name}</a> commented '
        f'<relative-time datetime="2024-01-0{day}T00:00:00Z">Jan</relative-time></h3><span class="Label">Member</span>'
        f'<table><tr><td class="comment-body markdown-body"><p>{text}</p></td></tr></table>'
        '<form><div class="comment-body">Nothing to preview</div></form></div>'
        for day, (name, text) in enumerate(TURNS, 1)
    )
    head = f'<meta property="og:url" content="{WEB}/issues/4"><script>track()</script>'
    thread = page(store, html(f'<h1>Search</h1><bdi class="js-issue-title">Spindle jams</bdi>{posts}', head), "p.html")
    assert_is_the_spindle_page(thread)
    assert (thread.url, thread.created_at) == (f"{WEB}/issues/4", datetime(2024, 1, 1, tzinfo=UTC))
    assert thread.comments[0].association == "MEMBER"


def test_a_github_page_that_holds_its_issue_as_json(store):
    opening, *rest = ({"author": {"login": name}, "body": text} for name, text in TURNS)
    edges = [{"node": {"__typename": "IssueComment", **each}} for each in rest] + [{"node": {"__typename": "Closed"}}]
    data = {"payload": [{"issue": opening | {"title": "Spindle jams", "frontTimelineItems": {"edges": edges}}}]}
    assert_is_the_spindle_page(page(store, html(f'<script type="application/json">{json.dumps(data)}</script>')))


def test_html_without_known_markup_is_read_as_its_text(store):
    posts = "".join(f"<p>[{name}]</p><p>{text}</p>" for name, text in TURNS)
    assert_is_the_spindle_page(page(store, html(f"<nav>Home</nav><h1>Spindle jams</h1>{posts}<footer>©</footer>")))


def test_html_keeps_code_and_the_accepted_mark(store):
    posts = (
        '<div><div class="js-post-body"><pre>if a &lt; b:\n    max_len()</pre></div></div>'
        '<div class="answer accepted-answer"><div class="js-post-body">Set <code>max_len</code>.</div></div>'
    )
    thread = page(store, html(posts), "p.html")
    assert thread.body == "```\nif a < b:\n    max_len()\n```"
    assert [(each.body, each.accepted) for each in thread.comments] == [("Set `max_len`.", True)]


def test_html_without_text_is_refused(store):
    with pytest.raises(InputError, match=r"p\.html holds no text"):
        load(store, "p.html", html("<script>draw()</script>"))


def test_an_edited_page_is_updated(store):
    page(store, BRACKETS)
    assert counts(load(store, "page.txt", BRACKETS)) == (0, 0, 1)
    assert counts(load(store, "page.txt", "Bobbin slips\n\n[asker]\n\nAll new.\n\n[helper]\n\nGlue it.")) == (0, 1, 0)
    assert said(store.get("page.txt")) == [("helper", "Glue it.")]


def test_pages_that_share_a_name_stay_apart_through_moves_and_edits(store, tmp_path):
    texts = {"a": BRACKETS, "b": "Login fails\n\nThe password is refused.", "c/b": "No sound\n\nThe speaker is mute."}
    for folder, text in texts.items():
        write(tmp_path / "old" / folder / "notes.txt", text)
    assert counts(import_paths(store, [tmp_path / "old"])) == (3, 0, 0)
    ids = [thread.id for thread in store.threads()]
    assert (store.get("notes.txt").title, store.get("b/notes.txt").title) == ("Spindle jams", "Login fails")

    (tmp_path / "old").rename(tmp_path / "new")
    write(tmp_path / "new" / "a" / "notes.txt", BRACKETS + "\n[helper]\n\nGood.\n")
    assert counts(import_paths(store, [tmp_path / "new"])) == (0, 1, 2)
    assert [thread.id for thread in store.threads()] == ids

    stranger = write(tmp_path / "old" / "a" / "notes.txt", "Printer smokes\n\nIt smells of toast.")
    assert counts(import_paths(store, [stranger])) == (1, 0, 0)


PARTS = ["[a]", "[b]: @a x", "a commented", "Created by: a", "1条答案", "a1#", "```", "---", "# T", "", "Answer 1"]


@given(st.lists(st.sampled_from([*PARTS, "opened on Jan 2, 2024", "answered May 3, 2021", "#4"]) | st.text(max_size=9)))
def test_any_text_keeps_its_last_words(parts):
    found = read_plain("\n".join([*parts, "", "the last words of it"]))
    assert "the last words of it" in [found.title, *(post.author for post in found.posts)] or any(
        "the last words of it" in post.body for post in found.posts
    )


def test_front_matter_of_settings_leaves_the_title_and_pasted_yaml_stays(store):
    load(store, "post.md", "---\nlayout: post\n---\n\n# Spindle jams\n\nIt stops.\n")
    load(store, "paste.txt", "---\nerror: the spindle jams\n---\n# Source: loom.yaml\n")
    assert (store.get("post.md").title, store.get("post.md").body) == ("Spindle jams", "It stops.")
    assert "error: the spindle jams" in store.get("paste.txt").body
