"""Hits as a Markdown reply, for a chat or an issue."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from kb.display.catalogue import Language
from kb.display.printable import one_line, shortened
from kb.display.quoting import escaped, link, quoted
from kb.display.wording import CHINESE, ENGLISH

if TYPE_CHECKING:
    from kb.results import Hit

MAX_REPLY_CHARS = 12_000  # far below GitHub's 65,536 for a comment; hits that do not fit are left off
ANSWER_CHARS, ANSWER_LINES = 2000, 40
TITLE_CHARS = 200


def _section(hit: "Hit", words: Mapping[str, str], inert: bool, mark_loose: bool) -> str:
    facts = [f"**{link(one_line(hit.title or hit.id, TITLE_CHARS), hit.url, inert)}**"]
    if hit.title:
        facts.append(escaped(one_line(hit.id, TITLE_CHARS), inert))
    facts.append(words[hit.resolution])
    if hit.fix_url:
        facts.append(link(words["fix"], hit.fix_url, inert))
    if mark_loose and not hit.confident:
        facts.append(words["loosely_related"])
    parts = [" · ".join(facts)]
    if answer := hit.answer:
        body, was_cut = shortened(answer.body, ANSWER_CHARS, ANSWER_LINES)
        credit = [link(words[answer.kind], answer.url, inert)]
        if answer.author:
            credit.append(escaped(one_line(answer.author, TITLE_CHARS), inert))
        if answer.thread_id != hit.id:
            credit.append(escaped(one_line(answer.thread_id, TITLE_CHARS), inert))
        parts += [quoted(body, words["image"], inert), " · ".join(credit) + (f" {words['cut']}" if was_cut else "")]
    section = "\n\n".join(parts)
    # Escaping can multiply a text that was made for it.
    return section if len(section) < MAX_REPLY_CHARS - TITLE_CHARS else parts[0]


def to_markdown(hits: Sequence["Hit"], language: Language, *, inert: bool = False, max_chars: int | None = None) -> str:
    """A reply in `language`: each hit with its quoted answer, or with how it ended.

    `inert` is for GitHub: the reply then notifies nobody and leaves no back-link in the threads it names.
    """
    words = CHINESE if language == "zh" else ENGLISH
    if not hits:
        return words["nothing"]
    is_sure = any(hit.confident for hit in hits)
    reply = words["same" if is_sure else "loose"]
    for hit in hits:
        longer = f"{reply}\n\n{_section(hit, words, inert, mark_loose=is_sure)}"
        if len(longer) > (max_chars or MAX_REPLY_CHARS):
            break
        reply = longer
    return reply
