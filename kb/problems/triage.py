"""`kb triage`: the open issues that repeat another or that a known fix would answer, and what lacks an answer.

A maintainer's verdicts on these items are kept in the store, and `kb tune` learns from them.
"""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from math import log2
from typing import Any, get_args

import numpy as np

from kb.display import phrases, quotes
from kb.display.excerpt import around_summary
from kb.errors import InputError
from kb.ids import host_of, is_url, repo_of, to_repo
from kb.indexing.terms import id_hash
from kb.language import Language, in_language, say
from kb.printable import one_line
from kb.problems.groups import YEAR, Group, Survey
from kb.problems.known_fixes import fixes_of, merits_of, written_fixes
from kb.problems.neighbours import Match, Neighbours
from kb.problems.problem import ItemKind, Problem, TriageItem, Verdict
from kb.problems.top import ERROR_CHARS, problems, written_error
from kb.ranking.matches import is_for_another
from kb.ranking.snippet import title_of
from kb.results import Fix
from kb.store import Store
from kb.text.language import is_chinese, language_of
from kb.text.versions import should_have_fix, version_note
from kb.threads import Thread

MAX_OPEN_ISSUES = 5_000  # the newest are looked at
_SEARCHED_SHARE, _FEWEST_SEARCHED, _MOST_SEARCHED = 0.25, 60, 300  # of the open issues
_LEAST_CONFIDENCE = 0.2
_HALF_LIFE = 8 * YEAR  # a fix of this age counts half
_HAS_OWN_ANSWER = 0.7  # if an answer in the issue itself has this merit, another thread's adds less
_FIXED_EARLIER = 0.5  # a change to the code counts this much if it came before the issue, whose reporter may have it
_BY_CODE = 0.8  # the chance that a change to the code helps those with the same problem
_LEAST_REPORTS = 3  # that a problem needs to be listed as unanswered
_LEAST_WEIGHT = 0.15  # that it needs if none of them is open: about three reports in the last two years
_PROBLEMS_READ = 100
_QUOTED_CHARS, _QUOTED_LINES = 700, 16
_THREADS_NAMED = 5
_REFERENCE = re.compile(r"[A-Za-z0-9][\w.-]*/[\w.-]+#\d+", re.ASCII)
_VERDICTS = "triage verdict"  # the topic of their records in the store


Ranked = tuple[float, TriageItem]  # an item after its worth, which orders the list


class _Issue:
    """An issue, and the replies that may be pasted under it. They link and quote, and say nothing about the cause."""

    def __init__(self, survey: Survey, row: int, thread: Thread, language: Language | None) -> None:
        self._survey, self.row, self.thread = survey, row, thread
        # A Chinese title decides, since the body may be all log.
        self._language = language or (
            "zh" if is_chinese(thread.title) else language_of(f"{thread.title}\n{thread.body}")
        )

    def _public(self, thread_id: str) -> Thread | None:
        """The thread, or None if a reply must not reveal it."""
        thread = self._survey.threads.visible(thread_id)
        if thread and thread.repo != self.thread.repo:  # another repository may have other readers
            return thread if self._survey.may_publish(thread) else None
        return thread if thread and thread.may_publish(self._survey.request.repos) else None

    def _text(self, phrase: str) -> str:
        return in_language(phrase, self._language)

    def _reference(self, thread: Thread) -> str:
        """A thread's name in the form that the tracker turns into a link between it and this issue."""
        is_beside = thread.repo == self.thread.repo and host_of(thread.url) == host_of(self.thread.url) == "github.com"
        if is_beside and isinstance(thread.number, int):
            return f"#{thread.number}"
        if not thread.url and _REFERENCE.fullmatch(thread.id):
            return thread.id
        return quotes.link(thread.id, thread.url, inert=False) if thread.url else quotes.escaped(thread.id, inert=True)

    def reply_as_duplicate(self, original: Thread) -> str:
        if self._public(original.id) is None:
            return ""
        opening = say(
            "This looks like a duplicate of {thread}. If your problem differs, please say how.",
            thread=self._reference(original),
        )
        return self._text(opening)

    def reply_with_fix(self, fix: Fix) -> str:
        if (source := self._public(fix.answer.thread_id)) is None:
            return ""
        opening = say("This looks like {thread}, where the answer was:", thread=self._reference(source))
        if source.kind in ("answer", "faq"):
            opening = say("The project's answer to this error is:")
        answer = fix.answer
        body = answer.body if fix.own else around_summary(answer.body, fix.summary, _QUOTED_CHARS, _QUOTED_LINES)[0]
        parts = [self._text(opening), quotes.quoted(body, self._text(phrases.WORDS["image"]), inert=True)]
        if is_url(answer.url or ""):
            parts.append(quotes.link(self._text(say("The whole answer")), answer.url, inert=True))
        return "\n\n".join([*parts, self._text(say("Does that solve it for you?"))])

    def reply_with_change(self, fixed: Thread) -> str:
        if self._public(fixed.id) is None:
            return ""
        link = quotes.link(self._text(phrases.WORDS["fix"]), fixed.fix_url, inert=True)
        opening = say(
            "This looks like {thread}, which has since been fixed ({link}).", thread=self._reference(fixed), link=link
        )
        return f"{self._text(opening)} {self._text(say('Does that solve it for you?'))}"

    def reply_about_problem(self, problem: Problem) -> str:
        others = (self._public(each) for each in problem.threads if each != self.thread.id)
        named = [self._reference(each) for each in islice(filter(None, others), _THREADS_NAMED)]
        if not named:
            return ""
        return self._text(say("The same error is also reported in {threads}.", threads=", ".join(named)))


