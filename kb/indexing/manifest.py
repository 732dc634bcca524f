"""The index's parts, and `index/current.json`, which names them. Replacing that file publishes a build."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from kb.encoding.origin import Description, is_saved_again, model_folder
from kb.errors import StorageError
from kb.home import Home, Settings, file_errors, replace_file, replacing
from kb.language import say
from kb.store import Store
from kb.text.words import splitter_name

FORMAT = 4  # of `current.json`; by it a release recognises the index of a later one
_PART_NAME = re.compile(r"[a-z]+-\w+")
_CONTENTS = "contents.json"  # each file's size and CRC
# The code and the data that decide what an index holds of a thread.
_ANALYSIS_FILES = (
    *("text/*.*", "answers/*.*", "arrays.py", "indexing/*.txt"),
    *(f"indexing/{name}.py" for name in ("analysis", "discussion", "remedies", "terms", "texts")),
    *(f"indexing/{name}.py" for name in ("rows", "segment", "vectors")),
)


@cache
def analysis_version() -> str:
    """A checksum of those files. An index that was made under another checksum is remade."""
    crc = 0
    for pattern in _ANALYSIS_FILES:
        for path in sorted(Path(__file__).parents[1].glob(pattern)):
            if path.suffix == ".npz":
                crc = zlib.crc32(path.read_bytes(), crc)
            elif path.suffix in (".py", ".toml", ".json", ".txt"):  # git may give them Windows's line ends
                crc = zlib.crc32(path.read_bytes().replace(b"\r", b""), crc)
    return f"{crc:08x}"


class DamagedIndexError(StorageError):
    def __init__(self, place: Path) -> None:
        super().__init__(say("The index is damaged at {place}; run `kb index` to remake it.", place=place))


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def stem_of(name: str) -> str:
    """What a part's name was before rows were erased in it."""
    return name.partition("_")[0]


def files_of(part: Path) -> list[Path]:
    return [path for path in part.iterdir() if path.name != _CONTENTS]


class Parts:
    """Folders of files that never change once they are written. A build writes only those that it lacks."""

    def __init__(self, index: Path) -> None:
        self.folder = index / "parts"
        self._checked = index / "checked"  # for each part, how its files stood when their contents were last right

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """A folder to fill, which takes the part's name once all of it is on disk."""
        partial = self.folder / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        try:
            yield partial
            contents = {path.name: [path.stat().st_size, _crc(path)] for path in partial.iterdir()}
            (partial / _CONTENTS).write_text(json.dumps(contents), encoding="utf-8")
            for path in partial.iterdir():
                if path.stat().st_nlink == 1:  # a linked file is on disk already, and may be read-only
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
            if self.is_whole(name, thorough=True) and self._contents(name) == contents:
                return  # readers may be opening the copy that is there
            shutil.rmtree(self.folder / name, ignore_errors=True)
            replace_file(partial, self.folder / name)
            self._remember_check(name)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def link(self, name: str, source: Path) -> Path:
        """Make a part of another home's files: hard links where the file system allows, and copies otherwise."""
        with self.writing(name) as folder:
            for path in files_of(source):
                try:
                    os.link(path, folder / path.name)
                except OSError:
                    shutil.copyfile(path, folder / path.name)
        return self.folder / name

    def _contents(self, name: str) -> dict[str, list[int]]:
        return dict(json.loads((self.folder / name / _CONTENTS).read_bytes()))

    def _stamp(self, name: str) -> bytes:
        stats = (each.stat() for each in sorted(os.scandir(self.folder / name), key=lambda each: each.name))
        return repr([(stat.st_ino, stat.st_mtime_ns) for stat in stats]).encode()

    def _remember_check(self, name: str) -> None:
        with suppress(OSError):
            self._checked.mkdir(exist_ok=True)
            (self._checked / name).write_bytes(self._stamp(name))

    def _is_checked(self, name: str) -> bool:
        with suppress(OSError):
            return (self._checked / name).read_bytes() == self._stamp(name)
        return False

    def forget_checks(self) -> None:
        """Have the next build read every file again, since damage need not change a file's time."""
        shutil.rmtree(self._checked, ignore_errors=True)

    def is_intact(self, name: str) -> bool:
        """Whether the files of a whole part have their contents. This reads all of them."""
        return all(_crc(self.folder / name / file) == crc for file, (_, crc) in self._contents(name).items())

    def is_whole(self, name: str, *, thorough: bool = False) -> bool:
        """Whether its files have their sizes. `thorough` also reads them, unless none was touched since it last did."""
        try:
            sizes = {file: size for file, (size, _) in self._contents(name).items()}
            if not sizes or any((self.folder / name / file).stat().st_size != size for file, size in sizes.items()):
                return False
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError):
            return False
        if thorough and not self._is_checked(name):
            if not self.is_intact(name):
                return False
            self._remember_check(name)
        return True

    def path(self, name: str) -> Path:
        if not self.is_whole(name):
            raise DamagedIndexError(self.folder / name)
        return self.folder / name

    def keep_only(self, names: Collection[str]) -> None:
        """Delete the other parts. Readers keep what they have open; where the system refuses, a later build retries."""
        for part in self.folder.iterdir():
            if part.name not in names:
                shutil.rmtree(part, ignore_errors=True)
                (self._checked / part.name).unlink(missing_ok=True)


