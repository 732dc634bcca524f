"""Finds the remedies in a thread's comments, each with the question that it replies to."""

from collections.abc import Sequence
from math import log1p
from typing import NamedTuple

import numpy as np

from kb.answers.conversation import Turn
from kb.answers.model import fitted_model
from kb.answers.outcome import ThreadReading
from kb.answers.quotation import fixed_in, position_of
from kb.answers.summary import summarise
from kb.indexing.remedies import ASKED, PROBLEM, SAID, SUMMARY, TRAITS, TYPED, Remedies, Remedy, checksum_of
from kb.indexing.terms import Kind, hashed, id_hash
from kb.results import Answer
from kb.text.normalise import fold
from kb.text.patterns import lazy
from kb.text.replies import own_words
from kb.text.report import Report, read_errors
from kb.text.setup import Setup, read_setup
from kb.text.words import Splitter
from kb.threads import Thread

MAX_REMEDIES = 14  # of one thread
# A turn is a remedy from these log-odds of being the answer and this chance of offering something. They keep nine in
# ten of the labelled fixes, and a quarter of all comments.
_LEAST_ODDS, _LEAST_OFFER = -2.0, 0.4
_LEAST_OFFER_ON_RETURN = 0.3  # of someone who raised an error and comes back
_LIKELY = 0.5  # the chance from which a turn is taken to have a role
_MAY_REPORT_PROBLEM = 0.3  # the chance from which a turn is searched for errors even though nothing is pasted in it
_CERTAIN = 0.6  # the chance from which a line in a comment is taken for an error
_LOOK_BACK = 8  # turns in which a reply's question is looked for
_READ_CHARS = 4_000  # of a comment; three times as many are searched for errors
_ASKED_CHARS = 600  # of the question that a remedy replies to
_MAX_CITED = 6

_ERROR_SIGNS = (
    *("error", "fail", "exception", "fault", "cannot", "can't", "unable", "not found", "no such", "denied"),
    *("错", "失败"),
)
_CITED = lazy(r"(?:#(?<![\w/&]#)|/issues/|/discussions/)(\d{1,7})\b")  # with the "#" first, it is found far sooner
_URL = lazy(r"https?://\S+")
# What a reader would type: a setting with its value, a flag, a name with an underscore, or a word in backticks.
_TYPED = lazy(r"\b[a-z][\w.]{2,60}={1,2}[\w.]+|(?<![\w-])--[a-z][\w-]+|\b[a-z]\w{0,40}_\w+|(?<=`)[\w./+-]{4,60}(?=`)")
_REFUSES = lazy(r"(?i)unsupported|(?:\bnot?|n't|never)\b[^.\n]{0,32}\bsupport|drop(?:ped)? (?:the )?support|不再?支持")
# These stand in for the traits of an answer that is no turn, which the model has therefore not read.
_USUAL_TRAITS = {"is_answer": 1.0, "answer_confidence": 0.9, "beats_none": 3.0, "reads_as_answer": 2.0, "advice": 0.8}


class _Draft(NamedTuple):
    """A remedy, with the texts and traits that the index keeps only as numbers."""

    remedy: Remedy
    traits: dict[str, float]
    said: str
    asked: str = ""  # its question, where that is not the opening post


