"""Makes a large torch_npu capture by repeating one of a single step along the time axis.

    python -m tests.benchmarks.tiling SOURCE_ascend_pt TARGET_ascend_pt COPIES

Each copy becomes a step of its own, so counts and summed durations are COPIES times the source's.
"""

import argparse
import csv
import json
import shutil
from decimal import Decimal
from pathlib import Path

from tests.support.captures import OUTPUT, read_rows

_TABLES = ("kernel_details", "memory_record", "operator_memory", "step_trace_time")
_STEP_COLUMNS = ("Step Id", "Step")
_TIME_COLUMNS = (
    "Start Time(us)",
    "Timestamp(us)",
    "Allocation Time(us)",
    "Release Time(us)",
    "Active Release Time(us)",
)
_ID_ARGS = ("connection_id", "correlation_id", "Sequence number", "Python id", "Python parent id")
# How far apart the ids of two copies are. CANN packs several fields into those of its flows.
_ID_STRIDE, _PACKED_ID_STRIDE = 10**6, 10**15
_GAP_US = 1000


def tile(source, target, copies):
    (target / OUTPUT).mkdir(parents=True)
    for info in source.glob("profiler_*.json"):
        shutil.copyfile(info, target / info.name)
    source, target = source / OUTPUT, target / OUTPUT
    period_us = _tile_trace(source / "trace_view.json", target / "trace_view.json", copies)
    for name in (f"{table}.csv" for table in _TABLES):
        if (source / name).exists():
            _tile_table(source / name, target / name, copies, period_us)


def _later(timestamp, shift_us):
    """Shifts a decimal timestamp as text, since a float would round it."""
    whole, dot, fraction = timestamp.partition(".")
    return f"{int(whole) + shift_us}{dot}{fraction}"


def _tile_trace(source, target, copies):
    """Writes a copy at a time, and returns the period between them in microseconds."""
    events = json.loads(source.read_bytes())
    timed = [event for event in events if "ts" in event]
    times = [Decimal(event["ts"]) for event in timed]
    period_us = int(max(times) - min(times)) + _GAP_US
    with target.open("w", encoding="utf-8") as file:
        file.write(json.dumps([event for event in events if "ts" not in event]).removesuffix("]"))
        for copy in range(copies):
            moved = [_moved_event(event, copy, period_us) for event in timed]
            file.write(", " + json.dumps(moved)[1:-1])
        file.write("]")
    return period_us


def _moved_event(event, copy, period_us):
    event = event | {"ts": _later(event["ts"], copy * period_us)}
    if "id" in event:
        # The id of an `async_npu` flow is its kernel's start in nanoseconds.
        strides = {"async_npu": period_us * 1000, "HostToDevice": _PACKED_ID_STRIDE}
        stride = strides.get(event["cat"], _ID_STRIDE)
        event["id"] = type(event["id"])(int(event["id"]) + copy * stride)
    if event["name"].startswith("ProfilerStep#"):
        event["name"] = f"ProfilerStep#{int(event['name'].partition('#')[2]) + copy}"
    if args := event.get("args"):
        ids = (key for key in _ID_ARGS if isinstance(args.get(key), int) and args[key] > 0)
        event["args"] = args | {key: args[key] + copy * _ID_STRIDE for key in ids}
    return event


def _tile_table(source, target, copies, period_us):
    rows = read_rows(source)
    with target.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for copy in range(copies):
            writer.writerows(_moved_row(row, copy, period_us) for row in rows)


def _moved_row(row, copy, period_us):
    row = dict(row)
    for column in _TIME_COLUMNS:
        if row.get(column, "").strip():
            row[column] = _later(row[column], copy * period_us)
    for column in _STEP_COLUMNS:
        if row.get(column, "").isdigit():
            row[column] = str(int(row[column]) + copy)
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("copies", type=int)
    tile(**vars(parser.parse_args()))
