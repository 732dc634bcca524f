"""What the bot may show the readers of an issue, and which of those fixes are worth a public comment."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from kb.answers import resolve
from kb.answers.conversation import OWN_KINDS
from kb.base import KnowledgeBase
from kb.errors import NotFoundError
from kb.hits import Hits
from kb.ids import host_of, is_url, to_repo
from kb.results import Answer, Fix, Hit
from kb.threads import PAGE_KINDS, Thread

CANDIDATES = 10  # threads to search for, since this issue's readers may not see some of them
MAX_OFFERED = 3
# The chance of helping that a comment's first fix needs: as kb alone estimates it, and once a judge has had its say.
FIRST_ALONE = 0.4
FIRST_JUDGED = 0.5
FURTHER = 0.2  # a second or third fix needs less, since it costs a reader only two more lines
_MAINTAINERS = ("OWNER", "MEMBER", "COLLABORATOR")


def offered(fixes: Sequence[Fix], *, judged: bool = False) -> list[Fix]:
    """What the bot posts of a search's fixes, or of those that a judge chose. With none, it stays silent."""
    first = FIRST_JUDGED if judged else FIRST_ALONE
    useful = [fix for fix in fixes if not fix.should_have_fix]
    if not useful or useful[0].confidence < first:
        return []
    own = [fix for fix in useful if fix.own]  # beside the project's own answer, a guess only distracts
    return (own or [fix for fix in useful if fix.confidence >= FURTHER])[:MAX_OFFERED]


def report_in(issue: Thread) -> str:
    return f"{issue.title}\n\n{issue.body}"


class Audience:
    """What the readers of one issue may be shown: its own repository, and those that the settings list."""

    def __init__(self, base: KnowledgeBase, issue: Thread, before: datetime | None) -> None:
        self._base, self._issue, self._before = base, issue, before
        self._named = base.home.settings().quote_repos
        listed = (issue.repo or "", *self._named)
        # The same name on another host is another repository.
        self._places = {(host_of(each if is_url(each) else issue.url), to_repo(each).lower()) for each in listed}
        self._repos = sorted({to_repo(each) for each in listed})

    def search(self) -> Hits:
        """The hits that are at least related, and the shortlist, without what they may not see.

        A search filters the thread that matched, but duplicate links lead on from there: to another repository, to a
        later thread, or back to the issue itself.
        """
        found = self._search(self._repos)
        # An FAQ entry that names no repository holds for all of them, but passes no filter.
        general = [fix for fix in self._search(()).shortlist if self._is_general(fix)]
        fixes = list(filter(None, map(self._fix, (*found.shortlist, *general))))
        if general:
            fixes.sort(key=lambda fix: (not fix.own, -fix.confidence))
        hits = filter(None, map(self._hit, found.at_least("related")))
        return Hits(tuple(hits), found.notes, found.error, shortlist=tuple(fixes))

    def _search(self, repos: Sequence[str]) -> Hits:
        text, own = report_in(self._issue), [self._issue.url or self._issue.id]
        return self._base.search(
            text, CANDIDATES, repos, before=self._before, exclude=own, explain=True, live=False, shortlist=True
        )

    def _is_general(self, fix: Fix) -> bool:
        thread = self._visible(fix.threads[0])
        return thread is not None and thread.kind == "faq" and not thread.repo

    def _visible(self, thread_id: str) -> Thread | None:
        """The thread, or None if they may not see it."""
        try:
            thread = self._base.get(thread_id)
        except NotFoundError:
            return None
        is_later = self._before and thread.created_at and thread.created_at >= self._before
        is_itself = thread.id.lower() == self._issue.id.lower() or thread.url == (self._issue.url or "")
        if is_later or is_itself or not self._is_public_enough(thread):
            return None
        if not thread.repo:
            return thread if thread.kind in OWN_KINDS else None
        # A project's pages lie on whatever host it likes.
        return thread if self._is_listed(thread.repo, None if thread.kind in PAGE_KINDS else thread.url) else None

    def _is_public_enough(self, thread: Thread) -> bool:
        """A confidential issue stays out of a reply to a public one, even in the same repository."""
        own = [self._issue.repo or ""] if self._issue.private or not thread.private else []
        return thread.may_publish([*own, *self._named])

    def _is_listed(self, repo: str | None, url: str | None) -> bool:
        return any(name == (repo or "").lower() and host_of(url) in (host, None) for host, name in self._places)

    def _fix(self, fix: Fix) -> Fix | None:
        if not (self._visible(fix.threads[0]) and self._visible(fix.answer.thread_id)):
            return None
        threads = tuple(filter(self._visible, fix.threads))
        if threads == fix.threads:
            return fix
        return replace(fix, threads=threads, setups=(), last_at=fix.answer.created_at)

    def _hit(self, hit: Hit) -> Hit | None:
        if (thread := self._visible(hit.id)) is None:
            return None
        if hit.answer and hit.answer.thread_id != hit.id and not self._visible(hit.answer.thread_id):
            ending = resolve(thread, self._visible)  # as if the home lacked the thread that has the answer
            hit = replace(hit, answer=ending.answer, resolution=ending.resolution, fix_url=ending.fix_url)
            hit = replace(hit, version_note=None, should_have_fix=False)
        if hit.fix_url and not self._is_listed(to_repo(hit.fix_url), hit.fix_url):
            hit = replace(hit, fix_url=None)
        return replace(hit, duplicates=tuple(filter(self._visible, hit.duplicates)), signals=None)

    def without_own_tasks(self, found: Hits) -> Hits:
        """Without the matches that are only planned work, which reads alike. It is meant for an issue with no error."""
        if self._issue.association in _MAINTAINERS:
            return Hits()
        author = self._issue.author

        def is_task(thread_id: str, answer: Answer | None) -> bool:
            earlier = self._visible(thread_id)
            was_helped = answer and answer.kind != "inferred" and answer.author != author
            return bool(earlier and author and earlier.author == author and not was_helped)

        fixes = tuple(fix for fix in found.shortlist if not is_task(fix.threads[0], fix.answer))
        return Hits(tuple(hit for hit in found if not is_task(hit.id, hit.answer)), shortlist=fixes)
