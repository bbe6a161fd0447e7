"""Sees the calls of outermost modules and the first backward pass, whether a profiler runs or not.

A module hook would turn off fast paths. It would also make `torch.compile` compile again, as would
any change to `Module.__call__`. What the compiler does not check is the code of `_call_impl`, so
that is swapped. It is swapped back for the length of each outermost call, so that the modules
inside run exactly as they would unrecorded.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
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
    """Reports each module that this thread calls from outside any module."""

    active: ClassVar["CallWatch | None"] = None

    def __init__(self, on_call: Callable[[Any], bool]) -> None:
        """`on_call` comes before the module runs, and returns whether to go on watching."""
        self._on_call, self._thread = uncompiled(on_call), threading.get_ident()
        self.last_call_failed = False
        keep_uncompiled(_watched_call, CallWatch.enter, CallWatch.leave, and_callees=False)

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
        if threading.get_ident() != self._thread:
            return False
        self._function.__code__ = _unwatched_call.__code__
        return self._on_call(module)

    def leave(self, has_returned: bool) -> None:
        self.last_call_failed = not has_returned
        if CallWatch.active is self:
            self._function.__code__ = _watched_call.__code__


@contextmanager
def watching_backward(on_backward: Callable[[], None]) -> Iterator[None]:
    """Report this thread's first backward pass, before it begins. All of them ask the engine."""
    variable, thread = import_torch().autograd.Variable, threading.get_ident()
    engine = variable._execution_engine

    class WatchedEngine:
        def __getattr__(self, name: str) -> Any:
            # The compiler traces a backward pass for a model that might never run one.
            if name == "run_backward" and threading.get_ident() == thread and not is_compiling():
                variable._execution_engine = engine
                on_backward()
            return getattr(engine, name)

    keep_uncompiled(WatchedEngine.__getattr__)
    with replaced(variable, "_execution_engine", WatchedEngine()):
        yield
