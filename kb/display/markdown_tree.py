"""Parsing untrusted Markdown for the fronts that show it."""

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from kb.display.printable import printable

# HTML stays text. So do link definitions, since a long one that is used a thousand times multiplies the output.
_PARSER = MarkdownIt("commonmark", {"html": False}).disable("reference")
EMPHASIS = ("em_open", "em_close", "strong_open", "strong_close")


def parse_tree(markdown: str) -> SyntaxTreeNode:
    """The tree, with each mark of emphasis as a leaf: it alone can nest deeper than Python's stack."""
    tokens = _PARSER.parse(printable(markdown))
    waiting = list(tokens)
    while waiting:
        token = waiting.pop()
        waiting += token.children or ()
        if token.type in EMPHASIS:
            token.nesting = 0
    return SyntaxTreeNode(tokens)
