"""Shapes described as data: for each of REST's fields, where another program keeps it."""

import html
from collections.abc import Mapping
from typing import Any

from kb.sources.shapes.values import Record, part, text

# REST's name -> dotted paths, the best first. ":html" marks a text in HTML, ":escaped" one with HTML's entities.
Fields = Mapping[str, str]


def _value(record: Record, place: str) -> Any:
    path, _, form = place.partition(":")
    *parents, name = path.split(".")
    value = part(record, *parents).get(name)
    if form == "html" and value:
        from kb.sources.shapes.html_text import from_html

        return from_html(text(value) or "")
    return html.unescape(text(value) or "") if form else value


def to_rest(record: Record, fields: Fields) -> dict[str, Any]:
    found = {name: (_value(record, place) for place in places.split()) for name, places in fields.items()}
    return {name: next((each for each in values if each not in (None, "")), None) for name, values in found.items()}
