"""Imports torch, and explains the failures that are common on Ascend hosts."""

import importlib
import importlib.util
import sys
from types import ModuleType

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import prose, tr
from asc_notebook.hardware.faults import failed_import

# The first failure of each import is kept, since a second attempt fails for an unrelated reason.
_failures: dict[str, str] = {}


def is_installed(package: str) -> bool:
    if package in sys.modules:
        return sys.modules[package] is not None
    return importlib.util.find_spec(package) is not None


def import_torch() -> ModuleType:
    if not is_installed("torch"):
        message = tr(
            "Recording needs PyTorch, which is not installed in this environment. Install torch, "
            "and on an Ascend host the torch-npu that matches it. Loading captures works without."
        )
        raise RecordingError(message)
    return _import("torch")


def import_torch_npu() -> ModuleType:
    import_torch()
    if not is_installed("torch_npu"):
        message = tr(
            "torch_npu is not installed in this environment, so there is no NPU to profile. "
            "Install the torch-npu that matches your torch and CANN, or choose the device cpu."
        )
        raise RecordingError(message)
    return _import("torch_npu")


def _import(package: str) -> ModuleType:
    if package not in _failures or package in sys.modules:
        try:
            return importlib.import_module(package)
        except Exception as error:
            _failures[package] = _explained(package, error)
    raise RecordingError(_failures[package])


def root_cause(error: BaseException) -> str:
    """The first line of the error that began a chain."""
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _explained(package: str, error: BaseException) -> str:
    cause = root_cause(error)
    if is_installed("torch_npu"):
        return prose(str(failed_import(cause)), tr("Loading captures works meanwhile."))
    return tr(
        "`import {package}` failed ({error}). Repair the PyTorch installation. Loading captures "
        "works without it."
    ).format(package=package, error=cause.rstrip(". "))
