"""Finds what a thread points to: its original, other threads with its answer, and the change that fixed it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kb.answers.conversation import MAX_TURNS, OWN_KINDS, Turn, is_bot
from kb.answers.cues import Link, Reading, read
from kb.answers.phrases import MAX_PROSE_CHARS, heard, joined
from kb.ids import host_of, id_from_url, is_url, repo_of
from kb.text.patterns import lazy
from kb.threads import Comment, Thread

LAST_WORDS = 2  # a guess such as "maybe a duplicate" holds if the thread was closed within so many comments of it
MAX_REFERENCE_WORDS = 40  # in a longer comment, "see #12" is an aside
MAX_POINTING_WORDS = 15  # of substance, in a comment that is little but a thread's number
MAX_REFERENCES = 3
OPENING_CHARS = 200  # a thread that collects problems says so at once

# Only a comment with one of these is read closely for a claim of a duplicate, or for its denial.
_DUPLICATE_HINTS = ("dup", "twice", "重复", "重了", "重啦", "撞")
_DISTINCT_HINTS = ("reopen", "different", "separate", "not the same", "isn't the same", "不是")
# In a title, a tag in brackets or before a colon is a clause of its own.
_TAGS = str.maketrans(dict.fromkeys("[]【】:：", ","))

# These patterns search a comment as `joined` gives it.
# Another thread that is named as a cause, a dependency, a sequel or a contrast is not where the answer is.
_OTHER_TIE = lazy(r"""(?x)
      \b(?:differ\w*|unrelated|unlike|separate\w*|depend\w*|block\w*|wait\w*|regress\w*|introduc\w*|caused|broke\w*
        |follow\ ?up|split|open(?:ed|ing)|as\ well|created|other|new|remaining|rest|nothing|but|revert\w*|after|pr
        |pull|counterpart|related|similar|relevant|cc|xref|also|of\ this
        |(?<!already\ )(?:filed|raised|submitted)(?=\ (?:as\ )?<ref>))\b
    | [无有相]关|区别|引入|导致|依赖|另|[新我]开|开了|拆|但|等""")
_CLAUSE_WITH_THREAD = lazy(r"[^,.!?]*<ref>[^,.!?]*")
_DENIAL = lazy(r"""(?x)
      \b(?:not|no|isnt|wasnt|doesnt|didnt|dont)\b(?!\ (?:see|notice|find|spot|search|realis|realiz|need))
    | [不没](?![好就]|有?[看注搜发])""")
_SAME = lazy(r"""(?x)
      \b(?:same|identical|already\ (?:\w+\ )?(?:reported|filed|covered|covers|asked|raised))\b
    | 一样|同一|相同|一回事|提过""")
_CASUAL_DUPLICATE = lazy(r"""(?x)
      \b(?:dupe?|duplicate)(?=\ [.,]|\ <ref>) | \b(?:filed|posted|submitted|sent|reported)\ (?:\w+\ )?twice\b
    | 重[了啦]|重复了|撞[了车啦]""")


class Pointer(NamedTuple):
    thread_id: str
    url: str | None = None  # as written, which may name one comment

    @property
    def anchor(self) -> str:
        """The part of the address that names a comment, or ""."""
        anchor = (self.url or "").partition("#")[2]
        return anchor if "comment-" in anchor else ""


def duplicate_target(thread: Thread) -> str | None:
    """The id of the thread that this one is said to duplicate, by its tracker or in its comments."""
    pointer = duplicate_pointer(thread)
    return pointer.thread_id if pointer else None


def duplicate_pointer(thread: Thread) -> Pointer | None:
    """The tracker's mark, or else the last claim in the comments that nobody has denied."""
    if thread.state_reason == "reopened" or thread.kind in OWN_KINDS:
        return None
    claim, claim_is_firm, denied, overruled = None, False, False, False
    for comment, is_last in _about_duplicates(thread):
        if "distinct" in read(comment.body).cues:
            claim, claim_is_firm, denied = None, False, denied or not is_bot(comment)
        if not (link := _duplicate_link(comment.body)):
            continue
        if link.firm:  # an open thread that goes on was not taken for a duplicate
            holds = is_last or thread.state != "open"
        else:  # a bot's guess is only a search result
            holds = is_last and thread.state == "closed" and not is_bot(comment) and not claim_is_firm
        # A bot that closes on a timer has not read the objection, and the tracker's mark is then its work.
        overruled = denied and is_bot(comment)
        if holds and not overruled and (pointer := _pointer(thread, link.written)):
            claim, claim_is_firm = pointer, link.firm
    overruled = overruled or (denied and is_bot(Comment(author=thread.closed_by)))
    return _pointer(thread, thread.duplicate_of) if thread.duplicate_of and not overruled else claim


