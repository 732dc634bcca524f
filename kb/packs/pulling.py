"""`kb pull`: receive and check a pack, merge it in one transaction, then index it."""

from dataclasses import replace

from kb.display.catalogue import say
from kb.home import Home, file_errors
from kb.indexing.build import BuildOptions, build
from kb.indexing.manifest import index_status
from kb.packs import contents
from kb.packs.archive import Member, Reader, Shelf, damaged
from kb.packs.contents import ENCODER, About
from kb.packs.fetching import Stream, opened
from kb.packs.merging import merge_pack
from kb.packs.vectors import encoder_in_use, take_vectors
from kb.results import BuildReport, Note, Progress
from kb.sources.trackers.following import follow
from kb.store import Store


def _in_encoder(member: Member) -> bool:
    return member.name.startswith(ENCODER)


def _receive(stream: Stream, shelf: Shelf, has_encoder: bool, progress: Progress) -> None:
    """A download ends where the encoder starts, if the home has one. Its length must then show that it is not cut."""
    reader = Reader(stream.chunks, stream.size)
    if sum(each.unpacked for each in reader.members if _in_encoder(each)) > contents.MAX_ENCODER_BYTES:
        raise damaged(say("its encoder is too large"))
    wanted = list(reader.members)
    while wanted and _in_encoder(wanted[-1]) and has_encoder and stream.is_download and stream.size:
        wanted.pop()
    stage = say("Downloading the pack (kB)") if stream.is_download else say("Checking the pack (kB)")
    total, done = sum(member.size for member in wanted), 0

    def shown(chunk: bytes) -> bytes:
        nonlocal done
        done += len(chunk)
        progress(stage, done // 1000, total // 1000)
        return chunk

    for member in wanted:
        shelf.receive(member, map(shown, reader.content(member)))
    if wanted == reader.members:
        reader.finish()


def pull_pack(home: Home, store: Store, source: str, progress: Progress) -> BuildReport:
    with file_errors(home.path), Shelf(home.path) as shelf:
        has_encoder = encoder_in_use(home) is not None
        with opened(source) as stream:
            _receive(stream, shelf, has_encoder, progress)
        about = About.read(shelf)
        with home.writing():
            with store.transaction():
                imported = merge_pack(store, about, contents.read_threads(shelf, about), progress)
                notes = take_vectors(home, shelf, about, progress)
            if stream.repo:  # the user's own words, not the pack's
                follow(home, stream.repo, source)
            report = build(home, store, BuildOptions(vectors=False), imported, progress)
            index = index_status(home, store)
    if missing := index["threads"] - index["vectors"]:
        message = say(
            "Threads without a vector: {number:,}. Keywords find them; `kb index` embeds them.", number=missing
        )
        notes.append(Note("vectors_partial" if index["vectors"] else "keywords_only", message))
    return replace(report, notes=tuple(notes))
