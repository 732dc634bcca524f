"""Labelled search tasks: read from a file with one JSON object a line, or made from a home's duplicates."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kb.answers import duplicate_target
from kb.errors import InputError
from kb.home import file_errors
from kb.language import say
from kb.ranking.request import Request
from kb.store import Store
from kb.text.report import read_query
from kb.threads import Thread, to_time

DEPTH = 10  # how many hits a task asks for
_LINES_ABOVE, _LINES_FROM = 40, 10  # a log is cut to this many lines above its error, and from the error on


@dataclass(frozen=True)
class SearchTask:
    id: str
    request: Request
    relevant: tuple[str, ...]  # ids or URLs, of which any one counts; none if nothing should match
    group: str  # tasks about one problem, which must stay on one side of a split
    answers: tuple[str, ...] = ()  # comment URLs
    has_error: bool = False
    wrong: tuple[str, ...] = ()  # threads that a person said are not its match

    def asked_as(self, text: str) -> "SearchTask":
        return replace(self, request=replace(self.request, text=text))

    def without_relevant(self) -> "SearchTask":
        """The same query in a corpus that lacks its match."""
        request = replace(self.request, exclude=(*self.request.exclude, *self.relevant))
        return replace(self, request=request, relevant=())


def read_rows(path: Path) -> list[dict[str, Any]]:
    try:
        with file_errors(path):
            lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(say("{path} is not UTF-8 text; tasks are JSON Lines.", path=path)) from None
    rows = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                rows.append({**json.loads(line)})
            except (ValueError, TypeError, RecursionError):
                raise InputError(
                    say("Line {number} of {path} is not a JSON object; correct or delete it.", number=number, path=path)
                ) from None
    if not rows:
        raise InputError(say("{path} holds no tasks; write one JSON object a line.", path=path))
    return rows


def search_tasks(rows: Sequence[Mapping[str, Any]]) -> list[SearchTask]:
    tasks = []
    for number, row in enumerate(rows, 1):
        text, relevant, answers = row.get("text"), row.get("relevant"), row.get("answers") or []
        if not (isinstance(text, str) and text.strip() and isinstance(relevant, list) and isinstance(answers, list)):
            raise InputError(
                say(
                    "Search task {number} is incomplete; give it a `text` and a list of `relevant` threads.",
                    number=number,
                )
            )
        name, wanted = str(row.get("id", number)), tuple(map(str, relevant))
        # A task made from a thread must not find that thread.
        exclude = () if name in wanted else (name,)
        request = Request(text, DEPTH, before=to_time(row.get("before")), exclude=exclude, resolved_only=False)
        group = str(row.get("group") or (wanted[0] if wanted else name))
        tasks.append(SearchTask(name, request, wanted, group, tuple(answers), bool(row.get("has_error"))))
    return tasks


def thread_task(thread: Thread, relevant: tuple[str, ...], wrong: tuple[str, ...] = ()) -> SearchTask:
    """A thread as a query for those that came before it."""
    text = f"{thread.title}\n\n{thread.body}"
    request = Request(text, DEPTH, before=thread.created_at, exclude=(thread.id,), resolved_only=False)
    return SearchTask(thread.id, request, relevant, (*relevant, *wrong, thread.id)[0], wrong=wrong)


def duplicate_tasks(store: Store) -> Iterator[SearchTask]:
    """Each thread that duplicates an earlier one, as a query for that one."""
    for thread in store.threads():
        target = duplicate_target(thread)
        original = store.get(target) if target else None
        if not original or original.id == thread.id:
            continue
        if thread.created_at and not (original.created_at and original.created_at < thread.created_at):
            continue
        yield thread_task(thread, (original.id,))


def _log_around(text: str, error: str) -> str:
    """The code block that holds the error, or else the lines around it."""
    before, found, after = text.rpartition(error[:40])
    # The first line above is the rest of the opening fence, such as "python".
    above = before.rpartition("```")[2].split("\n")[1:]
    below = (found + after).partition("```")[0].split("\n")
    log = ("\n".join(above[-_LINES_ABOVE:]) + "\n".join(below[:_LINES_FROM])).strip()
    return log if found and log.count("\n") > 2 else ""


def short_forms(task: SearchTask) -> dict[str, SearchTask]:
    """A whole report as most people would ask it: by its title, its error line or its log alone."""
    report = read_query(task.request.text)
    title, _, rest = task.request.text.strip().partition("\n")
    error = next(iter(report.errors_as_written), "")
    forms = {"title": title if report.title else "", "error line": error, "log": error and _log_around(rest, error)}
    return {form: task.asked_as(text) for form, text in forms.items() if text and rest.strip()}
