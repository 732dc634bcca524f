"""A correction outlives whatever happens to its thread."""

from contextlib import closing
from dataclasses import replace

import pytest
from samples import issue

from kb import Comment, KbError
from kb.store import Store
from kb.store.corrections import correct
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


def test_it_follows_its_comments_edits_and_outlives_its_deletion(store):
    fix(store, comment=FIRST.url)
    assert store.put([THREAD], complete=True).unchanged == 1
    store.put([replace(THREAD, comments=[replace(FIRST, body="Use four.")])], complete=True)
    assert answer(store) == "Use four."
    store.put([replace(THREAD, comments=[], updated_at="2025-01-01")], complete=True)
    assert answer(store) == FIRST.body
    store.delete([THREAD.id])
    store.put([THREAD])
    assert answer(store) == FIRST.body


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


def test_removing_a_thread_forgets_its_correction(store):
    fix(store, text="Private.")
    store.remove("acme/trainer")
    store.put([THREAD], revive=True)
    assert answer(store) is None
