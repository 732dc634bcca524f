"""Refitting the ranking to one home, and keeping the result only if it wins on tasks that it has not seen."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kb.errors import InputError
from kb.evaluation.fitting import Example, example_of, fit_confidence, fit_score, judged, log_loss
from kb.evaluation.tasks import SearchTask, short_forms
from kb.ranking.scorer import TUNED, Weights, load_weights, shipped_weights, weights_name
from kb.ranking.searcher import Searcher
from kb.results import Progress, Standing, Tuning
from kb.store import Store

MIN_GROUPS = 30  # fewer leave too little to test on
_MAX_TASKS = 1_500
_HELD_OUT_SHARE = 0.3
# The shipped weights hold the fit back about as much as this many tasks pull it.
_PRIOR_TASKS = 5.0
_SHORT_FORM_WEIGHT = _MISSING_MATCH_WEIGHT = 0.5


def _examples(searcher: Searcher, task: SearchTask) -> list[Example]:
    """The task in its long and short forms, and each of those with its match taken away."""
    forms = [(task, 1.0), *((form, _SHORT_FORM_WEIGHT) for form in short_forms(task).values())]
    if task.relevant:
        forms += [(form.without_relevant(), weight * _MISSING_MATCH_WEIGHT) for form, weight in forms]
    return [replace(example, weight=weight) for form, weight in forms if (example := example_of(searcher, form))]


def _standing(examples: Sequence[Example], weights: Weights) -> Standing:
    found = [each for each in examples if each.right.any()]
    ranks = [1 + int(each.right[np.argsort(-weights.scores(each.evidence))].argmax()) for each in found]
    mrr = statistics.fmean([1 / rank for rank in ranks], [each.weight for each in found])
    cues, labels, shares = judged(examples, weights.score)
    return Standing(round(mrr, 3), round(float(log_loss(cues @ weights.confidence, labels, shares)[0]), 3))


def tune(searcher: Searcher, store: Store, tasks: Sequence[SearchTask], progress: Progress) -> Tuning:
    chance = random.Random(0)
    tasks = chance.sample(tasks, min(len(tasks), _MAX_TASKS))
    groups = sorted({task.group for task in tasks if task.relevant})
    if len(groups) < MIN_GROUPS:
        raise InputError(
            f"Tuning needs at least {MIN_GROUPS} problems with a known match, and there are {len(groups)}; "
            "sync more duplicates, or give a tasks file."
        )
    held = set(chance.sample(groups, round(_HELD_OUT_SHARE * len(groups))))
    fitting: list[Example] = []
    testing: list[Example] = []
    for done, task in enumerate(tasks, 1):
        (testing if task.group in held else fitting).extend(_examples(searcher, task))
        progress("Searching", done, len(tasks))
    if not all(any(each.right.any() for each in part) for part in (fitting, testing)):
        raise InputError("The tasks' relevant threads are not found in this home; import them first.")
    held_out = sum(task.group in held for task in tasks)
    found = searcher.find(tasks[0].request)
    model = found.model if found else None
    prior, penalty = shipped_weights(model is not None), _PRIOR_TASKS / (len(tasks) - held_out)
    score = fit_score(fitting, prior.score, penalty)
    fitted = Weights(score, fit_confidence(fitting, score, prior.confidence, penalty / 10)).to_dict()
    before, after = (_standing(testing, each) for each in (load_weights(store, model), Weights.from_dict(fitted)))
    tuning = Tuning(len(tasks) - held_out, held_out, before, after)
    if tuning.kept:
        store.set_record(TUNED, weights_name(model), fitted)
    return tuning


def reset(store: Store) -> None:
    """Go back to the shipped weights."""
    for name in store.records(TUNED):
        store.set_record(TUNED, name, None)
