"""Whole threads through GraphQL, which needs a token."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kb.display.catalogue import say
from kb.errors import InputError, TrackerError
from kb.sources.trackers.client import Forbidden, Invalid, Missing, RateLimited, Unavailable
from kb.sources.trackers.github import queries
from kb.sources.trackers.github.client import Client
from kb.sources.trackers.github.hosts import Repo
from kb.sources.trackers.github.nodes import Node, discussion_from, issue_from, may_have_lost_events, nodes_of
from kb.sources.trackers.paging import Page, PageSize, Position
from kb.sources.trackers.tracker import About, Tracker
from kb.threads import Thread

log = logging.getLogger(__name__)

THREADS_PER_PAGE = 25  # larger pages have been seen to lose timeline events
COMMENTS_PER_THREAD = 4  # times the page size: the 100 that GitHub allows, shrinking with the page

# These can lead into a repository that the token cannot read. The thread is whole without them.
_PULL_LINKS = {"closer", "closedByPullRequestsReferences"}
_LINKS = {*_PULL_LINKS, "duplicateOf", "canonical", "duplicate", "author", "actor"}
_OLDEST_CHANGE_FIRST = {"field": "UPDATED_AT", "direction": "ASC"}
_NEWEST_FIRST = {"field": "CREATED_AT", "direction": "DESC"}
_UNKNOWN_FIELD = re.compile(r"field '(\w{1,60})' (?:doesn't exist )?on type", re.IGNORECASE)


def _next_cursor(connection: Node) -> str | None:
    return connection["pageInfo"]["endCursor"] if connection["pageInfo"]["hasNextPage"] else None


class GraphqlApi(Tracker):
    api = "graphql"

    def __init__(self, client: Client, repo: Repo) -> None:
        self.client = client
        self.knows_duplicates = True
        self._url = client.host.graphql
        self._has_missed_pulls = False
        self._size = PageSize(THREADS_PER_PAGE)
        self._unknown_fields: set[str] = set()
        self._name = repo.name
        node = client.patiently(lambda: self._ask(queries.ABOUT, {}))
        self._name = node["nameWithOwner"]
        self.about = About(name=self._name, url=node["url"], id=node["databaseId"])
        self.lists = ["issue"] * node["hasIssuesEnabled"] + ["discussion"] * node.get("hasDiscussionsEnabled", False)

    def changes(self, kind: str, position: Position) -> Iterator[Page]:
        yield from self._pages(kind, position, _OLDEST_CHANGE_FIRST, None)
        if kind == "discussion" and position.after:
            # Discussions come newest first, so what changed since the interruption lies before the cursor.
            yield from self._pages(kind, position.advanced((), None), _OLDEST_CHANGE_FIRST, None)

    def latest(self, kind: str, since: str | None, limit: int) -> Iterator[Page]:
        return self._pages(kind, Position(since), _NEWEST_FIRST, limit)

    def thread(self, kind: str, number: str) -> Thread | None:
        try:
            return self._whole(kind, self._one(kind, int(number)))
        except Missing:
            return None

    def _pages(self, kind: str, position: Position, order: dict[str, str], limit: int | None) -> Iterator[Page]:
        while limit is None or limit > 0:
            try:
                listed, is_whole = self._list(kind, position, order, limit or THREADS_PER_PAGE)
            except Forbidden:
                if kind == "issue":
                    raise
                log.warning(say("Left out the discussions of {name}: the token may not read them.", name=self._name))
                self.lists = [each for each in self.lists if each != kind]
                return
            # Discussions cannot be asked for by time: their pass ends at the first one that is too old.
            nodes = [node for node in nodes_of(listed) if node["updatedAt"] >= (position.since or "")]
            after = _next_cursor(listed) if kind == "issue" or len(nodes) == len(nodes_of(listed)) else None
            total = listed["totalCount"] if kind == "issue" or not position.since else None
            position = position.advanced([node["updatedAt"] for node in nodes], after)
            page = Page(position=position, total=total)
            for node in nodes:
                if is_whole:
                    self._add(page, kind, node)
                else:
                    page.unreadable[str(node["number"])] = kind
            yield page
            if after is None:
                return
            limit = limit and limit - len(nodes)

    def _list(self, kind: str, position: Position, order: dict[str, str], most: int) -> tuple[Node, bool]:
        """The next page, and whether its nodes are whole."""
        where: dict[str, Any] = {"after": position.after}
        if kind == "issue":
            where |= {"order": order, "filter": {"since": position.since} if position.since else {}}

        def sized() -> dict[str, Any]:
            return {**where, "first": min(most, self._size.value), "comments": self._comments(kind)}

        try:
            return self._fetch(queries.LIST[kind], sized, f"{kind}s"), True
        except Unavailable:
            # If its number can be read, the fault is this one thread's, and it must not block all after it.
            return self._ask_within_limits(queries.NUMBERS[kind], {**where, "first": 1})[f"{kind}s"], False

    def _add(self, page: Page, kind: str, node: Node) -> None:
        try:
            if kind == "issue" and may_have_lost_events(node):
                node = self._one(kind, node["number"])
            page.threads.append(self._whole(kind, node))
        except Missing:
            page.skipped["deleted while being fetched"] += 1
        except InputError:
            page.skipped["empty or too large"] += 1
        except Unavailable:
            self._ask_within_limits(queries.ABOUT, {})  # raises if GitHub as a whole is down
            page.unreadable[str(node["number"])] = kind

    def _one(self, kind: str, number: int) -> Node:
        return self._fetch(queries.ONE[kind], lambda: {"number": number, "comments": self._comments(kind)}, kind)

    def _whole(self, kind: str, node: Node) -> Thread:
        self._extend(node["comments"], queries.MORE_COMMENTS[kind], {"number": node["number"]}, kind, "comments")
        if kind == "issue":
            return issue_from(node)
        for comment in nodes_of(node["comments"]):
            self._extend(comment["replies"], queries.MORE_REPLIES, {"id": comment["id"]}, "replies")
        return discussion_from(node)

    def _extend(self, connection: dict[str, Any], query: str, owner: dict[str, Any], *path: str) -> None:
        """Add a connection's remaining pages to it."""
        while _next_cursor(connection):
            more = self._fetch(
                query,
                lambda: {**owner, "after": _next_cursor(connection), "first": self._comments("issue")},
                *path,
            )
            connection["nodes"] += more["nodes"]
            connection["pageInfo"] = more["pageInfo"]

    def _comments(self, kind: str) -> int:
        # Each discussion comment brings a list of replies, which is what a query is charged for.
        return self._size.value * (COMMENTS_PER_THREAD if kind == "issue" else 1)

    def _fetch(self, query: str, variables: Callable[[], dict[str, Any]], *path: str) -> Node:
        """The part of the answer at `path`. `variables` is called for each try, as the page may have shrunk."""
        node = self.client.patiently(lambda: self._ask(query, variables()), self._size.shrink)
        self._size.succeeded()
        for name in path:
            if (node := node.get(name)) is None:
                raise Missing(f"{self._name} no longer has that {name}; run the command again.")
        return node  # type: ignore[no-any-return]

    def _ask_within_limits(self, query: str, variables: dict[str, Any]) -> Any:
        return self.client.within_limits(lambda: self._ask(query, variables))

    def _ask(self, query: str, variables: dict[str, Any]) -> Any:
        """One try. Returns the query's only root field."""
        if "$owner" in query:
            variables = dict(zip(("owner", "name"), self._name.split("/"), strict=True), **variables)
        lines = [line for line in query.splitlines() if re.split(r"\W", line.strip())[0] not in self._unknown_fields]
        answer, response = self.client.send(self._url, {"query": "\n".join(lines), "variables": variables})
        answer = answer if isinstance(answer, dict) else {}
        errors = [error for error in answer.get("errors") or () if not _is_unreadable_link(error)]
        self._mention_missed_pulls(answer.get("errors") or ())
        if any("RATE_LIMIT" in str(error.get("type")) or "rate limit" in _message(error).lower() for error in errors):
            raise RateLimited(response)
        unknown = {name for error in errors for name in _UNKNOWN_FIELD.findall(_message(error))}
        if droppable := unknown.intersection(queries.OPTIONAL_FIELDS) - self._unknown_fields:
            log.info("%s is too old for %s; going on without.", self.client.name, ", ".join(sorted(droppable)))
            self._unknown_fields |= droppable
            self.knows_duplicates = "duplicateOf" not in self._unknown_fields
            return self._ask(query, variables)
        root = next(iter((answer.get("data") or {}).values()), None)
        if errors or root is None:
            raise self._failure(errors[0] if errors else {"message": "no data"})
        return root

    def _mention_missed_pulls(self, errors: Iterable[Node]) -> None:
        refused = (error.get("path") or () for error in errors if error.get("type") == "FORBIDDEN")
        if not self._has_missed_pulls and any(_PULL_LINKS.intersection(path) for path in refused):
            self._has_missed_pulls = True
            log.warning(
                say(
                    "The token may not read the pull requests that closed some issues of {name}, so those lack their "
                    "fix. Give it that access (`pull-requests: read` in a workflow), then run `kb sync --full`.",
                    name=self._name,
                )
            )

    def _failure(self, error: Node) -> TrackerError:
        is_in_one_node, cause = "nodes" in (error.get("path") or ()), error.get("type")
        kind: type[TrackerError]
        if _UNKNOWN_FIELD.search(_message(error)):
            kind, advice = TrackerError, say("the server is too old for kb, so import a dump instead")
        elif cause == "NOT_FOUND" and not is_in_one_node:
            kind, advice = Missing, say("check the name")
        elif cause in ("FORBIDDEN", "INSUFFICIENT_SCOPES") and not is_in_one_node:
            kind, advice = Forbidden, say("give the token access to it")
        else:
            kind, advice = (
                Invalid if cause == "INVALID_CURSOR_ARGUMENTS" else Unavailable,
                say("run the command again later"),
            )
        values = {"host": self.client.name, "name": self._name, "reason": self.client.quote(_message(error))}
        return kind(say("{host} could not send {name} ({reason}); {advice}.", advice=advice, **values))


def _message(error: Node) -> str:
    return str(error.get("message", ""))


def _is_unreadable_link(error: Node) -> bool:
    return error.get("type") in ("FORBIDDEN", "NOT_FOUND") and not _LINKS.isdisjoint(error.get("path") or ())
