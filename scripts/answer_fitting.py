"""Fitting the two parts of the answer model. See fit_answers.py."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from kb import Thread
from kb.answers.conversation import turns_of
from kb.answers.features import facts_of, rows_of
from kb.answers.model import SHORTEST, Model, terms_of
from kb.answers.picker import best_of
from kb.answers.reading import read

FOLDS = 5
FORUM, WRITTEN = "titanium", "written"
FORUM_SHARE = 0.7  # of its threads in each epoch: they outnumber all others, and its habits are not a tracker's
# The lexicon's scores, in the order of Model.score, and how freely each is fitted.
SCORES = {"answers": 2, "solves": 2, "accepted": 2, "confirms": 4, "follows": 0.7, "settled": 0.7}
# A term must be this common, and an English one occur in several projects, so that no product's names are learned.
MIN_COMMENTS, MIN_CHINESE_COMMENTS, MIN_PROJECTS = 10, 3, 3
HIDDEN, EPOCHS, BATCH, RATE, DECAY, DROPOUT = 32, 14, 64, 4e-3, 3e-3, 0.05
OUTPUT_WEIGHTS = (1, 0.5, 0.5)
OF_BEST = 0.3  # the share of the lesson that is to prefer the best answer to the other right ones


_numbers = defaultdict(count().__next__)  # of every term met, which is far smaller to keep than the terms


@dataclass
class Example:
    project: str
    thread: Thread
    answers: list[str]
    confirmed_by: str | None = None  # "" when the asker confirms nothing; None when that was not labelled

    def __post_init__(self):
        self.turns = turns_of(self.thread)
        self.urls = [turn.comment.url for turn in self.turns]
        self.right = np.array([url in self.answers for url in self.urls], bool)
        self.fold = zlib.crc32(self.thread.url.encode() + b"fold") % FOLDS
        self.facts = facts_of(self.thread, self.turns)
        readings = [read(self.thread.title), *(turn.reading for turn in self.turns)]
        self.terms = [np.array([_numbers[term] for term in terms_of(each)], np.int32) for each in readings]


def _lessons(example, at):
    """For each score of the lexicon, the label of this comment and its weight. The title is at -1."""
    tracker = example.project != FORUM
    lessons = dict.fromkeys(SCORES, (False, 0))
    if example.project == WRITTEN:
        return list(lessons.values())
    lessons["settled"] = bool(example.answers), tracker
    if at >= 0:
        right, asker = example.right[at], example.turns[at].by_asker
        lessons["answers"] = right, (1 if tracker else 0.2) * (0.4 if asker else 1)
        lessons["solves"] = right, (1 if asker else 0.2) * tracker
        lessons["accepted"] = right, 0.2 if tracker else 1
        lessons["confirms"] = example.urls[at] == example.confirmed_by, asker and example.confirmed_by is not None
        lessons["follows"] = example.right[at - 1], (1 if tracker else 0.4) * (at > 0)
    return list(lessons.values())


def bags_of(examples):
    """The terms worth knowing, their rarity, and a row of them for each title and comment."""
    texts = [terms for each in examples for terms in each.terms]
    flat = np.concatenate(texts)
    bags = sparse.csr_matrix((np.ones(len(flat), "f"), flat, np.cumsum([0, *map(len, texts)])))
    projects = np.repeat([each.project for each in examples], [len(each.terms) for each in examples])
    uses = np.array([bags.T @ (projects == project) for project in sorted(set(projects) - {WRITTEN})])
    counts, spread, names = uses.sum(axis=0), (uses > 0).sum(axis=0), list(_numbers)
    kept = [
        at
        for at in np.flatnonzero(counts >= MIN_CHINESE_COMMENTS)
        if not names[at].isascii() or (counts[at] >= MIN_COMMENTS and spread[at] >= MIN_PROJECTS)
    ]
    kept.sort(key=names.__getitem__)
    terms = [names[at] for at in kept]
    rarity = np.log(len(texts) / counts[kept]) / 4
    rarity[[term.startswith("=") for term in terms]] = 1.5  # cues are few and common, and tell more than a word
    bags = bags[:, kept].sorted_indices()
    return terms, rarity, sparse.diags((bags @ rarity**2 + SHORTEST) ** -0.5) @ bags @ sparse.diags(rarity)


def fit_lexicons(examples):
    """A lexicon without each fold and last their mean, and each example's scores by the one that has not seen it."""
    terms, rarity, bags = bags_of(examples)
    places = [(each, at) for each in examples for at in range(-1, len(each.turns))]
    labels, weights = np.array([_lessons(*place) for place in places], float).T
    folds = np.array([each.fold for each, _ in places])
    slopes, biases = np.zeros((FOLDS, len(terms), len(SCORES))), np.zeros((FOLDS, len(SCORES)))
    scores = np.zeros((len(places), len(SCORES)), "f")
    for fold in range(FOLDS):
        for score, freedom in enumerate(SCORES.values()):
            used = (folds != fold) & (weights[score] > 0)
            fitted = LogisticRegression(C=freedom, solver="liblinear", dual=True, tol=1, random_state=0)
            fitted.fit(bags[used], labels[score, used], weights[score, used])
            slopes[fold, :, score], biases[fold, score] = fitted.coef_[0], fitted.intercept_[0]
        scores[folds == fold] = bags[folds == fold] @ slopes[fold] + biases[fold]
    rows = {term: at for at, term in enumerate(terms)}
    lexicons = [
        (rows, np.column_stack([rarity, slope]) * rarity[:, None], bias)
        for slope, bias in zip([*slopes, slopes.mean(axis=0)], [*biases, biases.mean(axis=0)], strict=True)
    ]
    return lexicons, np.split(scores, np.cumsum([len(each.terms) for each in examples])[:-1])


