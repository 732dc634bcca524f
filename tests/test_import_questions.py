"""Questions and answers as chatbots, knowledge bases and training sets export them."""

import json
import shlex

import pytest
from dump_builders import issue, lines, load, said
from hypothesis import given
from hypothesis import strategies as st

from kb.errors import InputError
from kb.sources.items import Options, Skip
from kb.sources.shapes.records import Records
from kb.threads import Thread

PAIRS = [
    ("Why does the loom stop?", "Oil the left bearing, then start it again."),
    ("线断了怎么办？", "把张力调低一档。"),
]
(Q1, A1), (Q2, A2) = PAIRS


def table(header, row='"{q}","{a}"'):
    return header + "".join(row.format(q=q, a=a, n=n) + "\n" for n, (q, a) in enumerate(PAIRS, 1))


def each(shape):
    return [shape(q, a) for q, a in PAIRS]


def chat(q, a):
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": q},
        {"role": "assistant", "content": a},
    ]


FILES = {
    "q-a.csv": table("q,a,indexes\n", '"{q}","{a}",one wording,another'),
    "remarks.csv": table("*标准问题（必填）,相似问法（选填）,答案内容【必填】\n", '"{q}",,"{a}"'),
    "segments.csv": table("分段标题（选填）,分段内容（必填）,问题（选填）\n", ',"{a}","{q}"'),
    "wordings-below.csv": table("标准问,相似问,机器人回复\n", '"{q}",,"{a}"\n,another wording,'),
    "azure.tsv": table("Question\tAnswer\tSource\tQnaId\n", "{q}\t{a}\tEditorial\t{n}"),
    "underscores.csv": table("_question,_answer\n"),
    "prefixed.csv": table("input_question,output_answer\n"),
    "support.csv": table("instruction,category,response\n", '"{q}",LOOM,"{a}"'),
    "other-language.csv": table("Frage,Antwort\n"),
    "no-header.csv": table(""),
    "no-header-numbered.csv": table("", '{n},"{q}","{a}",https://example.com/faq'),
    "no-header.tsv": table("", "{q}\t{a}"),
    "no-header.txt": table("", "{q}\t{a}"),
    "no-header-below-a-title.csv": table("Loom help,\n\n"),
    "faq-articles.csv": table("title,content\n"),
    "turns.csv": table("session_id,role,content\n", '{n},user,"{q}"\n{n},assistant,"{a}"'),
    "alpaca.json": each(lambda q, a: {"instruction": q, "input": "", "output": a, "system": "You are a kind helper."}),
    "completion.jsonl": lines(*each(lambda q, a: {"prompt": q, "completion": a})),
    "nested-reply.jsonl": lines(*each(lambda q, a: [{"prompt": q, "response": [[a]]}])),
    "preference.jsonl": lines(*each(lambda q, a: {"prompt": q, "chosen": a, "rejected": "Buy a new one of them."})),
    "messages.jsonl": lines(*each(lambda q, a: {"messages": chat(q, a)})),
    "bare-messages.jsonl": lines(*each(chat)),
    "prompt-messages.jsonl": lines(*each(lambda q, a: {"prompt": chat(q, a)[:2], "completion": chat(q, a)[2:]})),
    "preferred-chat.jsonl": lines(*each(lambda q, a: {"prompt": q, "chosen": chat(q, a), "rejected": chat(q, "No.")})),
    "sharegpt.json": each(lambda q, a: {"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]}),
    "parts.jsonl": lines(
        *each(
            lambda *pair: {
                "contents": [{"role": r, "parts": [{"text": t}]} for r, t in zip(("user", "model"), pair, strict=True)]
            }
        )
    ),
    "rounds.jsonl": lines(*each(lambda q, a: {"conversation": [{"human": q, "assistant": a}]})),
    "text.json": each(lambda q, a: {"section": "Use", "question": q, "text": a}),
    "lists.json": {"qnaDocuments": each(lambda q, a: {"questions": [q, "Another wording"], "answer": a})},
    "intents.json": {
        "intents": each(lambda q, a: {"tag": "loom", "patterns": [q, "Help"], "responses": [a, "Ask us."]})
    },
    "groups.json": [{"title": "Using the loom", "faqs": each(lambda q, a: {"q": q, "a": a})}],
    "schema-org.json": {
        "@type": "FAQPage",
        "mainEntity": each(lambda q, a: {"name": q, "acceptedAnswer": {"text": a}}),
    },
    "squad.json": {
        "data": [
            {"title": "A loom", "paragraphs": [{"qas": each(lambda q, a: {"question": q, "answers": [{"text": a}]})}]}
        ]
    },
    "examples.jsonl": lines(*each(lambda q, a: {"inputs": {"question": q}, "outputs": {"answer": a}})),
    "keyed.json": dict(zip(("stop", "yarn"), each(lambda q, a: {"question": q, "answer": a}), strict=True)),
    "sections.json": {
        "title": "Our help",
        "description": "For all",
        "parts": {"Use": each(lambda q, a: {"q": q, "a": a})},
    },
    "languages.json": {"qnas": each(lambda q, a: {"data": {"questions": {"en": [q]}, "answers": {"en": [a]}}})},
    "articles.json": {"articles": each(lambda q, a: {"title": q, "body": f"<p>{a}</p>", "section_id": 3})},
    "written.jsonl": lines(*each(lambda q, a: {"text": f"<s>[INST] {q} [/INST] {a}</s>"})),
    "labelled.csv": table("", '"Q: {q}","A: {a}"'),
    "copied.csv": table("```csv\n").replace(" ", "\N{NO-BREAK SPACE}") + "```\n",
    "map.json": dict(PAIRS),
    "pairs.json": PAIRS,
    "chatterbot.json": {"conversations": PAIRS},
    "frame.json": {"question": {"0": Q1, "1": Q2}, "answer": {"0": A1, "1": A2}},
    "columns.json": {"question": [Q1, Q2], "answer": [A1, A2]},
    "split.json": {"columns": ["question", "answer"], "index": [0, 1], "data": PAIRS},
    "cut-character.yml": table("# \udce6\n", "- question: {q}\n  answer: {a}").encode(errors="surrogateescape"),
    "pairs.yml": table("faq:\n", "  - question: {q}\n    answer: |\n      {a}"),
}


def answered(store):
    return sorted((t.title, *(each.body for each in t.comments if each.accepted)) for t in store.threads())


@pytest.mark.parametrize("name", FILES)
def test_each_question_keeps_its_answer(store, name):
    report = load(store, name, FILES[name])
    assert (answered(store), report.skipped) == (PAIRS, {})
    assert {thread.kind for thread in store.threads()} == {"faq"}


@pytest.mark.parametrize(
    "front",
    [
        '+++\nquestion = "Why is the \\"lid\\" warm?"\ncategory = "care"\ndate = 2024-05-31\n+++',
        "+++\ndraft = false\n[extra]\nquestion = 'Why is the \"lid\" warm?'\ncategory = 'care'\n+++",
        '{\n  "question": "Why is the \\"lid\\" warm?",\n  "category": "care"\n}',
    ],
)
def test_front_matter_may_be_toml_or_json(base, tmp_path, front):
    (tmp_path / "lid.md").write_text(f"{front}\n\nThe lamp sits below it.\n")
    base.import_path(tmp_path / "lid.md")
    [entry] = base.threads()
    assert (entry.kind, entry.title, entry.labels) == ("faq", 'Why is the "lid" warm?', ("care",))
    assert [comment.body for comment in entry.comments] == ["The lamp sits below it."]


def test_a_question_in_front_matter_is_answered_by_the_page(store):
    load(store, "7.md", f"---\nid: 7\nquestion: 'Loom: why won''t it start?'\n---\n\n{A1}\n")
    assert answered(store) == [("Loom: why won't it start?", A1)]


def test_an_entry_may_end_with_its_front_matter(store):
    load(store, "7.md", f"---\nquestion: {Q1}\nanswer: {A1}\n---")
    assert answered(store) == [(Q1, A1)]


def test_a_chats_answer_is_not_its_greeting_or_a_question_back(store):
    turns = [*chat("Hello", "Hi."), *chat(Q1, "Which model?"), *chat("The old one.", A1)]
    load(store, "chat.jsonl", lines({"messages": turns}))
    assert answered(store) == [(Q1, A1)]


def test_a_product_stays_with_its_question_and_other_columns_are_named(store):
    report = load(store, "t.csv", f"Product,Region,Question,Answer\n Loom ,North,{Q1},Oil it\nWheel,South,{Q1},Pedal\n")
    assert sorted((t.labels, t.body) for t in store.threads()) == [
        (("Loom",), "Product: Loom"),
        (("Wheel",), "Product: Wheel"),
    ]
    assert "--map labels=Product+Region" in report.problems[0]


@pytest.mark.parametrize(
    "status",
    ["已解决", "延期处理", "暂不处理", "设计如此", "Won't Fix", "Solved (Permanently)", "Fixed and verified", "N/A"],
)
@pytest.mark.parametrize("column", ["解决方案", "Resolution"])
def test_a_status_is_no_answer(store, column, status):
    load(store, "t.csv", f"ID,Title,Body,{column}\n1,Jam,It stops,{status}\n2,Snag,It tears,Fixed (set the gap to 2)\n")
    assert [said(thread) for thread in store.threads()] == [[], [(None, "Fixed (set the gap to 2)")]]


@pytest.mark.parametrize("answer", ["No", "On", "Support", "不", "3", "重启"])
def test_a_short_answer_is_no_status(store, answer):
    load(store, "t.csv", f"Question,Answer\n{Q1},{answer}\n")
    assert answered(store) == [(Q1, answer)]


def test_a_first_row_that_asks_nothing_is_still_a_row(store):
    load(store, "t.csv", table("Login,Open the portal\n"))
    assert answered(store) == [("Login", "Open the portal"), *PAIRS]


def test_issues_beside_the_questions_are_kept(store):
    assert load(store, "all.json", {"faq": [{"q": Q1, "a": A1}], "reports": [issue(1)]}).added == 2


def test_a_column_names_a_duplicates_original(store):
    header = "Bug编号,Bug标题,重现步骤,Bug状态,解决方案,重复ID\n"
    load(store, "t.csv", header + "1,卡住,开机,已关闭,已解决,0\n2,不转,上电,已关闭,重复Bug,1\n")
    assert [thread.duplicate_of for thread in store.threads()] == [None, "1"]


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        ("t.jsonl", lines(*each(lambda q, a: {"kind": "help", "frage": q, "antwort": a})), PAIRS),
        ("t.csv", "Jam,The loom stops at dawn,Twice\nSnag,The yarn tears at the reed,Once\n", [("Jam",), ("Snag",)]),
    ],
)
def test_a_refusals_advice_loses_no_row_and_no_answer(store, name, content, wanted):
    with pytest.raises(InputError) as refusal:
        load(store, name, content)
    words = shlex.split(str(refusal.value).partition("as in ")[2])
    load(store, name, content, columns=dict(word.split("=") for word in words[1::2]))
    assert answered(store) == wanted


