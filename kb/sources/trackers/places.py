"""The repositories and forums that a user names, those that a home follows, and which tracker answers at each."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

from kb.errors import InputError
from kb.home import Home
from kb.ids import forum_name, id_from_url, is_elsewhere, is_url, origin_of, topic_id
from kb.language import say
from kb.results import Progress
from kb.sources.trackers import gitee
from kb.sources.trackers.client import Missing
from kb.sources.trackers.cursor import forget_cursor
from kb.sources.trackers.discourse import Discourse, forum_client
from kb.sources.trackers.github import Client, Repo, RestApi, default_host, host_for
from kb.sources.trackers.graphql import GraphqlApi
from kb.sources.trackers.tracker import Tracker
from kb.store.store import SYNC, Store

_CATEGORY = re.compile(r"/c(?:/[^/]+)*?/\d+(?=/|$)")
_FORUM_PATH = re.compile(r"(?:/\w[\w.-]*)?")


@dataclass(frozen=True)
class Place:
    """A repository, a forum, or one category of a forum."""

    name: str  # the `repo` of its threads
    url: str
    repo: Repo | None = None  # None for a forum
    category: str = ""

    @classmethod
    def parse(cls, ref: str) -> Self:
        """A URL with two names after its host is a repository's; with fewer, a forum's. No request is made."""
        ref = ref.strip()
        origin = origin_of(ref) if is_url(ref) else ""
        if origin and not (gitee.is_gitee(ref) or _is_github(ref) or id_from_url(ref)):
            name, path = forum_name(ref), urlsplit(ref).path.rstrip("/")
            folder = name.removeprefix(name.partition("/")[0])
            category = found[0] if (found := _CATEGORY.search(path)) else ""
            if _FORUM_PATH.fullmatch(folder) and (path.count("/") < 2 or category or topic_id(ref) or folder):
                return cls(name, origin + folder + category, category=category)
        repo = Repo.parse(ref)
        return cls(repo.name, repo.url, repo)

    @property
    def key(self) -> str:
        return self.url.partition("://")[2].lower()

    def renamed(self, name: str) -> Self:
        repo = self.repo and replace(self.repo, name=name)
        return replace(self, name=name, url=repo.url, repo=repo) if repo else self


def _is_github(url: str) -> bool:
    """Whether it is on the default host, or on github.com or *.ghe.com, whose APIs have a host of their own."""
    host = host_for(url)
    return host == default_host() or not host.rest.startswith(host.web)


def _parsed(entry: str) -> Place | None:
    """The place that an entry of the settings names, if it names one."""
    try:
        return Place.parse(entry)
    except InputError:
        return None


def repo_in(entry: str) -> Repo | None:
    place = _parsed(entry)
    return place.repo if place else None


def follow(home: Home, place: Place | Repo, asked_as: str) -> None:
    """Put `place` in the settings once, in place of the name it was asked for by."""
    before = list(home.settings().repos)
    keys = {place.key, Place.parse(asked_as).key}
    same = [entry for entry in before if (held := _parsed(entry)) and held.key in keys]
    # A bare name goes wherever the environment points, so an address that the user gave is kept.
    is_bare = all(entry.strip("/ ").count("/") == 1 and ":" not in entry for entry in (asked_as, *same))
    wanted = place.name if is_bare else place.url
    after = list(dict.fromkeys([wanted if entry in same else entry for entry in before] + [wanted]))
    if after != before:
        home.save_setting("repos", after)


def unfollow(home: Home, store: Store, ref: str) -> bool:
    """Stop following a repository or a forum, and forget its cursors. Says whether it was followed.

    As in the store, a bare name means that name on every host, and a URL only its own host's.
    """
    ref = ref.strip()
    place = _parsed(ref)
    name = place.name if place else ref.rstrip("/")
    front_page = re.sub(r"(?:\.git|/issues|/discussions)?/*(?:\?.*)?$", "", ref, count=1)
    if is_url(ref) and not (place and front_page.lower().endswith(name.lower())):
        return False  # a thread, a commit or a file

    def is_meant(other: Place | None) -> bool:
        return other is not None and other.name.lower() == name.lower() and not is_elsewhere(ref, other.url)

    for key in store.records(SYNC):
        if is_meant(_parsed(f"https://{key}")):
            forget_cursor(store, key)
    before = home.settings().repos
    after = [entry for entry in before if not is_meant(_parsed(entry))]
    if len(after) < len(before):
        home.save_setting("repos", after)
    return len(after) < len(before)


@contextmanager
def connected(place: Place, progress: Progress) -> Iterator[Tracker]:
    with ExitStack() as stack:
        yield _repository(place.repo, stack, progress) if place.repo else _forum(place, stack, progress)


def _forum(place: Place, stack: ExitStack, progress: Progress) -> Tracker:
    site = place.url.removesuffix(place.category)
    try:
        return Discourse(stack.enter_context(forum_client(site, progress)), site, place.category)
    except Missing:
        message = say("Found no Discourse forum at {url}; give its front page, or a repository's URL.", url=place.url)
        raise Missing(message) from None


def _repository(repo: Repo, stack: ExitStack, progress: Progress) -> Tracker:
    """A host that neither its name nor the environment explains is tried as a GitHub, and then as a Gitee."""
    advice = None
    if not gitee.is_gitee(repo.url):
        try:
            client = stack.enter_context(Client(repo.host, progress))
            return GraphqlApi(client, repo) if client.has_token else RestApi(client, repo)
        except Missing as missing:
            advice = missing.advice
    if gitee.is_gitee(repo.url) or not _is_github(repo.url):
        try:
            return gitee.Gitee(stack.enter_context(gitee.GiteeClient(repo.url, progress)), repo.name)
        except Missing as missing:
            advice = advice or missing.advice
    message = say(
        "Found no repository {name} on {host}; check the name, or if it is private, {advice}.",
        name=repo.name,
        host=repo.host.name,
        advice=advice or say("give the token access to it"),
    )
    raise Missing(message)
