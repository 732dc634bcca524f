"""Records that are no thread: what they hold, or else what to tell the user."""

from collections.abc import Mapping
from typing import Any

from kb.display.catalogue import say
from kb.sources.files.json_values import BESIDE_KEYS, LIST_KEYS
from kb.sources.shapes.unread import flag

MAX_ENVELOPES = 6  # a GraphQL response has five around each issue
_KEYS = (*LIST_KEYS, "repository", "search", "edges", "node", "row", "topic_list", "post_stream", "posts", "notes")


def _holds_objects(value: Any) -> bool:
    return bool(value) and (isinstance(value, Mapping) or (isinstance(value, list) and isinstance(value[0], Mapping)))


def contents(envelope: Any) -> list[Any] | None:
    """The records inside an API's response, or inside an object that keys them by number."""
    if not isinstance(envelope, Mapping):
        return envelope if isinstance(envelope, list) else None
    known = [envelope[key] for key in _KEYS if isinstance(envelope.get(key), list | Mapping)]
    if known and (any(known) or not any(map(_holds_objects, envelope.values()))):
        inside: Any = next(filter(None, known), [])
        # One file may hold the issues and, beside them, their comments.
        beside = [more for key in BESIDE_KEYS if isinstance(more := envelope.get(key), list) and more is not inside]
        return (inside if isinstance(inside, list) else [inside]) + beside
    if envelope and all(key.isdecimal() and isinstance(value, Mapping) for key, value in envelope.items()):
        return list(envelope.values())
    # Under a name of the program's own, provided that no text stands beside them.
    inner = [value for value in envelope.values() if _holds_objects(value)]
    if not inner or any(isinstance(value, str) and " " in value for value in envelope.values()):
        return None
    return [value for value in inner if isinstance(value, list)] or inner


def advice_for(record: Mapping[str, Any]) -> str | None:
    """The flags that would make a thread of a record: its first text as the title, and its longest as the body."""
    texts = {
        name: value for name, value in record.items() if name and isinstance(value, str) and "://" not in value[:10]
    }
    worded = [name for name, value in texts.items() if sum(map(str.isalpha, value[:200])) * 2 > len(value[:200])]
    if not worded:
        return None
    body = max(worded[1:], key=lambda name: len(texts[name]), default=None)
    return flag("title", worded[0]) + (f" {flag('body', body)}" if body else "")


def why_unknown(record: Any) -> str:
    if not isinstance(record, Mapping):
        return say("{value!r} is not an object with an issue's fields.", value=str(record)[:40])
    names = ", ".join(repr(str(name)[:30]) for name in list(record)[:8]) or "-"
    if flags := advice_for(record):
        return say("No known shape has these fields ({names}); name them, as in {flags}", names=names, flags=flags)
    return say("None of these fields ({names}) holds text; export the issues with their titles and text.", names=names)
