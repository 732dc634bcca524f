"""Telling a source's format from its content, and reading the formats that a library decodes."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from kb.errors import need_full_install
from kb.language import say
from kb.sources.csv_rows import Header, find_header, read_table
from kb.sources.items import Item, Options, Rows, Skip
from kb.sources.json_values import json_values
from kb.sources.shapes.records import Records
from kb.sources.shapes.values import is_question
from kb.sources.streams import (
    BYTE_ORDER_MARK,
    CHUNK_BYTES,
    FileError,
    encoding_of_file,
    mended,
    open_bytes,
    text_chunks,
    undecodable,
    whole_text,
)
from kb.store.database import file_uri

# Any text can pass for a page, so here the name decides: source code and settings stay out.
_PAGE_SUFFIXES = ("", ".txt", ".text", ".log", ".out", ".err", ".md", ".markdown", ".rst", ".html", ".htm", ".xhtml")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_ADVICE_BY_MAGIC = {
    b"PK\x03\x04": say("is a zip archive or a workbook; unpack it, or save the sheet as CSV."),
    b"pack.json\0": say("is a pack; take it in with `kb pull`."),
    b"%PDF-": say("is a PDF; save the page as text or HTML."),
}
_OPENS_JSON = re.compile(r'[\s\[]*+(?:\{\s*+["}]|\]\s*+$)')
_THREAD_KEY = re.compile(r'"(?:title|html_url|issue_url|payload|summary)"\s*+:')
_SECOND_LINE_JSON = re.compile(r'[^\n]*+\n\s*+\{"')
_OPENS_HTML = re.compile(
    r"\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.{0,500}?-->\s*+){0,5}<(?:!doctype html|html|head|body)\b", re.I | re.S
)
_XML_DUMP = re.compile(r"\s*+<[^\0]{0,2000}?(?:<bugzilla\b|<row Id=)|\s*+<bugzilla\b")
_FAQ_FILE_NAME = re.compile(r"faq|(?<![a-z])q(?:na|&a|a.?pairs?)(?![a-z])|问答|常[见見]问题|知识库", re.IGNORECASE)
_SURE_ENCODINGS = ("utf", "gb")  # Any other gets a warning, because a few words are too little to be sure of it.
_MAX_NUL_SHARE = 0.01  # A crash leaves a few NULs in a log. Binary files and UTF-16 have many.
MAX_YAML_CHARS = 5_000_000
_PARQUET_ROWS = 200  # decoded at once
HUB_PREFIX = re.compile(r"hf:[/\\]{1,2}")  # pathlib turns the two slashes into one.
_HUB_NAME = re.compile(r"(?:datasets/)?([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.+))?")


@contextmanager
def _explained(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Arrow, the hub's client and the network share no narrower class.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        message = say("cannot be read as {what} ({cause}); {advice}.", what=what, cause=cause, advice=advice)
        raise FileError(message) from error


def _parquet_rows(path: Path) -> Rows:
    need_full_install("pyarrow", say("Reading Parquet"))
    # Arrow reads it directly, because `datasets` would first copy the file into its cache.
    import pyarrow.parquet as pq

    with (
        _explained("Parquet", say("copy or export it again")),
        pq.ParquetFile(path, buffer_size=CHUNK_BYTES, pre_buffer=False) as file,
    ):
        batches = file.iter_batches(_PARQUET_ROWS, use_threads=False)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)


def _all_splits(dataset: Any) -> Rows:
    splits = dataset.values() if isinstance(dataset, Mapping) else [dataset]
    return enumerate((row for split in splits for row in split), 1)


def _saved_rows(folder: Path) -> Rows:
    need_full_install("datasets", say("Reading a dataset"))
    import datasets

    with _explained(say("a saved dataset"), say("save it again with save_to_disk")):
        yield from _all_splits(datasets.load_from_disk(str(folder)))


def _hub_rows(name: str) -> Rows:
    found = _HUB_NAME.fullmatch(HUB_PREFIX.sub("", name, count=1).replace("\\", "/").rstrip("/"))
    if not found:
        raise FileError(say("names no dataset; write it as hf://OWNER/NAME or hf://OWNER/NAME/FILE."))
    need_full_install("datasets", say("Reading a dataset"))
    import datasets

    repo, revision, inside = found.groups()
    files = inside if not inside or "." in inside or "*" in inside else f"{inside}/**"
    advice = say("check its name, and set HF_ENDPOINT for a mirror or HF_TOKEN for a gated set")
    with _explained(say("a hub dataset"), advice):
        yield from _all_splits(datasets.load_dataset(repo, revision=revision, data_files=files, streaming=True))


def _sqlite_records(db: sqlite3.Connection) -> Iterator[dict[str, Any]]:
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if not tables >= {"issues", "users", "repos"}:
        message = say("is a SQLite database that github-to-sqlite did not write; export its issues as JSON or CSV.")
        raise FileError(message)
    labels = defaultdict(list)
    if "issues_labels" in tables:
        for issue, name in db.execute("SELECT issues_id, name FROM issues_labels JOIN labels ON labels.id = labels_id"):
            labels[issue].append(name)
    private = {row["id"] for row in db.execute("SELECT * FROM repos") if dict(row).get("private")}
    for row in db.execute(
        "SELECT login, full_name, issues.* FROM issues "
        "LEFT JOIN users ON users.id = issues.user LEFT JOIN repos ON repos.id = issues.repo"
    ):
        url = row["full_name"] and f"https://github.com/{row['full_name']}/issues/{row['number']}"
        own = {"html_url": url, "labels": labels[row["id"]], "private": row["repo"] in private}
        yield _sqlite_post(row) | own | {"closed_by": None, "repo": None}
    if "issue_comments" in tables:
        query = "SELECT login, issue_comments.* FROM issue_comments LEFT JOIN users ON users.id = issue_comments.user"
        yield from map(_sqlite_post, db.execute(query))


def _sqlite_post(row: sqlite3.Row) -> dict[str, Any]:
    values = dict(row)
    return values | {"user": {"login": row["login"]}, "reactions": json.loads(values.get("reactions") or "{}")}


def _sqlite_rows(path: Path) -> Rows:
    try:
        with closing(sqlite3.connect(f"{file_uri(path.resolve())}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            yield from enumerate(_sqlite_records(db), 1)
    except (sqlite3.Error, IndexError, TypeError, ValueError) as error:
        message = say("cannot be read as github-to-sqlite's database ({error}); write it again.", error=error)
        raise FileError(message) from error


def _xml_fields(element: Any) -> dict[str, Any]:
    record: dict[str, Any] = dict(element.attrib)
    for child in element.iterchildren("{*}*"):
        value = _xml_fields(child) if child.find("*") is not None else child.text
        if child.tag in ("long_desc", "keywords"):  # Bugzilla repeats these.
            record.setdefault(child.tag, []).append(value)
        else:
            record[child.tag] = value
    return record


def _xml_rows(path: Path) -> Rows:
    """Each record with its line, and with the attributes of the root, where Bugzilla gives its address."""
    from lxml import etree

    with open_bytes(path) as file:
        try:
            for _, element in etree.iterparse(file, tag=("row", "bug"), resolve_entities=False):
                if (root := element.getparent()) is not None:
                    yield element.sourceline, dict(root.attrib) | _xml_fields(element)
                    element.clear()
                    del root[: root.index(element)]
        except etree.XMLSyntaxError as error:
            raise FileError(say("is not valid XML ({error}); copy or export it again.", error=error.msg)) from None


def _yaml_rows(path: Path, encoding: str) -> Rows:
    """Every value is read as text, so that "No" stays an answer."""
    import yaml

    too_long = say("is YAML of more than {limit:,} characters; split it.", limit=MAX_YAML_CHARS)
    text = whole_text(path, encoding, MAX_YAML_CHARS, too_long)
    try:
        # A few lines of aliases can stand for billions of records.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise FileError(say("is YAML with aliases; save it as JSON."))
        for document in yaml.load_all(text, yaml.BaseLoader):
            yield from enumerate(document if isinstance(document, list) else [document], 1)
    except (yaml.YAMLError, RecursionError) as error:
        raise FileError(say("is not valid YAML ({error}); correct it.", error=" ".join(str(error).split()))) from None


def _head(path: Path, encoding: str) -> str:
    head = ""
    try:
        for chunk in text_chunks(path, encoding):
            head += chunk
            if len(head) >= CHUNK_BYTES:
                break
    except FileError:
        if not head:  # Otherwise the reader comes to the damage, and keeps what stands before it.
            raise
    return head.lstrip(BYTE_ORDER_MARK)


def _suffix(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return suffix if suffix[1:].isalnum() and suffix[1:2].isalpha() else ""  # "cuda 11.8 fails" has none


def _is_json(head: str, suffix: str) -> bool:
    """A log may open with a line of JSON, and a dump may open with a broken line."""
    opens, may_be_page = _OPENS_JSON.match(head), suffix in _PAGE_SUFFIXES
    if opens and (not may_be_page or head.rstrip().endswith(("}", "]"))):
        return True
    if (opens or _SECOND_LINE_JSON.match(head)) and _THREAD_KEY.search(head):
        is_mostly_objects = 2 * head.count("\n{") >= head.count("\n")
        return not may_be_page or is_mostly_objects or len(head) >= CHUNK_BYTES
    has_opening = "\n{" in head or head.lstrip().startswith(("{", "[", "```", "//"))
    return suffix in _JSON_SUFFIXES and '"' in head and has_opening


def _is_table(header: Header, suffix: str, head: str) -> bool:
    if suffix not in _PAGE_SUFFIXES:
        return suffix in _TABLE_SUFFIXES or header.known >= 2
    if not header.is_missing:  # A page may quote a table, but does not open with one.
        return header.known >= 2 and header.line <= 3 and header.delimiter != "|" and not header.padded
    # Chatbots and Anki take a text file with a question, a tab and an answer on each line.
    has_pairs = header.delimiter == "\t" and {len(row) for row in header.below} <= {2, 3}
    opens_with_them = not header.line or head.startswith("#separator:")
    return has_pairs and opens_with_them and 2 * sum(is_question(row[0]) for row in header.below) >= len(header.below)


def _read_text(path: Path, encoding: str, options: Options) -> Iterable[Item]:
    head, suffix = _head(path, encoding), _suffix(path)
    if not head.strip() and len(head) < CHUNK_BYTES:
        raise FileError(say("is empty; export or copy it again."))
    is_faq = bool(_FAQ_FILE_NAME.search(path.name))
    if _is_json(head, suffix) and "\0" not in head[:4]:
        return Records(lambda: json_values(text_chunks(path, encoding)), options, is_faq=is_faq)
    if mended(head) is None or head.count("\0") > max(1, _MAX_NUL_SHARE * len(head)):
        raise undecodable(encoding)
    if suffix in (".yml", ".yaml"):
        return Records(partial(_yaml_rows, path, encoding), options, is_faq=is_faq)
    if suffix == ".xml" and _XML_DUMP.match(head):
        return Records(partial(_xml_rows, path), options)
    is_html = bool(_OPENS_HTML.match(head)) or suffix in (".html", ".htm")
    if not is_html and _is_table(header := find_header(head, options.columns), suffix, head):
        return read_table(path, encoding, header, options, is_faq=is_faq)
    if suffix not in _PAGE_SUFFIXES and (not is_html or suffix in _JSON_SUFFIXES + _TABLE_SUFFIXES):
        raise FileError(say("is not JSON, CSV or Parquet with issues in it; if it is a page, give it the ending .txt."))
    from kb.sources.pages.page import read_page

    return [read_page(path, encoding, is_html=is_html)]


def read_source(source: Path | str, options: Options) -> Iterable[Item]:
    """What a file, a saved dataset or a hub dataset holds. Raises FileError or OSError, at once or midway."""
    if isinstance(source, str):
        return Records(partial(_hub_rows, source), options)
    if source.is_dir():
        return Records(partial(_saved_rows, source), options)
    if not source.is_file():
        raise FileError(say("is a pipe, a device or a broken link; save its content to a file first."))
    with source.open("rb") as file:
        magic = file.read(16)
    if magic.startswith(b"PAR1"):
        return Records(partial(_parquet_rows, source), options)
    if magic.startswith(b"SQLite format 3"):
        return Records(partial(_sqlite_rows, source), options)
    for start, advice in _ADVICE_BY_MAGIC.items():
        if magic.startswith(start):
            raise FileError(advice)
    encoding = options.encoding or encoding_of_file(source)
    items = _read_text(source, encoding, options)
    if options.encoding or encoding.lower().startswith(_SURE_ENCODINGS):
        return items
    warning = say(
        "It was read as {encoding}; if its text is garbled, name its encoding with --encoding (gbk, cp1252).",
        encoding=encoding,
    )
    return chain(items, [Skip(None, warning)])
