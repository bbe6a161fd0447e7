"""Drawing plots with Pillow, for front ends that run no scripts.

A picture is a stack of strips, all as wide as the page.
"""

import base64
import io
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from asc_notebook.common.language import LANGUAGE
from asc_notebook.common.messages import tr
from asc_notebook.common.retelling import label_in_english
from asc_notebook.views.core.palette import FAINT, ON_BARS

WIDTH, MARGIN = 900, 14
RIGHT = WIDTH - MARGIN
RULE, WASH = "#e4e6ea", "#eceef0"
_LONGEST_LINE = 300
# Each font has a regular and a bold file. The first are those of Debian, openEuler and other
# Linux systems, then of Windows and macOS.
_CHINESE_FONTS = (
    ("NotoSansCJK-Regular.ttc", "NotoSansCJK-Bold.ttc"),
    ("NotoSansCJKsc-Regular.otf", "NotoSansCJKsc-Bold.otf"),
    ("SourceHanSansCN-Regular.otf", "SourceHanSansCN-Bold.otf"),
    ("wqy-microhei.ttc", "wqy-microhei.ttc"),
    ("wqy-zenhei.ttc", "wqy-zenhei.ttc"),
    ("msyh.ttc", "msyhbd.ttc"),
    ("Hiragino Sans GB.ttc", "Hiragino Sans GB.ttc"),
)
_LATIN_FONTS = (("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"), ("arial.ttf", "arialbd.ttf"))
# Noto's collection begins with its Japanese face, which shapes some characters differently.
_FACES = {"NotoSansCJK-Regular.ttc": 2, "NotoSansCJK-Bold.ttc": 2}
# No font has a glyph for this, so it draws the empty box.
_NO_CHARACTER = "\uffff"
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
    text = _drawable(text)
    while (width := text_width(text, style)) > room and len(text) > 2:
        text = text[: max(1, min(len(text) - 2, int(len(text) * room / width) - 1))] + "…"
    corner = round(x - align * width), round(middle + 0.38 * style.size)
    draw.text(corner, _drawable(text), style.ink, _font(style.size, style.is_bold), anchor="ls")
    return width


@lru_cache(4096)
def text_width(text: str, style: Style = PLAIN) -> float:
    return _font(style.size, style.is_bold).getlength(_drawable(text))


def font_note() -> str:
    """Why a picture is not in the reader's language, if it is not."""
    if LANGUAGE == "en" or _has_chinese_font():
        return ""
    return tr("The picture is labelled in English, since its machine has no Chinese font.")


def _has_chinese_font() -> bool:
    return _has_glyph("算")


def _drawable(text: str) -> str:
    """Our own words fall back on English, and any other missing character on its escape."""
    text = text[:_LONGEST_LINE]
    if not text.isascii() and not _has_chinese_font():
        text = label_in_english(text)
    text = re.sub(r"\s", " ", text).translate(_EVERY_FONT if _font_file(False) else _OWN_FONT)
    return re.sub(r"[^ -~]", lambda c: c[0] if _has_glyph(c[0]) else ascii(c[0])[1:-1], text)


@lru_cache(4096)
def _has_glyph(character: str) -> bool:
    shape, box = (_font(PLAIN.size, False).getmask(c) for c in (character, _NO_CHARACTER))
    return (shape.size, bytes(shape)) != (box.size, bytes(box))


@cache
def _font(size: int, is_bold: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if not (file := _font_file(is_bold) or _font_file(False)):
        return ImageFont.load_default(size)
    return ImageFont.truetype(file, size, _FACES.get(Path(file).name, 0))


@cache
def _font_file(is_bold: bool) -> str | None:
    for names in (*_CHINESE_FONTS, *_LATIN_FONTS):
        try:
            return str(ImageFont.truetype(names[is_bold]).path)
        except OSError:
            continue
    return None
