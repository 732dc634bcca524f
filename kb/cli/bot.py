"""`kb bot`: answer the issue in an event file, or replay recent issues."""

import os
from pathlib import Path

import click

from kb.base import KnowledgeBase
from kb.cli.homes import open_to_read
from kb.cli.options import home_option
from kb.cli.progress import showing_progress
from kb.cli.terminal import Screen, count, tell
from kb.errors import InputError


@click.command(short_help="Answer a new GitHub issue, or replay recent ones.")
@click.argument("file", metavar="[EVENT]", type=Path, required=False)
@click.option("--event", metavar="FILE", type=Path, help="The same as EVENT.")
@click.option("--post", is_flag=True, help="Post the comment, not only print it.")
@click.option(
    "--replay", metavar="N", type=click.IntRange(1), help="Show what it would have said to the last N issues."
)
@click.option("--repo", metavar="OWNER/REPO", help="Replay only this repository.")
@home_option
def bot(
    file: Path | None, event: Path | None, post: bool, replay: int | None, repo: str | None, home: Path | None
) -> None:
    """Answer a new GitHub issue with the earlier ones that had the same problem.

    EVENT is the JSON file of an `issues` event. Default: GITHUB_EVENT_PATH, which Actions sets.
    """
    if replay and (post or file or event):
        raise InputError("--replay reads stored issues and never posts; leave out --post and the event file.")
    if repo and not replay:
        raise InputError("--repo is for --replay; an event names its own repository.")
    with open_to_read(home) as base:
        if replay:
            _replay(base, replay, repo)
        else:
            _answer(base, file or event or os.environ.get("GITHUB_EVENT_PATH"), post)


def _answer(base: KnowledgeBase, path: Path | str | None, post: bool) -> None:
    from kb.bot.events import Event
    from kb.bot.responding import respond

    if not path:
        raise InputError("No event was given; name its JSON file, set GITHUB_EVENT_PATH, or try --replay 20.")
    response = respond(base, Event.read(Path(path)), post=post)
    tell(response.summary)
    if response.text:
        Screen().verbatim(response.text)


def _replay(base: KnowledgeBase, last: int, repo: str | None) -> None:
    from kb.bot.drafting import replay

    with showing_progress() as progress:
        drafts = replay(base, last, repo, progress)
    screen = Screen()
    for draft in drafts:
        screen.line(f"{draft.issue.id} {draft.issue.title}", "strong")
        if draft.silence:
            screen.line(f"Silent: {draft.silence}.", "quiet", "  ")
        else:
            screen.verbatim(draft.matches, indent="  ")
        screen.line()
    spoken = sum(not draft.silence for draft in drafts)
    screen.line(
        f"The bot would have commented on {spoken} of {count(len(drafts), 'issue')} ({spoken / len(drafts):.0%})."
    )
