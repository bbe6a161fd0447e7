"""Hides the recorder's callbacks from `torch.compile`, which examines every frame that starts."""

from collections.abc import Callable
from types import CodeType
from typing import Any

from asc_notebook.record.torch_import import import_torch


def keep_uncompiled(*functions: Callable[..., Any]) -> None:
    """Exempt the functions, those defined inside them and, since torch 2.7, those they call."""
    frames: Any = getattr(getattr(import_torch()._C, "_dynamo", None), "eval_frame", None)
    codes = [function.__code__ for function in functions]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        if hasattr(frames, "set_code_exec_strategy"):
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
        elif hasattr(frames, "skip_code"):
            frames.skip_code(code)
