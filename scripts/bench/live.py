"""Search live, from an empty home each time, against the GitHub stand-in loaded with real issues.

    python -m scripts.bench.live DATA errors [--vocabulary FOLDER] [--every N] [--show]
    python -m scripts.bench.live DATA fixes [--tracker rocm] [--synced HOME] [--token] [--every N] [--show]

`errors` asks whether an older Paddle report with the same error comes first. `fixes` counts only a shown comment that
is labelled as the report's fix, lets one request in ten fail, and compares with a home that holds the whole tracker.
Each query is a report; it and all later threads are hidden. The empty home has no model.
The stand-in needs GitHub's own records, so DATA holds the archives in corpora/ and their tasks in tasks/.
"""

import argparse
import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from typing import Any

from kb import Hits, KnowledgeBase
from kb.live import vocabulary
from kb.live.projects import known_packages
from scripts.homes import read_rows
from scripts.stand_ins.github import GitHub, Reply
from scripts.stand_ins.github.model import seconds_of

FAILING = 0.1
FAILURES = (Reply(503, "Service Unavailable"), Reply(502, "<html>Bad Gateway</html>"), Reply(0))
RENAMED = {"rocm/rocm": "ROCm/legacy-rocm-build"}

Row = dict[str, Any]


@contextmanager
def stand_in(issues: list[Row], *, token: bool) -> Iterator[GitHub]:
    with GitHub() as github:
        for issue in issues:
            name = "/".join(issue["html_url"].split("/")[3:5])
            (github.repos.get(name.lower()) or github.repo(name)).load(issue)
        for name in {repo for repos in known_packages().values() for repo in repos} - set(RENAMED.values()):
            github.repos.get(name.lower()) or github.repo(name)  # the projects that a log leads to exist, if empty
        for old in RENAMED.keys() & github.repos.keys():
            github.repos[old].rename(RENAMED[old])
        os.environ |= {"GH_TOKEN": ""} | github.environment(token=token)
        github.hourly_limit = 5000 if token else 60
        github.search.answer({"q": "warm is:issue"}, False)
        yield github


def search_live(github: GitHub, text: str, time: str, **options: Any) -> Hits:
    start = seconds_of(time)
    github.search.hides = lambda thread: thread.created >= start
    github.requests.clear()
    github.skew += 3600
    with tempfile.TemporaryDirectory() as home, KnowledgeBase.open(home, create=True) as base:
        return base.search(text, live=True, **options)


def same_errors(options: argparse.Namespace) -> None:
    issues = [each for name in ("paddle", "rocm") for each in read_rows(options.data / "corpora" / f"{name}.jsonl.gz")]
    results = []
    with stand_in(issues, token=options.token) as github:
        for task in read_rows(options.data / "tasks" / "paddle-same-error.jsonl")[:: options.every]:
            hits = search_live(github, task["text"], task["before"], resolved_only=False)
            relevant = {url.partition("github.com")[2] for url in task["relevant"]}
            right = [str(hit.url).removeprefix(github.url) in relevant for hit in hits]
            results.append((any(right[:1]), any(right), len(github.requests)))
            if options.show and not any(right[:1]):
                print(task["id"], "in the top five" if any(right) else "", hits.notes[0].message, flush=True)
    first, five, requests = zip(*results, strict=True)
    print(
        f"{len(results)} queries: right first {mean(first):.3f}, in the top five {mean(five):.3f}; "
        f"{mean(requests):.1f} requests, {max(requests)} at most"
    )


def shows_a_fix(hits: Hits, fixes: set[tuple[str, str]]) -> bool:
    """The stand-in has addresses of its own, so a comment is known by its thread's number and its time."""
    answers = [fix.answer for fix in hits.fixes] or [hit.answer for hit in hits.at_least("related") if hit.answer]
    shown = {(each.thread_id.rpartition("#")[2], f"{each.created_at:%Y-%m-%dT%H:%M:%SZ}") for each in answers}
    return not shown.isdisjoint(fixes)


def shown_fixes(options: argparse.Namespace) -> None:
    corpus = options.data / "corpora" / f"{options.tracker}.jsonl.gz"
    issues = {issue["html_url"]: issue for issue in read_rows(corpus)}
    comments = {
        comment["html_url"]: (str(issue["number"]), comment["created_at"])
        for issue in issues.values()
        for comment in issue["comment_data"]
    }
    tasks = [task for task in read_rows(options.data / "tasks" / f"{options.tracker}-fixes.jsonl") if task["fixes"]]
    chance, results = random.Random(0), []
    with (
        tempfile.TemporaryDirectory() as folder,
        KnowledgeBase.open(options.synced or folder, create=True) as synced,
        stand_in(list(issues.values()), token=options.token) as github,
    ):
        if synced.is_empty():
            synced.import_path(corpus)
            synced.build(vectors=False)
        github.before_request = lambda _: chance.random() < FAILING and github.fail(chance.choice(FAILURES))
        for task in tasks[:: options.every]:
            report, fixes = issues[task["id"]], {comments[url] for url in task["fixes"]}
            text, before = f"{report['title']}\n\n{report['body']}", report["created_at"]
            live, whole = (
                search_live(github, text, before, before=before),
                synced.search(text, before=before, live=False),
            )
            results.append((shows_a_fix(live, fixes), shows_a_fix(whole, fixes), len(github.requests)))
            if options.show and results[-1][:2] == (False, True):
                print(task["id"], sorted({number for number, _ in fixes}), live.notes[0].message, flush=True)
    by_live, by_sync, requests = zip(*results, strict=True)
    print(
        f"{len(results)} reports whose fix the tracker holds: live search shows it for {sum(by_live)}, "
        f"a synced home for {sum(by_sync)} ({sum(by_live) / sum(by_sync):.0%}); "
        f"{mean(requests):.1f} requests, {max(requests)} at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with corpora/ and tasks/")
    parser.add_argument("measure", choices=("errors", "fixes"))
    parser.add_argument("--tracker", default="rocm", choices=("rocm", "onnxruntime"))
    parser.add_argument("--synced", type=Path, help="a home that holds the tracker; default: one without vectors")
    parser.add_argument("--vocabulary", type=Path, help="as scripts.fit.live_vocabulary wrote it")
    parser.add_argument("--token", action="store_true", help="also use the stand-in's search by meaning")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth query")
    parser.add_argument("--show", action="store_true", help="print what was sent for each miss")
    options = parser.parse_args()
    vocabulary.FOLDER = options.vocabulary or vocabulary.FOLDER
    (same_errors if options.measure == "errors" else shown_fixes)(options)


if __name__ == "__main__":
    main()