@dataclass(frozen=True)
class _Decision:
    """A maintainer's verdict as it is stored. It has only ids, so it keeps no text of a thread that is removed."""

    id: str
    kind: ItemKind
    other: str | None
    verdict: Verdict


def _decisions(store: Store) -> list[_Decision]:
    return [_Decision(**values) for values in store.records(_VERDICTS).values()]


class Triage:
    """One pass over the open issues. `language` is that of the replies."""

    def __init__(self, survey: Survey, language: Language | None) -> None:
        self._survey, self._threads, self._language = survey, survey.threads, language
        self._decisions = {id_hash(each.id): each for each in _decisions(survey.store)}
        self._open = set(survey.rows[np.isin(survey.index.keys[survey.rows], survey.store.open_keys())].tolist())

    def _issue(self, row: int) -> _Issue | None:
        """None if the thread was removed since the build."""
        thread = self._threads.at(row)
        return _Issue(self._survey, row, thread, self._language) if thread else None

    def _decision(self, row: int) -> _Decision | None:
        return self._decisions.get(int(self._survey.index.names[row]))

    def _ranked(self, issue: _Issue, kind: ItemKind, confidence: float, error: str, **fields: Any) -> Ranked:
        """An item and its worth. Being right counts most, then how recent the issue is and how many it concerns."""
        thread, decision = issue.thread, self._decision(issue.row)
        if other := fields.get("other"):
            fields |= {"other": other.id, "other_title": one_line(title_of(other), ERROR_CHARS), "other_url": other.url}
        item = TriageItem(
            kind=kind,
            id=thread.id,
            title=one_line(title_of(thread), ERROR_CHARS),
            url=thread.url,
            created_at=thread.created_at,
            error=one_line(error, ERROR_CHARS),
            confidence=round(confidence, 2),
            verdict=decision.verdict if decision else None,
            **fields,
        )
        recency, reach = float(self._survey.recency[issue.row]), log2(max(1, len(item.threads)))
        return confidence * (0.8 + 0.2 * recency) * (1 + 0.05 * reach), item

    def _own_answer(self, row: int) -> Ranked | None:
        """The item for an issue to whose very error the project has written an answer."""
        indexed = self._threads.indexed
        answers = self._survey.own_answers(self._survey.signatures.get(row), [row])
        fitting = [each for each in answers if not is_for_another(indexed(row).setup, indexed(each).setup)]
        fix = next(iter(written_fixes(self._survey, fitting)), None)
        if fix is None or (issue := self._issue(row)) is None:
            return None
        return self._ranked(
            issue,
            "fix",
            fix.confidence,
            written_error(self._survey, row),
            other=self._threads.visible(fix.answer.thread_id),
            threads=fix.threads,
            fix=fix,
            evidence=(say("The project has written an answer to this error."),),
            reply=issue.reply_with_fix(fix),
        )

    def _duplicates(self, issue: _Issue, matches: Sequence[Match], error: str) -> Iterator[Ranked]:
        """Of two open issues, the later repeats the earlier."""
        both_open = [match for match in matches if match.row in self._open]
        for match in both_open:
            if self._survey.newest_first([issue.row, match.row])[0] == issue.row:
                yield self._ranked(
                    issue,
                    "duplicate",
                    match.chance,
                    error,
                    other=match.thread,
                    threads=tuple(each.thread.id for each in both_open),
                    evidence=match.evidence,
                    reply=issue.reply_as_duplicate(match.thread),
                )

    def _fixes(self, issue: _Issue, matches: Sequence[Match], error: str) -> Iterator[Ranked]:
        """An item for each match that has an answer. If the match is still open, its answer must have worked."""
        ours = self._threads.indexed(issue.row)
        share = 0.8 if max(merits_of(ours), default=0) >= _HAS_OWN_ANSWER else 1.0
        for match in matches:
            fix = next(iter(fixes_of(self._survey, [match.row], (), 1)), None)
            if fix is None or fix.answer.thread_id == issue.thread.id:
                continue
            theirs = self._threads.indexed(match.row)
            versions = ours.setup.versions, theirs.setup.versions, fix.answer.fixed_in, match.thread.repo
            # Whoever has the version with the fix has met something else, or the same thing again.
            if should_have_fix(*versions) or (match.row in self._open and fix.answer.kind == "inferred"):
                continue
            age = max(0.0, self._survey.today - fix.last_at.timestamp()) if fix.last_at and not fix.own else 0.0
            confidence = match.chance * (0.3 + 0.7 * fix.confidence) * share * 0.5 ** (age / _HALF_LIFE)
            confidence *= _FIXED_EARLIER if self._was_fixed_before(issue, match, fix) else 1
            note = version_note(*versions) if fix.answer.fixed_in else None
            yield self._ranked(
                issue,
                "fix",
                confidence,
                error,
                other=match.thread,
                threads=tuple(dict.fromkeys([match.thread.id, *fix.threads])),
                fix=replace(fix, confidence=round(confidence, 3), version_note=note),
                evidence=(*match.evidence, fix.answer.evidence, *phrases.cautions((), note)),
                reply=issue.reply_with_fix(fix),
            )

    def _was_fixed_before(self, issue: _Issue, match: Match, fix: Fix) -> bool:
        opened, fixed = issue.thread.created_at, fix.answer.created_at
        is_fixed = self._threads.indexed(match.row).own["resolution"] == "fixed"
        return bool(is_fixed and not fix.own and opened and fixed and fixed < opened)

    def _fixed_since(self, issue: _Issue, matches: Sequence[Match], error: str) -> Iterator[Ranked]:
        """An item for each match that a change to the code closed after the issue was opened."""
        for match in matches:
            fixed, opened = match.thread, issue.thread.created_at
            is_later = fixed.state == "closed" and fixed.closed_at and opened and fixed.closed_at > opened
            if is_later and fixed.fix_url:
                yield self._ranked(
                    issue,
                    "fix",
                    match.chance * _BY_CODE,
                    error,
                    other=fixed,
                    threads=(fixed.id,),
                    evidence=(*match.evidence, say("It was fixed after this one was opened.")),
                    reply=issue.reply_with_change(fixed),
                )

    def _searched(self, row: int, neighbours: Neighbours) -> Ranked | None:
        """The most worthwhile item that an issue's matches give."""
        if self._survey.is_umbrella(row) or (issue := self._issue(row)) is None:
            return None
        error, matches = neighbours.matches(row, issue.thread)
        ways = self._duplicates, self._fixes, self._fixed_since
        found = [each for way in ways for each in way(issue, matches, error)]
        likely = [(worth, item) for worth, item in found if item.confidence >= _LEAST_CONFIDENCE]
        return max(likely, key=lambda each: each[0], default=None)

    def _of_issues(self, decided: bool, wanted: int | None) -> dict[int, Ranked]:
        """The items about single issues, by row. An issue with a verdict makes room for another to be searched for."""
        survey, corrected = self._survey, set(self._threads.corrected)
        rows = [row for row in survey.newest_first(self._open) if survey.index.keys[row] not in corrected]
        rows = [row for row in rows if row == wanted or self._is_judged(row) == decided][:MAX_OPEN_ISSUES]
        found = {row: own for row in rows if (own := self._own_answer(row))}
        rest = sorted(set(rows) - set(found))
        neighbours = Neighbours(survey, np.array(rest, np.int64))
        rest.sort(key=lambda row: (row != wanted, -neighbours.promise(row)))
        count = max(_FEWEST_SEARCHED, min(round(_SEARCHED_SHARE * len(rest)), _MOST_SEARCHED), survey.request.k)
        searched = {row: self._searched(row, neighbours) for row in rest[:count]}
        return found | {row: each for row, each in searched.items() if each}

    def _is_judged(self, row: int) -> bool:
        decision = self._decision(row)
        return decision is not None and decision.kind != "unanswered"

    def _unanswered(self, group: Group, problem: Problem, taken: Container[int]) -> Ranked | None:
        """A problem's item stands under the issue that has its verdict, else its oldest open one, else its newest."""
        weight = self._survey.weight(group)
        free = [row for row in group.rows if row not in taken and not self._is_judged(row)]
        signatures, error = self._survey.signatures, group.signature
        alike = [row for row in free if error and row in signatures and signatures[row].is_wording_of(error)] or free
        preferred = [*filter(self._decision, free), *(row for row in reversed(alike) if row in self._open), *alike]
        issue = self._issue(preferred[0]) if preferred else None
        if issue is None or problem.generic or not (problem.open or weight >= _LEAST_WEIGHT):
            return None
        count = say(
            "{threads} report “{error}”; still open: {number:,}.",
            threads=phrases.threads(problem.count),
            error=problem.error,
            number=problem.open,
        )
        confidence = (0.45 if problem.answer else 0.6) + 0.2 * min(1.0, weight / 2) + 0.1 * (problem.open > 1)
        _, item = self._ranked(
            issue,
            "unanswered",
            confidence,
            problem.error,
            threads=tuple(each for each in problem.threads if each != issue.thread.id),
            fix=next(iter(problem.fixes), None),
            evidence=(count, problem.doubt or say("None of them has an answer.")),
            reply=issue.reply_about_problem(problem),
        )
        return confidence * (1 + 0.05 * log2(problem.count)), item

    def items(self, *, decided: bool = False, wanted: str | None = None) -> list[TriageItem]:
        """The most worthwhile first. The issue with the id `wanted` is looked at in any case."""
        of_issues = self._of_issues(decided, self._survey.index.row_of_name(id_hash(wanted)))
        ranked = list(of_issues.values())
        for group, problem in islice(problems(self._survey, unanswered=True, least=_LEAST_REPORTS), _PROBLEMS_READ):
            ranked += filter(None, [self._unanswered(group, problem, of_issues)])
        ranked.sort(key=lambda each: (-round(each[0], 4), each[1].id))
        return [item for _, item in ranked if item.id == wanted or bool(item.verdict) == decided]


