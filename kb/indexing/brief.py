"""What the index keeps of each report in words, so that a search can compare errors without reading threads."""

import json
from dataclasses import astuple, dataclass
from typing import Self

from kb.text.report import Report
from kb.text.versions import versions_in

_ERRORS, _FRAMES, _LINE_CHARS = 4, 6, 300


@dataclass(frozen=True)
class Brief:
    """The texts are normalised."""

    title: str = ""
    errors: tuple[str, ...] = ()  # the most telling first
    frames: tuple[str, ...] = ()  # the innermost first
    versions: tuple[str, ...] = ()

    @classmethod
    def of(cls, report: Report, text: str) -> Self:
        errors = tuple(error[:_LINE_CHARS] for error in report.errors[:_ERRORS])
        frames = tuple(frame[:_LINE_CHARS] for frame in report.frames[:_FRAMES])
        return cls(report.title[:_LINE_CHARS], errors, frames, versions_in(text))

    def to_bytes(self) -> bytes:
        return json.dumps(astuple(self), ensure_ascii=False, separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        title, *lists = json.loads(data) if data else [""]
        return cls(title, *map(tuple, lists))
