"""What each kernel achieves, and what bounds it."""

import math

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.analysis.profile.operation_names import ELEMENTWISE, EXCHANGE
from asc_notebook.analysis.profile.workload import Workload
from asc_notebook.analysis.roofline.calls import busiest_pipe, costed_calls, recorded_pipes
from asc_notebook.analysis.roofline.peaks import HOW_TO_GIVE, Peaks, family_note
from asc_notebook.analysis.roofline.pipes import SATURATED, SHORT_NS, UNDERUSED
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.schema import INTEGER, REAL, TEXT, Column, Table

ROOFLINE = Table(
    "roofline",
    "the calls of one kernel with one set of shapes",
    Column("name", TEXT, "Kernel type, or operator where kernels have no shapes"),
    Column("kind", TEXT, "`matmul`, `convolution`, `attention`, `elementwise` or `other`"),
    Column("input_shapes", TEXT, "Input shapes"),
    Column("output_shapes", TEXT, "Output shapes, where known"),
    Column("dtype", TEXT, "Element type of its inputs"),
    Column("count", INTEGER, "Calls"),
    Column("total_us", REAL, "Their summed duration"),
    Column("mean_us", REAL, "Their mean duration"),
    Column("flops", REAL, "Operations in one call"),
    Column("moved_bytes", REAL, "Inputs plus outputs of one call"),
    Column("flops_per_byte", REAL, "Arithmetic intensity"),
    Column("tflop_per_s", REAL, "Achieved rate of operations"),
    Column("gb_per_s", REAL, "Achieved rate of data, cache hits included"),
    Column("bound", TEXT, "`compute`, `memory` or `launch`"),
    Column("busiest_pipe", TEXT, "The pipe with the highest ratio, such as `aic_mte2`"),
    Column("compute_share", REAL, "`tflop_per_s` as a share of the peak"),
    Column("bandwidth_share", REAL, "`gb_per_s` as a share of the peak"),
)
_KINDS = {
    "matmul": "matmul",
    **dict.fromkeys(("conv", "convgrad"), "convolution"),
    **dict.fromkeys(("attention", "attentiongrad"), "attention"),
    **dict.fromkeys(ELEMENTWISE, "elementwise"),
}
_SHARES_NEED_PEAKS = prose(tr("Shares of an unknown peak are left out."), HOW_TO_GIVE)
_MEMORY_BOUND = tr(
    "Memory-bound means that a transfer pipe is busier than the computing ones. Those also move "
    "data within the core and from the cache, so the bandwidth may be far from its peak."
)


def roofline(data: ProfileData, peaks: Peaks) -> pd.DataFrame:
    calls = costed_calls(Workload(data))
    keys = ["type", "input_shapes", "output_shapes", "dtype", "flops", "moved_bytes"]
    rows = calls.groupby(keys, dropna=False, as_index=False).agg(
        operation=("operation", "first"),
        count=("duration_ns", "size"),
        duration_ns=("duration_ns", "mean"),
        compute_ratio=("compute_ratio", "mean"),
        memory_ratio=("memory_ratio", "mean"),
        **{pipe: (pipe, "mean") for pipe in recorded_pipes(calls)},
    )
    mean_ns = rows.duration_ns.astype("float64")
    tflops, gb_per_s = (rows[work] / mean_ns.where(mean_ns > 0) for work in keys[-2:])
    rows = rows.assign(
        name=rows.type,
        kind=categoricals.rewrite(rows.operation, lambda word: _KINDS.get(word, "other")),
        total_us=mean_ns * rows["count"] / 1000,
        mean_us=mean_ns / 1000,
        flops_per_byte=rows.flops / rows.moved_bytes,
        tflop_per_s=tflops / 1000,
        gb_per_s=gb_per_s,
        bound=bounds_of(rows, peaks),
        busiest_pipe=busiest_pipe(rows),
        compute_share=tflops / 1000 / peaks.tflops_for(rows),
        bandwidth_share=gb_per_s / peaks.gb_per_s,
    )
    table = ROOFLINE.conform(rows).sort_values("total_us", ascending=False, ignore_index=True)
    table.attrs["notes"] = _notes(data, table, peaks)
    return table


def roof_ns(calls: pd.DataFrame, peaks: Peaks) -> tuple[pd.Series, pd.Series]:
    """The least time that each call's arithmetic needs, and that its data needs."""
    return calls.flops / peaks.tflops_for(calls) / 1000, calls.moved_bytes / peaks.gb_per_s


def bounds_of(calls: pd.DataFrame, peaks: Peaks) -> pd.Series:
    """What bounds each call, by the pipe counters, else by the two peaks; NA without either."""
    duration_ns = calls.duration_ns.astype("float64")
    arithmetic_ns, data_ns = roof_ns(calls, peaks)
    compute = calls.compute_ratio.fillna(arithmetic_ns / duration_ns)
    memory = calls.memory_ratio.fillna(data_ns / duration_ns)
    by_launch = (duration_ns < SHORT_NS) & (compute < UNDERUSED) & (memory < UNDERUSED)
    by_compute = (compute >= memory) | (calls.compute_ratio >= SATURATED)
    bound = np.select([by_launch, by_compute], ["launch", "compute"], "memory")
    is_known = compute.notna() & memory.notna() & ~calls.operation.isin([EXCHANGE])
    return pd.Series(bound, calls.index, dtype=TEXT).where(is_known)


def _notes(data: ProfileData, table: pd.DataFrame, peaks: Peaks) -> list[str]:
    info, notes = data.info, []
    if table.empty:
        if data.kernels.empty and not data.on_cpu:
            return [tr("The profile holds no kernels.")]
        if data.ops.input_shapes.notna().any():
            return [tr("No matmul, convolution, attention or elementwise operator was recorded.")]
        option = "types" if info["backend"] == "npu" else "shapes"
        return [prose(tr("FLOPs and bytes come from shapes."), remedy(option, info))]
    if math.isnan(peaks.tflops):
        if math.isnan(peaks.gb_per_s):
            unknown = tr("The device's peak rates are unknown.")
        else:
            unknown = tr("The device's peak rate of operations is unknown.")
        notes.append(prose(unknown, family_note(info), _SHARES_NEED_PEAKS))
    elif math.isnan(peaks.gb_per_s):
        notes.append(prose(tr("The device's peak bandwidth is unknown."), _SHARES_NEED_PEAKS))
    if peaks.described:
        notes.append(peaks.described)
    if info["backend"] == "npu" and table.bound.isna().all():
        missing = tr("Pipe counters would show what bounds each kernel.")
        notes.append(prose(missing, remedy("counters", info)))
    if (table.bound.isin(["memory"]) & table.busiest_pipe.notna()).any():
        notes.append(_MEMORY_BOUND)
    return notes
