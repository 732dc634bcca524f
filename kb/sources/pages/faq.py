"""Cutting a FAQ's Markdown into a thread for each question.

`_find_marks` finds the places where a question may start, `_find_questions` decides which of them do and whether the
page is a FAQ at all, and `split` makes the threads.
"""

import html
import re
import textwrap
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from markdown_it import MarkdownIt

from kb.sources.items import Page
from kb.sources.shapes.values import MAX_TITLE_CHARS, NAMES_A_FAQ, WORDS, is_question, plain
from kb.store.identity import composed
from kb.threads import Comment, Thread

_NUMBER = r" ?\d{0,4}(?:[.-]\d{1,3}){0,3}"
_AFTER_LABEL = r"(?:[*_]{0,2} ?[:：.、)）\]】]|(?<=\d)(?=[*_ ]|$))"
# "Q:", "**Q3.1**.", "问题2：", "【问】"
_Q_LABEL = re.compile(
    rf"[*_\[【]{{0,3}}(?:\d{{1,4}}[.、] ?)?(?:Q(?:uestion)?|FAQ(?= ?\d)|问题?|問題?){_NUMBER}{_AFTER_LABEL}"
)
_A_LABEL = re.compile(
    r"(?:#+ |[-*>] ){0,2}(?P<open>[*_]{0,2})[\[【]?"
    rf"(?:A(?!\d* \w)(?![.)])|A(?=\d+[.)]|\. )|Ans(?:wer)?|答案?|回答|解答){_NUMBER}(?:{_AFTER_LABEL}|(?<=\w\w)[*_]*$)"
    r"(?:(?P=open)(?!\w)|(?P=open)(?=[^\0-\x7f]))?"
)
_REMEDY = re.compile(
    r"(?:#+ |[-*>] ){0,2}[*_【]{0,3}(?:(?:possible )?solutions?|fix|resolution|workarounds?|how to fix|(?:root )?cause|"
    r"(?:问题|报错|错误)?(?:解答|分析|原因)|(?:解决|处理)(?:方[法案式]|办法|步骤)?|原因分析)[*_]{0,2} ?(?:[:：】]|$)",
    re.IGNORECASE,
)
_NUMBERING = re.compile(r"[(（]\d{1,4}[)）]|\d{1,4}(?:\.\d{1,3})*(?:\.(?!\d)|[)、．])|\d{1,3}(?:\.\d{1,3})+ ")
# A heading inside an answer.
_PART = re.compile(
    r"(?:(?:possible |root )?(?:causes?|solutions?)|symptoms?|problem|description|error(?: message)?|reason|fix|answer|"
    r"a|resolution|workarounds?|how to fix(?: it)?|why|explanation|examples?|notes?|warning|tip|details|"
    r"(?:full )?logs?|output|(?:step|option|method) \d.*|"
    r"(?:问题|报错|错误|故障)?(?:描述|现象|信息|原因|分析|解答|日志)|原因分析|答案?|回答|"
    r"(?:解决|处理)(?:方[法案式]|办法|步骤)?|注意(?:事项)?|示例|说明|(?:方法|方案|步骤)[\d一二三四五].*) ?\d?[:：?？]?",
    re.IGNORECASE,
)
# A heading of the page's own.
_FRAME = re.compile(
    r"(?:table of )?contents|index|introduction|overview|see also|references|footnotes|license|"
    r"目录|前言|简介|写在前面|参考.{0,2}",
    re.IGNORECASE,
)
# What an issue form asks of whoever reports a bug.
_FORM = re.compile(
    r"what (?:happened|went wrong|did you|were you)|what you expected|"
    r"(?:expected|actual|current) (?:behaviou?r|result)|"
    r"(?:steps|how) (?:to|can we) reproduce|are you (?:using|running|willing|seeing)|existing issue|anything else|"
    r"^(?:environment|system info\w*|环境信息)$|is your feature|describe the (?:bug|problem)|"
    r"[复重]现步骤|如何复现|[期预][望期]的?(?:行为|结果)|发生了什么|是否已有",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"\w(?:Error|Exception|Warning)\b|(?i:error ?[:：]|\b(?:fail(?:s|ed)|cannot|can't|unable to|doesn't|does not|"
    r"not (?:found|working)|no module|undefined|out of memory|segmentation fault|hangs|crashes)\b)|"
    r'.{3}报错|报错.{3}|失败|无法|不能|找不到|^["“].*["”]'
)
_ERROR_LINE = re.compile(r"(?:\w(?:Error|Exception)|\berror|ERROR|\bfatal) ?[:：]|Traceback \(most")

