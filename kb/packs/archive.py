"""A pack's file and what its members hold. docs/packs.md describes the format; a released one never changes.

It is read in one pass, so a download can end before the members that the home does not need. Nothing in it is
trusted: `tarfile` only decodes headers, and a member is unpacked only once its size and checksum are as listed.
"""

import gzip
import hashlib
import json
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import IO, Self

import numpy as np

from kb.arrays import Array
from kb.errors import InputError
from kb.language import say
from kb.limits import MAX_RECORD_BYTES
from kb.printable import one_line
from kb.sources.export import thread_from_export
from kb.threads import Thread, to_time

FORMAT = 1
MAX_PACK_BYTES = 4_000_000_000
MAX_UNPACKED_BYTES = 20_000_000_000
MAX_RATIO = 100  # text shrinks about five times, so a pack that claims this much is a trap
_RATIO_FROM_BYTES = 200_000_000  # a small pack may be as repetitive as it likes
_MAX_LIST_BYTES, _MAX_MEMBERS = 65_536, 64
_LIST, _MARK = "pack.json", "kb pack"
_NAME = re.compile(r"(?:encoder/)?(?!(?:con|prn|aux|nul|com\d|lpt\d)\.)[a-z][a-z0-9_-]{0,39}(?:\.[a-z]{1,10}){1,2}")
_BLOCK = tarfile.BLOCKSIZE
_END = bytes(2 * _BLOCK)
_CHUNK_BYTES = 1 << 20

ABOUT, CONTENTS, THREADS = "about.json", "contents.json", "threads.jsonl"
PROBES, VECTORS, ENCODER = "probes.bin", "vectors.bin", "encoder/"
MAX_ENCODER_BYTES = 2_000_000_000
_MAX_SMALL_BYTES = 20_000_000  # of a member that is read whole
_MAX_DIMENSIONS = 16_384
_VECTORS_PER_BATCH = 2_000


class PackError(InputError):
    """A pack that cannot be fetched or used. The home is as it was."""


def damaged(why: str) -> PackError:
    return PackError(say("The pack is damaged ({why}), so nothing was changed; fetch or make it again.", why=why))


def _unreadable(name: str) -> PackError:
    return damaged(say("{name} cannot be read", name=name))


@dataclass(frozen=True)
class Member:
    """An entry of the pack's list of members."""

    name: str  # in the tar, it also ends in .gz
    size: int
    sha256: str  # like the size, of the gzipped bytes
    unpacked: int  # the size without gzip

    def __post_init__(self) -> None:
        are_sizes = all(type(each) is int and each >= 0 for each in (self.size, self.unpacked))
        if not (are_sizes and _NAME.fullmatch(self.name)):
            raise ValueError(self.name)


def _padding(size: int) -> int:
    return -size % _BLOCK


def _header(name: str, size: int) -> bytes:
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.USTAR_FORMAT)


def _too_large() -> PackError:
    message = say(
        "A pack may have {size} GB, and unpack to {unpacked} GB or {ratio} times its size; "
        "make smaller ones with `kb pack --repo`.",
        size=MAX_PACK_BYTES // 10**9,
        unpacked=MAX_UNPACKED_BYTES // 10**9,
        ratio=MAX_RATIO,
    )
    return PackError(message)


def _check_size(members: Sequence[Member]) -> None:
    size, unpacked = sum(each.size for each in members), sum(each.unpacked for each in members)
    allowed = min(MAX_UNPACKED_BYTES, _RATIO_FROM_BYTES + MAX_RATIO * size)
    if size > MAX_PACK_BYTES or unpacked > allowed or len(members) > _MAX_MEMBERS:
        raise _too_large()


