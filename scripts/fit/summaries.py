"""Fit the weights that choose a comment's summary, and score them with each tracker left out.

    python -m scripts.fit.summaries EXPORTS

scripts/labels/summaries.tsv is model-labelled: for a comment, the stretches of its own words that a reader most needs
in order to know what to do, the most essential first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import optimize, sparse, special

from kb.answers.model import Terms, fitted_model
from kb.answers.summary import WEIGHTS_FILE, Piece, chosen_pieces, describe, pieces_of
from kb.arrays import Array
from kb.text.replies import own_words
from scripts.fit.fix_examples import TRACKERS, labelled_threads
from scripts.homes import LABELS, arguments

MIN_PIECES = 6  # that hold a term, for it to get a weight
PENALTY = 1.0
LESSER_TARGET = 0.6  # for an essential piece that is not the most essential


@dataclass
class Example:
    tracker: str
    body: str
    pieces: list[Piece]
    essential: list[int]  # where each such stretch starts
    rows: Array
    terms: Terms

    def target(self, piece: Piece) -> float:
        inside = [piece.start <= start < piece.end for start in self.essential]
        return 1.0 if any(inside[:1]) else LESSER_TARGET * any(inside)


def read_examples(exports: Path) -> list[Example]:
    lines = (LABELS / "summaries.tsv").read_text(encoding="utf-8").splitlines()[1:]
    labels = dict(line.split("\t") for line in lines)
    examples = []
    for tracker in TRACKERS:
        for comment in (each for thread in labelled_threads(exports, tracker) for each in thread.comments):
            if comment.url in labels and (pieces := pieces_of(body := own_words(comment.body).strip())):
                starts = [int(each.split("-")[0]) for each in labels[comment.url].split() if each != "-"]
                examples.append(Example(tracker, body, pieces, starts, *describe(body, pieces, fitted_model())))
    return examples


def fit(examples: Sequence[Example]) -> dict[str, Array]:
    starts = np.cumsum([0, *(len(each.pieces) for each in examples)])
    numbers = np.vstack([each.rows for each in examples])
    terms = np.concatenate([each.terms.numbers for each in examples])
    owners = np.concatenate([each.terms.owners + start for each, start in zip(examples, starts, strict=False)])
    distinct, columns, counts = np.unique(terms, return_inverse=True, return_counts=True)
    by_term = sparse.csc_array((np.bincount(owners)[owners] ** -0.5, (owners, columns)))[:, counts >= MIN_PIECES]
    rows = sparse.hstack([numbers, by_term]).tocsr()
    targets = np.array([each.target(piece) for each in examples for piece in each.pieces])

    def loss(weights: Array) -> tuple[float, Array]:
        odds = rows @ weights
        value = (np.logaddexp(0, odds) - targets * odds).sum() + PENALTY * weights @ weights / 2
        return value, rows.T @ (special.expit(odds) - targets) + PENALTY * weights

    found = optimize.minimize(loss, np.zeros(rows.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 200})
    by_number, of_terms = np.split(found.x.astype(np.float32), [numbers.shape[1]])
    return {"by_number": by_number, "terms": distinct[counts >= MIN_PIECES], "by_term": of_terms}


def main() -> None:
    examples = read_examples(arguments(__doc__).parse_args().exports)
    for tracker in dict.fromkeys(each.tracker for each in examples):
        weights = fit([each for each in examples if each.tracker != tracker])
        held = [each for each in examples if each.tracker == tracker and each.essential]
        chosen = [chosen_pieces(each.body, each.pieces, fitted_model(), weights) for each in held]
        right = sum(
            any(each.target(each.pieces[at]) == 1 for at in its) for each, its in zip(held, chosen, strict=True)
        )
        print(f"{tracker}: {right} of {len(held)} summaries hold the most essential piece")
    np.savez_compressed(WEIGHTS_FILE, **fit(examples))


if __name__ == "__main__":
    main()