_BELOW_HEADINGS = 7  # the level of every mark that is no heading
_MAX_QUESTION_CHARS = 2000  # This also bounds the work of every pattern.
_ANCHOR = re.compile(
    r"<a\s+(?:name|id)=[\"']?([^\s\"'>]+)[^>]{0,200}>(?:\s*</a>)?| ?\{ ?#([^\s{}]+) ?\}(?=[*_]*$)|^\(([\w.-]+)\)=$",
    re.MULTILINE,
)
_BLOCKS = MarkdownIt("commonmark").disable(["inline", "html_block", "reference"])
_TAGGED = re.compile(r"<(summary|h[1-6])\b([^>]*)>")
_TAG_ID = re.compile(r"\b(?:id|name)=[\"']([^\"']+)")
_MAX_QUESTION_LINES = 10
_FOLDED = re.compile(r'\?\?\?\+? \w+ "(.+)"|!!! (?:question|faq) "(.+)"|:{3,} ?(?:details|\{dropdown\}) (.+)')
_BOLD = re.compile(r"(?:\d{1,4}[.、] ?)?(\*\*|__)(?:(?!\1).)+\1[?？:：]?", re.DOTALL)
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_DECORATION = re.compile(r"(`+[^`]*`+)|</?(?:a|b|i|p|em|strong|span|font|br|h[1-6])\b[^>]*>|\*\*|\\(?=[^\w\s])")
_BULLET = re.compile(r" {0,3}(?:[-*+]|\d{1,9}[.)])\s+|> ?")

# Of the marks of one kind, the share that must ask something: on any page, and on one that calls itself a FAQ.
_ASKING_SHARE, _ASKING_SHARE_IN_FAQ = 0.6, 0.3
_FEWEST_UNNAMED = 3  # questions on a page that nothing else shows to be a FAQ
_JUMP = re.compile(r"\[[^\[\]]*\]\([^()#:]*#[^()]*\)")  # a link to a place in the same page or site
_LINK_OR_TAG = re.compile(r"!?\[[^\[\]]*\]\([^()]*\)|</?\w+(?: [^<>]*)?>")
_LETTER = re.compile(r"[^\W\d_]")

_TABLE = re.compile(r"^(\|.*)\n\|[-:| ]+\n((?:\|.*(?:\n|\Z))+)", re.MULTILINE)

_MAX_ID_CHARS = 80
_PREFACE_BYTES = 400  # A shorter text above the first question only says that this is a FAQ.
_WRAPPER = re.compile(r"\s*(?:(?:</?(?:details|div|p|br|hr)\b[^<>]*>\s*)+|:{3,}|[-*_]{3,})")
_CLOSER = re.compile(r"</details>$")


def _words(markup: str) -> str:
    """A question without its markup, but with the quotes around code."""
    text = re.sub(r"</?code>", "`", _LINK.sub(r"\1", _ANCHOR.sub("", markup)))
    text = " ".join(html.unescape(_DECORATION.sub(lambda found: found[1] or "", text)).split())
    return text[1:-1] if re.fullmatch(r"\*[^*]+\*|_[^_]+_", text) else text


@dataclass(frozen=True)
class _Mark:
    """A place where a question may start: a heading, a bold line, a list item, a folded block or a line with "Q:"."""

    line: int
    end: int  # the first line below it
    text: str
    level: int = _BELOW_HEADINGS
    anchor: str | None = None

    @cached_property
    def words(self) -> str:
        return _words(self.text)

    @cached_property
    def is_labelled(self) -> bool:
        return bool(_Q_LABEL.match(self.words))

    @cached_property
    def title(self) -> str:
        """Its words without the label or number, which change whenever a question is put in above."""
        label = _Q_LABEL.match(self.words) or _NUMBERING.match(self.words)
        return self.words[label.end() if label else 0 :].strip()

    @cached_property
    def is_part(self) -> bool:
        """Whether it heads a part of an answer, as "Solution" does."""
        is_label = _A_LABEL.match(self.words) or _REMEDY.match(self.words)
        return bool(is_label or _PART.fullmatch(self.title))

    @cached_property
    def asks(self) -> bool:
        return self.is_labelled or (is_question(self.title) and not self.is_part)

    @cached_property
    def is_problem(self) -> bool:
        """Whether it asks or states an error, which in a FAQ is as good as a question."""
        return self.asks or (bool(_TROUBLE.search(self.title)) and not self.is_part)


