"""Fitting the ranking to labelled searches, and keeping a home's own fit only if it wins on unseen tasks."""

import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kb.arrays import Array, logistic, offsets_of
from kb.errors import InputError, need_full_install
from kb.evaluation.tasks import SearchTask, short_forms
from kb.indexing.index import Index
from kb.indexing.terms import id_hash
from kb.language import say
from kb.ranking.evidence import Evidence
from kb.ranking.scorer import (
    CUES,
    EITHER_WAY,
    FEATURES,
    SET_WEIGHTS,
    SHARED_CUES,
    TUNED,
    Weights,
    cues,
    features,
    is_verbatim,
    load_weights,
    shipped_weights,
    weights_name,
)
from kb.ranking.searcher import Searcher
from kb.results import Progress, Standing, Tuning
from kb.store import Store

# These pull the weights of standardised features towards their prior. They were chosen by leaving projects out.
_SCORE_PENALTY, _CONFIDENCE_PENALTY = 3e-2, 1e-3
_FORM_FREEDOM = 0.2  # how freely one form of query departs from the weights that all share
_JUDGED_RANKS = 3  # the confidence learns from the hits that a bot could post
UNKNOWN = -1

# The rest is for `kb tune`.
MIN_GROUPS = 30  # fewer leave too little to test on
_MAX_TASKS = 1_500
_HELD_OUT_SHARE = 0.3
# The shipped weights hold the fit back about as much as this many tasks pull it.
_PRIOR_TASKS = 5.0
_SHORT_FORM_WEIGHT = _MISSING_MATCH_WEIGHT = 0.5


@dataclass(frozen=True)
class Example:
    """A search, with two labels for each of its candidates: 1, 0 or UNKNOWN."""

    evidence: Evidence
    same: Array  # it is the same problem
    related: Array  # it is that, or has the same symptom
    group: str
    weight: float = 1.0

    @classmethod
    def of(cls, task: SearchTask, evidence: Evidence, index: Index, store: Store) -> Self:
        def hashes(refs: Sequence[str]) -> list[int]:
            return [id_hash(thread.id) for thread in map(store.get, refs) if thread]

        names, originals, wanted = index.names[evidence.rows], index.originals[evidence.rows], hashes(task.relevant)
        right, wrong = np.isin(names, wanted) | np.isin(originals, wanted), np.isin(names, hashes(task.wrong))
        # A label names one thread, so another that has the very error is unjudged and not wrong. Where a person only
        # rejected some threads, all the others are unjudged.
        is_unjudged = is_verbatim(evidence) | bool(task.wrong and not task.relevant)
        same = np.where(right, 1, np.where(is_unjudged & ~wrong, UNKNOWN, 0))
        return cls(evidence, same, np.where(right, 1, UNKNOWN), task.group)

    @property
    def right(self) -> Array:
        return np.asarray(self.same == 1)

    def without_match(self) -> Self:
        """The same search in a home that lacks its match."""
        rest = np.flatnonzero(~self.right)
        return replace(self, evidence=self.evidence.take(rest), same=self.same[rest], related=self.related[rest])


def _minimise(
    loss: Callable[[Array], tuple[float, Array]],
    values: Array,
    prior: Array,
    penalty: float,
    freedom: Array,
    least: Array,
) -> Array:
    """The weights near `prior`, and not under `least`, that minimise a loss on `values @ weights`.

    `freedom` says how far each weight may move, compared with the others; 0 holds it at its prior.
    """
    need_full_install("scipy", say("Tuning"))
    from scipy.optimize import Bounds, minimize

    spread = values.std(axis=0)
    scale = np.divide(freedom, spread, out=freedom.astype(float), where=spread > 1e-6)
    pull = penalty * (spread > 1e-6)  # A constant feature, such as the bias, is not pulled.
    bounds = Bounds(np.divide(least - prior, scale, out=np.zeros(len(prior)), where=scale > 0), np.inf)

    def objective(change: Array) -> tuple[float, Array]:
        value, slopes = loss(values @ (prior + change * scale))
        return value + pull @ change**2, slopes @ values * scale + 2 * pull * change

    found = minimize(objective, np.zeros(len(prior)), jac=True, bounds=bounds, options={"ftol": 1e-6})
    return np.asarray(prior + found.x * scale)


def fit_score(
    examples: Sequence[Example], prior: Array, penalty: float = _SCORE_PENALTY, without: Sequence[str] = ()
) -> Array:
    """Maximise the share of a softmax over each query's candidates that falls on the right ones.

    The features named in `without` keep their weight in `prior`.
    """
    examples = [example for example in examples if example.right.any()]
    if not examples:
        return prior
    values = np.concatenate([(rows := features(each.evidence)) - rows.mean(axis=0) for each in examples])
    right = np.concatenate([each.right for each in examples])
    sizes = [len(each.right) for each in examples]
    starts, query = offsets_of(sizes)[:-1], np.repeat(np.arange(len(sizes)), sizes)
    weights = np.array([each.weight for each in examples]) / sum(each.weight for each in examples)

    def loss(scores: Array) -> tuple[float, Array]:
        odds = np.exp(scores - np.maximum.reduceat(scores, starts)[query]) + 1e-200
        every, wanted = np.add.reduceat(odds, starts), np.add.reduceat(odds * right, starts)
        return weights @ np.log(every / wanted), (odds / every[query] - odds * right / wanted[query]) * weights[query]

    freedom = ~np.isin(FEATURES, [*SET_WEIGHTS, *without])
    return _minimise(loss, values, prior, penalty, freedom, np.where(np.isin(FEATURES, EITHER_WAY), -np.inf, 0))


