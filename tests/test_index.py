"""Building the keyword index, and keeping it current."""

import json
import shutil
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import OUT_OF_MEMORY, THREADS, issue

from kb import KbError, KnowledgeBase
from kb.indexing import keywords, manifest, workers
from kb.indexing.texts import telling_words


def codes(hits):
    return {note.code for note in hits.notes}


@pytest.fixture
def built(base):
    base.add(THREADS)
    base.build(vectors=False)
    return base


def test_threads_without_an_index_say_so(base):
    assert codes(base.search("anything")) == {"empty"}
    base.add(THREADS)
    assert base.status()["index"]["state"] == "missing"
    with pytest.raises(KbError, match="kb index"):
        base.search("anything")


def test_only_what_changed_is_analysed_and_an_open_base_sees_it(built):
    assert built.build(vectors=False).analysed == 0
    built.add(
        [issue(8, "Broken hyperlink", "It leads nowhere.", repo="acme/board"), issue(9, "Zebra stripes in tables")]
    )
    assert "index_stale" in codes(built.search("zebra"))
    assert built.status()["index"]["state"] == "stale"
    assert built.build(vectors=False).analysed == 2
    hits = built.search("zebra")
    assert [hit.id for hit in hits] == ["acme/trainer#9"]
    assert "index_stale" not in codes(hits) and "keywords_only" in codes(hits)
    assert not built.search("typo")


def test_adding_a_thread_reads_neither_all_digests_nor_the_files_that_stay(built, monkeypatch):
    before, read, crc = set(built.home.index.glob("parts/*/*")), [], manifest._crc
    monkeypatch.setattr(manifest, "_crc", lambda path: read.append(path) or crc(path))
    monkeypatch.setattr(built._store, "digests", None)
    built.add([issue(9, "Zebra stripes in tables")])
    assert built.build(vectors=False).analysed == 1
    assert read and not before.intersection(read)


def test_the_version_follows_the_code_and_data_but_not_line_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "__file__", tmp_path / "indexing/manifest.py")
    (tmp_path / "text").mkdir()

    def version(code, weights):
        (tmp_path / "text/report.py").write_text(code)
        (tmp_path / "text/weights.json").write_text(weights)
        return manifest.analysis_version.__wrapped__()

    assert version("x = 1\n", "[1]") == version("x = 1\r\n", "[1]")
    assert len({version("x = 1\n", "[1]"), version("x = 2\n", "[1]"), version("x = 1\n", "[2]")}) == 3


def test_a_removed_thread_is_gone_before_and_after_the_next_build(built):
    built.remove("acme/trainer#1")
    for _ in range(2):
        assert "acme/trainer#1" not in [hit.id for hit in built.search(OUT_OF_MEMORY)]
        built.build(vectors=False)


@pytest.mark.slow
def test_old_parts_are_cleared_and_segments_stay_few(built, tmp_path):
    for number in range(10, 40):
        built.add([issue(number, f"Report {number}")])
        built.build(vectors=False)
    assert len(list((tmp_path / "home/index/parts").iterdir())) <= 4


WORDS = ["tensor", "shape", "socket", "显存", "训练", "timeout", "KeyError: 'x'\n", "docker", "loss", "nan"]
STEPS = st.lists(st.tuples(st.integers(1, 9), st.lists(st.sampled_from(WORDS), max_size=6), st.booleans()), max_size=20)


@pytest.mark.slow
@settings(max_examples=15)
@given(STEPS)
def test_any_adds_edits_and_removals_end_as_a_fresh_build_does(steps):
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setattr(keywords, "MAX_ROWS", 4)
        with KnowledgeBase.open(home, create=True) as base:
            base.add([issue(0, "tensor docker")])
            for number, words, build in steps:
                if words:
                    base.add([issue(number, words[0], " ".join(words))])
                elif any(thread.number == number for thread in base.threads()):
                    base.remove(f"acme/trainer#{number}")
                if build:
                    base.build(vectors=False)
            base.build(vectors=False)
            grown = [base.search(word, k=20) for word in WORDS]
            patch.undo()
            base.build(vectors=False, rebuild=True)
            assert [base.search(word, k=20) for word in WORDS] == grown


@pytest.mark.slow
def test_worker_processes_give_the_same_index(built, monkeypatch):
    alone = built.search(OUT_OF_MEMORY)
    monkeypatch.setattr(workers, "_PROCESSES_FROM_THREADS", 1)
    monkeypatch.setattr(keywords, "_THREADS_PER_CHUNK", 1)
    assert built.build(vectors=False, rebuild=True).analysed == len(THREADS)
    assert built.search(OUT_OF_MEMORY) == alone


def test_a_stopped_build_keeps_the_segments_it_finished(base, monkeypatch):
    monkeypatch.setattr(keywords, "MAX_ROWS", 3)

    def stop(stage, done, total):
        if done > 6:
            raise KeyboardInterrupt

    base.add(THREADS)
    with pytest.raises(KeyboardInterrupt):
        base.build(vectors=False, progress=stop)
    assert base.build(vectors=False).analysed == 2


@pytest.mark.slow
def test_another_tokenizer_gives_a_message_until_the_next_build(built, tmp_path):
    (tmp_path / "home/kb.toml").write_text('tokenizer = "jieba"')
    assert built.status()["index"]["state"] == "outdated"
    with pytest.raises(KbError, match="tokenizer rjieba"):
        built.search("竖排文字")
    built.build(vectors=False)
    assert built.search("竖排文字")[0].id == "acme/trainer#4"


def test_another_index_format_gives_a_message(built, tmp_path):
    (tmp_path / "home/index/current.json").write_text(json.dumps({"format": 999}))
    with pytest.raises(KbError, match="another version"):
        built.search("port")
    built.build(vectors=False)
    assert built.search("port")


@pytest.mark.parametrize("pattern", ["current.json", "parts/segment*/columns.bin", "parts/totals*/live.npy"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"x" * len(data)])
def test_a_damaged_index_is_named_and_remade(built, tmp_path, pattern, damage):
    [file] = (tmp_path / "home/index").glob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(KbError, match=r"damaged.*kb index"):
        built.search("port")
    built.build(vectors=False)
    assert built.search("port")[0].id == "acme/board#7"


def test_an_index_of_another_store_shows_no_wrong_thread(built, tmp_path):
    with KnowledgeBase.open(tmp_path / "other", create=True) as other:
        other.add([issue(number, "Unrelated", repo="else/where") for number in range(9)])
        shutil.copytree(tmp_path / "home/index", tmp_path / "other/index")
        hits = other.search(OUT_OF_MEMORY)
    assert not hits and "index_stale" in codes(hits)


def test_only_the_telling_words_of_prose_are_embedded():
    advice = "@ann You should not use the 6.1 driver, see https://example.com/a. The driver doesn’t load amdgpu_top."
    assert telling_words(advice) == "not driver doesn't load amdgpu_top"
    assert telling_words("重新安装驱动，然后重启。") == "重新安装驱动 然后重启"
    assert telling_words("Use 6.1") == "Use 6.1"
