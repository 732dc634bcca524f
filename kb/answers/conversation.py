"""A thread as turns: who spoke, and which earlier comment each reply is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kb.answers.reading import FULL_ACCOUNT, REMARK, STALLING, Reading, read
from kb.threads import Comment, Thread

MAX_TURNS = 90  # of a longer thread, only the first, the last and the best liked comments are read
QUOTE_CHARS = 40  # enough of a quoted line to know whose it is
MAX_ECHO = 4  # more repeated words make a reply no likelier to be about a comment
FRESH = 3  # as much as so many repeated words: a reply is about an offer made since its writer last spoke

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
    credits: "Turn | None" = None  # the earlier turn that it says worked
    # From the asker: "confirmed", "thanked", "rejected", "named". From others: "seconded", "disputed".
    responses: set[str] = field(default_factory=set)

    @property
    def probes(self) -> bool:
        """Whether it asks something like "Is the cable plugged in?"."""
        return self.reading.asked >= REMARK and not self.reading.cues & STALLING

    def names(self, other: "Turn") -> bool:
        """Forums have no mentions, and people there thank each other by first name."""
        first_name = (other.speaker or "").replace("-", " ").partition(" ")[0]
        return other.speaker in self.reading.mentions or first_name in self.reading.items


def is_bot(comment: Comment) -> bool:
    return comment.is_bot or bool(_BOT_NAME.search((comment.author or "")[-60:].lower()))


def likes(comment: Comment) -> int:
    """Approving reactions less disapproving ones."""
    count = comment.reactions.get
    return sum(count(name, 0) for name in _LIKES) - sum(count(name, 0) for name in _DISLIKES)


def is_maintainer(post: Thread | Comment) -> bool:
    return post.association in ("OWNER", "MEMBER", "COLLABORATOR")


def person(name: str | None) -> str | None:
    """A name to compare by. GitHub calls every deleted account "ghost", so that is nobody."""
    return name.lower() if name and name != "ghost" else None


def turns_of(thread: Thread) -> list[Turn]:
    """The visible comments that people wrote, in order, with how later ones took each."""
    asker = person(thread.author)
    turns: list[Turn] = []
    for comment in _bounded([each for each in thread.comments if not each.hidden and not is_bot(each)]):
        speaker, reading = person(comment.author), read(comment.body)
        by_asker = speaker is not None and speaker == asker
        if by_asker and "me_too" in reading.cues:
            # From the asker, "same error" means that nothing changed.
            reading = replace(reading, result=reading.result or "fails")
        turn = Turn(comment, reading, speaker, by_asker)
        if (reading.result or "thanks" in reading.cues) and (subject := _subject(turn, turns)):
            _respond(turn, subject)
        turns.append(turn)
    return turns


def _bounded(comments: Sequence[Comment]) -> Sequence[Comment]:
    if len(comments) <= MAX_TURNS:
        return comments
    third = MAX_TURNS // 3
    middle = sorted(range(third, len(comments) - third), key=lambda at: -likes(comments[at]))[:third]
    return [*comments[:third], *(comments[at] for at in sorted(middle)), *comments[-third:]]


def _respond(turn: Turn, subject: Turn) -> None:
    reading, responses = turn.reading, subject.responses
    if reading.result == "fails":
        subject.responses = responses - {"confirmed"} | {"rejected"} if turn.by_asker else responses | {"disputed"}
    elif reading.result == "works" and _credits(reading, subject):
        turn.credits = subject
        subject.responses = responses - {"rejected"} | {"confirmed"} if turn.by_asker else responses | {"seconded"}
        if turn.by_asker and (turn.names(subject) or turn.comment.body[:1] == ">" or echo(reading, subject) >= 2):
            subject.responses.add("named")
    elif turn.by_asker and "thanks" in reading.cues:
        responses.add("thanked")


def echo(reading: Reading, earlier: Turn) -> int:
    """How many of an earlier turn's words a reply repeats. Code and versions are rarer, and count double."""
    terms = reading.terms | reading.failed_terms if reading.result == "fails" else reading.terms
    return min(MAX_ECHO, sum(1 if term.isalpha() else 2 for term in terms & earlier.reading.terms))


def _credits(reading: Reading, subject: Turn) -> bool:
    """Whether a report of success is about `subject`, not about a way that its writer found, or about luck."""
    if "by_itself" in reading.cues or not (subject.reading.offers or subject.probes or subject.reading.links):
        return False
    if reading.cues & {"credit", "besides"} or subject.speaker in reading.mentions:
        return True
    if subject.reading.result == "fails" and reading.says_how and "thanks" not in reading.cues:  # a fellow sufferer
        return False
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
        return min(each.reading.helpful, 1) + echo(turn.reading, each) + FRESH * ((each in fresh) + is_offer) + at / 3

    return others[max(range(len(others)), key=likelihood)] if others else None
