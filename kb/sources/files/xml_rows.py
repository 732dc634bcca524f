"""The records of an XML dump: Stack Exchange's rows, and Bugzilla's bugs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kb.display.catalogue import say
from kb.sources.files.streams import FileError, open_bytes

_REPEATED = ("long_desc", "keywords")


def _fields(element: Any) -> dict[str, Any]:
    record: dict[str, Any] = dict(element.attrib)
    for child in element.iterchildren("{*}*"):
        value = _fields(child) if child.find("*") is not None else child.text
        if child.tag in _REPEATED:
            record.setdefault(child.tag, []).append(value)
        else:
            record[child.tag] = value
    return record


def xml_rows(path: Path) -> Iterator[tuple[int, Any]]:
    """Each record with its line, and with the attributes of the root, where Bugzilla gives its address."""
    from lxml import etree

    with open_bytes(path) as file:
        try:
            for _, element in etree.iterparse(file, tag=("row", "bug"), resolve_entities=False):
                if (root := element.getparent()) is not None:
                    yield element.sourceline, dict(root.attrib) | _fields(element)
                    element.clear()
                    del root[: root.index(element)]
        except etree.XMLSyntaxError as error:
            raise FileError(say("is not valid XML ({error}); copy or export it again.", error=error.msg)) from None
