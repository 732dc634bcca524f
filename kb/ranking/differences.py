"""Aligning the query's error with a thread's, and saying where they differ in what identifies them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from kb.display.catalogue import say
from kb.indexing.brief import Brief
from kb.ranking.error_tokens import Role, Token, is_generic, tokens_of

_ALIGNED = 0.4  # the share of words from which two lines may be one message with other values
_ALIKE = 0.8
_LINES_ALIGNED = 2  # of a thread: those that share the most words with the query's error
_WORD = re.compile(r"\w+")
_TOP_FRAMES = 3
_MAX_CONFLICTS = 3
_SHOWN_CHARS = 40
_WHOLE_NAME_CHARS = 20  # a longer name that starts another was more likely cut short than different
_IDENTIFYING = (Role.CODE, Role.LIBRARY, Role.NAME, Role.EXCEPTION, Role.REASON)
_SOURCE_FILE = re.compile(r"[\w+-]+\.\w{1,5}|SourceFile")
# A bad pointer or index can be anywhere, so the frames tell these apart and not the message.
_ANY_CAUSE = re.compile(r"(?i)null ?(?:pointer|reference)|object reference not set|segmentation|SIGSEGV|out of range")


@dataclass(frozen=True)
class Comparison:
    """How a thread's errors stand to the query's main error."""

    likeness: float = 0.0  # the share of words that the closest two lines have in common
    is_main: bool = False  # that line is the thread's main error, or its title
    differences: tuple[str, ...] = ()  # a sentence for each thing that identifies the error and differs
    frames: int = 0  # 1 when it was raised in the same place, -1 when elsewhere, 0 when either has no frames

    @property
    def is_same(self) -> bool:
        return self.likeness >= _ALIKE and not self.differences

    @property
    def is_same_main(self) -> bool:
        """The thread is about this error, and does not merely contain it."""
        return self.is_same and self.is_main


def _sentence(role: Role, line: str, theirs: str, ours: str) -> str:
    values, line = {"theirs": theirs[:_SHOWN_CHARS], "ours": ours[:_SHOWN_CHARS]}, line.lower()
    if role is Role.CODE and "exit" in line:
        return say("exit code {theirs} there, {ours} here", **values)
    if role is Role.CODE and ours.isdecimal() and ("status" in line or "http" in line):
        return say("status {theirs} there, {ours} here", **values)
    if role is Role.CODE:
        return say("code {theirs} there, {ours} here", **values)
    if role is Role.LIBRARY:
        return say("library {theirs} there, {ours} here", **values)
    if role is Role.NAME and ("module named" in line or "find module" in line):
        return say("module {theirs} there, {ours} here", **values)
    return say("“{theirs}” there, “{ours}” here", **values)


def _is_cut(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return len(short) > _WHOLE_NAME_CHARS and long.startswith(short)


def _conflicts(
    line: str, ours: Sequence[Token], theirs: Sequence[Token], matcher: "SequenceMatcher[str]"
) -> Iterator[str]:
    """Where one line has something that identifies it, and the other has something else in that place."""
    changes = [(tag, ours[a:b], theirs[c:d]) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]
    moved = {each.key for _, here, _ in changes for each in here} & {
        each.key for *_, there in changes for each in there
    }
    for _, *sides in changes:
        for role in _IDENTIFYING:
            here, there = (
                [each.text for each in side if each.role is role and each.key not in moved] for side in sides
            )
            if here and there and not _is_cut(here[0], there[0]):
                count = None if role is Role.REASON else 1
                yield _sentence(role, line, " ".join(there[:count]), " ".join(here[:count]))
                break


def _align(error: str, line: str) -> tuple[float, tuple[str, ...]]:
    ours, theirs = tokens_of(error), tokens_of(line)
    our_keys, their_keys = [token.key for token in ours], [token.key for token in theirs]
    if not set(our_keys) & set(their_keys) - {""}:
        return 0.0, ()
    if our_keys == their_keys:
        return 1.0, ()
    matcher = SequenceMatcher(None, our_keys, their_keys, autojunk=False)
    shorter, longer = sorted((len(ours), len(theirs)))
    # Mostly the share of the shorter line, since either may have been cut or may carry a heading.
    likeness = sum(block.size for block in matcher.get_matching_blocks()) / (0.75 * shorter + 0.25 * longer)
    is_aligned = _ALIGNED <= likeness < 1
    return likeness, tuple(_conflicts(error, ours, theirs, matcher))[:_MAX_CONFLICTS] if is_aligned else ()


def _fit(likeness: float, differences: Sequence[str]) -> tuple[bool, float]:
    return likeness >= _ALIKE and not differences, likeness


def _functions(frames: Sequence[str]) -> list[str]:
    return [min(frame.split() or [""], key=lambda part: bool(_SOURCE_FILE.fullmatch(part))) for frame in frames]


def _short(function: str) -> str:
    """With its class, but without its package."""
    return ".".join(function.split(".")[-2:])[-_SHOWN_CHARS:]


def needs_frames(error: str) -> bool:
    return is_generic(error) or bool(_ANY_CAUSE.search(error))


def compare_errors(ours: Brief, theirs: Brief) -> Comparison:
    if not ours.errors:
        return Comparison()
    words = set(_WORD.findall(ours.errors[0]))
    lines = sorted((*theirs.errors, theirs.title), key=lambda line: -len(words.intersection(_WORD.findall(line))))
    line, (likeness, differences), frames = lines[0], _align(ours.errors[0], lines[0]), 0
    for other in lines[1:_LINES_ALIGNED] if likeness < 1 else ():
        its = _align(ours.errors[0], other)
        if _fit(*its) > _fit(likeness, differences):
            line, (likeness, differences) = other, its
    here, there = (_functions(each.frames[:_TOP_FRAMES]) if likeness >= _ALIGNED else [] for each in (ours, theirs))
    if here and there:
        frames = 1 if set(here) & set(there) else -1
    if frames < 0 and needs_frames(ours.errors[0]):
        places = {"theirs": _short(there[0]), "ours": _short(here[0])}
        differences += (say("raised in {theirs} there, in {ours} here", **places),)
    return Comparison(likeness, line in (theirs.title, *theirs.errors[:1]), differences, frames)
