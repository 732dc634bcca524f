"""Scoring the bot on labelled pairs: a new issue, and an earlier thread that might be offered to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kb.display.catalogue import say
from kb.errors import InputError
from kb.evaluation.scoring import Scores
from kb.evaluation.search import Estimate, share
from kb.results import Hit, Progress
from kb.threads import Thread

DIFFERENT, SAME = 0, 2  # between them: the same symptom, but perhaps another cause


@dataclass(frozen=True)
class Pair:
    issue: Thread
    hit: Thread
    same: int
    answer: str | None  # the URL of the comment that `helps` is about
    helps: bool | None


@dataclass(frozen=True)
class Decision:
    """What the bot does about a pair."""

    offered: Hit | None = None
    silence: str | None = None
    failed: bool = False  # it is silent because the judge gave no verdict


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


def _helps(pair: Pair, offered: Hit) -> bool | None:
    """None if the comment that it quotes has no label."""
    if offered.answer is None or pair.same == DIFFERENT:
        return False
    return pair.helps if pair.answer and offered.answer.url == pair.answer else None


def _figures(decided: Decided) -> dict[str, Estimate]:
    offered = [(pair, decision.offered) for pair, decision in decided if decision.offered]
    helps = [_helps(pair, hit) for pair, hit in offered]
    outcomes = {
        say("offered"): [decision.offered is not None for _, decision in decided],
        say("offered, of the same problems"): [each.offered is not None for pair, each in decided if pair.same == SAME],
        say("same problem, of the offered"): [pair.same == SAME for pair, _ in offered],
        say("plainly different, of the offered"): [pair.same == DIFFERENT for pair, _ in offered],
        say("answer unlabelled, of the offered"): [each is None for each in helps],
        say("answer helps, of the others"): [each for each in helps if each is not None],
    }
    return {name: share(values) for name, values in outcomes.items() if values}


def _misses(decided: Decided) -> list[dict[str, Any]]:
    """Different problems that are offered, and helpful ones that are not."""
    return [
        {"id": pair.issue.id, "hit": pair.hit.id, "same": str(pair.same), "got": decision.silence or say("offered")}
        for pair, decision in decided
        if (pair.same == DIFFERENT if decision.offered else pair.same == SAME and pair.helps)
    ]


def score_pairs(
    pairs: Sequence[Pair],
    decide: Callable[[Thread, Thread], Decision],
    review: Callable[[Thread, Hit], Decision] | None,
    progress: Progress,
) -> Scores:
    """Score what the bot decides alone and, if there is a judge, what is left after its `review` of each offer."""
    alone: list[tuple[Pair, Decision]] = []
    judged: list[tuple[Pair, Decision]] = []
    for done, pair in enumerate(pairs, 1):
        decision = decide(pair.issue, pair.hit)
        alone.append((pair, decision))
        judged.append((pair, review(pair.issue, decision.offered) if review and decision.offered else decision))
        progress(say("Scoring pairs"), done, len(pairs))
    figures = _figures(alone)
    if review:
        figures |= {say("with the judge: {name}", name=name): value for name, value in _figures(judged).items()}
        asked = [after for (_, before), (_, after) in zip(alone, judged, strict=True) if before.offered]
        if asked:
            figures[say("the judge gave no verdict")] = share([decision.failed for decision in asked])
    return Scores(figures, _misses(judged))
