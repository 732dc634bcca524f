"""The remedies that might help an asker, and the numbers by which each is weighed."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kb.arrays import Array, offsets_of
from kb.ids import repo_of
from kb.indexing.index import Dense, Index
from kb.indexing.remedies import ASKED, PROBLEM, SAID, SUMMARY, TRAITS, TYPED, Remedies, Remedy
from kb.indexing.terms import KIND_SHIFT, MAIN_ERROR, OPENING, TITLE, Kind, filter_terms
from kb.ranking.differences import compare_errors
from kb.ranking.evidence import Asker
from kb.ranking.query import Query
from kb.text.report import Brief
from kb.text.setup import Comparison, Setup, compare
from kb.text.versions import should_have_fix

# How many threads give their remedies: the best matches, then the best by each of several other ways.
_BEST_THREADS, _BY_OTHER_WAY, _CITING_THREADS = 26, 5, 8
_SMOOTHING = 0.3  # about one fairly rare word, so that a match of next to nothing is not a complete one
_LITTLE_SMOOTHING = 0.02  # for an error line, which may be all common words
_MAY_BE_SAME_ERROR = 0.55  # the share of the error's words from which two lines are aligned
_ALL_WORDS = 0.85  # a share that counts as all of the words, since the smoothing keeps it below 1
_SMALL_HOME = 100  # threads; among so few, being the closest says little
_WEEK, _YEAR = 7 * 86_400, 365 * 86_400
_THREAD_MEASURES = (
    "meaning",
    "their_title",
    "error_anywhere",
    "aligned",
    "conflicts",
    "headline",
    "headline_missing",
    "likeness",
)


@dataclass(frozen=True)
class FixEvidence:
    """Each array has a value, or a row, for each of `remedies`."""

    remedies: list[Remedy]
    rows: Array  # of its thread in the index
    thread_ids: list[str]
    features: dict[str, Array]
    likeness: dict[str, Array]  # between each two remedies: of their meaning, their summaries' words, and all words


def _best(values: Array, count: int, above: float) -> list[int]:
    """The places of the highest values, leaving out those that are not over `above`."""
    places = np.argsort(-values, kind="stable")[:count]
    return list(places[values[places] > above].tolist())


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


def _products(vectors: Array) -> Array:
    """The inner product of each two rows.

    They are taken row by row: one matrix product would wake BLAS's threads, which spin for longer than a search takes.
    """
    return np.asarray((vectors[:, None] @ vectors.T)[:, 0])


def _places_of_threads(index: Index, asker: Asker) -> list[int]:
    """The candidates whose remedies are weighed, as places among them.

    Besides the best matches, a thread is taken for an error in its comments, for a remedy's meaning, or for its card.
    """
    measures, rows = asker.evidence.measures, asker.evidence.rows
    places = dict.fromkeys(_best(asker.scores, _BEST_THREADS, -np.inf))
    ways = [(measures["error_anywhere"] + measures["error_line_anywhere"], 0.4), (measures["meaning_elsewhere"], 0.2)]
    if asker.setup.architectures:
        on_it = index.holding_any(filter_terms("architecture", asker.setup.architectures))[rows]
        ways.append((on_it * (measures["error_anywhere"] + asker.chances[:, 1]), 0.3))
    for values, least in ways:
        others = values.copy()
        others[list(places)] = -np.inf
        places |= dict.fromkeys(_best(others, _BY_OTHER_WAY, least))
    return list(places)


class _Source(NamedTuple):
    """A thread whose remedies are weighed."""

    row: int
    held: Remedies
    place: int  # among the candidates: its own, or that of the closer thread through which it was found
    is_only_cited: bool = False  # it was found only because a closer thread cites it


def _sources(
    index: Index, asker: Asker, remedies_of: Callable[[int], Remedies], is_allowed: Callable[[int], bool]
) -> tuple[list[_Source], dict[int, float]]:
    """The threads that have remedies, and for a row that a closer thread cites, how much higher that one scores."""
    places = _places_of_threads(index, asker)
    rows = asker.evidence.rows[places].tolist()
    sources = {row: _Source(row, remedies_of(row), place) for row, place in zip(rows, places, strict=True)}
    leads: dict[int, float] = {}
    for citing in list(sources.values())[:_CITING_THREADS]:
        for row in map(index.row_of_name, citing.held.cited):
            if row is None:
                continue
            if row in sources:
                lead = asker.scores[citing.place] - asker.scores[sources[row].place]
                leads[row] = 0.0 if sources[row].is_only_cited else max(leads.get(row, 0.0), lead)
            elif is_allowed(row):
                sources[row] = _Source(row, remedies_of(row), citing.place, is_only_cited=True)
    return [source for source in sources.values() if source.held.each], leads


class RemedyWords:
    """The remedies' words, each weighed by its rarity in the home. An entry is one word of one remedy."""

    def __init__(self, index: Index, held: list[Remedies]) -> None:
        counts = np.concatenate([each.term_counts for each in held])
        self._index, self._count, self._owners = index, len(counts), np.repeat(np.arange(len(counts)), counts)
        self._places = np.concatenate([each.places for each in held])
        self._vocabulary, self._words = np.unique(np.concatenate([each.terms for each in held]), return_inverse=True)
        self._idf = index.idf(self._vocabulary).take(self._words)

    def _standing_in(self, place: int) -> Array:
        return np.flatnonzero(self._places & place > 0)

    def _weight(self, entries: Array) -> Array:
        """For each remedy, the sum of the squared rarities of those entries."""
        return np.bincount(self._owners.take(entries), self._idf.take(entries) ** 2, self._count)

    def _rarest(self, entries: Array) -> Array:
        rarest = np.zeros(self._count, self._idf.dtype)
        np.maximum.at(rarest, self._owners.take(entries), self._idf.take(entries))
        return rarest

    def features(self, query: Query) -> dict[str, Array]:
        """How much of the query stands in a remedy, and in the question that it replies to."""
        terms = query.terms
        at = terms.terms.searchsorted(self._vocabulary).clip(max=len(terms.terms) - 1)
        fields = (terms.fields[at] * (terms.terms[at] == self._vocabulary)).take(self._words)
        weights = self._index.idf(terms.terms) ** 2 * (terms.terms >> KIND_SHIFT == Kind.WORD)

        def shared(ours: int, place: int) -> Array:
            return np.flatnonzero((fields & ours > 0) & (self._places & place > 0))

        def query_weight(ours: int) -> float:
            return float(weights[terms.fields & ours > 0].sum())

        said, asked = shared(OPENING, SAID), shared(OPENING, ASKED)
        said_weight, asked_weight = (self._weight(self._standing_in(place)) + _SMOOTHING for place in (SAID, ASKED))
        whole, problem = query_weight(OPENING) + _SMOOTHING, MAIN_ERROR if query.brief.errors else OPENING
        return {
            "words": np.sqrt(self._weight(said) / np.sqrt(whole * said_weight)),
            "rarest_word": self._rarest(said),
            "rarest_headline_word": self._rarest(shared(TITLE | MAIN_ERROR, SAID)),
            "shared_words": np.log1p(self._weight(said)),
            "question_words": np.sqrt(self._weight(asked) / np.sqrt(whole * asked_weight)),
            "its_problem": self._weight(shared(problem, PROBLEM)) / (query_weight(problem) + _LITTLE_SMOOTHING),
            "substance": np.log(said_weight),
        }

    def likeness(self, place: int) -> Array:
        """The cosine of each two remedies' words in that place."""
        entries = self._standing_in(place)
        norms = np.sqrt(self._weight(entries) + _SMOOTHING, dtype=np.float32)
        is_repeated = np.bincount(self._words.take(entries)) > 1  # a word of one remedy makes no two alike
        entries = entries[is_repeated.take(self._words.take(entries))]
        owners, columns = self._owners.take(entries), (is_repeated.cumsum() - 1).take(self._words.take(entries))
        table = np.zeros((self._count, is_repeated.sum()), np.float32)
        table[owners, columns] = self._idf.take(entries) / norms.take(owners)
        return _products(table)


