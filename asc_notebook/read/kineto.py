"""Traces from torch.profiler, on the CPU or on CUDA."""

import re
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.read import trace_tables
from asc_notebook.read.context import Reading
from asc_notebook.read.decode.json_document import as_object
from asc_notebook.read.decode.numbers import LOST, whole_number
from asc_notebook.read.decode.trace import Lane, Trace
from asc_notebook.read.kineto_memory import read_memory
from asc_notebook.read.trace_tables import LaneMeaning
from asc_notebook.tables import coded
from asc_notebook.tables.capture import LAUNCHES, Capture
from asc_notebook.tables.data import new_info
from asc_notebook.tables.intervals import bounds
from asc_notebook.tables.schema import COLLECTIVES, KERNELS, Category

# Capitalised names are those of 2021.
_HOST_CATEGORIES = {
    "cpu_op": Category.OP,
    "Operator": Category.OP,
    "user_annotation": Category.RANGE,
    "python_function": Category.PYTHON,
    "cuda_runtime": Category.API,
    "cuda_driver": Category.API,
    "Runtime": Category.API,
}
_DEVICE_CATEGORIES = {
    "kernel": Category.KERNEL,
    "Kernel": Category.KERNEL,
    "gpu_memcpy": Category.COPY,
    "gpu_memset": Category.COPY,
    "Memcpy": Category.COPY,
    "Memset": Category.COPY,
    "cuda_sync": Category.DEVICE_TASK,
    "gpu_user_annotation": Category.DEVICE_RANGE,
}
is_nccl = re.compile(r"(void )?[nr]ccl").match
_HEADER_OPTIONS = {"record_shapes": "shapes", "profile_memory": "memory", "with_stack": "lines"}


def recognises(trace: Trace) -> bool:
    categories = {lane.cat for lane in trace.lanes}
    return bool(categories & {*_HOST_CATEGORIES, *_DEVICE_CATEGORIES, "Trace"})


def read(trace: Trace, reading: Reading) -> Capture:
    meanings = [_meaning(lane) for lane in trace.lanes]
    trace_tables.keep_one_device(trace, meanings, reading)
    on_cuda = any(m.device is not None or m.category == Category.API for m in meanings)
    spans = trace_tables.spans_table(trace, meanings)
    kernels = _kernels(spans)
    capture = Capture(
        info=_info(trace.header or {}, on_cuda, reading.device),
        problems=reading.problems,
        spans=spans,
        op_details=trace_tables.op_details(trace),
        launches=_launches(trace, spans),
        traced_kernels=kernels,
        payload_bytes=trace_tables.payload_bytes(trace),
        collectives=_groups(trace, kernels),
    )
    capture.memory, capture.allocations = read_memory(trace, capture.info, reading)
    return capture


def _meaning(lane: Lane) -> LaneMeaning:
    if lane.cat in _DEVICE_CATEGORIES:
        stream = f"Stream {lane.tid.removeprefix('stream ')}"
        device = whole_number(lane.pid) or 0
        return LaneMeaning(_DEVICE_CATEGORIES[lane.cat], f"GPU {device}", stream, device)
    if lane.cat in _HOST_CATEGORIES:
        category = _HOST_CATEGORIES[lane.cat]
        process = "CUDA" if category == Category.API else "Python"
        return LaneMeaning(category, process, f"Thread {lane.tid}")
    return LaneMeaning(Category.OTHER, "Profiler", lane.tid)


def _info(header: dict[str, Any], on_cuda: bool, device: int | None) -> dict[str, Any]:
    info = new_info(
        "cuda" if on_cuda else "cpu",
        rank=whole_number(as_object(header.get("distributedInfo")).get("rank")),
        options={option: True for key, option in _HEADER_OPTIONS.items() if header.get(key)},
    )
    if on_cuda:
        info["device"] = device
        chips = header.get("deviceProperties")
        for chip in map(as_object, chips if isinstance(chips, list) else []):
            if chip.get("id") == device and isinstance(chip.get("name"), str):
                info["chip"] = chip["name"]
        if version := header.get("cuda_runtime_version"):
            info["versions"]["cuda"] = str(version)
    return info


def _kernels(spans: pd.DataFrame) -> pd.DataFrame:
    kernels = spans[spans.category == Category.KERNEL]
    stream = coded.rewrite(kernels.thread, lambda thread: thread.removeprefix("Stream "))
    return KERNELS.conform(
        kernels[["name", "start_ns", "duration_ns"]].assign(
            stream=pd.to_numeric(stream.astype(object), errors="coerce"),
            is_communication=coded.where(kernels.name, is_nccl),
        )
    )


def _launches(trace: Trace, spans: pd.DataFrame) -> pd.DataFrame:
    """A device task has the correlation id of the runtime call that launched it."""
    args = trace.task_args[trace.task_args.correlation != LOST]
    category = spans.category.iloc[args.span.to_numpy()]
    calls = args[(category == Category.API).to_numpy()].drop_duplicates("correlation")
    tasks = args[category.isin([*Category.DEVICE_WORK, Category.DEVICE_TASK]).to_numpy()]
    pairs = tasks.merge(calls, on="correlation", suffixes=("", "_of_call"))
    call_spans = spans.iloc[pairs.span_of_call.to_numpy()]
    start, end = bounds(call_spans)
    thread = call_spans.thread_id.to_numpy()
    columns = {"span": pairs.span, "thread_id": thread, "start_ns": start, "end_ns": end}
    return LAUNCHES.conform(pd.DataFrame(columns))


def _groups(trace: Trace, kernels: pd.DataFrame) -> pd.DataFrame:
    collectives = kernels[kernels.is_communication]
    kind = trace.task_args.set_index("span").kind.loc[collectives.index].to_numpy(np.int64)
    group = coded.from_codes(kind, (group for _, _, group in trace.task_kinds))
    return COLLECTIVES.conform(collectives[["name", "start_ns", "duration_ns"]].assign(group=group))
