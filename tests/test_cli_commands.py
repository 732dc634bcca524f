import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from fronts import (
    KB,
    LIBGL,
    THREADS,
    assert_one_sentence,
    environment,
    here,
    imported_by,
    kb,
    make_home,
    on_terminal,
)

from kb import KnowledgeBase, Thread
from kb.cli import exit_code, terminal
from scripts.stand_ins.github import GitHub

HEAVY = {"numpy", "httpx", "fastapi", "rich", "pygments", "markdown_it", "torch", "faiss", "datasets", "pydantic"}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, terminals or limits")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return make_home(tmp_path_factory.mktemp("commands"))


def status(home):
    return json.loads(here("status", "--json", "--home", home).stdout)


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["show", "acme/train#1"]])
def test_quick_commands_import_nothing_heavy(home, arguments):
    modules = imported_by("--home", home, *arguments)
    assert "typer" in modules
    assert modules & HEAVY <= ({"numpy"} if "show" in arguments else set())  # picking an answer needs it


def test_show_takes_a_url_and_puts_the_answer_first(home):
    shown = here("show", THREADS[1].url, "--home", home).stdout
    assert shown.index("opencv-python-headless") < shown.index(LIBGL)
    thread = json.loads(here("show", "acme/vision#2", "--json", "--home", home).stdout)
    assert (thread["resolution"], thread["answer"]["kind"]) == ("answered", "accepted")


def test_status_lists_repositories_and_the_state_of_the_index(home):
    shown = here("status", "--home", home).stdout
    assert all(part in shown for part in [str(home), "4  acme/train", "keywords only"])


def test_status_has_words_for_an_index_that_lacks_some_vectors(home, monkeypatch):
    monkeypatch.setattr("kb.indexing.manifest._state", lambda *_: "partial")
    assert "no vector yet" in here("status", "--home", home).stdout


def test_reading_commands_create_nothing(tmp_path):
    (tmp_path / "kb.toml").write_text('repos = ["acme/train"]', encoding="utf-8")
    values = json.loads(here("status", "--json", env={"KB_HOME": ""}, cwd=tmp_path).stdout)
    assert (values["home"], values["threads"], values["followed"]) == (str(tmp_path), 0, ["acme/train"])
    assert_one_sentence(here("show", "acme/train#1", "--home", tmp_path), "empty")
    assert_one_sentence(here("export", "--home", tmp_path), "no threads")
    assert_one_sentence(here("remove", "acme/train", "--home", tmp_path / "typo"), "no kb home")
    assert [path.name for path in tmp_path.iterdir()] == ["kb.toml"]


def test_an_import_keeps_good_rows_locates_bad_ones_and_indexes(tmp_path):
    rows = [json.dumps(thread.to_dict()) for thread in THREADS]
    (tmp_path / "a.jsonl").write_text("\n".join([*rows[:2], '{"title": broken', rows[2]]), encoding="utf-8")
    (tmp_path / "b.jsonl").write_text(rows[3], encoding="utf-8")
    result = here("import", "a.jsonl", "b.jsonl", "--home", "new", cwd=tmp_path)
    assert result.returncode == 0
    assert "4 added, 0 updated, 0 unchanged, 1 skipped" in result.stdout
    assert str(tmp_path / "new") in result.stderr
    assert any("a.jsonl" in line and "3" in line for line in result.stderr.splitlines())
    assert status(tmp_path / "new")["index"]["threads"] == 4


def test_import_flags_reach_the_importer_and_index_catches_up(tmp_path):
    (tmp_path / "bugs.csv").write_text("id,甲,乙\n7,显存不足,训练时报错\n", encoding="gbk")
    flags = ["--encoding", "gbk", "--map", "title=甲", "--map", "body=乙", "--repo", "acme/bugs", "--no-index"]
    assert here("import", tmp_path / "bugs.csv", *flags, "--home", tmp_path).returncode == 0
    assert status(tmp_path)["index"]["state"] == "missing"
    assert "Indexed 1 thread" in here("index", "--no-vectors", "--home", tmp_path).stdout
    assert here("show", "acme/bugs#7", "--home", tmp_path).stdout.startswith("显存不足")


@pytest.mark.slow
def test_sync_indexes_and_goes_on_past_a_followed_repository_that_fails(tmp_path):
    with GitHub() as github:
        github.repo("acme/widgets").fill(5, comments=1)
        env = github.environment(token=False) | {"KB_HOME": str(tmp_path)}
        assert "acme/widgets: 2 added" in here("sync", "acme/widgets", "--limit", 2, env=env).stdout
        (tmp_path / "kb.toml").write_text('repos = ["acme/gone", "acme/widgets"]', encoding="utf-8")
        result = kb("sync", env=env)
    assert result.returncode == 2
    assert "acme/gone" in result.stderr
    assert status(tmp_path)["index"]["threads"] == 5


@pytest.mark.parametrize("name", ["all.jsonl", "all.parquet"])
def test_an_export_imports_back(home, tmp_path, base, name):
    assert here("export", "-o", tmp_path / name, "--home", home).returncode == 0
    base.import_path(tmp_path / name)
    assert set(base.threads()) == set(THREADS)


def test_export_writes_one_repository_to_standard_output(home):
    lines = here("export", "--repo", "acme/vision", "--home", home).stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["acme/vision#2", "acme/vision#3"]


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("name", ["old.jsonl", "old.parquet"])
def test_a_failed_export_keeps_the_old_file(tmp_path, name):
    import resource

    with KnowledgeBase.open(tmp_path / "home", create=True) as base:
        base.add([Thread(title="large", body=os.urandom(200_000).hex())])
    (tmp_path / name).write_bytes(b"precious")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert_one_sentence(kb("export", "-o", name, "--home", "home", cwd=tmp_path, preexec_fn=small_disk), "free space")
    assert (tmp_path / name).read_bytes() == b"precious"
    assert {path.name for path in tmp_path.iterdir()} == {"home", name}


