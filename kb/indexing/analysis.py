"""What the index keeps of one thread: its terms, the texts to embed, its error in words, and its fixes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.answers import read_thread
from kb.answers.conversation import OWN_KINDS
from kb.indexing.discussion import Discussion
from kb.indexing.remedies import SAID, TYPED, Remedies
from kb.indexing.terms import COMMENT, COMMENT_ERROR, TermCollector, Terms, filter_terms, id_hash
from kb.indexing.texts import texts_to_embed
from kb.text.language import is_chinese
from kb.text.normalise import fold
from kb.text.report import Brief, Report, read_query, read_report
from kb.text.words import Splitter
from kb.threads import Thread

UNRESOLVED, CHINESE, HAS_ERROR, OWN_ANSWER = 1, 2, 4, 8  # flags; unresolved is open with no answer in sight
_COMMENT_CHARS = 1_200  # so that one pasted log does not crowd out the comments after it
_ERRORS_AT_ONCE = 12


def report_of(thread: Thread) -> Report:
    return read_report(thread.title, thread.body) if thread.title else read_query(thread.body)


def flags_of(report: Report) -> int:
    return CHINESE * is_chinese(" ".join([report.title, *report.prose[:20]])) | HAS_ERROR * bool(report.errors)


def _terms_of(thread: Thread, report: Report, talk: Discussion, remedies: Remedies, splitter: Splitter) -> Terms:
    collector = TermCollector(splitter)
    collector.add_thread(report)
    collector.add_text(COMMENT, [fold(text[:_COMMENT_CHARS]) for text in talk.said.values()], pairs=False)
    # However long the thread, it is found by each remedy's words and by each error that was raised in it.
    collector.add(COMMENT, np.unique(remedies.terms[remedies.places & (SAID | TYPED) > 0]))
    errors = list(dict.fromkeys(error for each in talk.errors.values() for error in each))
    for start in range(0, len(errors), _ERRORS_AT_ONCE):
        collector.add_errors(COMMENT_ERROR, errors[start : start + _ERRORS_AT_ONCE])
    setups = [remedies.setup, *(setup for each in remedies.each for setup in (each.setup, each.named))]
    collector.add(0, filter_terms("architecture", {name for setup in setups for name in setup.architectures}))
    # The project's own answer without a repository holds for all of them.
    collector.add(0, filter_terms("repo", [thread.repo] if thread.repo else ["*"] * (thread.kind == "answer")))
    collector.add(0, filter_terms("label", thread.labels))
    return collector.finish()


class Analysed(NamedTuple):
    terms: Terms
    flags: int
    original: int  # `id_hash` of the thread that it says it duplicates
    brief: Brief
    texts: list[str]  # each gets a vector
    fixes: bytes  # its `Remedies`


def analyse_thread(thread: Thread, splitter: Splitter) -> Analysed:
    """Read a thread for the index. Its correction is left out, since that can change without a build."""
    thread = replace(thread, correction=None) if thread.correction else thread
    report, reading = report_of(thread), read_thread(thread)
    talk = Discussion(thread, report, reading, splitter)
    remedies, duplicate = talk.remedies(), reading.own.duplicate
    is_unresolved = thread.state == "open" and not reading.own.may_have_answer
    return Analysed(
        terms=_terms_of(thread, report, talk, remedies, splitter),
        flags=flags_of(report) | UNRESOLVED * is_unresolved | OWN_ANSWER * (thread.kind in OWN_KINDS),
        original=id_hash(duplicate.thread_id if duplicate else None),
        brief=Brief.of(report, f"{thread.title}\n{thread.body}"),
        texts=texts_to_embed(report, remedies),
        fixes=remedies.to_bytes(),
    )


def corrected_remedies(thread: Thread, splitter: Splitter) -> Remedies:
    """The remedies of a thread with its correction, which a search finds afresh."""
    return Discussion(thread, report_of(thread), read_thread(thread), splitter).remedies()
