"""Lends a running torch.profiler to other threads, as autograd does for its own.

torch keeps a profiler in two variables of the thread: its state, and its callbacks. It copies them
between threads only in C++, so they are reached through ctypes. Its `profile_all_threads` is no
substitute: it records no allocations, and stopping frees what other threads may still be writing.
"""

import ctypes
from functools import cache
from typing import Any, NamedTuple

from asc_notebook.record.torch_import import import_torch


class _SharedPointer(ctypes.Structure):
    """A `std::shared_ptr`. The padding makes ctypes return it through memory, as C++ does."""

    _fields_ = (("words", ctypes.c_void_p * 2), ("padding", ctypes.c_void_p * 6))


class _Callbacks(ctypes.Structure):
    """The memory layout of `at::RecordFunctionTLS`: a vector of plain entries, and a switch."""

    _fields_ = (
        ("begin", ctypes.c_size_t),
        ("end", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("are_enabled", ctypes.c_bool),
        # Fields that a later PyTorch appends are read as zero, and not from foreign memory.
        ("spare", ctypes.c_uint64 * 16),
    )


class _Functions(NamedTuple):
    # The first gives a counted reference, and the second takes one over.
    state: Any
    set_state: Any
    callbacks: Any
    set_callbacks: Any
    clear_callbacks: Any


# The names spell out the parameters' types, so a function that has changed is not found.
_SYMBOLS = (
    ("_ZN3c1020ThreadLocalDebugInfo7currentEv", _SharedPointer),
    ("_ZN3c1020ThreadLocalDebugInfo22_forceCurrentDebugInfoESt10shared_ptrIS0_E", None),
    ("_ZN2at24get_record_function_tls_Ev", ctypes.POINTER(_Callbacks)),
    ("_ZN2at24set_record_function_tls_ERKNS_17RecordFunctionTLSE", None),
    ("_ZN2at25clearThreadLocalCallbacksEv", None),
)


@cache
def _functions() -> _Functions:
    library = ctypes.PyDLL(import_torch()._C.__file__)
    return _Functions(*(ctypes.PYFUNCTYPE(result)((name, library)) for name, result in _SYMBOLS))


def can_lend() -> bool:
    try:
        _functions()
    except (AttributeError, OSError):
        # None of this is PyTorch's public interface.
        return False
    return True


class Loan:
    """Create it where the profiler has just started, and `close` it once no thread can join."""

    def __init__(self) -> None:
        self._state = _functions().state()
        own = _functions().callbacks().contents
        size = own.end - own.begin
        self._entries = ctypes.create_string_buffer(ctypes.string_at(own.begin, size))
        begin = ctypes.addressof(self._entries)
        self._callbacks = _Callbacks(begin, begin + size, begin + size, True)

    def join(self) -> None:
        native = _functions()
        native.set_state(ctypes.byref(_SharedPointer.from_buffer_copy(self._state)))
        # The thread's reference is a bare copy. Asking for another, which is dropped, counts it.
        native.state()
        native.set_callbacks(ctypes.byref(self._callbacks))

    def close(self) -> None:
        """A reference can be released only by giving it to the thread and then replacing it."""
        native = _functions()
        own = native.state()
        native.set_state(ctypes.byref(self._state))
        native.set_state(ctypes.byref(own))


def leave() -> None:
    _functions().clear_callbacks()
    _functions().set_state(ctypes.byref(_SharedPointer()))
