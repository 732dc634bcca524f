"""Telling a home's owner when `kb tune` has enough to learn from.

Every build asks this, so it stands apart from tuning.py, which imports the whole search.
"""

from importlib.util import find_spec

import numpy as np

from kb.home import Home
from kb.indexing.manifest import Manifest, Parts
from kb.indexing.rows import Rows
from kb.language import say
from kb.ranking.scorer import TUNED
from kb.results import Note
from kb.store import Store

_ENOUGH = 50  # threads that others duplicate; with fewer, a refit seldom beats the shipped weights
_MAX_THREADS = 100_000  # in a larger home, counting the links would slow every small build


def tuning_advice(home: Home, store: Store) -> tuple[Note, ...]:
    manifest = Manifest.load(home)
    if not (manifest and manifest.segments) or manifest.threads > _MAX_THREADS:
        return ()
    if store.records(TUNED) or not find_spec("scipy"):
        return ()
    segments = [Rows.load(Parts(home.index).path(name)) for name in manifest.segments]
    links = np.concatenate([rows.originals[rows.originals > 0] for rows in segments])
    links = links[np.isin(links, np.concatenate([rows.names for rows in segments]))]
    if len(np.unique(links)) < _ENOUGH:
        return ()
    message = say("This home has {count:,} duplicate links; `kb tune` can fit the ranking to them.", count=len(links))
    return (Note("tune_suggested", message),)
