"""Where a pack comes from: a file, a URL, the Hugging Face hub, or a repository's release."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import httpx

from kb.errors import InputError, NotFoundError, TrackerError
from kb.home import file_errors
from kb.ids import fits_a_header, is_url, origin_of
from kb.language import say
from kb.packs.archive import PackError
from kb.printable import one_line
from kb.sources.shapes.values import Record, objects
from kb.sources.trackers.client import REST_PAGE_SIZE, Missing, Rejected, http_client
from kb.sources.trackers.github import Client, Repo, find_token

RELEASE_TAG, ASSET = "kb-pack", "kb.pack"  # a release whose pack is replaced in place has this tag
TIMEOUT_SECONDS = 30.0  # of silence
_CHUNK_BYTES = 1 << 20
_HUB = re.compile(r"hf:/{1,2}(?:(datasets|models)/)?(\w[\w.-]*/\w[\w.-]*)(?:@([^/]+))?(?:/(.+))?")
_REPO = re.compile(r"(?:https://(?:www\.)?github\.com/|github\.com/)?[A-Za-z0-9][\w-]*/[\w.-]+/?")
_FILE_ENDINGS = (".pack", ".kbpack", ".kb", ".tar", ".gz", ".zip", ".jsonl")
_ABSENT = (401, 403, 404, 410)  # services hide what is private behind any of these


@dataclass(frozen=True)
class Stream:
    """The bytes of a pack as they arrive."""

    chunks: Iterator[bytes]
    size: int | None
    is_download: bool
    repo: Repo | None = None  # whose release it is


class _Address(NamedTuple):
    url: str
    headers: Mapping[str, str] | None = None  # httpx drops a token when it is sent on to another host


def _bearer(token: str | None) -> dict[str, str]:
    if token and not fits_a_header(token):
        raise InputError(say("The token for this download has spaces or odd characters; copy it again."))
    return {"Authorization": f"Bearer {token}"} if token else {}


def _on_hub(source: str) -> Iterator[_Address]:
    found = _HUB.fullmatch(source.rstrip("/"))
    if not found:
        raise InputError(say("Write a pack on the hub as hf://OWNER/NAME or hf://OWNER/NAME/FILE."))
    kind, name, revision, file = found.groups()
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    headers = _bearer(os.environ.get("HF_TOKEN", "").strip())
    for section in {"datasets": ["datasets/"], "models": [""], None: ["datasets/", ""]}[kind]:
        path = f"{section}{name}/resolve/{quote(revision or 'main', safe='%')}/{quote(file or ASSET)}"
        yield _Address(f"{hub}/{path}", headers)


def _in_release(repo: Repo) -> Iterator[_Address]:
    """The newest release that has a pack. Where releases are immutable, each pack has a tag of its own.

    The public addresses need no token and do not count against the API's limit, so they serve when it cannot.
    """
    failure = None
    with Client(repo.host) as client:
        try:
            releases = _releases(client, repo)
        except Missing:
            releases = []
        except TrackerError as error:
            releases, failure = [], error
        login = find_token(repo.host) if releases and client.has_token else None
    for tag, asset_id in releases[:1]:
        yield _Address(f"{repo.url}/releases/download/{quote(tag)}/{ASSET}")
        if login:
            headers = _bearer(login.token) | {"Accept": "application/octet-stream"}
            yield _Address(f"{repo.api}/releases/assets/{asset_id}", headers)
    yield _Address(f"{repo.url}/releases/download/{RELEASE_TAG}/{ASSET}")
    yield _Address(f"{repo.url}/releases/latest/download/{ASSET}")
    if failure:
        raise PackError(say("Cannot tell whether {repo} publishes a pack. {cause}", repo=repo.name, cause=failure))


def _releases(client: Client, repo: Repo) -> list[tuple[str, int]]:
    """The tag and the asset's id of each published release with a pack, the newest first."""
    try:
        listed = _listed_releases(client, repo)
    except Rejected as rejection:  # a public repository needs no token
        client.log_out()
        try:
            listed = _listed_releases(client, repo)
        except TrackerError:
            raise rejection from None
    # GitHub orders them by the date of their commit, which the packs of a quiet repository share.
    listed.sort(key=lambda release: str(release.get("published_at") or ""), reverse=True)
    return [
        (str(release.get("tag_name") or RELEASE_TAG), asset["id"])
        for release in listed
        for asset in objects(release.get("assets"))
        if asset.get("name") == ASSET and isinstance(asset.get("id"), int) and not release.get("draft")
    ]


