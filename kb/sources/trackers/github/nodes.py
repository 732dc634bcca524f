"""Threads from the nodes that the queries return."""

import re
from collections.abc import Mapping
from typing import Any

from kb.ids import id_from_url
from kb.threads import Comment, Thread

Node = Mapping[str, Any]

_REST_REACTIONS = {"THUMBS_UP": "+1", "THUMBS_DOWN": "-1"}
_DUPLICATE_CLAIM = re.compile(r"duplicate of \S{0,200}?(?:#|/issues/)(\d{1,12})", re.IGNORECASE)


def nodes_of(connection: Node | None) -> list[Any]:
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
        labels=[label["name"] for label in nodes_of(node["labels"])],
        comments=comments,
        comment_count=len(comments),
        **fields,
    )


def _events(node: Node, *types: str) -> list[Node]:
    return [event for event in nodes_of(node["timelineItems"]) if event["__typename"] in types]


def _claimed_originals(node: Node) -> set[str]:
    return {number for comment in nodes_of(node["comments"]) for number in _DUPLICATE_CLAIM.findall(comment["body"])}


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


def may_have_lost_events(node: Node) -> bool:
    """Whether an issue lacks a timeline event that it should have, as happens silently in a list."""
    if node["state"] == "CLOSED" and not _events(node, "ClosedEvent"):
        return True
    return not _events(node, "MarkedAsDuplicateEvent") and bool(_claimed_originals(node))


def issue_from(node: Node) -> Thread:
    comments = [_comment(comment) for comment in nodes_of(node["comments"])]
    if node["state"] != "CLOSED":
        original = None if node.get("stateReason") == "REOPENED" else _marked_original(node)
        return _thread(node, comments, state="open", duplicate_of=original and id_from_url(original))
    closing: Node = next(reversed(_events(node, "ClosedEvent")), {})
    original = _url(node.get("duplicateOf")) or _url(closing.get("duplicateOf")) or _marked_original(node)
    merged = (pull["url"] for pull in nodes_of(node.get("closedByPullRequestsReferences")) if pull["merged"])
    return _thread(
        node,
        comments,
        state="closed",
        closed_by=(closing.get("actor") or {}).get("login"),
        duplicate_of=original and id_from_url(original),
        fix_url=_url(closing.get("closer")) or next(merged, None),
    )


def discussion_from(node: Node) -> Thread:
    comments = []
    for top in nodes_of(node["comments"]):
        parent = _comment(top)
        # A deleted comment stays as an empty place for its replies.
        comments += [] if top["deletedAt"] else [parent]
        comments += [_comment(reply, parent.id) for reply in nodes_of(top["replies"]) if not reply["deletedAt"]]
    return _thread(node, comments, kind="discussion", state="closed" if node["closed"] else "open")
