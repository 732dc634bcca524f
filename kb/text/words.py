"""Cutting normalised text into words."""

import hashlib
import threading
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import Stemmer

from kb.errors import InputError
from kb.language import say
from kb.text.jieba_words import cut_chinese, python_cutter
from kb.text.language import HAN_RUN
from kb.text.patterns import lazy

_LANGUAGE = r"(?:[A-Za-z]|[Cc]lang)\+\+|[CFcf]#(?!\d)"  # Without their signs, C++ and C# would both be "c".
# A run is a word, an identifier with its dots and hyphens, or a stretch of letters that are not ASCII.
_RUN = lazy(rf"{_LANGUAGE}|[A-Za-z0-9_]+(?:(?:\.|::|-)[A-Za-z0-9_]+)*|[^\W\x00-\x7f]+")
_PART = lazy(r"\d+(?:\.\d+)*|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME = lazy(r"[A-Za-z_]\w*")
_MAX_WORD_CHARS = 80  # Longer ones are mangled symbols and encoded data.
# Chinese reports write these names in either script.
_LATIN_NAMES = {
    "安卓": "android",
    "鸿蒙": "harmonyos",
    "昇腾": "ascend",
    "英伟达": "nvidia",
    "英特尔": "intel",
    "飞桨": "paddle",
    "昇思": "mindspore",
    "麒麟": "kylin",
    "火狐": "firefox",
    "谷歌": "google",
    "微信": "wechat",
    "钉钉": "dingtalk",
    "飞书": "feishu",
}
_TRANSLATED = lazy("|".join(_LATIN_NAMES))
_CACHED_RUNS = 100_000

Split = tuple[list[str], list[str]]  # words in reading order, and the further forms that they are found by


def with_latin_names(text: str) -> str:
    """The text with each product's Chinese name replaced by its Latin one."""
    return text if text.isascii() else _TRANSLATED.sub(lambda name: f" {_LATIN_NAMES[name[0]]} ", text)


def _read_dictionary(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        message = say(
            "Cannot read the user dictionary {path} ({error}); correct user_dict in kb.toml.", path=path, error=error
        )
        raise InputError(message) from None


def splitter_name(tokenizer: str, user_dict: Path | None) -> str:
    """What an index records of the splitter that built it."""
    if tokenizer not in ("rjieba", "jieba"):
        raise InputError(f'The tokenizer in kb.toml is "rjieba" or "jieba", not {tokenizer!r}.')
    if user_dict is None:
        return tokenizer
    if tokenizer != "jieba":
        raise InputError('user_dict in kb.toml needs tokenizer = "jieba".')
    return f"jieba+{hashlib.sha256(_read_dictionary(user_dict).encode()).hexdigest()[:8]}"


class Splitter:
    """Cuts text into English stems, Chinese words, and identifiers both whole and in parts."""

    def __init__(self, tokenizer: str = "rjieba", user_dict: Path | None = None) -> None:
        self.name = splitter_name(tokenizer, user_dict)
        user_words = _read_dictionary(user_dict) if user_dict else ""
        self._cut = cut_chinese if tokenizer == "rjieba" else python_cutter(user_words)
        self._stemmer = Stemmer.Stemmer("english", maxCacheSize=0)  # Its own cache is slower than stemming afresh.
        self._stemmer_lock = threading.Lock()  # A stemmer keeps state while it works.
        self._split_run = lru_cache(_CACHED_RUNS)(self._split_run_afresh)

    def split(self, text: str) -> Split:
        """The words in reading order, and the further forms that they are found by."""
        return _joined(map(self._split_run, _RUN.findall(text)))

    def _split_run_afresh(self, run: str) -> Split:
        if not run.isascii():
            # The pieces alternate between other scripts and Chinese.
            pieces = enumerate(HAN_RUN.split(run))
            return _joined(self._split_chinese(piece) if at % 2 else _whole(piece) for at, piece in pieces if piece)
        return _whole(run) if run[-1] in "+#" else self._split_identifier(run[:_MAX_WORD_CHARS])

    def _split_chinese(self, run: str) -> Split:
        """A word of more than two characters is also found by each two of them."""
        if _TRANSLATED.search(run):
            return self.split(with_latin_names(run))
        words = self._cut(run)
        return words, [word[at : at + 2] for word in words if len(word) > 2 for at in range(len(word) - 1)]

    def _split_identifier(self, run: str) -> Split:
        """Its parts are the words. It is also found whole, and by each name between its dots."""
        parts = _PART.findall(run)
        if len(parts) < 2:
            return self._stems(parts), []
        names = [name for name in _NAME.findall(run) if name != run and len(_PART.findall(name)) > 1]
        return self._stems(parts), self._stems([run, *dict.fromkeys(names)])

    def _stems(self, words: list[str]) -> list[str]:
        with self._stemmer_lock:
            return list(self._stemmer.stemWords(map(str.lower, words)))


def _whole(word: str) -> Split:
    return [word.lower()[:_MAX_WORD_CHARS]], []


def _joined(splits: Iterable[Split]) -> Split:
    words: list[str] = []
    forms: list[str] = []
    for its_words, its_forms in splits:
        words += its_words
        forms += its_forms
    return words, forms
