"""Recognising the shape of each record of a dump, and turning it into a thread or a comment."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

from kb.errors import InputError
from kb.ids import id_from_url
from kb.language import say
from kb.sources import items
from kb.sources.export import is_exported, thread_from_export
from kb.sources.items import Detail, Item, LooseComment, Options, Rows, Skip, Tracked
from kb.sources.json_values import BESIDE_KEYS, LIST_KEYS
from kb.sources.shapes.advice import Unread, why_unknown
from kb.sources.shapes.columns import (
    KEPT,
    describes_threads,
    is_question_file,
    match_columns,
    parts_of,
    row_to_comment,
    row_to_rest,
)
from kb.sources.shapes.other_trackers import reader_of
from kb.sources.shapes.questions import join_turns, questions_in
from kb.sources.shapes.rest import (
    COMMENT_LISTS,
    EVENT_LISTS,
    comment_from_rest,
    comment_to_rest,
    has_graphql_names,
    is_private,
    is_pull_request,
    thread_from_row,
    thread_to_rest,
)
from kb.sources.shapes.values import (
    AmbiguousDateError,
    Record,
    count,
    first,
    listed,
    name_of,
    objects,
    part,
    read_time,
    shows_day_first,
    text,
    with_inner_texts,
)

# Milestones, releases, labels, repositories and JSON schemas also have a title or a description.
_NOT_A_THREAD = ("open_issues", "closed_issues", "tag_name", "color", "stargazers_count", "$schema")
# The fields whose text is read from a record in GitHub's own names.
_GITHUB_TEXTS = {"title", "body", "labels", *COMMENT_LISTS, *EVENT_LISTS, *KEPT}
# Only the articles of a help centre have these fields.
_OF_AN_ARTICLE = ("section_id", "kb_category", "kb_knowledge_base", "folder_id", "article_id")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
_MAX_ENVELOPES = 6  # a GraphQL response has five around each issue
_GRAPHQL_KEYS = ("repository", "search", "edges", "node")
_ENVELOPE_KEYS = (*LIST_KEYS, *_GRAPHQL_KEYS, "row", "topic_list", "post_stream", "posts", "notes")


def _holds_objects(value: Any) -> bool:
    return bool(value) and (isinstance(value, Mapping) or (isinstance(value, list) and isinstance(value[0], Mapping)))


def _contents(envelope: Any) -> list[Any] | None:
    """The records inside an API's response, or inside an object that keys them by number."""
    if not isinstance(envelope, Mapping):
        return envelope if isinstance(envelope, list) else None
    known = [envelope[key] for key in _ENVELOPE_KEYS if isinstance(envelope.get(key), list | Mapping)]
    if known and (any(known) or not any(map(_holds_objects, envelope.values()))):
        inside: Any = next(filter(None, known), [])
        # One file may hold the issues and, beside them, their comments.
        beside = [more for key in BESIDE_KEYS if isinstance(more := envelope.get(key), list) and more is not inside]
        return (inside if isinstance(inside, list) else [inside]) + beside
    if envelope and all(key.isdecimal() and isinstance(value, Mapping) for key, value in envelope.items()):
        return list(envelope.values())
    # The records may stand under any other name, provided that no text stands beside them.
    inner = [value for value in envelope.values() if _holds_objects(value)]
    if not inner or any(isinstance(value, str) and " " in value for value in envelope.values()):
        return None
    return [value for value in inner if isinstance(value, list)] or inner


def _parent_of(record: Record) -> str | None:
    """What a comment names its thread by; None for a record that is no comment."""
    if "body" not in record or record.get(match_columns(record, {}).get("title", "title")):
        return None
    url = text(first(record, "html_url", "url")) or ""
    if "comment-" in url.partition("#")[2] and id_from_url(url):
        return url.partition("#")[0]
    return text(first(record, "issue_url", "issue_number") or part(record, "target", "issue").get("number"))


def _parent_in(row: Record, columns: Mapping[str, str], chosen: Mapping[str, str]) -> str | None:
    """The thread that a row replies to. Unless the user says so, a row with a title is none: it may be a subtask."""
    parent, own, title = (row.get(columns.get(field, "")) for field in ("parent", "number", "title"))
    names_another = isinstance(parent, str | int | float) and parent not in (own, 0, "0", -1, "-1")
    if not names_another or (title and "parent" not in chosen):
        return None
    return (text(parent) or "").strip().removesuffix(".0") or None


def _pull_request(record: Record) -> Item:
    if _parent_of(record) or (record.get("pull_request_url") and not record.get("title")):
        return Skip(items.PULL_COMMENT)
    names = (id_from_url(text(first(record, "html_url", "url")) or ""), text(record.get("number")))
    return Skip(items.PULL_REQUEST, names=list(filter(None, names)))


