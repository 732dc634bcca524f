"""Threads and comments as the store keeps them. None always means "the source did not say"."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime
from typing import Any, Self

from kb.errors import InputError
from kb.ids import id_from_url, is_elsewhere, repo_of, to_repo
from kb.language import say
from kb.limits import MAX_THREAD_CHARS

PAGE_KINDS = ("page", "faq")  # threads that were read from a page: the page itself, or one of its questions


def to_time(value: datetime | date | str | None) -> datetime | None:
    """A UTC time from a datetime or ISO 8601 text. A time without a zone is taken as UTC."""
    if value is None or value == "":
        return None
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())
        return time.replace(tzinfo=UTC) if time.tzinfo is None else time.astimezone(UTC)
    except (ValueError, OverflowError):
        message = say("{value!r} is not a date; write it as 2024-05-31 or 2024-05-31T08:00:00Z.", value=str(value)[:40])
        raise InputError(message) from None


def time_text(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return time_text(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.to_dict() if hasattr(value, "to_dict") else value


@dataclass(frozen=True, kw_only=True)
class _Post:
    """The fields that a thread and a comment share."""

    body: str = ""
    url: str | None = None
    author: str | None = None
    association: str | None = None  # GitHub's author_association, in capitals
    reactions: Mapping[str, int] = field(default_factory=dict, hash=False)  # by REST name: "+1", "heart", ...
    created_at: datetime | None = None
    updated_at: datetime | None = None

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _tidy(self, texts: Sequence[str]) -> None:
        """Bring the fields to one form, so that equal content compares equal whatever its source."""
        for name in ("body", "url", "author", "association", *texts):
            value = getattr(self, name)
            if value is not None and not isinstance(value, str):
                raise InputError(f"A {type(self).__name__.lower()}'s {name} must be text, not {type(value).__name__}.")
            if value and not value.isascii():
                # JSON can carry half a surrogate pair, which no file or database can hold.
                value = value.encode("utf-8", "replace").decode()
            self._set(name, value or None)
        self._set("body", (self.body or "").replace("\r\n", "\n"))
        self._set("association", self.association and self.association.upper())
        self._set("reactions", {name: count for name, count in sorted((self.reactions or {}).items()) if count})
        self._set("created_at", to_time(self.created_at))
        self._set("updated_at", to_time(self.updated_at))

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        return {each.name: _plain(getattr(self, each.name)) for each in fields(self)}


@dataclass(frozen=True, kw_only=True)
class Comment(_Post):
    """One comment. Times may be given as ISO text."""

    id: str | None = None
    reply_to: str | None = None  # the id of the discussion comment that this one replies to
    is_bot: bool = False
    accepted: bool = False
    pinned: bool = False
    hidden: str | None = None  # why a maintainer minimised it, in lower case

    def __post_init__(self) -> None:
        if isinstance(self.id, int):
            self._set("id", str(self.id))
        self._tidy(("id", "reply_to", "hidden"))
        for mark in ("is_bot", "accepted", "pinned"):
            self._set(mark, bool(getattr(self, mark)))


@dataclass(frozen=True, kw_only=True)
class Correction:
    """A person's choice of a thread's answer: one of its comments, a text of their own, or none."""

    kind: str  # "comment", "text" or "none"
    comment: Comment | None = None  # as it read when it was chosen, so that its deletion loses nothing
    made_at: datetime | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "made_at", to_time(self.made_at))
        has_text = isinstance(self.comment, Comment) and self.comment.body.strip()
        is_valid = (self.kind in ("comment", "text") and has_text) or (self.kind == "none" and self.comment is None)
        if not is_valid:
            raise InputError("A correction is of the kind 'comment' or 'text' and has a comment, or is 'none'.")

    def answer_in(self, thread: "Thread") -> Comment | None:
        """The chosen answer. While the thread still shows that comment, this is its current text, with any edits."""
        chosen = self.comment
        if chosen is None or self.kind != "comment":
            return chosen
        mine = (chosen.id, chosen.url, chosen.author)
        twins = [each for each in thread.comments if (each.id, each.url, each.author) == mine]
        is_shown = (chosen.id or chosen.url) and len(twins) == 1 and twins[0].body.strip()
        return twins[0] if is_shown else chosen

    def to_dict(self) -> dict[str, Any]:
        return {each.name: _plain(getattr(self, each.name)) for each in fields(self)}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        comment = values.get("comment")
        return cls(**{**values, "comment": Comment(**comment) if comment else None})


@dataclass(frozen=True, kw_only=True)
class Thread(_Post):
    """An issue, a discussion or a page. A title or a body is enough; times may be given as ISO text.

    Without an `id`, one is made from `url`, from `repo` and `number`, or else from the text.
    """

    id: str = ""
    repo: str | None = None
    number: int | str | None = None
    kind: str = "issue"  # "issue", "discussion", "page", "faq" (one entry) or "answer" (a project's own, to an error)
    title: str = ""
    state: str | None = None  # "open" or "closed"
    state_reason: str | None = None  # "completed", "not_planned", "duplicate", ...
    closed_at: datetime | None = None
    closed_by: str | None = None
    labels: Sequence[str] = ()
    duplicate_of: str | None = None  # the id of the original, where the tracker marks one
    fix_url: str | None = None  # the pull request or commit that closed it
    comment_count: int | None = None  # as the tracker counts them: more than `comments` holds when text is missing
    comments: Sequence[Comment] = ()
    correction: Correction | None = None  # see `KnowledgeBase.answer`
    private: bool = False  # its tracker does not show it to everyone
    live: bool = False  # only a live search brought it: nobody synced or imported it

    def __post_init__(self) -> None:
        self._tidy(("id", "repo", "kind", "title", "state", "state_reason", "closed_by", "duplicate_of", "fix_url"))
        self._set("title", (self.title or "").strip())
        self._set("kind", self.kind or "issue")
        self._set("state", self.state and self.state.lower())
        self._set("state_reason", self.state_reason and self.state_reason.lower())
        self._set("closed_at", to_time(self.closed_at))
        labels = [self.labels] if isinstance(self.labels, str) else self.labels or ()
        self._set("labels", tuple(dict.fromkeys(str(label).encode("utf-8", "replace").decode() for label in labels)))
        self._set("comments", tuple(self.comments or ()))
        self._set("private", bool(self.private))
        self._set("live", bool(self.live))
        self._check()
        self._identify()

    def _check(self) -> None:
        if not self.title and not self.body.strip():
            raise InputError("A thread needs a title or a body.")
        if self.state not in (None, "open", "closed"):
            raise InputError(f"A thread's state is 'open', 'closed' or None, not {self.state!r}.")
        if not all(isinstance(comment, Comment) for comment in self.comments):
            raise InputError("A thread's comments must be Comment objects.")
        if not isinstance(self.correction, Correction | None):
            raise InputError("A thread's correction must be a Correction object; `KnowledgeBase.answer` makes one.")
        if len(self.title) + len(self.body) + sum(len(comment.body) for comment in self.comments) > MAX_THREAD_CHARS:
            raise InputError(f"A thread may hold {MAX_THREAD_CHARS:,} characters; shorten or split this one.")

    def _identify(self) -> None:
        """Fill in whichever of the id, the repository and the number were not given."""
        thread_id = self.id or (self.url and id_from_url(self.url))
        if not thread_id and self.repo and self.number is not None:
            thread_id = f"{self.repo}#{self.number}"
        if not thread_id:
            content = self.url or f"{self.repo}\0{self.title}\0{self.body}"
            thread_id = "thread-" + hashlib.sha256(content.encode()).hexdigest()[:12]
        self._set("id", thread_id)
        number = self.number
        if repo := repo_of(thread_id):
            self._set("repo", self.repo or repo)
            number = thread_id.rpartition("#")[2] if number is None else number
        is_digits = isinstance(number, str) and number.isdecimal() and len(number) < 18
        self._set("number", int(str(number)) if is_digits else number)

    def may_publish(self, named: Iterable[str] = ()) -> bool:
        """Whether it may go into a pack, a FAQ or a public reply, given the repositories that the user `named`.

        A private thread, or one that only a live search brought, may do so only if its repository was named.
        """
        if not (self.private or self.live):
            return True
        repo = (self.repo or "").lower()
        refs = [named] if isinstance(named, str) else named
        return bool(repo) and any(to_repo(ref).lower() == repo and not is_elsewhere(ref, self.url) for ref in refs)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values; `correction`, `private` and `live` only where they are set."""
        values = super().to_dict()
        return {name: value for name, value in values.items() if value or name not in ("correction", "private", "live")}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        comments = [Comment(**comment) for comment in values.get("comments", ())]
        correction = Correction.from_dict(values["correction"]) if values.get("correction") else None
        return cls(**{**values, "comments": comments, "correction": correction})
