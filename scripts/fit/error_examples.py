"""The examples that scripts/fit/errors.py fits on."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from kb.text.errors import find_shape
from kb.text.lines import LINE_CHARS, Line, read_lines, restored
from kb.text.normalise import without_digits
from scripts.homes import LABELS, available, read_rows, threads_of

HINDSIGHT = "# What follows was written after reading the scorer's misses, so --measure leaves it out.\n"
TRACKERS = "paddle rocm therock xamarin rust weex titanium mixed payload onnxruntime ik-llama".split()  # noqa: SIM905
# The files labels/errors/SOURCE.jsonl. scripts/README.md says how each was labelled.
LABELLED = ("logs", "logs-by-title", "posts", "posts-doubtful")
POSTS_READ = 2500  # of each tracker, for lines that label themselves
READ_CHARS = 20_000  # of each of those
TITLES = 2500
RECURRING_POSTS = 25  # A quiet line that so many reports share belongs to a form or to a dump of the environment.
FORMS = 150  # of each tracker

_WORD = re.compile(r"[a-z_][a-z_0-9]+|[\u4e00-\u9fff]")
_PATH_OR_ADDRESS = re.compile(r"\S*[/\\]\S*[/\\]\S*|0x\w+")
_ALARMING = re.compile(r"(?i)error|exception|fail|fatal|fault|panic|assert|cannot|not found|错|失败")
_MOST = 0.8  # the share of its words that a line must have in common with another
_HEADING_WORDS = 15


@dataclass(frozen=True)
class Post:
    url: str
    project: str
    title: str  # empty for a comment
    body: str


@dataclass(frozen=True)
class Example:
    id: str
    project: str
    source: str
    text: str
    errors: tuple[str, ...]  # none, if the text has no error


@dataclass(frozen=True)
class Own:
    """The lines and logs that we wrote ourselves, or got by breaking real tools."""

    causes: list[str]
    wrappers: list[str]
    harmless: list[str]
    noise: list[str]  # harmless, though printed as errors
    logs: list[Example]


@cache
def lines_in(text: str) -> list[Line]:
    return read_lines(restored(text))


def is_right(found: str, labelled: Iterable[str]) -> bool:
    """Whether `found` is one of the labelled lines, perhaps without its prefix or with a short heading."""
    ours = _telling_words(found)
    for theirs in (_telling_words(line[:LINE_CHARS]) for line in labelled):
        common = len(ours & theirs)
        is_inside = common >= max(_MOST * len(ours), min(3, len(theirs)))
        is_around = common >= _MOST * len(theirs) and len(ours) - len(theirs) <= _HEADING_WORDS
        if common and (is_inside or is_around):
            return True
    return False


def _telling_words(line: str) -> set[str]:
    """Paths and addresses count only in a line that has nothing else."""
    line = unicodedata.normalize("NFKC", line)
    return set(_WORD.findall(_PATH_OR_ADDRESS.sub(" ", line).lower()) or _WORD.findall(line.lower()))


def is_reserved(url: str) -> bool:
    """These issues are kept for testing the whole search."""
    found = re.match(r"https://github.com/ROCm/ROCm/issues/(\d+)", url)
    return bool(found) and int(found[1]) >= 1651 and int(found[1]) % 2 == 1


def read_posts(exports: Path) -> list[Post]:
    """Every thread and comment that a fit may read."""
    posts = []
    for tracker in available(exports, TRACKERS):
        for thread in threads_of(exports, tracker):
            if not is_reserved(thread.url):
                titled = [(thread, thread.title), *((comment, "") for comment in thread.comments)]
                posts += [Post(each.url, tracker, title, each.body.replace("\r\n", "\n")) for each, title in titled]
    return posts


def labelled(posts: list[Post]) -> list[Example]:
    """A label gives the numbers of a post's error `lines`, and may narrow the post to the lines of its `log`."""
    by_url = {post.url: post for post in posts}
    examples = []
    for source in LABELLED:
        for label in read_rows(LABELS / f"errors/{source}.jsonl"):
            if not (post := by_url.get(label["id"])):
                continue
            lines = post.body.split("\n")
            if any(number >= len(lines) for number in label["lines"]):
                continue  # The post was edited after it was labelled.
            first, last = label.get("log", (0, len(lines)))
            errors = tuple(lines[number] for number in label["lines"])
            examples.append(Example(post.url, post.project, source, "\n".join(lines[first : last + 1]), errors))
    return examples


def own_data(*, with_hindsight: bool) -> Own:
    def read(name: str) -> str:
        before, _, after = (LABELS / f"errors/{name}.txt").read_text(encoding="utf-8").partition(HINDSIGHT)
        return before + after if with_hindsight else before

    logs = []
    for source in ("logs-real", "logs-written"):
        # Each log follows a line `@@@ name`, and `!! ` marks the lines that state its error.
        for log in read(source).split("\n@@@ ")[1:]:
            name, *lines = log.split("\n")
            errors = tuple(line[3:] for line in lines if line.startswith("!! "))
            logs.append(Example(name, "own", source, "\n".join(line.removeprefix("!! ") for line in lines), errors))
    return Own(*(read(name).splitlines()[1:] for name in ("causes", "wrappers", "harmless", "noise")), logs)