@dataclass(frozen=True)
class Judged:
    """The best candidates of many examples, a row for each."""

    cues: Array
    same: Array
    related: Array
    weights: Array

    @classmethod
    def of(cls, examples: Sequence[Example], weights: Weights) -> Self:
        rows = []
        for each in (each for each in examples if len(each.same)):
            scores = weights.scores(each.evidence)
            best = np.argsort(-scores)[:_JUDGED_RANKS]
            values = cues(each.evidence, scores)[best]
            rows.append((values, each.same[best], each.related[best], np.full(len(best), each.weight)))
        return cls(*map(np.concatenate, zip(*rows, strict=True)))

    def log_loss(self, logits: Array, labels: Array) -> tuple[float, Array]:
        """The weighted loss over the known labels, and its slope by each logit."""
        weights = self.weights * (labels != UNKNOWN)
        weights /= weights.sum()
        chances = logistic(logits)
        return weights @ (np.logaddexp(0, logits) - labels * logits), weights * (chances - labels)

    def fit(self, labels: Array, prior: Array, penalty: float = _CONFIDENCE_PENALTY) -> Array:
        """A logistic regression of `labels` on the cues."""
        freedom = np.where(np.arange(len(CUES)) < len(SHARED_CUES), 1, _FORM_FREEDOM)
        least = np.full(len(CUES), -np.inf)
        return _minimise(lambda logits: self.log_loss(logits, labels), self.cues, prior, penalty, freedom, least)


def _examples(searcher: Searcher, store: Store, task: SearchTask) -> list[Example]:
    """The task in its long and short forms, and each of those with its match taken away."""
    forms = [(task, 1.0), *((form, _SHORT_FORM_WEIGHT) for form in short_forms(task).values())]
    examples = [
        replace(Example.of(form, found.evidence, found.opened.index, store), weight=weight)
        for form, weight in forms
        if (found := searcher.find(form.request)) and found.evidence
    ]
    matched = [each for each in examples if each.right.any()]
    return examples + [replace(each.without_match(), weight=each.weight * _MISSING_MATCH_WEIGHT) for each in matched]


def _standing(examples: Sequence[Example], weights: Weights) -> Standing:
    """The mean reciprocal rank of the right threads, and the loss of the confidence."""
    found = [each for each in examples if each.right.any()]
    ranks = [1 + int(each.right[np.argsort(-weights.scores(each.evidence))].argmax()) for each in found]
    mrr = statistics.fmean([1 / rank for rank in ranks], [each.weight for each in found])
    judged = Judged.of(examples, weights)
    return Standing(round(mrr, 3), round(float(judged.log_loss(judged.cues @ weights.same, judged.same)[0]), 3))


def _split(
    searcher: Searcher, store: Store, tasks: Sequence[SearchTask], held: set[str], progress: Progress
) -> tuple[list[Example], list[Example]]:
    """The examples to fit on, and those of the `held` groups to test on."""
    fitting: list[Example] = []
    testing: list[Example] = []
    for done, task in enumerate(tasks, 1):
        (testing if task.group in held else fitting).extend(_examples(searcher, store, task))
        progress(say("Searching"), done, len(tasks))
    if not all(any(each.right.any() for each in part) for part in (fitting, testing)):
        raise InputError(say("The tasks' relevant threads are not found in this home; import them first."))
    return fitting, testing


def _refitted(prior: Weights, examples: Sequence[Example], penalty: float) -> Weights:
    score = fit_score(examples, prior.score, penalty)
    judged = Judged.of(examples, prior._replace(score=score))
    same = judged.fit(judged.same, prior.same, penalty / 10)
    # Duplicate links do not say what is related, so that chance moves as the chance of the same problem does.
    return Weights(score, same, related=prior.related + same - prior.same)


def tune(searcher: Searcher, store: Store, tasks: Sequence[SearchTask], progress: Progress) -> Tuning:
    """Refit the shipped weights to most of the tasks, and keep the result if it wins on the others."""
    chance = random.Random(0)
    tasks = chance.sample(tasks, min(len(tasks), _MAX_TASKS))
    groups = sorted({task.group for task in tasks if task.relevant})
    if len(groups) < MIN_GROUPS:
        raise InputError(
            say(
                "Tuning needs at least {least} problems with a known match, and there are {count}; "
                "sync more duplicates, or give a tasks file.",
                least=MIN_GROUPS,
                count=len(groups),
            )
        )
    held = set(chance.sample(groups, round(_HELD_OUT_SHARE * len(groups))))
    fitting, testing = _split(searcher, store, tasks, held, progress)
    held_out = sum(task.group in held for task in tasks)
    found = searcher.find(tasks[0].request)
    model, encoder = (found.model, found.encoder) if found else (None, [])
    prior, penalty = shipped_weights(model is not None), _PRIOR_TASKS / (len(tasks) - held_out)
    values = _refitted(prior, fitting, penalty).to_dict()
    current = load_weights(store, model, encoder, [])
    before, after = (_standing(testing, each) for each in (current, Weights.from_dict(values)))
    tuning = Tuning(len(tasks) - held_out, held_out, before, after)
    if tuning.kept:
        store.set_record(TUNED, weights_name(model), values | {"encoder": encoder})
    return tuning


def reset(store: Store) -> None:
    """Go back to the shipped weights."""
    for name in store.records(TUNED):
        store.set_record(TUNED, name, None)
