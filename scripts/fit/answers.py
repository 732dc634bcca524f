"""Fit the answer picker, and score it on threads that it was not fitted on.

    python -m scripts.fit.answers EXPORT.jsonl... [--write] [--left-out]

Each EXPORT is a file written by `kb export`. The script names the labelled trackers whose threads they lack.
The fit uses the labels in scripts/labels/answers, the model-written threads, and the answers that people chose: four
fifths of the Q&A site's task, and the task of discussions, which is therefore scored by cross-validation. All other
tasks are only scored. --write replaces the weights in kb/answers. --left-out also fits without each project in turn.
"""

import argparse
import csv
import gc
import json
import zlib
from collections import defaultdict
from pathlib import Path

from kb import Thread
from kb.answers import read_thread
from kb.answers.model import WEIGHTS_FILES
from scripts.fit.answer_examples import dealt_threads, written_threads
from scripts.fit.answer_fitting import DEALT, FORUM, WRITTEN, Example, fit, save

LABELS = Path(__file__).parents[1] / "labels/answers"
DEALT_THREADS = 1_400
DISCUSSIONS = "payload"
FORUM_SHARE = 0.7  # its threads outnumber all others, and its habits are not a tracker's
DISCUSSIONS_SHARE = 3  # they are few, and the only GitHub threads whose answer people chose
BANDS = (0.9, 0.8, 0.7, 0.5, 0.0)  # of confidence


def read_labels(folder):
    """Each row of the folder's files with its project, by the thread's address."""
    return {
        row["thread"]: row | {"project": path.name.partition(".")[0]}
        for path in sorted(folder.glob("*.tsv"))
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter="\t")
    }


def read_threads(exports, urls):
    threads = {}
    for path in exports:
        with path.open(encoding="utf-8") as lines:
            threads |= {each["url"]: Thread.from_dict(each) for each in map(json.loads, lines) if each["url"] in urls}
    return threads


def labelled(thread, row):
    """The answers, the confirmation and the roles, by address. The labels count comments from 1."""
    urls = {str(at): comment.url for at, comment in enumerate(thread.comments, 1)}
    answers = [urls[at] for at in row["answers"].split(",") if at != "-"]
    roles = {} if row.get("roles", "?") == "?" else dict(zip(urls.values(), row["roles"].split(), strict=False))
    return answers, (urls | {"-": "", "?": None})[row.get("confirmed_by", "?")], roles


def is_whole(thread, row):
    """Whether the thread has the comments that were labelled. It may have more by now."""
    places = [int(at) for at in [*row["answers"].split(","), row.get("confirmed_by", "")] if at.isdigit()]
    labelled_comments = len(row.get("roles", "?").strip("?").split())
    return thread is not None and len(thread.comments) >= max([labelled_comments, *places])


def held(rows, threads):
    """The rows whose threads the exports hold. It prints which trackers the others belong to."""
    kept = {url: row for url, row in rows.items() if is_whole(threads.get(url), row)}
    lacking = defaultdict(list)
    for url in rows.keys() - kept.keys():
        lacking[rows[url]["project"]].append(url)
    for project, urls in sorted(lacking.items()):
        print(f"The exports lack {len(urls)} labelled threads of {project}, such as {min(urls)}")
    return kept


def load(exports):
    """The examples to fit on, and those that are only scored."""
    labels, tasks = read_labels(LABELS), read_labels(LABELS / "tasks")
    threads = read_threads(exports, {*labels, *tasks})
    labels, tasks = held(labels, threads), held(tasks, threads)
    fitted, scored = [Example(WRITTEN, *each) for each in written_threads()], []
    fitted += [Example(DEALT, *each) for each in dealt_threads(DEALT_THREADS)]
    for url, row in tasks.items():
        project, thread = row["project"], threads[url]
        answers = labelled(thread, row)[0]
        if project == FORUM and zlib.crc32(url.encode()) % 5:  # its askers' choice counts, and our roles
            roles = labelled(thread, labels.pop(url))[2] if url in labels else {}
            fitted.append(Example(project, thread, answers, None, roles, FORUM_SHARE))
        elif project == DISCUSSIONS:
            scored.append(Example(project, thread, answers, share=DISCUSSIONS_SHARE))
            fitted.append(scored[-1])
        else:
            scored.append(Example(project, thread, answers))
    fitted += [Example(row["project"], threads[url], *labelled(threads[url], row)) for url, row in labels.items()]
    return fitted, scored


def our_labels(examples):
    """The real threads that a model labelled."""
    return [each for each in examples if each.project not in (WRITTEN, DEALT) and each.share == 1]


def answers_of(examples, model_of):
    return [(each, read_thread(each.thread, model_of(each)).own.answer) for each in examples]


def is_right(example, answer):
    return answer.url in example.answers if answer else not example.answers


def share(truths):
    return f"{sum(truths) / len(truths):.3f} of {len(truths)}" if truths else "-"


def report(heading, results):
    print(f"\n{heading}")
    groups = defaultdict(list)
    for example, answer in results:
        groups[example.project].append((example, answer))
    for project, its in sorted(groups.items()):
        right, given = [is_right(*each) for each in its], [bool(answer) for each, answer in its if not each.answers]
        print(f"  {project:9} right {share(right):14} given an answer though it has none {share(given)}")
    shown = [(each, answer) for each, answer in results if answer and each.project not in (FORUM, DISCUSSIONS)]
    for kind in ("confirmed", "inferred"):
        print(f"  {kind:9} right {share([is_right(*each) for each in shown if each[1].kind == kind])}")
    claims = [each.confirmed_by for each, answer in shown if answer.kind == "confirmed"]
    print(f"  confirmed, and so labelled {share([bool(each) for each in claims if each is not None])}")
    for low, high in zip(BANDS, (1.01, *BANDS), strict=False):
        right = [is_right(example, answer) for example, answer in shown if low <= answer.confidence < high]
        print(f"  confidence from {low}: {share(right)}")


def report_left_out(fitted, scored):
    labels, tasks = [], []
    for project in sorted({each.project for each in fitted} - {WRITTEN, DEALT}):
        model, _ = fit([each for each in fitted if each.project != project])
        for results, examples in ((labels, our_labels(fitted)), (tasks, scored)):
            results += answers_of([each for each in examples if each.project == project], lambda _, its=model: its)
    report("Our labels, each project left out", labels)
    report("Tasks, each project left out", tasks)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("exports", type=Path, nargs="+")
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--left-out", action="store_true")
    arguments = parser.parse_args()
    gc.disable()  # the examples are millions of objects that stay to the end, so collecting only costs time
    fitted, scored = load(arguments.exports)
    if not scored:
        parser.error("the exports hold no thread of any task")
    model, of_folds = fit(fitted)
    if arguments.write:
        save(model, WEIGHTS_FILES)
    report("Our labels, cross-validated", answers_of(our_labels(fitted), lambda each: of_folds[each.fold]))
    report("Tasks", answers_of(scored, lambda each: of_folds[each.fold] if each.project == DISCUSSIONS else model))
    if arguments.left_out:
        report_left_out(fitted, scored)


if __name__ == "__main__":
    main()
