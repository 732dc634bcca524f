"""The store on disks that are full or read-only, in files that are damaged or replaced, and across a fork."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from fronts import make_home
from samples import issue

from kb import KbError, Thread
from kb.store import Store
from kb.store.corrections import correct

ONE, TWO = issue(1, "First", labels=["bug"]), issue(2, "Second")
ELSEWHERE = replace(ONE, url="https://git.example/acme/trainer/issues/1", title="Elsewhere")
FORMAT_1 = Path(__file__).parent / "released/format-1/corpus/threads.sqlite"
posix = pytest.mark.skipif(os.name != "posix", reason="the fault is made with POSIX tools")

READ_THEN_WRITE = """
import pathlib, sys
from kb import KbError
from kb.store import Store
store = Store(pathlib.Path(sys.argv[1]))
print(len(list(store.threads())), store.corrected_keys())
try:
    store.remove("acme/trainer")
except KbError as error:
    print(error)
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"


def python(code, path, *before):
    return subprocess.run([*before, sys.executable, "-c", code, path], capture_output=True, encoding="utf-8").stdout


def made(path, *threads):
    path.parent.mkdir(exist_ok=True)
    with closing(Store(path)) as store:
        store.put(threads)
    return path


@posix
@pytest.mark.parametrize("disk", ["full", "read-only"])
def test_an_older_store_is_read_where_it_cannot_be_upgraded(tmp_path, disk):
    path = shutil.copy(FORMAT_1, tmp_path)
    if disk == "full":
        said = python(FULL_DISK + READ_THEN_WRITE, path)
    else:
        for each in (Path(path), tmp_path):
            each.chmod(0o555)
        humble = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
        said = python(READ_THEN_WRITE, path, *humble)
    assert said.startswith("11 []\n") and "free space and permissions" in said
    assert Path(path).read_bytes() == FORMAT_1.read_bytes()


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_store_reads_the_same_before_and_after_its_upgrade(tmp_path, monkeypatch, version):
    def read():
        with closing(Store(path)) as store:
            threads = [(each.id, each.comments, each.private, each.correction) for each in store.threads()]
            return threads, store.digests(), store.has_private(), store.written_answers(), store.changes_since("")

    path = Path(shutil.copy(FORMAT_1.parents[2] / f"format-{version}/corpus/threads.sqlite", tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr("kb.store.database.Database._upgrade_file", lambda self: None)
        before = read()
    assert before[0] and before == read()


@posix
def test_on_a_full_disk_the_log_of_a_killed_writer_is_read(store, tmp_path):
    store.put([ONE, TWO])
    (tmp_path / "copy").mkdir()
    for ending in ("", "-wal"):
        shutil.copy(f"{store.path}{ending}", tmp_path / "copy")
    assert python(FULL_DISK + READ_THEN_WRITE, tmp_path / "copy" / store.path.name).startswith("2 []\n")


@posix
@pytest.mark.slow
def test_the_commands_that_only_read_work_on_a_full_disk(tmp_path):
    commands = [["search", "Second"], ["status"], ["export"]]
    code = f"from kb.cli import exit_code; print([exit_code([*each, '--home', sys.argv[1]]) for each in {commands}])"
    said = python(f"import sys; {FULL_DISK}; {code}", make_home(tmp_path, [ONE, TWO]))
    assert said.endswith("[0, 0, 0]\n") and said.count("Second") >= 2


def test_an_upgrade_changes_no_digest(tmp_path):
    with closing(Store(Path(shutil.copy(FORMAT_1, tmp_path)))) as store:
        before, threads = store.digests(), list(store.threads())
        correct(store, threads[0].id, comment=None, text=None, none=True, reset=False)
        store.delete([thread.id for thread in threads])
        store.put(threads)
        assert sorted(store.digests().values()) == sorted(before.values())


@pytest.mark.parametrize("size", [0, 1, 100])
def test_a_cut_store_is_not_taken_for_an_empty_one(tmp_path, size):
    os.truncate(made(tmp_path / "threads.sqlite", ONE), size)
    with pytest.raises(KbError, match=r"damaged.*backup"):
        Store(tmp_path / "threads.sqlite")
    assert (tmp_path / "threads.sqlite").stat().st_size == size


@pytest.mark.parametrize(
    "damage",
    ["labels = '[\"bug]'", "labels = CAST(x'5b22ff225d' AS TEXT)", "reactions = '[1]'", "created_at = '20x4'"],
)
def test_a_damaged_thread_is_named_and_can_be_mended_or_removed(store, damage):
    store.put([ONE, TWO])
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute(f"UPDATE threads SET {damage}")
    with pytest.raises(KbError, match=r"acme/trainer#1.* is damaged"):
        store.get(ONE.url)
    assert store.put([ONE]).updated == store.remove(TWO.id) == 1
    assert list(store.threads()) == [ONE]


@posix
@pytest.mark.parametrize("how", ["swapped", "copied over"])
def test_a_replaced_store_is_noticed(tmp_path, how):
    path, new = made(tmp_path / "live/threads.sqlite"), made(tmp_path / "new/threads.sqlite", TWO)
    with closing(Store(path)) as reader:
        made(path, ONE)
        assert list(reader.threads()) == [ONE]
        if how == "swapped":
            path.parent.rename(tmp_path / "old")
            with pytest.raises(KbError, match="is gone"):
                reader.get(ONE.id)
            new.parent.rename(path.parent)
        else:
            shutil.copyfile(new, path)
        assert list(reader.threads()) == [TWO]


def test_a_new_store_ignores_the_log_of_one_that_was_moved_away(store, tmp_path):
    store.put([ONE])
    (tmp_path / "new").mkdir()
    shutil.copy(f"{store.path}-wal", tmp_path / "new")
    with closing(Store(tmp_path / "new" / store.path.name)) as new:
        assert new.is_empty()


@posix
def test_a_forked_child_holds_its_own_locks(tmp_path):
    # With inherited connections the parent, closing last as it thinks, deletes the log that the child writes to.
    code = """
import os, pathlib, sys
from kb import Thread
from kb.store import Store
store = Store(pathlib.Path(sys.argv[1]))
store.put([Thread(title="Before")])
(child_reads, parent_writes), (parent_reads, child_writes) = os.pipe(), os.pipe()
if os.fork() == 0:
    store.put([Thread(title="During")])
    os.write(child_writes, b"."), os.read(child_reads, 1)
    store.put([Thread(title="After")])
    os._exit(0)
os.close(child_writes), os.read(parent_reads, 1)
store.is_empty(), store.close()
os.write(parent_writes, b"."), os.wait()
print(len(list(store.threads())))
"""
    assert python(code, tmp_path / "threads.sqlite") == "3\n"


@pytest.mark.parametrize(
    "ref",
    [ELSEWHERE.url, "https://git.example/acme/trainer", "https://github.com/acme/trainer/commit/1f2e", ONE.url + "0"],
)
def test_an_address_removes_only_what_it_names(store, ref):
    store.put([ONE])
    assert store.get(ref) is None and store.remove(ref) == 0 and not store.was_removed(ref)


@pytest.mark.parametrize("ref", [ELSEWHERE.url, "https://git.example/acme/trainer.git"])
def test_a_removal_on_one_host_leaves_the_other_host_alone(store, ref):
    store.put([ONE, ELSEWHERE])
    assert store.remove(ref) == 1 and store.was_removed(ref)
    assert store.put([ELSEWHERE, TWO]).added == 1
    assert list(store.threads()) == [ONE, TWO]


def test_removing_a_page_removes_the_questions_it_was_split_into(store):
    pages = [Thread(id=name, kind="page", title="Why?") for name in ("a:faq.md#one", "a:faq.md#two", "a:faq.md.bak")]
    store.put(pages)
    assert store.remove("a/faq.md") == 2
    assert store.put(pages).skipped == {"removed earlier": 2}
