"""Puts Python's garbage collections into a torch.profiler trace, as torch_npu does for its own."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from asc_notebook.common.interrupts import postponing
from asc_notebook.record.marks import range_type
from asc_notebook.tables.schema import GC_RANGE


@contextmanager
def collections_as_ranges() -> Iterator[None]:
    new_range, running = range_type(), ExitStack()

    @postponing
    def notice(phase: str, _: object) -> None:
        if phase == "start":
            running.enter_context(new_range(GC_RANGE))
        else:
            running.close()

    gc.callbacks.append(notice)
    try:
        yield
    finally:
        gc.callbacks.remove(notice)
