"""The sentence-transformers model, run for throughput on whatever device there is."""

import copy
import queue
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kb.errors import InputError, ModelError
from kb.store.arrays import Array

MAX_TOKENS = 96  # of a condensed text: ranks as well as 256 raw tokens
_TOKENS_PER_BATCH = {"cpu": 1024, "mps": 8192, "cuda": 65_536}  # on a CPU, what stays in its cache
_TEXTS_PER_ROUND = {"cpu": 512, "mps": 2048, "cuda": 4096}  # sorted by length, embedded and saved together


def choose_devices(device: str) -> list[str]:
    """The devices behind a setting: "auto" and "cuda" mean every visible GPU."""
    kind, _, number = device.partition(":")
    gpus = [f"cuda:{each}" for each in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    has_mps = torch.backends.mps.is_available()
    if kind == "auto":
        return gpus or ["mps" if has_mps else "cpu"]
    if kind == "cuda" and gpus and (not number or device in gpus):
        return [device] if number else gpus
    if kind == "cpu" or (kind == "mps" and has_mps):
        return [kind]
    raise InputError(f"The device {device!r} is not available to PyTorch here; use --device cpu, or leave it out.")


def _precision(kind: str) -> Any:
    if kind == "cuda":
        return torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    has_bfloat16 = kind == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if has_bfloat16 else torch.float32


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    from transformers.utils import logging

    was_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_on:
            logging.enable_progress_bar()


def load_model(name: str) -> Any:
    """The model on the CPU in float32, from a folder, the download cache or the hub."""
    from sentence_transformers import SentenceTransformer

    place = str(Path(name).expanduser()) if name.startswith("~") else name
    failure: Exception | None = None
    for offline in (True, False):  # a cached model needs no network
        try:
            with _no_progress_bars():
                model = SentenceTransformer(
                    place, device="cpu", local_files_only=offline, model_kwargs={"dtype": torch.float32}
                )
            model.max_seq_length = min(MAX_TOKENS, model.max_seq_length or MAX_TOKENS)
            return model.eval()
        except Exception as error:  # the hub, HTTP, JSON and tensor libraries share no base class
            failure = error
    reason = str(failure).strip().partition("\n")[0][:160].rstrip(".")
    raise ModelError(
        f"The model {name} could not be loaded ({reason}); set HF_ENDPOINT to a mirror such as "
        "https://hf-mirror.com, or download it and run `kb index --model FOLDER`."
    ) from failure


def prompt_of(model: Any, *, query: bool) -> str:
    """The prefix that the model was trained to expect."""
    names = ("query",) if query else ("document", "passage", "corpus")
    return next((model.prompts[name] for name in names if model.prompts.get(name)), "")


class Embedder:
    def __init__(self, model: Any, device: str = "auto") -> None:
        """Takes over `model`, and changes its precision."""
        self.devices = choose_devices(device)
        kind = self.devices[0].partition(":")[0]
        self._model = model
        self._budget = _TOKENS_PER_BATCH[kind]
        self._round = _TEXTS_PER_ROUND[kind]
        self._free: queue.SimpleQueue[tuple[Any, str]] = queue.SimpleQueue()
        for each in reversed(self.devices):
            replica = model if each == self.devices[0] else copy.deepcopy(model)
            for weights in replica.parameters():  # not the buffers: position tables need their precision
                weights.data = weights.data.to(_precision(kind))
            self._free.put((replica.to(each), each))

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Array:
        return self._embed_prepared(self._prepare(texts, query))

    def rounds(self, texts: Sequence[str]) -> Iterator[Array]:
        """The texts' vectors in order, some at a time. The next ones are tokenized while the devices work."""
        with ThreadPoolExecutor(1) as tokenizing, ThreadPoolExecutor(len(self.devices)) as running:
            waiting: deque[Any] = deque()
            try:
                for start in range(0, len(texts), self._round):
                    prepared = tokenizing.submit(self._prepare, texts[start : start + self._round], False)
                    waiting.append(running.submit(lambda ready: self._embed_prepared(ready.result()), prepared))
                    if len(waiting) > len(self.devices) + 1:
                        yield waiting.popleft().result()
                while waiting:
                    yield waiting.popleft().result()
            finally:
                running.shutdown(cancel_futures=True)

    def _prepare(self, texts: Sequence[str], query: bool) -> dict[str, Any]:
        return dict(self._model.preprocess(list(texts), prompt=prompt_of(self._model, query=query) or None))

    def _embed_prepared(self, features: dict[str, Any]) -> Array:
        model, device = self._free.get()
        try:
            with torch.inference_mode():
                vectors = self._run(model, device, features)
                vectors = torch.nn.functional.normalize(vectors.float(), dim=1).cpu().numpy()
        except torch.OutOfMemoryError:
            raise ModelError(f"{device} has too little free memory for the model; use --device cpu.") from None
        finally:
            self._free.put((model, device))
        if not np.isfinite(vectors).all():
            raise ModelError(f"The model overflows in half precision on {device}; use --device cpu.")
        return np.asarray(vectors)

    def _run(self, model: Any, device: str, features: dict[str, Any]) -> Any:
        mask = features.get("attention_mask")
        features = {name: value.to(device) if torch.is_tensor(value) else value for name, value in features.items()}
        if mask is None:  # a model without attention has no padding to save
            return model(features)["sentence_embedding"]
        # Up to the last real token, which is right whichever side is padded.
        lengths, order = (mask * torch.arange(1, mask.shape[1] + 1)).amax(1).sort(descending=True)
        order, start, pieces = order.to(device), 0, []
        while start < len(order):
            width = int(lengths[start])
            rows = order[start : start + max(1, self._budget // width)]
            batch = {name: value[rows, :width] if torch.is_tensor(value) else value for name, value in features.items()}
            try:
                pieces.append(model(batch)["sentence_embedding"].clone())
                start += len(rows)
            except torch.OutOfMemoryError:
                if len(rows) == 1:
                    raise
                self._budget = len(rows) * width // 2
        return torch.cat(pieces)[order.argsort()]
