"""The commands that show what a home holds: show and status."""

from collections.abc import Iterable
from typing import Annotated, Any

from typer import Argument

from kb.cli import language
from kb.cli.homes import open_to_read, require_threads
from kb.cli.options import HomeOption, JsonOption
from kb.cli.terminal import Screen, padded, print_json, tell
from kb.cli.threads import print_thread
from kb.display import words
from kb.display.catalogue import in_language, say
from kb.errors import NotFoundError
from kb.starter.searching import example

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
        print_thread(Screen(), thread)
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
    comments = words.comments(values["comments"])
    yield say("Threads"), say("{number:,}, with {comments}", number=values["threads"], comments=comments)
    repos = sorted(values["repos"].items(), key=lambda repo: (-repo[1], repo[0]))
    for repo, number in repos[:REPOS_LISTED]:
        yield "", f"{number:>{len(f'{repos[0][1]:,}')},}  {repo}"
    if len(repos) > REPOS_LISTED:
        yield "", say("and {number:,} more, which --json lists", number=len(repos) - REPOS_LISTED)
    yield say("Index"), INDEX_STATES[index["state"]]
    if index["built_at"]:
        sizes = {"threads": words.threads(index["threads"]), "vectors": index["vectors"]}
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