def _listed_releases(client: Client, repo: Repo) -> list[Record]:
    """The last hundred releases, and the one with the fixed tag, which may be older than those."""
    try:
        listed = objects(client.send(f"{repo.api}/releases?per_page={REST_PAGE_SIZE}")[0])
    except Missing:
        return objects([client.send(f"{repo.api}/releases/tags/{RELEASE_TAG}")[0]])
    if len(listed) == REST_PAGE_SIZE:
        with suppress(Missing):
            listed += objects([client.send(f"{repo.api}/releases/tags/{RELEASE_TAG}")[0]])
    return listed


def _failed(site: str, cause: str) -> PackError:
    message = say(
        "Cannot download the pack from {site} ({cause}), so nothing was changed; check the address and the "
        "network, then try again.",
        site=site,
        cause=cause,
    )
    return PackError(message)


@contextmanager
def _network_errors(site: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise _failed(site, one_line(str(error), 120) or type(error).__name__) from error


def _refusal(response: httpx.Response, address: _Address) -> str | None:
    """Why a download failed, or None if the pack just is not at this address."""
    status, headers = response.status_code, response.headers
    if status == 429 or "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0":
        return say("its rate limit is used up")
    if status == 401 and address.headers:
        return say("it rejected the token")
    return None if status in _ABSENT else f"HTTP {status}"


def _body(response: httpx.Response, site: str) -> Iterator[bytes]:
    # Raw, since a pack is compressed already and a server's own compression could be a bomb.
    with _network_errors(site):
        yield from filter(None, response.iter_raw())


def _addresses(source: str, repo: Repo | None) -> Iterator[_Address]:
    """The addresses to try, in order."""
    if repo:
        with _network_errors(repo.host.web):
            yield from _in_release(repo)
    elif is_url(source):
        yield _Address(source)
    else:
        yield from _on_hub(source)


@contextmanager
def _download(source: str, repo: Repo | None) -> Iterator[Stream]:
    with http_client({"Accept-Encoding": "identity"}, TIMEOUT_SECONDS, InputError) as http:
        site, status = "", 0
        for address in _addresses(source, repo):
            site = origin_of(address.url)  # without a password or a signed query, for messages
            with _network_errors(site):
                request = http.build_request("GET", address.url, headers=address.headers)
                response = http.send(request, stream=True, follow_redirects=True)
            if (status := response.status_code) == 200:
                length = response.headers.get("content-length", "")
                yield Stream(_body(response, site), int(length) if length.isdecimal() else None, True, repo)
                return
            response.close()
            if cause := _refusal(response, address):
                raise _failed(site, cause)
    if repo:
        message = say("{repo} publishes no pack, and no file has that name; try `kb sync {repo}`.", repo=repo.name)
        raise NotFoundError(message)
    raise NotFoundError(
        say("{site} has no such pack, or it is private (HTTP {status}); check the address.", site=site, status=status)
    )


@contextmanager
def opened(source: str) -> Iterator[Stream]:
    """The pack in the file of that name, or else at the place that `source` names."""
    is_remote = is_url(source) or source.startswith("hf:/")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises for an unknown user
    with file_errors(path):
        is_file = not is_remote and path.exists() and not path.is_dir()
        file = path.open("rb") if is_file else None
    if file:
        with file:
            yield Stream(iter(lambda: file.read(_CHUNK_BYTES), b""), os.fstat(file.fileno()).st_size or None, False)
        return
    # A mistyped file name is not sent to GitHub.
    is_repo = _REPO.fullmatch(source) and not source.lower().endswith(_FILE_ENDINGS)
    if not is_repo and not is_remote:
        raise NotFoundError(
            say("There is no file {source}; give a pack's file, URL, hf:// path, or OWNER/REPO.", source=source[:200])
        )
    with _download(source, Repo.parse(source) if is_repo else None) as stream:
        yield stream
