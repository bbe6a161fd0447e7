"""Puts a function around every operator, forward and backward."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from asc_notebook.common.interrupts import patient
from asc_notebook.record.patches.compile_guard import keep_uncompiled

# It takes an operator, its arguments and its keyword arguments, and returns the result.
Around = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

# `eagerly` needs the compiler. It is imported now, so that no measurement includes those seconds.
_DYNAMO_FRAMES = importlib.import_module("torch._dynamo.eval_frame")


class _Watcher(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, around: Around) -> None:
        super().__init__()
        # An operator may be a long function of the user's, so a second interrupt gets through.
        self._around = patient(around)
        keep_uncompiled(_Watcher.__torch_dispatch__)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # torch's own way to skip the compiler adds its frames to the user's tracebacks.
        return False

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        __tracebackhide__ = True
        # A higher-order operator, such as `cond`, has no schema to inspect.
        if not hasattr(operator, "_schema"):
            return operator(*args, **(kwargs or {}))
        return self._around(operator, args, kwargs or {})


@contextmanager
def watching(around: Around) -> Iterator[None]:
    """Call `around` in place of each operator. Compiled code runs eagerly, so that it is seen."""
    __tracebackhide__ = True
    with eagerly(), _Watcher(around):
        yield


@contextmanager
def eagerly() -> Iterator[None]:
    """Turn the compiler off. If it met watched code, it would never compile that code again."""
    __tracebackhide__ = True
    if hasattr(torch.compiler, "set_stance"):
        stopped = torch.compiler.set_stance("force_eager")
    else:
        # Before torch 2.6, a compiled function turns the compiler on through one of these.
        names = ("_maybe_set_eval_frame", "set_eval_frame")
        switch = next(name for name in names if hasattr(_DYNAMO_FRAMES, name))
        stopped = mock.patch.object(_DYNAMO_FRAMES, switch, lambda callback: None)
    with stopped:
        yield


def backward_node() -> Any:
    """The autograd node that is running, or None outside a backward pass."""
    return torch._C._current_autograd_node()
