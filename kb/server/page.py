"""What the web page asks of the server: a search, with each answer as safe HTML."""

from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from kb.base import KnowledgeBase
from kb.display.printable import one_line, printable, shortened
from kb.display.wording import CHINESE, ENGLISH
from kb.home import Home
from kb.ids import is_url
from kb.results import Hit, Hits
from kb.server.schemas import Search
from kb.starter.searching import as_examples, starter_base

ANSWER_CHARS, ANSWER_LINES = 20_000, 400
_NEW_TAB = 'target="_blank" rel="noopener noreferrer nofollow"'


class _SafeHtml(RendererHTML):
    """With raw HTML off, only links and images can carry an address."""

    def link_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        url = str(tokens[idx].attrs["href"])
        return f'<a href="{escape(url)}" {_NEW_TAB}>' if is_url(url) else "<a>"

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """A link in its place: loading it would tell a stranger who is reading."""
        url, text = str(tokens[idx].attrs["src"]), escape(f"[{tokens[idx].content or 'image'}]")
        return f'<a href="{escape(url)}" {_NEW_TAB}>{text}</a>' if is_url(url) else text


_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}, renderer_cls=_SafeHtml)
_MARKDOWN.enable(["table", "strikethrough"]).disable("reference")  # see kb.display.markdown_tree


def to_html(markdown: str) -> str:
    body, was_cut = shortened(markdown, ANSWER_CHARS, ANSWER_LINES)
    return printable(_MARKDOWN.render(printable(body))) + ("<p>…</p>" if was_cut else "")


def search(base: KnowledgeBase, home: Home, arguments: Search) -> Hits:
    options: dict[str, Any] = arguments.options() | {"text": arguments.text} | {"explain": True}
    if not base.is_empty():
        return base.search(**options)
    with starter_base() as starter:
        return as_examples(starter.search(**options), home)


def _hit_view(hit: Hit) -> dict[str, Any]:
    texts = {"title": one_line(hit.title or hit.id), "snippet": one_line(hit.snippet)}
    return hit.to_dict() | texts | {"answer_html": hit.answer and to_html(hit.answer.body)}


def view(hits: Hits) -> dict[str, Any]:
    """The JSON that the page draws. It is not part of the API."""
    return hits.to_dict() | {"hits": [_hit_view(hit) for hit in hits], "words": {"en": ENGLISH, "zh": CHINESE}}
