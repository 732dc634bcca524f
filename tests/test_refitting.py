"""The fits need only `kb export` files and the project's labels."""

import pytest

from kb import Thread
from kb.sources.export import write_file
from scripts.fit.error_examples import labelled, read_posts
from scripts.homes import LABELS, read_rows


def test_a_labelled_log_is_cut_from_an_export_and_lacking_trackers_are_named(base, tmp_path, capsys):
    label, edited = [row for row in read_rows(LABELS / "errors/logs.jsonl") if "/TheRock/" in row["id"]][:2]
    first, last = label["log"]
    lines = [f"line {number}" for number in range(last + 5)]
    with pytest.raises(SystemExit, match="nothing to fit on"):
        read_posts(tmp_path)
    capsys.readouterr()

    base.add([Thread(url=label["id"], body="\r\n".join(lines)), Thread(url=edited["id"], body="Never mind.")])
    write_file(base.threads(), tmp_path / "therock.jsonl.gz")
    example, *others = labelled(read_posts(tmp_path))
    assert all(each.id == label["id"] for each in others)
    assert example.text.split("\n") == lines[first : last + 1]
    assert example.errors == tuple(lines[number] for number in label["lines"])
    said = capsys.readouterr().err
    assert "rust-lang/rust" in said
    assert "TheRock" not in said
