"""Where a model comes from, and the probe texts by whose vectors it is recognised."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from kb.encoding.devices import first_line
from kb.errors import ModelError
from kb.language import say

if TYPE_CHECKING:
    from kb.arrays import Array

# Model-written texts of all lengths. Their vectors tell one model from another, calibrate and check the export, and
# stand in for the corpus's mean vector while a home is small.
PROBES = (
    "Training stops after a few steps\nRuntimeError: CUDA out of memory. Tried to allocate more than is free",
    "安装之后导入失败\nImportError: libcudart.so: cannot open shared object file",
    "crash",
    "How do I change the default port of the development server?",
    "如何在多张显卡上做推理？文档里没有找到示例。",
    "Build fails on Windows\nerror C2039: 'min' is not a member of 'std'",
    "页面滚动时图片闪烁，只在安卓手机上出现",
    "Feature request: let the settings be read from environment variables",
    "TypeError: Cannot read properties of undefined (reading 'length')",
    "导出的模型结果和训练时不一致，精度下降很多",
    "The documentation of the sort option is out of date",
    "java.lang.NullPointerException when the list is empty",
    "升级到新版本以后登录一直超时 😕",
    "panic: runtime error: index out of range [3] with length 3",
    "Memory grows with every request until the process is killed. " * 12,
    "数据集的标注格式应该是什么样的？" * 12,
)

# The least cosine between two runs of one model: both in float32, or one of them in half precision or 8 bits.
EXACT, ROUNDED = 0.9999, 0.99
MAX_TOKENS = 96  # of a condensed text, which then ranks as well as 256 tokens of the raw one
_HUB_SECONDS = 15
_DESCRIPTION = "encoder.json"


def agrees(vectors: "Array", probes: "Array", cosine: float = ROUNDED) -> bool:
    """Whether two sets of probe vectors come from one model."""
    return vectors.shape == probes.shape and bool((vectors * probes).sum(axis=1).min() >= cosine)


def model_changed(name: str) -> ModelError:
    return ModelError(
        say("The model {model} is no longer the one that built this index; run `kb index --rebuild`.", model=name)
    )


def prompts_of(prompts: Mapping[str, str | None]) -> dict[str, str]:
    """Among a model's prompts, the prefixes that it expects before a query and before a document."""
    document = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
    return {"query": prompts.get("query") or "", "document": document or ""}


@dataclass(frozen=True)
class Description:
    """What an encoder's folder says of itself."""

    model: str
    prompts: dict[str, str]
    layout: int = 1  # a folder of the first layout has no number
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
def loading(name: str) -> Iterator[None]:
    """Turn whatever keeps a model from loading into one error that says what to do."""
    try:
        yield
    except Exception as error:  # the hub, HTTP, JSON and tensor libraries share no base class
        raise ModelError(
            say(
                "The model {model} could not be loaded ({reason}); set HF_ENDPOINT to a mirror such as "
                "https://hf-mirror.com, or download it and run `kb index --model FOLDER`.",
                model=name,
                reason=first_line(error),
            )
        ) from error


def download(name: str, files: Sequence[str]) -> Path | None:
    """The model's folder, with those of the files that the model has. None if the hub refuses that name.

    What is in the download cache needs no network, and the rest is fetched from the same revision.
    """
    if folder := model_folder(name):
        return folder
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        with downloading(name):
            try:
                config = hf_hub_download(name, "config.json")
            except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError):
                return None
    folder = Path(config).parent
    if missing := [file for file in files if try_to_load_from_cache(name, file, revision=folder.name) is None]:
        with downloading(name):
            for file in missing:
                with suppress(errors.RemoteEntryNotFoundError):
                    hf_hub_download(name, file, revision=folder.name)
    return folder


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
