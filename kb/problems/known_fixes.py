"""The different fixes that a problem's threads give, whoever asks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from kb.answers.model import fitted_model
from kb.answers.summary import summarise, without_greeting
from kb.indexing.remedies import SAID, SUMMARY, TRAITS, Remedies, Remedy
from kb.problems.groups import YEAR, Survey
from kb.ranking.fix_evidence import RemedyWords
from kb.ranking.fixes import answer_of, setups_of
from kb.ranking.snippet import title_of
from kb.results import Answer, Fix
from kb.threads import Thread

MAX_FIXES = 4
_THREADS_READ = 60  # a problem's fixes come from its newest threads that have a remedy
_BORROWERS_READ = 5  # if none has, so many threads are followed to those that they point to
_HALF_LIFE = 2 * YEAR  # a remedy of this age counts half
_SAME_REMEDY = 0.28  # two comments whose words are this alike are one fix
_ALONE = 0.15  # what a remedy counts for by itself, beside the agreement of other threads
_WORTH_LISTING = 0.45  # the merit that any fix but the first needs
_FOR_OTHER_ERROR = 0.6  # what is left of the merit of an answer that replies to an error raised mid-thread
_UNTITLED = 0.6  # what is left if the thread's title is not about the error, since its answer may not be either
_OWN = 0.95  # the confidence of what the project wrote itself, as in a search


def merits_of(held: Remedies) -> list[float]:
    """Each remedy's merit, from 0 to 1: how surely it answered the opening post and tells a reader what to do."""
    merits = []
    for remedy, values in zip(held.each, held.traits.tolist(), strict=True):
        traits = dict(zip(TRAITS, values, strict=True))
        worked = min(1.0, traits["worked"]) * (not remedy.error)
        answers = max(traits["answer_confidence"], 0.8 * worked) * (1 - 0.3 * min(1.0, traits["failed"]))
        tells = max(traits["advice"], traits["account"], traits["fix"])
        merits.append(answers * (0.4 + 0.6 * tells) * (_FOR_OTHER_ERROR if remedy.error else 1))
    return merits


def _fix_of(answer: Answer, thread: Thread, confidence: float, *, own: bool = False) -> Fix:
    """The fix for an answer that is not among the index's remedies."""
    return Fix(
        answer=answer,
        summary=summarise(answer.body, fitted_model()),
        title=title_of(thread),
        threads=tuple(dict.fromkeys([answer.thread_id, thread.id])),
        setups=(thread.body,) if thread.kind == "answer" and thread.body else (),
        last_at=answer.created_at,
        confidence=confidence,
        own=own,
    )


def written_fixes(survey: Survey, rows: Sequence[int]) -> list[Fix]:
    """The answers that the project wrote or chose for these rows. Those for any set-up, and the latest, come first."""
    found = []
    for thread in filter(None, map(survey.threads.at, rows)):
        if answer := survey.threads.resolver.own(thread).answer:
            time = (thread.correction and thread.correction.made_at) or answer.created_at
            is_for_one = thread.kind == "answer" and bool(thread.body)  # the body names the set-up
            order = is_for_one, -time.timestamp() if time else 0
            found.append((order, _fix_of(answer, thread, _OWN, own=True)))
    return [fix for _, fix in sorted(found, key=lambda pair: pair[0])]


@dataclass(frozen=True)
class _Offer:
    row: int
    remedy: Remedy
    merit: float
    weight: float  # its merit, less what its age and its thread's title take away


def _folded(survey: Survey, rows: Sequence[int]) -> Iterator[list[_Offer]]:
    """The remedies in sets that say the same, each with its best first. What many threads said lately leads."""
    held = {row: each for row in rows if (each := survey.threads.indexed(row)).each}
    held = dict(list(held.items())[:_THREADS_READ])
    if not held:
        return
    offers = []
    for row, each in held.items():
        share = 1.0 if survey.is_titled_by_error(row) else _UNTITLED
        for remedy, merit in zip(each.each, merits_of(each), strict=True):
            age = max(0.0, survey.today - (remedy.time or survey.today))
            offers.append(_Offer(row, remedy, merit, merit * share * 0.5 ** (age / _HALF_LIFE)))
    words = RemedyWords(survey.index, list(held.values()))
    likeness = np.maximum(words.likeness(SUMMARY), words.likeness(SAID))
    weights, owners = np.array([each.weight for each in offers]), np.array([each.row for each in offers])
    agreement = (likeness * (owners[:, None] != owners)) @ weights
    left = np.argsort(-weights * (_ALONE + agreement), kind="stable").tolist()
    left = sorted((at for at in left if offers[at].merit > 0), key=lambda at: offers[at].merit < _WORTH_LISTING)
    while left:
        best, *others = left
        yield [offers[best], *(offers[at] for at in others if likeness[best, at] >= _SAME_REMEDY)]
        left = [at for at in others if likeness[best, at] < _SAME_REMEDY]


def _given_fixes(survey: Survey, rows: Sequence[int]) -> Iterator[Fix]:
    quoted: set[int] = set()
    for fold in _folded(survey, rows):
        best, thread = fold[0], survey.threads.at(fold[0].row)
        if thread is None or best.row in quoted or (quoted and best.merit < _WORTH_LISTING):
            continue
        if answer := answer_of(thread, best.remedy, survey.threads):
            quoted.add(best.row)
            times = [each.remedy.time for each in fold if each.remedy.time is not None]
            yield Fix(
                answer=answer,
                summary=without_greeting(best.remedy.summary),
                title=title_of(thread),
                threads=tuple(dict.fromkeys(survey.threads.indexed(each.row).thread_id for each in fold)),
                setups=setups_of([each.remedy for each in fold]),
                last_at=datetime.fromtimestamp(max(times), UTC) if times else None,
                confidence=round(min(best.merit, 0.94), 3),
            )


def _borrowed_fixes(survey: Survey, rows: Sequence[int]) -> Iterator[Fix]:
    """At most one fix, from a thread that one of these is a duplicate of or refers to."""
    pointing = [row for row in rows if (own := survey.threads.indexed(row).own).get("duplicate") or own["references"]]
    for thread in filter(None, map(survey.threads.at, pointing[:_BORROWERS_READ])):
        if answer := survey.threads.resolver.resolve(thread).answer:
            yield _fix_of(answer, survey.threads.visible(answer.thread_id) or thread, answer.confidence)
            return


def fixes_of(survey: Survey, rows: Sequence[int], own_rows: Sequence[int], count: int = MAX_FIXES) -> list[Fix]:
    """The project's own answers, then the fixes of the threads at `rows`. A correction replaces its thread's."""
    corrected = set(survey.threads.corrected)
    as_given = [row for row in rows if survey.index.keys[row] not in corrected]
    fixes = written_fixes(survey, [*own_rows, *(row for row in rows if survey.index.keys[row] in corrected)])
    given = _given_fixes(survey, as_given)
    while len(fixes) < count and (fix := next(given, None)):
        if not fixes or fix.confidence >= _WORTH_LISTING:
            fixes.append(fix)
    return fixes[:count] or list(_borrowed_fixes(survey, as_given))
