"""Aligning a query with a thread, and saying where they differ in what identifies them: a cause, a code or a name."""

import re
import string
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from kb.language import say
from kb.text.errors import find_shape
from kb.text.language import HAN, han_runs
from kb.text.names import IsKnown, Role, Token, is_generic, oddness, random_piece, tokens_of
from kb.text.patterns import lazy
from kb.text.report import Brief
from kb.text.setup import read_setup
from kb.text.vocabulary import shipped_vocabulary
from kb.text.words import with_latin_names

_ALIGNED = 0.4  # the share of words from which two lines may be one message with other values
_ALIKE = 0.8  # the share from which they are one error, unless something in them differs
_LATIN_WORD = lazy(r"[a-z0-9_]+")
_TOP_FRAMES = 3
_MAX_CONFLICTS = 3
_SHOWN_CHARS = 40
_WHOLE_NAME_CHARS = 20  # A longer name that starts another was more likely cut short than different.
_IDENTIFYING = (Role.CODE, Role.LIBRARY, Role.NAME, Role.EXCEPTION, Role.REASON)
_PLAIN = (Role.WORD, Role.VARIES, Role.REASON, Role.EXCEPTION)
_SOURCE_FILE = lazy(r"[\w+-]+\.\w{1,5}|SourceFile")
# A bad pointer or index can be anywhere, so the frames tell these apart and not the message.
_ANY_CAUSE = lazy(r"(?i)null ?(?:pointer|reference)|object reference not set|segmentation|SIGSEGV|out of range")
_SAME_START = 3  # the fewest words that two errors share before their causes part
_SAME_WRAPPER = 0.6  # the share of words from which two lines wrap their causes alike
_OTHER_CAUSE = 0.35  # the most that two different causes share
_HEADING_WORDS = 8  # the most words in a line such as "Failed to install provider"
_FAILED = lazy(r"(?i)fail|unable to|could not|失败")
_SAME_SENTENCE = 0.5  # the share of words from which two sentences may say the same of different things
_DRAWN = 10.0  # the log odds from which two suffixes are taken as random
_PROSE_TOKEN = lazy(rf"[{HAN}]|`[^`]{{1,40}}`|[A-Za-z0-9]+(?:[._+-][A-Za-z0-9]+)*")
_PREPOSITIONS = frozenset(["with", "on", "to", "from", "in", "using", "for", "via", "against", "through"])
_NUMBER = lazy(r"v?[\d.]+[a-z]?")


class Comparison(NamedTuple):
    """How a thread's errors stand to the query's main error."""

    likeness: float = 0.0  # the share of words that the closest two lines have in common
    is_main: bool = False  # whether that line is the thread's main error, or its title
    differences: tuple[str, ...] = ()  # a sentence for each thing that identifies the error and differs
    frames: int = 0  # 1 when it was raised in the same place, -1 when elsewhere, 0 when either has no frames

    @property
    def is_same(self) -> bool:
        return self.likeness >= _ALIKE and not self.differences

    @property
    def is_same_main(self) -> bool:
        """Whether the thread is about this error, and does not merely contain it."""
        return self.is_same and self.is_main


def _sentence(role: Role, line: str, theirs: str, ours: str) -> str:
    """How we say that two values differ. The error `line` shows what kind of code or name they are."""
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
    """Whether one long name is the other cut short."""
    short, long = sorted((one, other), key=len)
    return len(short) > _WHOLE_NAME_CHARS and long.startswith(short)


def _are_drawn(one: str, other: str) -> bool:
    """Whether two names differ only in suffixes of one length that, taken together, look random."""
    stem, their_stem = (name.rstrip(string.ascii_letters + string.digits) for name in (one, other))
    ours, theirs = one[len(stem) :], other[len(their_stem) :]
    if not stem or stem != their_stem or len(ours) != len(theirs) or len(ours) < 5:
        return False
    return oddness(ours) + oddness(theirs) > _DRAWN


