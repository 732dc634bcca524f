"""A search's fixes as a reply, for a chat or an issue: in Markdown or in plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kb.display import quotes
from kb.display.excerpt import around_summary, opened_at_fix
from kb.display.listing import Entry, Listing, has_the_error
from kb.display.phrases import GRADES, WORDS, cautions, fixed_in
from kb.errors import InputError
from kb.ids import is_url
from kb.language import Language, in_language, say
from kb.printable import one_line, shortened
from kb.results import Answer, Hit, Note

MAX_REPLY_CHARS = 12_000  # far below GitHub's 65,536 for a comment
ANSWER_CHARS, ANSWER_LINES = 1500, 30
LEAST_ANSWER_CHARS = 40  # a shorter quotation says nothing, and the link serves better
OPENING_CHARS = 1000  # when other fixes follow, the best one takes this much or half of the reply
LINE_CHARS = 200
NOTE_CHARS = 600
_FOR_ASKERS = ("several_causes", "known_but_open")  # the other notes are for whoever keeps the home


@dataclass(frozen=True)
class PlainWriter:
    """Writes the parts of a reply in one language, as plain text."""

    language: Language
    gap = "\n"

    def text(self, text: str, limit: int = LINE_CHARS) -> str:
        return one_line(in_language(text, self.language), limit)

    def link(self, text: str, url: str | None) -> str:
        is_usable = url and is_url(url) and len(url) <= quotes.MAX_URL_CHARS
        return f"{self.text(text)} {one_line(url or '')}" if is_usable else self.text(text)

    def title(self, text: str, url: str | None) -> str:
        return self.link(text, url)

    def quote(self, markdown: str) -> str:
        return quotes.indented(markdown, self.text(WORDS["image"]))


@dataclass(frozen=True)
class MarkdownWriter(PlainWriter):
    """Writes them in Markdown. An `inert` text notifies nobody on GitHub, and leaves no back-link in other threads."""

    inert: bool
    gap = "\n\n"

    def text(self, text: str, limit: int = LINE_CHARS) -> str:
        return quotes.escaped(super().text(text, limit), self.inert)

    def link(self, text: str, url: str | None) -> str:
        return quotes.link(super().text(text), url, self.inert)

    def title(self, text: str, url: str | None) -> str:
        return f"**{self.link(text, url)}**"

    def quote(self, markdown: str) -> str:
        return quotes.quoted(markdown, self.text(WORDS["image"]), self.inert)


def _joined(write: PlainWriter, *parts: str | None) -> str:
    return write.gap.join(filter(None, parts))


def _facts(write: PlainWriter, first: str, facts: Sequence[str | None], fix_url: str | None = None) -> str:
    links = [write.link(WORDS["fix"], fix_url)] if fix_url else []
    return " · ".join([first, *map(write.text, filter(None, facts)), *links])


def _quotation(write: PlainWriter, answer: Answer, excerpt: tuple[str, bool], characters: int, *, credit: bool) -> str:
    """An excerpt of an answer, what the asker added to it and, with `credit`, whose answer it is."""
    body, was_cut = excerpt
    parts = [write.quote(body)]
    if answer.follow_up:
        added, more = shortened(answer.follow_up, characters // 2, ANSWER_LINES // 2)
        parts += [write.text(WORDS["follow_up"]), write.quote(added)]
        was_cut |= more
    source = ""
    if credit and (answer.url or answer.author):
        source = _facts(write, write.link(WORDS[answer.kind], answer.url), [answer.author, answer.evidence])
    return _joined(write, *parts, f"{source} {write.text(WORDS['cut']) if was_cut else ''}".strip())


def _best_fix(write: PlainWriter, entry: Entry, characters: int, *, in_detail: bool, is_alone: bool) -> str:
    title, answer = write.title(entry.title if is_alone else f"1. {entry.title}", entry.url), entry.fix.answer
    heading = _facts(write, title, entry.facts(), entry.fix_url) if in_detail else title
    excerpt = around_summary(answer.body, entry.fix.summary, characters, ANSWER_LINES)
    quotation = _quotation(write, answer, excerpt, characters, credit=in_detail)
    return _joined(write, heading, *map(write.text, entry.cautions()), quotation)


def _further_fix(write: PlainWriter, rank: int, entry: Entry) -> str:
    heading = _facts(write, write.title(f"{rank}. {entry.title}", entry.url), entry.facts(), entry.fix_url)
    return _joined(write, heading, *map(write.text, entry.cautions()), write.quote(entry.summary))


def _thread(write: PlainWriter, hit: Hit, characters: int, *, in_detail: bool = True) -> str:
    """A thread that gave no fix, with that much of its answer if it has the very error."""
    heading, answer = write.title(hit.title or hit.id, hit.url), hit.answer
    if in_detail:
        facts = [
            hit.id if hit.title else None,
            WORDS[hit.resolution],
            f"{hit.created_at:%Y-%m-%d}" if hit.created_at else None,
            fixed_in(answer.fixed_in) if answer and answer.fixed_in else None,
            None if has_the_error(hit) else GRADES[hit.grade],
        ]
        heading = _facts(write, heading, facts, hit.fix_url)
    quotation = None
    if answer and characters and has_the_error(hit):
        excerpt = opened_at_fix(answer.body, answer.fix_at, characters, ANSWER_LINES)
        quotation = _quotation(write, answer, excerpt, characters, credit=in_detail)
    return _joined(write, heading, *map(write.text, cautions(hit.differences, hit.version_note)), quotation)


def _openings(write: PlainWriter, listing: Listing) -> Iterator[str]:
    """The verdict and the first entry, in ever shorter forms. Only the finished text tells how long each is."""
    verdict = write.text(listing.verdict)
    first = listing.fixes[0] if listing.fixes else listing.threads[0]
    is_alone = len(listing.fixes) == 1
    for in_detail, least in ((True, 5 * LEAST_ANSWER_CHARS), (False, LEAST_ANSWER_CHARS)):
        characters = ANSWER_CHARS
        while characters >= least:
            if isinstance(first, Entry):
                yield f"{verdict}\n\n{_best_fix(write, first, characters, in_detail=in_detail, is_alone=is_alone)}"
            else:
                yield f"{verdict}\n\n{_thread(write, first, characters, in_detail=in_detail)}"
            characters = characters * 4 // 5
    title = one_line(first.title or first.id, LINE_CHARS)
    yield f"{verdict}\n\n{write.title(title, first.url)}"
    if not listing.is_sure:  # with no room for the verdict, the title still must not pass for a sure match
        title = f"{in_language(GRADES['related'], write.language)}: {title}"
    for length in (len(title), LEAST_ANSWER_CHARS):
        yield write.title(one_line(title, length), first.url)
    yield from (write.text(one_line(title, length)) for length in range(len(title), 0, -1))


def _fitting(entries: Sequence[str], room: int) -> str:
    """As many of the first entries as fit, each after a blank line."""
    text = ""
    for entry in entries:
        if len(text) + len(entry) + 2 > room:
            break
        text += f"\n\n{entry}"
    return text


def _entries(write: PlainWriter, listing: Listing, limit: int) -> str:
    """The list within `limit`. Up to half of the room after the best fix is kept for threads with the very error."""
    share = max(min(limit, OPENING_CHARS), limit // 2) if listing.fixes[1:] else limit
    opening = next((form for form in _openings(write, listing) if len(form) <= share), "…")
    room = limit - len(opening)
    if not listing.fixes:
        return opening + _fitting([_thread(write, hit, ANSWER_CHARS) for hit in listing.threads[1:]], room)
    threads = [_thread(write, hit, 0) for hit in listing.threads]
    if threads:
        threads[0] = _joined(write, write.text(listing.threads_heading), threads[0])
    kept_for_threads = len(_fitting(threads, room // 2))
    fixes = [_further_fix(write, rank, entry) for rank, entry in enumerate(listing.fixes[1:], 2)]
    middle = _fitting(fixes, room - kept_for_threads)
    return opening + middle + _fitting(threads, room - len(middle))


def reply(write: PlainWriter, listing: Listing, notes: Sequence[Note], max_chars: int | None) -> str:
    """The notes that concern an asker, the best fix, the others in brief, and the threads that are still worth seeing.

    To keep within `max_chars` the last entries are left off, and then the first is shortened.
    """
    limit = MAX_REPLY_CHARS if max_chars is None else max_chars
    if limit < 1:
        raise InputError(say("max_chars must be at least 1, not {limit}.", limit=limit))
    remarks = "".join(f"{write.text(note.message, NOTE_CHARS)}\n\n" for note in notes if note.code in _FOR_ASKERS)
    if not listing:
        return remarks.rstrip() if 0 < len(remarks) <= limit else one_line(write.text(listing.verdict), limit)
    if len(remarks) > limit // 3:  # an answer needs the room more
        remarks = ""
    return remarks + _entries(write, listing, limit - len(remarks))
