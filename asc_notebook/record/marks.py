"""Puts named instants into the running profiler's trace."""

import time
from typing import Any

from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.recording_notes import MARK

# The narrowest of a few is free of any pause that fell inside another.
_READINGS = 3


def range_type() -> Any:
    """The fast range is ten times narrower, but older releases lack it."""
    torch = import_torch()
    return getattr(
        torch._C._profiler, "_RecordFunctionFast", torch.autograd.profiler.record_function
    )


class Marks:
    def __init__(self) -> None:
        self._range = range_type()
        self._count = 0
        self.clock: dict[str, int] = {}

    def put(self) -> str:
        """Return the new mark's name."""
        self._count += 1
        name = str(self._count)
        with self._range(MARK + name):
            now = time.perf_counter_ns()
        self.clock[name] = now
        return name

    def align_clocks(self) -> None:
        for _ in range(_READINGS):
            self.put()
