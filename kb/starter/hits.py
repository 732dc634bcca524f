"""Examples as hits beside a home's own. Indexing them for that would take a third of a cold search."""

from collections.abc import Container

from kb import starter
from kb.display.catalogue import say
from kb.indexing.brief import Brief
from kb.ranking.differences import compare_errors
from kb.results import Answer, Hit
from kb.text.normalise import fold, normalise
from kb.text.report import read_report
from kb.threads import Thread

CONFIDENCE = 0.35  # set, not fitted: an example is never more than related


def _answer(thread: Thread) -> Answer:
    evidence = say("A model-written example; nobody has confirmed it.")
    body = thread.comments[0].body
    return Answer(body=body, url=None, author=None, kind="inferred", evidence=evidence, thread_id=thread.id)


def hits_of(ids: Container[str], error: str | None) -> list[Hit]:
    """Those of these examples whose error does not differ from `error`, the closest first."""
    asked, found = Brief(errors=(normalise(fold(error)),) if error else ()), []
    for thread in (each for each in starter.threads() if each.id in ids):
        report = read_report(thread.title, thread.body)
        comparison = compare_errors(asked, Brief.of(report, ""))
        hit = Hit(
            id=thread.id,
            url=None,
            title=thread.title,
            repo=None,
            resolution="answered",
            fix_url=None,
            answer=_answer(thread),
            snippet=next(iter(report.errors_as_written), thread.title),
            duplicates=(),
            confidence=CONFIDENCE,
            confident=False,
        )
        found += [] if comparison.differences else [(comparison.likeness, hit)]
    return [hit for _, hit in sorted(found, key=lambda pair: -pair[0])]
