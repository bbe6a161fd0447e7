"""Guesses from the text of the running code what it will do later."""

import dis
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from asc_notebook.record.lines.frames import variables_of
from asc_notebook.record.lines.sources import OwnFiles

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_TRAINING_METHODS = frozenset({"step", "backward", "train", "fit"})


def mentions(function: object, frames: Iterable[FrameType]) -> bool:
    """Whether any frame's code names the function, as `step` or as `an.step`."""
    return any(_names(function, frame.f_code, frame.f_globals) for frame in frames)


def may_train(step: object, frames: list[FrameType], statements: Iterable[CodeType]) -> bool:
    """Whether the user's code, or a function of theirs that it names, may train or call `step`.

    `frames` are running, innermost first. `statements` are those of a cell, which run one by one.
    """
    is_own = OwnFiles(())
    frames = [frame for frame in frames if is_own[frame.f_code.co_filename]]
    waiting = [(frame.f_code, frame.f_globals | variables_of(frame)) for frame in frames]
    waiting += [(code, names) for _, names in waiting[-1:] for code in statements]
    seen: set[int] = set()
    while waiting:
        code, names = waiting.pop()
        if id(code) in seen or not is_own[code.co_filename]:
            continue
        seen.add(id(code))
        if _names(step, code, names) or _calls_training_method(code):
            return True
        named = (*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars)
        functions = [each for name in named for each in _functions(names.get(name), named)]
        waiting += [(inner, names) for inner in code.co_consts if isinstance(inner, CodeType)]
        waiting += [(each.__code__, each.__globals__) for each in functions]
    return False


def _names(function: object, code: CodeType, names: Mapping[str, Any]) -> bool:
    for load, following in pairwise(dis.get_instructions(code)):
        if load.opname not in ("LOAD_GLOBAL", "LOAD_NAME"):
            continue
        value = names.get(load.argval)
        if issubclass(type(value), ModuleType) and following.opname in _ATTRIBUTE_LOADS:
            value = vars(value).get(following.argval)
        if value is function:
            return True
    return False


def _calls_training_method(code: CodeType) -> bool:
    return not _TRAINING_METHODS.isdisjoint(code.co_names) and any(
        # The tables have a column `step`, which is read but never called.
        each.argval in _TRAINING_METHODS and (each.argval != "step" or _loads_method(each))
        for each in dis.get_instructions(code)
        if each.opname in _ATTRIBUTE_LOADS
    )


def _loads_method(load: dis.Instruction) -> bool:
    if sys.version_info >= (3, 12):
        return bool((load.arg or 0) & 1)
    return load.opname == "LOAD_METHOD"


def _functions(value: Any, named: tuple[str, ...]) -> Iterator[FunctionType]:
    """The value itself, its class's methods, or those functions of a module that are named."""
    # isinstance() would read `__class__`, which makes lazy objects load.
    kind = type(value)
    holder: Mapping[str, Any] = vars(value if issubclass(kind, type | ModuleType) else kind)
    members = map(holder.get, named) if issubclass(kind, ModuleType) else holder.values()
    for member in (value, *members):
        if type(member) is FunctionType:
            yield member
            if type(wrapped := vars(member).get("__wrapped__")) is FunctionType:
                yield wrapped