def test_remove_takes_a_repository_out_of_store_and_index(tmp_path):
    home = make_home(tmp_path)
    assert "Removed 2 threads" in here("remove", "acme/vision", "--home", home).stdout
    values = status(home)
    assert (values["repos"], values["index"]["threads"]) == ({"acme/train": 4}, 4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["serch"], "search"),
        (["show"], "kb show --help"),
        (["show", "acme/train#99\n\x1b[2J"], "not in this home"),
        (["import", "no-such.jsonl"], "no-such.jsonl"),
        (["import", "x.csv", "--map", "title"], "FIELD=COLUMN"),
        (["export", "--repo", "acme/typo"], "acme/typo"),
        (["export", "-o", "no-such/all.jsonl"], "no folder no-such"),
        (["remove", "acme/typo"], "acme/typo"),
        (["sync"], "kb sync"),
        (["status", "--home", __file__], "is a file"),
    ],
)
def test_a_mistake_gets_one_sentence(home, arguments, words):
    assert_one_sentence(here("--home", home, *arguments), words)


@pytest.mark.parametrize(("command", "module", "extra"), [("serve", "uvicorn", "server"), ("mcp", "mcp", "mcp")])
def test_a_missing_extra_says_how_to_install_it(command, module, extra):
    script = f"import sys; sys.modules[{module!r}] = None; from kb.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, command], capture_output=True, encoding="utf-8")
    assert_one_sentence(result, f'pip install ".[{extra}]"')


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["export", "status"])
def test_a_full_disk_gets_one_sentence(home, command):
    with Path("/dev/full").open("wb") as full:
        assert_one_sentence(kb(command, "--home", home, stdout=full), "No space left")


@posix_only
@pytest.mark.parametrize("command", ["export", "status"])
def test_a_closed_pipe_is_quiet(home, command):
    reader, writer = os.pipe()
    os.close(reader)
    result = kb(command, "--home", home, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@posix_only
def test_ctrl_c_is_quiet(home):
    with KnowledgeBase.open(home) as base, base.home.writing():
        command = [*KB, "index", "--home", home]
        with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment()) as waiting:
            waiting.stderr.readline()
            waiting.send_signal(signal.SIGINT)
            assert (waiting.stderr.read(), waiting.wait()) == (b"", 130)


@posix_only
@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(tmp_path):
    shown = on_terminal("index", "--rebuild", "--home", make_home(tmp_path))
    assert "━" in shown
    assert "Indexed 6 threads" in shown


def test_a_log_file_gets_a_line_with_the_time_left_now_and_then(monkeypatch, capsys):
    monkeypatch.setattr(terminal.time, "monotonic", iter([0, 0, 5, 20]).__next__)
    with terminal.showing_progress() as show:
        for done in (0, 50, 200):
            show("Embedding", done, 1000)
    monkeypatch.undo()
    assert capsys.readouterr().err == "Embedding: 200 of 1,000, 0:01:20 left\n"


def test_a_remove_that_was_killed_before_indexing_is_finished_by_running_it_again(tmp_path):
    with KnowledgeBase.open(make_home(tmp_path)) as base:
        base._store.remove("acme/vision#2")
    assert "removed already" in here("remove", "acme/vision#2", "--home", tmp_path).stdout
    assert status(tmp_path)["index"]["threads"] == 5
    assert_one_sentence(here("remove", "acme/vision#2", "--home", tmp_path), "acme/vision#2")


def test_a_sync_that_fails_indexes_what_had_arrived(tmp_path):
    with GitHub() as github:
        github.repo("acme/widgets").fill(3, comments=1)
        result = here("sync", "acme/widgets", "acme/gone", "--home", tmp_path, env=github.environment(token=False))
    assert_one_sentence(result, "acme/gone")
    assert status(tmp_path)["index"]["threads"] == 3


def test_a_correction_shows_at_once_and_can_be_undone(tmp_path):
    def correct(*flags):
        return here("answer", "acme/vision#2", *flags, "--home", tmp_path)

    make_home(tmp_path)
    assert "Curated answer" in correct("--text", "Install libgl1.").stdout
    assert "Install libgl1." in here("search", LIBGL, "--home", tmp_path).stdout
    assert "closed, no answer found" in correct("--none").stdout
    assert "opencv-python-headless" in correct("--comment", THREADS[1].comments[0].url).stdout
    assert "Accepted answer" in correct("--reset").stdout
    assert_one_sentence(correct("--none", "--reset"), "exactly one")
    assert_one_sentence(correct(), "exactly one")


@pytest.mark.slow
def test_a_search_loads_no_other_command(home):
    result = kb("search", LIBGL, "--home", home, env={"PYTHONVERBOSE": "1"})
    loaded = {line.split("'")[1] for line in result.stderr.splitlines() if line.startswith("import '")}
    assert "kb.cli.search" in loaded
    assert not loaded & {"kb.cli.content", "kb.cli.serve", "kb.cli.problems", "pydantic"}


@pytest.mark.parametrize(("command", "threads"), [("search", "1"), ("serve", "1"), ("mcp", "1"), ("index", None)])
def test_commands_that_search_keep_numpy_to_one_thread(command, threads, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert exit_code([command, "--help"]) == 0
    assert os.environ.get("OPENBLAS_NUM_THREADS") == threads
