from kb import starter
from kb.answers import resolve
from kb.text.language import is_chinese


def test_about_forty_examples_half_in_chinese():
    threads = starter.threads()
    assert len({thread.id for thread in threads}) == len(threads) >= 40
    assert sum(is_chinese(thread.comments[0].body) for thread in threads) * 2 == len(threads)


def test_each_shows_its_fix_and_claims_no_source_or_person():
    for thread in starter.threads():
        answer = resolve(thread, lambda ref: None).answer
        assert thread.id.startswith("starter/")
        assert thread.labels == ("model-written",)
        assert (answer.body, answer.kind) == (thread.comments[0].body, "inferred")
        assert "model-written" in answer.evidence
        assert (thread.url, thread.author, answer.url, answer.author) == (None, None, None, None)
        assert "://" not in thread.body + answer.body
