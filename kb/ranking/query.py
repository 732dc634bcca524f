"""A query, analysed the way threads are."""

from dataclasses import dataclass
from typing import Self

from kb.indexing.rows import flags_of
from kb.indexing.terms import TermCollector, Terms
from kb.text.report import Report, read_query
from kb.text.words import Splitter


@dataclass(frozen=True)
class Query:
    report: Report
    terms: Terms
    flags: int

    @classmethod
    def read(cls, text: str, splitter: Splitter) -> Self:
        report = read_query(text)
        collector = TermCollector(splitter)
        collector.add_report(report)
        return cls(report, collector.finish(), flags_of(report))
