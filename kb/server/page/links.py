"""Markdown rules for what GitHub links by itself: bare addresses, and `#123` or `owner/repo#123`."""

import re

from markdown_it.rules_inline import StateInline

from kb.text.language import HAN

MAX_URL_CHARS = 2000
_LOOK_BACK = 200

_SCHEME = re.compile(r"(?i)https?$")
_PLAIN = r"A-Za-z0-9\-._~:/?#@!$&*+,;=%"
# Chinese has no space to end an address. After a letter or digit it is the sentence going on; after a separator it is
# a name in the path. linkify-it takes in both, with the Chinese punctuation.
_RUN = rf"(?:[{_PLAIN}]|(?<=[/#=_+(\[-])[{HAN}][{HAN}A-Za-z0-9]*+)"
_REST = re.compile(rf"://[A-Za-z0-9\[](?:{_RUN}|\({_RUN}*+\)|\[{_RUN}*+\])*+")
_REPO = re.compile(r"(?a)(?:^|[^\w/&.#-])([\w.-]+/[\w.-]+)?\Z")
_NUMBER = re.compile(r"(?a)#([1-9]\d{0,6})\b")
_ON_TRACKER = re.compile(r"(https?://[^/]+)/([\w.-]+/[\w.-]+)/(?:issues|discussions|pull)/\d")


def _link(state: StateInline, before: str, after: str, url: str) -> bool:
    """`before` was already read as text, and `after` is at the reader's position."""
    state.pending = state.pending.removesuffix(before)
    state.push("link_open", "a", 1).attrs = {"href": url}
    state.push("text", "", 0).content = before + after
    state.push("link_close", "a", -1)
    state.pos += len(after)
    return True


def bare_address(state: StateInline, silent: bool) -> bool:
    if silent or state.linkLevel or state.src[state.pos] != ":":
        return False
    scheme = _SCHEME.search(state.pending[-len("https") :])
    rest = scheme and _REST.match(state.src, state.pos, min(state.posMax, state.pos + MAX_URL_CHARS))
    if not (scheme and rest):
        return False
    after = rest[0].rstrip(".,:;!?*_~")
    return _link(state, scheme[0], after, scheme[0] + after)


def thread_number(state: StateInline, silent: bool) -> bool:
    """To the tracker of `env["url"]`, since most numbers are of pull requests, which no home holds."""
    if silent or state.linkLevel or not (number := _NUMBER.match(state.src, state.pos, state.posMax)):
        return False
    lead, tracker = _REPO.search(state.pending[-_LOOK_BACK:]), _ON_TRACKER.match(state.env.get("url") or "")
    if not (lead and tracker):
        return False
    return _link(state, lead[1] or "", number[0], f"{tracker[1]}/{lead[1] or tracker[2]}/issues/{number[1]}")
