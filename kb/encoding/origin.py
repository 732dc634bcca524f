"""Where a model comes from: a folder, the download cache or the hub."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

_HUB_SECONDS = 15
_DESCRIPTION = "encoder.json"


@dataclass(frozen=True)
class Description:
    """What an encoder's folder says of itself."""

    model: str
    prompts: dict[str, str]
    layout: int = 1
    is_eight_bit: bool = False
    files: str = ""  # `files_stamp` of the model when it was exported

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / _DESCRIPTION).read_bytes()))

    def save(self, folder: Path) -> None:
        (folder / _DESCRIPTION).write_text(json.dumps(asdict(self)), encoding="utf-8")


def model_folder(name: str) -> Path | None:
    folder = Path(name).expanduser()
    return folder if folder.is_dir() else None


def files_stamp(name: str) -> str:
    """What changes when a model is saved into its folder again. Empty for a model that is no folder here."""
    folder = model_folder(name)
    if folder is None:
        return ""
    # A model's modules lie at most one folder down; a trainer's checkpoints are no part of it.
    files = sorted(path for path in (*folder.glob("*"), *folder.glob("[0-9]*/*")) if path.is_file())
    stats = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(ascii(stats).encode()).hexdigest()[:16]


def is_saved_again(encoder: Description) -> bool:
    """Whether the model's folder has changed since the encoder was made from it."""
    return bool(encoder.files) and files_stamp(encoder.model) not in ("", encoder.files)


def is_on_disk(name: str) -> bool:
    """Whether the model should load without a download."""
    if model_folder(name):
        return True
    from huggingface_hub import try_to_load_from_cache

    try:
        return isinstance(try_to_load_from_cache(name, "config.json"), str)
    except ValueError:  # no name of the hub's: a folder that is gone
        return False


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """Ask the hub once before a download, whose own retries wait many minutes for a hub that never replies."""
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=_HUB_SECONDS)
    except errors.HfHubHTTPError as error:
        if error.response.status_code >= 500:  # after a refusal the loader has better words, or knows another name
            raise
    before = constants.HF_HUB_DISABLE_XET
    if os.environ.get("HF_ENDPOINT") and "HF_HUB_DISABLE_XET" not in os.environ:
        constants.HF_HUB_DISABLE_XET = True  # Xet fetches the weights from the hub's own servers, past any mirror
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = before
