"""Text for people: names made fit to store and to show."""

import re

# Python keeps a byte of a name that is not in the system's encoding as half a surrogate pair.
_UNDECODED = re.compile("[\udc80-\udcff]")


def printable(text: object) -> str:
    r"""Spell such bytes as `\xb2`, since neither a table nor JSON can hold them."""
    spelled = _UNDECODED.sub(lambda half: f"\\x{ord(half[0]) - 0xDC00:02x}", str(text))
    return spelled.encode(errors="backslashreplace").decode()


def clipped(text: str, most: int = 1500) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def clipped_within(name: str, most: int) -> str:
    """Keeps the end too, which is where a shape or a line number is."""
    tail = most // 3
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"
