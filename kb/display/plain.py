"""Untrusted Markdown as plain text, for chats that render none."""

from collections.abc import Iterator

from markdown_it.tree import SyntaxTreeNode

from kb.display.markdown_tree import parse_tree
from kb.display.printable import printable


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


def _blocks(parent: SyntaxTreeNode, image_word: str) -> Iterator[str]:
    for node in parent.children:
        if node.type in ("fence", "code_block"):
            yield from (f"  {line}" for line in node.content.rstrip("\n").split("\n"))
        elif node.type in ("paragraph", "heading"):
            opens_item = parent.type == "list_item" and node.previous_sibling is None
            marker = "" if not opens_item else f"{parent.info}. " if parent.info else "- "
            yield marker + "".join(_inline(node.children[0], image_word))
        else:
            yield from _blocks(node, image_word)


def indented(markdown: str, image_word: str) -> str:
    """Every line is indented, so that none can pass for kb's own."""
    lines = printable("\n".join(_blocks(parse_tree(markdown), image_word))).split("\n")
    return "\n".join(f"  {line}".rstrip() for line in lines)