def _with_anchor(mark: _Mark, lines: Sequence[str]) -> _Mark:
    above = [line for line in lines[max(mark.line - 2, 0) : mark.line] if line and not _ANCHOR.sub("", line).strip()]
    found = _ANCHOR.search(mark.text) or _ANCHOR.search("\n".join(above))
    return replace(mark, anchor=next(filter(None, found.groups()))) if found and not mark.anchor else mark


def _tagged(lines: Sequence[str], place: int) -> _Mark | None:
    """A heading or a folded section's title, written in HTML or in a site generator's own way."""
    if folded := _FOLDED.fullmatch(lines[place]):
        return _Mark(place, place + 1, next(filter(None, folded.groups())))
    if not lines[place].lstrip().startswith("<") or not (tag := _TAGGED.search(lines[place])):
        return None
    inside, closed, after = "\n".join(lines[place : place + _MAX_QUESTION_LINES])[tag.end() :].partition(f"</{tag[1]}>")
    if not closed or re.sub("<[^>]*>", "", after.partition("\n")[0]).strip():
        return None
    level, named = _BELOW_HEADINGS if tag[1] == "summary" else int(tag[1][1]), _TAG_ID.search(tag[2])
    return _Mark(place, place + inside.count("\n") + 1, inside, level, named[1] if named else None)


def _opening(lines: Sequence[str], start: int, end: int) -> _Mark:
    """As much of a paragraph as is its question: an answer may follow without a blank line."""
    stop, end = start + 1, min(end, start + _MAX_QUESTION_LINES)
    while stop < end and not (
        lines[stop - 1].rstrip("*_").endswith(("?", "？"))
        or lines[stop - 1].endswith("**")
        or _A_LABEL.match(lines[stop].strip())
        or _Q_LABEL.match(lines[stop].strip())
    ):
        stop += 1
    first = lines[start][bullet.end() :] if (bullet := _BULLET.match(lines[start])) else lines[start]
    return _Mark(start, stop, "\n".join([first, *lines[start + 1 : stop]]))


def _in_paragraph(lines: Sequence[str], start: int, end: int, bullet: str) -> Iterator[tuple[str, _Mark]]:
    """The marks in a paragraph, each with its kind. The paragraph has a `bullet` if it opens a list item."""
    for place in range(start, end):
        if len(lines[place]) > _MAX_QUESTION_CHARS:
            continue
        if tagged := _tagged(lines, place):
            yield "folded" if tagged.level == _BELOW_HEADINGS else "heading", tagged
        elif _Q_LABEL.match(_BULLET.sub("", lines[place], count=1) if place == start else lines[place].strip()):
            whole = _opening(lines, place, end)
            is_closed = whole.end < end or is_question(whole.text[-_MAX_QUESTION_CHARS:])
            yield "labelled", whole if is_closed or _is_answered(lines, end) else _opening(lines, place, place + 1)
        elif place == start or _NUMBERING.match(lines[place]):
            mark = _opening(lines, place, end)
            if bullet and place == start:
                yield f"item {bullet}", mark
            elif _BOLD.fullmatch(_ANCHOR.sub("", mark.text[:_MAX_QUESTION_CHARS]).strip()):
                yield "bold", mark
            elif mark.text.rstrip("*_").endswith(("?", "？")) or _is_answered(lines, mark.end):
                yield "plain", mark


def _is_answered(lines: Sequence[str], place: int) -> bool:
    return bool(_A_LABEL.match("".join(lines[place : place + 2]).strip()))


def _find_marks(lines: Sequence[str]) -> tuple[dict[str, list[_Mark]], set[int]]:
    """The marks of each kind, and the lines that are code."""
    marks: dict[str, list[_Mark]] = defaultdict(list)
    code: set[int] = set()
    tokens = _BLOCKS.parse("\n".join(lines))
    for place, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        above = tokens[place - 1]
        found: list[tuple[str, _Mark]] = []
        if token.type == "fence":
            code.update(range(start, end))
        elif token.type == "heading_open" and token.level == (2 if above.type == "list_item_open" else 0):
            found = [("heading", _Mark(start, end, tokens[place + 1].content, int(token.tag[1])))]
        elif token.type == "paragraph_open" and token.level <= 2:
            bullet = above.markup if above.type == "list_item_open" else ""
            is_nested = token.level > 0 and not bullet
            found = list(_in_paragraph(lines, start, end, bullet))
            if is_nested:
                found = [(kind, mark) for kind, mark in found if kind in ("labelled", "folded")]
        for kind, mark in found:
            if len(mark.text) <= _MAX_QUESTION_CHARS and mark.words:
                marks[kind].append(_with_anchor(mark, lines))
    return marks, code


