"""GitHub's events, as an Actions event file or a webhook brings them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kb.errors import InputError
from kb.language import say
from kb.sources.shapes.rest import comment_from_rest, is_pull_request, thread_from_rest
from kb.sources.shapes.values import part
from kb.sources.trackers.github import Repo
from kb.sources.trackers.mirror import Mirror
from kb.store import Store
from kb.store.merge import merge_comments
from kb.threads import Comment, Thread

MAX_EVENT_BYTES = 25 * 1024 * 1024  # GitHub sends nothing larger


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened to an issue or a discussion, or to a comment on one."""

    action: str
    repo: str
    repo_url: str
    thread: Thread
    comment: Comment | None
    by_bot: bool

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            with path.open("rb") as file:
                return cls.parse(file.read(MAX_EVENT_BYTES + 1))
        except OSError as error:
            raise InputError(
                say("Cannot read the event file {path}: {cause}; check its path.", path=path, cause=error.strerror)
            ) from None

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        """The event in a payload, or None if it is about neither an issue nor a discussion."""
        if len(data) > MAX_EVENT_BYTES:
            raise InputError(say("The event is larger than any that GitHub sends; check its source."))
        try:
            payload = json.loads(data)
        except (ValueError, RecursionError):
            payload = None
        if not isinstance(payload, dict):
            raise InputError(say("The event is not a JSON object; give the payload as GitHub sent it."))
        item = part(payload, "issue") or part(payload, "discussion")
        if not item or is_pull_request(item):
            return None
        repository = part(payload, "repository")
        name = repository.get("full_name")
        thread = thread_from_rest(item, name if isinstance(name, str) else None)
        if not thread.repo or not isinstance(thread.number, int):
            raise InputError(
                say("The event names no repository or no issue number; give the payload as GitHub sent it.")
            )
        comment = part(payload, "comment") or part(payload, "answer") or part(payload, "old_answer")
        return cls(
            action=str(payload.get("action")),
            repo=thread.repo,
            repo_url=Repo.parse(thread.url or thread.repo).url,
            thread=replace(thread, private=True) if repository.get("private") is True else thread,
            comment=comment_from_rest(comment) if comment else None,
            by_bot=any(user.get("type") == "Bot" for user in (part(payload, "sender"), part(item, "user"))),
        )

    @property
    def is_new_issue(self) -> bool:
        return self.action == "opened" and self.thread.kind == "issue" and self.comment is None

    def apply(self, store: Store) -> None:
        """Make the store's copy say what the event says. A late or repeated event undoes no later edit."""
        mirror = Mirror(store, self.repo, self.repo_url, private=self.thread.private or None)
        with store.transaction():
            if self.comment is None and self.action in ("deleted", "transferred"):
                mirror.delete(self.thread.number)
                return
            held, time = mirror.held(self.thread.number), self.thread.updated_at
            if not (held and held.updated_at and time and time < held.updated_at):
                mirror.put(self.thread, whole=False)
            if self.comment and (held := mirror.held(self.thread.number)):
                mirror.put(replace(held, comments=self._changed(self.comment, held.comments)), whole=True)

    def _changed(self, comment: Comment, comments: Sequence[Comment]) -> list[Comment]:
        if self.action == "deleted":
            return [each for each in comments if each.id != comment.id]
        if self.action == "unanswered":
            return [replace(each, accepted=False) for each in comments]
        return merge_comments([replace(comment, accepted=self.action == "answered")], comments)
