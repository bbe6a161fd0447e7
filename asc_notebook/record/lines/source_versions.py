"""Finds the text that running code was compiled from, since its file may have been edited since.

The file is ahead of the code until a reload, and `linecache` stays behind after one. So every known
text of the file is compiled, and its functions are compared with the code that ran.
"""

import dis
import linecache
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import psutil

_MOST_VERSIONS = 4
# Linux counts a process's start from the time of booting, which it rounds down to a second.
_START_ERROR_S = 1
# These instructions depend on the text's layout, or on whether a function was compiled on its own.
_INCIDENTAL = ("NOP", "NOT_TAKEN", "EXTENDED_ARG", "PUSH_NULL", "JUMP")
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})
# By file, the texts that it has had in this process, newest first.
_seen: defaultdict[str, list[str]] = defaultdict(list)


class CodeOrigin(NamedTuple):
    """Where a piece of code stands in a text. `text` is None if that has been lost."""

    text: str | None
    # For each line that the code reports, the line of the text.
    lines: dict[int, int]
    # How many newer texts of the file are known.
    age: int


def origins(file: str, codes: Collection[CodeType]) -> list[CodeOrigin]:
    """Return the origin of each of the file's code objects, using as few texts as possible."""
    current = _read(file)
    known = [current, "".join(linecache.getlines(file)), *_seen[file]]
    versions = _seen[file] = [*filter(None, dict.fromkeys(known))][:_MOST_VERSIONS]
    found = {text: [_lines_in(text, code) for code in codes] for text in versions}
    best_first = sorted(versions, key=lambda text: found[text].count(None))
    # An import hook, such as pytest's, rewrites the code of a file that nobody has touched.
    trusted = current if _is_older_than_process(file) else None

    def origin(at: int, code: CodeType) -> CodeOrigin:
        for text in best_first:
            if (lines := found[text][at]) is not None:
                return CodeOrigin(text, lines, versions.index(text))
        return CodeOrigin(trusted, _own_lines(code), len(versions))

    return [origin(at, code) for at, code in enumerate(codes)]


def _read(file: str) -> str | None:
    try:
        with tokenize.open(file) as stream:
            return stream.read()
    except (OSError, SyntaxError, ValueError):
        return None


def _is_older_than_process(file: str) -> bool:
    try:
        status = Path(file).stat()
    except OSError:
        return False
    started = psutil.Process().create_time() + _START_ERROR_S
    return bool(max(status.st_mtime, status.st_ctime) < started)


def _own_lines(code: CodeType) -> dict[int, int]:
    return {line: line for line in (code.co_firstlineno, *_line_table(code)) if line}


def _line_table(code: CodeType) -> list[int | None]:
    return [line for _, _, line in code.co_lines()]


def _lines_in(text: str, code: CodeType) -> dict[int, int] | None:
    """Map the lines that the code reports to lines of the text, or None if the text lacks the code.

    The two may differ, since `%autoreload` compiles an edited function alone, from line 1.
    """
    namesakes = _compiled(text).get(code.co_name, [])
    if any(code == other and _line_table(code) == _line_table(other) for other in namesakes):
        return _own_lines(code)
    ran = list(_steps(code))
    for other in sorted(namesakes, key=lambda other: _distance(code, other)):
        written = list(_steps(other))
        if [step for step, _ in ran] == [step for step, _ in written]:
            lines = {code.co_firstlineno: other.co_firstlineno}
            for (_, reported), (_, actual) in zip(ran, written, strict=True):
                if reported and actual:
                    lines[reported] = min(actual, lines.get(reported, actual))
            return lines
    return None


def _distance(code: CodeType, other: CodeType) -> tuple[bool, int]:
    """A sort key that prefers the same qualified name, and then the nearest line."""
    paths = {getattr(one, "co_qualname", "") for one in (code, other)}
    return len(paths) > 1, abs(code.co_firstlineno - other.co_firstlineno)


@lru_cache(maxsize=32)
def _compiled(text: str) -> dict[str, list[CodeType]]:
    """The text's module, classes and functions, by name."""
    by_name = defaultdict(list)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pending = [compile(text, "<version>", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError):
        return {}
    while pending:
        code = pending.pop()
        by_name[code.co_name].append(code)
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return by_name


def _steps(code: CodeType) -> Iterator[tuple[object, int | None]]:
    """Yield the code's instructions with their lines, in a form that ignores the text's layout."""
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    for instruction in dis.get_instructions(code):
        name, value, line = instruction.opname, instruction.argval, lines.get(instruction.offset)
        if name.startswith(_INCIDENTAL):
            continue
        if isinstance(value, CodeType):
            # A lambda or a comprehension is part of its line. A named function is matched apart.
            is_inline = value.co_name.startswith("<")
            yield [step for step, _ in _steps(value)] if is_inline else value.co_name, line
        elif "FAST" in name:
            # Python 3.13 joins two loads or stores into one if they share a line.
            for variable in value if isinstance(value, tuple) else (value,):
                yield variable, line
        elif instruction.opcode in _JUMPS:
            yield name, line
        else:
            shown = value if isinstance(value, frozenset) else repr(value)
            yield (name.replace("METHOD", "ATTR"), shown), line
