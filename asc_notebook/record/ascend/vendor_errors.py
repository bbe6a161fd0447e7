"""Picks, from all that torch_npu and CANN print, the lines that explain a failure."""

import re
from collections.abc import Iterable

from asc_notebook.common.messages import tr

_ERROR = re.compile(r"\[ERROR\]|^[\w.]*(Error|Exception): ")
# torch_npu replaces an option that it dislikes by the default, and goes on.
_REPLACED_OPTION = re.compile(r"(\[WARN|Warning: ).*reset (it |aic metrics )?to")
# What surrounds a message in torch_npu's Python, in CANN's log, in C++ warnings and in our lines.
_WRAPPING = re.compile(
    r"^.*?\] profiler\.py: "
    r"|^\[ERROR\] \w+\(\d+,[^)]*\):\S+ (\[[^]]*\])?\s*(\d+ )?"
    r"|^\[WARN\]\S+?:\d+:"
    r"|^\[W[^]]*\] Warning: | \(function \S+\)$"
    r"|^\[ERROR\] "
    # The folder that this names is temporary. If it is kept, our own message says where.
    r"| For details, please check the logs at: .*"
)
_FOLLOWS_FROM_ANOTHER = re.compile(r"Task \[\w+\] run failed")
# torch_npu adds a line with the time and the process to each error.
_STAMP = re.compile(r"\[ERROR\] \S+ \(PID:")
_MOST_LINES, _MOST_CHARACTERS = 3, 300


def errors_in(lines: Iterable[str]) -> list[str]:
    """The distinct errors, without those that only follow from another."""
    errors = _tidied(line for line in lines if _ERROR.search(line) and not _STAMP.match(line))
    return [error for error in errors if not _FOLLOWS_FROM_ANOTHER.match(error)] or errors


def replaced_options(lines: Iterable[str]) -> list[str]:
    return _tidied(filter(_REPLACED_OPTION.search, lines))


def quoted(message: str, lines: list[str]) -> str:
    """Fill the message's `quotes` with the first lines, which name the cause. Empty without any."""
    quotes = " ".join(f"“{line[:_MOST_CHARACTERS]}”" for line in lines[:_MOST_LINES])
    return quotes and message.format(quotes=quotes)


def profiler_said(printed: Iterable[str]) -> str:
    return quoted(tr("The profiler said: {quotes}"), errors_in(printed))


def _tidied(lines: Iterable[str]) -> list[str]:
    printable = (re.sub(r"[\x00-\x1f]", "", _WRAPPING.sub("", line)).strip() for line in lines)
    return list(dict.fromkeys(filter(None, printable)))
