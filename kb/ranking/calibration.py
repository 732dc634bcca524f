"""Which weights a search uses. Weights belong to the encoder that they were fitted for."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kb.display.catalogue import say
from kb.ranking.scorer import Weights
from kb.results import Note
from kb.store import Store
from kb.store.arrays import Array

SHIPPED = Path(__file__).with_name("weights.json")
TUNED = "tuned"  # the store's records of `kb tune`, by `weights_name`
_TOLERANCE = 0.01  # on a vector's component: more than rounding moves it, less than training does


def weights_name(model: str | None) -> str:
    """`model` is None for a search by keywords only."""
    return model or "keywords"


def fingerprint(probes: Array | None) -> list[float]:
    """A few numbers that tell one encoder from another, under whatever name. None of them for keywords alone."""
    return [] if probes is None else [round(float(value), 4) for value in probes[:4, :6].ravel()]


def _is_for(values: dict[str, Any], encoder: list[float]) -> bool:
    fitted_for = values.get("encoder", [])
    return len(fitted_for) == len(encoder) and np.allclose(fitted_for, encoder, rtol=0, atol=_TOLERANCE)


@cache
def _shipped(has_vectors: bool) -> dict[str, Any]:
    return dict(json.loads(SHIPPED.read_bytes())["vectors" if has_vectors else "keywords"])


@cache
def shipped_weights(has_vectors: bool) -> Weights:
    return Weights.from_dict(_shipped(has_vectors))


def load_weights(store: Store, model: str | None, encoder: list[float], notes: list[Note]) -> Weights:
    """The home's own if they fit, else the shipped ones. What a reader should know of them is added to `notes`."""
    if tuned := store.record(TUNED, weights_name(model)):
        if Weights.can_read(tuned) and _is_for(tuned, encoder):
            return Weights.from_dict(tuned)
        message = say(
            "The weights from `kb tune` were fitted for another release or model and are set aside; "
            "run `kb tune` again, or `kb tune --reset`."
        )
        notes.append(Note("tuning_set_aside", message))
    if not _is_for(_shipped(model is not None), encoder):
        message = say(
            "Grades are not calibrated for the model {model}, so the bot stays silent; `kb tune` calibrates them.",
            model=model,
        )
        notes.append(Note("uncalibrated", message))
    return shipped_weights(model is not None)
