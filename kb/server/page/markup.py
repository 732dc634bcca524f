"""Untrusted Markdown as safe HTML."""

from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from kb.display.printable import one_line, printable, shortened
from kb.ids import is_url
from kb.server.page.links import bare_address, thread_number

POST_CHARS, POST_LINES = 70_000, 2000  # more than a comment on GitHub may have
# All addresses of one text together: a long definition that is used a thousand times would multiply the output.
_ADDRESS_CHARS = 200_000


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
        """A link in its place: loading it would tell a stranger who is reading."""
        return f"{_anchor(str(tokens[idx].attrs['src']), env)}[{escape(tokens[idx].content or 'image')}]</a>"


def _parser(preset: str, *rules: str) -> MarkdownIt:
    parser = MarkdownIt(preset, {"html": False, "breaks": True}, renderer_cls=_SafeHtml).enable(rules)
    parser.inline.ruler.after("text", "bare_address", bare_address)
    parser.inline.ruler.after("text", "thread_number", thread_number)
    return parser


_POST = _parser("commonmark", "table", "strikethrough")
_SENTENCE = _parser("zero", "backticks")


def to_html(markdown: str, url: str | None = None) -> str:
    """`url` is where it was posted, which gives `#123` its meaning."""
    body, was_cut = shortened(markdown, POST_CHARS, POST_LINES)
    return printable(_POST.render(printable(body), {"url": url})) + ("<p>…</p>" if was_cut else "")


def sentence_html(text: str) -> str:
    """One of kb's own sentences, with its commands and addresses marked."""
    return str(_SENTENCE.renderInline(one_line(text)))
