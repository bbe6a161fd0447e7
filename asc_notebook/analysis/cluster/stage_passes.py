"""Cuts one rank's work into the forward and backward passes of its micro-batches."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import follow, nearest
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.analysis.profile.workload import Mask, Workload
from asc_notebook.analysis.structure.parallelism import WAYS, is_point_to_point
from asc_notebook.tables.pipeline import RECORDED_PASSES

# torch.distributed.pipelining writes `Forward 3`, or `PP:1F3` with the part of the model first.
# I and W are the halves of a backward pass that a zero-bubble schedule runs apart.
_NAMED_PASS = r"(?:PP:\d+|(?=Forward |Backward ))(?P<way>[FBIW])(?:[a-z]+ )?(?P<number>\d{1,9})$"
# The ranges are followed if they hold this share of the work.
_LEAST_NAMED = 0.8
# Work below this share of a typical pass is bookkeeping between passes.
_LEAST_OF_PASS = 0.1
_OF_MODEL = ("matmul", "convolution", "attention", "moe", "embedding", "loss")


def passes(work: Workload) -> pd.DataFrame:
    """The passes of the measured steps in order, or none if the rank is no pipeline stage."""
    calls = timed(work.collectives)
    may_hand_over = calls.parallelism.isin(["pp"]) | ~calls.parallelism.isin(WAYS)
    is_handover = is_point_to_point(calls["name"]) & may_hand_over.to_numpy(bool)
    if not is_handover.any():
        return RECORDED_PASSES.empty()
    tasks = _tasks(work)
    if tasks.empty:
        return RECORDED_PASSES.empty()
    named = _in_named_passes(work, tasks)
    if named.duration_ns.sum() >= _LEAST_NAMED * tasks.duration_ns.sum():
        return _summed(named)
    tasks = _in_passes(tasks, _opens_pass(work, tasks, calls[is_handover]))
    return _summed(_before_reduction(tasks, _blocking(work, calls[~is_handover])))


def _tasks(work: Workload) -> pd.DataFrame:
    place = ["phase", "layer", "category"]
    tasks = timed(work.tasks[["op", "step", "start_ns", "duration_ns", *place]])
    if work.data.on_cpu:
        tasks = tasks.assign(**work.op_columns(tasks.op, *place))
    tasks = tasks[tasks.phase.isin(["forward", "backward"])]
    return tasks.sort_values("start_ns", kind="stable", ignore_index=True)


def _in_named_passes(work: Workload, tasks: pd.DataFrame) -> pd.DataFrame:
    is_pass = work.named(_NAMED_PASS)
    op = follow(nearest(work.parent, is_pass), tasks.op.to_numpy("int64"))
    tasks = tasks.assign(which=op)[op >= 0]
    said = work.ops["name"][is_pass].astype(object).str.extract(_NAMED_PASS)
    phase = said.way.eq("F").map({True: "forward", False: "backward"})
    return tasks.assign(
        phase=tasks.which.map(phase), micro_batch=tasks.which.map(said.number.astype("int64"))
    )


def _blocking(work: Workload, calls: pd.DataFrame) -> pd.DataFrame:
    """The calls during which the rank mostly computes nothing."""
    return calls[2 * work.computing.during(calls) <= calls.duration_ns.to_numpy("int64")]


def _opens_pass(work: Workload, tasks: pd.DataFrame, handovers: pd.DataFrame) -> Mask:
    """Which tasks follow a send or a receive, or begin another run through the layers."""
    opens = np.append(np.diff(tasks.step.fillna(-1).to_numpy("int64"), prepend=-2) != 0, False)
    start, end = bounds(tasks)
    # An overlapped transfer may start anywhere on the device, but the host calls it between passes.
    called_ns = work.of_op("start_ns", handovers.launcher).dropna().to_numpy("int64")
    launched_ns = work.of_op("start_ns", tasks.op).ffill().fillna(0).cummax().to_numpy("int64")
    if len(called_ns) == len(handovers) and launched_ns[-1] > launched_ns[0]:
        opens[launched_ns.searchsorted(called_ns)] = True
    else:
        opens[start.searchsorted(bounds(_blocking(work, handovers))[0])] = True
    at = np.flatnonzero(tasks.layer.notna())
    layer, phase = tasks.layer.iloc[at].to_numpy("int64"), tasks.phase.iloc[at].to_numpy(object)
    rise, is_forward = np.diff(layer), phase[1:] == "forward"
    # Recomputation makes layers rise within a backward pass, but never from the first to the last.
    depth = int(np.ptp(layer)) if len(layer) else 0
    restarts = np.where(is_forward, rise < 0, (rise == depth) & (depth > 1))
    for turn in np.flatnonzero(restarts & (phase[1:] == phase[:-1])).tolist():
        first, last = at[turn] + 1, at[turn + 1]
        if not opens[first : last + 1].any():
            opens[first + np.argmax(start[first : last + 1] - end[first - 1 : last])] = True
    return opens[:-1]


def _in_passes(tasks: pd.DataFrame, opens: Mask) -> pd.DataFrame:
    """Number the passes in the column `which`, and leave out what lies between them."""

    def runs(rows: pd.DataFrame) -> pd.Series:
        return ((rows.stretch.diff() != 0) | (rows.phase != rows.phase.shift())).cumsum()

    tasks = tasks.assign(stretch=opens.cumsum())
    run_ns = tasks.duration_ns.groupby(runs(tasks)).transform("sum")
    # Each run is weighted by its time, so that many small ones do not set the scale.
    typical_ns = (run_ns.astype("float64") * tasks.duration_ns).groupby(tasks.phase).sum()
    typical_ns /= tasks.duration_ns.groupby(tasks.phase).sum()
    is_long = run_ns >= _LEAST_OF_PASS * tasks.phase.map(typical_ns).astype("float64")
    # Bookkeeping is long too if it loses its core, but it runs no part of the model.
    of_model = tasks.layer.notna() | tasks.category.isin(_OF_MODEL)
    runs_model = of_model.groupby(runs(tasks)).transform("any")
    tasks = tasks[is_long & (runs_model | ~of_model.groupby(tasks.phase).transform("any"))]
    return tasks.assign(which=runs(tasks))


def _before_reduction(tasks: pd.DataFrame, blocking: pd.DataFrame) -> pd.DataFrame:
    """End each pass before the sum of the gradients, which a little scaling may follow."""
    starts = np.sort(bounds(blocking[~blocking.parallelism.isin(["tp", "ep", "cp"])])[0])
    piece = starts.searchsorted(bounds(tasks)[0], side="right")
    backwards = tasks.assign(piece=piece, is_inside=tasks.layer.notna())[::-1]
    pieces = backwards.groupby(["which", "piece"], sort=False)[["duration_ns", "is_inside"]].sum()
    left, whole = pieces.groupby("which").cumsum(), pieces.groupby("which").transform("sum")
    is_tail = (left.duration_ns < _LEAST_OF_PASS * whole.duration_ns) & (left.is_inside == 0)
    is_dropped = pd.MultiIndex.from_arrays([tasks.which, piece]).isin(pieces.index[is_tail])
    return tasks[~(is_dropped & (tasks.phase == "backward").to_numpy(bool))]


def _summed(tasks: pd.DataFrame) -> pd.DataFrame:
    outside = tasks.category.where(tasks.layer.isna() & (tasks.phase == "forward"))
    tasks = tasks.assign(
        micro_batch=tasks.get("micro_batch"),
        end_ns=tasks.start_ns + tasks.duration_ns,
        has_embedding=outside.isin(["embedding"]),
        has_loss=outside.isin(["loss"]),
    )
    table = tasks.groupby("which").agg(
        **{name: (name, "first") for name in ("step", "micro_batch", "phase", "start_ns")},
        **{name: (name, "max") for name in ("end_ns", "has_embedding", "has_loss")},
        compute_ns=("duration_ns", "sum"),
    )
    table = table.assign(duration_ns=table.end_ns - table.start_ns)
    return RECORDED_PASSES.conform(table.sort_values("start_ns", ignore_index=True))
