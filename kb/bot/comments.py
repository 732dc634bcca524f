"""From an event to a comment, posted at most once whatever is redelivered, killed or answered with a 5xx."""

import math
import time
from contextlib import closing
from dataclasses import dataclass

from kb.base import KnowledgeBase
from kb.bot.drafts import Draft, draft
from kb.bot.events import Event
from kb.errors import TrackerError
from kb.home import Home
from kb.language import say
from kb.sources.trackers import client as github
from kb.sources.trackers.client import Unavailable
from kb.sources.trackers.github import Client, Host, Repo, token_advice
from kb.sources.trackers.mirror import BOT_MARKER
from kb.sources.trackers.places import repo_in
from kb.store import Store
from kb.threads import Thread

# A record for each issue: {"url": ...} once answered, and {"wait_until": ...} while a POST may still take effect.
POSTS = "bot-posts"

SETTLE_SECONDS = 10  # GitHub ends every request after this long, so by then a failed POST has shown or never will
IN_FLIGHT_SECONDS = 2 * github.TIMEOUT_SECONDS + SETTLE_SECONDS


def _where_to_post(home: Home, repo_url: str) -> Repo:
    """The repository as the home follows it, else on the environment's host, else where the event says it is."""
    named = Repo.parse(repo_url)
    followed = [repo for repo in map(repo_in, home.settings().repos) if repo and repo.key == named.key]
    return followed[0] if followed else Repo(Host.configured() or named.host, named.name)


class _Post:
    """The bot's one comment on an issue."""

    def __init__(self, store: Store, client: Client, repo: Repo, issue: Thread) -> None:
        self._store, self._client = store, client
        self._name, self._comments_url = f"{repo.key}#{issue.number}", f"{repo.api}/issues/{issue.number}/comments"

    def attempt(self, text: str) -> tuple[str, bool]:
        """Returns the comment's URL, and whether this call posted it."""
        if url := self._claim():
            return url, False
        try:
            created, _ = self._client.send(self._comments_url, {"body": text})
        except Unavailable as error:
            return self._after_failure(error), True
        except TrackerError:
            self._store.set_record(POSTS, self._name, None)  # refused, so certainly not posted
            raise
        return self._record(created), True

    def _claim(self) -> str | None:
        """Take the right to post, or return the URL of the comment that is already there."""
        while True:
            record = self._store.record(POSTS, self._name)
            if record and "url" in record:
                return str(record["url"])
            if record and self._changes_while_waiting(record):
                continue
            # A home restored from a cache may not know of the post, but the issue does.
            if url := self._find_ours():
                return url
            with self._store.transaction():
                if self._store.record(POSTS, self._name) == record:
                    self._store.set_record(POSTS, self._name, {"wait_until": time.time() + IN_FLIGHT_SECONDS})
                    return None

    def _changes_while_waiting(self, record: dict[str, float]) -> bool:
        """Wait for another process that is posting, or that died doing so. Returns whether it changed the record."""
        for _ in range(math.ceil(min(record["wait_until"] - time.time(), IN_FLIGHT_SECONDS))):
            github.pause(1)
            if self._store.record(POSTS, self._name) != record:
                return True
        return False

    def _after_failure(self, error: Unavailable) -> str:
        """Find out whether a POST that failed has worked all the same. It is never repeated."""
        url = self._find_ours()
        if url is None:
            github.pause(SETTLE_SECONDS)
            url = self._find_ours()
        if url is None:
            self._store.set_record(POSTS, self._name, None)
            raise TrackerError(say("The comment was not posted: {error}", error=error)) from None
        return url

    def _find_ours(self) -> str | None:
        comments = self._client.get_all(self._comments_url)
        ours = next((each for each in comments if (each.get("body") or "").startswith(BOT_MARKER)), None)
        return ours and self._record(ours)

    def _record(self, comment: dict[str, object]) -> str:
        url = self._client.quote(comment.get("html_url") or self._comments_url)
        self._store.set_record(POSTS, self._name, {"url": url})
        return url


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
    repo = _where_to_post(base.home, event.repo_url)
    with closing(Store(base.home.store_file)) as store, Client(repo.host) as client:
        if not client.has_token:
            advice = token_advice(repo.host)
            raise TrackerError(say("Posting needs a token that may write issues; {advice}.", advice=advice))
        url, is_new = client.within_limits(lambda: _Post(store, client, repo, issue).attempt(reply.text))
    if not is_new:
        return Response(say("Already commented: {url}", url=url))
    return Response(say("Commented on {issue}: {url}", issue=issue.id, url=url), reply.text)
