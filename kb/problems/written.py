"""What maintainers write: an answer to an error or to a thread, the list of those, and undoing one.

An answer to an error is a stored thread of the kind "answer". Its title is the error, its body names the set-up that
it is for, and its text is the thread's correction. It is therefore searched, packed and undone like any other.
"""

import hashlib
import logging
from datetime import UTC, datetime

from kb.errors import InputError, NotFoundError, StorageError
from kb.home import Home
from kb.ids import to_id, to_repo
from kb.language import say
from kb.limits import MAX_QUERY_CHARS
from kb.printable import one_line
from kb.problems.problem import WrittenAnswer
from kb.results import ImportReport, no_progress
from kb.store import Store, corrections
from kb.threads import PAGE_KINDS, Correction, Thread

log = logging.getLogger(__name__)

_ERROR_CHARS, _SETUP_CHARS = 1_000, 300
_THREADS_ASKED = 20  # a repository is taken for private if so many of its latest threads are


def _error_line(error: str) -> str:
    """The error on one line. Of a pasted log, only the error in it is kept."""
    if not isinstance(error, str) or not one_line(error):
        raise InputError(say("The error is empty; give the line that users see."))
    if len(error) > MAX_QUERY_CHARS:
        raise InputError(say("The error is longer than {limit:,} characters; give its line.", limit=MAX_QUERY_CHARS))
    if "\n" in error.strip():
        from kb.text.report import read_query

        error = next(iter(read_query(error).errors_as_written), error)
    return one_line(error)[:_ERROR_CHARS]


def _setup_text(setup: str | None) -> str:
    from kb.text.setup import read_setup

    text = one_line(setup or "", _SETUP_CHARS)
    if text and not read_setup(text):
        raise InputError(
            say(
                "{setup!r} names no card, system or version that kb knows; write it like 'RX 6600, Ubuntu 24.04'.",
                setup=text,
            )
        )
    return text


def _held_repo(store: Store, repo: str | None) -> str | None:
    """The repository's name as the home spells it. An answer for a mistyped repository would reach nobody."""
    if not repo:
        return None
    name, held = to_repo(repo), [each for each in store.counts() if each]
    if held and name.lower() not in map(str.lower, held):
        log.warning(say("This home holds nothing of {repo}; `kb status` lists its repositories.", repo=name))
    return next((each for each in held if each.lower() == name.lower()), name)


def _is_private(store: Store, repo: str | None) -> bool:
    """A public repository may have a confidential issue, so several are looked at."""
    latest = store.by_keys(store.keys(repo)[-_THREADS_ASKED:]) if repo else {}
    issues = [thread for _, thread in latest.values() if thread.kind not in ("answer", *PAGE_KINDS)]
    return bool(issues) and all(thread.private and not thread.live for thread in issues)


def thread_of_error(store: Store, error: str, repo: str | None, setup: str | None) -> Thread:
    """The thread that holds the answer, whether or not it is stored yet."""
    title, repo, body = _error_line(error), _held_repo(store, repo), _setup_text(setup)
    name = hashlib.sha256(f"{repo or ''}\0{title}\0{body}".casefold().encode("utf-8", "replace")).hexdigest()
    return Thread(
        id=f"answer-{name[:10]}",
        kind="answer",
        title=title,
        body=body,
        repo=repo,
        private=_is_private(store, repo),
        created_at=datetime.now(UTC),
    )


def answer_error(home: Home, store: Store, thread: Thread, text: str) -> None:
    """Store the answer and index it. While another process writes to the home, it is stored all the same."""
    from kb.indexing.build import BuildOptions, build

    with store.transaction():
        if store.key_of(thread.id) is None:
            store.put([thread], revive=True)
        corrections.correct(store, thread.id, comment=None, text=text, none=False, reset=False)
    try:
        with home.writing():
            build(home, store, BuildOptions(device="cpu", own_encoder=True), ImportReport(), no_progress)
    except StorageError as error:
        log.warning(say("The answer is saved, and searches find it after the next `kb index`. {error}", error=error))


def undo(store: Store, thread: Thread, number: bool | int) -> None:
    """Go back to that number of the history. `True` goes one step further back each time, in the end to none."""
    if number is True and thread.correction:
        corrections.step_back(store, thread.id)
    else:
        corrections.undo(store, thread.id, int(number))


def _written(thread_id: str, thread: Thread | None, correction: Correction, *, in_force: bool) -> WrittenAnswer:
    return WrittenAnswer(
        id=thread_id,
        title=thread.title if thread else "",
        repo=thread.repo if thread else None,
        setup=thread.body or None if thread and thread.kind == "answer" else None,
        kind=correction.kind,
        text=correction.comment.body if correction.comment else "",
        made_at=correction.made_at,
        in_force=in_force,
    )


def written_answers(store: Store, repos: list[str]) -> list[WrittenAnswer]:
    """Each correction in force, and the last text of each thread that has none now. The latest come first."""
    threads = [thread for _, thread in store.by_keys(store.corrected_keys()).values()]
    found = {each.id: _written(each.id, each, each.correction, in_force=True) for each in threads if each.correction}
    for thread_id, correction, _ in store.written_answers():
        if thread_id not in found:
            found[thread_id] = _written(thread_id, store.get(thread_id), correction, in_force=False)
    names = {to_repo(repo).lower() for repo in repos}
    kept = [each for each in found.values() if not names or not each.repo or each.repo.lower() in names]
    return sorted(kept, key=lambda each: each.made_at.timestamp() if each.made_at else 0, reverse=True)


def answer_history(store: Store, ref: str, thread: Thread | None) -> list[WrittenAnswer]:
    """The earlier answers of `ref`, the latest first. `thread` is None if it was removed."""
    thread_id = thread.id if thread else to_id(ref)
    earlier = corrections.history(store, thread_id)
    if thread is None and not earlier:
        raise NotFoundError(say("Nothing was written for {ref!r}; `kb answer --list` shows what was.", ref=ref))
    return [_written(thread_id, thread, each, in_force=False) for each in earlier]
