"""A close reading of one comment: what its phrases mean in their clauses, and how much is left without small talk.

The model chooses the answer. This reading checks what is then claimed of it, and finds the links that a comment gives.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import dropwhile, groupby
from typing import NamedTuple

from kb.answers.phrases import END, MAX_BODY_CHARS, REMEMBERED_COMMENTS, Clauses, Span, ends, heard, joined, terms_in
from kb.text.patterns import lazy

NEGATION_REACH = 2  # words between "not" and what it denies, as in "not at all fixed"; one character in Chinese
FIX_REACH = 6  # words between "fixed" and the change that did it
SUBJECT_REACH = 5  # words between a sentence's subject and "duplicate of"

_SUCCESS = frozenset({"works", "credit", "done", "fix"})
# These count only when stated as a fact, not in a question or after "if".
_CLAIMS = _SUCCESS | {"fails", "found", "verdict", "me_too", "distinct"}
_DENIED = dict.fromkeys(_SUCCESS, "fails") | {"duplicate": "distinct", "see": "related"}  # what a cue means after "not"
_IMPLIES = {"instruction": "advice", "credit": "works", "thanks_for": "thanks"}
_REPORTS = {"works": "works", "done": "works", "fails": "fails", "contrast": "contrast"}
_MODALS = ("should", "would", "might", "may", "该")
_LIMITING = frozenset({"not", "isnt", "arent", "wasnt", "never", "no", "only", "last"})
_TARGETS = ("<ref>", "<pr>", "<commit>", "<release>")

BARE_LINK_WORDS = 12  # amid more, a link that nothing introduces is an aside
WIDE_CHAR_WORDS = 0.5  # a Chinese word has about two characters
# These lengths are in words of substance, as `Reading.substance` counts them.
REMARK = 2  # fewer make a remark such as "Agreed", not an answer
SHORT_ACCOUNT = 3  # "It works now" needs so many more to say how
FULL_ACCOUNT = 10  # from here on, a comment tells something of its own, whatever else it does

HELPFUL = frozenset({"advice", "cause", "verdict", "fix", "found"})
# A clause with one of these tells the asker nothing. After the first kind, neither does the rest of its sentence.
STALLING = frozenset({"request", "promise", "me_too", "notice", "catch_all", "elsewhere", "unsolved"})
_NEVER_HELPFUL = STALLING - {"promise", "me_too"}
_EMPTY = STALLING | {"thanks_for", "housekeeping"}
# The words of any other phrase are small talk.
_CONTENT = (HELPFUL - {"found"}) | {"instruction", "solution", "neutral", "negation"}

# A redirect has too many wordings to list. It is told by which kinds of word meet in a clause, in whatever order.
# The model was not fitted on these patterns, so unlike phrases.toml they can change without a refit.
_OTHER_PARTY = lazy(r"""(?x)
      \b(?:upstream|elsewhere|vendors?|manufacturer|provider|maintainers|authors?|folks|their|them|support\ team
        |(?:customer|technical|contact|email|to)\ support|(?:other|another|that|\w+s)\ (?:repo\w*|tracker))\b
    | against\ (?:the|<code>) | (?:file|report|raise|ask)\ (?:\w+\ ){0,3}(?:at|in|on)\ (?:<url>|<code>)
    | 上游|厂[商家]|官方|客服|作者|他们|那边|对方|技术支持|(?:对应|相应|的)(?:仓库|项目)""")
_MEETING_PLACE = lazy(r"""(?x)
      \b(?:forums?|discord|slack|gitter|irc|zulip|reddit|telegram|stackoverflow|stack\ ?exchange
        |(?:on|at|to|try|use|or)\ stack\ overflow|stack\ overflow(?=\ (?:is|would\ be)\ (?:a\ better|the))
        |segmentfault|mailing\ list|discussions|help\ ?desk|(?:matrix|support|chat|help)\ (?:channel|room|portal|site)s?
        |(?:the|our)\ (?:community|chat)(?!\ (?:edition|version)))\b
    | 论坛|社区(?!版)|讨论区|邮件列表|知乎|工单|(?<!集)群""")
_ASKING = lazy(r"""(?x)
      \b(?:ask(?:ing|ed)?|report(?:ing)?|be\ (?:reported|filed|raised|directed)|contact(?:ing)?|email
        |reach(?:ing)?\ out|(?:talk|speak|check)\ (?:to|with)|take\ (?:it|this|that)\ (?:up|to)
        |(?:open|fil|rais|post|creat|submit|log)(?:e|ing)?
         \ (?:it|this|that|(?:\w+\ ){1,2}(?:issue|bug|ticket|question)))\b
    | (?<![访疑])问(?!题)|咨询|反馈|求助|联系|交流|发个?帖|找(?![不到])|提(?:给|交?一?[个下]?\ ?(?:issue|bug|工单))""")
_GOING = lazy(r"""(?x)
      \b(?:(?:try|use|join|visit)\ (?:the|our|their|stack\w*|github|discord)|head|hop|go\ to|belongs?|better
        |luck|place|suited|appropriate|questions?|help|response)\b
    | 移步|[请去到加来]""")
# The writer did the asking, or cites what was said there.
_NO_REDIRECT = lazy(r"""(?x)
      \b(?:i|we|ive|weve|ill|well)\ (?:(?:have|will|just|already|also|can)\ )*
        (?:ask|report|contact|reach|talk|check|open|fil|rais|post|creat|submit|email)
    | \b(?:found|according|thanks?|thread|answer)\b
    | 参考|帖子 ?<url>|[已我]经?[们在向去给]|感谢""")
_AND_OR = lazy(r"\b(?:and|or)\b|或者|并且")
# Something is set, removed, upgraded or the like.
CHANGE = lazy(r"""(?x)
      \b(?:(?:add|switch|(?:up|down)grad|updat|(?:re|un)?install|remov|delet|chang|replac|(?:dis|en)abl|clear|renam
          |rais|lower|(?:in|de)creas|reduc|restart|reboot|revert|pass|mov|export|edit|bump|clean|wip|purg|patch|creat
          |appl[yi]|cop[yi]|swapp?|pinn?|dropp?|specif[yi]|(?:re|un)?sett?|turned|logg(?=\w+\ out)
          |turn(?=\w*\ (?:\w+\ )?o(?:n|ff)\b))(?:e|ed|ing)?
        |rebuil[dt]\w*|(?:roll|comment|go|went)\w*\ (?:back|out)|ran|run|running|using|used|put|putting|gave)\b
    | [改换删加装关降升调]|设[置为成]|清[理除空掉了]|去掉|注释|重[启新]|回[退滚]|更新|禁用|[开启][启用]|指定|执行|创建
    | 配置|[使后]用""")
# Chinese has one verb for turning a setting off and for closing a thread.
_TURNS_OFF = lazy(r"关[闭掉] ?(?:<quote>|<code>|(?![了啦吧哈])\w\w)|把.{2,20}关[闭掉]")
_OF_THREAD = lazy(r"issue|<ref>|问题|[此该本这]|处理|讨论|[帖贴单]|暂时|如[果有]|提问|重复")


class Link(NamedTuple):
    """A thread, pull request, commit or release that a comment names, and what it says of it."""

    cue: str  # "duplicate", "see" or "fix"
    kind: str  # its placeholder, such as "<ref>"
    written: str
    firm: bool  # neither hedged nor asked


class Reading:
    """What a comment says. Its substance is the words that are not small talk, a question, a request or a promise."""

    def __init__(self, pasted: set[str]) -> None:
        self.cues: set[str] = set()
        self.result: str | None = None  # "works" or "fails"; None when it reports neither, or a mixture
        self.substance = 0.0  # in words
        self.asked = 0.0  # words in questions
        self.helpful = False  # some clause advises, explains or answers
        self.kinds = set(pasted)  # the placeholders in its substance, and "<block>" and "<log>"
        self.telling: list[str] = []  # the clauses that tell or ask something
        self.failed_terms: set[str] = set()  # of the clauses that report a failure
        self.links: list[Link] = []

    @property
    def names_change(self) -> bool:
        return any(map(CHANGE.search, self.telling))

    @property
    def has_code(self) -> bool:
        return "<code>" in self.kinds or "<block>" in self.kinds

    @property
    def says_how(self) -> bool:
        """Whether it holds something to act on, unlike a bare "Solved"."""
        concrete = self.has_code or bool(self.kinds & {"<version>", "<url>", "<pr>", "<commit>"})
        enough = REMARK if self.cues & (HELPFUL - {"found"}) else SHORT_ACCOUNT
        return "fix" in self.cues or concrete or (self.substance >= enough and "by_itself" not in self.cues)

    @property
    def only_sends_away(self) -> bool:
        """Whether it tells the asker to ask somewhere else, and nothing to try."""
        has_more = self.cues & {"instruction", "advice", "fix", "works"} or self.has_code or self.names_change
        return "elsewhere" in self.cues and not has_more and self.substance < 2 * FULL_ACCOUNT

    @cached_property
    def offers(self) -> bool:
        """Whether anything is left beside requests, promises, me-toos, notices, thanks and bare pointers."""
        if "fix" in self.cues:
            return self.result != "fails"
        if self.only_sends_away:
            return False
        if "notice" in self.cues:
            return "advice" in self.cues and self.has_code
        if ("me_too" in self.cues or self.result == "fails") and not self.cues & {"works", "found"}:
            return bool(self.cues & {"instruction", "cause"}) or self.substance >= FULL_ACCOUNT
        stalls = self.cues & STALLING and not self.cues & {*HELPFUL, "works"}
        if stalls or self.cues & {"see", "related", "duplicate"}:
            return self.substance >= (SHORT_ACCOUNT if self.helpful else FULL_ACCOUNT) or "<block>" in self.kinds
        return self.says_how


class _Match(NamedTuple):
    cue: str
    start: int
    end: int


class _Clause(NamedTuple):
    span: Span
    matches: list[_Match]
    asked: bool
    cues: set[str]
    links: list[Link]
    reports: list[str]  # "works", "fails" and "contrast", in order


def read(body: str) -> Reading:
    """The reading of a comment. It is cached and shared between callers, so it must not be changed."""
    return _read(ends(body, MAX_BODY_CHARS))


@lru_cache(REMEMBERED_COMMENTS)
def _read(body: str) -> Reading:
    speech = heard(body)
    text, reading = speech.clauses, Reading(speech.pasted)
    clauses = list(_interpreted_clauses(text))
    for _, sentence in groupby(clauses, key=lambda clause: clause.span.sentence):
        _add_sentence(reading, text, sentence)
    reading.links = [link for clause in clauses for link in clause.links] or _bare_links(reading, text)
    reading.result = _result([report for clause in clauses for report in clause.reports], reading.cues)
    return reading


def _interpreted_clauses(text: Clauses) -> Iterator[_Clause]:
    waiting = [_Match(cue, start, end) for cues, start, end in text.phrases for cue in cues][::-1]
    # Chinese runs statements and a question together with commas, so there the mark covers only its clause.
    questions = {span.sentence for span in text.spans if span.mark == "?" and text.words[span.end - 2].isascii()}
    for span in text.spans:
        matches = []
        while waiting and waiting[-1].start < span.end:
            matches.append(waiting.pop())
        asked = span.sentence in questions or span.mark == "?" or any(match.cue == "question" for match in matches)
        clause = _Clause(span, matches, asked, cues=set(), links=[], reports=[])
        _interpret(clause, text)
        yield clause


def _interpret(clause: _Clause, text: Clauses) -> None:
    """Fill in the clause's cues, links and reports, reading its phrases from left to right."""
    negated_until = -1
    for match in clause.matches:
        if match.cue == "filler":
            continue
        meant = _meaning(clause, text.words, match, negated=match.start <= negated_until)
        if match.cue in ("negation", "distinct"):
            negated_until = match.end + (NEGATION_REACH if text.words[match.start].isascii() else 1)
        if meant is None:
            continue
        cue = _IMPLIES.get(meant.cue, meant.cue)
        if cue in ("duplicate", "see", "fix") and "condition" not in clause.cues:
            clause.links.extend(_links(text, meant, firm=not clause.asked and "hedge" not in clause.cues))
        if cue in _REPORTS:
            clause.reports.append(_REPORTS[cue])
        clause.cues.update((cue, meant.cue))


