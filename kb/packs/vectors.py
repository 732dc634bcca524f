"""The encoder and vectors of a pack: out of one home's index, and into another's."""

import json
import logging
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path, PureWindowsPath

from kb.arrays import Array, map_array
from kb.encoding.encoder import GRAPH
from kb.encoding.origin import EXACT, Description, agrees
from kb.home import Home, Settings
from kb.indexing import sharing
from kb.indexing.build import with_current_index
from kb.indexing.encoders import own_encoder
from kb.indexing.manifest import DamagedIndexError, Manifest, Parts, files_of
from kb.language import say
from kb.packs import archive
from kb.packs.archive import ENCODER, About, PackFiles
from kb.printable import one_line
from kb.results import Note, Progress

log = logging.getLogger(__name__)

# Before the name of a model that only a pack chose. No hub has such a name, so no build downloads a stranger's model.
FROM_PACK = "pack:"
_HUB_NAME = re.compile(r"\w[\w.-]*(?:/[\w.-]+)?")
_QUICK = 1  # the gzip level for numbers, which shrink little at any level


def _public_name(model: str) -> str:
    """A model's folder is named without the path to it."""
    name = model.removeprefix(FROM_PACK)
    return name if _HUB_NAME.fullmatch(name) else PureWindowsPath(name).name  # which splits at either slash


def add_vectors(files: PackFiles, home: Home, keys: Sequence[int], about: About, progress: Progress) -> About:
    """Pack the home's encoder, and the vectors of all texts of the threads with those keys."""
    with with_current_index(home) as indexed:
        return _add_vectors(files, indexed, keys, about, progress)


def _add_vectors(files: PackFiles, home: Home, keys: Sequence[int], about: About, progress: Progress) -> About:
    manifest, parts = Manifest.load(home), Parts(home.index)
    if not (manifest and manifest.encoder and ((encoder := parts.path(manifest.encoder)) / GRAPH).exists()):
        log.warning(say("The home has no encoder that a pack can carry, so this one holds no vectors."))
        return about
    for name in (manifest.encoder, *manifest.segments, *manifest.vectors):
        if not (parts.is_whole(name) and parts.is_intact(name)):  # the pack's checksums would vouch for the damage
            raise DamagedIndexError(parts.folder / name)
    probes, done = map_array(encoder, "probes"), 0
    with files.adding(archive.PROBES) as file:
        file.write(probes.astype("<f4").tobytes())
    with files.adding(archive.VECTORS, level=_QUICK) as file:
        for hashes, vectors, complete in sharing.vectors_of(home, manifest, keys):
            file.write(archive.vector_bytes(hashes, vectors))
            progress(say("Packing vectors"), done := done + complete, len(keys))
    if done < len(keys):
        log.warning(say("Threads packed without a vector: {number:,}; run `kb index` first.", number=len(keys) - done))
    progress(say("Packing the encoder"), 0, None)
    description = Description.load(encoder)
    description = replace(description, model=_public_name(description.model), files="")
    for path in sorted(files_of(encoder)):
        with path.open("rb") as source, files.adding(ENCODER + path.name, level=_QUICK) as file:
            if path.name == "encoder.json":
                file.write(json.dumps(asdict(description)).encode())
            else:
                shutil.copyfileobj(source, file)
    return replace(about, model=description.model, dimensions=probes.shape[1])


def encoder_in_use(home: Home) -> Path | None:
    """The encoder that a build without embedding would publish."""
    parts = Parts(home.index)
    if own := own_encoder(parts, home.settings().model):
        return own
    try:
        manifest = Manifest.load(home)
    except DamagedIndexError:
        return None
    return own_encoder(parts, manifest.model) if manifest and manifest.model else None


def _adopted(home: Home, files: PackFiles, about: About, probes: Array) -> Path | None:
    """The pack's encoder as a part of the home, unless the user has chosen another model."""
    chosen, offered = home.settings().model, one_line(about.model or "?", 100)
    model = chosen if chosen == offered else FROM_PACK + offered
    names = [name for name in files.members if name.startswith(ENCODER)]
    if not names or not (chosen in (model, Settings.model) or chosen.startswith(FROM_PACK)):
        return None
    folder = home.path / ".encoder.partial"
    shutil.rmtree(folder, ignore_errors=True)  # of a pull that was killed
    folder.mkdir()
    try:
        for name in names:
            with (folder / name.removeprefix(ENCODER)).open("xb") as file:
                file.writelines(files.pieces(name))
        encoder = sharing.adopt_encoder(home, folder, model, probes)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if model != chosen:
        home.save_setting("model", model)
    return encoder


def take_vectors(home: Home, files: PackFiles, about: About, progress: Progress) -> list[Note]:
    """Cache the pack's vectors for the next build. A home without an encoder takes the pack's."""
    if not about.dimensions:
        return []
    probes = archive.read_probes(files, about)
    for _ in archive.read_vectors(files, about):
        pass  # all are checked before anything is written
    if (encoder := encoder_in_use(home)) is None:
        progress(say("Unpacking the encoder"), 0, None)
        encoder = _adopted(home, files, about, probes)
    if encoder is None or not agrees(map_array(encoder, "probes"), probes, EXACT):
        message = say(
            "The pack's vectors are of the model {model}, which this home does not use, so they were left out.",
            model=one_line(about.model or "?", 100),
        )
        return [Note("other_model", message)]
    sharing.put_vectors(home, encoder, archive.read_vectors(files, about))
    return []
