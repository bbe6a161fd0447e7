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

Around = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

# Stopping the compiler needs it, and the seconds that this takes must not land in a measurement.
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
        # Its way of skipping adds frames of the compiler to the user's tracebacks.
        return False

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        __tracebackhide__ = True
        if not hasattr(operator, "_schema"):
            return operator(*args, **(kwargs or {}))
        return self._around(operator, args, kwargs or {})


@contextmanager
def watching(around: Around) -> Iterator[None]:
    """`around` must call the operator. Compiled code runs eagerly, so its operators are seen."""
    __tracebackhide__ = True
    with eagerly(), _Watcher(around):
        yield


@contextmanager
def eagerly() -> Iterator[None]:
    """Otherwise the compiler would give up on watched code for the rest of the process."""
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


def operator_name(operator: Any) -> str:
    return operator._schema.name


def backward_node() -> Any:
    """The autograd node that is running, or None outside a backward pass."""
    return torch._C._current_autograd_node()
