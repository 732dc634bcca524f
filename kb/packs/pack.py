"""`kb pack`: choosing the threads that may be published, and writing them with their vectors."""

import io
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from kb.errors import InputError, NotFoundError
from kb.home import Home, file_errors, replacing
from kb.ids import to_repo
from kb.language import say
from kb.packs import archive
from kb.packs.archive import About, Contents, PackFiles, Reader
from kb.packs.vectors import add_vectors
from kb.printable import one_line
from kb.results import Progress
from kb.sources.export import json_line, refuse_to_overwrite
from kb.sources.trackers.cursor import synced_until
from kb.sources.trackers.mirror import publishing_rule
from kb.store import Store
from kb.store.identity import digest
from kb.threads import Thread, time_text

log = logging.getLogger(__name__)

_THREADS_PER_READ = 200
_REPOS_SHOWN = 5


def _general_answers(store: Store) -> set[int]:
    """The written answers that hold for every repository. Other threads without a repository may be anything."""
    corrected = store.by_keys([*store.corrected_keys(), *store.resets()])
    keys = {key for key, (_, thread) in corrected.items() if thread.kind == "answer" and not thread.repo}
    if others := store.counts().get(None, 0) - len(keys):
        message = say(
            "Left out, having no repository: {number:,} pages and rows. `kb import FILE --repo` gives them one.",
            number=others,
        )
        log.warning(message)
    return keys


def _of_repos(home: Home, store: Store, repos: Sequence[str]) -> list[int]:
    """The keys of the threads to pack, in the order of their arrival, which settles ties between hits."""
    names = [to_repo(repo) for repo in repos]
    for name in names:
        if not name or store.is_empty(name):
            raise NotFoundError(say("There is nothing of {repo!r} to pack; `kb status` lists what is here.", repo=name))
    keys = _general_answers(store).union(*map(store.keys, names)) if names else store.keys()
    if not keys:
        raise NotFoundError(say("The home {home} has no threads to pack; sync or import some first.", home=home.path))
    return sorted(keys)


def _publishable(
    store: Store, keys: Sequence[int], repos: Sequence[str], progress: Progress
) -> Iterator[tuple[int, Thread]]:
    left_out: Counter[str] = Counter()
    may_publish = publishing_rule(store, repos)
    unknown = store.repos_of_unknown_visibility()  # marked as private, so that the home that pulls them guards them too
    for start in range(0, len(keys), _THREADS_PER_READ):
        progress(say("Packing threads"), start, len(keys))
        for key, (_, thread) in store.by_keys(keys[start : start + _THREADS_PER_READ]).items():
            if may_publish(thread):
                yield key, replace(thread, private=True) if (thread.repo or "").lower() in unknown else thread
            else:
                left_out[thread.repo or "(none)"] += 1
    if left_out:
        message = say(
            "Left out, being private or only from a live search: {number:,} threads of {repos}. "
            "Naming a repository with --repo packs them too.",
            number=left_out.total(),
            repos=", ".join(one_line(repo, 100) for repo, _ in left_out.most_common(_REPOS_SHOWN)),
        )
        if left_out.total() == len(keys):
            raise NotFoundError(say("There is nothing to pack. {why}", why=message))
        log.warning(message)


def _add_threads(
    files: PackFiles, store: Store, threads: Iterable[tuple[int, Thread]], contents: Contents
) -> tuple[list[int], About]:
    keys, resets, reset_times = [], {}, store.resets()
    with files.adding(archive.THREADS) as file:
        for key, thread in threads:
            file.write(json_line(thread))
            contents.add(thread)
            keys.append(key)
            if key in reset_times:
                resets[thread.id] = time_text(reset_times[key])
    repos = sorted(filter(None, contents.repos))
    synced = archive.marks_of(synced_until(store), repos)
    return keys, About(threads=len(keys), repos=repos, synced=synced, resets=resets)


def write_pack(home: Home, store: Store, path: Path, repos: Iterable[str], progress: Progress) -> int:
    """Returns how many threads were packed. The home is only read, and an earlier file stays until this is whole."""
    repos = [repos] if isinstance(repos, str) else list(repos)
    with file_errors(path):
        path = path.resolve()
        if not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise InputError(say("A pack cannot be written to {path}; name a file in a folder that exists.", path=path))
        refuse_to_overwrite(home, path)
        with PackFiles(path.parent) as files:
            with store.snapshot():
                # With the path, a copy of a home is another publisher. The random name keeps the path secret.
                publisher = digest(store.name(), home.path.resolve()) if store.name() else ""
                contents = Contents(publisher=publisher, revision=store.revision())
                threads = _publishable(store, _of_repos(home, store, repos), repos, progress)
                keys, about = _add_threads(files, store, threads, contents)
            about = add_vectors(files, home, keys, about, progress)
            order = [archive.ABOUT, archive.CONTENTS, *files.members]
            told = {name: value for name, value in asdict(contents).items() if value}
            for name, values in ((archive.ABOUT, asdict(about)), (archive.CONTENTS, told)):
                with files.adding(name) as file:
                    file.write(json.dumps(values, indent=1).encode())
            with replacing(path) as out:
                files.write(out, order)
    return about.threads


def contents_of(path: Path) -> Contents:
    """What the pack in a file says that it holds. Reads only its start."""
    with file_errors(path), path.open("rb") as file, PackFiles(path.parent) as files:
        reader = Reader(iter(lambda: file.read(io.DEFAULT_BUFFER_SIZE), b""), None)
        for member in reader.members[:2]:
            files.receive(member, reader.content(member))
        return Contents.read(files)
