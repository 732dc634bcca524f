"""Cuts a comment's own words into tokens and clauses, and finds the phrases of phrases.toml among them.

Each phrase signals a cue, such as "request" or "works", which is the name of its list in that file.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

from kb.ids import id_from_url
from kb.text.normalise import fold
from kb.text.patterns import lazy
from kb.text.replies import own_words, speech_of

PHRASES_FILE = Path(__file__).with_name("phrases.toml")
START, END = "^", "$"  # of a clause

# What a comment is for shows at its start and its end. Reading no more bounds the time that a pasted log takes.
MAX_BODY_CHARS = 20_000
MAX_PROSE_CHARS = 1_600
REMEMBERED_COMMENTS = 2_048  # a comment is read by several steps, and each duplicate leads to its original

_TOKENS = {
    "word": r"[A-Za-z]++(?:['’][a-z]+)?(?![0-9_/=#@]|\(\)|[.:-][A-Za-z0-9_:/])",
    # Chinese is read character by character. The class is written by exclusion, which compiles ten times faster.
    "wide": r"[^\x00-\u2e7f\u3000-\u303f\uf900-\U0010ffff]|[+👍🙏🎉]",
    "image": r"!\[[^\]\n]{0,200}\]\([^)\s]{0,500}\)|<img\b[^>]{0,500}>",
    "mark": r"[?!。,;—]|\.(?![A-Za-z0-9])|\n(?![a-z\n])| (?:--? |(?<=[^\x00-\x7f] )(?=[^\x00-\x7f]))",
    "url": r"https?://[!#-'*-;=?-Z_a-z~]{0,500}[A-Za-z0-9/]",
    "code": r"`[^`\n]{1,300}`|--[a-z][a-z0-9_-]{1,60}",
    "quote": r"\"[^\"\n]{1,200}\"|“[^”\n]{1,200}”|「[^」\n]{1,200}」",
    "mention": r"@(?![0-9]+\.[0-9])[A-Za-z0-9][A-Za-z0-9-]{0,38}",
    "ref": r"(?:[A-Za-z0-9][A-Za-z0-9_.-]{0,39}/[A-Za-z0-9_.-]{1,100})?#[0-9]{1,9}(?![A-Za-z0-9])",
    "version": r"[vV]?[0-9]{1,4}(?:\.[0-9x]{1,5}){1,3}(?:-?(?:rc|dev|beta|alpha|post)(?:\.?[0-9]{1,3})?)?",
    "term": r"[A-Za-z0-9_]+(?:(?:[./]|::|==?)[A-Za-z0-9_]+)*(?:\(\))?",
}
# The space before a word is taken with it, because trying every pattern at each space doubles the time.
_TOKEN = lazy(rf"(?: (?=[A-Za-z]))?({'|'.join(_TOKENS.values())})")
_KIND = lazy("|".join(f"(?P<{name}>{pattern})" for name, pattern in _TOKENS.items()))
# The text of a link to a thread only repeats its address, as in "[#12 (comment)](https://...)".
_THREAD_LINK = lazy(r"\[[^\[\]\n]{0,100}\]\((?=https?://[^)\s]{1,200}/(?:issues|discussions|pull|commit|releases)/)")
_SPACE_IN_CHINESE = lazy(r"(?<=[^\x00-\x7f]) (?=[^\x00-\x7f])")
_MARKS = dict.fromkeys([*",;— ", " - ", " -- "], ",") | dict.fromkeys(".。\n", ".")
_ENDS_CLAUSE = frozenset(".,?!")
_NOT_IN_CLAUSE = _ENDS_CLAUSE | {"<mention>", "<image>"}

_Tree = dict[str, Any]  # from a word to the tree of the words that may follow it
_CUES = ""  # the key under which a tree holds the cues of the phrase that ends there
_PHRASE_WORD = lazy(r"<\w+>|[a-z0-9]+|\S")


class Span(NamedTuple):
    """Where a clause lies in `Clauses.words`."""

    start: int
    end: int
    sentence: int  # counted from 0
    mark: str  # that ended it


class Clauses(NamedTuple):
    """A comment's words without marks, and with each clause between START and END."""

    words: list[str]
    written: list[str]  # the token that each word stands for
    spans: list[Span]
    phrases: list[tuple[tuple[str, ...], int, int]]  # the cues, the start and the end of each that was found


class Speech:
    """What the writer of a comment says in it, without quotations, logs and blocks of code."""

    def __init__(self, written: list[str], pasted: set[str]) -> None:
        self.written = written  # its tokens
        self.words = list(map(_word, written))  # each token as a word in lower case, a mark or a placeholder
        self.pasted = pasted  # "<log>", "<block>" or both
        self.clauses = _clauses(self.words, written)

    @property
    def cues(self) -> list[str]:
        """The cues of its phrases in their order, even those that are denied or only asked about."""
        return [cue for cues, _, _ in self.clauses.phrases for cue in cues if cue != "filler"]

    @cached_property
    def mentions(self) -> set[str]:
        return {token[1:].lower() for token in self.written if token[0] == "@"} if "<mention>" in self.words else set()

    @cached_property
    def terms(self) -> set[str]:
        return terms_in(self.written)


