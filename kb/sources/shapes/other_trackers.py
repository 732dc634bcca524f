"""Reading the records of GitLab, Bugzilla, Stack Exchange, Discourse and Slack. `reader_of` tells them apart."""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from kb.ids import host_of
from kb.sources import items
from kb.sources.items import Detail, Item, LooseComment, Options, Skip, Tracked
from kb.sources.shapes import discourse
from kb.sources.shapes.rest import comment_from_rest, thread_from_row, to_rest
from kb.sources.shapes.values import Record, count, first, is_true, listed, objects, part, reason_of, state_of, text

# These tables are for `to_rest`: they say where each tracker keeps what GitHub's REST API has under each name.
_TIMES = {"created_at": "created_at", "updated_at": "updated_at"}
_GITLAB_ISSUE = _TIMES | {
    "number": "iid",
    "title": "title",
    "body": "description",
    "html_url": "web_url",
    "user": "author",
    "state": "state",
    "labels": "labels",
    "closed_at": "closed_at",
    "closed_by": "closed_by",
    "comments": "user_notes_count",
    "private": "confidential",
}
_GITLAB_NOTE = _TIMES | {"id": "id", "body": "body note", "user": "author"}
_GITLAB_DUPLICATE = re.compile(r"marked this (?:issue|item) as a duplicate of (\S*#\d+)")

# Of two names, the second is that of Bugzilla's XML.
_BUG = {
    "number": "id bug_id",
    "title": "summary short_desc",
    "body": "description",
    "user": "creator reporter",
    "state": "status bug_status",
    "labels": "keywords",
    "created_at": "creation_time creation_ts",
    "updated_at": "last_change_time delta_ts",
    "closed_at": "cf_last_resolved",
    "original": "dupe_of dup_id",
    "private": "groups group",
}
_BUG_COMMENT = {
    "id": "id commentid",
    "body": "text thetext raw_text",
    "user": "creator who author",
    "created_at": "creation_time bug_when time",
    "place": "count comment_count",
    "is_private": "is_private isprivate",
}

# Names in capitals are those of Stack Exchange's data dump, the others those of its API.
_STACK_POST = {
    "number": "question_id Id",
    "title": "title:escaped Title",
    "body": "body_markdown:escaped body:html Body:html Text",
    "html_url": "link",
    "user": "owner.display_name:escaped OwnerDisplayName UserDisplayName",
    "user_id": "OwnerUserId UserId",
    "labels": "tags Tags",
    "score": "score Score",
    "created_at": "creation_date CreationDate",
    "updated_at": "last_activity_date LastActivityDate",
    "closed_at": "closed_date ClosedDate",
    "comments": "answer_count AnswerCount",
    "accepted": "accepted_answer_id AcceptedAnswerId",
    "is_answer": "is_accepted",
}
_STACK_TEAM = re.compile(r"//stackoverflow(?:teams)?\.com/c/")
_STACK_QUESTION, _STACK_ANSWER, _STACK_DUPLICATE = 1, 2, 3  # two types of post, and one of link
_SLACK_TITLE_CHARS = 120


def _alias(tracker: str, number: Any) -> str:
    """The name by which a comment finds its thread."""
    return f"{tracker}:{text(number) or ''}"


def _note(note: Record, parent: str) -> Iterator[Item]:
    fields = to_rest(note, _GITLAB_NOTE)
    if note.get("system") and (found := _GITLAB_DUPLICATE.match(text(fields["body"]) or "")):
        yield Detail(parent, "duplicate_of", found[1])
    if any(map(note.get, ("system", "internal", "confidential"))):
        yield Skip(items.NOTICE)
    else:
        yield LooseComment(parent, comment_from_rest(fields | {"html_url": fields["id"] and f"#note_{fields['id']}"}))


def _gitlab_note(note: Record, _: Options) -> Iterator[Item]:
    if note["noteable_type"] == "MergeRequest":
        return iter([Skip(items.PULL_COMMENT)])
    return _note(note, _alias("gitlab", note.get("noteable_id")))


