"""The `.trace.json` file, for Perfetto."""

from collections.abc import Iterator
from functools import cache
from heapq import heappop, heappush
from itertools import groupby, islice
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.common.plain_values import with_none
from asc_notebook.export.targets import copy_mark
from asc_notebook.tables.exported import TRACE_KEY, TRACE_VERSION, TraceNotes
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import EVENTS, STEP_RANGE, Category

_OP_ARGS = {"input_shapes": "Input Dims", "input_types": "Input type", "phase": "Phase"}
_OP_ARGS |= {"module": "Module", "file": "File", "line": "Line"}
_KERNEL_ARGS = {"type": "Op Type", "core": "Task Type", "input_shapes": "Input Dims"}
_SAMPLES_PID = 0
# Spans of these categories may lie inside another span on one track.
_NESTING = (*Category.HOST, Category.DEVICE_RANGE, Category.OTHER)
_TRACKS_SEARCHED = 32


def write_trace(data: ProfileData, file: BinaryIO) -> None:
    spans = _spans_to_draw(data)
    tracks = _Tracks(spans)
    steps = timed(data.steps)[["step", "start_ns"]].astype("int64").to_numpy().tolist()
    kernels = data.kernels[["step", "replayed", "model_id"]].reindex(spans.kernel.dropna())
    groups = data.collectives.dropna(subset="kernel").drop_duplicates("kernel").set_index("kernel")
    notes = TraceNotes(
        TRACE_VERSION,
        data.info,
        tracks.origins(),
        with_none(data.steps).to_dict("list"),
        _runs(kernels[["step"]]),
        copy_mark(data, ".trace.json"),
        _runs(kernels[["replayed", "model_id"]]),
        _runs(groups[["group", "parallelism"]].reindex(kernels.index)),
    )
    header = {"displayTimeUnit": "ns", "baseTimeNanoseconds": data.origin_ns, TRACE_KEY: notes}
    file.write(msgspec.json.encode(header, enc_hook=str)[:-1] + b',"traceEvents":[\n')
    lines, separator = _events(data, spans, tracks, steps), ""
    while batch := list(islice(lines, 20_000)):
        file.write((separator + ",\n".join(batch)).encode())
        separator = ",\n"
    file.write(b"\n]}\n")


def _runs(table: pd.DataFrame) -> list[Any]:
    """Each run of equal rows, as their values and their number."""
    rows = with_none(table).itertuples(index=False, name=None)
    return [(*values, sum(1 for _ in run)) for values, run in groupby(rows)]


