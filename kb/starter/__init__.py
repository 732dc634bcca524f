"""Model-written example threads, searched while a home is still empty."""

import tomllib
from importlib.resources import files

from kb.threads import Comment, Thread

_FILES = ("english.toml", "chinese.toml")


def threads() -> list[Thread]:
    """The examples: each is a problem and one reply that fixes it. They have no address, author or date."""
    return [
        Thread(
            id=f"starter/{name}",
            kind="example",
            title=entry["title"],
            body=entry["problem"].strip(),
            labels=("model-written",),
            comments=(Comment(body=entry["fix"].strip()),),
        )
        for file in _FILES
        for name, entry in tomllib.loads(files(__name__).joinpath(file).read_text(encoding="utf-8")).items()
    ]
