"""The `.trace.json` file, for Perfetto.

Perfetto drops a span that overlaps another on its track without nesting, and rounds times and flow
ids to what a float holds. So times count from the origin, ids from 1, and such spans get a further
track.
"""

from collections.abc import Iterator
from functools import cache
from itertools import groupby, islice
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.intervals import timed
from asc_notebook.common.plain_values import with_none
from asc_notebook.export.tracks import Tracks, spans_to_draw
from asc_notebook.tables.exported import TRACE_KEY, TRACE_VERSION, TraceNotes
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import STEP_RANGE

_OP_ARGS = {"input_shapes": "Input Dims", "input_types": "Input type", "phase": "Phase"}
_OP_ARGS |= {"module": "Module", "file": "File", "line": "Line"}
_KERNEL_ARGS = {"type": "Op Type", "core": "Task Type", "input_shapes": "Input Dims"}
_SAMPLES_PID = 0


def write_trace(data: ProfileData, file: BinaryIO, copy_of: str | None = None) -> None:
    spans = spans_to_draw(data)
    tracks = Tracks(spans)
    steps = timed(data.steps)[["step", "start_ns"]].astype("int64").to_numpy().tolist()
    of_kernels = with_none(data.kernels.step.reindex(spans.kernel.dropna()))
    notes = TraceNotes(
        TRACE_VERSION,
        data.info,
        tracks.origins(),
        with_none(data.steps).to_dict("list"),
        [(step, sum(1 for _ in kernels)) for step, kernels in groupby(of_kernels)],
        copy_of,
    )
    header = {"displayTimeUnit": "ns", "baseTimeNanoseconds": data.origin_ns, TRACE_KEY: notes}
    file.write(msgspec.json.encode(header, enc_hook=str)[:-1] + b',"traceEvents":[\n')
    lines, separator = _events(data, spans, tracks, steps), ""
    while batch := list(islice(lines, 20_000)):
        file.write((separator + ",\n".join(batch)).encode())
        separator = ",\n"
    file.write(b"\n]}\n")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _us(time_ns: int) -> str:
    return f"{time_ns // 1000}.{time_ns % 1000:03}"


def _events(
    data: ProfileData, spans: pd.DataFrame, tracks: Tracks, steps: list[list[int]]
) -> Iterator[str]:
    yield from map(_json, tracks.labels())
    places = [f'"pid":{pid},"tid":{tid}' for pid, tid in tracks.ids]
    track, start = tracks.of_span.tolist(), spans.start_ns.tolist()
    span_of_op = pd.Index(spans.op.fillna(-1).to_numpy("int64")[spans.op.notna()])
    launcher = forest.follow(
        np.flatnonzero(spans.op.notna()), forest.positions(spans.launched_by, span_of_op)
    )
    quoted = cache(_json)
    durations = spans.duration_ns.fillna(0).tolist()
    rows = zip(spans.name, spans.category, durations, _args(data, spans, launcher), strict=True)
    for row, (name, category, duration, args) in enumerate(rows):
        yield (
            f'{{"ph":"X","name":{quoted(name)},"cat":"{category}",{places[track[row]]},'
            f'"ts":{_us(start[row])},"dur":{_us(duration)},"args":{_json(args)}}}'
        )
    for number, task in enumerate(np.flatnonzero(launcher >= 0).tolist(), start=1):
        for phase, row in (('"s"', launcher[task]), ('"f","bp":"e"', task)):
            yield (
                f'{{"ph":{phase},"name":"launch","cat":"launch","id":{number},'
                f'{places[track[row]]},"ts":{_us(start[row])}}}'
            )
    for step, step_start in steps:
        place = f'"pid":{_SAMPLES_PID},"tid":0,"ts":{_us(step_start)}'
        yield f'{{"ph":"i","s":"g","name":"{STEP_RANGE}{step}",{place}}}'
    yield _json(
        {"ph": "M", "name": "process_name", "pid": _SAMPLES_PID, "args": {"name": "Samples"}}
    )
    for name, time, key, value in _samples(data):
        yield (
            f'{{"ph":"C","name":{quoted(name)},"pid":{_SAMPLES_PID},"tid":0,"ts":{_us(time)},'
            f'"args":{{{quoted(key)}:{value}}}}}'
        )


def _args(
    data: ProfileData, spans: pd.DataFrame, launcher: forest.Integers
) -> Iterator[dict[str, Any]]:
    """`correlation` is the place among the spans of the operator that launched a task."""
    columns = [("correlation", pd.Series(forest.as_labels(launcher)))]
    for labels, table, keys in (
        (spans.op, data.ops, _OP_ARGS),
        (spans.kernel, data.kernels, _KERNEL_ARGS),
    ):
        rows = forest.positions(labels, table.index)
        columns += [
            (key, pd.Series(table[c].array.take(rows, allow_fill=True))) for c, key in keys.items()
        ]
    names = [name for name, _ in columns]
    for low in range(0, len(spans), 50_000):
        block = (
            values[low : low + 50_000].to_numpy(object, na_value=None) for _, values in columns
        )
        for cells in zip(*block, strict=True):
            yield {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}


def _samples(data: ProfileData) -> Iterator[tuple[str, int, str, float]]:
    counters = data.counters.dropna(subset=["name", "time_ns"])
    counters = counters[np.isfinite(counters.value)]
    keys = ("value" if pd.isna(unit) else f"value({unit})" for unit in counters.unit)
    yield from zip(
        counters["name"], counters.time_ns.tolist(), keys, counters.value.tolist(), strict=True
    )
    for kind in ("allocated", "reserved"):
        known = data.memory[["component", "time_ns", f"{kind}_bytes"]].dropna()
        for component, time, size in known.itertuples(index=False):
            yield f"{component} {kind}", int(time), "value(B)", int(size)
