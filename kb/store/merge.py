"""Joining two copies of a thread, so that an older or poorer one never replaces a better one."""

import html
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from datetime import datetime, time
from typing import Any, TypeVar

from kb.store.identity import has_address, is_cut
from kb.text.patterns import lazy
from kb.threads import Comment, Thread

_Post = TypeVar("_Post", Thread, Comment)

# These describe one closing, and say nothing about a thread that was reopened since.
_OF_THE_STATE = ("state_reason", "closed_at", "closed_by", "duplicate_of", "fix_url")
_MARKS = ("accepted", "pinned", "hidden")
_ANYONE = object()
_MARKUP = lazy(r"<[^<>]*>|\]\([^()]*\)")  # HTML's tags, and the targets of Markdown's links
_OUTDATED = "outdated"  # as GitHub says of a minimised comment


def _last_change(post: Thread | Comment) -> datetime | None:
    times = [post.created_at, post.updated_at]
    if isinstance(post, Thread):
        times += [post.closed_at, *map(_last_change, post.comments)]
    return max(filter(None, times), default=None)


def _is_older(new: _Post, old: _Post) -> bool:
    # Comments can arrive apart from their thread, so the thread's own stamp decides where both copies have one.
    stamped = new.updated_at and old.updated_at
    new_time, old_time = (new.updated_at, old.updated_at) if stamped else (_last_change(new), _last_change(old))
    if new_time is None or old_time is None:
        return old_time is not None
    return new_time < old_time or (new_time == old_time and is_cut(new.body, old.body))


def _filled(best: _Post, other: _Post, keep: Sequence[str]) -> _Post:
    """`best`, with what it does not say taken from `other`, except for the fields in `keep`."""
    names = (each.name for each in fields(other) if each.name not in keep)
    gaps: dict[str, Any] = {name: getattr(other, name) for name in names if not getattr(best, name)}
    return replace(best, **{name: value for name, value in gaps.items() if value})


# The rules by which `_pair_up` knows a comment again, the surest first. Each gives the keys under which a comment is
# listed if `is_listed`, and otherwise the keys under which to look for its twin.


def _by_id(comment: Comment, _: bool) -> list[object]:
    return [comment.id] if comment.id else []


def _by_everything(comment: Comment, _: bool) -> list[object]:
    return [(comment.author, comment.created_at, comment.body.strip())] if comment.created_at else []


def _by_text(comment: Comment, is_listed: bool) -> list[object]:
    """Two "+1"s read the same, but ids or authors tell them apart where both copies have them."""
    text = " ".join(comment.body.split())
    if is_listed:
        return [(text, bool(comment.id), comment.author), (text, bool(comment.id), _ANYONE)]
    authors = (comment.author, None) if comment.author else (_ANYONE,)
    return [(text, has_id, author) for has_id in ((False,) if comment.id else (False, True)) for author in authors]


def _unmarked(text: str) -> str:
    """The letters and digits that a reader sees, whether the text is HTML or Markdown."""
    return "".join(re.findall(r"[^\W_]+", _MARKUP.sub("", html.unescape(text))))


def _by_words(comment: Comment, is_listed: bool) -> list[object]:
    """One source gave a comment as bare HTML, and a better one gives it as Markdown, with its id."""
    is_bare_html = comment.body.startswith("<") and not comment.id
    applies = is_bare_html if is_listed else bool(comment.id)
    return [words] if applies and (words := _unmarked(comment.body)) else []


def _by_moment(comment: Comment, is_listed: bool) -> list[object]:
    """An edited comment keeps its author and time. A day without a time proves nothing, and two ids mean two."""
    if not comment.author or not comment.created_at or comment.created_at.time() == time.min:
        return []
    moment, is_numbered = (comment.author, comment.created_at), (comment.id or "").isdecimal()
    if is_listed:
        return [(moment, is_numbered)]
    return [(moment, False)] if is_numbered else [(moment, False), (moment, True)]


def _pair_up(best: Sequence[Comment], other: Sequence[Comment]) -> dict[int, int]:
    """For each position in `best`, where the same comment stands in `other`. Sources differ in what they keep.

    Twins are looked up by keys, and not by comparing all pairs, so that time stays linear.
    """
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for keys in (_by_id, _by_everything, _by_text, _by_words, _by_moment):
        if len(pairs) == min(len(best), len(other)):
            break
        waiting: dict[object, list[int]] = {}  # the earliest last
        for place in reversed(range(len(other))):
            for key in () if place in taken else keys(other[place], True):
                waiting.setdefault(key, []).append(place)
        for place, comment in enumerate(best):
            queues = [] if place in pairs else [waiting.get(key, []) for key in keys(comment, False)]
            for queue in queues:
                while queue and queue[-1] in taken:
                    queue.pop()
            if twins := [queue[-1] for queue in queues if queue]:
                pairs[place] = min(twins)
                taken.add(pairs[place])
    return pairs


def _is_answer_cell(comment: Comment) -> bool:
    """Whether this is the answer column of a table's row, which has no id, author or date to know it by."""
    return comment.accepted and not (comment.id or comment.author or comment.created_at)


def _with_answer_of(new: Sequence[Comment], old: Sequence[Comment]) -> Sequence[Comment]:
    """The `old` comments, with a table's answer among them replaced by that of `new`."""
    answer = next(filter(_is_answer_cell, new), None)
    if answer is None:
        return old
    old = [each for each in old if each != Comment(body=answer.body, hidden=_OUTDATED)]
    is_held = any(comment.body == answer.body and not comment.accepted for comment in old)
    return [answer if _is_answer_cell(each) else each for each in old if not (is_held and _is_answer_cell(each))]


