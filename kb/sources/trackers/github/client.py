"""Requests to one GitHub host: the token, redirects, rate limits and retries."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Self, TypeVar

import httpx

from kb.display.printable import one_line
from kb.errors import KbError
from kb.results import Progress, no_progress
from kb.sources.trackers.github.hosts import Host, find_token, origin_of, token_advice
from kb.sources.trackers.github.paging import REST_PAGE_SIZE, PageSize

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30.0  # GitHub gives up on a request after 10
RETRY_PAUSES = (1, 2, 4, 8)
SECONDARY_WAIT_SECONDS = 60  # GitHub's advice where it names no time; doubled on each refusal
LONGEST_WAIT_SECONDS = 3700  # limits are hourly, so a longer wait is a wrong clock
MAX_WAITS = 8  # refusals of one request in a row; more means a block, not a limit
MAX_REDIRECTS = 5

_Result = TypeVar("_Result")


class GitHubError(KbError):
    """GitHub refused a request or could not be reached."""


class Missing(GitHubError):
    """What was asked for does not exist, or the token cannot see it."""


class Invalid(GitHubError):
    """GitHub does not accept an argument, such as a cursor."""


class Unavailable(GitHubError):
    """A failure that may pass, or that a smaller request may avoid. A write may still have taken effect."""


class RateLimited(GitHubError):
    """The request was refused and had no effect."""

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(f"{response.url.host} keeps refusing requests as too many; try again in an hour.")
        self.seconds = _named_wait(response.headers)


def _named_wait(headers: httpx.Headers) -> float | None:
    with suppress(KeyError, ValueError):
        return int(headers["retry-after"])
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0":
            # The reset is on the server's clock, which ours may not match.
            now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
            return int(headers["x-ratelimit-reset"]) - now + 1
    return None


def pause(seconds: float) -> None:
    """All waiting goes through here, so that tests can skip it."""
    time.sleep(seconds)


class Client:
    def __init__(self, host: Host, progress: Progress = no_progress) -> None:
        self.host = host
        self.hourly_limit: int | None = None
        self._progress = progress
        self._origins = {origin_of(host.rest), origin_of(host.graphql)}
        self._was_reached = False
        self._token, self._token_source = find_token(host) or ("", "")
        headers = {"Accept": "application/vnd.github+json", "User-Agent": "issue-kb"}
        if self._token:
            # Otherwise the HTTP library would refuse the header, and quote it in its error.
            if not all("!" <= character <= "~" for character in self._token):
                raise GitHubError(f"The token in {self._token_source} has spaces or odd characters; copy it again.")
            headers["Authorization"] = f"Bearer {self._token}"
        try:
            self._http = httpx.Client(headers=headers, timeout=TIMEOUT_SECONDS)
        except (ValueError, ImportError, OSError, httpx.InvalidURL) as error:
            raise GitHubError(
                f"The proxy or certificate settings cannot be used ({type(error).__name__}); check HTTPS_PROXY, "
                "ALL_PROXY and SSL_CERT_FILE (a SOCKS proxy needs `pip install socksio`)."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    @property
    def has_token(self) -> bool:
        return bool(self._token)

    def quote(self, text: object) -> str:
        """A server's words for the middle of a sentence, without the token should they echo it."""
        return one_line(str(text).replace(self._token, "***") if self._token else str(text), 200).rstrip(".")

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
        except ValueError:
            value = None
        if not response.is_success:
            raise self._refusal(response, value.get("message", "") if isinstance(value, dict) else "")
        if not isinstance(value, dict | list):
            raise Unavailable(f"{self.host.name} did not answer with JSON; check the address and any proxy's login.")
        return value, response

    def _exchange(self, url: str | httpx.URL, body: Mapping[str, Any] | None) -> httpx.Response:
        if (origin := origin_of(str(url))) not in self._origins:
            raise GitHubError(
                f"{self.host.name} pointed to another host, {self.quote(origin)}, which kb does not follow; "
                "if the repository has moved there, give its new URL."
            )
        try:
            response = self._http.request("GET" if body is None else "POST", url, json=body)
        except (httpx.RequestError, httpx.InvalidURL) as error:
            # A host that never answered is a wrong address or no network, which retrying will not mend.
            never_answered = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
            kind = GitHubError if never_answered and not self._was_reached else Unavailable
            raise kind(
                f"Cannot reach {self.host.name} ({self.quote(error) or type(error).__name__}); "
                "check the network and HTTPS_PROXY, then run the command again."
            ) from None
        self._was_reached = True
        return response

    def _refusal(self, response: httpx.Response, message: object) -> GitHubError:
        status = response.status_code
        said = f"{self.host.name} answered {status} ({self.quote(message) or response.reason_phrase})"
        is_limit = _named_wait(response.headers) is not None or "rate limit" in str(message).lower()
        if status == 429 or (status == 403 and is_limit):
            return RateLimited(response)
        if status >= 500 or status == 408:
            return Unavailable(f"{said}; run the command again later.")
        if status == 422:
            return Invalid(f"{said}; run the command again later.")
        if status == 401 and self._token:
            return GitHubError(
                f"{self.host.name} rejected the token in {self._token_source}; replace it with a new one."
            )
        advice = f"check what the token in {self._token_source} may access" if self._token else token_advice(self.host)
        return (Missing if status in (404, 410) else GitHubError)(f"{said}; {advice}.")

    def patiently(self, attempt: Callable[[], _Result], shrink: Callable[[], bool] | None = None) -> _Result:
        """Repeat a read through rate limits and passing failures. `shrink` makes it smaller, and says if it could."""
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

    def _count_down(self, seconds: int) -> None:
        log.warning("Reached the rate limit of %s; going on in %d:%02d.", self.host.name, *divmod(seconds, 60))
        stage = "Waiting for GitHub's rate limit"
        for done in range(seconds):
            self._progress(stage, done, seconds)
            pause(1)
        self._progress(stage, seconds, seconds)

    def get(self, url: str) -> Any:
        return self.patiently(lambda: self.send(url))[0]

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
        items, response = self.send(url)
        if not isinstance(items, list):
            raise Unavailable(f"{self.host.name} did not answer with a list; check that it is a GitHub host.")
        link = response.links.get("next", {}).get("url")
        return items, link and str(response.url.join(link))
