"""Trackers whose issues and comments come in two lists: GitHub without a token, and Gitee."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import httpx

from kb.language import say
from kb.sources.shapes.rest import comment_from_rest, is_pull_request, thread_from_rest
from kb.sources.trackers.client import REST_PAGE_SIZE, Client, Missing, PageSize, Unavailable
from kb.sources.trackers.cursor import Position, utc_text
from kb.sources.trackers.tracker import About, Page, Tracker
from kb.threads import Comment, Thread

log = logging.getLogger(__name__)

Item = Mapping[str, Any]

_OLDEST_CHANGE_FIRST = {"sort": "updated", "direction": "asc"}
_NEWEST_FIRST = {"sort": "created", "direction": "desc"}


def _is_numbered(link: str | None) -> bool:
    """Whether the link asks for a page by its number, and not by a cursor."""
    return bool(link and "after" not in httpx.URL(link).params)


class IssueLists(Tracker):
    """Reads comments from the repository's one list of them: a request for a hundred, not one for each issue.

    The records have GitHub's shape, unless a subclass reads them otherwise.
    """

    comments_move_their_issue = True  # whether a new comment is known to change its issue's update time

    def __init__(self, client: Client, about: About, issues_url: str) -> None:
        self.client, self.about = client, about
        self.lists = ["issue", "comment"]
        self.lists_comments = True  # until that list has failed for good
        self._issues = issues_url
        self._size = PageSize(REST_PAGE_SIZE)

    def _thread_from(self, issue: Item) -> Thread:
        return thread_from_rest(issue, self.about.name)

    def _comment_from(self, comment: Item, number: str) -> Comment:
        return comment_from_rest(comment)

    def _issue_of(self, comment: Item) -> str | None:
        """The number of the issue that a listed comment belongs to. None for a pull request's."""
        return None if is_pull_request(comment) else str(comment["issue_url"]).rpartition("/")[2]

    def _since(self, time: str) -> str:
        return time

    def changes(self, kind: str, position: Position) -> Iterator[Page]:
        while kind == "issue" or self.lists_comments:
            if kind == "issue":
                items, link, position = self._issue_page(_OLDEST_CHANGE_FIRST, position)
            elif page := self._comment_page(position):
                items, link = page
            else:
                return
            since, times = position.since, [utc_text(item["updated_at"]) for item in items]
            position = position.advanced(times, link)
            # Numbered pages shift when an item is edited, and end at 30,000 items, so ask anew by time.
            # That would skip items if the host had not sorted them as asked.
            is_in_order = times == sorted(times) and position.newest in times[-1:]
            if _is_numbered(link) and is_in_order and position.newest != since:
                position = position.next_pass()
            yield replace(self._issues_in(items) if kind == "issue" else self._comments_in(items), position=position)
            if link is None:
                return

    def latest(self, kind: str, since: str | None, limit: int) -> Iterator[Page]:
        if kind == "issue":
            yield from self.history(Position(since), "latest", limit)

    def history(self, position: Position, cursor_name: str, limit: int | None = None) -> Iterator[Page]:
        """The issues from the newest back, each with its comments. The last position has where `changes` take over.

        Comments are no older than their issue, so each page of issues needs only one more stretch of the comment list.
        Those in it that belong to older issues wait in the store, under the `cursor_name`.
        """
        while True:
            items, link, position = self._issue_page(_NEWEST_FIRST, position)
            # Whatever changes after this page was sent has a later time than any on it.
            newest = position.newest or max((utc_text(item["updated_at"]) for item in items), default=position.since)
            position = replace(position, newest=newest)
            page = self._issues_in(items)
            threads = page.threads[:limit]
            wanting = [thread for thread in threads if thread.comment_count and not self._is_held(thread)]
            if ready := [thread for thread in threads if not thread.comment_count or self._is_held(thread)]:
                yield Page(position=position, threads=ready)
            start = max(position.since or "", min((utc_text(each.created_at) for each in wanting), default=""))
            for whole in self._completed(wanting, start, position.until, cursor_name) if wanting else ():
                yield replace(whole, position=position)
            limit = limit and limit - len(threads)
            if limit == 0:
                link = None
            position = replace(position, after=link, until=start if wanting else position.until)
            if link is None:
                self._mirror.drop_waiting(cursor_name)
            yield Page(position=position, skipped=page.skipped, is_last=link is None)
            if link is None:
                return

    def _is_held(self, thread: Thread) -> bool:
        held = self._mirror.known(thread.number)
        return bool(held and (held.updated_at, len(held.comments)) == (thread.updated_at, thread.comment_count))

    def _completed(self, threads: list[Thread], start: str, until: str | None, cursor_name: str) -> Iterator[Page]:
        """Give the threads their comments: from the list of all between two times, or else issue by issue."""
        wanting = {str(thread.number): thread for thread in threads}
        found = {number: self._mirror.waiting(cursor_name, number) for number in wanting}
        # Most of a stretch may belong to other threads; past this many pages, asking issue by issue is the better bet.
        stretch = islice(self.changes("comment", Position(start)), len(threads) // 2 + 1)
        for listed in stretch:
            of_others = {number: comments for number, comments in listed.comments.items() if number not in found}
            self._mirror.add_waiting(cursor_name, of_others)
            page = Page()
            for number, thread in list(wanting.items()):
                found[number] |= {comment.id: comment for comment in listed.comments.get(number, ())}
                if len(found[number]) == thread.comment_count:
                    comments = sorted(found[number].values(), key=lambda each: (each.created_at, int(each.id or 0)))
                    with page.unless_too_large():
                        page.threads.append(replace(wanting.pop(number), comments=comments))
            yield page
            if until and (listed.position.newest or "") >= until:
                break
        for thread in wanting.values():
            page = Page()
            with page.unless_too_large():
                page.threads += filter(None, [self.with_comments(thread)])
            yield page

    def thread(self, kind: str, number: str) -> Thread | None:
        try:
            thread = self._thread_from(self.client.get(f"{self._issues}/{number}"))
        except Missing:
            return None
        was_transferred = thread.id.lower() != f"{self.about.name}#{number}".lower()
        return None if was_transferred else self.with_comments(thread)

    def census(self) -> Iterator[tuple[str, int]]:
        position = Position()
        while True:
            items, link, position = self._issue_page(_NEWEST_FIRST, position)
            yield from ((str(item["number"]), item["comments"]) for item in items)
            if link is None:
                return
            position = replace(position, after=link)

    def with_comments(self, thread: Thread) -> Thread | None:
        try:
            items = self.client.get_all(f"{self._issues}/{thread.number}/comments")
        except Missing:
            return None
        unique = {item["id"]: self._comment_from(item, str(thread.number)) for item in items}
        return replace(thread, comments=list(unique.values()), comment_count=len(unique))

    def _first_page(self, url: str, query: Mapping[str, str], since: str | None, size: int) -> httpx.URL:
        return httpx.URL(url, params={**query, **({"since": self._since(since)} if since else {}), "per_page": size})

    def _issue_page(self, order: Mapping[str, str], position: Position) -> tuple[list[Any], str | None, Position]:
        """A page's items, the link to the next, and the position that they were asked for from."""

        def attempt() -> tuple[list[Any], str | None]:
            url = self._first_page(self._issues, {"state": "all", **order}, position.since, self._size.value)
            if position.after and not _is_numbered(position.after):
                return self.client.page(httpx.URL(position.after).copy_set_param("per_page", self._size.value))
            return self.client.page(position.after or url)

        def shrink() -> bool:
            nonlocal position
            if _is_numbered(position.after):  # a page's number fixes its size
                if order is _NEWEST_FIRST:
                    return False
                position = position.next_pass()
            return self._size.shrink()

        items, link = self.client.patiently(attempt, shrink)
        self._size.succeeded()
        return items, link, position

    def _comment_page(self, position: Position) -> tuple[list[Any], str | None] | None:
        """None if the list keeps failing, as GitHub's does for old times in some large repositories."""
        url = self._first_page(f"{self._issues}/comments", _OLDEST_CHANGE_FIRST, position.since, REST_PAGE_SIZE)
        with suppress(Unavailable, Missing):
            return self.client.patiently(lambda: self.client.page(position.after or url))
        self.lists_comments = False
        log.warning(say("The list of comments of {name} fails; asking issue by issue instead.", name=self.about.name))
        return None

    def _issues_in(self, items: list[Any]) -> Page:
        page = Page()
        for item in items:
            if item.get("pull_request"):
                page.skipped["pull request"] += 1
            else:
                with page.unless_too_large():
                    page.threads.append(self._thread_from(item))
        return page

    def _comments_in(self, items: list[Any]) -> Page:
        page = Page()
        for item in items:
            if number := self._issue_of(item):
                page.comments.setdefault(number, []).append(self._comment_from(item, number))
        return page
