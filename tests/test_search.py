"""Searching through the library: filters, duplicates, notes and confidence."""

from datetime import UTC, datetime

import pytest
from samples import OUT_OF_MEMORY, THREADS, issue

from kb import Comment, KbError, KnowledgeBase, Thread
from kb.ranking import candidates

NCCL = "RuntimeError: NCCL communicator was aborted on a watchdog timeout"
FIX = "Set `NCCL_P2P_DISABLE=1` before you start the job."


def ids(hits):
    return [hit.id for hit in hits]


def codes(hits):
    return [note.code for note in hits.notes]


def said(body):
    return [Comment(body=body, author="maintainer", association="MEMBER")]


@pytest.fixture
def holding(base):
    def build(*threads):
        base.add([*THREADS, *threads])
        base.build(vectors=False)
        return base

    return build


@pytest.fixture(params=["keywords", pytest.param("vectors", marks=pytest.mark.slow)])
def either(request, holding):
    if request.param == "keywords":
        yield holding()
    else:
        with KnowledgeBase.open(request.getfixturevalue("built_home")) as opened:
            yield opened


def test_another_run_of_the_same_error_gets_its_answer(either):
    log = OUT_OF_MEMORY.replace("/home/a", "D:\\work").replace("20.00", "512.00").replace("12", "840")
    hit = either.search("".join(f"[rank1]: {line}\n" for line in log.split("\n")))[0]
    assert (hit.id, hit.resolution, hit.confident) == ("acme/trainer#1", "answered", True)
    assert hit.answer.body == "Set `batch_size: 8` in the config."
    assert hit.snippet.startswith("RuntimeError: CUDA out of memory")
    assert hit.answer == either.get(hit.url).answer


@pytest.mark.parametrize(
    "query", ["error[E0382]: borrow of moved value", "RuntimeError: the file is locked", "training"]
)
def test_no_confidence_without_a_match(either, query):
    hits = either.search(query)
    assert not any(hit.confident for hit in hits)
    assert codes(hits)[0] == "no_confident_match"


def test_many_reports_of_one_error_do_not_make_it_doubtful(holding):
    base = holding(*(issue(number, f"Job {number} dies", NCCL) for number in range(10, 22)))
    assert base.search(NCCL)[0].confident


def test_traditional_and_full_width_forms_match(holding):
    assert holding().search("識別豎排文字")[0].id == "acme/trainer#4"
    assert holding().search("ｌｉｂｃｕｄｎｎ")[0].id == "acme/trainer#2"


def test_an_error_in_a_comment_is_found(holding):
    base = holding(issue(10, "It hangs", "No output at all.", comments=said(f"Here is my log:\n{NCCL}")))
    assert (base.search(NCCL)[0].id, base.search(NCCL)[0].snippet) == ("acme/trainer#10", NCCL)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"repos": ["ACME/board", "no/such"]}, {"acme/board#30"}),
        ({"repos": "https://github.com/acme/board"}, {"acme/board#30"}),
        ({"labels": ["Rare", "gpu"]}, {"acme/board#30"}),
        ({"labels": ["rare", "install"]}, set()),
        ({"since": "2025-01-01"}, {"acme/board#30"}),
        ({"since": "2025-01-01", "before": datetime(2025, 1, 1, tzinfo=UTC)}, set()),
        ({"since": "2025-01-01", "exclude": ["https://github.com/acme/board/issues/30"]}, set()),
    ],
)
def test_filters_come_before_the_cut(holding, monkeypatch, filters, expected):
    monkeypatch.setattr(candidates, "BY_KEYWORDS", 3)
    weak = issue(30, "watchdog", repo="acme/board", labels=["rare", "gpu"], created_at="2025-01-01")
    base = holding(weak, *(issue(number, "Job dies", NCCL) for number in range(10, 20)))
    assert set(ids(base.search("NCCL communicator watchdog timeout", k=1, **filters))) == expected


def test_open_threads_do_not_crowd_out_a_resolved_one(holding, monkeypatch):
    monkeypatch.setattr(candidates, "BY_KEYWORDS", 3)
    base = holding(issue(30, "watchdog"), *(issue(number, "Job dies", NCCL, state="open") for number in range(10, 20)))
    assert "acme/trainer#30" in ids(base.search(NCCL))


