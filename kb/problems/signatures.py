"""When two reports have the same error."""

from kb.indexing.brief import Brief
from kb.ranking.error_tokens import Role, tokens_of

Signature = tuple[str, ...]
_BARE_WORDS = 2  # "AssertionError" or "Segmentation fault" is one error only where it comes from one place


def signature_of(brief: Brief) -> Signature:
    """The words of a report's first error without those that vary. Empty when they identify nothing."""
    if not brief.errors:
        return ()
    tokens = [token for token in tokens_of(brief.errors[0]) if token.role is not Role.VARIES]
    words = tuple(token.key for token in tokens)
    if len(words) > _BARE_WORDS or any(token.role in (Role.NAME, Role.LIBRARY, Role.CODE) for token in tokens):
        return words
    return (*words, brief.frames[0]) if words and brief.frames else ()
