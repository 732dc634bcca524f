"""A thread as turns: who spoke, which comments could be an answer, and how others took each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kb.answers.eligibility import FULL_ACCOUNT, SHORT_ACCOUNT, could_answer, is_probe
from kb.answers.reading import HELPFUL, Reading, read
from kb.threads import Comment, Thread

MAX_TURNS = 90  # of a longer thread, only the first, the last and the best liked comments are read
QUOTE_CHARS = 40  # enough of a quoted line to know whose it is

_BOT_ENDINGS = ("[bot]", "-bot", "_bot", "-robot", "github-actions")
_LIKES = ("+1", "heart", "hooray", "rocket")
_DISLIKES = ("-1", "confused")


@dataclass(eq=False)
class Turn:
    comment: Comment
    reading: Reading
    speaker: str | None
    by_asker: bool
    eligible: bool = False
    confirms: bool = False  # it reports that an earlier turn worked
    on_demand: bool = False  # it offers something right after someone asked for the solution
    # From the asker: "confirmed", "perhaps_confirmed", "thanked", "rejected". From others: "seconded", "disputed".
    responses: set[str] = field(default_factory=set)

    @property
    def by_maintainer(self) -> bool:
        return self.comment.association in ("OWNER", "MEMBER", "COLLABORATOR")

    @property
    def solves_own_problem(self) -> bool:
        return self.by_asker and not self.confirms and bool(self.reading.cues & {"works", "found", "fix"})


def is_bot(comment: Comment) -> bool:
    return comment.is_bot or (comment.author or "").lower().endswith(_BOT_ENDINGS)


def likes(comment: Comment) -> int:
    """Approving reactions less disapproving ones."""
    count = comment.reactions.get
    return sum(count(name, 0) for name in _LIKES) - sum(count(name, 0) for name in _DISLIKES)


def person(name: str | None) -> str | None:
    """A name to compare by. GitHub calls every deleted account "ghost", so that is nobody."""
    return name.lower() if name and name != "ghost" else None


def turns_of(thread: Thread) -> list[Turn]:
    """The visible comments that people wrote, in order."""
    asker = person(thread.author)
    turns: list[Turn] = []
    for comment in _bounded([each for each in thread.comments if not each.hidden and not is_bot(each)]):
        speaker, reading = person(comment.author), read(comment.body)
        by_asker = speaker is not None and speaker == asker
        if by_asker and "me_too" in reading.cues:
            # From the asker, "same error" means that nothing changed.
            reading = replace(reading, result=reading.result or "fails")
        turn = Turn(comment, reading, speaker, by_asker, eligible=could_answer(reading, by_asker))
        turn.on_demand = bool(turns and "unsolved" in turns[-1].reading.cues and reading.cues & HELPFUL)
        if reading.result or (by_asker and "thanks" in reading.cues):
            _respond(turn, turns)
        turns.append(turn)
    return turns


def _bounded(comments: Sequence[Comment]) -> Sequence[Comment]:
    if len(comments) <= MAX_TURNS:
        return comments
    third = MAX_TURNS // 3
    middle = sorted(range(third, len(comments) - third), key=lambda at: -likes(comments[at]))[:third]
    return [*comments[:third], *(comments[at] for at in sorted(middle)), *comments[-third:]]


def _respond(turn: Turn, earlier: Sequence[Turn]) -> None:
    """Record on an earlier turn that `turn` confirms, rejects or thanks it."""
    subjects = _subjects(turn, earlier)
    if not subjects:
        return
    reading, subject = turn.reading, subjects[0]
    if reading.result == "fails":
        subject.responses.add("rejected" if turn.by_asker else "disputed")
    elif reading.result == "works" and _credits(reading, subject):
        turn.confirms = True
        # A short "it worked" must not displace the advice that it is about.
        turn.eligible = turn.eligible and (
            reading.substance >= FULL_ACCOUNT or "<block>" in reading.kinds or not subject.eligible
        )
        subject.responses.add("confirmed" if turn.by_asker else "seconded")
        if turn.by_asker:
            subject.eligible = subject.eligible or is_probe(subject.reading)
            subject.responses.discard("rejected")
            for rival in subjects[1:]:
                rival.responses.add("perhaps_confirmed")
    elif turn.by_asker and "thanks" in reading.cues:
        subject.responses.add("thanked")


def _echo(reading: Reading, earlier: Turn) -> int:
    """How many of an earlier turn's words a reply repeats. Code and versions are rarer, and count double."""
    terms = reading.terms | reading.failed_terms if reading.result == "fails" else reading.terms
    return sum(1 if term.isalpha() else 2 for term in terms & earlier.reading.terms)


def _credits(reading: Reading, subject: Turn) -> bool:
    """Whether a report of success is about `subject`, not about a way that its writer found."""
    echoes = _echo(reading, subject)
    if "credit" in reading.cues and "found" not in reading.cues:
        return True
    if "found" in reading.cues:
        return subject.speaker in reading.mentions or (echoes >= 2 and "thanks" in reading.cues)
    tells_how = reading.substance >= FULL_ACCOUNT or "<block>" in reading.kinds
    if not subject.eligible:
        return not tells_how and not reading.cues & {"advice", "cause"}
    if tells_how or (reading.cues & {"advice", "cause"} and reading.substance >= SHORT_ACCOUNT):
        return echoes >= (2 if tells_how and "thanks" not in reading.cues else 1) or subject.speaker in reading.mentions
    return "works" in reading.cues or "thanks" in reading.cues or "fix" in subject.reading.cues


def _subjects(turn: Turn, earlier: Sequence[Turn]) -> list[Turn]:
    """The turns that a reply may be about, likeliest first. There is one when it quotes, names or echoes one."""
    others = [each for each in earlier if not each.by_asker and (not turn.speaker or each.speaker != turn.speaker)]
    if quoted := _quoted(turn.comment.body, others):
        return [quoted]
    if turn.comment.reply_to:
        others = [each for each in others if turn.comment.reply_to in (each.comment.id, each.comment.reply_to)]
    others = [each for each in others if each.speaker in turn.reading.mentions] or others
    offers = [each for each in reversed(others) if each.eligible or each.reading.links or is_probe(each.reading)]
    if turn.reading.result == "works":
        offers = [each for each in offers if not each.confirms] or offers
    echoed = [each for each in offers if each.eligible and _echo(turn.reading, each) >= 2]
    if turn.reading.result and len(echoed) == 1:
        return echoed
    # A reply is about what was said since its writer last spoke, unless nothing was.
    last = max((at for at, each in enumerate(earlier) if turn.speaker and each.speaker == turn.speaker), default=0)
    offers = [each for each in offers if each in earlier[last:]] or offers

    def unlikeliness(each: Turn) -> tuple[bool, bool, bool]:
        says_what_to_do = bool(each.reading.cues & {"advice", "fix", "see"})
        return not each.eligible, not _echo(turn.reading, each), not says_what_to_do

    return sorted(offers, key=unlikeliness)


def _quoted(body: str, others: Sequence[Turn]) -> Turn | None:
    if not body.startswith(">"):
        return None
    line = body[: QUOTE_CHARS * 2].partition("\n")[0].lstrip("> ").strip()[:QUOTE_CHARS]
    return next((each for each in others if line and line in each.comment.body), None)