class PackFiles(ExitStack):
    """The gzipped members of a pack that is being made or read, in temporary files that no crash leaves behind."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._files: dict[str, IO[bytes]] = {}
        self.members: dict[str, Member] = {}

    def _new_file(self, name: str) -> IO[bytes]:
        self._files[name] = self.enter_context(tempfile.TemporaryFile(dir=self._folder, prefix="."))  # noqa: SIM115
        return self._files[name]

    @contextmanager
    def adding(self, name: str, *, level: int = 6) -> Iterator[gzip.GzipFile]:
        file = self._new_file(name)
        with gzip.GzipFile("", "wb", level, file, mtime=0) as packed:
            yield packed
            unpacked = packed.tell()
        size = file.tell()
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        self.members[name] = Member(name, size, digest, unpacked)

    def write(self, out: IO[bytes], order: Sequence[str]) -> None:
        members = [self.members[name] for name in order]
        _check_size(members)
        listing = json.dumps({"kind": _MARK, "format": FORMAT, "members": [*map(asdict, members)]}, indent=1).encode()
        out.write(_header(_LIST, len(listing)) + listing + bytes(_padding(len(listing))))
        for member in members:
            out.write(_header(f"{member.name}.gz", member.size))
            self._files[member.name].seek(0)
            shutil.copyfileobj(self._files[member.name], out)
            out.write(bytes(_padding(member.size)))
        out.write(_END)

    def receive(self, member: Member, chunks: Iterator[bytes]) -> None:
        file, digest = self._new_file(member.name), hashlib.sha256()
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
        if digest.hexdigest() != member.sha256:
            raise damaged(say("the checksum of {name} is wrong", name=member.name))
        self.members[member.name] = member

    def pieces(self, name: str, size: int = _CHUNK_BYTES, *, lines: bool = False) -> Iterator[bytes]:
        """A member's content in pieces of `size` bytes, or in lines of at most that."""
        self._files[name].seek(0)
        left = self.members[name].unpacked
        try:
            with gzip.GzipFile("", "rb", fileobj=self._files[name]) as file:
                while piece := (file.readline(size) if lines else file.read(size)):
                    left -= len(piece)
                    if left < 0:
                        break
                    yield piece
        except (gzip.BadGzipFile, zlib.error, EOFError):
            left = -1
        if left:
            raise damaged(say("{name} does not unpack as listed", name=name))


class Reader:
    """Reads a pack from its start, member by member, and refuses any byte that its list does not account for."""

    def __init__(self, chunks: Iterator[bytes], size: int | None) -> None:
        """Read the list of members. `size` is the whole file's, where that is known."""
        self._chunks, self._rest = chunks, memoryview(b"")
        if size is not None and size > MAX_PACK_BYTES + _CHUNK_BYTES:
            raise _too_large()
        listing = self._listing()
        self.members = self._members(listing)
        sizes = [len(listing), *(member.size for member in self.members)]
        listed = sum(_BLOCK + each + _padding(each) for each in sizes) + len(_END)
        if size is not None and size != listed:
            raise damaged(say("it has {size:,} bytes instead of {listed:,}", size=size, listed=listed))

    def _take(self, size: int) -> Iterator[bytes]:
        while size:
            self._rest = self._rest or memoryview(next(self._chunks, b""))
            if not self._rest:
                raise damaged(say("it is cut short"))
            piece, self._rest = bytes(self._rest[:size]), self._rest[size:]
            size -= len(piece)
            yield piece

    def _expect(self, expected: bytes) -> None:
        if b"".join(self._take(len(expected))) != expected:
            raise damaged(say("it holds something that is not listed"))

    def _listing(self) -> bytes:
        try:
            info = tarfile.TarInfo.frombuf(b"".join(self._take(_BLOCK)), "ascii", "replace")
        except (PackError, tarfile.HeaderError) as error:
            if error.__cause__:  # the network's failure, not the file's
                raise
            info = None
        if info is None or info.name != _LIST or not 0 < info.size <= _MAX_LIST_BYTES:
            raise PackError(say("That is not a pack; `kb pack` makes one, and `kb import` reads other files."))
        listing = b"".join(self._take(info.size))
        self._expect(bytes(_padding(info.size)))
        return listing

    def _members(self, listing: bytes) -> list[Member]:
        try:
            values = json.loads(listing)
            if values["format"] > FORMAT:
                message = say(
                    "The pack has format {format}, from a newer kb than this one, which reads up to {known}; "
                    "upgrade kb.",
                    format=values["format"],
                    known=FORMAT,
                )
                raise PackError(message)
            members = [Member(**each) for each in values["members"]]
            if values["kind"] != _MARK or values["format"] < 1 or len({each.name for each in members}) < len(members):
                raise ValueError
        except (ValueError, TypeError, KeyError, RecursionError):
            raise _unreadable(_LIST) from None
        _check_size(members)
        return members

    def content(self, member: Member) -> Iterator[bytes]:
        """The next member, still gzipped."""
        self._expect(_header(f"{member.name}.gz", member.size))
        yield from self._take(member.size)
        self._expect(bytes(_padding(member.size)))

    def finish(self) -> None:
        self._expect(_END)
        if len(self._rest) or any(self._chunks):
            raise damaged(say("it holds something that is not listed"))


def _read_whole(files: PackFiles, name: str) -> bytes:
    if name not in files.members or files.members[name].unpacked > _MAX_SMALL_BYTES:
        raise ValueError(name)
    return b"".join(files.pieces(name))


