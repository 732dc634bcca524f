"""Questions and answers in the forms that chatbots, knowledge bases and training sets give them.

Each form is brought to a flat row with a question and an answer, which `columns` then reads like any other.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any, TypeGuard

from kb.sources.items import Rows
from kb.sources.shapes.columns import describes_threads, is_question_file, items_of, match_columns, texts_in
from kb.sources.shapes.values import WORDS, Record, bare, first, is_question, objects, part, plain

_CHAT = WORDS["chat"]
_ASKERS, _HELPERS, _MACHINES = _CHAT["asker"], _CHAT["helper"], _CHAT["machine"]
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
# Who speaks next, in a chat that is written out as one text.
_SPEAKS = re.compile(
    r"(?:^|###) ?(Human|User|Question|Q|Instruction|Assistant|Bot|Answer|A|Response|问题?|用户|答案?|回答|助手) ?[:：]"
    r"|<\|(?:im_start\|>)?(system|user|assistant)(?:\|>)?|\[(/?INST)\]",
    re.MULTILINE,
)
_END_OF_TURN = re.compile(r"<\|(?:im_end|end|endoftext)\|>|</?s>")
_MAX_DEPTH = 4  # SQuAD has its questions in paragraphs, in articles, in its data

Turn = tuple[str, str]  # who speaks, and what they say


def _by_plain_name(record: Record) -> dict[str, Any]:
    return {bare(str(name)): value for name, value in record.items()}


def has_turns(names: Iterable[str]) -> bool:
    """Whether a table with these columns has a row for each turn of a chat."""
    known = set(map(plain, names))
    return bool(known & {"role", "speaker", "sender", "角色"} and known.intersection(_CHAT["text"]))


def _turn(record: Any) -> Turn | None:
    """The record as a turn of a chat, if it is one."""
    if not isinstance(record, Mapping) or "title" in record:
        return None
    fields = _by_plain_name(record)
    named = (fields.get(name) for name in _CHAT["speaker"])
    speakers = (plain(str(each.get("role") if isinstance(each, Mapping) else each)) for each in named if each)
    speaker = next((each for each in speakers if each in _ASKERS + _HELPERS + _MACHINES), None)
    if not speaker or not fields.keys() & _CHAT["text"]:
        return None
    return speaker, _THINKING.sub("", "\n\n".join(texts_in(first(fields, *_CHAT["text"])))).strip()


def _turns_in(cell: Any) -> list[Turn]:
    return [turn for entry in items_of(cell) if (turn := _turn(entry))]


def _from_turns(turns: Iterable[Turn]) -> dict[str, Any] | None:
    """A chat is one thread. Its answer is the first reply that does not just ask back."""
    spoken = [(speaker, said) for speaker, said in turns if said and speaker not in _MACHINES]
    asked = [place for place, (speaker, _) in enumerate(spoken) if speaker in _ASKERS]
    if not asked:
        return None
    # A greeting often comes before the question.
    start = next((place for place in asked if len(spoken[place][1].encode()) > len("Hi there!")), asked[0])
    later = [{"body": said, "user": speaker} for speaker, said in spoken[start + 1 :]]
    replies = [post for post in later if post["user"] in _HELPERS]
    answer = next((post for post in replies if not post["body"].endswith(("?", "？"))), replies and replies[-1])
    comments = [post | {"is_answer": post is answer} for post in later]
    return {"question": spoken[start][1], "answer": None, "comments": comments}


def _written_chat(text: str) -> dict[str, Any] | None:
    """A chat that is one text, as in "User: … Assistant: …"."""
    text = _END_OF_TURN.sub("", text).strip()
    marks = list(_SPEAKS.finditer(text))
    if len(marks) < 2 or marks[0].start():
        return None
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    speakers = (mark[mark.lastindex or 0].lower().replace("/inst", "assistant") for mark in marks)
    texts = (text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True))
    return _from_turns(zip(speakers, texts, strict=True))


def _shown_branch(record: Record) -> list[Any]:
    """ChatGPT exports a tree of messages. This is the branch that was last shown."""
    nodes = dict(part(record, "mapping"))
    messages, key = [], record.get("current_node") or next(reversed(nodes), None)
    while isinstance(key, str) and isinstance(node := nodes.pop(key, None), Mapping):
        messages.append(node.get("message"))
        key = node.get("parent")
    return messages[::-1]


def _chat_in(value: Any) -> dict[str, Any] | None:
    if isinstance(value, str) and (written := _written_chat(value)):
        return written
    entries = items_of(value)
    turns = _turns_in(entries)
    return _from_turns(turns) if 2 * len(turns) > len(entries) else None


def _spoken_pair(record: Record, columns: Mapping[str, str]) -> dict[str, Any] | None:
    """Training sets may give the question, the answer or both as turns of a chat, or add the earlier turns."""
    asked, answered = (record.get(columns[field]) for field in ("title", "answer"))
    question, answer = _turns_in(asked), _turns_in(answered)
    if not question and not answer:
        earlier = texts_in(record.get("history"))
        return {**record, "history": None, "comments": earlier} if earlier and "comments" not in columns else None
    question = question or [("user", said) for said in texts_in(asked)]
    answer = [turn for turn in answer if turn not in question] or [("assistant", said) for said in texts_in(answered)]
    return _from_turns([*question, *answer])


def _is_texts(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and len(value) > 1 and all(isinstance(each, str) for each in value)


def _column(value: Any) -> Mapping[Any, Any]:
    """A data frame's column, by row."""
    if isinstance(value, Mapping):
        return value if all(str(key).isdecimal() for key in value) else {}
    return dict(enumerate(value)) if isinstance(value, list) else {}


