"""An index that is damaged, replaced, or left by an earlier release."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from samples import OUT_OF_MEMORY, THREADS, issue
from tiny_model import copy_of_tiny_home

from kb import Comment, KbError, KnowledgeBase
from kb.errors import StorageError
from kb.home import Home
from kb.indexing import build, manifest
from kb.indexing.rows import text_key

RELEASED = Path(__file__).parent / "released"


def codes(hits):
    return {note.code for note in hits.notes}


@pytest.fixture
def home(tmp_path, tmp_path_factory):
    return copy_of_tiny_home(tmp_path_factory, tmp_path / "home")


def assert_named_and_remade(home):
    with KnowledgeBase.open(home) as base:
        base.status()
        with pytest.raises(KbError, match=r"damaged.*kb index"):
            base.search(OUT_OF_MEMORY)
        assert not base.build(device="cpu").notes
        hits = base.search(OUT_OF_MEMORY)
    assert hits[0].id == "acme/trainer#1" and not codes(hits) & {"keywords_only", "index_stale"}


@pytest.mark.slow
@pytest.mark.parametrize("part", ["segment", "totals", "vectors", "encoder"])
@pytest.mark.parametrize("text", ["null", '{"live.npy": null}', "{}"])
def test_a_damaged_list_of_contents(home, part, text):
    next(home.glob(f"index/parts/{part}-*/contents.json")).write_text(text)
    assert_named_and_remade(home)


@pytest.mark.slow
@pytest.mark.parametrize(
    "pattern", ["vectors-*/faiss.index", "encoder-*/graph.onnx", "encoder-*/encoder.json", "encoder-*/tokenizer.json"]
)
def test_an_overwritten_file(home, pattern):
    [file] = home.glob(f"index/parts/{pattern}")
    file.write_bytes(b"x" * file.stat().st_size)
    assert_named_and_remade(home)


@pytest.mark.slow
def test_garbled_remedies_inside_a_segment(home):
    [file] = home.glob("index/parts/segment-*/columns.bin")
    file.write_bytes(file.read_bytes().replace(b'["acme/trainer#', b'["acme/train\xff\xff#'))
    assert_named_and_remade(home)


@pytest.mark.slow
def test_overwritten_words_inside_a_segment(home):
    [file] = home.glob("index/parts/segment-*/columns.bin")
    file.write_bytes(file.read_bytes().replace(b'",[', b"\xff\xff\xff"))
    assert_named_and_remade(home)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [{"totals": None}, {"segments": [3]}, {"threads": "8"}, {"encoder": None}, {"model": 5}, {"totals": "../x"}],
)
def test_a_wrong_value_in_the_manifest(home, change):
    file = home / "index/current.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
    assert_named_and_remade(home)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["swapped", "deleted and copied", "relinked"])
def test_an_open_base_follows_a_home_that_is_replaced(home, tmp_path, how):
    other, link = shutil.copytree(home, tmp_path / "other"), tmp_path / "current"
    with KnowledgeBase.open(other) as base:
        base.remove("acme/board")
        base.add([issue(9, "Zebra stripes in tables")])
        base.build(device="cpu")
    link.symlink_to(home)
    with KnowledgeBase.open(link) as served:
        assert served.search("Address already in use")[0].id == "acme/board#7"
        if how == "swapped":
            home.rename(tmp_path / "old")
            other.rename(home)
        elif how == "relinked":
            link.unlink()
            link.symlink_to(other)
        else:
            shutil.rmtree(home)
            shutil.copytree(other, home)
        hits = served.search("Zebra stripes in tables", k=20)
    assert hits[0].id == "acme/trainer#9" and "acme/board" not in {hit.repo for hit in hits}
    assert not codes(hits) & {"keywords_only", "index_stale"}


@pytest.mark.slow
def test_damage_that_leaves_a_files_time_is_mended_once_a_search_has_met_it(home):
    with KnowledgeBase.open(home) as base:
        base.build(device="cpu")
    [file] = home.glob("index/parts/segment-*/columns.bin")
    before = file.stat()
    file.write_bytes(b"x" * before.st_size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_named_and_remade(home)


def files_with(home, trace):
    return [path for path in (home / "index").rglob("*") if path.is_file() and trace in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["removed", "edited", "deleted", "answered and later removed"])
def test_lost_text_leaves_the_index_and_its_vector_the_cache(home, how):
    secret = issue(9, "The key zqhunter is refused", updated_at="2024-02-01T00:00:00Z")
    with KnowledgeBase.open(home) as base:
        base.add([secret, issue(10, THREADS[2].title)])
        base.build(device="cpu", rebuild=True)
        index = base._ready().opener.current().index
        row = index.row_of_key(base._store.key_of(secret.id))
        [text], [vector] = index._segments[0].rows.texts_of(row), index.vectors_of(index.dense(), np.array([row]))
        traces = [b"zqhunter", text_key(text), vector.astype(np.float16).tobytes()]
        assert all(files_with(home, trace) for trace in traces)
        if how == "answered and later removed":
            base.add([issue(9, secret.title, comments=[Comment(id="1", body="Same here")])])
            base.build(device="cpu")
        if how == "edited":
            base._store.put([issue(9, "The key is refused", updated_at="2024-03-01T00:00:00Z")], complete=True)
        elif how == "deleted":
            base._store.delete([secret.id, "acme/trainer#10"])
        else:
            base.remove(secret.id)
        if "removed" not in how:
            assert base.build(device="cpu").embedded == (how == "edited")
        assert [files_with(home, trace) for trace in traces] == [[], [], []]
        assert base.status()["index"]["state"] == "ready"
        assert base.search(OUT_OF_MEMORY)[0].id == "acme/trainer#1"
        assert base.build(device="cpu", rebuild=True).embedded == 0  # a text that another thread has keeps its vector


@pytest.fixture(params=["indexed-1", "indexed-2"])
def released(request, tmp_path):
    """`samples.THREADS`, added and indexed by commit 7f412e7 or e789558 with a tiny model that is not here."""
    with tarfile.open(RELEASED / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with KnowledgeBase.open(tmp_path / "home") as base:
        yield base


def assert_answers(base):
    for query, number in ((OUT_OF_MEMORY, 1), ("ImportError: libcudnn.so.8: cannot open", 2), ("竖排文字", 4)):
        hits = base.search(query, repos=["acme/trainer"])
        assert hits[0].id == f"acme/trainer#{number}" and hits[0].answer
        assert not codes(hits) & {"keywords_only", "vectors_partial", "index_stale"}


def test_an_earlier_releases_index_is_remade_on_first_use_and_says_so(released, caplog, monkeypatch):
    monkeypatch.setattr(build, "_SECONDS_BETWEEN_REPORTS", 0)
    assert released.status()["index"]["state"] == "outdated"
    assert_answers(released)
    assert "now remade" in caplog.messages[0] and "Analysing: 8 / 8" in caplog.messages
    assert released.status()["index"]["state"] == "ready"


def test_it_keeps_its_cached_vectors(released):
    report = released.build(vectors=False)
    assert not report.notes and released.status()["index"]["vectors"] >= len(THREADS) // 2


@pytest.mark.parametrize("released", ["indexed-2"], indirect=True)
def test_it_keeps_its_corrections(released):
    assert released.search(THREADS[2].title)[0].answer.body == "Use `--continue`."


def test_where_it_cannot_be_written_it_answers_and_stays_as_it_is(released, monkeypatch, caplog):
    def refuse(home):
        raise StorageError("The disk is read-only.")

    monkeypatch.setattr(Home, "writing", refuse)
    assert_answers(released)
    assert "read-only" in caplog.text and released.status()["index"]["state"] == "outdated"


def test_it_can_be_packed_with_its_vectors(released, tmp_path):
    released.pack(tmp_path / "all.pack")
    with KnowledgeBase.open(tmp_path / "other", create=True) as other:
        assert not other.pull(tmp_path / "all.pack").notes
        assert_answers(other)


def test_a_running_program_leaves_another_releases_index_alone(base, monkeypatch):
    base.add(THREADS)
    base.build(vectors=False)
    base.search("port")
    with monkeypatch.context() as patch:
        patch.setattr("kb.indexing.keywords.analysis_version", lambda: "later")
        base.build(vectors=False, rebuild=True)
    with pytest.raises(KbError, match="another version"):
        base.search("port")
    assert manifest.Manifest.load(base.home).analysis == "later"
