"""Fit the ranking of fixes, and score it with each tracker left out of its fit.

    python -m scripts.fit.fixes EXPORTS CACHE

The replays take about twenty minutes, and are kept in CACHE. Delete that after a change to the analysis
or to the features.
"""

import json
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from kb.arrays import Array
from kb.bot.choice import FIRST_ALONE, FURTHER, MAX_OFFERED
from kb.ranking.fixes import MAX_FIXES, WEIGHTS_FILE, WORTH_TRYING, FixWeights, chance_features
from scripts.fit.fix_examples import TRACKERS, Example, Label, labels_of, replayed
from scripts.homes import LABELS, arguments

SURE = 0.6
# Keywords alone tell a foreign error less well from a faint match, so they need a higher bar.
WORTH_SHOWING, WORTH_SHOWING_BY_KEYWORDS = 0.05, 0.08
PARTLY = 0.25  # what a useful step counts for beside the fix
SHORT_FORM = 0.35  # what an error line or a title counts for beside the whole report
ORDER_PENALTY, CHANCE_PENALTY = 80.0, 3.0

# Each feature may count only in the direction given, since a weight against sense holds only where it was fitted.
FOR = (
    *("thread_gap", "thread_related", "thread_meaning", "thread_their_title", "thread_error_anywhere"),
    *("thread_headline", "thread_aligned", "cited_by_closer"),
    *(
        "meaning",
        "rarest_word",
        "rarest_headline_word",
        "shared_words",
        "question_words",
        "same_as_raised",
        "its_problem",
    ),
    *("is_answer", "answer_confidence", "reads_as_answer", "advice", "cause", "account", "worked"),
    *("agreement_words", "agreement_summaries", "agreement_meaning", "agreement_typed"),
    *("same_architecture", "same_family", "same_system", "version_closeness", "names_same_architecture"),
    *("error_on_architecture", "error_on_family"),
)
AGAINST = (
    *("thread_rank", "thread_conflicts", "only_cited", "other_than_raised", "behind_in_thread", "place"),
    *(
        "age",
        "age_in_years",
        "age_of_release",
        "fix",
        "talk",
        "?",
        "request",
        "me_too",
        "fails",
        "promise",
        "substance",
    ),
    *("other_architecture", "other_system", "names_other_architecture", "names_other_system"),
    *("error_on_other_family", "error_elsewhere", "refuses_unasked_card", "refuses_for_another"),
)
# Few labels bear on these, nearly all of one tracker, so each counts at least this much whatever the fit finds.
AT_LEAST = {
    "same_as_raised": 1.5,
    "error_on_architecture": 0.5,
    "error_on_family": 0.7,
    "error_on_other_family": 0.8,
    "error_elsewhere": 0.4,
    "refuses_unasked_card": 0.6,
    "refuses_for_another": 0.6,
    "thread_conflicts": 0.3,
}
LIKENESSES = ("meaning", "summaries", "words", "typed", "same_thread", "confirms")


@dataclass
class Judged:
    """One search, with what is known of each of its remedies."""

    tracker: str
    example: Example
    label: Label

    def _among(self, urls: Iterable[str]) -> Array:
        return np.array([url in urls for url in self.example.urls], bool)

    @cached_property
    def solves(self) -> Array:
        return self._among(self.label.fixes)

    @cached_property
    def helps(self) -> Array:
        return self._among(self.label.fixes | self.label.partly)

    @cached_property
    def is_judged(self) -> Array:
        """Nothing helps another project's report, and next to nothing helps in a home of threads drawn by chance."""
        return self._among(self.label.judged) | (self.example.setting != "replay")

    def shown(self, weights: FixWeights) -> tuple[list[int], Array]:
        """The places of the remedies that a reader sees, and their chances."""
        if not (evidence := self.example.evidence):
            return [], np.zeros(0)
        odds = weights.odds(evidence)
        firsts = [group[0] for group, _ in zip(weights.groups(evidence, odds), range(MAX_FIXES), strict=False)]
        chances = weights.chances(evidence, odds)[firsts]
        count = int((chances >= WORTH_TRYING).sum()) if chances.max(initial=0) >= weights.worth_showing else 0
        return firsts[:count], chances[:count]


