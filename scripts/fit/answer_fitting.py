"""Fits the two parts of the answer model, the lexicon and the network. answers.py runs it."""

import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from kb import Thread
from kb.answers.conversation import spoken, turns_of
from kb.answers.features import rows_of
from kb.answers.model import SCORES, SHORTEST, Model, terms_of
from kb.answers.phrases import heard
from kb.answers.picker import best_of

FOLDS = 5
# Three projects are special: the Q&A site, the model-written threads, and those dealt from single comments.
FORUM, WRITTEN, DEALT = "titanium", "written", "dealt"
LETTERS = "FAESWNQMPDC"  # stand for the model's ROLES in the labels
FREEDOM = dict.fromkeys(SCORES, 4) | {"answers": 2, "accepted": 2, "settled": 0.7}  # how freely each score is fitted
# A term must be this common. An English one must occur in several projects, so that no product's names are learned.
MIN_COMMENTS, MIN_CHINESE_COMMENTS, MIN_PROJECTS = 10, 3, 3
COMMON_SHARE = 0.015  # of the comments in its language: a reply repeats such a word by chance
LEVELS = 15  # a saved weight is one of so many steps to either side, which halves the file
HIDDEN, EPOCHS, BATCH, RATE, DECAY, DROPOUT = 32, 14, 64, 4e-3, 3e-3, 0.05
OUTPUT_WEIGHTS = (1, 0.5, 0.5)  # how much each field of `Odds` counts in the loss
OF_BEST = 0.3  # the share of the lesson that is to prefer the best answer to the other right ones
_LAYERS = ("hidden", "hidden_bias", "output", "output_bias")


@dataclass
class Example:
    """A labelled thread. Its answers are addresses of comments, the best first."""

    project: str
    thread: Thread
    answers: list[str]
    confirmed_by: str | None = None  # "" when the asker confirms nothing; None when that was not labelled
    roles: dict[str, str] = field(default_factory=dict)  # each comment's letters, by its address
    share: float = 1  # how often the network sees it in each epoch

    def __post_init__(self):
        self.comments = spoken(self.thread)
        self.urls = [comment.url for comment in self.comments]
        self.right = np.array([url in self.answers for url in self.urls], bool)
        self.fold = zlib.crc32(self.thread.url.encode() + b"fold") % FOLDS
        self.texts = [heard(self.thread.title), *(heard(comment.body) for comment in self.comments)]
        self.terms, self.owners = terms_of(self.texts)


def _lessons(example, at):
    """For each score of the lexicon, the label of this comment and its weight. The title is at -1."""
    tracker = example.project != FORUM
    lessons = dict.fromkeys(SCORES, (False, 0))
    if example.project == DEALT:  # its few sentences recur in every fold
        return list(lessons.values())
    lessons["settled"] = bool(example.answers), tracker
    if at >= 0:
        right, letters = example.right[at], example.roles.get(example.urls[at], "")
        lessons["answers"] = right, 1 if tracker else 0.2
        lessons["accepted"] = right, 0.2 if tracker else 1
        lessons |= {role: (letter in letters, bool(letters)) for role, letter in zip(SCORES[3:], LETTERS, strict=True)}
    return list(lessons.values())


def _is_chinese(text):
    return sum(not word.isascii() for word in text.words) * 2 > len(text.words)


def common_terms(examples):
    """The words that so many comments have that a reply repeats them by chance."""
    counts, sizes = defaultdict(Counter), Counter()
    for text in (text for each in examples if each.project != DEALT for text in each.texts[1:]):
        counts[_is_chinese(text)].update(text.terms)
        sizes[_is_chinese(text)] += 1
    shares = ((term, count / sizes[kind]) for kind in counts for term, count in counts[kind].items() if count > 20)
    return {term for term, share in shares if share >= COMMON_SHARE and term.replace("'", "").isalpha()}