def _gitlab_issue(issue: Record, options: Options) -> Iterator[Item]:
    if "source_branch" in issue:
        yield Skip(items.PULL_REQUEST)
        return
    fields = to_rest(issue, _GITLAB_ISSUE)
    labels = listed(fields["labels"]) or [link.get("label") for link in objects(issue.get("label_links"))]
    thread = thread_from_row(fields | {"labels": labels}, options.repo)
    alias = _alias("gitlab", issue.get("id") or thread.id)  # a project's export has no ids
    yield Tracked(thread, alias)
    original = text(part(issue, "_links").get("closed_as_duplicate_of")) or ""
    if f"/projects/{issue.get('project_id')}/" in original:
        yield Detail(alias, "duplicate_of", "#" + original.rpartition("/")[2])
    for holder in (issue, *objects(issue.get("discussions"))):
        for note in objects(holder.get("notes")):
            yield from _note(note, alias)


def _bug_comment(comment: Record, _: Options, bug: Any = None, place: int | None = None) -> Iterator[Item]:
    """A bug's first comment, at place 0, is its description."""
    fields, parent = to_rest(comment, _BUG_COMMENT), _alias("bugzilla", bug or comment.get("bug_id"))
    place = place if fields["place"] is None else count(fields["place"])
    if is_true(fields["is_private"]):
        yield Skip(items.NOTICE)
    elif place == 0:
        yield Detail(parent, "body", text(fields["body"]) or "")
    else:
        yield LooseComment(parent, comment_from_rest(fields | {"html_url": place and f"#c{place}"}))


def _bug(bug: Record, options: Options) -> Iterator[Item]:
    fields = to_rest(bug, _BUG)
    site, alias = text(bug.get("urlbase")) or options.site, _alias("bugzilla", fields["number"])
    resolution = text(bug.get("resolution"))
    state = "closed" if resolution else state_of(text(fields["state"]))
    own = {
        "html_url": site and f"{site.rstrip('/')}/show_bug.cgi?id={fields['number']}",
        "state": state,
        "state_reason": reason_of(resolution),
        "labels": [word.strip() for each in listed(fields["labels"]) for word in (text(each) or "").split(",")],
    }
    yield Tracked(thread_from_row(fields | own, options.repo), alias)
    if fields["original"]:
        yield Detail(alias, "duplicate_of", _alias("bugzilla", fields["original"]))
    for place, comment in enumerate(objects(first(bug, "comments", "long_desc"))):
        yield from _bug_comment(comment, options, fields["number"], place)


def _stack_post(post: Record) -> dict[str, Any]:
    fields = to_rest(post, _STACK_POST)
    user = fields["user"] or (fields["user_id"] and f"user{fields['user_id']}")
    return fields | {"user": user, "reactions": {"+1": fields["score"]}}


def _stack_comment(comment: Record, _: Options, parent: Any = None) -> Iterator[Item]:
    post = parent or first(comment, "post_id", "PostId")
    own = {"id": f"comment-{first(comment, 'comment_id', 'Id')}", "parent_id": post}
    yield LooseComment(_alias("stackexchange", post), comment_from_rest(_stack_post(comment) | own))


def _stack_answer(answer: Record, options: Options, question: Any = None) -> Iterator[Item]:
    number, fields = first(answer, "answer_id", "Id"), _stack_post(answer)
    comment = comment_from_rest(fields | {"id": number, "html_url": fields["html_url"] or f"/{number}#{number}"})
    parent = _alias("stackexchange", question or first(answer, "question_id", "ParentId"))
    yield LooseComment(parent, comment, _alias("stackexchange", number))
    for each in objects(answer.get("comments")):
        yield from _stack_comment(each, options, number)


def _stack_question(question: Record, options: Options) -> Iterator[Item]:
    fields = _stack_post(question)
    number, link = fields["number"], text(fields["html_url"])
    own = {
        "html_url": link or (options.site and f"{options.site.rstrip('/')}/questions/{number}/-"),
        "state": "closed" if fields["closed_at"] else "open",
        "private": bool(_STACK_TEAM.search(link or "")),
        "labels": re.findall(r"[^<>|]+", tags) if isinstance(tags := fields["labels"], str) else tags,
    }
    alias = _alias("stackexchange", number)
    thread = thread_from_row(fields | own, host_of(link) or options.repo)
    yield Tracked(thread, alias)
    if fields["accepted"]:
        yield Detail(alias, "accepted", text(fields["accepted"]) or "")
    for original in objects(part(question, "closed_details").get("original_questions"))[:1]:
        yield Detail(alias, "duplicate_of", _alias("stackexchange", original.get("question_id")))
    for comment in objects(question.get("comments")):
        yield from _stack_comment(comment, options, number)
    for answer in objects(question.get("answers")):
        yield from _stack_answer(answer, options, number)