def remember_verdict(store: Store, item: TriageItem, verdict: Verdict) -> None:
    if verdict not in get_args(Verdict):
        raise InputError(say("A verdict is 'accepted' or 'rejected', not {verdict!r}.", verdict=verdict))
    store.set_record(_VERDICTS, item.id, asdict(_Decision(item.id, item.kind, item.other, verdict)))


def forget_verdict(store: Store, thread_id: str) -> None:
    store.set_record(_VERDICTS, thread_id, None)


def judged_pairs(store: Store) -> Iterator[tuple[Thread, tuple[str, ...], tuple[str, ...]]]:
    """The verdicts as tasks for tuning: the later thread of each pair, its right matches and its wrong ones.

    A rejected fix teaches nothing, since the two threads may be one problem all the same.
    """
    for each in _decisions(store):
        pair = [thread for thread in (store.get(each.other or ""), store.get(each.id)) if thread]
        if len(pair) < 2 or pair[0].kind == "answer" or (each.kind, each.verdict) == ("fix", "rejected"):
            continue
        earlier, later = pair
        if earlier.created_at and later.created_at and earlier.created_at > later.created_at:
            earlier, later = later, earlier
        yield (later, (earlier.id,), ()) if each.verdict == "accepted" else (later, (), (earlier.id,))


def count_verdicts(store: Store, repos: Sequence[str]) -> dict[str, dict[str, int]]:
    names = {to_repo(repo).lower() for repo in repos}
    found = {kind: dict.fromkeys(get_args(Verdict), 0) for kind in get_args(ItemKind)}
    for each in _decisions(store):
        thread = store.get(each.id) if names else None
        if not names or ((thread.repo if thread else repo_of(each.id)) or "").lower() in names:
            found[each.kind][each.verdict] += 1
    return found
