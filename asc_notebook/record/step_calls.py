"""Looks ahead for `step()` in the code that is running, before it has been called."""

import dis
from collections.abc import Iterable
from itertools import pairwise
from types import FrameType, ModuleType


def mentions(function: object, frames: Iterable[FrameType]) -> bool:
    """Whether any frame's code names the function, as `step` or as `an.step`."""
    for frame in frames:
        for load, following in pairwise(dis.get_instructions(frame.f_code)):
            if load.opname not in ("LOAD_GLOBAL", "LOAD_NAME"):
                continue
            value = frame.f_globals.get(load.argval)
            if isinstance(value, ModuleType) and following.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                value = vars(value).get(following.argval)
            if value is function:
                return True
    return False
