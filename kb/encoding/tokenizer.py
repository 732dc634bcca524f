"""A tokenizer that starts at once: the model's byte-pair tables are looked up on disk, not parsed.

The `tokenizers` library still does all the work. For each text it gets the few entries that the text can use.
"""

import json
import sqlite3
import threading
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Tokenizer, models

from kb.display.catalogue import say
from kb.errors import ModelError

_SKELETON, _TABLES = "tokenizer.json", "tokens.sqlite"
# Variants of BPE whose entries are not plain substrings of the text.
_UNSUPPORTED = ("dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback")
_WHOLE_FROM_TEXTS = 800  # reading all entries takes as long as looking up this many texts

_Entry = tuple[str, int, str]  # a token, its id, and as JSON the merges that make it


def save_tokenizer(folder: Path, tokenizer: Any, max_tokens: int) -> None:
    """Save in the quick form where the tokenizer allows it, and whole otherwise."""
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.no_padding()
    copy.enable_truncation(max_tokens)
    config = json.loads(copy.to_str())
    model = config["model"]
    if model["type"] == "BPE" and not any(model.get(name) for name in _UNSUPPORTED):
        merges: dict[str, list[tuple[int, int]]] = {}
        for rank, (left, right) in enumerate(model["merges"]):
            merges.setdefault(left + right, []).append((rank, len(left)))
        with closing(sqlite3.connect(folder / _TABLES)) as db, db:
            db.execute("CREATE TABLE tokens (token TEXT PRIMARY KEY, id INTEGER, merges TEXT) WITHOUT ROWID")
            rows = sorted(
                (token, number, json.dumps(merges.get(token, []))) for token, number in model["vocab"].items()
            )
            db.executemany("INSERT INTO tokens VALUES (?, ?, ?)", rows)
        model["vocab"] = {added["content"]: added["id"] for added in config["added_tokens"]}
        model["merges"] = []
    (folder / _SKELETON).write_text(json.dumps(config), encoding="utf-8")


class QuickTokenizer:
    def __init__(self, folder: Path) -> None:
        if not tokenizers.__version__.startswith("0."):
            raise ModelError(
                say(
                    'kb does not work with tokenizers {version}; run `pip install "tokenizers<1"`.',
                    version=tokenizers.__version__,
                )
            )
        self._tokenizer = Tokenizer.from_str((folder / _SKELETON).read_text(encoding="utf-8"))
        self._lock = threading.Lock()
        self._db = None
        if (folder / _TABLES).exists():
            self._db = sqlite3.connect(f"{(folder / _TABLES).as_uri()}?immutable=1", uri=True, check_same_thread=False)
            self._added = self._tokenizer.get_vocab()
            self._ignore_merges = self._tokenizer.model.ignore_merges

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def expect(self, texts: int) -> None:
        """Read all entries at once, if that pays for so many texts."""
        with self._lock:
            if self._db and texts >= _WHOLE_FROM_TEXTS:
                self._tokenizer.model = self._model(self._db.execute("SELECT token, id, merges FROM tokens").fetchall())
                self.close()

    def ids(self, text: str) -> list[int]:
        with self._lock:
            if self._db:
                self._tokenizer.model = self._model(self._entries_for(text, self._db))
            return list(self._tokenizer.encode(text).ids)

    def _pieces(self, text: str, count: int | None) -> set[str]:
        """The first `count` stretches within which tokens merge."""
        texts = [text]
        for added in self._added:
            if added in text:
                texts += [part for each in texts for part in each.split(added) if part != each]
        normalizer, splitter = self._tokenizer.normalizer, self._tokenizer.pre_tokenizer
        texts = [normalizer.normalize_str(each) for each in texts] if normalizer else texts
        if splitter is None:
            return set(texts)
        return {piece for each in texts for piece, _ in splitter.pre_tokenize_str(each)[:count]}

    def _entries_for(self, text: str, db: sqlite3.Connection) -> list[_Entry]:
        def look_up(statement: str, values: Iterable[str]) -> list[_Entry]:
            return db.execute(statement, (json.dumps(list(values)),)).fetchall()

        # Each piece gives a token or more, so later ones are cut off anyway. Most are a token as they stand.
        pieces = self._pieces(text, self._tokenizer.truncation["max_length"])
        whole = look_up(_WHOLE, pieces) if self._ignore_merges else []
        pieces -= {token for token, _, _ in whole}
        found = look_up(_SUBSTRINGS, pieces)
        if {token for token, _, _ in found} >= set("".join(pieces)):
            return whole + found
        # BPE drops a character that it lacks, and then merges across the gap.
        pieces = self._pieces(text, None)
        known = {token for token, _, _ in look_up(_WHOLE, set("".join(pieces)))}
        closed = {"".join(char for char in piece if char in known) for piece in pieces}
        return look_up(_WHOLE, pieces) + look_up(_SUBSTRINGS, closed)

    def _model(self, entries: list[_Entry]) -> Any:
        vocabulary = {token: number for token, number, _ in entries}
        ways = json.loads(f"[{','.join(each for _, _, each in entries)}]")
        merges = sorted(
            (rank, token[:cut], token[cut:])
            for (token, _, _), its_ways in zip(entries, ways, strict=True)
            for rank, cut in its_ways
        )
        pairs = [(left, right) for _, left, right in merges]
        # No cache: the library keeps that of every model for as long as the thread lives, some kilobytes a search.
        return models.BPE(vocabulary | self._added, pairs, ignore_merges=self._ignore_merges, cache_capacity=0)


_WHOLE = "SELECT token, id, '[]' FROM tokens WHERE token IN (SELECT value FROM json_each(?))"
# Every token that is a substring of a piece. A substring is only extended while some token starts with it.
_SUBSTRINGS = """
WITH RECURSIVE
  tails(tail) AS (SELECT value FROM json_each(?) UNION SELECT substr(tail, 2) FROM tails WHERE length(tail) > 1),
  heads(tail, size) AS (
    SELECT tail, 1 FROM tails
    UNION ALL
    SELECT tail, size + 1 FROM heads WHERE size < length(tail) AND EXISTS (
      SELECT 1 FROM tokens
      WHERE token >= substr(tail, 1, size + 1) AND token < substr(tail, 1, size + 1) || char(1114111)
    )
  )
SELECT token, id, merges FROM tokens WHERE token IN (SELECT substr(tail, 1, size) FROM heads)
"""
