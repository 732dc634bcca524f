"""A thread's remedies: each comment that tells someone what to do, with the question that it replies to.

They are found when the thread is indexed. A search weighs them, and folds those that say the same into one `Fix`.
"""

import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import log1p
from typing import Any, NamedTuple

import numpy as np

from kb.answers.conversation import Turn, is_maintainer
from kb.answers.model import ROLES, fitted_model
from kb.answers.outcome import ThreadReading
from kb.answers.picker import position_of
from kb.answers.summary import summarise
from kb.answers.wording import fixed_in
from kb.arrays import Array
from kb.indexing.terms import Kind, hashed, id_hash
from kb.results import Answer
from kb.text.normalise import fold
from kb.text.patterns import lazy
from kb.text.replies import own_words
from kb.text.report import Report, read_report
from kb.text.setup import Setup, read_setup
from kb.text.words import Splitter
from kb.threads import Thread

MAX_REMEDIES = 14  # of one thread
_LEAST_ODDS, _LEAST_OFFER = -2.0, 0.4  # these keep nine in ten of the labelled fixes, and a quarter of all comments
_LEAST_OFFER_ON_RETURN = 0.3
_LOOK_BACK = 8  # turns in which a reply's question is looked for
_READ_CHARS, _EMBEDDED_CHARS, _ERROR_CHARS = 4_000, 170, 160
_CERTAIN = 0.6  # that a line in a comment is an error
_MAY_HOLD_ERROR = lazy(r"(?i)error|fail|exception|fault|cannot|can't|unable|not found|no such|denied|错|失败")
_NOT_EMBEDDED = lazy(r"\(?https?://\S+|@[\w-]+|```\w*|…|^(?:hi|hello|hey)\b", re.IGNORECASE)
_CITED = lazy(r"(?:(?<![\w/&])#|/issues/|/discussions/)(\d{1,7})\b")
_MAX_CITED = 6
_REMEMBERED_THREADS = 1_000
_ASKED_CHARS = 600
_URL = lazy(r"https?://\S+")
_TYPED = lazy(r"\b[a-z][\w.]{2,60}={1,2}[\w.]+|(?<![\w-])--[a-z][\w-]+|\b[a-z]\w{0,40}_\w+|(?<=`)[\w./+-]{4,60}(?=`)")
_REFUSES = lazy(r"(?i)unsupported|(?:\bnot?|n't|never)\b[^.\n]{0,32}\bsupport|drop(?:ped)? (?:the )?support|不再?支持")

# Where a word stands, one bit each: in the comment, its summary, its question, or the problem that it is for.
# TYPED marks what the summary has a reader type, whole: a setting with its value, a flag or a name in code.
SAID, SUMMARY, ASKED, PROBLEM, TYPED = 1, 2, 4, 8, 16
MARKS = ("<code>", "<url>", "<pr>", "<version>", "?", "<block>", "<log>")
# What is known of a remedy whoever asks. The roles are the chances that the comment does that.
TRAITS = (
    *("is_answer", "answer_confidence", "beats_none", "reads_as_answer", "confirmed", "by_asker", "by_maintainer"),
    *("place", "length", "worked", "failed", "replies_to_other", "replies_to_error", "refuses", *ROLES, *MARKS),
)
# Of an answer that no model has read as a turn.
_USUAL_TRAITS = {"is_answer": 1.0, "answer_confidence": 0.9, "beats_none": 3.0, "reads_as_answer": 2.0, "advice": 0.8}


class Remedy(NamedTuple):
    position: int  # in the thread, as `answer_at` takes it
    checksum: int  # of the comment's text, which may have been edited since
    summary: str
    time: float | None
    fixed_in: str | None
    error: str  # the error that it replies to, where that was raised mid-thread
    setup: Setup  # of whoever it is for
    named: Setup  # what it names itself
    worked_on: Setup  # of those who report that it worked
    offer: float  # the chance that it offers something
    confirms: int | None = None  # the position of the comment whose advice it reports to have worked


def checksum_of(text: str) -> int:
    return zlib.crc32(text.encode())


