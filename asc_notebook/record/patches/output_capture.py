"""Keeps what a profiler prints, from Python or from C++, out of the cell."""

import ctypes
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress

from asc_notebook.record.torch_import import import_torch

_FREES_PER_WARNING = 1000


@contextmanager
def captured_output(into: list[str]) -> Iterator[None]:
    """Append the lines written meanwhile to `into`."""
    _flush()
    printed = io.StringIO()
    with tempfile.TemporaryFile() as written:
        try:
            with ExitStack() as redirections:
                redirections.enter_context(redirect_stdout(printed))
                redirections.enter_context(redirect_stderr(printed))
                for descriptor in (1, 2):
                    with suppress(OSError):
                        redirections.enter_context(redirected(descriptor, written.fileno()))
                redirections.callback(_flush)
                yield
        finally:
            written.seek(0)
            into += (printed.getvalue() + written.read().decode(errors="replace")).splitlines()


def use_up_old_block_warning() -> None:
    """Make torch warn now, unseen, about freeing a CPU block that is older than the recording.

    While memory is recorded, torch warns of the first such block and then of every thousandth. So
    freeing blocks until it warns keeps the next 999 quiet. Muting the C++ log instead would lose
    warnings that come only once, such as that of a fallback to the CPU.
    """
    try:
        is_counting = ctypes.c_bool.in_dll(
            ctypes.CDLL("libc10.so"), "FLAGS_caffe2_report_cpu_memory_usage"
        )
    except (OSError, ValueError):
        return
    storage, before = import_torch().UntypedStorage, is_counting.value
    with suppress(OSError), tempfile.TemporaryFile() as log, redirected(2, log.fileno()):
        for _ in range(2 * _FREES_PER_WARNING):
            block = storage(1)
            try:
                is_counting.value = True
                del block
            finally:
                is_counting.value = before
            if os.fstat(log.fileno()).st_size:
                return


def _flush() -> None:
    """Buffered text, Python's or C's, would otherwise come out on the wrong side of a switch."""
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).fflush(None)


@contextmanager
def redirected(descriptor: int, target: int) -> Iterator[None]:
    """Send whatever is written to the file descriptor to `target` instead."""
    original = os.dup(descriptor)
    try:
        os.dup2(target, descriptor)
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)