def _targets(example):
    """For each comment: whether it is an answer, the confirmed one, the best one; then the weight of each output."""
    best = np.array([[url] == example.answers[:1] for url in example.urls])
    weights = np.multiply(OUTPUT_WEIGHTS, (1, 1, example.confirmed_by is not None))
    return np.column_stack([example.right, best * bool(example.confirmed_by), best, np.tile(weights, (len(best), 1))])


def fit_network(examples, rows, seed):
    """Adam, on a softmax over each thread's comments and "none", and on the two outputs that judge a comment alone."""
    random = np.random.default_rng(seed)
    every = np.vstack(rows)
    mean, spread = every.mean(axis=0), np.maximum(every.std(axis=0), 0.4)
    rows, targets = [(each - mean) / spread for each in rows], [_targets(each) for each in examples]
    shapes = [(len(mean), HIDDEN), HIDDEN, (HIDDEN, 3), 3]
    layers = [random.normal(0, 0.05, shape).astype("f") for shape in shapes]
    speeds, sizes = [0 * layer for layer in layers], [0 * layer for layer in layers]
    shares = np.array([FORUM_SHARE if each.project == FORUM else 1 for each in examples])
    order = np.concatenate(
        [random.permutation(np.flatnonzero(random.random(len(rows)) < shares)) for _ in range(EPOCHS)]
    )
    batches = np.array_split(order, len(order) // BATCH)
    for step, batch in enumerate(batches, 1):
        inputs, target = np.vstack([rows[at] for at in batch]), np.vstack([targets[at] for at in batch])
        thread = np.repeat(np.arange(len(batch)), [len(rows[at]) for at in batch])
        inputs *= (random.random(inputs.shape, "f") > DROPOUT) / np.float32(1 - DROPOUT)
        hidden = (inputs @ layers[0] + layers[1]).clip(min=0)
        output = hidden @ layers[2] + layers[3]
        odds = np.exp(output[:, 0].clip(-20, 20))
        of_right = odds * target[:, 0]
        wanted = (1 - OF_BEST) * of_right / (1e-20 + np.bincount(thread, of_right))[thread] + OF_BEST * target[:, 2]
        choice = odds / (1 + np.bincount(thread, odds))[thread] - wanted
        error = (np.column_stack([choice, expit(output[:, 1:]) - target[:, :2]]) * target[:, 3:] / BATCH).astype("f")
        back = error @ layers[2].T * (hidden > 0)
        slopes = [inputs.T @ back + DECAY * layers[0], back.sum(0), hidden.T @ error + DECAY * layers[2], error.sum(0)]
        for layer, slope, speed, size in zip(layers, slopes, speeds, sizes, strict=True):
            speed += 0.1 * (slope - speed)
            size += 0.01 * (slope**2 - size)
            layer -= RATE * (1 - step / len(batches)) * speed / (np.sqrt(size / (1 - 0.99**step)) + 1e-7)
            layer[np.abs(layer) < 1e-12] = 0  # a dead unit decays into denormal numbers, which are very slow
    return [layers[0] / spread[:, None], layers[1] - mean / spread @ layers[0], *layers[2:]]


def fit(examples):
    """The model, which is the mean of one for each fold, and those. Each of them has not seen its fold."""
    examples = [each for each in examples if each.turns]
    lexicons, scores = fit_lexicons(examples)
    # The network learns from scores of comments that the lexicon has not seen, as it will meet them in use.
    rows = [rows_of(each.facts, its) for each, its in zip(examples, scores, strict=True)]
    networks = []
    for fold in range(FOLDS):
        used = [at for at, each in enumerate(examples) if each.fold != fold]
        networks.append(fit_network([examples[at] for at in used], [rows[at] for at in used], fold))
    calibration = []
    models = [Model(*lexicon, layers, calibration) for lexicon, layers in zip(lexicons, networks, strict=False)]
    signs, right = [], []
    for each, its in zip(examples, rows, strict=True):
        if each.project not in (FORUM, WRITTEN):
            best = best_of(each.turns, models[each.fold].judge(its))
            if best and best.doubt <= 0.5:
                signs.append(best.signs)
                right.append(best.turn.comment.url in each.answers)
    calibration += LogisticRegression(fit_intercept=False).fit(signs, right).coef_[0].tolist()
    hidden, hidden_bias, output, output_bias = zip(*networks, strict=True)
    joined = [np.hstack(hidden), np.hstack(hidden_bias), np.vstack(output) / FOLDS, np.mean(output_bias, axis=0)]
    return Model(*lexicons[-1], joined, calibration), models


def save(model, path):
    steps = (np.abs(model.table).max(axis=0) / 127).astype("f")
    np.savez_compressed(
        path,
        terms=np.frombuffer("\n".join(model.terms).encode(), np.uint8),
        table=np.asfortranarray((model.table / steps).round().astype(np.int8)),
        steps=steps,
        bias=model.bias,
        calibration=model.calibration,
        **{f"layer{at}": layer.astype(np.float16) for at, layer in enumerate(model.layers)},
    )
