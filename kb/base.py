"""`KnowledgeBase`: all that a program can do with a home. Each method imports the heavy parts that it needs."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, get_args

from kb.errors import InputError, NotFoundError, RemovedEarlierError, StorageError
from kb.hits import Hits
from kb.home import Home, file_errors
from kb.ids import is_url, to_repo
from kb.language import Language, say
from kb.problems.problem import ItemKind, Problem, TriageItem, Verdict, WrittenAnswer
from kb.results import BuildReport, ImportReport, Progress, ResolvedThread, Tuning, no_progress
from kb.store import Store
from kb.threads import Thread

if TYPE_CHECKING:
    from kb.problems.groups import Survey
    from kb.ranking.request import Request
    from kb.ranking.searcher import Searcher

PathLike = str | os.PathLike[str]


class SearchOptions(TypedDict, total=False):
    """The arguments of `KnowledgeBase.search` after the text."""

    k: int
    repos: Iterable[str]
    labels: Iterable[str]
    since: datetime | str | None
    before: datetime | str | None
    exclude: Iterable[str]
    resolved_only: bool
    explain: bool
    live: bool | None
    judge: bool
    shortlist: bool


def _as_list(names: Iterable[str]) -> list[str]:
    """A single name counts as a list of one, and not as its letters."""
    return [names] if isinstance(names, str) else list(names)


class KnowledgeBase:
    """One home's threads and index. Share one instance between threads and asyncio tasks."""

    def __init__(self, home: Home, store: Store, device: str | None = None) -> None:
        """Use `KnowledgeBase.open`."""
        self.home = home
        self._store = store
        self._device = device
        self._searcher: Searcher | None = None
        self._lock = threading.Lock()
        # The items that `triage` last listed, so that a verdict is about the very item that its giver saw.
        self._triaged: dict[str, TriageItem] = {}

    @classmethod
    def open(cls, home: PathLike | None = None, *, create: bool = False, device: str | None = None) -> Self:
        """Open `home`, else `KB_HOME`, else the current folder if it has a kb.toml, else the user's data folder."""
        place = Home.locate(home)
        is_named = home or os.environ.get("KB_HOME")  # only a home that was named can be mistyped
        with file_errors(place.path):
            if is_named and not create and not place.exists():
                raise StorageError(
                    say("There is no kb home at {home}; check the path, or open it with create=True.", home=place.path)
                )
            place.corpus.mkdir(parents=True, exist_ok=True)
        return cls(place, Store(place.store_file), device)

    def close(self) -> None:
        self._searcher = None
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Searching

    def _ready(self) -> "Searcher":
        with self._lock:
            if self._searcher is None:
                from kb.indexing.current import Opener

                opener = Opener(self.home, self._device)
                opener.start_encoder()  # it loads while the rest is imported
                from kb.ranking.searcher import Searcher

                self._searcher = Searcher(self.home, self._store, opener)
            return self._searcher

    def warm(self) -> None:
        """Load the index and the query encoder now, so that the first search is as fast as the rest."""
        self._ready().warm()

    def search(
        self,
        text: str,
        k: int = 5,
        repos: Iterable[str] = (),
        labels: Iterable[str] = (),
        since: datetime | str | None = None,
        before: datetime | str | None = None,
        exclude: Iterable[str] = (),
        resolved_only: bool = True,
        *,
        explain: bool = False,
        live: bool | None = None,
        judge: bool = False,
        shortlist: bool = False,
    ) -> Hits:
        """The threads with the same problem as `text`, best first, each with its answer if it has one.

        The result's `fixes` are the remedies worth trying. `live` also asks GitHub's issue search, which sends it the
        public words of the error; None leaves that to the home's setting. `judge` lets the language model that the
        settings name choose among the fixes, which sends it the text. `shortlist` asks for `Hits.shortlist`.
        """
        from kb.live.projects import with_suggestion
        from kb.ranking.request import Request

        request = Request.checked(text, k, repos, labels, since, before, exclude, resolved_only, explain)
        request = self._with_url_read(replace(request, shortlist=shortlist or judge))
        if self.home.settings().live if live is None else live:
            from kb.live.search import search_live

            hits = search_live(self.home, self._store, request, self._ready().search)
        else:
            hits = with_suggestion(self._ready().search(request), self.home, self._store, request)
        if judge:
            from kb.judge import judged

            hits = judged(hits, request.text, self.home)
        return hits if shortlist else replace(hits, shortlist=())

    def _with_url_read(self, request: "Request") -> "Request":
        """A query that is the URL of a stored thread becomes its report. That thread is a hit only with an answer."""
        ref = request.text.strip()
        if len(ref.split(maxsplit=1)) > 1 or not is_url(ref) or self._store.get(ref) is None:
            return request
        thread = self.get(ref)
        exclude = request.exclude if thread.answer else (*request.exclude, thread.id)
        return replace(request, text=f"{thread.title}\n\n{thread.body}", exclude=exclude)

    async def asearch(
        self,
        text: str,
        k: int = 5,
        repos: Iterable[str] = (),
        labels: Iterable[str] = (),
        since: datetime | str | None = None,
        before: datetime | str | None = None,
        exclude: Iterable[str] = (),
        resolved_only: bool = True,
        *,
        explain: bool = False,
        live: bool | None = None,
        judge: bool = False,
        shortlist: bool = False,
    ) -> Hits:
        """`search`, off the event loop."""
        import asyncio

        filters = repos, labels, since, before, exclude, resolved_only
        return await asyncio.to_thread(
            self.search, text, k, *filters, explain=explain, live=live, judge=judge, shortlist=shortlist
        )

    def search_many(self, texts: Iterable[str], **options: Unpack[SearchOptions]) -> list[Hits]:
        """`search` for each text with the same options, side by side."""
        from concurrent.futures import ThreadPoolExecutor

        if isinstance(texts, str):
            raise InputError("search_many takes a list of texts; use search for one.")
        # An iterator would be used up by the first search.
        reusable: dict[str, Any] = {
            name: tuple(value) if isinstance(value, Iterator) else value for name, value in options.items()
        }
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            return list(pool.map(lambda text: self.search(text, **reusable), texts))

    # Threads and their answers

    def _thread(self, ref: str) -> Thread:
        """The thread with that id or URL, or with that number if only one repository has it."""
        if thread := self._store.get(ref):
            return thread
        number = ref.strip().removeprefix("#")
        repos = self._store.counts() if number.isascii() and number.isalnum() else ()
        found = [each for repo in repos if repo and (each := self._store.get(f"{repo}#{number}"))]
        if len(found) > 1:
            ids = ", ".join(each.id for each in found[:5])
            raise NotFoundError(say("Several repositories have that number; name one of them, such as {ids}.", ids=ids))
        if not found:
            raise NotFoundError(say("{ref!r} is not in this home; use an id or URL that a search shows.", ref=ref))
        return found[0]

    def get(self, id_or_url: str) -> ResolvedThread:
        """One thread with its `resolution` and `answer`. Needs no index."""
        from kb.answers import Resolver

        thread = self._thread(id_or_url)
        outcome = Resolver(self._store.get, corrected=self._corrected_threads).resolve(thread)
        values = {each.name: getattr(thread, each.name) for each in fields(thread)}
        values["fix_url"] = outcome.fix_url
        return ResolvedThread(**values, resolution=outcome.resolution, answer=outcome.answer)

    def _corrected_threads(self) -> list[Thread]:
        return [thread for _, thread in self._store.by_keys(self._store.corrected_keys()).values()]

    def answer(
        self,
        id_or_url: str | None = None,
        *,
        error: str | None = None,
        repo: str | None = None,
        setup: str | None = None,
        comment: str | None = None,
        text: str | None = None,
        none: bool = False,
        reset: bool = False,
        undo: bool | int = False,
    ) -> ResolvedThread:
        """Correct a thread's answer: to one of its comments by URL, to a text, to none, or back to kb's own pick.

        With `error` instead of a thread, `text` answers that error, in all repositories or only in `repo`, and on any
        set-up or only on `setup`. `undo` goes one answer further back, or to that number of `answer_history`.
        """
        from kb.problems import written
        from kb.store.corrections import correct

        if (id_or_url is None) == (error is None):
            raise InputError(say("Name either a thread or, with --error, an error."))
        if error is None and (repo or setup):
            raise InputError(say("Only an answer to an error has a repository or a set-up."))
        if [comment is not None, text is not None, bool(none), bool(reset), bool(undo)].count(True) != 1:
            raise InputError(say("Give exactly one of --comment, --text, --none and --reset."))
        if error is not None:
            asked = written.thread_of_error(self._store, error, repo, setup)
            if text is not None:
                written.answer_error(self.home, self._store, asked, text)
                return self.get(asked.id)
            if self._store.key_of(asked.id) is None:
                raise NotFoundError(say("That error has no answer yet; write one with --text."))
            id_or_url = asked.id
        thread = self._thread(str(id_or_url))
        if undo:
            written.undo(self._store, thread, undo)
        else:
            correct(self._store, thread.id, comment=comment, text=text, none=none, reset=reset)
        return self.get(thread.id)

    def answers(self, repos: Iterable[str] = ()) -> list[WrittenAnswer]:
        """The answers that were written or chosen with `answer`, the latest first. Withdrawn texts are included."""
        from kb.problems.written import written_answers

        return written_answers(self._store, _as_list(repos))

    def answer_history(self, id_or_url: str) -> list[WrittenAnswer]:
        """A thread's earlier answers, the latest first. What was written outlives even its thread."""
        from kb.problems.written import answer_history

        try:
            return answer_history(self._store, id_or_url, self._thread(id_or_url))
        except NotFoundError:
            return answer_history(self._store, id_or_url, None)

    # Recurring problems and triage

    def _survey(
        self, k: int, repos: Iterable[str], since: datetime | str | None = None, *, public: bool = False
    ) -> "Survey | None":
        from kb.problems.groups import Survey
        from kb.ranking.request import Request

        # A survey takes the filters of a search, but has no text.
        request = Request.checked("survey", k, repos, (), since, None, (), False, False)
        return Survey.of(self.home, self._store, self._ready().opener, request, public=public)

    def top(
        self,
        k: int = 20,
        repos: Iterable[str] = (),
        since: datetime | str | None = None,
        *,
        unanswered: bool = False,
        public: bool = False,
    ) -> list[Problem]:
        """The problems that were reported most of late, each with its different fixes.

        `unanswered` keeps those whose answer is missing or doubtful. `public` leaves out the threads that are private
        or only came from a live search, unless `repos` names their repository.
        """
        from kb.problems.top import top_problems

        survey = self._survey(k, repos, since, public=public)
        return top_problems(survey, unanswered=unanswered) if survey else []

    def triage(
        self,
        k: int = 50,
        repos: Iterable[str] = (),
        *,
        kind: str | None = None,
        decided: bool = False,
        lang: Language | None = None,
    ) -> list[TriageItem]:
        """What a maintainer could do about the open issues, the most worthwhile first. It changes nothing.

        An item that has a verdict is only listed with `decided`. Replies are in `lang`, or else in each issue's.
        """
        from kb.problems.triage import Triage

        if kind not in (None, *get_args(ItemKind)):
            raise InputError(say("A kind is 'duplicate', 'fix' or 'unanswered', not {kind!r}.", kind=kind))
        survey = self._survey(k, repos)
        found = Triage(survey, lang).items(decided=decided) if survey else []
        items = [item for item in found if kind in (None, item.kind)][:k]
        self._triaged |= {item.id: item for item in items}
        return items

    def set_verdict(self, id_or_url: str, verdict: Verdict | None, repos: Iterable[str] = ()) -> TriageItem | None:
        """Accept or reject the item of triage that was last listed for an issue. None takes its verdicts back."""
        from kb.problems.triage import Triage, forget_verdict, remember_verdict

        thread_id = self._thread(id_or_url).id
        if verdict is None:
            forget_verdict(self._store, thread_id)
            return replace(self._triaged[thread_id], verdict=None) if thread_id in self._triaged else None
        if thread_id not in self._triaged and (survey := self._survey(1, repos)):
            self._triaged |= {item.id: item for item in Triage(survey, None).items(wanted=thread_id)}
        if thread_id not in self._triaged:
            raise NotFoundError(say("{ref} is no item of `kb triage`; use an id that it lists.", ref=thread_id))
        remember_verdict(self._store, self._triaged[thread_id], verdict)
        return replace(self._triaged[thread_id], verdict=verdict)

    def verdict_counts(self, repos: Iterable[str] = ()) -> dict[str, dict[str, int]]:
        """For each kind of item of triage, how many were accepted and rejected."""
        from kb.problems.triage import count_verdicts

        return count_verdicts(self._store, _as_list(repos))

    # What the home holds, and changing it

    def threads(self, repo: str | None = None) -> Iterator[Thread]:
        """The stored threads, in a stable order."""
        return self._store.threads(repo and to_repo(repo))

    def is_empty(self) -> bool:
        """Whether the home holds no thread."""
        return self._store.is_empty()

    def status(self) -> dict[str, Any]:
        """What the home holds and how current its index is: the JSON of `kb status --json`."""
        from kb.indexing.manifest import index_status

        counts = self._store.counts()
        return {
            "home": str(self.home.path),
            "threads": sum(counts.values()),
            "comments": self._store.comment_count(),
            "repos": {repo: count for repo, count in counts.items() if repo},
            "followed": list(self.home.settings().repos),
            "index": index_status(self.home, self._store),
        }

    def add(self, threads: Iterable[Thread]) -> ImportReport:
        """Store threads; `build` then makes them searchable."""
        with self.home.writing():
            return self._store.put(threads, revive=True)

    def import_path(
        self,
        path: PathLike,
        *more: PathLike,
        encoding: str | None = None,
        columns: Mapping[str, str] | None = None,
        repo: str | None = None,
        progress: Progress = no_progress,
    ) -> ImportReport:
        """Store the threads of files, folders or `hf://` datasets; `build` then makes them searchable.

        `columns` maps our field names to a table's column names; `repo` serves rows that name no repository.
        """
        from kb.sources.imports import import_paths

        with self.home.writing():
            paths = [path, *more]
            return import_paths(self._store, paths, encoding=encoding, columns=columns, repo=repo, progress=progress)

    def sync(
        self,
        repo: str | None = None,
        *,
        since: datetime | str | None = None,
        limit: int | None = None,
        full: bool = False,
        index_early: bool = False,
        progress: Progress = no_progress,
    ) -> ImportReport:
        """Fetch a repository and follow it, or fetch all that are followed; `build` then makes them searchable.

        With `index_early`, a long sync indexes the keywords of what has arrived as it goes.
        """
        from kb.sources.trackers.sync import sync

        meanwhile = self._index_keywords if index_early else lambda: None
        with self.home.writing():
            return sync(self.home, self._store, repo, since, limit, full, progress, meanwhile)

    def _index_keywords(self) -> None:
        from kb.indexing.build import BuildOptions, build

        build(self.home, self._store, BuildOptions(vectors=False), ImportReport(), no_progress)

    def pull(self, source: PathLike, *, progress: Progress = no_progress) -> BuildReport:
        """Merge a pack and index it, embedding nothing. `source` is a file, a URL, an `hf://` path or OWNER/REPO."""
        from kb.packs.pull import pull_pack

        return pull_pack(self.home, self._store, os.fspath(source), progress)

    def pack(self, path: PathLike, *, repos: Iterable[str] = (), progress: Progress = no_progress) -> int:
        """Write the threads, or those of `repos`, with corrections and vectors to one file. Returns how many."""
        from kb.packs.pack import write_pack

        return write_pack(self.home, self._store, Path(path), repos, progress)

    def remove(self, ref: str) -> int:
        """Take a thread or a repository out, and stop following it. Returns how many threads went."""
        from kb.indexing.build import drop_removed
        from kb.sources.trackers.places import unfollow

        with self.home.writing():
            was_followed = unfollow(self.home, self._store, ref)
            if count := self._store.remove(ref):
                drop_removed(self.home, self._store)
        if not count and not was_followed:
            kind = RemovedEarlierError if self._store.was_removed(ref) else NotFoundError
            raise kind(
                say("{ref!r} is no thread or repository of this home; `kb status` lists the repositories.", ref=ref)
            )
        return count

    def build(
        self,
        *,
        rebuild: bool = False,
        model: str | None = None,
        device: str | None = None,
        vectors: bool = True,
        ray: str | None = None,
        progress: Progress = no_progress,
    ) -> BuildReport:
        """Take in the files dropped into corpus/, and bring the index up to date."""
        from kb.evaluation.advice import tuning_advice
        from kb.indexing.build import BuildOptions, build
        from kb.sources.imports import import_dropped

        options = BuildOptions(rebuild=rebuild, model=model, device=device or self._device, vectors=vectors, ray=ray)
        with self.home.writing():
            imported = import_dropped(self._store, self.home.corpus, progress=progress)
            report = build(self.home, self._store, options, imported, progress)
            return replace(report, notes=report.notes + tuning_advice(self.home, self._store))

    def tune(
        self, tasks: PathLike | None = None, *, reset: bool = False, progress: Progress = no_progress
    ) -> Tuning | None:
        """Refit the ranking to triage verdicts and the duplicate links, or a file of tasks. `reset` undoes that."""
        from kb.evaluation import tuning
        from kb.evaluation.tasks import duplicate_tasks, read_rows, search_tasks, thread_task
        from kb.problems.triage import judged_pairs

        given = search_tasks(read_rows(Path(tasks))) if tasks else None
        with self.home.writing():
            if reset:
                tuning.reset(self._store)
                return None
            judged = [thread_task(*each) for each in judged_pairs(self._store)]
            known = {task.id for task in judged if task.relevant}
            others = given or [task for task in duplicate_tasks(self._store) if task.id not in known]
            return tuning.tune(self._ready(), self._store, [*others, *judged], progress)
