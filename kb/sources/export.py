"""Exporting threads with every field, as JSON Lines or Parquet, and reading them back."""

import gzip
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import IO, Any

from kb.errors import InputError, need_full_install
from kb.home import Home, file_errors, replacing
from kb.language import say
from kb.printable import printable_json
from kb.sources.shapes.values import Record, count, listed, objects, text
from kb.threads import Comment, Correction, Thread

ROW_GROUP_CHARS = 8_000_000  # Whoever writes or reads a Parquet file holds one row group in memory.
_ROW_OVERHEAD_CHARS = 500  # the other fields of a thread or comment, roughly

_THREAD_FIELDS = [each.name for each in fields(Thread)]
_COMMENT_FIELDS = [each.name for each in fields(Comment)]
_OWN_FIELDS = frozenset(("id", "kind", "comment_count", "duplicate_of", "fix_url"))
# Endings that promise a format which kb does not write. Any other file gets JSON Lines.
_OTHER_FORMATS = re.compile(
    r"\.(csv|tsv|xlsx?|ods|md|html?|xml|ya?ml|toml|pdf|docx?|sqlite3?|db|pack|arrow|feather|tar|t[gx]z|zip|7z|bz2|xz|zstd?|lz4)"
    r"(\.gz)?$|\.parquet\.gz$",
    re.IGNORECASE,
)


def json_line(thread: Thread) -> bytes:
    return printable_json(thread.to_dict())


def write_jsonl(threads: Iterable[Thread], binary_file: IO[bytes] | gzip.GzipFile) -> int:
    """Write a thread a line, in UTF-8. Returns how many."""
    written = 0
    for thread in threads:
        binary_file.write(json_line(thread))
        written += 1
    return written


def _schema() -> Any:
    import pyarrow as pa

    time = pa.timestamp("us", tz="UTC")
    types = {
        **dict.fromkeys(("created_at", "updated_at", "closed_at"), time),
        **dict.fromkeys(("is_bot", "accepted", "pinned", "private", "live"), pa.bool_()),
        "comment_count": pa.int64(),
        "labels": pa.list_(pa.string()),
        # This is a list, because `datasets` cannot load a map.
        "reactions": pa.list_(pa.struct([("name", pa.string()), ("count", pa.int64())])),
    }
    comment = pa.struct([(name, types.get(name, pa.string())) for name in _COMMENT_FIELDS])
    types["comments"] = pa.list_(comment)
    types["correction"] = pa.struct([("kind", pa.string()), ("comment", comment), ("made_at", time)])
    return pa.schema([(name, types.get(name, pa.string())) for name in _THREAD_FIELDS])


def _for_arrow(value: Any) -> Any:
    """A thread, or one of its fields, in the types of the schema."""
    if isinstance(value, Thread | Comment | Correction):
        return {each.name: _for_arrow(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, Mapping):
        return [{"name": name, "count": total} for name, total in value.items()]
    return [_for_arrow(each) for each in value] if isinstance(value, tuple) else value


def _row_groups(threads: Iterable[Thread]) -> Iterator[list[dict[str, Any]]]:
    rows, size = [], 0
    for thread in threads:
        rows.append(_for_arrow(thread) | {"number": text(thread.number)})
        size += sum(len(post.body) + _ROW_OVERHEAD_CHARS for post in (thread, *thread.comments))
        if size >= ROW_GROUP_CHARS:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def write_parquet(threads: Iterable[Thread], path: str | os.PathLike[str]) -> int:
    """Write a thread a row; an earlier file stays until the new one is whole. Returns how many."""
    need_full_install("pyarrow", say("Writing Parquet"))
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema, written = _schema(), 0
    with file_errors(Path(path)), replacing(Path(path)) as file, pq.ParquetWriter(file, schema) as writer:
        for rows in _row_groups(threads):
            writer.write_table(pa.Table.from_pylist(rows, schema))
            written += len(rows)
    return written


def refuse_to_overwrite(home: Home, path: Path) -> None:
    """An export or a pack never takes the place of a home's own file, or of a database."""
    path, store = path.resolve(), home.store_file.resolve()
    is_own = path.parent == store.parent and path.name.lower().startswith((store.name, "."))
    if is_own or path == home.settings_file.resolve() or path.is_relative_to(home.index.resolve()):
        raise InputError(say("{path} is part of the home; write to another file.", path=path))
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if file.read(16) == b"SQLite format 3\0":
                raise InputError(say("{path} is a database; write to another file.", path=path))


def write_file(threads: Iterable[Thread], path: Path) -> None:
    """Write the threads in the format that the file's ending names."""
    if other := _OTHER_FORMATS.search(path.name):
        raise InputError(
            say("An export cannot be a {ending} file; end its name in .jsonl, .jsonl.gz or .parquet.", ending=other[0])
        )
    if path.suffix.lower() == ".parquet":
        write_parquet(threads, path)
        return
    is_device = path.exists() and not path.is_file()  # such as /dev/stdout or a named pipe, which must not be replaced
    with path.open("wb") if is_device else replacing(path.resolve()) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
                write_jsonl(threads, zipped)
        else:
            write_jsonl(threads, file)


def is_exported(record: Record) -> bool:
    return record.keys() >= _OWN_FIELDS


def _known(record: Record, names: list[str]) -> dict[str, Any]:
    """The record's fields that have these names. Reactions are a map in JSON, and a list in Parquet."""
    reactions = record.get("reactions")
    if not isinstance(reactions, Mapping):
        reactions = {each.get("name"): each.get("count") for each in objects(reactions)}
    values = {name: record[name] for name in names if name in record}
    return values | {"reactions": {str(name): count(total) for name, total in reactions.items()}}


def _correction(values: object) -> Correction | None:
    if not values:
        return None
    if not isinstance(values, Mapping) or not isinstance(values.get("comment") or {}, Mapping):
        raise InputError(say("An exported thread's correction, and the comment in it, must be objects."))
    comment = Comment(**_known(values["comment"], _COMMENT_FIELDS)) if values.get("comment") else None
    return Correction(kind=str(values.get("kind")), comment=comment, made_at=values.get("made_at"))


def thread_from_export(record: Record) -> Thread:
    comments = record.get("comments") or []
    if len(objects(comments)) != len(comments if isinstance(comments, list) else [comments]):
        raise InputError(say("An exported thread's comments must be a list of objects."))
    checked: dict[str, Any] = {
        "number": text(record.get("number")),
        "comment_count": count(record["comment_count"]),
        "labels": listed(record.get("labels")),
        "comments": [Comment(**_known(comment, _COMMENT_FIELDS)) for comment in comments],
        "correction": _correction(record.get("correction")),
    }
    return Thread(**(_known(record, _THREAD_FIELDS) | checked))
