"""What a search's address holds, so that a colleague who opens it sees what the sender saw.

A short question stands in the address itself. A log never does: its address holds the error line, cleared of
secrets, and the result, as references to the home's threads. So the server stores nothing, and what is quoted is
read from the home again.
"""

import base64
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from kb.answers import IN_OPENING_POST, answer_at
from kb.errors import InputError, NotFoundError
from kb.hits import Hits
from kb.language import Language, in_language, say
from kb.limits import MAX_HITS
from kb.printable import one_line, printable, shortened
from kb.results import Answer, Fix, Grade, Hit, Note, ResolvedThread
from kb.text.secrets import without_secrets

QUERY_CHARS = 300
QUESTION_LINES = 8
_RESULT_BYTES = 200_000
_MOST_STRETCHES, _STRETCH_CHARS = 200, 2000
_MARKS = re.compile(r"[`~…\n ]+")  # what a summary adds to its comment's own text
_AS_IN_A_LOG = re.compile(r"[=/\\@\[{]|\d:\d|\w\.\w+\.\w|\w-\d|\b(?:INFO|DEBUG|WARN|TRACE)|: *\S*\d")

Chance = Annotated[float, Field(ge=0, le=1)]
Sentence = tuple[str, str]  # in English and in Chinese
# A text as pieces of another: each is a start and a length there, or marks that stand between two pieces.
Stretches = Annotated[list[tuple[int, int] | str], Field(max_length=_MOST_STRETCHES)]


class _Fix(NamedTuple):
    threads: Annotated[tuple[str, ...], Field(min_length=1)]
    source: str  # the thread of the quoted comment
    comment: int  # the checksum by which it is found again
    summary: Stretches
    summary_checksum: int
    setups: tuple[str, ...]
    last_at: datetime | None
    confidence: Chance
    version_note: Sentence | None
    fixed_in: str | None
    own: bool
    evidence: Sentence


class _Hit(NamedTuple):
    id: str
    grade: Grade
    confidence: Chance
    same_error: bool
    snippet: Stretches
    duplicates: tuple[str, ...]
    versions: tuple[str, ...]
    differences: list[Sentence]
    version_note: Sentence | None


class _Result(NamedTuple):
    error: str | None
    fixes: Annotated[list[_Fix], Field(max_length=20)]
    hits: Annotated[list[_Hit], Field(max_length=2 * MAX_HITS)]
    still_open: str | None  # the thread that the note "known_but_open" names


_RESULT = TypeAdapter(_Result)


def whole_query(text: str, hits: Hits) -> str | None:
    """`text`, if an address may hold all of it: a bare error line, or a short question with no log in it."""
    text = printable(text).strip()
    if len(text) > QUERY_CHARS or text.count("\n") >= QUESTION_LINES or without_secrets(text) != text:
        return None
    if hits.error:
        return text if text == hits.error[0] else None
    return None if _AS_IN_A_LOG.search(text) else text


def error_line(hits: Hits) -> str | None:
    return one_line(without_secrets(hits.error[0]), QUERY_CHARS) if hits.error else None


def _checksum(text: str) -> int:
    return zlib.crc32(printable(text).encode())


def _comment_checksum(answer: Answer) -> int:
    """A comment is recognised by its own address, which outlasts an edit, or else by its text."""
    return _checksum(answer.url if answer.url and "#" in answer.url else answer.body)


def _stretches(part: str, whole: str) -> Stretches:
    found: Stretches = []
    for piece in filter(None, re.split(r"( ?[\n…]+ ?)", part)[:_MOST_STRETCHES]):
        if _MARKS.fullmatch(piece):
            found.append(piece)
        elif (start := whole.find(piece)) >= 0:
            found.append((start, len(piece)))
    return found


def _joined(stretches: Stretches, whole: str) -> str:
    """The reverse of `_stretches`. Anyone can write an address, so it may add marks to a quotation but no words."""
    pieces = []
    for each in stretches:
        if not isinstance(each, str):
            start, length = each
            pieces.append(whole[start:][: min(length, _STRETCH_CHARS)])
        elif _MARKS.fullmatch(each):
            pieces.append(each)
    return "".join(pieces)


def _both(sentence: str) -> Sentence:
    return one_line(sentence), one_line(in_language(sentence, "zh"))


def _text_of(hit: Hit | _Hit, get: Callable[[str], ResolvedThread]) -> str:
    """The text that a hit's snippet may come from: that of its thread, and of the duplicate that matched."""
    threads = [get(hit.id)]
    with suppress(NotFoundError):
        threads += map(get, hit.duplicates[:1])
    posts = [post.body for thread in threads for post in (thread, *thread.comments)]
    return one_line("\n".join([*(thread.title for thread in threads), *posts]))