def user_dict(home: Home, settings: Settings) -> Path | None:
    return home.path / settings.user_dict if settings.user_dict else None


def manifest_file(home: Home) -> Path:
    return home.index / "current.json"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    tokenizer: str = ""
    analysis: str = ""  # the `analysis_version` that read the threads
    built_at: str | None = None
    checksum: int = 0  # of the store when it was read
    mark: str = ""  # where the store's log of changes stood then
    threads: int = 0
    segments: tuple[str, ...] = ()
    totals: str = ""  # the part with what spans segments: live rows and term frequencies
    model: str | None = None
    encoder: str | None = None
    vectors: tuple[str, ...] = ()  # one part for each segment, or none at all
    neighbours: str | None = None  # the FAISS part of a large home
    unembedded: int = 0  # threads that those parts have no vector for yet
    waiting: int = 0  # texts without a vector, among them the reports of those threads

    @classmethod
    def load(cls, home: Home) -> Self | None:
        path = manifest_file(home)
        with file_errors(path):
            try:
                values = json.loads(path.read_bytes())
                if values["format"] != FORMAT:
                    model = values.get("model")
                    return cls(format=int(values["format"]), model=model if isinstance(model, str) else None)
                loaded = cls(**{**values, "segments": tuple(values["segments"]), "vectors": tuple(values["vectors"])})
            except FileNotFoundError:
                return None
            except (ValueError, TypeError, KeyError):
                raise DamagedIndexError(path) from None
        if not loaded._is_sound():
            raise DamagedIndexError(path)
        return loaded

    def _is_sound(self) -> bool:
        return (
            all(isinstance(name, str) and _PART_NAME.fullmatch(name) for name in self.parts())
            and all(isinstance(count, int) for count in (self.threads, self.unembedded, self.waiting))
            and isinstance(self.mark, str)
            and isinstance(self.model, str | None)
            and (not self.vectors or (len(self.vectors) == len(self.segments) and bool(self.encoder)))
        )

    def publish(self, home: Home) -> None:
        with replacing(manifest_file(home)) as file:
            file.write(json.dumps(asdict(self), indent=1).encode())

    def parts(self) -> list[str]:
        return [*self.segments, self.totals, *self.vectors, *filter(None, [self.encoder, self.neighbours])]

    @property
    def is_outdated(self) -> bool:
        """Whether another release read the threads. KB_KEEP_INDEX spares a benchmark's homes while kb is edited."""
        return self.format != FORMAT or (self.analysis != analysis_version() and not os.environ.get("KB_KEEP_INDEX"))

    def mismatch(self, tokenizer: str) -> str | None:
        """Why today's queries cannot be matched against this index, if so."""
        if self.is_outdated:
            return say("The index was built by another version of kb; run `kb index` to remake it.")
        if self.tokenizer != tokenizer:
            return say(
                "The index was built with the tokenizer {built}, but the settings give {wanted}; "
                "run `kb index` to remake it.",
                built=self.tokenizer,
                wanted=tokenizer,
            )
        return None


def is_model_saved_again(home: Home, manifest: Manifest) -> bool:
    """Whether the model's folder has changed since the vectors were made."""
    if not (manifest.vectors and manifest.model and model_folder(manifest.model)):
        return False
    folder = Parts(home.index).path(str(manifest.encoder))
    try:
        return is_saved_again(Description.load(folder))
    except (ValueError, TypeError):
        raise DamagedIndexError(folder) from None


def index_status(home: Home, store: Store) -> dict[str, Any]:
    try:
        manifest = Manifest.load(home)
        state = _state(home, store, manifest) if manifest else "missing"
    except DamagedIndexError:
        manifest, state = None, "damaged"
    manifest = manifest or Manifest()
    return {
        "state": state,
        "threads": manifest.threads,
        "vectors": manifest.threads - manifest.unembedded if manifest.vectors else 0,
        "model": manifest.model,
        "tokenizer": manifest.tokenizer or None,
        "built_at": manifest.built_at,
    }


def _state(home: Home, store: Store, manifest: Manifest) -> str:
    settings = home.settings()
    if manifest.mismatch(splitter_name(settings.tokenizer, user_dict(home, settings))):
        return "outdated"
    if not all(map(Parts(home.index).is_whole, manifest.parts())):
        # A build may have replaced the index between the two looks.
        latest = Manifest.load(home)
        return _state(home, store, latest) if latest and latest != manifest else "damaged"
    if manifest.checksum != store.checksum() or (manifest.vectors and manifest.model != settings.model):
        return "stale"
    if is_model_saved_again(home, manifest):
        return "stale"
    if manifest.waiting:
        return "partial"
    return "ready" if manifest.vectors or not manifest.threads else "keywords_only"