class _Tracks:
    """Deals each thread's spans onto as many tracks as it takes for none to overlap in part."""

    def __init__(self, spans: pd.DataFrame) -> None:
        start, end = bounds(spans)
        nests = spans.category.isin(_NESTING).to_numpy()
        self.of_span = np.zeros(len(spans), dtype="int64")
        # A track is its process, its thread, the thread's number, and its level in that thread.
        self._tracks: list[tuple[str, str, int, int]] = []
        lanes = spans.groupby(["process", "thread"], observed=True, sort=False).indices
        for number, ((process, thread), rows) in enumerate(lanes.items()):
            levels = _levels(start[rows].tolist(), end[rows].tolist(), nests[rows].tolist())
            self.of_span[rows] = len(self._tracks) + np.array(levels)
            self._tracks += [(process, thread, number, level) for level in range(max(levels) + 1)]
        on_host = set(spans.process[spans.category.isin(Category.HOST)].unique())
        processes = list(dict.fromkeys(process for process, _ in lanes))
        processes.sort(key=lambda process: (process != "Python", process not in on_host))
        self._pids = {process: pid for pid, process in enumerate(processes, start=1)}
        # Perfetto takes a thread with a process's id for that process's main thread.
        first_tid = len(processes) + 1
        self.ids = [(self._pids[t[0]], tid) for tid, t in enumerate(self._tracks, start=first_tid)]

    def origins(self) -> dict[str, tuple[str, str, int]]:
        """The thread behind each track, so that loading the trace can join its tracks again."""
        return {str(tid): track[:3] for (_, tid), track in zip(self.ids, self._tracks, strict=True)}

    def labels(self) -> Iterator[dict[str, Any]]:
        for process, pid in self._pids.items():
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}}
            yield {"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}}
        for (pid, tid), (_, thread, _, level) in zip(self.ids, self._tracks, strict=True):
            name = f"{thread} ({level + 1})" if level else thread
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _us(time_ns: int) -> str:
    return f"{time_ns // 1000}.{time_ns % 1000:03}"


def _events(
    data: ProfileData, spans: pd.DataFrame, tracks: _Tracks, steps: list[list[int]]
) -> Iterator[str]:
    """Each event as JSON. Times are written as digits, since a float would lose nanoseconds."""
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
    samples = {"ph": "M", "name": "process_name", "pid": _SAMPLES_PID, "args": {"name": "Samples"}}
    yield _json(samples)
    for name, time, key, value in _samples(data):
        yield (
            f'{{"ph":"C","name":{quoted(name)},"pid":{_SAMPLES_PID},"tid":0,"ts":{_us(time)},'
            f'"args":{{{quoted(key)}:{value}}}}}'
        )


def _args(
    data: ProfileData, spans: pd.DataFrame, launcher: forest.Integers
) -> Iterator[dict[str, Any]]:
    """Each span's `args`. `correlation` is the number of the span that launched a task."""
    columns = [("correlation", pd.Series(forest.as_labels(launcher)))]
    for labels, table, keys in (
        (spans.op, data.ops, _OP_ARGS),
        (spans.kernel, data.kernels, _KERNEL_ARGS),
    ):
        rows = forest.positions(labels, table.index)
        for column, key in keys.items():
            columns.append((key, pd.Series(table[column].array.take(rows, allow_fill=True))))
    names = [name for name, _ in columns]
    for low in range(0, len(spans), 50_000):
        block = (cells[low : low + 50_000].to_numpy(object, na_value=None) for _, cells in columns)
        for cells in zip(*block, strict=True):
            yield {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}


def _samples(data: ProfileData) -> Iterator[tuple[str, int, str, float]]:
    """Each sample's counter, time, key and value."""
    counters = data.counters.dropna(subset=["name", "time_ns"])
    counters = counters[np.isfinite(counters.value)]
    keys = ("value" if pd.isna(unit) else f"value({unit})" for unit in counters.unit)
    times, values = counters.time_ns.tolist(), counters.value.tolist()
    yield from zip(counters["name"], times, keys, values, strict=True)
    for kind in ("allocated", "reserved"):
        known = data.memory[["component", "time_ns", f"{kind}_bytes"]].dropna()
        for component, time, size in known.itertuples(index=False):
            yield f"{component} {kind}", int(time), "value(B)", int(size)


def _spans_to_draw(data: ProfileData) -> pd.DataFrame:
    """The events, and any kernels that have no event. A span comes before those inside it."""
    kernels = timed(data.kernels[~data.kernels.index.isin(data.events.kernel.dropna())])
    streams = ("Stream " + kernels.stream.astype("string")).fillna("Stream").astype(object)
    unlisted = kernels[["name", "start_ns", "duration_ns"]].assign(
        category=Category.KERNEL,
        process=np.where(kernels.is_communication, "Communication", "Ascend Hardware"),
        thread=streams.mask(kernels.is_communication, "Communication"),
        kernel=kernels.index,
    )
    parts = [part for part in (data.events, EVENTS.conform(unlisted)) if len(part)] or [data.events]
    spans = EVENTS.conform(pd.concat(parts, ignore_index=True))
    start, end = bounds(spans)
    return spans.iloc[np.lexsort((-end, start))].reset_index(drop=True)


def _levels(starts: list[int], ends: list[int], nests: list[bool]) -> list[int]:
    """The first track that each span fits. It depends on all earlier spans, hence the loop."""
    # For each of the first tracks, the ends of the spans that are open on it, outermost first.
    open_ends: list[list[int]] = []
    levels: list[int] = []
    # Further tracks are kept in a heap by when they are free, since thousands of spans may overlap.
    further: list[tuple[int, int]] = []
    for start, end, may_nest in zip(starts, ends, nests, strict=True):
        for level, stack in enumerate(open_ends):  # noqa: B007
            while stack and stack[-1] <= start:
                stack.pop()
            if not stack or (may_nest and end <= stack[-1]):
                break
        else:
            if len(open_ends) == _TRACKS_SEARCHED:
                is_free = further and further[0][0] <= start
                level = heappop(further)[1] if is_free else _TRACKS_SEARCHED + len(further)
                heappush(further, (end, level))
                levels.append(level)
                continue
            level, stack = len(open_ends), []
            open_ends.append(stack)
        stack.append(end)
        levels.append(level)
    return levels
