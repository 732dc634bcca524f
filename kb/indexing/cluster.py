"""A build's two heavy steps on a Ray cluster. Workers need kb and the model, but no access to the home."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kb.display.catalogue import say
from kb.encoding.probes import PROBES, agrees
from kb.encoding.runtimes import first_line, require_torch
from kb.errors import InputError, KbError
from kb.indexing.rows import Rows, Stored
from kb.indexing.workers import Analyse
from kb.store.arrays import Array

_TEXTS_PER_BLOCK = 256  # what is lost, and done again, when a worker dies


def _boxed(value: object) -> Array:
    """A column with one Python object in it."""
    column = np.empty(1, object)
    column[0] = value
    return column


class _Embed:
    """Runs on a worker, which keeps its model between blocks."""

    def __init__(self, name: str, device: str, probes: Array) -> None:
        require_torch(name)
        from kb.encoding.devices import choose_devices
        from kb.encoding.model import Embedder, load_model

        self._embedder = Embedder(load_model(name), choose_devices(device))
        if not agrees(self._embedder.embed(PROBES, query=True), probes):
            raise KbError(f"A worker's copy of {name} is another model than this machine's")

    def __call__(self, batch: dict[str, Array]) -> dict[str, Array]:
        return {"text": batch["text"], "vector": self._embedder.embed(batch["text"].tolist())}


class RayWorkers:
    def __init__(self, ray: Any, device: str) -> None:
        self._ray, self._device = ray, device

    def analyse(self, analyse: Analyse, chunks: Iterable[Sequence[Stored]], count: int) -> Iterator[Rows]:
        def step(batch: dict[str, Array]) -> dict[str, Array]:
            return {"place": batch["place"], "rows": _boxed(analyse(batch["threads"][0]))}

        blocks = [{"place": place, "threads": chunk} for place, chunk in enumerate(chunks)]
        data = self._ray.data.from_items(blocks, override_num_blocks=len(blocks)).map_batches(step, batch_size=1)
        early, wanted = {}, 0
        for row in data.iter_rows():
            early[int(row["place"])] = row["rows"]
            while wanted in early:
                yield early.pop(wanted)
                wanted += 1

    def embed(self, name: str, probes: Array, texts: Sequence[str]) -> Iterator[tuple[Sequence[str], Array]]:
        """Some of the texts with their vectors, until all are done. `probes` identify the model."""
        resources = self._ray.cluster_resources()
        on_gpus = self._device not in ("cpu", "mps") and resources.get("GPU", 0) >= 1
        blocks = -(-len(texts) // _TEXTS_PER_BLOCK)
        workers = min(blocks, int(resources["GPU" if on_gpus else "CPU"]))
        data = self._ray.data.from_items([{"text": text} for text in texts], override_num_blocks=blocks).map_batches(
            _Embed,
            fn_constructor_args=(name, self._device.partition(":")[0] if on_gpus else "cpu", np.array(probes)),
            batch_size=None,
            compute=self._ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            **({"num_gpus": 1} if on_gpus else {"num_cpus": 1}),
        )
        for batch in data.iter_batches(batch_size=None):
            yield batch["text"].tolist(), np.asarray(batch["vector"])


@contextmanager
def ray_workers(address: str, device: str) -> Iterator[RayWorkers]:
    if address.startswith("ray://"):
        raise InputError(say("Ray Data does not work over ray://; run kb on a node of the cluster with `--ray auto`."))
    try:
        import ray
        import ray.data
    except ImportError:
        raise InputError(say('--ray needs the `ray` extra; run `pip install ".[ray]"` in a clone of kb.')) from None
    is_ours = not ray.is_initialized()
    try:
        if is_ours:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            say(
                "No Ray cluster answers at {address} ({reason}); check `ray status`.",
                address=address,
                reason=first_line(error),
            )
        ) from error
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    try:
        if device.startswith("cuda") and ray.cluster_resources().get("GPU", 0) < 1:
            raise InputError(say("The Ray cluster has no GPU; use --device cpu, or leave it out."))
        with ray.data.DataContext.current(context):
            yield RayWorkers(ray, device)
    except ray.exceptions.RayError as error:
        reason = str(error).strip().rpartition("\n")[2][:200].rstrip(".")
        raise KbError(
            say("The Ray cluster failed ({reason}); what was done is kept, so run `kb index` again.", reason=reason)
        ) from error
    finally:
        if is_ours:
            ray.shutdown()
