"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
LooseOption = Annotated[bool, Option("--loose", help="Also show weak hits.")]
ExplainOption = Annotated[bool, Option("--explain", help="Show the extracted errors and what each signal gave.")]
