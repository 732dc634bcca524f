"""Threads from the services that hold them: GitHub, Gitee and Discourse, each behind `tracker.Tracker`."""

from collections.abc import Callable
from datetime import datetime

from kb.display.catalogue import say
from kb.errors import InputError, TrackerError
from kb.home import Home
from kb.results import ImportReport, Progress
from kb.store import Store

# The reason under which a report counts the followed repositories that could not be fetched.
FAILED_REPOSITORY = "repository failed"


def sync(
    home: Home,
    store: Store,
    repo: str | None,
    since: datetime | str | None,
    limit: int | None,
    full: bool,
    progress: Progress,
    meanwhile: Callable[[], object],
) -> ImportReport:
    """Fetch and follow one repository, or fetch all that are followed. The caller holds the home's writer lock.

    One failing repository does not stop the others: it is named in the report's problems. If all fail, this raises.
    `meanwhile` is called before a long wait for a rate limit and once a minute, with all that has arrived stored.
    """
    from kb.sources.trackers.syncing import Scope, sync_place

    scope = Scope.checked(since, limit, full)
    refs = home.settings().repos if repo is None else (repo,)
    if not refs:
        raise InputError(say("This home follows no repository yet; run `kb sync OWNER/REPO`."))
    report = ImportReport()
    for ref in refs:
        try:
            sync_place(home, store, ref, scope, report, progress, meanwhile)
        except (TrackerError, InputError) as error:
            if len(refs) == 1:
                raise
            report.skipped[FAILED_REPOSITORY] += 1
            report.problems.append(error.args[0])
    if report.skipped[FAILED_REPOSITORY] == len(refs):
        raise TrackerError(" ".join(dict.fromkeys(report.problems)))
    return report
