"""What is recovered from a page, before it becomes a thread."""

from dataclasses import dataclass, field
from datetime import datetime

from kb.errors import InputError
from kb.sources.shapes.dates import read_time
from kb.threads import Comment


@dataclass(frozen=True, kw_only=True)
class Conversation:
    title: str = ""
    url: str | None = None
    labels: list[str] = field(default_factory=list)
    posts: list[Comment]  # the opening post, then the comments


def time_or_none(words: str | None) -> datetime | None:
    """Pages say "last week" as often as they give a date."""
    try:
        return read_time(words)
    except InputError:
        return None
