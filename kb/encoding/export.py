"""Exporting a model as a home's encoder, which needs no torch and loads in a fraction of the time."""

import errno
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from kb.arrays import Array, save_arrays
from kb.encoding.devices import first_line
from kb.encoding.encoder import GRAPH, LAYOUT, WEIGHTS, OnnxEncoder, start_session
from kb.encoding.modernbert import Graph, ModernBert, levels_for
from kb.encoding.origin import PROBES, Description, agrees, prompts_of
from kb.encoding.tokenizer import save_tokenizer
from kb.errors import ModelError
from kb.language import say

log = logging.getLogger(__name__)

_NEARLY_FULL_BYTES = 20_000_000
_EIGHT_BIT_COSINE, _FLOAT_COSINE = 0.997, 0.9995  # the least agreement with the model on any probe text


class Export(Protocol):
    probes: Array  # the model's own vectors for the probe texts: its fingerprint

    def write(self, folder: Path, name: str, files: str) -> None:
        """Write the quickest encoder that agrees with the model. `files` is the model's `files_stamp`."""


def _save_graph(folder: Path, graph: bytes, *, optimise: bool = False) -> None:
    """The weights go in a file of their own, which is mapped instead of read."""
    start_session(graph, threads=1, laid_out=False, optimise=optimise, save_as=(folder / GRAPH, WEIGHTS))


def _attempt(write: Callable[[Path], None], folder: Path, probes: Array, cosine: float) -> Exception | None:
    """What went wrong, if the export fails or disagrees with the model. Its files are then gone again."""
    before = set(folder.iterdir())
    try:
        write(folder)
        with closing(OnnxEncoder(folder)) as encoder:
            if not agrees(encoder.embed(PROBES, query=True), probes, cosine):
                raise ValueError("its vectors differ from the model's")
    except (OSError, ModelError):
        raise
    except Exception as error:  # exporters raise anything, also for a full disk
        if shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder)) from error
        for path in set(folder.iterdir()) - before:
            path.unlink()
        return error
    return None


def _describe(folder: Path, description: Description, probes: Array) -> Description:
    save_arrays(folder, {"probes": probes})
    description.save(folder)
    return description


def _warn_of_torch(error: Exception) -> None:
    reason = first_line(error)
    log.warning(say("The model does not export to ONNX ({reason}), so each search will start slowly.", reason=reason))


class DirectExport:
    """The export of a ModernBERT, from its files. All that it needs is computed from them, so it suits any revision."""

    def __init__(self, model: ModernBert) -> None:
        self._model = model
        exact = Graph(model)
        session = start_session(exact.serialized(*exact.linear_inputs.values()), threads=1, laid_out=False)
        runs = [session.run(None, {"rows": model.rows_of(text)}) for text in PROBES]
        vectors, *inputs = (np.vstack([each[0] for each in outputs]) for outputs in zip(*runs, strict=True))
        self.probes: Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        seen = zip(exact.linear_inputs, inputs, strict=True)
        self._levels = {linear: levels_for(values, model.weight(linear)) for linear, values in seen}

    def write(self, folder: Path, name: str, files: str) -> None:
        description = _describe(folder, Description(name, self._model.prompts, LAYOUT, files=files), self.probes)
        save_tokenizer(folder, self._model.tokenizer, self._model.max_tokens)
        if not _attempt(self._in_eight_bits, folder, self.probes, _EIGHT_BIT_COSINE):
            replace(description, is_eight_bit=True).save(folder)
        elif error := _attempt(self._in_floats, folder, self.probes, _FLOAT_COSINE):
            _warn_of_torch(error)

    def _in_eight_bits(self, folder: Path) -> None:
        tokens, scales = [], []
        for rows in self._model.token_rows():
            scales.append(np.abs(rows).max(axis=1, keepdims=True).clip(1e-12) / 127)
            tokens.append(np.round(rows / scales[-1]).astype(np.int8))
        save_arrays(folder, {"tokens": np.concatenate(tokens), "token_scales": np.concatenate(scales)})
        _save_graph(folder, Graph(self._model, self._levels).serialized())

    def _in_floats(self, folder: Path) -> None:
        save_arrays(folder, {"tokens": np.concatenate([rows.astype(np.float16) for rows in self._model.token_rows()])})
        _save_graph(folder, Graph(self._model).serialized())


class TracedExport:
    """The export of any model that sentence-transformers has loaded. If it cannot be traced, torch has to run it."""

    def __init__(self, model: Any, probes: Array) -> None:
        self._model, self.probes = model, probes

    def write(self, folder: Path, name: str, files: str) -> None:
        _describe(folder, Description(name, prompts_of(self._model.prompts), LAYOUT, files=files), self.probes)
        if error := _attempt(self._traced, folder, self.probes, _FLOAT_COSINE):
            _warn_of_torch(error)

    def _traced(self, folder: Path) -> None:
        from kb.encoding import tracing

        save_tokenizer(folder, self._model.tokenizer.backend_tokenizer, self._model.max_seq_length)
        save_arrays(folder, {"tokens": tracing.token_rows(self._model).astype(np.float16)})
        _save_graph(folder, tracing.trace(self._model), optimise=True)
