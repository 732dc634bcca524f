from pathlib import Path

import pytest
from answer_threads import SITE, thread

from kb import KbError
from kb.answers import read_thread
from kb.answers.model import Model, load_arrays
from kb.evaluation.scores import score_picks

ROOT = Path(__file__).resolve().parents[1]


def task(number, *comments):
    url = f"{SITE}/issues/{number}"
    return {"id": url, "answers": [f"{url}#issuecomment-{each}" for each in comments]}


def test_scores_count_a_borrowed_answer_as_none(base):
    base.add([thread(("helper", "Use `--safe`."), ("asker", "That worked")), thread(("helper", "See #1"), number=2)])
    tasks = [task(1, 1), task(1, 2), task(1), task(2), task(2, 1)]
    scores = score_picks(base.get, tasks)
    assert [miss["expected"] for miss in scores.misses] == [tasks[at]["answers"] for at in (1, 2, 4)]
    figures = {name: each.value for name, each in scores.figures.items()}
    assert figures == {"right": pytest.approx(0.4), "given an answer when there is none": 0.5}
    assert list(score_picks(base.get, [task(1, 1)]).figures) == ["right"]


@pytest.mark.parametrize("tasks", [[{"id": "acme/widget#1"}], [task(9)]])
def test_unusable_tasks_are_refused(base, tasks):
    with pytest.raises(KbError):
        score_picks(base.get, tasks)


@pytest.mark.slow
def test_the_fit_learns_what_it_is_taught(monkeypatch, tmp_path):
    from scripts.fit.answer_examples import written_threads
    from scripts.fit.answer_fitting import Example, fit, save

    examples = [Example(f"project{at % 3}", *each) for at, each in enumerate(written_threads())]
    unseen, files = examples[::8], [tmp_path / "lexicon.npz", tmp_path / "network.npz"]
    save(fit([each for at, each in enumerate(examples) if at % 8])[0], files)
    fitted = Model(lambda: load_arrays(files))
    answers = [read_thread(each.thread, fitted).own.answer for each in unseen]
    right = [answer.url in each.answers for answer, each in zip(answers, unseen, strict=True) if answer]
    assert len(right) / len(unseen) > 0.6
    assert sum(right) / len(right) > 0.85