def composed(own: Own, chance: random.Random) -> list[Example]:
    """Each of our lines alone, and amid harmless output and wrappers."""
    causes, wrappers, harmless = own.causes, own.wrappers, own.harmless
    logs = [([line], (line,)) for line in causes + wrappers[::3]] + [([line], ()) for line in harmless]
    for line in causes * 2:
        before = chance.sample(harmless, chance.randint(0, 3)) + chance.sample(wrappers, chance.randint(0, 1))
        logs.append(([*before, line, *chance.sample(wrappers, chance.randint(0, 3))], (line,)))
    for line in causes:
        logged = [f"[INFO] {each}" for each in chance.sample(harmless, 3)]
        logs.append(([*logged[:2], f"[ERROR] {line}", *logged[2 : chance.randint(2, 3)]], (line,)))
    for line in causes:
        marked = chance.choice(["", "[ERROR] "])
        noise = [marked + each for each in chance.sample(own.noise, chance.randint(1, 3))]
        noise.insert(chance.randint(0, len(noise)), (marked and chance.choice([marked, "[FATAL] "])) + line)
        logs.append(([*noise, *chance.sample(wrappers, chance.randint(0, 1))], (line,)))
    for line in causes[::2]:
        logs.append(([f"[ERROR] {chance.choice(causes)}", f"[FATAL] {line}", "Aborted (core dumped)"], (line,)))
    logs += [(chance.sample(harmless, 3), ()) for _ in range(60)]
    return [Example((errors or lines)[0], "own", "composed", "\n".join(lines), errors) for lines, errors in logs]


def varied(example: Example, own: Own, chance: random.Random) -> Example | None:
    """The example as someone might paste it: the error alone, without its code fences, or with wrappers after it."""
    if not example.errors:
        return None
    bare = "\n".join(example.text.split("```")[1::2])
    bare = bare if example.errors[0] in bare else example.text
    wrapped = "\n".join([bare, *chance.sample(own.wrappers, 3)])
    return replace(example, source="varied", text=chance.choice([example.errors[0], bare, wrapped]))


def titles(posts: list[Post], chance: random.Random) -> list[Example]:
    """Titles in the writer's own words, which stand for short queries that quote no error."""

    def is_own_words(title: str, body: str) -> bool:
        may_quote = re.search(r"[:：'\"`_]|rror|xception", title) or title[-12:].lower() in body.lower()
        return len(body) > 200 and "rror" not in body and not may_quote and not find_shape(title)[0]

    chosen = [post for post in posts if post.title and is_own_words(post.title, post.body)]
    chosen = chance.sample(chosen, min(len(chosen), TITLES))
    return [Example(post.url, post.project, "titles", post.title, ()) for post in chosen]


def some_reports(posts: list[Post], chance: random.Random) -> Iterator[Post]:
    for tracker in TRACKERS:
        reports = [post for post in posts if post.project == tracker and post.title]
        yield from chance.sample(reports, min(POSTS_READ, len(reports)))


def forms(posts: list[Post], labelled: list[Example]) -> list[Example]:
    """Reports cut down to the quiet lines that many others have too, so that they hold no error."""
    errors = {without_digits(line.text) for each in labelled for line in lines_in("\n".join(each.errors))}
    reports, examples = list(some_reports(posts, random.Random(0))), []
    for tracker in TRACKERS:
        own = [post for post in reports if post.project == tracker]
        lines = [{without_digits(text): text for text in _quiet_lines(post.body)} for post in own]
        counts = Counter(kind for each in lines for kind in each if kind not in errors)
        texts = ["\n".join(each[kind] for kind in each if counts[kind] >= RECURRING_POSTS) for each in lines]
        found = [Example(post.url, tracker, "forms", text, ()) for post, text in zip(own, texts, strict=True) if text]
        examples += found[:FORMS]
    return examples


def _quiet_lines(body: str) -> Iterator[str]:
    for line in lines_in(body[:READ_CHARS]):
        if line.frame is None and not (line.severe or _ALARMING.search(line.text) or find_shape(line.text)[0]):
            yield line.text


def self_labelled(body: str, chance: random.Random) -> Iterator[tuple[str, bool]]:
    """The lines of a post that need no labeller, and whether each is an error.

    What follows "SomeError:" is an error's message, which teaches the words of errors that have no such label.
    A post without an alarming word has no error.
    """
    read = [line for line in lines_in(body[:READ_CHARS]) if line.frame is None]
    lines = [line.text for line in read]
    marked = [line.text for line in read if line.severe and line.text.count(" ") > 2]
    yield from ((line, True) for line in marked[:2])
    if not _ALARMING.search(body):
        yield from ((line, False) for line in chance.sample(lines, min(4, len(lines))))
        return
    shaped = [line for line in lines if find_shape(line)[0] not in ("", "source", "located", "warning")]
    for line in shaped[:4]:
        shape, _, error = find_shape(line)
        message = error.partition(": ")[2]
        if shape in ("exception", "labelled") and len(message) > 15 and not line.endswith((";", "{", ",")):
            yield line, True
            yield message, True
        elif shape in ("check", "panic", "signal", "bare_exception") and line == error:
            yield line, True
