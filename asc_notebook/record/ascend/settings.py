"""The settings of torch_npu that advice must respect, and that its profiler does not record."""

import os
import sys
from importlib import metadata
from typing import Any

from asc_notebook.record.torch_import import import_torch_npu

_VARIABLES = ("TASK_QUEUE_ENABLE", "CPU_AFFINITY_CONF")
_SWITCHES = {
    "allow_internal_format": "ALLOW_INTERNAL_FORMAT",
    "jit_compile": "jitCompile",
    "matmul_allow_hf32": "ALLOW_MATMUL_HF32",
}


def settings_in_force() -> dict[str, Any]:
    """The value of `info["settings"]`. A variable or a switch that is not set is None."""
    return {
        **{name: os.environ.get(name) for name in _VARIABLES},
        **{name: _switch(option) for name, option in _SWITCHES.items()},
        # This is how torch_npu decides to turn its task queue off.
        "interactive": hasattr(sys, "ps1"),
        "triton_ascend": any(True for _ in metadata.distributions(name="triton-ascend")),
    }


def _switch(option: str) -> bool | None:
    # allow_internal_format has no public getter, and that of jit_compile initialises the device.
    read = getattr(import_torch_npu()._C, "_npu_getOption", None)
    return {b"enable": True, b"disable": False}.get(read(option)) if read else None
