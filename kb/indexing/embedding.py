"""Giving each segment its vectors: from the cache where possible, or else from the best device at hand."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kb.arrays import Array, map_array
from kb.encoding.devices import has_torch, require_torch
from kb.encoding.encoder import Encoder, open_encoder
from kb.encoding.origin import EXACT, Description, agrees, is_on_disk, model_changed
from kb.errors import ModelError
from kb.indexing.analysis import UNRESOLVED
from kb.indexing.cache import VectorCache
from kb.indexing.encoders import ModelSource
from kb.indexing.manifest import Manifest, Parts, stem_of
from kb.indexing.rows import NO_TEXT, Rows, text_key
from kb.indexing.segment import read_totals
from kb.indexing.vectors import Vectors, covered, write_neighbours, write_vectors
from kb.language import say
from kb.results import Progress

if TYPE_CHECKING:
    from kb.encoding.model import Embedder
    from kb.indexing.workers import RayWorkers


log = logging.getLogger(__name__)

FEW_TEXTS = 150  # any encoder has done these before torch or a cluster has started
_GPU_FROM_TEXTS = 1_500  # for fewer, the 8-bit encoder is done before a GPU has the model
_FIRST_PUBLISHED = 1_000  # vectors are first published after this many texts, and then whenever that has doubled
_TEXTS_AT_ONCE = 64_000


class Embedding:
    """Embeds the texts of one build with whatever is quickest for their number."""

    def __init__(self, folder: Path, source: ModelSource | None, device: str, cluster: "RayWorkers | None") -> None:
        """Without a `source`, only the encoder in `folder` is used."""
        self.devices: list[str] = []  # those that have embedded something
        self._folder, self._source, self._device, self._cluster = folder, source, device, cluster
        self._count = 0

    def expect(self, count: int) -> None:
        """Tell it how many texts will come in all, which decides the device."""
        self._count = count

    @cached_property
    def _own(self) -> Encoder:
        return open_encoder(self._folder)

    @cached_property
    def _torch(self) -> "tuple[Embedder, list[str]] | None":
        """The model itself and its devices, where that is quicker than the home's encoder or was asked for."""
        source, is_eight_bit = self._source, Description.load(self._folder).is_eight_bit
        if source is None:
            return None
        if self._device in ("auto", "cpu"):
            suffices = is_eight_bit and (self._device == "cpu" or self._count < _GPU_FROM_TEXTS)
            if suffices or self._count <= FEW_TEXTS or not has_torch():
                return None
        require_torch(source.name)
        from kb.encoding.devices import choose_devices

        devices = choose_devices(self._device)
        if devices == ["cpu"] and (is_eight_bit or not is_on_disk(source.name)):
            return None
        from kb.encoding.model import Embedder

        model, probes = source.loaded
        if not agrees(probes, map_array(self._folder, "probes"), EXACT):
            raise model_changed(source.name)
        embedder = Embedder(model, devices)
        return embedder, embedder.devices

    def _rounds(
        self, encoder: "Encoder | Embedder", devices: list[str], texts: Sequence[str]
    ) -> Iterator[tuple[Sequence[str], Array]]:
        done = 0
        for vectors in encoder.rounds(texts):
            self.devices += [device for device in devices if device not in self.devices]
            yield texts[done : done + len(vectors)], vectors
            done += len(vectors)

    def embed(self, texts: Sequence[str]) -> Iterator[tuple[Sequence[str], Array]]:
        """Yield batches of texts with their vectors, until all are done."""
        if self._cluster and self._source and (self._count > FEW_TEXTS or self._device not in ("auto", "cpu")):
            self.devices = ["ray"]
            yield from self._cluster.embed(self._source.name, map_array(self._folder, "probes"), texts)
            return
        done = 0
        try:
            if self._torch:
                for some, vectors in self._rounds(*self._torch, texts):
                    yield some, vectors
                    done += len(some)
                return
        except ModelError as error:
            if self._device not in ("auto", "cpu"):
                raise
            log.warning(say("{error} The home's own encoder goes on, on the CPU.", error=error))
            self._torch = None
        yield from self._rounds(self._own, ["cpu"], texts[done:])


def _digest(*sources: str | bytes) -> str:
    return hashlib.sha256(ascii(sources).encode()).hexdigest()[:16]


def vectors_name(segment: str, encoder: str, *missing: bytes) -> str:
    """The name of the part that holds a segment's vectors. `missing` is a mask of those that it lacks, if any."""
    stem = stem_of(segment)
    return f"vectors-{_digest(stem, encoder, *missing)}{segment.removeprefix(stem)}"


def neighbours_part(parts: Parts, vectors: Sequence[str], device: str) -> str | None:
    """The shortlisting index over those vector parts, written if needed. None for a small home."""
    segments = [Vectors(parts.folder / name) for name in vectors]
    if not (count := covered(segments)):
        return None
    name = "neighbours-" + _digest(*map(stem_of, vectors[:count]))
    if not parts.is_whole(name, thorough=True):
        with parts.writing(name) as folder:
            write_neighbours(folder, segments[:count], device)
    return name


