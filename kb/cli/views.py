"""How hits and threads look on the command line."""

import shlex

from kb.cli.markdown import print_markdown
from kb.cli.terminal import Screen, Span, count, tell
from kb.display.printable import one_line, shortened
from kb.display.wording import ENGLISH
from kb.results import Answer, Hit, Hits, ResolvedThread
from kb.threads import Comment, Thread

# An answer in a list of hits; `kb show` prints all of it.
ANSWER_CHARS, ANSWER_LINES = 2000, 25
LOOSE_ANSWER_CHARS, LOOSE_ANSWER_LINES = 600, 8
LINE_CHARS = 300


def _ending(thread: Hit | ResolvedThread) -> Span:
    style = "good" if thread.resolution in ("answered", "fixed") else "note"
    return ENGLISH[thread.resolution], style


def _print_links(screen: Screen, thread: Hit | ResolvedThread, indent: str) -> None:
    if thread.url:
        screen.line(thread.url, "link", indent)
    if thread.fix_url:
        screen.spans([("Fix: ", "quiet"), (thread.fix_url, "link")], indent, wrap=False)


def _print_answer(screen: Screen, answer: Answer, thread_id: str, body: str, indent: str) -> None:
    source = f" by {answer.author}" if answer.author else ""
    source += f" in {answer.thread_id}" if answer.thread_id != thread_id else ""
    screen.spans([("Answer", "good"), (f"{source}: {answer.evidence}", "quiet")], indent)
    print_markdown(screen, body, indent + "  ")
    if answer.url:
        screen.line(answer.url, "link", indent + "  ")


def _print_hit(screen: Screen, rank: int, hit: Hit, *, example: bool) -> None:
    label = f"{rank}. "
    indent = " " * len(label)
    screen.spans([(one_line(hit.title or hit.id, LINE_CHARS), "strong")], indent, label=(label, "strong"))
    match = ("same problem", "good") if hit.confident else ("example" if example else "loosely related", "note")
    dot = (" · ", "quiet")
    screen.spans([(hit.id, ""), dot, _ending(hit), dot, match, (f" ({hit.confidence:.0%})", "quiet")], indent)
    _print_links(screen, hit, indent)
    if hit.snippet and hit.snippet != hit.title:
        screen.spans([("Matched: ", "quiet"), (one_line(hit.snippet, LINE_CHARS), "")], indent)
    if hit.duplicates:
        screen.line(f"Also reported as {', '.join(hit.duplicates)}", "quiet", indent)
    if hit.signals is not None:
        signals = sorted(hit.signals.items(), key=lambda signal: -abs(signal[1]))
        screen.line("Signals: " + ", ".join(f"{name} {value:+.2f}" for name, value in signals), "quiet", indent)
    if hit.answer:
        in_full = hit.confident or rank == 1
        limits = (ANSWER_CHARS, ANSWER_LINES) if in_full else (LOOSE_ANSWER_CHARS, LOOSE_ANSWER_LINES)
        body, was_cut = shortened(hit.answer.body, *limits)
        _print_answer(screen, hit.answer, hit.id, body, indent)
        if was_cut:
            screen.line(f"… the rest: kb show {shlex.quote(hit.id)}", "quiet", indent + "  ")


def print_hits(screen: Screen, hits: Hits) -> None:
    """The notes on standard error, with "no confident match" first, then the hits on `screen`."""
    for note in sorted(hits.notes, key=lambda note: note.code != "no_confident_match"):
        tell(note.message, "note")
    if hits.error is not None:
        screen.line("Error found in the query:" if hits.error else "No error line was found in the query.", "quiet")
        for line in hits.error:
            screen.line(line, indent="  ")
    if not hits and not any(note.code == "no_confident_match" for note in hits.notes):
        tell("Nothing matches.", "note")
    for rank, hit in enumerate(hits, 1):
        if rank > 1 or hits.notes or hits.error is not None:
            screen.line()
        _print_hit(screen, rank, hit, example=any(note.code == "starter" for note in hits.notes))


def _print_post(screen: Screen, heading: str, post: Thread | Comment) -> None:
    author = f" by {post.author}" if post.author else ""
    day = f", {post.created_at:%Y-%m-%d}" if post.created_at else ""
    screen.line()
    screen.spans([(heading, "strong"), (author + day, "quiet")])
    print_markdown(screen, post.body.strip("\n"), "  ")


def print_thread(screen: Screen, thread: ResolvedThread) -> None:
    """One thread, its answer first."""
    screen.line(thread.title or thread.id, "strong")
    details = "".join(f" · {detail}" for detail in (count(len(thread.comments), "comment"), *thread.labels))
    screen.spans([(thread.id, ""), (" · ", "quiet"), _ending(thread), (details, "quiet")])
    _print_links(screen, thread, "")
    if thread.answer:
        screen.line()
        _print_answer(screen, thread.answer, thread.id, thread.answer.body, "")
    if thread.body.strip():
        _print_post(screen, "Question", thread)
    for number, comment in enumerate(thread.comments, 1):
        _print_post(screen, f"Comment {number}", comment)
