"""Cutting a page in plain text or Markdown into its heading and its posts.

Sites mark the start of a post in different ways. There is one rule for each such layout, and a page follows the layout
that explains most of it. The lines above the first post hold the title, and facts such as the author.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from kb.errors import InputError
from kb.ids import id_from_url
from kb.sources.shapes.values import MAX_TITLE_CHARS, read_time
from kb.threads import Comment

_MAX_HEADER_CHARS = 200  # A longer line starts no post. This also bounds the work of every pattern.

_NAME = r"@?(?P<name>\w[\w.-]{0,38}(?:\[bot\])?)"
_FULL_NAME = r"@?(?P<name>\w[\w.'-]{0,38}(?:\[bot\])?(?: [A-Z][\w.'-]{0,20}){0,2})"
_ROLE = r"(?: \(?(?P<role>(?i:bot|member|owner|collaborator|contributor|author|maintainer))\)?)?"
_DATE = r"(?:\d{4}[-/年]\d|[A-Z][a-z]{2,8}\.? \d|\d\d?[ /.][A-Z\d])"
_WHEN = rf"(?P<when>{_DATE}.{{0,40}}?|.{{1,16}} ago|.{{1,8}}前|yesterday|last \w+|now)"
_VERB = r"(?:commented|replied|answered|asked|评论于|回复于|发表于)"
_EDITED = r"(?: ?[•·].*| via email| with .*)?"
_SAID = [
    re.compile(pattern)
    for pattern in (
        rf"{_NAME}{_ROLE} {_VERB}(?: on| the| at)? ?{_WHEN}?{_EDITED}[:：]?",
        rf"(?i:comment|reply|answer)(?: #?\d+)? (?:by|from) {_FULL_NAME}{_ROLE}(?:(?: on| at| -|,)? \(?{_WHEN}\)?)?:?",
        rf"(?i:post) #?(?P<place>\d+) (?:by|from|[-–—]) {_FULL_NAME}{_ROLE}(?:(?: on| at| -|,)? \(?{_WHEN}\)?)?:?",
        r"(?:Created by|创建者) ?[:：] ?" + _FULL_NAME,
    )
]
# These count only where Markdown sets the line off: "### name (2024-05-31)", "**@name**:".
_SIGNED = [
    re.compile(rf"{_NAME}{_ROLE}(?: on| at| [-–—·]|,)? \(?(?P<when>(?=.*\d{{4}}){_DATE}[^()]{{4,40}})\)?:?"),
    re.compile(rf"(?=@){_NAME}{_ROLE}:?"),
]
_OPENED = re.compile(rf"(?:{_NAME} )?opened (?:this issue )?(?:on )?{_WHEN}(?: ?[·•].*)?")
_BRACKETED = re.compile(rf"[\[【]{_FULL_NAME}[\]】][:：]?(?: *(?P<rest>[^\s(\[:].*))?")
_NOT_PEOPLE = re.compile(
    r"(?i:info|warn(?:ing)?|error|debug|fatal|trace|notice|critical|ok|done|fail(?:ed)?|pass(?:ed)?|hint|note|tip|"
    r"bug|feature|question|help|solved|edit|update|todo|image|screenshot|code|quote|logs?|output|std(?:out|err)|"
    r"main|default|global|general|section|unit|service|install|env(?:ironment)?|config|summary|description|"
    r"i|he|she|we|you|they|some(?:one|body)|created|updated|closed|date|error ?message|traceback|"
    r"problem|solution|examples?|(?:steps|expected|actual)\b.*|result|version|x|\d{1,4}|v?\d+\.[\d.]*|"
    r"(?:rank|default|worker|gpu|node|thread|epoch|step|process|pid|task|job)[ _-]?\d+)"
    r"|.*(?:问题|描述|环境|信息|步骤|结果|日志|代码|方案|错误|报错|版本|原因|图片|注意|提示|配置).*"
)
_SETTING = re.compile(r"\s*[\w./-]+\s*=|;|[a-z_]+: \S+$")
_MENTION = re.compile(r"@([\w-]{1,39})", re.ASCII)
_ANSWER_COUNT = re.compile(r"\d+ ?(?:条答案|个回答|条回答|个答案|条回复|[Aa]nswers?|[Rr]eplies)")
_SORT_BUTTONS = re.compile(r"^(?:按热度|按时间|默认排序|时间排序| )+")
_NUMBERED = re.compile(
    r"(?P<accepted>(?:Accepted|Best) [Aa]nswer|最佳答案|已?采纳的?(?:答案|回答))[:：]?"
    r"|(?:Answer|Reply|Solution|回答|答案|回复) ?#?\d+[:：]?"
)
_SIGNATURE = re.compile(rf"(?P<verb>asked|answered) {_WHEN}")
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()]*\)")
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,}(?!.*[~^]))")

ROLES = ("member", "owner", "collaborator", "contributor")
_BADGES = rf"(?i:{'|'.join(ROLES)}|author|maintainer|bot)"
# A site's own words above a post, below it, and at the end of the page.
_ABOVE = re.compile(
    rf"{_BADGES}(?: ?{_BADGES})?|Copy link|More actions|Issue body actions|Loading|edited(?: by \S+)?|Edits|"
    r"(?:Last edited|edited) by .*|on \w{3} \d\d?(?:, \d{4})?(?: ·.*)?|Sorted by:.*|Highest score \(default\)|"
    r"Add a comment|.*'s user avatar|.*\d (?:gold|silver|bronze) badges?"
)
_BELOW = re.compile(
    rf"{_BADGES}|Copy link|All reactions|Sorry, something went wrong\.|Activity|Conversation|Comments|Share|Follow|"
    r"Improve this (?:answer|question)|Add a comment|评论|\d+ ?(?:条答案|个回答|条回答|个答案|条回复|[Aa]nswers?)|"
    r"赞 ?[(（]\d+[)）].*|\d+ .{1,200} reacted with .*|React with .*|"
    r"(?:@\S+ )?(?!I )\S+ (?:closed this|reopened this|added .* labels?|self-assigned this|mentioned this|changed the "
    r"title|locked .* collaborators).*(?: \d\d?, \d{4}| ago|as completed|as not planned)"
)
_FOOTER = re.compile(
    r"The text was updated successfully, but these errors were encountered:?|"
    r"Sign up for free ?to join this conversation.*|Your Answer"
)
_RULE_OR_REACTION = re.compile(r"-{3,}|\*{3}|_{3,}|[•·]|(?:[👍👎😄🎉😕❤🚀👀]\ufe0f? ?\d+ ?)+")

_MAX_FRONT_MATTER_LINES = 100
_MENU_LINES = 150  # a copied site's menus end within these

_FACT_NAMES = {
    "title": "title|标题",
    "author": "author|user|reporter|opened by|作者",
    "created": "created(?:[ _]at)?|date|opened|创建时间",
    "url": "url|link|source|html_url|链接|来源",
    "labels": "labels|tags|标签",
    "other": "state|status|updated(?:[ _]at)?|closed(?:[ _]at)?|assignees?|milestone|number|topic[ _]id|category|状态",
}
_FACT = re.compile(
    "(?:" + "|".join(f"(?P<{fact}>{names})" for fact, names in _FACT_NAMES.items()) + r") ?[:：|] ?(?P<value>.*?)[ |]*",
    re.IGNORECASE,
)
_FILLER = re.compile(r"[-=|: ]*|#+ (?:Description|描述)")
_URL = re.compile(r"https?://[^\s()<>\"']+")
_MARKDOWN_TITLE = re.compile(r"#{1,6} +(.*)")
_NUMBER_BEFORE = re.compile(r"^[^\w\[#]{0,4}(?:Issue )?(?:\[#\d+\]\([^()]*\)|#\d+)(?: ?[-:–] | )")
_NUMBER_AFTER = re.compile(r"(?: #\d+| · (?:Issue|Discussion) #\d+ · .*)$")
_LOG_LINE = re.compile(
    r"Traceback \(|File \"|at [\w.$]+\(|[$>%] |>>>|```|~~~|[{<]|\*\*\*|---|[IWEF]\d{4} |\(\w+\) \S+[$#>]|\S+@\S+[:$#]|"
    r"(?:[A-Za-z]:\\|\.{0,2}/)\S|\S+\.\w+[:(]\d+|\[?\d{2,4}[-/:]\d\d[-/:]\d\d|(?:\w{3} )?\w{3} +\d+ \d\d:|"
    r"\[(?:rank ?\d|INFO|WARN|ERROR|DEBUG|\d)|(?:import|from|def) [\w.]+(?:$|\(| import| as)|Exception in thread"
)
_STACK_LINE = re.compile(r"\s+\S|at [\w.$]+[( ]|File \"")

_BLOCK = "p|pre|aside|div|h[1-6]|[ou]l|blockquote"
_IS_HTML = re.compile(rf"<(?:{_BLOCK})[ >].*</(?:{_BLOCK})>", re.DOTALL)


@dataclass(frozen=True)
class _Turn:
    """The start of one post."""

    line: int  # of its header
    author: str | None = None
    when: str | None = None
    role: str | None = None
    end: int | None = None  # where its text ends, if before the next turn
    rest: str = ""  # what the header's own line holds of the text
    opens: bool = False  # known to be the opening post
    answers: bool = False  # known not to be
    accepted: bool = False


def _undecorated(line: str) -> str:
    """A header without its Markdown and its emoji."""
    line = _LINK.sub(r"\1", line).replace("**", "").replace("`", "").replace("<br>", "")
    return " ".join(re.sub(r"^[^\w@\[【]+", "", line).split())


def _possible_headers(lines: Sequence[str]) -> tuple[dict[int, str], set[int]]:
    """The short lines outside quotes, by position, and which of them stand in a code fence."""
    found: dict[int, str] = {}
    fenced: set[int] = set()
    inside: list[int] = []  # counts as fenced only once its fence closes
    fence = ""
    for place, line in enumerate(lines):
        if len(line) > _MAX_HEADER_CHARS or not (short := line.strip()):
            continue
        mark = _FENCE.match(line)
        if mark and not fence:
            fence, inside = mark[1], []
        elif fence and (short.startswith(fence) or short.endswith(fence)):
            fence = ""
            fenced.update(inside)
        elif not line.startswith((">", "    ", "\t")):
            found[place] = short
            inside.append(place)
    return found, fenced


def _said(line: str, plain: str) -> re.Match[str] | None:
    is_set_off = line.startswith(("##", "**"))
    for pattern in _SAID + _SIGNED if is_set_off else _SAID:
        found = pattern.fullmatch(plain)
        if found and not _NOT_PEOPLE.fullmatch(found["name"]):
            is_prose = not is_set_off and plain.rstrip(":").endswith((" asked", " replied", " answered"))
            return None if is_prose else found
    return None


def _commented(lines: Sequence[str], headers: dict[int, str]) -> list[_Turn]:
    """GitHub's "name commented on ...", as copied from the site or written by an archiver or a mirror."""
    turns: list[_Turn] = []
    opener: list[_Turn] = []
    for place, line in headers.items():
        plain = _undecorated(line)
        if found := _said(line, plain):
            parts = found.groupdict()
            opens = not turns and (plain.startswith(("Created by", "创建者")) or parts.get("place") == "1")
            turns.append(_Turn(place, found["name"], parts.get("when"), parts.get("role"), opens=opens))
        elif not turns and (found := _OPENED.fullmatch(plain)):
            above = _undecorated(headers.get(place - 1) or headers.get(place - 2, ""))
            author = found["name"] or (above.removeprefix("@") if re.fullmatch(_NAME, above) else None)
            opener = [_Turn(place, author=author, when=found["when"], opens=True)]
    # The older site names the opener in the page's head, and again above the opening post.
    if opener and turns and re.search(r"[·•] \d+ comments?", headers[opener[0].line]):
        return [replace(turns[0], opens=True), *turns[1:]]
    return opener + turns