@dataclass(frozen=True, kw_only=True)
class About:
    """What a pull needs to know about the other members."""

    threads: int
    repos: list[str]
    model: str | None = None  # a name to show and compare: a pack does not choose what kb loads
    dimensions: int = 0  # 0 without vectors
    synced: dict[str, dict[str, str]] = field(default_factory=dict)  # how far each repository was fetched
    resets: dict[str, str] = field(default_factory=dict)  # when a thread's correction was taken back

    def __post_init__(self) -> None:
        marks = [mark[name] for mark in self.synced.values() for name in ("api", "time")]
        are_texts = all(isinstance(each, str) for each in (*self.repos, *marks, self.model or ""))
        are_times = all(map(to_time, [*self.resets.values(), *(mark["time"] for mark in self.synced.values())]))
        are_counts = all(type(each) is int and each >= 0 for each in (self.threads, self.dimensions))
        if not (are_texts and are_times and are_counts and self.dimensions <= _MAX_DIMENSIONS):
            raise ValueError

    @classmethod
    def read(cls, files: PackFiles) -> Self:
        try:
            about = cls(**json.loads(_read_whole(files, ABOUT)))
            json.dumps(asdict(about), ensure_ascii=False).encode()  # half a surrogate pair fits in no database
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, InputError):
            raise _unreadable(ABOUT) from None
        return about


@dataclass(kw_only=True)
class Contents:
    """What a pack says that it holds, for the people who publish or pull it."""

    publisher: str = ""  # a random name of the home that made it
    revision: int = 0  # grows with every change to that home
    repos: dict[str, int] = field(default_factory=dict)  # threads by repository; "" for those that have none
    corrections: int = 0
    private: int = 0
    live: int = 0

    def add(self, thread: Thread) -> None:
        self.repos[thread.repo or ""] = self.repos.get(thread.repo or "", 0) + 1
        self.corrections += thread.correction is not None
        self.private += thread.private
        self.live += thread.live

    @classmethod
    def read(cls, files: PackFiles) -> Self:
        """The member is optional; without it, all counts are 0."""
        try:
            values = json.loads(_read_whole(files, CONTENTS)) if CONTENTS in files.members else {}
            contents = cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})
            counts = [contents.revision, contents.corrections, contents.private, contents.live]
            counts += contents.repos.values()
            if not (re.fullmatch(r"[0-9a-f]{0,64}", contents.publisher) and all(type(each) is int for each in counts)):
                raise ValueError
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise _unreadable(CONTENTS) from None
        return contents

    def lines(self) -> Iterator[str]:
        for repo, number in sorted(self.repos.items(), key=lambda pair: (not pair[0], -pair[1], pair[0])):
            name = one_line(repo, 100) or say("pages and rows of no repository")
            yield say("{name}: {number:,}", name=name, number=number)
        counts = {"corrections": self.corrections, "private": self.private, "live": self.live}
        yield say("corrected: {corrections:,} · private: {private:,} · only from live searches: {live:,}", **counts)


def marks_of(synced: dict[str, dict[str, str]], repos: Sequence[str]) -> dict[str, dict[str, str]]:
    """The entries of `About.synced` for those repositories. Their keys are `host/owner/repo`, or a forum's name."""
    names = {repo.lower() for repo in repos if repo}
    return {key: mark for key, mark in synced.items() if names & {key, key.partition("/")[2]}}


def read_threads(files: PackFiles, about: About) -> Iterator[Thread]:
    number = 0
    lines = files.pieces(THREADS, MAX_RECORD_BYTES, lines=True) if THREADS in files.members else ()
    for number, line in enumerate(lines, 1):
        try:
            thread = thread_from_export(json.loads(line))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, InputError):
            raise damaged(say("its thread {number:,} cannot be read", number=number)) from None
        yield thread
    if number != about.threads:
        raise damaged(say("{name} does not unpack as listed", name=THREADS))


def read_probes(files: PackFiles, about: About) -> Array:
    try:
        return np.frombuffer(_read_whole(files, PROBES), "<f4").reshape(-1, about.dimensions)
    except ValueError:
        raise _unreadable(PROBES) from None


def _vector_record(dimensions: int) -> np.dtype[np.void]:
    return np.dtype([("key", "V16"), ("vector", "<f2", (dimensions,))])


def vector_bytes(keys: Sequence[bytes], vectors: Array) -> bytes:
    records = np.empty(len(keys), _vector_record(vectors.shape[1]))
    records["key"], records["vector"] = keys, vectors
    return records.tobytes()


def read_vectors(files: PackFiles, about: About) -> Iterator[tuple[list[bytes], Array]]:
    """Batches of unit vectors, each with the hash of its text."""
    record = _vector_record(about.dimensions)
    size = files.members[VECTORS].unpacked if VECTORS in files.members else -1
    if size < 0 or size % record.itemsize:
        raise _unreadable(VECTORS)
    for piece in files.pieces(VECTORS, _VECTORS_PER_BATCH * record.itemsize):
        records = np.frombuffer(piece, record, len(piece) // record.itemsize)
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(records["vector"].astype(np.float32), axis=1)
        if not np.allclose(lengths, 1, atol=0.01):
            raise _unreadable(VECTORS)
        yield records["key"].tolist(), records["vector"]
