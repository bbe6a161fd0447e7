"""Keeps what a profiler prints, from Python or from C++, out of the cell."""

import ctypes
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress

_CPP_WARNING, _CPP_ERROR = 1, 2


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


@contextmanager
def muted_cpp_warnings() -> Iterator[None]:
    """While memory is recorded, torch logs a warning on freeing any block from before.

    Only its C++ log is affected; torch's Python warnings still reach the user.
    """
    try:
        level = ctypes.c_int.in_dll(ctypes.CDLL("libc10.so"), "FLAGS_caffe2_log_level")
    except (OSError, ValueError):
        level = ctypes.c_int()
    before = level.value
    # A user who asked for more than the default gets it.
    level.value = _CPP_ERROR if before == _CPP_WARNING else before
    try:
        yield
    finally:
        level.value = before


def _flush() -> None:
    """Buffered text, Python's or C's, would otherwise come out on the wrong side of a switch."""
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).fflush(None)


@contextmanager
def redirected(descriptor: int, target: int) -> Iterator[None]:
    original = os.dup(descriptor)
    try:
        os.dup2(target, descriptor)
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)
