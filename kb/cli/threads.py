"""How a thread and its answer look on the command line."""

import shlex
from collections.abc import Iterable
from datetime import datetime

from kb.cli.markdown import print_markdown
from kb.cli.terminal import Screen, Span
from kb.display import words
from kb.display.catalogue import say
from kb.display.excerpt import opened_at_fix
from kb.display.printable import one_line, shortened
from kb.results import Answer, Hit, ResolvedThread
from kb.threads import Comment, Thread

LINE_CHARS = 300
Size = tuple[int, int]  # of a part of an answer: characters and lines


def day(time: datetime | None) -> Span:
    return f"{time:%Y-%m-%d}" if time else "", "quiet"


def ending(thread: Hit | ResolvedThread) -> Span:
    return words.WORDS[thread.resolution], "good" if thread.resolution in ("answered", "fixed") else "note"


def print_facts(screen: Screen, facts: Iterable[Span], indent: str = "") -> None:
    """Those that are known, on one line."""
    screen.spans([span for fact in facts if fact[0] for span in ((" · ", "quiet"), fact)][1:], indent)


def print_links(screen: Screen, thread: Hit | ResolvedThread, indent: str = "") -> None:
    if thread.url:
        screen.line(thread.url, "link", indent)
    if thread.fix_url:
        screen.spans([(say("Fix: "), "quiet"), (thread.fix_url, "link")], indent, wrap=False)


def print_answer(screen: Screen, answer: Answer, thread_id: str, indent: str = "", size: Size | None = None) -> None:
    """All of it, or the part of that size which fixes the problem."""
    inner = indent + "  "
    is_estimate = answer.kind in ("confirmed", "inferred") and answer.confidence < 1
    facts = [
        (words.WORDS[answer.kind], "good"),
        (one_line(answer.author or "", LINE_CHARS), "quiet"),
        (say("in {thread}", thread=answer.thread_id) if answer.thread_id != thread_id else "", "quiet"),
        day(answer.created_at),
        (say("{chance:.0%} sure", chance=min(answer.confidence, 0.99)) if is_estimate else "", "quiet"),
        (words.fixed_in(answer.fixed_in) if answer.fixed_in else "", "good"),
    ]
    print_facts(screen, facts, indent)
    screen.line(answer.evidence, "quiet", indent)
    body, was_cut = opened_at_fix(answer.body, answer.fix_at, *size) if size else (answer.body, False)
    print_markdown(screen, body, inner)
    if answer.follow_up:
        added, more = shortened(answer.follow_up, size[0] // 2, size[1] // 2) if size else (answer.follow_up, False)
        screen.line(words.WORDS["follow_up"], "good", indent)
        print_markdown(screen, added, inner)
        was_cut |= more
    if was_cut:
        screen.line(say("… all of it: kb show {thread}", thread=shlex.quote(thread_id)), "quiet", inner)
    if answer.url:
        screen.line(answer.url, "link", inner)


def _print_post(screen: Screen, heading: str, post: Thread | Comment) -> None:
    screen.line()
    print_facts(screen, [(heading, "strong"), (post.author or "", "quiet"), day(post.created_at)])
    if isinstance(post, Comment) and post.url:
        screen.line(post.url, "link")  # what `kb answer --comment` takes
    print_markdown(screen, post.body.strip("\n"), "  ")


def print_outcome(screen: Screen, thread: ResolvedThread) -> None:
    """What a thread is, and its answer."""
    screen.line(one_line(thread.title or thread.id, LINE_CHARS), "strong")
    details = [(detail, "quiet") for detail in (words.comments(len(thread.comments)), *thread.labels)]
    print_facts(screen, [(thread.id, ""), ending(thread), day(thread.created_at), *details])
    print_links(screen, thread)
    if thread.answer:
        screen.line()
        print_answer(screen, thread.answer, thread.id)


def print_thread(screen: Screen, thread: ResolvedThread) -> None:
    """One thread, its answer first."""
    print_outcome(screen, thread)
    if thread.body.strip():
        _print_post(screen, say("Question"), thread)
    for number, comment in enumerate(thread.comments, 1):
        _print_post(screen, say("Comment {number}", number=number), comment)
