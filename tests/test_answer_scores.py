import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from answer_threads import SITE, thread

from kb import KbError
from kb.evaluation.answers import score_answers

ROOT = Path(__file__).resolve().parents[1]


def task(number, *comments):
    url = f"{SITE}/issues/{number}"
    return {"id": url, "answers": [f"{url}#issuecomment-{each}" for each in comments]}


def test_scores_count_a_borrowed_answer_as_none(base):
    base.add([thread(("helper", "Use `--safe`."), ("asker", "That worked")), thread(("helper", "See #1"), number=2)])
    scores = score_answers(base.get, [task(1, 1), task(1, 2), task(1), task(2), task(2, 1)])
    assert [result.right for result in scores.results] == [True, False, False, True, False]
    assert (scores.accuracy, scores.false_answer_rate, len(scores.misses)) == (pytest.approx(0.4), 0.5, 3)
    assert score_answers(base.get, [task(1, 1)]).false_answer_rate is None


@pytest.mark.parametrize("tasks", [[], [{"id": "acme/widget#1"}], [task(9)]])
def test_unusable_tasks_are_refused(base, tasks):
    with pytest.raises(KbError):
        score_answers(base.get, tasks)


def test_the_fitting_script_reports_on_a_folder_of_tasks(tmp_path):
    (tmp_path / "corpora").mkdir()
    (tmp_path / "tasks").mkdir()
    for project, numbers in (("first", range(1, 9)), ("second", range(9, 17))):
        threads = [thread(("helper", "Use `--safe`." if n % 2 else "Same here"), number=n) for n in numbers]
        rows = [
            {"html_url": each.url, "title": each.title, "state": "closed"}
            | {"comment_data": [{"html_url": comment.url, "body": comment.body} for comment in each.comments]}
            for each in threads
        ]
        tasks = [task(n, 1) if n % 2 else task(n) for n in numbers]
        (tmp_path / "corpora" / f"{project}.jsonl.gz").write_bytes(gzip.compress(lines(rows)))
        (tmp_path / "tasks" / f"{project}-answers.jsonl").write_bytes(lines(tasks))
    command = [sys.executable, ROOT / "scripts" / "fit_answers.py", tmp_path]
    report = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert report.count("1.00 ( 0/4  )") == 4


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
