"""Refitting the ranking to one home, and keeping the result only if it wins on tasks that it has not seen."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kb.display.catalogue import say
from kb.errors import InputError
from kb.evaluation.fitting import Example, Judged, fit_score
from kb.evaluation.tasks import SearchTask, short_forms
from kb.ranking.calibration import TUNED, load_weights, shipped_weights, weights_name
from kb.ranking.scorer import Weights
from kb.ranking.searcher import Searcher
from kb.results import Progress, Standing, Tuning
from kb.store import Store

MIN_GROUPS = 30  # fewer leave too little to test on
_MAX_TASKS = 1_500
_HELD_OUT_SHARE = 0.3
# The shipped weights hold the fit back about as much as this many tasks pull it.
_PRIOR_TASKS = 5.0
_SHORT_FORM_WEIGHT = _MISSING_MATCH_WEIGHT = 0.5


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
    found = [each for each in examples if each.right.any()]
    ranks = [1 + int(each.right[np.argsort(-weights.scores(each.evidence))].argmax()) for each in found]
    mrr = statistics.fmean([1 / rank for rank in ranks], [each.weight for each in found])
    judged = Judged.of(examples, weights)
    return Standing(round(mrr, 3), round(float(judged.log_loss(judged.cues @ weights.same, judged.same)[0]), 3))


def tune(searcher: Searcher, store: Store, tasks: Sequence[SearchTask], progress: Progress) -> Tuning:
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
    fitting: list[Example] = []
    testing: list[Example] = []
    for done, task in enumerate(tasks, 1):
        (testing if task.group in held else fitting).extend(_examples(searcher, store, task))
        progress(say("Searching"), done, len(tasks))
    if not all(any(each.right.any() for each in part) for part in (fitting, testing)):
        raise InputError(say("The tasks' relevant threads are not found in this home; import them first."))
    held_out = sum(task.group in held for task in tasks)
    found = searcher.find(tasks[0].request)
    model, encoder = (found.model, found.encoder) if found else (None, [])
    prior, penalty = shipped_weights(model is not None), _PRIOR_TASKS / (len(tasks) - held_out)
    fitted = replace(prior, score=fit_score(fitting, prior.score, penalty))
    judged = Judged.of(fitting, fitted)
    same = judged.fit(judged.same, prior.same, penalty / 10)
    # Duplicate links do not say what is related, so that chance moves as the chance of the same problem does.
    values = replace(fitted, same=same, related=prior.related + same - prior.same).to_dict()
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
