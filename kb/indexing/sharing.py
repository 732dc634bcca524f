"""Taking an encoder and vectors out of a home, or into one, for packs. Writing needs the home's writer lock."""

import filecmp
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from kb.arrays import Array, map_array
from kb.encoding.devices import first_line
from kb.encoding.encoder import OnnxEncoder
from kb.encoding.origin import PROBES, Description, agrees
from kb.errors import ModelError
from kb.home import Home
from kb.indexing import encoders
from kb.indexing.cache import VectorCache
from kb.indexing.encoders import encoder_name
from kb.indexing.manifest import Manifest, Parts, files_of
from kb.indexing.rows import Rows
from kb.indexing.segment import read_totals
from kb.indexing.vectors import Vectors
from kb.language import say

KeyedVectors = Iterator[tuple[list[bytes], Array]]  # batches of vectors, each with the `text_key` of its text


def vectors_of(home: Home, manifest: Manifest, keys: Sequence[int]) -> Iterator[tuple[list[bytes], Array, int]]:
    """For each segment: the keys and vectors of those threads' texts, and how many of the threads have them all."""
    parts = Parts(home.index)
    live = read_totals(parts.path(manifest.totals))[0]
    for segment, name in zip(manifest.segments, manifest.vectors, strict=False):
        rows, vectors = Rows.load(parts.path(segment)), Vectors(parts.path(name))
        own, live = np.split(live, [len(rows)])
        chosen = own & np.isin(rows.keys, keys)
        places = np.flatnonzero(chosen.repeat(vectors.counts) & vectors.present)
        is_complete = np.logical_and.reduceat(vectors.present, vectors.offsets[:-1])
        yield rows.text_keys[places].tolist(), vectors.exact[places], int(np.count_nonzero(chosen & is_complete))


def put_vectors(home: Home, encoder: Path, batches: KeyedVectors) -> None:
    """Cache vectors that one of the home's encoders would give, so that no build embeds their texts."""
    with closing(VectorCache.of(home.index, Description.load(encoder).model)) as cache:
        cache.keep_to(map_array(encoder, "probes"))
        for keys, vectors in batches:
            cache.put(keys, vectors)


def adopt_encoder(home: Home, folder: Path, model: str, probes: Array) -> Path:
    """Make a part of an encoder from elsewhere, which must give those probe vectors without its model."""
    try:
        given = Description.load(folder)
        # Its own name and stamp would choose the model or folder that a later build loads.
        Description(model, given.prompts, int(given.layout), bool(given.is_eight_bit)).save(folder)
        with closing(OnnxEncoder(folder.resolve())) as encoder:
            if not all(
                agrees(each, probes) for each in (encoder.embed(PROBES, query=True), map_array(folder, "probes"))
            ):
                raise ValueError("its vectors differ from those recorded")
    except ModelError:
        raise
    except Exception as error:  # ONNX Runtime, SQLite, JSON and NumPy each have their own for a bad file
        raise ModelError(
            say("The encoder cannot be used ({reason}); fetch it again.", reason=first_line(error))
        ) from error
    return _take_in(Parts(home.index), folder)


def _take_in(parts: Parts, folder: Path) -> Path:
    """Make the folder a part of the index.

    It is offered to other homes under its contents and not its model, so that none of them takes it for its own export.
    """
    files = sorted(path.name for path in files_of(folder))
    digest = hashlib.sha256()
    for file in files:
        with (folder / file).open("rb") as opened:
            digest.update(hashlib.file_digest(opened, "sha256").digest())
    name = encoder_name(digest.hexdigest())
    parts.folder.mkdir(parents=True, exist_ok=True)
    others = encoders.offered(name, parts.folder)
    if same := next(
        (each for each in others if filecmp.cmpfiles(each, folder, files, shallow=False)[0] == files), None
    ):
        parts.link(name, same)
    else:
        with parts.writing(name) as target:
            for file in files:
                shutil.copyfile(folder / file, target / file)
    encoders.offer(name, parts.path(name))
    return parts.path(name)
