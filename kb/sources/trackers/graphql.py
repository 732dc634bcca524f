"""Whole threads through GitHub's GraphQL API, which needs a token."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from kb.errors import TrackerError
from kb.ids import id_from_url
from kb.language import say
from kb.sources.trackers.client import REST_PAGE_SIZE, Forbidden, Invalid, Missing, PageSize, RateLimited, Unavailable
from kb.sources.trackers.cursor import Position
from kb.sources.trackers.github import Client, Repo
from kb.sources.trackers.tracker import About, Page, Tracker
from kb.threads import Comment, Thread

log = logging.getLogger(__name__)

Node = Mapping[str, Any]

THREADS_PER_PAGE = 25  # larger pages have been seen to lose timeline events
COMMENTS_PER_THREAD = 4  # times the page size: the 100 that GitHub allows, shrinking with the page
# GitHub does not say whether it charges for the reactions of every comment that a query might bring. If a page costs
# more points than this, it does, and threads are listed with few comments; a longer one then takes another request.
COSTLY_POINTS, FEW_COMMENTS = 15, 8

# These can lead into a repository that the token cannot read. The thread is whole without them.
_PULL_LINKS = {"closer", "closedByPullRequestsReferences"}
_LINKS = {*_PULL_LINKS, "duplicateOf", "canonical", "duplicate", "author", "actor"}
_OLDEST_CHANGE_FIRST = {"field": "UPDATED_AT", "direction": "ASC"}
_NEWEST_FIRST = {"field": "CREATED_AT", "direction": "DESC"}
_UNKNOWN_FIELD = re.compile(r"field '(\w{1,60})' (?:doesn't exist )?on type", re.IGNORECASE)
_REST_REACTIONS = {"THUMBS_UP": "+1", "THUMBS_DOWN": "-1"}
_DUPLICATE_CLAIM = re.compile(r"duplicate of \S{0,200}?(?:#|/issues/)(\d{1,12})", re.IGNORECASE)

# Older Enterprise Servers lack some of these. Each starts a line of its own in the queries, which is then left out.
OPTIONAL_FIELDS = {"closedByPullRequestsReferences", "duplicateOf", "hasDiscussionsEnabled", "isPinned", "stateReason"}

_POST = """
  url body authorAssociation createdAt updatedAt
  author { __typename login }
  reactionGroups { content reactors { totalCount } }
"""
_MORE = "pageInfo { hasNextPage endCursor }"
_THREAD = f"""
  {_POST} number title closedAt
  stateReason
  labels(first: 100) {{ nodes {{ name }} }}
"""
_ISSUE_COMMENTS = f"""
  totalCount {_MORE}
  nodes {{
    {_POST} id isMinimized minimizedReason
    isPinned
  }}
"""
_SIDES = "canonical { ... on Issue { url } } duplicate { ... on Issue { url } }"
_ISSUE = f"""
  {_THREAD} state
  duplicateOf {{ url }}
  closedByPullRequestsReferences(first: 10, includeClosedPrs: true) {{ nodes {{ url merged }} }}
  timelineItems(last: 50, itemTypes: [CLOSED_EVENT, MARKED_AS_DUPLICATE_EVENT, UNMARKED_AS_DUPLICATE_EVENT]) {{
    nodes {{
      __typename
      ... on ClosedEvent {{
        actor {{ login }}
        closer {{ __typename ... on PullRequest {{ url }} ... on Commit {{ url }} }}
        duplicateOf {{ ... on Issue {{ url }} ... on PullRequest {{ url }} }}
      }}
      ... on MarkedAsDuplicateEvent {{ {_SIDES} }}
      ... on UnmarkedAsDuplicateEvent {{ {_SIDES} }}
    }}
  }}
  comments(first: $comments) {{ {_ISSUE_COMMENTS} }}
