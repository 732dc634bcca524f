"""What is shown with an answer: the version that has the fix, and where a long answer gets to the point."""

import re
from itertools import islice

from kb.answers.model import SCORES, Model
from kb.answers.reading import read
from kb.answers.words import MAX_BODY_CHARS, heard
from kb.text.replies import own_words, without_code
from kb.text.speech import speech_of
from kb.text.versions import mentions

LONG_ANSWER = 500  # characters; a shorter answer is taken in at a glance
NEAR_START = 150  # skipping less than this spares the reader nothing
MAX_PASSAGES = 20
TELLS_FIX = ("fix", "advice", "account")
CLEARLY_BETTER = 1.0  # log-odds by which a later passage must beat an earlier one

_PASSAGE = r"(?s)\S(?:.{0,200}?\n\s*\n|.{0,200}.*?(?:[.!]\s|[。！\n]|$))"  # a paragraph, or sentences of a long one
_SENTENCE_END = r"(?<=[?？!！。;；\n])|(?<=\.)\s|[,，] ?(?=but|但)"
_BEFORE_FIXED = r"""(?ix)(?:\b(?:fix(?:e[sd])?|(?:re)?solved|addressed|corrected|patch(?:ed)?|implemented|landed)\b
    [^,]{0,45}?\b(?:in|into|with|since|as\ of|from|of) | \bup(?:grad|dat)(?:e|ed|ing)\b[^,]{0,25}?\bto
    | (?:升级|更新)\S{0,12}?[到至] | 修复[于在])[^,，\d]{0,32}$"""
_AFTER_FIXED = r"""(?ix)[\w`*\ ]{0,16}?
    (?:(?:fixe[sd]|(?:re)?solve[sd]|(?:has|includes|contains)\ (?:a|the)\ fix)\b(?!\ (?:in|by|with)\b)|修复|解决)"""


def fixed_in(body: str) -> str | None:
    """The version that a comment says has the fix, with its product's name if that stands before it."""
    if not re.search(r"\d\.\d", body[:MAX_BODY_CHARS]) or not read(body).kinds & {"<version>", "<code>"}:
        return None
    for sentence in re.split(_SENTENCE_END, speech_of(own_words(body[:MAX_BODY_CHARS]))[0]):
        for version in mentions(sentence):
            before, after = sentence[: version.at][-120:], sentence[version.at + len(version.number) :]
            if re.search(_BEFORE_FIXED, before) or re.match(_AFTER_FIXED, after):
                cues = read(sentence[:1000]).cues
                doubted = cues & {"question", "fails", "me_too", "request"} or cues >= {"negation", "promise"}
                # "Since I upgraded to 2.6 it crashes" names no fix, and neither does going back to 2.4.
                helps = cues & {"fix", "done", "works", "instruction"} or "fix" in sentence
                if helps and not doubted and not re.search(r"(?i)downgrad|revert|roll(?:\w* )?back|降|退", before):
                    return str(version)
    return None


def fix_at(body: str, model: Model) -> int:
    """Where the passage begins that best says what to do, or what fixed it."""
    if len(body) < LONG_ANSWER:
        return 0
    passages = list(islice(re.finditer(_PASSAGE, without_code(body[:MAX_BODY_CHARS], " ")), MAX_PASSAGES))
    if not passages or passages[-1].start() < NEAR_START:
        return 0
    best, best_worth = 0, -CLEARLY_BETTER
    for passage, scores in zip(passages, model.score([heard(each[0]) for each in passages]).tolist(), strict=True):
        if (worth := max(scores[SCORES.index(role)] for role in TELLS_FIX)) > best_worth + CLEARLY_BETTER:
            best, best_worth = passage.start(), worth
    return best if best >= NEAR_START else 0
