"""From a page's file to its thread."""

import re
from pathlib import Path

from kb.errors import InputError
from kb.limits import MAX_THREAD_CHARS
from kb.sources.files.streams import FileError, text_chunks
from kb.sources.items import Page
from kb.sources.pages.plain import read_plain
from kb.threads import Thread

_NOT_TEXT = re.compile(r"[\0\x1a\ufeff]|\x1b\[[\d;]{0,30}m")  # left by editors, crashes and coloured logs
_TOO_LONG = f"is longer than the {MAX_THREAD_CHARS:,} characters of a thread; shorten or split it."
_LINE_END = re.compile(r"\r{0,2}\n|\r")


def _text(path: Path, encoding: str) -> str:
    chunks, size = [], 0
    for chunk in text_chunks(path, encoding):
        size += len(chunk)
        if size > MAX_THREAD_CHARS:
            raise FileError(_TOO_LONG)
        chunks.append(chunk)
    text = _NOT_TEXT.sub("", "".join(chunks)).replace("\N{NO-BREAK SPACE}", " ")
    return "\n".join(line.rstrip() for line in _LINE_END.split(text))


def read_page(path: Path, encoding: str, *, is_html: bool) -> Page:
    text = _text(path, encoding)
    if is_html:
        from kb.sources.pages.html import read_html

        page = read_html(text)
    else:
        page = read_plain(text)
    opening, *comments = page.posts
    if not page.title and not opening.body.strip():
        raise FileError("holds no text; save the page again once it has loaded.")
    try:
        thread = Thread(
            id=path.name.removesuffix(".gz"),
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
    except InputError:  # Markdown can be longer than its HTML
        raise FileError(_TOO_LONG) from None
    return Page(thread)