def _bracketed(lines: Sequence[str], headers: dict[int, str]) -> list[_Turn]:
    """A "[name]" above each turn. Log levels, ranks, INI sections and a template's headings look the same."""
    marks = [(place, found) for place, line in headers.items() if (found := _BRACKETED.fullmatch(line))]
    mentioned = {name.lower() for line in lines for name in _MENTION.findall(line)} if marks else set()
    plausible = {found["name"].lower() for place, found in marks if not _is_doubtful(lines, place, found)} | mentioned
    marks = [(place, found) for place, found in marks if found["name"].lower() in plausible]
    turns = [_Turn(place, author=found["name"], rest=found["rest"] or "") for place, found in marks]
    alone, inline = [turn for turn in turns if not turn.rest], [turn for turn in turns if turn.rest]
    if _take_turns(alone, mentioned, repeats_count=True) or _are_set_apart(lines, alone):
        return alone
    return inline if _take_turns(inline, mentioned, repeats_count=False) else []  # a log repeats its prefixes


def _is_doubtful(lines: Sequence[str], place: int, mark: re.Match[str]) -> bool:
    """Whether a "[name]" is a common word, or heads the settings of an INI file."""
    below = next((line for line in lines[place + 1 : place + 4] if line.strip()), "")[:_MAX_HEADER_CHARS]
    return bool(_NOT_PEOPLE.fullmatch(mark["name"]) or (not mark["rest"] and _SETTING.match(below)))


