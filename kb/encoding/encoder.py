"""The encoder that an index carries with it. It embeds both queries and threads, offline and without torch."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from kb.arrays import Array, map_array
from kb.encoding.devices import onnx_runtime, require_torch
from kb.encoding.origin import PROBES, Description, agrees, model_changed

GRAPH, WEIGHTS = "graph.onnx", "weights.bin"
LAYOUT = 3  # of an encoder's folder. Older ones give the same vectors, but more slowly
_THREADS_PER_QUERY = 4  # one short text gains nothing from more
_TEXTS_PER_ROUND = 1024  # enough for many of them to be equally long
_TOKENS_PER_BATCH = 320  # enough to pay for reading the weights, and few enough to stay in the processor's cache

# A batch maps the place of each text to its token ids, and after the run to its vector.
_Batch = dict[int, list[int]]
_Embedded = dict[int, Array]
T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start the work in a thread of its own. A pool would refuse it once the program's main thread has ended."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run).start()
    return future


class Encoder(Protocol):
    def embed(self, texts: Sequence[str], *, query: bool = False) -> Array:
        """Unit vectors in float32, one row for each text."""

    def start_query(self, text: str) -> Future[Array]:
        """Embed one query in the background, and leave the caller a core to go on with."""

    def rounds(self, texts: Sequence[str]) -> Iterator[Array]:
        """The vectors of many threads' texts, in order and some at a time, with all of the device's power."""


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def start_session(
    graph: str | bytes,
    *,
    threads: int,
    laid_out: bool = True,
    optimise: bool = False,
    save_as: tuple[Path, str] | None = None,
) -> Any:
    """A session on the CPU. `save_as` is a path for the graph, and the name of a file beside it for the weights."""
    onnxruntime = onnx_runtime()
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level = 4
    # Only an export optimises, so that loading need not, and only in ways that suit every processor.
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if optimise else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.disable_prepacking", "0" if laid_out else "1")
    if save_as:
        options.optimized_model_filepath = str(save_as[0])
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", save_as[1])
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxEncoder:
    def __init__(self, folder: Path) -> None:
        from kb.encoding.tokenizer import QuickTokenizer

        self._graph = str(folder / GRAPH)
        self._prompts = Description.load(folder).prompts
        self._tokenizer = QuickTokenizer(folder)
        self._table = map_array(folder, "tokens")
        self._scales = map_array(folder, "token_scales") if self._table.dtype == np.int8 else None
        # Laying the weights out for the processor takes as long as it saves in many queries, and `kb search` has one.
        self._threads, self._calls = max(1, min(_THREADS_PER_QUERY, _cores() - 1)), itertools.count()
        self._session = start_session(self._graph, threads=self._threads, laid_out=False)
        shapes = {each.name: each.shape for each in self._session.get_inputs()}
        self._input_names, self._takes_batches = list(shapes), shapes["rows"][0] != 1

    @cached_property
    def _one_core_session(self) -> Any:
        return start_session(self._graph, threads=1)

    def close(self) -> None:
        """Let go of the files: Windows neither renames nor deletes a folder that has one open."""
        self._tokenizer.close()
        vars(self).clear()

    def _query_session(self) -> Any:
        if next(self._calls) == 1:
            self._session = start_session(self._graph, threads=self._threads)
        return self._session

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Array:
        session, batches = self._query_session(), self._batches(texts, "query" if query else "document")
        return _in_order([self._run(session, batch) for batch in batches])

    def start_query(self, text: str) -> Future[Array]:
        # The inputs are made here, since the other thread would have to wait for Python's lock to make them.
        [batch] = self._batches([text], "query")
        session, inputs = self._query_session(), self._inputs(batch)
        return in_background(lambda: _unit_vectors(session, inputs)[0])

    def rounds(self, texts: Sequence[str]) -> Iterator[Array]:
        """Each core runs its own batches, which is quicker than sharing one. The next round is tokenized meanwhile."""
        import loky  # counts the cores that a container allows

        session, pool = self._one_core_session, ThreadPoolExecutor(loky.cpu_count())
        self._tokenizer.expect(len(texts))
        running: list[Future[_Embedded]] = []
        try:
            for start in range(0, len(texts), _TEXTS_PER_ROUND):
                batches = self._batches(texts[start : start + _TEXTS_PER_ROUND], "document")
                earlier, running = running, [pool.submit(self._run, session, batch) for batch in batches]
                if earlier:
                    yield _in_order([each.result() for each in earlier])
            if running:
                yield _in_order([each.result() for each in running])
        finally:
            pool.shutdown(cancel_futures=True)

    def _batches(self, texts: Sequence[str], prompt: str) -> Iterator[_Batch]:
        """Batches of equally long texts, each given as soon as it is full."""
        filling: dict[int, _Batch] = {}
        for place, text in enumerate(texts):
            ids = self._tokenizer.ids((self._prompts[prompt] + text).strip())
            batch = filling.setdefault(len(ids), {})
            batch[place] = ids
            if not self._takes_batches or (len(batch) + 1) * len(ids) > _TOKENS_PER_BATCH:
                yield filling.pop(len(ids))
        yield from filling.values()

    def _inputs(self, batch: _Batch) -> dict[str, Array]:
        ids = np.array(list(batch.values()), np.int64)
        rows = self._table[ids].astype(np.float32)
        if self._scales is not None:
            rows *= self._scales[ids]
        inputs: dict[str, Array] = {"ids": ids, "rows": rows, "mask": np.ones_like(ids)}
        return {name: inputs[name] for name in self._input_names}

    def _run(self, session: Any, batch: _Batch) -> _Embedded:
        return dict(zip(batch, _unit_vectors(session, self._inputs(batch)), strict=True))


def _unit_vectors(session: Any, inputs: dict[str, Array]) -> Array:
    vectors = session.run(None, inputs)[0]
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _in_order(batches: Sequence[_Embedded]) -> Array:
    vectors = {place: vector for batch in batches for place, vector in batch.items()}
    return np.stack([vectors[place] for place in range(len(vectors))])


class TorchEncoder:
    """The encoder of a model that does not export to ONNX. It loads the model itself."""

    def __init__(self, folder: Path) -> None:
        name = Description.load(folder).model
        require_torch(name)
        from kb.encoding.model import Embedder, load_model

        self._embedder = Embedder(load_model(name, download=False), ["cpu"])
        self._lock = threading.Lock()
        if not agrees(self.embed(PROBES, query=True), map_array(folder, "probes")):
            raise model_changed(name)

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Array:
        with self._lock:
            return self._embedder.embed(texts, query=query)

    def start_query(self, text: str) -> Future[Array]:
        return in_background(lambda: self.embed([text], query=True)[0])

    def rounds(self, texts: Sequence[str]) -> Iterator[Array]:
        return self._embedder.rounds(texts)


def open_encoder(folder: Path) -> Encoder:
    return OnnxEncoder(folder) if (folder / GRAPH).exists() else TorchEncoder(folder)


class LoadingEncoder:
    """An encoder that loads in the background, while a cold search imports the rest of what it needs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.loaded = in_background(lambda: open_encoder(folder))

    def serves(self, folder: Path) -> bool:
        """Whether it is the encoder in that folder, and has not failed to load."""
        return folder == self.folder and not (self.loaded.done() and self.loaded.exception())
