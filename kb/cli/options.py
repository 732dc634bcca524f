"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def argument(name: str) -> Any:
    """An argument that its command's docstring explains, since typer's own list shows Python types."""
    return typer.Argument(metavar=name, hidden=True)


# Name the parameter `home`: that is how a --home before the command's name reaches it.
HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home",
        metavar="DIR",
        help="The home to use. Default: KB_HOME, else this folder if it has a kb.toml, else your data folder.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:1 or mps. Default: auto.")
]
