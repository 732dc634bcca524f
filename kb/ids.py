"""Thread ids: `owner/repo#N` for a tracker's thread, any other short text for a page."""

import re
from urllib.parse import urlsplit

_THREAD_PATH = re.compile(
    r"/(?:api/v\d/)?(?:repos/)?([\w.-]+/[\w.-]+)/(?:-/)?(?:issues|discussions|pull)/(\w+)(?:/.*)?"
)


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def host_of(url: str | None) -> str | None:
    try:
        host = urlsplit(url or "").hostname
    except ValueError:
        return None
    return host and host.removeprefix("www.").removeprefix("api.")


def id_from_url(url: str) -> str | None:
    """The id behind the web or API address of an issue, a discussion or one of their comments."""
    try:
        found = _THREAD_PATH.fullmatch(urlsplit(url).path)
    except ValueError:
        return None
    return f"{found[1]}#{found[2]}" if found else None


def to_id(ref: str) -> str:
    """An id for what a user may name a thread by: an id or a URL."""
    ref = ref.strip()
    return (id_from_url(ref) if is_url(ref) else None) or ref


def repo_of(thread_id: str) -> str | None:
    repo, mark, _ = thread_id.rpartition("#")
    return repo if mark and "/" in repo and not is_url(repo) else None


def to_repo(ref: str) -> str:
    """`owner/repo` for a repository's name or URL."""
    ref = ref.strip().rstrip("/")
    return "/".join(ref.split("/")[3:5]).removesuffix(".git") if is_url(ref) else ref
