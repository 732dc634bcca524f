"""A home's encoder and vectors, read and put from outside a build. Whoever puts holds the home's writer lock."""

import filecmp
import hashlib
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from kb.display.catalogue import say
from kb.encoding.encoder import OnnxEncoder
from kb.encoding.origin import Description
from kb.encoding.probes import EXACT, PROBES, agrees
from kb.encoding.runtimes import first_line
from kb.errors import ModelError
from kb.home import Home
from kb.indexing import copies
from kb.indexing.cache import VectorCache, text_key
from kb.indexing.encoders import encoder_name, own_encoder
from kb.indexing.manifest import Manifest
from kb.indexing.parts import Parts, files_of
from kb.store.arrays import Array, map_array

__all__ = ["adopt_encoder", "cached_vectors", "encoder_folder", "model_of", "put_keyed", "put_vectors", "text_key"]


def model_of(home: Home) -> str | None:
    manifest = Manifest.load(home)
    return manifest.model if manifest else None


def encoder_folder(home: Home) -> Path | None:
    manifest = Manifest.load(home)
    return Parts(home.index).path(manifest.encoder) if manifest and manifest.encoder else None


def cached_vectors(home: Home, model: str, texts: Sequence[str]) -> list[Array | None]:
    with closing(VectorCache(home.index, model)) as cache:
        return cache.get(texts)


def _checked(folder: Path) -> tuple[Description, Array]:
    """The description and probe vectors of an encoder from elsewhere, which must run without its model."""
    try:
        description, probes = Description.load(folder), np.array(map_array(folder, "probes"))
        with closing(OnnxEncoder(folder.resolve())) as encoder:
            if not isinstance(description.model, str) or not agrees(encoder.embed(PROBES, query=True), probes):
                raise ValueError("its vectors differ from those recorded")
    except ModelError:
        raise
    except Exception as error:  # ONNX Runtime, SQLite, JSON and NumPy each have their own for a bad file
        raise ModelError(
            say("The encoder cannot be used ({reason}); fetch it again.", reason=first_line(error))
        ) from error
    return description, probes


def adopt_encoder(home: Home, folder: Path) -> str:
    """Make a copy of `folder` the home's encoder, unless it has one of that model. Returns the model's name."""
    parts, (description, probes) = Parts(home.index), _checked(folder)
    own = own_encoder(parts, description.model)
    if own and not agrees(probes, map_array(own, "probes"), EXACT):
        raise ModelError(
            say("This home has other weights under the name {model}; use another home.", model=description.model)
        )
    if own is None or Description.load(own).layout < description.layout:
        _take_in(parts, folder)
    with closing(VectorCache(home.index, description.model)) as cache:
        cache.keep_to(probes)
    return description.model


def _take_in(parts: Parts, folder: Path) -> None:
    """Listed under its contents, not its model: a home that builds its own encoder never gets one from elsewhere."""
    files = sorted(path.name for path in files_of(folder))
    digest = hashlib.sha256()
    for file in files:
        with (folder / file).open("rb") as opened:
            digest.update(hashlib.file_digest(opened, "sha256").digest())
    name = encoder_name(digest.hexdigest())
    parts.folder.mkdir(parents=True, exist_ok=True)
    others = copies.offered(name, parts.folder)
    if same := next(
        (each for each in others if filecmp.cmpfiles(each, folder, files, shallow=False)[0] == files), None
    ):
        parts.link(name, same)
    else:
        with parts.writing(name) as target:
            for file in files:
                shutil.copyfile(folder / file, target / file)
    copies.offer(name, parts.path(name))


def put_keyed(home: Home, model: str, keys: Sequence[bytes], vectors: Array) -> None:
    """Cache vectors of the home's encoder under the `text_key` of their texts, so that no build embeds those."""
    with closing(VectorCache(home.index, model)) as cache:
        probes = cache.probes()
        fits = probes is not None and vectors.shape == (len(keys), probes.shape[1])
        if not fits or not np.allclose(np.linalg.norm(vectors.astype(np.float32), axis=1), 1, atol=0.01):
            raise ModelError(say("The vectors are not those of the model {model}; fetch them again.", model=model))
        cache.put_keyed(keys, vectors)


def put_vectors(home: Home, model: str, texts: Sequence[str], vectors: Array) -> None:
    put_keyed(home, model, [text_key(text) for text in texts], vectors)
