"""Giving each segment its vectors, from the cache where possible."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kb.encoding.encoder import GRAPH, OnnxEncoder, agrees, model_changed
from kb.home import Home
from kb.indexing.cache import VectorCache
from kb.indexing.manifest import Manifest
from kb.indexing.parts import Parts
from kb.indexing.segment import Segment
from kb.indexing.vectors import write_vectors
from kb.indexing.workers import Workers
from kb.results import Progress
from kb.store.arrays import Array, map_array

_LAYOUT = 1  # of the encoder and vector parts
_ONNX_UP_TO_TEXTS = 150  # the query encoder finishes this many before torch has started


def _part_name(kind: str, *sources: str | bytes) -> str:
    return f"{kind}-{hashlib.sha256(ascii([_LAYOUT, *sources]).encode()).hexdigest()[:16]}"


class VectorBuilder:
    def __init__(
        self, home: Home, cache: VectorCache, model: str, device: str, workers: Workers, progress: Progress
    ) -> None:
        self.embedded = 0
        self._parts = Parts(home.index)
        self._cache, self._name, self._device, self._workers, self._progress = cache, model, device, workers, progress

    @cached_property
    def _loaded(self) -> tuple[Any, Array]:
        """The model and its probe vectors."""
        self._progress("Loading the model", 0, None)
        from kb.encoding.export import probe_vectors
        from kb.encoding.model import choose_devices, load_model

        choose_devices(self._device)
        model = load_model(self._name)
        return model, probe_vectors(model)

    def _encoder_name(self) -> str | None:
        """Named by the model's probe vectors, so that other weights under the same name are another encoder."""
        probes = self._cache.probes()
        return None if probes is None else _part_name("encoder", self._name, probes.tobytes())

    def has_encoder(self) -> bool:
        name = self._encoder_name()
        return name is not None and self._parts.is_whole(name, thorough=True)

    def prepare_encoder(self, *, afresh: bool) -> str:
        """The encoder part's name; the part is written if needed."""
        if afresh or not self.has_encoder():
            model, probes = self._loaded
            known = self._cache.probes()
            if known is None or not agrees(probes, known):
                self._cache.restart(probes)
            if not self.has_encoder():
                from kb.encoding.export import write_encoder

                self._progress("Preparing the query encoder", 0, None)
                with self._parts.writing(str(self._encoder_name())) as folder:
                    write_encoder(folder, model, self._name)
        return str(self._encoder_name())

    def _texts(self, segment: str) -> list[str]:
        rows = Segment(self._parts.path(segment)).rows
        return [rows.text(row) for row in range(len(rows))]

    def _missing(self, segment: str) -> list[str]:
        texts = list(dict.fromkeys(self._texts(segment)))
        return [text for text, vector in zip(texts, self._cache.get(texts), strict=True) if vector is None]

    def _embed(self, encoder: str, texts: Sequence[str], is_few: bool) -> Iterator[tuple[Sequence[str], Array]]:
        folder = self._parts.path(encoder)
        if is_few and (folder / GRAPH).exists():
            yield texts, OnnxEncoder(folder).embed(texts)
            return
        model, probes = self._loaded
        if not agrees(probes, map_array(folder, "probes")):
            raise model_changed(self._name)
        yield from self._workers.embed(model, self._name, probes, texts)

    def complete(self, keywords: Manifest, encoder: str) -> Manifest:
        """`keywords` with the vectors of all its segments. Each round of vectors is in the cache before the next."""
        names = {segment: _part_name("vectors", segment, encoder) for segment in keywords.segments}
        lacking = [segment for segment, name in names.items() if not self._parts.is_whole(name, thorough=True)]
        total = sum(len(self._missing(segment)) for segment in lacking)
        for segment in lacking:
            if missing := self._missing(segment):
                for texts, vectors in self._embed(encoder, missing, total <= _ONNX_UP_TO_TEXTS):
                    self._cache.put(texts, vectors)
                    self.embedded += len(texts)
                    self._progress("Embedding", self.embedded, total)
            with self._parts.writing(names[segment]) as folder:
                write_vectors(folder, np.array(self._cache.get(self._texts(segment))), self._device)
        if self.embedded:
            self._progress("Embedding", total, total)  # texts that segments share were counted twice
        return replace(keywords, model=self._name, encoder=encoder, vectors=tuple(names.values()))
