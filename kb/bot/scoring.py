"""The bot's own decisions on labelled pairs, for `kb eval`."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from kb.base import KnowledgeBase
from kb.bot.drafting import Draft, draft_alone, reviewed
from kb.bot.judge import Judge
from kb.display.catalogue import say
from kb.evaluation.pairs import Decision, read_pairs, score_pairs
from kb.evaluation.scoring import Scores
from kb.results import Hit, Progress
from kb.threads import Thread

log = logging.getLogger(__name__)


def _decide(base: KnowledgeBase, issue: Thread, earlier: Thread) -> Decision:
    reply = draft_alone(base, issue, before=issue.created_at)
    offered = next((hit for hit in reply.hits if earlier.id in (hit.id, *hit.duplicates)), None)
    return Decision(offered) if offered else Decision(silence=reply.silence or say("it offers other threads"))


def score_bot(base: KnowledgeBase, rows: Sequence[Mapping[str, Any]], progress: Progress, *, judge: bool) -> Scores:
    """With `judge`, also with the one that the settings name, if they name one."""
    failures: set[str | None] = set()

    def review(issue: Thread, hit: Hit) -> Decision:
        reply = reviewed(base, Draft(issue, (hit,)))
        if reply.failed and reply.silence not in failures:
            failures.add(reply.silence)
            log.warning(say("Silent: {reason}.", reason=reply.silence))
        return Decision(next(iter(reply.hits), None), reply.silence, reply.failed)

    is_judged = judge and Judge.of(base) is not None
    return score_pairs(read_pairs(rows, base.get), partial(_decide, base), review if is_judged else None, progress)
