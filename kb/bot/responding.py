"""From an event to a comment."""

from contextlib import closing
from dataclasses import dataclass

from kb.base import KnowledgeBase
from kb.bot.drafting import Draft, draft
from kb.bot.events import Event
from kb.bot.posting import post_once, where_to_post
from kb.display.catalogue import say
from kb.store import Store


@dataclass(frozen=True)
class Response:
    summary: str  # what was done, for a log
    text: str | None = None  # the comment


def respond(base: KnowledgeBase, event: Event | None, *, post: bool) -> Response:
    """Answer a new issue if there is something to say. Without `post`, GitHub is not contacted."""
    if event is None or not event.is_new_issue:
        return Response(say("Nothing to say: the event is not a newly opened issue."))
    issue = event.thread
    reply = Draft(issue, silence=say("a bot opened it")) if event.by_bot else draft(base, issue)
    if reply.silence:
        return Response(say("Nothing to say to {issue}: {reason}.", issue=issue.id, reason=reply.silence))
    if not post:
        return Response(say("Would comment on {issue}; --post posts it.", issue=issue.id), reply.text)
    with closing(Store(base.home.store_file)) as ledger:
        url, is_new = post_once(ledger, where_to_post(base.home, event.repo_url), issue.number, reply.text)
    if not is_new:
        return Response(say("Already commented: {url}", url=url))
    return Response(say("Commented on {issue}: {url}", issue=issue.id, url=url), reply.text)