def _conflicts(
    line: str, ours: Sequence[Token], theirs: Sequence[Token], matcher: "SequenceMatcher[str]"
) -> Iterator[str]:
    """A sentence for each place where one line has something that identifies it, and the other has something else."""
    changes = [(ours[a:b], theirs[c:d]) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]
    our_keys = {token.key for our_part, _ in changes for token in our_part}
    moved = our_keys.intersection(token.key for _, their_part in changes for token in their_part)
    for our_part, their_part in changes:
        for role in _IDENTIFYING:
            here = [token.text for token in our_part if token.role is role and token.key not in moved]
            there = here and [token.text for token in their_part if token.role is role and token.key not in moved]
            if there and not _is_cut(here[0], there[0]) and not _are_drawn(here[0], there[0]):
                count = None if role is Role.REASON else 1  # A reason has several words.
                yield _sentence(role, line, " ".join(there[:count]), " ".join(here[:count]))
                break


def _cause_differs(theirs: str, ours: str) -> str:
    return say("the cause is “{theirs}” there, “{ours}” here", theirs=_shown(theirs), ours=_shown(ours))


def _shown(cause: str) -> str:
    return cause if len(cause) <= 2 * _SHOWN_CHARS else f"{cause[: 2 * _SHOWN_CHARS]}…"


def _other_ending(error: str, line: str, ours: Sequence[Token], theirs: Sequence[Token]) -> tuple[str, ...]:
    """The difference between two chains in one line each, which start alike and end in different causes."""
    ours, theirs = ([token for token in side if token.key] for side in (ours, theirs))
    parting = next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a.key != b.key), 0)
    # Two causes may start with the same word or two.
    start = next((at for at in (parting, parting - 1, parting - 2) if at >= _SAME_START and ours[at].starts_clause), 0)
    here, there = ({token.key for token in side[start:]} for side in (ours, theirs))
    fewest = min(len(here), len(there))
    if not start or fewest < 2 or len(here & there) > _OTHER_CAUSE * fewest:
        return ()
    our_cause = error[error.rfind(f" {ours[start].text}") + 1 :]
    their_cause = line[line.rfind(f" {theirs[start].text}") + 1 :]
    return (_cause_differs(their_cause, our_cause),)


def _align(error: str, line: str, is_known: IsKnown | None) -> Comparison:
    """The likeness and the differences of two lines, word by word."""
    if error == line:
        return Comparison(1.0)
    ours, theirs = tokens_of(error, is_known), tokens_of(line, is_known)
    our_keys, their_keys = [token.key for token in ours], [token.key for token in theirs]
    # A token that varies has an empty key.
    our_words, their_words = list(filter(None, our_keys)), list(filter(None, their_keys))
    if set(our_words).isdisjoint(their_words):
        return Comparison(0.0)
    if our_words == their_words:
        return Comparison(1.0)
    matcher = SequenceMatcher(None, our_keys, their_keys, autojunk=False)
    shorter, longer = sorted((len(ours), len(theirs)))
    # This is mostly the share of the shorter line, since either may have been cut or may carry a heading.
    likeness = sum(block.size for block in matcher.get_matching_blocks()) / (0.75 * shorter + 0.25 * longer)
    if likeness < _ALIGNED:
        return Comparison(likeness)
    conflicts = tuple(_conflicts(error, ours, theirs, matcher))[:_MAX_CONFLICTS]
    return Comparison(likeness, differences=conflicts or _other_ending(error, line, ours, theirs))


def _closest(error: str, theirs: Brief, is_known: IsKnown | None) -> Comparison:
    """The better alignment of an error with the two lines of a thread that share the most words with it."""
    line, *others = sorted((*theirs.errors, theirs.title), key=lambda line: -len(_words(error) & _words(line)))
    best = _align(error, line, is_known)
    if best.likeness < 1 and others and _share(error, others[0]) > _ALIGNED / 2:
        second = _align(error, others[0], is_known)
        if (second.is_same, second.likeness) > (best.is_same, best.likeness):
            line, best = others[0], second
    return best._replace(is_main=line in (theirs.title, *theirs.errors[:1]))


