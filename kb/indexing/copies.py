"""Where this machine's homes keep their encoders, so that the next home links to one instead of making its own.

Only paths are listed, in the folder that the model cache sets aside for such things. The files are hard links, so
every home stays whole when it is copied, or when another is deleted. Where the list cannot be kept, nothing is shared.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def _hash(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]


def _listing(key: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "kb", "encoders", _hash(key))


def offer(key: str, part: Path) -> None:
    with suppress(OSError):
        _listing(key).mkdir(parents=True, exist_ok=True)
        (_listing(key) / _hash(str(part))).write_bytes(os.fsencode(part))


def offered(key: str, near: Path) -> list[Path]:
    """The parts that still exist: those on the file system of `near` first, and of those the newest."""
    found = []
    with suppress(OSError):
        for entry in _listing(key).iterdir():
            part = Path(os.fsdecode(entry.read_bytes()))
            if os.path.isdir(part):  # noqa: PTH112 - `Path.is_dir` raises where permission is lacking
                found.append((part.stat().st_dev == near.stat().st_dev, part.stat().st_mtime, part))
            else:
                entry.unlink(missing_ok=True)
    return [part for _, _, part in sorted(found, reverse=True)]
