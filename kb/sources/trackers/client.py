"""Requests to one tracker's host: the token, redirects, rate limits and retries."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, Self, TypeVar

import httpx

from kb.errors import KbError, TrackerError
from kb.ids import fits_a_header, is_loopback, is_same_site, origin_of
from kb.language import say
from kb.printable import one_line
from kb.results import Progress, no_progress

log = logging.getLogger(__name__)

REST_PAGE_SIZE = 100  # the most that GitHub allows
PAGES_BEFORE_GROWING = 10  # a timeout costs 10 s and penalty points, so a larger page is tried only now and then
TIMEOUT_SECONDS = 30.0  # GitHub gives up on a request after 10
RETRY_PAUSES = (1, 2, 4, 8)
SECONDARY_WAIT_SECONDS = 60  # GitHub's advice where it names no time; doubled on each refusal
LONG_SECONDS = 60  # from here on, a wait or a run of requests makes room for other work
LONGEST_WAIT_SECONDS = 3700  # limits are hourly, so a longer wait is a wrong clock
MAX_WAITS = 8  # refusals of one request in a row; more means a block, not a limit
MAX_REDIRECTS = 5

_Result = TypeVar("_Result")


class Missing(TrackerError):
    """What was asked for does not exist, or the token cannot see it."""

    advice: str | None = None  # how to log in, if there was no token


class Forbidden(TrackerError):
    """It exists, but may not be read."""


class Rejected(TrackerError):
    """The token is wrong or has expired."""


class Invalid(TrackerError):
    """The tracker does not accept an argument, such as a cursor."""


class Unavailable(TrackerError):
    """A failure that may pass, or that a smaller request may avoid. A write may still have taken effect."""


class RateLimited(TrackerError):
    """The request was refused and had no effect."""

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(
            say("{host} keeps refusing requests as too many; try again in an hour.", host=response.url.host)
        )
        self.seconds = _named_wait(response.headers)


_KINDS: dict[int, type[TrackerError]] = {403: Forbidden, 404: Missing, 408: Unavailable, 410: Missing, 422: Invalid}


@dataclass(frozen=True)
class Login:
    token: str = field(repr=False)
    source: str  # where it came from, for messages
    header: str = "Authorization"
    scheme: str = "Bearer "
    user: Mapping[str, str] = field(default_factory=dict)  # further headers

    @classmethod
    def from_environment(cls, variables: Iterable[str]) -> Self | None:
        """The token in the first of these variables that is set."""
        return next((cls(token, name) for name in variables if (token := os.environ.get(name, "").strip())), None)


def is_named_in(variable: str, url: str) -> bool:
    """Whether that environment variable names the site of `url`."""
    return is_same_site(os.environ.get(variable, ""), url)


def spacing_for(url: str, seconds: float) -> float:
    """Other people's servers are asked at a polite pace; one on this machine is the user's own."""
    return 0.0 if is_loopback(url) else seconds


def _named_wait(headers: httpx.Headers) -> float | None:
    """The seconds that the server asks us to wait, if it says."""
    with suppress(KeyError, ValueError):
        return int(headers["retry-after"])
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0":
            # The reset is on the server's clock, which ours may not match.
            now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
            return int(headers["x-ratelimit-reset"]) - now + 1
    return None


def http_client(headers: Mapping[str, str], seconds: float, failure: type[KbError]) -> httpx.Client:
    """Raises `failure` if the environment's proxy or certificates are unusable."""
    try:
        return httpx.Client(headers={"User-Agent": "issue-kb", **headers}, timeout=seconds)
    except (ValueError, ImportError, OSError, httpx.InvalidURL) as error:
        message = say(
            "The proxy or certificate settings cannot be used ({error}); check HTTPS_PROXY, "
            "ALL_PROXY and SSL_CERT_FILE (a SOCKS proxy needs `pip install socksio`).",
            error=type(error).__name__,
        )
        raise failure(message) from None


def pause(seconds: float) -> None:
    """All waiting goes through here, so that tests can skip it."""
    time.sleep(seconds)


