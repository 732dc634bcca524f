"""Telling the user which --map flags would read the text that an import did not understand."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kb.language import say
from kb.sources.shapes.values import Record, is_question, is_words, plain, text_of
from kb.threads import Thread

# Three words that are not a name or a date, four Chinese characters, or an error's name.
_PROSE = re.compile(r"[^\W\d]\S* +\S+ +[a-z]{2}|[^\W\d]\S* +[a-z]{2}\S* +\S|[\u4e00-\u9fff]{4}|\w(?:Error|Exception)\b")
_WORDS = re.compile(r"[^\W\d]{2}")
_SAMPLE_CHARS = 200
_MIN_SHARE = 0.02  # A column that holds less than this share of the text that was read is not worth a warning.
# A column holds categories, and not text, if it has only a few short values, each of which stands in many rows.
_MAX_CATEGORIES, _CATEGORY_CHARS, _CATEGORY_REPEATS = 50, 40, 5
# The names of columns whose text is about something else, or is another form of the body.
_NOT_CONTENT = re.compile(
    r"project.*|.*(?:url|link|name|email|path)|body(?:html|text)|milestone|sprint|assignees?|file|system|rejected"
)
_ANSWER = re.compile("answer|solu|resol|fix|remed|action|cause|答|解决|处理|方案|办法|对策|措施")
_LINK = re.compile("(?:id|number|no|ref|key|编号|单号)$|parent|reply|thread|topic|ticket|issue|case")
_NOT_TEXT = re.compile(
    r".*(?:id|type|role|user|author|name|team|date|time|status|state|version|编号|类型|时间|状态)|(?:thread)?ts"
)
_REPLY_TITLE = re.compile(r"(?:re|aw|回复|答复) ?[:：]", re.IGNORECASE)


def _texts(value: Any) -> list[str]:
    """The text of a cell, or those of the posts in its list."""
    if not isinstance(value, list):
        return [value] if isinstance(value, str) else []
    found = (text_of(each) if isinstance(each, Mapping) else each for each in value)
    return [each for each in found if isinstance(each, str)]


def _is_content(column: str) -> bool:
    return not _NOT_CONTENT.fullmatch(plain(column))


def _text_field(column: str) -> str:
    return "answer" if _ANSWER.search(plain(column)) else "body"


def _flag(target: str, *columns: str) -> str:
    value = f"{target}={'+'.join(columns)}"
    if re.fullmatch(r"[\w=+.-]+", value):
        return f"--map {value}"
    if re.search(r'["$`\\!]', value):
        return f"--map {shlex.quote(value)}"
    return f'--map "{value}"'  # Windows knows only double quotes, and every shell takes those around plain words


def advice_for(record: Record) -> str | None:
    """The flags that would make a thread of a record, if it has two texts of which one is more than a name."""
    texts = {
        name: value
        for name, value in record.items()
        if name and isinstance(value, str) and is_words(value) and not _NOT_TEXT.fullmatch(plain(name))
        if not re.fullmatch(r"[\w.-]*\d[\w.-]*", value[:_SAMPLE_CHARS], re.ASCII)  # a code, such as U024BE
    }
    if len(texts) < 2 or not any(" " in value or not value.isascii() for value in texts.values()):
        return None
    asked = next((name for name, value in texts.items() if is_question(value)), None)
    title = asked or next(iter(texts))
    other = max(texts.keys() - {title}, key=lambda name: (_text_field(name) == "answer", len(texts[name]), name))
    return f"{_flag('title', title)} {_flag('answer' if asked else _text_field(other), other)}"


@dataclass
class _Prose:
    """The sentences in one unread column."""

    chars: int = 0
    cells: int = 0
    is_list: bool = False
    distinct: set[int] = field(default_factory=set)  # the hashes of its first few values

    def holds_categories(self) -> bool:
        repeats = len(self.distinct) < _MAX_CATEGORIES and self.cells >= _CATEGORY_REPEATS * len(self.distinct)
        return repeats and self.chars < _CATEGORY_CHARS * self.cells


class Unread:
    """Notes which columns of one file held text that went into no thread, to advise on --map."""

    def __init__(self) -> None:
        self._columns: Mapping[str, str] = {}
        self._rows: Counter[str] = Counter()  # how many there were in all, and of each telling kind
        self._read_chars = 0
        self._last = Thread(title="-")
        self._prose: dict[str, _Prose] = defaultdict(_Prose)
        self._short: Counter[str] = Counter()  # by column, the characters in cells that hold only a word or two
        self._links: set[str] = set()  # the columns by which a reply may name its thread

    def see(self, record: Record, thread: Thread, columns: Mapping[str, str], read: Collection[str]) -> None:
        """`columns` gives the record's column for each field, and `read` lists all that went into the thread."""
        self._columns = columns if len(columns) > len(self._columns) else self._columns
        self._rows["all"] += 1
        self._rows["faq"] += thread.kind == "faq"
        self._rows["bare"] += not thread.body and not thread.comments
        self._read_chars += len(thread.title) + sum(len(post.body) for post in (thread, *thread.comments))
        is_repeat = thread.number is not None and (thread.id, thread.title) == (self._last.id, self._last.title)
        self._rows["repeat"] += is_repeat and bool(thread.body) and thread.body != self._last.body
        self._last = thread
        if not thread.title or _REPLY_TITLE.match(thread.title):
            self._rows["reply"] += 1
            self._links |= {name for name in record if record[name] and _LINK.search(plain(str(name)))}
        for name, value in record.items():
            if value and name not in read and str(name).partition(".")[0] not in read and (texts := _texts(value)):
                self._tally(str(name), texts, isinstance(value, list))

    def _tally(self, name: str, texts: list[str], is_list: bool) -> None:
        if any(_PROSE.search(each, 0, _SAMPLE_CHARS) for each in texts):
            prose = self._prose[name]
            prose.chars += sum(map(len, texts))
            prose.cells += 1
            prose.is_list |= is_list
            if len(prose.distinct) < _MAX_CATEGORIES:
                prose.distinct.add(hash(texts[0]))
        elif not is_list and _WORDS.search(texts[0], 0, _SAMPLE_CHARS) and "://" not in texts[0][:10]:
            self._short[name] += len(texts[0])

    def _unread_text(self) -> dict[str, str]:
        """The columns that are worth reading, each with the field that it would best go into."""
        prose = {
            name: "comments" if each.is_list else _text_field(name)
            for name, each in self._prose.items()
            if each.chars >= _MIN_SHARE * self._read_chars and not each.holds_categories() and _is_content(name)
        }
        if prose:
            return prose
        short = [name for name in self._short if _is_content(name)]
        if short and 2 * self._rows["bare"] > self._rows["all"]:
            longest = max(short, key=self._short.__getitem__)
            return {longest: _text_field(longest)}
        return {name: "labels" for name in short if self._rows["faq"] and not _NOT_TEXT.fullmatch(plain(name))}

    def warnings(self) -> Iterator[str]:
        if unread := self._unread_text():
            wanted = {
                target: [self._columns[target]] if self._columns.get(target) else [] for target in unread.values()
            }
            for name, target in unread.items():
                wanted[target].append(name)
            names, flags = ", ".join(map(repr, unread)), " ".join(_flag(target, *wanted[target]) for target in wanted)
            yield say(
                "The text in {names} was not read; to add it, import again with {flags}", names=names, flags=flags
            )
        links = self._links - {self._columns.get("url")}
        link = min(links, key=lambda name: (name in self._columns.values(), name), default="id")
        if plain(link) != "id" and 3 * self._rows["reply"] >= self._rows["all"]:
            yield say(
                "Some rows look like replies, and became threads; if {name!r} names their thread, import with {flags}",
                name=link,
                flags=_flag("parent", link),
            )
        elif self._rows["repeat"] and "body" in self._columns and "comments" not in self._columns:
            yield say(
                "Rows with one number and title became several threads; if each is a reply, import with {flags}",
                flags=_flag("comments", self._columns["body"]),
            )


def why_unknown(record: Any) -> str:
    if not isinstance(record, Mapping):
        return say("{value!r} is not an object with an issue's fields.", value=str(record)[:40])
    names = ", ".join(repr(str(name)[:30]) for name in list(record)[:8]) or "-"
    if flags := advice_for(record):
        return say("No known shape has these fields ({names}); name them, as in {flags}", names=names, flags=flags)
    return say("These fields ({names}) hold no title with a text; export the issues with both.", names=names)