def heard(body: str) -> Speech:
    """The speech in a comment. It is cached and shared between callers, so it must not be changed."""
    return _heard(ends(body, MAX_BODY_CHARS))


def terms_in(written: list[str]) -> set[str]:
    """What a reply might repeat: code, versions and words of some length, and Chinese in pairs of characters."""
    terms = {token.strip('`"“”').lower() for token in written if len(token) > 3 or "." in token[1:]}
    if "".join(written).isascii():
        return terms
    return terms | {two for two in map(add, written, written[1:]) if len(two) == 2 and two.isalpha()}


def ends(text: str, limit: int) -> str:
    """`text`, or its start and its end if it is longer than `limit`."""
    return text if len(text) <= limit else f"{text[: limit * 3 // 4]}\n{text[-limit // 4 :]}"


def joined(words: Iterable[str]) -> str:
    """The words as text for a pattern to search: spaces between them, but none within Chinese, and a full stop."""
    text = " ".join([*words, "."])
    return text if text.isascii() else _SPACE_IN_CHINESE.sub("", text)


@lru_cache(REMEMBERED_COMMENTS)
def _heard(body: str) -> Speech:
    prose, pasted = speech_of(own_words(body))
    prose = fold(ends(prose.strip(), MAX_PROSE_CHARS)).replace("\n\n", "\n\n ")
    return Speech(_TOKEN.findall(_THREAD_LINK.sub("(", prose) if "](" in prose else prose), pasted)


@lru_cache(30_000)
def _word(token: str) -> str:
    """Links, code, versions and the like become placeholders such as "<url>", so that phrases can name them."""
    if token.isalpha() or token in _MARKS or len(token) == 1:
        return _MARKS.get(token) or token.lower()
    found = _KIND.fullmatch(token)
    kind, bare = found and found.lastgroup, token.strip("`")
    if kind == "word":
        return token.lower().replace("'", "").replace("’", "")
    if kind == "url":
        for part, word in (("/pull/", "<pr>"), ("/commit/", "<commit>"), ("/releases/", "<release>")):
            if part in token:
                return word
        return "<ref>" if id_from_url(token) else "<url>"
    if kind not in ("term", "code"):
        return f"<{kind}>"
    if 7 <= len(bare) <= 40 and not bare.strip("0123456789abcdef") and not bare.isdigit() and not bare.isalpha():
        return "<commit>"
    if kind == "code" and bare.lstrip("v").replace(".", "").isdigit() and "." in bare:
        return "<version>"
    return token.lower() if token.isalnum() else "<code>"


def _clauses(all_words: list[str], tokens: list[str]) -> Clauses:
    words, written, spans = [START], [""], []
    copied = start = sentence = 0
    all_words, tokens = [*all_words, "."], [*tokens, "."]
    for at in [at for at, word in enumerate(all_words) if word in _NOT_IN_CLAUSE]:
        words += all_words[copied:at]
        written += tokens[copied:at]
        copied = at + 1
        if all_words[at] in _ENDS_CLAUSE:
            if words[-1] != START:
                words += (END, START)
                written += ("", "")
                spans.append(Span(start, len(words) - 1, sentence, tokens[at]))
                start = len(words) - 1
            sentence += all_words[at] != ","
    del words[-1]  # the START of a clause that never came
    return Clauses(words, written, spans, _phrases_in(words))


def _phrases_in(words: Sequence[str]) -> list[tuple[tuple[str, ...], int, int]]:
    """The longest phrase that begins at each word, unless it lies inside an earlier one."""
    found, covered = [], 0
    padded = [*words, " "]  # no phrase has this word, so each walk through the tree ends by then
    for start, node in enumerate(map(_tree().get, words)):
        if node is None:
            continue
        at, end = start + 1, 0
        while node is not None:
            if _CUES in node:
                cues, end = node[_CUES], at
            node = node.get(padded[at])
            at += 1
        if end > covered:
            covered = end
            found.append((cues, start, end))
    return found


@cache
def _tree() -> _Tree:
    """All phrases, word by word. Walking this takes linear time, and it is built faster than patterns compile."""
    import tomllib

    root: _Tree = {}
    for cue, phrases in tomllib.loads(PHRASES_FILE.read_text(encoding="utf-8")).items():
        for phrase in filter(str.strip, re.split("[;\n]", phrases)):
            _add(root, _tree_of(phrase, cue))
    return root


def _tree_of(phrase: str, cue: str) -> _Tree:
    """It is built from the phrase's end, so that its choices share what follows them and do not multiply."""
    rest: _Tree = {_CUES: (cue,)}
    for part in reversed(list(filter(str.strip, re.split("[()]", phrase)))):
        node: _Tree = {}
        for choice in part.split("|"):
            branch = rest
            for word in reversed(_PHRASE_WORD.findall(choice)):
                branch = {word: branch}
            _add(node, branch)
        rest = node
    return rest


def _add(tree: _Tree, other: _Tree) -> _Tree:
    """Give `tree` the phrases of `other`. The nodes below it are shared, so those are copied before they change."""
    for word, theirs in other.items():
        if (ours := tree.setdefault(word, theirs)) is not theirs:
            tree[word] = tuple(dict.fromkeys(ours + theirs)) if word == _CUES else _add(dict(tree[word]), theirs)
    return tree