def _take_turns(turns: list[_Turn], mentioned: set[str], *, repeats_count: bool) -> bool:
    """Whether these are people in a conversation: one is mentioned or, if `repeats_count`, one speaks again."""
    names = Counter((turn.author or "").lower() for turn in turns)
    return len(names) > 1 and (bool(mentioned & names.keys()) or (repeats_count and max(names.values()) > 1))


def _are_set_apart(lines: Sequence[str], turns: list[_Turn]) -> bool:
    """Where nobody answers anybody, handles count if they open the page or each stand between blank lines."""
    if not turns or any(" " in (turn.author or "") or lines[turn.line].lstrip()[0] != "[" for turn in turns):
        return False
    above = sum(bool(line.strip()) for line in lines[: turns[0].line])
    return above <= 1 or not any("".join(lines[turn.line - 1 : turn.line + 2 : 2]).strip() for turn in turns)


def _floors(lines: Sequence[str], headers: dict[int, str]) -> list[_Turn]:
    """A Q&A mirror: "2条答案", then each answer under its author and its number, run together as "name1#"."""
    turns: list[_Turn] = []
    start = next((place for place, line in headers.items() if _ANSWER_COUNT.fullmatch(_undecorated(line))), len(lines))
    for place, line in headers.items():
        name = _SORT_BUTTONS.sub("", line).removesuffix(f"{len(turns) + 1}#").strip()
        if place > start and line.endswith(f"{len(turns) + 1}#") and re.fullmatch(r"[\w.-]{0,39}", name):
            turns.append(_Turn(place, author=name or None, answers=True))
    return turns


