"""The ids and names behind addresses."""

import pytest

from kb.ids import is_elsewhere, to_id, to_repo


@pytest.mark.parametrize(
    ("url", "thread_id", "repo"),
    [
        ("https://github.com/t/7/issues/3#issuecomment-1", "t/7#3", "t/7"),
        ("https://gitee.com/a/b/issues/I1DAQF#note_5", "a/b#I1DAQF", "a/b"),
        ("https://Discuss.example/t/cuda-12-fails/41/3?u=me", "discuss.example#41", "discuss.example"),
        ("https://www.discuss.example/t/41/3", "discuss.example#41", "discuss.example"),
        ("http://me:secret@127.0.0.1:81/t/41.json", "127.0.0.1:81#41", "127.0.0.1:81"),
        ("https://example.org/forum/t/topic/41", "example.org/forum#41", "example.org/forum"),
        ("https://discuss.example/latest/", None, "discuss.example"),
        ("https://github.com/a/b.git", None, "a/b"),
    ],
)
def test_what_an_address_names(url, thread_id, repo):
    assert (to_id(url), to_repo(url)) == (thread_id or url, repo)


def test_only_two_addresses_can_be_on_different_hosts():
    url = "https://github.com/a/b/issues/1"
    assert is_elsewhere("https://gitee.com/a/b/issues/1", url)
    assert not any(is_elsewhere(ref, url) for ref in ("a/b#1", None, "https://api.github.com/repos/a/b/issues/1"))
