"""A thread as turns: who spoke, and which earlier comment each reply is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kb.answers.model import Lexicon
from kb.answers.reading import FULL_ACCOUNT, Reading, read
from kb.threads import Comment, Thread

MAX_TURNS = 90  # of a longer thread, only the first, the last and the best liked comments are read
QUOTE_CHARS = 40  # enough of a quoted line to know whose it is
MAX_ECHO = 4  # more repeated words make a reply no likelier to be about a comment
FRESH = 3  # log-odds: a reply is about what was said since its writer last spoke

# `gh` and GraphQL drop "[bot]" from an app's name. Talbot, Abbot and Cabot are people.
_BOT_NAME = re.compile(
    r"(?:\[bot\]|(?<!tal)(?<!ab)(?<!ca)(?<!cha)bot|[-_](?:ai|app|ci|assistant|automation))$|^(?:github-actions|stale"
    r"|coderabbitai|copilot|codecov|renovate|mergify|vercel|netlify|linear|claude|cursor|sentry-io|bors|greptile-apps"
    r"|gemini-code-assist|devin-ai-integration|chatgpt-codex-connector|copilot-swe-agent|lock|no-response|welcome)$"
)
_LIKES = ("+1", "heart", "hooray", "rocket")
_DISLIKES = ("-1", "confused")


@dataclass(eq=False)
class Turn:
    comment: Comment
    reading: Reading
    speaker: str | None
    by_asker: bool
    scores: dict[str, float] = field(default_factory=dict)  # from the lexicon
    credits: "Turn | None" = None  # the earlier turn that it says worked
    in_vain: bool = False
    # From the asker: "confirmed", "thanked", "rejected". From others: "seconded", "disputed".
    responses: set[str] = field(default_factory=set)

    @property
    def worth(self) -> float:
        """The log-odds, from its words alone, that it is an answer."""
        return self.scores["solves" if self.by_asker else "answers"]


def is_bot(comment: Comment) -> bool:
    return comment.is_bot or bool(_BOT_NAME.search((comment.author or "")[-60:].lower()))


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
    turns = []
    for comment in _bounded([each for each in thread.comments if not each.hidden and not is_bot(each)]):
        speaker, reading = person(comment.author), read(comment.body)
        by_asker = speaker is not None and speaker == asker
        if by_asker and "me_too" in reading.cues:
            # From the asker, "same error" means that nothing changed.
            reading = replace(reading, result=reading.result or "fails")
        turns.append(Turn(comment, reading, speaker, by_asker))
    return turns


def _bounded(comments: Sequence[Comment]) -> Sequence[Comment]:
    if len(comments) <= MAX_TURNS:
        return comments
    third = MAX_TURNS // 3
    middle = sorted(range(third, len(comments) - third), key=lambda at: -likes(comments[at]))[:third]
    return [*comments[:third], *(comments[at] for at in sorted(middle)), *comments[-third:]]


def linked(turns: Sequence[Turn], lexicon: Lexicon) -> list[Turn]:
    """The turns with their scores, and with how later ones took each."""
    done: list[Turn] = []
    for each in turns:
        turn = Turn(each.comment, each.reading, each.speaker, each.by_asker, lexicon.score(each.reading))
        if (turn.reading.result or "thanks" in turn.reading.cues) and (subject := _subject(turn, done)):
            _respond(turn, subject)
            if _names(turn, subject):
                subject.responses.add("named")
        done.append(turn)
    # Askers often fail at first and succeed later. Only a plain "no" as their last word rules a comment out.
    last = next((turn for turn in reversed(done) if turn.by_asker), None)
    if last and last.reading.result == "fails" and last.reading.substance < FULL_ACCOUNT:
        for turn in done:
            turn.in_vain = "rejected" in turn.responses and "seconded" not in turn.responses
    return done


def _respond(turn: Turn, subject: Turn) -> None:
    if turn.reading.result == "fails":
        subject.responses.add("rejected" if turn.by_asker else "disputed")
        if turn.by_asker:
            subject.responses.discard("confirmed")
    elif turn.reading.result == "works" and _credits(turn.reading, subject):
        turn.credits = subject
        subject.responses.add("confirmed" if turn.by_asker else "seconded")
        if turn.by_asker:
            subject.responses.discard("rejected")
    elif turn.by_asker and "thanks" in turn.reading.cues:
        subject.responses.add("thanked")


def _names(turn: Turn, subject: Turn) -> bool:
    return (
        turn.credits is subject
        and turn.by_asker
        and (
            subject.speaker in turn.reading.mentions or turn.comment.body[:1] == ">" or echo(turn.reading, subject) >= 2
        )
    )


def echo(reading: Reading, earlier: Turn) -> int:
    """How many of an earlier turn's words a reply repeats. Code and versions are rarer, and count double."""
    terms = reading.terms | reading.failed_terms if reading.result == "fails" else reading.terms
    return min(MAX_ECHO, sum(1 if term.isalpha() else 2 for term in terms & earlier.reading.terms))


def _credits(reading: Reading, subject: Turn) -> bool:
    """Whether a report of success is about `subject`, not about a way that its writer found, or about luck."""
    if "by_itself" in reading.cues or not (subject.reading.offers or subject.reading.probes or subject.reading.links):
        return False
    if "credit" in reading.cues or subject.speaker in reading.mentions:
        return True
    if "found" in reading.cues:
        return echo(reading, subject) >= 2 and "thanks" in reading.cues
    if reading.substance >= FULL_ACCOUNT:
        return echo(reading, subject) >= (1 if "thanks" in reading.cues else 2)
    return not reading.says_how or echo(reading, subject) > 0


def _subject(turn: Turn, earlier: Sequence[Turn]) -> Turn | None:
    """The turn that a reply quotes, or else the likeliest by whom it names, what it repeats, and their order."""
    others = [each for each in earlier if not each.by_asker and (not turn.speaker or each.speaker != turn.speaker)]
    body = turn.comment.body
    line = body[: QUOTE_CHARS * 2].partition("\n")[0].lstrip("> ").strip()[:QUOTE_CHARS] if body[:1] == ">" else ""
    if quoted := next((each for each in others if line and line in each.comment.body), None):
        return quoted
    if turn.comment.reply_to:
        others = [each for each in others if turn.comment.reply_to in (each.comment.id, each.comment.reply_to)]
    others = [each for each in others if each.speaker in turn.reading.mentions] or others
    last = max((at for at, each in enumerate(earlier) if turn.speaker and each.speaker == turn.speaker), default=0)
    fresh = set(earlier[last:])

    def likelihood(at: int) -> float:
        each = others[at]
        is_offer = (each.reading.offers or bool(each.reading.links)) and not each.credits
        return min(each.worth, 0) + echo(turn.reading, each) + FRESH * ((each in fresh) + is_offer) + at / 3

    return others[max(range(len(others)), key=likelihood)] if others else None
