"""Deciding which marks of a page are its questions, and whether it is a FAQ at all."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from kb.sources.pages.faq import wording
from kb.sources.pages.faq.marks import ANCHOR, BELOW_HEADINGS, Mark

# Of the marks of one kind, the share that must ask something: on any page, and on one that calls itself a FAQ.
_ASKING_SHARE, _ASKING_SHARE_IN_FAQ = 0.6, 0.3
_FEWEST_UNNAMED = 3  # questions on a page that nothing else shows to be a FAQ
_JUMP = re.compile(r"\[[^\[\]]*\]\([^()#:]*#[^()]*\)")  # a link to a place in the same page or site
_LINK_OR_TAG = re.compile(r"!?\[[^\[\]]*\]\([^()]*\)|</?\w+(?: [^<>]*)?>")
_LETTER = re.compile(r"[^\W\d_]")


@dataclass
class Section:
    mark: Mark
    end: int
    above: tuple[Mark, ...]  # the headings that it stands under
    in_faq: bool


def is_text(line: str) -> bool:
    """Whether a line is more than a rule, an anchor, a tag or an entry of the table of contents."""
    return bool(_LETTER.search(_LINK_OR_TAG.sub("", ANCHOR.sub("", line))))


def _has_text(lines: Sequence[str], start: int, end: int) -> bool:
    return any(ANCHOR.sub("", line).strip("-*_= ") for line in lines[start:end])


def _heads_a_faq(mark: Mark) -> bool:
    return not mark.asks and bool(wording.NAMES_A_FAQ.search(mark.title))


def _stands_alone(item: Mark, lines: Sequence[str]) -> bool:
    """The last item of a list inside an answer also has text below it, which is not its own."""
    above = lines[item.line - 1] if item.line else ""
    return above[:1] in ("", "#") or "".join(lines[item.end : item.end + 2]).startswith(" ")


def _as_questions(kind: str, marks: list[Mark], lines: Sequence[str], *, is_named: bool) -> list[Mark]:
    """The marks of one kind, if that is how the page sets off its questions."""
    marks = [mark for mark in marks if mark.is_labelled or not mark.is_part]
    if kind == "labelled" or (kind == "folded" and is_named):
        return marks
    ends = [*(mark.line for mark in marks[1:]), len(lines)]
    marks = [
        mark
        for mark, end in zip(marks, ends, strict=False)
        if _has_text(lines, mark.end, end)
        and is_text(lines[mark.line])
        and (mark.asks or not kind.startswith("item") or _stands_alone(mark, lines))
    ]
    asking = sum(mark.is_problem if is_named else mark.asks for mark in marks)
    is_enough = asking >= max(2, (_ASKING_SHARE_IN_FAQ if is_named else _ASKING_SHARE) * len(marks))
    return marks if is_enough and (is_named or kind != "plain") else []


def _outline(marks: dict[str, list[Mark]], lines: Sequence[str], *, is_named: bool) -> list[Mark]:
    """The headings, and below those that ask nothing themselves, the commonest other kind of question."""
    headings = marks.get("heading", [])
    starts = [heading.line for heading in headings]
    is_named = is_named or any(map(_heads_a_faq, headings))

    def is_free(mark: Mark, kind: str) -> bool:
        place = bisect(starts, mark.line)
        if place == 0 or (place == 1 and headings[0].level == 1):
            return True
        heading = headings[place - 1]
        return not heading.asks and (kind == "labelled" or not (heading.is_problem or heading.is_part))

    found = {
        kind: _as_questions(kind, [mark for mark in each if is_free(mark, kind)], lines, is_named=is_named)
        for kind, each in marks.items()
        if kind != "heading"
    }
    best = max(found.values(), key=lambda each: (sum(mark.is_labelled for mark in each), len(each)), default=[])
    return sorted([*headings, *best], key=lambda mark: mark.line)


def _belongs_to(mark: Mark, section: Section, lines: Sequence[str]) -> bool:
    """Whether a mark only divides the answer above it."""
    own = section.mark
    if mark.is_part and not mark.is_labelled:
        return mark.level >= own.level
    if mark.level <= own.level or mark.is_labelled or (own.level == 1 and not section.above) or _heads_a_faq(own):
        return False
    is_entry = own.asks or (own.is_problem and _has_text(lines, own.end, mark.line))
    return own.is_labelled or (is_entry and not mark.asks)


def _sections(outline: list[Mark], lines: Sequence[str], *, is_named: bool) -> list[Section]:
    sections: list[Section] = []
    above: list[Mark] = []
    for mark in outline:
        if sections and (mark.line < sections[-1].mark.end or _belongs_to(mark, sections[-1], lines)):
            continue
        if sections:
            sections[-1].end = mark.line
        above = [each for each in above if each.level < mark.level]
        sections.append(Section(mark, len(lines), tuple(above), is_named or any(map(_heads_a_faq, above))))
        above += [mark] if mark.level < BELOW_HEADINGS else []
    return sections


def _is_topic(section: Section, below: Section | None, lines: Sequence[str]) -> bool:
    """Whether it only introduces or lists the questions of a topic."""
    if below and below.mark.level > section.mark.level:
        return True
    return not _LETTER.search(_JUMP.sub("", "\n".join(lines[section.mark.end : section.end])))


def find_questions(marks: dict[str, list[Mark]], lines: Sequence[str], *, is_named: bool) -> list[Section]:
    """The sections that are a question with its answer; none on a page that is no FAQ."""
    sections = _sections(_outline(marks, lines, is_named=is_named), lines, is_named=is_named)
    answered = [
        section
        for section, below in zip(sections, [*sections[1:], None], strict=False)
        if _has_text(lines, section.mark.end, section.end)
        and not (_heads_a_faq(section.mark) or wording.FRAME.fullmatch(section.mark.title))
        and (section.mark.asks or not _is_topic(section, below, lines))
    ]
    asking = [section for section in answered if section.mark.asks]
    labelled = [section for section in asking if section.mark.is_labelled]
    in_faq = [section for section in answered if section.in_faq]
    of_a_form = sum(bool(wording.FORM.search(section.mark.title)) for section in answered)
    if not labelled and of_a_form and (not in_faq or 4 * of_a_form > len(answered)):
        return []
    if len(asking) >= max(_FEWEST_UNNAMED, _ASKING_SHARE * len(answered)):
        levels = {section.mark.level for section in asking}
        return [section for section in answered if section.in_faq or section.mark.level in levels]
    if len(in_faq) > 1 or any(section.mark.is_problem for section in in_faq):
        return [section for section in answered if section.in_faq or section.mark.is_labelled]
    # A report may number the things that it asks. Only a FAQ goes on to answer them.
    replied = [each for each in labelled if any(map(wording.A_LABEL.match, lines[each.mark.end : each.end]))]
    return labelled if len(replied) > 1 or len(labelled) >= _FEWEST_UNNAMED else []
