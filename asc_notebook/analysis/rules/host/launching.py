"""The host launches work more slowly than the device does it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.algorithms.nesting import Nesting
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.analysis.profile.workload import LOADER
from asc_notebook.analysis.roofline import SHORT_NS
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, short
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.tables.findings import MINOR_SHARE, Finding
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.schema import STEP_RANGE, TEXT, Category

_FEWEST_SMALL, _LEAST_SMALL_SHARE = 30, 0.3
# About what one launch costs the host. The rest of a longer gap has another cause.
_LAUNCH_NS = 20_000
_SUSPECTED_COLLECTION_NS = 200_000_000
# No launch takes this long.
_STALL_NS = 20_000_000
_OUTSIDE = tr("Python between operators")


def small_kernels(case: Case) -> Iterator[Finding]:
    tasks = timed(case.need_tasks())
    if case.data.on_cpu:
        tasks = tasks[case.owner(case.named(LOADER))[tasks.op] < 0]
    small = tasks[tasks.duration_ns < SHORT_NS]
    if len(small) < max(_FEWEST_SMALL * case.step_count, _LEAST_SMALL_SHARE * len(tasks)):
        return
    start, end = bounds(small)
    if not case.data.on_cpu:
        busy_until = np.append(-(2**62), case.idle.busy.end)
        previous_end = busy_until[np.searchsorted(case.idle.busy.end, start, side="right")]
        start, end = np.maximum(start - _LAUNCH_NS, previous_end), start
    times = TimeSet(start, end)
    if not case.matters(case.idle.during(times)):
        return
    cost = case.idle.left.within(start, end)
    noun = "operator" if case.data.on_cpu else "kernel"
    lead = tr("{times} ({share} of all) run for under {time} each.").format(
        times=case.times(len(small), noun),
        share=format_share(len(small) / len(tasks)),
        time=format_ns(SHORT_NS),
    )
    yield blame(
        case,
        small,
        cost,
        labels=case.of_op("name", small.op).fillna(small.type),
        title=tr("Many {noun}s are too small to be worth their launch").format(noun=noun),
        lead=lead
        if case.data.on_cpu
        else tr("{lead} The {device} idles just before them.").format(
            lead=lead, device=case.device
        ),
        fix=case.fix(
            "compile",
            first=tr("Replace loops over small tensors with one call, or raise the batch size."),
        ),
        saving_ns=case.idle.take(times),
    )


def host_bound(case: Case) -> Iterator[Finding]:
    """Takes whatever idle time no other rule has."""
    if case.data.on_cpu:
        return
    if not case.idle.on_device:
        case.need_tasks()
        return
    saving_ns, left = case.idle.left_ns, case.idle.left
    if case.share(saving_ns) < MINOR_SHARE:
        return
    lead = tr("The {device} is idle for {total} per step").format(
        device=case.device, total=case.per_step(case.idle.total_ns)
    )
    if saving_ns < case.idle.total_ns * 0.995:
        lead += tr(", and other findings explain all but {saving}").format(
            saving=case.per_step(saving_ns)
        )
    lead += "."
    if timed(case.ops).empty:
        rows = _gaps_before_kernels(case)
        lead += tr(
            " The capture has no host operators to blame: record with the CPU activity, and "
        )
        lead += tr("keep trace_view.json or the database.")
    else:
        rows = _host_activity(case)
        if case.ops.line.isna().all() and not case.data.info["options"].get("lines"):
            lead += tr(" For lines, {remedy}.").format(remedy=remedy("lines", case.data.info))
    finding = blame(
        case,
        rows,
        left.during(rows) * min(saving_ns / max(left.total_ns, 1), 1),
        title=tr("The {device} waits for the host to launch work").format(device=case.device),
        lead=lead,
        fix=_host_fix(case),
        saving_ns=saving_ns,
    )
    if len(left.start):
        gap = int(np.argmax(left.end - left.start))
        start, end = int(left.start[gap]), int(left.end[gap])
        evidence = tr("{evidence} The longest gap is {time}").format(
            evidence=finding.evidence, time=format_ns(end - start)
        )
        evidence += f"{_python_frame(case, start, end)}."
        if (rows.duration_ns[rows["name"] == _OUTSIDE] > _SUSPECTED_COLLECTION_NS).any():
            evidence += tr(" A pause that long outside operators may be garbage collection.")
        finding = replace(finding, evidence=evidence, start_ns=start, end_ns=end)
    yield finding


def _host_fix(case: Case) -> str:
    first = tr("Give each launch more work with a larger batch, or take Python out of the step.")
    gaps_ns = case.idle.left.end - case.idle.left.start
    if 2 * gaps_ns[gaps_ns >= _STALL_NS].sum() > gaps_ns.sum():
        first = tr(
            "Most of it is in gaps of over {time}. If those are first calls, warm up; otherwise "
            "move what the host does then out of the step. Quicker launches shorten only the rest."
        ).format(time=format_ns(_STALL_NS))
    lines = tr("Recording lines slows the host too; confirm the gain without it.")
    return case.fix(
        *(tr("leave the notebook"), "task queue", "bind cores", "replay"),
        first=first,
        last=lines if case.data.info["options"].get("lines") else "",
    )


def _gaps_before_kernels(case: Case) -> pd.DataFrame:
    left, kernels = case.idle.left, timed(case.data.kernels)
    following = np.searchsorted(kernels.start_ns.to_numpy("int64"), left.end)
    following[following == len(kernels)] = -1
    names = kernels.type.fillna(kernels["name"]).array.take(following, allow_fill=True)
    return pd.DataFrame(
        {
            "name": "before " + pd.Series(names),
            "op": -1,
            "start_ns": left.start,
            "duration_ns": left.end - left.start,
        }
    )


def _host_activity(case: Case) -> pd.DataFrame:
    """Spans that do not overlap: the operators, and the idle time between them."""
    working = case.on_working_thread(case.op_thread) & case.ops.start_ns.notna().to_numpy()
    is_operator = case.named(r"(?!autograd::engine)[\w.]+::[\w:]+$") & working
    calls = case.calls(np.flatnonzero(case.owner(is_operator) == np.arange(len(working))))
    start, end = bounds(calls)
    # Where two threads run operators at once, the earlier operator takes the blame.
    start = np.clip(np.maximum.accumulate(np.append(start[:1], end)[: len(end)]), start, end)
    calls = calls.assign(start_ns=start, duration_ns=end - start)

    between = case.idle.left - TimeSet(start, end)
    ranges = np.flatnonzero(working & ~is_operator & ~case.named(STEP_RANGE))
    opens, closes = bounds(case.ops.iloc[ranges])
    edges = np.unique(np.concatenate([between.start, between.end, opens, closes]))
    is_idle = between.within(edges[:-1], edges[1:]) > 0
    first, last = edges[:-1][is_idle], edges[1:][is_idle]
    inner = Nesting(np.zeros_like(opens), opens, closes).innermost(
        np.zeros_like(first), first, last
    )
    around = forest.follow(ranges, inner)
    # Python code prepares the next call, so that call's line is the nearest one known.
    following = np.searchsorted(start, last)
    is_beyond = (inner >= 0) & (np.append(start, 2**62)[following] >= forest.follow(closes, inner))
    gaps = pd.DataFrame(
        {
            "name": case.of_op("name", around).fillna(_OUTSIDE).astype(TEXT),
            "op": np.where(is_beyond, around, np.append(calls.op, -1)[following]),
            "start_ns": first,
            "duration_ns": last - first,
        }
    )
    return pd.concat([calls[list(gaps)], gaps], ignore_index=True) if len(calls) else gaps


def _python_frame(case: Case, start: int, end: int) -> str:
    """The innermost recorded function that ran for most of a gap."""
    events = case.data.events
    frames = timed(
        events.loc[events.category == Category.PYTHON, ["name", "start_ns", "duration_ns"]]
    )
    first, last = bounds(frames)
    frames = frames[np.minimum(last, end) - np.maximum(first, start) > (end - start) / 2]
    if frames.empty:
        return ""
    return tr(", mostly in {name}").format(name=short(frames["name"][frames.duration_ns.idxmin()]))
