"""Fit the answer picker, and score it cross-validated and with each project left out.

    python scripts/fit_answers.py DATA [--write] [--time]

DATA holds corpora/PROJECT.jsonl.gz and tasks/PROJECT-answers.jsonl. The model-labelled threads of answer_labels.jsonl
are fitted on as well and scored apart. --write replaces kb/answers/weights.json; --time also resolves every thread.
"""

import argparse
import json
import tempfile
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from kb import KnowledgeBase, Thread
from kb.answers import resolve
from kb.answers.conversation import turns_of
from kb.answers.features import choices
from kb.answers.picker import WEIGHTS_FILE
from kb.evaluation.answers import AnswerResult, AnswerScores

EXTRA_LABELS = Path(__file__).with_name("answer_labels.jsonl")
FOLDS = 10
STRENGTH = 3.0  # how hard a weight is pulled towards its prior

# A weight keeps the sign given here and is pulled towards its value, so that a few hundred threads cannot teach a
# quirk. Reactions are almost absent from the labelled threads: their weights are the prior more than a fit.
FOR = """
    substance helpful on_topic code link change version tested fix done found you asker_solved
    asker_tells_how maintainer closer at_closing to_asker confirmed thanked seconded first_offer first_in_discussion
    asker_next on_demand none_open none_asker_silent none_insider none_proposal none_duplicate none_catch_all
    none_triage
"""
AGAINST = """
    plain log fails me_too request opinion catch_all duplicate triage asker asker_asks asker_thanks housekeeping asks
    turns_before late to_others disputed turns_after still_unsolved none_asker_pleased none_question
"""
PRIORS = dict.fromkeys(FOR.split(), 0.5) | dict.fromkeys(AGAINST.split(), -0.5)
PRIORS |= {"none": 0.0, "tells_asker": 1.5, "confirmed": 1.5, "liked": 1.5, "disliked": -1.5}


@dataclass
class Example:
    project: str
    source: str  # "tasks" or "extra"
    thread: Thread
    answers: tuple[str, ...]

    def __post_init__(self):
        options = choices(self.thread, turns_of(self.thread))
        assert all(option.features.keys() <= PRIORS.keys() for option in options), "a feature has no prior"
        self.rows = np.array([[option.features.get(name, 0.0) for name in PRIORS] for option in options])
        self.right = np.array([turn.comment.url in self.answers if turn else not self.answers for turn, _ in options])
        self.fold = zlib.crc32(self.thread.id.encode()) % FOLDS


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def print_time(project, threads):
    by_id = {thread.id: thread for thread in threads}
    start = time.process_time()
    for thread in threads:
        resolve(thread, by_id.get)
    print(f"{project}: {len(threads):,} threads resolved in {time.process_time() - start:.1f} s of CPU time")


def load(data, timed):
    extra = read_lines(EXTRA_LABELS)
    examples = []
    for path in sorted(data.glob("tasks/*-answers.jsonl")):
        project = path.name.removesuffix("-answers.jsonl")
        with tempfile.TemporaryDirectory() as home, KnowledgeBase.open(home, create=True) as base:
            base.import_path(data / "corpora" / f"{project}.jsonl.gz")
            threads = {thread.url: thread for thread in base.threads()}
        if timed:
            print_time(project, list(threads.values()))
        examples += [Example(project, "tasks", threads[row["id"]], tuple(row["answers"])) for row in read_lines(path)]
        examples += [
            Example(project, "extra", threads[row["id"]], tuple(row["id"] + anchor for anchor in row["answers"]))
            for row in extra
            if row["id"] in threads
        ]
    return examples


def fit(examples):
    """Maximise the chance that a softmax over each thread's choices gives to the right ones."""
    usable = [example for example in examples if example.right.any()]
    rows = np.vstack([example.rows for example in usable])
    right = np.concatenate([example.right for example in usable])
    thread = np.repeat(np.arange(len(usable)), [len(example.right) for example in usable])
    prior = np.array(list(PRIORS.values()))

    def loss(weights):
        odds = np.exp(rows @ weights)
        of_all, of_right = np.bincount(thread, odds), np.bincount(thread, odds * right)
        drift = weights - prior
        gradient = rows.T @ (odds / of_all[thread] - odds * right / of_right[thread]) + STRENGTH * drift
        return np.log(of_all / of_right).sum() + STRENGTH / 2 * drift @ drift, gradient

    bounds = [(0 if value > 0 else None, 0 if value < 0 else None) for value in prior]
    fitted = minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    return {name: round(float(weight), 2) for name, weight in zip(PRIORS, fitted, strict=True)}


def held_out(examples, group):
    """Each example's result under weights that were fitted without its group."""
    weights = {
        name: fit([example for example in examples if group(example) != name]) for name in set(map(group, examples))
    }
    answers = (resolve(each.thread, lambda ref: None, weights=weights[group(each)]).answer for each in examples)
    return [
        AnswerResult(example.thread.id, answer and answer.url, example.answers)
        for example, answer in zip(examples, answers, strict=True)
    ]


def summary(results):
    scores = AnswerScores(tuple(results))
    unanswered = [result for result in results if not result.expected]
    return f"{scores.accuracy:.2f} ({sum(not result.right for result in unanswered):>2}/{len(unanswered):<3})"


def report(examples):
    runs = [held_out(examples, lambda example: example.fold), held_out(examples, lambda example: example.project)]
    print("Accuracy (threads without an answer that were given one)")
    print(f"{'labels':7}{'project':9}{'threads':>7}  {'cross-validated':17}project left out")
    for source in ("tasks", "extra"):
        for project in sorted({example.project for example in examples}):
            rows = [at for at, each in enumerate(examples) if (each.source, each.project) == (source, project)]
            if rows:
                cells = "".join(f"{summary([run[at] for at in rows]):17}" for run in runs)
                print(f"{source:7}{project:9}{len(rows):>7}  {cells}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    examples = load(arguments.data, arguments.time)
    if not examples:
        parser.error(f"{arguments.data} has no tasks/*-answers.jsonl")
    report(examples)
    if arguments.write:
        content = {"remake": "python scripts/fit_answers.py DATA --write", "weights": fit(examples)}
        WEIGHTS_FILE.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