def test_a_known_open_problem_is_named_but_not_listed(either):
    error = THREADS[4].body
    hits = either.search(error)
    assert "acme/trainer#5" not in ids(hits)
    assert [THREADS[4].url in note.message for note in hits.notes if note.code == "known_but_open"] == [True]
    everything = either.search(error, resolved_only=False)
    assert everything[0].resolution == "open" and "known_but_open" not in codes(everything)


def test_an_open_thread_with_an_answer_and_a_page_are_listed(holding):
    base = holding(issue(10, "Job dies", NCCL, FIX, state="open"), Thread(id="log.txt", body=f"starting\n{NCCL}"))
    assert {hit.id: hit.title for hit in base.search(NCCL, k=2)} == {"acme/trainer#10": "Job dies", "log.txt": NCCL}


def test_among_equal_matches_the_answered_one_is_first(holding):
    plain = [issue(number, "Job dies", NCCL) for number in (10, 12, 13)]
    base = holding(plain[0], issue(11, "Job dies", NCCL, "Upgrade to 2.4.1."), *plain[1:])
    assert ids(base.search(f"Job dies\n\n{NCCL}", k=1)) == ["acme/trainer#11"]


@pytest.fixture
def duplicated(holding):
    return holding(
        issue(10, "Cards cannot talk to each other", "It stalls.", FIX, created_at="2024-06-01"),
        issue(11, "Job dies", NCCL, comments=said("Duplicate of #10"), created_at="2024-05-01"),
        issue(12, "Timeout", "watchdog", duplicate_of="acme/trainer#10", created_at="2024-07-01"),
    )


def test_duplicates_fold_into_their_original(duplicated):
    [hit] = duplicated.search(NCCL, k=1)
    assert (hit.id, hit.duplicates) == ("acme/trainer#10", ("acme/trainer#11", "acme/trainer#12"))
    assert (hit.answer.body, hit.snippet) == (FIX, NCCL)


def test_filters_test_the_thread_that_matched(duplicated):
    assert not duplicated.search("watchdog", exclude=["acme/trainer#11", "acme/trainer#12"])
    [hit] = duplicated.search("watchdog", since="2024-06-15")
    assert (hit.id, hit.duplicates) == ("acme/trainer#10", ("acme/trainer#12",))


@pytest.mark.parametrize("filters", [{"before": "2024-06-01"}, {"exclude": ["acme/trainer#10"]}])
def test_no_link_leads_to_a_later_or_excluded_thread(duplicated, filters):
    hit = duplicated.search(NCCL, **filters)[0]
    assert (hit.id, hit.answer, hit.duplicates) == ("acme/trainer#11", None, ())


def test_a_reference_lends_its_answer_without_folding(holding):
    base = holding(issue(10, "Cards stall", "", FIX), issue(11, "Job dies", NCCL, comments=said("参考 #10")))
    hit = base.search(NCCL)[0]
    assert (hit.id, hit.answer.thread_id, hit.duplicates) == ("acme/trainer#11", "acme/trainer#10", ())


def test_explain_shows_the_error_and_the_signals(either):
    hits = either.search(OUT_OF_MEMORY, explain=True)
    assert hits.error == (OUT_OF_MEMORY.rpartition("\n")[2],)
    assert hits[0].signals["error"] > 0
    assert "signals" not in either.search(OUT_OF_MEMORY).to_dict()["hits"][0]


@pytest.mark.parametrize("query", ['title:"port" AND NOT (x*) OR \'; DROP TABLE threads;--', "\x1b[2J port \ud800\0"])
def test_query_syntax_stays_text(either, query):
    assert "acme/board#7" in ids(either.search(query))


def test_a_query_without_words_finds_nothing(either):
    assert not either.search("?!…")


@pytest.mark.parametrize("arguments", [{"text": " \n"}, {"text": "a", "k": 0}, {"text": "a", "before": "soon"}])
def test_bad_arguments_are_refused(base, arguments):
    with pytest.raises(KbError):
        base.search(**arguments)
