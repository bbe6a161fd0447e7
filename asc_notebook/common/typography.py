"""Text as it is set: a Chinese character takes two columns, and Chinese has marks of its own."""

import re
import textwrap
import unicodedata
from bisect import bisect_right
from itertools import accumulate

from asc_notebook.common.language import LANGUAGE

COMMA, COLON, SEMICOLON = ("，", "：", "；") if LANGUAGE == "zh" else (", ", ": ", "; ")
_BRACKETED = "{}（{}）" if LANGUAGE == "zh" else "{} ({})"
# Chinese has another comma for lists.
LIST_COMMA = "、" if LANGUAGE == "zh" else ", "
_OPENING, _CLOSING = "（“‘《", "，。、：；！？）”’》,.;:)"
_WIDE = r"\u3000-\u9fff\uff00-\uffef"
# A line may end between any two Chinese characters, but not inside a word, code or brackets.
_PIECE = rf" *[{_OPENING}]*(?:`+[^`]+`+|\[[^]]*\]|'[^']*'|[^ {_WIDE}{_OPENING}]+|[^ ])[{_CLOSING}]*"


def bracketed(text: str, remark: str) -> str:
    return _BRACKETED.format(text, remark)


def _columns(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def width_of(text: str) -> int:
    """The columns that it takes in a terminal."""
    return len(text) if text.isascii() else sum(map(_columns, text))


def _start(text: str, room: int) -> str:
    return text[: bisect_right(list(accumulate(map(_columns, text[:room]))), room)]


def cut(text: str, room: int) -> str:
    """Like `clipped`, but by columns."""
    return text if width_of(text) <= room else _start(text, room - 1) + "…"


def cut_within(name: str, room: int) -> str:
    """Like `clipped_within`, but by columns."""
    if width_of(name) <= room:
        return name
    tail = _start(name[::-1], room // 3)[::-1]
    return f"{_start(name, room - width_of(tail) - 1)}…{tail}"


def wrapped(text: str, room: int, first_indent: str = "", indent: str = "") -> list[str]:
    """Break lines at spaces and around wide characters, but never within a word."""
    if width_of(text) == len(text):
        return textwrap.TextWrapper(
            room, first_indent, indent, break_long_words=False, break_on_hyphens=False
        ).wrap(text)
    lines = [first_indent]
    for piece in re.findall(_PIECE, text):
        if lines[-1].strip() and width_of(lines[-1] + piece) > room:
            lines.append(indent + piece.lstrip(" "))
        else:
            lines[-1] += piece
    return lines
