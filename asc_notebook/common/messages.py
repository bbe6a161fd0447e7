"""Text for people.

A message is one or more whole sentences inside `tr`, with named placeholders that `format` fills.
No code tests a message's text or builds a sentence from parts, since neither survives translation.
"""

import gettext
import re
from pathlib import Path

from asc_notebook.common.language import LANGUAGE


def _chinese_catalog() -> gettext.NullTranslations:
    return gettext.translation("asc_notebook", Path(__file__).with_name("locale"), ["zh_CN"])


def chinese_messages() -> dict[str | tuple[str, int], str]:
    """Every translation by gettext's key, which has no public way to list them."""
    return {key: text for key, text in vars(_chinese_catalog())["_catalog"].items() if key}


_CATALOG = _chinese_catalog() if LANGUAGE == "zh" else gettext.NullTranslations()
tr = _CATALOG.gettext
# It chooses between two whole messages by a count: `tr_count(one, many, count).format(...)`.
tr_count = _CATALOG.ngettext
# It is for words that mean something else in another place: `tr_in("memory", "Free")`.
tr_in = _CATALOG.pgettext

# Python keeps a byte of a name that is not in the system's encoding as half a surrogate pair.
_UNDECODED = re.compile("[\udc80-\udcff]")
# These marks are as wide as a character, and so bring their own space.
_WIDE_MARKS = tuple("。！？：；，）")


def prose(*sentences: str | None) -> str:
    """Join whole sentences, and leave out those that are empty or None."""
    *first, last = [*filter(None, sentences)] or [""]
    return "".join(text if text.endswith(_WIDE_MARKS) else f"{text} " for text in first) + last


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
