"""Paste an error, get the resolved issues with the same problem and the comment that solved each."""

from kb.base import KnowledgeBase
from kb.errors import KbError
from kb.results import Answer, Hit, Hits, Note
from kb.threads import Comment, Thread

__all__ = ["Answer", "Comment", "Hit", "Hits", "KbError", "KnowledgeBase", "Note", "Thread"]
