"""The `[memory]` events of a torch.profiler trace, as a curve and as the lives of blocks."""

from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.read.decode.numbers import LOST, optional
from asc_notebook.read.decode.trace.columns import Trace
from asc_notebook.read.reading import Reading
from asc_notebook.read.trace_tables import thread_ids
from asc_notebook.tables.schema import ALLOCATIONS, MEMORY

# These are c10's device types. Meta tensors hold no data.
_CPU, _META = 0, 14
_DEVICE_NAMES = {
    1: "CUDA",
    6: "HIP",
    12: "XPU",
    13: "MPS",
    15: "HPU",
    19: "MTIA",
    20: "privateuse1",
}


def read_memory(
    trace: Trace, info: dict[str, Any], reading: Reading
) -> tuple[pd.DataFrame, pd.DataFrame]:
    events = trace.memory
    on_device = (events.device_type > _CPU) & (events.device_type != _META)
    if info["backend"] == "cpu" and on_device.any():
        kind = events.device_type[on_device].iloc[0]
        name = _DEVICE_NAMES.get(kind, f"type {kind}")
        reading.problems.warning(
            tr(
                "Tensors were allocated on an accelerator ({name}), but the trace holds none of "
                "its events. All times are the host's, and say nothing of the device. Record with "
                "the device among the profiler's activities."
            ).format(name=name),
            trace.file,
        )
    events = events[events.device_type == _CPU if info["backend"] == "cpu" else on_device]
    if info["device"] is not None:
        events = events[events.device == info["device"]]
    events = events[(events.change != LOST) & (events.change != 0)]
    if events.empty:
        return MEMORY.empty(), ALLOCATIONS.empty()
    events = events.sort_values("time_ns", kind="stable").reset_index(drop=True)
    change, time = events.change.to_numpy(), events.time_ns.to_numpy()
    release = _releases(events)
    is_block = change > 0
    frees_older_block = ~is_block
    frees_older_block[release[release >= 0]] = False

    allocated, reserved = events.allocated.to_numpy(), events.reserved.to_numpy()
    has_addresses = (events.address != LOST).all()
    # The CPU allocator's own total goes on counting what earlier recordings left behind.
    if info["backend"] == "cpu" or (allocated == LOST).all():
        allocated = np.cumsum(np.where(frees_older_block, 0, change))
        reserved = np.full(len(events), LOST)
    if not has_addresses:
        reading.problems.info(
            tr(
                "This trace records neither addresses nor totals of memory. The curve counts what "
                "was allocated during the capture, and blocks are matched to releases by size."
            ),
            trace.file,
        )
    curve = {
        "time_ns": time,
        "component": info["backend"].upper(),
        "allocated_bytes": optional(allocated),
        "reserved_bytes": optional(reserved),
    }
    end = np.where(is_block, np.append(time, LOST)[release], time)
    blocks = pd.DataFrame(
        {
            "size_bytes": np.abs(change),
            "start_ns": optional(np.where(is_block, time, LOST)),
            "end_ns": optional(end),
            "thread_id": thread_ids(trace)[events.lane.to_numpy()],
        }
    )[is_block | frees_older_block]
    allocations = ALLOCATIONS.conform(blocks).assign(thread_id=blocks.thread_id)
    return MEMORY.conform(pd.DataFrame(curve)), allocations


def _releases(events: pd.DataFrame) -> np.ndarray:
    """For each event that allocates, the position of the one that frees its block, or -1."""
    release = np.full(len(events), -1)
    alive: dict[tuple[int, int], list[int]] = {}
    # Which release pairs with which allocation depends on all those before it.
    pairs = zip(events.address.tolist(), events.change.tolist(), strict=True)
    for position, (address, change) in enumerate(pairs):
        if change > 0:
            alive.setdefault((address, change), []).append(position)
        elif blocks := alive.get((address, -change)):
            release[blocks.pop()] = position
    return release
