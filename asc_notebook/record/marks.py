"""Puts named instants into the running profiler's trace."""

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
        self._count = 0
        # The time of each mark on Python's clock, by name.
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