@dataclass(frozen=True)
class Remedies:
    """Those of one thread, as the index keeps them."""

    thread_id: str
    own: dict[str, Any]  # how the thread ended, for `Own.from_json`
    setup: Setup  # of its report
    cited: list[int]  # `id_hash` of the threads that it sends a reader to
    each: list[Remedy]
    traits: Array  # a row for each remedy, a column for each of TRAITS
    term_counts: Array  # how many of `terms` each has
    terms: Array
    places: Array  # for each of `terms`: where it stands
    is_indexed: bool = False  # read from the index, where each has a vector

    def to_bytes(self) -> bytes:
        values = [self.thread_id, self.own, self.setup, self.cited, self.each, self.term_counts.tolist()]
        head = json.dumps(values, separators=(",", ":")).encode()
        return b"".join([head, b"\0", self.traits.tobytes(), self.terms.tobytes(), self.places.tobytes()])

    @staticmethod
    @lru_cache(_REMEMBERED_THREADS)
    def from_bytes(data: bytes) -> "Remedies":
        """The same few threads come close to many queries, so the latest are remembered."""
        head, _, rest = data.partition(b"\0")
        thread_id, own, setup, cited, each, counts = json.loads(head)
        traits = np.frombuffer(rest, np.float16, len(each) * len(TRAITS)).reshape(-1, len(TRAITS))
        terms = np.frombuffer(rest, np.uint32, sum(counts), traits.nbytes)
        return Remedies(
            thread_id=thread_id,
            own=own,
            setup=_setup(setup),
            cited=cited,
            each=[_remedy(values) for values in each],
            traits=traits,
            term_counts=np.array(counts, np.int64),
            terms=terms,
            places=np.frombuffer(rest, np.uint8, len(terms), traits.nbytes + terms.nbytes),
            is_indexed=True,
        )

    def texts(self) -> list[str]:
        """What is embedded: the errors that were raised mid-thread, and last the summaries, in their order."""
        summaries = [" ".join(_NOT_EMBEDDED.sub(" ", each.summary).split()) or each.summary for each in self.each]
        errors = dict.fromkeys(each.error[:_ERROR_CHARS] for each in self.each if each.error)
        return [*errors, *(summary[:_EMBEDDED_CHARS] for summary in summaries)]


def _setup(lists: list[list[str]]) -> Setup:
    return Setup(*map(tuple, lists))


def _remedy(values: list[Any]) -> Remedy:
    *first, setup, named, worked_on, offer, confirms = values
    return Remedy._make([*first, _setup(setup), _setup(named), _setup(worked_on), offer, confirms])


@dataclass(frozen=True)
class _Draft:
    """A remedy with what the index keeps of it only as numbers."""

    remedy: Remedy
    traits: dict[str, float]
    said: str
    asked: str = ""  # its question, where that is not the opening post