def _stack_row(row: Record, options: Options) -> Iterator[Item]:
    kind = count(row["PostTypeId"])
    if kind == _STACK_QUESTION:
        return _stack_question(row, options)
    if kind == _STACK_ANSWER:
        return _stack_answer(row, options)
    return iter([Skip(items.NOTICE)])  # The other posts describe tags.


def _stack_link(link: Record, _: Options) -> Iterator[Item]:
    if count(link["LinkTypeId"]) == _STACK_DUPLICATE:
        original = _alias("stackexchange", link["RelatedPostId"])
        yield Detail(_alias("stackexchange", link["PostId"]), "duplicate_of", original)


def _topic(topic: Record, options: Options) -> Iterator[Item]:
    thread = discourse.thread_from_topic(topic, options.site)
    if not options.site and thread.number is not None:
        thread = replace(thread, id=f"{options.repo}#{thread.number}" if options.repo else str(thread.number))
    yield Tracked(thread, _alias("discourse", topic.get("id")))


def _topic_post(post: Record, options: Options) -> Iterator[Item]:
    if not discourse.is_shown(post):
        yield Skip(items.NOTICE)
        return
    parent, comment = _alias("discourse", post["topic_id"]), discourse.comment_from_post(post)
    if count(post["post_number"]) != 1:
        yield LooseComment(parent, replace(comment, url=f"/{post['post_number']}"))
    elif title := post.get("topic_title"):
        opening = {"id": post["topic_id"], "title": title, "slug": post.get("topic_slug")}
        opening["archetype"] = post.get("topic_archetype")
        yield from _topic(opening | {"post_stream": {"posts": [post]}}, options)
    else:
        yield Detail(parent, "body", comment.body)


def _slack_message(message: Record, options: Options) -> Iterator[Item]:
    """A message starts a thread, unless it replies in one. A workspace is never public."""
    body = html.unescape(text(message["text"]) or "").strip()
    if not body or message.get("subtype") not in (None, "thread_broadcast", "file_share", "bot_message"):
        yield Skip(items.NOTICE)
        return
    stamp, opening = text(message["ts"]), text(message.get("thread_ts") or message["ts"])
    user = part(message, "user_profile").get("name") or message.get("user")
    post = {"id": stamp, "body": body, "user": user, "created_at": stamp}
    if stamp != opening:
        yield LooseComment(_alias("slack", opening), comment_from_rest(post))
        return
    own = {"title": body.partition("\n")[0][:_SLACK_TITLE_CHARS], "number": stamp, "private": True}
    yield Tracked(thread_from_row(post | own, options.repo), _alias("slack", stamp))


Reader = Callable[[Record, Options], Iterator[Item]]
# The fields that a record must have, and what then reads it. The first that fits counts.
_SHAPES: list[tuple[set[str], Reader]] = [
    ({"noteable_type", "noteable_id"}, _gitlab_note),
    ({"iid", "title", "project_id"}, _gitlab_issue),
    ({"iid", "title", "author_id"}, _gitlab_issue),
    ({"id", "summary", "creation_time"}, _bug),
    ({"bug_id", "short_desc", "creation_ts"}, _bug),
    ({"bug_id", "text", "count"}, _bug_comment),
    ({"bug_id", "text", "creation_time"}, _bug_comment),
    ({"comment_id", "post_id", "creation_date"}, _stack_comment),
    ({"answer_id", "question_id", "creation_date"}, _stack_answer),
    ({"question_id", "title", "creation_date"}, _stack_question),
    ({"question_id", "title", "body_markdown"}, _stack_question),
    ({"Id", "PostTypeId"}, _stack_row),
    ({"Id", "PostId", "Text", "Score"}, _stack_comment),
    ({"PostId", "RelatedPostId", "LinkTypeId"}, _stack_link),
    ({"title", "post_stream"}, _topic),
    ({"title", "slug", "posts_count"}, _topic),
    ({"topic_id", "post_number", "cooked"}, _topic_post),
    ({"topic_id", "post_number", "raw"}, _topic_post),
    ({"type", "ts", "text"}, _slack_message),
]


def reader_of(record: Record) -> Reader | None:
    return next((reader for names, reader in _SHAPES if record.keys() >= names), None)
