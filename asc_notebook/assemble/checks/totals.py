"""Our figures against every total that the capture itself holds."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import timed
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.assemble.checks.times import NEGLIGIBLE
from asc_notebook.assemble.kernels import are_helpers
from asc_notebook.assemble.steps import step_at
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_bytes, format_ns
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import TENSOR_COMPONENTS, Category

# The vendor's tables round each time, and its old ones pass them through a float.
_ROUNDING_NS = 1000
_CLOCK_NS = 10**6
_CHECKED_COLUMNS = ["type", "core", "start_ns", "duration_ns", "is_communication"]
_CHECKED_COLUMNS += ["span", "step", "listed_step"]
_REMEDY = tr(
    "A file was cut short, edited or taken from another run; copy or export the capture again."
)


def _count(number: float) -> str:
    return f"{number:,.0f}"


@dataclass(frozen=True)
class Total:
    """A figure of the profiler's own, and what our rows make of it.

    A total seldom covers exactly our rows, so ours is a range: `least` counts only the rows that it
    surely includes, and `most` all that it might. `least` is 0 where it may itself be incomplete.
    """

    # It has places for `theirs` and `ours`.
    sentence: str
    theirs: float
    most: float
    least: float = 0
    tolerance: float = NEGLIGIBLE
    # A difference that rounding explains.
    slack: float = 0
    show: Callable[[float], str] = format_ns
    # None where the difference is worth a warning, but moves no verdict.
    subject: Literal["time", "memory"] | None = "time"

    def difference(self) -> str | None:
        ours = min(max(self.theirs, self.least), self.most)
        if abs(ours - self.theirs) <= self.tolerance * max(ours, self.theirs) + self.slack:
            return None
        return self.sentence.format(theirs=self.show(self.theirs), ours=self.show(ours))


def check_totals(capture: Capture, kernels: pd.DataFrame, ranges: pd.DataFrame) -> None:
    of_time = [] if kernels.empty else [*_of_time(capture, kernels, ranges)]
    differences = defaultdict(list)
    for total in (*of_time, *_of_memory(capture)):
        if difference := total.difference():
            differences[total.subject].append(difference)
    # One cut table upsets several totals, and a warning for each would fill the card.
    for subject, (first, *others) in differences.items():
        rest = " ".join([*others, _REMEDY])
        if subject:
            capture.doubt(subject, first, rest)
        else:
            capture.problems.warning(f"{first} {rest}")
    _doubt_cut_files(capture, kernels)


def _doubt_cut_files(capture: Capture, kernels: pd.DataFrame) -> None:
    """What broke off is in doubt, unless another file holds it too or has its totals."""
    cut, listed = capture.cut_short, capture.listed_kernels
    has_table = listed is not None and len(listed) > 0
    is_vouched = (
        len(capture.listed_steps)
        or len(capture.type_totals)
        or (has_table and "kernels" not in cut)
        or (len(capture.traced_kernels) and "trace" not in cut)
    )
    has_figures = len(kernels) or capture.info["backend"] == "cpu"
    remedy = tr("Copy or export the capture again.")
    if cut & {"trace", "kernels"} and has_figures and not is_vouched:
        what = "trace" if "trace" in cut else "kernel table"
        capture.doubt(
            "time",
            tr("The {what} breaks off, and no other file says what is lost.").format(what=what),
            remedy,
        )
    if "memory" in cut and capture.allocations.empty:
        capture.doubt(
            "memory", tr("The memory samples break off, so the peak may be lost."), remedy
        )
    elif "trace" in cut and len(capture.memory) and capture.info["backend"] != "npu":
        capture.doubt("memory", tr("The trace breaks off, so the peak may be lost."), remedy)


class _Device:
    """How long our kernels keep the device at work."""

    def __init__(self, capture: Capture, kernels: pd.DataFrame) -> None:
        # Choosing rows is quicker without the shapes and counters.
        self.kernels = kernels = kernels[_CHECKED_COLUMNS]
        computes = ~kernels.is_communication
        self.busy, self.computing = TimeSet.of(kernels), TimeSet.of(kernels[computes])
        recorded = capture.listed_kernels
        if recorded is None or recorded.empty:
            recorded = capture.traced_kernels
        # Releases differ on whether the kernels that carry out a collective count as compute.
        self.helpers = recorded.duration_ns[are_helpers(recorded)]
        unplaced = kernels.duration_ns.where(kernels.start_ns.isna())
        self.most_busy_ns = self.busy.total_ns + unplaced.sum()
        self.most_compute_ns = self.computing.total_ns + unplaced[computes].sum()
        self.most_compute_ns += self.helpers.sum()


def _of_time(capture: Capture, kernels: pd.DataFrame, ranges: pd.DataFrame) -> Iterator[Total]:
    yield from _launch_calls(capture, kernels, ranges)
    if capture.info["backend"] == "npu":
        device = _Device(capture, kernels)
        for source in (_step_table, _overlap_lanes, _type_totals, _collectives, _trace):
            yield from source(capture, device)


def _step_table(capture: Capture, device: _Device) -> Iterator[Total]:
    """It leaves out what ran outside its steps, and its idle time reaches past the kernels."""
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
    said = tr("The profiler's step table has ")
    yield Total(
        said + tr("{theirs} of compute and communication, but the kernels come to {ours}."),
        theirs=(steps.compute_ns + steps.exposed_communication_ns).sum(),
        most=device.most_busy_ns,
        least=TimeSet.of(inside).total_ns - device.helpers.sum(),
        slack=_ROUNDING_NS,
    )
    yield Total(
        said + tr("{theirs} of compute, but the kernels come to {ours}."),
        theirs=steps.compute_ns.sum(),
        most=device.most_compute_ns,
        slack=_ROUNDING_NS,
    )
    yield Total(
        said + tr("steps of {theirs} in all, but their kernels stretch over {ours}."),
        theirs=steps.device_span_ns.sum(),
        most=np.inf,
        least=extent_ns,
        tolerance=0.1,
        slack=_ROUNDING_NS,
    )


def _overlap_lanes(capture: Capture, device: _Device) -> Iterator[Total]:
    pieces = capture.spans[capture.spans.category == Category.OVERLAP]
    computing, communicating, free = (
        TimeSet.of(pieces[pieces.name == lane]) for lane in ("Computing", "Communication", "Free")
    )
    said = tr("The profiler's overlap lanes have ")
    yield Total(
        said + tr("{theirs} of compute, but the kernels come to {ours}."),
        theirs=computing.total_ns,
        most=device.most_compute_ns,
        slack=_ROUNDING_NS,
    )
    yield Total(
        said + tr("{theirs} of compute and communication, but the kernels come to {ours}."),
        theirs=(computing | communicating).total_ns,
        most=device.most_busy_ns,
        slack=_ROUNDING_NS,
    )
    yield Total(
        said + tr("{theirs} of idle time, but the kernels leave {ours} of it idle."),
        theirs=free.total_ns,
        most=(free - device.busy).total_ns,
        tolerance=0,
        slack=NEGLIGIBLE * device.busy.total_ns + device.helpers.sum() + _ROUNDING_NS,
    )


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
    said = tr("The profiler's op_statistic table has ")
    yield Total(
        said + tr("{theirs} of kernel time, but the kernels come to {ours}."),
        theirs=totals.total_ns.sum(),
        most=kernels.duration_ns.sum() + device.helpers.sum(),
        least=kernels.duration_ns[is_listed].sum(),
        slack=_ROUNDING_NS,
    )
    yield Total(
        said + tr("{theirs} kernels besides the collectives, but {ours} were found."),
        theirs=totals["count"].sum(),
        most=len(kernels) + len(device.helpers),
        tolerance=0,
        show=_count,
        subject=None,
    )


def _collectives(capture: Capture, device: _Device) -> Iterator[Total]:
    """A fused kernel holds its collective, so any kernel may stand for one."""
    yield Total(
        tr(
            "The profiler's list of collectives fills {theirs}, but all kernels together fill "
            "{ours}."
        ),
        theirs=TimeSet.of(capture.collectives).total_ns,
        most=device.most_busy_ns,
        slack=_ROUNDING_NS,
    )


def _trace(capture: Capture, device: _Device) -> Iterator[Total]:
    """Kernels that only the trace has were taken from it, and so make no difference."""
    kernels = device.kernels[~device.kernels.is_communication]
    if capture.listed_kernels is None or capture.traced_kernels.empty:
        return
    both = kernels[(kernels.span >= 0) & kernels.duration_ns.notna()]
    traced_ns = capture.spans.duration_ns.iloc[both.span.to_numpy("int64")]
    listed_ns = both.duration_ns[traced_ns.notna().to_numpy()].sum()
    yield Total(
        tr("The same kernels take {theirs} in the trace, but {ours} in the kernel table."),
        theirs=traced_ns.sum(),
        most=listed_ns,
        least=listed_ns,
        slack=_ROUNDING_NS,
    )
    yield Total(
        tr(
            "The kernel table has {theirs} kernels besides the collectives, but the trace has "
            "{ours} of them, so the rest have no operator or line."
        ),
        theirs=len(kernels),
        most=(kernels.span >= 0).sum(),
        show=_count,
        subject=None,
    )


def _launch_calls(capture: Capture, kernels: pd.DataFrame, ranges: pd.DataFrame) -> Iterator[Total]:
    """A step without any kernel is left out of the means, but one that lost some would count."""
    lost = capture.unanswered_launches_ns
    lost_count = step_at(ranges, lost).isin(kernels.step.dropna().unique()).sum()
    found = kernels.step.notna().sum()
    yield Total(
        tr("The steps launch {theirs} kernels, but the trace holds {ours} of them."),
        theirs=found + (lost_count if len(ranges) else len(lost)),
        most=found,
        # Kernels that were still queued when the recording stopped are missing from sound traces.
        tolerance=0.1,
        show=_count,
    )


def _of_memory(capture: Capture) -> Iterator[Total]:
    samples, blocks = capture.memory.dropna(subset="time_ns"), capture.allocations
    if samples.empty:
        return
    tensors = samples[samples.component.isin(TENSOR_COMPONENTS)].dropna(subset="allocated_bytes")
    held = tensors[(tensors.reserved_bytes > 0).fillna(False)]
    if len(held):
        worst = held.iloc[(held.allocated_bytes - held.reserved_bytes).argmax()]
        yield Total(
            tr("A memory sample has {theirs} allocated, but only {ours} reserved."),
            theirs=worst.allocated_bytes,
            most=worst.reserved_bytes,
            show=format_bytes,
            subject="memory",
        )
    if capture.info["backend"] == "npu":
        yield from _blocks(samples, blocks, tensors)
        yield from _process_memory(samples, capture.counters)


def _blocks(samples: pd.DataFrame, blocks: pd.DataFrame, tensors: pd.DataFrame) -> Iterator[Total]:
    """The allocator writes a sample whenever a block is made or freed."""
    samples = samples[samples.allocated_bytes.notna() & (samples.component != "PTA+GE")]
    peak = samples.allocated_bytes.max() if len(samples) else 0
    if "allocated_bytes" in blocks and blocks.allocated_bytes.notna().any():
        yield Total(
            tr(
                "The list of memory blocks reaches {theirs} allocated, but the samples only {ours}."
            ),
            theirs=blocks.allocated_bytes.max(),
            most=peak,
            tolerance=0.001,
            show=format_bytes,
            subject="memory",
        )
    changes = pd.concat([blocks.start_ns, blocks.end_ns]).dropna()
    yield Total(
        tr(
            "Memory blocks are made or freed {theirs} times, but the samples cover {ours} of those."
        ),
        theirs=len(changes),
        most=_covered(changes, samples.time_ns),
        show=_count,
        subject="memory",
    )
    tensors = tensors.sort_values("time_ns", kind="stable")
    rises = tensors.time_ns[(tensors.allocated_bytes.diff() > 0).fillna(False)]
    if blocks.start_ns.notna().any():
        yield Total(
            tr(
                "The list of blocks covers {ours} of {theirs} rises in the memory samples, so it "
                "may lack some of what was alive at the peak."
            ),
            theirs=len(rises),
            most=_covered(rises, blocks.start_ns.dropna()),
            show=_count,
            subject=None,
        )


def _covered(times: pd.Series, others: pd.Series) -> int:
    """How many of the times have one of the others close by."""
    other, time = others.to_numpy("int64"), times.to_numpy("int64")
    near = TimeSet(other - _CLOCK_NS, other + _CLOCK_NS)
    return int(near.within(time, time + 1).sum())


def _process_memory(samples: pd.DataFrame, counters: pd.DataFrame) -> Iterator[Total]:
    traced = counters[(counters.name == "APP/HBM") & (counters.unit == "KB")].value.dropna()
    listed = samples.reserved_bytes[samples.component == "APP"].dropna()
    if len(traced) and len(listed):
        yield Total(
            tr("The process holds up to {theirs} in the trace, but {ours} in the memory samples."),
            theirs=traced.max() * 2**10,
            most=listed.max(),
            show=format_bytes,
            subject="memory",
        )
