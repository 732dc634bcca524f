"""Finding the nearest vectors and the closest pairs with FAISS."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from samples import THREADS, issue
from tiny_model import copy_of_tiny_home

from kb import KnowledgeBase
from kb.arrays import offsets_of
from kb.indexing import index, keywords, vectors
from kb.indexing.vectors import Neighbours, Vectors, closest, write_neighbours, write_vectors

WANTED = 80


def clustered(count, seed):
    random = np.random.default_rng(seed)
    points = np.random.default_rng(0).normal(size=(40, 32))[random.integers(40, size=count)]
    points += 0.5 * random.normal(size=points.shape)
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


OFFSETS = offsets_of([1, 4, 2, 1] * 500)  # of one segment's rows
POINTS = clustered(2 * OFFSETS[-1], 1).astype(np.float16)
POINTS[::7] = 0  # not embedded yet
ROWS = 2 * (len(OFFSETS) - 1)


@pytest.fixture(scope="module")
def segments(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("向量") for _ in range(2)]
    for folder, half in zip(folders, np.split(POINTS, 2), strict=True):
        write_vectors(folder, half, OFFSETS)
    return [Vectors(folder) for folder in folders]


@pytest.fixture(autouse=True)
def _read_a_tenth(monkeypatch):
    monkeypatch.setattr(vectors, "_READ", 9)


@pytest.fixture
def faiss_cards(monkeypatch):
    from simulated_cards import FaissCards

    return lambda *count, **options: FaissCards(monkeypatch, *count, **options)


def recall(near, share=1.0, rows=ROWS, best=10):
    allowed, shares = np.random.default_rng(2).random(rows) < share, []
    starts = np.concatenate([OFFSETS[:-1], OFFSETS[:-1] + OFFSETS[-1]])
    for query in clustered(30, 3):
        found = near(query, allowed, WANTED)
        assert allowed[found].all()
        scores = np.maximum.reduceat(np.where(POINTS.any(axis=1), POINTS @ query, -9), starts)[:rows]
        shares.append(np.isin(np.argsort(np.where(allowed, -scores, 99))[:best], found).mean())
    return np.mean(shares)


@pytest.mark.parametrize("way", ["near", "near_without_faiss"])
@pytest.mark.parametrize(("share", "best"), [(1.0, WANTED), (0.3, WANTED), (0.01, 10)])
def test_a_row_is_as_near_as_the_best_of_its_vectors(segments, way, share, best):
    assert recall(getattr(segments[0], way), share, ROWS // 2, best) == 1


def test_every_finite_half_precision_number_is_widened_exactly():
    numbers = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    numbers = numbers[np.isfinite(numbers)]
    assert np.array_equal(vectors.widened(numbers), numbers.astype(np.float32))


def test_a_row_with_many_near_vectors_crowds_out_no_other(tmp_path):
    points = clustered(60, 4)
    points[:50] = points[0]
    write_vectors(tmp_path, points.astype(np.float16), offsets_of([50] + [1] * 10))
    assert len(Vectors(tmp_path).near(points[0], np.ones(11, bool), 5)) == 5


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_large_homes_shortlist_holds_nearly_what_exact_search_finds(segments, tmp_path, device):
    if device == "cuda" and not vectors.faiss_module().get_num_gpus():
        pytest.skip("FAISS sees no GPU")
    write_neighbours(tmp_path, segments, device)
    large = Neighbours(tmp_path, segments)
    assert min(recall(large.near, share) for share in (1.0, 0.3, 0.01)) >= 0.97


def pairs_recall(device):
    points = clustered(2000, 5)
    exact = np.argsort(-points[:200] @ points.T, axis=1)[:, :5]
    found = closest(points[:200], points, 5, device)[1]
    return np.mean([np.isin(*pair) for pair in zip(exact, found, strict=True)])


@pytest.mark.parametrize("exact_up_to", [10**9, 0])
def test_the_closest_pairs_are_found(monkeypatch, exact_up_to):
    monkeypatch.setattr(vectors, "_EXACT_PAIRS_UP_TO", exact_up_to)
    assert pairs_recall("cpu") >= 0.99


@pytest.mark.slow
def test_auto_gives_faiss_a_card_for_much_work_only(segments, tmp_path, monkeypatch, faiss_cards):
    cards = faiss_cards(1)
    assert pairs_recall("auto") >= 0.99 and not cards.used
    monkeypatch.setattr(vectors, "_GPU_FROM_COMPARISONS", 1000)
    write_neighbours(tmp_path, segments, "auto")
    assert pairs_recall("auto") >= 0.99 and cards.used == [0, 0]
    assert recall(Neighbours(tmp_path, segments).near) >= 0.97


@pytest.mark.slow
def test_a_card_that_would_abort_faiss_is_skipped(faiss_cards, caplog):
    cards = faiss_cards(2, aborting=[0])
    assert pairs_recall("cuda") >= 0.99
    [message] = caplog.messages
    assert cards.used == [1] and "cuda:0" in message


@pytest.mark.slow
def test_a_full_card_leaves_the_work_to_the_cpu(faiss_cards, caplog):
    faiss_cards(1).is_full = True
    assert pairs_recall("cuda") >= 0.99 and "out of memory" in caplog.text


@pytest.mark.slow
def test_similar_pairs_join_copies_and_no_thread_to_itself(tmp_path, tmp_path_factory):
    with KnowledgeBase.open(copy_of_tiny_home(tmp_path_factory, tmp_path / "home")) as base:
        base.add([issue(9, THREADS[2].title)])
        base.build(device="cpu")
        opened = base._ready().opener.current().index
    rows = np.flatnonzero(opened.live)
    firsts, seconds, cosines = opened.similar_pairs(opened.dense(), rows, rows, 3, 0.999)
    assert (firsts.tolist(), seconds.tolist()) == ([2, 8], [8, 2]) and np.allclose(cosines, 1)
    assert len(opened.similar_pairs(opened.dense(), rows[:2], rows[2:], 3, -1)[0]) == 6


@pytest.mark.slow
def test_only_a_process_that_searches_again_and_again_imports_faiss(tmp_path, tmp_path_factory):
    script = """
