"""Checks our figures against every total that the capture itself holds."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import TimeSet, timed
from asc_notebook.assemble.checks.times import NEGLIGIBLE
from asc_notebook.assemble.kernels import are_helpers
from asc_notebook.assemble.steps import step_at
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_bytes, format_ns
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import TENSOR_COMPONENTS, Category

# The vendor's tables round each time, and its old ones pass them through a float.
_ROUNDING_NS = 1000
# The times of a memory block and of its sample may differ by this much.
_CLOCK_NS = 10**6
_CHECKED_COLUMNS = ["type", "core", "start_ns", "duration_ns", "is_communication"]
_CHECKED_COLUMNS += ["span", "step", "listed_step"]
_REMEDY = tr(
    "A file was cut short, edited or taken from another run; copy or export the capture again."
)


@dataclass(frozen=True)
class Total:
    """A figure of the profiler's own, and what our rows make of it.

    A total seldom covers exactly our rows, so ours is a range: `least` counts only the rows that it
    surely includes, and `most` all that it might. `least` is 0 where it may itself be incomplete.
    """

    # The message for a difference, with the placeholders `theirs` and `ours`.
    sentence: str
    theirs: float
    most: float
    least: float = 0
    # The share by which the two may differ.
    tolerance: float = NEGLIGIBLE
    # A further, absolute difference that rounding explains.
    slack: float = _ROUNDING_NS
    show: Callable[[float], str] = format_ns
    # What a difference puts in doubt. None if it is worth a warning, but changes no verdict.
    subject: Literal["time", "memory"] | None = "time"

    def difference(self) -> str | None:
        """The filled message, or None if the figures agree."""
        ours = min(max(self.theirs, self.least), self.most)
        if abs(ours - self.theirs) <= self.tolerance * max(ours, self.theirs) + self.slack:
            return None
        return self.sentence.format(theirs=self.show(self.theirs), ours=self.show(ours))


# A plain Total is a time. These make the totals of counts and of bytes.
_count = partial(Total, slack=0, show="{:,.0f}".format)
_size = partial(Total, slack=0, show=format_bytes, subject="memory")


def check_totals(capture: Capture, kernels: pd.DataFrame, ranges: pd.DataFrame) -> None:
    of_time = [] if kernels.empty else [*_of_time(capture, kernels, ranges)]
    differences = defaultdict(list)
    for total in (*of_time, *_of_memory(capture)):
        if difference := total.difference():
            differences[total.subject].append(difference)
    # One cut table upsets several totals, and a warning for each would fill the card.
    for subject, (first, *others) in differences.items():
        if subject:
            capture.doubt(subject, first, prose(*others, _REMEDY))
        else:
            capture.problems.warning(prose(first, *others, _REMEDY))
    _doubt_cut_files(capture, kernels)


def _doubt_cut_files(capture: Capture, kernels: pd.DataFrame) -> None:
    """Doubt the data of a file that breaks off, unless another file holds it or its totals."""
    cut, listed = capture.cut_short, capture.listed_kernels
    has_table = listed is not None and len(listed) > 0
    is_checked = (
        len(capture.listed_steps)
        or len(capture.type_totals)
        or (has_table and "kernels" not in cut)
        or (len(capture.traced_kernels) and "trace" not in cut)
    )
    has_figures = len(kernels) or capture.info["backend"] == "cpu"
    remedy = tr("Copy or export the capture again.")
    if cut & {"trace", "kernels"} and has_figures and not is_checked:
        reason = tr("The kernel table breaks off, and no other file says what is lost.")
        if "trace" in cut:
            reason = tr("The trace breaks off, and no other file says what is lost.")
        capture.doubt("time", reason, remedy)
    if "memory" in cut and capture.allocations.empty:
        reason = tr("The memory samples break off, so the peak may be lost.")
        capture.doubt("memory", reason, remedy)
    elif "trace" in cut and len(capture.memory) and capture.info["backend"] != "npu":
        capture.doubt("memory", tr("The trace breaks off, so the peak may be lost."), remedy)


class _Device:
    """When our kernels keep the device busy, and the most that a total could make of that."""

    def __init__(self, capture: Capture, kernels: pd.DataFrame) -> None:
        # Choosing rows is quicker without the shapes and counters.
        self.kernels = kernels = kernels[_CHECKED_COLUMNS]
        computes = ~kernels.is_communication
        self.busy, computing = TimeSet.of(kernels), TimeSet.of(kernels[computes])
        recorded = capture.listed_kernels
        if recorded is None or recorded.empty:
            recorded = capture.traced_kernels
        # Releases differ on whether the kernels that carry out a collective count as compute.
        # These are their durations.
        self.helpers = recorded.duration_ns[are_helpers(recorded)]
        unplaced = kernels.duration_ns.where(kernels.start_ns.isna())
        self.most_busy_ns = self.busy.total_ns + unplaced.sum()
        self.most_compute_ns = computing.total_ns + unplaced[computes].sum() + self.helpers.sum()


def _of_time(capture: Capture, kernels: pd.DataFrame, ranges: pd.DataFrame) -> Iterator[Total]:
    yield from _launch_calls(capture, kernels, ranges)
    if capture.info["backend"] == "npu":
        device = _Device(capture, kernels)
        for source in (_step_table, _overlap_lanes, _type_totals, _collectives, _trace):
            yield from source(capture, device)


def _step_table(capture: Capture, device: _Device) -> Iterator[Total]:
    """The step table leaves out what ran outside its steps, and counts idle time around them."""
    steps, kernels = capture.listed_steps.dropna(subset="device_span_ns"), device.kernels
    if steps.empty:
        return
    step = kernels.listed_step
    if step.isna().all() and steps.step.tolist() == [0]:
        step = kernels.step
    inside = timed(kernels.loc[step.isin(steps.step), ["start_ns", "duration_ns"]])
    first = inside.start_ns.groupby(step).min()
    last = (inside.start_ns + inside.duration_ns).groupby(step).max()
    extent_ns = TimeSet(first.to_numpy("int64"), last.to_numpy("int64")).total_ns
    message = tr(
        "The profiler's step table has {theirs} of compute and communication, but the kernels come "
        "to {ours}."
    )
    busy_ns = (steps.compute_ns + steps.exposed_communication_ns).sum()
    least_ns = TimeSet.of(inside).total_ns - device.helpers.sum()
    yield Total(message, busy_ns, most=device.most_busy_ns, least=least_ns)
    message = tr(
        "The profiler's step table has {theirs} of compute, but the kernels come to {ours}."
    )
    yield Total(message, steps.compute_ns.sum(), most=device.most_compute_ns)
    message = tr(
        "The profiler's step table has steps of {theirs} in all, but their kernels stretch over "
        "{ours}."
    )
    yield Total(message, steps.device_span_ns.sum(), most=np.inf, least=extent_ns, tolerance=0.1)


def _overlap_lanes(capture: Capture, device: _Device) -> Iterator[Total]:
    pieces = capture.spans[capture.spans.category == Category.OVERLAP]
    computing, communicating, free = (
        TimeSet.of(pieces[pieces.name == lane]) for lane in ("Computing", "Communication", "Free")
    )
    message = tr(
        "The profiler's overlap lanes have {theirs} of compute, but the kernels come to {ours}."
    )
    yield Total(message, computing.total_ns, most=device.most_compute_ns)
    message = tr(
        "The profiler's overlap lanes have {theirs} of compute and communication, but the kernels "
        "come to {ours}."
    )
    yield Total(message, (computing | communicating).total_ns, most=device.most_busy_ns)
    message = tr(
        "The profiler's overlap lanes have {theirs} of idle time, but the kernels leave {ours} of "
        "it idle."
    )
    slack = NEGLIGIBLE * device.busy.total_ns + device.helpers.sum() + _ROUNDING_NS
    idle_ns = (free - device.busy).total_ns
    yield Total(message, free.total_ns, most=idle_ns, tolerance=0, slack=slack)


def _type_totals(capture: Capture, device: _Device) -> Iterator[Total]:
    totals, kernels = capture.type_totals.dropna(subset="total_ns"), device.kernels
    if totals.empty:
        return
    # Only old releases list collectives here.
    is_collective = categoricals.where(totals["name"], lambda name: name.lower().startswith("hcom"))
    totals = totals[~is_collective & ~totals.core.isin(["COMMUNICATION"])]
    kernels = kernels[~kernels.is_communication]
    # A type has a row for each kind of core, and a table that was cut may hold only some.
    listed = pd.MultiIndex.from_frame(totals[["name", "core"]].dropna())
    is_listed = pd.MultiIndex.from_frame(kernels[["type", "core"]]).isin(listed)
    message = tr(
        "The profiler's op_statistic table has {theirs} of kernel time, but the kernels come to "
        "{ours}."
    )
    most_ns = kernels.duration_ns.sum() + device.helpers.sum()
    least_ns = kernels.duration_ns[is_listed].sum()
    yield Total(message, totals.total_ns.sum(), most=most_ns, least=least_ns)
    message = tr(
        "The profiler's op_statistic table has {theirs} kernels besides the collectives, but "
        "{ours} were found."
    )
    found = len(kernels) + len(device.helpers)
    yield _count(message, totals["count"].sum(), most=found, tolerance=0, subject=None)


def _collectives(capture: Capture, device: _Device) -> Iterator[Total]:
    """A fused kernel holds its collective, so any kernel may stand for one."""
    message = tr(
        "The profiler's list of collectives fills {theirs}, but all kernels together fill {ours}."
    )
    yield Total(message, TimeSet.of(capture.collectives).total_ns, most=device.most_busy_ns)


def _trace(capture: Capture, device: _Device) -> Iterator[Total]:
    """Compare the kernel table with the trace. What only the trace has was taken from it."""
    kernels = device.kernels[~device.kernels.is_communication]
    if capture.listed_kernels is None or capture.traced_kernels.empty:
        return
    both = kernels[(kernels.span >= 0) & kernels.duration_ns.notna()]
    traced_ns = capture.spans.duration_ns.iloc[both.span.to_numpy("int64")]
    listed_ns = both.duration_ns[traced_ns.notna().to_numpy()].sum()
    message = tr("The same kernels take {theirs} in the trace, but {ours} in the kernel table.")
    yield Total(message, traced_ns.sum(), most=listed_ns, least=listed_ns)
    message = tr(
        "The kernel table has {theirs} kernels besides the collectives, but the trace has {ours} "
        "of them, so the rest have no operator or line."
    )
    yield _count(message, len(kernels), most=(kernels.span >= 0).sum(), subject=None)


def _launch_calls(capture: Capture, kernels: pd.DataFrame, ranges: pd.DataFrame) -> Iterator[Total]:
    """Count the kernels that steps have lost. A step that lost all is left out of the means."""
    lost = capture.unanswered_launches_ns
    lost_count = step_at(ranges, lost).isin(kernels.step.dropna().unique()).sum()
    found = kernels.step.notna().sum()
    launched = found + (lost_count if len(ranges) else len(lost))
    message = tr("The steps launch {theirs} kernels, but the trace holds {ours} of them.")
    # Kernels that were still queued when the recording stopped are missing from sound traces.
    yield _count(message, launched, most=found, tolerance=0.1)


def _of_memory(capture: Capture) -> Iterator[Total]:
    samples, blocks = capture.memory.dropna(subset="time_ns"), capture.allocations
    if samples.empty:
        return
    tensors = samples[samples.component.isin(TENSOR_COMPONENTS)].dropna(subset="allocated_bytes")
    held = tensors[(tensors.reserved_bytes > 0).fillna(False)]
    if len(held):
        worst = held.iloc[(held.allocated_bytes - held.reserved_bytes).argmax()]
        message = tr("A memory sample has {theirs} allocated, but only {ours} reserved.")
        yield _size(message, worst.allocated_bytes, most=worst.reserved_bytes)
    if capture.info["backend"] == "npu":
        yield from _blocks(samples, blocks, tensors)
        yield from _process_memory(samples, capture.counters)


def _blocks(samples: pd.DataFrame, blocks: pd.DataFrame, tensors: pd.DataFrame) -> Iterator[Total]:
    """The allocator writes a sample whenever a block is made or freed."""
    samples = samples[samples.allocated_bytes.notna() & (samples.component != "PTA+GE")]
    peak = samples.allocated_bytes.max() if len(samples) else 0
    if "allocated_bytes" in blocks and blocks.allocated_bytes.notna().any():
        message = tr(
            "The list of memory blocks reaches {theirs} allocated, but the samples only {ours}."
        )
        yield _size(message, blocks.allocated_bytes.max(), most=peak, tolerance=0.001)
    changes = pd.concat([blocks.start_ns, blocks.end_ns]).dropna()
    message = tr(
        "Memory blocks are made or freed {theirs} times, but the samples cover {ours} of those."
    )
    yield _count(message, len(changes), most=_covered(changes, samples.time_ns), subject="memory")
    tensors = tensors.sort_values("time_ns", kind="stable")
    rises = tensors.time_ns[(tensors.allocated_bytes.diff() > 0).fillna(False)]
    if len(starts := blocks.start_ns.dropna()):
        message = tr(
            "The list of blocks covers {ours} of {theirs} rises in the memory samples, so it may "
            "lack some of what was alive at the peak."
        )
        yield _count(message, len(rises), most=_covered(rises, starts), subject=None)


def _covered(times: pd.Series, others: pd.Series) -> int:
    """How many of the times have one of the others close by."""
    other, time = others.to_numpy("int64"), times.to_numpy("int64")
    near = TimeSet(other - _CLOCK_NS, other + _CLOCK_NS)
    return int(near.within(time, time + 1).sum())


def _process_memory(samples: pd.DataFrame, counters: pd.DataFrame) -> Iterator[Total]:
    traced = counters[(counters.name == "APP/HBM") & (counters.unit == "KB")].value.dropna()
    listed = samples.reserved_bytes[samples.component == "APP"].dropna()
    if len(traced) and len(listed):
        message = tr(
            "The process holds up to {theirs} in the trace, but {ours} in the memory samples."
        )
        yield _size(message, traced.max() * 2**10, most=listed.max())
