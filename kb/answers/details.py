"""What is shown with an answer: the version that has the fix, and where a long answer gets to the point."""

import re

from kb.answers.model import Lexicon
from kb.answers.reading import MAX_BODY_CHARS, read
from kb.answers.speech import speech_of
from kb.text.replies import own_words, split_code
from kb.text.versions import mentions

LONG_ANSWER = 500  # characters; a shorter answer is taken in at a glance
NEAR_START = 150  # skipping less than this spares the reader nothing
MAX_PARAGRAPHS = 20
CLEARLY_BETTER = 1.0  # log-odds by which a later paragraph must beat an earlier one

_SENTENCE_END = r"(?<=[?？!！。;；\n])|(?<=\.)\s|[,，] ?(?=but|但)"
_BEFORE_FIXED = r"""(?ix)(?:\b(?:fix(?:e[sd])?|(?:re)?solved|addressed|corrected|patch(?:ed)?|implemented|landed)\b
    [^,]{0,45}?\b(?:in|into|with|since|as\ of|from|of) | \bup(?:grad|dat)(?:e|ed|ing)\b[^,]{0,25}?\bto
    | (?:升级|更新)\S{0,12}?[到至] | 修复[于在])[^,，\d]{0,32}$"""
_AFTER_FIXED = (
    r"(?i)[\w`* ]{0,16}?(?:(?:fixe[sd]|(?:re)?solve[sd]|(?:has|includes|contains) (?:a|the) fix)\b|修复|解决)"
)


def fixed_in(body: str) -> str | None:
    """The version that a comment says has the fix, with its product's name if that stands before it."""
    if not read(body).kinds & {"<version>", "<code>"}:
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


def fix_at(body: str, lexicon: Lexicon) -> int:
    """Where the paragraph begins that best says what to do, or what fixed it."""
    if len(body) < LONG_ANSWER:
        return 0
    starts, offset = [], 0
    for is_code, part in split_code(body[:MAX_BODY_CHARS]):
        if not is_code:
            starts += [(offset + each.start(), each[0]) for each in re.finditer(r"\S.*(?:\n(?!\s*\n).*)*", part)]
        offset += len(part)
    best, best_worth = 0, -float("inf")
    for start, paragraph in starts[:MAX_PARAGRAPHS]:
        reading = read(paragraph)
        tells_fix = reading.result == "works" or "workaround" in reading.items or "advice" in reading.cues
        if reading.cues & {"instruction", "fix"} or (tells_fix and reading.result != "fails"):
            worth = lexicon.score(reading)["answers"]
            if worth > best_worth + CLEARLY_BETTER:
                best, best_worth = start, worth
    return best if best >= NEAR_START else 0
