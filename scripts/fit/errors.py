"""Fit the weights that choose a log's error line, or measure how well they do on logs that they have not seen.

    python -m scripts.fit.errors EXPORTS              writes error_words.json and error_weights.json in kb/text
    python -m scripts.fit.errors EXPORTS --measure    reads each project's logs with weights fitted without it

The fit has two stages. The vocabulary says from a line's words whether it is alarming, and whether it only wraps
another error. The weights then choose among a log's alarming lines.
"""

import json
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from kb.text.candidates import find_candidates
from kb.text.errors import find_shape
from kb.text.report import read_query
from kb.text.scorer import WEIGHTS_FILE, Scorer, describe
from kb.text.vocabulary import BIAS, VOCABULARY_FILE, Vocabulary, damping, pairs_of, words_of
from scripts.fit import error_examples
from scripts.fit.error_examples import Example, Own, Post, is_right, lines_in
from scripts.homes import arguments

FOLDS = 3
# How much an example of each source counts. Titles often quote a wrapper, so labels taken from them count little.
SOURCE_WEIGHTS = {
    "logs-by-title": 0.15,
    "varied": 0.1,
    "logs-real": 3.0,
    "logs-written": 3.0,
    "composed": 0.25,
    "titles": 0.5,
    "forms": 0.25,
}
# The spread that each kind of weight is expected to have. Words carry over to other projects less well than shapes.
SPREADS = {"traits": 0.45, "words": 0.45, "pairs": 0.45, "before": 0.2, "after": 0.2}
ALARM_SPREAD, WRAPPER_SPREAD = 3.0, 8.0
MIN_WEIGHT = 0.03
SMALL_PROJECTS = ("xamarin", "mixed", "ik-llama")  # left out together, to save two fits


@dataclass(frozen=True)
class Sample:
    """One line, for the vocabulary."""

    id: str
    project: str
    words: tuple[str, ...]
    is_alarming: bool
    is_wrapper: bool | None  # None if that is not known
    weight: float


def fold_of(url: str) -> int:
    """A thread and its comments share a fold."""
    return zlib.crc32(url.partition("#")[0].encode()) % FOLDS


def matrix(features: list[dict], groups: Iterable[object], least: int) -> tuple[sparse.csr_array, list]:
    """A column for each feature that at least `least` groups have."""
    seen = Counter(
        name for name, _ in {(name, group) for row, group in zip(features, groups, strict=True) for name in row}
    )
    names = sorted(name for name, count in seen.items() if count >= least)
    column = {name: at for at, name in enumerate(names)}
    # Sorted, so that sums are taken in the same order, and two runs give the same weights.
    kept = [sorted(name for name in row if name in column) for row in features]
    values = [row[name] for row, own in zip(features, kept, strict=True) for name in own]
    columns = [column[name] for own in kept for name in own]
    starts = np.cumsum([0, *map(len, kept)])
    return sparse.csr_array((values, columns, starts), (len(kept), len(names))), names


def minimised(loss: Callable, features: sparse.csr_array, spreads: np.ndarray) -> np.ndarray:
    """The weights that minimise `loss` of the scores, under a normal prior with these spreads."""

    def objective(unit: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = loss(features @ (unit * spreads))
        return value + unit @ unit / 2, (features.T @ slope) * spreads + unit

    start = np.zeros(features.shape[1])
    return optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 120}).x * spreads


def fit_lines(samples: list[Sample], bags: list[set[str]], truths: list, spread: float, least: int) -> dict[str, float]:
    """A logistic regression of `truths` on each line's bag of words. Small weights are dropped."""
    rows = [dict.fromkeys(bag, damping(len(bag))) | {BIAS: 1.0} for bag in bags]
    features, names = matrix(rows, [each.id for each in samples], least)
    truth, weight = np.array(truths, float), np.array([each.weight for each in samples])

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        soft = np.logaddexp(0, scores)
        return weight @ (soft - truth * scores), weight * (np.exp(scores - soft) - truth)

    fitted = minimised(loss, features, np.full(len(names), spread))
    return {
        name: round(each, 1)
        for name, each in zip(names, fitted.tolist(), strict=True)
        if abs(each) > 0.3 or name == BIAS
    }


def fit_vocabulary(samples: list[Sample]) -> Vocabulary:
    wrappers = [each for each in samples if each.is_wrapper is not None]
    words = [set(each.words) for each in samples]
    words_and_pairs = [pairs_of(list(each.words)).union(each.words) for each in wrappers]
    return Vocabulary(
        fit_lines(samples, words, [each.is_alarming for each in samples], ALARM_SPREAD, least=3),
        fit_lines(wrappers, words_and_pairs, [each.is_wrapper for each in wrappers], WRAPPER_SPREAD, least=1),
    )


