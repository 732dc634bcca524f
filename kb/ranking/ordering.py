"""The order among threads that all have the query's error, where the score has little left to say."""

import re
from collections.abc import Sequence

from kb.ranking.hits import Match
from kb.text.language import HAN

_WORD = re.compile(rf"[{HAN}]|\w{{3,}}")
_ANSWER_CHARS = 2000
_COPY = 0.6  # the share of words from which two answers say the same
_TRUSTED = 0.5  # an answer's confidence


def _preference(match: Match) -> tuple[float, int, float, float]:
    """The user's version first, then a trusted answer, then the closer error, then the later answer."""
    answer = match.outcome.answer
    help_ = 2 + (answer.confidence >= _TRUSTED) if answer else int(match.outcome.fix_url is not None)
    time = (answer and answer.created_at) or match.shown.created_at
    fit = round(match.version_fit * 2) if help_ else -3
    return fit, help_, match.comparison.likeness, time.timestamp() if time and help_ else 0.0


def _words(match: Match) -> set[str]:
    return set(_WORD.findall(match.outcome.answer.body[:_ANSWER_CHARS].lower())) if match.outcome.answer else set()


def distinct_answers(matches: Sequence[Match]) -> list[Match]:
    """Those whose answer is no copy of an earlier one's."""
    seen: list[tuple[Match, set[str]]] = []
    for match in matches:
        words = _words(match)
        if words and not any(len(words & other) >= _COPY * len(words | other) for _, other in seen):
            seen.append((match, words))
    return [match for match, _ in seen]


def _among(matches: list[Match], chosen: list[Match]) -> list[Match]:
    """`matches`, with the places of the chosen ones filled in the order of `chosen`."""
    waiting = iter(chosen)
    return [next(waiting) if match in chosen else match for match in matches]


def arranged(matches: list[Match], reach: float) -> list[Match]:
    """`matches` come best first. Those with the same error that score within `reach` of their best count as equal."""
    same = [match for match in matches if match.comparison.is_same_main]
    equal = [match for match in same if match.score >= same[0].score - reach]
    same = _among(same, sorted(equal, key=_preference, reverse=True))
    answered = [match for match in same if match.outcome.answer]
    distinct = distinct_answers(answered)
    return _among(matches, _among(same, distinct + [match for match in answered if match not in distinct]))
