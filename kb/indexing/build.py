"""One build: keywords first, then vectors, each published as soon as it serves searches better than the last index."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kb.errors import InputError, ModelError
from kb.home import Home
from kb.indexing.cache import VectorCache
from kb.indexing.keywords import KeywordBuilder
from kb.indexing.manifest import Manifest
from kb.indexing.parts import DamagedIndexError, Parts
from kb.indexing.vector_builder import VectorBuilder
from kb.indexing.workers import LocalWorkers, Workers
from kb.results import BuildReport, ImportReport, Note, Progress
from kb.store import Store

# With fewer new threads than this, the last index goes on serving, vectors and all, for the seconds that theirs take.
_BRIEF_WAIT_THREADS = 2_000


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    rebuild: bool = False
    model: str | None = None
    device: str | None = None
    vectors: bool = True
    ray: str | None = None


@contextmanager
def _workers(ray: str | None, device: str) -> Iterator[Workers]:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise InputError(f"The device is auto, cpu, mps, cuda or cuda:N, not {device!r}.")
    if ray is None:
        yield LocalWorkers(device)
        return
    from kb.indexing.cluster import ray_workers

    with ray_workers(ray, device) as workers:
        yield workers


def _last_index(home: Home) -> Manifest | None:
    try:
        return Manifest.load(home)
    except DamagedIndexError:
        return None


def _model_name(home: Home, asked: str | None) -> str:
    """A folder is named by its full path, so that it is the same model from any working folder."""
    if asked is None:
        return home.settings().model
    folder = Path(asked).expanduser()
    return str(folder.resolve()) if folder.is_dir() else asked


def _can_serve(home: Home, old: Manifest | None, keywords: Manifest) -> bool:
    """Whether the last index is whole and has vectors."""
    if old is None or not old.vectors or old.mismatch(keywords.tokenizer):
        return False
    return all(map(Parts(home.index).is_whole, old.parts()))


def build(home: Home, store: Store, options: BuildOptions, imported: ImportReport, progress: Progress) -> BuildReport:
    """The caller holds the home's writer lock."""
    device, model = options.device or home.settings().device, _model_name(home, options.model)
    old = _last_index(home)
    embedded, notes = 0, []
    with _workers(options.ray, device) as workers:
        builder = KeywordBuilder(home, store, workers, progress, afresh=options.rebuild)
        keywords = builder.update(old)
        has_vectors = _can_serve(home, old, keywords)
        # An index without vectors still names the encoder, so that the next build need not export it again.
        manifest = keywords
        if old and old.encoder and Parts(home.index).is_whole(old.encoder):
            manifest = replace(keywords, model=old.model, encoder=old.encoder)
            if has_vectors and old.segments == keywords.segments:
                manifest = replace(manifest, vectors=old.vectors)
        if options.vectors and keywords.threads and not os.environ.get("KB_NO_VECTORS"):
            if not has_vectors or (old and keywords.threads - old.threads > _BRIEF_WAIT_THREADS):
                manifest.publish(home)
            with closing(VectorCache(home.index, model)) as cache:
                vectors = VectorBuilder(home, cache, model, device, workers, progress)
                try:
                    manifest = vectors.complete(keywords, vectors.prepare_encoder(afresh=options.rebuild))
                except ModelError as error:
                    if options.model and has_vectors:
                        raise  # a mistyped name must not cost the working index its vectors
                    goes_on = "The last model stays in use." if manifest.vectors else "Search goes on with keywords."
                    notes.append(Note("keywords_only", f"{error} {goes_on}"))
                embedded = vectors.embedded
    if not notes and model != home.settings().model:
        home.save_setting("model", model)
    manifest.publish(home)
    Parts(home.index).keep_only(manifest.parts())
    return BuildReport(
        threads=manifest.threads, analysed=builder.analysed, embedded=embedded, imported=imported, notes=tuple(notes)
    )
