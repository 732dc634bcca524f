"""From a match's chances to its grade, and to what a reader is told about the matches as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from kb.display.catalogue import say
from kb.ranking.evidence import Evidence
from kb.ranking.hits import Match
from kb.ranking.ordering import arranged, distinct_answers
from kb.ranking.snippet import title_of
from kb.results import GRADES, Grade, Note
from kb.store.arrays import Array

# docs/benchmarks.md has the precision and coverage that these give.
CONFIDENT = 0.65  # the chance of the same problem
RELATED = 0.35  # the chance of at least the same symptom
_DOUBTFUL = 0.45  # the most confidence for an error that differs, or for a query that only names a subject
# Among threads with the query's error, scores this close are a tie; the more the query is that error alone, the wider.
_TIE, _TIE_OF_ERROR = 0.3, 2.5
_CAUSES, _CAUSES_IF_GENERIC = 3, 2  # different answers to one error


@dataclass(frozen=True)
class Graded:
    match: Match
    confidence: float
    grade: Grade

    @classmethod
    def of(cls, match: Match, chances: Array, evidence: Evidence) -> Self:
        same, related = chances.tolist()
        traits, comparison = evidence.traits, match.comparison
        if comparison.differences or traits.is_vague:
            same = min(same, _DOUBTFUL)
        # Whatever the odds, a thread is worth showing if it has the very error, or all of a few words in its title.
        has_error = comparison.is_same and traits.form == "error line"
        has_words = traits.form == "question" and evidence.measures["headline_in_title"][match.place] > 0.99
        is_related = max(same, related) >= RELATED or has_error or has_words
        same = round(same, 3)
        return cls(match, same, "same" if same >= CONFIDENT else "related" if is_related else "weak")


def graded(matches: list[Match], chances: Array, evidence: Evidence) -> list[Graded]:
    """In the order to show. Matches that change places as equals leave their chances behind."""
    traits = evidence.traits
    reach = _TIE + _TIE_OF_ERROR * traits.error_share**2
    places = zip(matches, arranged(matches, reach), strict=True)
    found = [Graded.of(match, chances[before.place], evidence) for before, match in places]
    found.sort(key=lambda each: each.grade != GRADES[0])
    for at in range(1, len(found)):
        found[at] = replace(found[at], confidence=min(found[at].confidence, found[at - 1].confidence))
    return found


def verdict(shown: Sequence[Graded]) -> list[Note]:
    if any(each.grade == "same" for each in shown):
        return []
    if any(each.grade == "related" for each in shown):
        return [Note("no_confident_match", say("No confident match; these may be related."))]
    return [Note("no_confident_match", say("No match: nothing here is about this problem."))]


def causes(found: Sequence[Graded], evidence: Evidence) -> list[Note]:
    """Where the query is little but an error, and the threads that have it were solved in different ways."""
    traits = evidence.traits
    same = [each.match for each in found if each.match.comparison.is_same_main]
    count = len(distinct_answers(same))
    if traits.form == "report" or count < (_CAUSES_IF_GENERIC if traits.is_generic else _CAUSES):
        return []
    message = say(
        "This error has several causes here: threads that have it give {count} different answers.", count=count
    )
    return [Note("several_causes", message)]


def still_open(best: Graded) -> list[Note]:
    thread = best.match.shown
    values = {"title": title_of(thread), "where": thread.url or thread.id}
    if best.grade == "same":
        return [Note("known_but_open", say("This problem is known and still open: {title} ({where})", **values))]
    if best.grade == "related":
        return [Note("known_but_open", say("This problem may be known and still open: {title} ({where})", **values))]
    return []
