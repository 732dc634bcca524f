"""One question to a language model behind an OpenAI-compatible endpoint."""

import json
import os
import re
import time
from dataclasses import dataclass
from typing import Any

import httpx

from kb.display.catalogue import say
from kb.display.printable import one_line
from kb.errors import KbError
from kb.ids import host_of, is_url, origin_of

TIMEOUT_SECONDS = 180.0  # a model on a CPU needs a minute or two for a long thread
CONNECT_SECONDS = 10.0
MAX_TOKENS = 2000  # room for a model that reasons first
MAX_REPLY_BYTES = 1_000_000
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_WRAPPING = re.compile(r"\A\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?)?|```\s*\Z", re.DOTALL)


class JudgeError(KbError):
    """The judge gave no verdict. The message is a clause that says why."""


@dataclass(frozen=True)
class ChatModel:
    url: str  # the API's root, such as http://localhost:8080/v1
    name: str

    @property
    def host(self) -> str:
        """All of the address that a message may show: the rest can hold a password."""
        return origin_of(self.url)

    def ask(self, instructions: str, question: str, schema: dict[str, Any]) -> object:
        """The JSON value that the model replies with, or None if its reply is anything else."""
        if not is_url(self.url) or not self.host:
            raise JudgeError(say("judge_url is no web address; write it like http://localhost:8080/v1"))
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
        plain = {"model": self.name, "messages": messages}
        form = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": schema}}
        status, reply = self._post(plain | {"temperature": 0, "max_tokens": MAX_TOKENS, "response_format": form})
        if status in (400, 422):  # each of those three is refused by some service
            status, reply = self._post(plain)
        if status != 200:
            raise JudgeError(self._refusal(status, reply))
        try:
            content = json.loads(reply)["choices"][0]["message"]["content"] or ""
            text = _WRAPPING.sub("", content)
        except (ValueError, LookupError, TypeError, RecursionError):
            raise JudgeError(say("{host} sent no chat completion; check judge_url", host=self.host)) from None
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return None

    def _key(self) -> str:
        """The address may come from someone else's kb.toml, so the key goes only to the host that is named for it."""
        key, named = (os.environ.get(name, "").strip() for name in ("KB_JUDGE_KEY", "KB_JUDGE_HOST"))
        if origin_of(named if is_url(named) else f"https://{named}") != self.host:
            return ""
        if not all("!" <= character <= "~" for character in key):  # the HTTP library's error would quote it
            raise JudgeError(say("KB_JUDGE_KEY has spaces or odd characters; copy it again"))
        return key

    def _post(self, body: dict[str, Any]) -> tuple[int, str]:
        deadline, reply = time.monotonic() + TIMEOUT_SECONDS, b""
        try:
            with httpx.stream(
                "POST",
                self.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions",
                json=body,
                headers={"Authorization": f"Bearer {key}"} if (key := self._key()) else {},
                timeout=httpx.Timeout(TIMEOUT_SECONDS, connect=CONNECT_SECONDS),
                trust_env=host_of(self.url) not in _LOOPBACK,  # a proxy would take the text off this machine
            ) as response:
                for chunk in response.iter_bytes():
                    reply += chunk
                    if len(reply) > MAX_REPLY_BYTES:
                        raise JudgeError(say("{host} sent far more than a verdict; check judge_url", host=self.host))
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the reply trickles")
        except httpx.ReadTimeout:
            late = say("{host} gave no reply in {seconds:.0f} seconds", host=self.host, seconds=TIMEOUT_SECONDS)
            raise JudgeError(late) from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise JudgeError(say("{host} cannot be reached ({error})", host=self.host, error=error)) from None
        return response.status_code, reply.decode(errors="replace")

    def _refusal(self, status: int, reply: str) -> str:
        key = self._key()
        if status in (401, 403) and not key:
            return say("{host} wants a key; set KB_JUDGE_KEY, and KB_JUDGE_HOST={host}", host=self.host)
        detail = one_line(reply.replace(key, "…") if key else reply, 200)
        return say("{host} answered {status}: {detail}", host=self.host, status=status, detail=detail or "-")
