"""The little of Feishu's open platform that a bot needs: its events, a message's attachments, and replying."""

import base64
import hashlib
import hmac
import json
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import httpx
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

MAX_ATTACHMENT_BYTES = 20_000_000
RENEW_SECONDS = 600  # before a token's end; Feishu gives a new one only in its last half hour
INVALID_TOKEN = 99991663

# A text message obeys these tags, and <at user_id="all"> in a quoted answer would notify the whole group.
_TAG = re.compile(r"<(?=/?(?:at|[abisu])\b)", re.IGNORECASE)
_MENTION = re.compile(r"@_(?:user_\d+|all)")


class FeishuError(Exception):
    """Feishu refused a request."""


class TooLargeError(Exception):
    """An attachment has more than `MAX_ATTACHMENT_BYTES`."""


def open_event(body: bytes, headers: Mapping[str, str], encrypt_key: str) -> dict[str, Any] | None:
    """The event in a request, or None if the request is not from Feishu."""
    try:
        sealed = base64.b64decode(json.loads(body)["encrypt"])
        key = hashlib.sha256(encrypt_key.encode()).digest()
        decryptor, unpadder = Cipher(algorithms.AES(key), modes.CBC(sealed[:16])).decryptor(), PKCS7(128).unpadder()
        padded = decryptor.update(sealed[16:]) + decryptor.finalize()
        event = {**json.loads(unpadder.update(padded) + unpadder.finalize())}
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    if event.get("type") == "url_verification":  # the one request that comes without a signature
        return event
    signed = headers.get("x-lark-request-timestamp", "") + headers.get("x-lark-request-nonce", "") + encrypt_key
    expected = hashlib.sha256(signed.encode() + body).hexdigest()
    return event if hmac.compare_digest(expected.encode(), headers.get("x-lark-signature", "").encode()) else None


@dataclass(frozen=True)
class Message:
    id: str
    text: str  # without mentions
    attachments: tuple[tuple[str, str], ...]  # "image" or "file", and its key

    @classmethod
    def in_event(cls, event: Mapping[str, Any]) -> Self | None:
        """None unless a person sent text, rich text, an image or a file."""
        if event.get("header", {}).get("event_type") != "im.message.receive_v1":
            return None
        message = event["event"]["message"]
        kind = message["message_type"]
        if event["event"]["sender"]["sender_type"] != "user" or kind not in ("text", "post", "image", "file"):
            return None
        content = json.loads(message["content"])
        rows = [[{"text": content.get("title")}], *content["content"]] if kind == "post" else [[content]]
        text = "\n".join("".join(part.get("text") or "" for part in row) for row in rows)
        # A video in rich text has a key of each kind too.
        parts = [part for row in rows for part in row if part.get("tag") != "media"]
        found = [(kind, part[f"{kind}_key"]) for part in parts for kind in ("image", "file") if f"{kind}_key" in part]
        return cls(message["message_id"], _MENTION.sub("", text).strip(), tuple(found))


class Feishu:
    """A client that acts as the app. Threads may share it."""

    def __init__(self, url: str, app_id: str, app_secret: str) -> None:
        self._http = httpx.Client(base_url=f"{url.rstrip('/')}/open-apis", timeout=30)
        self._login = {"app_id": app_id, "app_secret": app_secret}
        self._token, self._good_until = "", 0.0
        self._lock = threading.Lock()

    def token(self) -> str:
        with self._lock:
            if time.time() >= self._good_until:
                granted = _result(self._http.post("/auth/v3/tenant_access_token/internal", json=self._login))
                self._token = granted["tenant_access_token"]
                self._good_until = time.time() + granted["expire"] - RENEW_SECONDS
            return self._token

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """With the body unread if it succeeds. A token can be revoked before its time."""
        for _ in range(2):
            headers = {"Authorization": f"Bearer {self.token()}"}
            response = self._http.send(self._http.build_request(method, path, headers=headers, **options), stream=True)
            if response.is_success:
                return response
            if _values(response).get("code") != INVALID_TOKEN:
                break
            self._good_until = 0.0
        raise _refusal(response)

    def download(self, message_id: str, kind: str, key: str) -> bytes:
        response = self._send("GET", f"/im/v1/messages/{message_id}/resources/{key}", params={"type": kind})
        data = bytearray()
        for chunk in response.iter_bytes():
            data += chunk
            if len(data) > MAX_ATTACHMENT_BYTES:
                response.close()
                raise TooLargeError
        return bytes(data)

    def reply(self, message_id: str, text: str) -> None:
        content = json.dumps({"text": _TAG.sub("<\u200b", text)}, ensure_ascii=False)
        # Feishu sends one reply for a uuid within an hour, which covers a redelivery after a restart.
        body = {"msg_type": "text", "content": content, "uuid": message_id}
        _result(self._send("POST", f"/im/v1/messages/{message_id}/reply", json=body))


def _values(response: httpx.Response) -> dict[str, Any]:
    try:
        return {**json.loads(response.read())}
    except (ValueError, TypeError):
        return {}


def _refusal(response: httpx.Response) -> FeishuError:
    values = _values(response)
    return FeishuError(f"Feishu answered {response.status_code}, code {values.get('code')}: {values.get('msg')}")


def _result(response: httpx.Response) -> dict[str, Any]:
    """A refusal may come with the status 200."""
    if (values := _values(response)).get("code") != 0:
        raise _refusal(response)
    return values
