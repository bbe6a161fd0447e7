"""Paths as text that can be stored and shown."""

import re

# Python keeps a byte of a name that is not in the system's encoding as half a surrogate pair.
_UNDECODED = re.compile("[\udc80-\udcff]")


def printable(text: object) -> str:
    r"""Spell such bytes as `\xb2`, since neither a table nor JSON can hold them."""
    spelled = _UNDECODED.sub(lambda half: f"\\x{ord(half[0]) - 0xDC00:02x}", str(text))
    return spelled.encode(errors="backslashreplace").decode()
