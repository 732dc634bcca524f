"""The phrases that the command line, the page, the bot and the MCP tools share."""

import re
from collections.abc import Iterator, Sequence

from kb.language import say
from kb.results import Hit

WORDS = {
    # How a thread ended.
    "answered": say("answered"),
    "fixed": say("fixed"),
    "duplicate": say("closed as a duplicate"),
    "closed": say("closed, no answer found"),
    "open": say("still open"),
    "unknown": say("outcome unknown"),
    # The kinds of answer.
    "curated": say("Curated answer"),
    "accepted": say("Accepted answer"),
    "pinned": say("Pinned answer"),
    "confirmed": say("Confirmed answer"),
    "inferred": say("Likely answer"),
    # The parts of a reply.
    "follow_up": say("The asker added:"),
    "same": say("This looks like a known problem:"),
    "nothing": say("No similar issue was found."),
    "loosely_related": say("loosely related"),
    "example": say("built-in example, model-written"),
    "fix": say("see the fix"),
    "cut": say("(shortened)"),
    "image": say("image"),
}
GRADES = {"same": say("same problem"), "related": WORDS["loosely_related"], "weak": say("weak match")}


def grade_of(hit: Hit) -> str:
    return say("same error") if hit.same_error and not hit.confident else GRADES[hit.grade]


def threads(number: int) -> str:
    return say("1 thread") if number == 1 else say("{number:,} threads", number=number)


def comments(number: int) -> str:
    return say("1 comment") if number == 1 else say("{number:,} comments", number=number)


def fixed_in(version: str) -> str:
    return say("fixed in {version}", version=version)


def cautions(differences: Sequence[str], version_note: str | None) -> Iterator[str]:
    """What a reader should know before trying a hit's answer."""
    for difference in differences:
        yield say("Differs: {difference}", difference=difference)
    if version_note:
        yield say("Version: {note}", note=version_note)


def without_flags(message: str) -> str:
    """One of kb's messages without the clauses that name a command-line flag, for readers who have no command line."""
    clauses = re.split(r"(?<=[.;] )|(?<=[。；])", message)
    kept = [clause for clause in clauses if not re.search(r"(?<![A-Za-z0-9-])--[a-z]", clause)]
    if len(kept) == len(clauses) or not kept:
        return message
    return re.sub("；$", "。", re.sub(";$", ".", "".join(kept).rstrip()))
