"""Checks the arguments of public functions against their annotations.

Which values of the right type make sense is left to each function, which knows its choices.
"""

import functools
import inspect
import math
import os
import reprlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import fields
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeVar, Union, cast, get_args, get_origin

import numpy as np

from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import tr
from asc_notebook.record.options import OptionError

_Public = TypeVar("_Public", bound=Callable[..., Any])
# Any other text would count as true as well, although "no" and "false" mean the opposite.
_PLAIN_SWITCHES = ("", "1", "true", "yes", "on")


class ArgumentError(OptionError, TypeError):
    """Programs may catch it as a ValueError or as a TypeError."""


class _UnfitError(Exception):
    pass


class _Text:
    """Stands for `str` where anything else would be taken for several names."""


class _Kind(NamedTuple):
    """What an argument takes, and a function that returns the value to use or raises."""

    words: str
    accept: Callable[[Any], Any]


def checked(public: _Public) -> _Public:
    """Decorate a function, or a class for all of its public methods."""
    if not isinstance(public, type):
        return cast(_Public, _checking(public))
    for name, member in list(vars(public).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(public, name, _checking(member))
    public.__init__ = _constructing(public)  # type: ignore[misc]
    return public


def _constructing(result: Any) -> Callable[..., None]:
    construct = _checking(result.__init__)

    @functools.wraps(construct)
    def constructing(*positional: Any, **keywords: Any) -> None:
        try:
            construct(*positional, **keywords)
        except ArgumentError:
            raise ArgumentError(
                tr(
                    "A {result} is not made directly. Functions such as load(), load_cluster(), "
                    "compare() and profile(), and the magics, return their results."
                ).format(result=result.__name__)
            ) from None

    return constructing


def _checking(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)
    kinds = {name: _kinds_of(given.annotation) for name, given in signature.parameters.items()}

    @functools.wraps(function)
    def checking(*positional: Any, **keywords: Any) -> Any:
        try:
            call = signature.bind(*positional, **keywords)
        except TypeError as error:
            usage = _usage(function.__name__, signature)
            raise ArgumentError(
                tr("{function}(): {error}. Call it as {usage}.").format(
                    function=function.__name__, error=error, usage=usage
                )
            ) from None
        for name, value in call.arguments.items():
            if kinds[name] and value is not signature.parameters[name].default:
                call.arguments[name] = _accepted(name, value, kinds[name])
        return function(*call.args, **call.kwargs)

    return checking


def _usage(name: str, signature: inspect.Signature) -> str:
    shown = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(shown)}"


def _accepted(name: str, value: object, kinds: list[_Kind]) -> Any:
    for kind in kinds:
        try:
            return kind.accept(value)
        except _UnfitError:
            continue
    takes = " or ".join(kind.words for kind in kinds if kind.words)
    raise ArgumentError(
        tr("{name} must be {takes}, not {described}.").format(
            name=name, takes=takes, described=_described(value)
        )
    )


def _described(value: object) -> str:
    if isinstance(value, str):
        return tr("the text {value}").format(value=reprlib.repr(value))
    if isinstance(value, Real | bytes | list | tuple | dict | set | NoneType):
        return reprlib.repr(value)
    if isinstance(value, type):
        return tr("the class {value}").format(value=value.__name__)
    return _with_article(type(value).__name__)


def _with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'AEIOUaeiou' else 'a'} {noun}"


def _kinds_of(annotation: Any) -> list[_Kind]:
    """Empty where an annotation allows anything."""
    is_union = get_origin(annotation) in (Union, UnionType)
    options = get_args(annotation) if is_union else (annotation,)
    if any(get_origin(option) is os.PathLike for option in options):
        options = tuple(option for option in options if option is not str)
    if Iterable[str] in options:
        options = tuple(_Text if option is str else option for option in options)
    kinds = [_kind_of(option) for option in options]
    return [] if None in kinds else cast(list[_Kind], kinds)


def _kind_of(option: Any) -> _Kind | None:
    origin = get_origin(option) or option
    if origin is Iterable:
        inner = _kind_of(get_args(option)[0])
        words = (
            tr("several, such as 3 or range(3, 6)")
            if inner is _KINDS[int]
            else tr("a list of them")
        )
        return inner and _Kind(words, functools.partial(_several, inner))
    if origin in _KINDS:
        return _KINDS[origin]
    # A function knows best what to say about another library's objects.
    if not isinstance(origin, type) or not origin.__module__.startswith("asc_notebook."):
        return None
    return _Kind(
        _with_article(origin.__name__), lambda value: _provided(isinstance(value, origin), value)
    )


def _provided(is_fit: bool, value: Any) -> Any:
    if not is_fit:
        raise _UnfitError
    return value


def _number(value: Any) -> Any:
    """NumPy's scalars, a tensor of one element and a Decimal are numbers too."""
    try:
        return _provided(not math.isnan(value), value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise _UnfitError from None


def _whole_number(value: Any) -> int:
    """A row of a table gives its integers as floats."""
    _provided(not hasattr(value, "__len__") or getattr(value, "ndim", None) == 0, value)
    _provided(not isinstance(value, bool | np.bool_), value)
    return int(_provided(math.isfinite(_number(value)) and value == int(value), value))


def _switch(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_provided(value.lower() in _PLAIN_SWITCHES, value))
    return bool(_provided(isinstance(value, Real | np.bool_ | NoneType), value))


def _name(value: Any) -> Any:
    """A function that compares a name with its choices can say more about a wrong one."""
    try:
        return _provided(isinstance(value, Hashable) and bool(value != "") in (True, False), value)
    except (TypeError, ValueError, RuntimeError):
        raise _UnfitError from None


def _path(value: Any) -> Any:
    try:
        return _provided(b"\0" not in os.fsencode(Path(value).expanduser()), value)
    except (TypeError, RuntimeError, UnicodeError):
        raise _UnfitError from None


def _several(kind: _Kind, values: Any) -> list[Any]:
    try:
        each = iter(_provided(not isinstance(values, str | bytes), values))
    except TypeError:
        raise _UnfitError from None
    return [kind.accept(value) for value in each]


def _limits(value: Any) -> Limits:
    if not isinstance(value, Mapping):
        return cast(Limits, _provided(isinstance(value, Limits), value))
    names = [limit.name for limit in fields(Limits)]
    if unknown := [name for name in value if name not in names]:
        raise ArgumentError(
            tr("limits takes {names}, not {unknown!r}.").format(
                names=", ".join(names), unknown=unknown[0]
            )
        )
    return Limits(**value)


_KINDS: dict[Any, _Kind] = {
    NoneType: _Kind("", lambda value: _provided(value is None, value)),
    int: _Kind("a whole number", _whole_number),
    float: _Kind("a number", _number),
    bool: _Kind(tr("True or False"), _switch),
    str: _Kind("one name", _name),
    _Text: _Kind("one name", lambda value: _provided(isinstance(value, str), value)),
    os.PathLike: _Kind(tr("the path of a file or folder"), _path),
    Limits: _Kind(tr("a Limits or a dict such as {'nesting': 100}"), _limits),
}
