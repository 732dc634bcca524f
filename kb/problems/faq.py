"""Problems as the draft of a FAQ: quoted answers with their links, and no sentence of our own about the cause."""

import re
from collections.abc import Iterator, Sequence

from kb.display import phrases
from kb.display.excerpt import around_summary, closed_up
from kb.display.listing import Entry
from kb.display.reply import MarkdownWriter
from kb.language import Language, say
from kb.printable import shortened
from kb.problems.problem import Problem
from kb.results import Fix

ANSWER_CHARS, ANSWER_LINES = 600, 14  # the best fix is quoted up to this size, and the others by their summaries
HEADING_CHARS = 160
_WORTH_PUBLISHING = 0.6  # the confidence that any fix but the best needs

# What differs in every run of a program, and so is out of place in a heading.
_ADDRESS = re.compile(r"(?<=0x)[0-9a-f]{9,}|\b[0-9a-f]{4}(?::[0-9a-f]{2}){2}\.\d\b")
# A greeting is for one asker, and a FAQ is for all.
_GREETING = re.compile(r"(?i)\A(?:(?:hi|hello|hey)(?: @[\w-]+,?)+|@[\w-]+ ?[,:]?(?= ))[ ,.!]*\s*")
# In our own Markdown: an escape, a block of code, a span of code, or a brace in prose that starts something.
_CODE_OR_BRACE = re.compile(
    r"(?m)^> (?P<fence>`{3,})\w*\n(?P<block>(?s:.*?))\n> (?P=fence)$|\\."
    r"|(?P<ticks>`++)(?P<span>.+?)(?<!`)(?P=ticks)(?!`)|\{(?=[{%:])"
)
_LIQUID = re.compile(r"\{[{%]")

STALE = say("The index is not up to date, so the counts may be off; run `kb index`.")
NO_ANSWER = say("No answer yet")
GENERIC = say("This error has many causes, so one answer may not fit every report.")


def nothing(unanswered: bool) -> str:
    """What stands in the place of an empty list."""
    if unanswered:
        return say("No problem that was reported more than once lacks an answer.")
    return say("No problem was reported more than once.")


def facts(problem: Problem) -> list[str]:
    """How often and when it was reported, as phrases."""
    found = [phrases.threads(problem.count)]
    if problem.open:
        found.append(say("{number:,} still open", number=problem.open))
    if problem.first_at and problem.last_at:
        found.append(say("{first:%Y-%m-%d} to {last:%Y-%m-%d}", first=problem.first_at, last=problem.last_at))
    return found


def _as_entities(code: str) -> str:
    return re.sub(r"[^\w ]|_", lambda sign: f"&#{ord(sign[0])};", code)


def without_liquid(markdown: str) -> str:
    """The same page, with nothing left that Jekyll would act on.

    Jekyll obeys `{{` and `{%` even in code, where Markdown has no escapes, so such code is written as HTML. In prose
    it also obeys `{:`, which sets attributes.
    """

    def disarmed(found: re.Match[str]) -> str:
        if found[0] == "{":
            return "&#123;"
        if not _LIQUID.search(found[0]):
            return found[0]
        if found["span"]:
            return f"<code>{_as_entities(found['span'])}</code>"
        code = re.sub("(?m)^> ?", "", found["block"])
        return f"> <pre><code>{_as_entities(code)}</code></pre>"

    return _CODE_OR_BRACE.sub(disarmed, markdown)


class _Draft(MarkdownWriter):
    def quote(self, markdown: str) -> str:
        return super().quote(_GREETING.sub("", markdown) or markdown)

    def heading(self, problem: Problem) -> str:
        return self.text(_ADDRESS.sub("…", problem.error), HEADING_CHARS)

    def source(self, problem: Problem) -> str:
        fix = [self.link(phrases.WORDS["fix"], problem.fix_url)] if problem.fix_url else []
        return " · ".join([*map(self.text, facts(problem)), self.link(problem.id, problem.url), *fix])

    def fix(self, fix: Fix, *, is_best: bool) -> Iterator[str]:
        answer = fix.answer
        body, was_cut = closed_up(fix.summary), fix.summary.strip() != answer.body.strip()
        if fix.own:
            body, was_cut = answer.body, False
        elif is_best:
            body, was_cut = around_summary(answer.body, fix.summary, ANSWER_CHARS, ANSWER_LINES)
        yield self.quote(body)
        if answer.follow_up and is_best:
            added, more = shortened(answer.follow_up, ANSWER_CHARS // 2, ANSWER_LINES // 2)
            yield from (self.text(phrases.WORDS["follow_up"]), self.quote(added))
            was_cut |= more
        credits = [
            answer.author,
            f"{answer.created_at:%Y-%m-%d}" if answer.created_at else None,
            Entry(fix, None).worked_on(),
            answer.fixed_in and phrases.fixed_in(answer.fixed_in),
            phrases.WORDS["cut"] if was_cut else None,
        ]
        yield " · ".join([self.link(phrases.WORDS[answer.kind], answer.url), *map(self.text, filter(None, credits))])

    def entry(self, problem: Problem) -> Iterator[str]:
        """One problem with its fixes. If the project has written its own answers, only those are given."""
        yield from (f"## {self.heading(problem)}", self.source(problem))
        best, *others = problem.fixes
        if problem.generic and not best.own:
            yield self.text(GENERIC)
        yield from self.fix(best, is_best=True)
        for fix in others:
            if fix.own or (not best.own and fix.confidence >= _WORTH_PUBLISHING):
                yield self.text(say("Or:"))
                yield from self.fix(fix, is_best=False)


def to_markdown(problems: Sequence[Problem], language: Language | None = None, *, unanswered: bool = False) -> str:
    """The problems that have an answer, and then a list of the rest."""
    draft = _Draft(language or "en", inert=False)
    blocks = [block for problem in problems if problem.fixes for block in draft.entry(problem)]
    if rest := [f"- **{draft.heading(each)}** · {draft.source(each)}" for each in problems if not each.fixes]:
        blocks += [f"## {draft.text(NO_ANSWER)}", "\n".join(rest)]
    title = draft.text(say("Frequently reported problems"))
    return without_liquid("\n\n".join([f"# {title}", *(blocks or [draft.text(nothing(unanswered))])]))