def _numbered(lines: Sequence[str], headers: dict[int, str]) -> list[_Turn]:
    """Headings such as "Answer 1" or "Accepted answer". Alone, "Solution 1" more often heads a part of one post."""
    marks = [(place, found) for place, line in headers.items() if (found := _NUMBERED.fullmatch(_undecorated(line)))]
    if all(found[0].startswith("Solution") for _, found in marks):
        return []
    return [_Turn(place, answers=True, accepted=bool(found["accepted"])) for place, found in marks]


def _signed_below(lines: Sequence[str], headers: dict[int, str]) -> list[_Turn]:
    """Stack Exchange: "2 Answers", and under each answer "answered May 3, 2021" and a name."""
    turns: list[_Turn] = []
    start = None
    for place, line in headers.items():
        if start is None and _ANSWER_COUNT.fullmatch(_undecorated(line)):
            start = place
        elif start is not None and (found := _SIGNATURE.fullmatch(line)) and found["verb"] == "answered":
            signed = place + 1 if place + 1 in headers else place + 2
            author = headers.get(signed, "").removesuffix("'s user avatar")
            turns.append(_Turn(start, end=place, author=author or None, when=found["when"], answers=True))
            start = signed if author else place
    return turns


# A layout is given the page's lines, and those of them that may be headers by their position.
_Layout = Callable[[Sequence[str], dict[int, str]], list[_Turn]]
_LAYOUTS: list[_Layout] = [_floors, _signed_below, _commented, _bracketed, _numbered]


def _turns_of(layout: _Layout, lines: Sequence[str], headers: dict[int, str], fenced: set[int]) -> list[_Turn]:
    """People leave fences open, so a header inside one counts if it has a date or a known speaker."""
    sure = layout(lines, {place: line for place, line in headers.items() if place not in fenced})
    if not sure or not fenced:
        return sure
    known, places = {turn.author for turn in sure} - {None}, {turn.line for turn in sure}
    likely = [turn for turn in layout(lines, headers) if turn.line in places or turn.when or turn.author in known]
    return max(sure, likely, key=len)