"""
_REPLY = f"{_POST} id isAnswer isMinimized minimizedReason deletedAt upvoteCount"
_REPLIES = f"{_MORE} nodes {{ {_REPLY} }}"
_DISCUSSION_COMMENTS = f"{_MORE} nodes {{ {_REPLY} replies(first: 20) {{ {_REPLIES} }} }}"
_DISCUSSION = f"{_THREAD} closed comments(first: $comments) {{ {_DISCUSSION_COMMENTS} }}"


def _in_repository(variables: str, selection: str) -> str:
    return f"""query($owner: String!, $name: String!{variables}) {{
      repository(owner: $owner, name: $name) {{ {selection} }}
      rateLimit {{ cost }}
    }}"""


def _issues(variables: str, fields: str) -> str:
    """A query for a page of issues. Its part `all` counts them without the filter."""
    return _in_repository(
        f", $first: Int!, $after: String, $filter: IssueFilters, $order: IssueOrder!{variables}",
        f"""issues(first: $first, after: $after, filterBy: $filter, orderBy: $order) {{
          totalCount {_MORE} nodes {{ {fields} }}
        }}
        all: issues(first: 1, orderBy: {{field: CREATED_AT, direction: ASC}}) {{ totalCount }}""",
    )


def _discussions(variables: str, fields: str) -> str:
    return _in_repository(
        f", $first: Int!, $after: String{variables}",
        f"""discussions(first: $first, after: $after, orderBy: {{field: UPDATED_AT, direction: DESC}}) {{
          totalCount {_MORE} nodes {{ {fields} }}
        }}""",
    )


ABOUT = _in_repository("", "nameWithOwner url databaseId isPrivate hasIssuesEnabled\n hasDiscussionsEnabled\n")

# Each of these has a query for either kind of thread.
LIST = {"issue": _issues(", $comments: Int!", _ISSUE), "discussion": _discussions(", $comments: Int!", _DISCUSSION)}
_COUNTED = "number updatedAt comments(first: 1) { totalCount }"
NUMBERS = {"issue": _issues("", _COUNTED), "discussion": _discussions("", _COUNTED)}
ONE = {
    kind: _in_repository(", $number: Int!, $comments: Int!", f"{kind}(number: $number) {{ {fields} }}")
    for kind, fields in (("issue", _ISSUE), ("discussion", _DISCUSSION))
}
MORE_COMMENTS = {
    kind: _in_repository(
        ", $number: Int!, $first: Int!, $after: String",
        f"{kind}(number: $number) {{ comments(first: $first, after: $after) {{ {fields} }} }}",
    )
    for kind, fields in (("issue", _ISSUE_COMMENTS), ("discussion", _DISCUSSION_COMMENTS))
}

MORE_REPLIES = f"""query($id: ID!, $first: Int!, $after: String) {{
  node(id: $id) {{ ... on DiscussionComment {{ replies(first: $first, after: $after) {{ {_REPLIES} }} }} }}
}}"""


def _nodes(connection: Node | None) -> list[Any]:
    return [node for node in (connection or {}).get("nodes") or () if node]


def _post(node: Node) -> dict[str, Any]:
    author = node.get("author") or {}
    reactions = {
        _REST_REACTIONS.get(group["content"], group["content"].lower()): group["reactors"]["totalCount"]
        for group in node.get("reactionGroups") or ()
    }
    # An author's own upvote is there from the start.
    reactions["+1"] = reactions.get("+1", 0) + max(0, node.get("upvoteCount", 0) - 1)
    # REST and webhooks spell an app's login with the suffix; GraphQL leaves it off.
    suffix = "[bot]" if author.get("__typename") == "Bot" else ""
    return {
        "body": node["body"],
        "url": node["url"],
        "author": author["login"].removesuffix(suffix) + suffix if author else None,
        "association": node["authorAssociation"],
        "reactions": reactions,
        "created_at": node["createdAt"],
        "updated_at": node["updatedAt"],
    }


def _comment(node: Node, reply_to: str | None = None) -> Comment:
    return Comment(
        **_post(node),
        id=node["url"].partition("#")[2].partition("comment-")[2] or node["id"],  # the number, as REST gives it
        reply_to=reply_to,
        is_bot=(node.get("author") or {}).get("__typename") == "Bot",
        accepted=node.get("isAnswer", False),
        pinned=node.get("isPinned", False),
        hidden=(node["minimizedReason"] or "hidden").lower().replace("_", "-") if node["isMinimized"] else None,
    )


def _thread(node: Node, comments: list[Comment], **fields: Any) -> Thread:
    return Thread(
        **_post(node),
        title=node["title"],
        state_reason=node.get("stateReason"),
        closed_at=node["closedAt"],
        labels=[label["name"] for label in _nodes(node["labels"])],
        comments=comments,
        comment_count=len(comments),
        **fields,
    )


def _events(node: Node, *types: str) -> list[Node]:
    return [event for event in _nodes(node["timelineItems"]) if event["__typename"] in types]


def _claimed_originals(node: Node) -> set[str]:
    return {number for comment in _nodes(node["comments"]) for number in _DUPLICATE_CLAIM.findall(comment["body"])}


def _url(node: Node | None) -> str | None:
    return (node or {}).get("url")


def _marked_original(node: Node) -> str | None:
    """The original named by a "Duplicate of" comment that GitHub took as a mark.

    The event is on the original's timeline too, and its sides can be swapped: the comment tells which is which.
    """
    marked: list[str] = []
    for event in _events(node, "MarkedAsDuplicateEvent", "UnmarkedAsDuplicateEvent"):
        others = [url for side in ("canonical", "duplicate") if (url := _url(event[side])) and url != node["url"]]
        is_mark = event["__typename"] == "MarkedAsDuplicateEvent"
        marked = marked + others if is_mark else [url for url in marked if url not in others]
    claimed = _claimed_originals(node) if marked else ()
    return next((url for url in reversed(marked) if url.rpartition("/")[2] in claimed), None)


def _may_have_lost_events(node: Node) -> bool:
    """Whether an issue lacks a timeline event that it should have, as happens silently in a list."""
    if node["state"] == "CLOSED" and not _events(node, "ClosedEvent"):
        return True
    return not _events(node, "MarkedAsDuplicateEvent") and bool(_claimed_originals(node))


def _issue_from(node: Node) -> Thread:
    comments = [_comment(comment) for comment in _nodes(node["comments"])]
    if node["state"] != "CLOSED":
        original = None if node.get("stateReason") == "REOPENED" else _marked_original(node)
        return _thread(node, comments, state="open", duplicate_of=original and id_from_url(original))
    closing: Node = next(reversed(_events(node, "ClosedEvent")), {})
    original = _url(node.get("duplicateOf")) or _url(closing.get("duplicateOf")) or _marked_original(node)
    merged = (pull["url"] for pull in _nodes(node.get("closedByPullRequestsReferences")) if pull["merged"])
    return _thread(
        node,
        comments,
        state="closed",
        closed_by=(closing.get("actor") or {}).get("login"),
        duplicate_of=original and id_from_url(original),
        fix_url=_url(closing.get("closer")) or next(merged, None),
    )


def _discussion_from(node: Node) -> Thread:
    comments = []
    for top in _nodes(node["comments"]):
        parent = _comment(top)
        # A deleted comment stays as an empty place for its replies.
        comments += [] if top["deletedAt"] else [parent]
        comments += [_comment(reply, parent.id) for reply in _nodes(top["replies"]) if not reply["deletedAt"]]
    return _thread(node, comments, kind="discussion", state="closed" if node["closed"] else "open")


def _next_cursor(connection: Node) -> str | None:
    return connection["pageInfo"]["endCursor"] if connection["pageInfo"]["hasNextPage"] else None


def _message(error: Node) -> str:
    return str(error.get("message", ""))


def _is_unreadable_link(error: Node) -> bool:
    return error.get("type") in ("FORBIDDEN", "NOT_FOUND") and not _LINKS.isdisjoint(error.get("path") or ())


class GraphqlApi(Tracker):
    api = "graphql"

    def __init__(self, client: Client, repo: Repo) -> None:
        self.client = client
        self.knows_duplicates = True
        self._url = client.host.graphql
        self._has_missed_pulls = self._is_costly = False
        self._counts: dict[str, int] = {}
        self._size = PageSize(THREADS_PER_PAGE)
        self._unknown_fields: set[str] = set()
        self._name = repo.name
        node = client.patiently(lambda: self._ask(ABOUT, {}))
        self._name = node["nameWithOwner"]
        self.about = About(name=self._name, url=node["url"], id=node["databaseId"], private=bool(node["isPrivate"]))
        enabled = {"issue": node["hasIssuesEnabled"], "discussion": node.get("hasDiscussionsEnabled")}
        self.lists = [kind for kind, is_enabled in enabled.items() if is_enabled]

    def changes(self, kind: str, position: Position) -> Iterator[Page]:
        yield from self._pages(kind, position, _OLDEST_CHANGE_FIRST, None)
        if kind == "discussion" and position.after:
            # Discussions come newest first, so what changed since the interruption lies before the cursor.
            yield from self._pages(kind, position.next_pass(), _OLDEST_CHANGE_FIRST, None)

    def latest(self, kind: str, since: str | None, limit: int) -> Iterator[Page]:
        return self._pages(kind, Position(since), _NEWEST_FIRST, limit)

    def thread(self, kind: str, number: str) -> Thread | None:
        try:
            return self._whole(kind, self._one(kind, int(number)))
        except Missing:
            return None

    def count(self) -> int | None:
        return sum(self._counts.values())

    def census(self) -> Iterator[tuple[str, int]]:
        for kind in self.lists:
            where: dict[str, Any] = {"first": REST_PAGE_SIZE, "after": None}
            where |= {"order": _NEWEST_FIRST} if kind == "issue" else {}
            while True:
                listed = self.client.patiently(partial(self._ask, NUMBERS[kind], where))[f"{kind}s"]
                for node in _nodes(listed):
                    # A discussion's count leaves out the replies to its comments.
                    yield str(node["number"]), node["comments"]["totalCount"] if kind == "issue" else sys.maxsize
                if (after := _next_cursor(listed)) is None:
                    break
                where["after"] = after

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
            nodes = [node for node in _nodes(listed) if node["updatedAt"] >= (position.since or "")]
            after = _next_cursor(listed) if kind == "issue" or len(nodes) == len(_nodes(listed)) else None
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
            comments = min(self._comments(kind), FEW_COMMENTS) if self._is_costly else self._comments(kind)
            return {**where, "first": min(most, self._size.value), "comments": comments}

        try:
            found, is_whole = self._fetch(LIST[kind], sized), True
        except Unavailable:
            # If its number can be read, the fault is this one thread's, and it must not block all after it.
            found, is_whole = self._ask_within_limits(NUMBERS[kind], {**where, "first": 1}), False
        self._counts[kind] = found["all" if kind == "issue" else "discussions"]["totalCount"]
        return found[f"{kind}s"], is_whole

    def _add(self, page: Page, kind: str, node: Node) -> None:
        try:
            if kind == "issue" and _may_have_lost_events(node):
                node = self._one(kind, node["number"])
            with page.unless_too_large():
                page.threads.append(self._whole(kind, node))
        except Missing:
            page.skipped["deleted while being fetched"] += 1
        except Unavailable:
            self._ask_within_limits(ABOUT, {})  # raises if GitHub as a whole is down
            page.unreadable[str(node["number"])] = kind

    def _one(self, kind: str, number: int) -> Node:
        return self._fetch(ONE[kind], lambda: {"number": number, "comments": self._comments(kind)}, kind)

    def _whole(self, kind: str, node: Node) -> Thread:
        self._extend(node["comments"], MORE_COMMENTS[kind], {"number": node["number"]}, kind, "comments")
        if kind == "issue":
            return _issue_from(node)
        for comment in _nodes(node["comments"]):
            self._extend(comment["replies"], MORE_REPLIES, {"id": comment["id"]}, "replies")
        return _discussion_from(node)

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
        """One try. Returns the repository or the node that was asked about."""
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
        if droppable := (unknown & OPTIONAL_FIELDS) - self._unknown_fields:
            log.info("%s is too old for %s; going on without.", self.client.name, ", ".join(sorted(droppable)))
            self._unknown_fields |= droppable
            self.knows_duplicates = "duplicateOf" not in self._unknown_fields
            return self._ask(query, variables)
        data = answer.get("data") or {}
        self._is_costly |= (data.get("rateLimit") or {}).get("cost", 0) > COSTLY_POINTS
        root = data.get("repository") or data.get("node")
        if errors or root is None:
            raise self._failure(errors[0] if errors else {"message": "no data"})
        return root

    def _mention_missed_pulls(self, errors: Iterable[Node]) -> None:
        refused = (error.get("path") or () for error in errors if error.get("type") == "FORBIDDEN")
        if not self._has_missed_pulls and any(_PULL_LINKS.intersection(path) for path in refused):
            self._has_missed_pulls = True
            message = say(
                "The token may not read the pull requests that closed some issues of {name}, so those lack their "
                "fix. Give it that access (`pull-requests: read` in a workflow), then run `kb sync --full`.",
                name=self._name,
            )
            log.warning(message)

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
            kind = Invalid if cause == "INVALID_CURSOR_ARGUMENTS" else Unavailable
            advice = say("run the command again later")
        values = {"host": self.client.name, "name": self._name, "reason": self.client.quote(_message(error))}
        return kind(say("{host} could not send {name} ({reason}); {advice}.", advice=advice, **values))
