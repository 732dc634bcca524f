"""The commands for a maintainer: `kb top`, `kb triage` and `kb answer`."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, getchar

from kb.base import KnowledgeBase
from kb.cli import language
from kb.cli.markdown import print_markdown
from kb.cli.options import (
    HomeOption,
    JsonOption,
    ReposOption,
    SinceOption,
    open_to_change,
    open_to_read,
    open_to_write,
    require_threads,
)
from kb.cli.show import print_outcome
from kb.cli.terminal import LINE_CHARS, Screen, day, print_json, tell
from kb.display import phrases
from kb.display.listing import Entry
from kb.errors import InputError
from kb.language import say
from kb.printable import one_line
from kb.problems.problem import (
    KINDS,
    NOTHING_TO_TRIAGE,
    VERDICTS,
    Problem,
    TriageItem,
    Verdict,
    WrittenAnswer,
    holds_private,
    tally,
)
from kb.results import Fix

THREADS_LISTED, SETUPS_LISTED = 4, 3
_BARS = "·▁▂▃▄▅▆▇█"
_KEYS: dict[str, Verdict] = {"y": "accepted", "n": "rejected"}


def _bars(trend: Mapping[str, int]) -> str:
    most = max(trend.values())
    return "".join(_BARS[ceil(count * (len(_BARS) - 1) / most)] for count in trend.values())


def _print_fix(screen: Screen, fix: Fix, indent: str) -> None:
    """What is known of a fix, its summary, and the link to it."""
    entry, inner = Entry(fix, None), indent + "  "
    fixed_in = fix.answer.fixed_in and phrases.fixed_in(fix.answer.fixed_in)
    facts = [entry.worked_on(SETUPS_LISTED), fixed_in or "", entry.agreement, entry.month]
    screen.facts([(phrases.WORDS[fix.answer.kind], "good"), *((fact, "quiet") for fact in facts)], indent)
    print_markdown(screen, entry.summary, inner, is_compact=True)
    screen.line(entry.url or f"kb show {shlex.quote(entry.id)}", "link", inner)


def _print_problem(screen: Screen, rank: int, problem: Problem) -> None:
    from kb.problems import faq

    indent = screen.heading(rank, problem.error)
    screen.facts([(fact, "") for fact in faq.facts(problem)], indent)
    if any(problem.trend.values()):
        periods = list(problem.trend)
        screen.spans(
            [(f"{periods[0]} ", "quiet"), (_bars(problem.trend), "code"), (f" {periods[-1]}", "quiet")], indent
        )
    ids = list(dict.fromkeys([problem.id, *problem.threads]))
    screen.line(", ".join(ids[:THREADS_LISTED]) + (", …" if ids[THREADS_LISTED:] else ""), "quiet", indent)
    screen.fix_link(problem.fix_url, indent)
    if problem.generic:
        screen.line(faq.GENERIC, "note", indent)
    if problem.doubt or not problem.fixes:
        screen.line(problem.doubt or faq.NO_ANSWER, "note", indent)
    for fix in problem.fixes:
        _print_fix(screen, fix, indent)


def _count_private(base: KnowledgeBase, problems: Sequence[Problem]) -> int:
    """How many of the threads that the problems count or quote are private."""
    ids = {each for problem in problems for each in (problem.id, *problem.threads)}
    ids |= {fix.answer.thread_id for problem in problems for fix in problem.fixes}
    return sum(base.get(each).private for each in ids)


def top(
    k: Annotated[int, Option("-k", metavar="N", help="How many problems, up to 200. Default: 20.")] = 20,
    repos: ReposOption = None,
    since: SinceOption = None,
    unanswered: Annotated[
        bool, Option("--unanswered", help="Only problems whose answer is missing or doubtful.")
    ] = False,
    markdown: Annotated[bool, Option("--markdown", help="Draft a FAQ from the quoted answers.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """List the problems that were reported most of late, with their fixes."""
    from kb.problems import faq  # it loads a Markdown parser, which `kb --help` does without

    if markdown and as_json:
        raise InputError(say("Give --json or --markdown, not both."))
    with open_to_read(home) as base:
        if not as_json:
            require_threads(base)
        problems = base.top(k, repos or (), since, unanswered=unanswered, public=markdown)
        private = _count_private(base, problems) if markdown else 0
    screen = Screen()
    if as_json:
        print_json({"problems": [problem.to_dict(lang=language.asked()) for problem in problems]})
    elif markdown:
        screen.verbatim(faq.to_markdown(problems, language.spoken(), unanswered=unanswered))
        if private:
            tell(holds_private(private), "note")
    elif not problems:
        tell(faq.nothing(unanswered), "note")
    else:
        for rank, problem in enumerate(problems, 1):
            if rank > 1:
                screen.line()
            _print_problem(screen, rank, problem)


def _print_item(screen: Screen, rank: int, item: TriageItem) -> None:
    indent = screen.heading(rank, item.title)
    verdict = VERDICTS[item.verdict] if item.verdict else ""
    screen.facts([(KINDS[item.kind], "good"), (item.id, ""), day(item.created_at), (verdict, "note")], indent)
    if item.url:
        screen.line(item.url, "link", indent)
    if item.other:
        screen.spans([(say("Compare: "), "quiet"), (item.other_title or item.other, "")], indent)
        screen.line(item.other_url or item.other, "link", indent)
    for reason in item.evidence:
        screen.line(reason, "quiet", indent)
    if item.reply:
        screen.line(say("Reply:"), "good", indent)
        screen.verbatim(item.reply, indent=indent + "  ")  # a deeper indent would be pasted as code
    if item.kind == "unanswered":
        screen.line(say("Answer it once with `kb answer --error TEXT --text TEXT`."), "quiet", indent)


def _review(base: KnowledgeBase, items: Sequence[TriageItem]) -> None:
    """Show one item at a time, and take its verdict from a single key."""
    screen, at = Screen(), 0
    while at < len(items):
        screen.line()
        _print_item(screen, at + 1, items[at])
        screen.line(say("Is it right? y yes · n no · space skip · u undo the last · q quit"), "strong")
        while (key := _key()) not in (*_KEYS, " ", "\r", "u", "q"):
            continue
        if key == "q":
            return
        if key == "u":
            at = max(0, at - 1)
            base.set_verdict(items[at].id, None)
            continue
        if key in _KEYS:
            base.set_verdict(items[at].id, _KEYS[key])
        at += 1


def _has_keyboard() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _key() -> str:
    try:
        return getchar().lower() or "q"
    except EOFError:
        return "q"


def triage(
    k: Annotated[int, Option("-k", metavar="N", help="How many items, up to 200. Default: 50.")] = 50,
    repos: ReposOption = None,
    kind: Annotated[str | None, Option("--kind", metavar="KIND", help="Only duplicate, fix or unanswered.")] = None,
    review: Annotated[bool, Option("--review", help="Go through the items, and judge each with one key.")] = False,
    accept: Annotated[
        list[str] | None, Option("--accept", metavar="ID", help="This item is right. Repeatable.")
    ] = None,
    reject: Annotated[
        list[str] | None, Option("--reject", metavar="ID", help="This item is wrong. Repeatable.")
    ] = None,
    forget: Annotated[
        list[str] | None, Option("--forget", metavar="ID", help="Take back a verdict. Repeatable.")
    ] = None,
    decided: Annotated[bool, Option("--decided", help="List the items that have a verdict.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """List the open issues that repeat another or have a known fix, and what needs an answer.

    Each comes with its evidence and a reply to paste. Nothing is changed on the tracker.
    """
    repos = repos or []
    given: list[tuple[list[str] | None, Verdict | None]] = [(forget, None), (accept, "accepted"), (reject, "rejected")]
    verdicts = [(ref, verdict) for refs, verdict in given for ref in refs or ()]
    if review and (as_json or verdicts or not _has_keyboard()):
        raise InputError(say("--review needs a terminal and no --json; in a script, use --accept and --reject."))
    with open_to_change(home) if verdicts else open_to_read(home) as base:
        if not as_json:
            require_threads(base)
        if verdicts:
            changed = [base.set_verdict(ref, verdict, repos) for ref, verdict in verdicts]
            items = [item for item in changed if item]
        else:
            items = base.triage(k, repos, kind=kind, decided=decided, lang=language.asked())
        if as_json:
            listed = [item.to_dict(lang=language.asked()) for item in items]
            print_json({"items": listed, "verdicts": base.verdict_counts(repos)})
            return
        if verdicts:
            tell(say("Remembered; `kb tune` learns from your verdicts."))
        elif not items:
            tell(say("No item has a verdict yet.") if decided else NOTHING_TO_TRIAGE, "note")
        elif review:
            _review(base, items)
        else:
            screen = Screen()
            for rank, item in enumerate(items, 1):
                _print_item(screen, rank, item)
                screen.line()
            tell(say("Judge them with `kb triage --review`, or with --accept ID and --reject ID."), "quiet")
        for line in tally(base.verdict_counts(repos)):
            tell(line)


def _print_written(answers: Sequence[WrittenAnswer], *, is_history: bool) -> None:
    screen = Screen()
    for number, each in enumerate(answers, 1):
        indent = screen.heading(number, each.title or each.id)
        scope = [(name, "quiet") for name in (each.repo, each.setup) if name and name not in each.id]
        state = say("withdrawn") if not (each.in_force or is_history) else ""
        screen.facts([(each.id, ""), *scope, day(each.made_at), (state, "note")], indent)
        if not each.text:
            screen.line(say("The thread has no answer."), "note", indent)
        elif is_history:  # shown in full, so that a text that was overwritten can be copied
            screen.verbatim(each.text, indent=indent)
        else:
            screen.line(one_line(each.text, LINE_CHARS), indent=indent)


def _list_answers(home: Path | None, ref: str | None, repo: str | None, as_json: bool) -> None:
    with open_to_read(home) as base:
        answers = base.answer_history(ref) if ref else base.answers([repo] if repo else [])
    if as_json:
        print_json({"answers": [each.to_dict() for each in answers]})
    elif not answers:
        tell(say("It has no earlier answers.") if ref else say("No answer was written or chosen yet."), "note")
    else:
        _print_written(answers, is_history=bool(ref))


def answer(
    ref: Annotated[str | None, Argument(metavar="[ID]")] = None,
    error: Annotated[str | None, Option("--error", metavar="TEXT", help="Answer this error, not a thread.")] = None,
    text: Annotated[str | None, Option("--text", metavar="TEXT", help="This text, in Markdown, is the answer.")] = None,
    repo: Annotated[
        str | None, Option("--repo", metavar="OWNER/REPO", help="With --error or --list: only for this repository.")
    ] = None,
    setup: Annotated[
        str | None, Option("--setup", metavar="TEXT", help="With --error: only for this card, system or version.")
    ] = None,
    comment: Annotated[str | None, Option("--comment", metavar="URL", help="This comment is the answer.")] = None,
    none: Annotated[bool, Option("--none", help="The thread has no answer.")] = False,
    reset: Annotated[bool, Option("--reset", help="Withdraw it, and go back to the answer that kb picks.")] = False,
    undo: Annotated[bool, Option("--undo", help="Go back to the answer before this one.")] = False,
    restore: Annotated[
        int | None, Option("--restore", metavar="N", min=1, help="Go back to number N of what --list ID shows.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="List what was written; with ID, its earlier answers.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Answer an error once and for all, or correct a thread's answer.

    It comes first in searches at once, and outlives syncs, imports and builds. To edit it, give it again.
    """
    if [comment is not None, text is not None, none, reset, undo, restore is not None, listing].count(True) != 1:
        raise InputError(say("Give exactly one of --text TEXT, --comment URL, --none, --reset, --undo and --list."))
    if listing:
        if error is not None or setup is not None:
            raise InputError(say("--list takes an ID or --repo; run it alone to see the IDs."))
        _list_answers(home, ref, repo, as_json)
        return
    is_new = error is not None and text is not None  # only an answer to an error can be the first thing in a home
    with open_to_write(home) if is_new else open_to_change(home) as base:
        thread = base.answer(
            ref,
            error=error,
            repo=repo,
            setup=setup,
            comment=comment,
            text=text,
            none=none,
            reset=reset,
            undo=restore or undo,
        )
    quoted_id = shlex.quote(thread.id)
    if thread.correction and undo:
        tell(say("An earlier answer stands again; `kb answer {id} --list` shows the others.", id=quoted_id))
    elif thread.correction:
        tell(say("Saved; `kb answer {id} --undo` takes it back.", id=quoted_id))
    else:
        tell(say("The correction is undone."))
    if as_json:
        print_json(thread.to_dict())
    elif thread.answer or thread.kind != "answer":
        print_outcome(Screen(), thread)
