"""Small threads for the tests of answers."""

from kb import Comment, Thread
from kb.answers import resolve

SITE = "https://tracker.example/acme/widget"


def thread(*comments, number=1, **fields):
    """Each comment is (author, body) or (author, body, fields); "asker" opened the thread."""
    url = f"{SITE}/issues/{number}"
    made = [
        Comment(id=at, url=f"{url}#issuecomment-{at}", author=author, body=body, **(more[0] if more else {}))
        for at, (author, body, *more) in enumerate(comments, 1)
    ]
    defaults = {"title": "Training crashes at start", "body": "It crashes.", "author": "asker", "state": "closed"}
    return Thread(url=url, comments=made, **defaults | fields)


def outcome(first, *others):
    return resolve(first, {each.id: each for each in (first, *others)}.get)


def picked(*comments, **fields):
    """The position of the comment that is shown as the answer, from 1, or None."""
    answer = outcome(thread(*comments, **fields)).answer
    return answer and int(answer.url.rpartition("-")[2])
