"""Threads from GitHub's API."""

from datetime import datetime

from kb.errors import InputError
from kb.home import Home
from kb.results import ImportReport, Progress
from kb.sources.trackers.github.following import unfollow
from kb.store import Store

__all__ = ["FAILED_REPOSITORY", "sync", "unfollow"]

# The reason under which a report counts the followed repositories that could not be fetched.
FAILED_REPOSITORY = "repository failed"


def sync(
    home: Home,
    store: Store,
    repo: str | None,
    *,
    since: datetime | str | None,
    limit: int | None,
    full: bool,
    progress: Progress,
) -> ImportReport:
    """Fetch and follow one repository, or fetch all that are followed. The caller holds the home's writer lock.

    One failing repository does not stop the others: it is named in the report's problems. If all fail, this raises.
    """
    from kb.sources.trackers.github.client import GitHubError
    from kb.sources.trackers.github.syncing import Scope, sync_repository

    scope = Scope.checked(since, limit, full)
    refs = home.settings().repos if repo is None else (repo,)
    if not refs:
        raise InputError("This home follows no repository yet; run `kb sync OWNER/REPO`.")
    report = ImportReport()
    for ref in refs:
        try:
            sync_repository(home, store, ref, scope, report, progress)
        except (GitHubError, InputError) as error:
            if len(refs) == 1:
                raise
            report.skipped[FAILED_REPOSITORY] += 1
            report.problems.append(str(error))
    if report.skipped[FAILED_REPOSITORY] == len(refs):
        raise GitHubError(" ".join(dict.fromkeys(report.problems)))
    return report
