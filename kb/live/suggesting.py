"""The note that says which repositories to add when a home has no confident hit."""

import os
import shlex
from dataclasses import replace

from kb.display.catalogue import say
from kb.home import Home
from kb.ids import to_repo
from kb.live.projects import projects_in
from kb.ranking.request import Request
from kb.results import Hits, Note
from kb.store import Store

KEPT = "live"  # the store's record, by repository, of how many threads live searches have added
FIRST_LOOK = 500  # issues: a large repository takes hours to fetch whole


def _holds(store: Store, repo: str) -> bool:
    """The few threads that live searches left are not the repository."""
    if store.is_empty(repo):
        return False
    kept = store.record(KEPT, repo)
    return not kept or len(store.ids(repo)) > kept


def _home_option(home: Home) -> str:
    if home == Home.locate():
        return ""
    return f' --home "{home.path}"' if os.name == "nt" else f" --home {shlex.quote(str(home.path))}"


def with_suggestion(hits: Hits, home: Home, store: Store, request: Request, *, was_live: bool = False) -> Hits:
    """`hits`, with a note if none is confident and the query involves projects that the home lacks."""
    if request.repos or any(hit.confident for hit in hits):
        return hits
    lacking = [repo for repo in projects_in(request.text) if not _holds(store, repo)]
    followed = {to_repo(entry).lower() for entry in home.settings().repos} if lacking else ()
    if not (repos := [repo for repo in lacking if repo.lower() not in followed]):
        return hits
    values = {
        "repos": ", ".join(repos),
        "command": f"kb sync {' '.join(repos)} --limit {FIRST_LOOK}{_home_option(home)}",
    }
    if was_live:
        message = say("This involves {repos}. To search their newest issues by meaning, run `{command}`.", **values)
    else:
        message = say(
            "This involves {repos}, which the home lacks. "
            "Add --live to ask GitHub now, or fetch their newest issues with `{command}`.",
            **values,
        )
    return replace(hits, notes=(*hits.notes, Note("suggested_repos", message)))
