"""How a search's hits look on the command line."""

from collections.abc import Sequence

from kb.cli.language import local
from kb.cli.terminal import Screen, tell
from kb.cli.threads import LINE_CHARS, Size, day, ending, print_answer, print_facts, print_links
from kb.display import words
from kb.display.catalogue import say
from kb.display.printable import one_line
from kb.results import Hit, Hits
from kb.starter.searching import is_example

# How much of an answer stands in a list of hits; `kb show` prints all of it.
LONG: Size = (2000, 25)
MEDIUM: Size = (600, 8)
SHORT: Size = (300, 4)


def _print_details(screen: Screen, hit: Hit, indent: str) -> None:
    if hit.snippet and hit.snippet != hit.title:
        screen.spans([(say("Matched: "), "quiet"), (one_line(hit.snippet, LINE_CHARS), "")], indent)
    if hit.versions:
        screen.line(say("Reported with {versions}", versions=", ".join(hit.versions)), "quiet", indent)
    if hit.duplicates:
        screen.line(say("Also reported as {threads}", threads=", ".join(hit.duplicates)), "quiet", indent)


def _print_hit(screen: Screen, rank: int, hit: Hit, *, example: bool, explain: bool, brief: bool) -> None:
    label = f"{rank}. "
    indent = " " * len(label)
    screen.spans([(one_line(hit.title or hit.id, LINE_CHARS), "strong")], indent, label=(label, "strong"))
    if example:
        print_facts(screen, [(hit.id, ""), (words.WORDS["example"], "note")], indent)
    else:
        grade = f"{local(words.GRADES[hit.grade])} ({min(hit.confidence, 0.99):.0%})"
        facts = [(hit.id, ""), ending(hit), (grade, "good" if hit.confident else "note"), day(hit.created_at)]
        print_facts(screen, facts, indent)
    print_links(screen, hit, indent)
    if not brief:
        _print_details(screen, hit, indent)
    for caution in words.cautions(hit.differences, hit.version_note):
        screen.line(caution, "note", indent)
    if explain and hit.signals is not None:
        signals = sorted(hit.signals.items(), key=lambda signal: -abs(signal[1]))
        listed = ", ".join(f"{name} {value:+.2f}" for name, value in signals)
        screen.line(say("Signals: {signals}", signals=listed), "quiet", indent)
    if hit.answer:
        more, less = (MEDIUM, SHORT) if brief else (LONG, MEDIUM)
        leads = rank == 1 or (hit.confident and not brief)
        print_answer(screen, hit.answer, hit.id, indent, more if leads else less)


def _print_query(screen: Screen, errors: Sequence[str], explain: bool) -> None:
    if errors:
        screen.spans([(say("Searched for: "), "quiet"), (one_line(errors[0], LINE_CHARS), "")])
    if explain and not errors:
        screen.line(say("No error line was found in the query, so its words were searched for."), "quiet")
    for line in errors[1:] if explain else ():
        screen.spans([(say("Also found: "), "quiet"), (one_line(line, LINE_CHARS), "")])


def _print_notes(hits: Hits, shown: Sequence[Hit], loose: bool) -> None:
    """The verdict first. The library's speaks of all its hits, so it holds only while some of them are shown."""
    codes = {note.code for note in hits.notes}
    real = [hit for hit in hits if not is_example(hit, hits)]
    if any(hit in shown for hit in real):
        verdicts = [note.message for note in hits.notes if note.code == "no_confident_match"]
    elif "known_but_open" in codes:
        verdicts = [say("No match among the resolved threads.")]
    elif shown and "examples" in codes:
        verdicts = [say("No match in this home, but a built-in example fits.")]
    elif real and not loose:
        verdicts = [say("No match. --loose shows the nearest threads.")]
    else:
        verdicts = [] if shown and "starter" in codes else [say("No match.")]
    spoken_for = {"no_confident_match"} | ({"examples"} if any(hit not in real for hit in shown) else set())
    for message in [*verdicts, *(note.message for note in hits.notes if note.code not in spoken_for)]:
        tell(message, "note")


def print_hits(screen: Screen, hits: Hits, k: int, *, loose: bool, explain: bool, brief: bool = False) -> None:
    """What was searched for, the notes on standard error, then at most `k` hits."""
    shown = (hits if loose else hits.at_least("related"))[:k]
    _print_query(screen, hits.error or (), explain)
    _print_notes(hits, shown, loose)
    for rank, hit in enumerate(shown, 1):
        if rank > 1 or hits.notes or hits.error or explain:
            screen.line()
        _print_hit(screen, rank, hit, example=is_example(hit, hits), explain=explain, brief=brief)
