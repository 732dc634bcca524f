"""The scraped pages among the 18,239 Paddle issues, by keywords; the benchmarks cover vectors."""

import re

import pytest

from kb import KnowledgeBase
from kb.text.errors import find_error, find_frame
from kb.text.normalise import split_prefix

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def paddle(shared_data, tmp_path_factory):
    with KnowledgeBase.open(tmp_path_factory.mktemp("paddle"), create=True) as base:
        base.import_path(shared_data / "corpora/paddle.jsonl.gz", shared_data / "scraped")
        base.build(vectors=False)
        yield base


@pytest.mark.parametrize(
    "query", ["CUDA error: invalid device function", "docker 里用显卡训练直接挂了，提示 invalid device function"]
)
def test_the_page_is_found_with_its_answer(paddle, query):
    answers = {hit.id: hit.answer for hit in paddle.search(query)}
    assert "0.10.0" in answers["invalid-device-function.txt"].body


def test_each_pages_error_finds_it_with_other_paths_addresses_and_times(paddle, shared_data):
    for page in (shared_data / "scraped").iterdir():
        lines = [(line, *split_prefix(line.strip("* `"))) for line in page.read_text(encoding="utf-8").split("\n")]
        log = "\n".join(line for line, rest, severe in lines if find_error(rest, severe)[0] or find_frame(rest))
        log = re.sub(r"0x7f\w{4}", "0x55aa01", re.sub(r"\d\d:\d\d:\d\d", "07:07:07", log))
        log = log.replace("/home/", "/srv/other/").replace("\\Anaconda3\\", "\\py\\")
        assert page.name in [hit.id for hit in paddle.search(log, k=3)]
