"""Exporting the model as the query encoder, which needs no torch and loads in a fraction of the time."""

import errno
import io
import json
import logging
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kb.encoding.encoder import GRAPH, PROBES, SETTINGS, OnnxEncoder, agrees, onnx_runtime
from kb.encoding.model import prompt_of
from kb.encoding.tokenizer import save_tokenizer
from kb.store.arrays import save_arrays

log = logging.getLogger(__name__)

_NEARLY_FULL_BYTES = 20_000_000


class _GivenRows(torch.nn.Module):  # type: ignore[misc]
    """Stands in for the token table, most of the model: the encoder reads the rows it needs from a mapped file."""

    rows: Any

    def forward(self, ids: Any) -> Any:
        return self.rows


class _Graph(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, given: _GivenRows, prompt_features: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.given, self.prompt_features = model, given, prompt_features

    def forward(self, ids: Any, rows: Any, mask: Any) -> Any:
        self.given.rows = rows
        features = {**self.prompt_features, "input_ids": ids, "attention_mask": mask}
        return self.model(features)["sentence_embedding"]


def _trace(model: Any, table: Any) -> bytes:
    transformer = model[0].auto_model
    features = model.preprocess([PROBES[0]], prompt=prompt_of(model, query=True) or None)
    ids, given, graph = features["input_ids"], _GivenRows(), io.BytesIO()
    wrapper = _Graph(model, given, {name: value for name, value in features.items() if not torch.is_tensor(value)})
    transformer.set_input_embeddings(given)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            names = ["ids", "rows", "mask"]
            torch.onnx.export(
                wrapper.eval(),
                (ids, table(ids), features["attention_mask"]),
                graph,
                input_names=names,
                output_names=["vector"],
                dynamic_axes={name: {1: "tokens"} for name in names},
                opset_version=18,
                dynamo=False,
            )
    finally:
        transformer.set_input_embeddings(table)
    return graph.getvalue()


def _export(folder: Path, model: Any) -> None:
    onnxruntime = onnx_runtime()
    table = model[0].auto_model.get_input_embeddings()
    with torch.no_grad():
        save_arrays(folder, {"tokens": table(torch.arange(table.num_embeddings)).half().numpy()})
    save_tokenizer(folder, model.tokenizer.backend_tokenizer, model.max_seq_length)
    # Optimised here once, so that loading need not; only in ways that suit every processor. The weights go in a file
    # of their own, which is mapped instead of read.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / GRAPH)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights.bin")
    onnxruntime.InferenceSession(_trace(model, table), options, providers=["CPUExecutionProvider"])


def write_encoder(folder: Path, model: Any, name: str) -> None:
    """Write the encoder part. If the export fails or disagrees with the model, queries go through torch instead."""
    prompts = {"query": prompt_of(model, query=True), "document": prompt_of(model, query=False)}
    (folder / SETTINGS).write_text(json.dumps({"model": name, "prompts": prompts}), encoding="utf-8")
    probes = probe_vectors(model)
    try:
        _export(folder, model)
        if not agrees(OnnxEncoder(folder).embed(PROBES, query=True), probes, 0.9995):
            raise ValueError("its vectors differ from the model's")
    except OSError:
        raise
    except Exception as error:  # exporters raise anything, also for a full disk
        if shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder)) from error
        reason = str(error).partition("\n")[0][:160]
        log.warning("The model does not export to ONNX (%s), so each search will start slowly.", reason)
        for path in folder.iterdir():
            if path.name != SETTINGS:
                path.unlink()
    save_arrays(folder, {"probes": probes})


def probe_vectors(model: Any) -> Any:
    """The model's own vectors for the probe texts: its fingerprint."""
    prompt = prompt_of(model, query=True)
    vectors = model.encode(list(PROBES), prompt=prompt, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float32)
