"""Joining two copies of a thread, so that an older or poorer one never replaces a better one."""

from collections.abc import Sequence
from dataclasses import fields, replace
from datetime import datetime
from typing import Any, TypeVar

from kb.threads import Comment, Thread

_Post = TypeVar("_Post", Thread, Comment)

# These describe one closing, and say nothing about a thread that was reopened since.
_OF_THE_STATE = ("state_reason", "closed_at", "closed_by", "duplicate_of", "fix_url")
_MARKS = ("accepted", "pinned", "hidden")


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
    is_cut_short = len(new.body) < len(old.body) and old.body.startswith(new.body.rstrip(". …"))
    return new_time < old_time or (new_time == old_time and is_cut_short)


def _filled(best: _Post, other: _Post, keep: Sequence[str]) -> _Post:
    """`best`, with what it does not say taken from `other`, except for the fields in `keep`."""
    names = (each.name for each in fields(other) if each.name not in keep)
    gaps: dict[str, Any] = {name: getattr(other, name) for name in names if not getattr(best, name)}
    return replace(best, **{name: value for name, value in gaps.items() if value})


def _pair_up(best: Sequence[Comment], other: Sequence[Comment]) -> dict[int, int]:
    """For each position in `best`, where the same comment stands in `other`. Sources differ in what they keep."""
    pairs: dict[int, int] = {}
    for identity in (
        lambda c: c.id,
        lambda c: c.author and c.created_at and (c.author, c.created_at, c.body.strip()),
        lambda c: " ".join(c.body.split()) or " ",
        lambda c: c.author and c.created_at and (c.author, c.created_at),
    ):
        taken = set(pairs.values())
        waiting: dict[object, list[int]] = {}
        for place, comment in enumerate(other):
            if place not in taken and (value := identity(comment)):
                waiting.setdefault(value, []).append(place)
        for place, comment in enumerate(best):
            alike = [] if place in pairs else waiting.get(identity(comment), [])
            twin = next((i for i in alike if not _are_distinct(comment, other[i])), None)
            if twin is not None:
                alike.remove(twin)
                pairs[place] = twin
    return pairs


def _are_distinct(a: Comment, b: Comment) -> bool:
    """Two "+1"s read the same, but their ids or authors tell them apart."""
    if a.id and b.id:
        return a.id != b.id and (a.author, a.created_at) != (b.author, b.created_at or "")
    return bool(a.author and b.author and a.author != b.author)


def merge_comments(best: Sequence[Comment], other: Sequence[Comment]) -> list[Comment]:
    """Every comment of both lists, once."""
    pairs = _pair_up(best, other)
    if not pairs and not any(comment.created_at for comment in best):
        best, other = other, best  # nothing orders them, so what was stored first stays first
    # A thread has one accepted and one pinned comment: the better copy's choice stands.
    settled = [mark for mark in ("accepted", "pinned") if any(getattr(comment, mark) for comment in best)]
    unmarked: dict[str, Any] = dict.fromkeys(settled, False)
    other = [replace(comment, **unmarked) for comment in other] if settled else other
    merged = list(best)
    for place, twin in pairs.items():
        a, b = best[place], other[twin]
        merged[place] = _filled(b, a, ()) if _is_older(a, b) else _filled(a, b, ())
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


def merge(old: Thread, new: Thread, *, complete: bool = False) -> Thread:
    """The better of both copies, field by field.

    A `complete` copy comes straight from the tracker: a comment, label or mark that it lacks was taken away there.
    """
    if _is_older(new, old):
        best, other, complete = old, new, False
    else:
        best, other = new, old
    keep = ["comments"]
    if best.state and other.state and best.state != other.state:
        keep += _OF_THE_STATE
    if complete:
        keep += ["labels", "reactions", "body", "comment_count"]
        pairs = _pair_up(new.comments, old.comments)
        comments = [
            _filled(comment, old.comments[pairs[place]], (*_MARKS, "reactions", "body")) if place in pairs else comment
            for place, comment in enumerate(new.comments)
        ]
    elif _last_change(old) is None and _last_change(new) is None and len(new.comments) >= len(old.comments):
        comments = list(new.comments)  # an edited page: nothing identifies its comments
    elif best is old:
        # An older copy may hold comments that were deleted since; the count shows whether any are missing.
        is_whole = old.comment_count is not None and len(old.comments) >= old.comment_count
        paired = set(_pair_up(old.comments, new.comments).values())
        extra = [comment for place, comment in enumerate(new.comments) if place in paired or not is_whole]
        comments = merge_comments(old.comments, extra)
    else:
        comments = merge_comments(new.comments, old.comments)
    if other.kind == "discussion":
        best = replace(best, kind=other.kind)
    return replace(_filled(best, other, keep), id=old.id, comments=comments)
