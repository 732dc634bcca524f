"""Reading topics and posts as Discourse's API gives them, for an import or a sync."""

import re
from dataclasses import replace
from typing import Any

from kb.ids import forum_name
from kb.sources.shapes.rest import comment_from_rest, thread_from_rest, to_rest
from kb.sources.shapes.values import Record, count, objects, part, text
from kb.threads import Comment, Thread

_TOPIC = {
    "number": "id",
    "title": "title fancy_title:escaped",
    "user": "details.created_by.username",
    "labels": "tags",
    "created_at": "created_at",
    "updated_at": "last_posted_at",
}
_POST = {
    "id": "id",
    "body": "raw cooked:html",
    "user": "username",
    "created_at": "created_at",
    "updated_at": "updated_at",
}
_ORDINARY = 1  # The other types of post are the forum's own notices, and whispers among its staff.
_LIKE = 2  # the id of that action
_QUOTE = re.compile(r"^\[quote\b[^\]\n]{0,200}\]\s*+((?:(?!\[/?quote\b).)*+)\[/quote\]", re.DOTALL | re.MULTILINE)


def is_shown(post: Record) -> bool:
    is_withdrawn = post.get("hidden") or post.get("deleted_at") or post.get("user_deleted")
    return post.get("post_type", _ORDINARY) == _ORDINARY and not is_withdrawn


def is_private(topic: Record) -> bool:
    """A private message, an unlisted topic, or one in a category that only some may read."""
    is_restricted = topic.get("read_restricted") or part(topic, "category").get("read_restricted")
    return topic.get("archetype") == "private_message" or topic.get("visible") is False or bool(is_restricted)


def _post(post: Record) -> dict[str, Any]:
    fields = to_rest(post, _POST)
    likes = sum(
        count(each.get("count")) or 0 for each in objects(post.get("actions_summary")) if each.get("id") == _LIKE
    )
    user, body = post.get("user_id"), text(fields["body"]) or ""
    return fields | {
        # Quotations become Markdown's, so that what a reply quotes is not taken for its own words.
        "body": _QUOTE.sub(lambda quote: "> " + quote[1].strip().replace("\n", "\n> ") + "\n", body),
        "user": {"login": fields["user"], "type": "Bot" if isinstance(user, int) and user < 0 else "User"},
        "author_association": "MEMBER" if any(map(post.get, ("staff", "moderator", "admin"))) else None,
        "reactions": {"heart": likes},
        "is_answer": post.get("accepted_answer") is True,
    }


def comment_from_post(post: Record) -> Comment:
    return comment_from_rest(_post(post))


def _replies(topic: Record, posts: list[Record], url: str | None) -> list[Comment]:
    marks = [part(topic, "accepted_answer"), *objects(topic.get("accepted_answers"))]
    accepted = {count(mark.get("post_number")) for mark in marks} - {None}
    ids = {count(post.get("post_number")): text(post.get("id")) for post in posts}
    replies = []
    for post in filter(is_shown, posts):
        number, parent = count(post.get("post_number")), count(post.get("reply_to_post_number"))
        if number != 1:
            own = {"html_url": url and f"{url}/{number}", "parent_id": ids.get(parent) if (parent or 1) > 1 else None}
            replies.append(comment_from_rest(_post(post) | own | ({"is_answer": True} if number in accepted else {})))
    return replies


def thread_from_topic(topic: Record, site: str | None = None) -> Thread:
    """A topic with the posts in its `post_stream`. `site` is the forum's address, which a topic does not give.

    Raises InputError for one that is unusable.
    """
    posts = objects(part(topic, "post_stream").get("posts"))
    opening = next((_post(post) for post in posts if count(post.get("post_number")) == 1 and is_shown(post)), {})
    fields = opening | {name: value for name, value in to_rest(topic, _TOPIC).items() if value}
    url = site and f"{site.rstrip('/')}/t/{topic.get('slug') or 'topic'}/{topic.get('id')}"
    is_closed = topic.get("closed") or topic.get("archived")
    thread = thread_from_rest(fields | {"state": "closed" if is_closed else "open"}, site and forum_name(site))
    replies = _replies(topic, posts, url)
    # A topic in a list comes without posts, and its opening post is no comment.
    missing = max((count(topic.get("posts_count")) or 0) - max(len(posts), 1), 0)
    # The topic's own stamp does not move when a post is edited.
    times = [thread.updated_at, *(post.updated_at for post in (comment_from_rest(opening), *replies))]
    return replace(
        thread,
        url=url,
        kind="discussion",
        private=is_private(topic),
        updated_at=max(filter(None, times), default=None),
        comments=replies,
        comment_count=len(replies) + missing,
    )