def bags_of(examples):
    """The terms worth knowing, their rarity, and a row of them for each title and comment."""
    starts = np.cumsum([0, *(len(each.texts) for each in examples)])
    terms, columns = np.unique(np.concatenate([each.terms for each in examples]), return_inverse=True)
    rows = np.concatenate([each.owners + start for each, start in zip(examples, starts, strict=False)])
    bags = sparse.csr_matrix((np.ones(len(rows), "f"), (rows, columns)))
    projects = np.repeat([each.project for each in examples], np.diff(starts))
    uses = np.array([bags.T @ (projects == project) for project in sorted(set(projects) - {DEALT})])
    in_chinese = bags.T @ (
        np.array([_is_chinese(text) for each in examples for text in each.texts]) & (projects != DEALT)
    )
    counts, spread = uses.sum(axis=0), (uses > 0).sum(axis=0)
    kept = (in_chinese >= MIN_CHINESE_COMMENTS) | ((counts >= MIN_COMMENTS) & (spread >= MIN_PROJECTS))
    rarity, bags = np.log(len(projects) / counts[kept]) / 4, bags[:, kept]
    return terms[kept], rarity, sparse.diags((bags @ rarity**2 + SHORTEST) ** -0.5) @ bags @ sparse.diags(rarity)


def _lexicon(terms, rarity, slopes, bias):
    """The arrays that `Model.score` reads, with the weights rounded to whole steps."""
    table = np.column_stack([rarity, slopes]) * rarity[:, None]
    # The few large weights are kept as they are, up to what 8 bits hold.
    steps = np.maximum(np.quantile(np.abs(table), 0.999, axis=0) / LEVELS, np.abs(table).max(axis=0) / 127) + 1e-9
    return {"terms": terms, "table": (table / steps).round().astype(np.int8), "steps": steps, "bias": bias}


def fit_lexicons(examples):
    """The lexicons, and each example's scores by the one that has not seen it.

    There is one lexicon fitted without each fold, and the last is their mean.
    """
    terms, rarity, bags = bags_of(examples)
    places = [(each, at) for each in examples for at in range(-1, len(each.comments))]
    labels, weights = np.array([_lessons(*place) for place in places], float).T
    folds = np.array([each.fold for each, _ in places])
    slopes, biases = np.zeros((FOLDS, len(terms), len(SCORES))), np.zeros((FOLDS, len(SCORES)))
    scores = np.zeros((len(places), len(SCORES)), "f")
    for fold in range(FOLDS):
        for score, name in enumerate(SCORES):
            used = (folds != fold) & (weights[score] > 0)
            fitted = LogisticRegression(C=FREEDOM[name], solver="liblinear", dual=True, tol=1, random_state=0)
            fitted.fit(bags[used], labels[score, used], weights[score, used])
            slopes[fold, :, score], biases[fold, score] = fitted.coef_[0], fitted.intercept_[0]
        scores[folds == fold] = bags[folds == fold] @ slopes[fold] + biases[fold]
    fits = zip([*slopes, slopes.mean(axis=0)], [*biases, biases.mean(axis=0)], strict=True)
    lexicons = [_lexicon(terms, rarity, *each) for each in fits]
    return lexicons, np.split(scores, np.cumsum([len(each.texts) for each in examples])[:-1])


def _targets(example):
    """A row for each comment: whether it is an answer, the confirmed one and the best one, then OUTPUT_WEIGHTS."""
    best = np.array([[url] == example.answers[:1] for url in example.urls])
    weights = np.multiply(OUTPUT_WEIGHTS, (1, 1, example.confirmed_by is not None))
    return np.column_stack([example.right, best * bool(example.confirmed_by), best, np.tile(weights, (len(best), 1))])


def _slopes(layers, inputs, targets, thread):
    """The gradient of the loss for each layer. `thread` tells which of the batch's threads each row belongs to.

    The first output competes in a softmax over its thread's comments and "none". The other two judge a comment alone.
    """
    to_hidden, hidden_bias, to_output, output_bias = layers
    is_right, is_best, weights = targets[:, 0], targets[:, 2], targets[:, 3:]
    hidden = (inputs @ to_hidden + hidden_bias).clip(min=0)
    output = hidden @ to_output + output_bias
    odds = np.exp(output[:, 0].clip(-20, 20))
    of_right = odds * is_right
    wanted = (1 - OF_BEST) * of_right / (1e-20 + np.bincount(thread, of_right))[thread] + OF_BEST * is_best
    choice = odds / (1 + np.bincount(thread, odds))[thread] - wanted
    error = (np.column_stack([choice, expit(output[:, 1:]) - targets[:, :2]]) * weights / BATCH).astype("f")
    back = error @ to_output.T * (hidden > 0)
    return [inputs.T @ back + DECAY * to_hidden, back.sum(0), hidden.T @ error + DECAY * to_output, error.sum(0)]


