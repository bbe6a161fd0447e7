"""Copes with `torch_npu.contrib.transfer_to_npu`, which replaces CUDA's names with torch_npu's."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from asc_notebook.record.patches import replaced


def cuda_is_npu() -> bool:
    return "torch_npu.contrib.transfer_to_npu" in sys.modules


@contextmanager
def torchs_own_profiler() -> Iterator[Any]:
    """Yield the module behind `torch.profiler`, with its original activities put back meanwhile."""
    profiler = importlib.import_module("torch.profiler.profiler")
    activities = profiler.ProfilerActivity
    with ExitStack() as patches:
        for name in ("CPU", "CUDA") if cuda_is_npu() else ():
            patches.enter_context(replaced(activities, name, activities.__members__[name]))
        yield profiler
