"""Which copies are one thread, and which two: in tables, pages and packs, and beside a tracker's own."""

from unicodedata import normalize

import pytest
from dump_builders import WEB, comment, counts, issue, load, said, write
from samples import issue as tracked

from kb import KnowledgeBase, Thread
from kb.sources.imports import import_paths
from kb.store.corrections import correct, history
from kb.store.identity import answer_of

QA = "ID,Question,Answer\n"
BUGS = "ID,Title,Body\n"
STEPS = "Open the page then type the name and the password and press the button once."


def write_answer(store, ref, text):
    correct(store, ref, comment=None, text=text, none=False, reset=False)


def corrected(store):
    return {(t.title, answer_of(t)): t.correction.comment.body for t in store.threads() if t.correction}


def faq(**answers):
    return "# FAQ\n" + "".join(f"## {topic}\n### How do I set it up?\n{text}\n" for topic, text in answers.items())


@pytest.mark.parametrize("repo", [None, "acme/loom"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (QA + "1,How do I log in?,Ask the office\n", QA + "1,How do I log in?,Hold the button\n"),
        ("Question,Answer\nHow do I log in?,Ask the office\n", "Question,Answer\nHow do I log in?,Hold it\n"),
        (BUGS + "1,Sign-in fails,The directory is slow\n", BUGS + "1,Sign-in fails,The cookie is dropped\n"),
        (BUGS + f"1,Sign-in fails,{STEPS} It hangs\n", BUGS + f"1,Sign-in fails,{STEPS} Error 500\n"),
        (BUGS + "1,Sign-in fails,See attached\n", BUGS + "1,Paper jams,See attached\n"),
    ],
)
def test_rows_of_two_files_that_may_differ_are_both_kept(store, first, second, repo):
    for expected in ((1, 0, 0), (0, 0, 1)):
        assert counts(load(store, "t.csv", first, repo=repo)) == expected
        assert counts(load(store, "t (1).csv", second, repo=repo)) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (BUGS + f"1,Sign-in fails,{STEPS}\n", BUGS + f"1,Cannot get in,{STEPS}\n"),
        (f"Title,Body\nSign-in fails,{STEPS}\n", f"Title,Body\nSign-in fails at night,{STEPS}\n"),
        (QA + "1,How do I log in?,Ask the office\n", QA + "1,How can I log in?,Ask the office\n"),
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "renamed.csv"])
def test_an_edited_title_updates_its_thread(store, first, second, name):
    load(store, "t.csv", first)
    assert counts(load(store, name, second)) == (0, 1, 0)


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "Title,Body\nÉchec du café,La clé a été refusée\n"),
        ("t.csv", "Title,Body,URL\nÉchec du café,La clé a été refusée,https://help.example/aide\n"),
        ("faq.md", "# FAQ\n## Où est la clé ?\nDans le café.\n## Pourquoi ça échoue ?\nIl a été fermé.\n"),
    ],
)
def test_how_a_file_stores_its_accents_changes_no_id(store, name, content, forms):
    load(store, name, normalize(forms[0], content))
    names = [(thread.id, thread.url) for thread in store.threads()]
    assert load(store, name, normalize(forms[1], content)).added == 0
    assert [(thread.id, thread.url) for thread in store.threads()] == names
    store.delete(thread_id for thread_id, _ in names)
    load(store, name, normalize(forms[1], content))
    assert [(thread.id, thread.url) for thread in store.threads()] == names


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_row_that_was_named_after_its_decomposed_text_keeps_that_id(store, form):
    held = Thread(title=normalize("NFD", "Échec du café"), body=normalize("NFD", "La clé a été refusée"))
    store.put([held])
    load(store, "t.csv", normalize(form, f"Title,Body\n{held.title},{held.body}\n"))
    assert [thread.id for thread in store.threads()] == [held.id]


