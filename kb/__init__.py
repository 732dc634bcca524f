"""Paste an error, get the resolved issues with the same problem and the comment that solved each."""

from kb.base import KnowledgeBase, SearchOptions
from kb.errors import InputError, KbError, ModelError, NotFoundError, StorageError
from kb.problems.problem import Problem
from kb.results import Answer, BuildReport, Hit, Hits, ImportReport, Note, Progress, ResolvedThread, Tuning
from kb.text.decoding import query_text
from kb.threads import Comment, Correction, Thread

__all__ = [
    "Answer",
    "BuildReport",
    "Comment",
    "Correction",
    "Hit",
    "Hits",
    "ImportReport",
    "InputError",
    "KbError",
    "KnowledgeBase",
    "ModelError",
    "NotFoundError",
    "Note",
    "Problem",
    "Progress",
    "ResolvedThread",
    "SearchOptions",
    "StorageError",
    "Thread",
    "Tuning",
    "query_text",
]
