"""Puts a function around every operator, forward and backward."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from asc_notebook.record.uncompiled import keep_uncompiled

Around = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

_CAN_STOP_COMPILING = hasattr(torch.compiler, "set_stance")
if _CAN_STOP_COMPILING:
    # `set_stance` needs it, and the seconds that this takes must not land in a measurement.
    importlib.import_module("torch._dynamo")


class _Watcher(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, around: Around) -> None:
        super().__init__()
        self._around = around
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
    with torch.compiler.set_stance("force_eager") if _CAN_STOP_COMPILING else nullcontext():
        yield


def operator_name(operator: Any) -> str:
    return operator._schema.name


def backward_node() -> Any:
    """The autograd node that is running, or None outside a backward pass."""
    return torch._C._current_autograd_node()
