"""`kb show` and `kb status`, and how a thread and its answer look on the command line."""

import shlex
from collections.abc import Iterable
from typing import Annotated, Any

from typer import Argument

from kb.cli import language
from kb.cli.markdown import print_markdown
from kb.cli.options import HomeOption, JsonOption, open_to_read, require_threads
from kb.cli.terminal import LINE_CHARS, Screen, Span, day, padded, print_json, tell
from kb.display import phrases
from kb.display.excerpt import opened_at_fix
from kb.errors import NotFoundError
from kb.language import in_language, say
from kb.printable import one_line, shortened
from kb.results import Answer, Hit, ResolvedThread
from kb.starter import example
from kb.threads import Comment, Thread

CHARS_PER_LINE = 60  # in an average line of an answer
REPOS_LISTED = 20
INDEX_STATES = {
    "ready": say("ready"),
    "keywords_only": say("keywords only; `kb index` adds the vectors"),
    "partial": say("some threads have no vector yet; `kb index` adds them"),
    "stale": say("behind the stored threads; run `kb index`"),
    "outdated": say("made by another version or with other settings; run `kb index`"),
    "damaged": say("damaged; run `kb index`"),
    "missing": say("missing; run `kb index`"),
}


def ending(thread: Hit | ResolvedThread) -> Span:
    """How a thread ended, in a word or two."""
    return phrases.WORDS[thread.resolution], "good" if thread.resolution in ("answered", "fixed") else "note"


def print_links(screen: Screen, thread: Hit | ResolvedThread, indent: str = "") -> None:
    if thread.url:
        screen.line(thread.url, "link", indent)
    screen.fix_link(thread.fix_url, indent)


def print_answer(screen: Screen, answer: Answer, thread_id: str, indent: str = "", lines: int | None = None) -> None:
    """The whole answer, or about that many lines from where it says what to do."""
    inner = indent + "  "
    is_estimate = answer.kind in ("confirmed", "inferred") and answer.confidence < 1
    facts = [
        (phrases.WORDS[answer.kind], "good"),
        (one_line(answer.author or "", LINE_CHARS), "quiet"),
        (say("in {thread}", thread=answer.thread_id) if answer.thread_id != thread_id else "", "quiet"),
        day(answer.created_at),
        (say("{chance:.0%} sure", chance=min(answer.confidence, 0.99)) if is_estimate else "", "quiet"),
        (phrases.fixed_in(answer.fixed_in) if answer.fixed_in else "", "good"),
    ]
    screen.facts(facts, indent)
    screen.line(answer.evidence, "quiet", indent)
    body, added, was_cut = answer.body, answer.follow_up or "", False
    if lines:
        body, is_body_cut = opened_at_fix(body, answer.fix_at, lines * CHARS_PER_LINE, lines)
        added, is_added_cut = shortened(added, lines * CHARS_PER_LINE // 2, lines // 2)
        was_cut = is_body_cut or is_added_cut
    print_markdown(screen, body, inner)
    if added:
        screen.line(phrases.WORDS["follow_up"], "good", indent)
        print_markdown(screen, added, inner)
    if was_cut:
        screen.line(say("… all of it: kb show {thread}", thread=shlex.quote(thread_id)), "quiet", inner)
    if answer.url:
        screen.line(answer.url, "link", inner)


def _print_post(screen: Screen, heading: str, post: Thread | Comment) -> None:
    screen.line()
    screen.facts([(heading, "strong"), (post.author or "", "quiet"), day(post.created_at)])
    if isinstance(post, Comment) and post.url:
        screen.line(post.url, "link")  # what `kb answer --comment` takes
    print_markdown(screen, post.body.strip("\n"), "  ")


def print_outcome(screen: Screen, thread: ResolvedThread) -> None:
    """What a thread is, and its answer."""
    screen.line(one_line(thread.title or thread.id, LINE_CHARS), "strong")
    details = [(detail, "quiet") for detail in (phrases.comments(len(thread.comments)), *thread.labels)]
    screen.facts([(thread.id, ""), ending(thread), day(thread.created_at), *details])
    print_links(screen, thread)
    if thread.answer:
        screen.line()
        print_answer(screen, thread.answer, thread.id)


def _print_thread(screen: Screen, thread: ResolvedThread) -> None:
    """One thread, its answer first."""
    print_outcome(screen, thread)
    if thread.body.strip():
        _print_post(screen, say("Question"), thread)
    for number, comment in enumerate(thread.comments, 1):
        _print_post(screen, say("Comment {number}", number=number), comment)


def show(ref: Annotated[str, Argument(metavar="ID")], as_json: JsonOption = False, home: HomeOption = None) -> None:
    """Print one thread, answer first.

    ID is an id such as owner/repo#12, a URL, or only the number if one repository has it.
    """
    with open_to_read(home) as base:
        try:
            thread = base.get(ref)
        except NotFoundError:
            if (built_in := example(ref)) is None:
                require_threads(base)
                raise
            thread = built_in
            tell(say("This is a built-in, model-written example, not a real issue."), "note")
    if not as_json:
        _print_thread(Screen(), thread)
        return
    values = thread.to_dict()
    if thread.answer:
        values["answer"]["evidence"] = in_language(thread.answer.evidence, language.asked())
    print_json(values)


def _status_rows(values: dict[str, Any]) -> Iterable[tuple[str, str]]:
    index = values["index"]
    yield say("Home"), values["home"]
    if values["followed"]:
        yield say("Followed"), ", ".join(values["followed"])
    if not values["threads"]:
        yield say("Threads"), say("0; add some with `kb sync OWNER/REPO`, `kb pull` or `kb import PATH`")
        return
    comments = phrases.comments(values["comments"])
    yield say("Threads"), say("{number:,}, with {comments}", number=values["threads"], comments=comments)
    repos = sorted(values["repos"].items(), key=lambda repo: (-repo[1], repo[0]))
    width = len(f"{max(values['repos'].values(), default=0):,}")
    for repo, number in repos[:REPOS_LISTED]:
        yield "", f"{number:>{width},}  {repo}"
    if len(repos) > REPOS_LISTED:
        yield "", say("and {number:,} more, which --json lists", number=len(repos) - REPOS_LISTED)
    yield say("Index"), INDEX_STATES[index["state"]]
    if index["built_at"]:
        sizes = {"threads": phrases.threads(index["threads"]), "vectors": index["vectors"]}
        yield "", say("{threads}, {vectors:,} with vectors, built {time}", time=index["built_at"], **sizes)
    if index["model"]:
        yield say("Model"), index["model"]


def status(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """Say what the home holds and how current its index is."""
    with open_to_read(home) as base:
        values = base.status()
    if as_json:
        print_json(values)
        return
    screen = Screen()
    for name, value in _status_rows(values):
        screen.spans([(value, "")], label=(padded(name, 10), "strong"), wrap=False)
