"""The few lines of a comment that say what to do. They are the author's own sentences and code, never reworded."""

from collections.abc import Mapping
from functools import cache
from math import log, log1p
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kb.answers.model import Model, Terms, terms_of
from kb.answers.phrases import heard
from kb.arrays import Array, logistic, read_archive
from kb.text.patterns import lazy
from kb.text.replies import speech_of, split_code

SUMMARY_CHARS = 240
_SENTENCE_CHARS, _COMMAND_CHARS = 280, 320  # a summary may grow to these rather than cut a sentence or drop a command
_LONGEST_CHARS = 1_000  # of one command; a longer line is data
_READ_CHARS, _MAX_PIECES = 5_000, 30
_BLOCK_CHARS, _BLOCK_LINES = 260, 8
_SENTENCE = lazy(
    r"""(?mx)\S(?:
        (?:[^\n`\\.!?。！？](?!\.))++  # ordinary text is taken in one step, for speed
        | `[^`\n]*` | e\.g\. | i\.e\. | (?<=^\d)\.  # none of these ends a sentence
        | \\\n | (?<=[^\n]{60}[a-z,])\n(?=[a-z(<])  # nor does a continued command, or a mail's line break
        | [^\n]
    )*?(?:[.!?](?=\s|$) | [。！？] | (?<!\\)(?!(?<=[^\n]{60}[a-z,])\n[a-z(<])$ | \Z)"""
)
_CODE_LINE = lazy(r"\S(?:\\\n|[^\n])*")  # a backslash continues a command
_WORD = lazy(r"`[^`]*`|\[[^\]]*\]\([^)]*\)|[\u4e00-\u9fff]|[^\s\u4e00-\u9fff]+")
_LINK_TARGET = lazy(r"(?<=\])\([^)\s]*\)")

# The weights know these by their order.
_MARKS = {
    "inline_code": lazy("`"),
    "identifier_or_flag": lazy(r"\w[_=/]\w|\s--?[a-z]|\w\(\)|[a-z][A-Z]"),
    "version": lazy(r"\d\.\d"),
    "link": lazy(r"https?://|#\d"),
    "command": lazy(r"^\W*(?:sudo|pip|export|apt) "),
    "leads_on": lazy(r"[:：]$"),
}
_KINDS = ("sentence", "code", "log")
_LEAST_SHARE = 0.2  # of the likeliest piece's chance; a piece with less only takes room
_GREETING = lazy(
    r"""(?ix)(?:\s*(?:
        (?:hi|hello|hey)(?:[ ,]+(?:all|there|everyone))?(?:[ ,]+(?:and\ )?@[\w-]+)*\s*[,.!\n]  # "Hi @name,"
        | (?:hi|hello|hey)(?:[ ,]+@[\w-]+)+\s
        | thank(?:s|\ you)\ for\ (?:reaching\ out|reporting(?:\ this)?|the\ report)[.!]
        | (?:你好|您好)[，,！!]
    ))+\s*"""
)

WEIGHTS_FILE = Path(__file__).with_name("summary.npz")  # remake it with scripts/fit/summaries.py


class Piece(NamedTuple):
    """A sentence, or one line of code."""

    start: int
    end: int
    kind: str  # "sentence", "code" or "log"
    fence: str = ""  # that of the block which it stands in


def pieces_of(body: str) -> list[Piece]:
    """Its first sentences and blocks of code. A block that no summary could hold counts line by line."""
    pieces, at = [], 0
    for is_code, part in split_code(body[:_READ_CHARS]):
        kind = "log" if is_code and "<log>" in speech_of(part)[1] else "code"
        if not is_code:
            pieces += [Piece(at + each.start(), at + each.end(), "sentence") for each in _SENTENCE.finditer(part)]
        elif len(part) <= _BLOCK_CHARS:
            pieces.append(Piece(at + len(part) - len(part.lstrip()), at + len(part.rstrip()), kind))
        else:
            fence = part.lstrip()[:3]
            lines = [each for each in _CODE_LINE.finditer(part) if not each[0].startswith(fence)]
            pieces += [Piece(at + each.start(), at + each.end(), kind, fence) for each in lines[:_BLOCK_LINES]]
        at += len(part)
    return pieces[:_MAX_PIECES]


