"""Reading a saved HTML page: as the posts that its markup shows, or as Markdown in which to look for a FAQ."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

from bs4 import BeautifulSoup, Tag

from kb.errors import InputError
from kb.ids import is_url
from kb.language import say
from kb.sources.pages.plain import ROLES, Conversation, clean_title, read_plain, time_or_none
from kb.sources.shapes.html_text import markdown_of, parsed
from kb.sources.shapes.rest import comment_from_rest, comment_to_rest
from kb.sources.shapes.values import Record, objects
from kb.sources.streams import FileError
from kb.threads import Comment

# GitHub's markup, Stack Exchange's, Discourse's, GitLab's, then the usual names. A page may use several.
_BODIES = (
    ".comment-body, .markdown-body, .js-post-body, .post-text, .cooked, .description .md, .note-text, [itemprop=text], "
    ".post-body, .post-content, .comment-content, .comment-text"
)
# Each of these lists is tried in order.
_TITLES = (".js-issue-title", "[data-testid=issue-title]", "#question-header h1", "main h1, article h1", "h1", "title")
_AUTHORS = (
    "a.author",
    "[data-testid=issue-body-header-author], [data-testid=avatar-link]",
    "[itemprop=author] [itemprop=name]",
    ".author, .username, .user-details a, [rel=author], [itemprop=author]",
)
_BADGES = ".Label, [data-testid=comment-author-association]"
_ACCEPTED = {"accepted-answer", "acceptedAnswer"}
_HIDDEN = ["script", "style", "noscript", "template", "svg", "button", "textarea", "select", "nav", "footer"]
MAX_TAGS = 400_000  # each costs about 0.1 ms and some memory
_SAVED_FROM = re.compile(r"saved from url=\(\d+\)(\S+)")
_HEAD_CHARS = 2000  # a browser notes the address at the very top

_HEADINGS = ["h1", "h2", "h3", "h4", "h5", "h6"]
_UNSEEN = (
    "script, style, noscript, template, svg, nav, footer, head, [role=navigation], .toc, .sphinxsidebar, "
    ".headerlink, .hash-link, .header-anchor"
)
_QUESTIONS = (
    "dt, summary, .question, .faq-question, .faq-q, [itemtype$=Question] > [itemprop=name], "
    "button[aria-expanded], button[aria-controls], .accordion-button, .accordion-header, .accordion-title"
)
_NEAR = 12  # elements between an anchor and its question


def _words(scope: Tag, selectors: tuple[str, ...]) -> str:
    found = (each.get_text().split() for selector in selectors for each in scope.css.iselect(selector))
    return " ".join(next(filter(None, found), []))


def _bodies(soup: BeautifulSoup) -> list[Tag]:
    found = [each for each in soup.select(_BODIES) if not each.find_parent("form")]
    # One that holds several others is a frame around posts, and one inside another is a part of that post.
    inside = Counter(id(parent) for each in found for parent in each.parents)
    marked = {id(each) for each in found if inside[id(each)] < 2}
    return [each for each in found if id(each) in marked and marked.isdisjoint(map(id, each.parents))]


def _post(body: Tag, frame: Tag) -> Comment:
    """`frame` is the widest element around `body` that holds no other post."""
    is_remark = body.find_parent(class_="comments") and body.select_one(".comment-copy")  # on an answer
    is_accepted = not is_remark and any(
        _ACCEPTED & {*each.get_attribute_list("class"), each.get("itemprop")} for each in (*body.parents, body)
    )
    text = markdown_of(body.select_one(".comment-copy") or body)  # Stack Exchange signs a comment inside its body
    signed = _words(body, (".comment-user",))
    body.clear()  # names and times inside the text are not the post's own
    time = frame.select_one("[datetime]")
    badges = [each.get_text().strip().lower() for each in frame.select(_BADGES)]
    return Comment(
        body=text,
        author=signed or _words(frame, _AUTHORS).removeprefix("@"),
        created_at=time_or_none(str(time["datetime"])) if time else None,
        association=next((badge for badge in badges if badge in ROLES), None),
        is_bot="bot" in badges,
        accepted=is_accepted,
    )


def _marked_posts(soup: BeautifulSoup) -> list[Comment]:
    bodies = _bodies(soup)
    inside = Counter(id(parent) for body in bodies for parent in body.parents)
    frames = [[body, *(each for each in body.parents if inside[id(each)] == 1)][-1] for body in bodies]
    return [_post(body, frame) for body, frame in zip(bodies, frames, strict=True)]


def _objects_in(value: Any) -> Iterator[Record]:
    """Every object in a JSON value, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for inner in reversed(value):
            yield from _objects_in(inner)


