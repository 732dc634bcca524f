"""The requests of one live search, within its limits of number and time."""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx

from kb.errors import InputError, TrackerError
from kb.ids import to_id
from kb.language import say
from kb.ranking.request import Request
from kb.sources.shapes.rest import comment_from_rest, is_pull_request, thread_from_rest
from kb.sources.shapes.values import objects
from kb.sources.trackers.client import REST_PAGE_SIZE, Forbidden, Invalid, Missing, RateLimited, Rejected, Unavailable
from kb.sources.trackers.github import Client
from kb.threads import Thread

MAX_REQUESTS = 12
MAX_SEARCHES = 7  # GitHub allows 10 a minute without a token
RESULTS = 100  # that one search asks for
MAX_FAILURES = 3  # in a row, after which GitHub is taken to be down
VISIT_SECONDS = 15.0  # of waiting, for all requests together
COMMENT_SECONDS = 4.0  # the last of those, which no search may take
PATIENCE = 4.0  # seconds after which the next search starts beside a slow one; GitHub may take ten


@dataclass(frozen=True)
class Step:
    """One search. It names one repository at most: GitHub's older syntax joins several with OR, its newer with AND."""

    words: str
    repo: str | None = None
    by_meaning: bool = False
    only_closed: bool = False


@dataclass(frozen=True)
class Found:
    threads: list[Thread]  # in GitHub's order, without their comments
    has_more: bool = False


def _filters(request: Request) -> list[str]:
    """The request's filters in GitHub's syntax. Its dates are whole days, so `_passes` checks them again."""
    labels = ['label:"{}"'.format(label.replace('"', "")) for label in request.labels]
    since, before = (day and day.date().isoformat() for day in (request.since, request.before))
    if since and before:
        return [*labels, f"created:{since}..{before}"]
    if since or before:
        return [*labels, f"created:>={since}" if since else f"created:<={before}"]
    return labels


def _passes(thread: Thread, request: Request) -> bool:
    created = thread.created_at
    return not (
        thread.id.lower() in {to_id(ref).lower() for ref in request.exclude}
        or (created and request.since and created < request.since)
        or (created and request.before and created >= request.before)
    )


def _is_incomplete(answer: object) -> bool:
    """A search that ran out of time answers 200 all the same."""
    return isinstance(answer, dict) and bool(answer.get("incomplete_results"))


