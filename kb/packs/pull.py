"""`kb pull`: receive and check a pack, merge it in one transaction, then index it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from kb.home import Home, file_errors
from kb.indexing.build import BuildOptions, build
from kb.indexing.manifest import index_status
from kb.language import say
from kb.packs import archive
from kb.packs.archive import ENCODER, About, Contents, Member, PackFiles, Reader, damaged, marks_of
from kb.packs.download import Stream, opened
from kb.packs.vectors import encoder_in_use, take_vectors
from kb.printable import one_line
from kb.results import BuildReport, ImportReport, Note, Progress
from kb.sources.identity import ROUNDS, RowNames
from kb.sources.trackers.cursor import start_from
from kb.sources.trackers.places import follow
from kb.store import Store
from kb.store.corrections import take_pulled_reset
from kb.store.identity import Likeness, digest, has_address
from kb.threads import Thread, time_text, to_time

CLOCK_SLACK = timedelta(days=2)
_THREADS_PER_REPORT = 200
_PULLED = "pulled"  # the topic of the records that say, by publisher, the revision of the latest pack


def _is_from_the_future(thread: Thread, limit: datetime) -> bool:
    """The later copy of a thread wins, so no sync could ever correct this one."""
    times = [time for post in (thread, *thread.comments) for time in (post.created_at, post.updated_at)]
    return any(time and time > limit for time in (*times, thread.closed_at))


def _supersedes(thread: Thread, held: Thread | None) -> bool:
    """Whether it is a later copy with all its comments: what it lacks was taken away on the tracker."""
    if not (held and held.updated_at and thread.updated_at):
        return False
    return thread.updated_at > held.updated_at and thread.comment_count == len(thread.comments)


class _Merge:
    """The threads of one pack on their way into the store."""

    def __init__(self, store: Store, about: About, contents: Contents) -> None:
        self.report = ImportReport()
        self._store, self._about = store, about
        last = store.record(_PULLED, contents.publisher) or 0
        store.set_record(_PULLED, contents.publisher, max(contents.revision, last))
        # A pack that is older than the last one pulled must not undo edits, so it counts as another publisher's.
        self._source = f"pack:{contents.publisher}" + (":earlier" if contents.revision < last else "")
        self._brought: set[str] = set()
        self._names = RowNames(store, lambda held, _: held.id in self._brought)

    def put(self, packed: Thread, needed: Likeness) -> bool:
        """Store the thread. Returns False if it is less like a held one than is `needed`, and must wait."""
        store = self._store
        if (named := self._names.name(packed, self._source, needed, is_copied=True)) is None:
            return False
        thread, held = named.thread, store.get(named.thread.id)
        if has_address(thread):
            complete = _supersedes(thread, held)
        else:
            complete = not named.is_foreign  # its publisher is all the tracker that it has
            self._brought.add(thread.id)
        report = ImportReport(unchanged=1)
        if held != thread:
            report = store.put([thread], complete=complete, foreign=named.is_foreign, pulled=True)
        reset_at = to_time(self._about.resets.get(packed.id))
        if reset_at and take_pulled_reset(store, thread.id, reset_at) and report.unchanged:
            report = ImportReport(updated=1)
        self.report.include(report)
        return True


def _merge_pack(store: Store, files: PackFiles, about: About, contents: Contents, progress: Progress) -> ImportReport:
    now, merge, doubtful = datetime.now(UTC), _Merge(store, about, contents), []
    for done, packed in enumerate(archive.read_threads(files, about)):
        if done % _THREADS_PER_REPORT == 0:
            progress(say("Merging threads"), done, about.threads)
        if _is_from_the_future(packed, now + CLOCK_SLACK):
            merge.report.skipped[say("dated in the future")] += 1
        elif not merge.put(packed, ROUNDS[0]):
            doubtful.append(packed)
    for needed in ROUNDS[1:]:
        doubtful = [packed for packed in doubtful if not merge.put(packed, needed)]
    taken = [repo for repo in about.repos if not store.was_removed(repo) and not store.is_empty(repo)]
    for key, mark in marks_of(about.synced, taken).items():
        start_from(store, key, mark["api"], time_text(min(to_time(mark["time"]) or now, now)))
    for repo in filter(store.was_removed, about.repos):
        problem = say(
            "{repo} was removed from this home, and stays out until `kb sync {repo}`.", repo=one_line(repo, 100)
        )
        merge.report.problems.append(problem)
    return merge.report


def _in_encoder(member: Member) -> bool:
    return member.name.startswith(ENCODER)


def _receive(stream: Stream, files: PackFiles, has_encoder: bool, progress: Progress) -> None:
    """Check the members and keep them in `files`.

    If the home has an encoder, a download stops before the pack's, provided that its length shows it to be whole.
    """
    reader = Reader(stream.chunks, stream.size)
    if sum(each.unpacked for each in reader.members if _in_encoder(each)) > archive.MAX_ENCODER_BYTES:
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
        files.receive(member, map(shown, reader.content(member)))
    if wanted == reader.members:
        reader.finish()


def pull_pack(home: Home, store: Store, source: str, progress: Progress) -> BuildReport:
    with file_errors(home.path), PackFiles(home.path) as files:
        has_encoder = encoder_in_use(home) is not None
        with opened(source) as stream:
            _receive(stream, files, has_encoder, progress)
        about = About.read(files)
        contents = Contents.read(files)
        contents.publisher = contents.publisher or digest(source)
        with home.writing():
            with store.transaction():
                if stream.repo:  # naming a repository asks for it again, as in a sync
                    store.readmit(stream.repo.name)
                imported = _merge_pack(store, files, about, contents, progress)
                notes = take_vectors(home, files, about, progress)
            if stream.repo:  # only the repository that the user named is followed, never one that the pack names
                follow(home, stream.repo, source)
            report = build(home, store, BuildOptions(vectors=False), imported, progress)
            index = index_status(home, store)
    if missing := index["threads"] - index["vectors"]:
        message = say(
            "Threads without a vector: {number:,}. Keywords find them; `kb index` embeds them.", number=missing
        )
        notes.append(Note("vectors_partial" if index["vectors"] else "keywords_only", message))
    return replace(report, notes=tuple(notes))
