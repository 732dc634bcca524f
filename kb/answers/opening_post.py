"""Finds a fix that the asker tells in the opening post, with a mark such as "EDIT" or without one."""

import re

from kb.answers.cues import CHANGE, REMARK, read
from kb.answers.phrases import MAX_BODY_CHARS, ends, heard, joined
from kb.text.patterns import lazy
from kb.text.replies import own_words, without_code
from kb.threads import Thread

MAX_SECTIONS = 5  # edits that are looked at, from the last one back
MAX_SENTENCES = 30  # that are looked at, from the last one back
MAX_CURE_CHARS = 300  # a longer sentence is an argument or a line of a log
MAX_STORY_CHARS = 220  # in a longer sentence, a deed and a good end are seldom cause and effect
VERDICT_CHARS = 500  # an edit that brings the fix says so at its start
LEAD_CHARS = 600  # how far before a fix its code block may begin

# These patterns search the post as it is written, with each character of a code block replaced by "\0".
_MARKER = lazy(r"""(?xi)\n[\ #*_\[(【=-]{0,8}+(?:
      (?P<edit>edit(?:ed)?|upd(?:ate)?|更新|编辑|补充|后续)\ ?\d?\ ?(?:\([^)\n]{1,30}\))?
    | (?P<solved>(?:re)?solved|(?:问题)?已经?解决了?|(?:问题)?解决了)
    | (?P<solution>solution|解决(?:方法|办法|方案))
    )[\ *_]{0,3}(?:[:：\]】)!！，,。.]|\ -|(?=\n))""")
_SOLVED_TITLE = lazy(r"(?i)[\[(](?:re)?solved[\])]|solved:|已经?解决")
_SPEAKS_OF_FIX = lazy("(?i)fix|solv|solution|workaround|解决|搞定")
_SENTENCE = lazy(r"[^\s\0](?:[^\n\0.!?。！？]|[.!?](?=[^\s\0]))*+[.!?。！？]?")
_INTRODUCED = lazy(r"\s*(?:\0+\n|(?:.+\n?){1,10})")  # what follows a colon: a code block or a paragraph
_INTRODUCING = lazy(r"[^\n\0]{1,300}\s{1,4}\0+\s{1,4}\Z")  # a line and its code block
_PARAGRAPH_END = lazy(r"[^\s*_:：]\ {0,4}\n{2,4}(?=[^\s\0])")  # a code block stays with the paragraph before it
_NO_CURE = frozenset({"question", "unsolved", "by_itself", "promise", "request"})

# These search a sentence as `joined` gives it. A cure is told by which kinds of word meet there, in whatever order.
_TROUBLE = r"(?:problem|issue|error|crash|warning|hang|failure|bug|leak|freeze|flicker|timeout|segfault)(?:e?s|ing)?"
_TROUBLE_ENDS = lazy(rf"""(?x)
      \b(?:{_TROUBLE}\ (?:(?!not\b|never|will|be\b|\w+snt)\w+\ ){{0,2}}
          (?:away|gone|disappear\w*|vanish\w*|stop(?:s|ped)|(?:re)?solved|no\ longer)
        | (?:no\ (?:more|longer)|rid\ of|stop(?:s|ped)|avoid(?:s|ed)|eliminate[sd])\ (?:\w+\ ){{0,2}}{_TROUBLE}
        | (?:went|goes|go)\ away
        | (?:fixe[sd]|(?:re)?solve[sd]|cure[sd]|sort(?:s|ed)|clear(?:s|ed))
          \ (?:it|this|that|things|everything|by|(?:the|my)\ {_TROUBLE})
        | (?:fixed|(?:re)?solved)\ (?:the|my) | did\ the\ (?:trick|job) | (?<!i\ )did\ it
        | what\ (?:\w+\ )?(?:helped|worked) | took\ care\ of | helped(?=\ [.,])
        | (?:fixed|(?:re)?solved)\ (?:\w+\ ){{1,3}}by
        | (?:(?:i|we)\ (?:got|work|worked)|(?:able|managed)\ to\ (?:get|work))\ (?:around|past)
        | (?:havent|hasnt|not|never)\ (?:seen|had|crashed|happened|failed)\ (?:\w+\ ){{0,3}}since | back\ to\ normal
        | got\ (?:it|this|things|everything|\w+(?=\ \w+\ (?:by|after)))\ (?:working|running|to\ work)
        | (?:ma(?:de|kes)|lets?)\ (?:\w+\ ){{1,3}}(?:work|succeed|pass)
        | now\ (?:it|everything)\ (?:start|run|build|load|compile|connect|complete|boot|passe)s(?=\ [.,]))\b
    | [就后才便][^,.不没]{{0,4}}(?:好了|可以了|行了|成功了|没问题|没事了|ok)|[就才便](?:能|可以)?(?:正常|成功)
    | 后正常\ [.,]|就(?:能|可以)[^,.]{{1,8}}了|即可(?=\ [.,]|解决|正常|恢复)|搞定|解决了|[后可已题]解决
    | (?:一切|恢复)正常|正常了|现在(?:可以|能)[^,.]{{0,6}}了|[就后](?:通?过|恢复|顺利)|绕过去?了
    | 不再?(?:报错|崩溃|闪退|卡)了|不再(?:报|崩|闪退|卡)
    | (?:问题|错误?|警告|乱码|异常)[就也都]?(?:消失|没有?了|不见了)""")
