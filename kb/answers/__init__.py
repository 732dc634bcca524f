"""How a thread ended, and which comment resolved it.

`read_thread` cuts each comment into words (phrases.py), scores them with a lexicon (model.py), ties replies to what
they are about (conversation.py), weighs each comment with a network (features.py), and picks one (picker.py). A close
reading (cues.py) checks that pick. `Resolver` then adds what a thread borrows from those that it points to.
"""

from kb.answers.outcome import Own, read_thread
from kb.answers.pointers import duplicate_target
from kb.answers.quotation import IN_OPENING_POST, answer_at
from kb.answers.resolver import Outcome, Resolver, resolve

__all__ = ["IN_OPENING_POST", "Outcome", "Own", "Resolver", "answer_at", "duplicate_target", "read_thread", "resolve"]