def packed(hits: Hits, get: Callable[[str], ResolvedThread]) -> str:
    """The result as a code for an address. It holds nothing of the query but the error line."""
    error = error_line(hits)

    def packed_fix(fix: Fix) -> _Fix:
        return _Fix(
            threads=fix.threads,
            source=fix.answer.thread_id,
            comment=_comment_checksum(fix.answer),
            summary=_stretches(fix.summary, fix.answer.body),
            summary_checksum=_checksum(fix.summary),
            setups=fix.setups,
            last_at=fix.last_at,
            confidence=fix.confidence,
            version_note=_both(fix.version_note) if fix.version_note else None,
            fixed_in=fix.answer.fixed_in,
            own=fix.own,
            evidence=_both(fix.answer.evidence),
        )

    def packed_hit(hit: Hit) -> _Hit:
        snippet: Stretches = []
        with suppress(NotFoundError):
            snippet = _stretches(one_line(hit.snippet), _text_of(hit, get))
        # A difference may name a function from the log's stack, which the error line does not give away.
        differences = [
            _both(each)
            for each in hit.differences
            if str(getattr(each, "values", {}).get("ours", "")).lower() in (error or "").lower()
        ]
        note = _both(hit.version_note) if hit.version_note else None
        match = hit.grade, hit.confidence, hit.same_error
        return _Hit(hit.id, *match, snippet, hit.duplicates, hit.versions, differences, note)

    named = [getattr(note.message, "values", {}).get("where") for note in hits.notes if note.code == "known_but_open"]
    result = _Result(error, list(map(packed_fix, hits.fixes)), list(map(packed_hit, hits)), next(iter(named), None))
    return base64.urlsafe_b64encode(zlib.compress(_RESULT.dump_json(result), 9)).decode().rstrip("=")


def _answers(thread: ResolvedThread) -> Iterator[Answer]:
    """Every post that a fix from this thread may have quoted."""
    if thread.answer:
        yield thread.answer
    for position in (*range(len(thread.comments)), IN_OPENING_POST):
        yield answer_at(thread, position, "inferred", "")


def unpacked(code: str, get: Callable[[str], ResolvedThread], language: Language | None) -> Hits:
    """The result that `packed` was given, less what has left the home since."""
    try:
        data = zlib.decompressobj().decompress(base64.urlsafe_b64decode(code + "=="), _RESULT_BYTES)
        result = _RESULT.validate_json(data)
    except (ValueError, zlib.error):
        raise InputError(say("This address is damaged or was cut short; ask its sender for all of it.")) from None
    get = cache(get)

    def spoken(sentence: Sentence) -> str:
        return one_line(sentence[language == "zh"], QUERY_CHARS)

    def fix_of(fix: _Fix) -> Fix:
        answers = (each for ref in (fix.threads[0], fix.source) for each in _answers(get(ref)))
        answer = next((each for each in answers if _comment_checksum(each) == fix.comment), None)
        if answer is None:
            raise NotFoundError(fix.source)
        summary = _joined(fix.summary, answer.body)
        if _checksum(summary) != fix.summary_checksum:  # the comment was edited
            summary = shortened(answer.body, QUERY_CHARS, QUESTION_LINES)[0]
        return Fix(
            answer=replace(answer, fixed_in=fix.fixed_in, evidence=spoken(fix.evidence)),
            summary=summary,
            title=get(fix.threads[0]).title,
            threads=fix.threads,
            setups=fix.setups,
            last_at=fix.last_at,
            confidence=fix.confidence,
            version_note=fix.version_note and spoken(fix.version_note),
            own=fix.own,
        )

    def hit_of(hit: _Hit) -> Hit:
        thread = get(hit.id)
        own = ("id", "url", "title", "repo", "resolution", "fix_url", "answer", "created_at")
        return Hit(
            **{name: getattr(thread, name) for name in own},
            snippet=_joined(hit.snippet, _text_of(hit, get)),
            duplicates=hit.duplicates,
            versions=hit.versions,
            confidence=hit.confidence,
            confident=hit.grade == "same",
            grade=hit.grade,
            same_error=hit.same_error,
            differences=tuple(map(spoken, hit.differences)),
            version_note=hit.version_note and spoken(hit.version_note),
        )

    fixes, hits, notes = [], [], []
    for fix in result.fixes:
        with suppress(NotFoundError):
            fixes.append(fix_of(fix))
    for hit in result.hits:
        with suppress(NotFoundError):
            hits.append(hit_of(hit))
    if result.still_open:
        with suppress(NotFoundError):
            thread = get(result.still_open)
            values = {"title": thread.title, "where": thread.url or thread.id}
            message = say("This problem may be known and still open: {title} ({where})", **values)
            notes.append(Note("known_but_open", message))
    if len(fixes) + len(hits) < len(result.fixes) + len(result.hits):
        notes.append(Note("shared_incomplete", say("Some of what the sender saw is no longer in this home.")))
    return Hits(tuple(hits), tuple(notes), (result.error,) if result.error else (), tuple(fixes))
