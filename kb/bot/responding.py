"""From an event to a comment."""

from contextlib import closing
from dataclasses import dataclass

from kb.base import KnowledgeBase
from kb.bot.drafting import draft
from kb.bot.events import Event
from kb.bot.posting import post_once, where_to_post
from kb.store import Store


@dataclass(frozen=True)
class Response:
    summary: str  # what was done, for a log
    text: str | None = None  # the comment


def respond(base: KnowledgeBase, event: Event | None, *, post: bool) -> Response:
    """Answer a new issue if there is something to say. Without `post`, GitHub is not contacted."""
    if event is None or not event.is_new_issue:
        return Response("Nothing to say: the event is not a newly opened issue.")
    issue = event.thread
    if event.by_bot:
        return Response(f"Nothing to say to {issue.id}: a bot opened it.")
    reply = draft(base, issue)
    if reply.silence:
        return Response(f"Nothing to say to {issue.id}: {reply.silence}.")
    if not post:
        return Response(f"Would comment on {issue.id}; --post posts it.", reply.text)
    with closing(Store(base.home.store_file)) as ledger:
        url, is_new = post_once(ledger, where_to_post(base.home, event.repo_url), issue.number, reply.text)
    return Response(f"Commented on {issue.id}: {url}", reply.text) if is_new else Response(f"Already commented: {url}")
