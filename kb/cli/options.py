"""What several commands share: their options, and opening the home."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from kb.base import KnowledgeBase
from kb.cli.terminal import tell
from kb.errors import InputError, NotFoundError
from kb.home import Home
from kb.language import say
from kb.store import Store

HomeOption = Annotated[
    Path | None,
    Option(
        "--home",
        metavar="DIR",
        readable=False,  # the library's own error names the cause
        help="The home to use. Default: KB_HOME, else this folder if it has a kb.toml, else your data folder.",
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
DeviceOption = Annotated[
    str | None, Option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:1 or mps. Default: auto.")
]
ReposOption = Annotated[
    list[str] | None, Option("--repo", metavar="OWNER/REPO", help="Only this repository. Repeatable.")
]
SinceOption = Annotated[
    str | None, Option("--since", metavar="DATE", help="Only threads created on or after this date.")
]
EncodingOption = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="The text's encoding, such as gbk. Default: detected.")
]
LiveOption = Annotated[
    bool | None,
    Option("--live/--no-live", help="Also ask GitHub's issue search, which sends it the error. Default: off."),
]
JudgeOption = Annotated[
    bool, Option("--judge", help="Let the language model at judge_url choose the fixes. It is sent the report.")
]
FullOption = Annotated[bool, Option("--full", help="Print whole answers.")]
LooseOption = Annotated[bool, Option("--loose", help="Also show weak hits.")]
ExplainOption = Annotated[bool, Option("--explain", help="Show the extracted errors and what each signal gave.")]


def open_to_write(path: Path | None, device: str | None = None) -> KnowledgeBase:
    """Open the home, create it if need be, and tell the user where it is."""
    home = Home.locate(path)
    base = KnowledgeBase.open(home, create=True, device=device)
    tell(say("Home: {home}", home=home.path), "quiet")
    return base


def open_to_change(path: Path | None) -> KnowledgeBase:
    """As `open_to_write`, for a command that makes no sense in a new home. A mistyped --home must not create one."""
    home = Home.locate(path)
    if not home.exists():
        raise NotFoundError(say("There is no kb home at {home}; check --home.", home=home.path))
    return open_to_write(path)


@contextmanager
def _stand_in(home: Home) -> Iterator[KnowledgeBase]:
    """The home with an empty, temporary store, so that reading a home that is not there creates nothing."""
    with Home.temporary() as elsewhere, KnowledgeBase(home, Store(elsewhere.store_file)) as base:
        yield base


@contextmanager
def open_to_read(path: Path | None) -> Iterator[KnowledgeBase]:
    """The home, or an empty stand-in while nothing was ever written to it."""
    home = Home.locate(path)
    if home.path.is_file():
        raise InputError(
            say("{home} is a file; a home is a folder, so name the one that holds corpus/.", home=home.path)
        )
    with KnowledgeBase.open(home) if home.store_file.exists() else _stand_in(home) as base:
        yield base


def require_threads(base: KnowledgeBase) -> None:
    if base.is_empty():
        raise NotFoundError(
            say(
                "The home {home} is empty, with no threads; fill it with `kb sync`, `kb pull` or `kb import`.",
                home=base.home.path,
            )
        )
