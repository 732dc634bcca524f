"""Options that several commands share."""

from pathlib import Path

import click

home_option = click.option(
    "--home",
    metavar="DIR",
    type=Path,
    help="The home to use. Default: KB_HOME, else this folder if it has a kb.toml, else your data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
device_option = click.option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:1 or mps. Default: auto.")