def line_samples(examples: list[Example], forms: list[Example], own: Own, posts: list[Post]) -> list[Sample]:
    chance = random.Random(0)
    samples = []

    def add(id: str, project: str, line: str, *, alarming: bool, wrapper: bool | None = None, weight: float) -> None:
        samples.append(Sample(id, project, tuple(words_of(line)), alarming, wrapper, weight))

    for post in error_examples.some_reports(posts, chance):
        for line, is_error in error_examples.self_labelled(post.body, chance):
            add(post.url, post.project, line, alarming=is_error, weight=0.5)
    kinds = (own.causes, True, False), (own.wrappers, True, True), (own.harmless + own.noise, False, None)
    for lines, alarming, wrapper in kinds:
        for line in filter(lines_in, lines):
            add(line, "own", lines_in(line)[0].text, alarming=alarming, wrapper=wrapper, weight=3)
    for example in examples:
        wanted = {line.text for error in example.errors for line in lines_in(error)}
        for text in sorted(wanted)[:3]:
            may_wrap = example.source == "logs-by-title" or text.endswith(":")
            add(example.id, example.project, text, alarming=True, wrapper=None if may_wrap else False, weight=1)
        # A log's other errors are not labelled, so lines that may be such are no counter-examples.
        others = [line.text for line in lines_in(example.text) if line.frame is None and not line.severe]
        others = [text for text in dict.fromkeys(others) if text not in wanted]
        for text in chance.sample(others, min(25, len(others))):
            if not wanted or find_shape(text)[0] in ("", "source"):
                add(example.id, example.project, text, alarming=False, weight=0.5)
    # Copies of a line count once, so those that people paste all the time get more weight.
    for form in forms:
        for line in form.text.split("\n"):
            add(form.id, form.project, line, alarming=False, weight=3)
    return list({(each.words, each.is_alarming, each.is_wrapper): each for each in samples}.values())


def fit_weights(examples: list[Example], vocabularies: list[Vocabulary]) -> dict[str, dict[str, float]]:
    """A softmax over each example's candidates and "none". Any labelled line counts as right."""
    rows, owners, right, kept = [], [], [], []
    for example in examples:
        found = find_candidates(lines_in(example.text), vocabularies[fold_of(example.id)])
        verdicts = [is_right(each.error, example.errors) for each in found]
        if found and any(verdicts) == bool(example.errors):
            for each in describe(lines_in(example.text), found):
                bags = {(bag, name): 1.0 for bag, names in each.bags.items() for name in names}
                rows.append(bags | {("traits", name): value for name, value in each.traits.items()})
            rows.append({})
            right += [*verdicts, not example.errors]
            owners += [len(kept)] * (len(found) + 1)
            kept.append(example)
    features, names = matrix(rows, [kept[owner].id for owner in owners], 3)
    owner, is_labelled = np.array(owners), np.array(right)
    weight = np.array([SOURCE_WEIGHTS.get(example.source, 1.0) for example in kept])

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(scores.clip(-60, 60))
        every, good = np.bincount(owner, odds), np.bincount(owner, odds * is_labelled)
        return weight @ np.log(every / good), weight[owner] * odds * (1 / every[owner] - is_labelled / good[owner])

    fitted = minimised(loss, features, np.array([SPREADS[bag] for bag, _ in names]))
    weights: dict[str, dict[str, float]] = {bag: {} for bag in SPREADS}
    for (bag, name), each in zip(names, fitted.tolist(), strict=True):
        if abs(each) >= MIN_WEIGHT:
            weights[bag][name] = round(each, 2)
    return weights


def fit(examples: list[Example], samples: list[Sample]) -> Scorer:
    # The second stage must see the first as it does on new text, so each example is read by a vocabulary fitted
    # without it. Our own lines stay in: they are there to be known by heart.
    vocabularies = [
        fit_vocabulary([each for each in samples if fold_of(each.id) != fold or each.project == "own"])
        for fold in range(FOLDS)
    ]
    return Scorer(fit_vocabulary(samples), fit_weights(examples, vocabularies))


def gather(posts: list[Post], own: Own) -> tuple[list[Example], list[Sample]]:
    chance = random.Random(0)
    whole = error_examples.labelled(posts) + own.logs
    varied = [each for example in whole if (each := error_examples.varied(example, own, chance))]
    forms = error_examples.forms(posts, whole)
    examples = whole + varied + forms + error_examples.composed(own, chance) + error_examples.titles(posts, chance)
    return examples, line_samples(whole, forms, own, posts)


def part_of(each: Example | Sample) -> str:
    return "other projects" if each.project in SMALL_PROJECTS else each.project


def measure(examples: list[Example], samples: list[Sample]) -> None:
    """Read each project's logs with a scorer that was fitted on the other projects."""
    # The doubtful posts are those on which an earlier fit was unsure, so they are no fair sample to measure on.
    tested = [each for each in examples if each.source in ("logs", "posts")]
    results = defaultdict(list)
    for part in sorted({part_of(each) for each in tested if each.source == "logs"}):
        scorer = fit(*([each for each in group if part_of(each) != part] for group in (examples, samples)))
        for each in (each for each in tested if part_of(each) == part):
            report = read_query(each.text, scorer)
            if not each.errors:
                results["posts without an error"].append(report.strength <= 1)
                continue
            verdict = is_right("".join(report.errors[:1]), each.errors)
            results[each.source].append(verdict)
            results[f"{each.source}, {part}"].append(verdict)
    for kind, verdicts in sorted(results.items()):
        print(f"{kind}: {sum(verdicts)} of {len(verdicts)}")


def save(scorer: Scorer) -> None:
    for path, content in ((VOCABULARY_FILE, vars(scorer.vocabulary)), (WEIGHTS_FILE, scorer.weights)):
        text = json.dumps(content, ensure_ascii=False, indent=0, separators=(",", ":"))
        path.write_text(text + "\n", encoding="utf-8")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--measure", action="store_true")
    options = parser.parse_args()
    own = error_examples.own_data(with_hindsight=not options.measure)
    examples, samples = gather(error_examples.read_posts(options.exports), own)
    if options.measure:
        measure(examples, samples)
    else:
        save(fit(examples, samples))


if __name__ == "__main__":
    main()
