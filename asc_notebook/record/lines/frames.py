"""Looks at a running frame's variables without keeping their values alive."""

import ctypes
import inspect
import sys
from types import FrameType
from typing import Any


def variables_of(frame: FrameType) -> dict[str, Any]:
    variables = dict(frame.f_locals)
    release_snapshot(frame)
    return variables


def release_snapshot(frame: FrameType) -> None:
    """Drop the copy of its variables that reading `f_locals` leaves on a frame before Python 3.13.

    While that copy exists, `del x` frees nothing.
    """
    code = frame.f_code
    if sys.version_info >= (3, 13) or not code.co_flags & inspect.CO_OPTIMIZED:
        return
    snapshot = frame.f_locals
    # This marks the copy as unused; otherwise the next traced line would fill it again.
    ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
    for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        snapshot.pop(name, None)


def keep_variables(frame: FrameType) -> None:
    """Call it at the end of a trace or profile function that may have released the frame's copy.

    Python 3.10 then writes the copy back, and would delete the variables that it lacks.
    """
    if sys.version_info < (3, 11):
        frame.f_locals  # noqa: B018
