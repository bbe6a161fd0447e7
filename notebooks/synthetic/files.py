"""One rank of the invented job, as the files that torch_npu's profiler leaves."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .job import ALL_REDUCE, GRADIENT_BYTES, LAUNCH_NS, RANKS, TRANSFER_NS, Call, Step

# asc_notebook shows these above its results, so that none can pass for a measurement.
_LABELS = {
    "info": {"chip": "synthetic data, no real chip"},
    "problems": [["warning", None, "This capture is synthetic: every figure is invented."]],
}

_EPOCH_US = 1_700_000_000_000_000
_HOST, _CANN, _DEVICE, _HCCL = 1, 2, 3, 4
_PROCESSES = {_HOST: "Python", _CANN: "CANN", _DEVICE: "Ascend Hardware", _HCCL: "Communication"}
_STREAM = 2
_SETTINGS = {
    "common_config": {"record_shapes": True, "with_stack": True},
    "experimental_config": {"_profiler_level": "Level1"},
}
_BLOCKS = {"AI_CORE": 24, "AI_VECTOR_CORE": 48}
_PIPES = ("aic_mac_ratio", "aic_mte2_ratio", "aiv_vec_ratio", "aiv_mte2_ratio")
_PIPE_RATIOS = {"AI_CORE": (0.88, 0.62, 0, 0), "AI_VECTOR_CORE": (0, 0, 0.83, 0.71)}


def write_rank(folder: Path, rank: int, steps: list[Step]) -> None:
    output = folder / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True, exist_ok=True)
    documents = {
        folder / f"profiler_info_{rank}.json": {"rank_id": rank, "config": _SETTINGS},
        # Not one of torch_npu's files: its text formats have no place for the chip's name.
        folder / "asc_notebook.json": _LABELS,
        output / "trace_view.json": list(_trace(rank, steps)),
        output / "communication.json": {f"step{s.number}": _collectives(s) for s in steps},
        output / "communication_matrix.json": {f"step{s.number}": _links(rank) for s in steps},
    }
    for path, document in documents.items():
        path.write_text(json.dumps(document))
    rows = [_kernel_row(rank, step, call) for step in steps for call in step.calls]
    with (output / "kernel_details.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)


def _timestamp(time_ns: int) -> str:
    """Text, since a float would lose the nanoseconds."""
    return f"{_EPOCH_US + time_ns // 1000}.{time_ns % 1000:03}"


def _kernel_name(step: Step, call: Call) -> str:
    kernel = call.operator.kernel
    return f"{kernel}_0_{step.number}_1" if call.operator is ALL_REDUCE else kernel


def _span(name: str, pid: int, tid: int, start_ns: int, end_ns: int, **more: Any) -> dict[str, Any]:
    times = {"ts": _timestamp(start_ns), "dur": (end_ns - start_ns) / 1000}
    return {"ph": "X", "name": name, "pid": pid, "tid": tid, **times, **more}


def _trace(rank: int, steps: list[Step]) -> Iterator[dict[str, Any]]:
    for pid, name in _PROCESSES.items():
        label = "CPU" if pid in (_HOST, _CANN) else f"NPU {rank}"
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        yield {"ph": "M", "name": "process_labels", "pid": pid, "args": {"labels": label}}
    group = {"name": "Group 0 Communication"}
    yield {"ph": "M", "name": "thread_name", "pid": _HCCL, "tid": 0, "args": group}
    for step in steps:
        name = f"ProfilerStep#{step.number}"
        yield _span(name, _HOST, 1, step.start_ns, step.end_ns, cat="cpu_op")
        for call in step.calls:
            yield from _call_events(step, call)


def _call_events(step: Step, call: Call) -> Iterator[dict[str, Any]]:
    """The operator, its way through the task queue and CANN, its kernel, and the arrow to that."""
    operator, launch_ns = call.operator, call.launch_ns
    details = {
        "Input Dims": operator.input_shapes.replace(";", ";\r\n"),
        "Call stack": f"train.py({operator.line}): train_step",
    }
    queued_ns, returned_ns = launch_ns + LAUNCH_NS // 2, launch_ns + LAUNCH_NS * 3 // 4
    host = _span(operator.name, _HOST, 1, launch_ns, returned_ns, cat="cpu_op", args=details)
    queue = _span(f"Enqueue@{operator.kernel}", _HOST, 1, queued_ns, returned_ns, cat="enqueue")
    launch = _span("Node@launch", _CANN, 2, returned_ns, launch_ns + LAUNCH_NS)
    lane = (_HCCL, 0) if operator is ALL_REDUCE else (_DEVICE, _STREAM)
    task = {} if operator is ALL_REDUCE else {"Task Type": operator.core}
    device = _span(_kernel_name(step, call), *lane, call.start_ns, call.end_ns, args=task)
    yield from (host, queue, launch, device)
    flow = {"name": "torch_to_npu", "cat": "async_npu", "id": call.start_ns}
    for phase, span in (("s", host), ("f", device)):
        yield {"ph": phase, **flow, "pid": span["pid"], "tid": span["tid"], "ts": span["ts"]}


def _kernel_row(rank: int, step: Step, call: Call) -> dict[str, Any]:
    operator = call.operator
    ratios = _PIPE_RATIOS.get(operator.core, ["N/A"] * len(_PIPES))
    return {
        "Step Id": step.number,
        "Device_id": rank,
        "Stream ID": "N/A" if operator is ALL_REDUCE else _STREAM,
        "Name": _kernel_name(step, call),
        "Type": operator.kernel,
        "Accelerator Core": operator.core,
        "Start Time(us)": _timestamp(call.start_ns),
        "Duration(us)": (call.end_ns - call.start_ns) / 1000,
        "Block Dim": _BLOCKS.get(operator.core, 0),
        "Input Shapes": operator.input_shapes,
        "Input Data Types": operator.input_types,
        "Output Shapes": operator.output_shape,
        "Output Data Types": operator.input_types.partition(";")[0],
        **dict(zip(_PIPES, ratios, strict=True)),
    }


def _transit() -> dict[str, float]:
    return {"Transit Size(MB)": GRADIENT_BYTES / 1e6, "Transit Time(ms)": TRANSFER_NS / 1e6}


def _collectives(step: Step) -> dict[str, Any]:
    (call,) = (call for call in step.calls if call.operator is ALL_REDUCE)
    times = {
        "Start Timestamp(us)": float(_timestamp(call.start_ns)),
        "Elapse Time(ms)": (call.end_ns - call.start_ns) / 1e6,
        "Transit Time(ms)": TRANSFER_NS / 1e6,
    }
    detail = {
        "Communication Time Info": times,
        "Communication Bandwidth Info": {"SDMA": _transit()},
    }
    return {"collective": {f"{_kernel_name(step, call)}@0": detail}}


def _links(rank: int) -> dict[str, Any]:
    """The ranks form a ring."""
    link = {f"{rank}-{(rank + 1) % RANKS}": {"Transport Type": "HCCS", **_transit()}}
    return {"collective": {"allreduce-total@0": link}}
