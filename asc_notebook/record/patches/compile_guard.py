"""Hides the recorder's callbacks from `torch.compile`, which examines every frame that starts."""

import traceback
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from asc_notebook.record.torch_import import import_torch

Result = TypeVar("Result")


def keep_uncompiled(*functions: Callable[..., Any], and_callees: bool = True) -> None:
    """Exempt the functions, those defined inside them and, since torch 2.7, those they call."""
    frames = _frames()
    codes = [function.__code__ for function in functions]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        if hasattr(frames, "set_code_exec_strategy"):
            skip = frames._FrameAction.SKIP
            callees = skip if and_callees else frames._FrameAction.DEFAULT
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, callees))
        elif hasattr(frames, "skip_code"):
            frames.skip_code(code)


def uncompiled(function: Callable[..., Result]) -> Callable[..., Result]:
    """Run the function with the compiler off, which in any release exempts what it calls too."""
    set_compiler = getattr(_frames(), "set_eval_frame", lambda compiler: None)

    def without_compiler(*arguments: Any) -> Result:
        compiler = set_compiler(None)
        try:
            return function(*arguments)
        finally:
            set_compiler(compiler)

    keep_uncompiled(without_compiler)
    return without_compiler


def is_compiling() -> bool:
    """Whether torch.compile is on the stack."""
    modules = (frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(None))
    return any(
        module.startswith(("torch._inductor", "torch._dynamo.convert")) for module in modules
    )


def _frames() -> Any:
    return getattr(getattr(import_torch()._C, "_dynamo", None), "eval_frame", None)
