"""Fitting the two parts of the answer model. See fit_answers.py."""

import zlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from kb import Thread
from kb.answers.conversation import linked, turns_of
from kb.answers.features import rows_of
from kb.answers.model import SCORES, SHORTEST, Lexicon, Model, terms_of
from kb.answers.picker import MAX_DOUBT, best_of
from kb.answers.reading import read

FOLDS = 5
FORUM, WRITTEN = "titanium", "written"
FORUM_WEIGHT = 0.4  # its threads outnumber all others, and its habits are not a tracker's
# A term must be this common, and an English one occur in several projects, so that no product's names are learned.
MIN_COMMENTS, MIN_CHINESE_COMMENTS, MIN_PROJECTS = 10, 3, 3
HIDDEN, EPOCHS, BATCH, RATE, DECAY, DROPOUT = 32, 16, 64, 4e-3, 4e-3, 0.15
OUTPUT_WEIGHTS = (1, 0.5, 0.5)


@dataclass
class Example:
    project: str
    thread: Thread
    answers: list[str]
    confirmed_by: str | None = None  # "" when the asker confirms nothing; None when that was not labelled
    turns: list = field(init=False)

    def __post_init__(self):
        self.turns = turns_of(self.thread)
        self.urls = [turn.comment.url for turn in self.turns]
        self.right = np.array([url in self.answers for url in self.urls], bool)
        self.fold = zlib.crc32(self.thread.url.encode() + b"fold") % FOLDS
        self.weight = FORUM_WEIGHT if self.project == FORUM else 1.0


def _lessons(example, at):
    """For each score of the lexicon, the label of this comment and its weight. The title is at -1."""
    tracker = example.project != FORUM
    lessons = dict.fromkeys(SCORES, (False, 0)) | {"settled": (bool(example.answers), tracker)}
    if at >= 0:
        right, asker, weight = example.right[at], example.turns[at].by_asker, example.weight
        lessons["answers"] = right, (1 if tracker else 0.2) * (0.4 if asker else 1)
        lessons["solves"] = right, (1 if tracker else 0.2) * (1 if asker else 0.2)
        lessons["accepted"] = right, 0.2 if tracker else 1
        lessons["confirms"] = example.urls[at] == example.confirmed_by, asker and example.confirmed_by is not None
        lessons["follows"] = example.right[at - 1], weight * (at > 0)
    return list(lessons.values())


def fit_lexicons(examples):
    """A logistic regression for each score: a lexicon without each fold, and last their mean."""
    places = [(each, at) for each in examples for at in range(-1, len(each.turns))]
    texts = [terms_of(each.turns[at].reading if at >= 0 else read(each.thread.title)) for each, at in places]
    counts = Counter(term for text in texts for term in text)
    spread = Counter()
    for project in {each.project for each in examples}:
        spread.update(
            set().union(*(text for text, (each, _) in zip(texts, places, strict=True) if each.project == project))
        )
    terms = sorted(
        term
        for term, count in counts.items()
        if (count >= MIN_COMMENTS and spread[term] >= MIN_PROJECTS if term.isascii() else count >= MIN_CHINESE_COMMENTS)
    )
    rows = {term: at for at, term in enumerate(terms)}
    rarity = np.log(len(texts) / np.array([counts[term] for term in terms])) / 4
    rarity[[term.startswith("=") for term in terms]] = 1.5  # cues are few and common, and tell more than a word
    columns = [sorted(rows[term] for term in rows.keys() & text) for text in texts]
    flat = np.concatenate(columns).astype(int)
    bags = sparse.csr_matrix((rarity[flat], flat, np.cumsum([0, *map(len, columns)])), (len(texts), len(terms)))
    bags = sparse.diags((np.asarray(bags.power(2).sum(axis=1)).ravel() + SHORTEST) ** -0.5) @ bags
    labels, weights = np.array([_lessons(*place) for place in places], float).T
    folds = np.array([each.fold for each, _ in places])
    tables, biases = np.tile(rarity[:, None], (FOLDS, 1, 1 + len(SCORES))), np.zeros((FOLDS, len(SCORES)))
    tables[:, :, 0] *= rarity
    for fold, score in np.ndindex(biases.shape):
        used = (folds != fold) & (weights[score] > 0)
        strength = {"confirms": 4, "follows": 0.7, "settled": 0.7}.get(SCORES[score], 2)
        fitted = LogisticRegression(C=strength, solver="liblinear", dual=True, tol=0.1, random_state=0)
        fitted.fit(bags[used], labels[score, used], weights[score, used])
        tables[fold, :, 1 + score] *= fitted.coef_[0]
        biases[fold, score] = fitted.intercept_[0]
    pairs = [*zip(tables, biases, strict=True), (tables.mean(axis=0), biases.mean(axis=0))]
    return [Lexicon(rows, table, bias) for table, bias in pairs]


