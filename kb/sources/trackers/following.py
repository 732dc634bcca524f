"""The repositories and forums that a home follows, in kb.toml."""

import re

from kb.home import Home
from kb.ids import is_elsewhere, is_url
from kb.sources.trackers.cursors import cursor_keys, forget_cursor
from kb.sources.trackers.github.hosts import Repo
from kb.sources.trackers.places import Place, parsed
from kb.store import Store


def follow(home: Home, place: Place | Repo, asked_as: str) -> None:
    """Put `place` in the settings once, in place of the name it was asked for by."""
    before = list(home.settings().repos)
    keys = {place.key, Place.parse(asked_as).key}
    same = [entry for entry in before if (held := parsed(entry)) and held.key in keys]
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
    place = parsed(ref)
    name = place.name if place else ref.rstrip("/")
    front_page = re.sub(r"(?:\.git|/issues|/discussions)?/*(?:\?.*)?$", "", ref, count=1)
    if is_url(ref) and not (place and front_page.lower().endswith(name.lower())):
        return False  # a thread, a commit or a file

    def is_meant(other: Place | None) -> bool:
        return other is not None and other.name.lower() == name.lower() and not is_elsewhere(ref, other.url)

    for key in cursor_keys(store):
        if is_meant(parsed(f"https://{key}")):
            forget_cursor(store, key)
    before = home.settings().repos
    after = [entry for entry in before if not is_meant(parsed(entry))]
    if len(after) < len(before):
        home.save_setting("repos", after)
    return len(after) < len(before)
