"""Threads in GraphQL's field names, as `gh` and backups of discussions write them, renamed to REST's."""

from typing import Any

from kb.ids import id_from_url
from kb.sources.shapes.values import Record, count, first, listed, name_of, objects, part, text

_OWN_NAMES = ("createdAt", "updatedAt", "closedAt", "stateReason", "reactionGroups", "authorAssociation")
_REACTIONS = {"thumbs_up": "+1", "thumbs_down": "-1"}


def has_graph_names(record: Record) -> bool:
    posts = (record, *objects(record.get("comments"))[:1])
    return "title" in record and any(name in post for post in posts for name in _OWN_NAMES)


def _author(post: Record) -> dict[str, Any]:
    author = part(post, "author")
    login = name_of(post.get("author")) or ""
    is_bot = author.get("is_bot") or author.get("__typename") == "Bot" or login.startswith("app/")
    return {"login": login.removeprefix("app/"), "type": "Bot" if is_bot else "User"}


def _post(post: Record) -> dict[str, Any]:
    reactions = {}
    for group in objects(post.get("reactionGroups")):
        name = str(group.get("content")).lower()
        reactions[_REACTIONS.get(name, name)] = count(
            (part(group, "users") or part(group, "reactors")).get("totalCount")
        )
    return {
        "body": first(post, "body", "bodyText"),
        "html_url": post.get("url"),
        "user": _author(post),
        "author_association": post.get("authorAssociation"),
        "reactions": reactions,
        "created_at": post.get("createdAt"),
        "updated_at": first(post, "updatedAt", "lastEditedAt"),
    }


def _comment_id(comment: Record) -> str | None:
    anchor = (text(comment.get("url")) or "").partition("comment-")[2]
    return anchor if anchor.isdecimal() else text(first(comment, "fullDatabaseId", "databaseId", "id"))


def comment_to_rest(comment: Record, parent: Record | None = None, answer: Record | None = None) -> dict[str, Any]:
    is_chosen = answer and any(answer.get(key) and answer[key] == comment.get(key) for key in ("id", "url"))
    return _post(comment) | {
        "id": _comment_id(comment),
        "parent_id": parent and _comment_id(parent),
        "is_answer": comment.get("isAnswer") or is_chosen,
        "pin": comment.get("isPinned"),
        "minimized": comment.get("isMinimized") and {"reason": comment.get("minimizedReason")},
    }


def thread_to_rest(thread: Record) -> dict[str, Any]:
    answer = part(thread, "answer")
    comments: list[Any] = []
    for comment in listed(thread.get("comment_data")) or listed(thread.get("comments")):
        if not isinstance(comment, dict):
            comments.append(comment)
            continue
        comments.append(comment_to_rest(comment, None, answer))
        comments += [
            comment_to_rest(each, comment, answer) for each in objects(first(comment, "reply_data", "replies"))
        ]
    fixes = [fix for fix in objects(thread.get("closedByPullRequestsReferences")) if fix.get("merged", True)]
    closed = thread.get("closed")
    return _post(thread) | {
        "title": thread.get("title"),
        "number": thread.get("number"),
        "repository": thread.get("repository"),
        "category": thread.get("category"),
        "labels": thread.get("labels"),
        "state": thread.get("state") or (None if closed is None else "closed" if closed else "open"),
        "state_reason": thread.get("stateReason"),
        "closed_at": thread.get("closedAt"),
        "fix_url": fixes[-1].get("url") if fixes else None,
        "duplicate_of": id_from_url(text(part(thread, "duplicateOf").get("url")) or ""),
        "comments": part(thread, "comments").get("totalCount") or count(thread.get("commentsCount")),
        "comment_data": comments,
    }
