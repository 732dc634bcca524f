"""Reading the text in a screenshot, on this machine, with the models that RapidOCR ships."""

import io
import re
import threading
import warnings
from functools import cache
from typing import Any

from kb.errors import InputError
from kb.language import say

MAX_IMAGE_BYTES = 20_000_000
MAX_IMAGE_PIXELS = 25_000_000  # A 6K screen has 20 million.
# The engine enlarges an image until its short side is long enough, which for a thin strip takes gigabytes.
_MIN_SIDE, _MAX_RATIO = 8, 200  # Past these, a strip cannot hold a line of text.
_PADDED_RATIO = 8  # A thinner strip is given margins.

_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*", re.DOTALL)
_LOCK = threading.Lock()  # The engine keeps a call's settings on itself.


def is_image(data: bytes) -> bool:
    return _IMAGE.match(data) is not None


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_cls": False,  # Screenshots are upright, and this step sometimes turns lines round wrongly.
            "Global.max_side_len": 4000,
            "Det.limit_side_len": 192,  # By default a cropped strip is enlarged to 736 pixels high, which is slow.
        }
    )


def _too_large(name: str) -> InputError:
    return InputError(
        say(
            "{name} is too large: an image may have {size} MB and {pixels} million pixels; crop it to the error.",
            name=name,
            size=MAX_IMAGE_BYTES // 10**6,
            pixels=MAX_IMAGE_PIXELS // 10**6,
        )
    )


def _no_text(name: str) -> InputError:
    return InputError(say("No text was found in the image {name}; paste the error as text instead.", name=name))


def _as_shown(image: Any) -> Any:
    """The image as a viewer shows it: upright, with eight bits a colour, and on a margin if it is a strip."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # `convert` would clip the values, and leave a white page
        image = image.convert("F")
        brightest = image.getextrema()[1] or 1
        image = image.point(lambda value: value * (255 / brightest))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    shortest = max(image.size) // _PADDED_RATIO
    margins = tuple(max(shortest - side, 0) // 2 for side in image.size)
    return ImageOps.expand(image, margins, image.getpixel((0, 0))) if any(margins) else image


def _opened(data: bytes, name: str) -> Any:
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data))
        short, long = sorted(image.size)
        if short < _MIN_SIDE or long > _MAX_RATIO * short:
            raise _no_text(name)
        if long * max(short, long // _PADDED_RATIO) > MAX_IMAGE_PIXELS:
            raise _too_large(name)
        return _as_shown(image)
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(say("{name} is a damaged image; take the screenshot again.", name=name)) from None


def _rows(boxes: Any, texts: Any) -> list[str]:
    """The pieces of text as lines: wide gaps split one line into several pieces."""
    rows: list[list[tuple[float, str]]] = []
    bottom = float("-inf")
    for box, text in sorted(zip(boxes, texts, strict=True), key=lambda piece: piece[0][:, 1].mean()):
        if box[:, 1].mean() > bottom:
            rows.append([])
            bottom = box[:, 1].max()
        rows[-1].append((box[:, 0].min(), text))
    return [" ".join(text for _, text in sorted(row)) for row in rows]


def read_screenshot(data: bytes, name: str) -> str:
    """The lines of text in an image. `name` says in messages where it came from."""
    if len(data) > MAX_IMAGE_BYTES:
        raise _too_large(name)
    try:
        image = _opened(data, name)
        with _LOCK:
            found = _engine()(image)
    except ImportError:
        message = say(
            '{name} is an image, which needs the `ocr` extra; run `pip install ".[ocr]"` in a checkout of kb, '
            "or `pip install rapidocr`.",
            name=name,
        )
        raise InputError(message) from None
    if not getattr(found, "txts", None):
        raise _no_text(name)
    return "\n".join(_rows(found.boxes, found.txts))