def fit_network(examples, rows, seed):
    """The four layers, fitted with Adam. The standardising of the inputs is folded into the first two."""
    random = np.random.default_rng(seed)
    every = np.vstack(rows)
    mean, spread = every.mean(axis=0), np.maximum(every.std(axis=0), 0.4)
    rows, targets = [(each - mean) / spread for each in rows], [_targets(each) for each in examples]
    shapes = [(len(mean), HIDDEN), HIDDEN, (HIDDEN, 3), 3]
    layers = [random.normal(0, 0.05, shape).astype("f") for shape in shapes]
    speeds, sizes = [0 * layer for layer in layers], [0 * layer for layer in layers]
    times = (np.array([each.share for each in examples]) + random.random((EPOCHS, len(rows)))).astype(int)
    order = np.concatenate([random.permutation(np.arange(len(rows)).repeat(each)) for each in times])
    batches = np.array_split(order, len(order) // BATCH)
    for step, batch in enumerate(batches, 1):
        inputs, target = np.vstack([rows[at] for at in batch]), np.vstack([targets[at] for at in batch])
        thread = np.repeat(np.arange(len(batch)), [len(rows[at]) for at in batch])
        inputs *= (random.random(inputs.shape, "f") > DROPOUT) / np.float32(1 - DROPOUT)
        slopes = _slopes(layers, inputs, target, thread)
        for layer, slope, speed, size in zip(layers, slopes, speeds, sizes, strict=True):
            speed += 0.1 * (slope - speed)
            size += 0.01 * (slope**2 - size)
            layer -= RATE * (1 - step / len(batches)) * speed / (np.sqrt(size / (1 - 0.99**step)) + 1e-7)
            layer[np.abs(layer) < 1e-12] = 0  # a dead unit decays into denormal numbers, which are very slow
    return [layers[0] / spread[:, None], layers[1] - mean / spread @ layers[0], *layers[2:]]


def _calibration(examples, turns, judged):
    """The weights that turn a pick's signs into the chance that it is right."""
    signs, right = [], []
    for each, its, said in zip(examples, turns, judged, strict=True):
        if each.project != DEALT and each.share == 1 and (best := best_of(its, said, max_doubt=0.5)):
            signs.append(best.signs)
            right.append(best.turn.comment.url in each.answers)
    return LogisticRegression(fit_intercept=False).fit(signs, right).coef_[0]


def fit(examples):
    """The final model, and the list of models that it is the mean of. Each of those was fitted without one fold."""
    examples = [each for each in examples if each.comments]
    (lexicons, scores), common = fit_lexicons(examples), common_terms(examples)
    # The network learns from scores of comments that the lexicon has not seen, as it will meet them in use.
    turns = [
        turns_of(each.thread, each.comments, each.texts[1:], its[1:], common)
        for each, its in zip(examples, scores, strict=True)
    ]
    rows = [rows_of(each.thread, *its) for each, *its in zip(examples, turns, scores, strict=True)]
    networks = []
    for fold in range(FOLDS):
        used = [at for at, each in enumerate(examples) if each.fold != fold]
        networks.append(fit_network([examples[at] for at in used], [rows[at] for at in used], fold))
    hidden, hidden_bias, output, output_bias = zip(*networks, strict=True)
    networks += [[np.hstack(hidden), np.hstack(hidden_bias), np.vstack(output) / FOLDS, np.mean(output_bias, axis=0)]]
    arrays = [lexicon | dict(zip(_LAYERS, each, strict=True)) for lexicon, each in zip(lexicons, networks, strict=True)]
    models = [Model(lambda each=each: each) for each in arrays]
    judged = [models[each.fold].judge(its) for each, its in zip(examples, rows, strict=True)]
    shared = {"calibration": _calibration(examples, turns, judged), "common": np.array(sorted(common), str)}
    for each in arrays:
        each |= shared
    return models[-1], models[:-1]


def save(model, files):
    lexicon = {"table": np.asfortranarray(model.arrays["table"])}  # each score's column packs better alone
    rest = {name: each.astype(np.float16) if name in _LAYERS else each for name, each in model.arrays.items()}
    np.savez_compressed(files[0], **lexicon)
    np.savez_compressed(files[1], **{name: each for name, each in rest.items() if name not in lexicon})
