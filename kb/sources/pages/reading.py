"""From a page's file to its thread."""

import re
from pathlib import Path

from kb.errors import InputError
from kb.limits import MAX_THREAD_CHARS
from kb.sources.items import Page
from kb.sources.pages.plain import read_plain
from kb.sources.streams import BYTE_ORDER_MARK, FileError, text_chunks, undecodable
from kb.threads import Thread


def _text(path: Path, encoding: str) -> str:
    chunks, size = [], 0
    for chunk in text_chunks(path, encoding):
        size += len(chunk)
        if size > MAX_THREAD_CHARS:
            raise FileError(f"is longer than the {MAX_THREAD_CHARS:,} characters of a thread; shorten or split it.")
        if "\0" in chunk:
            raise undecodable(encoding)
        chunks.append(chunk)
    return re.sub(r"\r\r?\n?", "\n", "".join(chunks).lstrip(BYTE_ORDER_MARK).rstrip("\x1a"))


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
        return Page(
            Thread(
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
        )
    except InputError as error:
        raise FileError("is too long for a thread; shorten or split it.") from error
