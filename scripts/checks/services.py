"""Check live search, sync and a pull against the real services, and print a report to paste into an issue.

    python -m scripts.checks.services [--repo OWNER/REPO] [--gitee URL] [--forum URL] [--pack SOURCE] [--error TEXT]

It only reads, works in temporary homes, and takes about a minute and 40 requests. With GITHUB_TOKEN it also checks
GraphQL and the search by meaning. An empty value leaves a check out. The report holds no token and no issue text.
"""

import argparse
import logging
import platform
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from kb import KbError, KnowledgeBase
from kb.errors import NotFoundError
from kb.printable import one_line
from kb.sources.trackers.github import Client, Repo, RestApi, default_host, find_token
from kb.sources.trackers.graphql import LIST, THREADS_PER_PAGE, GraphqlApi
from kb.sources.trackers.mirror import Mirror

SECONDS = 60  # for all checks together, so that no rate limit is waited out
THREADS = 5

Check = Callable[[KnowledgeBase], str]


class Failed(Exception):
    """The service answered, but not as kb expects."""


class Inconclusive(Exception):
    """Nothing went wrong, but there was nothing to check."""


def live_search(error: str, base: KnowledgeBase) -> str:
    hits = base.search(error, live=True)
    notes = {note.code: note.message for note in hits.notes}
    if problems := [
        notes[code] for code in ("live_failed", "live_nothing_sent", "live_token_rejected") if code in notes
    ]:
        raise Failed(problems[0])
    if not (hits.fixes or any(hit.answer for hit in hits)):
        raise Failed(f"No fix and no answer. {notes['live_sent']}")
    return f"{len(hits.fixes)} fixes from {base.status()['threads']} threads. {notes['live_sent']}"


def search_by_meaning(_: KnowledgeBase) -> str:
    with Client(default_host()) as client:
        query = "q=how+to+load+a+checkpoint+is:issue+is:public&search_type=semantic&per_page=1"
        answer = client.send(f"{client.host.rest}/search/issues?{query}")[0]
    if answer.get("search_type") != "semantic":
        raise Failed(f"GitHub searched by {answer.get('search_type')!r}.")
    return "GitHub searched by meaning."


def sync(place: str, base: KnowledgeBase) -> str:
    report = base.sync(place, limit=THREADS)
    threads = list(base.threads())
    if report.problems or not threads:
        raise Failed(" ".join(report.problems) or "No thread arrived.")
    if odd := [each.id for each in threads if len(each.comments) != each.comment_count or not each.created_at]:
        raise Failed(f"Without a date or some comments: {', '.join(odd)}")
    if base.sync(place, limit=THREADS).added == len(threads):
        raise Failed("A second sync added the same threads again.")
    return f"{len(threads)} threads and {base.status()['comments']} comments of {threads[0].repo}."


def sync_without_token(name: str, base: KnowledgeBase) -> str:
    repo = Repo.parse(name)
    with Client(repo.host) as client:
        client.log_out()
        tracker = RestApi(client, repo)
        tracker.begin(Mirror(base._store, tracker.about.name, tracker.about.url), is_first=False)
        threads = [thread for page in tracker.latest("issue", None, THREADS) for thread in page.threads]
    if not threads:
        raise Failed("No thread arrived.")
    return f"{len(threads)} threads."


def graphql_cost(name: str, _: KnowledgeBase) -> str:
    repo = Repo.parse(name)
    with Client(repo.host) as client:
        owner, name = GraphqlApi(client, repo).about.name.split("/")
        variables = {"owner": owner, "name": name, "first": THREADS_PER_PAGE, "comments": 100}
        variables["order"] = {"field": "CREATED_AT", "direction": "DESC"}
        answer = client.send(repo.host.graphql, {"query": LIST["issue"], "variables": variables})[0]
    if not answer.get("data"):
        raise Failed(client.quote(answer.get("errors")))
    return f"A page of {THREADS_PER_PAGE} issues costs {(answer['data']['rateLimit'] or {}).get('cost')} points."


def pull(source: str, base: KnowledgeBase) -> str:
    try:
        return f"{base.pull(source).threads} threads."
    except NotFoundError:
        raise Inconclusive("The service answered that there is no pack; name one with --pack.") from None


def run(check: Check, result: Future[tuple[str, str]]) -> None:
    start = time.monotonic()
    try:
        with (
            tempfile.TemporaryDirectory(prefix="kb-", ignore_cleanup_errors=True) as home,
            KnowledgeBase.open(home, create=True) as base,
        ):
            outcome = "ok", check(base)
    except Inconclusive as reason:
        outcome = "skipped", str(reason)
    except (KbError, Failed) as error:
        outcome = "FAILED", str(error)
    except Exception as error:  # a reply that kb did not foresee is what this looks for
        outcome = "FAILED", f"{type(error).__name__}: {error}"
    result.set_result((outcome[0], f"{one_line(outcome[1], 400)} ({time.monotonic() - start:.0f} s)"))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repo", default="pytorch/vision")
    parser.add_argument("--gitee", default="https://gitee.com/oschina/mcp-gitee")
    parser.add_argument("--forum", default="https://discuss.pytorch.org")
    parser.add_argument("--pack", help="default: that of --repo")
    parser.add_argument("--error", default="ImportError: libGL.so.1: cannot open shared object file")
    options = parser.parse_args(arguments)
    token = find_token(default_host())
    wanted = [
        ("live search", options.error, live_search),
        ("sync from GitHub", options.repo, sync),
        ("sync from GitHub without a token", token and options.repo, sync_without_token),
        ("cost of GraphQL", token and options.repo, graphql_cost),
        ("sync from Gitee", options.gitee, sync),
        ("sync from a forum", options.forum, sync),
        ("pull", options.repo if options.pack is None else options.pack, pull),
    ]
    checks: dict[str, Check] = {name: partial(check, value) for name, value, check in wanted if value}
    if token and options.error:
        checks["search by meaning"] = search_by_meaning
    results: dict[str, Future[tuple[str, str]]] = {name: Future() for name in checks}
    for name, check in checks.items():
        threading.Thread(target=run, args=(check, results[name]), daemon=True).start()
    wait(results.values(), SECONDS)
    late = "FAILED", f"No result in {SECONDS} s; a rate limit may be used up."
    rows = {name: result.result() if result.done() else late for name, result in results.items()}
    login = f"the token in {token.source}" if token else "no token"
    print(f"{time.strftime('%Y-%m-%d')}, Python {platform.python_version()} on {platform.system()}, {login}\n")
    print("| check | result | detail |\n|---|---|---|")
    for name, (outcome, detail) in rows.items():
        print(f"| {name} | {outcome} | {detail.replace('|', '/')} |")
    return int(any(outcome == "FAILED" for outcome, _ in rows.values()))


if __name__ == "__main__":
    logging.getLogger("kb").setLevel(logging.ERROR)
    sys.exit(main())