def _compared(ours: Setup, setups: list[Setup]) -> dict[str, Array]:
    """Each field of `Comparison`, with a value for each of the set-ups. Most of them recur."""
    numbers = {setup: number for number, setup in enumerate(dict.fromkeys(setups))}
    table = np.array([compare(ours, setup) for setup in numbers])
    return dict(zip(Comparison._fields, table[[numbers[setup] for setup in setups]].T, strict=True))


def _is_outdated(remedy: Remedy, thread_id: str, ours: Setup) -> bool:
    """Whether it says to upgrade to a version that the asker has."""
    if not (remedy.fixed_in and remedy.fixed_in.rpartition(" ")[2] in remedy.summary):
        return False
    return should_have_fix(ours.versions, remedy.setup.versions, remedy.fixed_in, repo_of(thread_id))


def _setup_features(ours: Setup, remedies: list[Remedy], thread_ids: list[str], refuses: Array) -> dict[str, Array]:
    """How the set-up that a remedy was for, and the one that it names itself, stand to the asker's."""
    meant = _compared(ours, [each.setup for each in remedies])
    # The versions in a comment are mostly ones to move to.
    named = _compared(ours._replace(versions=()), [each.named for each in remedies])
    names_a_card = np.array([bool(each.named.architectures) for each in remedies])
    other_architecture = np.where(names_a_card, named["other_architecture"], meant["other_architecture"])
    is_outdated = [_is_outdated(*each, ours) for each in zip(remedies, thread_ids, strict=True)]
    refuses_a_card = refuses * names_a_card
    return meant | {
        **{f"names_{name}": named[name] for name in ("same_architecture", "other_architecture", "other_system")},
        "refuses_unasked_card": refuses_a_card * (not ours.architectures),
        "refuses_for_another": refuses * other_architecture,
        # These would be plainly wrong: to upgrade to a version that the asker has, or that another card is unsupported.
        "ruled_out": np.maximum(is_outdated, refuses_a_card * other_architecture * (1 - named["same_family"])),
    }


