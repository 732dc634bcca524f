"""The searches that scripts/fit/ranking.py learns from, made from the exports and the labels."""

import hashlib
import os
import pickle
import random
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

import kb
from kb import KnowledgeBase, Thread
from kb.evaluation.tasks import DEPTH, SearchTask, short_forms, thread_task
from kb.evaluation.tuning import UNKNOWN, Example
from kb.indexing.terms import id_hash
from kb.ranking.request import Request
from kb.ranking.scorer import is_verbatim
from scripts.homes import LABELS, available, open_home, raw_text

HOMES = ("rust", "xamarin", "paddle", "weex", "rocm", "therock")
SMALL_SIZES = (4, 10, 10, 40, 300)  # threads
Tasks = Sequence[SearchTask]


def labels_of(file: str, home: str) -> list[list[str]]:
    """The rows of labels/FILE.tsv that are about this home, without their first cell, which names it."""
    rows = [line.split("\t") for line in (LABELS / f"{file}.tsv").read_text(encoding="utf-8").splitlines()]
    return [cells for name, *cells in rows if name == home]


def query_task(text: str, relevant: Sequence[str]) -> SearchTask:
    return SearchTask(text, Request(text, DEPTH, resolved_only=False), tuple(relevant), relevant[0])


def in_form(tasks: Tasks, form: str) -> list[SearchTask]:
    return [forms[form] for forms in map(short_forms, tasks) if form in forms]


def untitled(tasks: Tasks) -> list[SearchTask]:
    """The reports without their titles, where enough is left."""
    bodies = [(task, task.request.text.partition("\n")[2].strip()) for task in tasks]
    return [task.asked_as(body) for task, body in bodies if len(body) > 80]


def undated(task: SearchTask) -> SearchTask:
    return replace(task, request=replace(task.request, before=None))


def lookups(threads: Sequence[Thread]) -> list[SearchTask]:
    """Threads asked for by their own whole text, title, error line and log."""
    tasks = [query_task(raw_text(thread), [thread.id]) for thread in threads]
    return [*tasks[::8], *in_form(tasks[1::4], "title"), *in_form(tasks, "error line"), *in_form(tasks[::2], "log")]


def keyword_lookups(threads: Sequence[Thread], count: int) -> list[SearchTask]:
    """A few words out of a title, for which every thread with those words in its title is right."""
    import rjieba

    chance, tasks = random.Random(0), []
    for thread in chance.sample(threads, count):
        words, size = rjieba.cut(thread.title), chance.randint(3, 6)
        start = chance.randint(0, max(0, len(words) - size))
        if len((text := "".join(words[start : start + size]).strip()).encode()) >= 12:
            tasks.append(query_task(text, [each.id for each in threads if text in each.title]))
    return tasks


def small_home(source: KnowledgeBase, folder: Path, threads: Sequence[Thread]) -> KnowledgeBase:
    """A home of some of the source's threads. It takes the source's encoder and vectors, so nothing is embedded."""
    shutil.rmtree(folder, ignore_errors=True)
    index = source.home.index
    shutil.copytree(index / "vectors", folder / "index/vectors")
    for encoder in index.glob("parts/encoder-*"):
        shutil.copytree(encoder, folder / "index/parts" / encoder.name, copy_function=os.link)
    base = KnowledgeBase.open(folder, create=True)
    base.add(threads)
    base.build()
    return base


