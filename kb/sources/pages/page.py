"""Reading a page's file as one thread or, if it is a FAQ, as a thread for each of its questions."""

import json
import re
import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kb.errors import InputError
from kb.ids import id_from_url
from kb.language import say
from kb.limits import MAX_THREAD_CHARS
from kb.sources.items import Page
from kb.sources.pages import rst
from kb.sources.pages.plain import read_plain
from kb.sources.shapes.values import NAMES_A_FAQ, first, is_private_mark, part
from kb.sources.streams import FileError, whole_text
from kb.threads import Comment, Thread

_NOT_TEXT = re.compile(r"[\0\x1a\ufeff]|\x1b\[[\d;]{0,30}m")  # left by editors, crashes and coloured logs
_TOO_LONG = say("is longer than the {limit:,} characters of a thread; shorten or split it.", limit=MAX_THREAD_CHARS)
MAX_FAQ_CHARS = 5_000_000  # Anything longer is a log, and would be slow to read as Markdown.
_LOG_SUFFIXES = {".log", ".out", ".err"}
_ASKS = re.compile(r"[?？问問]|\bQ(?:uestion)? ?[\d:：.*]|如何|怎么|How ")
_FRONT_MATTER = re.compile(r"\A\s*---\n(.{0,5000}?)\n(?:---|\.\.\.)(?:\n|\Z)", re.DOTALL)
_OPENS_WITH_A_KEY = re.compile(r"\w+:")
_PRIVACY_KEY = re.compile(r"(?im)^ *(?:private|confidential|draft|internal|visibility|保密) *[:：]([^#\n]*)")
_TOML_FRONT_MATTER = re.compile(r"\A\s*\+\+\+\n(.{0,5000}?)\n\+\+\+(?:\n|\Z)", re.DOTALL)
_JSON_FRONT_MATTER = re.compile(r'\A\s*(\{\n(?=.{0,5000}?"(?:question|title)").{0,5000}?\n\})\n', re.DOTALL)
_QUESTION_KEY = re.compile(r"^(?:question|q|问题):", re.MULTILINE | re.IGNORECASE)
_LINE_END = re.compile(r"\r{0,2}\n|\r")


def _text(path: Path, encoding: str) -> str:
    text = _NOT_TEXT.sub("", whole_text(path, encoding, MAX_THREAD_CHARS, _TOO_LONG)).replace("\N{NO-BREAK SPACE}", " ")
    return "\n".join(line.rstrip() for line in _LINE_END.split(text))


def _may_be_faq(page: Thread, text: str, path: Path) -> bool:
    """Most pages are logs, or conversations between people, and need no second reading."""
    if len(text) > MAX_FAQ_CHARS or _LOG_SUFFIXES & {*path.suffixes} or id_from_url(page.url or ""):
        return False
    if {comment.author for comment in page.comments} - {None, "Q", "A", "问", "答"}:
        return bool(NAMES_A_FAQ.search(path.name)) and not any(comment.created_at for comment in page.comments)
    return bool(NAMES_A_FAQ.search(path.name) or NAMES_A_FAQ.search(text) or _ASKS.search(text))


def _with_questions(page: Thread, text: str, path: Path, *, is_html: bool) -> Page:
    from kb.sources.pages.faq import split

    if is_html:
        from kb.sources.pages.html import to_markdown

        # Where HTML gives a heading no id, there is nothing to link to.
        with suppress(RecursionError):
            return split(page, to_markdown(text), lambda _: "")
        return Page(page)
    if ".rst" in path.name.lower():
        return split(page, rst.to_markdown(text), rst.slug)
    return split(page, text)


def _with_yaml_front_matter(text: str) -> str:
    """Rewrite the TOML or JSON front matter that Hugo and Zola take. They keep a site's own fields in a table of it."""
    for pattern, parse in ((_TOML_FRONT_MATTER, tomllib.loads), (_JSON_FRONT_MATTER, json.loads)):
        if found := pattern.match(text):
            with suppress(ValueError, RecursionError):
                facts = parse(found[1])
                facts = {**part(facts, "params"), **part(facts, "extra"), **facts}
                lines = [
                    f"{key}: {json.dumps(value, ensure_ascii=False, default=str)}"
                    for key, value in facts.items()
                    if key.isidentifier() and not isinstance(value, dict)
                ]
                return "\n".join(["---", *lines, "---", text[found.end() :]])
    return text


def _entry(matter: str, below: str, name: str) -> Thread | None:
    """A FAQ that has a file for each question puts that in the front matter, and the answer below."""
    if not _QUESTION_KEY.search(matter):
        return None
    import yaml

    try:
        facts = yaml.load(matter + "\n", yaml.BaseLoader)  # This loader makes only texts, lists and maps.
    except (yaml.YAMLError, RecursionError):
        facts = {key: value.strip() for key, _, value in (line.partition(":") for line in matter.split("\n"))}
    said = {key.lower(): value for key, value in facts.items() if isinstance(value, str)}
    question = first(said, "question", "q", "问题")
    answer = "\n\n".join(filter(None, (first(said, "answer", "a", "答案"), below)))
    if not question or not answer:
        return None
    return Thread(
        id=name,
        kind="faq",
        title=" ".join(question.split()),
        url=said.get("url"),
        labels=[said[key] for key in ("category", "section", "product") if said.get(key)],
        comments=[Comment(body=answer, accepted=True)],
    )


def _conversation(text: str, name: str, *, is_html: bool) -> Thread:
    if is_html:
        from kb.sources.pages.html import read_html

    page = read_html(text) if is_html else read_plain(text)
    opening, *comments = page.posts
    if not page.title and not opening.body.strip():
        raise FileError(say("holds no text; save the page again once it has loaded."))
    try:
        return Thread(
            id=name,
            kind="page",
            title=page.title,
            url=page.url,
            labels=page.labels,
            body=opening.body,
            author=opening.author,
            association=opening.association,
            created_at=opening.created_at,
            comments=[comment for comment in comments if comment.body],
        )
    except InputError:  # Markdown can be longer than its HTML.
        raise FileError(_TOO_LONG) from None


def read_page(path: Path, encoding: str, *, is_html: bool) -> Page:
    text, name = _text(path, encoding), path.name.removesuffix(".gz")
    if {".md", ".markdown"} & {*map(str.lower, path.suffixes)}:
        text = _with_yaml_front_matter(text)
    found = _FRONT_MATTER.match(text)
    matter, below = (found[1], text[found.end() :]) if found else ("", text)
    is_private = any(is_private_mark(mark.strip(" '\"~[]")) for mark in _PRIVACY_KEY.findall(matter))
    if not _OPENS_WITH_A_KEY.match(matter):  # Then it is only text between two rules.
        matter, below = "", text
    if entry := _entry(matter, below.strip(), name):
        return Page(replace(entry, private=is_private))
    page = replace(_conversation(text, name, is_html=is_html), private=is_private)
    return _with_questions(page, below, path, is_html=is_html) if _may_be_faq(page, text, path) else Page(page)
