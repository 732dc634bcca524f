"""Importing files, folders and datasets: those that the user names, and those dropped into corpus/."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kb.errors import InputError
from kb.ids import is_url, to_repo
from kb.language import say
from kb.printable import printable
from kb.results import ImportReport, Progress, no_progress
from kb.sources.formats import HUB_PREFIX, read_source
from kb.sources.intake import Intake
from kb.sources.items import BAD_FILE, CUT_SHORT, Options, Skip, harmless, note_skip, placed
from kb.sources.shapes.columns import FIELDS
from kb.sources.streams import FileError
from kb.store import Store

_DROPPED = "dropped file"  # the topic of the store's records that say which files of corpus/ were read
MAX_LEADING_BAD_ROWS = 10_000  # A file that opens with more is no dump, and is refused without reading on.

# These stand beside the issues in any folder, in a Stack Exchange dump, and in a python-github-backup repository.
_OTHER_FILES = re.compile(
    r"(?:readme|licen[cs]e)(?:\.[a-z]{2}(?:[-_][a-z]+)?)?(?:\.(?:md|markdown|rst|txt|html))?|last_update|thumbs\.db|desktop\.ini"
)
_BESIDE_POSTS = ("badges.xml", "posthistory.xml", "tags.xml", "users.xml", "votes.xml")
_BESIDE_ISSUES = ("repository", "wiki", "labels", "milestones", "releases", "hooks")


def _is_passed_over(entry: Path) -> bool:
    name, parent = entry.name, entry.parent
    if name.startswith((".", "~$", "threads.sqlite")) or name in ("__MACOSX", "kb.toml"):
        return True
    if not entry.is_dir():
        is_beside_posts = name.lower() in _BESIDE_POSTS and (parent / "Posts.xml").exists()
        return is_beside_posts or bool(_OTHER_FILES.fullmatch(name.lower()))
    if name.endswith("_files"):  # A browser keeps a saved page's scripts and images there.
        return any((parent / (name.removesuffix("_files") + suffix)).exists() for suffix in (".html", ".htm"))
    if name == "attachments":
        return parent.name in ("issues", "pulls", "discussions")
    return name in _BESIDE_ISSUES and (parent / "issues").is_dir()


def _is_saved_dataset(folder: Path) -> bool:
    """Whether `datasets` wrote this folder with `save_to_disk`."""
    is_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return is_split or (folder / "dataset_dict.json").is_file()


def _sources_in(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file and saved dataset below a folder, in order. A folder that cannot be listed is yielded itself."""
    real = folder.resolve()
    if real in above:  # A link has led back up.
        return
    names = None
    with suppress(OSError):
        if not _is_saved_dataset(folder):
            names = sorted(entry.name for entry in folder.iterdir() if not _is_passed_over(entry))
    if names is None:
        yield folder
    for name in names or ():
        entry = folder / name
        yield from _sources_in(entry, above | {real}) if entry.is_dir() else [entry]


def _options(encoding: str | None, columns: Mapping[str, str], repo: str | None) -> Options:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        message = say("{name!r} is not an encoding; use a name such as utf-8, gbk or utf-16.", name=encoding)
        raise InputError(message) from None
    for name in columns:
        if name not in FIELDS:
            message = say(
                "A column cannot be mapped to {name!r}; use one of {fields}.", name=name, fields=", ".join(FIELDS)
            )
            raise InputError(message)
    site = repo if repo and is_url(repo) else None
    if repo and not (to_repo(repo) if site else all(to_repo(repo).partition("/"))):
        message = say("{name!r} is not a repository; write it as owner/repo, or give a site's address.", name=repo)
        raise InputError(message)
    return Options(encoding=encoding, columns=columns, repo=repo and to_repo(repo), site=site)


def _read(intake: Intake, source: Path | str, options: Options) -> bool:
    """Take in one source, and say whether it held anything. Raises InputError if all that it held is unusable."""
    bad_rows: list[Skip] = []  # These are held back until a good row shows that the file is a dump at all.
    is_dump = False
    try:
        for item in read_source(source, options):
            if not is_dump and isinstance(item, Skip) and item.problem:
                bad_rows.append(item)
                if len(bad_rows) > MAX_LEADING_BAD_ROWS:
                    break
                continue
            is_dump = True
            for each in (*bad_rows, item):
                intake.take(each, source)
            bad_rows.clear()
    except BrokenPipeError:  # This comes from showing progress, and says nothing about the source.
        raise
    except (FileError, OSError) as error:
        why: object = error
        if isinstance(error, OSError):
            why = say("cannot be read ({why}); check its permissions.", why=error.strerror)
        if not is_dump:
            raise InputError(harmless(say("{source} {why}", source=source, why=why))) from error
        note_skip(intake.report, CUT_SHORT, placed(source, say("The rest is unread, because it {why}", why=why)))
    if bad_rows:
        message = say(
            "{source} holds no issue that can be read. Line {line}: {problem}",
            source=source,
            line=bad_rows[0].line,
            problem=bad_rows[0].problem,
        )
        raise InputError(harmless(message))
    return is_dump


