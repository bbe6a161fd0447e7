"""Sees the calls of outermost modules and the first backward pass, whether a profiler runs or not.

A module hook would turn off fast paths. It would also make `torch.compile` compile again, as would
any change to `Module.__call__`. What the compiler does not check is the code of `_call_impl`, so
that is swapped. It is swapped back for the length of each outermost call, so that the modules
inside run exactly as they would unrecorded, unless other threads call models too.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType
from typing import Any, ClassVar

from asc_notebook.record.patches import replaced
from asc_notebook.record.patches.compile_guard import is_compiling, keep_uncompiled, uncompiled
from asc_notebook.record.torch_import import import_torch

# A copy of torch's `_call_impl`. It is kept, since what is compiled meanwhile refers to it.
_unwatched_call: Any = None


def _watched_call(self: Any, *args: Any, **kwargs: Any) -> Any:
    """This code runs among torch's globals, so it imports what it needs."""
    __tracebackhide__ = True
    import torch

    import asc_notebook.record.patches.model_calls as ours

    # A tracer or the compiler must find here only what it would have found.
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    watch = None if is_traced else ours.CallWatch.active
    if watch is None or not watch.enter(self):
        return ours._unwatched_call(self, *args, **kwargs)
    has_returned = False
    try:
        result = ours._unwatched_call(self, *args, **kwargs)
        has_returned = True
        return result
    finally:
        watch.leave(has_returned)


def module_call_code() -> CodeType:
    """The code that runs once for each call of a module, whether calls are watched or not."""
    code = import_torch().nn.Module._call_impl.__code__
    return _unwatched_call.__code__ if code is _watched_call.__code__ else code


class CallWatch:
    """Reports each module that is called from outside any module, on any thread."""

    active: ClassVar["CallWatch | None"] = None

    def __init__(self, on_call: Callable[[Any], bool], covers: Callable[[], bool]) -> None:
        """`on_call` comes before the module runs, and returns whether to go on watching.

        `covers` says whether the calling thread, which is not the recording one, is recorded.
        """
        self._on_call, self._covers = uncompiled(on_call), uncompiled(covers)
        self._thread, self._is_shared = threading.get_native_id(), False
        # The outermost module that each thread is in.
        self._running: dict[int, Any] = {}
        # Whether the last call raised: on the recording thread, and on the others.
        self._failed = [False, False]
        keep_uncompiled(_watched_call, CallWatch.enter, CallWatch.leave, and_callees=False)
        keep_uncompiled(_is_inner_call)

    @contextmanager
    def watching(self) -> Iterator[None]:
        global _unwatched_call
        torch = import_torch()
        self._function = torch.nn.Module._call_impl
        is_torchs = getattr(self._function, "__globals__", None) is vars(torch.nn.modules.module)
        if not (is_torchs and hasattr(getattr(torch, "compiler", None), "is_compiling")):
            yield
            return
        _unwatched_call = _unwatched_call or FunctionType(
            self._function.__code__, self._function.__globals__
        )
        swapped = replaced(self._function, "__code__", _watched_call.__code__)
        with replaced(CallWatch, "active", self), swapped:
            yield

    def enter(self, module: Any) -> bool:
        """Return whether `leave` must follow the call."""
        thread = threading.get_native_id()
        if thread in self._running:
            return False
        if thread != self._thread:
            # A thread may have been inside a model when the recording began.
            if not self._covers() or _is_inner_call():
                return False
            # The code is the same for all threads, so none may swap it back for its own call.
            self._is_shared = True
        elif not self._is_shared:
            self._function.__code__ = _unwatched_call.__code__
        # It is noted first, so that of two calls that begin together one sees the other.
        self._running[thread] = module
        goes_on = False
        try:
            goes_on = self._on_call(module) or self._is_shared
        finally:
            if not goes_on:
                del self._running[thread]
        return goes_on

    def leave(self, has_returned: bool) -> None:
        thread = threading.get_native_id()
        del self._running[thread]
        self._failed[thread != self._thread] = not has_returned
        if CallWatch.active is self and thread == self._thread:
            self._function.__code__ = _watched_call.__code__

    def running_elsewhere(self) -> list[Any]:
        """The modules that threads other than this one and the recording one are in."""
        own = (self._thread, threading.get_native_id())
        return [module for thread, module in list(self._running.items()) if thread not in own]

    def last_call_failed(self, elsewhere: bool) -> bool:
        return self._failed[elsewhere]


def _is_inner_call() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not _unwatched_call.__code__:
        frame = frame.f_back
    return frame is not None


@contextmanager
def watching_backward(on_backward: Callable[[], None]) -> Iterator[None]:
    """Report backward passes before they begin, up to this thread's first. All ask the engine."""
    variable, thread = import_torch().autograd.Variable, threading.get_native_id()
    engine = variable._execution_engine

    class WatchedEngine:
        def __getattr__(self, name: str) -> Any:
            # The compiler traces a backward pass for a model that might never run one.
            if name == "run_backward" and not is_compiling():
                if threading.get_native_id() == thread:
                    variable._execution_engine = engine
                on_backward()
            return getattr(engine, name)

    keep_uncompiled(WatchedEngine.__getattr__)
    with replaced(variable, "_execution_engine", WatchedEngine()):
        yield
