"""Pages of questions and answers. The pages are model-written, in the layouts that projects use."""

import pytest
from dump_builders import counts, load, write
from hypothesis import given
from hypothesis import strategies as st

from kb.sources.imports import import_dropped
from kb.sources.pages import rst
from kb.sources.pages.faq import split
from kb.threads import Thread

ENTRIES = {
    "Why does the spindle jam?": "Oil its bearing.",
    "断线了怎么办？": "把张力调低。",
    "Can I weave with wool?": "Yes, on the wide loom.",
}


def page(entry, head="# FAQ\n\n", tail=""):
    return head + "".join(entry.format(n=n, q=q, a=a) for n, (q, a) in enumerate(ENTRIES.items(), 1)) + tail


def answers(store):
    return {thread.title: thread.comments[0].body for thread in store.threads() if thread.comments}


HTML = "<html><title>Loom FAQ</title><body><nav>Home</nav><h1>Loom FAQ</h1>"
LAYOUTS = {
    "headings.md": page("## {q}\n\n{a}\n\n"),
    "windows.md": "\ufeff" + page("## {q}  \n{a}\n").replace("\n", "\r\n"),
    "unnamed.md": page("### {q}\n\n{a}\n\n", "# Loom\n\n## Weaving\n\n"),
    "front-matter.md": page("## {q}\n\n{a}\n\n---\n\n", "---\ntitle: FAQ\nsidebar: 3\n---\n\n"),
    "contents.md": page("## {q}\n\n{a}\n\n", page("- [{q}](#q{n})\n", "# FAQ\n\nAsk away.\n\n## Contents\n\n", "\n")),
    "numbered.md": page("#### Q2.1.{n}：{q}\n\n**A**：{a}\n\n", "# 常见问题\n\n### 使用\n\n"),
    "number-alone.md": page("## Q{n}\n\n{q}\n\nA{n}: {a}\n\n"),
    "ordinals.md": page("## {n}. {q}\n\n{a}\n\n"),
    "labels.md": page("**Q: {q}**\n\n**A:** {a}\n\n"),
    "labels.txt": page("Q: {q}\nA: {a}\n", ""),
    "chinese-labels.md": page("问：{q}\n\n答：{a}\n\n", "# 问答\n\n"),
    "labelled-items.md": page("- **Q{n}**: {q}\n- **A{n}**: {a}\n\n"),
    "brackets.md": page("[Q] {q}\n\n[A] {a}\n\n"),
    "table.md": page("| {n} | {q} | {a} |\n", "# FAQ\n\n| No | Question | Answer |\n|---|---|---|\n"),
    "table.html": page("<tr><td>{q}<td>{a}", HTML + "<table><tr><th>问题<th>解决方法", "</table>"),
    "quotes.md": page("> **Q:** {q}\n>\n> **A:** {a}\n\n"),
    "underlined.md": page("{q}\n---\n{a}\n\n", "FAQ\n===\n\n"),
    "bold-question.md": page("**问题{n}**：{q}\n\n**回答**：{a}\n\n", "# 常见问题\n\n"),
    "headed-answers.md": page("## {q}\n\n### Answer\n\n{a}\n\n"),
    "bold.md": page("**{q}**\n\n{a}\n\n"),
    "items.md": page("- {q}\n\n  {a}\n\n", "# FAQ\n\n## Weaving\n\n"),
    "numbered-items.md": page("{n}. **{q}**\n   {a}\n"),
    "lines.md": page("{n}、{q}\n{a}\n\n"),
    "folded.md": page("<details>\n<summary><b>{q}</b></summary>\n\n{a}\n\n</details>\n\n"),
    "admonitions.md": page('??? question "{q}"\n\n    {a}\n\n'),
    "tags.md": page('<h3 name="q{n}">\n{q}\n</h3>\n\n{a}\n\n'),
    "sections.rst": page(
        ".. _q{n}:\n\n{q}\n" + "~" * 30 + "\n\n{a}\n\n", "===\nFAQ\n===\n\n.. contents::\n   :local:\n\n"
    ),
    "dropdowns.rst": page(".. dropdown:: {q}\n\n   {a}\n\n", "FAQ\n===\n\n"),
    "sphinx.html": page(
        '<section id="q{n}"><h2>{q}<a class="headerlink" href="#">¶</a></h2><p>{a}</p></section>', HTML
    ),
    "terms.html": page("<dt>{q}</dt><dd>{a}</dd>", HTML + "<dl>", "</dl>"),
    "folded.html": page("<details><summary>{q}</summary><p>{a}</p></details>", HTML),
    "accordion.html": page('<div><button aria-expanded="false">{q}</button><div hidden>{a}</div></div>', HTML),
    "bold.html": page('<a name="q{n}"></a><p><b>({n}) {q}</b></p><blockquote>{a}</blockquote>', HTML),
    "schema.html": page(
        '<div itemtype="https://schema.org/Question"><span itemprop="name">{q}</span>'
        '<div itemprop="acceptedAnswer"><div itemprop="text">{a}</div></div></div>',
        HTML,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_question_becomes_a_thread_with_its_answer(store, name):
    report = load(store, name, LAYOUTS[name])
    assert (answers(store), counts(report), report.problems) == (ENTRIES, (3, 0, 0), [])
    assert all(thread.comments[0].accepted for thread in store.threads())
    assert counts(load(store, name, LAYOUTS[name])) == (0, 0, 3)


@pytest.mark.parametrize(
    ("name", "anchor"),
    [
        ("headings.md", "why-does-the-spindle-jam"),
        ("ordinals.md", "1-why-does-the-spindle-jam"),
        ("items.md", "weaving"),
        *((name, "q1") for name in ("tags.md", "sections.rst", "sphinx.html", "bold.html")),
    ],
)
def test_a_question_links_to_its_anchor(store, name, anchor):
    load(store, name, LAYOUTS[name])
    assert store.get(f"{name}#why-does-the-spindle-jam").url == f"{name}#{anchor}"


def test_a_page_with_an_address_links_there_and_opens_by_it(store):
    preface = '<link rel="canonical" href="https://loom.example/faq"><p>' + "Read this first. " * 40 + "</p>"
    load(store, "faq.html", LAYOUTS["sphinx.html"].replace("</h1>", "</h1>" + preface))
    assert store.get("https://loom.example/faq#q3").title == "Can I weave with wool?"
    assert store.get("https://loom.example/faq").body.count("Read this first.") == 40


TROUBLES = """# Troubleshooting

## Install

### ImportError: no module named shuttle

It shows up on Windows.

#### Solution

Install the shuttle:

```sh
# Is it there?
pip install shuttle
```

### The loom stops with this

```
OSError: warp not found
```

Thread the warp.

### Slow weaving

- Is it cold? Warm it.
- Is it dry? Oil it.
"""


def test_errors_are_questions_and_an_answer_keeps_its_parts(store):
    load(store, "help.md", TROUBLES)
    assert [(t.title, t.body, t.labels, t.comments[0].body) for t in store.threads()] == [
        (
            "ImportError: no module named shuttle",
            "It shows up on Windows.",
            ("Install",),
            "#### Solution\n\nInstall the shuttle:\n\n```sh\n# Is it there?\npip install shuttle\n```",
        ),
        ("Slow weaving", "", ("Install",), "- Is it cold? Warm it.\n- Is it dry? Oil it."),
        ("The loom stops with this", "```\nOSError: warp not found\n```", ("Install",), "Thread the warp."),
    ]


def test_a_list_of_errors_with_steps_below_each(store):
    items = '- "No module named shuttle"\n\n  1. Install it.\n  2. Restart.\n\n- 使用羊毛\n\n换成宽幅织机。\n\n'
    load(store, "faq.md", f"# 常见问题\n\n## 安装\n\n{items}- 启动失败\n\n  检查电源。\n")
    assert answers(store) == {
        '"No module named shuttle"': "1. Install it.\n2. Restart.",
        "使用羊毛": "换成宽幅织机。",
        "启动失败": "检查电源。",
    }


def test_restructured_text_keeps_code_links_and_unknown_directives():
    text = (
        "Call :func:`~loom.oil` or ``oil()``, see `this <https://loom.example>`_::\n\n   loom ``--oil``\n\n"
        ".. code-block:: sh\n   :linenos:\n\n   loom run\n\n.. tip:: Warm it.\n"
    )
    assert [line for line in rst.to_markdown(text).split("\n") if line] == [
        "Call `loom.oil` or `oil()`, see [this](https://loom.example):",
        *("```", "loom ``--oil``", "```", "```", "loom run", "```"),
        "Tip: Warm it.",
    ]


def test_the_rest_of_a_page_with_a_faq_in_it_stays_a_page(store):
    load(store, "guide.md", page("### {q}\n\n{a}\n\n", "# Loom\n\n## Install\n\nBolt it down.\n\n## FAQ\n\n"))
    assert answers(store) == ENTRIES
    assert "Bolt it down." in store.get("guide.md").body


def test_a_question_that_stands_twice(store):
    entries = [("Linux", "Use apt."), ("macOS", "Use brew."), ("New", "Use brew.")]
    load(store, "faq.md", "# FAQ\n" + "".join(f"## {topic}\n### How to install?\n{a}\n" for topic, a in entries))
    assert [(t.url, t.labels, t.comments[0].body) for t in store.threads()] == [
        ("faq.md#how-to-install", ("Linux",), "Use apt."),
        ("faq.md#how-to-install-1", ("macOS",), "Use brew."),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "# Jam\n\n### What happened?\n\nIt jams.\n\n### Which loom?\n\nWide.\n\n### Is it oiled?\n\nYes.\n",
        "# The FAQ is wrong\n\n### What did you read?\n\nOil it.\n\n### Expected result\n\nGrease it.\n",
        "# Jam\n\n## Setup\n\nA loom.\n\n## Log\n\nstuck\n\n## Why does it jam?\n\nNo idea.\n",
        "# Troubleshooting a jam\n\n## Environment\n\nA loom.\n\n## So far\n\nOil.\n",
        "# Two things\n\nQ1: Why does it jam?\nI oiled it.\n\nQ2: Is wool fine?\nI have lots.\n",
        page("## {q}\n\n{a}\n\n", "# FAQ ideas\n\n[asker]\n\n", "[helper]\n\n@asker Good.\n"),
    ],
)
def test_a_report_that_asks_things_is_no_faq(store, text):
    load(store, "report.md", text)
    assert [thread.id for thread in store.threads()] == ["report.md"]


def test_editing_the_page_updates_adds_and_removes_questions(store):
    load(store, "faq.md", page("## Q{n}: {q}\n\n{a}\n\n"))
    edited = "# FAQ\n## Q1: Is it loud?\nNo.\n## Q2: Why does the spindle jam?\nDust.\n## Q3: Can I weave with wool?\n"
    report = load(store, "faq.md", edited + ENTRIES["Can I weave with wool?"])
    assert (*counts(report), report.removed) == (1, 1, 1, 1)
    assert [each.body for each in store.get("faq.md#why-does-the-spindle-jam").comments] == ["Dust."]


def test_two_pages_of_one_name_keep_their_own_questions(store):
    load(store, "en/faq.md", LAYOUTS["headings.md"])
    assert counts(load(store, "other/faq.md", TROUBLES)) == (3, 0, 0)
    assert counts(load(store, "en/faq.md", LAYOUTS["headings.md"])) == (0, 0, 3)


def test_a_removed_page_stays_out_when_its_dropped_file_changes(store, tmp_path):
    write(tmp_path / "corpus" / "faq.md", LAYOUTS["headings.md"])
    import_dropped(store, tmp_path / "corpus")
    assert store.remove("faq.md#can-i-weave-with-wool") == 1
    write(tmp_path / "corpus" / "faq.md", LAYOUTS["numbered.md"])
    import_dropped(store, tmp_path / "corpus")
    assert len(answers(store)) == 2


@pytest.mark.slow
def test_a_page_that_was_stored_whole_gives_way_to_its_questions(base, tmp_path):
    text = LAYOUTS["headings.md"]
    base.add([Thread(id="faq.md", kind="page", title="FAQ", body=text.removeprefix("# FAQ\n\n").strip())])
    assert counts(base.import_path(write(tmp_path / "faq.md", text))) == (3, 0, 0)
    base.build(vectors=False)
    assert base.status()["threads"] == 3
    assert {question: base.search(question)[0].answer.body for question in ENTRIES} == ENTRIES


PIECES = [
    "# FAQ",
    "## Why?",
    "### Solution",
    "Q: Why?",
    "Q1",
    "A: So.",
    "```",
    "- Is it?",
    "**How?**",
    "",
    "====",
    "::",
]


@given(st.lists(st.sampled_from([*PIECES, "<summary>Why?</summary>", ".. code::", "  x"]), max_size=14), st.booleans())
def test_no_arrangement_loses_the_last_answer(pieces, is_rst):
    text = "\n".join([*pieces, "", "## Is it the end?", "", "the last words"])
    found = split(Thread(id="faq", kind="page", body=text), rst.to_markdown(text) if is_rst else text)
    threads = [*found.questions, *filter(None, [found.rest])] if found.questions else [found.thread]
    assert any("the last words" in post.body for thread in threads for post in (thread, *thread.comments))
