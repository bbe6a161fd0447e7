"""The host waits for the device, and so falls behind with launching work."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.analysis.profile.workload import Mask
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, longest
from asc_notebook.common.messages import tr
from asc_notebook.tables.findings import Finding, UncheckedError
from asc_notebook.tables.schema import STEP_RANGE, Category

_WAITING_CALL = (
    r"aclrtSynchronize|(cu|cuda|hip)(Stream|Device|Event|Ctx)Synchronize"
    r"|(aclrt|cu|cuda|hip)Memcpy(2[dD]|WithStream|HtoD|DtoH)?(_v2)?$"
)
_READING_OP = (
    r"aten::(item|_local_scalar_dense|is_nonzero|nonzero|masked_select|equal|allclose|_?unique\w*"
    r"|bincount|repeat_interleave)$"
)
_COPYING_OP = r"aten::(to|_to_copy|copy_)$"
_crosses_to_host = re.compile(r"HtoD|DtoH").search
_COPY, _WAIT, _FALLBACK = "copy", "wait", "fallback"


def host_device_copies(case: Case) -> Iterator[Finding]:
    if case.data.on_cpu:
        return
    stalls = _stalls(case)
    copies = stalls[stalls.kind == _COPY]
    # An asynchronous copy holds up no host thread, but the kernels that need its data.
    transfers = _transfers(case)
    times = TimeSet(*_reach(case, copies)) | TimeSet.of(transfers)
    if not case.matters(case.idle.during(times)):
        return
    hidden = transfers[~transfers.op.isin(copies.op)]
    rows = pd.concat([part for part in (copies, hidden) if len(part)], ignore_index=True)
    cost = _costs(case, copies)
    cost = np.append(cost, case.idle.left.during(hidden))
    lead = f"{case.per_step(rows.duration_ns.sum())} in {case.times(len(rows), 'transfer')}"
    lead += tr(", the longest {longest}.").format(longest=longest(rows))
    if transfers["name"].str.contains("Pageable").any():
        lead += tr(" The host memory is not pinned.")
    shapes = case.of_op("input_shapes", rows.op).str.replace(r";.*", "", regex=True)
    yield blame(
        case,
        rows,
        cost,
        labels=(rows["name"] + " [" + shapes + "]").fillna(rows["name"]),
        title=tr("Copies between the host and the {device} hold up the step").format(
            device=case.device
        ),
        lead=lead,
        fix=_copy_fix(case),
        saving_ns=case.idle.take(times),
        cause=tr("the host copies data"),
    )


def _copy_fix(case: Case) -> str:
    first = tr("Copy with .to(device, non_blocking=True), ")
    if case.setup.has_loader:
        first += tr("fetch the next batch on a second stream, ")
    first += tr("and create constants on the device once.")
    return case.fix("pin memory" if case.setup.has_loader else "pin tensors", first=first)


def synchronization(case: Case) -> Iterator[Finding]:
    if case.data.on_cpu:
        return
    stalls = _stalls(case)
    waits = stalls[stalls.kind == _WAIT]
    times = TimeSet(*_reach(case, waits))
    if not case.matters(case.idle.during(times)):
        return
    cost = _costs(case, waits)
    saving_ns = case.idle.take(times)
    yield blame(
        case,
        waits,
        cost,
        title=tr("The host stops to wait for the {device}").format(device=case.device),
        lead=tr(
            "The host is blocked for {time} in {calls}, and the {device} then idles for {saving} "
            "that the host could have worked ahead."
        ).format(
            time=case.per_step(waits.duration_ns.sum()),
            calls=case.times(len(waits), "call"),
            device=case.device,
            saving=case.per_step(saving_ns),
        ),
        fix=case.fix(
            tr("read less often"),
            first=tr(
                "Keep values on the device, without .item(), print(tensor), `if tensor:` or "
                "synchronize() in the step."
            ),
            last=tr("Replace nonzero() and boolean indexing with torch.where."),
        ),
        saving_ns=saving_ns,
        cause=tr("the host catches up after waiting for it"),
    )


def held_up_by_fallbacks(
    case: Case, calls: pd.DataFrame
) -> tuple[forest.Integers, forest.Integers]:
    """For each call, the stretch whose idle time it causes. A fallback is a stall like others."""
    if not case.idle.on_device or case.data.kernels.empty:
        return bounds(calls)
    stalls = _stalls(case)
    until_ns = stalls[stalls.kind == _FALLBACK].set_index("op").until_ns
    return _reach(case, calls.assign(until_ns=calls.op.map(until_ns)))


def _stalls(case: Case) -> pd.DataFrame:
    """Each time that a launching thread was blocked, in order, with `kind` and `until_ns`."""
    case.need_tasks()
    if not case.has_api_calls and timed(case.ops).empty:
        raise UncheckedError(
            tr(
                "The capture has no host timeline: record with the CPU activity, and keep "
                "trace_view.json or the database."
            )
        )
    reading, copying = case.named(_READING_OP), case.named(_COPYING_OP)
    blocking = reading | copying | case.fell_back
    owner = case.owner(blocking)
    calls = case.api_calls(_WAITING_CALL)
    calls = calls[case.on_working_thread(calls.thread.to_numpy()) & ~_is_our_own(case, calls)]
    caller = forest.follow(owner, calls.op.to_numpy())
    if case.has_api_calls:
        # A copy from pageable memory blocks inside the call that is named asynchronous.
        transfers = _transfers(case)
        op = np.append(caller, transfers.op[transfers["name"].str.contains("Pageable")])
    else:
        op = _seen_to_wait(case, case.outermost(blocking), copying)
    op = np.unique(np.append(op[op >= 0], np.flatnonzero(case.fell_back)))
    kind = np.select([case.fell_back[op], copying[op]], [_FALLBACK, _COPY], _WAIT)
    named = case.calls(op).assign(kind=kind)
    bare = calls[caller < 0]
    bare = bare.assign(kind=np.where(bare["name"].str.contains("Memcpy"), _COPY, _WAIT))
    stalls = timed(pd.concat([named, bare], ignore_index=True) if len(bare) else named)
    stalls = stalls.sort_values("start_ns", ignore_index=True)
    start, end = bounds(stalls)
    return stalls.assign(until_ns=np.maximum(np.append(start[1:], 2**62)[: len(start)], end))


def _is_our_own(case: Case, calls: pd.DataFrame) -> Mask:
    """A live recording waits for the device after the last operator of each run of the cell."""
    if not case.data.info["live"] or calls.empty:
        return np.zeros(len(calls), dtype=bool)
    starts = np.sort(timed(case.ops[~case.named(STEP_RANGE)]).start_ns.to_numpy("int64"))
    step_ends = np.sort(np.append(bounds(timed(case.steps))[1], 2**62))
    start = calls.start_ns.to_numpy("int64")
    next_op = np.append(starts, 2**62)[np.searchsorted(starts, start)]
    is_last = next_op >= step_ends[np.searchsorted(step_ends, start)]
    return is_last & calls["name"].str.contains("Device").to_numpy(bool)


def _seen_to_wait(case: Case, op: forest.Integers, copying: Mask) -> forest.Integers:
    """Level0 has no CANN calls. An operator waited if the device fell idle before it returned."""
    op = op[case.ops.start_ns.notna().to_numpy()[op]]
    start, end = bounds(case.ops.iloc[op])
    busy = case.idle.busy
    drained = (busy.within(start, start + 1) > 0) & (busy.within(end - 1, end) == 0)
    # A cast launches a kernel, and an operator on host tensors is over in microseconds.
    copied = np.isin(op, _copy_events(case).op) & case.named("aten::to$|aten::_to_copy")[op]
    return op[np.where(copying[op], copied, drained & (end - start > 50_000))]


def _copy_events(case: Case) -> pd.DataFrame:
    events = case.data.events
    copies = timed(events[events.category == Category.COPY])
    copies = copies[case.idle.window.during(copies) > 0]
    launcher = forest.positions(copies.launched_by, case.data.ops.index)
    owner = case.owner(case.named(_READING_OP) | case.named(_COPYING_OP) | case.fell_back)
    rows = copies[["start_ns", "duration_ns"]].assign(op=forest.follow(owner, launcher))
    return rows.assign(name=copies["name"].astype(object).astype(case.ops["name"].dtype))


def _transfers(case: Case) -> pd.DataFrame:
    """Copies on the device's lanes that cross to or from the host."""
    copies = _copy_events(case)
    op = copies.op.to_numpy()
    # Ascend records no direction, but `.to()` without a kernel can only have changed the device.
    moved = np.append(case.named("aten::to$|aten::_to_copy"), False)[op] & (case.backend == "npu")
    is_read = np.append(case.named(_READING_OP), False)[op]
    return copies[(categoricals.where(copies["name"], _crosses_to_host) | moved) & ~is_read]


def _reach(case: Case, stalls: pd.DataFrame) -> tuple[forest.Integers, forest.Integers]:
    """Without a stall the host would be ahead by its length, until the next one stops it."""
    start, end = bounds(stalls)
    reached = case.idle.left.reached(start, end - start)
    return start, np.minimum(reached, stalls.until_ns.to_numpy("int64"))


def _costs(case: Case, stalls: pd.DataFrame) -> forest.Integers:
    return case.idle.left.within(*_reach(case, stalls))