def small_homes(source: KnowledgeBase, folder: Path, kinds: Sequence[Tasks]) -> Iterator[tuple[KnowledgeBase, Tasks]]:
    """Random homes of a few threads, each with tasks of one kind, of which half have their match in it."""
    chance = random.Random(0)
    asking = {task.id for tasks in kinds for task in tasks}
    threads = {thread.id: thread for thread in source.threads() if thread.id not in asking}
    for tasks, size in product(kinds, SMALL_SIZES):
        count = min(size // 2, len(tasks) // 4, 20)
        chosen = chance.sample([task for task in tasks if task.relevant[0] in threads], 2 * count)
        matches = [task.relevant[0] for task in chosen[:count]]
        absent = {name for task in chosen[count:] for name in task.relevant}
        others = chance.sample([name for name in threads if name not in absent], size - count)
        held = dict.fromkeys(matches + others)
        asked = [task if held.keys() & task.relevant else task.without_relevant() for task in chosen]
        with small_home(source, folder, [threads[name] for name in held]) as base:
            yield base, [undated(task) for task in asked]


def examples_of(base: KnowledgeBase, tasks: Tasks) -> list[Example]:
    searches = ((task, base._ready().find(task.request)) for task in tasks)
    return [
        Example.of(task, found.evidence, found.opened.index, base._store) for task, found in searches if found.evidence
    ]


def only_right(example: Example) -> Example:
    """The example with its other candidates unjudged, since they may have the same problem too."""
    return replace(example, same=example.related)


def unrelated(example: Example) -> Example:
    """The example with its other candidates unrelated, since they are of another project or very few."""
    labels = np.where(example.right, 1, np.where(is_verbatim(example.evidence), UNKNOWN, 0))
    return replace(example, same=labels, related=labels)


class Sources:
    """The examples of each kind for each home. They are kept in HOMES/examples until the code or the labels change."""

    def __init__(self, exports: Path, homes: Path) -> None:
        self.exports, self.homes = exports, homes
        self.names = available(exports, HOMES)
        self.base = cache(lambda name: open_home(exports, homes, name.split("+")))
        self.threads = cache(lambda name: list(self.base(name).threads()))

    def _kept(self, name: str, make: Callable[[], list[Example]]) -> list[Example]:
        path = self.homes / "examples" / _digest() / f"{name}.pickle"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    def duplicate_tasks(self, name: str, form: str = "whole") -> list[SearchTask]:
        """Reports, as queries for the earlier threads that have their problem."""
        tasks = []
        for asker, relevant, has_error in labels_of("duplicates", name):
            if thread := self.base(name)._store.get(asker):
                task = replace(thread_task(thread, tuple(relevant.split())), has_error=has_error == "1")
                # Paddle's labels go by the error, which its titles often quote, so it is asked without them.
                tasks.append(task.asked_as(thread.body) if name == "paddle" else task)
        # Some short forms come from only a part of the tasks, which teaches as much in less time.
        match form:
            case "title":
                return in_form(tasks[::2], form)
            case "error line":
                return in_form([task for task in tasks if task.has_error], form)
            case "untitled":
                return untitled(tasks[::3])
        return tasks

    def duplicates(self, name: str, form: str) -> list[Example]:
        return self._kept(f"{name} {form}", lambda: examples_of(self.base(name), self.duplicate_tasks(name, form)))

    def question_tasks(self, name: str, kind: str) -> list[SearchTask]:
        """Threads asked for in other words: in a "short" question of either language, or a "cross-language" one."""
        return [query_task(text, [thread]) for its, thread, text in labels_of("questions", name) if its == kind]

    def questions(self, name: str, kind: str) -> list[Example]:
        return self._kept(f"{name} {kind}", lambda: examples_of(self.base(name), self.question_tasks(name, kind)))

    def keywords(self, name: str) -> list[Example]:
        return self._kept(
            f"{name} keywords", lambda: examples_of(self.base(name), keyword_lookups(self.threads(name), 150))
        )

    def lookups(self, name: str) -> list[Example]:
        def make() -> list[Example]:
            return examples_of(self.base(name), lookups(random.Random(0).sample(self.threads(name), 200)))

        return [*map(only_right, self._kept(f"{name} lookups", make))]

    def strangers(self, name: str, asking: str) -> list[Example]:
        """Another project's threads as queries."""

        def make() -> list[Example]:
            tasks = lookups(random.Random(1).sample(self.threads(asking), 130))
            return examples_of(self.base(name), [task.without_relevant() for task in tasks])

        return [*map(unrelated, self._kept(f"{name} asked by {asking}", make))]

    def small(self, name: str, forms: Sequence[str]) -> list[Example]:
        """Searches in homes of a few threads, where even an unrelated thread stands out."""

        def tasks_in(form: str) -> Tasks:
            return self.question_tasks(name, form) if form == "short" else self.duplicate_tasks(name, form)

        def make() -> list[Example]:
            found = []
            for base, asked in small_homes(self.base(name), self.homes / "small", [tasks_in(form) for form in forms]):
                found += map(unrelated, examples_of(base, asked))
                found += map(only_right, examples_of(base, lookups(list(base.threads())[:6])))
            return found

        return self._kept(f"{name} small", make)

    def pairs(self, name: str) -> list[Example]:
        """Threads asked as if new, of whose candidates a few have a model-labelled grade."""

        def make() -> list[Example]:
            base = self.base(name)
            grades: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
            for asker, form, hit, grade in labels_of("pairs", name):
                if base._store.get(asker) and (thread := base._store.get(hit)):
                    grades[asker, form][id_hash(thread.id)] = int(grade)
            names, found = base._ready().opener.current().index.names, []
            for (asker, form), known in grades.items():
                tasks = [thread_task(base._store.get(asker), ())]
                for example in examples_of(base, tasks if form == "report" else in_form(tasks, form)):
                    graded = np.array([known.get(each, UNKNOWN) for each in names[example.evidence.rows].tolist()])
                    same, related = (np.where(graded == UNKNOWN, UNKNOWN, graded >= least) for least in (2, 1))
                    found.append(replace(example, same=same, related=related))
            return found

        return self._kept(f"{name} pairs", make)


@cache
def _digest() -> str:
    """A hash of the code and the labels that the examples depend on."""
    package = Path(kb.__file__).parent
    patterns = ("text/*.*", "indexing/*.py", "ranking/*.py", "evaluation/*.py")
    paths = [Path(__file__), *LABELS.glob("*.tsv"), *(path for each in patterns for path in package.glob(each))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:12]