def _functions(brief: Brief) -> list[str]:
    """The functions of a report's innermost frames. A frame that names none goes by its file."""
    frames = (frame.split() or [""] for frame in brief.frames[:_TOP_FRAMES])
    return [next((part for part in parts if not _SOURCE_FILE.fullmatch(part)), parts[0]) for parts in frames]


def _short(function: str) -> str:
    """A function's name with its class, but without its package."""
    return ".".join(function.split(".")[-2:])[-_SHOWN_CHARS:]


def needs_frames(error: str) -> bool:
    """Whether the error could have any cause, so that only its frames tell two reports of it apart."""
    return is_generic(error) or bool(_ANY_CAUSE.search(error))


@lru_cache(4096)
def _words(line: str) -> frozenset[str]:
    """The line's Latin words and Chinese characters."""
    return frozenset(_LATIN_WORD.findall(line.lower())).union(*han_runs(line))


def _share(one: str, other: str) -> float:
    """The share of the longer line's words that the other has too."""
    ours, theirs = _words(one), _words(other)
    return len(ours & theirs) / max(len(ours), len(theirs), 1)


def _other_cause(ours: Brief, theirs: Brief) -> tuple[str, ...]:
    """The difference between two chains with a wrapper in common, neither of which holds the other's cause."""
    if not theirs.errors or any(_share(theirs.errors[0], line) >= _ALIKE for line in ours.errors):
        return ()
    here, there = ((*each.errors[1:], *each.wrappers) for each in (ours, theirs))
    if any(_share(one, other) >= _SAME_WRAPPER for one in here for other in there):
        return (_cause_differs(theirs.errors[0], ours.errors[0]),)
    return ()


def _is_heading(error: str) -> bool:
    """Whether the error says what failed but not why, as "Failed to install provider" does."""
    tokens = tokens_of(error)
    return (
        len(tokens) <= _HEADING_WORDS
        and _FAILED.search(error) is not None
        and all(each.role in _PLAIN for each in tokens)
    )


def _other_detail(ours: Brief, theirs: Brief) -> tuple[str, ...]:
    """The difference between two logs with one heading, each of which has an error that the other lacks."""

    def own(lines: Sequence[str], others: Sequence[str]) -> list[str]:
        return [one for one in lines if not any(_align(one, other, None).is_same for other in others)]

    here = own(ours.errors[1:], theirs.errors)
    there = here and own(theirs.errors, ours.errors)
    return (_cause_differs(there[0], here[0]),) if there else ()


def _cards(*lines: str) -> list[str]:
    return [token.key for line in lines for token in tokens_of(line) if token.role is Role.CARD]


def _other_card(ours: Brief, theirs: Brief) -> tuple[str, ...]:
    """The difference between the card that our error names, and that in the thread's errors or else in its title."""
    here = _cards(ours.errors[0])
    there = here and (_cards(*theirs.errors[:2]) or list(read_setup(theirs.title).architectures))
    if there and set(here).isdisjoint(there):
        return (say("for {theirs} there, {ours} here", theirs=there[0], ours=here[0]),)
    return ()


def _is_unusual_object(before: str, word: str) -> bool:
    """Whether an uncommon word stands where a sentence says what it is about, as in "sync with postgres"."""
    return before.lower() in _PREPOSITIONS and word.isascii() and word not in shipped_vocabulary().alarming


def _is_setup(words: Sequence[str], at: int, name: str) -> bool:
    """Whether the name at this place in a sentence is a card, a system, or software with its version."""
    setup = read_setup(" ".join(words[max(0, at - 1) : at + 2]))
    is_software = any(name.lower() in (version, version.partition(" ")[0]) for version in setup.versions)
    return bool(setup.architectures or setup.systems or is_software)