def _about_duplicates(thread: Thread) -> Iterator[tuple[Comment, bool]]:
    """The comments that may claim a duplicate or then deny it, each with whether it is among the last."""
    comments = [comment for comment in thread.comments[-MAX_TURNS:] if comment.hidden in (None, "duplicate")]
    hints: tuple[str, ...] = _DUPLICATE_HINTS
    for at, comment in enumerate(comments):
        text = comment.body.lower()
        if any(hint in text for hint in hints):
            hints = _DUPLICATE_HINTS + _DISTINCT_HINTS
            yield comment, len(comments) - at <= LAST_WORDS


def _duplicate_link(body: str) -> Link | None:
    """The thread that a comment claims as the original. A casual claim, such as "dupe -> #7", counts as a guess."""
    reading = read(body)
    if "catch_all" in reading.cues:
        return None
    stated = next((link for link in reading.links if link.cue == "duplicate"), None)
    if not stated and _CASUAL_DUPLICATE.search(joined(heard(body).words)) and (written := pointed_at(body)):
        return Link("duplicate", "<ref>", written, firm=False)
    return stated


def pointed_at(body: str) -> str | None:
    """The one thread that a short comment names, whatever its words, unless they set that thread apart."""
    speech = heard(body)
    named = {written for word, written in zip(speech.words, speech.written, strict=True) if word == "<ref>"}
    if len(named) != 1:
        return None
    reading = read(body)
    is_short = reading.substance + reading.asked <= MAX_POINTING_WORDS and not speech.pasted
    says_else = reading.cues & {"distinct", "duplicate", "fix", "done", "fails", "catch_all", "notice"}
    if not is_short or says_else:
        return None
    text = joined(speech.words)
    is_set_apart = _OTHER_TIE.search(text) or _DENIAL.search(" ".join(_CLAUSE_WITH_THREAD.findall(text)))
    return None if is_set_apart else named.pop()


def references(thread: Thread, turns: Sequence[Turn]) -> tuple[Pointer, ...]:
    """The threads that comments send the asker to, those that the asker confirmed first."""
    linking = [turn for turn in turns if "<ref>" in turn.speech.words]
    linking.sort(key=lambda turn: not any(reply.credits for reply in turn.askers_replies))
    named: list[str] = []
    for turn in linking:
        reading, verdicts = turn.reading, [reply.result for reply in turn.askers_replies if reply.result]
        in_vain = verdicts[-1:] == ["fails"] or reading.result == "fails"
        if in_vain or reading.cues & {"catch_all", "notice", "unsolved"} or reading.substance > MAX_REFERENCE_WORDS:
            continue
        named += [link.written for link in reading.links if link.cue == "see"]
        ends_thread = thread.state == "closed" and turn in turns[-LAST_WORDS:]
        if (ends_thread or _SAME.search(joined(turn.speech.words))) and (written := pointed_at(turn.comment.body)):
            named.append(written)
    pointers = [pointer for written in named if (pointer := _pointer(thread, written))]
    return tuple(dict.fromkeys(pointers))[:MAX_REFERENCES]


def _pointer(thread: Thread, written: str) -> Pointer | None:
    """Where "#12", "owner/repo#12" or an address leads from `thread`; None if that is nowhere or back to it."""
    repo = repo_of(thread.id) or thread.repo
    target: str | None = written
    if is_url(written):
        target, host = id_from_url(written), host_of(written)
        # The store puts the host before an id that another host has too.
        if target and repo and repo.startswith(f"{host}/"):
            target = f"{host}/{target}"
    elif written.startswith("#"):
        target = repo and repo + written
    if not target or target.lower() == thread.id.lower():
        return None
    return Pointer(target, written if is_url(written) else None)


def is_umbrella(thread: Thread) -> bool:
    """Whether the thread collects many problems, so that its answer is not the answer to any one of them."""
    if thread.kind in OWN_KINDS:
        return False
    names, opening = ",".join([thread.title, *thread.labels])[:MAX_PROSE_CHARS], thread.body[:OPENING_CHARS]
    return "umbrella" in heard(names.translate(_TAGS)).cues or "collects" in heard(opening.translate(_TAGS)).cues


def fix_urls(thread: Thread, reading: Reading) -> Iterator[str]:
    """The addresses of the pull requests, commits and releases that a comment names as the fix."""
    site, is_in_repo, _ = (thread.url or "").partition(f"/{thread.repo}/")
    for link in reading.links:
        if link.cue != "fix":
            continue
        if is_url(link.written):
            yield link.written
        elif is_in_repo and link.kind == "<commit>":
            yield f"{site}/{thread.repo}/commit/{link.written.strip('`')}"
        elif is_in_repo:
            repo, _, number = link.written.partition("#")
            yield f"{site}/{repo or thread.repo}/pull/{number}"
