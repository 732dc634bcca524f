"""What is never shown as an answer, whatever it would score: requests, me-toos, promises, thanks and notices."""

from kb.answers.reading import HELPFUL, Reading

# Lengths, in words of substance.
REMARK = 2  # fewer make a remark such as "Agreed", not an answer
SHORT_ACCOUNT = 3  # "It works now" needs so many more to say how
FULL_ACCOUNT = 10
EXPLANATION = 20  # so many before a promise or a request may explain the problem in words that no list has
PASTED_LOG = 100  # a me-too this long is a log, and the cues in it are the program's

_NO_HELP = frozenset({"request", "promise", "me_too", "unsolved", "catch_all", "duplicate"})


def could_answer(reading: Reading, by_asker: bool = False) -> bool:
    cues = reading.cues
    if "fix" in cues:
        return reading.result != "fails"
    if _is_filed_away(reading) or (by_asker and _is_still_asking(reading)):
        return False
    if "me_too" in cues and not cues & {"works", "found"}:
        return bool(cues & {"instruction", "cause"}) and REMARK <= reading.substance <= PASTED_LOG
    if cues & _NO_HELP and not cues & (HELPFUL | {"works"}):
        return not by_asker and "unsolved" not in cues and reading.substance >= EXPLANATION
    if reading.has_code or reading.kinds & {"<url>", "<pr>", "<commit>"}:
        return True
    if "see" in cues or ("<ref>" in reading.kinds and not reading.helpful):
        return reading.substance >= (SHORT_ACCOUNT if reading.helpful > 1 or "verdict" in cues else FULL_ACCOUNT)
    is_report = cues & {"works", "done", "found", "thanks", "fails"} and not cues & {"advice", "cause", "verdict"}
    return reading.substance >= (SHORT_ACCOUNT if is_report else REMARK)


def _is_filed_away(reading: Reading) -> bool:
    cues = reading.cues
    if "notice" in cues:
        return not ("advice" in cues and reading.has_code)
    return "catch_all" in cues and not cues & {"advice", "cause"} and reading.substance < FULL_ACCOUNT


def _is_still_asking(reading: Reading) -> bool:
    if reading.result == "fails":
        return True
    tells = reading.cues & (HELPFUL | {"works", "done"})
    return not tells and ("question" in reading.cues or not reading.has_code)


def is_probe(reading: Reading) -> bool:
    """A question such as "Is the cable plugged in?", which is the answer if the asker then says that it works."""
    return reading.asked >= REMARK and not reading.cues & _NO_HELP