@pytest.mark.parametrize("head", ["Question,Answer\n{q},{a}\n", "ID,Question,Answer\n{n},{q},{a}\n"])
def test_a_row_that_is_inserted_takes_no_other_rows_place(store, head):
    def table(*answers):
        names, row = head.split("\n", 1)
        return names + "\n" + "".join(row.format(n=n, q="How do I reset it?", a=a) for n, a in enumerate(answers, 1))

    assert counts(load(store, "t.csv", table("Hold the key", "Use a pin"))) == (2, 0, 0)
    write_answer(store, next(t.id for t in store.threads() if answer_of(t) == "Hold the key"), "For five seconds.")
    assert load(store, "t.csv", table("Shake it", "Hold the key", "Use a pin")).added == 1
    assert corrected(store) == {("How do I reset it?", "Hold the key"): "For five seconds."}


@pytest.mark.parametrize("url", [f"{WEB}/issues/1", "https://help.example/jam"])
@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
def test_a_poorer_undated_copy_takes_no_text_away(store, url, name):
    load(store, "a.csv", f"url,title,body,answer\n{url},Jam,{STEPS},Oil it\n")
    load(store, name, f"url,title,body,comments\n{url},Jam,{STEPS[:20]}...,+1\n")
    (thread,) = store.threads()
    assert (thread.body, answer_of(thread), len(thread.comments)) == (STEPS, "Oil it", 2)


def test_what_another_file_words_differently_is_kept_as_outdated(store):
    for _ in range(2):
        load(store, "a.csv", f"url,title,body,answer\n{WEB}/issues/1,Jam,At dawn,Oil it\n")
        load(store, "b.csv", f"url,title,body,answer\n{WEB}/issues/1,Jam,In winter,Warm it\n")
    (thread,) = store.threads()
    assert (thread.body, answer_of(thread)) == ("In winter", "Warm it")
    assert sorted(each.body for each in thread.comments if each.hidden) == ["At dawn", "Oil it"]


def test_a_tracker_overwrites_neither_a_row_with_its_number_nor_a_tables_answer(store):
    load(store, "t.csv", QA + "1,Who approves leave?,Your manager\n2,Loader stalls,Pin memory\n", repo="acme/trainer")
    write_answer(store, "acme/trainer#1", "Anyone.")
    store.put([tracked(1, "Export hangs", "Always."), tracked(2, "Loader stalls", "At once.")], complete=True)
    assert corrected(store) == {("Who approves leave?", "Your manager"): "Anyone."}
    assert store.get("acme/trainer#1").title == "Export hangs"
    assert answer_of(store.get("acme/trainer#2")) == "Pin memory"


@pytest.mark.parametrize(
    ("comments", "issues", "repo"),
    [
        (("c.json", [comment(1, 5)]), ("i.json", [issue(1)]), None),
        (("c.csv", "parent,body\n1,Oil bearing 5.\n"), ("i.csv", BUGS + "1,Jam,It stops\n"), None),
        (("c.csv", "parent,body\n1,Oil bearing 5.\n"), ("i.csv", BUGS + "1,Jam,It stops\n"), "acme/loom"),
    ],
)
def test_comments_that_come_first_wait_for_their_issue(store, comments, issues, repo):
    for _ in range(2):
        load(store, *comments, repo=repo, columns={"parent": "parent"} if "csv" in comments[0] else None)
    load(store, *issues, repo=repo)
    assert [[body for _, body in said(thread)] for thread in store.threads()] == [["Oil bearing 5."]]
    assert store.records("waiting comments") == {}


@pytest.mark.parametrize("more", ["", "\nIt is so.\n"])
@pytest.mark.parametrize("text", [f"Sign-in fails\n\n{STEPS}\n", faq(Linux="Use apt.", macOS="Use brew.", BSD="Pkg.")])
def test_a_renamed_page_stays_one(store, tmp_path, text, more):
    added = import_paths(store, [write(tmp_path / "given/old.md", text)]).added
    (tmp_path / "given/old.md").unlink()
    import_paths(store, [write(tmp_path / "given/new.md", text + more)])
    assert len(list(store.threads())) == added


