"""Reads the JSON of a producer that writes text between quotes as it is, as Kineto does."""

import json
import re
from typing import Any

_KEY = r'"([^"\\\n]{1,100})"\s*:\s*'
_NEXT_KEY = re.compile(_KEY)
_AFTER_VALUE = re.compile(rf"[\s,]*(?={_KEY}|\Z)")
_AFTER_BROKEN_VALUE = re.compile(rf",\s*(?={_KEY})")
# This finds a frame's path in a stack as JSON. The vendor breaks the line after each semicolon.
_FRAME_PATH = re.compile(r'((?:^"|;(?:\\r)?(?:\\n)?))([^;<>"]+?)(?=\(\d{1,9}\): )')
# Once a path's escaped backslashes are gone, a control escape or `C:\` shows an unescaped one.
_MISREAD = re.compile(r"\\[bfnrt]|^[A-Za-z]:\\")
_decode = json.JSONDecoder(strict=False).raw_decode
_WINDOW = 2**14


def members(text: str) -> tuple[dict[str, Any], bool]:
    """Return what can be read of an object's members, and whether that is all of them."""
    inside = text.strip().removeprefix("{").removesuffix("}")
    found: dict[str, Any] = {}
    position, is_whole = 0, True
    while key := _NEXT_KEY.search(inside, position):
        is_whole &= not inside[position : key.start()].strip(", \t\r\n")
        try:
            value, end = value_at(inside, key.end())
            after = _AFTER_VALUE.match(inside, end)
        except ValueError:
            after = None
        if not after:
            after = _AFTER_BROKEN_VALUE.search(inside, key.end())
            written = inside[key.end() : after.start() if after else None].rstrip(", \t\r\n")
            value = written[1:-1] if re.fullmatch(r'(?s)".*"', written) else None
            is_whole &= value is not None
        found.setdefault(key[1], value)
        position = after.end() if after else len(inside)
    return found, is_whole and not inside[position:].strip(", \t\r\n")


def value_at(text: str, position: int) -> tuple[Any, int]:
    """Return the JSON value that begins at `position`, and its end. Raises ValueError.

    A window of the text is tried first, since a decoding error counts all the lines before it.
    For every event of a long text, that would take minutes.
    """
    window = text[position : position + _WINDOW]
    try:
        value, length = _decode(window)
        if length < _WINDOW:
            return value, position + length
    except json.JSONDecodeError as error:
        is_cut = error.pos > _WINDOW // 2 or error.msg.startswith("Unterminated")
        if len(window) < _WINDOW or not is_cut:
            raise
    return _decode(text, position)


def with_escaped_paths(frames: str) -> str:
    r"""Escape the backslashes of the Windows paths in a JSON string of frames.

    Unescaped, `torch\nn\functional.py` is valid JSON, but decodes to control characters.
    """

    def escaped(frame: re.Match[str]) -> str:
        is_misread = _MISREAD.search(frame[2].replace("\\\\", "/"))
        return frame[1] + frame[2].replace("\\", "\\\\") if is_misread else frame[0]

    return _FRAME_PATH.sub(escaped, frames) if "\\" in frames else frames


def with_its_backslashes(name: str) -> str:
    """Restore the Windows path in a frame's name, if its backslashes were decoded as escapes."""
    is_drive_misread = name[1:2] == ":" and not name[2:3].isascii()
    if name.isprintable() and not is_drive_misread:
        return name
    drive = json.dumps(name[:3], ensure_ascii=is_drive_misread)
    rest = json.dumps(name[3:], ensure_ascii=False)
    return str(json.loads(with_escaped_paths(drive[:-1] + rest[1:])))
