"""Puts named instants into the running profiler's trace."""

import itertools
import time
from typing import Any

from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.recording_notes import MARK

# A pause may fall inside a mark. So a few are put, and the narrowest aligns the clocks.
_READINGS = 3


def range_type() -> Any:
    """The class that makes a range. The fast one costs a tenth, but older releases lack it."""
    torch = import_torch()
    return getattr(
        torch._C._profiler, "_RecordFunctionFast", torch.autograd.profiler.record_function
    )


class Marks:
    def __init__(self) -> None:
        self._range = range_type()
        self._numbers = itertools.count(1)
        # The time of each mark on Python's clock, by name.
        self.clock: dict[str, int] = {}

    def put(self) -> str:
        """Return the new mark's name."""
        name = str(next(self._numbers))
        with self._range(MARK + name):
            now = time.perf_counter_ns()
        self.clock[name] = now
        return name

    def align_clocks(self) -> str:
        """Return the name of the last mark."""
        return [self.put() for _ in range(_READINGS)][-1]
