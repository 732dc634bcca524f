"""Putting a log's stack frames in the order in which they tell one failure from another."""

from collections.abc import Iterator
from dataclasses import dataclass

from kb.text.lines import Line
from kb.text.scorer import Choice

_MAX_GAP = 12  # a notebook shows this many lines of source between two frames


@dataclass
class _Stack:
    start: int
    end: int
    frames: list[str]
    is_outermost_first: bool


def _stacks(lines: list[Line], errors: set[int]) -> list[_Stack]:
    stacks: list[_Stack] = []
    is_open = False
    order = ""
    for place, line in enumerate(lines):
        if line.frame is None:
            if "most recent call" in line.text:
                order, is_open = line.text, False
            is_open = is_open and place not in errors and place - stacks[-1].end < _MAX_GAP
            continue
        is_python = ".py" in line.frame or 'File "' in line.text
        is_reversed = "call first" not in order if is_python else "call last" in order
        if not is_open or stacks[-1].is_outermost_first != is_reversed:
            stacks.append(_Stack(place, place, [], is_reversed))
        stacks[-1].frames.append(line.frame)
        stacks[-1].end, is_open = place, True
    return stacks


def innermost_first(lines: list[Line], choice: Choice) -> Iterator[str]:
    """The stack of the first error leads. A launcher's own traceback is left out."""
    main = choice.errors[0].place if choice.errors else 0
    wrappers = {each.place for each in choice.wrappers}

    def distance(stack: _Stack) -> tuple[bool, int]:
        # Python prints the error below its stack; the others print it above.
        gap = main - stack.end if stack.is_outermost_first else stack.start - main
        return gap < 0, abs(gap)

    stacks = sorted(_stacks(lines, wrappers | {each.place for each in choice.errors}), key=distance)
    for rank, stack in enumerate(stacks):
        is_wrappers = stack.is_outermost_first and wrappers.intersection(range(stack.end, stack.end + 4))
        if not (is_wrappers and (rank or stack.start > main)):
            yield from reversed(stack.frames) if stack.is_outermost_first else stack.frames
