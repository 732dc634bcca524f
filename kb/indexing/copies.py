"""Where this machine's homes keep their encoders, so that the next home links to one instead of making its own.

Only paths are listed, in the folder that the model cache sets aside for such things. The files are hard links, so
every home stays whole when it is copied, or when another is deleted. Where the list cannot be kept, nothing is shared.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from kb.home import replacing


def _hash(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]


def _listing() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "kb", "encoders")


def offer(key: str, part: Path) -> None:
    with suppress(OSError):
        _listing().mkdir(parents=True, exist_ok=True)
        with replacing(_listing() / f"{_hash(key)}-{_hash(str(part))}") as file:
            file.write(os.fsencode(part))


def offered(key: str, near: Path) -> list[Path]:
    """The parts that still exist: those on the file system of `near` first, and of those the newest."""
    found = []
    for entry in _listing().glob("[!.]*-*"):
        with suppress(OSError):
            part = Path(os.fsdecode(entry.read_bytes()))
            if not part.is_dir():
                entry.unlink()
            elif entry.name.startswith(_hash(key)):
                found.append((part.stat().st_dev == near.stat().st_dev, part.stat().st_mtime, part))
    return [part for _, _, part in sorted(found, reverse=True)]
