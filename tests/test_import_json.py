"""JSON in every layout, whole and broken."""

import gzip
import json
import random

import pytest
from dump_builders import counts, issue, lines, load
from hypothesis import given
from hypothesis import strategies as st

from kb.errors import InputError
from kb.sources import json_values as scanner
from kb.sources import streams
from kb.sources.items import MAX_PROBLEMS, Skip
from kb.sources.json_values import json_values

THREE = [issue(1), issue(2, body="换行\u2028不是行尾"), issue(3)]
LAYOUTS = {
    "lines": lines(*THREE),
    "windows lines": "\ufeff" + lines(*THREE).replace("\n", "\r\n\r\n"),
    "array": json.dumps(THREE),
    "indented array": json.dumps(THREE, indent=2),
    "gh api --paginate": json.dumps(THREE[:2]) + json.dumps(THREE[2:]) + "[]",
    "gh api --slurp": json.dumps([THREE[:2], THREE[2:]]),
    "jq": "\n".join(json.dumps(each, indent=2) for each in THREE),
    "search pages": lines(*({"total_count": 3, "items": [each], "more": {"next": [1]}} for each in THREE)),
    "envelope after an object": json.dumps({"meta": {"page": 1}, "issues": THREE}),
    "keyed by number": json.dumps({each["number"]: each for each in THREE}),
    "gzip": gzip.compress(lines(*THREE).encode()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["issues.json", "issues.txt", "issues"])
def test_every_layout_gives_the_same_threads_under_any_name(store, layout, name):
    report = load(store, name, LAYOUTS[layout])
    assert (counts(report), report.skipped, report.problems) == ((3, 0, 0), {}, [])
    assert [thread.body for thread in store.threads()] == [each["body"] for each in THREE]
    assert counts(load(store, name, LAYOUTS[layout])) == (0, 0, 3)


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize(
    "bad",
    [
        b'{"title": "cut in a str',
        b'{"title": "cut", "labels": [',
        b"502 Bad Gateway",
        b"[warn] retrying",
        b"null",
        b'{"unrelated": 1}',
        b'{"title": "", "body": null, "user": {}}',
        b'{"title": ["a list"], "user": {}}',
        b'{"title": "t", "user": {}, "created_at": "soon"}',
        '{"title": "显存不足", "user": {}}'.encode("gbk"),
        pytest.param(b'{"a":' * 5000, id="nested"),
    ],
)
def test_a_broken_line_is_located_and_costs_only_itself(store, place, bad):
    rows = [json.dumps(each, ensure_ascii=False).encode() for each in THREE]
    rows.insert(place, bad)
    report = load(store, "dump.jsonl", b"\n".join(rows) + b"\n")
    assert (report.added, report.skipped.total()) == (3, 1)
    assert [f"dump.jsonl:{place + 1}: " in problem for problem in report.problems] == [True]


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_is_read_on_behind_a_broken_record(store, indent):
    report = load(store, "dump.json", json.dumps(THREE, indent=indent).replace('"number": 2', '"number": two'))
    assert [thread.number for thread in store.threads()] == [1, 3]
    assert report.skipped == {"broken row": 1}


@pytest.mark.parametrize("cut", [1, 40])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_truncated_array_keeps_its_whole_records(store, cut, indent):
    report = load(store, "dump.json", json.dumps(THREE, indent=indent)[:-cut])
    assert (report.added, report.skipped.total()) == (3 if cut == 1 else 2, 1)
    assert "dump.json:" in report.problems[0]


def test_a_truncated_gzip_keeps_its_whole_lines(store):
    noise = random.Random(0)
    packed = gzip.compress(lines(*(issue(n, body=noise.randbytes(200).hex()) for n in range(100))).encode())
    report = load(store, "dump.jsonl.gz", packed[: len(packed) // 2])
    assert 40 < report.added <= 50
    assert report.skipped == {"rest of a damaged file": 1}
    assert f"dump.jsonl.gz:{report.added + 1}: " in report.problems[0]


def test_all_bad_rows_are_counted_but_only_the_first_are_listed(store):
    report = load(store, "dump.jsonl", lines(issue(1)) + "oops\n" * 500)
    assert (report.skipped["broken row"], len(report.problems)) == (500, MAX_PROBLEMS)


@pytest.mark.parametrize("frame", ["```json\n{}\n```\n", "// saved in March\n{}"])
def test_json_may_stand_in_a_fence_or_below_a_comment(store, frame):
    report = load(store, "dump.json", frame.format(json.dumps([issue(1), issue(2)], indent=1)))
    assert (report.added, report.skipped) == (2, {})


def test_a_record_past_the_limit_is_skipped(store, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_RECORD_BYTES", 100_000)
    report = load(store, "dump.jsonl", lines(issue(1), issue(2, body="x" * 500_000), issue(3)))
    assert report.added == 2
    assert "dump.jsonl:2: A record may hold 100,000 bytes" in report.problems[0]


def test_a_gzip_past_the_limit_is_refused(store, monkeypatch):
    monkeypatch.setattr(streams, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than 1,000 bytes"):
        load(store, "dump.jsonl.gz", gzip.compress(b" " * 1_000_000))


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_another_encoding_is_recognised(store, encoding):
    report = load(store, "dump.json", lines(issue(1, title="显存不足")).encode(encoding))
    assert (store.get("acme/loom#1").title, report.problems) == ("显存不足", [])


def test_what_python_writes_for_an_empty_cell_is_read(store):
    load(store, "frame.json", json.dumps([issue(1, body=float("nan"), id=10**30), issue(2)], indent=1))
    assert [thread.body for thread in store.threads()] == ["", "It stops after 2 turns."]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.just("long " * 900),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab{]", max_size=3), inner, max_size=3),
    max_leaves=8,
)


def pieces(text, size):
    return (text[start : start + size] for start in range(0, len(text), size))


@given(st.lists(st.dictionaries(st.text("ab", max_size=2), VALUES, max_size=3), max_size=5), st.integers(1, 3000))
def test_the_scanner_agrees_with_json_wherever_chunks_end(records, size):
    assert list(json_values(pieces(lines(*records), size))) == list(enumerate(records, 1))
    assert [value for _, value in json_values(pieces(json.dumps(records, indent=1), size))] == records


@given(st.lists(st.sampled_from(["{", "}", "[", "]", '"', "\\", ",", ":", " ", "\n", "1", '{"items":[', '"a"'])))
def test_the_scanner_finds_a_good_line_behind_any_noise(noise):
    values = [value for _, value in json_values(iter(["".join(noise), '\n{"a": 1}\n{"b": 2}\n']))]
    assert [value for value in values if not isinstance(value, Skip)][-1] == {"b": 2}
