"""Counts operator calls while they are being recorded, which no profiler offers.

PyTorch numbers its calls for any observer that asks. Ours has no functions, so it only makes the
numbering happen. The legacy profiler, which keeps to its own thread, reads the latest number.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from asc_notebook.record.marks import range_type
from asc_notebook.record.torch_import import import_torch

_ADD = "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE"
_REMOVE = "_ZN2at14removeCallbackEm"
_SCOPES = 10


class _Observer(ctypes.Structure):
    """`at::RecordFunctionCallback`."""

    _fields_ = (
        ("start", ctypes.c_void_p),
        ("end", ctypes.c_void_p),
        ("sampled_share", ctypes.c_double),
        ("scopes", ctypes.c_bool * _SCOPES),
        ("needs_inputs", ctypes.c_bool),
        ("needs_outputs", ctypes.c_bool),
        ("needs_ids", ctypes.c_bool),
        # Fields that a later PyTorch appends are read as zero, and not from foreign memory.
        ("spare", ctypes.c_uint64 * 16),
    )


@cache
def can_count() -> bool:
    """Like `latest_number`, this needs a thread on which no profiler runs."""
    try:
        before = latest_number()
        with counting():
            import_torch().empty(0, device="cpu")
        return latest_number() > before + 1
    except (AttributeError, OSError, RuntimeError, TypeError):
        # None of this is PyTorch's public interface.
        return False


def latest_number() -> int:
    """It rises by one with each counted call, and with each reading."""
    torch = import_torch()
    native = torch._C._profiler
    nothing_more = (False,) * 5
    torch.autograd._enable_profiler_legacy(
        native.ProfilerConfig(native.ProfilerState.CPU, *nothing_more, native._ExperimentalConfig())
    )
    try:
        with range_type()("asc_notebook"):
            pass
    finally:
        threads = torch.autograd._disable_profiler_legacy()
    return int(max(event.handle() for events in threads for event in events))


@contextmanager
def counting() -> Iterator[None]:
    """Count the calls of this thread, and of the backward passes that it starts."""
    library = ctypes.CDLL(import_torch()._C.__file__)
    add, remove = library[_ADD], library[_REMOVE]
    add.restype, remove.restype = ctypes.c_uint64, None
    handle = add(_Observer(sampled_share=1.0, scopes=(True,) * _SCOPES, needs_ids=True))
    try:
        yield
    finally:
        remove(ctypes.c_uint64(handle))
