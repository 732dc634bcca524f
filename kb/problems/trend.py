"""Counting reports by period."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

MAX_PERIODS = 48  # as many bars as fit beside a line of text

# Each names the period of a day, the shortest first. A week goes by its Monday.
_UNITS: tuple[Callable[[date], str], ...] = (
    lambda day: day.isoformat(),
    lambda day: (day - timedelta(day.weekday())).isoformat(),
    lambda day: f"{day.year}-{day.month:02}",
    lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    lambda day: f"{day.year}",
)


@dataclass(frozen=True)
class Periods:
    names: tuple[str, ...] = ()
    name_of: Callable[[date], str] = date.isoformat

    @classmethod
    def between(cls, first: date, last: date) -> Self:
        """In the shortest unit that needs no more than `MAX_PERIODS`; of more years than that, the last."""
        length = min((last - first).days, 366 * MAX_PERIODS)
        days = [last - timedelta(back) for back in range(length, -1, -1)]
        for name_of in _UNITS:
            names = tuple(dict.fromkeys(map(name_of, days)))
            if len(names) <= MAX_PERIODS:
                break
        return cls(names[-MAX_PERIODS:], name_of)

    def count(self, days: Iterable[date]) -> dict[str, int]:
        counts = Counter(map(self.name_of, days))
        return {name: counts[name] for name in self.names}