class Discussion:
    """One thread's comments as the index reads them: what each says, its errors, and the remedies among them."""

    def __init__(self, thread: Thread, report: Report, reading: ThreadReading, splitter: Splitter) -> None:
        self._thread, self._report, self._splitter = thread, report, splitter
        self._turns, self._own = reading.turns, reading.own
        self._odds = dict(zip(reading.turns, reading.judged, strict=True))
        self.setup = read_setup(f"{thread.title}\n{thread.body}")
        self.said = {turn: own_words(turn.comment.body[:_READ_CHARS]) for turn in reading.turns}
        self.errors = {turn: self._errors_in(turn) for turn in reading.turns}

    def remedies(self) -> Remedies:
        own, drafts = self._own, [self._draft_of_turn(turn) for turn in self._offers()]
        if own.answer and own.position is not None and all(each.remedy.position != own.position for each in drafts):
            drafts.append(self._draft_of_answer(own.answer, own.position))
        words = [self._words(draft) for draft in drafts]
        traits = [[draft.traits.get(name, 0.0) for name in TRAITS] for draft in drafts]
        return Remedies(
            thread_id=self._thread.id,
            own=own.to_json(),
            setup=self.setup,
            cited=[id_hash(each) for each in self._cited()],
            each=[draft.remedy for draft in drafts],
            traits=np.array(traits, np.float16).reshape(-1, len(TRAITS)),
            term_counts=np.array([len(each) for each in words], np.int64),
            terms=hashed(Kind.WORD, [word for each in words for word in each]),
            places=np.array([places for each in words for places in each.values()], np.uint8),
        )

    def _errors_in(self, turn: Turn) -> list[str]:
        has_paste = turn.speech.pasted or "<code>" in turn.speech.words
        if not (has_paste or turn.roles["me_too"] > _MAY_REPORT_PROBLEM) or not _may_hold_error(self.said[turn]):
            return []
        body = turn.comment.body
        said = own_words(body[: 3 * _READ_CHARS]) if len(body) > _READ_CHARS else self.said[turn]
        return read_errors(said, _CERTAIN)[:3]

    def _new_error(self, turn: Turn | None) -> str:
        """The first error in a turn that the opening post does not have, or ""."""
        return next((each for each in self.errors[turn] if each not in self._report.errors), "") if turn else ""

    def _cited(self) -> list[str]:
        """The ids of the threads that the comments name, or that this one duplicates."""
        repo = self._thread.id.rpartition("#")[0]
        pointers = [each.thread_id for each in (self._own.duplicate, *self._own.references) if each]
        named = [f"{repo}#{number}" for text in self.said.values() for number in _CITED.findall(text)] if repo else []
        return [each for each in dict.fromkeys(pointers + named) if each != self._thread.id][:_MAX_CITED]

    def _offers(self) -> list[Turn]:
        """The turns that are kept as remedies, in order. The thread's own answer is always among them."""
        position = self._own.position
        answer = self._thread.comments[position] if position is not None and position >= 0 else None
        others = [turn for turn in self._turns if turn.comment is not answer and self._is_offer(turn)]
        if self._thread.correction:  # a person has said what answers the opening post, and what does not
            others = [turn for turn in others if self._new_error(self._question(turn))]
        best = sorted(others, key=lambda turn: -self._odds[turn].as_answer)[: MAX_REMEDIES - 1]
        return [turn for turn in self._turns if turn.comment is answer or turn in best]

    def _is_offer(self, turn: Turn) -> bool:
        # The odds are of answering the opening post. Plain advice gains, since it may be meant for someone else.
        odds = self._odds[turn].as_answer + 3 * max(0.0, turn.offer - 0.7)
        if self.said[turn].strip() and turn.offer > _LEAST_OFFER and odds > _LEAST_ODDS:
            return True
        return turn.offer > _LEAST_OFFER_ON_RETURN and self._comes_back(turn)

    def _before(self, turn: Turn) -> list[Turn]:
        """The few turns before it, the latest first."""
        place = self._turns.index(turn)
        return self._turns[max(0, place - _LOOK_BACK) : place][::-1]

    def _comes_back(self, turn: Turn) -> bool:
        """Whether someone who raised an error mid-thread returns with something to type."""
        has_code = "<code>" in turn.speech.words or "<block>" in turn.speech.pasted
        return has_code and any(each.speaker == turn.speaker and self._new_error(each) for each in self._before(turn))

    def _question(self, turn: Turn) -> Turn | None:
        """The earlier turn with the problem that this one is about, or None where that is the opening post."""
        earlier = self._before(turn)
        problems = [each for each in earlier if self.errors[each] or each.roles["me_too"] > _LIKELY]
        if addressed := [each for each in problems if each.speaker in turn.speech.mentions]:
            problems = addressed
        elif turn.roles["account"] > _LIKELY or turn.by_asker or self._comes_back(turn):
            problems = [each for each in problems if each.speaker == turn.speaker]
        elif turn.speech.mentions:
            return None
        else:  # it replies to whoever last spoke without offering anything
            last = next((each for each in earlier if each.speaker != turn.speaker and each.offer < _LEAST_OFFER), None)
            problems = [each for each in problems if last and each.speaker == last.speaker]
        return next((each for each in problems[:3] if self.errors[each]), problems[0] if problems else None)

    def _draft_of_turn(self, turn: Turn) -> _Draft:
        said, position, question = self.said[turn], position_of(self._thread, turn.comment), self._question(turn)
        answer = self._own.answer if position == self._own.position else None
        is_for_other = question is not None and not question.by_asker and answer is None
        asked, named = self.said[question] if question else "", read_setup(said)
        confirmed = turn.subject if turn.roles["works"] > _LIKELY else None
        time = turn.comment.created_at or self._thread.created_at
        remedy = Remedy(
            position=position,
            checksum=checksum_of(turn.comment.body),
            summary=summarise(said or turn.comment.body, fitted_model()),
            time=time.timestamp() if time else None,
            fixed_in=answer.fixed_in if answer else fixed_in(said),
            error=self._new_error(question),
            setup=(read_setup(asked) or self.setup) if is_for_other else self.setup,
            named=named,
            worked_on=self._worked_on(turn, named, answer),
            offer=round(min(turn.offer, 0.99), 2),
            confirms=position_of(self._thread, confirmed.comment) if confirmed else None,
        )
        traits = self._traits(turn) | {
            "is_answer": answer is not None,
            "answer_confidence": answer.confidence if answer else 0.0,
            "replies_to_error": bool(remedy.error),
            "refuses": bool(_REFUSES.search(remedy.summary)) and "=" not in _URL.sub("", remedy.summary),
        }
        errors = self.errors[question] if question else []
        return _Draft(remedy, traits, said, "\n".join([*errors, asked[:_ASKED_CHARS]]))

    def _draft_of_answer(self, answer: Answer, position: int) -> _Draft:
        """The remedy for an answer that is no turn, such as a fix in the opening post or one set with `kb answer`."""
        remedy = Remedy(
            position=position,
            checksum=checksum_of(self._thread.comments[position].body if position >= 0 else answer.body),
            summary=summarise(answer.body, fitted_model()),
            time=answer.created_at.timestamp() if answer.created_at else None,
            fixed_in=answer.fixed_in,
            error="",
            setup=self.setup,
            named=read_setup(answer.body),
            worked_on=_briefly([self.setup] if answer.kind == "confirmed" else []),
            offer=1.0,
        )
        return _Draft(remedy, _USUAL_TRAITS, answer.body[:_READ_CHARS])

    def _worked_on(self, turn: Turn, named: Setup, answer: Answer | None) -> Setup:
        """The set-ups of those who replied that it worked, and of its writer or the asker if it worked for them."""
        successes = [reply for reply in turn.replies if reply.roles["works"] > _LIKELY]
        worked = [self.setup if reply.by_asker else read_setup(self.said[reply]) for reply in successes]
        if turn.roles["account"] + turn.roles["works"] > _LIKELY:
            worked.append(self.setup if turn.by_asker else named)
        elif answer and answer.kind in ("confirmed", "accepted"):
            worked.append(self.setup)
        return _briefly(worked)

    def _traits(self, turn: Turn) -> dict[str, float]:
        """The traits that do not depend on the turn's question or on the thread's answer."""
        beats_none, reads_as_answer, _ = (min(max(odds, -6), 6) for odds in self._odds[turn])
        return {
            **turn.roles,
            "?": "?" in turn.speech.words,
            "beats_none": beats_none,
            "reads_as_answer": reads_as_answer,
            "place": log1p(self._turns.index(turn)),
            "worked": min(2, sum(reply.roles["works"] for reply in turn.replies)),
            "failed": min(2, sum(reply.roles["fails"] for reply in turn.replies)),
        }

    def _words(self, draft: _Draft) -> dict[str, int]:
        """The words that a remedy is found by, each with a bit for every place where it stands."""
        remedy, report = draft.remedy, self._report
        is_for_report = not remedy.error or remedy.position == self._own.position
        problem = [remedy.error, report.title, *report.errors[:3]] if is_for_report else [remedy.error]
        texts = {SAID: draft.said, SUMMARY | SAID: remedy.summary, ASKED: draft.asked, PROBLEM: "\n".join(problem)}
        places: dict[str, int] = {}
        for place, text in texts.items():
            words, forms = self._splitter.split(fold(text))
            for word in words + forms:
                places[word] = places.get(word, 0) | place
        unquoted = _URL.sub("", remedy.summary.lower()).replace("'", "").replace('"', "")
        return places | {f"`{typed.rstrip('.')}": TYPED for typed in _TYPED.findall(unquoted)}


def _may_hold_error(text: str) -> bool:
    """A quick look that spares most comments the search for errors."""
    text = text.lower()
    return any(sign in text for sign in _ERROR_SIGNS)


def _briefly(setups: Sequence[Setup]) -> Setup:
    """The first card, system and version of each. A bare "Linux" is left out, since it tells nobody anything."""
    return Setup(
        cards=tuple(name for each in setups for name in (each.cards or each.architectures)[:1] if name != "gfx000"),
        systems=tuple(name for each in setups for name in each.systems[:1] if name != "Linux"),
        versions=tuple(name for each in setups for name in each.versions[:1]),
    )
