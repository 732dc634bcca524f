"""Scoring a home on a file of labelled tasks, of whichever kind."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kb.display.catalogue import say
from kb.evaluation.answers import score_answers
from kb.evaluation.search import Estimate, figures, run, share
from kb.evaluation.tasks import search_tasks
from kb.ranking.request import Request
from kb.results import Hits, Progress, ResolvedThread


@dataclass(frozen=True)
class Scores:
    figures: dict[str, Estimate]
    misses: list[dict[str, Any]]


def score_searches(search: Callable[..., Hits], rows: list[dict[str, Any]], progress: Progress) -> Scores:
    """`search` is `KnowledgeBase.search`."""

    def ask(request: Request) -> Hits:
        options = {"before": request.before, "exclude": request.exclude, "resolved_only": request.resolved_only}
        return search(request.text, request.k, live=False, **options)

    results = run(ask, search_tasks(rows), progress)
    found = figures(results)
    with_errors = [result for result in results if result.task.has_error]
    if 0 < len(with_errors) < len(results):
        found |= {say("with errors: {name}", name=name): value for name, value in figures(with_errors).items()}
    misses = [
        {
            "id": result.task.id,
            "query": result.task.request.text.strip().partition("\n")[0][:120],
            "expected": list(result.task.relevant),
            "rank": None if math.isinf(result.rank) else result.rank,
            "got": f"{result.hits[0].id} {result.hits[0].title}" if result.hits else None,
        }
        for result in results
        if (result.rank > 1 if result.task.relevant else any(hit.confident for hit in result.hits))
    ]
    return Scores(found, misses)


def score_picks(get: Callable[[str], ResolvedThread], rows: list[dict[str, Any]]) -> Scores:
    scores = score_answers(get, rows)
    found: dict[str, Estimate] = {say("right"): share([result.right for result in scores.results])}
    if given := [not result.right for result in scores.results if not result.expected]:
        found[say("given an answer when there is none")] = share(given)
    return Scores(
        found, [{"id": each.id, "expected": list(each.expected), "got": each.picked} for each in scores.misses]
    )
