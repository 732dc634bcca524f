"""Scoring picked answers against labelled ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kb.display.catalogue import say
from kb.errors import InputError
from kb.results import ResolvedThread


@dataclass(frozen=True)
class AnswerResult:
    """One task: what was picked, and which comments would have been right."""

    id: str
    picked: str | None
    expected: tuple[str, ...]

    @property
    def right(self) -> bool:
        return self.picked in self.expected if self.expected else self.picked is None


@dataclass(frozen=True)
class AnswerScores:
    results: tuple[AnswerResult, ...]

    @property
    def misses(self) -> list[AnswerResult]:
        return [result for result in self.results if not result.right]

    @property
    def accuracy(self) -> float:
        return 1 - len(self.misses) / len(self.results)

    @property
    def false_answer_rate(self) -> float | None:
        """The share of the threads labelled as having no answer that were given one; None if there are none."""
        given = [not result.right for result in self.results if not result.expected]
        return sum(given) / len(given) if given else None


def score_answers(get: Callable[[str], ResolvedThread], tasks: Sequence[Mapping[str, Any]]) -> AnswerScores:
    """Score tasks that have a thread's `id` and the URLs of its `answers`. A borrowed answer counts as none."""
    if not tasks:
        raise InputError(say("There are no answer tasks to score; give at least one."))
    return AnswerScores(tuple(_score(get, number, task) for number, task in enumerate(tasks, 1)))


def _score(get: Callable[[str], ResolvedThread], number: int, task: Mapping[str, Any]) -> AnswerResult:
    ref, expected = task.get("id"), task.get("answers")
    if not isinstance(ref, str) or not isinstance(expected, list | tuple):
        raise InputError(
            say("Answer task {number} is incomplete; give it an `id` and a list of `answers`.", number=number)
        )
    thread = get(ref)
    answer = thread.answer
    picked = (answer.url or thread.id) if answer and answer.thread_id == thread.id else None
    return AnswerResult(ref, picked, tuple(expected))
