"""Turning evidence into a score and a confidence."""

from kb.indexing.arrays import Array
from kb.ranking.features import Evidence
from kb.store import Store

CONFIDENT = 0.6


class Weights:
    def judge(self, evidence: Evidence) -> tuple[Array, Array]:
        return 10 * evidence.values[:, 0], evidence.values[:, 0].clip(0, 1)

    def explain(self, evidence: Evidence, place: int) -> dict[str, float]:
        return {"similarity": round(10 * float(evidence.values[place, 0]), 2)}


def load_weights(store: Store, model: str | None) -> Weights:
    return Weights()
