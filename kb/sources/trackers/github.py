"""GitHub: which host a repository is on, which token may be sent there, and syncing it without one."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

from kb.errors import InputError, TrackerError
from kb.ids import is_url, origin_of
from kb.language import say
from kb.results import Progress, no_progress
from kb.sources.trackers import client
from kb.sources.trackers.client import REST_PAGE_SIZE, Forbidden, Login, Missing
from kb.sources.trackers.issue_lists import IssueLists
from kb.sources.trackers.mirror import Mirror
from kb.sources.trackers.tracker import About

log = logging.getLogger(__name__)

ASSUMED_COMMENTS_PER_ISSUE = 5  # only for the estimate that the user is given; it includes what is read twice
GH_TIMEOUT_SECONDS = 10  # gh may be waiting on a locked keyring

_GENERAL_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN")
_ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_NAME = re.compile(r"[\w-][\w.-]{0,99}/(?!\.{1,2}$)[\w.-]{1,100}", re.ASCII)


@dataclass(frozen=True)
class Host:
    web: str
    rest: str
    graphql: str

    @classmethod
    def at(cls, address: str) -> Self:
        """The GitHub that serves a web or API address."""
        scheme, _, name = origin_of(address if is_url(address) else f"https://{address}").partition("://")
        if not name:
            raise InputError(say("That is not the address of a GitHub host; write it as https://HOST/OWNER/REPO."))
        site = name.removeprefix("www.").removeprefix("api.")
        if site == "github.com" or site.endswith(".ghe.com"):
            return cls(f"https://{site}", f"https://api.{site}", f"https://api.{site}/graphql")
        return cls(f"{scheme}://{name}", f"{scheme}://{name}/api/v3", f"{scheme}://{name}/api/graphql")

    @classmethod
    def configured(cls) -> Self | None:
        """The host that the environment names, the way Actions or gh do."""
        if rest := os.environ.get("GITHUB_API_URL", "").rstrip("/"):
            graphql = os.environ.get("GITHUB_GRAPHQL_URL") or rest.removesuffix("/v3") + "/graphql"
            return cls(cls.at(rest).web, rest, graphql)
        return cls.at(name) if (name := os.environ.get("GH_HOST")) else None

    @property
    def name(self) -> str:
        return self.web.partition("://")[2]


def default_host() -> Host:
    """Where a bare `owner/repo` lives."""
    return Host.configured() or Host.at("github.com")


def host_for(url: str) -> Host:
    named, default = Host.at(url), default_host()
    return default if named.web == default.web else named


@dataclass(frozen=True)
class Repo:
    host: Host
    name: str  # owner/repo

    @classmethod
    def parse(cls, ref: str) -> Self:
        """From `owner/repo`, `HOST/owner/repo`, a clone address, or the URL of any page of the repository."""
        ref = re.sub(r"^git@([^:/]+):", r"https://\1/", ref.strip()).rstrip("/")
        if not is_url(ref) and ref.count("/") >= 2 and "." in ref.partition("/")[0].strip("."):
            ref = f"https://{ref}"
        host, name = default_host(), ref
        if is_url(ref):
            host = host_for(ref)
            name = "/".join(urlsplit(ref).path.split("/")[1:3])
            ref = f"{host.web}/{name}"  # without any password, for the message
        name = name.removesuffix(".git")
        if not _NAME.fullmatch(name):
            raise InputError(say("{ref!r} is not a repository; write it as OWNER/REPO or give its URL.", ref=ref[:100]))
        return cls(host, name)

    @property
    def key(self) -> str:
        return f"{self.host.name}/{self.name}".lower()

    @property
    def url(self) -> str:
        return f"{self.host.web}/{self.name}"

    @property
    def api(self) -> str:
        return f"{self.host.rest}/repos/{self.name}"


def _from_gh(host: Host) -> Login | None:
    if (gh := shutil.which("gh")) is None:
        return None
    # gh would echo these for hosts that they are not meant for.
    environment = {
        name: value for name, value in os.environ.items() if name not in _GENERAL_TOKENS + _ENTERPRISE_TOKENS
    }
    command = [gh, "auth", "token", "--hostname", host.name]
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=GH_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    token = done.stdout.decode("ascii", "replace").strip()
    return Login(token, "gh's login") if token and done.returncode == 0 else None


def find_token(host: Host, *, asks_gh: bool = True) -> Login | None:
    """A token that is meant for this host.

    A URL can come from someone else's kb.toml, so a variable's token goes only to the host that the environment names.
    """
    from_gh = _from_gh if asks_gh else lambda _: None
    if host != default_host():
        return from_gh(host)
    general = Login.from_environment(_GENERAL_TOKENS)
    if host.name == "github.com":
        return general or from_gh(host)
    return Login.from_environment(_ENTERPRISE_TOKENS) or from_gh(host) or general


def token_advice(host: Host) -> str:
    if host == default_host():
        return say("set GITHUB_TOKEN or run `gh auth login`")
    return say("set GH_HOST={host} and GITHUB_TOKEN, or run `gh auth login --hostname {host}`", host=host.name)


class Client(client.Client):
    accept = "application/vnd.github+json"

    def __init__(self, host: Host, progress: Progress = no_progress, *, asks_gh: bool = True) -> None:
        self.host = host
        login = find_token(host, asks_gh=asks_gh)
        super().__init__(host.name, (host.rest, host.graphql), login, token_advice(host), progress)

    def name_of(self, repo_id: int) -> str | None:
        """An id finds a repository even when another has taken its former name."""
        with suppress(Missing, Forbidden):
            return self.get(f"{self.host.rest}/repositories/{repo_id}").get("full_name")  # type: ignore[no-any-return]
        return None


class RestApi(IssueLists):
    """Issues and comments through REST, which needs no token but allows few requests."""

    api = "rest"
    fair_census_pages = 30  # half of an hour's requests

    def __init__(self, client: Client, repo: Repo) -> None:
        found = client.get(repo.api)
        if "full_name" not in found:
            raise TrackerError(say("{host} does not answer like GitHub; check the address.", host=client.name))
        url, private = found.get("html_url") or repo.url, bool(found.get("private"))
        about = About(name=found["full_name"], url=url, id=found.get("id"), private=private)
        super().__init__(client, about, f"{replace(repo, name=about.name).api}/issues")
        if not found.get("has_issues", True):
            self.lists = []

    def begin(self, mirror: Mirror, *, is_first: bool) -> None:
        """Tell the user what having no token costs."""
        super().begin(mirror, is_first=is_first)
        message = say(
            "Without a token, {name} comes without discussions, closing pull requests or duplicate links. "
            "To get everything, and faster, {advice}.",
            name=self.about.name,
            advice=self.client.advice,
        )
        log.warning(message)
        if (limit := self.client.hourly_limit) and is_first and self.lists:
            newest = self.client.get(f"{self._issues}?state=all&per_page=1")
            count = newest[0]["number"] if newest else 0
            if hours := (5 + count * (1 + ASSUMED_COMMENTS_PER_ISSUE) // REST_PAGE_SIZE) // limit:
                message = say(
                    "{host} allows {limit} requests an hour, so about {count:,} issues and pull requests mean "
                    "{hours} h of waiting. The newest come first, and a sync that you stop resumes there.",
                    host=self.client.name,
                    limit=limit,
                    count=count,
                    hours=hours,
                )
                log.warning(message)

    def census_pages(self, numbers: Collection[str]) -> float:
        """The list has the pull requests too, which are numbered along with the issues."""
        return max(map(int, numbers), default=0) / REST_PAGE_SIZE