def _as_name(words: Sequence[str], at: int, *, is_alone: bool) -> str:
    """The word at this place in a sentence if it is a name, or "". `is_alone` says that no word beside it differs."""
    word, before = words[at], words[at - 1] if at else ""
    if _NUMBER.fullmatch(word):
        # "Llama 3" is a name; "3 workers" and "6.2.1" are not.
        return f"{before} {word}" if word.isdigit() and len(word) < 3 and before[:1].isupper() else ""
    if is_alone and _is_unusual_object(before, word):
        return word
    is_marked = not word.replace("-", "").isalpha() or word[1:] != word[1:].lower()
    is_title_case = 2 * sum(each[0].isupper() for each in words) > len(words) + 2
    is_capital = word[0].isupper() and not is_title_case and (at > 0 or is_alone) and word != "I"
    is_amid_chinese = not all(map(str.isascii, words))
    return word if word.isascii() and (is_marked or is_capital or is_amid_chinese) and not random_piece(word) else ""


def _name_in(words: Sequence[str], start: int, end: int) -> str:
    """The first name in a stretch of a sentence that is no part of a set-up, or ""."""
    for at in range(start, end):
        name = _as_name(words, at, is_alone=end - start == 1)
        if name and not _is_setup(words, at, name):
            return name.strip("`")
    return ""


def _other_name(ours: Brief, theirs: Brief) -> tuple[str, ...]:
    """The difference between two sentences that say the same of different things, neither named in the other report."""
    our_lines, their_lines = ((each.title, each.first_line, *each.errors) for each in (ours, theirs))
    for one, other in product(our_lines[:2], their_lines[:2]):
        if one == other or _share(one, other) < _SAME_SENTENCE or (ours.errors and find_shape(one).name):
            continue
        here, there = (_PROSE_TOKEN.findall(with_latin_names(line)) for line in (one, other))
        matcher = SequenceMatcher(None, [*map(str.lower, here)], [*map(str.lower, there)], autojunk=False)
        for tag, a, b, c, d in matcher.get_opcodes():
            if tag == "replace" and (name := _name_in(here, a, b)) and (their_name := _name_in(there, c, d)):
                is_mentioned = _bare(name) in _bare(*their_lines) or _bare(their_name) in _bare(*our_lines)
                if not is_mentioned:
                    return (_sentence(Role.NAME, "", their_name, name),)
    return ()


def _bare(*lines: str) -> str:
    """The letters and digits alone, in which a name is found however it is written."""
    return re.sub(r"[\W_]", "", with_latin_names("".join(lines)).lower())


def compare_errors(ours: Brief, theirs: Brief, is_known: IsKnown | None = None) -> Comparison:
    """Compare a query with a thread by their errors. Where those do not settle it, names in their sentences count."""
    if not ours.errors:
        return Comparison(differences=_other_name(ours, theirs))
    error = ours.errors[0]
    likeness, is_main, differences, frames = _closest(error, theirs, is_known)
    if likeness >= _ALIGNED:
        here, there = _functions(ours), _functions(theirs)
        if here and there:
            frames = -1 if set(here).isdisjoint(there) else 1
        if frames < 0 and needs_frames(error):
            places = {"theirs": _short(there[0]), "ours": _short(here[0])}
            differences += (say("raised in {theirs} there, in {ours} here", **places),)
        differences += _other_card(ours, theirs)
    if likeness < _ALIKE and not differences:
        differences = _other_cause(ours, theirs)
    elif not differences and (_is_heading(error) or is_generic(error)):
        differences = _other_detail(ours, theirs)
    if not differences and (likeness < 1 or is_generic(error)):
        differences = _other_name(ours, theirs)
    return Comparison(likeness, is_main, differences, frames)