_NAMES_REMEDY = lazy(r"""(?x)
      \b(?:(?:my|our|the|a)\ (?:current\ |temporary\ )?workaround(?!\ (?:attempt|for\ known))
        |(?:the|my)\ (?:fix|solution|trick|cure)\ (?:for\ me\ )?(?:was|is\ to))\b
    | (?:解决|规避)(?:办法|方法|方案)(?:是|就是|:)""")
_GOES_WELL = lazy(r"""(?x)
    \b(?:work(?:s|ed)|(?:is|its|are|been|started)\ working|succeed(?:s|ed)|fine|normal(?:ly)?|stable|smoothly
      |(?:go|goes|went)\ through|complete[sd]|finishe[sd]|passe[sd](?=\ [.,])|as\ expected
      |all\ (?:is\ |was\ )?(?:good|well)|(?:start|run|load|boot|build|connect)s\ again
      |\w+(?:s|ed)\ (?:correctly|properly|successfully)(?=\ (?:[.,]|now|again))
      |without\ (?:any\ |an?\ )?(?:problem|issue|error|hitch)s?)\b""")
_THEREAFTER = lazy(r"""(?x)
      \b(?:now|after|afterwards|once|since|then|again|finally|in\ the\ end)\b
    | \b(?:set|(?!install|us|tri)\w+ed)\ [^.]*\ and\ (?:it|that|everything)\b""")
_DEED = lazy(r"""(?x)
    \b(?:(?:i|we)\ (?:\w+\ )?(?:(?!follow|opened|noticed|tried)\w{2,}ed|set|ran|put|rebuilt|gave|took|made|had\ to)
      |(?:^\ ?|\.\ |after\ |by\ |once\ )(?!\w*thing|during|install|follow|building|compiling|running)\w{2,}ing
      |(?:^\ ?|\.\ )(?:add|chang|remov|switch|delet)ed)\b""")
_GOES_WRONG = lazy(r"\b(?:but|except|however|until|before|previous\w*|crash\w*|fail\w*|error)\b")
_WISH = lazy(r"expect|if\b|希望|期[望待]|预期|如果")
_UNREAL = lazy(r"""(?x)
      \b(?:would|could|should|might|may|will|hope\w*|expect(?!ed\ [.,])\w*|want|need\ to|tr(?:y|ied|ying)|says?|said
        |suggest\w*|suppos\w*|if|unless|whether|not|never|cant|cannot|\w+nt(?<![aeiour]nt)|dont|wont|nothing|neither
        |none)\b
    | 希望|期[望待]|预期|应该|能否|是否|如果|建议|据说|尝试|无法|没[有能]?(?:解决|用|效)
    | [不未][能会]?(?:正常|成功|解决)""")
_RELAPSE = lazy(r"""(?x)
      \b(?:(?:c[ao]mes?|is|its)\ back|returned|returns\ after|reappear\w*
        |for\ (?:an?|a\ few)\ (?:while|hour|day|minute)s?
        |(?:but|however|then)\b[^.]{0,60}
         \b(?:fail|crash|hang|break|broke|error|still|cannot|cant|unable|not\ found|(?:does|did)\ ?no?t\ \.)\w*)
    | 又(?:出现|报|不|崩|卡|开始)|一会|仍然|依[然旧]
    | (?:但|可是|不过|然而)[^.]{0,20}(?:报错|失败|不行|崩溃|闪退|无法|没有?.{0,4}效果)""")


def edited_fix(thread: Thread) -> str | None:
    """The part of the opening post, after a mark such as "EDIT", that says how its author solved the problem."""
    body = "\n" + ends(thread.body, MAX_BODY_CHARS * 5)
    if not _MARKER.search(body):
        return None
    prose, end = without_code(body, "\0"), len(body)
    for marker in reversed(list(_MARKER.finditer(prose))[-MAX_SECTIONS:]):
        section = body[marker.start() : end]
        # An edit at the very top is followed by the question itself.
        if not prose[: marker.start()].strip() and (gap := _PARAGRAPH_END.search(prose, marker.end(), end)):
            section = body[: gap.end()]
        text = (section if marker["solved"] else section[len(marker[0]) :])[:VERDICT_CHARS]
        if read(text).result == "fails" or "unsolved" in read(text).cues:
            return None
        if _gives_fix(thread, text, is_heading=bool(marker["solution"])):
            return own_words(section)
        if not marker["solution"]:
            end = marker.start()
    return None


