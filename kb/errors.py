"""Every failure that a user can act on. A message is one sentence: the cause, then the next step."""

from importlib.util import find_spec

from kb.language import say


class KbError(Exception):
    """The base of all errors that kb raises on purpose."""


class InputError(KbError):
    """A query, argument, setting or file that cannot be used."""


class NotFoundError(KbError):
    """A thread or repository that the home does not hold."""


class RemovedEarlierError(NotFoundError):
    """A thread or repository that an earlier `remove` took out."""


class StorageError(KbError):
    """The home cannot be read or written: missing, busy, full, read-only or damaged."""


class ModelError(KbError):
    """The embedding model cannot be loaded or run."""


class TrackerError(KbError):
    """A tracker refused a request or could not be reached."""


def need_full_install(package: str, what: str) -> None:
    """Raise if a light install lacks `package`. `what` is a phrase that names the feature, and starts the sentence."""
    if find_spec(package) is None:
        raise InputError(
            say("{what} needs the full install of kb, or at least `pip install {package}`.", what=what, package=package)
        )