class Visit:
    """Asks GitHub on behalf of one live search. It raises no failure: `gaps` says what stayed undone, and why."""

    def __init__(self, client: Client, request: Request) -> None:
        self.sent: list[str] = []
        self.gaps: list[str] = []
        self.rejection: str | None = None  # the message, if GitHub rejected the token and the visit went on without
        self.renamed: dict[str, str] = {}
        self.named = request.repos
        self.requests_left, self.searches_left = MAX_REQUESTS, MAX_SEARCHES
        self._client, self._request = client, request
        self._private: set[str] = set()
        self._looked_up: set[str] = set()
        self._absent: set[str] = set()
        self._late: list[Future[Any]] = []
        self._seconds_left, self._failures = VISIT_SECONDS, 0
        self._used_up: set[str] = set()  # GitHub has a limit for each of "words", "meaning" and "reads"

    def _may(self, limit: str) -> bool:
        has_time = self._seconds_left > (0 if limit == "reads" else COMMENT_SECONDS)
        has_requests = self.requests_left > 0 and (limit == "reads" or self.searches_left > 0)
        return has_time and has_requests and self._failures < MAX_FAILURES and limit not in self._used_up

    def search(self, step: Step) -> Found:
        """Send one search. GitHub's search follows no rename, so a repository that it refuses is looked up."""
        if step.repo in self.named and self._client.has_token:
            self._look_up(str(step.repo))  # only a repository that the user named may be a private one
        if step.repo in self._absent or (step.by_meaning and not self._client.has_token):
            return Found([])
        try:
            return self._found(self._search(step))
        except (Invalid, Missing) as error:
            if step.repo and step.repo not in self._looked_up:
                self._look_up(step.repo)
                if step.repo in self.renamed:
                    return self.search(step)
            # A search of all GitHub makes up for a project that kb guessed, and one by words for one by meaning.
            if not step.by_meaning and step.repo in (None, *self.named):
                self.gaps.append(error.args[0])
            if step.repo and not step.by_meaning:
                self._absent.add(step.repo)
        return Found([])

    def _search(self, step: Step) -> Any:
        repo = step.repo and self.renamed.get(step.repo, step.repo)
        qualifiers = [f"repo:{repo}" if repo else "", "is:issue", "" if repo in self._private else "is:public"]
        qualifiers += ["is:closed" if step.only_closed else "", *_filters(self._request)]
        params = {"q": " ".join([step.words, *filter(None, qualifiers)]), "per_page": str(RESULTS)}
        if step.by_meaning:
            params["search_type"] = "semantic"
        return self._get("meaning" if step.by_meaning else "words", "search/issues", params)

    def _found(self, answer: Any) -> Found:
        answer = answer if isinstance(answer, dict) else {}
        items, threads = objects(answer.get("items")), []
        for item in items:
            with suppress(InputError):
                thread = thread_from_rest(item)
                if thread.repo and not is_pull_request(item) and _passes(thread, self._request):
                    threads.append(replace(thread, live=True, private=thread.repo in self._private))
        return Found(threads, isinstance(total := answer.get("total_count"), int) and total > len(items))

    def _look_up(self, name: str) -> None:
        if name in self._looked_up:
            return
        self._looked_up.add(name)
        with suppress(Invalid, Missing):
            about = self._get("reads", f"repos/{name}", {})
            if isinstance(about, dict) and isinstance(today := about.get("full_name"), str):
                if today.lower() != name.lower():
                    self.renamed[name] = today
                    self.requests_left -= 1  # for the redirect
                if about.get("private") and name in self.named:
                    self._private.add(today)

    def late_results(self, *, waiting: bool) -> Iterator[Found]:
        """The results of slow searches that have ended meanwhile. With `waiting`, they get the time that is left."""
        if waiting and self._late:
            self._wait(self._late, self._seconds_left - COMMENT_SECONDS)
        for answer in [each for each in self._late if each.done() and not each.exception()]:
            self._late.remove(answer)
            if not _is_incomplete(answer.result()):
                self.gaps.remove(self._too_slow())
            yield self._found(answer.result())

    def with_comments(self, thread: Thread) -> Thread | None:
        """The thread with its first and last page of comments, where the fix tends to be, or None on a failure."""
        last = math.ceil((thread.comment_count or 0) / REST_PAGE_SIZE)
        path = f"repos/{thread.repo}/issues/{thread.number}/comments"
        try:
            for page in sorted({1, last}) if last else ():
                items = self._get("reads", path, {"per_page": str(REST_PAGE_SIZE), "page": str(page)})
                if items is None:
                    return thread if thread.comments else None
                thread = replace(thread, comments=[*thread.comments, *map(comment_from_rest, objects(items))])
        except (Invalid, Missing, InputError):  # deleted since it was listed, or too large to store
            return None
        return thread

    def _get(self, limit: str, path: str, params: dict[str, str]) -> Any:
        """GitHub's answer, or None after a failure. A failure that may pass gets a second try."""
        url = httpx.URL(f"{self._client.host.rest}/{path}", params=params)
        gap, partial = None, None
        for _ in range(2):
            if not self._may(limit):
                break
            self.requests_left -= 1
            if "q" in params:
                self.searches_left -= 1
                self.sent.append(params["q"])
            try:
                answer = self._in_time(url, is_search="q" in params)
            except (Invalid, Missing):
                raise
            except Rejected as error:
                self.rejection = error.args[0]
                self._client.log_out()
                self._used_up.add("meaning")
            except Unavailable as error:
                gap, self._failures = error.args[0], self._failures + 1
            except (TrackerError, TimeoutError) as error:
                gap = self._give_up(limit, error)
                break
            else:
                self._failures = 0
                if not _is_incomplete(answer):
                    return answer
                gap, partial = say("{host} ran out of time for a search; try again.", host=self._client.name), answer
                if answer.get("items"):
                    break
        self.gaps += filter(None, [gap])
        return partial

    def _give_up(self, limit: str, error: Exception) -> str:
        """Note a failure that is not worth a second try, and return the message for it."""
        if isinstance(error, RateLimited):
            self._used_up.add(limit)
            values = {"host": self._client.name, "minutes": max(1, math.ceil((error.seconds or 0) / 60))}
            if self._client.has_token:
                return say("The rate limit of {host} is used up; try again in {minutes} min.", **values)
            return say(
                "The rate limit of {host} is used up; try again in {minutes} min, or set GITHUB_TOKEN.", **values
            )
        if isinstance(error, TimeoutError):
            return self._too_slow()
        self._failures += 1 if isinstance(error, Forbidden) else MAX_FAILURES
        return error.args[0]  # type: ignore[no-any-return]

    def _too_slow(self) -> str:
        return say("{host} did not answer in time; check the network and HTTPS_PROXY.", host=self._client.name)

    def _wait(self, answers: list[Future[Any]], seconds: float) -> None:
        start = time.monotonic()
        wait(answers, max(0, seconds))
        self._seconds_left -= time.monotonic() - start

    def _in_time(self, url: httpx.URL, *, is_search: bool) -> Any:
        """Send from a thread that can be left behind. A timeout covers neither name look-ups nor a slow answer."""
        answer: Future[Any] = Future()

        def send() -> None:
            try:
                answer.set_result(self._client.send(url)[0])
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        spare = self._seconds_left - COMMENT_SECONDS
        self._wait([answer], min(PATIENCE, spare) if is_search else max(spare, min(PATIENCE, self._seconds_left)))
        if answer.done():
            return answer.result()
        if is_search:
            self._late.append(answer)
        raise TimeoutError
