"""Fit what the names that people choose look like, and write kb/text/letters.json.

    python -m scripts.fit.letters EXPORTS [--measure]

The model is the cost, in nats, of each letter or digit after each other. It is fitted on the words that several threads
share, which random names are not. --measure fits without ROCm, and tests on ROCm's shared words and on drawn names.
"""

import json
import math
import random
import string
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from kb.text import names
from scripts.homes import arguments, available, threads_of

TRACKERS = ("paddle", "rocm", "xamarin", "rust", "weex", "onnxruntime")
SYMBOLS = " 0" + string.ascii_letters
MIN_THREADS = 4
DRAWN = {
    "pod suffixes": ("bcdfghjklmnpqrstvwxz2456789", 5),
    "mkstemp suffixes": (string.ascii_letters + string.digits, 6),
    "lower-case ids": (string.ascii_lowercase + string.digits, 8),
}


def shared_words(exports: Path, tracker: str) -> set[str]:
    counts = Counter(
        word for each in threads_of(exports, tracker) for word in set(names.PIECE.findall(f"{each.title} {each.body}"))
    )
    # Addresses and commits recur too.
    return {word for word, count in counts.items() if count >= MIN_THREADS and word.strip(string.hexdigits + "x")}


def fit(words: Iterable[str]) -> dict[str, list[float]]:
    pairs = Counter(pair for word in words for pair in pairwise(names.symbols_of(word)))
    counts = {first: [pairs[first, second] + 0.5 for second in SYMBOLS] for first in SYMBOLS}
    return {first: [round(math.log(sum(row) / each), 1) for each in row] for first, row in counts.items()}


def measure(words: dict[str, set[str]]) -> None:
    table = fit(word for tracker, own in words.items() if tracker != "rocm" for word in own)
    costs = {first: dict(zip(table, row, strict=True)) for first, row in table.items()}
    chance = random.Random(0)
    kinds = {"ROCm's shared words": sorted(words["rocm"])}
    for kind, (alphabet, size) in DRAWN.items():
        kinds[kind] = ["job-" + "".join(chance.choices(alphabet, k=size)) for _ in range(1000)]
    with patch.object(names, "_letter_costs", lambda: costs):
        for kind, own in kinds.items():
            print(f"{kind}: {sum(bool(names.random_piece(word)) for word in own)} of {len(own)} look random")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--measure", action="store_true")
    options = parser.parse_args()
    words = {tracker: shared_words(options.exports, tracker) for tracker in available(options.exports, TRACKERS)}
    if options.measure:
        measure(words)
    else:
        table = fit(word for own in words.values() for word in own)
        rows = ",\n".join(f"{json.dumps(first)}: {json.dumps(row)}" for first, row in table.items())
        names.LETTERS_FILE.write_text(f"{{\n{rows}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
