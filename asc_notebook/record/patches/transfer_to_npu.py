"""`torch_npu.contrib.transfer_to_npu`, which puts torch_npu's names in the place of CUDA's."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def cuda_is_npu() -> bool:
    return "torch_npu.contrib.transfer_to_npu" in sys.modules


@contextmanager
def torchs_own_profiler() -> Iterator[Any]:
    """The module behind `torch.profiler`, with its own activities back for the while."""
    profiler = importlib.import_module("torch.profiler.profiler")
    activities = profiler.ProfilerActivity
    replaced = {name: getattr(activities, name) for name in ("CPU", "CUDA") if cuda_is_npu()}
    for name in replaced:
        setattr(activities, name, activities.__members__[name])
    try:
        yield profiler
    finally:
        for name, activity in replaced.items():
            setattr(activities, name, activity)
