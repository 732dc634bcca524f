"""Thread ids, and the web addresses that they come from.

An id is `owner/repo#N` for a tracker's thread, `forum.host#N` for a topic, and any other short text for a page.
"""

import re
from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit

_THREAD_PATH = re.compile(
    r"/(?:api/v\d/)?(?:repos/)?([\w.-]+/[\w.-]+)/(?:-/)?(?:issues|discussions|pull)/(\w+)(?:/.*)?"
)

# Discourse: /t/SLUG/TOPIC/POST. The slug may be missing, and is never a number.
_TOPIC_PATH = re.compile(r"(?:/[\w.-]+)*?/t/(?:(?!\d+/)[^/]+/)?(\d{1,17})(?:/\d+|/last)?(?:\.json)?/?")
_FORUM_PAGE = re.compile(r"/(?:t/.+|c/.+|(?:latest|top|categories)(?:\.json)?)$")


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _split(url: str) -> SplitResult:
    """The parts of an address, which are all empty if it is malformed."""
    try:
        return urlsplit(url)
    except ValueError:
        return urlsplit("")


def host_of(url: str | None) -> str | None:
    host = _split(url or "").hostname
    return host and host.removeprefix("www.").removeprefix("api.")


def origin_of(url: str) -> str:
    """Scheme, host and port: what decides who receives a request. Any user name and password are dropped."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return ""
    if not parts.hostname:
        return ""
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    is_usual = port in (None, {"http": 80, "https": 443}.get(parts.scheme))
    return f"{parts.scheme}://{host}" if is_usual else f"{parts.scheme}://{host}:{port}"


def is_loopback(url: str) -> bool:
    host = host_of(url) or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_same_site(named: str, url: str) -> bool:
    """Whether a user who `named` a site meant that of `url`, scheme and port included. A bare host means https."""
    named = named.strip()
    return bool(named) and origin_of(named if is_url(named) else f"https://{named}") == origin_of(url)


def fits_a_header(token: str) -> bool:
    """Whether a token can be sent. The HTTP library would refuse any other, and quote it in its error."""
    return all("!" <= character <= "~" for character in token)


def id_from_url(url: str) -> str | None:
    """The id behind the web or API address of an issue, a discussion or one of their comments."""
    found = _THREAD_PATH.fullmatch(_split(url).path)
    return f"{found[1]}#{found[2]}" if found else None


def is_elsewhere(ref: str | None, url: str | None) -> bool:
    """Whether both are addresses, and on different hosts, where one name means different threads or repositories."""
    hosts = {host_of(ref), host_of(url)}
    return len(hosts) == 2 and None not in hosts


def forum_name(url: str) -> str:
    """The address of a forum's front page without the scheme. It is to a forum what `owner/repo` is to a repository."""
    site, slash, path = re.split("[?#]", url.partition("://")[2])[0].rstrip("/").partition("/")
    return site.rpartition("@")[2].lower().removeprefix("www.") + _FORUM_PAGE.sub("", slash + path)


def topic_id(url: str) -> str | None:
    """The id behind the address of a Discourse topic or of one of its posts."""
    found = _TOPIC_PATH.fullmatch(_split(url).path)
    return f"{forum_name(url)}#{found[1]}" if found and is_url(url) else None


def to_id(ref: str) -> str:
    """The id of the thread that a user names by its id or its URL."""
    ref = ref.strip()
    return (id_from_url(ref) or topic_id(ref) or ref) if is_url(ref) else ref


def repo_of(thread_id: str) -> str | None:
    repo, mark, _ = thread_id.rpartition("#")
    return repo if mark and "/" in repo and not is_url(repo) else None


def to_repo(ref: str) -> str:
    """`owner/repo` for a repository's name or URL, and a forum's name for its URL."""
    ref = ref.strip().rstrip("/")
    if not is_url(ref):
        return ref
    parts = ref.split("/")[3:5]
    is_forum = len(parts) < 2 or (topic_id(ref) and not id_from_url(ref))
    return forum_name(ref) if is_forum else "/".join(parts).removesuffix(".git")