def _from_stack(record: Record) -> dict[str, Any]:
    """A row of bigcode/the-stack-github-issues, which tells a thread as a list of events."""
    events = objects(record["events"])
    posts = [
        {
            "id": event.get("comment_id"),
            "body": event.get("text"),
            "user": first(event, "author", "masked_author"),
            "created_at": event.get("datetime"),
        }
        for event in events
        if event.get("text") or event.get("title")
    ]
    actions = [event["action"] for event in events if event.get("action") in ("closed", "reopened")]
    return (posts[0] if posts else {}) | {
        "title": next((event["title"] for event in events if event.get("title")), None),
        "repo": record.get("repo"),
        "number": record["issue_number"],
        "state": ("closed" if actions[-1] == "closed" else "open") if actions else None,
        "comment_data": posts[1:],
    }


def _wrapped(wrapper: Record, repo: str | None) -> list[Item]:
    """An issue with its comments or events beside it, as in backups and webhooks."""
    issue = part(wrapper, "issue") or part(wrapper, "discussion")
    comment = part(wrapper, "comment")
    if is_pull_request(issue):
        return [Skip(items.PULL_COMMENT) if comment else _pull_request(issue)]
    beside = {name: wrapper[name] for name in ("events", "timeline") if wrapper.get(name)}
    if comments := [comment] if comment and wrapper.get("action") != "deleted" else listed(wrapper.get("comments")):
        beside["comment_data"] = comments
    thread = thread_from_row({**issue, **beside, "private": is_private(issue) or is_private(wrapper)}, repo)
    if not comment:
        return [thread]
    # The comment goes separately. Inside an outdated copy of its thread, the store would take it for a deleted one.
    return [replace(thread, comments=()), *(LooseComment(thread.url or thread.id, each) for each in thread.comments)]


def _archived_event(event: Record, repo: str | None) -> list[Item]:
    """An event of GH Archive."""
    payload = part(event, "payload")
    if part(payload, "issue") or part(payload, "discussion"):
        return _wrapped({**payload, "public": event.get("public")}, name_of(event.get("repo")) or repo)
    return [Skip(items.PULL_REQUEST if event["type"] == "PullRequestEvent" else items.OTHER_EVENT)]


def _is_rest(record: Record) -> bool:
    has_own_names = (
        isinstance(record.get("user"), Mapping)
        or isinstance(record.get("comment_data"), list)
        or ("user" in record and record["user"] is None and "html_url" in record)  # a deleted account
    )
    return "title" in record and "description" not in record and has_own_names


