"""The index's building blocks: folders that are written once, whole or not at all, and never changed."""

import json
import os
import shutil
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from kb.display.catalogue import say
from kb.errors import StorageError

_CONTENTS = "contents.json"  # each file's size and CRC


class DamagedIndexError(StorageError):
    def __init__(self, place: Path) -> None:
        super().__init__(say("The index is damaged at {place}; run `kb index` to remake it.", place=place))


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def files_of(part: Path) -> list[Path]:
    return [path for path in part.iterdir() if path.name != _CONTENTS]


class Parts:
    def __init__(self, index: Path) -> None:
        self.folder = index / "parts"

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
            partial.rename(self.folder / name)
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

    def is_whole(self, name: str, *, thorough: bool = False) -> bool:
        """Whether its files have their sizes and, if `thorough`, their contents."""
        part = self.folder / name
        try:
            contents = self._contents(name)
            return bool(contents) and all(
                (part / file).stat().st_size == size and (not thorough or _crc(part / file) == crc)
                for file, (size, crc) in contents.items()
            )
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError):
            return False

    def path(self, name: str) -> Path:
        if not self.is_whole(name):
            raise DamagedIndexError(self.folder / name)
        return self.folder / name

    def keep_only(self, names: Collection[str]) -> None:
        """Delete the other parts. Readers keep what they have open; where the system refuses, a later build retries."""
        for part in self.folder.iterdir():
            if part.name not in names:
                shutil.rmtree(part, ignore_errors=True)