class Conversation:
    """Reads one thread's comments for the index. Each is read at most once."""

    def __init__(self, thread: Thread, report: Report, reading: ThreadReading, splitter: Splitter) -> None:
        self._thread, self._report, self._reading, self._splitter = thread, report, reading, splitter
        self.setup = read_setup(f"{thread.title}\n{thread.body}")
        self.said = {turn: own_words(turn.comment.body[:_READ_CHARS]) for turn in reading.turns}
        self.errors = {turn: self._errors_in(turn) for turn in reading.turns}

    def _errors_in(self, turn: Turn) -> list[str]:
        has_paste = turn.speech.pasted or "<code>" in turn.speech.words or turn.roles["me_too"] > 0.3
        if not (has_paste and _MAY_HOLD_ERROR.search(self.said[turn])):
            return []
        report = read_report("", own_words(turn.comment.body[: 3 * _READ_CHARS]))
        return report.errors[:3] if report.certainty >= _CERTAIN else []

    def cited(self) -> list[str]:
        """The ids of the threads that its comments name or that it duplicates."""
        own, repo = self._reading.own, self._thread.id.rpartition("#")[0]
        pointers = [each.thread_id for each in (own.duplicate, *own.references) if each]
        named = [f"{repo}#{number}" for text in self.said.values() for number in _CITED.findall(text)] if repo else []
        return [each for each in dict.fromkeys(pointers + named) if each != self._thread.id][:_MAX_CITED]

    def _question(self, place: int) -> Turn | None:
        """The earlier comment with the problem that this one is about; None where that is the opening post."""
        turns = self._reading.turns
        turn, earlier = turns[place], turns[max(0, place - _LOOK_BACK) : place][::-1]
        problems = [each for each in earlier if self.errors[each] or each.roles["me_too"] > 0.5]
        if addressed := [each for each in problems if each.speaker in turn.speech.mentions]:
            problems = addressed
        elif turn.roles["account"] > 0.5 or turn.by_asker or self._comes_back(place):
            problems = [each for each in problems if each.speaker == turn.speaker]
        elif turn.speech.mentions:
            return None
        else:  # it replies to whoever last spoke without offering anything
            last = next((each for each in earlier if each.speaker != turn.speaker and each.offer < _LEAST_OFFER), None)
            problems = [each for each in problems if last and each.speaker == last.speaker]
        return next((each for each in problems[:3] if self.errors[each]), problems[0] if problems else None)

    def _comes_back(self, place: int) -> bool:
        """Whether someone who raised an error mid-thread returns with something to type."""
        turns = self._reading.turns
        turn, earlier = turns[place], turns[max(0, place - _LOOK_BACK) : place]
        has_code = "<code>" in turn.speech.words or "<block>" in turn.speech.pasted
        return has_code and any(each.speaker == turn.speaker and self._raised(each) for each in earlier)

    def _places(self) -> list[int]:
        """Of the turns that offer something, the thread's own answer among them."""
        turns, judged, own = self._reading
        answer = [at for at, turn in enumerate(turns) if position_of(self._thread, turn.comment) == own.position]
        offers = [
            at
            for at, turn in enumerate(turns)
            if self.said[turn].strip() and at not in answer
            # The picker's odds are of answering the opening post, which a mid-thread asker does not try to.
            if (turn.offer > _LEAST_OFFER and judged[at][1] + 3 * max(0.0, turn.offer - 0.7) > _LEAST_ODDS)
            or (turn.offer > _LEAST_OFFER_ON_RETURN and self._comes_back(at))
        ]
        if self._thread.correction:  # a person has said what answers the opening post, and what does not
            offers = [at for at in offers if self._raised(self._question(at))]
        return sorted(answer + sorted(offers, key=lambda at: -judged[at][1])[: MAX_REMEDIES - 1])

    def _raised(self, question: Turn | None) -> str:
        return next((each for each in self.errors[question] if each not in self._report.errors), "") if question else ""

    def _terms(self, draft: _Draft) -> tuple[Array, Array]:
        """Its distinct words, and where each stands."""
        remedy, report = draft.remedy, self._report
        is_for_report = not remedy.error or remedy.position == self._reading.own.position
        problem = [remedy.error, report.title, *report.errors[:3]] if is_for_report else [remedy.error]
        texts = {SAID: draft.said, SUMMARY | SAID: remedy.summary, ASKED: draft.asked, PROBLEM: "\n".join(problem)}
        where: dict[str, int] = {}
        for place, text in texts.items():
            words, forms = self._splitter.split(fold(text))
            for word in words + forms:
                where[word] = where.get(word, 0) | place
        for typed in _TYPED.findall(re.sub("['\"]", "", _URL.sub("", remedy.summary.lower()))):
            where[f"`{typed.rstrip('.')}"] = TYPED
        return hashed(Kind.WORD, where), np.array(list(where.values()), np.uint8)

    def _worked_on(self, turn: Turn, named: Setup, answer: Answer | None) -> Setup:
        """The set-ups of those who replied that it worked, and of its writer or the asker if it worked for them."""
        successes = [reply for reply in turn.replies if reply.roles["works"] > 0.5]
        worked = [self.setup if reply.by_asker else read_setup(self.said[reply]) for reply in successes]
        if turn.roles["account"] + turn.roles["works"] > 0.5:
            worked.append(self.setup if turn.by_asker else named)
        elif answer and answer.kind in ("confirmed", "accepted"):
            worked.append(self.setup)
        return _briefly(worked)

    def _traits(self, place: int) -> dict[str, float]:
        """Those that the turn has by itself."""
        turn = self._reading.turns[place]
        beats_none, reads_as_answer, confirmed = (min(max(odds, -6), 6) for odds in self._reading.judged[place])
        marks = turn.speech.pasted.union(turn.speech.words)
        return {
            **turn.roles,
            **{mark: mark in marks for mark in MARKS},
            "beats_none": beats_none,
            "reads_as_answer": reads_as_answer,
            "confirmed": confirmed,
            "by_asker": turn.by_asker,
            "by_maintainer": is_maintainer(turn.comment),
            "place": log1p(place),
            "length": log1p(len(turn.speech.words)),
            "worked": min(2, sum(reply.roles["works"] for reply in turn.replies)),
            "failed": min(2, sum(reply.roles["fails"] for reply in turn.replies)),
        }

    def _of_turn(self, place: int) -> _Draft:
        own, turn, question = self._reading.own, self._reading.turns[place], self._question(place)
        said, position = self.said[turn], position_of(self._thread, turn.comment)
        answer = own.answer if position == own.position else None
        is_for_other = question is not None and not question.by_asker and answer is None
        asked, named = self.said[question] if question else "", read_setup(said)
        confirmed = turn.subject if turn.roles["works"] > 0.5 else None
        time = turn.comment.created_at or self._thread.created_at
        remedy = Remedy(
            position=position,
            checksum=checksum_of(turn.comment.body),
            summary=summarise(said or turn.comment.body, fitted_model()),
            time=time.timestamp() if time else None,
            fixed_in=answer.fixed_in if answer else fixed_in(said),
            error=self._raised(question),
            setup=(read_setup(asked) or self.setup) if is_for_other else self.setup,
            named=named,
            worked_on=self._worked_on(turn, named, answer),
            offer=round(min(turn.offer, 0.99), 2),
            confirms=position_of(self._thread, confirmed.comment) if confirmed else None,
        )
        traits = self._traits(place) | {
            "is_answer": answer is not None,
            "answer_confidence": answer.confidence if answer else 0.0,
            "replies_to_other": is_for_other,
            "replies_to_error": bool(remedy.error),
            "refuses": bool(_REFUSES.search(remedy.summary)) and "=" not in _URL.sub("", remedy.summary),
        }
        errors = self.errors[question] if question else []
        return _Draft(remedy, traits, said, "\n".join([*errors, asked[:_ASKED_CHARS]]))

    def _of_answer(self, answer: Answer, position: int) -> _Draft:
        """An answer that is no turn: it stands in the opening post, or someone wrote it here."""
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
        return _Draft(remedy, _USUAL_TRAITS | {"length": log1p(len(answer.body) / 5)}, answer.body[:_READ_CHARS])

    def remedies(self) -> Remedies:
        own, drafts = self._reading.own, [self._of_turn(place) for place in self._places()]
        if own.answer and own.position is not None and all(each.remedy.position != own.position for each in drafts):
            drafts.append(self._of_answer(own.answer, own.position))
        terms = [self._terms(each) for each in drafts]
        traits = [[each.traits.get(name, 0.0) for name in TRAITS] for each in drafts]
        return Remedies(
            thread_id=self._thread.id,
            own=own.to_json(),
            setup=self.setup,
            cited=[id_hash(each) for each in self.cited()],
            each=[each.remedy for each in drafts],
            traits=np.array(traits, np.float16).reshape(-1, len(TRAITS)),
            term_counts=np.array([len(words) for words, _ in terms], np.int64),
            terms=np.concatenate([np.empty(0, np.uint32), *(words for words, _ in terms)]),
            places=np.concatenate([np.empty(0, np.uint8), *(places for _, places in terms)]),
        )


def _briefly(setups: Sequence[Setup]) -> Setup:
    """The first card, system and version of each. That it worked on some Linux tells nobody anything."""
    return Setup(
        cards=tuple(name for each in setups for name in (each.cards or each.architectures)[:1] if name != "gfx000"),
        systems=tuple(name for each in setups for name in each.systems[:1] if name != "Linux"),
        versions=tuple(name for each in setups for name in each.versions[:1]),
    )