class VectorBuilder:
    """Gives each segment its vectors. It reads only the segments that lack a part with all of them."""

    def __init__(self, parts: Parts, cache: VectorCache, keywords: Manifest, encoder: Path, device: str) -> None:
        self._parts, self._cache, self._keywords, self._encoder, self._device = parts, cache, keywords, encoder, device
        self._probes = map_array(encoder, "probes")
        self._embedded: set[tuple[str, int]] = set()  # segment and row
        self._unfinished: dict[str, tuple[Rows, Array]] = {}  # each segment's rows, and which of them are live
        live = read_totals(parts.path(keywords.totals))[0]
        for segment in keywords.segments:
            rows = Rows.load(parts.path(segment))
            own, live = np.split(live, [len(rows)])
            if not parts.is_whole(self._name(segment), thorough=True):
                self._unfinished[segment] = rows, own
        cache.keep_to(self._probes)

    @property
    def embedded(self) -> int:
        """How many threads had a text embedded."""
        return len(self._embedded)

    def _name(self, segment: str, *missing: bytes) -> str:
        return vectors_name(segment, self._encoder.name, *missing)

    def _waiting(self) -> list[tuple[str, int, int]]:
        """The segment, row and number of each distinct text without a vector.

        Reports come before the other texts, resolved threads before open ones, and of each the newest first.
        """
        waiting: dict[bytes, tuple[bool, bool, float, str, int, int]] = {}
        for segment, (rows, live) in self._unfinished.items():
            keys, owners = rows.text_keys.tolist(), np.arange(len(rows)).repeat(np.diff(rows.vector_offsets))
            ages = -np.nan_to_num(rows.created)
            for place in np.flatnonzero(self._cache.lacks(keys) & live[owners]).tolist():
                row = int(owners[place])
                number = place - int(rows.vector_offsets[row])
                entry = number > 0, bool(rows.flags[row] & UNRESOLVED), float(ages[row]), segment, row, number
                waiting[keys[place]] = min(entry, waiting.get(keys[place], entry))
        return [entry[3:] for entry in sorted(waiting.values())]

    def embed(self, embedding: Embedding, progress: Progress, meanwhile: Callable[[], None], *, only_few: bool) -> None:
        """Fill the cache, a round at a time. `meanwhile` is called whenever it holds enough to be worth publishing.

        With `only_few`, someone is waiting for a search: many texts are left to `kb index`, except a few reports.
        """
        waiting = self._waiting()
        if only_few and len(waiting) > FEW_TEXTS:
            reports = [(segment, row, number) for segment, row, number in waiting if number == 0]
            waiting = reports if len(reports) <= FEW_TEXTS else []
        embedding.expect(len(waiting))
        done, due = 0, _FIRST_PUBLISHED
        for start in range(0, len(waiting), _TEXTS_AT_ONCE):
            progress(say("Embedding"), done, len(waiting))
            owners = {
                self._unfinished[segment][0].texts_of(row)[number]: (segment, row)
                for segment, row, number in waiting[start : start + _TEXTS_AT_ONCE]
            }
            for texts, vectors in embedding.embed(list(owners)):
                self._cache.put([text_key(text) for text in texts], vectors)
                self._embedded.update(owners[text] for text in texts)
                done += len(texts)
                if due <= done <= len(waiting) - _FIRST_PUBLISHED:
                    meanwhile()
                    due = 2 * done
                progress(say("Embedding"), done, len(waiting))

    def _write(self, segment: str) -> tuple[str, int, int]:
        """The part with the segment's cached vectors, and how many reports and texts of its live rows have none."""
        if segment not in self._unfinished:
            return self._name(segment), 0, 0
        rows, live = self._unfinished[segment]
        cached, offsets = self._cache.get(rows.text_keys.tolist()), rows.vector_offsets
        missing = np.array([vector is None for vector in cached]) & (rows.text_keys != np.void(NO_TEXT))
        name = self._name(segment, missing.tobytes()) if missing.any() else self._name(segment)
        if not self._parts.is_whole(name, thorough=True):
            blank = np.zeros(self._probes.shape[1], np.float16)
            with self._parts.writing(name) as folder:
                write_vectors(folder, np.array([blank if each is None else each for each in cached]), offsets)
        missing &= live.repeat(np.diff(offsets))
        return name, int(missing[offsets[:-1]].sum()), int(missing.sum())

    def manifest(self) -> Manifest:
        """The keywords with the encoder, and with all the vectors that the cache holds by now."""
        manifest = replace(self._keywords, model=Description.load(self._encoder).model, encoder=self._encoder.name)
        if not manifest.segments or (len(self._unfinished) == len(manifest.segments) and self._cache.is_empty()):
            return manifest
        names, reports, texts = zip(*map(self._write, manifest.segments), strict=True)
        if sum(reports) == manifest.threads:
            return manifest
        neighbours = neighbours_part(self._parts, names, self._device)
        return replace(manifest, vectors=names, neighbours=neighbours, unembedded=sum(reports), waiting=sum(texts))
