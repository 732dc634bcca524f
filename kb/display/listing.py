"""The list that a search shows, on a terminal, on the page and in a reply: its fixes, then the threads left over."""

from collections.abc import Sequence
from typing import NamedTuple

from kb.display import phrases
from kb.display.excerpt import closed_up
from kb.display.phrases import WORDS
from kb.language import say
from kb.results import GRADES, Fix, Grade, Hit

EXAMPLE_PREFIX = "starter/"
LIKELY = 0.6  # a fix with at least this confidence is offered without a word of doubt


def is_example(thread_id: str) -> bool:
    """Whether it is one of the built-in examples. The id of a real issue has a number."""
    return thread_id.startswith(EXAMPLE_PREFIX) and "#" not in thread_id


def has_the_error(hit: Hit) -> bool:
    return hit.confident or hit.same_error


class Entry(NamedTuple):
    """A fix, with what the search knows of its thread."""

    fix: Fix
    hit: Hit | None

    @property
    def id(self) -> str:
        return self.fix.threads[0]

    @property
    def title(self) -> str:
        return self.fix.title or self.id

    @property
    def summary(self) -> str:
        return closed_up(self.fix.summary)

    @property
    def url(self) -> str | None:
        return self.fix.answer.url or (self.hit.url if self.hit else None)

    @property
    def fix_url(self) -> str | None:
        return self.hit.fix_url if self.hit else None

    @property
    def chance(self) -> str:
        """How likely the fix is to help. An example and the project's own answer say what they are instead."""
        if is_example(self.id):
            return WORDS["example"]
        if self.fix.own:
            return say("the project's own answer")
        return say("{chance:.0%} likely to help", chance=min(self.fix.confidence, 0.99))

    @property
    def is_likely(self) -> bool:
        return self.fix.own or self.fix.confidence >= LIKELY

    @property
    def agreement(self) -> str:
        """How many threads give this fix, if several do."""
        return phrases.threads(len(self.fix.threads)) if len(self.fix.threads) > 1 else ""

    @property
    def month(self) -> str:
        """When the fix was last given."""
        return f"{self.fix.last_at:%Y-%m}" if self.fix.last_at else ""

    def worked_on(self, most: int | None = None) -> str:
        setups = self.fix.setups[:most]
        return say("worked on {setups}", setups=", ".join(setups)) if setups else ""

    def facts(self) -> list[str]:
        fixed_in = self.fix.answer.fixed_in
        known = [self.chance, self.worked_on(), fixed_in and phrases.fixed_in(fixed_in), self.agreement, self.month]
        return [fact for fact in known if fact]

    def cautions(self) -> list[str]:
        return list(phrases.cautions(self.hit.differences if self.hit else (), self.fix.version_note))


class Listing(NamedTuple):
    """The entries of one list, in the order in which they are shown."""

    fixes: tuple[Entry, ...]
    threads: tuple[Hit, ...]  # worth seeing, although no fix is quoted from them

    def __bool__(self) -> bool:
        return bool(self.fixes or self.threads)

    @property
    def is_sure(self) -> bool:
        """Whether what stands first can be offered without a word of doubt."""
        if not self.fixes:
            return any(hit.fix_url or (hit.confident and hit.answer) for hit in self.threads if has_the_error(hit))
        best = self.fixes[0]
        return best.is_likely or bool(best.hit and best.hit.confident)

    @property
    def verdict(self) -> str:
        """The sentence that opens the list."""
        if self.is_sure:
            return WORDS["same"]
        if self.fixes:
            return say("Nothing is a sure match, but these may help:")
        if any(map(has_the_error, self.threads)):
            return say("This error has been reported, but nothing here is worth trying:")
        if self.threads:
            return say("Nothing here is worth trying, but these threads may be related:")
        return WORDS["nothing"]

    @property
    def threads_heading(self) -> str:
        """What stands between the fixes and the threads."""
        return say("Also with this error:") if all(map(has_the_error, self.threads)) else say("Other threads:")


def listed(fixes: Sequence[Fix], hits: Sequence[Hit], grade: Grade | None = None) -> Listing:
    """The fixes, and then the hits that none of them quotes.

    With a `grade`, every hit of at least that grade is listed. Without one, a merely related hit is listed only if
    there is no fix, or if it is the closest hit and gives none of the fixes.
    """
    by_id = {hit.id: hit for hit in hits}
    entries = tuple(Entry(fix, by_id.get(fix.threads[0])) for fix in fixes)
    quoted = {each for fix in fixes for each in (fix.threads[0], fix.answer.thread_id)}
    agreeing = {each for fix in fixes for each in fix.threads}

    def is_listed(hit: Hit) -> bool:
        if grade == "same":
            return hit.confident
        if has_the_error(hit):
            return True
        if grade is None and fixes and (hit is not hits[0] or hit.id in agreeing):
            return False
        return GRADES.index(hit.grade) <= GRADES.index(grade or "related")

    return Listing(entries, tuple(hit for hit in hits if hit.id not in quoted and is_listed(hit)))
