"""A synthetic capture in torch_npu's format. No NPU was involved: every figure is invented."""

from pathlib import Path

from .files import write_rank
from .job import simulate


def write_capture(folder: Path, *, mended: bool = False) -> Path:
    """Write a folder for each rank of the job, with its planted problem unless `mended`."""
    for rank, steps in enumerate(simulate(mended=mended)):
        write_rank(folder / f"synthetic_{rank}_ascend_pt", rank, steps)
    return folder
