"""The numbers that the network weighs: a row for each comment, about it and about how the thread went on.

The fitted network knows the columns by their order, so a change here needs a refit.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from kb.answers.conversation import Turn, echo, is_maintainer, person
from kb.answers.model import SCORES
from kb.answers.phrases import heard
from kb.arrays import Array, logistic
from kb.threads import Thread

USUAL_WAIT = 20.0  # hours that are assumed where a source gives no times
AT_CLOSING = 0.1  # hours within which a comment counts as written on closing the thread
FLOOR = -5.0  # the lowest score that counts, in log-odds; it becomes 0, which also stands for a missing neighbour
NEARBY = 5  # so many later comments may be reactions to this one
HAS_VERDICT = 0.2  # the chance from which a reply is taken to say that something works or fails

_KINDS = ("<code>", "<url>", "<ref>", "<pr>", "<commit>", "<version>", "?", "<block>", "<log>")
_VERDICTS = ("works", "fails", "closing", "account")
_OF_ASKER = [SCORES.index(name) for name in ("answers", "me_too", *_VERDICTS)]
_AS_ANSWER = [SCORES.index("answers"), SCORES.index("accepted")]


def rows_of(thread: Thread, turns: Sequence[Turn], scores: Array) -> Array:
    """A row for each turn. `scores` are the lexicon's, of the title and then of each turn."""
    words = (scores[1:] - FLOOR).clip(0, -2 * FLOOR) / 2  # the scores, from 0 upwards
    chances = 2 * logistic(scores[1:])
    receptions = np.array([list(_reception(turn).values()) for turn in turns])
    by_asker, length_and_offer = receptions[:, :1], receptions[:, 1:3]
    # A profile is what a turn shows to the rows of the other turns.
    profiles = np.hstack([receptions, words[:, _AS_ANSWER], chances, chances[:, _OF_ASKER] * by_asker])

    merits = np.hstack([words[:, _AS_ANSWER], length_and_offer])
    rivals_ahead = (merits > merits[:, None]).sum(axis=1)
    behind_the_best = merits - merits.max(axis=0)
    counts = np.array(list(_counts(thread, turns)), float)
    title_and_mean = np.tile([scores[0, SCORES.index("settled")], *words.mean(axis=0)], (len(turns), 1))
    own = [np.log1p(np.hstack([counts, rivals_ahead])), words, title_and_mean, behind_the_best, profiles]
    return np.hstack([*own, *_surroundings(turns, profiles)], dtype="f")


def _surroundings(turns: Sequence[Turn], profiles: Array) -> list[Array]:
    """For each turn: the profiles of its neighbours and of the asker's next reply, and the highest on either side."""
    absent = np.zeros_like(profiles[:1])
    padded = np.vstack([profiles, absent])
    previous, following = np.vstack([absent, profiles[:-1]]), padded[1:]
    of_asker = np.array([*(at for at, turn in enumerate(turns) if turn.by_asker), len(turns)])
    askers_next = padded[of_asker[of_asker.searchsorted(np.arange(len(turns)), side="right")]]
    highest_before = np.maximum.accumulate(previous)
    highest_after = np.maximum.accumulate(following[::-1])[::-1]
    return [previous, following, askers_next, highest_before, highest_after]


def _reception(turn: Turn) -> dict[str, float]:
    """Who wrote it, how much it offers, and what the replies to it say. Each is scaled to about 0 to 2."""
    verdict = dict.fromkeys(_VERDICTS, 0.0)
    credited_by_name = works_for_others = fails_for_others = 0.0
    for reply in turn.replies:
        if reply.by_asker:
            if max(reply.roles["works"], reply.roles["fails"]) > HAS_VERDICT or not verdict["works"]:
                verdict = reply.roles
            if reply.names(turn) or reply.comment.body.startswith(">") or echo(reply, turn) > 1:
                credited_by_name += reply.roles["works"]
        else:
            works_for_others += reply.roles["works"]
            fails_for_others += reply.roles["fails"]
    return {
        "by_asker": turn.by_asker,
        "length": len(turn.speech.words) ** 0.3,
        "offer": 2 * turn.offer,
        "distinctive_words": min(len(turn.terms), 4) / 2,
        **{f"asker_says_{role}": 2 * verdict[role] for role in _VERDICTS},
        "credited_by_name": 2 * min(1, credited_by_name),
        "works_for_others": 2 * min(1, works_for_others),
        "fails_for_others": 2 * min(1, fails_for_others),
    }