def _same_as_raised(query: Query, remedies: list[Remedy], shares: Array) -> Array:
    """1 where a remedy replies to the query's very error, raised mid-thread, or to one with all of its few words."""
    shares = shares * [bool(each.error) for each in remedies]
    if not query.brief.errors:
        return np.asarray(shares > _ALL_WORDS, float)
    same = np.zeros(len(remedies))
    for place in np.flatnonzero(shares > _MAY_BE_SAME_ERROR).tolist():
        compared = compare_errors(query.brief, Brief(errors=(remedies[place].error,)), query.is_known)
        same[place] = compared.is_same or (shares[place] > _ALL_WORDS and not compared.differences)
    return same


def _thread_features(asker: Asker, sources: list[_Source], leads: dict[int, float]) -> dict[str, Array]:
    """How well each source matches the query, and how others point to it."""
    places, rows = [each.place for each in sources], [each.row for each in sources]
    scores, (same, related) = asker.scores[places], asker.chances[places].T
    return {
        "thread_gap": (scores - asker.scores.max()).clip(-12),
        "thread_rank": np.log1p((asker.scores > scores[:, None]).sum(axis=1)),
        "thread_same": same,
        "thread_related": related,
        **{f"thread_{name}": asker.evidence.measures[name][places] for name in _THREAD_MEASURES},
        "only_cited": np.array([each.is_only_cited for each in sources]),
        "cited_by_closer": np.array([leads.get(row, 0.0) for row in rows]).clip(0, 6),
    }


def _search_features(index: Index, asker: Asker) -> dict[str, float]:
    """What all remedies of one search share."""
    traits = asker.evidence.traits
    return {
        "best_same": asker.chances[:, 0].max(),
        "best_related": asker.chances[:, 1].max(),
        "query_size": np.log(traits.mass + 0.1),
        "is_question": traits.form == "question",
        "is_report": traits.form == "report",
        "smallness": 1 / (1 + index.manifest.threads / _SMALL_HOME),
    }


def _ages(remedies: list[Remedy], today: float) -> dict[str, Array]:
    ages = np.array([today - each.time if each.time else _YEAR for each in remedies]).clip(0)
    return {"age": np.log1p(ages / _WEEK), "age_in_years": np.log1p(ages / _YEAR)}


def _combined(features: dict[str, Array], same_thread: Array) -> dict[str, Array]:
    """Features that are made of others."""
    quality = features["reads_as_answer"] + features["beats_none"] / 2 + 2 * features["is_answer"]
    better_siblings = (same_thread & (quality > quality[:, None])).sum(axis=1)
    has_error = features["its_problem"] ** 2
    return {
        "behind_in_thread": np.log1p(better_siblings) * (1 - features["same_as_raised"]),
        "other_than_raised": features["replies_to_error"]
        * (1 - features["its_problem"])
        * (1 - features["same_as_raised"]),
        # A thread can match by an error that one of its comments raised, and its other remedies are not for that.
        "error_elsewhere": features["thread_error_anywhere"] * (1 - features["its_problem"]),
        # Among the many threads with a common error, the asker's card says which is theirs.
        "error_on_architecture": has_error
        * np.maximum(features["same_architecture"], features["names_same_architecture"]),
        "error_on_family": has_error * features["same_family"],
        "error_on_other_family": has_error * features["other_architecture"] * (1 - features["same_family"]),
        "age_of_release": features["fix"] * features["age"],  # "fixed in 2.1" ages faster than advice does
    }