class Records:
    """The items that one file's records stand for."""

    def __init__(
        self, rows: Callable[[], Rows], options: Options, *, is_table: bool = False, is_faq: bool = False
    ) -> None:
        """Each call of `rows` starts from the file's beginning. `is_faq` is for a file whose name says FAQ.

        A table is read by its column names alone, because its values are all text.
        """
        self._is_faq = is_faq
        self._is_table = is_table
        self._rows = rows
        self._options = options
        self._warned: set[str] = set()
        self._warnings: list[str] = []
        self._unread = Unread()

    def __iter__(self) -> Iterator[Item]:
        rows = self._rows() if self._options.columns else join_turns(self._rows())
        for line, record in rows:
            for item in self._items_in(record, 0):
                yield replace(item, line=line) if isinstance(item, Skip) else item
            while self._warnings:
                yield Skip(None, self._warnings.pop(0), line)
        yield from (Skip(None, warning) for warning in self._unread.warnings())

    def _items_in(self, record: Any, depth: int) -> Iterator[Item]:
        """What a record stands for. One of no known shape may be an envelope around other records."""
        if isinstance(record, Skip):
            yield record
            return
        try:
            inside = self._questions(record)
            found = self._read(record) if inside is None and isinstance(record, Mapping) else None
        except InputError as error:
            inside, found = None, [Skip(items.BROKEN, error.args[0])]
        if found is not None:
            yield from found
        elif depth < _MAX_ENVELOPES and (inside := inside or _contents(record)) is not None:
            for each in inside:
                yield from self._items_in(each, depth + 1)
        else:
            yield Skip(items.UNKNOWN, why_unknown(record))

    def _questions(self, record: Any) -> list[Any] | None:
        is_tracked = isinstance(record, Mapping) and (is_exported(record) or _is_rest(record) or reader_of(record))
        return None if is_tracked or self._options.columns else questions_in(record)

    def _read(self, record: Record) -> list[Item] | None:
        """None if the record has no known shape."""
        if not self._is_table and is_exported(record):
            return [Tracked(thread_from_export(record))]
        if not self._options.columns and (reader := reader_of(record)):
            return list(reader(record, self._options))
        if "payload" in record and str(record.get("type")).endswith("Event"):
            return _archived_event(record, self._options.repo)
        if first(part(record, "issue") or part(record, "discussion"), "title") and "title" not in record:
            return _wrapped(record, self._options.repo)
        if is_pull_request(record) or part(record, "pull"):
            return [_pull_request(record)]
        if "events" in record and "issue_number" in record and "title" not in record:
            return [thread_from_row(_from_stack(record), self._options.repo)]
        if not self._options.columns.keys() & {"title", "body", "parent"} and (parent := _parent_of(record)):
            comment = comment_to_rest(record) if "createdAt" in record else record
            return [LooseComment(parent, comment_from_rest(comment))]
        return self._flat(record)

    def _flat(self, record: Record) -> list[Item] | None:
        """A thread in GitHub's names, or else a thread or a reply by the usual names of columns."""
        if part(record, "fields").get("summary"):  # Jira's API
            fields = record["fields"]
            record = {**fields, "key": record.get("key"), "comment": part(fields, "comment").get("comments")}
        record, chosen = with_inner_texts(record), self._options.columns
        columns = match_columns(record, chosen)
        if not self._is_table and not chosen.keys() & columns.keys():
            if any(name in record for name in _NOT_A_THREAD):
                return None
            if (is_graphql := has_graphql_names(record) and "description" not in record) or _is_rest(record):
                own = {field: name for field, name in columns.items() if name in _GITHUB_TEXTS and record[name]}
                return self._issue(thread_to_rest(record) if is_graphql else record, record, own, _GITHUB_TEXTS)
        if parent := _parent_in(record, columns, chosen):
            comment = comment_from_rest(row_to_comment(record, columns, self._date))
            if comment.body:
                return [LooseComment(parent, comment, comment.id if "title" in columns else None)]
        return self._row(record, columns) if describes_threads(record, chosen) else None

    def _row(self, record: Record, columns: Mapping[str, str]) -> list[Item]:
        chosen = self._options.columns
        for field in chosen.keys() - columns.keys() - {"parent"}:
            name = chosen[field]
            warning = say(
                "This row has no field {name!r} to take its {field} from; check --map.", name=name, field=field
            )
            self._warn(field, warning)
        if self._is_article(record, columns):
            columns = {"answer" if field == "body" else field: name for field, name in columns.items()}
        issue = row_to_rest(record, columns, self._date)
        if isinstance(issue["number"], str) and _ROUNDED.fullmatch(issue["number"]):
            warning = say(
                "A spreadsheet has rounded numbers such as {number}, so rows are told apart by their text.",
                number=issue["number"],
            )
            self._warn("rounded", warning)
        read = {name for column in columns.values() for name in parts_of(column, record)}
        kind = "faq" if is_question_file(columns) else None
        found = self._issue(issue, record, columns, read | set(KEPT), kind)
        if (original := count(record.get(columns.get("duplicate_of", "")))) and issue["number"]:
            found.append(Detail(str(issue["number"]), "duplicate_of", str(original)))
        return found

    def _is_article(self, record: Record, columns: Mapping[str, str]) -> bool:
        """Whether a row's text answers its title: it is a help centre's article, or stands in a file named as a FAQ."""
        is_plain = not columns.keys() & {"answer", "comments", "state"} and "body" not in self._options.columns
        is_help = self._is_faq or any(name in record for name in _OF_AN_ARTICLE)
        return is_help and is_plain and columns.keys() >= {"title", "body"}

    def _issue(
        self, issue: Record, record: Record, columns: Mapping[str, str], read: Collection[str], kind: str | None = None
    ) -> list[Item]:
        if is_pull_request(issue):
            return [_pull_request(issue)]
        thread = thread_from_row(issue, self._options.repo)
        thread = replace(thread, kind=kind) if kind else thread
        self._unread.see(record, thread, columns, read)
        return [thread]

    def _warn(self, subject: str, warning: str) -> None:
        """Only the first warning about each subject is given."""
        if subject not in self._warned:
            self._warned.add(subject)
            self._warnings.append(warning)

    def _date(self, column: str, value: Any) -> datetime | None:
        """A date that cannot be read costs the row only its date, with one warning a column."""
        try:
            try:
                return read_time(value)
            except AmbiguousDateError:
                proven = self._day_orders.get(column) or set().union(*self._day_orders.values())
                return read_time(value, next(iter(proven)) if len(proven) == 1 else None)
        except InputError as error:
            warning = say("Dates like this one in column {column!r} were left out: {error}", column=column, error=error)
            self._warn(column, warning)
            return None

    @cached_property
    def _day_orders(self) -> dict[str, set[bool]]:
        """For each column, whether its dates prove the day to come first. This reads the file a second time."""
        orders = defaultdict(set)
        for _, row in self._rows():
            columns = match_columns(row, self._options.columns) if isinstance(row, Mapping) else {}
            for field, name in columns.items():
                if field.endswith("_at") and (order := shows_day_first(str(row[name]))) is not None:
                    orders[name].add(order)
        return orders
