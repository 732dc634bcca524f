"""Issues and comments from Gitee's API, version 5."""

import math
import os
import re
from datetime import datetime, timedelta, timezone
from typing import Any

import httpx

from kb.ids import host_of, origin_of
from kb.language import say
from kb.results import Progress
from kb.sources.shapes.rest import comment_from_rest, thread_from_rest
from kb.sources.shapes.values import part
from kb.sources.trackers.client import Client, Login, Missing, is_named_in, spacing_for
from kb.sources.trackers.issue_lists import IssueLists, Item
from kb.sources.trackers.tracker import About
from kb.threads import Comment, Thread

SITE = "https://gitee.com"
SECONDS_PER_REQUEST = 0.5  # Gitee publishes no limit

_TOKENS = ("GITEE_TOKEN", "GITEE_ACCESS_TOKEN")
_BEIJING = timezone(timedelta(hours=8))


def is_gitee(url: str) -> bool:
    return host_of(url) == host_of(SITE) or is_named_in("GITEE_HOST", url)


class GiteeClient(Client):
    """The token goes in a header, so that no address in a log or a cursor holds it."""

    def __init__(self, url: str, progress: Progress) -> None:
        self.site = site = SITE if host_of(url) == host_of(SITE) else origin_of(url)
        is_own = is_named_in("GITEE_HOST", site) if os.environ.get("GITEE_HOST") else site == SITE
        login = Login.from_environment(_TOKENS) if is_own else None
        advice = say("set GITEE_TOKEN") if is_own else say("set GITEE_HOST={site} and GITEE_TOKEN", site=site)
        super().__init__(site.partition("://")[2], [site], login, advice, progress)
        self.spacing = spacing_for(site, SECONDS_PER_REQUEST)

    def page(self, url: str | httpx.URL) -> tuple[list[Any], str | None]:
        """Gitee numbers its pages, so a deletion moves an item onto a page that was read.

        A link therefore carries the list's length as its fragment, and a list that shrank is read from further back.
        """
        url = httpx.URL(url)
        items, response = self.send_for_list(url.copy_with(fragment=None))
        number, size = int(url.params.get("page", 1)), int(url.params["per_page"])
        total = response.headers.get("total_count", "")
        total = total if total.isdecimal() else ""
        if total and url.fragment and (lost := int(url.fragment) - int(total)) > 0:
            return self.page(
                url.copy_set_param("page", max(1, number - math.ceil(lost / size))).copy_with(fragment=None)
            )
        has_more = number * size < int(total) if total else len(items) == size
        following = url.copy_set_param("page", number + 1).copy_with(fragment=total or None)
        return items, str(following) if items and has_more else None


class Gitee(IssueLists):
    api = "gitee"
    number_form = re.compile(r"[A-Za-z][A-Za-z0-9]*")
    comments_move_their_issue = False

    def __init__(self, client: GiteeClient, name: str) -> None:
        site = client.site
        found = client.get(f"{site}/api/v5/repos/{name}")
        if "full_name" not in found:
            raise Missing(say("{host} does not answer like Gitee; check the address.", host=client.name))
        # Gitee knows the right capitals.
        name = found["full_name"] if str(found["full_name"]).lower() == name.lower() else name
        is_private = bool(found.get("private") or found.get("internal"))
        about = About(name=name, url=f"{site}/{name}", id=found.get("id"), private=is_private)
        super().__init__(client, about, f"{site}/api/v5/repos/{name}/issues")

    def count(self) -> int | None:
        _, response = self.client.patiently(lambda: self.client.send(f"{self._issues}?state=all&per_page=1"))
        total = response.headers.get("total_count", "")
        return int(total) if total.isdecimal() else None

    def _since(self, time: str) -> str:
        """The time in Gitee's own zone, which is right whether or not Gitee reads the offset."""
        return datetime.fromisoformat(time).astimezone(_BEIJING).isoformat()

    def _thread_from(self, issue: Item) -> Thread:
        return thread_from_rest({**issue, "html_url": f"{self.about.url}/issues/{issue['number']}"})

    def _comment_from(self, comment: Item, number: str) -> Comment:
        return comment_from_rest({**comment, "html_url": f"{self.about.url}/issues/{number}#note_{comment['id']}"})

    def _issue_of(self, comment: Item) -> str | None:
        number = part(part(comment, "target"), "issue").get("number")
        return str(number) if number else None