def _gives_fix(thread: Thread, text: str, is_heading: bool) -> bool:
    """Whether an edit brings a fix. Most add details of the problem, and a "Solution" heading may hold a proposal."""
    reading = read(text)
    cues, speaks_of_fix = reading.cues, bool(_SPEAKS_OF_FIX.search(text))
    if not reading.has_code and not ((reading.helpful or "<version>" in reading.kinds) and reading.substance >= REMARK):
        return False
    closed_alone = thread.author and thread.closed_by == thread.author and not thread.comments and not thread.fix_url
    if _SOLVED_TITLE.search(thread.title) or (is_heading and closed_alone):
        return True
    if reading.result == "works":
        return speaks_of_fix or ("advice" in cues and not cues & {"question", "fails", "contrast"})
    is_concrete = "instruction" in cues or ("advice" in cues and reading.has_code)
    claims = "fix" in cues or ("found" in cues and "negation" not in cues) or (speaks_of_fix and is_concrete)
    return claims and not is_heading and not cues & {"question", "fails"}


def told_fix(thread: Thread) -> str | None:
    """The paragraph of the opening post that says, with no mark such as "EDIT", what made the problem go away.

    It names a change and a good end, and does not go on to say that the trouble is still there.
    """
    body = ends(thread.body, MAX_BODY_CHARS)
    prose = without_code(body, "\0")
    sentences = list(_SENTENCE.finditer(prose))[-MAX_SENTENCES:]
    texts = [joined(heard(each[0]).words) for each in sentences]
    for sentence, text, previous in reversed(list(zip(sentences, texts, ["", *texts], strict=False))):
        if len(sentence[0]) >= MAX_CURE_CHARS or not _tells_cure(text, previous) or read(sentence[0]).cues & _NO_CURE:
            continue
        start, end = prose.rfind("\n", 0, sentence.start()) + 1, (prose + "\n").index("\n", sentence.end())
        is_own_prose = not prose[start:end].lstrip().startswith((">", "#", "- ["))
        if not is_own_prose or _is_undone(sentence[0], prose[sentence.end() : end]):
            continue
        start, end = _with_code_block(prose, start, end)
        told = read(body[start:end])
        story = f"{previous} {text}" if sentence.start() > start else text
        is_concrete = "<code>" in story or (told.has_code and "\n" in body[start:end])
        if is_concrete or (CHANGE.search(story) and told.substance >= REMARK):
            return own_words(body[start:end])
    return None


def _tells_cure(sentence: str, previous: str) -> bool:
    """Whether the sentence states as a fact that the trouble ended, or what the remedy is."""
    cure = _TROUBLE_ENDS.search(sentence) or _NAMES_REMEDY.search(sentence) or _success_after_deed(sentence, previous)
    if not cure or _WISH.match(sentence):
        return False
    start_of_clause = re.split("[,.]", sentence[: cure.start()])[-1]
    return not _UNREAL.search(start_of_clause)


def _success_after_deed(sentence: str, previous: str) -> re.Match[str] | None:
    """The words that say that it goes well, if they follow from something that the writer did.

    In a report, a plain "works" mostly tells where the problem does not occur, so it counts only after a deed,
    here or in the previous sentence, and with a word such as "now".
    """
    lead = f"{previous} " if len(previous + sentence) < MAX_STORY_CHARS else ""
    if len(lead + sentence) >= MAX_STORY_CHARS or not _THEREAFTER.search(sentence):
        return None
    success = _GOES_WELL.search(sentence)
    if success and _DEED.search(lead + sentence[: success.start()]):
        return None if _GOES_WRONG.search(sentence[success.end() :]) else success
    return None


def _is_undone(cure: str, rest_of_line: str) -> bool:
    """Whether the line goes on to say that the cure did not hold."""
    whole = cure + rest_of_line
    has_relapse = _RELAPSE.search(joined(heard(whole).words))
    return bool(has_relapse) or "fails" in read(rest_of_line).cues or read(whole).result == "fails"


def _with_code_block(prose: str, start: int, end: int) -> tuple[int, int]:
    """The line's start and end, widened to a code block that it introduces or goes on from."""
    if prose[start:end].rstrip().endswith((":", "：")) and (block := _INTRODUCED.match(prose, end)):
        return start, block.end()
    lead = _INTRODUCING.search(prose[max(0, start - LEAD_CHARS) : start])
    if lead and (prose[start].islower() or read(lead[0].partition("\0")[0]).helpful):
        return start - len(lead[0]), end
    return start, end
