"""Ranking remedies by whether they help, and folding those that say the same into one `Fix`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from kb.answers import answer_at
from kb.answers.model import fitted_model
from kb.answers.summary import summarise, without_greeting
from kb.arrays import Array, logistic
from kb.indexing.remedies import Remedy, checksum_of
from kb.language import say
from kb.ranking.evidence import Asker
from kb.ranking.fix_evidence import FixEvidence
from kb.ranking.headings import fit_of
from kb.ranking.matches import Match, Threads, is_for_another
from kb.ranking.snippet import title_of
from kb.results import Answer, Fix
from kb.text.setup import Setup
from kb.text.versions import should_have_fix, version_note
from kb.threads import Thread

WEIGHTS_FILE = Path(__file__).with_name("fix_weights.json")  # remake it with scripts/fit/fixes.py
MAX_FIXES, SHORTLIST = 8, 15
WORTH_TRYING = 0.02  # the least chance of a fix that is shown
SAME_REMEDY = 0.75  # the chance from which two comments are folded
SAME_REMEDY_IF_TYPED, _SAME_TO_TYPE = 0.5, 0.5  # a lower chance will do where both give the same thing to type
# In the smallest home, a thread needs this chance of being related, or its remedy this share of the problem's words.
_RELATED_IF_SMALL, _MOST_OF_PROBLEM = 0.3, 0.6
_RULED_OUT = 30.0  # takes a remedy far behind all others
_MOST_CONFIDENT = 0.94  # less than the project's own answer gets
# The features of the best remedy that bear on the chances of all.
_OF_THE_BEST = (
    *("best_same", "thread_same", "thread_likeness", "thread_headline_missing", "agreement_meaning"),
    *("query_size", "smallness", "is_question", "is_report"),
)
_MAX_CARDS, _MAX_OTHERS = 4, 2  # that a fix names as having worked


def _weighed(weights: Mapping[str, float], values: Mapping[str, Array]) -> Array:
    return np.asarray(sum(weight * (1 if name == "bias" else values[name]) for name, weight in weights.items()))


def _is_ruled_out(evidence: FixEvidence) -> Array:
    """A mask of the remedies that are plainly wrong, or that come close only because a small home has nothing else."""
    features = evidence.features
    is_unrelated = features["thread_related"] < _RELATED_IF_SMALL * features["smallness"] ** 2
    is_unrelated &= (features["its_problem"] < _MOST_OF_PROBLEM) & (features["cited_by_closer"] == 0)
    return np.asarray((features["ruled_out"] > 0) | is_unrelated)


def chance_features(evidence: FixEvidence, odds: Array) -> dict[str, Array]:
    """How far each remedy trails the best, and how good the best is. Chances made of these keep the remedies' order."""
    best, features = odds.argmax(), evidence.features
    weights = np.exp(odds - odds[best])
    return {
        "behind": odds - odds[best],
        "odds": odds[best],
        # The part of all the odds that goes to the best remedy and to those in like words.
        "share": weights @ np.maximum(evidence.likeness["words"][best], odds == odds[best]) / weights.sum(),
        "sure_answer": features["thread_same"][best]
        * features["answer_confidence"][best]
        * features["is_report"][best],
        "any_related": np.log(features["best_related"][best] + 0.02),
        **{name: features[name][best] for name in _OF_THE_BEST},
    }


@dataclass(frozen=True)
class FixWeights:
    """Three logistic models, each a weight for every feature by its name."""

    solves: Mapping[str, float]  # that a remedy is what solves the problem, which gives the order
    helps: Mapping[str, float]  # that it is at least a useful step, from those odds and what the query is like
    same: Mapping[str, float]  # that two comments give one remedy
    worth_showing: float = 0.0  # nothing is shown unless the best fix has this chance

    @classmethod
    @cache
    def shipped(cls, has_vectors: bool) -> Self:
        return cls(**json.loads(WEIGHTS_FILE.read_bytes())["vectors" if has_vectors else "keywords"])

    def odds(self, evidence: FixEvidence) -> Array:
        # Rounded, so that copies tie whatever order their terms were summed in.
        return _weighed(self.solves, evidence.features).round(4) - _RULED_OUT * _is_ruled_out(evidence)

    def chances(self, evidence: FixEvidence, odds: Array) -> Array:
        return logistic(_weighed(self.helps, chance_features(evidence, odds)))

    def groups(self, evidence: FixEvidence, odds: Array) -> Iterator[list[int]]:
        """The places of the remedies that make each fix. The best fix comes first, and so does its best remedy."""
        needed = np.where(evidence.likeness["typed"] >= _SAME_TO_TYPE, SAME_REMEDY_IF_TYPED, SAME_REMEDY)
        is_same = logistic(_weighed(self.same, evidence.likeness)) >= needed
        order = np.argsort(-odds, kind="stable")
        is_left = ~_is_ruled_out(evidence)
        for best in order.tolist():
            if is_left[best]:
                is_left[best] = False
                others = order[(is_left & is_same[best])[order]]
                is_left[others] = False
                yield [best, *others.tolist()]