def _minimised(loss: Callable[[Array], tuple[float, Array]], penalty: float, bounds: Sequence[tuple]) -> Array:
    def penalised(weights: Array) -> tuple[float, Array]:
        value, slope = loss(weights.astype(np.float32))
        return value + penalty * weights @ weights, slope + 2 * penalty * weights

    start = np.zeros(len(bounds))
    return minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60}).x


def fit_order(searches: Sequence[Judged]) -> dict[str, float]:
    """A softmax over each search's remedies that puts its weight on those that help."""
    names = (*FOR, *AGAINST)
    used = [each for each in searches if each.example.setting == "replay" and each.helps.any()]
    rows = np.hstack([[each.example.evidence.features[name] for name in names] for each in used], dtype="f").T
    spread = rows.std(axis=0) + 1e-3
    rows = (rows - rows.mean(axis=0)) / spread
    worth = np.concatenate([np.maximum(each.solves, PARTLY * each.helps) for each in used], dtype="f")
    sizes = np.array([len(each.helps) for each in used])
    starts = sizes.cumsum() - sizes
    shares = np.array([(1 if each.solves.any() else PARTLY) for each in used], "f")
    shares *= [1 if each.example.form == "report" else SHORT_FORM for each in used]

    def loss(weights: Array) -> tuple[float, Array]:
        odds = np.exp((rows @ weights).clip(-30, 30))
        total, good = np.add.reduceat(odds, starts), np.add.reduceat(odds * worth, starts)
        pull = odds * ((shares / total).repeat(sizes) - worth * (shares / good).repeat(sizes))
        return float(shares @ np.log(total / good)), rows.T @ pull

    least = np.array([AT_LEAST.get(name, 0.0) for name in names]) * spread
    bounds = [(each, None) if name in FOR else (None, -each) for name, each in zip(names, least, strict=True)]
    return dict(zip(names, (_minimised(loss, ORDER_PENALTY, bounds) / spread).round(3).tolist(), strict=True))


def _logistic_fit(columns: Mapping[str, Array], targets: Array, shares: Array, penalty: float) -> dict[str, float]:
    rows = np.array(list(columns.values()), np.float32).T
    middle, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-3
    rows = np.hstack([(rows - middle) / spread, np.full((len(rows), 1), 10, np.float32)])

    def loss(weights: Array) -> tuple[float, Array]:
        odds = rows @ weights
        return float(shares @ (np.logaddexp(0, odds) - targets * odds)), rows.T @ (shares * (expit(odds) - targets))

    *weights, bias = _minimised(loss, penalty, [(None, None)] * rows.shape[1])
    values = [*(weights / spread), 10 * bias - (weights / spread) @ middle]
    return dict(zip([*columns, "bias"], np.round(values, 3).tolist(), strict=True))


def fit_chance(searches: Sequence[Judged], order: FixWeights) -> dict[str, float]:
    """Over each search's first few fixes that were judged. The very first counts the most."""
    rows, targets, shares = [], [], []
    for each in searches:
        if evidence := each.example.evidence:
            odds = order.odds(evidence)
            features = chance_features(evidence, odds)
            # Beyond the third, mostly the fixes of reports that have one were judged, which would flatter them.
            for rank, group in zip(range(3), order.groups(evidence, odds), strict=False):
                if each.is_judged[group[0]]:
                    rows.append({name: its[group[0]] if its.ndim else its for name, its in features.items()})
                    targets.append(each.helps[group[0]])
                    shares.append(1 / (1 + rank))
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return _logistic_fit(columns, np.array(targets), np.array(shares), CHANCE_PENALTY)


def fit_sameness(searches: Sequence[Judged]) -> dict[str, float]:
    lines = (LABELS / "same_remedy.tsv").read_text(encoding="utf-8").splitlines()[1:]
    pairs = {(one, other): same == "1" for one, other, same in (line.split("\t") for line in lines)}
    partners: dict[str, list[str]] = {}
    for one, other in pairs:
        partners.setdefault(one, []).append(other)
    rows = {}
    for each in searches:
        places = {url: place for place, url in enumerate(each.example.urls)}
        for one in places.keys() & partners.keys():
            for other in places.keys() & partners[one]:
                likeness = each.example.evidence.likeness
                rows[one, other] = [likeness[name][places[one], places[other]] for name in LIKENESSES]
    columns = dict(zip(LIKENESSES, np.array(list(rows.values()), float).T, strict=True))
    return _logistic_fit(columns, np.array([pairs[each] for each in rows]), np.ones(len(rows)), 1.0)


