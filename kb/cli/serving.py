"""`kb serve` and `kb mcp`."""

import os
from importlib.util import find_spec
from pathlib import Path

import click

from kb.cli.homes import open_to_write
from kb.cli.options import device_option, home_option
from kb.errors import InputError
from kb.home import Home


def _require(extra: str, *modules: str) -> None:
    if not all(find_spec(module) for module in modules):
        raise InputError(
            f'This command needs the {extra} extra; install it with `pip install ".[{extra}]"` in a clone of kb, '
            f'or `pip install "issue-kb[{extra}] @ git+URL"` with the URL of its repository.'
        )


@click.command()
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", help="Default: 127.0.0.1. Others require a token.")
@click.option("--port", metavar="N", default=8000, type=click.IntRange(0, 65535), help="Default: 8000; 0 picks one.")
@click.option("--token", metavar="SECRET", envvar="KB_TOKEN", help="Require this bearer token. Default: KB_TOKEN.")
@click.option("--post", is_flag=True, help="Let the webhook's bot comment, not only log.")
@device_option
@home_option
def serve(host: str, port: int, token: str | None, post: bool, device: str | None, home: Path | None) -> None:
    """Serve the web page and the HTTP API.

    While it runs, `kb search` uses it and starts much faster.
    """
    _require("server", "fastapi", "prometheus_client", "uvicorn")
    from kb.server import listening

    webhook_secret = os.environ.get("KB_WEBHOOK_SECRET")
    if post and not webhook_secret:
        raise InputError("--post is for the webhook, which is off; set KB_WEBHOOK_SECRET to the webhook's secret.")
    with listening.listen(host, port, token) as listener, open_to_write(home, device) as base:
        listening.serve(base, Home.locate(home), listener, token=token, webhook_secret=webhook_secret, post=post)


@click.command()
@home_option
def mcp(home: Path | None) -> None:
    """Serve coding agents over MCP, on standard input and output."""
    _require("mcp", "mcp")
    from kb.server.agents import mcp_server

    mcp_server(Home.locate(home)).run()
