"""Topics from a Discourse forum, with their replies and accepted answers."""

import math
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count
from typing import Any

import httpx

from kb.ids import forum_name
from kb.language import say
from kb.results import Progress
from kb.sources.shapes.discourse import thread_from_topic
from kb.sources.shapes.values import objects, part
from kb.sources.trackers.client import Client, Forbidden, Login, Missing, Unavailable, is_named_in, spacing_for
from kb.sources.trackers.cursor import Position, utc_text
from kb.sources.trackers.tracker import About, Page, Tracker
from kb.threads import Thread, to_time

TOPICS_PER_PAGE = 100  # older forums send 30 whatever is asked
POSTS_PER_REQUEST = 20  # as Discourse's own page asks for them
SECONDS_PER_REQUEST, SECONDS_WITH_KEY = 0.35, 1.05  # its default limits are 200 a minute, and 60 with a key
# Accepting an answer does not move a topic up, so each sync looks this far behind the last one.
LOOK_BACK, LOOK_BACK_PAGES = timedelta(days=14), 3
MUTED = 0  # a category's notification level

Row = Mapping[str, Any]


def forum_client(site: str, progress: Progress) -> Client:
    key = os.environ.get("DISCOURSE_API_KEY", "").strip() if is_named_in("DISCOURSE_HOST", site) else ""
    user = {"Api-Username": os.environ.get("DISCOURSE_API_USERNAME", "").strip() or "system"}
    login = Login(key, "DISCOURSE_API_KEY", "Api-Key", "", user) if key else None
    advice = say("set DISCOURSE_HOST={site}, DISCOURSE_API_KEY and DISCOURSE_API_USERNAME", site=site)
    client = Client(forum_name(site), [site], login, advice, progress)
    client.spacing = spacing_for(site, SECONDS_WITH_KEY if key else SECONDS_PER_REQUEST)
    return client


def _categories(client: Client, site: str) -> list[Row]:
    """The categories that the client may read. The list is empty if the forum does not say."""
    for page in ("site.json", "categories.json?include_subcategories=true"):
        with suppress(Missing, Forbidden):
            found = client.get(f"{site}/{page}")
            found = found if isinstance(found, dict) else {}
            if listed := objects(found.get("categories") or part(found, "category_list").get("categories")):
                return [*listed, *(below for each in listed for below in objects(each.get("subcategory_list")))]
    return []


def _public_categories(site: str) -> set[int]:
    """A key may open what others cannot read, so this asks without it."""
    with Client(forum_name(site), [site], None, "") as stranger:
        return {each["id"] for each in _categories(stranger, site) if not each.get("read_restricted")}


def _bumped(row: Row) -> str:
    """When the topic last moved to the top of the list."""
    return utc_text(row.get("bumped_at") or row.get("last_posted_at") or row.get("created_at"))


def _looking_back(since: str | None) -> str:
    return utc_text(datetime.fromisoformat(since) - LOOK_BACK) if since else ""


def _most_replies(row: Row) -> int:
    """The forum's count also has the question, and may have notices such as "this topic was closed"."""
    return int(row.get("posts_count") or sys.maxsize) - 1


