"""The index that searches use: opened once, and again whenever a build or the settings change it."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kb.encoding.encoder import LoadingEncoder
from kb.errors import KbError, ModelError, StorageError
from kb.home import Home, file_errors
from kb.indexing.manifest import DamagedIndexError, Manifest, Parts, is_model_saved_again, manifest_file, user_dict
from kb.language import say
from kb.results import Note
from kb.text.words import Splitter

if TYPE_CHECKING:
    from kb.indexing.index import Dense, Index


@dataclass(frozen=True)
class Opened:
    """What searches share until the index or the settings change."""

    stamp: object
    index: "Index"
    splitter: Splitter
    model: str  # in the settings
    is_model_saved_again: bool

    def dense(self, notes: list[Note]) -> "Dense | None":
        """The vector side, if it can be used. What a reader should know about it is added to `notes`."""
        manifest = self.index.manifest
        try:
            dense = self.index.dense()
        except ModelError as error:
            notes.append(Note("keywords_only", say("Searched by keywords only. {error}", error=error)))
            return None
        if dense is None:
            notes.append(
                Note("keywords_only", say("Searched by keywords only, until `kb index` has made the vectors."))
            )
        elif self.model != manifest.model:
            message = say(
                "Searched with the index's model {used}; run `kb index` to change to {wanted}.",
                used=manifest.model,
                wanted=self.model,
            )
            notes.append(Note("index_stale", message))
        elif self.is_model_saved_again:
            message = say(
                "The model in {folder} has changed since the index was built; run `kb index`.", folder=self.model
            )
            notes.append(Note("index_stale", message))
        if manifest.unembedded:
            message = say(
                "{count:,} of {threads:,} threads are found by keywords only, until `kb index` makes their vectors.",
                count=manifest.unembedded,
                threads=manifest.threads,
            )
            notes.append(Note("vectors_partial", message))
        elif manifest.waiting:
            message = say("Some fixes and comments are found by keywords only, until `kb index` makes their vectors.")
            notes.append(Note("vectors_partial", message))
        return dense


def _stamp_of(path: Path) -> tuple[int, ...] | None:
    try:
        stat = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_size


class Opener:
    def __init__(self, home: Home, device: str | None) -> None:
        self._home, self._device = home, device
        self._opened: Opened | None = None
        self._encoder: LoadingEncoder | None = None  # outlasts the index, since most builds keep it
        self._has_opened = False
        self._lock = threading.Lock()
        self._process = os.getpid()

    def stamp(self) -> object:
        """What changes with the index or the settings."""
        with file_errors(self._home.path):
            return _stamp_of(manifest_file(self._home)), _stamp_of(self._home.settings_file)

    def _leave_parent(self) -> None:
        """A forked child has the encoder but not its threads, and perhaps a lock that nobody will release."""
        import ctypes

        # They are never freed, since that would wait for those threads.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._opened, self._encoder)))
        self._encoder = None
        self._opened, self._lock, self._process = None, threading.Lock(), os.getpid()

    def _encoder_of(self, manifest: Manifest) -> LoadingEncoder | None:
        if not manifest.vectors:
            return None
        folder = Parts(self._home.index).path(str(manifest.encoder))
        if not (self._encoder and self._encoder.serves(folder)):
            self._encoder = LoadingEncoder(folder)
        return self._encoder

    def start_encoder(self) -> None:
        """Let it load while the caller imports the rest. Whatever is wrong with the index, `current` says."""
        with suppress(KbError, OSError):
            self._encoder_of(Manifest.load(self._home) or Manifest())

    def current(self) -> Opened | None:
        """None while there is no index."""
        if self._process != os.getpid():
            self._leave_parent()
        with self._lock, file_errors(self._home.index):
            stamp = self.stamp()
            if self._opened is None or self._opened.stamp != stamp:
                self._opened = self._open(stamp)
            return self._opened

    def forget(self) -> None:
        """Call on finding damage."""
        Parts(self._home.index).forget_checks()
        self._opened = self._encoder = None

    def _open(self, stamp: object) -> Opened | None:
        manifest = Manifest.load(self._home)
        # Only on first use: a server that outlives an upgrade must not undo the newer release's index.
        if manifest is None or not manifest.is_outdated or self._has_opened:
            return self._load(self._home, manifest, stamp)
        from kb.indexing.build import with_current_index

        with with_current_index(self._home) as indexed:
            stamp = self.stamp()
            opened = self._load(indexed, Manifest.load(indexed), stamp)
            if opened and indexed is not self._home:
                self._has_opened = False
                with suppress(ModelError):
                    opened.index.dense()  # the files must be open before their folder goes
            return opened

    def _load(self, indexed: Home, manifest: Manifest | None, stamp: object) -> Opened | None:
        if manifest is None:
            return None
        from kb.indexing.index import Index

        home, settings = self._home, self._home.settings()
        splitter = Splitter(settings.tokenizer, user_dict(home, settings))
        if problem := manifest.mismatch(splitter.name):
            raise StorageError(problem)
        try:
            index = Index(Parts(indexed.index), manifest, self._encoder_of(manifest), self._device or settings.device)
        except (FileNotFoundError, ValueError, EOFError, KeyError, TypeError) as error:
            raise DamagedIndexError(home.index) from error
        self._has_opened = True
        return Opened(stamp, index, splitter, settings.model, is_model_saved_again(home, manifest))
