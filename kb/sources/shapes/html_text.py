"""Turning a post that its site gives as HTML into Markdown. Its libraries are slow to load, so import it late."""

import warnings

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from markdownify import MarkdownConverter

from kb.errors import InputError
from kb.language import say

_MAX_NUMBERED_ITEMS = 200  # markdownify counts a list from its start again for each item
_MARKDOWN = MarkdownConverter(heading_style="ATX", bullets="-", escape_asterisks=False, escape_underscores=False)
# What Discourse draws around a quotation and below an image: the parent's tag, and the class to drop inside it.
_TRIMMINGS = {"aside": "title", "a": "meta"}


def parsed(markup: str) -> BeautifulSoup:
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        return BeautifulSoup(markup, "lxml")


def markdown_of(element: Tag) -> str:
    element.name = "div"  # GitHub lays a post out as a table of one cell
    for each in element.find_all(["ol", "div"]):
        if each.name == "ol" and len(each.contents) > _MAX_NUMBERED_ITEMS:
            each.name = "ul"
        elif each.parent and _TRIMMINGS.get(each.parent.name, "") in each.get_attribute_list("class"):
            each.clear()
    return str(_MARKDOWN.convert_soup(element)).strip()


def from_html(markup: str) -> str:
    try:
        return markdown_of(parsed(f"<div>{markup}</div>"))
    except RecursionError:
        raise InputError(say("A post's HTML is nested too deeply.")) from None
