"""The fix that an asker edited into the opening post."""

import re

from kb.answers.reading import REMARK, read
from kb.answers.words import MAX_BODY_CHARS, ends
from kb.text.replies import own_words, without_code
from kb.threads import Thread

MAX_SECTIONS = 5  # edits that are looked at, from the last one back
VERDICT_CHARS = 500  # an edit that brings the fix says so at its start

_MARKER = r"""(?xi)\n[\ #*_\[(【=-]{0,8}+(?:
      (?P<edit>edit(?:ed)?|upd(?:ate)?|更新|编辑|补充|后续)\ ?\d?\ ?(?:\([^)\n]{1,30}\))?
    | (?P<solved>(?:re)?solved|(?:问题)?已经?解决了?|(?:问题)?解决了)
    | (?P<solution>solution|解决(?:方法|办法|方案))
    )[\ *_]{0,3}(?:[:：\]】)!！，,。.]|\ -|(?=\n))"""
_SOLVED_TITLE = r"(?i)[\[(](?:re)?solved[\])]|solved:|已经?解决"
_PARAGRAPH_END = r"[^\s*_:：]\ {0,4}\n{2,4}(?=[^\s\0])"  # a code block stays with the paragraph before it


def edited_fix(thread: Thread) -> str | None:
    """The part of the opening post that says how its author solved the problem, if there is one."""
    body = "\n" + ends(thread.body, MAX_BODY_CHARS * 5)
    if not re.search(_MARKER, body):
        return None
    prose, end = without_code(body, "\0"), len(body)
    for marker in list(re.finditer(_MARKER, prose))[: -MAX_SECTIONS - 1 : -1]:
        section = body[marker.start() : end]
        # An edit at the very top is followed by the question itself.
        if not prose[: marker.start()].strip() and (gap := re.compile(_PARAGRAPH_END).search(prose, marker.end(), end)):
            section = body[: gap.end()]
        text = (section if marker["solved"] else section[len(marker[0]) :])[:VERDICT_CHARS]
        if read(text).result == "fails" or "unsolved" in read(text).cues:
            return None
        if _gives_fix(thread, text, is_heading=bool(marker["solution"])):
            return own_words(section)
        end = end if marker["solution"] else marker.start()
    return None


def _gives_fix(thread: Thread, text: str, is_heading: bool) -> bool:
    """Most edits add details of the problem, and templates have "Solution" headings for proposals too."""
    reading = read(text)
    cues, speaks_of_fix = reading.cues, bool(re.search("(?i)fix|solv|solution|workaround|解决|搞定", text))
    if not reading.has_code and not ((reading.helpful or "<version>" in reading.kinds) and reading.substance >= REMARK):
        return False
    closed_alone = thread.author and thread.closed_by == thread.author and not thread.comments and not thread.fix_url
    if re.search(_SOLVED_TITLE, thread.title) or (is_heading and closed_alone):
        return True
    if reading.result == "works":
        return speaks_of_fix or ("advice" in cues and not cues & {"question", "fails", "contrast"})
    is_concrete = "instruction" in cues or ("advice" in cues and reading.has_code)
    claims = "fix" in cues or ("found" in cues and "negation" not in cues) or (speaks_of_fix and is_concrete)
    return claims and not is_heading and not cues & {"question", "fails"}
