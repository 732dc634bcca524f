"""A correction outlives whatever happens to its thread."""

from contextlib import closing
from dataclasses import replace

import pytest
from samples import issue

from kb import Comment, KbError, Thread
from kb.store import Store
from kb.store.corrections import correct, history, undo
from kb.threads import Correction

THREAD = issue(1, "Loader stalls", answer="Use two workers.", updated_at="2024-03-01")
FIRST = THREAD.comments[0]


def fix(store, ref=THREAD.id, **choice):
    correct(store, ref, **{"comment": None, "text": None, "none": False, "reset": False} | choice)
    return store.get(ref)


def answer(store):
    thread = store.get(THREAD.id)
    return thread.correction and thread.correction.answer_in(thread).body


@pytest.fixture(autouse=True)
def _held(store):
    store.put([THREAD, issue(2, "Another", answer="Reboot.")])


@pytest.mark.parametrize(
    "ref",
    [
        FIRST.url,
        " https://www.github.com/ACME/trainer/issues/1/#issuecomment-1",
        "https://api.github.com/repos/acme/trainer/issues/comments/1",
        "#issuecomment-1",
        "1",
    ],
)
def test_a_comment_is_named_by_url_or_id(store, ref):
    assert fix(store, comment=ref).correction.comment == FIRST


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "exactly one"),
        ({"none": True, "text": "Both."}, "exactly one"),
        ({"text": " \n"}, "empty"),
        ({"text": "x" * 70_000}, "65,536"),
        ({"comment": THREAD.url}, "not one comment"),
        ({"comment": THREAD.url + "#issuecomment-9"}, "not one comment"),
        ({"comment": FIRST.url.replace("issues/1", "issues/2")}, "not one comment"),
        ({"ref": "acme/trainer#99", "none": True}, "no thread"),
    ],
)
def test_a_bad_correction_is_refused_and_the_last_one_stays(store, choice, message):
    fix(store, text="Pin memory.")
    with pytest.raises(KbError, match=message):
        fix(store, **choice)
    assert answer(store) == "Pin memory."


def bytes_of(store):
    return b"".join(path.read_bytes() for path in store.path.parent.glob("threads.sqlite*"))


def test_a_chosen_comment_follows_its_edits_and_ends_with_it(store):
    exported = fix(store, comment=FIRST.url)
    fix(store, none=True)
    fix(store, comment=FIRST.url)
    assert store.put([THREAD], complete=True).unchanged == 1
    store.put([replace(THREAD, comments=[replace(FIRST, body="Use four.")])], complete=True)
    assert store.get(THREAD.id).correction.comment.body == "Use four."
    assert FIRST.body.encode() not in bytes_of(store)
    store.put([replace(THREAD, comments=[], comment_count=0, updated_at="2025-01-01")], complete=True)
    assert b"Use four." not in bytes_of(store)
    store.put([exported])
    assert answer(store) is None
    assert [each.kind for each in history(store, THREAD.id)] == ["none"]


def test_the_index_stays_current_and_learns_the_keys(store):
    before = store.checksum(), store.digests()
    fix(store, text="Pin memory.")
    assert store.corrected_keys() == [store.key_of(THREAD.id)]
    assert (store.checksum(), store.digests()) == before
    assert fix(store, reset=True) == THREAD
    assert store.corrected_keys() == []


def test_the_later_word_stands_whichever_copy_comes_last(store, tmp_path):
    early, late = fix(store, text="Early."), fix(store, text="Late.")
    assert store.put([early]).unchanged == 1
    with closing(Store(tmp_path / "other.sqlite")) as other:
        other.put([early])
        assert other.put([late]).updated == 1
        assert answer(other) == answer(store) == "Late."
    fix(store, reset=True)
    store.put([late])
    assert answer(store) is None


def test_the_users_word_beats_a_copy_from_the_future(store):
    ahead = replace(THREAD, correction=Correction(kind="text", comment=Comment(body="Theirs."), made_at="2999-01-01"))
    store.put([ahead])
    fix(store, text="Mine.")
    store.put([ahead])
    assert answer(store) == "Mine."


def test_a_written_answer_can_be_had_back(store):
    for choice in ({"text": "First."}, {"text": "Second."}, {"reset": True}):
        fix(store, **choice)
    assert [each.comment.body for each in history(store, THREAD.url)] == ["Second.", "First."]
    undo(store, THREAD.id, 2)
    assert [(each.comment.body, stands) for _, each, stands in store.written_answers()] == [
        ("First.", True),
        ("Second.", False),
    ]
    with pytest.raises(KbError, match="it has 1"):
        undo(store, THREAD.id, 2)


def test_a_written_answer_waits_for_its_removed_thread_and_for_no_other(store):
    row = Thread(id="1", number=1, title="Who approves leave?")
    store.put([row])
    fix(store, "1", text="Your manager.")
    store.remove("1")
    assert b"approves" not in bytes_of(store)
    assert [each.comment.body for each in history(store, "1")] == ["Your manager."]
    store.put([replace(row, title="Why is it slow?")], revive=True)
    assert (store.get("1").correction, history(store, "1")) == (None, [])
    store.remove("1")
    store.put([row], revive=True)
    assert store.get("1").correction.comment.body == "Your manager."


def test_an_old_export_does_not_undo_a_newer_pulled_correction(store):
    early, late = (
        replace(THREAD, correction=Correction(kind="text", comment=Comment(body=day), made_at=day))
        for day in ("2024-01-01", "2024-02-01")
    )
    store.put([early, late], pulled=True)
    store.put([early])
    assert answer(store) == "2024-02-01"


def test_corrections_go_with_a_renamed_thread(store):
    fix(store, text="First.")
    fix(store, text="Second.")
    store.rename(THREAD.id, issue(1, THREAD.title, repo="acme/coach"))
    assert store.get(THREAD.id) is None
    assert store.get("acme/coach#1").correction.comment.body == "Second."
    assert len(history(store, "acme/coach#1")) == 1


def test_a_rename_onto_a_corrected_thread_keeps_both_answers(store):
    fix(store, text="Moved.")
    other = fix(store, "acme/trainer#2", text="Was there.")
    store.rename(THREAD.id, other)
    assert store.get(THREAD.id) is None and store.get(other.id).correction.comment.body == "Was there."
    assert [each.comment.body for each in history(store, other.id)] == ["Moved."]
