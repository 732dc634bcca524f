"""Quoting untrusted Markdown, as Markdown or as plain text.

It is parsed and written out again from a short list of parts, so no HTML, image or unclosed block survives.
`inert` also disarms what GitHub acts on: mentions, references and links to its threads.
"""

import re
from collections.abc import Iterator
from html import unescape
from itertools import groupby
from urllib.parse import quote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode

from kb.display.excerpt import LAYOUT_TAG
from kb.ids import host_of, is_url
from kb.printable import printable

MAX_URL_CHARS = 2000
_EMPHASIS = ("em_open", "em_close", "strong_open", "strong_close")
_CODE = ("fence", "code_block")
_BARE_URL = re.compile(r"(https?://[\w\-.~:/?#@!$&*+,;=%]*[\w/=#-])", re.ASCII | re.IGNORECASE)
# An underscore inside a word is no emphasis; "!" at the end could make the next link an image.
_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w{1,32};)|!$")
_TAG_START = re.compile(r"<(?=[A-Za-z/!?]|$)")
_BLOCK_START = re.compile(r"^[#>+=:-]")
# Each ends where a zero-width space stops GitHub from seeing a mention, a reference or a link.
_TRIGGER = re.compile(r"(?<![a-z0-9])@|#(?=\d)|gh-(?=\d)|www(?=\.)|:(?=//)", re.ASCII | re.IGNORECASE)


def layout_tag(state: StateInline, silent: bool) -> bool:
    """A Markdown rule for the HTML with which people lay out a comment: images become images, and the rest goes."""
    tag = LAYOUT_TAG.match(state.src, state.pos, state.posMax)
    if tag is None:
        return False
    if tag["image"] and not silent:
        state.push("image", "img", 0).attrs = {"src": unescape(tag["image"])}
    elif tag["line"] and not silent:
        state.push("hardbreak", "br", 0)
    state.pos = tag.end()
    return True


# Link definitions stay text, since a long one that is used a thousand times multiplies the output.
_PARSER = MarkdownIt("commonmark", {"html": False}).disable("reference")
_PARSER.inline.ruler.after("text", "layout_tag", layout_tag)


def _tree(markdown: str) -> SyntaxTreeNode:
    """The syntax tree. Marks of emphasis become leaves, because they could nest deeper than Python's stack."""
    tokens = _PARSER.parse(printable(markdown))
    waiting = list(tokens)
    while waiting:
        token = waiting.pop()
        waiting += token.children or ()
        if token.type in _EMPHASIS:
            token.nesting = 0
    return SyntaxTreeNode(tokens)


def escaped(text: str, inert: bool) -> str:
    """Markdown that shows `text` as it is, on one line."""
    text = printable(text).replace("\n", " ")
    if inert:
        text = _TRIGGER.sub("\\g<0>\u200b", text)
    return _TAG_START.sub("&lt;", _SYNTAX.sub(r"\\\g<0>", text))


def _target(url: str | None, inert: bool) -> str | None:
    """`url` in a form that is safe in a link, or None. GitHub adds no back-link for redirect.github.com."""
    if not url or len(url) > MAX_URL_CHARS or not is_url(url):
        return None
    # A backslash or an entity would be decoded later, and could change the host that we are about to check.
    url = re.sub(r"&(?=#?\w{1,32};)", "%26", quote(printable(url), safe="%/:?#@!$&*+,;="))
    if (host := host_of(url)) is None or "%" in host:
        return None
    if inert and host.rstrip(".") == "github.com":
        return urlsplit(url)._replace(scheme="https", netloc="redirect.github.com").geturl()
    return url


def link(text: str, url: str | None, inert: bool) -> str:
    """A link, or only its text when `url` is no web address."""
    target = _target(url, inert)
    return f"[{escaped(text, inert)}]({target})" if target else escaped(text, inert)


