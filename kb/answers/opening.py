"""The fix that an asker edited into the opening post."""

import re
from functools import cache

from kb.answers.reading import MAX_BODY_CHARS, REMARK, Reading, ends, read
from kb.text.replies import own_words, split_code
from kb.threads import Thread

MAX_SECTIONS = 5  # edits that are looked at, from the last one back
VERDICT_CHARS = 500  # an edit that brings the fix says so at its start

_MARKER = r"""(?xi)\n[\ #*_\[(【=-]{0,8}(?:
      (?P<edit>edit(?:ed)?|upd(?:ate)?|更新|编辑|补充|后续)\ ?\d?\ ?(?:\([^)\n]{1,30}\))?
    | (?P<solved>(?:re)?solved|(?:问题)?已经?解决了?|(?:问题)?解决了)
    | (?P<solution>solution|解决(?:方法|办法|方案))
    )[\ *_]{0,3}(?:[:：\]】)!！，,。.]|\ -|(?=\n))"""
_SOLVED_TITLE = ("[solved]", "(solved)", "solved:", "[resolved]", "(resolved)", "已解决", "已经解决")
_FIX_WORDS = ("fix", "solv", "solution", "workaround", "解决", "搞定")
# Most posts have none of these, and looking for them is far cheaper than the pattern.
_HINTS = ("edit", "upd", "solved", "solution", "更新", "编辑", "补充", "后续", "解决")


@cache
def _marker() -> re.Pattern[str]:
    return re.compile(_MARKER)


def edited_fix(thread: Thread) -> str | None:
    """The part of the opening post that says how its author solved the problem, if there is one."""
    body = "\n" + ends(thread.body, MAX_BODY_CHARS * 5)
    lowered = body.lower()
    if not any(hint in lowered for hint in _HINTS) or not _marker().search(body):
        return None
    # Code is blanked, not removed, so that positions still hold.
    prose = "".join("\0" * (len(part) - 1) + "\n" if is_code else part for is_code, part in split_code(body))
    end = len(body)
    for marker in list(_marker().finditer(prose))[: -MAX_SECTIONS - 1 : -1]:
        section = body[marker.start() : end]
        if not prose[: marker.start()].strip():
            # An edit at the very top is followed by the question itself.
            section = body[: _paragraph_end(prose, marker.end(), end)]
        text = (section if marker["solved"] else section[len(marker[0]) :])[:VERDICT_CHARS]
        reading = read(text)
        if reading.result == "fails" or "unsolved" in reading.cues:
            return None
        # Templates have "Solution" headings for proposals too, so a heading alone is not enough.
        claims_fix = _gives_fix(reading, text) and (not marker["solution"] or reading.result == "works")
        if claims_fix or (_is_announced(thread, marker) and _tells_how(reading)):
            return own_words(section)
        if not marker["solution"]:
            end = marker.start()
    return None


def _tells_how(reading: Reading) -> bool:
    return bool(reading.helpful or reading.has_code or "<version>" in reading.kinds) and (
        reading.substance >= REMARK or reading.has_code
    )


def _gives_fix(reading: Reading, text: str) -> bool:
    """Most edits add details of the problem, so one must speak of a solution or of what was found."""
    if not _tells_how(reading):
        return False
    speaks_of_fix = any(word in text.lower() for word in _FIX_WORDS)
    if reading.result == "works":
        return speaks_of_fix or ("advice" in reading.cues and "fails" not in reading.cues)
    settled = not reading.cues & {"question", "fails"}
    is_concrete = "instruction" in reading.cues or ("advice" in reading.cues and reading.has_code)
    return settled and (bool(reading.cues & {"found", "fix"}) or (speaks_of_fix and is_concrete))


def _paragraph_end(prose: str, start: int, end: int) -> int:
    """Where the paragraph at `start` ends, with any code block that follows it."""
    found = re.compile(r"[^\s*_:：]\ {0,4}\n{2,4}(?=[^\s\0])").search(prose, start, end)
    return found.end() if found else end


def _is_announced(thread: Thread, marker: re.Match[str]) -> bool:
    """Whether the title says that it is solved, or the asker wrote a solution and closed the thread unanswered."""
    if any(sign in thread.title.lower() for sign in _SOLVED_TITLE):
        return True
    closed_by_asker = thread.author is not None and thread.closed_by == thread.author
    return bool(marker["solution"]) and closed_by_asker and not thread.comments and thread.fix_url is None
