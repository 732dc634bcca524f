import json
import re
from dataclasses import replace
from datetime import date
from html import unescape

import pytest
from fronts import ESCAPES, OOM, assert_one_sentence, here, issue, make_home
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kb import InputError, KnowledgeBase, StorageError, Thread
from kb.display import quotes
from kb.problems.faq import without_liquid
from kb.problems.top import MAX_PERIODS, Periods
from kb.store import store

YAML = "ModuleNotFoundError: No module named 'yaml'"


def report(number, error, answer=None, repo="acme/train", **fields):
    return issue(repo, number, f"Report {number}", error, answer, **{"created_at": "2024-01-15"} | fields)


def ids(problem):
    return sorted(int(each.partition("#")[2]) for each in problem.threads)


THREADS = [
    report(1, OOM, f"Halve the {ESCAPES}batch.", created_at="2022-01-10"),
    report(2, OOM.replace("2.00 GiB", "13.50 GiB"), created_at="2024-03-01", state="open"),
    report(3, f"[rank3]: {OOM}", created_at="2024-03-20"),
    report(4, OOM, repo="acme/vision", created_at="2024-06-01"),
    *(report(number, YAML, state="open") for number in (5, 6, 7)),
    report(8, YAML.replace("yaml", "cv2")),
    report(9, "RuntimeError: the upload to the bucket failed with status 401"),
    report(10, "RuntimeError: the upload to the bucket failed with status 409"),
    Thread(id="acme/train#11", title="Dark mode flickers", body="The window blinks."),
    Thread(id="acme/train#12", title="Blinking at night", body="It blinks.", duplicate_of="acme/train#11"),
    report(13, "AssertionError"),
    report(14, "AssertionError"),
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return make_home(tmp_path_factory.mktemp("top"), THREADS)


@pytest.fixture(scope="module")
def top(home):
    with KnowledgeBase.open(home) as base:
        yield base.top


def test_threads_group_by_error_and_by_link_but_not_across_names_codes_or_places(top):
    assert [ids(problem) for problem in top()] == [[1, 2, 3, 4], [5, 6, 7], [11, 12]]
    assert [problem.error for problem in top()] == [OOM, YAML, "Dark mode flickers"]
    assert top(1) == top()[:1]


def test_a_problem_has_its_answer_its_dates_and_its_trend(top):
    memory, module, undated = top()
    assert (memory.count, memory.open, memory.id, module.answer) == (4, 1, "acme/train#1", None)
    assert memory.answer.body.startswith("Halve the")
    assert (memory.first_at.date(), memory.last_at.date()) == (date(2022, 1, 10), date(2024, 6, 1))
    assert {name: count for name, count in memory.trend.items() if count} == {"2022-01": 1, "2024-03": 2, "2024-06": 1}
    assert list(memory.trend) == list(module.trend)
    assert (undated.first_at, sum(undated.trend.values())) == (None, 0)


def test_the_filters_narrow_the_count_and_an_older_answer_still_serves(top):
    assert [ids(problem) for problem in top(unanswered=True)] == [[5, 6, 7], [11, 12]]
    assert [1, 2, 3] in map(ids, top(repos=["acme/train"]))
    assert top(repos=["acme/vision"]) == []
    [recent] = top(since="2024-02-01")
    assert (ids(recent), recent.answer.thread_id) == ([2, 3, 4], "acme/train#1")
    for bad in ({"k": 0}, {"since": "last week"}):
        with pytest.raises(InputError):
            top(**bad)


def test_corrections_and_removals_count_at_once(tmp_path):
    with KnowledgeBase.open(make_home(tmp_path, THREADS)) as base:
        base.answer("acme/train#3", text="Use gradient checkpointing.")
        base.remove("acme/train#2")
        memory = next(problem for problem in base.top() if problem.error == OOM)
    assert (ids(memory), memory.answer.body) == ([1, 3, 4], "Use gradient checkpointing.")


def test_a_missing_file_groups_by_its_name_and_an_error_from_all_over_is_generic(tmp_path):
    paths = ["/home/a/labels.txt", "./data/labels.txt", "/home/a/model.bin"]
    errors = [f"FileNotFoundError: [Errno 2] No such file or directory: '{path}'" for path in paths]
    errors += ["IndexError: list index out of range"] * 6 + [YAML] * 5
    with KnowledgeBase.open(make_home(tmp_path, [report(*each) for each in enumerate(errors, 1)])) as base:
        assert [(problem.count, problem.generic) for problem in base.top()] == [(6, True), (5, False), (2, False)]


def problems_of(tmp_path, threads, **options):
    with KnowledgeBase.open(make_home(tmp_path, threads)) as base:
        return base.top(**options)


def plain(number, title, body, **fields):
    return Thread(id=f"acme/gpu#{number}", title=title, body=f"```\n{body}\n```", created_at="2025-01-01", **fields)


def test_the_wordings_of_one_error_are_one_row_but_its_other_reasons_are_not(tmp_path):
    fault = "Error: bus fault raised by engine node-{} on address 0x7f3a00{}000."
    errors = [fault.format(1, 1), fault.format(2, 2) + " Reason: Unknown.", "accel: " + fault.format(1, 3)]
    errors += [f"RuntimeError: driver error: invalid device {what}" for what in ("function", "ordinal") * 2]
    errors += ["Segmentation fault (core dumped)", "Thread 1 received signal SIGSEGV, Segmentation fault."]
    found = problems_of(tmp_path, [plain(number, "It fails", error) for number, error in enumerate(errors, 1)])
    assert sorted(map(ids, found)) == [[1, 2, 3], [4, 6], [5, 7], [8, 9]]


def test_a_long_prefix_that_many_errors_share_does_not_make_them_one(tmp_path):
    prefix = "RuntimeError: graph loader returned bad status while running planner step with "
    causes = ["ragged input", "empty kernel", "stale cache", "missing bias", "unsorted axes", "negative stride"]
    threads = [plain(n, cause, prefix + cause) for n, cause in enumerate(causes * 2, 1)]
    assert sorted(map(ids, problems_of(tmp_path, threads))) == [[n, n + 6] for n in range(1, 7)]


def test_two_lines_that_a_tool_prints_for_one_failure_are_one_row(tmp_path):
    lines = [
        "ERROR: Could not find a version that satisfies the requirement zeta",
        "ERROR: No matching distribution found for zeta",
    ]
    bodies = ["\n".join(lines)] * 3 + [lines[0], lines[1]] * 2
    assert [each.count for each in problems_of(tmp_path, [plain(n, "Help", it) for n, it in enumerate(bodies, 1)])] == [
        7
    ]


def test_a_common_error_from_all_over_is_one_problem_for_each_place(tmp_path):
    error = "IndexError: list index out of range"
    threads = [report(number, error) for number in range(1, 20)]
    threads += [replace(report(number, error), body=threads[0].body) for number in (20, 21)]
    [problem] = problems_of(tmp_path, threads)
    assert (ids(problem), problem.error) == ([1, 20, 21], f"{error} (main.py step_1)")


def test_a_line_that_people_merely_pasted_is_no_problem(tmp_path):
    lines = ["Queue properties\n  Out-of-Order: No", "UserWarning: the `weights` argument is deprecated", "Killed"]
    lines += ["subprocess.CalledProcessError: Command '['cmake', '--build']' returned non-zero exit status 2."]
    titles = ["Fans are loud", "Slow on two cards", "No picture after sleep"]
    threads = [plain(3 * at + n, title, line) for at, line in enumerate(lines) for n, title in enumerate(titles)]
    assert problems_of(tmp_path, threads) == []


def test_recent_problems_come_first_with_their_different_fixes(tmp_path):
    answers = ["Run `pip install pyyaml`.", "Just run `pip install pyyaml` first.", "Activate the conda environment."]
    old = [report(number, OOM, created_at="2019-05-01") for number in range(1, 9)]
    recent, stale = problems_of(tmp_path, old + [report(at, YAML, each) for at, each in enumerate(answers, 9)])
    assert (recent.count, stale.count) == (3, 8)
    assert [len(fix.threads) for fix in recent.fixes] == [2, 1] and recent.answer == recent.fixes[0].answer


def test_an_answer_that_leaves_reports_open_is_doubtful_until_the_project_writes_its_own(tmp_path):
    threads = [report(1, YAML, "That system is not supported."), *THREADS[4:7]]
    with KnowledgeBase.open(make_home(tmp_path, threads)) as base:
        [problem] = base.top(unanswered=True)
        assert problem.answer and "3 reports are still open" in problem.doubt
        base.answer(error=YAML, text="That is another project's.", repo="acme/other")
        assert base.top(unanswered=True) == [problem]
        base.answer(error=YAML, text="Install pyyaml.")
        assert base.top(unanswered=True) == []
        assert [(each.count, each.answer.body) for each in base.top()] == [(4, "Install pyyaml.")]


def test_a_long_chain_of_duplicates_reads_each_thread_once(tmp_path, monkeypatch):
    chain = [Thread(id=f"acme/app#{n}", title=f"Flicker {n}", duplicate_of=f"acme/app#{n - 1}") for n in range(1, 101)]
    with KnowledgeBase.open(make_home(tmp_path, chain)) as base:
        loaded = []
        monkeypatch.setattr("kb.store.store.load", lambda db, key, load=store.load: loaded.append(key) or load(db, key))
        assert [problem.count for problem in base.top(unanswered=True)] == [100]
    assert len(loaded) == len(chain)


def test_the_faq_leaves_out_what_an_earlier_release_synced_with_a_token(tmp_path):
    with KnowledgeBase.open(tmp_path, create=True) as base:
        base.add([report(1, OOM, "Halve the batch."), report(2, OOM)])
        base.build(vectors=False)
        base._store.set_record("sync", "github.com/acme/train", {"id": 7, "walks": {"graphql": {}}, "unreadable": {}})
        assert not base.top(public=True)
        assert base.top() and base.top(repos=["acme/train"], public=True)


@pytest.mark.parametrize("mark", ["private", "live"])
def test_the_faq_keeps_private_threads_out_unless_their_repository_is_named(tmp_path, mark):
    secret = [report(number, OOM, "Ask the secret team.", "acme/inner", **{mark: True}) for number in (1, 2)]
    pointing = replace(THREADS[2], duplicate_of="acme/inner#1")
    home = make_home(tmp_path, [*secret, THREADS[1], pointing])
    faq = here("top", "--markdown", "--home", home).stdout
    assert "2 threads" in faq and "secret" not in faq and "inner" not in faq
    assert "secret team" in here("top", "--markdown", "--repo", "acme/inner", "--home", home).stdout


def test_the_faq_is_inert_to_jekyll(tmp_path):
    answer = "Hi @ann, use {% include x %} or `{{ x }}`.\n{: onclick='x'}\n\n```sh\ndocker ps --format '{{.ID}}'\n```"
    threads = [report(number, "KeyError: '{{ site }}' is missing from the registry", answer) for number in (1, 2)]
    faq = here("top", "--markdown", "--home", make_home(tmp_path, threads)).stdout
    assert not re.search(r"\{[{%:]", faq) and "@ann" not in faq
    assert all(each in shown(faq) for each in ("{% include x %}", "{{ x }}", "--format '{{.ID}}'", "'{{ site }}'"))


def shown(markdown):
    return " ".join(unescape(re.sub("<[^>]*>", "", MarkdownIt().render(markdown))).split())


@given(
    st.lists(st.sampled_from(["{", "{{", "{%", "%}", "`", "```\n", "\n", "\\", " a ", "*", "<b>", "> "])).map("".join)
)
def test_disarming_liquid_changes_nothing_that_a_reader_sees(text):
    quoted = quotes.quoted(text, "image", inert=False)
    assert not re.search(r"\{[{%]", without_liquid(quoted))
    assert shown(without_liquid(quoted)) == shown(quoted)


def test_a_loop_of_duplicates_is_one_problem(tmp_path):
    loop = [replace(THREADS[10], duplicate_of="acme/train#12"), THREADS[11]]
    with KnowledgeBase.open(make_home(tmp_path, loop)) as base:
        assert [ids(problem) for problem in base.top()] == [[11, 12]]


def test_an_empty_home_has_none_and_one_without_an_index_says_so(base):
    assert base.top() == []
    base.add(THREADS)
    with pytest.raises(StorageError, match="kb index"):
        base.top()


def test_the_command_prints_text_json_and_a_faq(home, top):
    text = here("top", "--home", home).stdout
    assert f"1. {OOM}\n   4 threads · 1 still open · 2022-01-10 to 2024-06-01\n   2022-01 ▄·" in text
    assert "No answer yet" in text
    assert "还没有解答" in here("top", "--unanswered", "--lang", "zh", "--home", home).stdout
    assert json.loads(here("top", "--json", "--home", home).stdout) == {"problems": [each.to_dict() for each in top()]}
    faq = here("top", "--markdown", "--home", home).stdout
    assert "> Halve the" in faq
    assert f"{THREADS[0].url}#issuecomment-1" in faq
    assert "\x1b" not in text + faq
    assert "more than once" in here("top", "--repo", "acme/vision", "--home", home).stderr
    assert_one_sentence(here("top", "--json", "--markdown", "--home", home), "not both")


@pytest.mark.slow
@given(st.lists(st.dates(date(2000, 1, 1), date(2030, 1, 1)), min_size=1, max_size=5))
def test_every_day_falls_in_one_of_a_few_periods(days):
    trend = Periods.between(min(days), max(days)).count(days)
    assert sum(trend.values()) == len(days)
    assert list(trend) == sorted(trend)
    assert len(trend) <= MAX_PERIODS