def _find_turns(lines: Sequence[str]) -> list[_Turn]:
    """The turns of the layout that explains most of the page."""
    headers, fenced = _possible_headers(lines)
    by_layout = [_turns_of(layout, lines, headers, fenced) for layout in _LAYOUTS]
    turns = max(by_layout, key=len)
    # A mirror may name the asker in one way and those who answer in another.
    openers = [turn for each in by_layout for turn in each[:1] if turn.opens and turn.line < turns[0].line]
    return openers[:1] + turns


@dataclass(frozen=True, kw_only=True)
class Conversation:
    title: str = ""
    url: str | None = None
    labels: list[str] = field(default_factory=list)
    posts: list[Comment]  # the opening post, then the comments


def time_or_none(words: str | None) -> datetime | None:
    """Pages say "last week" as often as they give a date."""
    try:
        return read_time(words)
    except InputError:
        return None


def _is_furniture(line: str, pattern: re.Pattern[str], names: Sequence[str | None]) -> bool:
    """Whether a line is blank, a rule, a reaction, one of the site's words in `pattern`, or one of the `names`."""
    if len(line) > _MAX_HEADER_CHARS:
        return False
    line = line.strip()
    plain = _undecorated(line)
    return not line or bool(_RULE_OR_REACTION.fullmatch(line) or pattern.fullmatch(plain)) or plain in names


def _own_text(lines: Sequence[str], author: str | None, next_author: str | None) -> tuple[str, str | None]:
    """A post's own text, and the role that a badge above it gives its author."""
    end = next((place for place, line in enumerate(lines) if _FOOTER.fullmatch(line.strip())), len(lines))
    start = 0
    while start < end and _is_furniture(lines[start], _ABOVE, (author, f"@{author}")):
        start += 1
    # An avatar is copied as "@name", above the header that it belongs to.
    avatars = (next_author, f"@{next_author}")
    while end > start and _is_furniture(lines[end - 1], _BELOW, avatars if end - start > 1 else ()):
        end -= 1
    badges = (word for line in lines[:start] for word in _undecorated(line).lower().split()[:1])
    return "\n".join(lines[start:end]).rstrip(), next((word for word in badges if word in ROLES), None)


@dataclass
class _Heading:
    title: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    end: int = 0  # the first line after it


def clean_title(title: str) -> str:
    """The title without the issue's number and the site's name."""
    return _NUMBER_AFTER.sub("", _NUMBER_BEFORE.sub("", " ".join(title[: 2 * MAX_TITLE_CHARS].split())))


def _read_fact(line: str, facts: dict[str, str]) -> bool:
    """If the line states a fact, such as "Author: ann", add it to `facts` and return True."""
    found = _FACT.fullmatch(_undecorated(line)) if len(line) <= _MAX_HEADER_CHARS else None
    if found:
        fact = next(name for name in _FACT_NAMES if found[name])
        url = _URL.search(line)
        if fact == "url" and not url:
            return False
        facts.setdefault(fact, url[0] if url and fact == "url" else found["value"].strip("\"'"))
    return bool(found)


def _front_matter(lines: Sequence[str], start: int) -> _Heading:
    rules = [place for place, line in enumerate(lines[: start + _MAX_FRONT_MATTER_LINES]) if line.rstrip() == "---"]
    facts: dict[str, str] = {}
    if len(rules) < 2 or rules[0] != start:
        return _Heading(end=start)
    matter, end = lines[start + 1 : rules[1]], rules[1] + 1
    for line in matter:
        _read_fact(line, facts)
    # Without a known fact it may be pasted YAML, unless it only holds settings such as "draft: true" above a title.
    is_above_title = "".join(lines[end : end + 3]).startswith("# ")
    is_settings = is_above_title and all(re.fullmatch(r"[\w-]+: *\S*", line) for line in matter)
    return _Heading(facts.pop("title", ""), facts, end) if facts or is_settings else _Heading(end=start)


def _is_title(line: str, below: Sequence[str], is_alone: bool) -> bool:
    """Whether a first line names the problem, rather than begins to tell it."""
    if len(line) > MAX_TITLE_CHARS or not re.search(r"\w", line) or line.startswith("```"):
        return False
    if is_alone:
        return True
    if _LOG_LINE.match(line) or line.endswith((":", "：", ",", "，")) or not any(each.strip() for each in below):
        return False
    return not below[0].strip() or not (line.endswith((".", "。")) or _STACK_LINE.match(below[0]))


