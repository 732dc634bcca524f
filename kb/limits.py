"""The stated limits on input; docs/limits.md explains them."""

MAX_QUERY_CHARS = 200_000_000
MAX_THREAD_CHARS = 20_000_000  # title, body and comments together
MAX_RECORD_BYTES = 100_000_000  # one line or record of a dump
MAX_UNPACKED_BYTES = 100_000_000_000  # one gzipped file, decompressed
MAX_HITS = 200