class Discourse(Tracker):
    """A forum lists its topics with the latest activity first, and each topic's text costs a request."""

    api = "discourse"

    def __init__(self, client: Client, site: str, category: str = "") -> None:
        """`category` is a path such as /c/help/5."""
        self.client = client
        self.lists = ["discussion"]
        self._is_whole_forum = not category
        self._list = f"{site}{category or '/latest'}.json"
        self._fetched: set[tuple[int, str]] = set()
        # The first page shows that this is a forum, and is kept so that reading the list need not ask for it again.
        self._unread_top: list[Row] | None = None
        self._unread_top = self._rows(self._list, 0)
        self._public = _public_categories(site) if client.has_token else None  # None: all that can be read
        self.about = About(name=forum_name(site), url=site, private=self._public == set())
        # The list of the latest topics leaves out muted categories, which have them in lists of their own.
        self._muted_lists = [
            f"{site}/c/{each.get('slug') or 'category'}/{each['id']}.json"
            for each in ([] if category else _categories(client, site))
            if not each.get("notification_level", MUTED)
        ]

    def _rows(self, url: str, page: int) -> list[Row]:
        if url == self._list:
            top, self._unread_top = self._unread_top, None
            if page == 0 and top is not None:
                return top
        query = {"order": "activity", "page": str(page), "per_page": str(TOPICS_PER_PAGE)}
        found = self.client.get(httpx.URL(url, params=query))
        if not isinstance(found, dict) or "topics" not in part(found, "topic_list"):
            message = say("{host} does not answer like a Discourse forum; check the address.", host=self.client.name)
            raise Missing(message)
        return objects(found["topic_list"]["topics"])

    def changes(self, kind: str, position: Position) -> Iterator[Page]:
        # These have no position of their own: they come first, reach further back, and skip the topics that are held.
        for url in self._muted_lists:
            for page in self._read_list(url, Position(_looking_back(position.since) or None)):
                yield replace(page, position=position)
        last = position
        for page in self._read_list(self._list, position):
            last = page.position
            yield page
        if position.after or position.since is None:
            # What was answered meanwhile has moved up, onto a page that was already read.
            yield from self._read_list(self._list, last)

    def _read_list(self, url: str, position: Position) -> Iterator[Page]:
        since = position.since or ""
        earliest = _looking_back(since)
        number, pages_behind, previous = int(position.after or 0), 0, None
        took_time = number > 0
        while True:
            rows = self._rows(url, number)
            # A deletion since the page before was listed has moved a topic from this page onto that one.
            moved = self._rows(url, number - 1) if took_time else []
            if position.after is None:
                position = position.advanced([_bumped(row) for row in rows], "0")
            position = replace(position, after=str(number))
            took_time = False
            for row in (*moved, *rows):
                if self._is_wanted(row, since):
                    took_time = True
                    yield replace(self._page(row), position=position)
            times = [_bumped(row) for row in rows if not row.get("pinned")]
            pages_behind += min(times, default=since) < since
            is_far_enough = pages_behind == LOOK_BACK_PAGES or min(times, default=earliest) < earliest
            if is_far_enough or (ids := [row["id"] for row in rows]) in ([], previous):
                yield Page(position=position.next_pass())
                return
            number, previous = number + 1, ids

    def latest(self, kind: str, since: str | None, limit: int) -> Iterator[Page]:
        met: set[int] = set()
        for number in count():
            listed = {row["id"]: row for url in (self._list, *self._muted_lists) for row in self._rows(url, number)}
            rows = [row for row in listed.values() if row["id"] not in met and _bumped(row) >= (since or "")]
            for row in sorted(rows, key=_bumped, reverse=True)[: limit - len(met)]:
                met.add(row["id"])
                if self._is_wanted(row, ""):
                    yield self._page(row)
            if not rows or len(met) == limit:
                return

    def census(self) -> Iterator[tuple[str, int]]:
        for url in (self._list, *self._muted_lists):
            previous: list[Row] = []
            for number in count():
                if (rows := self._rows(url, number)) in ([], previous):
                    break
                yield from ((str(row["id"]), _most_replies(row)) for row in rows)
                previous = rows

    def census_pages(self, numbers: Collection[str]) -> float:
        """One category's list cannot tell which of the forum's other topics are gone."""
        return super().census_pages(numbers) if self._is_whole_forum else math.inf

    def _is_restricted(self, topic: Row) -> bool:
        return self._public is not None and topic.get("category_id") not in self._public

    def _is_wanted(self, row: Row, since: str) -> bool:
        """Whether the topic is new since then, or its row shows that the held copy is out of date."""
        if (row["id"], _bumped(row)) in self._fetched:
            return False
        if (held := self._mirror.known(row["id"])) is None:
            return _bumped(row) >= since
        has_answer = any(comment.accepted for comment in held.comments)
        return (
            utc_text(held.updated_at) < _bumped(row)
            or len(held.comments) != held.comment_count
            or len(held.comments) > _most_replies(row)
            or (self._is_restricted(row) and not held.private)
            or has_answer != row.get("has_accepted_answer", has_answer)
            or (held.state == "closed") != bool(row.get("closed") or row.get("archived"))
        )

    def _page(self, row: Row) -> Page:
        self._fetched.add((row["id"], _bumped(row)))
        page = Page()
        try:
            with page.unless_too_large():
                if thread := self.thread("discussion", str(row["id"])):
                    times = (thread.updated_at, to_time(_bumped(row)))
                    page.threads.append(replace(thread, updated_at=max(filter(None, times), default=None)))
                else:
                    page.skipped["deleted or private"] += 1
        except Unavailable:
            self._rows(self._list, 0)  # raises if the forum as a whole is down
            page.unreadable[str(row["id"])] = "discussion"
        return page

    def thread(self, kind: str, number: str) -> Thread | None:
        url = f"{self.about.url}/t/{number}"
        try:
            topic = self.client.get(f"{url}.json?include_raw=true")
            stream = part(topic, "post_stream")
            posts = {post["id"]: post for post in objects(stream.get("posts"))}
            missing = [post_id for post_id in stream.get("stream") or () if post_id not in posts]
            for start in range(0, len(missing), POSTS_PER_REQUEST):
                query = {"post_ids[]": missing[start : start + POSTS_PER_REQUEST], "include_raw": "true"}
                more = part(self.client.get(httpx.URL(f"{url}/posts.json", params=query)), "post_stream")
                posts |= {post["id"]: post for post in objects(more.get("posts"))}
        except (Missing, Forbidden):
            self._rows(self._list, 0)  # raises if it is the whole forum that has shut us out
            return None
        in_order = sorted(posts.values(), key=lambda post: post["post_number"])
        thread = thread_from_topic({**topic, "post_stream": {"posts": in_order}}, self.about.url)
        # The forum's count includes what is no reply, such as "this topic was closed".
        return replace(thread, comment_count=len(thread.comments), private=thread.private or self._is_restricted(topic))
