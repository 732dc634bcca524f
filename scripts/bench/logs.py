"""The CPU time that reading threads and a 50 MB log takes.

    python -m scripts.bench.logs EXPORTS

To compare with another commit, run it again with that checkout first on PYTHONPATH.
"""

import time

from kb.text.report import read_query, read_report
from scripts.homes import TRACKERS, arguments, available, threads_of

THREADS = 400  # of each tracker
LOG_BYTES = 50_000_000


def main() -> None:
    exports = arguments(__doc__).parse_args().exports
    read_report("繁體", "ValueError: loads the weights and the dictionaries")
    for tracker in available(exports, TRACKERS):
        threads = threads_of(exports, tracker)[: 4 * THREADS : 4]
        start = time.process_time()
        for thread in threads:
            read_report(thread.title, thread.body)
        print(f"{tracker}: {1000 * (time.process_time() - start) / len(threads):.2f} ms a thread")
    steps = "".join(f"[2025-01-01 10:00:00] INFO step {step} loss 0.{step} lr 0.001\n" for step in range(450_000))
    half = steps[: LOG_BYTES // 2]
    log = f"{half}\nValueError: the checkpoint has no optimizer\n{half}"
    start = time.process_time()
    errors = read_query(log).errors
    print(f"{len(log) / 1e6:.0f} MB log: {time.process_time() - start:.1f} s, {errors[:1]}")


if __name__ == "__main__":
    main()