def _transposed(record: Record) -> list[Record]:
    """The rows of a data frame that was saved column by column."""
    if _is_texts(names := record.get("columns")) and isinstance(data := record.get("data"), list):
        return [dict(zip(names, row, strict=False)) for row in data if isinstance(row, list)]
    columns = match_columns(record, {})
    # A list under a plural name, such as "questions", holds the wordings of one question.
    if not is_question_file(columns) or columns["title"].endswith(("s", "List", "列表", "相似问")):
        return []
    table = {name: _column(value) for name, value in record.items()}
    rows = table.get(columns["title"], {})
    if len(rows) < 2 or len(rows) != len(table.get(columns["answer"], ())):
        return []
    return [{name: column.get(row) for name, column in table.items()} for row in rows]


def _holds_questions(value: Any, depth: int) -> bool:
    entry = value[0] if isinstance(value, list) and value else value
    if not isinstance(entry, Mapping) or depth > _MAX_DEPTH:
        return False
    is_entry = is_question_file(match_columns(entry, {}))
    return is_entry or any(_holds_questions(inner, depth + 1) for inner in entry.values())


def _grouped(record: Record) -> list[Any]:
    """The questions inside a named group, which they keep as their category."""
    name = first(_by_plain_name(record), "category", "section", "topic", "course", "name", "title", "分类", "类别")
    shared = {"category": name} if isinstance(name, str) else {}
    groups = [value for value in record.values() if _holds_questions(value, 1)]
    if groups:  # Lists of issues may stand beside them, and must not be lost.
        lists = (value for value in record.values() if not _holds_questions(value, 1) and objects(value))
        groups += [value for value in lists if describes_threads(objects(value)[0], {})]
    entries = [entry for group in groups for entry in (group if isinstance(group, list) else [group])]
    return [{**shared, **entry} if isinstance(entry, Mapping) else entry for entry in entries]


def questions_in(record: Any) -> list[Any] | None:
    """The rows that a chat, a list of alternating texts, a group of questions or a map to their answers stands for."""
    if _is_texts(record):
        chat = _from_turns(zip(cycle(("user", "assistant")), record))
        return [chat] if chat and (len(record) == 2 or is_question(record[0])) else None
    if not isinstance(record, Mapping):
        return [chat] if isinstance(record, list) and (chat := _chat_in(record)) else None
    if rows := _transposed(record):
        return rows
    columns = match_columns(record, {})
    if is_question_file(columns):
        return [chat] if (chat := _spoken_pair(record, columns)) else None
    is_report = "fields" in record or ("title" in columns and columns.keys() & {"state", "comments", "answer"})
    if not is_report and (rows := _grouped(record)):
        return rows
    if record.keys() == {"content", "summary"} and is_question(str(record["content"])):  # ChatGLM's training format
        return [{"question": record["content"], "answer": record["summary"]}]
    if describes_threads(record, {}) and columns.keys() & {"body", "comments"}:
        return None
    for value in (_shown_branch(record), *record.values()):
        if chat := _chat_in(value):
            return [{"title": record["title"], **chat} if record.get("title") else chat]
        if "title" not in columns and isinstance(value, list) and value and all(map(_is_texts, value)):
            return value
    if all(isinstance(answer, str | list) for answer in record.values()):
        asking = sum(is_question(str(name)) for name in record)
        if asking and 3 * asking >= len(record) and "title" not in columns:
            return [{"question": question, "answer": answer} for question, answer in record.items()]
    return None


def join_turns(rows: Rows) -> Rows:
    """Join rows that are each a turn into one record for each chat. Without a chat id, each question starts one."""
    chat: list[Any] = []
    start, chat_id, is_answered = 0, None, False
    for line, row in rows:
        turn = _turn(row)
        own_id = turn and first(_by_plain_name(row), *_CHAT["id"])
        is_next = not turn or own_id != chat_id or (own_id is None and is_answered and turn[0] not in _HELPERS)
        if chat and is_next:
            yield start, {"messages": chat}
            chat, is_answered = [], False
        if turn:
            start, chat_id, is_answered = start if chat else line, own_id, is_answered or turn[0] in _HELPERS
            chat.append(row)
        else:
            yield line, row
    if chat:
        yield start, {"messages": chat}
