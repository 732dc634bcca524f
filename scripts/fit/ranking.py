"""Fit the shipped ranking weights and write kb/ranking/weights.json.

    python -m scripts.fit.ranking EXPORTS HOMES

The score learns from labels/duplicates.tsv, whose reports are asked in their long and short forms, from the
model-written labels/questions.tsv, and from threads looked up by a few words of their titles.

The confidence learns mostly from labels/pairs.tsv. For that file, threads of five trackers were asked as if new in four
forms, and a model graded their best earlier matches: 2 if one answer would very likely serve both, 1 if the symptom is
the same but perhaps not the cause, 0 otherwise. Pairs near the threshold were drawn more often. It also learns from the
duplicates, from other projects' reports, from small homes, and from threads looked up by their own words.

No ROCm issue with an odd number from 1651 on is labelled for this fit: those are kept for testing.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kb.evaluation.tuning import Example, Judged, fit_score
from kb.ranking.scorer import CUES, FEATURES, SET_WEIGHTS, SHIPPED, SIGNALS, Weights, fingerprint
from scripts.fit.ranking_examples import Sources, only_right
from scripts.homes import arguments

# What each kind of example weighs in all, by home. That goes roughly by how many there are and how sound their labels.
DUPLICATES = {
    "rust": {"whole": 1, "title": 0.4, "error line": 0.3, "untitled": 0.3},
    "xamarin": {"whole": 0.5, "title": 0.2, "error line": 0.15, "untitled": 0.15},
    "paddle": {"whole": 0.5, "error line": 0.2},
}
QUESTIONS = {
    "weex": {"short": 0.25},
    "paddle": {"short": 0.2, "cross-language": 0.2},
    "rocm": {"short": 0.15, "cross-language": 0.05},
}
KEYWORDS = {"weex": 0.25, "paddle": 0.25}
# The rest teach only the confidence, in which the duplicates and the questions count much less.
CONFIDENCE_SHARE = 0.1
PAIRS = ("rocm", "therock", "xamarin", "paddle", "weex")
PAIR_WEIGHT = 1 / 2000  # of each search
LOOKUPS = {"rust": 0.02, "weex": 0.02, "paddle": 0.02, "rocm": 0.02}
STRANGERS = {"weex": "rocm", "rocm": "xamarin", "rust": "paddle", "paddle": "xamarin"}  # whose reports ask each home
STRANGERS_WEIGHT = 0.04
SMALL_HOMES = {"rust": 0.06, "weex": 0.02, "paddle": 0.04}
SMALL_HOME_FORMS = {"rust": ["whole", "title", "error line"], "weex": ["short"], "paddle": ["whole", "error line"]}

ByProject = dict[str, list[Example]]


def weighing(examples: Sequence[Example], weight: float) -> list[Example]:
    """The examples, weighing `weight` together."""
    return [replace(each, weight=weight / len(examples)) for each in examples]


def by_keywords(example: Example) -> Example:
    """The example as a home without vectors would measure its candidates."""
    measures = example.evidence.measures
    silent = {name: 0 * measures[name] for name in ("meaning", "meaning_elsewhere", "distinct_meaning")}
    return replace(example, evidence=replace(example.evidence, measures=measures | silent))


@dataclass(frozen=True)
class Examples:
    score: ByProject
    confidence: ByProject

    def fit(self, *, vectors: bool = True, without: str | None = None) -> Weights:
        """`without` names a project to leave out."""

        def chosen(part: ByProject) -> list[Example]:
            examples = [each for project, its in part.items() if project != without for each in its]
            return examples if vectors else [by_keywords(each) for each in examples]

        prior = np.array([SET_WEIGHTS.get(name, 0.0) for name in FEATURES])
        score = fit_score(chosen(self.score), prior, without=() if vectors else SIGNALS["meaning"])
        start = Weights(score, same=np.zeros(len(CUES)), related=np.zeros(len(CUES)))
        judged = Judged.of(chosen(self.confidence), start)
        return Weights(score, judged.fit(judged.same, start.same), judged.fit(judged.related, start.related))


def collect(sources: Sources) -> Examples:
    examples = Examples({name: [] for name in sources.names}, {name: [] for name in sources.names})
    for name in sources.names:
        score, confidence = examples.score[name], examples.confidence[name]
        for form, weight in DUPLICATES.get(name, {}).items():
            found = sources.duplicates(name, form)
            score += weighing(found, weight)
            if name != "paddle":  # Its labels say that the error is the same, not that the problem is.
                confidence += weighing(found, weight * CONFIDENCE_SHARE)
        for kind, weight in QUESTIONS.get(name, {}).items():
            found = sources.questions(name, kind)
            score += weighing(found, weight)
            confidence += weighing([only_right(each) for each in found], weight * CONFIDENCE_SHARE)
        if name in KEYWORDS:
            score += weighing(sources.keywords(name), KEYWORDS[name])
        if name in PAIRS:
            confidence += [replace(each, weight=PAIR_WEIGHT) for each in sources.pairs(name)]
        if name in LOOKUPS:
            confidence += weighing(sources.lookups(name), LOOKUPS[name])
        if STRANGERS.get(name) in sources.names:
            confidence += weighing(sources.strangers(name, STRANGERS[name]), STRANGERS_WEIGHT)
        if name in SMALL_HOMES:
            confidence += weighing(sources.small(name, SMALL_HOME_FORMS[name]), SMALL_HOMES[name])
    return examples


def main() -> None:
    options = arguments(__doc__, homes=True).parse_args()
    sources = Sources(options.exports, options.homes)
    examples = collect(sources)
    probes = sources.base(sources.names[0])._ready().opener.current().index.dense().probes
    weights = {
        "vectors": examples.fit().to_dict() | {"encoder": fingerprint(probes)},
        "keywords": examples.fit(vectors=False).to_dict(),
    }
    SHIPPED.write_text(json.dumps(weights, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
