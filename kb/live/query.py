"""A live query: the parts of an error that are known to be public, worded as GitHub's search takes them.

Nothing is sent unless a rule here allows it. An ordinary word can be a password or a customer, so it is not enough
that it is common: public error messages must also have it between the same neighbours. Even then it stays
behind if the log shows elsewhere that it is the name of a host, a user or a folder.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from kb.live.vocabulary import (
    GAP,
    Part,
    Vocabulary,
    library_in,
    name_parts,
    parts_of,
    shipped_vocabulary,
    spellings,
    stands_as_symbol,
)
from kb.text.courtesy import without_asking_around_errors
from kb.text.lines import restored
from kb.text.logs import excerpt
from kb.text.normalise import fold
from kb.text.report import TITLE_CHARS, read_query
from kb.text.secrets import REDACTED, without_secrets
from kb.text.setup import without_setup

MAX_CHARS = 200  # GitHub allows 256, and the end of a long message is what varies most
MAX_ERRORS = 2
_CORE_WORDS = 7  # the second search takes this many from the end of the longest phrase, where its message is
_SURE_RUN = 3  # this many words of public wording in a row show that a value or a command has ended

_EXCEPTION = re.compile(r"\w+(?:Error|Exception)|[A-Z]+_(?:STATUS|ERR(?:OR)?)_\w+")
_BEFORE_A_CODE = re.compile(
    r"(?:errno|(?:win|api )?error|signal|status|(?:error|exit|status|return|with)[ _]?code(?: is)?"
    r"|错误码|退出码)\W{0,4}$",
    re.IGNORECASE | re.ASCII,
)
# A last word after one of these may be a name, as in "cannot connect to master".
_BEFORE_A_NAME = {"to", "for", "on", "at", "from", "as", "by", "in", "with", "using"}
_LABELS = ("Errno", "errno", "WinError")
_CODE = re.compile(r"-?\d{1,6}|[A-Z]{1,3}\d{3,4}")
_WINDOWS_STATUS = re.compile(r"0x[Cc8]0[0-9A-Fa-f]{6}|-10737\d{5}")
_BEFORE_A_MODULE = re.compile(r"(?:[Mm]odule(?: named)?|['\"] from|distribution found for|wheels? for) ['\"`]?$")
_BEFORE_A_MESSAGE = re.compile(
    r"(?:(?<!Key)Error|Exception|\(\d+|panicked at|\b(?i:message|msg|error|reason|detail))\W{1,5}$", re.ASCII
)
# A name that a module is said to lack, and that module.
_MISSING_NAMES = (
    re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<module>\w+)"),
    re.compile(r"module '(?P<module>\w+)[\w.]*' has no attribute '(?P<name>\w+)'"),
)
_MANGLED = re.compile(r"_ZNK?(?:2at|3c10|5torch|St|6google|2cv|4llvm|3phi|6paddle|10tensorflow)\w+")
_ASKS = re.compile(r"^(?:how|why|what|where|when|can|does|is)\b|[?？吗]$|怎么|如何|为什么|请问", re.IGNORECASE)
_OF_A_LOG = re.compile(r"[:=/\\@]")
_REPORTS = re.compile(r"(?i)\b(?:failed|denied|refused|declined|rejected|timed out|could not|unable|invalid|unknown)\b")
_FILLER = re.compile(
    "a|an|and|are|as|at|be|but|by|can|cannot|could|did|do|does|error|failed|for|from|get|got|has|have|how|if|in|is|it"
    "|my|no|not|of|on|or|please|should|that|the|this|to|was|what|when|while|why|will|with|you|your|.+'.+"
    "|怎么|怎么办|如何|为什么|什么|请问|报错|错误|出现|问题|时候|解决|无法|不能|没有|可以|使用|一个|.",
    re.IGNORECASE,
)

# The places in a log where a name must be that of a host or a user. A host with a public domain is none of one's own.
_NAME = r"([^\W\d][\w-]{1,62})"
_HOST = rf"{_NAME}(?:\.(?:local|localdomain|internal|lan|corp))?(?![\w-]|\.\w)"
_HOSTS_AND_USERS = {
    "before_an_at_sign": rf"(?<![\w.-]){_NAME}@(?=[a-z]|\d+\.\d+\.\d+\.\d)",
    "after_an_at_sign": rf"(?<=[\w'])@'?{_HOST}",
    "in_a_url": rf"://{_HOST}",
    "windows_share": rf"(?<![^\s'\"])\\{{2,4}}{_HOST}\\",
    "labelled": rf"(?:(?<!local)host|user|login)(?:[ _]?name)?(?:['\"]? ?[=:] ?['\"`]?| ['\"`]){_HOST}",
    "ssh": rf"\b(?:hostname {_HOST}:|host {_HOST} port\b)",
    "with_a_port": rf"\b(?:to|at|on|from) {_HOST}:\d{{2,5}}\b",
    "syslog": rf"\d\d:\d\d:\d\d\S{{0,13}} {_HOST} (?:kernel|[\w.-]{{1,40}}\[\d+\]):",
    "mpi_or_nccl": rf"^\[?{_HOST}:\d+(?:\]|:\d+ \[)",
    "home_folder": rf"[/\\](?:home|Users)[/\\]{{1,2}}{_NAME}",
}
_HOST_OR_USER = [re.compile(pattern, re.IGNORECASE | re.MULTILINE) for pattern in _HOSTS_AND_USERS.values()]
# The folders of a path that starts where people keep their own files.
_OWN_FOLDERS = re.compile(
    r"(?<![\w./])(?:~|/home|/Users|/root|/srv|/mnt|/data|/workspace|[A-Z]:(?![/\\]+(?:Program|Windows)))"
    r"((?:[/\\]{1,2}[\w.-]{1,100}(?=[/\\$#])){1,30})"
)
# From one of these or a public package on, the folders have the names that programs give them, such as "core".
_FOLDERS_OF_CODE = {"appdata", "build", "lib", "node_modules", "src"}


def _own_names(log: str, vocabulary: Vocabulary) -> set[str]:
    """The hosts, users and folders that the log names, in lower case."""
    # Colours and escapes can hide a name, and restoring a log can drop one, so both forms are read.
    log = fold(f"{log}\n{restored(log)}")
    found = (each for pattern in _HOST_OR_USER for each in pattern.finditer(log))
    names = {name.lower() for each in found for name in each.groups() if name}
    for path in _OWN_FOLDERS.findall(log):
        for folder in re.split(r"[/\\]+", path.lower()):
            if folder in vocabulary.packages or folder in _FOLDERS_OF_CODE:
                break
            if len(folder) > 1:
                names.add(folder)
    return names


def without_hosts_and_users(log: str) -> str:
    for pattern in _HOST_OR_USER:
        log = pattern.sub(" ", log)
    return log


class _Reading:
    """Decides which parts of one line are public."""

    def __init__(self, line: str, vocabulary: Vocabulary) -> None:
        self._line, self._known = line, vocabulary
        missing = (found for pattern in _MISSING_NAMES for found in pattern.finditer(line))
        self._lacked = {found["name"] for found in missing if self._is_package(found["module"])}

    def _is_package(self, name: str) -> bool:
        return name.lower().replace("-", "_") in self._known.packages

    def _is_made_of_public_parts(self, name: str) -> bool:
        is_plain = re.fullmatch(r"[\w.]+", name, re.ASCII) and not re.search(r"\d{4}", name)
        return bool(is_plain) and self._known.name_parts.issuperset(name_parts(name))

    def _follows(self, part: Part, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self._line, max(0, part.start - 40), part.start))

    def is_module(self, part: Part) -> bool:
        return self._follows(part, _BEFORE_A_MODULE) and self._is_package(part.text.partition(".")[0])

    def _wording(self, parts: Sequence[Part]) -> list[int]:
        """For each part, the length of the run of public wording that it stands in, or 0."""
        known = self._known
        words = [GAP, *spellings(parts), GAP]
        is_public = []
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            fits_before, fits_after = f"{before} {word}" in known.pairs, f"{word} {after}" in known.pairs
            has_partner = (fits_before and before != GAP) or (fits_after and after != GAP)
            may_be_a_name = after == GAP and (before in _BEFORE_A_NAME or word.istitle())
            is_set_wording = fits_before and fits_after and not may_be_a_name
            is_public.append(word != GAP and has_partner and (is_set_wording or word in known.commonest))
        runs = [list(run) for _, run in groupby(is_public)]
        return [len(run) if each and len(run) > 1 else 0 for run in runs for each in run]

    def _is_code(self, part: Part) -> bool:
        is_numbered = _CODE.fullmatch(part.text) and self._follows(part, _BEFORE_A_CODE)
        return part.kind != "quoted" and bool(is_numbered or _WINDOWS_STATUS.fullmatch(part.text))

    def _name(self, parts: Sequence[Part], at: int) -> Part | None:
        """The part, or its end, if that names a public exception, package, library or symbol."""
        part, known = parts[at], self._known
        text, top = part.text, part.text.partition(".")[0]
        is_module = self.is_module(part)
        is_member = part.kind == "quoted" and text in known.members and stands_as_symbol(parts, at)
        last = re.split(r"\.|::", text)[-1]
        is_raised = part.kind == "dotted" and _EXCEPTION.fullmatch(last)
        is_in_package = is_module or (is_raised and self._is_package(top))
        if text in known.names or is_member or (is_module and text == top):
            return part
        if is_in_package and self._is_made_of_public_parts(text.removeprefix(top)):
            return part
        if text in self._lacked and self._is_made_of_public_parts(text):
            return part
        if _MANGLED.fullmatch(text) and self._is_made_of_public_parts("_".join(re.findall("[A-Z]?[a-z]{3,}", text))):
            return part
        if is_module:
            return part._replace(text=top)
        if (library := library_in(text)) and library[2] in known.names:
            return Part("name", library[1], part.end - len(library[1]))
        if is_raised and last in known.names:
            return Part("name", last, part.end - len(last))
        return None

    def of_error(self, parts: Sequence[Part], *, in_value: bool = False) -> Iterator[Part]:
        """The public parts of an error. All after "=", "{" or an option is a value until public wording resumes."""
        for at, (part, run) in enumerate(zip(parts, self._wording(parts), strict=True)):
            is_assigned = at > 0 and (parts[at - 1].text == "=" or parts[at - 1].kind == "option")
            if part.kind == "option" or (part.kind == "mark" and part.text in "={"):
                in_value = True
            elif run >= _SURE_RUN and not is_assigned:
                in_value = False
            is_plain = part.kind in ("word", "mark") and not self._is_package(part.text)
            name = None if is_plain else self._name(parts, at)
            if name and (not in_value or _EXCEPTION.fullmatch(name.text)):
                yield name
            elif (run and not in_value) or self._is_code(part) or part.text in _LABELS:
                yield part
            elif part.kind == "quoted" and self._follows(part, _BEFORE_A_MESSAGE):
                yield from self.of_error(parts_of(part.text, part.start), in_value=True)

    def of_question(self, parts: Sequence[Part]) -> Iterator[Part]:
        """The public parts of a question. It has no set wording, so a word only has to be a common topic."""
        for at, (part, word) in enumerate(zip(parts, spellings(parts), strict=True)):
            if word in self._known.topics or (part.kind == "word" and self._is_package(word)):
                yield part
            elif name := self._name(parts, at):
                yield name


@dataclass(frozen=True)
class Wording:
    """The public parts of one line."""

    phrases: tuple[str, ...]  # each stands in the line word for word
    terms: tuple[str, ...]  # their words, less those that say nothing
    is_question: bool = False

    @classmethod
    def of(cls, line: str, vocabulary: Vocabulary, own_names: set[str], *, is_question: bool = False) -> Self:
        line = without_secrets(line).replace(REDACTED, "~")
        reading, parts = _Reading(line, vocabulary), parts_of(line)
        allowed = reading.of_question(parts) if is_question else reading.of_error(parts)
        public = [part for part in allowed if part.text.lower() not in own_names or reading.is_module(part)]
        phrases: list[str] = []
        end = 0
        for part in public:
            between, end = line[end : part.start], part.end
            if phrases and re.fullmatch(r"[ :,.'`()\[\]]{0,5}", between):
                phrases[-1] += between + part.text
            else:
                phrases.append(part.text)
        terms = [part.text for part in public if not _FILLER.fullmatch(part.text) and len(part.text) < MAX_CHARS // 2]
        return cls(tuple(dict.fromkeys(phrases)), tuple(dict.fromkeys(terms)), is_question)

    def levels(self) -> list[str]:
        """Searches from word for word to two keywords. GitHub needs every term of one to match.

        The loose ones take different words, since any one word may be what the thread with the fix lacks.
        """
        rarest = sorted(self.terms, key=_rarity, reverse=True)
        if self.is_question:
            levels = [self._keywords(rarest[:count]) for count in (6, 3, 2)]
        else:
            longest = max((phrase.split() for phrase in self.phrases), key=len)
            plain = [term for term in self.terms if term.isalpha() and not re.search("[A-Z]", term)]
            core = _quoted([" ".join(longest[-_CORE_WORDS:])])
            levels = [_quoted(self.phrases), core, self._keywords(plain[:3]), self._keywords(rarest[:2])]
        levels = list(dict.fromkeys(filter(None, levels)))
        return levels[:1] + [words for words in levels[1:] if " " in words]  # one word would match anything

    def sentence(self) -> str:
        """The text for GitHub's search by meaning. Quotes or operators would turn that into a search by words."""
        words = (word.lower() if word in ("AND", "OR", "NOT") else word for word in _words(" ".join(self.phrases)))
        return " ".join(_fitting(list(words), MAX_CHARS))

    def _keywords(self, chosen: list[str]) -> str:
        """Outside quotes, GitHub reads a colon or a leading minus as a command."""
        words = [term if _words(term) == [term] else f'"{term}"' for term in self.terms if term in chosen]
        return " ".join(_fitting(words, MAX_CHARS))


