"""What the AI Core's pipe counters say about some kernels, in words."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_share
from asc_notebook.tables.counters import without_broken_counters

# msprof-analyze calls a kernel bound by a pipe from this ratio on, and skips shorter kernels.
_BOUND, _SHORT_NS = 0.8, 20_000
_LOADS = tr("Memory-bound: fuse it with its neighbours, or use a narrower type.")
_OPERANDS = tr("Memory-bound: a larger batch or a narrower type does more work for each byte.")
_SCALAR = tr("Scalar-bound: the core computes addresses and branches; aligned, static shapes help.")
_PIPES = {
    "aic_mac": (
        "Cube",
        "multiplying matrices",
        tr("Compute-bound: only less work makes it faster."),
    ),
    "aic_mte2": ("Cube loads (MTE2)", tr("loading from device memory"), _OPERANDS),
    "aic_mte1": (
        "Cube feed (MTE1)",
        tr("moving tiles from L1 to L0"),
        tr("Its tiles are poorly reused."),
    ),
    "aic_fixpipe": (
        "Cube stores (FixPipe)",
        tr("writing results out"),
        tr("Its output is the limit."),
    ),
    "aic_scalar": ("Cube scalar", tr("on addresses and control"), _SCALAR),
    "aiv_vec": ("Vector", "on element-wise arithmetic", tr("Compute-bound on the vector cores.")),
    "aiv_mte2": ("Vector loads (MTE2)", tr("loading from device memory"), _LOADS),
    "aiv_mte3": ("Vector stores (MTE3)", tr("storing to device memory"), _LOADS),
    "aiv_scalar": ("Vector scalar", tr("on addresses and control"), _SCALAR),
}


class PipeUse(NamedTuple):
    label: str
    share: float
    activity: str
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
            found.append(PipeUse(label, share, activity, consequence))
    return found


def reading(pipes: list[PipeUse], mean_ns: float) -> str:
    busiest = max(pipes, key=lambda pipe: pipe.share)
    spent = tr("{share} of the time {activity}").format(
        share=format_share(busiest.share), activity=busiest.activity
    )
    if busiest.share >= _BOUND:
        return tr("The core spends {spent}. {consequence}").format(
            spent=spent, consequence=busiest.consequence
        )
    cause = (
        tr("In so short a kernel, starting and finishing weigh most; fewer, larger calls help.")
        if mean_ns < _SHORT_NS
        else tr("The pipes wait for one another, which points to tiling or unaligned shapes.")
    )
    return tr("No pipe is saturated: the busiest spends {spent}. {cause}").format(
        spent=spent, cause=cause
    )


def is_pipe_ratio(column: str) -> bool:
    return column.removesuffix("_ratio") in _PIPES
