"""A page in plain text or Markdown, cut into its heading and its posts."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kb.sources.pages.chrome import ROLES, strip_chrome
from kb.sources.pages.heading import Heading, read_heading, title_among_menus
from kb.sources.pages.posts import Conversation, time_or_none
from kb.sources.pages.speakers import Turn, find_turns
from kb.threads import Comment

_BLOCK = "p|pre|aside|div|h[1-6]|[ou]l|blockquote"
_IS_HTML = re.compile(rf"<(?:{_BLOCK})[ >].*</(?:{_BLOCK})>", re.DOTALL)


def _post(lines: Sequence[str], turn: Turn, following: Turn | None) -> Comment:
    own = [turn.rest, *lines[turn.line + 1 : turn.end or (following.line if following else None)]]
    body, badge = strip_chrome(own, turn.author, following.author if following and following.when else None)
    if _IS_HTML.fullmatch(body):  # as a forum's API gave it to the archiver
        from kb.sources.shapes.html_text import from_html

        body = from_html(body)
    role = (turn.role or "").lower()
    return Comment(
        body=body,
        author=turn.author,
        created_at=time_or_none(turn.when),
        association=role if role in ROLES else badge,
        is_bot=role == "bot" or (turn.author or "").endswith("[bot]"),
        accepted=turn.accepted,
    )


def _opening(heading: Heading, body: str) -> Comment:
    author = heading.facts.get("author", "").removeprefix("@")
    return Comment(body=body, author=author, created_at=time_or_none(heading.facts.get("created")))


def read_plain(text: str) -> Conversation:
    lines = text.split("\n")
    turns = find_turns(lines)
    posts = [_post(lines, turn, following) for turn, following in zip(turns, [*turns[1:], None], strict=False)]
    head = lines[: turns[0].line] if turns else lines
    heading = read_heading(head, speaker_follows=bool(turns))
    rest = head[heading.end :]
    body = strip_chrome(rest, None, None)[0] if turns else "\n".join(rest).strip("\n").rstrip()
    opening = _opening(heading, body)
    if turns and turns[0].opens and turns[0].when and (title := title_among_menus(head)):
        heading.title = title  # the rest of the head is the site's menus
    elif turns and turns[0].opens:
        posts[0] = replace(posts[0], body=f"{body}\n\n{posts[0].body}".strip("\n"))
    elif not turns or body or turns[0].answers or opening.author not in (None, turns[0].author):
        posts.insert(0, opening)
    labels = re.split(r"[,，]", heading.facts.get("labels", ""))
    return Conversation(
        title=heading.title,
        url=heading.facts.get("url"),
        labels=[name for label in labels if (name := label.strip(" []\"'"))],
        posts=posts,
    )
