"""The server's side of the web page, whose scripts are in static/. None of it is part of the API.

The routes give JSON that is ready to draw, in the reader's language. Only keys that end in `html` hold markup.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse

from kb.base import KnowledgeBase
from kb.display import phrases
from kb.display.excerpt import around_summary, opened_at_fix
from kb.display.listing import Entry, has_the_error, is_example, listed
from kb.errors import InputError, NotFoundError
from kb.hits import Hits
from kb.ids import host_of
from kb.language import Language, in_language, say
from kb.printable import one_line, printable
from kb.problems import faq
from kb.problems.problem import KINDS, NOTHING_TO_TRIAGE, Problem, TriageItem, WrittenAnswer, tally
from kb.results import Answer, Hit, Note, ResolvedThread
from kb.server import sharing
from kb.server.guard import Access
from kb.server.labels import labels_script
from kb.server.markup import sentence_html, to_html
from kb.server.service import Decision, Search, Searches, Top, Triage, in_worker, language_of
from kb.starter import example, with_examples
from kb.text.decoding import query_text
from kb.text.logs import excerpt
from kb.threads import Comment, Thread

Json = dict[str, Any]

STATIC = Path(__file__).parent / "static"
HEADERS = {
    # The second line of defence, should anything get past the sanitiser.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
FILE_TYPE = "application/octet-stream"

# How many characters and lines of an answer are shown before it is unfolded.
BEST_FIX = (900, 14)
IN_LIST = (500, 8)
COMMENTS_AT_ONCE = 100
TITLED_THREADS = 50  # of one problem; the older ones go by their ids
_COMMAND = re.compile(r"`(kb (?:sync|import|pull|index|status|search|show|tune)\b[^`]*)`")
# The codes of notes: those that the page says in its own way, those that quote a text, and those above the list.
_SHOWN_OTHERWISE = ("no_confident_match", "starter", "examples", "empty", "several_causes")
_QUOTING = ("known_but_open", "live_sent")
_FOR_THE_READER = ("known_but_open", "live_failed", "judge_failed", "shared_incomplete", "unknown_repo")


def _day(time: datetime | None) -> str | None:
    return time.date().isoformat() if time else None


@dataclass(frozen=True)
class Views:
    """Makes the JSON of each view for one reader."""

    base: KnowledgeBase
    language: Language | None
    can_write: bool = False

    def _text(self, text: str) -> str:
        return one_line(in_language(text, self.language))

    def _texts(self, texts: Iterable[str | None]) -> list[str]:
        return [self._text(text) for text in texts if text]

    def _advice(self, message: str) -> str:
        """One of kb's messages as HTML. Its commands name the home, since the reader's shell may mean another."""
        home = shlex.quote(str(self.base.home.path))
        text = phrases.without_flags(self._text(message))
        return sentence_html(_COMMAND.sub(lambda found: f"`KB_HOME={home} {found[1]}`", text))

    def _note(self, note: Note) -> str:
        return sentence_html(self._text(note.message)) if note.code in _QUOTING else self._advice(note.message)

    def status(self) -> Json:
        values, settings = self.base.status(), self.base.home.settings()
        advice = say("This home is empty; add issues with `kb sync OWNER/REPO` or `kb import PATH`.")
        judge = say(
            "Let a language model choose the fixes, which sends your text to {host}", host=host_of(settings.judge_url)
        )
        return {
            "size": self._text(phrases.threads(values["threads"])),
            "repos": sorted(values["repos"], key=str.lower),
            "advice_html": None if values["threads"] else self._advice(advice),
            "live": settings.live,
            "judge": self._text(judge) if settings.judge_url else None,
        }

    def _answer(self, answer: Answer, thread_id: str, url: str | None, part: tuple[str, bool] | None) -> Json:
        """`part` is the excerpt to show first, and whether it leaves anything out. None shows the whole answer."""
        url = answer.url or url
        body, was_cut = part or (answer.body, False)
        return {
            "kind": self._text(phrases.WORDS[answer.kind]),
            "url": answer.url,
            "source": answer.thread_id if answer.thread_id != thread_id else None,
            "facts": self._texts([answer.author, _day(answer.created_at), answer.evidence]),
            "fixed_in": answer.fixed_in and self._text(phrases.fixed_in(answer.fixed_in)),
            "html": to_html(body, url),
            "whole_html": to_html(answer.body, url) if was_cut else None,
            "follow_up_html": answer.follow_up and to_html(answer.follow_up, url),
        }

    def _fix(self, entry: Entry, *, is_best: bool = False) -> Json:
        fix, answer = entry.fix, entry.fix.answer
        part = around_summary(answer.body, fix.summary, *(BEST_FIX if is_best else (0, 0)))
        return {
            "id": entry.id,
            "url": entry.url,
            "title": one_line(entry.title),
            "chance": self._text(entry.chance),
            "is_likely": entry.is_likely,
            "facts": self._texts(entry.facts()[1:]),
            "fix_url": entry.fix_url,
            "cautions": self._texts(entry.cautions()),
            "others": fix.threads[1:],
            "duplicates": entry.hit.duplicates if entry.hit else (),
            "answer": self._answer(answer, entry.id, entry.url, part),
        }

    def _heading(self, thread: Hit | ResolvedThread) -> Json:
        return {
            "id": thread.id,
            "url": thread.url,
            "title": one_line(thread.title or thread.id),
            "day": _day(thread.created_at),
            "ending": self._text(phrases.WORDS[thread.resolution]),
            "is_solved": thread.resolution in ("answered", "fixed"),
            "fix_url": thread.fix_url,
        }

    def _hit(self, hit: Hit) -> Json:
        versions = hit.versions and say("Reported with {versions}", versions=", ".join(hit.versions))
        part = opened_at_fix(hit.answer.body, hit.answer.fix_at, *IN_LIST) if hit.answer else None
        return self._heading(hit) | {
            "has_the_error": has_the_error(hit),
            "match": self._text(phrases.WORDS["example"] if is_example(hit.id) else phrases.grade_of(hit)),
            "snippet": one_line(hit.snippet),
            "versions": self._text(versions or ""),
            "cautions": self._texts(phrases.cautions(hit.differences, hit.version_note)),
            "duplicates": hit.duplicates,
            "answer": hit.answer and self._answer(hit.answer, hit.id, hit.url, part),
        }

    def found(self, hits: Hits) -> Json:
        """The result of a search. Notes for whoever keeps the home go last, so that the best fix is seen first."""
        listing = listed(hits.fixes, hits)
        # The page is longer than a screen, so doubtful fixes must not push the very thread out of sight.
        leading = [hit for hit in listing.threads[:1] if listing.fixes and not listing.is_sure and hit.confident]
        shown = {entry.id for entry in listing.fixes} | {hit.id for hit in listing.threads}
        verdict = say("That thread gives no fix to quote, but these may help:") if leading else listing.verdict
        notes = [note for note in hits.notes if note.code not in _SHOWN_OTHERWISE]
        return {
            "error": one_line(hits.error[0]) if hits.error else None,
            "verdict": self._text(verdict) if listing and not listing.is_sure else None,
            "is_no_match": not listing and all(note.code != "live_failed" for note in notes),
            "notes_html": [self._note(note) for note in notes if note.code in _FOR_THE_READER],
            "fixes": [self._fix(entry, is_best=entry is listing.fixes[0]) for entry in listing.fixes],
            "threads_heading": self._text(listing.threads_heading),
            "leading": [self._hit(hit) for hit in leading],
            "threads": [self._hit(hit) for hit in listing.threads[len(leading) :]],
            "others": [self._hit(hit) for hit in hits if hit.id not in shown],
            "hit_count": len(hits),
            "remarks_html": [self._note(note) for note in notes if note.code not in _FOR_THE_READER],
        }

    def _post(self, post: Thread | Comment, thread: Thread) -> Json:
        return {
            "url": post.url,
            "author": one_line(post.author or ""),
            "day": _day(post.created_at),
            "html": to_html(post.body, thread.url),
        }

    def _get(self, ref: str) -> ResolvedThread:
        """A thread of the home, or else a built-in example."""
        try:
            return self.base.get(ref)
        except NotFoundError:
            if (built_in := example(ref)) is None:
                raise
            return built_in

    def searched(self, hits: Hits, asked: Search) -> Json:
        """The result of a search, and what the page is to put into its address."""
        hits = with_examples(hits, self.base, asked.text, asked.for_library("text"))
        # What GitHub or a judge said is shared as it was, so that opening an address sends nothing to either.
        whole = sharing.whole_query(asked.text, hits)
        result = None if whole and not (asked.live or asked.judge) else sharing.packed(hits, self._get)
        return self.found(hits) | {"address": {"q": whole or sharing.error_line(hits), "r": result}}

    def shared(self, result: str) -> Json:
        return self.found(sharing.unpacked(result, self._get, self.language))

    def thread(self, ref: str, start: int) -> Json:
        """A thread, with its comments from number `start` on, counted from 0."""
        thread, end = self._get(ref), start + COMMENTS_AT_ONCE
        correction = thread.correction
        written = correction.comment if correction and correction.kind == "text" else None
        history = self.base.answer_history(thread.id) if self.can_write and not is_example(thread.id) else []
        return self._heading(thread) | {
            "labels": [one_line(label) for label in thread.labels],
            "original": thread.duplicate_of,
            "is_example": is_example(thread.id),
            "can_write": self.can_write,
            "history": [self._written(each) for each in history],
            "is_corrected": correction is not None,
            "written": written.body if written else "",
            "answer": thread.answer and self._answer(thread.answer, thread.id, thread.url, None),
            "question": self._post(thread, thread),
            "comments": [
                self._post(each, thread) | {"ref": each.url or each.id} for each in thread.comments[start:end]
            ],
            "next": end if end < len(thread.comments) else None,
        }

    def _titled(self, ids: Sequence[str]) -> list[Json]:
        stored = self.base._store.get  # noqa: SLF001 (`get` would also pick each answer)
        threads = [stored(each) if at < TITLED_THREADS else None for at, each in enumerate(ids)]
        return [
            {"id": each, "title": thread and one_line(thread.title), "day": thread and _day(thread.created_at)}
            for each, thread in zip(ids, threads, strict=True)
        ]

    def _problem(self, problem: Problem) -> Json:
        return problem.to_dict() | {
            "facts": self._texts(faq.facts(problem)),
            "fixes": [self._fix(Entry(fix, None)) for fix in problem.fixes],
            "doubt": problem.doubt and self._text(problem.doubt),
            "threads": self._titled(problem.threads),
        }

    def _filters(self, repos: Sequence[str], since: str | None = None) -> list[str]:
        """Sentences about the filters that may have emptied a list."""
        notes: list[str] = [say("Only {repos} was looked at.", repos=", ".join(repos))] if repos else []
        return notes + ([say("Only threads since {day} were counted.", day=since)] if since else [])

    def _list(self, notes: Sequence[str]) -> Json:
        return {"notes_html": [self._advice(note) for note in notes], "can_write": self.can_write}

    def top(self, asked: Top) -> Json:
        problems = self.base.top(**asked.for_library())
        notes = [] if problems else [faq.nothing(asked.unanswered), *self._filters(asked.repos, asked.since)]
        notes += [faq.STALE] if self.base.status()["index"]["state"] in ("stale", "outdated") else []
        return self._list(notes) | {"problems": [self._problem(each) for each in problems]}

    def _item(self, item: TriageItem) -> Json:
        return item.to_dict() | {
            "title": one_line(item.title or item.id),
            "other_title": one_line(item.other_title or item.other or ""),
            "heading": self._text(KINDS[item.kind]),
            "day": _day(item.created_at),
            "evidence": self._texts(item.evidence),
            "fix": item.fix and self._fix(Entry(item.fix, None)),
            "threads": self._titled([each for each in item.threads if each != item.other]),
        }

    def tally(self, repos: Sequence[str]) -> list[str]:
        return self._texts(tally(self.base.verdict_counts(repos)))

    def triage(self, asked: Triage) -> Json:
        items = self.base.triage(**asked.for_library())
        notes: list[str] = [say("No item has a verdict yet.") if asked.decided else NOTHING_TO_TRIAGE]
        notes += self._filters(asked.repos)
        notes += [say("Only one kind was looked at: {kind}.", kind=KINDS[asked.kind])] if asked.kind else []
        drawn = {"items": [self._item(each) for each in items], "tally": self.tally(asked.repos)}
        return self._list([] if items else notes) | drawn

    def _written(self, answer: WrittenAnswer) -> Json:
        title = one_line(answer.title or answer.id)
        return answer.to_dict() | {"title": title, "day": _day(answer.made_at), "html": to_html(answer.text)}

    def answers(self, repos: Sequence[str]) -> Json:
        written = self.base.answers(repos)
        none = say(
            "No answer has been written yet. One that is written here comes first in every search for its error."
        )
        notes = [] if written else [none, *self._filters(repos)]
        return self._list(notes) | {"answers": [self._written(each) for each in written]}


def _file_text(data: bytes, name: str) -> str:
    text = printable(excerpt(query_text(data, name)))
    if not text.strip():
        raise InputError(say("{name} has no text; choose a log or a screenshot.", name=name))
    return text


def page_routes(base: KnowledgeBase, access: Access, searches: Searches) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    async def views_for(request: Request) -> Views:
        return Views(base, language_of(request), can_write=bool(access.token()))

    given_views = Depends(views_for)

    @routes.get("/")
    async def page() -> Response:
        return FileResponse(STATIC / "index.html", headers=HEADERS)

    @routes.get("/static/labels.js")
    async def labels() -> Response:
        return Response(labels_script(), media_type="text/javascript")

    @routes.get("/page/status")
    async def status(views: Views = given_views) -> Json:
        return await in_worker(views.status)

    @routes.post("/page/search")
    async def search(request: Request, arguments: Search, views: Views = given_views) -> Json:
        arguments.explain, arguments.live = True, bool(arguments.live)
        return await in_worker(views.searched, await searches.run(request, arguments), arguments)

    @routes.post("/page/shared")
    async def shared(result: Annotated[str, Body(embed=True)], views: Views = given_views) -> Json:
        return await in_worker(views.shared, result)

    @routes.post("/page/read")
    async def read(request: Request, name: str) -> Json:
        # Any web site may post the simpler types to a server on localhost, and keep it busy with images.
        if request.headers.get("content-type") != FILE_TYPE:
            raise HTTPException(415, f"Send the file as {FILE_TYPE}.")
        return {"text": await in_worker(_file_text, await request.body(), one_line(name, 200))}

    @routes.get("/page/thread")
    async def thread(id: str, start: Annotated[int, Query(ge=0)] = 0, views: Views = given_views) -> Json:
        return await in_worker(views.thread, id, start)

    @routes.get("/page/top")
    async def top(arguments: Annotated[Top, Query()], views: Views = given_views) -> Json:
        return await in_worker(views.top, arguments)

    @routes.get("/page/triage")
    async def triage(arguments: Annotated[Triage, Query()], views: Views = given_views) -> Json:
        return await in_worker(views.triage, arguments)

    @routes.post("/page/verdict")
    async def verdict(arguments: Decision, views: Views = given_views) -> Json:
        access.require_writing()
        await in_worker(base.set_verdict, arguments.id, arguments.verdict, arguments.repos)
        return {"tally": await in_worker(views.tally, arguments.repos)}

    @routes.get("/page/answers")
    async def answers(repos: Annotated[tuple[str, ...], Query()] = (), views: Views = given_views) -> Json:
        return await in_worker(views.answers, repos)

    return routes
