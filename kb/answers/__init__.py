"""How a thread ended, and which comment resolved it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from kb.results import Answer, Resolution
from kb.text.replies import own_words
from kb.threads import Thread

VERSION = "0"


@dataclass(frozen=True)
class Outcome:
    resolution: Resolution
    fix_url: str | None = None
    answer: Answer | None = None
    original: str | None = None


def duplicate_target(thread: Thread) -> str | None:
    for comment in thread.comments:
        if thread.repo and (found := re.match(r"(?i)(?:closing as (?:a )?)?dup(?:e|licate)? of #(\d+)", comment.body)):
            return f"{thread.repo}#{found[1]}"
    return thread.duplicate_of


def may_have_answer(thread: Thread) -> bool:
    return bool(duplicate_target(thread) or resolve(thread, lambda ref: None).answer)


def resolve(thread: Thread, lookup: Callable[[str], Thread | None]) -> Outcome:
    target = duplicate_target(thread)
    original = lookup(target) if target else None
    others = [c for c in thread.comments if not c.is_bot and (not c.author or c.author != thread.author)]
    if others and not target and thread.state != "open":
        best = max(others, key=lambda c: (c.accepted, c.pinned, len(c.body)))
        answer = Answer(
            body=own_words(best.body),
            url=best.url or thread.url,
            author=best.author,
            kind="inferred",
            evidence="A model-written example; nobody has confirmed it." if thread.kind == "example" else "Inferred.",
            thread_id=thread.id,
        )
        return Outcome("answered", thread.fix_url, answer)
    if target and not original:
        return Outcome("duplicate")
    state: Resolution = "open" if thread.state == "open" else "closed" if thread.state else "unknown"
    return Outcome("fixed" if thread.fix_url else state, thread.fix_url, None, original.id if original else None)
