"""`kb serve` and `kb mcp`."""

import os
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from kb.cli.options import DeviceOption, HomeOption, open_to_write
from kb.errors import InputError
from kb.home import Home
from kb.language import say


def _require_extra(extra: str, *modules: str) -> None:
    if not all(find_spec(module) for module in modules):
        raise InputError(
            say(
                'This command needs the {extra} extra; in a clone of kb, install it with `pip install ".[{extra}]"`, '
                'or `pip install "./lite[{extra}]"` for the light install.',
                extra=extra,
            )
        )


def serve(
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="Default: 127.0.0.1. Others require a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="N", min=0, max=65535, help="Default: 8000; 0 picks one.")] = 8000,
    token: Annotated[
        str | None,
        Option("--token", metavar="SECRET", envvar="KB_TOKEN", help="Require this bearer token. Default: KB_TOKEN."),
    ] = None,
    post: Annotated[bool, Option("--post", help="Let the webhook's bot comment, not only log.")] = False,
    device: DeviceOption = None,
    home: HomeOption = None,
) -> None:
    """Serve the web page and the HTTP API.

    While it runs, `kb search` uses it and starts much faster.
    """
    _require_extra("server", "fastapi", "prometheus_client", "uvicorn")
    from kb.server import listener

    webhook_secret = os.environ.get("KB_WEBHOOK_SECRET")
    if post and not webhook_secret:
        raise InputError(say("--post is for the webhook, which is off; set KB_WEBHOOK_SECRET to the webhook's secret."))
    with listener.listen(host, port, token) as listening, open_to_write(home, device) as base:
        listener.serve(base, listening, token=token, webhook_secret=webhook_secret, post=post)


def mcp(
    live: Annotated[
        bool, Option("--live", help="Let agents also ask GitHub's issue search, which sends it the error.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Serve coding agents over MCP, on standard input and output."""
    _require_extra("mcp", "mcp")
    from kb.server.mcp import mcp_server

    mcp_server(Home.locate(home), live=live).run()
