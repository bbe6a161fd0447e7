"""Mistakes in a magic's code: words that do not belong in it, and errors of syntax."""

import ast
import builtins
import functools
import keyword
import re
from collections.abc import Callable, Collection, Container
from types import TracebackType
from typing import Any

from asc_notebook.common.messages import tr
from asc_notebook.magics.cell import Cell

_FLAG = re.compile(r"(?<=\s)--?(?P<name>[a-z]+)[\w-]*(?=[\s=;]|$)")
_FIRST_WORD = re.compile(r"([^\W\d]\w*)\s+(.+)")


def misplaced(
    code: str, flags: Collection[str], variables: Container[str], as_python: Callable[[str], str]
) -> str | None:
    """Say what is wrong if the code of a line form holds an option, or starts with a name."""

    def parsed(text: str) -> ast.Module | None:
        try:
            return ast.parse(as_python(text))
        except (SyntaxError, ValueError):
            return None

    def is_option(found: re.Match[str]) -> bool:
        if whole is None:
            return found[0] in flags or found[0].startswith("--")
        # `f(x) -q` is a subtraction, which can only be meant where there is a `q`.
        uses = [node for node in ast.walk(whole) if getattr(node, "id", None) == found["name"]]
        is_bound = found["name"] in variables or hasattr(builtins, found["name"])
        is_bound |= found["name"] in re.findall(r"\w+", code[: found.start()])
        return found[0] in flags and bool(uses) and not is_bound

    whole = parsed(code)
    options = list(filter(is_option, _FLAG.finditer(code)))
    for option in options:
        if parsed(code[: option.start()]):
            return tr("options go before the code, and {flag} follows it").format(flag=option[0])
    if whole is None and (first := _FIRST_WORD.fullmatch(code)):
        name, start = first[1], first.start(2)
        is_free = not keyword.iskeyword(name) and not hasattr(builtins, name)
        ends = [*(option.start() for option in options), len(code)]
        if is_free and any(parsed(code[start:end]) for end in ends):
            message = tr("only the cell form takes a name for the result, such as {name}")
            return message.format(name=name)
    return None


def plain_syntax_errors(magic: Callable[..., Any]) -> Callable[..., Any]:
    """Take our frames out of a SyntaxError, for which IPython ignores `__tracebackhide__`."""

    @functools.wraps(magic)
    def call(*positional: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        try:
            return magic(*positional, **keywords)
        except SyntaxError as error:
            first = error.__traceback__
            assert first is not None
            # Python 3.10 raises the first entry again, whatever the error holds.
            first.tb_next = error.__traceback__ = _from_users_code(first)
            raise

    return call


def _from_users_code(entry: TracebackType | None) -> TracebackType | None:
    """Return the entries below the one that runs the code. An error of compiling has none."""
    while entry and entry.tb_frame.f_globals.get("__name__") != Cell.__module__:
        entry = entry.tb_next
    return entry.tb_next if entry and entry.tb_frame.f_code.co_name == "run" else None