def _meaning(clause: _Clause, words: Sequence[str], match: _Match, negated: bool) -> _Match | None:
    """What a phrase means after the part of its clause that has been read, or None if it means nothing there."""
    cue = match.cue
    if cue == "solution":
        cue = "unsolved" if clause.asked else "advice"
    if cue in _CLAIMS and (clause.asked or "condition" in clause.cues):
        return None
    if cue == "fix" and _states_a_limit(words, match):
        cue = "verdict"
    elif negated and cue in _DENIED:
        cue = _DENIED[cue]
    elif cue == "works" and words[match.start - 1] in _MODALS:
        cue = "advice"
    elif cue in ("fix", "done") and "promise" in clause.cues:
        return None
    elif cue == "done" and (change := _change_after(words, match.end)):
        return change
    return match if cue == match.cue else match._replace(cue=cue)


def _states_a_limit(words: Sequence[str], match: _Match) -> bool:
    """Whether it is like "not supported in 6.4" or "removed in 4.0", which answers the asker and fixes nothing."""
    verb, before = words[match.start], words[max(0, match.start - NEGATION_REACH - 1) : match.start]
    if verb == "removed":
        return words[match.end - 1] == "<version>"
    return verb in ("supported", "available", "implemented") and not _LIMITING.isdisjoint(before)


