"""A search's result on one screen: the best fix to read, and each further one in a few lines."""

import copy
import io
import shlex
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from math import ceil, inf
from typing import NamedTuple

from kb.cli.language import local
from kb.cli.markdown import print_markdown
from kb.cli.show import ending, print_answer, print_links
from kb.cli.terminal import DOT, LINE_CHARS, Screen, Span, cells, day, dotted, tell
from kb.display import phrases
from kb.display.excerpt import around_summary
from kb.display.listing import Entry, Listing, has_the_error, is_example, listed
from kb.hits import Hits
from kb.language import say
from kb.printable import one_line, printable, shortened
from kb.results import Hit

SCREEN_ROWS = 40
PIPE_COLUMNS = 100  # a pipe is not wrapped, but most likely ends on a screen too
LEAST_TITLE_COLUMNS = 36
MOST_THREADS = 5  # a list with more than these beside its fixes was asked for with -k, and need not fit a screen
INDENT = "   "


class Layout(NamedTuple):
    """How much room the entries of a list take."""

    best_lines: int | None  # how much of the best fix's comment is shown: 0 for its summary, None for all of it
    has_gaps: bool = True  # a blank line stands between entries
    is_tight: bool = False  # each further fix has only one line above its summary and one below
    summary_rows: tuple[int, ...] = ()  # limits for the last summaries, counted from the end of the list
    most_rows: int = SCREEN_ROWS  # the layout is used if the whole list takes no more


WHOLE = Layout(None)  # for --full, which shows every answer whole
ROOMY = Layout(10)
# A few rows too many are better than a summary that is cut, and the least likely fixes are cut first.
_TIGHTEST = Layout(0, has_gaps=False, is_tight=True, most_rows=SCREEN_ROWS + 4)
_CUTS = [(), (3, 3), (3, 3, 3, 3), (2, 2, 3, 3, 3), (2, 2, 2, 2, 3, 3, 3), (2,) * 7]
# Each is shorter than the one before, and the first that fits is used.
LAYOUTS = (
    Layout(20),
    ROOMY,
    Layout(10, is_tight=True),
    Layout(6, is_tight=True),
    Layout(6, has_gaps=False, is_tight=True),
    *(_TIGHTEST._replace(summary_rows=rows) for rows in _CUTS),
)


def _columns(screen: Screen) -> int:
    return screen.width if screen.is_terminal else PIPE_COLUMNS


def _rows(output: str, columns: int) -> int:
    """How many rows the output fills. The terminal itself folds a line that kb leaves whole."""
    return sum(max(1, ceil(cells(line) / columns)) for line in printable(output).splitlines())


def _width(fact: str) -> int:
    """How many columns a fact adds to a line, with the dot before it."""
    return cells(DOT + local(fact)) if fact else 0


def _clipped(screen: Screen, text: str, columns: int) -> str:
    """`text` on one line, which on a terminal is cut to that many columns."""
    text = one_line(text, LINE_CHARS)
    if not screen.is_terminal or cells(text) <= columns:
        return text
    while text and cells(text) >= columns:
        text = text[:-1]
    return f"{text.rstrip()}…"


def _print_cautions(screen: Screen, cautions: Iterable[str]) -> None:
    for caution in cautions:
        screen.line(caution, "note", INDENT)


def _print_source(screen: Screen, entry: Entry, facts: Iterable[str]) -> None:
    """The link to a fix, and after it those of `facts` that its line has room for."""
    shown: list[Span] = [(entry.url, "link") if entry.url else (f"kb show {shlex.quote(entry.id)}", "quiet")]
    room = _columns(screen) - len(INDENT) - cells(shown[0][0])
    for fact in facts:
        if _width(fact) <= room:
            shown.append((fact, "quiet"))
            room -= _width(fact)
    screen.spans(dotted(shown), INDENT, wrap=False)


def _print_comment(screen: Screen, entry: Entry, lines: int | None) -> bool:
    """About that many lines of the fix's comment, or all of it. Returns whether anything was left off."""
    answer, summary = entry.fix.answer, entry.fix.summary
    body, added, was_cut = answer.body, answer.follow_up, False
    if lines is not None:
        body, was_cut = around_summary(body, summary, lines * _columns(screen), lines)
        added, is_added_cut = shortened(added or "", 3 * _columns(screen), 4)
        if is_added_cut:
            added, was_cut = f"{added}…", True
    print_markdown(screen, body, INDENT, is_compact=lines == 0)
    if added:
        screen.line(phrases.WORDS["follow_up"], "good", INDENT)
        print_markdown(screen, added, INDENT + "  ", is_compact=lines is not None)
    return was_cut