def _vectors(index: Index, dense: Dense, sources: list[_Source]) -> Array:
    """Each remedy's vector less what all threads share, or zeros where it has none yet."""
    rows = sorted(each.row for each in sources)
    vectors, counts = index.all_vectors_of(dense, np.array(rows))
    texts = dict(zip(rows, pairwise(offsets_of(counts).tolist()), strict=True))
    places: list[int] = []
    for source in sources:
        (start, end), count = texts[source.row], len(source.held.each)
        # A corrected thread's remedies are not the indexed ones, so its report's vector stands in for theirs.
        places += range(end - count, end) if source.held.is_indexed else [start] * count
    vectors = vectors[places]
    return np.asarray(_unit(vectors - dense.mean) * vectors.any(axis=1, keepdims=True))


def _meanings(vectors: Array, query: Array) -> tuple[Array, Array]:
    """How close each remedy is to the query, and each two to one another beyond what they all share."""
    spread = _unit(vectors - vectors.sum(axis=0) / (len(vectors) + 20))
    return np.vecdot(vectors, _unit(query)), _products(spread)


def _agreement(likeness: dict[str, Array], features: dict[str, Array], same_thread: Array) -> dict[str, Array]:
    """How far the remedies of other threads say the same, each counting by its thread's match."""
    siblings = same_thread.sum(axis=1)
    weights = np.exp(features["thread_gap"] / 2) * (0.3 + features["answer_confidence"]) / siblings**0.5
    shares, others = weights / (weights.sum() + 0.5), ~same_thread
    return {f"agreement_{name}": np.sqrt((each.clip(0) ** 2 * others) @ shares) for name, each in likeness.items()}


def _confirmations(remedies: list[Remedy], same_thread: Array) -> Array:
    """For each two remedies, whether one reports that the other worked."""
    positions, confirmed = np.array([(each.position, each.confirms) for each in remedies], float).T
    confirms = same_thread & (confirmed[:, None] == positions)
    return np.asarray(confirms | confirms.T)


def gather(
    index: Index,
    dense: Dense | None,
    asker: Asker,
    remedies_of: Callable[[int], Remedies],
    is_allowed: Callable[[int], bool],
) -> FixEvidence | None:
    """The remedies of the closest threads with their features, or None if none of those threads has a remedy."""
    sources, leads = _sources(index, asker, remedies_of, is_allowed)
    if not sources:
        return None
    held = [source.held for source in sources]
    remedies = [remedy for each in held for remedy in each.each]
    thread_ids = [each.thread_id for each in held for _ in each.each]
    counts = np.array([len(each.each) for each in held])
    rows = np.repeat([source.row for source in sources], counts)
    same_thread, words = rows[:, None] == rows, RemedyWords(index, held)

    features = dict(zip(TRAITS, np.concatenate([each.traits for each in held], dtype="f").T, strict=True))
    features |= {name: np.full(len(rows), value) for name, value in _search_features(index, asker).items()}
    features |= {name: each.repeat(counts) for name, each in _thread_features(asker, sources, leads).items()}
    features |= words.features(asker.query) | _ages(remedies, asker.today)
    features |= _setup_features(asker.setup, remedies, thread_ids, features["refuses"])
    features["same_as_raised"] = _same_as_raised(asker.query, remedies, features["its_problem"])
    features |= _combined(features, same_thread)

    likeness = {"summaries": words.likeness(SUMMARY), "words": words.likeness(SAID), "typed": words.likeness(TYPED)}
    if dense and asker.vector is not None:
        meanings = _meanings(_vectors(index, dense, sources), asker.vector - dense.mean)
    else:
        meanings = features["words"], likeness["summaries"]
    features["meaning"], likeness["meaning"] = meanings
    features |= _agreement(likeness, features, same_thread)
    likeness |= {"same_thread": same_thread, "confirms": _confirmations(remedies, same_thread)}

    numbers = {name: np.asarray(each, np.float32) for name, each in features.items()}
    return FixEvidence(remedies, rows, thread_ids, numbers, likeness)