def fit(searches: Sequence[Judged]) -> FixWeights:
    least = WORTH_SHOWING if searches[0].example.has_vectors else WORTH_SHOWING_BY_KEYWORDS
    order = FixWeights(fit_order(searches), {}, fit_sameness(searches))
    return FixWeights(order.solves, fit_chance(searches, order), order.same, least)


def _share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)}/{len(outcomes)} ({sum(outcomes) / max(1, len(outcomes)):.3f})"


def report(name: str, results: Sequence[tuple[Judged, list[int], Array]]) -> None:
    """A fix that nobody judged counts as wrong."""
    fixable = [(each, shown) for each, shown, _ in results if each.label.fixes]
    if not fixable:
        return
    sure = [each.helps[shown[0]] for each, shown, chances in results if shown and chances[0] >= SURE]
    spoken = [
        (each, np.array(shown)[chances >= FURTHER][:MAX_OFFERED])
        for each, shown, chances in results
        if shown and chances[0] >= FIRST_ALONE
    ]
    figures = {
        "first": _share([each.solves[shown[:1]].any() for each, shown in fixable]),
        "on the screen": _share([each.solves[shown].any() for each, shown in fixable]),
        "judged": _share([judged for each, shown in fixable for judged in each.is_judged[shown]]),
        "helps when sure": _share(sure),
        "bot helps": _share([each.helps[offered].any() for each, offered in spoken]),
        "bot speaks": f"{sum(bool(each.label.fixes) for each, _ in spoken)}/{len(fixable)}",
        "shown though nothing helps": _share([bool(shown) for each, shown, _ in results if not each.helps.any()]),
    }
    print(f"{name}: " + ", ".join(f"{label} {value}" for label, value in figures.items()))


def read_searches(exports: Path, cache: Path) -> list[Judged]:
    searches = []
    cache.mkdir(parents=True, exist_ok=True)
    for tracker in TRACKERS:
        file, labels = cache / f"{tracker}.pickle", labels_of(tracker)
        if not file.exists() and (examples := replayed(exports, tracker)):
            file.write_bytes(pickle.dumps(examples))
        for each in pickle.loads(file.read_bytes()) if file.exists() else ():
            if each.evidence:  # the cache holds 16 bits, in which sums would overflow
                features = each.evidence.features
                features |= {name: values.astype(np.float32) for name, values in features.items()}
            searches.append(Judged(tracker, each, Label() if each.setting == "foreign" else labels[each.report]))
    return searches


def left_out(searches: Sequence[Judged]) -> dict[str, FixWeights]:
    trackers = dict.fromkeys(each.tracker for each in searches)
    return {tracker: fit([each for each in searches if each.tracker != tracker]) for tracker in trackers}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("cache", type=Path, help="a folder for the replays, which later runs reuse")
    options = parser.parse_args()
    everything, shipped = read_searches(options.exports, options.cache), {}
    for kind, has_vectors in (("vectors", True), ("keywords", False)):
        searches = [each for each in everything if each.example.has_vectors == has_vectors]
        weights, shipped[kind] = left_out(searches), asdict(fit(searches))
        results = [(each, *each.shown(weights[each.tracker])) for each in searches]
        for form in ("report", "error line", "title"):
            own = [each for each in results if (each[0].example.form, each[0].example.setting) == (form, "replay")]
            report(f"{kind}, {form}, all", own)
            for tracker in weights if has_vectors and form != "title" else ():
                report(f"    {tracker}", [each for each in own if each[0].tracker == tracker])
        foreign = [not shown for each, shown, _ in results if each.example.setting == "foreign"]
        print(f"{kind}: another project's report gets no fix {_share(foreign)}")
    WEIGHTS_FILE.write_text(json.dumps(shipped, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