def own_fix(match: Match, asker: Setup) -> Fix:
    """The project's own answer to the query's problem."""
    answer, thread = match.outcome.answer, match.shown
    assert answer
    return Fix(
        answer=answer,
        summary=summarise(answer.body, fitted_model()),
        title=title_of(thread),
        threads=tuple(dict.fromkeys([answer.thread_id, thread.id])),
        last_at=answer.created_at,
        setups=(thread.body,) if thread.kind == "answer" and thread.body else (),  # the body names whom it is for
        confidence=match.confidence,
        own=True,
        version_note=version_note(asker.versions, (), answer.fixed_in, thread.repo),
        should_have_fix=should_have_fix(asker.versions, (), answer.fixed_in, thread.repo),
    )


def answer_of(thread: Thread, remedy: Remedy, threads: Threads) -> Answer | None:
    """The remedy's comment as it stands in the store. None if it was edited or deleted since the build."""
    own, position = threads.resolver.own(thread), remedy.position
    if position < 0:
        return own.answer if own.answer and checksum_of(own.answer.body) == remedy.checksum else None
    comment = thread.comments[position] if position < len(thread.comments) else None
    if comment is None or comment.hidden or checksum_of(comment.body) != remedy.checksum:
        return None
    if position == own.position:
        return own.answer
    why = say("it replies to an error raised in the thread") if remedy.error else say("it offers a remedy")
    evidence = say("Inferred, not marked: {why}.", why=why)
    return answer_at(thread, position, "inferred", evidence, confidence=remedy.offer, fixed_in=remedy.fixed_in)


def setups_of(remedies: Sequence[Remedy]) -> tuple[str, ...]:
    """Where the remedies are reported to have worked: the cards, then the systems, then the software."""
    worked = [each.worked_on for each in remedies]
    cards = dict.fromkeys(name for each in worked for name in each.cards)
    systems = dict.fromkeys(name for each in worked for name in each.systems)
    versions = dict.fromkeys(name for each in worked for name in each.versions)
    return (*list(cards)[:_MAX_CARDS], *list(systems)[:_MAX_OTHERS], *list(versions)[:_MAX_OTHERS])


def _fix(evidence: FixEvidence, group: list[int], chance: float, threads: Threads, asker: Asker) -> Fix | None:
    row, best = int(evidence.rows[group[0]]), evidence.remedies[group[0]]
    thread = threads.at(row)
    if thread is None:
        return None
    if thread.kind == "answer" and not fit_of(thread.title, [asker.query.report.title]).holds:
        return None
    # The project's answer to one error is no guess at another; where it holds, it has come first already.
    if thread.kind == "answer" and (asker.query.brief.errors or is_for_another(asker.setup, best.setup)):
        return None
    if (answer := answer_of(thread, best, threads)) is None:
        return None
    remedies = [evidence.remedies[place] for place in group]
    times = [each.time for each in remedies if each.time is not None]
    return Fix(
        answer=answer,
        summary=without_greeting(best.summary),
        title=title_of(thread),
        threads=tuple(dict.fromkeys(evidence.thread_ids[place] for place in group)),
        setups=setups_of(remedies),
        last_at=datetime.fromtimestamp(max(times), UTC) if times else None,
        confidence=round(min(chance, _MOST_CONFIDENT), 3),
        version_note=version_note(asker.setup.versions, best.setup.versions, best.fixed_in, thread.repo)
        if best.fixed_in
        else None,
        should_have_fix=should_have_fix(asker.setup.versions, best.setup.versions, best.fixed_in, thread.repo),
    )


def ranked_fixes(
    evidence: FixEvidence | None,
    weights: FixWeights,
    own: Sequence[Fix],
    threads: Threads,
    asker: Asker,
    *,
    shortlist: bool,
) -> list[Fix]:
    """The project's own answers, then the others by their chance. Only a shortlist has those not worth trying."""
    fixes = {(each.answer.thread_id, each.answer.body): each for each in own}
    count = SHORTLIST if shortlist else MAX_FIXES
    if evidence:
        odds = weights.odds(evidence)
        chances = weights.chances(evidence, odds)
        for group in weights.groups(evidence, odds):
            chance = float(chances[group[0]])
            if len(fixes) >= count or not (shortlist or chance >= (WORTH_TRYING if fixes else weights.worth_showing)):
                break
            if fix := _fix(evidence, group, chance, threads, asker):
                fixes.setdefault((fix.answer.thread_id, fix.answer.body), fix)
    return list(fixes.values())[:count]


def worth_trying(fixes: Sequence[Fix], weights: FixWeights) -> tuple[Fix, ...]:
    """What a reader is shown of a shortlist."""
    if not fixes or fixes[0].confidence < weights.worth_showing:
        return ()
    return tuple(fix for fix in fixes[:MAX_FIXES] if fix.confidence >= WORTH_TRYING)
