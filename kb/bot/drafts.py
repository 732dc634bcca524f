"""What the bot would say to an issue: to a new one, or in a replay to past ones.

Its comment is Markdown that notifies nobody, and leaves no back-link in the threads that it names.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from kb.base import KnowledgeBase
from kb.bot.choice import MAX_OFFERED, Audience, offered, report_in
from kb.display.excerpt import around_summary, opened_at_fix
from kb.display.listing import Entry
from kb.display.phrases import WORDS, cautions, fixed_in
from kb.display.reply import MarkdownWriter
from kb.errors import InputError
from kb.evaluation.replay import replayed
from kb.evaluation.scores import Decision, Scores, read_pairs, score_pairs
from kb.hits import Hits
from kb.ids import host_of, id_from_url
from kb.judge import PATIENT_SECONDS, Judge, JudgeError
from kb.language import say
from kb.printable import shortened
from kb.results import Answer, Fix, Hit, Progress, no_progress
from kb.sources.trackers.mirror import BOT_MARKER
from kb.text.language import is_chinese, language_of
from kb.threads import Thread

log = logging.getLogger(__name__)

SHORT = 400, 8  # characters and lines: a comment within these is quoted whole, and a longer one by its summary
LONGEST = 1500, 30  # the limit on the project's own answer, and on a summary with a long command
_MAX_SETUPS = 4
_LINK = re.compile(r"<(https?://[^\s<>]+)>|\]\((https?://[^\s()]+)\)")  # the two forms that `quotes` writes


@dataclass(frozen=True)
class _Writer(MarkdownWriter):
    """Writes the comment for an issue on `host`."""

    host: str | None

    def offer(self, fixes: Sequence[Fix], threads: Sequence[Hit]) -> str:
        """The fixes as things to try, then the threads that have the problem but give none."""
        parts = []
        if fixes:
            opening = say("From earlier issues, these may be worth trying:")
            if fixes[0].own:
                opening = say("The project has an answer to this:")
            elif len(fixes) == 1:
                opening = say("From an earlier issue, this may be worth trying:")
            parts.append(self.text(opening))
        for number, fix in enumerate(fixes, 1):
            parts += self._fix(fix, f"{number}. " if len(fixes) > 1 else "")
        if threads:
            parts.append(self.text(say("Also reported in:") if fixes else WORDS["same"]))
        for hit in threads:
            parts += self._thread(hit)
        return "\n\n".join(parts)

    def footer(self) -> str:
        words = say("A bot found these by searching earlier issues. If they do not help, please ignore this comment.")
        return f"<sub>{self.text(words)}</sub>"

    def _fix(self, fix: Fix, number: str) -> Iterator[str]:
        entry, answer = Entry(fix, None), fix.answer
        version = fix.version_note or (answer.fixed_in and fixed_in(answer.fixed_in))
        facts = [entry.worked_on(_MAX_SETUPS), version, entry.agreement, entry.month]
        yield self._heading(number + entry.title, answer.url, facts)
        if fix.own:
            yield self._quote(around_summary(answer.body, fix.summary, *LONGEST)[0])
        else:
            yield self._quote(entry.summary if shortened(answer.body, *SHORT)[1] else answer.body)
        if answer.follow_up and not shortened(answer.follow_up, *SHORT)[1]:
            yield self.text(WORDS["follow_up"])
            yield self._quote(answer.follow_up)

    def _thread(self, hit: Hit) -> Iterator[str]:
        heading = self._heading(hit.title or hit.id, hit.url, [WORDS[hit.resolution]])
        yield f"{heading} · {self.link(WORDS['fix'], hit.fix_url)}" if hit.fix_url else heading
        yield from map(self.text, cautions(hit.differences, hit.version_note))
        if hit.answer:
            yield self._quote(opened_at_fix(hit.answer.body, hit.answer.fix_at, *SHORT)[0])

    def _heading(self, title: str, url: str | None, facts: Sequence[str | None]) -> str:
        return " · ".join([self.title(title, url), *map(self.text, filter(None, facts))])

    def _quote(self, markdown: str) -> str:
        return _LINK.sub(self._as_code, self.quote(shortened(markdown, *LONGEST)[0]))

    def _as_code(self, link: re.Match[str]) -> str:
        """An Enterprise host has no redirect.github.com, so a quoted link to one of its threads becomes code."""
        url = link[1] or link[2]
        if host_of(url) != self.host or not id_from_url(url):
            return link[0]
        return f"`{url}`" if link[1] else f"] `{url}`"


@dataclass(frozen=True)
class Draft:
    issue: Thread
    fixes: tuple[Fix, ...] = ()
    hits: tuple[Hit, ...] = ()  # threads that are named although no fix is quoted from them
    silence: str | None = None  # why the bot says nothing
    failed: bool = False  # the judge gave no verdict

    @property
    def _writer(self) -> _Writer:
        """A Chinese title decides the language, since the body may be all log."""
        language = "zh" if is_chinese(self.issue.title) else language_of(report_in(self.issue))
        return _Writer(language, inert=True, host=host_of(self.issue.url))

    @property
    def offer(self) -> str:
        return self._writer.offer(self.fixes, self.hits)

    @property
    def text(self) -> str:
        """The whole comment."""
        return f"{BOT_MARKER}\n\n{self.offer}\n\n{self._writer.footer()}"


def _chosen(issue: Thread, found: Hits, base: KnowledgeBase, judge: Judge | None) -> Draft:
    """The draft from what a search found, or the reason for silence. Raises `JudgeError`."""
    settings = base.home.settings()
    candidates = [fix for fix in found.shortlist if not fix.should_have_fix]
    confident = found.at_least("same")
    if own := [fix for fix in candidates if fix.own]:
        candidates = own
    elif judge:
        candidates = list(judge.choose(report_in(issue), candidates))
    elif not (found if found.error else confident):
        # The chance of helping was fitted to reports of problems, and this may be a wish or a plan.
        candidates = []
    fixes = offered([fix for fix in candidates if fix.confidence >= settings.bot_threshold], judged=judge is not None)
    quoted = {each for fix in fixes for each in (*fix.threads, fix.answer.thread_id)}
    hits = [hit for hit in confident if hit.confidence >= settings.bot_threshold and hit.id not in quoted]
    regressions = [hit for hit in hits if hit.should_have_fix]
    if settings.bot_posts == "confident":
        named = hits
    elif fixes:
        named = regressions[:1]
    else:  # a fixing pull request is something to try, but no judge has seen it
        named = [hit for hit in hits if hit.fix_url and not hit.answer and not judge]
    named = [replace(hit, answer=None) if judge or hit in regressions else hit for hit in named]
    if fixes or named:
        return Draft(issue, tuple(fixes), tuple(named[: MAX_OFFERED - len(fixes)]))
    if regressions:
        return Draft(issue, silence=say("its version should have the known fix, so it may be a regression"))
    if judge and found.shortlist:
        return Draft(issue, silence=say("the judge is sure of no fix"))
    if hits:
        return Draft(issue, silence=say("the same problem is known, but has no trusted answer or fix"))
    return Draft(issue, silence=say("no confident match"))


def draft(base: KnowledgeBase, issue: Thread, *, before: datetime | None = None, judge: bool = True) -> Draft:
    """The reply to `issue`, from threads opened `before` a time if one is given.

    With `judge`, the one that the settings name chooses the fixes. If that fails, nothing goes out unchecked.
    """
    if (issue.author or "").endswith("[bot]") or issue.body.startswith(BOT_MARKER):
        return Draft(issue, silence=say("a bot opened it"))
    if base.is_empty():
        empty = say("the home {home} is empty; `kb sync {repo}` fills it", home=base.home.path, repo=issue.repo)
        return Draft(issue, silence=empty)
    audience = Audience(base, issue, before)
    found = audience.search()
    if any(note.code == "uncalibrated" for note in found.notes):
        return Draft(issue, silence=say("grades are not calibrated for this home's model; `kb tune` calibrates them"))
    if not found.error and base.home.settings().bot_posts != "confident":
        had_match, found = bool(found.at_least("same")), audience.without_own_tasks(found)
        if had_match and not found.at_least("same"):
            return Draft(issue, silence=say("it reads as a task of the project's own people"))
    try:
        return _chosen(issue, found, base, Judge.of(base.home, PATIENT_SECONDS) if judge and _has_judge(base) else None)
    except JudgeError as error:
        return Draft(issue, silence=say("the judge failed: {error}", error=error), failed=True)


def _has_judge(base: KnowledgeBase) -> bool:
    """A judge that may not be asked counts too: whoever set it up wants no comment that it has not checked."""
    return bool(base.home.settings().judge_url or base.home.how_to_allow("judge_url"))


def replay(base: KnowledgeBase, count: int, repo: str | None = None, progress: Progress = no_progress) -> list[Draft]:
    """The drafts for the last `count` issues, oldest first, each from what had been written when it was opened."""
    issues = (thread for thread in base.threads(repo) if thread.kind == "issue" and thread.repo)
    latest = sorted((issue.created_at, issue.id, issue) for issue in issues if issue.created_at)[-count:]
    if not latest:
        raise InputError(
            say("{place} has no dated issue to replay; run `kb sync OWNER/REPO` first.", place=repo or say("This home"))
        )
    return [
        Draft(issue, silence=say("no confident match")) if then.is_empty() else draft(then, issue)
        for issue, then in replayed(base, [issue for *_, issue in latest], progress, for_bot=True)
    ]


def score_bot(base: KnowledgeBase, rows: Sequence[Mapping[str, Any]], progress: Progress, *, judge: bool) -> Scores:
    """The bot's decisions on labelled pairs. With `judge`, also with the one that the settings name."""
    drafts: dict[tuple[str, bool], Draft] = {}

    def decide(issue: Thread, earlier: Thread, is_judged: bool) -> Decision:
        if (reply := drafts.get((issue.id, is_judged))) is None:
            reply = draft(base, issue, before=issue.created_at, judge=is_judged)
            if reply.failed and all(each.silence != reply.silence for each in drafts.values()):
                log.warning(say("Silent: {reason}.", reason=reply.silence))
            drafts[issue.id, is_judged] = reply
        answers: list[Answer | None] = [fix.answer for fix in reply.fixes if earlier.id in fix.threads]
        answers += [hit.answer for hit in reply.hits if earlier.id in (hit.id, *hit.duplicates)]
        if answers:
            return Decision(answer=answers[0])
        return Decision(reply.silence or say("it offers other threads"), failed=reply.failed)

    return score_pairs(read_pairs(rows, base.get), decide, progress, judge=judge and _has_judge(base))
