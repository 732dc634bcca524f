"""Scoring searches against labelled tasks."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kb.display.catalogue import say
from kb.evaluation.tasks import SearchTask
from kb.ids import to_id
from kb.ranking.request import Request
from kb.results import Hits, Progress, no_progress

_Z = 1.96  # intervals are 95%


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.2f} to {self.high:.2f})"


def share(outcomes: Sequence[bool]) -> Estimate:
    """With Wilson's interval, which holds near 0 and 1 too."""
    count, value = len(outcomes), statistics.fmean(outcomes)
    centre = (value + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    reach = _Z * math.sqrt(value * (1 - value) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return Estimate(value, max(0.0, centre - reach), min(1.0, centre + reach))


def mean(values: Sequence[float]) -> Estimate:
    value = statistics.fmean(values)
    reach = _Z * statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 1.0
    return Estimate(value, max(0.0, value - reach), min(1.0, value + reach))


@dataclass(frozen=True)
class SearchResult:
    task: SearchTask
    hits: Hits

    @property
    def rank(self) -> float:
        """Of the first hit that is a relevant thread, or has one folded into it; infinite if there is none."""
        wanted = {to_id(ref).lower() for ref in self.task.relevant}
        for rank, hit in enumerate(self.hits, 1):
            if wanted & {name.lower() for name in (hit.id, hit.url or "", *hit.duplicates)}:
                return rank
        return math.inf

    @property
    def shows_answer(self) -> bool:
        return bool(self.hits and self.hits[0].answer and self.hits[0].answer.url in self.task.answers)


def run(
    search: Callable[[Request], Hits], tasks: Sequence[SearchTask], progress: Progress = no_progress
) -> list[SearchResult]:
    results = []
    for task in tasks:
        results.append(SearchResult(task, search(task.request)))
        progress(say("Searching"), len(results), len(tasks))
    return results


def figures(results: Sequence[SearchResult]) -> dict[str, Estimate]:
    """Every figure that these tasks allow."""
    labelled = [result for result in results if result.task.relevant]
    confident = [result for result in labelled if result.hits and result.hits[0].confident]
    outcomes = {
        **{f"recall@{k}": [result.rank <= k for result in labelled] for k in (1, 5, 10)},
        say("first hit shows a labelled answer"): [result.shows_answer for result in labelled if result.task.answers],
        say("share with a confident hit"): [any(hit.confident for hit in result.hits) for result in results],
        say("first hit right when confident"): [result.rank == 1 for result in confident],
    }
    found = {name: share(values) for name, values in outcomes.items() if values}
    return {"MRR": mean([1 / result.rank for result in labelled]), **found} if labelled else found