def _ticks(code: str, at_least: int) -> str:
    """A run of backticks that is longer than any in the code."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", code))])


def _plain(node: SyntaxTreeNode) -> str:
    return "".join(_plain(child) for child in node.children) if node.children else node.content


def _parts(node: SyntaxTreeNode, image_word: str, inert: bool) -> Iterator[tuple[bool, str]]:
    """A paragraph's parts, each with whether it is finished Markdown. The others are still to be escaped."""
    for child in node.children:
        if child.type in ("softbreak", "hardbreak"):
            yield True, "\n"
        elif child.type == "code_inline":
            ticks = _ticks(child.content, 1)
            yield True, f"{ticks} {child.content} {ticks}" if "`" in child.content else f"`{child.content}`"
        elif child.type in ("link", "image"):
            url = str(child.attrs.get("href") or child.attrs.get("src"))
            text = image_word if child.type == "image" else _plain(child) or image_word
            yield (True, link(text, url, inert)) if _target(url, inert) else (False, text)
        elif child.type in _EMPHASIS:
            yield "*" in child.markup, child.markup  # underscores are more often __init__.py than emphasis
        elif child.content:
            yield False, child.content


def _with_links(text: str, inert: bool) -> str:
    pieces = _BARE_URL.split(text)
    for number, piece in enumerate(pieces):
        target = _target(piece, inert) if number % 2 else None  # every second piece is a URL
        pieces[number] = f"<{target}>" if target else escaped(piece, inert)
    return "".join(pieces)


def _paragraph(node: SyntaxTreeNode, image_word: str, inert: bool) -> str:
    # Neighbouring texts are escaped as one, or a dropped link between them could join them into a mention.
    pieces = []
    for is_finished, group in groupby(_parts(node.children[0], image_word, inert), key=lambda part: part[0]):
        text = "".join(text for _, text in group)
        # A text with nothing printable still has to keep two code spans apart.
        pieces.append(text if is_finished else _with_links(text, inert) or " ")
    lines = "".join(pieces).split("\n")
    return "\n".join(_BLOCK_START.sub(r"\\\g<0>", line.strip()) for line in lines if line.strip())


def _leaves(parent: SyntaxTreeNode) -> Iterator[tuple[str, SyntaxTreeNode]]:
    """The paragraphs and blocks of code, however they are nested, each after the marker of the item that it opens."""
    for node in parent.children:
        if node.type not in (*_CODE, "paragraph", "heading"):
            yield from _leaves(node)
        elif parent.type == "list_item" and node.previous_sibling is None:
            yield (f"{parent.info}. " if parent.info else "- "), node
        else:
            yield "", node


def _blocks(markdown: str, image_word: str, inert: bool) -> Iterator[str]:
    """The blocks, none nested in another, since only a fence in the first column is a fence to every renderer."""
    for marker, node in _leaves(_tree(markdown)):
        if node.type in _CODE:
            fence = _ticks(node.content, 3)
            language = node.info.strip() if node.info.strip().isalnum() else ""
            code = node.content.rstrip("\n")
            yield f"{fence}{language}\n{code}\n{fence}"
        else:
            yield marker + _paragraph(node, image_word, inert)


def quoted(markdown: str, image_word: str, inert: bool) -> str:
    """`markdown` as a block quote that it cannot leave. Images become links that read `image_word`."""
    lines = "\n\n".join(filter(None, _blocks(markdown, image_word, inert))).split("\n")
    return "\n".join(f"> {line}" if line else ">" for line in lines)


def _inline(node: SyntaxTreeNode, image_word: str) -> Iterator[str]:
    for child in node.children:
        if child.type in ("softbreak", "hardbreak"):
            yield "\n"
        elif child.type == "image":
            yield f"{image_word}: {child.attrs['src']} "
        elif child.type == "link":
            text, url = "".join(_inline(child, image_word)), child.attrs["href"]
            yield text if child.markup == "autolink" or text == url else f"{text} ( {url} )"
        elif child.markup != "**":  # the other marks of emphasis as often as not belong to __init__.py or *args
            yield child.content or child.markup


def _plain_blocks(markdown: str, image_word: str) -> Iterator[str]:
    for marker, node in _leaves(_tree(markdown)):
        if node.type in _CODE:
            yield from (f"  {line}" for line in node.content.rstrip("\n").split("\n"))
        else:
            yield marker + "".join(_inline(node.children[0], image_word))


def indented(markdown: str, image_word: str) -> str:
    """Plain text, for chats that render no Markdown. Every line is indented, so that none can pass for kb's own."""
    lines = printable("\n".join(_plain_blocks(markdown, image_word))).split("\n")
    return "\n".join(f"  {line}".rstrip() for line in lines)
