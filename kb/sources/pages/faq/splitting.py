"""From a FAQ's Markdown to a thread for each question."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from kb.sources.items import Page
from kb.sources.pages.faq import wording
from kb.sources.pages.faq.marks import ANCHOR, BELOW_HEADINGS, Mark, find_marks
from kb.sources.pages.faq.outline import Section, find_questions, is_text
from kb.sources.pages.faq.tables import unfold_tables
from kb.sources.pages.heading import MAX_TITLE_CHARS
from kb.threads import Comment, Thread

_MAX_ID_CHARS = 80
_PREFACE_BYTES = 400  # up to here, what stands above the first question only says that this is a FAQ
_WRAPPER = re.compile(r"\s*(?:(?:</?(?:details|div|p|br|hr)\b[^<>]*>\s*)+|:{3,}|[-*_]{3,})")
_CLOSER = re.compile(r"</details>$")

Slugger = Callable[[str], str]


def github_slug(words: str) -> str:
    return re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")


def _anchors(headings: Sequence[Mark], slug: Slugger) -> dict[int, str]:
    """By line. A repeated heading gets a number, as on GitHub."""
    seen: Counter[str] = Counter()
    anchors = {}
    for heading in headings:
        name = slug(heading.words)
        anchors[heading.line] = heading.anchor or (f"{name}-{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return anchors


def _tidy(lines: Sequence[str]) -> str:
    """Without the indent or the quotation marks that only showed it to be an answer."""
    text = textwrap.dedent("\n".join(lines)).strip("\n")
    if all(line.startswith(">") for line in text.split("\n") if line):
        text = textwrap.dedent(re.sub(r"(?m)^> ?", "", text))
    return text.strip()


def _quoted_error(lines: Sequence[str], is_code: Sequence[bool]) -> tuple[int, int]:
    """Where the first block of code that shows an error starts and ends."""
    for in_code, group in groupby(range(len(lines)), key=is_code.__getitem__):
        places = list(group)
        if in_code and any(wording.ERROR_LINE.search(lines[place], 0, 500) for place in places):
            return places[0], places[-1] + 1
    return 0, 0


def _details_and_answer(section: Section, page: Sequence[str], code: Collection[int]) -> tuple[str, str]:
    """What more the question says, and its answer."""
    places = [n for n in range(section.mark.end, section.end) if n in code or not _WRAPPER.fullmatch(page[n])]
    lines = [page[n] if n in code else _CLOSER.sub("", ANCHOR.sub("", page[n])) for n in places]
    is_code = [n in code for n in places]
    for pattern in (wording.A_LABEL, wording.REMEDY):
        for place, line in enumerate(lines):
            if not is_code[place] and (label := pattern.match(line.strip())):
                first = line.strip()[label.end() :].strip() if pattern is wording.A_LABEL else line.strip()
                below = textwrap.dedent("\n".join(lines[place + 1 :])).split("\n")
                if answer := _tidy([first, *below]):
                    return _tidy(lines[:place]), answer
    start, end = _quoted_error(lines, is_code)
    is_asked = end and not _tidy(lines[:start]) and _tidy(lines[end:])
    # People search with the error, so the question has it even where only the answer quotes it.
    return _tidy(lines[start:end]), _tidy(lines[end:] if is_asked else lines)


def _threads(
    sections: Sequence[Section], lines: Sequence[str], code: Collection[int], anchors: dict[int, str]
) -> Iterator[Thread]:
    names: Counter[str] = Counter()
    seen = set()
    for section in sections:
        mark, (body, answer) = section.mark, _details_and_answer(section, lines, code)
        title = mark.title
        if not title:  # "Q1" alone, with the question below it
            first, _, others = (body or answer).partition("\n")
            title = Mark(0, 0, first[: 4 * MAX_TITLE_CHARS]).words or mark.words
            answer = answer if body else others.strip() or answer
        if len(title) > MAX_TITLE_CHARS:
            title, body = title[: MAX_TITLE_CHARS - 1] + "…", f"{title}\n\n{body}".strip()
        if (title, body, answer) in seen:  # as under "Recently added"
            continue
        seen.add((title, body, answer))
        name = "-".join(re.findall(r"[^\W_]+", title.lower()))[:_MAX_ID_CHARS] or "question"
        names[name] += 1
        nearest = mark if mark.level < BELOW_HEADINGS or not section.above else section.above[-1]
        anchor = mark.anchor or anchors.get(nearest.line)
        topics = [each.title for each in section.above if each.level > 1 and not each.asks]
        yield Thread(
            id=f"#{name}" if names[name] == 1 else f"#{name}~{names[name]}",
            kind="page",
            title=title,
            body=body,
            url=anchor and f"#{anchor}",
            labels=[topic for topic in topics if not wording.NAMES_A_FAQ.search(topic)],
            comments=[Comment(body=answer, accepted=True)] if answer else [],
        )


def _rest(whole: Thread, sections: Sequence[Section], lines: Sequence[str], headings: Sequence[Mark]) -> Thread | None:
    """The page without its questions, if that says anything."""
    taken = {place for section in sections for place in range(section.mark.line, section.end)}
    titles = {place for heading in headings for place in range(heading.line, heading.end)}
    left = [place for place in range(len(lines)) if place not in taken]
    prose = [place for place in left if place not in titles and is_text(lines[place])]
    preface_end = min([sections[0].mark.line, *(each.line for each in headings[1:] if each.level > 1)])
    if sum(len(lines[place].encode()) for place in prose) <= _PREFACE_BYTES and max(prose, default=0) <= preface_end:
        return None
    # A table of contents would match every question.
    kept = [ANCHOR.sub("", lines[place]) for place in left if is_text(lines[place]) or "](" not in lines[place]]
    return replace(whole, body=re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip(), comments=())


def split(whole: Thread, markdown: str, slug: Slugger = github_slug) -> Page:
    """The page, with its questions if it is a FAQ. `slug` makes the anchor of a heading that names none."""
    is_named = bool(wording.NAMES_A_FAQ.search(f"{whole.id} {whole.title}"))
    lines = (unfold_tables(markdown) if is_named else markdown).split("\n")
    marks, code = find_marks(lines)
    sections = find_questions(marks, lines, is_named=is_named)
    if not sections:
        return Page(whole)
    headings = marks.get("heading", [])
    questions = list(_threads(sections, lines, code, _anchors(headings, slug)))
    return Page(whole, questions, _rest(whole, sections, lines, headings))
