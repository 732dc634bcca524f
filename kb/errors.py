"""Every failure that a user can act on. A message is one sentence: the cause, then the next step."""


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
