"""Scoring a home on labelled tasks: searches, answers, or pairs of threads."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kb.errors import InputError
from kb.evaluation.tasks import SearchTask, search_tasks
from kb.hits import Hits
from kb.ids import to_id
from kb.language import say
from kb.results import Answer, Progress, ResolvedThread
from kb.threads import Thread

_Z = 1.96  # intervals are 95%
DIFFERENT, SAME = 0, 2  # A pair's label. 1 stands for the same symptom, but perhaps another cause.


@dataclass(frozen=True)
class Estimate:
    """A figure with its interval."""

    value: float
    low: float
    high: float
    count: int  # the number of tasks that it is a share or a mean of


@dataclass(frozen=True)
class Scores:
    figures: dict[str, Estimate]
    misses: list[dict[str, Any]]


def share(outcomes: Sequence[bool]) -> Estimate:
    """The share that is true, with Wilson's interval, which holds near 0 and 1 too."""
    count, value = len(outcomes), statistics.fmean(outcomes)
    centre = (value + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    reach = _Z * math.sqrt(value * (1 - value) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return Estimate(value, max(0.0, centre - reach), min(1.0, centre + reach), count)


def mean(values: Sequence[float]) -> Estimate:
    value = statistics.fmean(values)
    reach = _Z * statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 1.0
    return Estimate(value, max(0.0, value - reach), min(1.0, value + reach), len(values))


def shares(outcomes: Mapping[str, Sequence[bool]]) -> dict[str, Estimate]:
    """The share of each kind of outcome that has anything to count."""
    return {name: share(values) for name, values in outcomes.items() if values}


def with_the_judge(found: Mapping[str, Estimate]) -> dict[str, Estimate]:
    return {say("with the judge: {name}", name=name): value for name, value in found.items()}


@dataclass(frozen=True)
class SearchResult:
    task: SearchTask
    hits: Hits

    @property
    def rank(self) -> float:
        """The rank of the first hit that is a relevant thread or has one folded into it, or else infinity."""
        wanted = {to_id(ref).lower() for ref in self.task.relevant}
        for rank, hit in enumerate(self.hits, 1):
            if wanted & {name.lower() for name in (hit.id, hit.url or "", *hit.duplicates)}:
                return rank
        return math.inf

    @property
    def shows_answer(self) -> bool:
        return bool(self.hits and self.hits[0].answer and self.hits[0].answer.url in self.task.answers)


def _search_figures(results: Sequence[SearchResult]) -> dict[str, Estimate]:
    labelled = [result for result in results if result.task.relevant]
    confident = [result for result in labelled if result.hits and result.hits[0].confident]
    outcomes: dict[str, list[bool]] = {
        **{f"recall@{k}": [result.rank <= k for result in labelled] for k in (1, 5, 10)},
        say("first hit shows a labelled answer"): [result.shows_answer for result in labelled if result.task.answers],
        say("share with a confident hit"): [any(hit.confident for hit in result.hits) for result in results],
        say("first hit right when confident"): [result.rank == 1 for result in confident],
    }
    found = shares(outcomes)
    return {"MRR": mean([1 / result.rank for result in labelled]), **found} if labelled else found


def _search_misses(results: Sequence[SearchResult]) -> list[dict[str, Any]]:
    """The tasks whose match is not first, and those without a match that got a confident hit."""
    return [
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


def score_searches(search: Callable[..., Hits], rows: list[dict[str, Any]], progress: Progress) -> Scores:
    """Score tasks that have a `text` and its `relevant` threads. `search` is `KnowledgeBase.search`."""
    results = []
    for done, task in enumerate(search_tasks(rows), 1):
        asked = task.request
        hits = search(asked.text, asked.k, before=asked.before, exclude=asked.exclude, resolved_only=False, live=False)
        results.append(SearchResult(task, hits))
        progress(say("Searching"), done, len(rows))
    figures = _search_figures(results)
    with_errors = [result for result in results if result.task.has_error]
    if 0 < len(with_errors) < len(results):
        for name, value in _search_figures(with_errors).items():
            figures[say("with errors: {name}", name=name)] = value
    return Scores(figures, _search_misses(results))


def score_picks(get: Callable[[str], ResolvedThread], rows: list[dict[str, Any]]) -> Scores:
    """Score tasks that have a thread's `id` and the URLs of its `answers`. A borrowed answer counts as none."""
    right, given_in_vain, misses = [], [], []
    for number, row in enumerate(rows, 1):
        ref, expected = row.get("id"), row.get("answers")
        if not isinstance(ref, str) or not isinstance(expected, list):
            raise InputError(
                say("Answer task {number} is incomplete; give it an `id` and a list of `answers`.", number=number)
            )
        thread = get(ref)
        answer = thread.answer
        picked = (answer.url or thread.id) if answer and answer.thread_id == thread.id else None
        right.append(picked in expected if expected else picked is None)
        if not expected:
            given_in_vain.append(picked is not None)
        if not right[-1]:
            misses.append({"id": ref, "expected": expected, "got": picked})
    return Scores(shares({say("right"): right, say("given an answer when there is none"): given_in_vain}), misses)


@dataclass(frozen=True)
class Pair:
    """A new issue, and an earlier thread that the bot might offer to it."""

    issue: Thread
    hit: Thread
    same: int  # from DIFFERENT to SAME
    answer: str | None  # the URL of the comment that `helps` is about
    helps: bool | None


@dataclass(frozen=True)
class Decision:
    """What the bot does about a pair."""

    silence: str | None = None  # why it does not offer the earlier thread
    answer: Answer | None = None  # what it quotes of it
    failed: bool = False  # it is silent because the judge gave no verdict

    @property
    def offered(self) -> bool:
        return self.silence is None


Decided = Sequence[tuple[Pair, Decision]]


def read_pairs(rows: Sequence[Mapping[str, Any]], get: Callable[[str], Thread]) -> list[Pair]:
    pairs = []
    for number, row in enumerate(rows, 1):
        issue, hit, same, answer, helps = map(row.get, ("id", "hit", "same", "answer", "helps"))
        same = str(same).removesuffix(".0")  # as a table may have written it
        is_labelled = same in ("0", "1", "2") and helps in (True, False, None)
        if not (isinstance(issue, str) and isinstance(hit, str) and isinstance(answer, str | None) and is_labelled):
            message = say(
                "Pair task {number} cannot be read; give it an `id`, a `hit`, `same` as 0, 1 or 2, and perhaps an "
                "`answer` with `helps` as true or false.",
                number=number,
            )
            raise InputError(message)
        pairs.append(Pair(get(issue), get(hit), int(same), answer, helps))
    return pairs


def _helps(pair: Pair, offered: Decision) -> bool | None:
    """Whether the comment that the bot quotes helps, or None if that comment has no label."""
    if offered.answer is None or pair.same == DIFFERENT:
        return False
    return pair.helps if pair.answer and offered.answer.url == pair.answer else None


def _pair_figures(decided: Decided) -> dict[str, Estimate]:
    offered = [(pair, decision) for pair, decision in decided if decision.offered]
    helps = [_helps(pair, decision) for pair, decision in offered]
    outcomes: dict[str, list[bool]] = {
        say("offered"): [decision.offered for _, decision in decided],
        say("offered, of the same problems"): [each.offered for pair, each in decided if pair.same == SAME],
        say("same problem, of the offered"): [pair.same == SAME for pair, _ in offered],
        say("plainly different, of the offered"): [pair.same == DIFFERENT for pair, _ in offered],
        say("answer unlabelled, of the offered"): [each is None for each in helps],
        say("answer helps, of the others"): [each for each in helps if each is not None],
    }
    return shares(outcomes)


def _pair_misses(decided: Decided) -> list[dict[str, Any]]:
    """Different problems that are offered, and helpful ones that are not."""
    return [
        {"id": pair.issue.id, "hit": pair.hit.id, "same": str(pair.same), "got": decision.silence or say("offered")}
        for pair, decision in decided
        if (pair.same == DIFFERENT if decision.offered else pair.same == SAME and pair.helps)
    ]


def score_pairs(
    pairs: Sequence[Pair], decide: Callable[[Thread, Thread, bool], Decision], progress: Progress, *, judge: bool
) -> Scores:
    """Score the bot's decisions. `decide` takes an issue, an earlier thread, and whether to ask the judge."""
    alone, judged = [], []
    for done, pair in enumerate(pairs, 1):
        alone.append((pair, decide(pair.issue, pair.hit, False)))
        if judge:
            judged.append((pair, decide(pair.issue, pair.hit, True)))
        progress(say("Scoring pairs"), done, len(pairs))
    found = _pair_figures(alone)
    if judged:
        found |= with_the_judge(_pair_figures(judged))
        found[say("the judge gave no verdict")] = share([decision.failed for _, decision in judged])
    return Scores(found, _pair_misses(judged or alone))