def _next_text(lines: Sequence[str], start: int) -> int:
    return next((place for place in range(start, len(lines)) if lines[place].strip()), len(lines))


def _read_title(lines: Sequence[str], heading: _Heading, speaker_follows: bool) -> None:
    place = _next_text(lines, heading.end)
    if place == len(lines):
        return
    line = lines[place].strip()
    marked = _MARKDOWN_TITLE.fullmatch(line) if len(line) <= 2 * MAX_TITLE_CHARS else None
    title = clean_title(marked[1]) if marked else line
    facts: dict[str, str] = {}
    if heading.title:
        heading.end = place + 1 if title == heading.title else heading.end
    elif _read_fact(line, facts) and "title" in facts:
        heading.title, heading.end = clean_title(facts["title"]), place + 1
    elif marked or _is_title(line, lines[place + 1 :], speaker_follows and _next_text(lines, place + 1) == len(lines)):
        heading.title, heading.end = title, place + 1
        if (url := _URL.search(line)) and url[0] not in title and id_from_url(url[0]):
            heading.facts.setdefault("url", url[0])


def _read_heading(lines: Sequence[str], *, speaker_follows: bool) -> _Heading:
    """The heading of the lines that stand above a page's first speaker."""
    heading = _front_matter(lines, _next_text(lines, 0))
    start = _next_text(lines, heading.end)
    if start < len(lines) and _URL.fullmatch(lines[start].strip()) and _next_text(lines, start + 1) < len(lines):
        heading.facts["url"], heading.end = lines[start].strip(), start + 1
    _read_title(lines, heading, speaker_follows)
    facts, end = dict(heading.facts), heading.end
    while end < len(lines) and (_FILLER.fullmatch(lines[end].strip()) or _read_fact(lines[end], facts)):
        end += 1
    # "Status: 500" or "Link: ..." belongs to the report, unless it stands among an archiver's other facts.
    if len(facts) != 1 or facts == heading.facts or re.fullmatch(r"@?[\w.-]+", facts.get("author", "")):
        heading.facts, heading.end = facts, end
    heading.title = heading.title or clean_title(heading.facts.get("title", ""))
    return heading


def _title_among_menus(lines: Sequence[str]) -> str | None:
    """On a page copied whole, the title is the line that the issue's number ends or follows."""
    texts = [line.strip() for line in lines[:_MENU_LINES] if line.strip()]
    for above, line in zip(["", *texts], texts, strict=False):
        if re.fullmatch(r"#\d+", line):
            return clean_title(above)
        if len(line) <= 2 * MAX_TITLE_CHARS and _NUMBER_AFTER.search(line):
            return clean_title(line.lstrip("# "))
    return None


def _post(lines: Sequence[str], turn: _Turn, following: _Turn | None) -> Comment:
    own = [turn.rest, *lines[turn.line + 1 : turn.end or (following.line if following else None)]]
    body, badge = _own_text(own, turn.author, following.author if following and following.when else None)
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


def read_plain(text: str) -> Conversation:
    lines = text.split("\n")
    turns = _find_turns(lines)
    posts = [_post(lines, turn, following) for turn, following in zip(turns, [*turns[1:], None], strict=False)]
    head = lines[: turns[0].line] if turns else lines
    heading = _read_heading(head, speaker_follows=bool(turns))
    rest = head[heading.end :]
    body = _own_text(rest, None, None)[0] if turns else "\n".join(rest).strip("\n").rstrip()
    author = heading.facts.get("author", "").removeprefix("@")
    opening = Comment(body=body, author=author, created_at=time_or_none(heading.facts.get("created")))
    if turns and turns[0].opens and turns[0].when and (title := _title_among_menus(head)):
        heading.title = title  # the rest of the head is the site's menus
    elif turns and turns[0].opens:
        posts[0] = replace(posts[0], body=f"{body}\n\n{posts[0].body}".strip("\n"))
    elif not turns or body or turns[0].answers or opening.author not in (None, turns[0].author):
        posts.insert(0, opening)
    labels = [name for label in re.split(r"[,，]", heading.facts.get("labels", "")) if (name := label.strip(" []\"'"))]
    return Conversation(title=heading.title, url=heading.facts.get("url"), labels=labels, posts=posts)
