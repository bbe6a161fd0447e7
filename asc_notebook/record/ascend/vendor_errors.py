"""Picks, from all that torch_npu and CANN print, the lines that explain a failure."""

import re
from collections.abc import Iterable

_ERROR = re.compile(r"\[ERROR\]|^[\w.]*(Error|Exception): ")
# torch_npu replaces an option that it dislikes by the default, and goes on.
_REPLACED_OPTION = re.compile(r"(\[WARN|Warning: ).*reset (it |aic metrics )?to")
# Whatever surrounds the message: from torch_npu's Python, in CANN's log, from its C++, from us.
_WRAPPING = re.compile(
    r"^.*?\] profiler\.py: "
    r"|^\[ERROR\] \w+\(\d+,[^)]*\):\S+ (\[[^]]*\])?\s*(\d+ )?"
    r"|^\[WARN\]\S+?:\d+:"
    r"|^\[W[^]]*\] Warning: | \(function \S+\)$"
    r"|^\[ERROR\] "
    # That folder is temporary; where it is kept, we say so.
    r"| For details, please check the logs at: .*"
)
_FOLLOWS_FROM_ANOTHER = re.compile(r"Task \[\w+\] run failed")
_STAMP = re.compile(r"\[ERROR\] \S+ \(PID:")
_MOST_LINES, _MOST_CHARACTERS = 3, 300


def errors_in(lines: Iterable[str]) -> list[str]:
    errors = _tidied(line for line in lines if _ERROR.search(line) and not _STAMP.match(line))
    return [error for error in errors if not _FOLLOWS_FROM_ANOTHER.match(error)] or errors


def replaced_options(lines: Iterable[str]) -> list[str]:
    return _tidied(filter(_REPLACED_OPTION.search, lines))


def quoted(speaker: str, lines: list[str]) -> str:
    """A sentence, or nothing. The first errors are the causes, and the rest follow from them."""
    said = " ".join(f"“{line[:_MOST_CHARACTERS]}”" for line in lines[:_MOST_LINES])
    return said and f"{speaker} said: {said}"


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _tidied(lines: Iterable[str]) -> list[str]:
    printable = (re.sub(r"[\x00-\x1f]", "", _WRAPPING.sub("", line)).strip() for line in lines)
    return list(dict.fromkeys(filter(None, printable)))
