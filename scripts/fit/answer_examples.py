"""The model-written threads: those in answer_threads/, and short ones dealt from answer_examples.toml."""

import random
import re
import tomllib
from datetime import UTC, datetime, timedelta

from kb import Comment, Thread
from scripts.homes import LABELS

# The roles of a thread's comments. "*" marks the answer, and "!" the asker's confirmation of it.
PLOTS = [
    "advice*",
    "advice*",
    "advice* closing",
    "advice* bystander",
    "advice* request",
    "advice* works!",
    "advice* bystander works!",
    "advice* seconded",
    "advice* works! fixed",
    "advice fails advice* works!",
    "advice* advice names!",
    "advice advice* names!",
    "advice* advice mention!",
    "advice advice* mention!",
    "advice* advice quote!",
    "advice advice* quote!",
    "account*!",
    "advice account*!",
    "advice account*!",
    "advice request account*!",
    "bystander account*!",
    "advice report aside*!",
    "advice report aside*!",
    "advice fails aside*!",
    "advice* report works!",
    "advice* report names!",
    "advice* report names!",
    "advice fails account*!",
    "bystander request account*!",
    "advice* besides!",
    "advice* bystander besides!",
    "probe* cause!",
    "advice* fixed",
    "advice fails",
    "request vague",
    "bystander vague",
    "vague",
    "request bystander",
]
TITLES = {"en": ["Build fails", "Crash on start", "Cannot connect after update"], "zh": ["构建失败", "启动时崩溃"]}
_OF_ASKER = ("works", "names", "mention", "quote", "fails", "account", "vague", "besides", "cause", "report", "aside")
_COMMENT = re.compile(r"([A-Z]+)([*+!]*) (\w+): (.*)")


def written_threads():
    """Each thread with the URLs of its answers, that of its confirmation or "", and its comments' roles."""
    for file in sorted((LABELS / "answer_threads").glob("*.txt")):
        for number, block in enumerate(re.split("(?m)^# ", file.read_text(encoding="utf-8"))[1:], 1):
            url, (head, *lines) = f"https://example.org/a/{file.stem}/issues/{number}", block.strip().split("\n")
            rows = {f"{url}#{at}": _COMMENT.fullmatch(line) for at, line in enumerate(lines)}
            comments = [Comment(url=at, author=it[3], body=re.sub(" ?¶ ?", "\n", it[4])) for at, it in rows.items()]
            best, also, confirming = ([at for at, it in rows.items() if mark in it[2]] for mark in "*+!")
            state, _, title = head.partition(" ")
            thread = Thread(url=url, title=title, author="asker", state=state, comments=comments)
            yield thread, best + also, confirming[-1] if best and confirming else "", {at: rows[at][1] for at in rows}


def dealt_threads(count):
    """Each thread with the URLs of its answers, and that of its confirmation or ""."""
    text = (LABELS / "answer_examples.toml").read_text(encoding="utf-8")
    deal = random.Random(0)
    languages = tomllib.loads(text)
    for number in range(count):
        language = deal.choice(["en", "en", "zh"])
        lines = {role: each.replace("\\n", "\r").split("\n")[:-1] for role, each in languages[language].items()}
        yield _thread(deal, lines, deal.choice(TITLES[language]), f"https://example.org/a/b/issues/{number + 1}")


def _thread(deal, lines, title, url):
    """A thread with a random plot. Some have no authors, times or state, as a scraped page has none."""
    plot = [*deal.choice([[], [], [], ["request"], ["bystander"]]), *deal.choice(PLOTS).split()]
    is_bare = deal.random() < 0.3 and not any(step.strip("*!") in _OF_ASKER for step in plot)
    start = time = datetime(2024, 1, 1, tzinfo=UTC) if deal.random() < 0.5 and not is_bare else None
    advice = deal.sample(lines["advice"], 2)
    comments, answer, name, confirmation = [], None, "", ""
    for at, step in enumerate(plot):
        role = step.strip("*!")
        body = advice.pop() if role == "advice" else deal.choice(lines.get(role, lines["works"]))
        body, _, its_name = body.replace("\r", "\n").partition("|")
        if role == "names":
            body = body.format(name)
        elif role == "mention":
            body = f"@{answer.author} {body}"
        elif role == "aside" and deal.random() < 0.5:
            body = f"{body} @{comments[-2].author}"
        elif role == "quote":
            body = f"> {answer.body.splitlines()[0]}\n\n{body}"
        elif role == "fixed":
            body = deal.choice(["Fixed in #48.", "Resolved by #310"])
        time = time and time + timedelta(hours=deal.lognormvariate(2, 2))
        author = None if is_bare else "asker" if role in _OF_ASKER else f"person{at}"
        comments.append(Comment(body=body, author=author, url=f"{url}#{at}", created_at=time))
        if "*" in step:
            answer, name = comments[-1], its_name
        if "!" in step:
            confirmation = comments[-1].url
    state = None if is_bare else deal.choice(["closed", "closed", "closed", "open", None])
    author = None if is_bare else "asker"
    times = {"created_at": start, "closed_at": time if state == "closed" else None}
    thread = Thread(url=url, title=title, author=author, state=state, comments=comments, **times)
    return thread, [answer.url] if answer else [], confirmation
