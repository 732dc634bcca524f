"""One visit to GitHub's issue search: a few requests, no second tries, and a deadline."""

import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx

from kb.display.catalogue import say
from kb.errors import InputError, TrackerError
from kb.ids import to_id
from kb.live.wording import Wording
from kb.ranking.request import Request
from kb.sources.shapes.rest import comment_from_rest, is_pull_request, thread_from_rest
from kb.sources.shapes.values import objects
from kb.sources.trackers.client import Invalid, Missing, RateLimited
from kb.sources.trackers.github.client import Client
from kb.sources.trackers.paging import REST_PAGE_SIZE
from kb.threads import Thread

MAX_REQUESTS = 12
MAX_SEARCHES = 7  # GitHub allows 10 a minute without a token
RESULTS = 50  # of one search
ENOUGH = 3  # promising threads, after which no other repository is asked
REQUEST_SECONDS, VISIT_SECONDS = 6.0, 15.0


def is_promising(thread: Thread) -> bool:
    """Whether it may hold an answer."""
    return thread.state == "closed" or bool(thread.comment_count)


def _steps(wording: Wording, projects: Sequence[str], only: Sequence[str]) -> list[tuple[str, str | None]]:
    """The words and the repository of each search, from the strictest to the loosest.

    A search names one repository: GitHub's older syntax joins several with OR, and its newer one with AND.
    """
    levels = (wording.exact, wording.general, wording.keywords, wording.few_keywords)
    steps: list[tuple[str, str | None]] = []
    for words in dict.fromkeys(filter(None, levels)):
        likely = projects[: 2 if words == wording.exact else 1]
        steps += [(words, repo) for repo in only or likely]
        if not only:
            steps.append((words, None))
    # Where they are too many, a search of one project gives way: that of all GitHub covers it.
    spare = [step for step in reversed(steps) if step[1]][: max(0, len(steps) - MAX_SEARCHES)]
    return [step for step in steps if step not in spare]


def _filters(request: Request) -> list[str]:
    """Dates go by whole days; `_passes` is exact."""
    labels = ['label:"{}"'.format(label.replace('"', "")) for label in request.labels]
    since, before = (day and day.date().isoformat() for day in (request.since, request.before))
    created = f"{since}..{before}" if since and before else f">={since}" if since else f"<={before}"
    return [*labels, *[f"created:{created}"] * bool(since or before)]


def _passes(thread: Thread, request: Request) -> bool:
    created = thread.created_at
    return not (
        thread.id.lower() in {to_id(ref).lower() for ref in request.exclude}
        or (created and request.since and created < request.since)
        or (created and request.before and created >= request.before)
    )


def _threads_in(answer: object) -> list[Thread]:
    threads = []
    for item in objects(answer.get("items") if isinstance(answer, dict) else None):
        with suppress(InputError):
            if not is_pull_request(item) and (thread := thread_from_rest(item)).repo:
                threads.append(thread)
    return threads


class Visit:
    """Ends at its first failure, which `failure` then explains. What came before it stands."""

    def __init__(self, client: Client) -> None:
        self.sent: list[str] = []
        self.failure: str | None = None
        self._client = client
        self._requests = 0
        self._deadline = time.monotonic() + VISIT_SECONDS
        self._may_search = self._may_read = True

    def search(self, wording: Wording, projects: Sequence[str], request: Request) -> list[Thread]:
        """Loosens the words only while nothing promising is found."""
        found: dict[str, Thread] = {}
        last_words = None
        for words, repo in _steps(wording, projects, request.repos):
            promising = sum(map(is_promising, found.values()))
            has_enough = promising >= ENOUGH and not request.repos
            if not self._may_search or has_enough or (promising and words != last_words):
                break
            last_words = words
            query = " ".join([words, *[f"repo:{repo}"] * bool(repo), "is:issue", *_filters(request)])
            self.sent.append(query)
            answer = self._get(f"{self._client.host.rest}/search/issues", q=query, per_page=RESULTS)
            found |= {thread.id: thread for thread in _threads_in(answer) if _passes(thread, request)}
        return list(found.values())

    def with_comments(self, thread: Thread) -> Thread:
        """With as many as can be had: of a long thread the first page and the last, where the fix tends to be."""
        url = f"{self._client.host.rest}/repos/{thread.repo}/issues/{thread.number}/comments"
        last = math.ceil((thread.comment_count or 0) / REST_PAGE_SIZE)
        for page in sorted({1, last}) if last else ():
            if self._may_read and self._requests < MAX_REQUESTS:
                items = objects(self._get(url, per_page=REST_PAGE_SIZE, page=page))
                with suppress(InputError):
                    thread = replace(thread, comments=[*thread.comments, *map(comment_from_rest, items)])
        return thread

    def _get(self, url: str, **params: Any) -> Any:
        self._requests += 1
        try:
            return self._in_time(httpx.URL(url, params=params))
        except (Invalid, Missing) as error:
            # A repository that was renamed or is private does not spoil the other searches.
            if "q" in params and " repo:" not in params["q"]:
                self.failure, self._may_search = error.args[0], False
        except RateLimited as limit:
            # Searches and other requests have a limit each.
            self.failure, self._may_search, self._may_read = self._limit(limit), False, "q" in params
        except TrackerError as error:
            self.failure, self._may_search, self._may_read = error.args[0], False, False
        return None

    def _limit(self, limit: RateLimited) -> str:
        values = {"host": self._client.name, "minutes": max(1, math.ceil((limit.seconds or 0) / 60))}
        if self._client.has_token:
            return say("The rate limit of {host} is used up; try again in {minutes} min.", **values)
        return say(
            "The rate limit of {host} is used up; try again in {minutes} min, or {advice}.",
            advice=self._client.advice,
            **values,
        )

    def _in_time(self, url: httpx.URL) -> Any:
        """On a thread that is left behind when late: a timeout covers neither name look-ups nor a trickling answer."""
        answer: Future[Any] = Future()

        def send() -> None:
            try:
                answer.set_result(self._client.send(url)[0])
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        try:
            return answer.result(max(0, min(REQUEST_SECONDS, self._deadline - time.monotonic())))
        except TimeoutError:
            raise TrackerError(
                say("{host} did not answer in time; check the network and HTTPS_PROXY.", host=self._client.name)
            ) from None
