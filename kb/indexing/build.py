"""One build: keywords first, then vectors, each published as soon as it serves searches better than the last index."""

import logging
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kb.encoding.encoder import GRAPH
from kb.encoding.origin import Description, model_folder
from kb.errors import InputError, ModelError, StorageError
from kb.home import Home, file_errors
from kb.indexing.cache import VectorCache, caches_in
from kb.indexing.embedding import Embedding, VectorBuilder
from kb.indexing.encoders import ModelSource, own_encoder
from kb.indexing.keywords import KeywordBuilder
from kb.indexing.manifest import FORMAT, DamagedIndexError, Manifest, Parts, manifest_file
from kb.indexing.rows import Rows
from kb.indexing.workers import LocalWorkers, RayWorkers, ray_workers
from kb.language import say
from kb.results import BuildReport, ImportReport, Note, Progress, no_progress
from kb.store import Store

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REPORTS = 5  # how often the progress is logged while an old index is remade
# With fewer new threads than this, the last index goes on serving, vectors and all, for the seconds that theirs take.
_BRIEF_WAIT_THREADS = 2_000


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    rebuild: bool = False
    model: str | None = None
    device: str | None = None
    vectors: bool = True
    ray: str | None = None
    own_encoder: bool = False  # embed only a few texts, only if the home has an encoder, and never load the model


def _last_index(home: Home) -> Manifest | None:
    try:
        return Manifest.load(home)
    except DamagedIndexError:
        return None


def _model_name(home: Home, asked: str | None) -> str:
    """A folder is named by its full path, so that it is the same model from any working folder."""
    if asked is None:
        return home.settings().model
    folder = model_folder(asked)
    return str(folder.resolve()) if folder else asked


def _unused(parts: Parts, keys: set[bytes], segments: Iterable[str]) -> set[bytes]:
    """Those of the text keys that no text of the segments has."""
    for name in segments:
        if keys:
            held = Rows.load(parts.path(name)).text_keys
            # Comparing the first eight bytes as numbers leaves few to look at.
            likely = np.isin(held.view(np.uint64)[::2], np.frombuffer(b"".join(keys), np.uint64)[::2])
            keys = keys.difference(held[likely].tolist())
    return keys


def _sweep_caches(home: Home, manifest: Manifest) -> None:
    """Keep only the vectors of the index's texts. This reads all keys."""
    used = {key for name in manifest.segments for key in Rows.load(Parts(home.index).path(name)).text_keys.tolist()}
    for cache in caches_in(home.index):
        cache.forget(cache.all_keys() - used)


def _forget_vectors(home: Home, old: Manifest | None, new: Manifest) -> None:
    """A text's vector leaves the caches when the text leaves the index."""
    parts = Parts(home.index)
    dropped = [name for name in old.segments if name not in new.segments] if old else []
    if old is None or old.is_outdated or not all(parts.is_whole(name, thorough=True) for name in dropped):
        _sweep_caches(home, new)
        return
    keys = {key for name in dropped for key in Rows.load(parts.path(name)).text_keys.tolist()}
    # A merge puts them all into a new segment, so the older ones are seldom read.
    if gone := _unused(parts, keys, sorted(new.segments, key=lambda name: name in old.segments)):
        for cache in caches_in(home.index):
            cache.forget(gone)


class _Build:
    """The vector side of one build, once its keywords are written."""

    def __init__(self, home: Home, options: BuildOptions, old: Manifest | None, keywords: Manifest) -> None:
        self.embedded = 0
        self.devices: list[str] = []
        self._home, self._options, self._old, self._keywords = home, options, old, keywords
        self._model, self._device = str(options.model), str(options.device)
        self._parts = Parts(home.index)
        # Whether the last index is whole and has all its vectors.
        self.old_serves = bool(
            old
            and old.vectors
            and not old.unembedded
            and not old.mismatch(keywords.tokenizer)
            and all(map(self._parts.is_whole, old.parts()))
        )

    def publish(self, manifest: Manifest) -> None:
        manifest.publish(self._home)
        self._parts.keep_only(manifest.parts())

    def without_embedding(self) -> Manifest:
        """The keywords, with the home's encoder and whichever of its vectors exist."""
        encoder = own_encoder(self._parts, self._model)
        if encoder is None and self._old and self._old.model:
            encoder = own_encoder(self._parts, self._old.model)
        if encoder is None:
            return self._keywords
        with closing(VectorCache.of(self._home.index, Description.load(encoder).model)) as cache:
            return VectorBuilder(self._parts, cache, self._keywords, encoder, self._device).manifest()

    def with_embedding(self, cluster: RayWorkers | None, progress: Progress) -> Manifest:
        old, options, model = self._old, self._options, self._model
        can_wait = self.old_serves and old and self._keywords.threads - old.threads <= _BRIEF_WAIT_THREADS
        if not can_wait:
            self.without_embedding().publish(self._home)
        source = None if options.own_encoder else ModelSource(self._parts, model, progress)
        encoder = source.encoder(afresh=options.rebuild) if source else own_encoder(self._parts, model)
        if encoder is None or not (source or (encoder / GRAPH).exists()):
            return self.without_embedding()
        embedding = Embedding(encoder, source, self._device, cluster)
        with closing(VectorCache.of(self._home.index, model)) as cache:
            vectors = VectorBuilder(self._parts, cache, self._keywords, encoder, self._device)

            def meanwhile() -> None:
                if not can_wait:
                    self.publish(vectors.manifest())

            try:
                vectors.embed(embedding, progress, meanwhile, only_few=options.own_encoder)
            finally:
                self.embedded, self.devices = vectors.embedded, embedding.devices
            return vectors.manifest()


