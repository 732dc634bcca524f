"""Fitting the scorer and the confidence to labelled searches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kb.display.catalogue import say
from kb.display.installs import need_full_install
from kb.evaluation.tasks import SearchTask
from kb.ids import to_id
from kb.indexing.terms import id_hash
from kb.ranking.confidence import CUES, VERBATIM, cues
from kb.ranking.features import Evidence
from kb.ranking.scorer import Weights
from kb.ranking.searcher import Searcher
from kb.store.arrays import Array, offsets_of

SCORE_PENALTY = 5e-3  # on standardised features; chosen by leaving whole projects out
CONFIDENCE_PENALTY = 2e-4
_JUDGED_RANKS = 3  # the confidence learns from the hits that a bot could post


@dataclass(frozen=True)
class Example:
    evidence: Evidence
    right: Array  # a mask of the candidates
    group: str
    weight: float = 1.0
    others_are_wrong: bool = True  # false where only the right candidates are labelled


def example_of(searcher: Searcher, task: SearchTask, *, vectors: bool = True) -> Example | None:
    found = searcher.find(task.request, vectors=vectors)
    if found is None or found.evidence is None:
        return None
    index, rows = found.opened.index, found.evidence.rows
    wanted = [id_hash(to_id(ref)) for ref in task.relevant]
    right = np.isin(index.names[rows], wanted) | np.isin(index.originals[rows], wanted)
    return Example(found.evidence, right, task.group)


def _minimise(
    loss: Callable[[Array], tuple[float, Array]], values: Array, prior: Array, penalty: float, free: Array
) -> Array:
    """The weights near `prior` that minimise a loss on `values @ weights`. Only `free` ones move."""
    need_full_install("scipy", say("Tuning"))
    from scipy.optimize import minimize

    spread = values.std(axis=0)
    scale = np.divide(free, spread, out=free.astype(float), where=spread > 1e-9)
    pull = penalty * (spread > 1e-9)  # not on a constant

    def objective(change: Array) -> tuple[float, Array]:
        value, slopes = loss(values @ (prior + change * scale))
        return value + pull @ change**2, slopes @ values * scale + 2 * pull * change

    return np.asarray(prior + minimize(objective, np.zeros(len(prior)), jac=True, method="L-BFGS-B").x * scale)


def fit_score(
    examples: Sequence[Example], prior: Array, penalty: float = SCORE_PENALTY, free: Array | None = None
) -> Array:
    """Maximise the share of a softmax over each query's candidates that falls on the right ones."""
    examples = [example for example in examples if example.right.any() and example.others_are_wrong]
    if not examples:
        return prior
    values = np.concatenate([each.evidence.values - each.evidence.values.mean(axis=0) for each in examples])
    right = np.concatenate([each.right for each in examples])
    sizes = [len(each.right) for each in examples]
    starts, query = offsets_of(sizes)[:-1], np.repeat(np.arange(len(sizes)), sizes)
    weights = np.array([each.weight for each in examples]) / sum(each.weight for each in examples)

    def loss(scores: Array) -> tuple[float, Array]:
        odds = np.exp(scores - np.maximum.reduceat(scores, starts)[query]) + 1e-200
        every, wanted = np.add.reduceat(odds, starts), np.add.reduceat(odds * right, starts)
        return weights @ np.log(every / wanted), (odds / every[query] - odds * right / wanted[query]) * weights[query]

    return _minimise(loss, values, prior, penalty, np.ones(len(prior)) if free is None else free)


def judged(examples: Sequence[Example], score: Array) -> tuple[Array, Array, Array]:
    """The cues, labels and weights of each example's best candidates under these scorer weights."""
    rows, labels, weights = [], [], []
    for example in examples:
        scores = Weights(score, np.zeros(len(CUES))).scores(example.evidence)
        best = np.argsort(-scores)[:_JUDGED_RANKS]
        # Labels name one thread. Another that has the whole query's error word for word is unjudged, not wrong.
        is_wrong = example.others_are_wrong & (example.evidence.verbatim[best] < VERBATIM)
        best = best[example.right[best] | is_wrong]
        rows.append(cues(example.evidence, scores)[best])
        labels.append(example.right[best])
        weights.append(np.full(len(best), example.weight))
    return np.concatenate(rows), np.concatenate(labels), np.concatenate(weights) / np.concatenate(weights).sum()


def log_loss(logits: Array, labels: Array, weights: Array) -> tuple[float, Array]:
    """With its slope by each logit."""
    return weights @ (np.logaddexp(0, logits) - labels * logits), weights * (0.5 + 0.5 * np.tanh(logits / 2) - labels)


def fit_confidence(
    examples: Sequence[Example], score: Array, prior: Array, penalty: float = CONFIDENCE_PENALTY
) -> Array:
    values, labels, weights = judged(examples, score)
    return _minimise(lambda logits: log_loss(logits, labels, weights), values, prior, penalty, np.ones(len(prior)))