def test_no_advice_is_given_where_none_would_work(store):
    with pytest.raises(InputError) as refusal:
        load(store, "t.json", [{"type": "event", "user": "U01", "msg": "The loom has stopped again"}])
    assert "--map" not in str(refusal.value)


def test_slack_replies_join_their_private_thread(store):
    posts = [("1700000000.000100", Q1), ("1700000060.000200", A1)]
    load(
        store, "day.json", [{"type": "message", "ts": ts, "thread_ts": posts[0][0], "text": text} for ts, text in posts]
    )
    assert [(t.title, said(t), t.private) for t in store.threads()] == [(Q1, [(None, A1)], True)]


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        lambda p: {"id": 1, "title": "Jam", "post_stream": {}, "archetype": "private_message" if p else "regular"},
        lambda p: {"iid": 1, "project_id": 1, "title": "Jam", "confidential": p},
        lambda p: {"id": 1, "summary": "Jam", "creation_time": "2024-01-01", "groups": ["security"] * p},
        lambda p: issue(1, repository={"full_name": "acme/loom", "private": p}),
        lambda p: {"action": "opened", "issue": issue(1), "repository": {"private": p}},
        lambda p: {"key": "A-1", "fields": {"summary": "Jam", "status": "Open", "security": {"id": 1} if p else None}},
        lambda p: {"id": 1, "subject": "Jam", "description": "It stops", "is_private": p},
        lambda p: f"Title,Description,Confidential\nJam,It stops,{'Yes' if p else 'No'}\n",
    ],
)
def test_a_private_record_is_marked(store, content, private):
    load(store, "dump.txt" if isinstance(content(private), str) else "dump.json", content(private))
    assert [thread.private for thread in store.threads()] == [private]


KEYS = st.sampled_from(
    [
        "question",
        "answer",
        "q",
        "a",
        "messages",
        "role",
        "content",
        "title",
        "text",
        "answers",
        "product",
        "input",
        "faqs",
        "0",
    ]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "user", "assistant", Q1, A1, '["a"]', "[{}]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@given(VALUES)
def test_any_record_is_read_or_skipped(value):
    found = Records(lambda: [(1, json.loads(json.dumps(value)))], Options())
    assert all(isinstance(item, Thread | Skip) for item in found)
