"""An index that is damaged, replaced, or left by an earlier release."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from samples import OUT_OF_MEMORY, THREADS, issue
from tiny_model import copy_of_tiny_home

from kb import KbError, KnowledgeBase

RELEASED_HOME = Path(__file__).parent / "released/indexed-1.tar.xz"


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
    "pattern", ["vectors-*/codes.npy", "encoder-*/graph.onnx", "encoder-*/encoder.json", "encoder-*/tokenizer.json"]
)
def test_an_overwritten_file(home, pattern):
    [file] = home.glob(f"index/parts/{pattern}")
    file.write_bytes(b"x" * file.stat().st_size)
    assert_named_and_remade(home)


@pytest.mark.slow
def test_overwritten_words_inside_a_segment(home):
    [file] = home.glob("index/parts/segment-*/briefs.npy")
    file.write_bytes(file.read_bytes().replace(b"[", b"\xff"))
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


@pytest.fixture
def released(tmp_path):
    """`samples.THREADS`, added and indexed by commit 7f412e7 with a tiny model that is not here."""
    with tarfile.open(RELEASED_HOME) as archive:
        archive.extractall(tmp_path, filter="data")
    with KnowledgeBase.open(tmp_path / "home") as base:
        yield base


def test_an_index_of_the_first_release_answers_with_a_note(released):
    for query, number in ((OUT_OF_MEMORY, 1), ("ImportError: libcudnn.so.8: cannot open", 2), ("竖排文字", 4)):
        hits = released.search(query, repos=["acme/trainer"], explain=True)
        assert hits[0].id == f"acme/trainer#{number}" and hits[0].answer
        assert "index_stale" in codes(hits) and "keywords_only" not in codes(hits)
    assert released.status()["index"]["state"] == "outdated"


def test_it_is_remade_offline_with_its_own_encoder_and_answers_meanwhile(released):
    released.add([issue(9, "Zebra stripes in tables")])
    meanwhile = set()
    report = released.build(device="cpu", progress=lambda *_: meanwhile.add(released.search(OUT_OF_MEMORY)[0].id))
    assert meanwhile == {"acme/trainer#1"}
    assert not report.notes and 1 <= report.embedded < len(THREADS)  # the others' vectors were in its cache
    assert released.status()["index"]["state"] == "ready"
    assert "index_stale" not in codes(released.search("zebra"))
