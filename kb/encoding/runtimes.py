"""Importing the large native libraries: each needs something done first, or may be missing."""

import os
import sys
import threading
from importlib.util import find_spec
from typing import Any

from kb.display.catalogue import say
from kb.errors import ModelError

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
    """False in the light install."""
    return all(map(find_spec, ("torch", "sentence_transformers")))


def require_torch(model: str) -> None:
    """Call before importing a module that imports torch."""
    if not has_torch():
        raise ModelError(
            say(
                "The light install cannot load the model {model}; `kb pull` a pack, which brings its encoder, "
                "or install kb in full.",
                model=model,
            )
        )
    allow_two_openmp_runtimes()


def first_line(error: BaseException | Warning | None) -> str:
    """A library's message, cut to fit inside one of ours."""
    return str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__