def _targets(example):
    """For each comment: whether it is an answer, whether it is the confirmed one, and the weight of each output."""
    confirmed = [bool(example.confirmed_by) and url == example.answers[0] for url in example.urls]
    weights = np.multiply(OUTPUT_WEIGHTS, (1, 1, example.confirmed_by is not None)) * example.weight
    return np.column_stack([example.right, confirmed, np.tile(weights, (len(confirmed), 1))])


def fit_network(examples, rows, seed):
    """Adam, on a softmax over each thread's comments and "none", and on the two outputs that judge a comment alone."""
    random = np.random.default_rng(seed)
    every = np.vstack(rows)
    mean, spread = every.mean(axis=0), np.maximum(every.std(axis=0), 0.4)
    rows, targets = [(each - mean) / spread for each in rows], [_targets(each) for each in examples]
    shapes = [(len(mean), HIDDEN), HIDDEN, (HIDDEN, 3), 3]
    layers = [random.normal(0, 0.05, shape).astype("f") for shape in shapes]
    speeds, sizes = [0 * layer for layer in layers], [0 * layer for layer in layers]
    batches = [
        each for _ in range(EPOCHS) for each in np.array_split(random.permutation(len(rows)), len(rows) // BATCH)
    ]
    for step, batch in enumerate(batches, 1):
        inputs, target = np.vstack([rows[at] for at in batch]), np.vstack([targets[at] for at in batch])
        thread = np.repeat(np.arange(len(batch)), [len(rows[at]) for at in batch])
        inputs *= (random.random(inputs.shape, "f") > DROPOUT) / np.float32(1 - DROPOUT)
        hidden = (inputs @ layers[0] + layers[1]).clip(min=0)
        output = hidden @ layers[2] + layers[3]
        odds = np.exp(output[:, 0].clip(-20, 20))
        of_right = odds * target[:, 0]
        choice = (
            odds / (1 + np.bincount(thread, odds))[thread] - of_right / (1e-20 + np.bincount(thread, of_right))[thread]
        )
        error = (np.column_stack([choice, expit(output[:, 1:]) - target[:, :2]]) * target[:, 2:] / BATCH).astype("f")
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
    lexicons = fit_lexicons([each for each in examples if each.project != WRITTEN])
    # The network learns from scores of comments that the lexicon has not seen, as it will meet them in use.
    turns = [linked(each.turns, lexicons[each.fold]) for each in examples]
    rows = [rows_of(each.thread, its, lexicons[each.fold]) for each, its in zip(examples, turns, strict=True)]
    networks = []
    for fold in range(FOLDS):
        used = [at for at, each in enumerate(examples) if each.fold != fold]
        networks.append(fit_network([examples[at] for at in used], [rows[at] for at in used], fold))
    calibration = []
    models = [Model(lexicon, layers, calibration) for lexicon, layers in zip(lexicons, networks, strict=False)]
    picks = [
        (each, best_of(each.thread, its, models[each.fold].judge(row).tolist()))
        for each, its, row in zip(examples, turns, rows, strict=True)
    ]
    signs, right, weights = zip(
        *[
            (best.signs, best.turn.comment.url in each.answers, each.weight)
            for each, best in picks
            if best and best.doubt <= MAX_DOUBT and each.project != WRITTEN
        ],
        strict=True,
    )
    calibration += LogisticRegression(fit_intercept=False).fit(signs, right, weights).coef_[0].tolist()
    hidden, hidden_bias, output, output_bias = zip(*networks, strict=True)
    joined = [np.hstack(hidden), np.hstack(hidden_bias), np.vstack(output) / FOLDS, np.mean(output_bias, axis=0)]
    return Model(lexicons[-1], joined, calibration), models


def save(model, path):
    lexicon = model.lexicon
    steps = (np.abs(lexicon.table).max(axis=0) / 127).astype("f")
    np.savez_compressed(
        path,
        terms=np.frombuffer("\n".join(lexicon.rows).encode(), np.uint8),
        table=np.asfortranarray((lexicon.table / steps).round().astype(np.int8)),
        steps=steps,
        bias=lexicon.bias,
        calibration=model.calibration,
        **{f"layer{at}": layer.astype(np.float16) for at, layer in enumerate(model.layers)},
    )
