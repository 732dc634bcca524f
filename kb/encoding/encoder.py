"""The query encoder that an index carries with it."""

import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from kb.errors import ModelError
from kb.store.arrays import Array, map_array

GRAPH, SETTINGS = "graph.onnx", "encoder.json"
_MAX_THREADS = 4  # one short text gains nothing from more
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_import_lock = threading.Lock()

# Model-written texts of all lengths. Their vectors tell one model from another, check the export, and stand in for
# the corpus's mean vector while a home is small.
PROBES = (
    "Training stops after a few steps\nRuntimeError: CUDA out of memory. Tried to allocate more than is free",
    "安装之后导入失败\nImportError: libcudart.so: cannot open shared object file",
    "crash",
    "How do I change the default port of the development server?",
    "如何在多张显卡上做推理？文档里没有找到示例。",
    "Build fails on Windows\nerror C2039: 'min' is not a member of 'std'",
    "页面滚动时图片闪烁，只在安卓手机上出现",
    "Feature request: let the settings be read from environment variables",
    "TypeError: Cannot read properties of undefined (reading 'length')",
    "导出的模型结果和训练时不一致，精度下降很多",
    "The documentation of the sort option is out of date",
    "java.lang.NullPointerException when the list is empty",
    "升级到新版本以后登录一直超时 😕",
    "panic: runtime error: index out of range [3] with length 3",
    "Memory grows with every request until the process is killed. " * 12,
    "数据集的标注格式应该是什么样的？" * 12,
)


class Encoder(Protocol):
    def embed(self, texts: Sequence[str], *, query: bool = False) -> Array:
        """Unit vectors in float32, one row for each text."""


def agrees(vectors: Array, probes: Array, cosine: float = 0.99) -> bool:
    """Whether two sets of probe vectors come from one model. The default allows for half precision."""
    return vectors.shape == probes.shape and bool((vectors * probes).sum(axis=1).min() >= cosine)


def model_changed(name: str) -> ModelError:
    return ModelError(f"The model {name} is no longer the one that built this index; run `kb index --rebuild`.")


def onnx_runtime() -> Any:
    """The module, without the usage reports that it would send to its maker. It reads the setting only on import."""
    with _import_lock:
        was_unset = _NO_TELEMETRY not in os.environ
        os.environ.setdefault(_NO_TELEMETRY, "1")
        try:
            import onnxruntime
        finally:
            if was_unset:
                del os.environ[_NO_TELEMETRY]
    return onnxruntime


class OnnxEncoder:
    def __init__(self, folder: Path) -> None:
        from kb.encoding.tokenizer import QuickTokenizer

        onnxruntime = onnx_runtime()
        self._prompts = json.loads((folder / SETTINGS).read_bytes())["prompts"]
        self._tokenizer = QuickTokenizer(folder)
        self._table = map_array(folder, "tokens")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = min(_MAX_THREADS, os.cpu_count() or 1)
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(str(folder / GRAPH), options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Array:
        prompt = self._prompts["query" if query else "document"]
        return np.stack([self._embed_one(prompt + text) for text in texts])

    def _embed_one(self, text: str) -> Array:
        ids = np.array([self._tokenizer.ids(text.strip())], np.int64)
        inputs = {"ids": ids, "rows": self._table[ids].astype(np.float32), "mask": np.ones_like(ids)}
        vector = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        return np.asarray(vector / np.linalg.norm(vector))


class TorchEncoder:
    """For a model that does not export."""

    def __init__(self, folder: Path) -> None:
        from kb.encoding.model import Embedder, load_model

        name = json.loads((folder / SETTINGS).read_bytes())["model"]
        self._embedder = Embedder(load_model(name), "cpu")
        self._lock = threading.Lock()
        if not agrees(self.embed(PROBES, query=True), map_array(folder, "probes")):
            raise model_changed(name)

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Array:
        with self._lock:
            return self._embedder.embed(texts, query=query)


def open_encoder(folder: Path) -> Encoder:
    return OnnxEncoder(folder) if (folder / GRAPH).exists() else TorchEncoder(folder)