@dataclass
class _Section:
    """A mark with the lines that belong to it."""

    mark: _Mark
    end: int
    above: tuple[_Mark, ...]  # the headings that it stands under
    in_faq: bool  # whether the page, or one of those headings, calls itself a FAQ


def _is_text(line: str) -> bool:
    """Whether a line is more than a rule, an anchor, a tag or an entry of the table of contents."""
    return bool(_LETTER.search(_LINK_OR_TAG.sub("", _ANCHOR.sub("", line))))


def _has_text(lines: Sequence[str], start: int, end: int) -> bool:
    return any(_ANCHOR.sub("", line).strip("-*_= ") for line in lines[start:end])


def _heads_a_faq(mark: _Mark) -> bool:
    return not mark.asks and bool(NAMES_A_FAQ.search(mark.title))


def _stands_alone(item: _Mark, lines: Sequence[str]) -> bool:
    """Whether the text below a list item is its own. The last item of a list inside an answer has text below it too."""
    above = lines[item.line - 1] if item.line else ""
    return above[:1] in ("", "#") or "".join(lines[item.end : item.end + 2]).startswith(" ")


def _as_questions(kind: str, marks: list[_Mark], lines: Sequence[str], *, is_named: bool) -> list[_Mark]:
    """The marks of one kind, if that is how the page sets off its questions. It `is_named` if it calls itself a FAQ."""
    marks = [mark for mark in marks if mark.is_labelled or not mark.is_part]
    if kind == "labelled" or (kind == "folded" and is_named):
        return marks
    ends = [*(mark.line for mark in marks[1:]), len(lines)]
    marks = [
        mark
        for mark, end in zip(marks, ends, strict=False)
        if _has_text(lines, mark.end, end)
        and _is_text(lines[mark.line])
        and (mark.asks or not kind.startswith("item") or _stands_alone(mark, lines))
    ]
    asking = sum(mark.is_problem if is_named else mark.asks for mark in marks)
    is_enough = asking >= max(2, (_ASKING_SHARE_IN_FAQ if is_named else _ASKING_SHARE) * len(marks))
    return marks if is_enough and (is_named or kind != "plain") else []


def _outline(marks: dict[str, list[_Mark]], lines: Sequence[str], *, is_named: bool) -> list[_Mark]:
    """The headings, and below those that ask nothing themselves, the commonest other kind of question."""
    headings = marks.get("heading", [])
    starts = [heading.line for heading in headings]
    is_named = is_named or any(map(_heads_a_faq, headings))

    def is_free(mark: _Mark, kind: str) -> bool:
        """Whether the mark stands outside the answer to a heading."""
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


def _belongs_to(mark: _Mark, section: _Section, lines: Sequence[str]) -> bool:
    """Whether a mark only divides the answer above it."""
    own = section.mark
    if mark.is_part and not mark.is_labelled:
        return mark.level >= own.level
    if mark.level <= own.level or mark.is_labelled or (own.level == 1 and not section.above) or _heads_a_faq(own):
        return False
    is_entry = own.asks or (own.is_problem and _has_text(lines, own.end, mark.line))
    return own.is_labelled or (is_entry and not mark.asks)


def _sections(outline: list[_Mark], lines: Sequence[str], *, is_named: bool) -> list[_Section]:
    sections: list[_Section] = []
    above: list[_Mark] = []
    for mark in outline:
        if sections and (mark.line < sections[-1].mark.end or _belongs_to(mark, sections[-1], lines)):
            continue
        if sections:
            sections[-1].end = mark.line
        above = [each for each in above if each.level < mark.level]
        sections.append(_Section(mark, len(lines), tuple(above), is_named or any(map(_heads_a_faq, above))))
        above += [mark] if mark.level < _BELOW_HEADINGS else []
    return sections