def _change_after(words: Sequence[str], start: int) -> _Match | None:
    """The change or version that closely follows a bare "fixed", as in "fixed in torch 2.1"."""
    for at, word in enumerate(words[start : start + FIX_REACH], start):
        if word == END:
            break
        if word in _TARGETS or word == "<version>":
            return _Match("fix", at, at + 1)
    return None


def _links(text: Clauses, match: _Match, firm: bool) -> list[Link]:
    # In "#1 is a duplicate of #2" the subject is not this thread.
    before = text.words[max(0, match.start - SUBJECT_REACH) : match.start]
    from_other_thread = dropwhile(lambda word: word != "<ref>", before)
    if match.cue == "duplicate" and not {"is", "was", "和", "与"}.isdisjoint(from_other_thread):
        return []
    places = [at for at in range(match.start, match.end) if text.words[at] in _TARGETS]
    return [Link(match.cue, text.words[at], text.written[at], firm) for at in places]


def _add_sentence(reading: Reading, text: Clauses, clauses: Iterable[_Clause]) -> None:
    stalling = False
    for clause in clauses:
        inside = slice(clause.span.start + 1, clause.span.end - 1)
        said = joined(text.words[inside])
        cues = _corrected_cues(clause.cues, said)
        helps = not HELPFUL.isdisjoint(cues)
        is_empty = not helps and "works" not in cues and (stalling or not _EMPTY.isdisjoint(cues))
        stalling = is_empty and (stalling or not STALLING.isdisjoint(cues))
        reading.cues |= (cues | {"question"}) if clause.asked else cues
        reading.helpful |= helps
        if "fails" in cues:
            reading.failed_terms |= terms_in(text.written[inside])
        if is_empty:
            continue
        reading.telling.append(said)
        words = _without_small_talk(text, clause)
        narrow = sum(map(str.isascii, words))
        size = narrow + (len(words) - narrow) * WIDE_CHAR_WORDS
        if clause.asked and not helps:
            reading.asked += size
        else:
            reading.substance += size
            reading.kinds.update([word for word in words if word[0] == "<"])