import sys
from kb import KnowledgeBase
base = KnowledgeBase.open(sys.argv[1])
first = base.search("Address already in use")
print("faiss" in sys.modules, end=" ")
print(all([base.search("Address already in use") == first for _ in range(5)]), "faiss" in sys.modules)
"""
    home = copy_of_tiny_home(tmp_path_factory, tmp_path / "home")
    assert subprocess.check_output([sys.executable, "-c", script, home], text=True) == "False True True\n"


@pytest.fixture
def large_home(tmp_path, tmp_path_factory, monkeypatch):
    """Three segments under one FAISS index, as if a few hundred threads were many."""
    monkeypatch.setattr(keywords, "MAX_ROWS", 100)
    monkeypatch.setattr(index, "_EXACT_UP_TO_ROWS", 0)
    for name, value in {"LARGE_FROM_VECTORS": 200, "_LARGE_SEGMENT": 50, "_READ": 100}.items():
        monkeypatch.setattr(vectors, name, value)
    with KnowledgeBase.open(copy_of_tiny_home(tmp_path_factory, tmp_path / "home")) as base:
        base.add([issue(number, f"Report {number} of {number * 7919:x}") for number in range(10, 302)])
        base.build(device="cpu")
        yield base


@pytest.mark.slow
def test_a_sync_keeps_the_faiss_index_and_its_threads_are_found(large_home):
    def faiss_part():
        return json.loads((large_home.home.index / "current.json").read_bytes())["neighbours"]

    before = faiss_part()
    large_home.add([issue(400, "zebra stripes")])
    large_home.remove("acme/trainer#20")
    large_home.build(device="cpu")
    assert before and faiss_part() == before
    opened = large_home._ready().opener.current().index
    dense = opened.dense()
    reports = opened.vectors_of(dense, np.arange(len(opened.live)))
    for query in (reports[-1], reports[150], reports[17]):
        exact = np.argsort(np.where(opened.live, -reports @ (query - dense.mean), 9))[:5]
        assert set(exact) <= set(opened.nearest(dense, query - dense.mean, opened.live, 80))


@pytest.mark.slow
def test_a_thread_searches_by_vector_after_the_main_thread_has_ended(large_home):
    script = """
import sys, threading
from kb import KnowledgeBase
base = KnowledgeBase.open(sys.argv[1])
base.warm()
def search():
    threading.main_thread().join()
    hits = base.search("Address already in use")
    print(hits[0].id, "keywords_only" in [note.code for note in hits.notes])
threading.Thread(target=search).start()
"""
    command = [sys.executable, "-c", script, large_home.home.path]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "acme/board#7 False\n"


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_search_after_their_parent_has(large_home):
    script = """
import multiprocessing, sys
from kb import KnowledgeBase
from kb.indexing import index, vectors
index._EXACT_UP_TO_ROWS = 0
base = KnowledgeBase.open(sys.argv[1])
def first(fresh):
    hits = (KnowledgeBase.open(sys.argv[1]) if fresh else base).search("Address already in use")
    return hits[0].id, "keywords_only" in [note.code for note in hits.notes]
expected = first(False)
import numpy
points = numpy.random.rand(5000, 32).astype("f")
vectors.faiss_module().knn(points, points, 1)  # starts OpenMP's threads, as a program's own use of FAISS would
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(first, [False, True]).get(100) == [expected] * 2
print(*expected)
"""
    command, env = [sys.executable, "-c", script, large_home.home.path], {**os.environ, "OMP_NUM_THREADS": "2"}
    assert subprocess.run(command, env=env, capture_output=True, text=True).stdout == "acme/board#7 False\n"