def _is_topic(section: _Section, below: _Section | None, lines: Sequence[str]) -> bool:
    """Whether it only introduces or lists the questions of a topic."""
    if below and below.mark.level > section.mark.level:
        return True
    return not _LETTER.search(_JUMP.sub("", "\n".join(lines[section.mark.end : section.end])))


def _find_questions(marks: dict[str, list[_Mark]], lines: Sequence[str], *, is_named: bool) -> list[_Section]:
    """The sections that are a question with its answer; none on a page that is no FAQ."""
    sections = _sections(_outline(marks, lines, is_named=is_named), lines, is_named=is_named)
    answered = [
        section
        for section, below in zip(sections, [*sections[1:], None], strict=False)
        if _has_text(lines, section.mark.end, section.end)
        and not (_heads_a_faq(section.mark) or _FRAME.fullmatch(section.mark.title))
        and (section.mark.asks or not _is_topic(section, below, lines))
    ]
    asking = [section for section in answered if section.mark.asks]
    labelled = [section for section in asking if section.mark.is_labelled]
    in_faq = [section for section in answered if section.in_faq]
    of_a_form = sum(bool(_FORM.search(section.mark.title)) for section in answered)
    if not labelled and of_a_form and (not in_faq or 4 * of_a_form > len(answered)):
        return []
    if len(asking) >= max(_FEWEST_UNNAMED, _ASKING_SHARE * len(answered)):
        levels = {section.mark.level for section in asking}
        return [section for section in answered if section.in_faq or section.mark.level in levels]
    if len(in_faq) > 1 or any(section.mark.is_problem for section in in_faq):
        return [section for section in answered if section.in_faq or section.mark.is_labelled]
    # A report may number the things that it asks. Only a FAQ goes on to answer them.
    replied = [each for each in labelled if any(map(_A_LABEL.match, lines[each.mark.end : each.end]))]
    return labelled if len(replied) > 1 or len(labelled) >= _FEWEST_UNNAMED else []


def _cells(row: str) -> list[str]:
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row.removesuffix("|"))[1:]]


def _as_entries(table: re.Match[str]) -> str:
    """Rewrite each row of a table of questions and answers as "Q: …" and "A: …". Any other table stays."""
    names, rows = _cells(table[1]), [_cells(row) for row in table[2].splitlines()]
    asked = next((place for place, name in enumerate(names) if plain(name) in WORDS["page_table"]["question"]), None)
    answered = next((place for place, name in enumerate(names) if plain(name) in WORDS["page_table"]["answer"]), None)
    if asked is None or answered is None or any(len(row) != len(names) or not row[asked] for row in rows):
        return table[0]
    entries = []
    for row in rows:
        others = [place for place, cell in enumerate(row) if place not in (asked, answered) and not cell.isdecimal()]
        more = [f"{names[place]}: {row[place]}" for place in others if row[place]]
        entries += [f"Q: {row[asked]}", f"A: {row[answered]}", *more]
    return re.sub(r"<br ?/?>", "\n", "\n" + "\n\n".join(entries) + "\n")


def _github_slug(words: str) -> str:
    return re.sub(r"[^\w\- ]", "", composed(words).lower()).replace(" ", "-")