def _corrected_cues(cues: set[str], clause: str) -> set[str]:
    """The cues of a clause's phrases, corrected by what the clause does as a whole."""
    if "关" in clause and _TURNS_OFF.search(clause) and not _OF_THREAD.search(clause):
        cues = cues - {"housekeeping"}
    if "elsewhere" in cues or _sends_away(clause):
        cues = cues - {"elsewhere"} if _advises_first(clause) else cues | {"elsewhere"}
    if cues & _NEVER_HELPFUL or ("promise" in cues and "cause" not in cues):
        cues = cues - HELPFUL - {"instruction"}
    return cues


def _sends_away(clause: str) -> bool:
    """Whether it names somebody else to ask, or another place to go with the question."""
    is_place = _MEETING_PLACE.search(clause)
    if not (is_place or _OTHER_PARTY.search(clause)) or _NO_REDIRECT.search(clause):
        return False
    return bool(_ASKING.search(clause) or (is_place and _GOING.search(clause)))


def _advises_first(clause: str) -> bool:
    """Whether something to try comes before the redirect, as in "downgrade for now and report it to them"."""
    if clause.startswith(("or ", "otherwise ", "或者")):
        return True
    first, *rest = _AND_OR.split(clause, maxsplit=1)
    return bool(rest and (CHANGE.search(first) or "<code>" in first) and not _sends_away(first))


def _without_small_talk(text: Clauses, clause: _Clause) -> list[str]:
    small_talk = {at for match in clause.matches if match.cue not in _CONTENT for at in range(match.start, match.end)}
    return [text.words[at] for at in range(clause.span.start + 1, clause.span.end - 1) if at not in small_talk]


def _bare_links(reading: Reading, text: Clauses) -> list[Link]:
    """A link to a comment, or a comment that is only a link, sends the reader there without saying so."""
    if reading.cues & {"related", "distinct"} or reading.substance > BARE_LINK_WORDS:
        return []
    is_alone = text.words[1:-1] == ["<ref>"]
    refs = [written for word, written in zip(text.words, text.written, strict=False) if word == "<ref>"]
    return [Link("see", "<ref>", written, firm=False) for written in refs if is_alone or "comment-" in written]


def _result(reports: Sequence[str], cues: set[str]) -> str | None:
    """The last report counts: "A failed but B works". "It works on one card but not on two" settles nothing."""
    last = next((report for report in reversed(reports) if report != "contrast"), None)
    if last is None:
        return None
    if last == "fails" and "credit" not in cues:
        return None if "works" in reports else "fails"
    has_reservation = reports[-1] == "contrast" and not cues & {"thanks", "credit", "found", "fix", "besides"}
    return None if has_reservation else "works"
