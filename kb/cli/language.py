"""Which language a command speaks: that of --lang, else of KB_LANG, else of the locale."""

import os
import re
import sys
from collections.abc import Sequence

from kb.errors import InputError
from kb.language import Language, in_language, say

_asked: Language | None = None


def _named(name: str) -> Language | None:
    """`zh`, `zh-CN` and `zh_CN.UTF-8` all name Chinese, and so does Windows with `Chinese (Simplified)_China`."""
    first = re.split(r"[^a-z]", name.lower())[0]
    return "zh" if first in ("zh", "chinese") else "en" if first in ("en", "english") else None


def read_environment() -> None:
    global _asked
    _asked = _named(os.environ.get("KB_LANG", ""))


def choose(name: str | None) -> None:
    """Take the value of --lang."""
    global _asked
    if name is not None:
        if _named(name) is None:
            raise InputError(say("kb speaks zh and en, not {name!r}; give --lang one of them.", name=name))
        _asked = _named(name)


def find_in(arguments: Sequence[str]) -> None:
    """Take --lang from a command line that could not be parsed, to say so in that language."""
    for name in re.findall(r"--lang[ =](zh|en)\b", " ".join(arguments)):
        choose(name)


def asked() -> Language | None:
    """The language that --lang or KB_LANG names. JSON follows only this, so a script gets the same in any locale."""
    return _asked


def _locale() -> str:
    name = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    if not name and sys.platform == "win32":
        import locale

        return locale.getlocale()[0] or ""
    # As in gettext, LANGUAGE comes first unless the locale is the plain one.
    return name if name.partition(".")[0] in ("", "C", "POSIX") else os.environ.get("LANGUAGE") or name


def spoken() -> Language:
    """The language of everything that people read."""
    return _asked or _named(_locale()) or "en"


def local(text: str | Exception) -> str:
    """One of kb's phrases in the spoken language. Any other text stays as it is."""
    return in_language(text, spoken())
