"""A thread as turns: who spoke, in what role, and which earlier comment each reply is about."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from kb.answers.cues import FULL_ACCOUNT, REMARK, STALLING, Reading, read
from kb.answers.model import ROLES
from kb.answers.phrases import Speech
from kb.arrays import Array, logistic
from kb.text.patterns import lazy
from kb.threads import Comment, Thread

MAX_TURNS = 90  # of a longer thread, only the first, the last and the best liked comments are read
QUOTE_CHARS = 40  # enough of a quoted line to know whose it is
MAX_ECHO = 4  # more repeated words make a reply no likelier to be about a comment
FRESH = 3  # a comment that offers something, or came since the replier last spoke, gains as much as by so many words
CONCEIVABLE = 0.08  # the chance of a role from which a comment is worth reading closely for it
OWN_KINDS = ("faq", "answer")  # threads in which the project gives its own answer

# `gh` and GraphQL drop "[bot]" from an app's name. Talbot, Abbot and Cabot are people.
_BOT_NAME = lazy(
    r"(?:\[bot\]|(?<!tal)(?<!ab)(?<!ca)(?<!cha)bot|[-_](?:ai|app|ci|assistant|automation))$|^(?:github-actions|stale"
    r"|coderabbitai|copilot|codecov|renovate|mergify|vercel|netlify|linear|claude|cursor|sentry-io|bors|greptile-apps"
    r"|gemini-code-assist|devin-ai-integration|chatgpt-codex-connector|copilot-swe-agent|lock|no-response|welcome)$"
)
_LIKES, _DISLIKES = ("+1", "heart", "hooray", "rocket"), ("-1", "confused")


class Turn:
    """One comment by a person, with what the lexicon makes of it and its ties to other turns."""

    def __init__(
        self, comment: Comment, speech: Speech, roles: dict[str, float], asker: str | None, common: set[str]
    ) -> None:
        self.comment, self.speech = comment, speech
        self.speaker = person(comment.author)
        self.by_asker = self.speaker is not None and self.speaker == asker
        self.roles = roles  # the chance of each of ROLES
        self.offer = min(1.0, roles["fix"] + roles["advice"] + roles["cause"] + roles["account"])
        self.terms = speech.terms - common  # its distinctive words
        self.subject: Turn | None = None  # the earlier turn that it reports on
        self.replies: list[Turn] = []  # the turns whose subject it is

    @cached_property
    def reading(self) -> Reading:
        """A close reading is slow, so it is made only for the few turns of which something is claimed."""
        return read(self.comment.body)

    @property
    def result(self) -> str | None:
        """Whether it reports that something "works" or "fails". From the asker, "same error" is a failure."""
        return self.reading.result or ("fails" if self.by_asker and "me_too" in self.reading.cues else None)

    @property
    def probes(self) -> bool:
        """Whether it asks something like "Is the cable plugged in?"."""
        return self.reading.asked >= REMARK and not self.reading.cues & STALLING

    @property
    def credits(self) -> bool:
        """Whether it says that its subject worked."""
        return self.subject is not None and self.result == "works" and _credits(self, self.subject)

    @property
    def askers_replies(self) -> list[Turn]:
        return [reply for reply in self.replies if reply.by_asker]

    def names(self, other: Turn) -> bool:
        """Whether it addresses the other's writer. Forums have no mentions, and people there use first names."""
        first_name = (other.speaker or "").replace("-", " ").partition(" ")[0]
        return other.speaker in self.speech.mentions or first_name in self.terms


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


def spoken(thread: Thread) -> Sequence[Comment]:
    """The visible comments that people wrote, in order, and at most MAX_TURNS of them."""
    comments = [each for each in thread.comments if not each.hidden and not is_bot(each)]
    if len(comments) <= MAX_TURNS:
        return comments
    third = MAX_TURNS // 3
    middle = sorted(range(third, len(comments) - third), key=lambda at: -likes(comments[at]))[:third]
    return [*comments[:third], *(comments[at] for at in sorted(middle)), *comments[-third:]]


def turns_of(
    thread: Thread, comments: Sequence[Comment], speeches: Sequence[Speech], scores: Array, common: set[str]
) -> list[Turn]:
    """The comments as turns, each tied to its subject. `scores` are the lexicon's, a row for each comment."""
    asker = person(thread.author)
    turns: list[Turn] = []
    for comment, speech, chances in zip(comments, speeches, logistic(scores[:, -len(ROLES) :]).tolist(), strict=True):
        turn = Turn(comment, speech, dict(zip(ROLES, chances, strict=True)), asker, common)
        may_report = turn.by_asker or turn.roles["works"] + turn.roles["fails"] > CONCEIVABLE
        if may_report and (subject := _subject(turn, turns)):
            turn.subject = subject
            subject.replies.append(turn)
        turns.append(turn)
    return turns


def echo(reply: Turn, earlier: Turn) -> int:
    """How many of an earlier turn's words a reply repeats. Code and versions are rarer, and count double."""
    shared = reply.terms & earlier.terms
    return min(MAX_ECHO, len(shared) + sum(not term.isalpha() for term in shared)) if shared else 0


def _credits(reply: Turn, subject: Turn) -> bool:
    """Whether a report of success is about `subject`, not about a way that its writer found, or about luck."""
    reading, repeated = reply.reading, echo(reply, subject)
    if "by_itself" in reading.cues or not (subject.reading.offers or subject.probes or subject.reading.links):
        return False
    if reading.cues & {"credit", "besides"} or (subject.speaker in reply.speech.mentions and len(subject.replies) < 2):
        return True
    if "found" in reading.cues:
        return repeated >= 2 and "thanks" in reading.cues
    if reading.substance >= FULL_ACCOUNT:
        return repeated >= (1 if "thanks" in reading.cues else 2)
    return not reading.says_how or repeated > 0


def _subject(turn: Turn, earlier: Sequence[Turn]) -> Turn | None:
    """The turn that a reply quotes, or else the likeliest by whom it names, what it repeats, and their order."""
    others = [each for each in earlier if not each.by_asker and (not turn.speaker or each.speaker != turn.speaker)]
    if len(others) < 2:
        return next(iter(others), None)
    if turn.comment.body.startswith(">"):
        line = turn.comment.body[: QUOTE_CHARS * 2].partition("\n")[0].lstrip("> ").strip()[:QUOTE_CHARS]
        if line and (quoted := next((each for each in others if line in each.comment.body), None)):
            return quoted
    if turn.comment.reply_to:
        others = [each for each in others if turn.comment.reply_to in (each.comment.id, each.comment.reply_to)]
    others = [each for each in others if each.speaker in turn.speech.mentions] or others
    own_places = [at for at, each in enumerate(earlier) if turn.speaker and each.speaker == turn.speaker]
    since_own = set(earlier[max(own_places, default=0) :])
    worths = [
        echo(turn, other) + FRESH * ((other in since_own) + min(1, 2 * other.offer)) + place / 3
        for place, other in enumerate(others)
    ]
    return others[worths.index(max(worths))] if others else None
