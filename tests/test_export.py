"""What is written out comes back without loss."""

import gzip
import io
from dataclasses import fields

import pytest
from fronts import here
from hypothesis import given
from hypothesis import strategies as st

from kb import Comment, Thread
from kb.errors import StorageError
from kb.sources import export as exporting
from kb.sources.export import write_jsonl, write_parquet
from kb.sources.imports import import_paths
from kb.sources.items import Options
from kb.sources.json_values import json_values
from kb.sources.shapes.records import Records
from kb.store import Store
from kb.threads import Correction

POST = {
    "body": "第一行\u2028\0\x1b[31m\n  end ",
    "author": "asker",
    "association": "MEMBER",
    "reactions": {"+1": 2, "heart": 1},
    "created_at": "2024-01-02T03:04:05.678901Z",
    "updated_at": "2024-02-02T00:00:00Z",
}
FULL_COMMENT = Comment(
    **POST, url="https://example.com/c", id="7", reply_to="6", is_bot=True, accepted=True, pinned=True, hidden="spam"
)
FULL = Thread(
    **POST,
    url="https://github.com/acme/loom/discussions/1",
    kind="discussion",
    title="Spindle jams",
    state="closed",
    state_reason="duplicate",
    closed_at="2024-02-01T00:00:00Z",
    closed_by="maintainer",
    labels=["a, b", "c"],
    duplicate_of="acme/loom#2",
    fix_url="https://github.com/acme/loom/pull/3",
    comment_count=9,
    private=True,
    live=True,
    comments=[FULL_COMMENT, Comment(), Comment(body="+1"), Comment(body="+1")],
    correction=Correction(kind="comment", comment=FULL_COMMENT, made_at="2024-03-01T00:00:00.5Z"),
)
THREADS = [
    FULL,
    Thread(url="https://gitee.com/acme/loom/issues/1", title="The same name on another host"),
    Thread(repo="acme/loom", number="I1AB2C", title="Letters", comment_count=0),
    Thread(url="https://github.com/acme/loom/pull/4", title="Added by hand"),
    Thread(id="notes.txt", kind="page", body="No title", comments=[Comment(author="helper", body="Oil it.")]),
    Thread(id="12", number=12, title="A table's row", correction=Correction(kind="none")),
    Thread(title="Nothing else"),
]


def to_jsonl(threads, path):
    with path.open("wb") as file:
        return write_jsonl(threads, file)


def test_the_sample_fills_every_field():
    assert all(getattr(post, each.name) for post in (FULL, FULL_COMMENT) for each in fields(post))


@pytest.mark.parametrize("export", [to_jsonl, write_parquet])
def test_an_export_imports_back_without_loss(store, tmp_path, monkeypatch, export):
    monkeypatch.setattr(exporting, "ROW_GROUP_CHARS", 1000)
    store.put(THREADS)
    assert export(store.threads(), tmp_path / "out") == len(THREADS)
    other = Store(tmp_path / "other.sqlite")
    assert import_paths(other, [tmp_path / "out"]).added == len(THREADS)
    assert list(other.threads()) == list(store.threads())
    other.close()
    assert import_paths(store, [tmp_path / "out"]).unchanged == len(THREADS)


def test_a_failed_export_leaves_the_earlier_file(tmp_path):
    def failing():
        yield FULL
        raise KeyboardInterrupt

    (tmp_path / "out.parquet").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        write_parquet(failing(), tmp_path / "out.parquet")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
    with pytest.raises(StorageError, match="missing"):
        write_parquet(THREADS, tmp_path / "missing" / "out.parquet")


def test_an_export_holds_nothing_that_a_terminal_obeys():
    file = io.BytesIO()
    write_jsonl([Thread(title="清\x9b2J", body="a\u202eb\x7f\u2028")], file)
    assert file.getvalue().decode().rstrip("\n").isprintable() and "清".encode() in file.getvalue()


TEXT = st.text(st.characters(exclude_characters="\r"), max_size=12)


@given(st.lists(st.builds(Thread, title=st.just("T"), body=TEXT, author=TEXT, labels=st.lists(TEXT, max_size=2))))
def test_any_text_survives_json_lines(threads):
    file = io.BytesIO()
    write_jsonl(threads, file)
    assert file.getvalue().count(b"\n") == len(threads)
    read = Records(lambda: json_values(iter([file.getvalue().decode()])), Options())
    assert [each.thread for each in read] == threads


def test_a_files_ending_is_its_format_and_the_homes_own_files_are_safe(base, tmp_path):
    base.add(THREADS)

    def export(path):
        return here("export", "-o", path, "--home", base.home.path).returncode

    assert export(tmp_path / "all.jsonl.gz") == 0
    assert gzip.decompress((tmp_path / "all.jsonl.gz").read_bytes()).count(b"\n") == len(THREADS)
    (tmp_path / "link").hardlink_to(base.home.store_file)
    own = [base.home.store_file, f"{base.home.store_file}-wal", base.home.settings_file, tmp_path / "link"]
    assert all(export(path) for path in (*own, tmp_path / "all.csv"))
    assert not (tmp_path / "all.csv").exists() and len(list(base.threads())) == len(THREADS)
