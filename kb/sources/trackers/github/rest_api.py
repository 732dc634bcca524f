"""Issues and comments through REST, which needs no token but allows few requests."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import httpx

from kb.errors import InputError
from kb.sources.shapes.rest import comment_from_rest, thread_from_rest
from kb.sources.trackers.github.client import Client, GitHubError, Missing
from kb.sources.trackers.github.hosts import Repo, token_advice
from kb.sources.trackers.github.paging import REST_PAGE_SIZE, About, Page, PageSize, Position
from kb.threads import Thread

log = logging.getLogger(__name__)

ASSUMED_COMMENTS_PER_ISSUE = 4  # only for the estimate that the user is given

_OLDEST_CHANGE_FIRST = {"sort": "updated", "direction": "asc"}


class RestApi:
    """Reads the comments from the repository's one list of them: a request for a hundred, not one for each issue."""

    name = "rest"

    def __init__(self, client: Client, repo: Repo) -> None:
        self._client = client
        self._size = PageSize(REST_PAGE_SIZE)
        found = client.get(repo.api)
        if "full_name" not in found:
            raise GitHubError(f"{repo.host.name} does not answer like GitHub; check the address.")
        self.about = About(
            name=found["full_name"],
            url=found.get("html_url") or repo.url,
            id=found.get("id"),
            has_issues=found.get("has_issues", True),
            has_discussions=False,
        )
        self.lists = ["issue", "comment"] * self.about.has_issues
        self._issues = f"{replace(repo, name=self.about.name).api}/issues"

    def explain_limit(self, *, estimate: bool) -> None:
        """Tell the user what having no token costs, with an `estimate` for fetching the whole repository."""
        limit, cost = self._client.hourly_limit, ""
        if limit:
            cost = f", and {self._client.host.name} allows {limit} requests an hour"
        if limit and estimate and self.lists:
            newest = self._client.get(f"{self._issues}?state=all&per_page=1")
            count = newest[0]["number"] if newest else 0
            requests = 4 + count * (1 + ASSUMED_COMMENTS_PER_ISSUE) // REST_PAGE_SIZE
            waiting = f"{requests // limit} h of waiting (--limit 200 gives a first look; an interrupted sync resumes)"
            cost += f": about {count:,} issues and pull requests need roughly {requests:,}, "
            cost += f"so {waiting if requests > limit else 'no waiting'}"
        log.warning(
            "Without a token, %s comes without discussions, closing pull requests or duplicate links%s. "
            "To get everything, and faster, %s.",
            self.about.name,
            cost,
            token_advice(self._client.host),
        )

    def changes(self, kind: str, position: Position) -> Iterator[Page]:
        """One of `lists`, from a position to its end."""
        while True:
            items, link, since = self._next_page(kind, position)
            position = replace(position, since=since).advanced([item["updated_at"] for item in items], link)
            if link and "after" not in httpx.URL(link).params and position.newest != since:
                # Numbered pages shift when an item is edited, and end at 30,000 items, so ask anew by time.
                position = position.advanced((), None)
            yield replace(self._page(kind, items), position=position)
            if link is None:
                return

    def latest(self, kind: str, since: str | None, limit: int) -> Iterator[Page]:
        """The most recent issues, and as many of their comments as come cheaply."""
        if kind != "issue":
            return
        # Pull requests take places in a page, so even a small limit asks for a whole one.
        query = {"state": "all", "sort": "created", "direction": "desc", "per_page": str(REST_PAGE_SIZE)}
        link: str | None = str(httpx.URL(self._issues, params=query | ({"since": since} if since else {})))
        commented: list[str] = []
        while link and limit:
            items, link = self._client.patiently(partial(self._client.page, link))
            issues = [item for item in items if not item.get("pull_request")][:limit]
            limit -= len(issues)
            commented += [issue["created_at"] for issue in issues if issue.get("comments")]
            yield self._page(kind, issues)
        # The list also has comments on older issues; past this many pages, asking issue by issue is the better bet.
        yield from islice(self.changes("comment", Position(min(commented, default=None))), len(commented) // 3)

    def thread(self, kind: str, number: int) -> Thread | None:
        """One whole issue, or None if the repository no longer has it."""
        try:
            thread = thread_from_rest(self._client.get(f"{self._issues}/{number}"), self.about.name)
        except Missing:
            return None
        was_transferred = thread.id.lower() != f"{self.about.name}#{number}".lower()
        return None if was_transferred else self.with_comments(thread)

    def with_comments(self, thread: Thread) -> Thread | None:
        try:
            comments = self._client.get_all(f"{self._issues}/{thread.number}/comments")
        except Missing:
            return None
        unique = {comment["id"]: comment_from_rest(comment) for comment in comments}
        return replace(thread, comments=list(unique.values()), comment_count=len(unique))

    def _next_page(self, kind: str, position: Position) -> tuple[list[Any], str | None, str | None]:
        """A page's items, the link to the next, and the `since` that they were asked for with."""
        url, query = (self._issues, {"state": "all"}) if kind == "issue" else (f"{self._issues}/comments", {})

        def attempt() -> tuple[list[Any], str | None]:
            since = {"since": position.since} if position.since else {}
            params = {**query, **_OLDEST_CHANGE_FIRST, **since, "per_page": str(self._size.value)}
            return self._client.page(position.after or httpx.URL(url, params=params))

        def shrink() -> bool:
            nonlocal position
            if shrank := self._size.shrink():
                position = position.advanced((), None)  # a link fixes the size of its page
            return shrank

        items, link = self._client.patiently(attempt, shrink)
        self._size.succeeded()
        return items, link, position.since

    def _page(self, kind: str, items: list[Any]) -> Page:
        page = Page()
        for item in items:
            if kind == "comment":
                number = int(item["issue_url"].rpartition("/")[2])
                page.comments.setdefault(number, []).append(comment_from_rest(item))
            elif item.get("pull_request"):
                page.skipped["pull request"] += 1
            else:
                try:
                    page.threads.append(thread_from_rest(item, self.about.name))
                except InputError:
                    page.skipped["empty or too large"] += 1
        return page
