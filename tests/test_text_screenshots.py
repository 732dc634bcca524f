"""Reading an error in a screenshot, with the real models."""

import io
import sys

import pytest

from kb.errors import InputError
from kb.text import screenshot
from kb.text.decoding import query_text
from kb.text.report import read_query

pytest.importorskip("rapidocr")
from PIL import Image, ImageDraw, ImageFont

LINES = ["Traceback (most recent call last):", "    load(path)", "ValueError: the archive is empty"]


def saved(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


@pytest.mark.slow
def test_a_terminals_traceback_is_read():
    image = Image.new("RGB", (520, 140), "black")
    ImageDraw.Draw(image).multiline_text((12, 12), "\n".join(LINES), "white", ImageFont.load_default(26), spacing=14)
    assert read_query(query_text(saved(image), "shot.png")).errors == [LINES[-1]]


def test_an_image_past_the_limit_is_refused_before_it_is_read():
    with pytest.raises(InputError, match=r"shot\.png is too large.*25 million"):
        query_text(saved(Image.new("1", (6000, 5000))), "shot.png")


def test_a_damaged_image_is_named():
    with pytest.raises(InputError, match=r"shot\.png is a damaged image"):
        query_text(saved(Image.new("RGB", (99, 99)))[:50], "shot.png")


def test_without_the_extra_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(InputError, match=r"pip install.*\[ocr\]"):
        screenshot.read_screenshot(b"\x89PNG\r\n", "shot.png")
