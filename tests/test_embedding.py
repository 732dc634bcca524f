"""Vectors, with the real default model where its quality or its export matters."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import THREADS, issue
from tiny_model import save_tiny_model

from kb import KbError, KnowledgeBase
from kb.encoding import encoder, export
from kb.encoding import model as embedder
from kb.encoding.encoder import OnnxEncoder
from kb.encoding.probes import PROBES
from kb.encoding.tokenizer import QuickTokenizer
from kb.home import Settings


@pytest.fixture(scope="module")
def model():
    return embedder.load_model(Settings().model)


@pytest.fixture(scope="module")
def encoder_folder(built_home):
    [folder] = built_home.glob("index/parts/encoder-*")
    return folder


@pytest.fixture
def tiny(base, tmp_path):
    """A home that is set to a small model with random weights."""
    save_tiny_model(tmp_path / "model")
    (tmp_path / "home/kb.toml").write_text(f"model = '{tmp_path / 'model'}'")
    base.add(THREADS)
    return base


def test_vectors_cross_languages(built_home):
    with KnowledgeBase.open(built_home) as base:
        assert base.search("怎么从断点恢复训练")[0].id == "acme/trainer#3"
        assert base.search("vertical text is recognised badly")[0].id == "acme/trainer#4"
        assert base.status()["index"]["state"] == "ready"


def test_a_search_imports_no_torch_and_tells_nobody(built_home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("CI", raising=False)
    script = (
        "import sys; sys.addaudithook(lambda event, _: event.startswith('socket.') and print(event))\n"
        "from kb import KnowledgeBase\n"
        "print(KnowledgeBase.open(sys.argv[1]).search('resume training')[0].id, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, built_home], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("acme/trainer#3 False\n", "")
    assert not list(tmp_path.iterdir())  # where ONNX Runtime's telemetry would queue its reports


def test_the_query_encoder_agrees_with_the_model(model, encoder_folder):
    texts = [f"{thread.title}\n{thread.body}".strip() for thread in THREADS]
    cosines = (OnnxEncoder(encoder_folder).embed(texts) * model.encode(texts, normalize_embeddings=True)).sum(axis=1)
    assert cosines.min() > 0.998


def test_the_quick_tokenizer_gives_the_same_ids(model, encoder_folder):
    quick = QuickTokenizer(encoder_folder)
    pieces = st.sampled_from([" ", "\n", "Error", "0x7f", "显存不足", "'s", "<|return|>", "====", "\x00", "😕", " the"])

    @given(st.lists(pieces | st.text(max_size=8), max_size=60).map("".join))
    def check(text):
        assert quick.ids(text) == model.tokenizer(text, truncation=True, max_length=embedder.MAX_TOKENS)["input_ids"]

    check()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_tokenizing_queries_takes_no_lasting_memory(encoder_folder):
    script = (
        "import pathlib, sys; from kb.encoding.tokenizer import QuickTokenizer\n"
        "quick = QuickTokenizer(pathlib.Path(sys.argv[1]))\n"
        "for rounds in (20, 200):\n"
        "    for _ in range(rounds): quick.ids(sys.argv[2])\n"
        "    print(pathlib.Path('/proc/self/status').read_text().split('RssAnon:')[1].split()[0])"
    )
    command = [sys.executable, "-c", script, encoder_folder, " ".join(PROBES[:8])]
    warm, later = map(int, subprocess.check_output(command).split())
    assert later - warm < 800  # kilobytes; with the library's cache it is about 2,000


def test_nothing_is_embedded_twice(vector_home):
    with KnowledgeBase.open(vector_home) as base:
        assert base.build().embedded == base.build(rebuild=True).embedded == 0
        base.add([issue(9, "The fan is loud"), issue(10, "The fan is loud")])
        assert base.build().embedded == 1
        assert base.search("风扇太吵")[0].title == "The fan is loud"


@pytest.mark.parametrize("pattern", ["parts/vectors-*/codes.npy", "parts/encoder-*/graph.onnx"])
def test_a_damaged_vector_part_is_named(vector_home, pattern):
    [file] = (vector_home / "index").glob(pattern)
    file.write_bytes(b"x" * file.stat().st_size)
    with KnowledgeBase.open(vector_home) as base, pytest.raises(KbError, match="damaged"):
        base.search("port")


def test_keywords_serve_while_vectors_are_made_and_a_stopped_build_resumes(tiny, monkeypatch):
    monkeypatch.setattr(encoder, "_TEXTS_PER_ROUND", 3)

    def stop(stage, done, total):
        if stage == "Embedding" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tiny.build(device="cpu", progress=stop)
    hits = tiny.search("Address already in use")
    assert hits[0].id == "acme/board#7" and "keywords_only" in [note.code for note in hits.notes]
    assert tiny.build(device="cpu").embedded == len(THREADS) - 3


def test_a_model_that_does_not_export_is_run_with_torch(tiny, monkeypatch, caplog):
    monkeypatch.setattr(export, "_trace", lambda *_: b"no graph")
    tiny.build()
    assert "does not export" in caplog.text
    assert "keywords_only" not in [note.code for note in tiny.search("port").notes]


def test_a_model_retrained_into_its_folder_is_noticed(tiny, tmp_path):
    tiny.build()
    (tmp_path / "model/modules.json").touch()
    assert tiny.build().embedded == 0
    save_tiny_model(tmp_path / "model", seed=1)
    with KnowledgeBase.open(tiny.home.path) as again:
        assert any("has changed" in note.message for note in again.search("port").notes)
    assert tiny.status()["index"]["state"] == "stale"
    assert tiny.build().embedded == len(THREADS)
    assert tiny.status()["index"]["state"] == "ready"


def test_a_home_is_searched_without_its_model_and_names_a_changed_setting(tiny, tmp_path):
    tiny.build()
    shutil.rmtree(tmp_path / "model")
    (tmp_path / "home/kb.toml").write_text("model = 'other/model'")
    hits = tiny.search("Address already in use")
    assert hits[0].id == "acme/board#7"
    assert any("other/model" in note.message for note in hits.notes)


def test_a_damaged_cache_is_started_again(tiny, tmp_path):
    tiny.build()
    [cache] = (tmp_path / "home/index/vectors").glob("*.sqlite")
    cache.write_bytes(b"x" * 5000)
    tiny.add([issue(9, "New")])
    tiny.build()
    assert tiny.status()["index"]["vectors"] == len(THREADS) + 1


def test_a_mistyped_model_leaves_the_index_as_it_was(tiny, tmp_path):
    tiny.build()
    (tmp_path / "empty").mkdir()
    with pytest.raises(KbError, match="could not be loaded"):
        tiny.build(model=str(tmp_path / "empty"))
    assert tiny.status()["index"]["state"] == "ready"


def test_without_a_download_the_build_says_how_and_goes_on_with_keywords(base, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

    base.add(THREADS)
    with HTTPServer(("127.0.0.1", 0), Refusing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {**os.environ, "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hf")}
        command = [sys.executable, "-m", "kb", "index", "--home", tmp_path / "home"]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        hub.shutdown()
    assert done.returncode == 0 and "HF_ENDPOINT" in done.stderr and "Traceback" not in done.stderr
    assert base.search("Address already in use")[0].id == "acme/board#7"


@pytest.mark.parametrize("device", ["tpu", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(tiny, device):
    with pytest.raises(KbError, match="device"):
        tiny.build(device=device)


def test_batches_shrink_when_memory_runs_out(tmp_path):
    import torch

    save_tiny_model(tmp_path)
    tiny = embedder.load_model(str(tmp_path))
    expected = tiny.encode(list(PROBES), normalize_embeddings=True)

    def limited(module, arguments):
        if arguments[0]["input_ids"].numel() > 200:
            raise torch.OutOfMemoryError

    tiny.register_forward_pre_hook(limited)
    assert np.allclose(embedder.Embedder(tiny, ["cpu"]).embed(PROBES), expected, atol=0.02)
