"""How to treat a site that a URL names."""

import os

from kb.ids import host_of, is_url, origin_of

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def is_named_in(variable: str, url: str) -> bool:
    """Whether the user named this very site, scheme and port included. A bare host means https."""
    named = os.environ.get(variable, "").strip()
    return bool(named) and origin_of(named if is_url(named) else f"https://{named}") == origin_of(url)


def spacing_for(url: str, seconds: float) -> float:
    """Other people's servers are asked at a polite pace; one on this machine is the user's own."""
    return 0.0 if host_of(url) in _LOOPBACK else seconds