def describe(body: str, pieces: list[Piece], model: Model) -> tuple[Array, Terms]:
    """What the weights look at: a row of numbers for each piece, and the pieces' terms."""
    texts = [body[each.start : each.end] for each in pieces]
    terms = terms_of([heard(text) for text in texts])
    scores = model.score(terms).clip(-6, 4) / 3
    marks = [
        [piece.kind == kind for kind in _KINDS]
        + [bool(piece.fence)]
        + [bool(mark.search(text)) for mark in _MARKS.values()]
        + [log(len(text) / 60)]
        for piece, text in zip(pieces, texts, strict=True)
    ]
    own = np.hstack([scores, np.array(marks, float)])
    blank = np.zeros_like(own[:1])
    before, after = np.concatenate([blank, own[:-1]]), np.concatenate([own[1:], blank])
    # Code is worth what the sentence before it says.
    before_code = before * [[piece.kind == "code"] for piece in pieces]
    behind_the_best = scores - scores.max(axis=0)
    count = len(pieces)
    places = [[place == 0, place == count - 1, log1p(place), log(count)] for place in range(count)]
    return np.hstack([own, before, after, before_code, behind_the_best, np.array(places, float)]), terms


@cache
def _shipped_weights() -> dict[str, Array]:
    return read_archive(WEIGHTS_FILE)


def _chances(body: str, pieces: list[Piece], model: Model, weights: Mapping[str, Array]) -> Array:
    """For each piece, the chance that a reader needs it to know what to do."""
    rows, (terms, owners) = describe(body, pieces, model)
    places = weights["terms"].searchsorted(terms)
    gains = weights["by_term"].take(places, mode="clip") * (weights["terms"].take(places, mode="clip") == terms)
    odds = rows @ weights["by_number"] + np.bincount(owners, gains) / np.sqrt(np.bincount(owners))
    return logistic(odds)


def _length(text: str) -> int:
    """Its length as it is shown, which is without the addresses of links."""
    return len(_LINK_TARGET.sub("", text) if "](" in text else text)


def _is_command(piece: Piece, text: str) -> bool:
    """Whether it stands in a block of code, or is written with several flags."""
    return piece.kind == "code" or text.count(" -") > 1


def _cut(sentence: str) -> str:
    """A long sentence up to the last word, link or `command` that fits."""
    ends = [word.end() for word in _WORD.finditer(sentence[:_LONGEST_CHARS])]
    fitting = [end for end in ends if _length(sentence[:end]) <= SUMMARY_CHARS]
    return sentence[: max(fitting, default=min(ends[0], _LONGEST_CHARS))] + "…"


def chosen_pieces(body: str, pieces: list[Piece], model: Model, weights: Mapping[str, Array]) -> list[int]:
    """The places of the likeliest pieces that together fit a summary, in their order."""
    chances = _chances(body, pieces, model, weights)
    lengths = [_length(body[each.start : each.end]) + 1 for each in pieces]
    chosen: set[int] = set()
    for place in np.argsort(-chances).tolist():
        if chances[place] < _LEAST_SHARE * chances.max():
            break
        # A sentence that leads up to something is little use without it.
        leads_on = body[pieces[place].end - 1] in ":：" and place + 1 < len(pieces)
        wanted = chosen | {place, place + leads_on}
        room = SUMMARY_CHARS if chosen else _COMMAND_CHARS
        if sum(lengths[each] for each in wanted) <= room:
            chosen = wanted
        elif not chosen:
            chosen = {place}
    return sorted(chosen)


def _stretch(body: str, opening: Piece, closing: Piece) -> str:
    """The text of a run of pieces. Lines from within a block of code get its fence again."""
    text = body[opening.start : closing.end]
    if opening is closing and _length(text) > (_LONGEST_CHARS if _is_command(closing, text) else _SENTENCE_CHARS):
        text = _cut(text)
    return "\n".join(filter(None, [opening.fence, text, closing.fence]))


def summarise(body: str, model: Model) -> str:
    """`body` is a comment without what it quotes. The summary is Markdown too, with "…" where something is left out."""
    body = body.strip()
    if len(body) <= SUMMARY_CHARS:
        return body
    if not (pieces := pieces_of(body)):
        return _cut(body)
    chosen = chosen_pieces(body, pieces, model, _shipped_weights())
    runs: list[list[Piece]] = []
    for piece in (pieces[at] for at in chosen):
        if runs and piece.fence == runs[-1][-1].fence and not body[runs[-1][-1].end : piece.start].strip():
            runs[-1].append(piece)
        else:
            runs.append([piece])
    stretches = [_stretch(body, run[0], run[-1]) for run in runs]
    has_block = any("\n" in each for each in stretches)
    return ("\n…\n" if has_block else " … ").join(stretches)


def without_greeting(summary: str) -> str:
    """A short comment is its own summary, greeting and all, but a list may have room for its first line only."""
    greeting = _GREETING.match(summary)
    return (summary[greeting.end() :] if greeting else "") or summary
