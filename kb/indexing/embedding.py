"""Choosing what embeds a build's texts: the home's own encoder, torch on the best devices, or a Ray cluster."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kb.display.catalogue import say
from kb.encoding.encoder import Encoder, open_encoder
from kb.encoding.origin import Description, is_on_disk
from kb.encoding.probes import EXACT, agrees, model_changed
from kb.encoding.runtimes import has_torch, require_torch
from kb.errors import ModelError
from kb.indexing.encoders import ModelSource
from kb.store.arrays import Array, map_array

if TYPE_CHECKING:
    from kb.indexing.cluster import RayWorkers

log = logging.getLogger(__name__)

_FEW_TEXTS = 150  # any encoder has done these before torch or a cluster has started
_GPU_FROM_TEXTS = 1_500  # for fewer, the 8-bit encoder is done before a GPU has the model


class Embedding:
    def __init__(self, folder: Path, source: ModelSource | None, device: str, cluster: "RayWorkers | None") -> None:
        """Without a `source`, only the encoder in `folder` is used."""
        self.devices: list[str] = []  # that have embedded something
        self._folder, self._source, self._device, self._cluster = folder, source, device, cluster
        self._count = 0

    def expect(self, count: int) -> None:
        """How many texts will come in all."""
        self._count = count

    @cached_property
    def _own(self) -> Encoder:
        return open_encoder(self._folder)

    @cached_property
    def _torch(self) -> tuple[Encoder, list[str]] | None:
        """The model itself and its devices, where that is quicker than the home's encoder or was asked for."""
        source, is_eight_bit = self._source, Description.load(self._folder).is_eight_bit
        if source is None:
            return None
        if self._device in ("auto", "cpu"):
            suffices = is_eight_bit and (self._device == "cpu" or self._count < _GPU_FROM_TEXTS)
            if suffices or self._count <= _FEW_TEXTS or not has_torch():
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
        self, encoder: Encoder, devices: list[str], texts: Sequence[str]
    ) -> Iterator[tuple[Sequence[str], Array]]:
        done = 0
        for vectors in encoder.rounds(texts):
            self.devices += [device for device in devices if device not in self.devices]
            yield texts[done : done + len(vectors)], vectors
            done += len(vectors)

    def embed(self, texts: Sequence[str]) -> Iterator[tuple[Sequence[str], Array]]:
        """Some of the texts with their vectors, until all are done."""
        if self._cluster and self._source and (self._count > _FEW_TEXTS or self._device not in ("auto", "cpu")):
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
