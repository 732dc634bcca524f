"""Getting a home its encoder: the one it has, a link to another home's, or a new export of the model.

Homes find each other's encoders through a list of paths beside the download cache. The files are hard links, so
every home stays whole when it is copied, or when another is deleted. Where the list cannot be kept, nothing is shared.
"""

import hashlib
import logging
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kb.arrays import Array, map_array
from kb.encoding.devices import require_torch
from kb.encoding.encoder import LAYOUT
from kb.encoding.origin import EXACT, Description, agrees, files_stamp, is_on_disk, is_saved_again, loading
from kb.errors import ModelError
from kb.home import replacing
from kb.indexing.manifest import Parts
from kb.language import say
from kb.results import Progress

if TYPE_CHECKING:
    from kb.encoding.export import Export

log = logging.getLogger(__name__)


def _hash(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]


def _listing() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "kb", "encoders")


def offer(key: str, part: Path) -> None:
    """List an encoder, so that other homes can link to it."""
    with suppress(OSError):
        _listing().mkdir(parents=True, exist_ok=True)
        with replacing(_listing() / f"{_hash(key)}-{_hash(str(part))}") as file:
            file.write(os.fsencode(part))


def offered(key: str, near: Path) -> list[Path]:
    """The encoders listed under that key: those on the file system of `near` first, and of those the newest."""
    found = []
    for entry in _listing().glob("[!.]*-*"):
        with suppress(OSError):
            part = Path(os.fsdecode(entry.read_bytes()))
            if not part.is_dir():
                entry.unlink()
            elif entry.name.startswith(_hash(key)):
                found.append((part.stat().st_dev == near.stat().st_dev, part.stat().st_mtime, part))
    return [part for _, _, part in sorted(found, reverse=True)]


def encoder_name(*sources: object) -> str:
    return f"encoder-{hashlib.sha256(ascii([LAYOUT, *sources]).encode()).hexdigest()[:16]}"


def own_encoder(parts: Parts, model: str) -> Path | None:
    """The home's newest whole encoder of that model, published or not."""
    folders = sorted(parts.folder.glob("encoder-" + "?" * 16), key=lambda folder: -folder.stat().st_mtime_ns)
    whole = (folder for folder in folders if parts.is_whole(folder.name, thorough=True))
    return next((folder for folder in whole if Description.load(folder).model == model), None)


class ModelSource:
    """One model during one build. It is loaded only if something needs it."""

    def __init__(self, parts: Parts, name: str, progress: Progress) -> None:
        self.name = name
        self._parts, self._progress = parts, progress

    @cached_property
    def loaded(self) -> tuple[Any, Array]:
        """The model in sentence-transformers, and its probe vectors."""
        require_torch(self.name)
        self._progress(say("Loading the model"), 0, None)
        from kb.encoding.model import load_model, probe_vectors

        model = load_model(self.name)
        return model, probe_vectors(model)

    @cached_property
    def _export(self) -> "Export":
        """The export comes straight from the model's files where it can, which is quicker and needs no torch."""
        from kb.encoding import modernbert
        from kb.encoding.export import DirectExport, TracedExport

        self._progress(say("Loading the model"), 0, None)
        with loading(self.name):
            if model := modernbert.find(self.name):
                return DirectExport(model)
        return TracedExport(*self.loaded)

    def encoder(self, *, afresh: bool) -> Path:
        """The encoder part's folder. `afresh` compares the home's with the model itself."""
        try:
            return self._best(own_encoder(self._parts, self.name), afresh=afresh)
        finally:
            vars(self).pop("_export", None)  # its weights would stay in memory for the whole build

    def _best(self, own: Path | None, *, afresh: bool) -> Path:
        if own is None:
            return (None if afresh else self._linked()) or self._exported(None)
        description = Description.load(own)
        try:
            if afresh or is_saved_again(description):
                return self._exported(own)
            if description.layout < LAYOUT:
                return self._linked(own) or self._quicker(own)
        except ModelError as error:
            log.warning(say("{error} The home's own encoder stays in use.", error=error))
        return own

    def _quicker(self, own: Path) -> Path:
        """An export in today's layout, unless that would need a download or would change the vectors."""
        with suppress(ModelError):
            if is_on_disk(self.name) and agrees(self._export.probes, map_array(own, "probes"), EXACT):
                return self._exported(own)
        return own

    def _linked(self, like: Path | None = None) -> Path | None:
        key = self._key(files_stamp(self.name))
        for other in offered(key, self._parts.folder):
            if not Parts(other.parents[1]).is_whole(other.name, thorough=True):
                continue
            if like is None or agrees(map_array(other, "probes"), map_array(like, "probes"), EXACT):
                folder = self._parts.link(other.name, other)
                offer(key, folder)
                return folder
        return None

    def _exported(self, own: Path | None) -> Path:
        files = files_stamp(self.name)
        probes = self._export.probes
        if own and agrees(probes, map_array(own, "probes"), EXACT):
            description = Description.load(own)
            if (description.layout, description.files) == (LAYOUT, files):
                return own
        elif own:
            log.warning(say("The model {model} has changed, so all threads are embedded again.", model=self.name))
        self._progress(say("Preparing the encoder"), 0, None)
        name = encoder_name(self.name, files, probes.astype(np.float16).tobytes())
        with self._parts.writing(name) as folder:
            self._export.write(folder, self.name, files)
        offer(self._key(files), self._parts.path(name))
        return self._parts.path(name)

    def _key(self, files: str) -> str:
        return f"{LAYOUT} {self.name} {files}"