def _quoted(phrases: Sequence[str]) -> str:
    """As many of the phrases as fit in a search, each in quotes."""
    quoted: list[str] = []
    for phrase in phrases:
        if words := _fitting(phrase.split(), MAX_CHARS - sum(len(each) + 1 for each in quoted) - 2):
            quoted.append('"{}"'.format(" ".join(words)))
        if len(words) < len(phrase.split()):
            break
    return " ".join(quoted)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:[.'-]\w+)*", text)


def _fitting(words: list[str], room: int) -> list[str]:
    while words and len(" ".join(words)) > room:
        words.pop()
    return words


def _rarity(term: str) -> float:
    """A guess at how rare a term is: identifiers most, then long words, then Python's own exceptions."""
    if re.fullmatch(r"[A-Z][a-z]+Error|\d{1,3}", term):
        return 4.5
    is_identifier = re.search(r"[_.\d]|[a-z][A-Z]|^[A-Z]{3}", term)
    return min(len(term.encode()), 12) + (10 if is_identifier else 0)


def wordings(query: str) -> list[Wording]:
    """The public parts of the query's first errors and of its title, the most telling first. Nothing else is sent."""
    query, vocabulary = excerpt(query), shipped_vocabulary()
    own_names = _own_names(query, vocabulary)
    query = without_setup(query)
    report = read_query(without_asking_around_errors(query))
    errors = report.errors_as_written[:MAX_ERRORS]
    title = fold(query.strip().partition("\n")[0][:TITLE_CHARS]) if report.title else ""
    is_typed = not errors and "\n" not in query.strip() and not _REPORTS.search(title)
    if not _OF_A_LOG.search(title) and (is_typed or _ASKS.search(title)):
        of_title = Wording.of(title, vocabulary, own_names, is_question=True)
        errors = [error for error in errors if error not in title]
    else:
        of_title = Wording.of("" if any(error in title for error in errors) else title, vocabulary, own_names)
    of_errors = [Wording.of(error, vocabulary, own_names) for error in errors]
    return [each for each in dict.fromkeys([*of_errors[:1], of_title, *of_errors[1:]]) if each.terms]
