"""A query, analysed the way threads are."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from kb.indexing.rows import CHINESE, flags_of
from kb.indexing.terms import PROSE, TITLE, Kind, TermCollector, Terms, hashed
from kb.store.arrays import Array
from kb.text.language import HAN
from kb.text.report import Report, read_query
from kb.text.words import Splitter

_HAN_RUN = re.compile(f"[{HAN}]+")


@dataclass(frozen=True)
class Query:
    report: Report
    terms: Terms
    flags: int
    spoken: Array  # a mask of the terms that a writer of another language would not use

    @classmethod
    def read(cls, text: str, splitter: Splitter) -> Self:
        report = read_query(text)
        collector = TermCollector(splitter)
        collector.add_report(report)
        terms, flags = collector.finish(), flags_of(report)
        spoken = terms.fields & ~np.uint8(TITLE | PROSE) == 0  # errors and code read the same everywhere
        if flags & CHINESE:
            words, forms = splitter.split(" ".join(_HAN_RUN.findall(" ".join([report.title, *report.prose]))))
            spoken = np.isin(terms.terms, hashed(Kind.WORD, words + forms))
        return cls(report, terms, flags, spoken)
