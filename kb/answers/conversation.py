"""A thread as turns: who spoke, which comments could be an answer, and how others took each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kb.answers.reading import HELPFUL, Reading, read
from kb.threads import Comment, Thread

# Of a longer thread, only the first, the last and the best liked comments are read.
MAX_TURNS = 90
MIN_SUBSTANCE = 2  # words; fewer make a remark such as "Agreed", not an answer
MIN_OWN_ACCOUNT = 8  # words that a report of success needs, without a cue of advice or cause, to say how
MIN_EXPLANATION = 20
MAX_ME_TOO = 100
QUOTE_CHARS = 40  # enough of a quoted line to know whose it is

_BOT_ENDINGS = ("[bot]", "-bot", "_bot", "-robot", "github-actions")
_LIKES = ("+1", "heart", "hooray", "rocket")
_DISLIKES = ("-1", "confused")
_NOT_AN_ANSWER = frozenset({"request", "promise", "me_too", "unsolved", "catch_all", "duplicate"})


@dataclass(eq=False)
class Turn:
    comment: Comment
    reading: Reading
    speaker: str | None
    by_asker: bool
    eligible: bool = False
    # What later turns said of it: "confirmed", "thanked" and "rejected" by the asker, "seconded" and "disputed" by others.
    responses: set[str] = field(default_factory=set)
    confirms: bool = False  # it reports that an earlier turn worked
    on_demand: bool = False  # it offers something right after someone asked for the solution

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
        speaker = person(comment.author)
        turn = Turn(comment, read(comment.body), speaker, by_asker=speaker is not None and speaker == asker)
        _respond(turn, turns)
        turn.eligible = could_answer(turn.reading, turn.by_asker)
        turn.on_demand = bool(turns and "unsolved" in turns[-1].reading.cues and turn.reading.cues & HELPFUL)
        turns.append(turn)
    return turns


def _bounded(comments: Sequence[Comment]) -> Sequence[Comment]:
    if len(comments) <= MAX_TURNS:
        return comments
    third = MAX_TURNS // 3
    middle = sorted(range(third, len(comments) - third), key=lambda at: -likes(comments[at]))[:third]
    return [*comments[:third], *(comments[at] for at in sorted(middle)), *comments[-third:]]


def could_answer(reading: Reading, by_asker: bool = False) -> bool:
    """False for what is never shown, whatever it scores: requests, me-toos, promises, thanks and notices."""
    cues, has_code = reading.cues, bool(reading.kinds & {"<code>", "<block>"})
    if "notice" in cues and not ("fix" in cues or ("advice" in cues and has_code)):
        return False
    if "fix" in cues:
        return True
    if cues & _NOT_AN_ANSWER and not cues & (HELPFUL | {"works"}):
        # A promise or a request may still come after an explanation in words that no list has.
        return not by_asker and not cues & {"me_too", "unsolved", "catch_all"} and reading.substance >= MIN_EXPLANATION
    if "me_too" in cues and not cues & {"works", "found"} and reading.substance > MAX_ME_TOO:
        return False
    if by_asker and not cues & (HELPFUL | {"works", "done"}) and ("question" in cues or not has_code):
        return False
    if "catch_all" in cues and not cues & {"advice", "cause"}:
        return False
    if by_asker and reading.result == "fails" and "works" not in cues:
        return False
    if "see" in cues and reading.substance < MIN_OWN_ACCOUNT and not has_code:
        return False
    if cues & {"advice", "cause", "verdict"}:
        return reading.substance >= MIN_SUBSTANCE or has_code
    if cues & {"works", "done", "found", "thanks", "fails"}:
        return reading.substance >= MIN_SUBSTANCE * 2 or has_code or "<url>" in reading.kinds
    return reading.substance >= MIN_SUBSTANCE or bool(reading.kinds & {"<block>", "<url>", "<pr>", "<commit>"})


def is_probe(reading: Reading) -> bool:
    """A question such as "Is the cable plugged in?", which is the answer if the asker then says that it was."""
    return reading.asked >= MIN_SUBSTANCE and not reading.cues & _NOT_AN_ANSWER


def _respond(turn: Turn, earlier: Sequence[Turn]) -> None:
    """Record on an earlier turn that `turn` confirms, rejects or thanks it."""
    reading = turn.reading
    if not reading.result and "thanks" not in reading.cues:
        return
    subject = _subject(turn, earlier)
    if subject is None:
        return
    own_way = "found" in reading.cues or bool(reading.cues & {"advice", "cause"}) and "thanks" not in reading.cues
    if reading.result == "fails":
        # "It works on one card but still fails on two" is neither.
        if "works" not in reading.cues:
            subject.responses.add("rejected" if turn.by_asker else "disputed")
    elif reading.result == "works":
        if not own_way or reading.terms & subject.reading.terms or reading.substance < MIN_SUBSTANCE * 2:
            turn.confirms = True
            subject.responses.add("confirmed" if turn.by_asker else "seconded")
            if turn.by_asker:
                subject.eligible = subject.eligible or is_probe(subject.reading)
                subject.responses.discard("rejected")
    elif turn.by_asker:
        subject.responses.add("thanked")


def _subject(turn: Turn, earlier: Sequence[Turn]) -> Turn | None:
    """The turn that a reply is about: the one it quotes, names or echoes, else the nearest that offered something."""
    others = [each for each in earlier if not each.by_asker and (not turn.speaker or each.speaker != turn.speaker)]
    offers = [each for each in others if each.eligible or each.reading.links or is_probe(each.reading)]
    if quoted := _quoted(turn.comment.body, others):
        return quoted
    if named := [each for each in others if each.speaker in turn.reading.mentions]:
        offers = [each for each in named if each in offers]
    elif parent := [each for each in offers if each.comment.id and each.comment.id == turn.comment.reply_to]:
        return parent[0]
    else:
        # What the speaker has already reported on is settled.
        settled = {"rejected", "confirmed"} if turn.by_asker else set()
        fresh = [each for each in offers if not each.responses & settled]
        offers = fresh if fresh or turn.reading.result != "works" else offers[-1:]

    def fit(each: Turn) -> tuple[bool, int, bool]:
        shared = len(each.reading.terms & turn.reading.terms) if turn.reading.result else 0
        return each.eligible and not each.confirms, min(shared, 2), bool(each.reading.cues & HELPFUL)

    return max(reversed(offers), key=fit, default=None)


def _quoted(body: str, others: Sequence[Turn]) -> Turn | None:
    if not body.startswith(">"):
        return None
    line = body[: QUOTE_CHARS * 2].partition("\n")[0].lstrip("> ").strip()[:QUOTE_CHARS]
    return next((each for each in others if line and line in each.comment.body), None)
