"""Counts operator calls, and ends a recording that has reached its `max_ops`.

torch numbers its calls for as long as any observer asks for ids. So an observer that does nothing
else is added, and the count is read as the number that torch gives to a range of our own.
"""

import _thread
import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from traceback import walk_stack
from types import FrameType

from asc_notebook.common.interrupts import Handler, is_sheltered
from asc_notebook.record.lines.journal import Journal
from asc_notebook.record.marks import range_type
from asc_notebook.record.patches.compile_guard import keep_uncompiled
from asc_notebook.record.target import Target
from asc_notebook.record.torch_import import import_torch

# No recorded code makes calls faster, so the count is seldom read while much of the budget is left.
_MOST_CALLS_PER_S = 1e6
_SHORTEST_WAIT_S = 0.005
# However large the budget is, a request to stop is noticed within a quarter of a second.
_FAR = 250_000


class Budget:
    """A thread watches the count. It signals the recording thread, which alone can call `stop`."""

    def __init__(self, target: Target, most_calls: int, stop: Callable[[], None]) -> None:
        """Create it before the profiler starts, and enter `watched` only if `can_count()`."""
        self._target, self._most_calls, self._stop = target, most_calls, stop
        self._last_number = latest_number() + most_calls if can_count() else 0
        self._is_spent, self._over = False, threading.Event()
        keep_uncompiled(Budget.check, Budget._signalled)

    @contextmanager
    def watched(
        self, is_asked: Callable[[], bool], on_overdue: Callable[[bool], None]
    ) -> Iterator[None]:
        """Stop at the budget, or sooner if `is_asked`.

        Until the recording thread has stopped, the watching one keeps telling `on_overdue` whether
        the budget is exceeded. Only the main thread gets signals; others `check` at each call.
        """
        self._is_asked, self._on_overdue = is_asked, on_overdue
        with ExitStack() as stack:
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and (earlier := signal.getsignal(signal.SIGURG)) is not None:
                signal.signal(signal.SIGURG, self._signalled)
                stack.callback(self._give_signal_back, earlier)
            watcher = threading.Thread(target=self._watch, daemon=True)
            watcher.start()
            stack.callback(_join, watcher)
            stack.callback(self._over.set)
            yield

    def check(self) -> None:
        """Stop if the budget is spent and stopping here is safe. Otherwise a later check will."""
        if self._is_spent and not self._over.is_set() and self._can_stop():
            self._stop()

    def _watch(self) -> None:
        left = self._most_calls
        while not self._over.wait(max(min(left, _FAR) / _MOST_CALLS_PER_S, _SHORTEST_WAIT_S)):
            # Reading uses up a number. It fails while a profiler of the user's covers all threads.
            with suppress(RuntimeError):
                self._last_number += 1
                left = self._last_number - latest_number()
            self._is_spent = left < 0 or self._is_asked()
            if self._is_spent:
                self._on_overdue(left < 0)
            if self._is_spent and signal.getsignal(signal.SIGURG) == self._signalled:
                # No real signal is sent, so no call into a driver is broken off.
                _thread.interrupt_main(signal.SIGURG)

    def _signalled(self, number: int, frame: FrameType | None) -> None:
        # Stopping moves the journal, which must not happen in the middle of another move.
        if all(outer.f_code is not Journal.move.__code__ for outer, _ in walk_stack(frame)):
            self.check()

    def _give_signal_back(self, earlier: Handler | int) -> None:
        if signal.getsignal(signal.SIGURG) == self._signalled:
            signal.signal(signal.SIGURG, earlier)

    def _can_stop(self) -> bool:
        # The end of a backward pass restores the thread's state, which would revive the profiler.
        in_backward = import_torch()._C._current_graph_task_id() != -1
        return not (in_backward or is_sheltered(sys._getframe()) or self._target.is_capturing())


def _join(watcher: threading.Thread) -> None:
    # The watcher itself stops a recording whose own thread is away.
    if watcher is not threading.current_thread():
        watcher.join()


# The C++ symbols of `at::addThreadLocalCallback` and `at::removeCallback`.
_ADD = "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE"
_REMOVE = "_ZN2at14removeCallbackEm"
_SCOPES = 10


class _Observer(ctypes.Structure):
    """The memory layout of `at::RecordFunctionCallback`."""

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
    """Whether counting works in this build of torch. Call it first while no profiler runs."""
    try:
        before = latest_number()
        with counting():
            import_torch().empty(0, device="cpu")
        return latest_number() > before + 1
    except (AttributeError, OSError, RuntimeError, TypeError):
        # None of this is PyTorch's public interface.
        return False


def latest_number() -> int:
    """The number of torch's latest call. It rises with each counted call, and with each reading.

    No profiler may be running on the calling thread.
    """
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


def counting() -> ExitStack:
    """Count the calls of this thread, and of the backward passes that it starts, in a block.

    It is no generator, which would try to end the count on whichever thread frees it.
    """
    library = ctypes.CDLL(import_torch()._C.__file__)
    add, remove = library[_ADD], library[_REMOVE]
    add.restype, remove.restype = ctypes.c_uint64, None
    handle = add(_Observer(sampled_share=1.0, scopes=(True,) * _SCOPES, needs_ids=True))
    undo = ExitStack()
    undo.callback(remove, ctypes.c_uint64(handle))
    return undo
