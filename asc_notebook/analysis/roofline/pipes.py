"""What the AI Core's pipe counters say about some kernels, in words."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_share
from asc_notebook.tables.counters import without_broken_counters

# Below this duration, starting and ending a kernel weigh as much as its work.
SHORT_NS = 20_000
# The shares of a peak, or ratios of a pipe, that count as full use and as poor use. Like
# SHORT_NS, the first is the threshold that msprof-analyze uses.
SATURATED, UNDERUSED = 0.8, 0.5
_FUSE = tr("Memory-bound: fuse it with its neighbours, or use a narrower type.")
_ALIGN = tr("Scalar-bound: the core computes addresses and branches; aligned, static shapes help.")
_LOADING = tr("The core spends {share} of the time loading from device memory.")
_ADDRESSING = tr("The core spends {share} of the time on addresses and control.")
# For each pipe, the texts of a `PipeUse`.
_PIPES = {
    "aic_mac": (
        tr("Cube"),
        tr("The core spends {share} of the time multiplying matrices."),
        tr("Compute-bound: only less work makes it faster."),
    ),
    "aic_mte2": (
        tr("Cube loads (MTE2)"),
        _LOADING,
        tr("Memory-bound: a larger batch or a narrower type does more work for each byte."),
    ),
    "aic_mte1": (
        tr("Cube feed (MTE1)"),
        tr("The core spends {share} of the time moving tiles from L1 to L0."),
        tr("Its tiles are poorly reused."),
    ),
    "aic_fixpipe": (
        tr("Cube stores (FixPipe)"),
        tr("The core spends {share} of the time writing results out."),
        tr("Its output is the limit."),
    ),
    "aic_scalar": (tr("Cube scalar"), _ADDRESSING, _ALIGN),
    "aiv_vec": (
        tr("Vector"),
        tr("The core spends {share} of the time on element-wise arithmetic."),
        tr("Compute-bound on the vector cores."),
    ),
    "aiv_mte2": (tr("Vector loads (MTE2)"), _LOADING, _FUSE),
    "aiv_mte3": (
        tr("Vector stores (MTE3)"),
        tr("The core spends {share} of the time storing to device memory."),
        _FUSE,
    ),
    "aiv_scalar": (tr("Vector scalar"), _ADDRESSING, _ALIGN),
}


class PipeUse(NamedTuple):
    label: str
    share: float
    # A sentence on what the pipe does for that share of the time.
    activity: str
    # A sentence on what follows if the pipe is saturated.
    consequence: str


def pipe_use(kernels: pd.DataFrame) -> list[PipeUse]:
    """Each pipe's ratio, weighted by kernel time. Pipes work in parallel, so ratios overlap."""
    kernels = without_broken_counters(kernels)
    weight = kernels.duration_ns.astype("float64")
    found = []
    for pipe, (label, activity, consequence) in _PIPES.items():
        ratio = kernels.get(f"{pipe}_ratio", pd.Series(np.nan, kernels.index)).astype("float64")
        measured = weight[ratio.notna()].sum()
        if measured > 0 and (share := float((ratio * weight).sum() / measured)) > 0:
            spent = activity.format(share=format_share(share))
            found.append(PipeUse(label, share, spent, consequence))
    return found


def reading(pipes: list[PipeUse], mean_ns: float) -> str:
    """What the busiest pipe says about kernels of this mean duration."""
    busiest = max(pipes, key=lambda pipe: pipe.share)
    if busiest.share >= SATURATED:
        return prose(busiest.activity, busiest.consequence)
    if mean_ns < SHORT_NS:
        cause = tr(
            "In so short a kernel, starting and finishing weigh most; fewer, larger calls help."
        )
    else:
        cause = tr("The pipes wait for one another, which points to tiling or unaligned shapes.")
    return prose(tr("No pipe is saturated, not even the busiest."), busiest.activity, cause)


def is_pipe_ratio(column: str) -> bool:
    return column.removesuffix("_ratio") in _PIPES