def _counts(thread: Thread, turns: Sequence[Turn]) -> Iterator[list[float]]:
    """For each turn, what is counted of its thread, its content, its place, the reactions to it and its time."""
    of_thread, title_terms = _of_thread(thread, turns), heard(thread.title).terms
    for at, of_place in enumerate(_of_places(turns)):
        of_content = _of_content(thread, turns[at], title_terms)
        groups = of_thread, of_content, of_place, _of_reactions(turns, at), _of_time(thread, turns, at)
        yield [value for group in groups for value in group.values()]


def _of_thread(thread: Thread, turns: Sequence[Turn]) -> dict[str, float]:
    return {
        "is_open": thread.state == "open",
        "is_forum": thread.state is None or thread.kind == "discussion",
        "opened_by_maintainer": is_maintainer(thread),
        "title_asks": "?" in heard(thread.title).words,
        "turns": len(turns),
        "speakers": len({turn.speaker for turn in turns}),
        "no_closing_time": thread.closed_at is None,
    }


def _of_content(thread: Thread, turn: Turn, title_terms: set[str]) -> dict[str, float]:
    speech, body, asker = turn.speech, turn.comment.body, person(thread.author)
    kinds = speech.pasted.union(speech.words)
    return {
        "by_maintainer": is_maintainer(turn.comment),
        "by_closer": turn.speaker is not None and turn.speaker == person(thread.closed_by),
        **{kind: kind in kinds for kind in _KINDS},
        "words": len(speech.words),
        "characters": min(len(body), 5_000),
        "words_of_title": len(turn.terms & title_terms),
        "opens_with_quote": body.startswith(">"),
        "mentions_asker": asker in speech.mentions,
        "mentions_others": len(speech.mentions - {asker}),
    }


def _of_places(turns: Sequence[Turn]) -> Iterator[dict[str, float]]:
    in_all, so_far = Counter(turn.speaker for turn in turns), Counter[str | None]()
    answers_before = 0
    for at, turn in enumerate(turns):
        askers_turns = [later for later in range(at + 1, len(turns)) if turns[later].by_asker]
        yield {
            "turns_before": at,
            "turns_after": len(turns) - at - 1,
            "answers_before": answers_before,
            "is_first_answer": not turn.by_asker and not answers_before,
            "askers_turns_after": len(askers_turns),
            "turns_until_asker": askers_turns[0] - at if askers_turns else 0,
            "own_turns_before": so_far[turn.speaker],
            "own_turns_after": in_all[turn.speaker] - so_far[turn.speaker] - 1,
            "follows_own_turn": at > 0 and turns[at - 1].speaker == turn.speaker,
        }
        so_far[turn.speaker] += 1
        answers_before += not turn.by_asker


def _of_reactions(turns: Sequence[Turn], at: int) -> dict[str, float]:
    turn, later = turns[at], turns[at + 1 :]
    others = [each for each in later[:NEARBY] if each.speaker != turn.speaker]
    askers = [each for each in later if each.by_asker][:NEARBY]
    return {
        "own_turns_nearby": len(later[:NEARBY]) - len(others),
        "named_nearby": sum(each.names(turn) for each in others),
        "named_by_asker": sum(each.names(turn) for each in askers),
        "repeated_by_asker": echo(askers[0], turn) if askers else 0,
        "repeated_nearby": max((echo(each, turn) for each in others), default=0),
        "replies": len(turn.replies),
    }


def _of_time(thread: Thread, turns: Sequence[Turn], at: int) -> dict[str, float]:
    written, later = turns[at].comment.created_at, turns[at + 1 :]

    def hours_to(time: datetime | None) -> float:
        return abs((written - time).total_seconds()) / 3600 if written and time else USUAL_WAIT

    is_at_closing = hours_to(thread.closed_at) < AT_CLOSING
    return {
        "hours_since_opening": hours_to(thread.created_at),
        "hours_to_closing": hours_to(thread.closed_at),
        "hours_since_previous": hours_to(turns[at - 1].comment.created_at if at else None),
        "hours_to_next": hours_to(later[0].comment.created_at if later else None),
        "hours_to_last": hours_to(turns[-1].comment.created_at),
        "hours_to_asker": hours_to(next((each.comment.created_at for each in later if each.by_asker), None)),
        "is_at_closing": is_at_closing,
        "is_last_at_closing": is_at_closing and not later,
    }