def _print_fix(screen: Screen, rank: int, entry: Entry, lines: int | None) -> None:
    screen.heading(rank, entry.title)
    chance, *facts = entry.facts()
    is_whole = lines is None
    shown_id = entry.id if is_whole or is_example(entry.id) or not screen.is_terminal else ""
    screen.facts([(shown_id, "quiet"), (chance, "good"), *((fact, "quiet") for fact in facts)], INDENT)
    if is_whole and not is_example(entry.id):
        answer = entry.fix.answer
        credit = (phrases.WORDS[answer.kind], answer.author or "", answer.evidence)
        screen.facts([(each, "quiet") for each in credit], INDENT)
    _print_cautions(screen, entry.cautions())
    was_cut = False
    if rank == 1 or is_whole:
        was_cut = _print_comment(screen, entry, lines)
    else:
        print_markdown(screen, entry.summary, INDENT, is_compact=True)
    if entry.url or (was_cut and not is_example(entry.id)):
        _print_source(screen, entry, [say("more: --full")] if was_cut else [])
    screen.fix_link(entry.fix_url, INDENT)
    if is_whole and len(entry.fix.threads) > 1:
        screen.line(say("Also given in {threads}", threads=", ".join(entry.fix.threads[1:])), "quiet", INDENT)


def _print_tight_fix(screen: Screen, rank: int, entry: Entry, summary_rows: float) -> None:
    """The title shares its line with as many set-ups as leave it readable, and with at least one."""
    room = _columns(screen) - len(INDENT)
    for_title = min(cells(entry.title), LEAST_TITLE_COLUMNS)
    worked_on = ""
    for count in range(len(entry.fix.setups), 0, -1):
        worked_on = local(entry.worked_on(count))
        if _width(worked_on) <= room - for_title:
            break
    title = _clipped(screen, entry.title, max(room - _width(worked_on), LEAST_TITLE_COLUMNS // 2))
    screen.heading(rank, title, (worked_on, "good"))
    print_markdown(screen, entry.summary, INDENT, is_compact=True, rows=summary_rows)
    _print_cautions(screen, phrases.cautions((), entry.fix.version_note))
    _print_source(screen, entry, [entry.agreement, entry.month])


def _grade(hit: Hit) -> Span:
    if is_example(hit.id):
        return phrases.WORDS["example"], "note"
    return phrases.grade_of(hit), "good" if has_the_error(hit) else "note"


def _print_thread(screen: Screen, rank: int, hit: Hit, layout: Layout, *, with_answer: bool) -> None:
    screen.heading(rank, hit.title or hit.id)
    screen.facts([(hit.id, ""), ending(hit), _grade(hit), day(hit.created_at)], INDENT)
    print_links(screen, hit, INDENT)
    if hit.snippet and hit.snippet != hit.title and (layout is WHOLE or not has_the_error(hit)):
        screen.spans([(say("Matched: "), "quiet"), (one_line(hit.snippet, LINE_CHARS), "")], INDENT)
    if layout is WHOLE and hit.versions:
        screen.line(say("Reported with {versions}", versions=", ".join(hit.versions)), "quiet", INDENT)
    if layout is WHOLE and hit.duplicates:
        screen.line(say("Also reported as {threads}", threads=", ".join(hit.duplicates)), "quiet", INDENT)
    _print_cautions(screen, phrases.cautions(hit.differences, hit.version_note))
    if hit.answer and (with_answer or layout is WHOLE):
        lines = None if layout.best_lines is None else max(layout.best_lines, 3)
        print_answer(screen, hit.answer, hit.id, INDENT, lines)


def _print_tight_thread(screen: Screen, hit: Hit) -> None:
    """A thread on one line. How it ended is left out if the title needs the room."""
    link, (how, style) = hit.url or hit.id, ending(hit)
    room = _columns(screen) - len(INDENT) - _width(link)
    if screen.is_terminal and room - _width(how) < LEAST_TITLE_COLUMNS * 2 // 3:
        how = ""
    title = _clipped(screen, hit.title, max(room - _width(how), LEAST_TITLE_COLUMNS // 3))
    screen.facts([(title, ""), (how, style), (link, "link")], INDENT)
    screen.fix_link(hit.fix_url, INDENT)


def _print_list(screen: Screen, listing: Listing, layout: Layout, *, with_answers: bool = False) -> None:
    for rank, entry in enumerate(listing.fixes, 1):
        if rank == 2 or (rank > 2 and layout.has_gaps):
            screen.line()
        if rank > 1 and layout.is_tight:
            from_end, limits = len(listing.fixes) - rank, layout.summary_rows
            _print_tight_fix(screen, rank, entry, limits[from_end] if from_end < len(limits) else inf)
        else:
            _print_fix(screen, rank, entry, layout.best_lines)
    if listing.fixes and listing.threads:
        if layout.has_gaps:
            screen.line()
        screen.line(listing.threads_heading, "strong")
    for rank, hit in enumerate(listing.threads, len(listing.fixes) + 1):
        if rank > 1 and layout.is_tight:
            _print_tight_thread(screen, hit)
            continue
        if hit is not listing.threads[0]:
            screen.line()
        with_answer = with_answers or (has_the_error(hit) and not listing.fixes)
        _print_thread(screen, rank, hit, layout, with_answer=with_answer)


def _print_query(screen: Screen, errors: Sequence[str], explain: bool) -> None:
    if errors:
        two_rows = 2 * screen.width - 30  # less the label, and what wrapping leaves empty
        error = _clipped(screen, errors[0], LINE_CHARS if explain else two_rows)
        screen.spans([(say("Searched for: "), "quiet"), (error, "")])
    if not explain:
        return
    if not errors:
        screen.line(say("No error line was found in the query, so its words were searched for."), "quiet")
    for line in errors[1:]:
        screen.spans([(say("Also found: "), "quiet"), (one_line(line, LINE_CHARS), "")])


def _print_signals(screen: Screen, hits: Sequence[Hit]) -> None:
    for hit in hits:
        signals = sorted((hit.signals or {}).items(), key=lambda signal: -abs(signal[1]))
        screen.line()
        screen.facts([(hit.id, "strong"), _grade(hit), (f"{min(hit.confidence, 0.99):.0%}", "")])
        added = ", ".join(f"{name} {value:+.2f}" for name, value in signals)
        screen.line(say("Signals: {signals}", signals=added), "quiet", INDENT)


def _listing(hits: Hits, k: int | None, loose: bool) -> Listing:
    """With `k` the list has that many entries. A thread with the query's very error is listed even beyond that."""
    if loose:
        return listed(hits.fixes[:k], hits[:k], "weak")
    if k is None:
        return listed(hits.fixes, hits)
    fixes, threads = listed(hits.fixes[:k], hits[:k], "related")
    return Listing(fixes, tuple(hit for at, hit in enumerate(threads) if len(fixes) + at < k or has_the_error(hit)))


def _notes(hits: Hits, listing: Listing, loose: bool) -> list[str]:
    """The search's notes, without those that the list makes evident, and with a word of doubt if no fix is sure."""
    codes = {note.code for note in hits.notes}
    shows_example = any(is_example(entry.id) for entry in listing.fixes)
    is_evident = {"no_confident_match": True, "several_causes": bool(listing.fixes), "examples": shows_example}
    notes = [note.message for note in hits.notes if not is_evident.get(note.code)]
    if listing:
        return notes if listing.is_sure or shows_example else [*notes, listing.verdict]
    if "live_failed" in codes:  # the search was cut short, so there may well be a match
        return notes
    if "known_but_open" in codes:
        return [say("No match among the resolved threads."), *notes]
    has_nearest = hits and not loose and "starter" not in codes
    return [say("No match. --loose shows the nearest threads.") if has_nearest else say("No match."), *notes]


def print_result(
    screen: Screen, hits: Hits, k: int | None = None, *, full: bool = False, loose: bool = False, explain: bool = False
) -> None:
    """Print what was searched for, the notes (on standard error) and the list."""
    listing = _listing(hits, k, loose)
    notes = _notes(hits, listing, loose)

    def fits(layout: Layout) -> bool:
        draft = copy.copy(screen)
        draft.stream = written = io.StringIO()
        _print_query(draft, hits.error or (), explain)
        for note in notes:
            draft.line(note)
        draft.line()
        _print_list(draft, listing, layout)
        return _rows(written.getvalue(), _columns(screen)) <= layout.most_rows

    if full:
        layout = WHOLE
    elif loose or len(listing.fixes) + len(listing.threads) > len(hits.fixes) + MOST_THREADS:
        layout = ROOMY
    else:
        layout = LAYOUTS[bisect_left(LAYOUTS[:-1], True, key=fits)]  # the first that fits, or else the last
    _print_query(screen, hits.error or (), explain)
    for note in notes:
        tell(note, "note")
    if listing and (hits.error or explain or (notes and screen.is_terminal)):
        screen.line()
    _print_list(screen, listing, layout, with_answers=loose)
    if explain:
        _print_signals(screen, hits[:k] if loose else hits[:k].at_least("related"))
