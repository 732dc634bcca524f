"""Measure how often a FAQ, once imported, gives the right answer first to each of its own questions.

    python -m scripts.bench.faq [--no-vectors] PAGE QUESTIONS [PAGE QUESTIONS...]

QUESTIONS finds the questions without kb's reader: a CSS selector for an HTML page, and for any other a regular
expression whose first group is the question. All pages go into one home. A search is right when its first hit has an
answer, is that question, and holds most of the first words that follow the question on the page.
"""

import argparse
import re
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bs4 import BeautifulSoup

from kb import KnowledgeBase

FIRST_WORDS = 25
SHARE = 0.8  # not all: a label such as "A:" and the names of directives are rightly dropped
CUT = "\ue000"


def words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+|[^\W_]", text.lower())


def questions(page: Path, finder: str) -> Iterator[tuple[str, list[str]]]:
    """Each question, and the words that its answer starts with."""
    text = page.read_text(encoding="utf-8", errors="replace")
    if page.suffix in (".html", ".htm"):
        soup = BeautifulSoup(text[text.find("<html") :], "lxml")
        for element in soup.select(finder):
            element.insert_before(CUT)
            element.insert_after(CUT)
        parts = soup.get_text().split(CUT)
    else:
        parts = re.split(finder, text, flags=re.MULTILINE)
    for question, answer in zip(parts[1::2], parts[2::2], strict=True):
        opening = next(filter(words, re.split(r"\n\s*\n\s*\n|\n\n(?=#|\.\. _|.*\n[-=]{4})", answer)), "")
        asked = re.sub(r"^\W*Q?[\d.]+[):]?\s|¶", "", " ".join(question.split()))
        yield asked, list(islice(words(opening), FIRST_WORDS))


def holds(text: str, expected: list[str]) -> bool:
    found = set(words(text))
    return sum(word in found for word in expected) >= SHARE * len(expected)


def is_right(base: KnowledgeBase, question: str, expected: list[str]) -> bool:
    hits = base.search(question, k=1)
    thread = base.get(hits[0].id) if hits and hits[0].answer else None
    if thread is None:
        return False
    text = " ".join(post.body for post in (thread, *thread.comments))
    return holds(f"{thread.title} {thread.body}", words(question)) and holds(text, expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+", metavar="PAGE QUESTIONS")
    parser.add_argument("--no-vectors", action="store_true")
    arguments = parser.parse_args()
    pages = dict(zip(map(Path, arguments.pairs[::2]), arguments.pairs[1::2], strict=True))
    with tempfile.TemporaryDirectory() as folder, KnowledgeBase.open(Path(folder) / "home", create=True) as base:
        base.import_path(*pages)
        base.build(vectors=not arguments.no_vectors)
        for page, finder in pages.items():
            asked = list(questions(page, finder))
            missed = [question for question, expected in asked if not is_right(base, question, expected)]
            print(f"{page.name}: {len(asked) - len(missed)} of {len(asked)}")
            for question in missed:
                print(f"    missed: {question[:100]}")


if __name__ == "__main__":
    main()
