import gzip
import io
import json
import os
import re

import pytest
from fronts import HOSTILE, LIBGL, NCCL, OOM, SHAPE, assert_one_sentence, imported_by, kb, make_home, on_terminal

from kb import KbError, KnowledgeBase
from kb.cli import query
from kb.cli.terminal import cells

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return make_home(tmp_path_factory.mktemp("search") / "知识 库")


def ids(result):
    assert result.returncode == 0, result.stderr
    return [hit["id"] for hit in json.loads(result.stdout)["hits"]]


def test_a_hit_shows_its_title_link_ending_matched_line_and_answer(home):
    shown = kb("--home", home, "search", *OOM.split(), "-k", 1).stdout
    for part in [
        "1. Out of memory",
        "acme/train#1 · answered",
        f"Matched: {OOM}",
        "train --batch 8",
        "#issuecomment-1",
    ]:
        assert part in shown


def test_json_is_what_the_library_returns(home):
    with KnowledgeBase.open(home) as base:
        expected = base.search(SHAPE, explain=True).to_dict()
    assert json.loads(kb("search", SHAPE, "--json", "--explain", "--home", home).stdout) == expected


def test_a_log_is_read_from_a_pipe_or_a_file_despite_odd_bytes(home, tmp_path):
    log = b"\xef\xbb\xbfstep 1 \xff\xfe\r\n" + b"loss 0.5\r\n" * 2000 + LIBGL.encode()
    (tmp_path / "train.log").write_bytes(log)
    for source, stdin in [([], log), (["-"], log), (["--file", tmp_path / "train.log"], b"")]:
        assert ids(kb("search", *source, "--json", "--home", home, stdin=stdin))[0] == "acme/vision#2"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--repo", "acme/vision"], {"acme/vision#2"}),
        (["--label", "gpu"], {"acme/train#1"}),
        (["--since", "2024-02-01", "--before", "2024-03-01"], {"acme/vision#2"}),
        (["--all", "--exclude", "acme/train#1"], {"acme/vision#2", "acme/train#5"}),
    ],
)
def test_filters_reach_the_search(home, flags, expected):
    found = ids(kb("search", "CUDA memory libGL NCCL watchdog", "--json", "--home", home, *flags))
    assert set(found) == expected


def test_weak_hits_are_for_json_and_loose_only_and_check_fails(home):
    question = ["search", "is there a Docker logo", "--home", home]
    result = kb(*question, "--check")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("No match.")
    assert "acme/vision#2 · answered · weak match" in kb(*question, "--loose").stdout
    assert "acme/vision#2" in ids(kb(*question, "--json"))


def test_check_passes_with_a_confident_hit(home):
    assert kb("search", LIBGL, "--check", "--home", home).returncode == 0


def test_explain_shows_the_error_and_the_signals(home):
    shown = kb("search", f"epoch 1\n{NCCL}", "--all", "--explain", "--home", home).stdout
    assert re.match(r"Searched for: .*NCCL watchdog", shown)
    assert re.search(r"Signals: \w+ [+-]\d", shown)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([" "], "empty"),
        ([], "empty"),
        (["--file", "no-such.log"], "no-such.log"),
        (["--file", "packed.log"], "binary"),
        (["--file", "packed.log", "x"], "not both"),
        (["x", "-k", "0"], "from 1 to"),
        (["x", "-k", "many"], "-k"),
        (["x", "--since", "yesterday"], "not a date"),
        (["-bash: nvcc: not found"], "put -- before"),
    ],
)
def test_bad_input_gets_one_sentence(home, tmp_path, arguments, words):
    (tmp_path / "packed.log").write_bytes(gzip.compress(OOM.encode()))
    assert_one_sentence(kb("search", "--home", home, *arguments, cwd=tmp_path), words)


def test_reading_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(query, "MAX_QUERY_CHARS", 10_000)
    log = io.BytesIO(b"line\n" * 100_000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(log))
    with pytest.raises(KbError, match="larger than 10,000"):
        query.read_query([], None)
    assert log.tell() < 20_000


def test_an_empty_home_serves_the_starter_threads_and_stays_untouched(tmp_path):
    home = tmp_path / "nothing yet"
    found = json.loads(kb("search", OOM, "--json", env={"KB_HOME": str(home)}).stdout)
    assert found["hits"][0]["answer"]
    assert not any(hit["confident"] for hit in found["hits"])
    assert [note["code"] for note in found["notes"]] == ["starter"]
    assert str(home) in found["notes"][0]["message"]
    assert found["hits"][0]["title"] in kb("show", found["hits"][0]["id"], "--home", home).stdout
    assert not imported_by("search", OOM, "--home", home) & {"torch", "onnxruntime", "huggingface_hub"}
    assert not home.exists()


def test_files_that_wait_in_an_empty_home_are_pointed_out(tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / "page.txt").write_text(OOM, encoding="utf-8")
    assert "run `kb index`" in kb("search", OOM, "--home", tmp_path).stderr


def test_chinese_works_in_the_c_locale(home):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "KB_HOME": str(home)}
    assert "1. 灰度图片训练时报错" in kb("search", "灰度图片通道数", env=ascii_only).stdout


@posix_only
@pytest.mark.parametrize("arguments", [["search", HOSTILE], ["search", HOSTILE, "--json"], ["show", "acme/train#4"]])
def test_issue_text_cannot_drive_the_terminal(home, arguments):
    shown = on_terminal(*arguments, "--home", home, env={"NO_COLOR": "1"})
    assert "[bold red]Registry[/]" in shown
    assert "[link=x]it[/link]" in shown
    assert not re.search("[\x1b\x07\x9b\u202e]", shown)


@posix_only
def test_a_narrow_terminal_wraps_chinese_and_keeps_links_whole(home):
    shown = on_terminal("show", "acme/vision#3", "--home", home, columns=30)
    assert "\x1b[1m" in shown
    lines = re.sub(r"\x1b\[\d+m", "", shown).splitlines()
    assert "  https://github.com/acme/vision/issues/3#issuecomment-1" in lines
    assert 28 <= max(cells(line) for line in lines if "https:" not in line) <= 30