def test_a_correction_stays_with_its_question_when_a_faq_shifts(store):
    load(store, "faq.md", faq(Linux="Use apt.", macOS="Use brew."))
    write_answer(store, "faq.md#how-do-i-set-it-up", "Use dnf.")
    load(store, "faq.md", faq(Windows="Use winget.", Linux="Use apt-get.", macOS="Use brew."))
    assert corrected(store) == {("How do I set it up?", "Use apt-get."): "Use dnf."}
    load(store, "faq.md", faq(BSD="Use pkg.", macOS="Use brew."))
    assert corrected(store) == {}
    assert [each.comment.body for _, each, _ in store.written_answers()] == ["Use dnf."]


def test_a_correction_follows_a_reworded_question_or_is_said_to_be_lost(store):
    page = "# FAQ\n## {}\nRun the installer from the downloads page.\n## {}\nYes.\n"
    load(store, "faq.md", page.format("How to install?", "Is it free?"))
    write_answer(store, "faq.md#how-to-install", "Use dnf.")
    write_answer(store, "faq.md#is-it-free", "For schools.")
    report = load(store, "faq.md", page.format("Where do I get the program?", "Is it fast?"))
    assert [(title, text) for (title, _), text in corrected(store).items()] == [
        ("Where do I get the program?", "Use dnf.")
    ]
    [problem] = report.problems
    assert "Is it free?" in problem and "kb answer 'faq.md#is-it-free' --list" in problem


@pytest.mark.parametrize("key", ["private", "confidential", "draft"])
def test_front_matter_makes_a_page_private_for_as_long_as_it_says_so(store, key):
    for mark in ("false", "true", "false"):
        load(store, "faq.md", f"---\n{key}: {mark}\n---\n" + faq(Linux="Use apt.", macOS="Use brew."))
        load(store, "note.md", f"+++\n{key} = {mark}\n+++\n# Sign-in fails\n\n{STEPS}")
        assert {each.private for each in store.threads()} == {mark == "true"}


def test_any_mark_but_a_no_makes_a_row_private(store):
    marks = {"√": True, "✅": True, "*": True, "x": True, "是": True, "否": False, "×": False, "-": False, "": False}
    rows = "".join(f"{number},故障{number},第{number}步超时,{mark}\n" for number, mark in enumerate(marks, 1))
    load(store, "t.csv", f"编号,标题,描述,保密\n{rows}")
    assert [each.private for each in store.threads()] == list(marks.values())


def test_a_page_that_now_tells_of_something_else_sheds_its_correction(store):
    load(store, "notes.txt", f"Sign-in fails\n\n{STEPS}")
    write_answer(store, "notes.txt", "Clear the cookies.")
    load(store, "notes.txt", "Paper jams\n\nOnly in the lower tray.")
    assert (corrected(store), history(store, "notes.txt")) == ({}, [])
    load(store, "notes.txt", f"Sign-in fails\n\n{STEPS}")
    assert [each.comment.body for _, each, _ in store.written_answers()] == ["Clear the cookies."]


def test_a_pulled_faq_stands_beside_ones_own_and_follows_its_publisher(base, tmp_path):
    base.import_path(write(tmp_path / "mine/faq.md", faq(Linux="Use apt.")))
    with KnowledgeBase.open(tmp_path / "theirs", create=True) as theirs:
        for name, text in (("old", "Use npm."), ("new", "Use yarn.")):
            theirs.import_path(write(tmp_path / "their/faq.md", faq(Linux=text)))
            theirs.pack(tmp_path / name)
            base.pull(tmp_path / name)
            assert sorted(map(answer_of, base.threads())) == ["Use apt.", text]
    base.pull(tmp_path / "old")
    assert {"Use apt.", "Use yarn."} <= set(map(answer_of, base.threads()))
