"""How `kb search` finds the server of its home: through a file in index/ that only their owner can read.

The command sends nothing of a query until the listener has proved that it knows the file's secret,
because a server may die and leave its port to any other program.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from kb.hits import Hits
from kb.home import Home

CHALLENGE_HEADER, PROOF_HEADER = "x-kb-challenge", "x-kb-proof"
LOOPBACK = ("127.0.0.1", "::1")
GREETING_SECONDS = 0.5  # about what searching here would take instead
ANSWER_SECONDS = 10.0


def _file(home: Home) -> Path:
    return home.index / "server.json"


def _identity(home: Home) -> list[object]:
    """Values that change when a home is copied, moved, or replaced under its server."""
    return [str(home.path), home.store_file.stat().st_ino]


def proof(secret: str, challenge: str) -> str:
    import hmac

    return hmac.new(secret.encode(), challenge.encode(), "sha256").hexdigest()


@contextmanager
def announced(home: Home, host: str, port: int, secret: str) -> Iterator[None]:
    """Tell this home's commands of a server. A home that cannot be written goes without."""
    path = _file(home)
    content = ""
    with suppress(OSError):
        content = json.dumps({"home": _identity(home), "host": host, "port": port, "secret": secret})
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            file.write(content)
    try:
        yield
    finally:
        with suppress(OSError, ValueError):
            if path.read_text(encoding="utf-8") == content:  # else a later server has taken over
                path.unlink()


def _exchange(host: str, port: int, secret: str, text: str, options: Mapping[str, Any]) -> Hits | None:
    from http.client import HTTPConnection, HTTPException  # it is quick to load, and uses no proxy

    with suppress(HTTPException), closing(HTTPConnection(host, port, timeout=GREETING_SECONDS)) as connection:
        connection.connect()
        connection.auto_open = 0  # the query goes only over the connection that gave the proof
        challenge = os.urandom(16).hex()
        connection.request("GET", "/healthz", headers={CHALLENGE_HEADER: challenge})
        greeting = connection.getresponse()
        if greeting.getheader(PROOF_HEADER) != proof(secret, challenge) or connection.sock is None:
            return None
        greeting.read()
        connection.sock.settimeout(ANSWER_SECONDS)
        headers = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}
        connection.request("POST", "/search", json.dumps({"text": text, **options}).encode(), headers)
        reply = connection.getresponse()
        return Hits.from_dict(json.load(reply)) if reply.status == 200 else None
    return None


def ask_server(home: Home, text: str, options: Mapping[str, Any]) -> Hits | None:
    """The hits from this home's running server. After any trouble it is None, and the caller searches by itself."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError):
        server = json.loads(_file(home).read_bytes())
        if server["home"] == _identity(home) and server["host"] in LOOPBACK:
            return _exchange(server["host"], server["port"], server["secret"], text, options)
    return None
