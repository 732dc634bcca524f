"""Where the threads of a live search go: into the home, or into a scratch one when the home cannot take them now."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from kb.home import Home
from kb.indexing.build import BuildOptions, build
from kb.indexing.manifest import Manifest
from kb.live.suggesting import KEPT
from kb.ranking.request import Request
from kb.ranking.searcher import Searcher
from kb.results import Hits, ImportReport, no_progress
from kb.sources.trackers.mirror import Mirror
from kb.store import Store
from kb.threads import Thread

MAX_UNINDEXED = 300  # threads that a search may index on its way; more is a job for `kb index`
MAX_UNEMBEDDED = 30  # of those and earlier ones, that it may embed as well: a few seconds

_keeping = threading.Lock()  # searches side by side take turns, and so do not take each other for a busy writer


def keep(home: Home, store: Store, threads: Sequence[Thread]) -> bool:
    """Store the threads, and index them if that is quick. Says whether the home's index now has them."""
    with _keeping, home.writing():
        added: Counter[str] = Counter()
        with store.transaction():
            for thread in threads:
                repo = str(thread.repo)
                mirror = Mirror(store, repo, (thread.url or "").rpartition("/issues/")[0])
                mirror.put(thread, whole=len(thread.comments) == thread.comment_count)
                added[repo] += mirror.report().added
            for repo, count in (+added).items():
                store.set_record(KEPT, repo, (store.record(KEPT, repo) or 0) + count)
        manifest, size = Manifest.load(home) or Manifest(), sum(store.counts().values())
        unindexed = size - (0 if manifest.is_outdated else manifest.threads)
        if unindexed > MAX_UNINDEXED:
            return False
        if manifest.checksum != store.checksum():
            options = BuildOptions(vectors=unindexed + manifest.unembedded <= MAX_UNEMBEDDED, own_encoder=True)
            build(home, store, options, ImportReport(), no_progress)
        return True


def search_among(threads: Iterable[Thread], request: Request) -> Hits:
    """Rank a handful of threads by keywords, in a home that lasts for this one search."""
    with TemporaryDirectory(prefix="kb-", ignore_cleanup_errors=True) as folder:
        home = Home(Path(folder))
        home.corpus.mkdir()
        with closing(Store(home.store_file)) as store:
            store.put(threads)
            build(home, store, BuildOptions(vectors=False), ImportReport(), no_progress)
            return Searcher(home, store, "cpu").search(request)
