"""The repositories that a home follows, in kb.toml."""

from kb.errors import InputError
from kb.home import Home
from kb.ids import is_url, to_id
from kb.sources.trackers.github.cursors import forget_cursors
from kb.sources.trackers.github.hosts import Repo
from kb.store import Store


def parsed(entry: str) -> Repo | None:
    """The repository that an entry of the settings names, if it names one."""
    try:
        return Repo.parse(entry)
    except InputError:
        return None


def follow(home: Home, repo: Repo, asked_as: str) -> None:
    """Put `repo` in the settings once, in place of the name it was asked for by."""
    before = list(home.settings().repos)
    keys = {repo.key, Repo.parse(asked_as).key}
    same = [entry for entry in before if (held := parsed(entry)) and held.key in keys]
    # A bare name goes wherever the environment points, so an address that the user gave is kept.
    is_bare = all(entry.strip("/ ").count("/") == 1 and ":" not in entry for entry in (asked_as, *same))
    wanted = repo.name if is_bare else repo.url
    after = list(dict.fromkeys([wanted if entry in same else entry for entry in before] + [wanted]))
    if after != before:
        home.save_setting("repos", after)


def unfollow(home: Home, store: Store, ref: str) -> bool:
    """Stop following a repository and forget its cursors. Says whether it was followed."""
    is_thread = is_url(ref.strip()) and to_id(ref) != ref.strip()
    if is_thread or (repo := parsed(ref)) is None:
        return False
    # The store removes a repository by name, whatever its host, and so does this.
    forget_cursors(store, repo.name)
    before = home.settings().repos
    after = [entry for entry in before if not (held := parsed(entry)) or held.name.lower() != repo.name.lower()]
    if len(after) < len(before):
        home.save_setting("repos", after)
    return len(after) < len(before)
