"""Making threads and comments from records in GitHub's REST field names, to which every other shape is translated."""

import html
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kb.ids import id_from_url, repo_of
from kb.sources.shapes.values import (
    Record,
    count,
    first,
    is_true,
    listed,
    name_of,
    objects,
    part,
    read_time,
    reason_of,
    state_of,
    text,
    text_of,
)
from kb.store.identity import composed
from kb.threads import Comment, Thread

# Where backup programs put an issue's comments and its events.
COMMENT_LISTS = ("comment_data", "comments_data", "comments")
EVENT_LISTS = ("timeline_data", "timeline", "events", "event_data")

_PULL_URL = re.compile(r"/(?:pulls?|merge_requests)/\d+/?(?:#[\w-]*)?$")
_API_COMMIT = re.compile(r"//(?:api\.)?([^/]+)/(?:api/v3/)?repos/([^/]+/[^/]+)/commits/")
_COMMENT_ANCHOR = re.compile(r"#(?:issue|discussion)comment-(\d+)$")
_GRAPHQL_NAMES = ("createdAt", "updatedAt", "closedAt", "stateReason", "reactionGroups", "authorAssociation")
# GraphQL, Arrow and Go have their own spellings for the two names that are not identifiers.
_REACTIONS = {"thumbs_up": "+1", "thumbs_down": "-1", "plus_one": "+1", "minus_one": "-1"}


def _value(record: Record, place: str) -> Any:
    path, _, form = place.partition(":")
    *parents, name = path.split(".")
    value = part(record, *parents).get(name)
    if form == "html" and value:
        from kb.sources.shapes.html_text import from_html

        return from_html(text(value) or "")
    return html.unescape(text(value) or "") if form else value


def to_rest(record: Record, fields: Mapping[str, str]) -> dict[str, Any]:
    """The record under new names. For each name, `fields` lists the dotted paths where its value may be, best first.

    A path ends in ":html" if its text is HTML, and in ":escaped" if it only has HTML's entities.
    """
    found = {name: (_value(record, place) for place in places.split()) for name, places in fields.items()}
    return {name: next((each for each in values if each not in (None, "")), None) for name, values in found.items()}


def is_pull_request(record: Record) -> bool:
    """Whether this is a pull request, or a comment on one."""
    link, url = record.get("pull_request"), first(record, "html_url", "url", "web_url")
    # In Parquet every row has this object, with nothing but nulls in it for an issue.
    is_linked = (not link or any(link.values())) if isinstance(link, Mapping) else is_true(link)
    return bool(
        is_linked
        or is_true(record.get("is_pull_request"))
        or first(record, "pull_request_url", "headRefName", "merge_commit_sha")
        or record.get("type") in ("pull", "pull_request")
        or (isinstance(url, str) and _PULL_URL.search(url))
    )


def _post_fields(post: Record) -> dict[str, Any]:
    reactions = {name: total for name, total in part(post, "reactions").items() if name not in ("total_count", "url")}
    return {
        "body": text(post.get("body")) or "",
        "url": text(post.get("html_url")),
        "author": name_of(first(post, "user", "author")),
        "association": text(post.get("author_association")),
        "reactions": {_REACTIONS.get(name, name): count(total) or 0 for name, total in reactions.items()},
        "created_at": read_time(post.get("created_at")),
        "updated_at": read_time(post.get("updated_at")),
    }


def comment_from_rest(comment: Record) -> Comment:
    """Raises InputError when a field holds what it cannot."""
    fields = _post_fields(comment)
    anchor = _COMMENT_ANCHOR.search(fields["url"] or "")
    minimized = comment.get("minimized")
    reason = text(minimized.get("reason")) if isinstance(minimized, Mapping) else None
    return Comment(
        **fields,
        # The address holds the number that every source agrees on; `gh` gives a node id as `id`.
        id=anchor[1] if anchor else text(comment.get("id")),
        reply_to=text(first(comment, "parent_id", "in_reply_to_id") or None),
        is_bot=part(comment, "user").get("type") == "Bot" or (fields["author"] or "").endswith("[bot]"),
        accepted=bool(comment.get("is_answer")),
        pinned=bool(comment.get("pin")),
        hidden=(reason or "hidden").lower().replace("_", "-") if minimized else None,
    )


def _comments(issue: Record, events: list[Record]) -> list[Comment]:
    given = next(filter(None, (listed(issue.get(name)) for name in COMMENT_LISTS)), [])
    comments = [
        comment_from_rest(each if "body" in each else {**each, "body": text_of(each)})
        if isinstance(each, Mapping)
        else Comment(body=text(each) or "")
        for each in given or [event for event in events if event.get("event") == "commented"]
    ]
    if part(issue, "pinned_comment").get("id"):
        pinned = replace(comment_from_rest(issue["pinned_comment"]), pinned=True)
        comments = [replace(each, pinned=True) if each.id == pinned.id else each for each in comments]
        if pinned.body and not any(each.pinned for each in comments):
            comments.append(pinned)
    if answer := issue.get("answer_html_url"):
        comments = [replace(each, accepted=True) if each.url == answer else each for each in comments]
    return comments


