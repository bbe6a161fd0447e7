"""Drawing plots with Pillow, for front ends that run no scripts.

A picture is a stack of strips, all as wide as the page.
"""

import base64
import io
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from asc_notebook.views.core.palette import FAINT, ON_BARS

WIDTH, MARGIN = 900, 14
RIGHT = WIDTH - MARGIN
RULE, WASH = "#e4e6ea", "#eceef0"
_LONGEST_LINE = 300
# Each font has a regular and a bold file. The first two fonts have Chinese characters.
_FONT_FILES = (
    ("NotoSansCJK-Regular.ttc", "NotoSansCJK-Bold.ttc"),
    ("wqy-microhei.ttc", "wqy-microhei.ttc"),
    ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"),
    ("arial.ttf", "arialbd.ttf"),
)
# Chinese fonts set an ellipsis at mid-height.
_EVERY_FONT = str.maketrans({"…": "...", "⏎": "¶"})
# Pillow's own font, the last resort, has little more than ASCII.
_OWN_FONT = _EVERY_FONT | str.maketrans({"µ": "u", "×": "x", "→": "->", "←": "<-", "–": "-"})


class Style(NamedTuple):
    size: int = 12
    ink: str | tuple[int, ...] = ON_BARS
    is_bold: bool = False


PLAIN, BOLD = Style(), Style(is_bold=True)
NOTE, ON_BAR = Style(11, FAINT), Style(11)


def png_base64(image: Image.Image) -> str:
    file = io.BytesIO()
    image = image.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    # Quantizing has averaged the paper with the palest ink.
    image.putpalette([255 if level > 250 else level for level in image.getpalette() or ()])
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def canvas(height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = gap(height)
    return image, ImageDraw.Draw(image, "RGBA")


def gap(height: int) -> Image.Image:
    return Image.new("RGB", (WIDTH, height), "white")


def stacked(strips: Sequence[Image.Image]) -> Image.Image:
    whole, top = gap(sum(strip.height for strip in strips)), 0
    for strip in strips:
        whole.paste(strip, (0, top))
        top += strip.height
    return whole


def legend(
    draw: ImageDraw.ImageDraw, left: float, middle: float, label: str, color: str | tuple[int, ...]
) -> float:
    """Draw one entry, and return where the next one starts."""
    draw.rounded_rectangle((left, middle - 4, left + 8, middle + 4), 2, color)
    return left + 30 + write(draw, left + 14, middle, label, room=RIGHT - left - 14)


def write(
    draw: ImageDraw.ImageDraw,
    x: float,
    middle: float,
    text: str,
    style: Style = PLAIN,
    room: float = WIDTH,
    align: float = 0,
) -> float:
    """Draw one line, cut to fit the room, and return its width.

    `align` is the share of the line's width that lies left of `x`.
    """
    text = text[:_LONGEST_LINE]
    while (width := text_width(text, style)) > room and len(text) > 2:
        text = text[: max(1, min(len(text) - 2, int(len(text) * room / width) - 1))] + "…"
    corner = round(x - align * width), round(middle + 0.38 * style.size)
    draw.text(corner, _drawable(text), style.ink, _font(style.size, style.is_bold), anchor="ls")
    return width


@lru_cache(4096)
def text_width(text: str, style: Style = PLAIN) -> float:
    return _font(style.size, style.is_bold).getlength(_drawable(text[:_LONGEST_LINE]))


def _drawable(text: str) -> str:
    return re.sub(r"\s", " ", text).translate(_EVERY_FONT if _font_file(False) else _OWN_FONT)


@cache
def _font(size: int, is_bold: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    file = _font_file(is_bold) or _font_file(False)
    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)


@cache
def _font_file(is_bold: bool) -> str | None:
    for names in _FONT_FILES:
        try:
            return str(ImageFont.truetype(names[is_bold]).path)
        except OSError:
            continue
    return None