class PageSize:
    """How many items to ask for. It halves when the tracker times out, and grows back while it does not."""

    def __init__(self, largest: int) -> None:
        self.value = self._largest = largest
        self._successes = 0

    def shrink(self) -> bool:
        before, self.value, self._successes = self.value, max(1, self.value // 2), 0
        return self.value < before

    def succeeded(self) -> None:
        self._successes += 1
        if self._successes % PAGES_BEFORE_GROWING == 0:
            self.value = min(self._largest, self.value * 2)


class Client:
    """Sends to the origins of `urls` and nowhere else. `advice` says how to log in there."""

    accept = "application/json"

    def __init__(
        self, name: str, urls: Iterable[str], login: Login | None, advice: str, progress: Progress = no_progress
    ) -> None:
        self.name, self.advice = name, advice
        self.hourly_limit: int | None = None
        self.spacing = 0.0  # the least seconds from one request's start to the next's
        self.meanwhile: Callable[[], object] = lambda: None  # called before a long wait, and once a minute
        self._login = login
        self._progress = progress
        self._origins = set(map(origin_of, urls))
        self._was_reached = False
        self._last_start, self._last_break = -math.inf, time.monotonic()
        headers = {"Accept": self.accept}
        if login:
            if not all(map(fits_a_header, (login.token, *login.user.values()))):
                message = say("The token in {source} has spaces or odd characters; copy it again.", source=login.source)
                raise TrackerError(message)
            headers |= {login.header: login.scheme + login.token, **login.user}
        self._http = http_client(headers, TIMEOUT_SECONDS, TrackerError)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    @property
    def has_token(self) -> bool:
        return self._login is not None

    def log_out(self) -> None:
        if self._login:
            del self._http.headers[self._login.header]
        self._login = None

    def quote(self, text: object) -> str:
        """A server's words, made fit for a message. If they echo the token, it is hidden."""
        return one_line(str(text).replace(self._login.token, "***") if self._login else str(text), 200).rstrip(".")

    def name_of(self, repo_id: int) -> str | None:
        """Today's name of the repository with that id, if this host can tell."""
        return None

    def send(self, url: str | httpx.URL, body: Mapping[str, Any] | None = None) -> tuple[Any, httpx.Response]:
        """One GET, or one POST of `body`, with no second try. Returns the JSON and the response."""
        for _ in range(MAX_REDIRECTS):
            response = self._exchange(url, body)
            if not response.has_redirect_location:
                break
            url = response.url.join(response.headers["location"])
        if (limit := response.headers.get("x-ratelimit-limit", "")).isdecimal():
            self.hourly_limit = int(limit)
        try:
            value = response.json()
        except (ValueError, RecursionError):
            value = None
        if not response.is_success:
            raise self._refusal(response, value.get("message", "") if isinstance(value, dict) else "")
        if not isinstance(value, dict | list):
            message = say("{host} did not answer with JSON; check the address and any proxy's login.", host=self.name)
            raise Unavailable(message)
        return value, response

    def _exchange(self, url: str | httpx.URL, body: Mapping[str, Any] | None) -> httpx.Response:
        if (origin := origin_of(str(url))) not in self._origins:
            message = say(
                "{host} pointed to another host, {origin}, which kb does not follow; "
                "if it has moved there, give its new URL.",
                host=self.name,
                origin=self.quote(origin),
            )
            raise TrackerError(message)
        if (early := self._last_start + self.spacing - time.monotonic()) > 0:
            pause(early)
        self._last_start = time.monotonic()
        try:
            response = self._http.request("GET" if body is None else "POST", url, json=body)
        except (httpx.RequestError, httpx.InvalidURL) as error:
            # A host that never answered is a wrong address or no network, which retrying will not mend.
            never_answered = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
            kind = TrackerError if never_answered and not self._was_reached else Unavailable
            message = say(
                "Cannot reach {host} ({error}); check the network and HTTPS_PROXY, then run the command again.",
                host=self.name,
                error=self.quote(error) or type(error).__name__,
            )
            raise kind(message) from None
        self._was_reached = True
        return response

    def _refusal(self, response: httpx.Response, message: object) -> TrackerError:
        status = response.status_code
        # Gitee says so in plain text, not in JSON.
        is_limit = _named_wait(response.headers) is not None or "rate limit" in str(message or response.text).lower()
        if status == 429 or (status == 403 and is_limit):
            return RateLimited(response)
        if status == 401 and self._login:
            source = self._login.source
            return Rejected(
                say("{host} rejected the token in {source}; replace it with a new one.", host=self.name, source=source)
            )
        kind = Unavailable if status >= 500 else _KINDS.get(status, TrackerError)
        advice = self.advice
        if kind in (Unavailable, Invalid):
            advice = say("run the command again later")
        elif self._login:
            advice = say("check what the token in {source} may access", source=self._login.source)
        values = {"host": self.name, "status": status, "reason": self.quote(message) or response.reason_phrase}
        error = kind(say("{host} answered {status} ({reason}); {advice}.", advice=advice, **values))
        if isinstance(error, Missing) and not self._login:
            error.advice = advice
        return error

    def patiently(self, attempt: Callable[[], _Result], shrink: Callable[[], bool] | None = None) -> _Result:
        """Repeat a read through rate limits and passing failures. `shrink` makes it smaller, and says if it could."""
        if time.monotonic() - self._last_break >= LONG_SECONDS:
            self._take_break()
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                return self.within_limits(attempt)
            except Unavailable as error:
                seconds = RETRY_PAUSES[0] if shrink and shrink() else next(pauses, None)
                if seconds is None:
                    raise
                log.debug("Trying again in %d s: %s", seconds, error)
                pause(seconds)

    def within_limits(self, attempt: Callable[[], _Result]) -> _Result:
        """Wait out rate limits. This is safe for a write, since a refused request did nothing."""
        for refusals in range(MAX_WAITS):
            try:
                return attempt()
            except RateLimited as limit:
                seconds = SECONDARY_WAIT_SECONDS * 2**refusals if limit.seconds is None else limit.seconds
                self._count_down(math.ceil(min(max(seconds, 1), LONGEST_WAIT_SECONDS)))
        return attempt()

    def _take_break(self) -> None:
        self.meanwhile()
        self._last_break = time.monotonic()

    def _count_down(self, seconds: int) -> None:
        wait = "{}:{:02}".format(*divmod(seconds, 60))
        log.warning(say("Reached the rate limit of {host}; going on in {wait}.", host=self.name, wait=wait))
        start = time.monotonic()
        if seconds >= LONG_SECONDS:
            self._take_break()
        stage = say("Waiting for the rate limit of {host}", host=self.name)
        for done in range(int(time.monotonic() - start), seconds):
            self._progress(stage, done, seconds)
            pause(1)
        self._progress(stage, seconds, seconds)

    def get(self, url: str | httpx.URL) -> Any:
        return self.patiently(lambda: self.send(url))[0]

    def send_for_list(self, url: str | httpx.URL) -> tuple[list[Any], httpx.Response]:
        items, response = self.send(url)
        if not isinstance(items, list):
            raise Unavailable(say("{host} did not answer with a list; check the address.", host=self.name))
        return items, response

    def get_all(self, url: str) -> list[Any]:
        """Every item of a REST list."""
        size = PageSize(REST_PAGE_SIZE)
        items: list[Any] = []
        link: str | None = None

        def next_page() -> tuple[list[Any], str | None]:
            return self.page(link or httpx.URL(url, params={"per_page": size.value}))

        def start_over_smaller() -> bool:
            nonlocal link
            if shrank := size.shrink():
                link = None  # its page number counts pages of the old size
                items.clear()
            return shrank

        while True:
            more, link = self.patiently(next_page, start_over_smaller)
            items += more
            if link is None:
                return items

    def page(self, url: str | httpx.URL) -> tuple[list[Any], str | None]:
        """One try at a page of a REST list: its items, and the address of the next."""
        items, response = self.send_for_list(url)
        link = response.links.get("next", {}).get("url")
        return items, link and str(response.url.join(link))