def _closing(issue: Record, events: list[Record]) -> dict[str, Any]:
    event = next((event for event in reversed(events) if event.get("event") == "closed"), {})
    commit = text(event.get("commit_url"))
    return {
        "closed_at": read_time(first(issue, "closed_at", "finished_at")),
        "closed_by": name_of(issue.get("closed_by")) or name_of(event.get("actor")),
        "fix_url": text(issue.get("fix_url")) or (commit and _API_COMMIT.sub(r"//\1/\2/commit/", commit)),
        "duplicate_of": text(issue.get("duplicate_of")),
    }


def _identity(issue: Record, repo: str | None) -> dict[str, Any]:
    """The issue's own addresses say which repository it is in. `repo` is only for an issue that has none."""
    for name in ("html_url", "url"):
        if thread_id := id_from_url(text(issue.get(name)) or ""):
            return {"id": thread_id, "repo": repo_of(thread_id)}
    named = name_of(first(issue, "repository", "repo")) or ""
    from_url = (text(issue.get("repository_url")) or "").partition("/repos/")[2]
    return {"repo": from_url or (named if "/" in named else repo), "number": text(issue.get("number"))}


def is_private(record: Record) -> bool:
    """Whether an issue, or the repository that comes with it, is hidden from the public."""
    return any(
        any(is_true(holder.get(mark)) for mark in ("private", "isPrivate", "confidential", "security_hole"))
        or holder.get("public") is False
        or str(holder.get("visibility")).lower() in ("private", "internal")
        for holder in (record, part(record, "repository"), part(record, "repo"))
    )


def thread_from_rest(issue: Record, repo: str | None = None) -> Thread:
    """An issue or a discussion, with any comments and events inside it. Raises InputError for one that is unusable."""
    fields = _post_fields(issue)
    events = [event for name in EVENT_LISTS for event in objects(issue.get(name))]
    status = name_of(issue.get("state"))
    state = state_of(status)
    is_discussion = "/discussions/" in (fields["url"] or "") or bool(part(issue, "category"))
    return Thread(
        **fields,
        **_identity(issue, repo),
        **({} if state == "open" else _closing(issue, events)),
        kind="discussion" if is_discussion else "issue",
        title=text(issue.get("title")) or "",
        state=state,
        state_reason=text(issue.get("state_reason")) or reason_of(status),
        labels=[name for label in listed(issue.get("labels")) if (name := name_of(label))],
        comment_count=count(issue.get("comments")),
        comments=_comments(issue, events),
        private=is_private(issue),
    )


def thread_from_row(issue: Record, repo: str | None) -> Thread:
    """`thread_from_rest` for a dump, whose threads may have no repository."""
    thread = thread_from_rest(issue, repo)
    if thread.number is not None:
        return thread if thread.repo else replace(thread, id=str(thread.number))
    title = composed(thread.title)
    if thread.url:  # Rows may share a link that is not a thread's own, so the title takes part in the id.
        return replace(thread, id=Thread(title=title, body=composed(thread.url)).id)
    return replace(thread, id=Thread(repo=thread.repo, title=title, body=composed(thread.body)).id)


def has_graphql_names(record: Record) -> bool:
    posts = (record, *objects(record.get("comments"))[:1])
    return "title" in record and any(name in post for post in posts for name in _GRAPHQL_NAMES)


def _author(post: Record) -> dict[str, Any]:
    author = part(post, "author")
    login = name_of(post.get("author")) or ""
    is_bot = author.get("is_bot") or author.get("__typename") == "Bot" or login.startswith("app/")
    return {"login": login.removeprefix("app/"), "type": "Bot" if is_bot else "User"}


def _post(post: Record) -> dict[str, Any]:
    """The fields that an issue and a comment share, from GraphQL's names to REST's."""
    reactions = {
        str(group.get("content")).lower(): (part(group, "users") or part(group, "reactors")).get("totalCount")
        for group in objects(post.get("reactionGroups"))
    }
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
    """An issue or a discussion as GraphQL or `gh` gives it, under REST's names."""
    answer = part(thread, "answer")
    comments: list[Any] = []
    for comment in listed(thread.get("comment_data")) or listed(thread.get("comments")):
        if not isinstance(comment, dict):
            comments.append(comment)
            continue
        comments.append(comment_to_rest(comment, None, answer))
        replies = objects(first(comment, "reply_data", "replies"))
        comments += [comment_to_rest(reply, comment, answer) for reply in replies]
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