def _read_folder(intake: Intake, folder: Path, options: Options) -> None:
    """A bad file in a folder is only reported, unless the folder holds nothing else."""
    held_any, first_error = False, None
    for source in _sources_in(folder):
        try:
            held_any |= _read(intake, source, options)
        except InputError as error:
            note_skip(intake.report, BAD_FILE, error.args[0])
            first_error = first_error or error
    if not held_any:
        why = first_error or say("put JSON, CSV, Parquet, Markdown, HTML or text files in it.")
        raise InputError(harmless(say("The folder {folder} holds nothing to import; {why}", folder=folder, why=why)))


def _locate(name: str) -> Path | str:
    """The path of a file or folder. The name of a hub dataset stays text."""
    if HUB_PREFIX.match(name):
        return name
    path = os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises on "~nobody")
    if not os.path.lexists(path):
        shown = name or say("An empty path")
        raise InputError(harmless(say("{name} does not exist; give a file, a folder or an hf:// dataset.", name=shown)))
    return Path(path)


def import_paths(
    store: Store,
    paths: Iterable[str | os.PathLike[str]],
    *,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    repo: str | None = None,
    progress: Progress = no_progress,
) -> ImportReport:
    """Import files, folders and `hf://` datasets as one, so that comments find their issues in any order."""
    options = _options(encoding, columns or {}, repo)
    sources = [_locate(os.fspath(path)) for path in paths]
    with Intake(store, progress, revive=True, options=options) as intake:
        held_any = False
        for source in sources:
            if isinstance(source, Path) and source.is_dir() and not _is_saved_dataset(source):
                _read_folder(intake, source, options)
                held_any = True
            else:
                held_any |= _read(intake, source, options)
        # One empty list among a dump's files is no error: it belongs to an issue without comments.
        if sources and not held_any:
            raise InputError(harmless(say("{source} holds no rows; export it again.", source=sources[0])))
    return intake.report


def _stamp(source: Path) -> list[int]:
    """Numbers that change whenever a file, or a saved dataset, does."""
    try:
        stats = [file.stat() for file in (source.rglob("*") if source.is_dir() else [source])]
    except OSError:
        return []
    return [sum(getattr(stat, name) for stat in stats) for name in ("st_size", "st_mtime_ns", "st_mode")]


def _read_dropped(store: Store, due: Mapping[str, Path], progress: Progress) -> ImportReport:
    """Import these files, and record under each one's key its stamp and what was wrong with it."""
    notes: dict[str, dict[str, object]] = {}
    with Intake(store, progress, revive=False, options=Options()) as intake:
        for key, source in due.items():
            notes[key] = {"stamp": _stamp(source), "problem": None}
            try:
                _read(intake, source, Options())
            except InputError as error:
                notes[key]["problem"] = str(error).removeprefix(printable(str(source)))
    with store.transaction():
        for key, note in notes.items():
            store.set_record(_DROPPED, key, note)
    return intake.report


def import_dropped(store: Store, corpus_dir: Path, *, progress: Progress = no_progress) -> ImportReport:
    """Import the files of corpus/ that are new or changed. A bad one is reported for as long as it lies there."""
    known = store.records(_DROPPED)
    present = {
        hashlib.sha256(os.fsencode(source.relative_to(corpus_dir).as_posix())).hexdigest()[:24]: source
        for source in _sources_in(corpus_dir)
    }
    due = {key: source for key, source in present.items() if known.get(key, {}).get("stamp") != _stamp(source)}
    report = _read_dropped(store, due, progress) if due else ImportReport()
    for key, note in store.records(_DROPPED).items():
        if key not in present:
            store.set_record(_DROPPED, key, None)
        elif problem := note["problem"]:
            advice = " Flags are for `kb import`: move the file out of corpus/ first." if " --" in problem else ""
            note_skip(report, BAD_FILE, f"{present[key]}{problem}{advice}")
    return report
