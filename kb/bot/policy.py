"""Which hits are worth a public comment. A wrong one costs its readers time, so the bot is choosier than a search."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from kb.display.catalogue import say
from kb.home import Settings
from kb.results import Hit, Hits
from kb.threads import Thread

TRUSTED = 0.6  # an answer's confidence
# The same error years apart mostly has another cause, so a thread this much older than others needs more confidence.
_OLD, _CONFIDENCE_IF_OLD = timedelta(days=365), 0.8
_MAINTAINERS = ("OWNER", "MEMBER", "COLLABORATOR")


def _helps(hit: Hit) -> bool:
    return hit.answer.confidence >= TRUSTED if hit.answer else hit.fix_url is not None


def _is_outdated(hit: Hit, found: Hits) -> bool:
    is_old = hit.created_at and any(each.created_at and each.created_at - hit.created_at > _OLD for each in found)
    return bool(is_old) and hit.confidence < _CONFIDENCE_IF_OLD


def _is_sibling(issue: Thread, hit: Hit, earlier: Thread) -> bool:
    """One person's tasks read alike. A question of theirs that someone else settled is no task."""
    was_helped = hit.answer and hit.answer.kind != "inferred" and hit.answer.author != issue.author
    return issue.author is not None and earlier.author == issue.author and not was_helped


def worth_posting(
    issue: Thread, found: Hits, visible: Sequence[Hit], settings: Settings, get: Callable[[str], Thread]
) -> tuple[list[Hit], str | None]:
    """Those of the `visible` confident hits that the bot may post, or else why there are none.

    `found` is the whole search, made with `explain`.
    """
    if any(note.code == "uncalibrated" for note in found.notes):
        return [], say("grades are not calibrated for this home's model; `kb tune` calibrates them")
    hits = [hit for hit in visible if hit.confidence >= settings.bot_threshold]
    if not hits:
        return [], say("no confident match")
    if settings.bot_posts == "confident":
        return hits, None
    if not (hits := [hit for hit in hits if not _is_outdated(hit, found)]):
        return [], say("no confident match")
    if not found.error:
        hits = [hit for hit in hits if not _is_sibling(issue, hit, get(hit.id))]
        if not hits or issue.association in _MAINTAINERS:
            return [], say("it reads as a task of the project's own people")
    hits = [hit for hit in hits if _helps(hit)]
    return hits, None if hits else say("the same problem is known, but has no trusted answer or fix")