def _embedded(soup: BeautifulSoup) -> Conversation | None:
    """GitHub's newer pages carry the issue as JSON, and draw most of it only in a browser."""
    for script in soup.find_all("script", type="application/json"):
        with suppress(ValueError, RecursionError, InputError):
            for issue in _objects_in(json.loads(script.get_text())):
                if isinstance(issue.get("title"), str) and "body" in issue and "frontTimelineItems" in issue:
                    events = objects(issue["frontTimelineItems"]) + objects(issue.get("backTimelineItems"))
                    said = [issue, *(event for event in events if event.get("__typename") == "IssueComment")]
                    posts = dict.fromkeys(comment_from_rest(comment_to_rest(post)) for post in said)
                    return Conversation(title=issue["title"], posts=list(posts))
    return None


def _address(soup: BeautifulSoup, markup: str) -> str | None:
    tags = soup.select("link[rel=canonical], meta[property='og:url']")
    urls = [str(tag.get("href") or tag.get("content")) for tag in tags] + _SAVED_FROM.findall(markup[:_HEAD_CHARS])
    return next(filter(is_url, urls), None)


def _from_text(soup: BeautifulSoup, title: str) -> Conversation:
    """Where the markup shows no posts, the page's main text is read like a plain page."""
    content = soup.select_one("main, [role=main]") or soup.body or soup
    for element in content.select("h1, title, aside"):
        if element.name != "h1" or clean_title(element.get_text()) == title:
            element.extract()
    for header in content.find_all("header", recursive=False):
        header.extract()
    text = markdown_of(content)
    if not text:
        return Conversation(posts=[Comment()])
    page = read_plain(f"# {title}\n\n{text}" if title else text)
    return replace(page, title=title or page.title)


def _read(markup: str) -> Conversation:
    soup = parsed(markup)
    url, embedded = _address(soup, markup), _embedded(soup)
    for element in soup.find_all(_HIDDEN):
        element.clear()
    title = clean_title(_words(soup, _TITLES))
    posts = _marked_posts(soup)
    if embedded and len(embedded.posts) >= len(posts):
        return replace(embedded, url=url)
    page = Conversation(title=title, posts=posts) if posts else _from_text(soup, title)
    return replace(page, url=url or page.url)


def read_html(markup: str) -> Conversation:
    if markup.count("<") > MAX_TAGS:
        raise FileError(say("has more than {limit:,} HTML tags; save the page as text.", limit=MAX_TAGS))
    try:
        return _read(markup)
    except RecursionError:
        raise FileError(say("is HTML that is nested too deeply; save the page as text.")) from None


def _anchor(element: Tag) -> str | None:
    """The element's own id, or one inside it, or one that stands before it with no text between."""
    before = takewhile(lambda each: isinstance(each, Tag) or not str(each).strip(), element.previous_elements)
    near = (element, *islice(element.descendants, _NEAR), *islice(before, _NEAR))
    names = (each.get("id") or (each.name == "a" and each.get("name")) for each in near if isinstance(each, Tag))
    return next((str(name) for name in names if name), None)


def _as_heading(element: Tag) -> None:
    if element.find_parent(_HEADINGS) or element.find(_HEADINGS) or not element.get_text().strip():
        return
    for block in reversed(element.find_all("pre")):  # the error that the question quotes
        element.insert_after(block.extract())
    for inner in element.find_all(["td", "p", "div"]):
        inner.name = "span"
    element.name = "h6"


def to_markdown(markup: str) -> str:
    """The page's main text, in which whatever may be a question is a heading, with its anchor as "{#name}"."""
    soup = parsed(markup)
    content = soup.select_one("[role=main], main, .markdown-body") or soup
    for element in content.select(_UNSEEN):
        element.extract()
    for element in content.select(_QUESTIONS):
        _as_heading(element)
    for table in content.find_all("table"):
        if table.find([*_HEADINGS, "pre", "table"]):  # it lays out the page, and Markdown's cells hold one line
            for element in (table, *table.find_all(["tbody", "tr", "td"])):
                element.name = "div"
    for element in content.find_all(["dd", "button"]):
        element.name = "div" if element.name == "dd" else "span"
    for element in content.select("h1, h2, h3, h4, h5, h6, p:has(> b:only-child), p:has(> strong:only-child)"):
        if element.name == "p" and any(str(each).strip() for each in element if not isinstance(each, Tag)):
            continue
        for emphasis in element.find_all(["em", "i"]):
            emphasis.name = "span"
        if element.get_text().strip() and (anchor := _anchor(element)) and " " not in anchor:
            element.append(f" {{#{anchor}}}")
    return "\n".join(line.rstrip() for line in markdown_of(content).split("\n"))
