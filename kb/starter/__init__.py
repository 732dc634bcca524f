"""Model-written example threads, for a home that is still empty or has nothing on a common error."""

import tomllib
from functools import cache
from pathlib import Path

from kb.threads import Comment, Thread

PREFIX = "starter/"
_FILES = ("english.toml", "chinese.toml")


@cache
def threads() -> list[Thread]:
    """The examples: each is a problem and one reply that fixes it. They have no address, author or date."""
    return [
        Thread(
            id=PREFIX + name,
            kind="example",
            title=entry["title"],
            body=entry["problem"].strip(),
            labels=("model-written",),
            comments=(Comment(body=entry["fix"].strip()),),
        )
        for file in _FILES
        for name, entry in tomllib.loads(Path(__file__).with_name(file).read_text(encoding="utf-8")).items()
    ]
