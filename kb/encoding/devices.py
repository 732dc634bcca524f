"""Importing the large native libraries, and finding which devices can really run the model."""

import logging
import os
import shutil
import sys
import threading
import warnings
from importlib.util import find_spec
from typing import Any

from kb.errors import InputError, ModelError
from kb.language import say

log = logging.getLogger(__name__)

_TRIAL_BYTES = 512 << 20  # room for the default model in half precision, and a small batch
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_import_lock = threading.Lock()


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


def allow_two_openmp_runtimes() -> None:
    """Call before importing FAISS or torch. Each brings its own OpenMP, and on macOS the second aborts the process."""
    if sys.platform == "darwin":
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def has_torch() -> bool:
    """Whether torch and sentence-transformers are there. The light install has neither."""
    return all(map(find_spec, ("torch", "sentence_transformers")))


def require_torch(model: str) -> None:
    """Call before importing a module that imports torch."""
    if not has_torch():
        raise ModelError(
            say(
                "The light install has no PyTorch, which {model} needs on this device or for its architecture; "
                "install kb in full, or use the default model on the CPU.",
                model=model,
            )
        )
    allow_two_openmp_runtimes()


def first_line(error: BaseException | Warning | None) -> str:
    """A library's message, cut to fit inside one of ours."""
    return str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__


def skip(device: str, reason: str) -> None:
    log.warning(say("{device} cannot be used and is skipped ({reason}).", device=device, reason=reason))


def _try_out(device: str) -> None:
    import torch

    room = torch.ones(_TRIAL_BYTES // 2, dtype=torch.float16, device=device)
    square = room[:64].view(8, 8)
    (square @ square).sum().item()  # waits for the card, and so for its errors


def _fault(device: str) -> str | None:
    """Why the device cannot be used. PyTorch also calls a card available that it has no kernels or room for."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            _try_out(device)
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return first_line(error)
    return None


def _cards() -> tuple[list[str], str | None]:
    """The cards that PyTorch counts, or else why it counts none on a machine that has one."""
    import torch

    with warnings.catch_warnings(record=True, action="always") as caught:
        count = torch.cuda.device_count()  # also counts cards whose driver is too old
        torch.cuda.is_available()
    if count:
        return [f"cuda:{number}" for number in range(count)], None
    if caught:
        return [], first_line(caught[0].message)  # type: ignore[arg-type]
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        return [], say("this PyTorch was built without CUDA")
    return [], None


def choose_devices(setting: str) -> list[str]:
    """The usable devices behind a setting: "auto" and "cuda" mean every such card, and "auto" else the CPU."""
    if setting == "cpu":
        return ["cpu"]
    import torch

    cards, why_none = ([], None) if setting == "mps" else _cards()
    present = [*cards, *(["mps"] if torch.backends.mps.is_available() else [])]
    faults = {each: _fault(each) for each in present if setting in ("auto", each, each.partition(":")[0])}
    usable = [device for device, fault in faults.items() if fault is None]
    if not usable and setting != "auto":
        reason = next(iter(faults.values()), why_none) or say("PyTorch does not see it")
        raise InputError(
            say(
                "The device {device} cannot be used ({reason}); use --device cpu, or leave it out.",
                device=setting,
                reason=reason,
            )
        )
    for device, fault in {"cuda": why_none, **faults}.items():
        if fault:
            skip(device, fault)
    return usable or ["cpu"]