def _anchors(headings: Sequence[_Mark], slug: Callable[[str], str]) -> dict[int, str]:
    """The anchor of each heading, by its line. A repeated heading gets a number, as on GitHub."""
    seen: Counter[str] = Counter()
    anchors = {}
    for heading in headings:
        name = slug(heading.words)
        anchors[heading.line] = heading.anchor or (f"{name}-{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return anchors


def _tidy(lines: Sequence[str]) -> str:
    """The text without the indent or the quotation marks that only showed it to be an answer."""
    text = textwrap.dedent("\n".join(lines)).strip("\n")
    if all(line.startswith(">") for line in text.split("\n") if line):
        text = textwrap.dedent(re.sub(r"(?m)^> ?", "", text))
    return text.strip()


def _quoted_error(lines: Sequence[str], is_code: Sequence[bool]) -> tuple[int, int]:
    """Where the first block of code that shows an error starts and ends."""
    for in_code, group in groupby(range(len(lines)), key=is_code.__getitem__):
        places = list(group)
        if in_code and any(_ERROR_LINE.search(lines[place], 0, 500) for place in places):
            return places[0], places[-1] + 1
    return 0, 0


def _details_and_answer(section: _Section, page: Sequence[str], code: Collection[int]) -> tuple[str, str]:
    """What more the question says, and its answer."""
    places = [n for n in range(section.mark.end, section.end) if n in code or not _WRAPPER.fullmatch(page[n])]
    lines = [page[n] if n in code else _CLOSER.sub("", _ANCHOR.sub("", page[n])) for n in places]
    is_code = [n in code for n in places]
    for pattern in (_A_LABEL, _REMEDY):
        for place, line in enumerate(lines):
            if not is_code[place] and (label := pattern.match(line.strip())):
                first = line.strip()[label.end() :].strip() if pattern is _A_LABEL else line.strip()
                below = textwrap.dedent("\n".join(lines[place + 1 :])).split("\n")
                if answer := _tidy([first, *below]):
                    return _tidy(lines[:place]), answer
    start, end = _quoted_error(lines, is_code)
    is_asked = end and not _tidy(lines[:start]) and _tidy(lines[end:])
    # People search with the error, so the question has it even where only the answer quotes it.
    return _tidy(lines[start:end]), _tidy(lines[end:] if is_asked else lines)


def _threads(
    sections: Sequence[_Section], lines: Sequence[str], code: Collection[int], anchors: dict[int, str]
) -> Iterator[Thread]:
    names: Counter[str] = Counter()
    seen = set()
    for section in sections:
        mark, (body, answer) = section.mark, _details_and_answer(section, lines, code)
        title = mark.title
        if not title:  # "Q1" alone, with the question below it
            first, _, others = (body or answer).partition("\n")
            title = _words(first[: 4 * MAX_TITLE_CHARS]) or mark.words
            answer = answer if body else others.strip() or answer
        if len(title) > MAX_TITLE_CHARS:
            title, body = title[: MAX_TITLE_CHARS - 1] + "…", f"{title}\n\n{body}".strip()
        if (title, body, answer) in seen:  # as under "Recently added"
            continue
        seen.add((title, body, answer))
        name = "-".join(re.findall(r"[^\W_]+", composed(title).lower()))[:_MAX_ID_CHARS] or "question"
        names[name] += 1
        nearest = mark if mark.level < _BELOW_HEADINGS or not section.above else section.above[-1]
        anchor = mark.anchor or anchors.get(nearest.line)
        topics = [each.title for each in section.above if each.level > 1 and not each.asks]
        yield Thread(
            id=f"#{name}" if names[name] == 1 else f"#{name}~{names[name]}",
            kind="faq",
            title=title,
            body=body,
            url=anchor and f"#{anchor}",
            labels=[topic for topic in topics if not NAMES_A_FAQ.search(topic)],
            comments=[Comment(body=answer, accepted=True)] if answer else [],
        )


def _rest(
    whole: Thread, sections: Sequence[_Section], lines: Sequence[str], headings: Sequence[_Mark]
) -> Thread | None:
    """The page without its questions, if that says anything."""
    taken = {place for section in sections for place in range(section.mark.line, section.end)}
    titles = {place for heading in headings for place in range(heading.line, heading.end)}
    left = [place for place in range(len(lines)) if place not in taken]
    prose = [place for place in left if place not in titles and _is_text(lines[place])]
    preface_end = min([sections[0].mark.line, *(each.line for each in headings[1:] if each.level > 1)])
    if sum(len(lines[place].encode()) for place in prose) <= _PREFACE_BYTES and max(prose, default=0) <= preface_end:
        return None
    # A table of contents would match every question.
    kept = [_ANCHOR.sub("", lines[place]) for place in left if _is_text(lines[place]) or "](" not in lines[place]]
    return replace(whole, body=re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip(), comments=())


def split(whole: Thread, markdown: str, slug: Callable[[str], str] = _github_slug) -> Page:
    """The page, with its questions if it is a FAQ. `slug` makes the anchor of a heading that names none."""
    is_named = bool(NAMES_A_FAQ.search(f"{whole.id} {whole.title}"))
    lines = (_TABLE.sub(_as_entries, markdown) if is_named else markdown).split("\n")
    marks, code = _find_marks(lines)
    sections = _find_questions(marks, lines, is_named=is_named)
    if not sections:
        return Page(whole)
    headings = marks.get("heading", [])
    questions = [
        replace(each, private=whole.private) for each in _threads(sections, lines, code, _anchors(headings, slug))
    ]
    return Page(whole, questions, _rest(whole, sections, lines, headings))