def build(home: Home, store: Store, options: BuildOptions, imported: ImportReport, progress: Progress) -> BuildReport:
    """Bring the index up to date with the store. The caller holds the home's writer lock."""
    device, model = options.device or home.settings().device, _model_name(home, options.model)
    embeds = options.vectors and not os.environ.get("KB_NO_VECTORS")
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise InputError(say("The device is auto, cpu, mps, cuda or cuda:N, not {device!r}.", device=device))
    old, notes = _last_index(home), []
    if options.rebuild:
        Parts(home.index).forget_checks()
    with ray_workers(options.ray, device) if options.ray else nullcontext() as cluster:
        builder = KeywordBuilder(home, store, cluster or LocalWorkers(), progress, afresh=options.rebuild)
        keywords = builder.update(old)
        if manifest_file(home).exists():
            _forget_vectors(home, old, keywords)
        run = _Build(home, replace(options, model=model, device=device), old, keywords)
        try:
            manifest = run.with_embedding(cluster, progress) if embeds and keywords.threads else run.without_embedding()
        except ModelError as error:
            if options.model and run.old_serves:
                raise  # a mistyped name must not cost the working index its vectors
            manifest = run.without_embedding()
            if manifest.vectors:
                message = say("{error} Search goes on with the vectors that exist.", error=error)
            else:
                message = say("{error} Search goes on with keywords.", error=error)
            notes.append(Note("keywords_only", message))
    if not notes and model != home.settings().model:
        home.save_setting("model", model)
    run.publish(manifest)
    return BuildReport(
        threads=manifest.threads,
        analysed=builder.analysed,
        embedded=run.embedded,
        imported=imported,
        notes=tuple(notes),
        device=", ".join(run.devices) or None,
    )


def drop_removed(home: Home, store: Store) -> None:
    """Clear the index of what has left the store, at once. The caller holds the home's writer lock."""
    if home.index.exists():
        build(home, store, BuildOptions(own_encoder=True), ImportReport(), no_progress)
        _sweep_caches(home, Manifest.load(home) or Manifest())


@dataclass(frozen=True)
class _IndexedElsewhere(Home):
    """A home whose index lies in another folder."""

    folder: Path = field(kw_only=True)

    @property
    def index(self) -> Path:
        return self.folder


def _is_too_old(home: Home) -> bool:
    manifest = Manifest.load(home)
    return manifest is not None and manifest.is_outdated and manifest.format <= FORMAT


def _remake(home: Home) -> None:
    """Build with the home's own encoder and cached vectors. No command shows this progress, so it is logged."""
    due = time.monotonic() + _SECONDS_BETWEEN_REPORTS

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal due
        if total and time.monotonic() >= due:
            log.warning("%s: %s", stage, f"{done:,} / {total:,}")
            due = time.monotonic() + _SECONDS_BETWEEN_REPORTS

    with closing(Store(home.store_file)) as store:
        build(home, store, BuildOptions(device="cpu", own_encoder=True), ImportReport(), report)


def _copy_encoders_and_caches(home: Home, target: Home) -> None:
    for folder in Parts(home.index).folder.glob("encoder-*"):
        if Parts(home.index).is_whole(folder.name, thorough=True):
            Parts(target.index).link(folder.name, folder)
    (target.index / "vectors").mkdir()
    for path in (manifest_file(home), *home.index.glob("vectors/*.sqlite"), *home.index.glob("vectors/*-wal")):
        shutil.copyfile(path, target.index / path.relative_to(home.index))


@contextmanager
def with_current_index(home: Home) -> Iterator[Home]:
    """The home, with its index remade first if another release made that.

    Where the home cannot be written now, the new index lies in a temporary folder until the block ends.
    """
    try:
        if _is_too_old(home):
            log.warning(say("The index was built by another version of kb, and is now remade from the stored threads."))
            with home.writing():
                if _is_too_old(home):  # another process may have been quicker
                    _remake(home)
    except StorageError as error:
        if _is_too_old(home):
            log.warning(say("{error} Until then, each run makes an index of its own.", error=error))
    if not _is_too_old(home):
        yield home
        return
    with TemporaryDirectory(prefix="kb-", ignore_cleanup_errors=True) as folder:
        stand_in = _IndexedElsewhere(home.path, home.is_found, folder=Path(folder))
        with file_errors(stand_in.index):
            _copy_encoders_and_caches(home, stand_in)
            _remake(stand_in)
        yield stand_in