def merge_comments(best: Sequence[Comment], other: Sequence[Comment]) -> list[Comment]:
    """Every comment of both lists, once."""
    pairs = _pair_up(best, other)
    # A thread has one accepted and one pinned comment: the better copy's choice stands.
    for mark in ("accepted", "pinned"):
        if any(getattr(comment, mark) for comment in best):
            unmarked: dict[str, Any] = {mark: False}
            other = [replace(comment, **unmarked) if getattr(comment, mark) else comment for comment in other]
    if not pairs and not any(comment.created_at for comment in best):
        best, other = other, best  # nothing orders them, so what was stored first stays first
    merged = list(best)
    for place, twin in pairs.items():
        ours, theirs = best[place], other[twin]
        if ours != theirs:
            merged[place] = _filled(theirs, ours, ()) if _is_older(ours, theirs) else _filled(ours, theirs, ())
    if len(pairs) == len(best):
        # `other` holds them all, so it knows the order.
        by_twin = {twin: merged[place] for place, twin in pairs.items()}
        merged = [by_twin.get(place, comment) for place, comment in enumerate(other)]
    else:
        taken = set(pairs.values())
        merged += [comment for place, comment in enumerate(other) if place not in taken]
    if len(merged) > max(len(best), len(other)) and all(comment.created_at for comment in merged):
        merged.sort(key=lambda comment: comment.created_at or datetime.min)
    return merged


def twin_of(comment: Comment, comments: Sequence[Comment]) -> Comment | None:
    """The same comment in another copy of its thread."""
    if pairs := _pair_up([comment], comments):
        return comments[pairs[0]]
    linked = [each for each in comments if comment.url and (each.url, each.author) == (comment.url, comment.author)]
    return linked[0] if len(linked) == 1 else None


def _comments_by_the_source(old: Thread, new: Thread) -> list[Comment]:
    """What a complete copy lacks was deleted. But a tracker cannot delete an answer that only a table gave."""
    pairs = _pair_up(new.comments, old.comments)
    comments = [
        _filled(comment, old.comments[pairs[place]], (*_MARKS, "reactions", "body")) if place in pairs else comment
        for place, comment in enumerate(new.comments)
    ]
    if not has_address(new) or any(map(_is_answer_cell, comments)):
        return comments
    cells = [each for place, each in enumerate(old.comments) if _is_answer_cell(each) and place not in pairs.values()]
    return merge_comments(comments, cells) if cells else comments


def _comments_with_an_older_copys(old: Thread, new: Thread) -> list[Comment]:
    """An older copy may hold comments that were deleted since; the count shows whether any are missing."""
    lacks_some = old.comment_count is None or len(old.comments) < old.comment_count
    paired = set(_pair_up(old.comments, new.comments).values())
    extra = [each for place, each in enumerate(new.comments) if lacks_some or place in paired or _is_answer_cell(each)]
    return merge_comments(old.comments, extra)


def _with_displaced_text(merged: Thread, old: Thread) -> Thread:
    """Keep the body and the answer that the other copy words differently, as comments that are marked outdated."""
    is_later = merged.updated_at and old.updated_at and merged.updated_at > old.updated_at
    is_reformatted = old.body.startswith("<") and _unmarked(old.body) == _unmarked(merged.body)
    texts = [] if is_later or is_reformatted else [old.body]
    texts += [each.body for each in old.comments if _is_answer_cell(each)]
    comments = [each for each in merged.comments if each != Comment(body=merged.body, hidden=_OUTDATED)]
    kept = [" ".join(post.body.split()) for post in (merged, *comments)]
    lost = [text for text in texts if not any(" ".join(text.rstrip(". …").split()) in each for each in kept)]
    return replace(merged, comments=[*comments, *(Comment(body=text, hidden=_OUTDATED) for text in lost)])


def _uncut(new: Thread, old: Thread, foreign: bool) -> Thread:
    """`new`, with the whole title and body where it has only their start. Its own source may have shortened them."""
    for name in ("title", "body"):
        ours, theirs = getattr(old, name), getattr(new, name)
        if is_cut(theirs, ours) and (theirs.endswith(("...", "…")) or (foreign and name == "body")):
            new = replace(new, **{name: ours})
    return new


def merge(old: Thread, new: Thread, *, complete: bool = False, foreign: bool = False) -> Thread:
    """The better of both copies, field by field.

    A `complete` copy comes straight from the tracker: a comment, label or mark that it lacks, a duplicate's too, was
    taken away there. A `foreign` one comes from another file or pack than the held copy did, and takes no text away.
    """
    if _is_older(new, old):
        best, other, complete = old, new, False
    else:
        best, other = new, old
    keep = ["comments"]
    if best.state and other.state and best.state != other.state:
        keep += _OF_THE_STATE
    if complete:
        keep += ["labels", "reactions", "body", "comment_count", "duplicate_of"]
        comments = _comments_by_the_source(old, new)
    elif best is old:
        if old.comment_count is not None:
            keep.append("comment_count")  # a count of 0 is no gap to fill
        comments = _comments_with_an_older_copys(old, new)
    else:
        comments = merge_comments(new.comments, _with_answer_of(new.comments, old.comments))
        best = _uncut(new, old, foreign)
    if other.kind == "discussion" or (other.kind, best.kind) == ("faq", "page"):  # a poorer source cannot tell
        best = replace(best, kind=other.kind)
    flags: dict[str, Any] = {"private": old.private or new.private, "live": old.live and new.live}
    merged = replace(_filled(best, other, keep), id=old.id, comments=comments, **flags)
    return _with_displaced_text(merged, old) if foreign and not complete else merged
