"""Regular expressions that are compiled when first used. A search needs few of them, and all would slow its start."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)  # Python calls `__getattr__` only for what an object lacks.
        return value


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, but the work is put off until the pattern is used."""
    return cast("re.Pattern[str]", _Lazy(pattern, flags))
