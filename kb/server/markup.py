"""Untrusted Markdown as safe HTML, with the links that GitHub makes by itself."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from kb.display.quotes import MAX_URL_CHARS, layout_tag
from kb.ids import is_url
from kb.printable import one_line, printable, shortened
from kb.text.language import HAN

POST_CHARS, POST_LINES = 70_000, 2000  # more than a comment on GitHub may have
# The limit on all addresses of one text, since a long definition that is used many times multiplies the output.
_ADDRESS_CHARS = 200_000
_LOOK_BACK = 200  # characters before a `#` in which a repository's name is looked for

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
    """Make a link of `before`, which was already read as text, and `after`, which the parser is about to read."""
    state.pending = state.pending.removesuffix(before)
    state.push("link_open", "a", 1).attrs = {"href": url}
    state.push("text", "", 0).content = before + after
    state.push("link_close", "a", -1)
    state.pos += len(after)
    return True


def _bare_address(state: StateInline, silent: bool) -> bool:
    """The Markdown rule that links a web address in the text."""
    if silent or state.linkLevel or state.src[state.pos] != ":":
        return False
    scheme = _SCHEME.search(state.pending[-len("https") :])
    rest = scheme and _REST.match(state.src, state.pos, min(state.posMax, state.pos + MAX_URL_CHARS))
    if not (scheme and rest):
        return False
    after = rest[0].rstrip(".,:;!?*_~")
    return _link(state, scheme[0], after, scheme[0] + after)


def _thread_number(state: StateInline, silent: bool) -> bool:
    """The rule that links `#123` to the post's tracker. Most such numbers are pull requests, which no home holds."""
    if silent or state.linkLevel or not (number := _NUMBER.match(state.src, state.pos, state.posMax)):
        return False
    lead, tracker = _REPO.search(state.pending[-_LOOK_BACK:]), _ON_TRACKER.match(state.env.get("url") or "")
    if not (lead and tracker):
        return False
    return _link(state, lead[1] or "", number[0], f"{tracker[1]}/{lead[1] or tracker[2]}/issues/{number[1]}")


def _anchor(url: str, env: dict[str, Any]) -> str:
    env["spent"] = env.get("spent", 0) + len(url)
    if not is_url(url) or env["spent"] > _ADDRESS_CHARS:
        return "<a>"
    return f'<a href="{escape(url)}" target="_blank" rel="noopener noreferrer nofollow">'


class _SafeHtml(RendererHTML):
    """With raw HTML off, only links and images can carry an address."""

    def link_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        return _anchor(str(tokens[idx].attrs["href"]), env)

    def strong_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """Two underscores stay, since in a pasted traceback they belong to __init__.py."""
        return "__" if tokens[idx].markup == "__" else "<strong>"

    def strong_close(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        return "__" if tokens[idx].markup == "__" else "</strong>"

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """An image becomes a link, since loading it would tell a stranger who is reading."""
        return f"{_anchor(str(tokens[idx].attrs['src']), env)}[{escape(tokens[idx].content or 'image')}]</a>"


def _parser(preset: str, *rules: str) -> MarkdownIt:
    parser = MarkdownIt(preset, {"html": False, "breaks": True}, renderer_cls=_SafeHtml).enable(rules)
    parser.inline.ruler.after("text", "bare_address", _bare_address)
    parser.inline.ruler.after("text", "thread_number", _thread_number)
    return parser


_POST = _parser("commonmark", "table", "strikethrough")
_POST.inline.ruler.after("text", "layout_tag", layout_tag)
_SENTENCE = _parser("zero", "backticks")


def to_html(markdown: str, url: str | None = None) -> str:
    """`url` is where it was posted, which gives `#123` its meaning."""
    body, was_cut = shortened(markdown, POST_CHARS, POST_LINES)
    return printable(_POST.render(printable(body), {"url": url})) + ("<p>…</p>" if was_cut else "")


def sentence_html(text: str) -> str:
    """One of kb's own sentences, with its commands and addresses marked."""
    return str(_SENTENCE.renderInline(one_line(text)))
