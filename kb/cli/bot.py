"""`kb bot`: answer the issue in an event file, or replay recent issues."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kb.base import KnowledgeBase
from kb.cli import language
from kb.cli.options import HomeOption, open_to_read
from kb.cli.terminal import Screen, print_json, showing_progress, tell
from kb.display.excerpt import opened_at_fix
from kb.display.phrases import WORDS
from kb.errors import InputError
from kb.language import in_language, say
from kb.printable import one_line
from kb.results import ResolvedThread

if TYPE_CHECKING:
    from kb.bot.drafts import Draft

ENDING_CHARS = 300  # how much a replay shows of the answer that really ended an issue


def bot(
    file: Annotated[Path | None, Argument(metavar="[EVENT]", readable=False)] = None,
    event: Annotated[Path | None, Option("--event", metavar="FILE", readable=False, help="The same as EVENT.")] = None,
    post: Annotated[bool, Option("--post", help="Post the comment, not only print it.")] = False,
    replay: Annotated[
        int | None, Option("--replay", metavar="N", min=1, help="Show what it would have said to the last N issues.")
    ] = None,
    repo: Annotated[str | None, Option("--repo", metavar="OWNER/REPO", help="Replay only this repository.")] = None,
    everything: Annotated[bool, Option("--all", help="In a replay, also list the issues it is silent on.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the replay as JSON.")] = False,
    home: HomeOption = None,
) -> None:
    """Answer a new GitHub issue, or replay recent ones.

    EVENT is the JSON file of an `issues` event. Default: GITHUB_EVENT_PATH, which Actions sets.
    """
    from kb.bot.drafts import replay as replay_issues
    from kb.judge import destination

    if replay and (post or file or event):
        raise InputError(say("--replay reads stored issues and never posts; leave out --post and the event file."))
    if (repo or everything or as_json) and not replay:
        flag = "--repo" if repo else "--all" if everything else "--json"
        raise InputError(say("{flag} is for --replay; add --replay N, or leave it out.", flag=flag))
    with open_to_read(home) as base:
        if notice := destination(base.home):
            tell(notice)
        if not replay:
            _answer(base, file or event or os.environ.get("GITHUB_EVENT_PATH"), post)
            return
        with showing_progress() as progress:
            drafts = replay_issues(base, replay, repo, progress)
        listed = [(draft, base.get(draft.issue.id)) for draft in drafts if everything or not draft.silence]
    if as_json:
        issues = [_as_json(draft, today) for draft, today in listed]
        print_json({"replayed": len(drafts), "replied": sum(not draft.silence for draft in drafts), "issues": issues})
    else:
        screen = Screen()
        for draft, today in listed:
            _print_draft(screen, draft, today)
        _print_totals(screen, drafts, everything)


def _answer(base: KnowledgeBase, path: Path | str | None, post: bool) -> None:
    from kb.bot.comments import respond
    from kb.bot.events import Event

    if not path:
        raise InputError(say("No event was given; name its JSON file, set GITHUB_EVENT_PATH, or try --replay 20."))
    response = respond(base, Event.read(Path(path)), post=post)
    tell(response.summary)
    if response.text:
        Screen().verbatim(response.text)


def _as_json(draft: "Draft", today: ResolvedThread) -> dict[str, Any]:
    return {
        "id": draft.issue.id,
        "url": draft.issue.url,
        "title": draft.issue.title,
        "silence": draft.silence and in_language(draft.silence, language.asked()),
        "fixes": [fix.to_dict(lang=language.asked()) for fix in draft.fixes],
        "hits": [hit.to_dict(lang=language.asked()) for hit in draft.hits],
        "reply": None if draft.silence else draft.text,
        "ended": {
            "resolution": today.resolution,
            "answer": today.answer and today.answer.to_dict(lang=language.asked()),
            "fix_url": today.fix_url,
        },
    }


def _print_draft(screen: Screen, draft: "Draft", today: ResolvedThread) -> None:
    screen.line(f"{draft.issue.id} {draft.issue.title}", "strong")
    if draft.silence:
        screen.line(say("Silent: {reason}.", reason=draft.silence), "quiet", "  ")
    else:
        screen.verbatim(draft.offer, indent="  ")
        screen.line()
    screen.line(say("What really ended it: {resolution}", resolution=WORDS[today.resolution]), "strong", "  ")
    if answer := today.answer:
        screen.line(one_line(opened_at_fix(answer.body, answer.fix_at, ENDING_CHARS, ENDING_CHARS)[0]), indent="    ")
    for url in filter(None, [answer and answer.url, today.fix_url]):
        screen.verbatim(one_line(str(url)), "quiet", "    ")
    screen.line()


def _print_totals(screen: Screen, drafts: Sequence["Draft"], everything: bool) -> None:
    reasons = Counter(draft.silence for draft in drafts if draft.silence)
    spoken = len(drafts) - reasons.total()
    screen.line(
        say(
            "The bot would have commented on {spoken:,} of {issues} ({share:.0%}).",
            spoken=spoken,
            issues=say("1 issue") if len(drafts) == 1 else say("{number:,} issues", number=len(drafts)),
            share=spoken / len(drafts),
        )
    )
    if reasons and not everything:
        screen.line(say("--all also lists those it is silent on:"), "quiet")
        for reason, number in reasons.most_common():
            screen.spans([(reason, "quiet")], label=(f"{number:>6,}  ", "quiet"))
